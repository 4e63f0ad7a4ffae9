//! The Gate: who may take a node out of service, and which group gets which free host.
//!
//! All of it is one compare-and-swap. An entry is dropped only when the snapshot shows what replaced it, so the
//! Gate and the snapshot together never miss work that is under way.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use drover_api::gate::{GateSpec, Mark, Pool, Slot};
use drover_api::host::Host;
use drover_api::names;
use drover_api::operation::{Cause, Operation, OperationType, Phase};
use drover_api::repair::Freeze;
use drover_api::static_instance::StaticInstance;
use drover_api::status::time;
use jiff::SignedDuration;

use super::budget::{self, Budget};
use super::machine::Machine;
use super::{
    cloud, drain, freeze, hooks, instance, maintenance, membership, operation, repair, restore, retirement, rollout,
};
use crate::action::{Action, Effect, Guard, Target};
use crate::object::{Id, Kind, Node, created, name};
use crate::view::View;
use crate::why::{CloudWhy, Why};

/// Helm and GitOps tools apply first and prune afterwards, and the pruned host may be the one that is meant to go.
const COUNT_SETTLING: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_NAMED_QUEUE: usize = 10;
/// Whoever wrote a mark may have seen its node before this planner has.
const MARK_SETTLING: SignedDuration = SignedDuration::from_mins(1);

pub(super) fn plan(view: &View<'_>) -> Vec<Action> {
    let Some(gate) = view.gate() else { return Vec::new() };
    if let Some(update) = restore::tend(view, gate) {
        return vec![update];
    }
    let mut actions = Vec::new();
    let mut spec = gate.spec.clone();

    spec.reservations.retain(|reservation| {
        let instance = view.get::<StaticInstance>(Kind::StaticInstance, &reservation.instance);
        let unchanged = instance
            .filter(|instance| instance.metadata.resource_version.as_ref() == Some(&reservation.instance_version));
        actions.extend(unchanged.map(|instance| instance::claim(view, instance, reservation)));
        unchanged.is_some()
    });
    membership::reserve(view, &mut spec.reservations);
    actions.extend(cloud::growth::fill_orders(view, &mut spec.orders));

    let released: Vec<Slot> = spec.slots.extract_if(.., |slot| is_finished(view, slot)).collect();
    tend_marks(view, &mut spec, &released);
    freeze::tend(view, &mut spec.freezes);
    let waits = grant_slots(view, &mut spec);
    // They would quote the end of a cool-down that moves with the clock until it is stored.
    actions.extend(waits.into_iter().filter(|_| spec.freezes == gate.spec.freezes));

    if spec != gate.spec {
        let is_new = |freeze: &&Freeze| gate.spec.freezes.iter().all(|old| old.reason != freeze.reason);
        let news: Vec<_> = spec.freezes.iter().filter(is_new).map(Freeze::explained).collect();
        let mut update = Action::new(Effect::UpdateGate(Id::from(&gate.metadata), spec));
        update =
            news.into_iter().fold(update, |it, reason| it.noting(Kind::Gate, Id::from(&gate.metadata), true, reason));
        // The snapshot may not show a cordon or an order that landed just as its Operation was cancelled.
        update.guards.extend(released.into_iter().flat_map(|Slot { node, operation, .. }| {
            // Nor that a repeated request has made a deleted one again.
            let is_deleted = view.get::<Operation>(Kind::Operation, &operation).is_none();
            let absent = is_deleted.then(|| Guard::NoOperation(operation.clone()));
            let uncordoned = Guard::NotCordonedBy { node: node.clone(), operation: operation.clone() };
            [uncordoned, Guard::NotAtWorkFor { node, operation }].into_iter().chain(absent)
        }));
        actions.push(update);
    }
    actions
}

/// An excuse ends when its node is back, and a hold with its machine. Deleting a Node under its Operation excuses it.
fn tend_marks(view: &View<'_>, spec: &mut GateSpec, released: &[Slot]) {
    let is_gone = |node: &str| view.node(node).is_none() && view.host(node).is_none();
    let is_settled = |mark: &Mark| view.has_passed(MARK_SETTLING, mark.at.0);
    spec.holds.retain(|node, mark| !(is_gone(node) && is_settled(mark)));
    spec.excused.retain(|node, mark| {
        let is_back =
            view.node(node).is_some_and(Node::is_in_service) && !view.host(node).is_some_and(Host::is_at_work);
        !((is_gone(node) || is_back) && is_settled(mark))
    });
    for slot in spec.slots.iter().chain(released).filter(|slot| view.node(&slot.node).is_none()) {
        let operation = view.get::<Operation>(Kind::Operation, &slot.operation);
        if operation.is_some_and(|it| !it.is_retirement()) && view.host(&slot.node).is_some() {
            let reason = format!("its Node was deleted during {:.150}", slot.operation);
            let mark = Mark { by: names::CONTROLLER.into(), at: time(view.stamp()), reason };
            spec.excused.entry(slot.node.clone()).or_insert(mark);
        }
    }
}

