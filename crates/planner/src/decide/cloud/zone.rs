//! The machines that one group has in one zone, and how many more it may have.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::cloud::{CloudError, Instance, InstanceFailure, InstancePhase};
use drover_api::host::Host;
use drover_api::operation::{Cause, Operation, Phase};
use jiff::{SignedDuration, Timestamp};

use super::pool::Pool;
use crate::attempts::{backoff, later};
use crate::decide::machine::Machine;
use crate::object::{Node, name};
use crate::view::View;

const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(10);

/// A machine that is not being deleted.
#[derive(Clone, Copy)]
pub(super) struct Seat<'a> {
    pub instance: &'a Instance,
    pub machine: Machine<'a>,
    pub retirement: Option<&'a Operation>,
    /// Its retirement has its slot.
    pub is_at_work: bool,
}

pub(super) struct Zone<'a> {
    pub name: &'a str,
    pub min: usize,
    pub max: usize,
    pub seats: Vec<Seat<'a>>,
    /// The orders that have no Instance yet.
    pub ordered: usize,
    /// The nodes whose place an order or a machine that stays is to take.
    pub relieved: BTreeSet<&'a str>,
    /// The latest machine to fail, unless a later one has become a node.
    pub setback: Option<(&'a Instance, &'a InstanceFailure)>,
    surge: usize,
}

impl<'a> Seat<'a> {
    pub fn is_coming(&self) -> bool {
        self.instance.phase() < InstancePhase::Running
            && !self.instance.has_served()
            && (self.retirement.is_none() || self.is_failing())
    }

    /// Its time to join is over, and its Instance is yet to say so. Until then its zone has no back-off.
    fn is_failing(&self) -> bool {
        self.is_retired_for(Cause::JoinTimedOut) && !self.instance.has_served() && self.instance.failure().is_none()
    }

    pub fn is_in_service(&self) -> bool {
        self.machine.serving_node().is_some_and(Node::is_in_service)
    }

    pub fn is_given_up(&self) -> bool {
        self.machine.host.is_some_and(Host::is_given_up)
    }

    pub fn is_retired_for(&self, cause: Cause) -> bool {
        self.retirement.is_some_and(|open| open.spec.cause == cause)
    }

    pub fn is_being_replaced(&self) -> bool {
        self.retirement.is_some_and(|open| open.spec.replace)
    }

    /// Only a person removes it.
    pub fn is_protected(&self, view: &View<'a>) -> bool {
        let machine = &self.machine;
        machine.is_control_plane()
            || machine.has_local_volumes(view)
            || machine.serving_node().is_some_and(|node| node.group() != Some(&self.instance.spec.group))
    }
}

impl<'a> Zone<'a> {
    /// In alphabetical order. A zone that the group no longer names, and has machines in, wants none.
    pub fn all(view: &View<'a>, pool: &Pool<'a>) -> Vec<Self> {
        let mut members: BTreeMap<&str, Vec<&Instance>> = pool.zones.iter().map(|zone| (*zone, Vec::new())).collect();
        view.machines_in(pool.group).for_each(|it| members.entry(&it.spec.zone).or_default().push(it));
        members.into_iter().map(|(zone, instances)| Self::of(view, pool, zone, &instances)).collect()
    }

    /// That of a machine that drover made, if its group's manifests are in order.
    pub fn around(view: &View<'a>, machine: &Machine<'a>) -> Option<(Pool<'a>, Self)> {
        let spec = &machine.own()?.spec;
        let pool = Pool::of(view, &spec.group)?.ok()?;
        let instances = Vec::from_iter(view.machines_in(pool.group).filter(|it| it.spec.zone == spec.zone));
        let zone = Self::of(view, &pool, &spec.zone, &instances);
        Some((pool, zone))
    }

