//! One Operation, from its slot to its outcome. Each phase is stored before its work begins.

use drover_api::hash::short_id;
use drover_api::operation::{Cause, Operation, OperationSpec, OperationStatus, OperationType, Outcome, Phase, Step};
use drover_api::status::time;
use jiff::Timestamp;

use super::admission::node_as_seen;
use super::cleanup::{clean_host, remove_node};
use super::drain::{self, Drain};
use super::machine::Machine;
use super::{budget, chaos, cloud, health, hooks, maintenance, recovery, repair, restore, retirement};
use crate::action::{Action, Effect, Guard, Status};
use crate::object::{Id, Kind, created, name};
use crate::snapshot::GroupTerms;
use crate::view::View;
use crate::why::{CloudWhy, Why};

pub(super) fn plan<'a>(view: &View<'a>, name: &str) -> Vec<Action> {
    let Some(operation) = view.get::<Operation>(Kind::Operation, name).filter(|operation| operation.phase().is_open())
    else {
        return Vec::new();
    };
    if operation.phase() == Phase::Concluding {
        return hooks::conclude(view, operation);
    }
    let to = |phase, why: &Why| Vec::from_iter(set_phase(view, operation, phase, why));
    let Some(machine) = Machine::of_operation(view, &operation.spec) else {
        return match (operation.phase(), operation.status.as_ref().and_then(|status| status.uncleaned.as_ref())) {
            // A machine that never was a node leaves nothing to remove.
            (Phase::Cleaning | Phase::Removing, None)
                if operation.spec.join_id.as_ref() == Some(&operation.spec.node) =>
            {
                Vec::from_iter(recovery::after_deletion(view, operation))
            }
            (Phase::Removing, None) => to(Phase::Succeeded, &Why::Retired),
            (Phase::Removing, Some(cause)) => {
                to(Phase::Succeeded, &Why::RetiredUncleaned { cause: cause.message.clone() })
            }
            _ => to(Phase::Cancelled, &Why::NodeGone),
        };
    };
    if let Some((phase, why)) = obstacle(view, operation, &machine) {
        return to(phase, &why);
    }
    // Without a slot it does nothing, and the Gate says why.
    let Some(slot) = view.slot_of(name) else { return Vec::new() };
    if let Some(why) = budget::stop(view, machine.name).filter(|_| operation.phase() <= Phase::Draining) {
        return to(operation.phase(), &why);
    }
    if let Some(why) = operation.is_retirement().then(|| restore::standstill(view)).flatten() {
        return to(operation.phase(), &why);
    }
    if operation.phase() == Phase::Draining && was_stopped(operation) {
        return to(Phase::Draining, &Why::Evicting);
    }
    if let Some(noting) = operation.is_retirement().then(|| recovery::note_workloads(view, operation)).flatten() {
        return vec![noting];
    }
    if operation.is_retirement() && operation.phase() == Phase::Draining && machine.is_lost() {
        return drain::purge(view, machine.name).unwrap_or_else(|| to(Phase::Cleaning, &CloudWhy::MachineGone.into()));
    }
    let may_hold_pods = operation.is_retirement() && matches!(operation.phase(), Phase::Draining | Phase::Cleaning);
    if let Some(fencing) = may_hold_pods.then(|| repair::fence_retiring(view, operation, &machine)).flatten() {
        return fencing;
    }
    match operation.phase() {
        _ if operation.is_repair() => repair::advance(view, operation, &machine, slot.pool),
        _ if !operation.is_retirement() => maintenance::advance(view, operation, &machine, slot.pool),
        Phase::Waiting => Vec::from_iter(recovery::begin(view, operation, &machine)),
        Phase::Draining => drain_node(view, operation, &machine, (Phase::Cleaning, &Why::Cleaning)),
        Phase::Cleaning => clean_host(view, operation, &machine),
        _ => remove_node(view, operation, &machine),
    }
}

/// `None` for a retirement of a machine that drover did not join, unless repair has given it up or it is lost.
pub(super) fn spec(
    machine: &Machine<'_>,
    type_: OperationType,
    cause: Cause,
    evidence: Option<String>,
) -> Option<OperationSpec> {
    let is_named_by_node = machine.join_id.is_none()
        && (type_ != OperationType::Retire || matches!(cause, Cause::Unrepairable | Cause::MachineLost));
    let node_uid = machine.node.filter(|_| is_named_by_node).map(|node| node.id.uid.clone());
    let plain = OperationSpec::new(machine.name, type_, cause, drover_api::names::CONTROLLER);
    let spec = OperationSpec { join_id: machine.join_id.map(String::from), node_uid, evidence, ..plain };
    (spec.join_id.is_some() || spec.node_uid.is_some()).then_some(spec)
}

/// Under the first name that history has not used: the same on every try, so a repeat creates nothing.
pub(super) fn create(view: &View<'_>, spec: OperationSpec) -> Option<Action> {
    let (work, join_id) =
        (format!("{:?}", spec.type_).to_lowercase(), spec.join_id.as_deref().or(spec.node_uid.as_deref())?);
    let mut names =
        (0u32..).map(|serial| format!("{work}-{}-{}", spec.node, &short_id(&[join_id, &serial.to_string()])[..6]));
    let name = names.find(|name| view.is_operation_name_free(name))?;
    Some(Action::new(Effect::CreateOperation { name, spec }))
}

