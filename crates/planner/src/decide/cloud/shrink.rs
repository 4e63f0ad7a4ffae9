//! Finds the machines whose pods fit on other nodes, and retires those that have been so for long enough.

use std::collections::BTreeSet;

use drover_api::cloud::{InstancePhase, InstanceStatus};
use drover_api::operation::Cause;
use drover_api::status::time;
use drover_placement::NodeId;
use jiff::SignedDuration;

use super::demand;
use super::growth::{self, Holding};
use super::picture::{self, Picture};
use super::zone::{Seat, Zone};
use crate::action::{Action, Status};
use crate::decide::machine::Machine;
use crate::decide::{budget, freeze, retirement, rollout};
use crate::object::{Id, created};
use crate::view::View;
use crate::why::{CloudWhy, Why};

const LEAST_REST: SignedDuration = SignedDuration::from_secs(2);
/// Nobody waits for this, so it gets a smaller share of a CPU than growth does.
const REST_FACTOR: i32 = 10;
/// Each try may look at every node.
const MOST_TRIES: usize = 500;

struct Candidate<'a> {
    seat: Seat<'a>,
    /// The places of its holding and zone.
    place: (usize, usize),
    load: u64,
    is_underused: bool,
}

pub fn plan(view: &View<'_>) -> Vec<Action> {
    view.rest(LEAST_REST);
    let mut holdings = growth::holdings(view);
    holdings
        .iter_mut()
        .filter(|(pool, _)| !pool.wanted.autoscales())
        .for_each(|(_, zones)| zones.iter_mut().for_each(|it| it.min = it.max));
    let unneeded = unneeded(view, &holdings);
    let mut actions = Vec::new();
    for (place, (pool, zones)) in holdings.iter().enumerate() {
        let seats = || zones.iter().flat_map(|zone| &zone.seats);
        let own = Vec::from_iter(unneeded.iter().filter(|it| it.place.0 == place));
        let names = BTreeSet::from_iter(own.iter().map(|it| it.seat.machine.name));
        for seat in seats().filter(|seat| seat.instance.phase() == InstancePhase::Running) {
            let is_unneeded = names.contains(seat.machine.name);
            if is_unneeded != seat.instance.unneeded_since().is_some() {
                let old = seat.instance.status.clone().unwrap_or_default();
                let status = InstanceStatus { unneeded_since: is_unneeded.then(|| time(view.stamp())), ..old };
                actions.push(Action::set_status(Id::from(&seat.instance.metadata), Status::Machine(Box::new(status))));
            }
        }
        let rules = view.conduct(pool.group).scale_down;
        let grown_at = seats().map(|seat| created(&seat.instance.metadata)).max().unwrap_or_default();
        if own.is_empty() || !view.has_passed(rules.after_growth, grown_at) || zones.iter().any(|zone| zone.ordered > 0)
        {
            continue;
        }
        // One whose drain would be refused leaves its turn to another.
        let open =
            seats().filter(|it| it.is_retired_for(Cause::Unneeded) && !it.retirement.is_some_and(rollout::is_blocked));
        let is_due = |it: &&&Candidate<'_>| {
            it.seat.retirement.is_none()
                && it.seat.instance.unneeded_since().is_some_and(|since| view.has_passed(rules.after, since.0))
                && freeze::on(view, &it.seat.machine).is_none()
        };
        for due in own.iter().filter(is_due).take(budget::limit(view, pool.group).saturating_sub(open.count())) {
            let evidence = format!("its pods ask for {}% of it, and fit on other nodes", due.load);
            actions.extend(retirement::open(view, &due.seat.machine, Cause::Unneeded, Some(evidence)));
        }
    }
    actions
}