/// Time alone never frees a slot: its Operation must be over, and all that it did to the node undone.
fn is_finished(view: &View<'_>, slot: &Slot) -> bool {
    !is_open(view, slot)
        && !is_agent_at_work(view, slot)
        && !view.is_running(&Target::Object(Kind::Host, slot.node.clone()))
        && view.node(&slot.node).is_none_or(|node| node.cordoned_by().is_none())
        && !view.is_running(&Target::Object(Kind::Node, slot.node.clone()))
        && !view.is_running(&Target::PodsOn(slot.node.clone()))
}

fn is_open(view: &View<'_>, slot: &Slot) -> bool {
    let operation = view.get::<Operation>(Kind::Operation, &slot.operation);
    operation.is_some_and(|operation| operation.phase().is_open() && operation.spec.node == slot.node)
}

fn is_concluding(view: &View<'_>, slot: &Slot) -> bool {
    view.get::<Operation>(Kind::Operation, &slot.operation).is_some_and(|it| it.phase() == Phase::Concluding)
}

/// The order may be that of an Operation from which the slot was taken over.
fn is_agent_at_work(view: &View<'_>, slot: &Slot) -> bool {
    view.host(&slot.node).is_some_and(Host::is_at_work)
}

/// Repairs go first, then people's requests, then updates, and chaos last; else it is the order of arrival. Work on nodes that are down
/// has a limit of its own, and those nodes hold updates up. Returns the writes that tell the others why they wait.
fn grant_slots<'a>(view: &View<'a>, gate: &mut GateSpec) -> Vec<Action> {
    let mut open: Vec<&Operation> =
        view.all::<Operation>(Kind::Operation).filter(|operation| operation.phase().is_open()).collect();
    open.sort_by_key(|it| (it.spec.cause == Cause::Chaos, it.is_update(), !it.is_repair(), created(&it.metadata)));
    let (mut queues, slots) = (BTreeMap::<&str, Vec<(&Operation, Machine<'a>)>>::new(), &mut gate.slots);
    for operation in open {
        let Some(machine) = Machine::of_operation(view, &operation.spec) else { continue };
        if slots.iter().any(|slot| slot.operation == name(&operation.metadata))
            || operation::obstacle(view, operation, &machine).is_some()
        {
            continue;
        }
        let is_waiting = operation.phase() == Phase::Waiting;
        match slots.iter().position(|slot| slot.node == machine.name) {
            // That may be an order from the slot's holder, which must land within its own slot.
            Some(_) if view.is_running(&Target::Object(Kind::Host, machine.name.into())) => {}
            // An agent that never answers must not keep its node from being retired.
            Some(held)
                if is_waiting
                    && (!operation.is_retirement()
                        || is_concluding(view, &slots[held])
                        || (!is_open(view, &slots[held]) && is_agent_at_work(view, &slots[held]))) =>
            {
                queues.entry(machine.group()).or_default().push((operation, machine));
            }
            Some(held) if !operation.is_retirement() || is_open(view, &slots[held]) => {}
            // Its earlier Operation has ended with the node still cordoned, and this one takes over. The cordon may be
            // that of a still earlier one.
            Some(held) if machine.node.is_some_and(|node| node.cordoned_by().is_some()) => {
                if !is_waiting || (machine.is_being_cleaned() || operation.spec.cause != Cause::CountLowered) {
                    slots[held].operation = name(&operation.metadata).into();
                }
            }
            Some(_) => {}
            // The Gate was deleted and made anew while this was at work.
            None if !is_waiting => slots.push(slot(operation, &machine, Pool::Budget)),
            None => queues.entry(machine.group()).or_default().push((operation, machine)),
        }
    }
    queues.into_iter().flat_map(|(group, queue)| serve_queue(view, group, &queue, gate)).collect()
}

fn serve_queue<'a>(
    view: &View<'a>,
    group: &'a str,
    queue: &[(&'a Operation, Machine<'a>)],
    gate: &mut GateSpec,
) -> Vec<Action> {
    let (budget, surplus) =
        (Budget::of(view, group, queue.len() <= LONGEST_NAMED_QUEUE), membership::surplus(view, group));
    let is_unproven = LazyCell::new(|| rollout::Rollout::of(view, group).is_some_and(|it| !it.has_passed_canary(view)));
    let mut actions = Vec::new();
    for (operation, machine) in queue {
        if operation.spec.cause == Cause::CountLowered
            && !surplus.includes(machine)
            && retirement::cause(view, machine).is_none()
        {
            continue;
        }
        let pool = if is_down(view, operation, machine) { Pool::Repair } else { Pool::Budget };
        let drains = pool == Pool::Budget && (operation.is_repair() || maintenance::drains(view, operation, machine));
        let is_tried = drains && (!operation.is_retirement() || is_optional(operation.spec.cause));
        // Chaos is there to show what happens without, and an unneeded node has been shown to need none.
        let gets_room =
            drains && !operation.spec.force && ![Cause::Chaos, Cause::Unneeded].contains(&operation.spec.cause);
        let wait = budget::stop(view, machine.name)
            .or_else(|| own_wait(view, gate, operation, machine, pool, || *is_unproven))
            .or_else(|| is_automatic(view, operation, machine, pool).then(|| freeze::among(&gate.freezes, machine))?)
            .or_else(|| budget.refusal(view, gate, operation, machine, pool))
            .or_else(|| (pool == Pool::Budget).then(|| hooks::check(view, operation, machine, &mut actions))?)
            .or_else(|| (gets_room && operation.waits_for(Why::NEEDS_ROOM)).then_some(CloudWhy::NeedsRoom.into()))
            .or_else(|| is_tried.then(|| drain::foresee(view, operation, machine, &mut actions))?)
            .or_else(|| gets_room.then(|| cloud::room_wait(view, operation, machine))?);
        match wait {
            None => {
                gate.slots.retain(|held| held.node != machine.name);
                gate.slots.push(slot(operation, machine, pool));
            }
            // It takes a moment, and is not worth a write.
            Some(Why::TryingDrain | Why::Probing) => {}
            // It would take its turn back from those that it let go first.
            Some(Why::BudgetInUse { .. } | Why::AwaitingCanary) if rollout::is_blocked(operation) => {}
            Some(why) => actions.extend(operation::set_phase(view, operation, Phase::Waiting, &why)),
        }
    }
    actions
}

/// Nobody has named the node, so another may as well go first.
fn is_optional(cause: Cause) -> bool {
    matches!(cause, Cause::Unneeded | Cause::TooMany | Cause::Outdated | Cause::Chaos)
}

fn is_down<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>) -> bool {
    match operation.spec.type_ {
        OperationType::Retire => machine.is_down(view),
        OperationType::Repair if repair::is_off(view, machine) => true,
        _ => !machine.node.is_some_and(Node::is_ready),
    }
}

