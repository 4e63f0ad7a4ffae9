//! An Update, a Drain or a Reboot: the node is drained if need be, its agent gets one order, and the node comes back.

use drover_api::gate::Pool;
use drover_api::host::{DISRUPTION_REQUIRED, Host, HostSpec, RunAnswer, RunKind, RunOrder};
use drover_api::names;
use drover_api::operation::{Cause, Operation, OperationType, Phase};
use drover_api::status::time;
use jiff::SignedDuration;

use super::machine::Machine;
use super::operation::{drain_node, has_slot, set_phase};
use super::{budget, chaos, control_plane, health, hooks, patching, recovery, repair};
use crate::action::{Action, Effect};
use crate::object::{Id, Node, name};
use crate::view::View;
use crate::why::Why;

/// An agent that lives names any step that takes more than a second.
const FIRST_SIGN_WITHIN: SignedDuration = SignedDuration::from_mins(2);

/// A lone control-plane node is not drained: what it runs may have nowhere else to go.
pub(super) fn drains(view: &View<'_>, operation: &Operation, machine: &Machine<'_>) -> bool {
    operation.drains() && !(machine.is_control_plane() && view.control_plane().count() == 1)
}

/// Once the order may have been given, only a retirement or an excuse ends it early.
pub(super) fn obstacle<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>) -> Option<(Phase, Why)> {
    let (phase, type_, node) = (operation.phase(), operation.spec.type_, || machine.name.to_owned());
    let retiring = machine.retirement(view).map(|it| Why::Retiring { operation: name(&it.metadata).into() });
    let is_excused = phase > Phase::Drained
        && view.is_excused(machine.name)
        && (!machine.node.is_some_and(|node| node.is_ready()) || machine.host.is_some_and(Host::is_at_work));
    if let Some(why) = retiring.or(is_excused.then(|| Why::Excused { name: node() })) {
        // Giving up the node that a revision broke must not pass that revision on to the next.
        let is_broken = operation.is_update() && phase == Phase::Verifying;
        return Some(if is_broken {
            (Phase::Failed, Why::NotReadyAfterUpdate { name: node() })
        } else {
            (Phase::Cancelled, why)
        });
    }
    if machine.repair(view).is_some() && repair::is_overdue(view, operation, machine) {
        // A node that was down before says nothing against the work.
        let was_up = view.slot_of(name(&operation.metadata)).is_none_or(|slot| slot.pool == Pool::Budget);
        return Some((
            if was_up && phase > Phase::Drained { Phase::Failed } else { Phase::Cancelled },
            Why::NeverReturned { name: node() },
        ));
    }
    if let Some(first) = machine.operation(view, type_).filter(|first| first.metadata.name != operation.metadata.name) {
        return Some((Phase::Refused, Why::AnotherOperation { operation: name(&first.metadata).into() }));
    }
    if type_ == OperationType::Reboot && phase == Phase::Waiting && machine.host.is_none() {
        return Some((Phase::Refused, Why::CannotReboot { name: node() }));
    }
    if type_ == OperationType::Drain && !drains(view, operation, machine) {
        return Some((Phase::Refused, Why::LoneControlPlane { name: node() }));
    }
    let has_subject = match type_ {
        OperationType::Drain => machine.node.is_some(),
        _ => {
            let outlasts_node = phase > Phase::Draining && operation.repair_record().is_none();
            machine.host.is_some() && (outlasts_node || machine.node.is_some())
        }
    };
    if !has_subject || machine.is_being_cleaned() {
        return Some((Phase::Cancelled, Why::NoLongerNeeded));
    }
    (phase <= Phase::Draining).then(|| withdrawal(view, operation, machine))?.map(|why| (Phase::Cancelled, why))
}

/// For one whose agent has no order yet.
fn withdrawal<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>) -> Option<Why> {
    let lacks = |annotation: &str| machine.node.is_none_or(|node| !node.annotations.contains_key(annotation));
    let is_waiting = operation.phase() == Phase::Waiting;
    let is_needless = match (operation.spec.type_, operation.spec.cause) {
        (OperationType::Update, _) => !view.is_wanted_update(name(&operation.metadata)),
        (_, Cause::Chaos) => !chaos::still_wants(view, operation, machine),
        (type_, cause) => {
            let is_unannotated = match type_ {
                OperationType::Drain => lacks(names::DRAINING_ANNOTATION),
                _ => is_waiting && lacks(names::REBOOT_ANNOTATION),
            };
            return (operation.spec.cancel || (cause == Cause::Annotation && is_unannotated)).then_some(Why::Withdrawn);
        }
    };
    budget::hold(view, machine.name).or(is_needless.then_some(Why::NoLongerNeeded))
}