    fn of(view: &View<'a>, pool: &Pool<'a>, zone: &'a str, instances: &[&'a Instance]) -> Self {
        let seat = |instance: &&'a Instance| {
            let machine = Machine::of_cloud(view, instance);
            let retirement = machine.retirement(view);
            let has_slot =
                |open: &Operation| open.phase() > Phase::Waiting || view.slot_of(name(&open.metadata)).is_some();
            Seat { instance, machine, retirement, is_at_work: retirement.is_some_and(has_slot) }
        };
        let seats = Vec::from_iter(instances.iter().filter(|it| it.phase() <= InstancePhase::Running).map(seat));
        let orders = view.orders().iter().filter(|it| it.spec.group == pool.group && it.spec.zone == zone);
        let orders = Vec::from_iter(orders.filter(|it| view.machine(&it.name).is_none()).map(|it| &it.spec));
        let stays = |seat: &&Seat<'a>| (seat.retirement.is_none() || seat.is_failing()) && !seat.is_given_up();
        let staying = seats.iter().filter(stays).map(|it| &it.instance.spec);
        let latest =
            instances.iter().filter(|it| it.has_served() || it.failure().is_some()).max_by_key(|it| it.spec.serial);
        let place = pool.zones.iter().position(|named| *named == zone);
        let (min, max) = place.map_or((0, 0), |place| pool.wanted.bounds(place, pool.zones.len()));
        Self {
            relieved: staying.chain(orders.iter().copied()).filter_map(|spec| spec.replaces.as_deref()).collect(),
            setback: latest.and_then(|it| Some((*it, it.failure().filter(|failure| failure.inputs == pool.inputs)?))),
            ordered: orders.len(),
            surge: pool.wanted.surge(),
            name: zone,
            min,
            max,
            seats,
        }
    }

    /// A machine that waits to be given back still counts, as does one whose stand-in has not been ordered.
    pub fn counts(&self, seat: &Seat<'a>) -> bool {
        let may_stay = |open: &Operation| match open.spec.cause {
            _ if open.spec.replace => !self.relieved.contains(seat.machine.name),
            cause => matches!(cause, Cause::TooMany | Cause::Unneeded | Cause::Chaos),
        };
        seat.is_failing() || (!seat.is_given_up() && !seat.is_at_work && seat.retirement.is_none_or(may_stay))
    }

    /// The machine that this one is to take the place of, while that is still to be replaced.
    pub fn predecessor(&self, seat: &Seat<'a>) -> Option<&Seat<'a>> {
        let node = seat.instance.spec.replaces.as_deref()?;
        self.seats.iter().find(|other| other.machine.name == node && other.is_being_replaced())
    }

    pub fn size(&self) -> usize {
        self.seats.iter().filter(|seat| self.counts(seat)).count() + self.ordered
    }

    /// How many may be ordered now, for whatever reason.
    pub fn headroom(&self, view: &View<'a>) -> usize {
        let held = self.seats.iter().filter(|seat| !seat.is_given_up()).count() + self.ordered;
        let by_limit = (self.max + self.surge).saturating_sub(held);
        match self.backoff_end() {
            None => by_limit,
            Some(end) if !view.reached(end) => 0,
            Some(_) => by_limit.min(usize::from(!self.is_on_trial())),
        }
    }

    /// How many it may grow by now.
    pub fn room(&self, view: &View<'a>) -> usize {
        self.max.saturating_sub(self.size()).min(self.headroom(view))
    }

    pub fn failures(&self) -> u32 {
        self.setback.map_or(0, |(instance, _)| instance.spec.failures.saturating_add(1))
    }

    pub fn backoff_end(&self) -> Option<Timestamp> {
        self.setback.map(|(_, failure)| later(failure.at.0, backoff(self.failures(), FIRST_BACKOFF, LONGEST_BACKOFF)))
    }

    /// One machine is finding out whether the zone works again.
    pub fn is_on_trial(&self) -> bool {
        self.setback.is_some_and(|(failed, _)| {
            self.ordered > 0
                || self.seats.iter().any(|it| it.is_coming() && it.instance.spec.serial > failed.spec.serial)
        })
    }

    /// Its last failure took long to show. Trying it first again and again would starve the groups below it.
    pub fn fails_slowly(&self) -> bool {
        self.setback.is_some_and(|(_, failure)| !CloudError::REFUSALS.contains(&failure.reason.code.as_str()))
    }
}