/// Whether a freeze holds it back. People's requests, reverts and work on hosts that are off go on.
fn is_automatic<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>, pool: Pool) -> bool {
    let last_good = || view.group(machine.group())?.last_good_revision;
    match (operation.spec.type_, operation.spec.cause) {
        _ if machine.is_lost() => false,
        (OperationType::Retire, Cause::JoinTimedOut) => machine.is_made_by_drover(),
        (OperationType::Retire, cause) if is_optional(cause) => true,
        (OperationType::Repair, _) => !repair::is_off(view, machine),
        (OperationType::Update, Cause::NewRevision) => {
            pool == Pool::Budget && operation.spec.revision.as_deref() != last_good()
        }
        (OperationType::Update, _) | (_, Cause::Chaos | Cause::CountLowered | Cause::Unrepairable) => true,
        _ => false,
    }
}

/// What it waits for, budgets and freezes aside.
fn own_wait<'a>(
    view: &View<'a>,
    gate: &GateSpec,
    operation: &Operation,
    machine: &Machine<'a>,
    pool: Pool,
    is_unproven: impl FnOnce() -> bool,
) -> Option<Why> {
    let policy_fault = || view.conduct(machine.group()).fault.clone().map(Why::Reported);
    if operation.is_retirement() {
        let is_lowered = operation.spec.cause == Cause::CountLowered && pool == Pool::Budget;
        let is_settling = is_lowered && !view.has_passed(COUNT_SETTLING, created(&operation.metadata));
        let concluding = gate.slots.iter().find(|slot| slot.node == machine.name && is_open(view, slot));
        return (concluding.map(|held| Why::AnotherOperation { operation: held.operation.clone() }))
            .or(is_settling.then_some(Why::CountSettling))
            .or_else(|| policy_fault().filter(|_| pool == Pool::Budget))
            .or_else(|| {
                let slots = Vec::from_iter(gate.slots.iter().map(|slot| slot.node.as_str()));
                cloud::turnover::wait(view, operation, machine, &slots)
            })
            .or_else(|| (pool == Pool::Budget).then(|| membership::stand_in_wait(view, operation, machine))?);
    }
    if let Some(why) = operation.is_repair().then(|| repair::wait(view, operation, machine)).flatten() {
        return Some(why);
    }
    // An order that a dead host never answers must not keep it from being rebooted.
    let is_rescue =
        pool == Pool::Repair && matches!(operation.spec.type_, OperationType::Repair | OperationType::Reboot);
    if let Some(held) = gate.slots.iter().find(|slot| slot.node == machine.name && (!is_rescue || is_open(view, slot)))
    {
        return Some(Why::AnotherOperation { operation: held.operation.clone() });
    }
    if operation.is_update() && rollout::is_settling(view, machine.group()) {
        return Some(Why::ManifestsSettling);
    }
    let is_updating = |slot: &Slot| {
        slot.group == machine.group()
            && view
                .get::<Operation>(Kind::Operation, &slot.operation)
                .is_some_and(|it| it.is_update() && it.phase().is_open())
    };
    if operation.is_update() && pool == Pool::Budget && gate.slots.iter().any(is_updating) && is_unproven() {
        return Some(Why::AwaitingCanary);
    }
    policy_fault()
}

fn slot(operation: &Operation, machine: &Machine<'_>, pool: Pool) -> Slot {
    Slot { node: machine.name.into(), group: machine.group().into(), operation: name(&operation.metadata).into(), pool }
}