/// Those that could all go together.
fn unneeded<'a>(view: &View<'a>, holdings: &[Holding<'a>]) -> Vec<Candidate<'a>> {
    let (mut candidates, mut spares) = (Vec::new(), Vec::new());
    for (place, holding) in
        holdings.iter().enumerate().filter(|(_, (_, zones))| zones.iter().any(|it| it.size() > it.min))
    {
        let (kept, own) = candidates_of(view, holding, place);
        spares.extend(kept);
        candidates.extend(own);
    }
    if candidates.is_empty() {
        return candidates;
    }
    // Whatever was found before comes first, so that no timer starts anew for nothing.
    candidates.sort_by_key(|it| {
        let since = it.seat.instance.unneeded_since();
        (!it.is_underused, it.seat.retirement.is_none(), since.is_none(), since.cloned(), it.load)
    });
    let mut picture = Picture::of(view, holdings);
    view.rest(picture.cost * REST_FACTOR);
    let leaving = holdings.iter().flat_map(|(_, zones)| zones).flat_map(|zone| &zone.seats).filter(|it| it.is_at_work);
    let leaving = Vec::from_iter(leaving.map(|seat| seat.machine.name));
    let mut homeless = picture::pending(view);
    homeless.extend(leaving.iter().flat_map(|node| view.pods_on(node)).filter(|pod| pod.ends_at.is_none()));
    close(&mut picture, leaving);
    demand::grow(&mut picture, &homeless, &[]);
    let coming = Vec::from_iter(picture.coming.keys().copied());
    coming.into_iter().for_each(|node| picture.model.close(node, &[]));
    close(&mut picture, spares);

    let mut above_min: Vec<Vec<usize>> = holdings
        .iter()
        .map(|(_, zones)| zones.iter().map(|zone| zone.size().saturating_sub(zone.min)).collect())
        .collect();
    let (mut tries, mut is_cloud_closed) = (0, false);
    candidates.retain(|Candidate { seat, place, is_underused, .. }| {
        if !is_underused && !std::mem::replace(&mut is_cloud_closed, true) {
            let seats = holdings.iter().flat_map(|(_, zones)| zones).flat_map(|zone| &zone.seats);
            close(&mut picture, seats.map(|seat| seat.machine.name));
        }
        let pods = view.pods_on(seat.machine.name).filter(|pod| pod.ends_at.is_none());
        let movers = Vec::from_iter(pods.map(|pod| &*pod.shape));
        let allowance = &mut above_min[place.0][place.1];
        tries += usize::from(*allowance > 0 && !movers.is_empty());
        let node = picture.nodes.get(seat.machine.name).copied().filter(|_| *allowance > 0 && tries <= MOST_TRIES);
        let can_go = node.is_some_and(|node: NodeId| picture.model.try_remove(node, &movers).is_ok());
        *allowance -= usize::from(can_go);
        can_go
    });
    candidates
}

fn close<'n>(picture: &mut Picture<'_>, nodes: impl IntoIterator<Item = &'n str>) {
    for node in nodes {
        picture.nodes.get(node).into_iter().for_each(|id| picture.model.close(*id, &[]));
    }
}

/// Also returns the nodes that are kept spare.
fn candidates_of<'a>(view: &View<'a>, holding: &Holding<'a>, place: usize) -> (Vec<&'a str>, Vec<Candidate<'a>>) {
    let ((pool, zones), conduct) = (holding, view.conduct(holding.0.group));
    let limit = conduct.scale_down.below_percent;
    let mut all = Vec::new();
    for (number, zone) in zones.iter().enumerate() {
        let serving = zone.seats.iter().filter(|it| zone.counts(it) && it.is_in_service() && !it.is_coming());
        for (seat, node) in serving.filter_map(|seat| Some((*seat, seat.machine.node?))) {
            let load = picture::load(&node.allocatable, view.pods_on(seat.machine.name));
            all.push(Candidate { seat, place: (place, number), load, is_underused: load < limit });
        }
    }
    // Of those that are spare, the fullest stay: that is the least to move.
    all.sort_by_key(|it| (it.seat.instance.unneeded_since().is_some(), std::cmp::Reverse(it.load)));
    let spares = all.extract_if(.., |it| picture::is_spare(pool, it.load)).take(picture::spares_wanted(holding));
    let spares = spares.map(|it| it.seat.machine.name).collect();
    // A hybrid group gives back a full machine too, if its pods fit on hosts.
    let is_hybrid = pool.terms.spec.static_instances.is_some();
    // The scheduler would put the pods of a fuller node on a spare one, and another spare one would be ordered.
    let keeps_spares = picture::spares_wanted(holding) > 0;
    all.retain(|Candidate { seat, place, load, is_underused }| {
        (*is_underused || is_hybrid)
            && (!keeps_spares || picture::is_spare(pool, *load))
            && zones[place.1].predecessor(seat).is_none()
            && limit > 0
            && conduct.fault.is_none()
            && seat.machine.operations(view).all(|open| open.spec.cause == Cause::Unneeded)
            && !seat.is_protected(view)
            && keeper(view, &seat.machine).is_none()
    });
    (spares, all)
}

/// What keeps the node, however little it is used.
fn keeper(view: &View<'_>, machine: &Machine<'_>) -> Option<Why> {
    let of_pod = || {
        view.pods_on(machine.name).filter(|pod| pod.ends_at.is_none()).find_map(|pod| match pod.opt_out {
            Some(key) => Some(format!("pod {} opts out with {key}", pod.name)),
            None => pod.is_irreplaceable.then(|| format!("nothing would make pod {} again", pod.name)),
        })
    };
    let of_node = machine.node?.opt_out().map(|key| format!("it opts out with {key}"));
    budget::hold(view, machine.name).or_else(|| Some(CloudWhy::NodeKept { what: of_node.or_else(of_pod)? }.into()))
}

/// Why a retirement of an unneeded machine ends. Those with a slot come first, so no zone falls below its minimum.
pub(super) fn withdrawal<'a>(view: &View<'a>, zone: &Zone<'a>, seat: &Seat<'a>) -> Option<Why> {
    let mut going =
        Vec::from_iter(zone.seats.iter().filter(|it| it.is_retired_for(Cause::Unneeded) && !it.is_given_up()));
    going.sort_by_key(|it| (!it.is_at_work, it.retirement.is_some_and(rollout::is_blocked)));
    let allowed = (zone.size() + going.iter().filter(|it| it.is_at_work).count()).saturating_sub(zone.min);
    let holds = going.iter().take(allowed).any(|it| it.machine.name == seat.machine.name)
        && (seat.is_at_work || seat.instance.unneeded_since().is_some());
    keeper(view, &seat.machine).or((!holds).then_some(Why::NoLongerNeeded))
}
