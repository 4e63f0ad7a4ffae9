//! Approves a kubelet's certificates for the identity and addresses on its Host, and for nothing else.

use drover_api::host::Host;
use drover_api::names;
use drover_api::static_instance::normal_address;
use drover_api::status::Reason;

use super::admission::{is_fit_name, node_as_seen};
use super::cloud::Link;
use super::machine::Machine;
use crate::action::{Action, Effect};
use crate::object::{CLIENT_SIGNER, CertificateRequest, Csr, Kind};
use crate::view::View;

const NODE_USER_PREFIX: &str = "system:node:";
const NODES_GROUP: &str = "system:nodes";

pub(super) fn plan(view: &View<'_>, name: &str) -> Option<Action> {
    let csr = view.get::<Csr>(Kind::Csr, name)?;
    let as_agent = csr.requester.strip_prefix(&names::agent_user(""));
    let node = as_agent.or(csr.requester.strip_prefix(NODE_USER_PREFIX))?;
    // Other nodes' requests are for another approver.
    let host = view.host(node)?;
    let machine = Machine::of_host(view, host);
    let is_another_machines = view.node(node).is_some() && machine.node.is_none();
    let verdict = if is_another_machines {
        Err("another machine has registered under that name".into())
    } else if machine.is_being_cleaned() {
        Err("the host is leaving the cluster".into())
    } else {
        check(csr, node, host, as_agent.is_some())
    };
    let strange = verdict.as_ref().ok().and_then(|request| strange_alias(view, &machine, host, request));
    // A cloud-controller-manager gives the Node more names, which the cloud may list later, or never.
    if strange.is_some() && host.spec.identity.external_cloud {
        return None;
    }
    let joined_with = host.spec.identity.addresses.join(", ");
    let verdict =
        strange.map_or(verdict.map(drop), |it| Err(format!("{it} is not the host's; it joined with {joined_with}")));
    // A kubelet that drover did not set up may have an approver of its own.
    if verdict.is_err() && as_agent.is_none() && (host.spec.identity.keeps_kubelet || is_another_machines) {
        return None;
    }
    let reason = match &verdict {
        Ok(()) => Reason::new("ExpectedByDrover", format!("it matches Host {node}")),
        Err(cause) => Reason::new("NotExpectedByDrover", format!("a certificate for node {node} is refused: {cause}")),
    };
    let decision = Effect::DecideCsr { csr: csr.id.clone(), approve: verdict.is_ok(), reason: reason.clone() };
    let action = Action::new(decision).guarded(node_as_seen(view, node));
    Some(if verdict.is_ok() { action } else { action.noting(Kind::Host, (&host.metadata).into(), true, reason) })
}

/// All but the alternative names.
fn check<'c>(csr: &'c Csr, node: &str, host: &Host, is_from_agent: bool) -> Result<&'c CertificateRequest, String> {
    let (identity, is_client) = (&host.spec.identity, csr.signer == CLIENT_SIGNER);
    let request = csr.request.as_ref().ok_or("the request cannot be read")?;
    if request.common_names != [format!("{NODE_USER_PREFIX}{node}")] || request.organizations != [NODES_GROUP] {
        return Err(format!("the subject must be O={NODES_GROUP}, CN={NODE_USER_PREFIX}{node}"));
    }
    let purpose = if is_client { "client auth" } else { "server auth" };
    let is_allowed = |usage: &String| [purpose, "digital signature", "key encipherment"].contains(&usage.as_str());
    if !csr.usages.iter().all(is_allowed) || !csr.usages.iter().any(|usage| usage == purpose) {
        return Err(format!("it must be for {purpose} only"));
    }
    // Nothing but its own word ties a handed-over host to its node, so its agent is never made that node.
    if is_from_agent && (!is_client || identity.keeps_kubelet) {
        return Err("only its kubelet may ask for that".into());
    }
    let has_names = !request.dns_names.is_empty() || !request.addresses.is_empty();
    if request.has_other_names || has_names == is_client {
        return Err(
            "a client certificate has no alternative names, and a serving one has DNS names and IPs only".into()
        );
    }
    Ok(request)
}

/// A kubelet writes its own Node's addresses, so only the Host and the cloud are believed.
fn strange_alias<'a>(
    view: &View<'a>,
    machine: &Machine<'a>,
    host: &Host,
    request: &CertificateRequest,
) -> Option<String> {
    let is_fit =
        |alias: &str| view.resolved().settings.as_ref().ok().is_none_or(|settings| is_fit_name(settings, alias));
    let in_cloud = |alias: &str| {
        let instance = machine.own().filter(|_| host.spec.identity.external_cloud && is_fit(alias));
        let listed = instance.and_then(|it| Link::to(view, &it.spec.provider).ok()?.entry(view, it));
        listed.into_iter().flat_map(|it| &it.aliases).any(|it| normal_address(it) == alias)
    };
    let is_admitted = |address: &str| host.spec.identity.addresses.iter().any(|ours| normal_address(ours) == address);
    let names = request.dns_names.iter().filter(|name| *name != machine.name || !is_fit(name)).cloned();
    let addresses = request.addresses.iter().map(|it| it.to_canonical().to_string()).filter(|it| !is_admitted(it));
    names.chain(addresses).find(|alias| !in_cloud(alias))
}