/// Why the Operation must end while it still can, and as what.
pub(super) fn obstacle<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>) -> Option<(Phase, Why)> {
    if operation.is_repair() {
        return repair::obstacle(view, operation, machine);
    }
    if !operation.is_retirement() {
        return maintenance::obstacle(view, operation, machine);
    }
    if operation.phase() >= Phase::Cleaning {
        return None;
    }
    if let Some(first) = machine.retirement(view).filter(|first| first.metadata.name != operation.metadata.name) {
        return Some((Phase::Refused, Why::AnotherOperation { operation: name(&first.metadata).into() }));
    }
    if machine.is_control_plane() && !machine.is_being_cleaned() {
        return Some((Phase::Refused, Why::ControlPlane { name: machine.name.into() }));
    }
    if operation.spec.replace
        && operation.phase() == Phase::Waiting
        && !machine.is_made_by_drover()
        && machine.instance.is_none()
    {
        return Some((Phase::Refused, CloudWhy::NoStandIn { name: machine.name.into() }.into()));
    }
    let still_holds = match operation.spec.cause {
        Cause::Manual => true,
        Cause::Chaos => chaos::still_wants(view, operation, machine) && !machine.has_local_volumes(view),
        Cause::Unneeded | Cause::TooMany | Cause::Outdated if retirement::cause(view, machine).is_none() => {
            return cloud::turnover::withdrawal(view, operation, machine).map(|why| (Phase::Cancelled, why));
        }
        Cause::Unrepairable => repair::still_wants_removal(view, machine),
        // The group decides which of its hosts go. That ends when it, or the StaticInstance, is deleted.
        Cause::CountLowered => {
            machine.claim().is_some_and(|claim| view.group(&claim.group).and_then(GroupTerms::count).is_some())
                && machine.instance.is_some_and(|instance| instance.metadata.deletion_timestamp.is_none())
        }
        _ => false,
    };
    (!still_holds && retirement::cause(view, machine).is_none()).then_some((Phase::Cancelled, Why::NoLongerNeeded))
}

pub(super) fn drain_node<'a>(
    view: &View<'a>,
    operation: &Operation,
    machine: &Machine<'a>,
    (next, why): (Phase, &Why),
) -> Vec<Action> {
    let mut actions = Vec::new();
    let drain = match machine.node {
        Some(node) => drain::step(view, operation, machine, node, &mut actions),
        None => Drain::Done(node_as_seen(view, machine.name)),
    };
    actions.extend(match drain {
        Drain::Going(why) => {
            set_phase(view, operation, Phase::Draining, &health::failed_write(view, machine.name).unwrap_or(why))
        }
        Drain::Done(guard) => set_phase(view, operation, next, why).map(|action| action.guarded(guard)),
    });
    actions
}

fn was_stopped(operation: &Operation) -> bool {
    let reason = operation.status.as_ref().and_then(|status| status.reason.as_ref());
    reason.is_some_and(|reason| Why::STOPS.contains(&reason.code.as_str()))
}

pub(super) fn phase_began(operation: &Operation) -> Timestamp {
    let step = operation.status.as_ref().and_then(|status| status.steps.last());
    step.map_or(created(&operation.metadata), |step| step.started_at.0)
}

/// `None` if the status already says so.
pub(super) fn set_phase(view: &View<'_>, operation: &Operation, phase: Phase, why: &Why) -> Option<Action> {
    write(view, operation, phase, why, |_| {})
}

pub(super) fn write(
    view: &View<'_>,
    operation: &Operation,
    phase: Phase,
    why: &Why,
    amend: impl FnOnce(&mut OperationStatus),
) -> Option<Action> {
    let old = operation.status.clone().unwrap_or_default();
    let (mut status, reason) = (old.clone(), why.reason());
    // What the first hook has set up must be taken down, however the work ends.
    let is_deferred = !phase.is_open() && old.phase != Phase::Concluding && operation.began(Phase::Preparing).is_some();
    status.outcome =
        is_deferred.then(|| Outcome { phase, reason: reason.clone() }).or(status.outcome.filter(|_| phase.is_open()));
    let phase = if is_deferred { Phase::Concluding } else { phase };
    // The time for which a person stopped a drain does not count towards its time-out.
    let is_resumed = phase == Phase::Draining && was_stopped(operation) && !Why::STOPS.contains(&reason.code.as_str());
    if is_resumed || status.steps.last().is_none_or(|step| step.phase != phase) {
        status.steps.push(Step { phase, started_at: time(view.stamp()) });
    }
    (status.phase, status.reason) = (phase, Some(reason.clone()));
    amend(&mut status);
    let (id, is_news) = (Id::from(&operation.metadata), old.reason.as_ref().is_none_or(|old| old.code != reason.code));
    let mut action = (status != old).then(|| Action::set_status(id.clone(), Status::Operation(status)))?;
    if old.phase == Phase::Waiting && phase != Phase::Waiting && phase.is_open() {
        action = action.guarded(has_slot(operation));
    }
    Some(if is_news { action.noting(Kind::Operation, id, why.is_fault(), reason) } else { action })
}

/// The snapshot may still show a slot that was freed when its Operation was deleted.
pub(super) fn has_slot(operation: &Operation) -> Guard {
    Guard::HasSlot { node: operation.spec.node.clone(), operation: name(&operation.metadata).into() }
}
