//! Orders machines. Each order is a compare-and-swap on the Gate, which holds it until its Instance is seen.

use drover_api::cloud::{Instance, InstanceSpec, MachineOrder};
use drover_api::gate::GateSpec;
use drover_api::hash::short_id;
use drover_api::host::Host;
use jiff::SignedDuration;

use super::pool::Pool;
use super::zone::Zone;
use super::{demand, provider};
use crate::action::{Action, Effect};
use crate::decide::budget;
use crate::object::{Id, Kind, Node, name};
use crate::view::View;

/// Keeps the Gate small. An order lasts for one write, so this limits no growth.
const MOST_ORDERS: usize = 64;
const REST_PER_MACHINE: SignedDuration = SignedDuration::from_micros(100);

/// A group and its zones.
pub(super) type Holding<'a> = (Pool<'a>, Vec<Zone<'a>>);

pub(super) fn holdings<'a>(view: &View<'a>) -> Vec<Holding<'a>> {
    Pool::all(view).into_iter().map(|pool| (Zone::all(view, &pool), pool)).map(|(zones, pool)| (pool, zones)).collect()
}

/// The Gate as it will be.
pub(super) struct Book {
    gate: Id,
    spec: GateSpec,
}

impl Book {
    /// False if the Gate is full.
    pub fn order(&mut self, pool: &Pool<'_>, zone: &mut Zone<'_>, cause: String, replaces: Option<&str>) -> bool {
        if self.spec.orders.len() >= MOST_ORDERS {
            return false;
        }
        self.spec.last_order = self.spec.last_order.saturating_add(1);
        let serial = self.spec.last_order;
        // A restored etcd repeats serials and versions, so the term is part of it.
        let leader = &self.spec.leader.identity;
        let id = short_id(&[&self.gate.uid, &self.gate.version, leader, &serial.to_string()]);
        let spec = InstanceSpec {
            group: pool.group.into(),
            provider: pool.link.name.into(),
            zone: zone.name.into(),
            class_reference: Some(pool.wanted.class_reference.clone()),
            type_: pool.class.class.machine_type().into(),
            template: pool.template.clone(),
            serial,
            epoch: self.spec.leader.epoch,
            cause,
            replaces: replaces.map(String::from),
            failures: zone.failures(),
            ..InstanceSpec::default()
        };
        self.spec.orders.push(MachineOrder { name: format!("{}-{id:.10}", pool.group), spec });
        zone.ordered += 1;
        true
    }
}

pub fn plan(view: &View<'_>) -> Vec<Action> {
    let Some(gate) = view.gate() else { return Vec::new() };
    let mut holdings = holdings(view);
    // The Gate is about to be paused, unless a higher number in it hides the sign.
    if holdings.iter().any(|(pool, _)| provider::shows_restore(view, gate, &pool.link)) {
        return Vec::new();
    }
    let mut book = Book { gate: Id::from(&gate.metadata), spec: gate.spec.clone() };
    let serials = Vec::from_iter(view.all::<Instance>(Kind::CloudInstance).map(|instance| instance.spec.serial));
    view.rest(REST_PER_MACHINE * serials.len().try_into().unwrap_or(0));
    // A Gate that was made anew must not take the machines that are known for a sign of a restore.
    book.spec.last_order = serials.into_iter().fold(book.spec.last_order, i64::max);

    // The first survey may show that etcd was restored.
    let is_surveyed = holdings.iter().all(|(pool, _)| pool.link.survey(view).is_some());
    let is_open = |pool: &Pool<'_>| may_order(view, pool.group) && pool.obstacle(view).is_none();
    let open: Vec<bool> =
        holdings.iter().map(|(pool, _)| is_open(pool) && provider::takes_orders(view, &pool.link)).collect();
    for ((pool, zones), _) in holdings.iter_mut().zip(&open).filter(|(_, is_open)| **is_open) {
        zones.iter_mut().for_each(|zone| keep_up(view, &mut book, pool, zone));
    }
    // A machine that was ordered a moment ago is not in the picture yet, and a group that is not open would be passed over.
    let is_settled = is_surveyed && book.spec.orders.len() == gate.spec.orders.len();
    let mut actions = if is_settled { demand::plan(view, &mut book, &mut holdings, &open) } else { Vec::new() };
    if book.spec.orders.len() > gate.spec.orders.len() {
        for unlisted in provider::unlisted(view) {
            book.spec.unlisted_after.entry(unlisted.into()).or_insert(gate.spec.last_order);
        }
    }
    actions.extend((book.spec != gate.spec).then(|| Action::new(Effect::UpdateGate(book.gate, book.spec))));
    actions
}

/// A machine whose Instance or Host is yet to be restored may be the one that the group lacks.
pub(super) fn may_order(view: &View<'_>, group: &str) -> bool {
    let lacks_instance =
        |host: &Host| host.spec.identity.machine.is_some() && view.machine(name(&host.metadata)).is_none();
    let lacks_both = |node: &Node| {
        view.machine(&node.id.name).is_none() && node.stored_join_id().is_some_and(|join_id| join_id == node.id.name)
    };
    budget::pause(view).is_none() && !view.hosts_in(group).any(lacks_instance) && !view.nodes_in(group).any(lacks_both)
}

/// Orders stand-ins, and what the zone lacks of its minimum.
fn keep_up<'a>(view: &View<'a>, book: &mut Book, pool: &Pool<'a>, zone: &mut Zone<'a>) {
    let replaced = zone.seats.iter().filter(|seat| seat.is_being_replaced() && !seat.is_given_up());
    let (relieved, waiting): (Vec<_>, Vec<_>) =
        replaced.copied().partition(|it| zone.relieved.contains(it.machine.name));
    for seat in waiting.into_iter().take(pool.wanted.surge().saturating_sub(relieved.len())) {
        let (node, others) = (seat.machine.name, zone.size() - usize::from(zone.counts(&seat)));
        if others < zone.max
            && zone.headroom(view) > 0
            && book.order(pool, zone, format!("to replace {node}"), Some(node))
        {
            zone.relieved.insert(node);
        }
    }
    for _ in 0..zone.min.saturating_sub(zone.size()).min(zone.headroom(view)).min(MOST_ORDERS) {
        book.order(pool, zone, format!("the zone has fewer than {} machines", zone.min), None);
    }
}

/// For the Gate's own scope: drops the orders whose Instances are seen, and makes the others'.
pub fn fill_orders(view: &View<'_>, orders: &mut Vec<MachineOrder>) -> Vec<Action> {
    orders.retain(|order| view.machine(&order.name).is_none());
    let create = |MachineOrder { name, spec }| Action::new(Effect::CreateMachine { name, spec: Box::new(spec) });
    orders.iter().cloned().map(create).collect()
}

/// While it is, deleting its Instance brings another of that name.
pub(super) fn is_on_order(view: &View<'_>, machine: &str) -> bool {
    view.orders().iter().any(|order| order.name == machine)
}
