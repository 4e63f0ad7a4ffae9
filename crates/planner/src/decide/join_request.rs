//! Answers a host that runs the manual script, a machine that runs its user data, or the installer on an adopted node.

use drover_api::cloud::InstancePhase;
use drover_api::hash::short_id;
use drover_api::host::{Host, Identity};
use drover_api::join_request::{JoinRequest, JoinRequestStatus};
use jiff::SignedDuration;

use super::machine::Machine;
use super::{admission, budget, cloud};
use crate::action::{Action, Effect, Status};
use crate::object::{Id, Kind, created, name};
use crate::view::View;
use crate::why::{CloudWhy, Why};

/// As long as the token in a grant lives.
const LIFE: SignedDuration = SignedDuration::from_mins(10);
const LABEL_LAG: SignedDuration = SignedDuration::from_secs(15);

pub(super) fn plan(view: &View<'_>, name: &str) -> Option<Action> {
    let request = view.get::<JoinRequest>(Kind::JoinRequest, name)?;
    let (id, status) = (Id::from(&request.metadata), request.status.clone().unwrap_or_default());
    let host = view.host(&request.spec.facts.node_name);
    let reported = host.and_then(|host| Some(&host.status.as_ref()?.credentials.as_ref()?.expires_at));
    let is_used = status.grant.as_ref().is_some_and(|grant| reported.is_some() && reported != grant.replaces.as_ref());
    if is_used || view.has_passed(LIFE, created(&request.metadata)) {
        return Some(Action::delete(Kind::JoinRequest, &id));
    }
    if status != JoinRequestStatus::default() {
        return None;
    }
    answer(view, request, host).unwrap_or_else(|why| {
        let refusal = Action::set_status(
            id.clone(),
            Status::JoinRequest(JoinRequestStatus { grant: None, refusal: Some(why.reason()) }),
        );
        Some(refusal.noting(Kind::JoinRequest, id, true, why.reason()))
    })
}

fn answer<'a>(view: &View<'a>, request: &JoinRequest, host: Option<&'a Host>) -> Result<Option<Action>, Why> {
    let (spec, id) = (&request.spec, Id::from(&request.metadata));
    if spec.group.is_empty() {
        return answer_installer(view, request, host);
    }
    view.group(&spec.group).ok_or(Why::GroupMissing { group: spec.group.clone() })?;
    let settings = view.resolved().settings.as_ref().map_err(Why::clone)?;
    let ordered = spec.instance.as_ref().map(|name| {
        let instance = view.machine(name).filter(|it| !it.spec.foreign && it.phase() <= InstancePhase::Joining);
        let instance = instance.filter(|it| it.spec.group == spec.group && spec.facts.node_name == *name);
        instance.ok_or_else(|| CloudWhy::NotOrdered { name: name.clone(), group: spec.group.clone() })
    });
    let ordered = ordered.transpose()?;
    match host {
        Some(host) if host.spec.identity.public_key.as_ref() == Some(&spec.public_key) => grant(view, request, host),
        // The host has cleaned itself and is being removed; the name is free in a moment.
        Some(host) if Machine::of_host(view, host).reports_cleaned() => Ok(None),
        _ if let Some(why) = budget::observing(view, &spec.group).filter(|_| ordered.is_none()) => Err(why),
        _ => {
            let (node, join_id) =
                (&spec.facts.node_name, spec.instance.clone().unwrap_or_else(|| short_id(&[&id.uid])));
            let identity = admission::admit_bare(view, settings, &spec.facts, &join_id)?;
            let identity = Identity { public_key: Some(spec.public_key.clone()), ..identity };
            let identity = match ordered {
                // The machine may ask before the cloud's answer is stored.
                Some(instance) => cloud::record::identify(view, instance, identity),
                None => Some(admission::place(view, &spec.group, node, identity)),
            };
            Ok(identity.map(|identity| admission::create_host(view, node, &spec.group, identity)))
        }
    }
}

/// Admission has tied the request to the node that its pod runs on. The group is that node's.
fn answer_installer<'a>(view: &View<'a>, request: &JoinRequest, host: Option<&'a Host>) -> Result<Option<Action>, Why> {
    let (spec, name) = (&request.spec, &request.spec.facts.node_name);
    let node = view.node(name).filter(|node| node.machine_id == spec.facts.machine_id);
    // The scheduler has seen the label, and the snapshot is about to.
    if node.is_none_or(|node| node.group().is_none()) && !view.has_passed(LABEL_LAG, created(&request.metadata)) {
        return Ok(None);
    }
    let (node, group) =
        node.and_then(|node| Some((node, node.group()?))).ok_or(Why::NotAdopted { name: name.clone() })?;
    view.group(group).ok_or(Why::GroupMissing { group: group.into() })?;
    match host {
        Some(host) if host.spec.identity.public_key.as_ref() == Some(&spec.public_key) => grant(view, request, host),
        _ if let Some(why) = budget::observing(view, group) => Err(why),
        _ => {
            // The same on each return of a Node that was deleted, since the agent keeps it.
            let join_id = short_id(&[name, &spec.public_key]);
            let settings = view.resolved().settings.as_ref().map_err(Why::clone)?;
            let identity = admission::admit_node(view, settings, node, &spec.facts, &join_id)?;
            let identity = Identity { public_key: Some(spec.public_key.clone()), ..identity };
            Ok(Some(admission::create_host(view, name, group, identity)))
        }
    }
}

/// Anyone may quote a Host's key, but only that host can open what is sealed to it.
fn grant<'a>(view: &View<'a>, request: &JoinRequest, host: &'a Host) -> Result<Option<Action>, Why> {
    let (machine, node, join_id) = (Machine::of_host(view, host), name(&host.metadata), &host.spec.identity.join_id);
    if !request.spec.group.is_empty() && host.spec.group != request.spec.group {
        return Err(Why::NodeInOtherGroup { name: node.into(), group: host.spec.group.clone() });
    }
    if let Some(operation) = machine.retirement(view).filter(|_| machine.is_being_cleaned()) {
        return Err(Why::Retiring { operation: name(&operation.metadata).into() });
    }
    let has_account = view.account(node).is_some_and(|account| account.join_id == *join_id && account.group.is_some());
    Ok(has_account.then(|| {
        Action::new(Effect::GrantJoin {
            request: Id::from(&request.metadata),
            node: node.into(),
            join_id: join_id.clone(),
            public_key: request.spec.public_key.clone(),
            replaces: machine.report().and_then(|report| Some(report.credentials.as_ref()?.expires_at.clone())),
        })
    }))
}
