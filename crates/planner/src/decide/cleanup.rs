//! The end of a retirement: its host is cleaned, and its Node and Host are deleted.

use super::admission::node_as_seen;
use super::health;
use super::machine::Machine;
use super::operation::{phase_began, set_phase, write};
use crate::action::{Action, Effect};
use crate::object::{Id, Kind, name};
use crate::view::View;
use crate::why::{CloudWhy, Names, Why};
use drover_api::host::{Command, HostSpec};
use drover_api::operation::{Cause, Operation, Phase};
use drover_api::static_instance::ClaimStep;
use drover_api::status::Reason;

/// Why the retirement does not touch the host. Repair never wipes one.
pub(super) fn kept_as_it_is(retirement: &Operation) -> Option<Why> {
    match (&retirement.spec.cause, retirement.spec.skip_cleanup) {
        (_, true) => Some(Why::CleanupSkipped),
        (Cause::MachineLost, _) => Some(CloudWhy::MachineGone.into()),
        (Cause::Unrepairable, _) => {
            Some(Why::Unrepairable { evidence: retirement.spec.evidence.clone().unwrap_or_default() })
        }
        _ => None,
    }
}

enum Cleanup {
    Going(Why),
    /// With the reason, if the host was left as it is.
    Over(Option<Reason>),
}

pub(super) fn clean_host<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>) -> Vec<Action> {
    let is_for_agent = machine.instance.is_none()
        && !machine.is_made_by_drover()
        && !machine.is_lost()
        && kept_as_it_is(operation).is_none()
        && !machine.reports_cleaned();
    if let Some(host) = machine.host.filter(|host| is_for_agent && host.spec.clean.is_none()) {
        let spec =
            HostSpec { clean: Some(Command { operation: name(&operation.metadata).into() }), ..host.spec.clone() };
        return vec![Action::new(Effect::UpdateHost(Id::from(&host.metadata), Box::new(spec)))];
    }
    let uncleaned = match cleanup(view, operation, machine) {
        Cleanup::Going(why) => return Vec::from_iter(set_phase(view, operation, Phase::Cleaning, &why)),
        Cleanup::Over(uncleaned) => uncleaned,
    };
    // Deleting the Node lets its pods start elsewhere, and a host that is out of reach is not thereby off.
    if uncleaned.is_some() && !operation.spec.skip_cleanup && machine.node.is_some() && !machine.is_lost() {
        let pods: Names = view.pods_on(machine.name).filter(|pod| pod.is_stateful).map(|pod| &pod.name).collect();
        if !pods.is_empty() {
            return Vec::from_iter(set_phase(
                view,
                operation,
                Phase::Cleaning,
                &Why::PodsUnconfirmed { name: machine.name.into(), pods },
            ));
        }
    }
    Vec::from_iter(write(view, operation, Phase::Removing, &Why::Removing, |status| status.uncleaned = uncleaned))
}

/// A StaticInstance's own scope cleans over SSH, which works from any state. Without one, the agent is told to.
fn cleanup<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>) -> Cleanup {
    if let Some(status) = machine.instance.and_then(|instance| instance.status.as_ref()) {
        return match machine.claim().map(|claim| claim.step) {
            Some(ClaimStep::Release) => {
                let left =
                    status.leftover.as_ref().map(|it| it.set_aside.clone().unwrap_or(Why::CleanupUnconfirmed.reason()));
                // Until its agent has come, a clean-up finds nothing of drover's, and leaves the host's own kubelet.
                let is_untouched = machine.host.is_some_and(|it| it.spec.identity.keeps_kubelet && it.status.is_none());
                Cleanup::Over(left.or(is_untouched.then(|| Why::NoAgent.reason())))
            }
            Some(ClaimStep::Clean) => {
                let failure = status.retry.as_ref().map(|retry| Why::Reported(retry.failure.clone()));
                Cleanup::Going(failure.or_else(|| health::failed_write(view, machine.name)).unwrap_or(Why::Cleaning))
            }
            _ => Cleanup::Going(Why::Cleaning),
        };
    }
    if machine.is_made_by_drover() && !machine.is_lost() {
        // Its Instance's own scope deletes it, and goes on with that if the node is forgotten.
        let deleting = machine.cloud.filter(|_| machine.is_being_cleaned());
        let reason = deleting
            .and_then(|it| it.status.as_ref()?.reason.clone())
            .filter(|it| *it != CloudWhy::DeletingMachine.reason());
        return match deleting.is_some() && operation.spec.skip_cleanup {
            true => Cleanup::Over(Some(CloudWhy::DeletingMachine.reason())),
            false => Cleanup::Going(reason.map_or(CloudWhy::DeletingMachine.into(), Why::Reported)),
        };
    }
    if machine.reports_cleaned() || machine.is_lost() {
        return Cleanup::Over(None);
    }
    if machine.host.is_none() {
        return Cleanup::Over(Some(Why::NoAgent.reason()));
    }
    if let Some(why) = kept_as_it_is(operation) {
        return Cleanup::Over(Some(why.reason()));
    }
    let failure = machine.report().and_then(|report| report.failure.clone()).map(Why::Reported);
    if view.has_passed(view.resolved().cleanup_timeout, phase_began(operation)) {
        return Cleanup::Over(Some(failure.unwrap_or(Why::CleanupUnconfirmed).reason()));
    }
    Cleanup::Going(failure.unwrap_or(Why::Cleaning))
}

/// The Node goes first: while it is there, its Host would be restored from it.
pub(super) fn remove_node<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>) -> Vec<Action> {
    let deletion = match (machine.node, machine.host) {
        (Some(node), _) => Some(Action::delete(Kind::Node, &node.id)),
        (None, Some(host)) => {
            Some(Action::delete(Kind::Host, &Id::from(&host.metadata)).guarded(node_as_seen(view, machine.name)))
        }
        (None, None) => None,
    };
    let why = health::failed_write(view, machine.name).unwrap_or(Why::Removing);
    deletion.into_iter().chain(set_phase(view, operation, Phase::Removing, &why)).collect()
}
