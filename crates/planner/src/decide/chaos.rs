//! Reboots or deletes one node of a group at a random moment of each period. The moment and the node follow from a
//! hash, so every controller picks the same, and a restart changes nothing.

use drover_api::deckhouse::node_group::{Chaos, ChaosMode};
use drover_api::hash::short_id;
use drover_api::operation::{Cause, Operation, OperationType, Phase};
use drover_api::units;
use jiff::{SignedDuration, Timestamp};

use super::machine::Machine;
use super::{budget, cloud, operation};
use crate::action::{Action, Effect};
use crate::attempts::later;
use crate::object::created;
use crate::snapshot::GroupTerms;
use crate::view::View;

const SHORTEST_PERIOD_SECONDS: i64 = 60;
/// A run that cannot start within this is skipped, so that it does not follow at the heels of a real fault.
const CHANCE: SignedDuration = SignedDuration::from_secs(30);

fn settings(terms: GroupTerms<'_>) -> Option<&Chaos> {
    terms.spec.chaos.as_ref().filter(|chaos| chaos.mode != ChaosMode::Disabled)
}

fn work(chaos: &Chaos) -> OperationType {
    if chaos.mode == ChaosMode::DrainAndDelete { OperationType::Retire } else { OperationType::Reboot }
}

pub(super) fn plan<'a>(view: &View<'a>, group: &'a str, terms: GroupTerms<'a>) -> Option<Action> {
    let period = i64::try_from(units::duration(&settings(terms)?.period)?.as_secs()).ok()?.max(SHORTEST_PERIOD_SECONDS);
    let start = view.stamp().as_second() - (view.stamp().as_second() - terms.created.as_second()).rem_euclid(period);
    let id = short_id(&[group, &start.to_string()]);
    let number = i64::from(u32::from_str_radix(&id[..8], 16).ok()?);
    let moment = Timestamp::from_second(start + number % (period - CHANCE.as_secs())).ok()?;
    view.reached(Timestamp::from_second(start.checked_add(period)?).ok()?);
    if !view.reached(moment) || view.reached(later(moment, CHANCE)) || !is_whole(view, group, terms) {
        return None;
    }
    let type_ = work(settings(terms)?);
    let is_fair_game = |machine: &Machine<'a>| {
        (type_ == OperationType::Reboot || (machine.own().is_some() && !machine.has_local_volumes(view)))
            && machine.host.is_some()
            && !machine.is_control_plane()
            && budget::stop(view, machine.name).is_none()
    };
    let victims: Vec<_> = view.nodes_in(group).map(|node| Machine::of_node(view, node)).filter(is_fair_game).collect();
    let victim = victims.get(usize::try_from(number / period).ok()?.checked_rem(victims.len())?)?;
    let evidence = format!("NodeGroup {group} asks for chaos, and is whole");
    let (name, spec) =
        (format!("chaos-{group}-{start}"), operation::spec(victim, type_, Cause::Chaos, Some(evidence))?);
    view.is_operation_name_free(&name).then(|| Action::new(Effect::CreateOperation { name, spec }))
}

fn is_whole<'a>(view: &View<'a>, group: &'a str, terms: GroupTerms<'_>) -> bool {
    view.nodes_in(group).count() >= terms.count().unwrap_or(0).max(2)
        && cloud::status::is_whole(view, group)
        && view
            .nodes_in(group)
            .all(|node| node.is_in_service() && view.open_operations_on(&node.id.name).next().is_none())
        && terms.halt.is_none()
}

pub(super) fn still_wants(view: &View<'_>, operation: &Operation, machine: &Machine<'_>) -> bool {
    let is_late = operation.phase() == Phase::Waiting && view.has_passed(CHANCE, created(&operation.metadata));
    let is_up = machine.node.is_some_and(|node| node.is_ready() && !node.is_control_plane());
    view.group(machine.group()).and_then(settings).is_some_and(|chaos| work(chaos) == operation.spec.type_)
        && is_up
        && !is_late
        && !operation.spec.cancel
}
