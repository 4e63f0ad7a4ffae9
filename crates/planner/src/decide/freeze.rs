//! Many failures at once have one cause, which no reboot mends. The Gate stores each freeze, so its cool-down
//! outlasts a restart.

use std::collections::BTreeMap;

use drover_api::operation::Operation;
use drover_api::repair::Freeze;
use drover_api::status::{Reason, time};
use jiff::{SignedDuration, Timestamp};

use super::machine::Machine;
use super::repair;
use crate::attempts::later;
use crate::index::Index;
use crate::object::{Kind, Node};
use crate::view::View;
use crate::why::Why;

const LEAST_FAILURES: usize = 3;
const BURST_WITHIN: SignedDuration = SignedDuration::from_mins(1);
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

pub(super) fn on(view: &View<'_>, machine: &Machine<'_>) -> Option<Why> {
    among(view.freezes(), machine)
}

pub(super) fn among(freezes: &[Freeze], machine: &Machine<'_>) -> Option<Why> {
    let holds = |freeze: &&Freeze| match machine.serving_node() {
        // It would be deleted for not joining, which may have the freeze's cause.
        None if machine.is_made_by_drover() => {
            freeze.group.as_deref().is_none_or(|group| group == machine.group())
                && freeze.domain.is_none()
                && span(freeze).is_none()
        }
        _ => machine.node.is_some_and(|node| covers(freeze, node)),
    };
    freezes.iter().find(holds).map(|freeze| Why::Reported(freeze.explained()))
}

pub(crate) fn covers(freeze: &Freeze, node: &Node) -> bool {
    let has_label = |label: &String| {
        label.split_once('=').is_some_and(|(key, value)| node.labels.get(key).is_some_and(|it| it == value))
    };
    freeze.group.as_deref().is_none_or(|group| node.group() == Some(group))
        && freeze.domain.as_ref().is_none_or(has_label)
        && span(freeze).is_none_or(|(from, until)| node.has_failed() && (from..=until).contains(&node.readiness_since))
}

fn span(freeze: &Freeze) -> Option<(Timestamp, Timestamp)> {
    Some((freeze.lost_from.as_ref()?.0, freeze.lost_until.as_ref()?.0))
}

/// Adds the freezes that hold, starts the cool-down of those that no longer do, and drops them after it.
pub(super) fn tend(view: &View<'_>, stored: &mut Vec<Freeze>) {
    let failures = unplanned_failures(view);
    let mut holding = if failures.len() < LEAST_FAILURES { Vec::new() } else { storms(view, &failures) };
    holding.extend(bursts(&failures));
    stored.retain_mut(|old| {
        let is_alike = |new: &mut Freeze| match span(old).zip(span(new)) {
            Some((old, new)) => old.0 <= new.1 && new.0 <= old.1,
            None => (&old.group, &old.domain, &old.reason.code) == (&new.group, &new.domain, &new.reason.code),
        };
        let renewals: Vec<Freeze> = holding.extract_if(.., is_alike).collect();
        for new in &renewals {
            old.lost_from = old.lost_from.clone().min(new.lost_from.clone());
            old.lost_until = old.lost_until.clone().max(new.lost_until.clone());
        }
        let cool_down = || time(later(view.stamp(), cool_down(view, old)));
        old.until = renewals.is_empty().then(|| old.until.clone().unwrap_or_else(cool_down));
        old.until.as_ref().is_none_or(|until| !view.reached(until.0))
    });
    stored.extend(holding);
}

/// Of several groups, the longest.
fn cool_down(view: &View<'_>, freeze: &Freeze) -> SignedDuration {
    let groups =
        view.all_rendered().map(|(group, _)| group).filter(|it| freeze.group.as_deref().is_none_or(|own| own == *it));
    groups.map(|group| view.conduct(group).repair.cool_down).max().unwrap_or_default()
}

