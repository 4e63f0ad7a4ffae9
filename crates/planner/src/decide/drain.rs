//! Moves the pods off a cordoned node through the Eviction API. It overrides no budget, and a time-out is no drain.

use jiff::{SignedDuration, Timestamp};

use super::machine::Machine;
use crate::action::{Action, Effect, Guard, Target};
use crate::object::{Node, Pod};
use crate::view::View;
use crate::why::Why;

/// How soon refused pods are asked again.
const RETRY: SignedDuration = SignedDuration::from_secs(2);
/// The least that volumes get after the last eviction, when the drain itself has used up its time.
const VOLUME_RELEASE: SignedDuration = SignedDuration::from_mins(2);
const DEFAULT_TIMEOUT_SECONDS: i64 = 600;

pub(super) enum Drain {
    Going(Why),
    /// By the snapshot. The guard confirms it, since a pod may have been bound just before the cordon.
    Done(Guard),
}

pub(super) fn step<'a>(
    view: &View<'a>,
    machine: &Machine<'a>,
    node: &Node,
    since: Timestamp,
    is_given_up: bool,
    actions: &mut Vec<Action>,
) -> Drain {
    if !node.unschedulable {
        return Drain::Going(Why::Evicting);
    }
    // A kubelet that is gone never confirms that a pod has ended.
    let will_not_end = |pod: &&Pod| {
        pod.ends_at
            .is_some_and(|end| machine.reports_cleaned() || (!node.is_ready() && (is_given_up || view.reached(end))))
    };
    // Evicting a pod that the scheduler keeps putting back would never end.
    let came_back = |pod: &Pod| !pod.is_stateful && pod.ignores_cordon_since.is_some_and(|created| created >= since);
    let (left, remaining): (Vec<&Pod>, Vec<&Pod>) =
        view.pods_on(machine.name).partition(|pod| will_not_end(pod) || came_back(pod));
    let timeout =
        view.group(machine.group()).map_or(DEFAULT_TIMEOUT_SECONDS, |group| group.spec.node_drain_timeout_second);
    let is_overdue = || view.has_passed(SignedDuration::from_secs(timeout), since);
    let last_round = view.evictions(machine.name).filter(|(at, _)| *at >= since);
    if remaining.is_empty() {
        // Cleaning stops the storage driver, and a volume that it has not released cannot be used elsewhere.
        // The wait has an end, because a DaemonSet's volume is never released.
        let has_waited = || is_overdue() && last_round.is_none_or(|(at, _)| view.has_passed(VOLUME_RELEASE, *at));
        if node.uses_volumes && node.is_ready() && !is_given_up && !machine.reports_cleaned() && !has_waited() {
            return Drain::Going(Why::ReleasingVolumes);
        }
        return Drain::Done(Guard::NoPodsBut {
            node: machine.name.into(),
            uids: left.iter().map(|pod| pod.uid.clone()).collect(),
        });
    }
    let pods: Vec<Pod> = remaining.iter().filter(|pod| pod.ends_at.is_none()).map(|pod| (*pod).clone()).collect();
    let mut refusals = last_round.into_iter().flat_map(|(_, refusals)| refusals);
    let why = if let Some(failure) = view.failure(&Target::PodsOn(machine.name.into())) {
        Why::Reported(failure.clone())
    } else if let Some(refusal) = refusals.find(|refusal| pods.iter().any(|pod| pod.name == refusal.pod)) {
        Why::EvictionRefused { pod: refusal.pod.clone(), cause: format!("{}.", refusal.cause.trim_end_matches('.')) }
    } else if is_overdue() {
        Why::DrainTimedOut { pods: remaining.iter().map(|pod| &pod.name).collect() }
    } else {
        Why::Evicting
    };
    let is_due = !pods.is_empty() && last_round.is_none_or(|(at, _)| view.has_passed(RETRY, *at));
    actions.extend(is_due.then(|| Action::new(Effect::Evict { node: machine.name.into(), pods })));
    Drain::Going(why)
}