/// For an Operation that has its slot.
pub(super) fn advance<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>, pool: Pool) -> Vec<Action> {
    let to = |phase, why: &Why| Vec::from_iter(set_phase(view, operation, phase, why));
    let name = machine.name.to_owned();
    let (work, at_work) = match operation.spec.type_ {
        OperationType::Drain => (Phase::Drained, Why::Drained { name }),
        OperationType::Reboot => (Phase::Rebooting, Why::Rebooting { name }),
        _ => (Phase::Updating, Why::Applying { name }),
    };
    let is_down = operation.phase() == Phase::Waiting && machine.node.is_some_and(Node::has_failed);
    if operation.spec.type_ == OperationType::Reboot && (is_down || operation.repair_record().is_some()) {
        return repair::reboot_on_request(view, operation, machine);
    }
    if let Some(waiting) = (operation.phase() == Phase::Preparing).then(|| hooks::await_job(view, operation)).flatten()
    {
        return waiting;
    }
    match operation.phase() {
        Phase::Waiting if hooks::apply_to(view, operation, machine) => to(Phase::Preparing, &Why::Probing),
        Phase::Waiting | Phase::Preparing if drains(view, operation, machine) => {
            Vec::from_iter(recovery::begin(view, operation, machine))
        }
        Phase::Waiting | Phase::Preparing => to(work, &at_work),
        Phase::Draining => drain_node(view, operation, machine, (work, &at_work)),
        // The node's own scope hands the cordon over.
        Phase::Drained => {
            let is_theirs = machine.node.is_some_and(|node| {
                node.cordoned_by().is_none() && !node.annotations.contains_key(names::DRAINING_ANNOTATION)
            });
            if is_theirs { to(Phase::Succeeded, &at_work) } else { Vec::new() }
        }
        Phase::Updating | Phase::Rebooting => {
            let Some(host) = machine.host else { return Vec::new() };
            match host.order().filter(|(order, _)| Some(&order.id) == operation.metadata.uid.as_ref()) {
                Some((_, answer)) => Vec::from_iter(await_answer(view, operation, machine, answer, pool, at_work)),
                None => give_order(view, operation, machine, host),
            }
        }
        _ => Vec::from_iter(recovery::watch(view, operation, machine)),
    }
}

fn give_order<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>, host: &Host) -> Vec<Action> {
    let mut actions = Vec::new();
    // Another control-plane node may have gone down during the drain.
    let is_at_stake = machine.is_control_plane() && (operation.spec.disrupts || !operation.is_update());
    let mut danger =
        || control_plane::refusal(view, machine, &[]).or_else(|| hooks::check_etcd(view, operation, &mut actions));
    let to = |why: &Why| set_phase(view, operation, operation.phase(), why);
    let next = match is_at_stake.then(&mut danger).flatten() {
        Some(Why::Probing) => None,
        Some(why) => to(&why),
        None => (health::failed_write(view, machine.name).as_ref().and_then(to))
            .or_else(|| order(view, operation, machine, host)),
    };
    actions.extend(next);
    actions
}

fn await_answer<'a>(
    view: &View<'a>,
    operation: &Operation,
    machine: &Machine<'a>,
    answer: Option<&RunAnswer>,
    pool: Pool,
    at_work: Why,
) -> Option<Action> {
    let to = |phase, why: Why| set_phase(view, operation, phase, &why);
    let Some(answer) = answer else {
        let why = health::dead_credentials(view, machine).or(silence(view, machine)).unwrap_or(at_work);
        return recovery::note_workloads(view, operation).or_else(|| to(operation.phase(), why));
    };
    match &answer.failure {
        Some(reason) if reason.code == DISRUPTION_REQUIRED => to(Phase::Cancelled, Why::Reported(reason.clone())),
        Some(reason) => to(Phase::Failed, Why::Reported(reason.clone())),
        // A node that was down before need not be back.
        None if pool == Pool::Repair => to(Phase::Succeeded, recovery::success(operation)),
        None => recovery::watch(view, operation, machine),
    }
}

fn order(view: &View<'_>, operation: &Operation, machine: &Machine<'_>, host: &Host) -> Option<Action> {
    let (id, retry) = (Id::from(&operation.metadata), view.group(machine.group()).map_or("", |terms| terms.retry));
    let plain =
        RunOrder { operation: Some(id.name), ..RunOrder::new(id.uid, RunKind::Update, time(view.stamp()), retry) };
    let spec = if operation.is_update() {
        let patch =
            patching::round(view, machine.group()).filter(|_| operation.spec.cause == Cause::Patch).map(Box::new);
        let run = Some(RunOrder { may_disrupt: operation.spec.disrupts, patch, ..plain });
        let is_repair = operation.spec.disrupts && operation.spec.cause != Cause::NewRevision;
        let disrupted_at = is_repair.then(|| time(view.stamp())).or(host.spec.disrupted_at.clone());
        HostSpec { revision: operation.spec.revision.clone(), run, disrupted_at, ..host.spec.clone() }
    } else if machine.node.is_some_and(|node| node.annotations.contains_key(names::REBOOT_ANNOTATION)) {
        // The request goes first, or it would lead to a second reboot.
        return None;
    } else {
        let boot_id = Some(machine.report()?.boot_id.clone()?);
        HostSpec { run: Some(RunOrder { kind: RunKind::Reboot, boot_id, ..plain }), ..host.spec.clone() }
    };
    Some(Action::new(Effect::UpdateHost(Id::from(&host.metadata), Box::new(spec))).guarded(has_slot(operation)))
}

/// The order cannot be taken back, since the agent may have read it.
pub(super) fn silence(view: &View<'_>, machine: &Machine<'_>) -> Option<Why> {
    let (order, answer) = machine.host?.order()?;
    let is_mute = order.kind == RunKind::Update && answer.is_none() && machine.report()?.step.is_none();
    (is_mute && view.has_passed(FIRST_SIGN_WITHIN, order.ordered_at.0))
        .then(|| Why::AgentSilent { name: machine.name.into() })
}