/// Those that are down, and those that are sick in another way: a false alarm may come from every node.
fn unplanned_failures<'a>(view: &View<'a>) -> Vec<&'a Node> {
    let repairs = view.all::<Operation>(Kind::Operation).filter(|it| it.is_repair() && it.phase().is_open());
    let sick = repairs.filter_map(|repair| view.node(&repair.spec.node)).filter(|node| !node.has_failed());
    let is_unplanned = |node: &&'a Node| {
        let is_set_aside = (node.unschedulable && node.cordoned_by().is_none()) || view.is_excused(&node.id.name);
        let machine = Machine::of_node(view, node);
        // Ordering a reboot of a dead node does not make its death a planned one.
        let was_down = machine.operations(view).any(|open| open.repair_record().is_some());
        // Nodes that join together are NotReady together.
        let is_starting = machine.repair(view).is_none() && repair::may_be_starting(view, &machine);
        node.group().is_some()
            && !node.is_uninitialized()
            && !is_starting
            && !is_set_aside
            && (was_down || !repair::is_planned(view, &machine))
    };
    let by_name: BTreeMap<_, _> = view.find(Index::FailedNodes, "").chain(sick).map(|it| (&it.id.name, it)).collect();
    by_name.into_values().filter(is_unplanned).collect()
}

/// A group, or a label's key and value, or with neither, the cluster.
type Place<'a> = (Option<&'a str>, Option<(&'a str, &'a str)>);

fn storms<'a>(view: &View<'a>, failures: &[&'a Node]) -> Vec<Freeze> {
    // The failures, and the lowest share that their policies allow.
    let mut tallies = BTreeMap::<Place<'_>, (usize, usize)>::new();
    for node in failures {
        let conduct = view.conduct(node.group().unwrap_or_default());
        let key = conduct.budget.one_at_a_time_by.as_deref().unwrap_or(ZONE_LABEL);
        let domain = node.labels.get(key).map(|value| (None, Some((key, value.as_str()))));
        for scope in [(None, None), (node.group(), None)].into_iter().chain(domain) {
            let (count, percent) = tallies.entry(scope).or_insert((0, usize::MAX));
            (*count, *percent) = (*count + 1, conduct.repair.freeze_above_percent.min(*percent));
        }
    }
    let candidates = tallies.into_iter().filter(|(_, (count, _))| *count >= LEAST_FAILURES);
    let storm = |((group, domain), (count, percent)): (Place<'_>, (usize, usize))| {
        let (group, domain) = (group.map(String::from), domain.map(|(key, value)| format!("{key}={value}")));
        let place =
            group.as_ref().map(|group| format!("NodeGroup {group}")).or(domain.clone()).unwrap_or("the cluster".into());
        let reason =
            Reason::new("Storm", format!("three or more nodes of {place} have failed, over {percent}% of them"));
        let freeze = Freeze { group, domain, ..Freeze::of_cluster(reason) };
        (count * 100 > percent * view.nodes().filter(|node| covers(&freeze, node)).count()).then_some(freeze)
    };
    candidates.filter_map(storm).collect()
}

fn bursts(failures: &[&Node]) -> Vec<Freeze> {
    let mut moments: Vec<_> =
        failures.iter().filter(|node| node.has_failed()).map(|node| node.readiness_since).collect();
    moments.sort_unstable();
    let mut spans: Vec<(Timestamp, Timestamp)> = Vec::new();
    for (first, last) in moments.windows(LEAST_FAILURES).map(|window| (window[0], window[LEAST_FAILURES - 1])) {
        match spans.last_mut() {
            _ if last > later(first, BURST_WITHIN) => {}
            Some((_, until)) if first <= *until => *until = last,
            _ => spans.push((first, last)),
        }
    }
    let burst = |(from, until): (Timestamp, Timestamp)| {
        let cause = format!("three or more nodes were lost within a minute, from {from} on, as when a switch fails");
        Freeze {
            lost_from: Some(time(from)),
            lost_until: Some(time(until)),
            ..Freeze::of_cluster(Reason::new("Burst", cause))
        }
    };
    spans.into_iter().map(burst).collect()
}
