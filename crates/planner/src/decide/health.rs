//! What keeps a machine from being a Ready node.

use drover_api::names;
use drover_api::static_instance::ClaimStep;
use jiff::SignedDuration;

use super::machine::Machine;
use crate::action::Target;
use crate::object::{Kind, Readiness, created};
use crate::view::View;
use crate::why::Why;

/// An agent that lives reports within seconds on a Host that was restored for it.
const FIRST_REPORT_WITHIN: SignedDuration = SignedDuration::from_mins(2);

/// The most basic cause comes first.
pub(super) fn trouble<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<Why> {
    let name = || machine.name.to_owned();
    let reported = machine.report().and_then(|report| report.failure.clone()).map(Why::Reported);
    if let Some(why) = dead_credentials(view, machine).or(reported).or_else(|| failed_write(view, machine.name)) {
        return Some(why);
    }
    let Some(node) = machine.serving_node() else {
        let is_applied = machine.report().is_some_and(|report| report.applied_revision.is_some());
        let has_served = machine.claim().is_some_and(|claim| claim.step == ClaimStep::Serve)
            || machine.host.is_some_and(|host| host.spec.identity.keeps_kubelet);
        return Some(match view.node(machine.name) {
            Some(_) if machine.node.is_none() => Why::NameTaken { name: name() },
            None if has_served => Why::NodeMissing { name: name() },
            _ if view.group(machine.group()).is_none() => Why::GroupMissing { group: machine.group().into() },
            _ if is_applied => Why::WaitingForKubelet,
            _ => Why::Configuring { name: name() },
        });
    };
    match &node.readiness {
        Readiness::Ready => None,
        Readiness::NoNetwork => Some(Why::WaitingForCNI { name: name() }),
        Readiness::NotReady(message) => Some(Why::NodeNotReady { name: name(), message: message.clone() }),
        Readiness::Silent => Some(Why::NodeUnreachable { name: name() }),
    }
}

/// Why the agent cannot reach the API server with the token that it has.
pub(super) fn dead_credentials<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<Why> {
    let (host, name) = (machine.host?, machine.name.to_owned());
    let cure = match machine.instance {
        Some(_) => "drover renews them over SSH when the host answers",
        None if host.spec.identity.keeps_kubelet => "delete the node's pod in namespace drover-installer",
        None => "run its group's join script on the host again, which keeps its data",
    };
    if machine.reports_cleaned() {
        return None;
    }
    let Some(credentials) = machine.report().and_then(|report| report.credentials.as_ref()) else {
        let is_overdue = machine.node.is_some() && view.has_passed(FIRST_REPORT_WITHIN, created(&host.metadata));
        return is_overdue.then_some(Why::CredentialsRevoked { name, cure });
    };
    if view.reached(credentials.expires_at.0) {
        return Some(Why::CredentialsExpired { name, at: credentials.expires_at.0.to_string(), cure });
    }
    view.account(machine.name)
        .is_none_or(|account| account.id.uid != credentials.account_uid)
        .then_some(Why::CredentialsRevoked { name, cure })
}

/// The API server refuses a write that the node needs.
pub(super) fn failed_write(view: &View<'_>, node: &str) -> Option<Why> {
    let targets =
        [(Kind::Node, node.to_owned()), (Kind::Host, node.to_owned()), (Kind::Account, names::agent_account(node))];
    targets.into_iter().find_map(|(kind, name)| view.failure(&Target::Object(kind, name))).cloned().map(Why::Reported)
}
