//! Moves the pods off a cordoned node through the Eviction API. A time-out is no drain.

use std::collections::BTreeSet;

use drover_api::operation::Operation;
use jiff::{SignedDuration, Timestamp};

use super::machine::Machine;
use super::operation::phase_began;
use super::surge;
use crate::action::{Action, Effect, Guard, PodRequest, Target};
use crate::object::{Node, Pod, PodRole, created, name};
use crate::view::View;
use crate::why::{Names, Why};

/// How soon a pod is asked again.
const RETRY: SignedDuration = SignedDuration::from_secs(2);
/// A blocked drain is tried again after a quarter of the time that it has waited, and at least this often.
const LONGEST_TRIAL_PAUSE: SignedDuration = SignedDuration::from_mins(1);
/// How long a trial that passed is believed.
const TRIAL_LIFE: SignedDuration = SignedDuration::from_secs(5);
/// The least that volumes get after the last eviction, when the drain itself has used up its time.
const VOLUME_RELEASE: SignedDuration = SignedDuration::from_mins(2);
const DEFAULT_TIMEOUT_SECONDS: i64 = 600;

pub(super) enum Drain {
    Going(Why),
    /// By the snapshot. The guard confirms it, since a pod may have been bound just before the cordon.
    Done(Guard),
}

pub(super) fn is_overdue(view: &View<'_>, machine: &Machine<'_>, since: Timestamp) -> bool {
    let group = view.group(machine.group());
    let timeout = group.map_or(DEFAULT_TIMEOUT_SECONDS, |group| group.spec.node_drain_timeout_second);
    view.has_passed(SignedDuration::from_secs(timeout), since)
}

/// `None` if there is nobody to ask, or all were asked a moment ago.
pub(super) fn ask(view: &View<'_>, node: &str, how: PodRequest, pods: &[&Pod]) -> Option<Action> {
    let last = view.round(node, how).filter(|last| pods.iter().all(|pod| last.asked.contains(&pod.uid)));
    let is_due = !pods.is_empty() && last.is_none_or(|last| view.has_passed(RETRY, last.at));
    is_due.then(|| Action::new(Effect::Evict { node: node.into(), pods: pods.iter().copied().cloned().collect(), how }))
}

/// For a node whose machine no longer exists. `None` once each pod has been told to go; a finalizer may keep it.
pub(super) fn purge(view: &View<'_>, node: &str) -> Option<Vec<Action>> {
    let round = view.round(node, PodRequest::Purge).filter(|round| round.refusals.is_empty());
    let pods = Vec::from_iter(view.pods_on(node));
    let is_done = pods.iter().all(|pod| {
        round.is_some_and(|it| it.asked.contains(&pod.uid)) || (round.is_some() && pod.ignores_cordon_since.is_some())
    });
    (!is_done).then(|| Vec::from_iter(ask(view, node, PodRequest::Purge, &pods)))
}

/// Why the node should not be cordoned yet: its drain would not get far.
pub(super) fn foresee(
    view: &View<'_>,
    operation: &Operation,
    machine: &Machine<'_>,
    actions: &mut Vec<Action>,
) -> Option<Why> {
    let since = created(&operation.metadata);
    if operation.spec.force || (view.conduct(machine.group()).forces_on_timeout && is_overdue(view, machine, since)) {
        return None;
    }
    let mut pods: Vec<&Pod> = view.pods_on(machine.name).filter(|pod| pod.ends_at.is_none()).collect();
    if let Some((pod, key)) = pods.iter().find_map(|pod| Some((pod, pod.opt_out?))) {
        return Some(Why::DrainBlocked { pod: pod.name.clone(), cause: format!("it opts out with {key}") });
    }
    pods.retain(|pod| !surge::is_candidate(view, machine, pod, Timestamp::MIN));
    // The pods of a ReplicaSet have the same labels, so one speaks for those that are as ready as it is.
    let mut spoken_for = BTreeSet::new();
    pods.retain(|pod| pod.role != PodRole::Replica || spoken_for.insert((&pod.owner, pod.is_ready)));
    if pods.is_empty() {
        return None;
    }
    let trial = view.round(machine.name, PodRequest::Trial);
    let refusal =
        trial.and_then(|it| it.refusals.iter().find(|refusal| pods.iter().any(|pod| pod.name == refusal.pod)));
    let blocked = refusal.map(|it| Why::DrainBlocked { pod: it.pod.clone(), cause: it.cause.clone() });
    let life = |at: Timestamp| match blocked {
        Some(_) => (at.duration_since(since) / 4).clamp(RETRY, LONGEST_TRIAL_PAUSE),
        None => TRIAL_LIFE,
    };
    if trial.is_some_and(|trial| !view.has_passed(life(trial.at), trial.at)) {
        return blocked;
    }
    actions.extend(ask(view, machine.name, PodRequest::Trial, &pods));
    let failure = view.failure(&Target::PodsOn(machine.name.into())).cloned().map(Why::Reported);
    failure.or(blocked).or(Some(Why::TryingDrain))
}

pub(super) fn step<'a>(
    view: &View<'a>,
    operation: &Operation,
    machine: &Machine<'a>,
    node: &Node,
    actions: &mut Vec<Action>,
) -> Drain {
    // An earlier Operation's cordon may be about to be lifted.
    if !node.unschedulable || node.cordoned_by().is_some_and(|owner| owner != name(&operation.metadata)) {
        return Drain::Going(Why::Evicting);
    }
    let (since, is_given_up) = (phase_began(operation), operation.spec.skip_cleanup);
    // A kubelet that is gone never confirms that a pod has ended, and one that cannot unmount never lets it go.
    let will_not_end = |pod: &&Pod| {
        pod.ends_at.is_some_and(|end| {
            machine.reports_cleaned()
                || (!node.is_ready() && (is_given_up || view.reached(end)))
                || (pod.has_finished && view.has_passed(VOLUME_RELEASE, end))
        })
    };
    // A stateful one must not be left on the node, so it holds the drain up.
    let is_back = |pod: &Pod| came_back(pod, since) && (!pod.is_stateful || operation.spec.force);
    let (left, remaining): (Vec<&Pod>, Vec<&Pod>) =
        view.pods_on(machine.name).partition(|pod| will_not_end(pod) || is_back(pod));
    if !remaining.is_empty() {
        return Drain::Going(move_pods(view, operation, machine, &remaining, actions));
    }
    // Cleaning or a reboot stops the storage driver, and a volume that it has not released cannot be used elsewhere.
    // The wait has an end, because a DaemonSet's volume is never released.
    let rounds = [PodRequest::Evict, PodRequest::Delete].into_iter().filter_map(|how| view.round(machine.name, how));
    let last_round = rounds.map(|round| round.at).max().filter(|at| *at >= since);
    let has_waited =
        || is_overdue(view, machine, since) && last_round.is_none_or(|at| view.has_passed(VOLUME_RELEASE, at));
    if node.uses_volumes && node.is_ready() && !is_given_up && !machine.reports_cleaned() && !has_waited() {
        return Drain::Going(Why::ReleasingVolumes);
    }
    Drain::Done(Guard::NoPodsBut { node: machine.name.into(), uids: left.iter().map(|pod| pod.uid.clone()).collect() })
}

/// Evicting a pod that the scheduler keeps putting back would never end.
pub(super) fn came_back(pod: &Pod, since: Timestamp) -> bool {
    pod.ignores_cordon_since.is_some_and(|created| created >= since)
}

fn move_pods(
    view: &View<'_>,
    operation: &Operation,
    machine: &Machine<'_>,
    remaining: &[&Pod],
    actions: &mut Vec<Action>,
) -> Why {
    let (node, since) = (machine.name, phase_began(operation));
    let is_overdue = is_overdue(view, machine, since);
    let is_forced = operation.spec.force || (is_overdue && view.conduct(machine.group()).forces_on_timeout);
    // A node that is down and leaves for good has no pod left to protect.
    let is_alive = machine.node.is_some_and(Node::is_ready) && !machine.reports_cleaned();
    let (mut staying, mut unsurged, mut awaiting, mut leaving) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for pod in remaining.iter().copied().filter(|pod| pod.ends_at.is_none()) {
        match () {
            () if is_forced || (!is_alive && (operation.is_retirement() || operation.is_repair())) => leaving.push(pod),
            () if pod.opt_out.is_some() || came_back(pod, since) => staying.push(pod),
            () if surge::is_candidate(view, machine, pod, since) => unsurged.push(pod),
            () if surge::awaits_replacement(view, pod) => awaiting.push(pod),
            () => leaving.push(pod),
        }
    }
    let how = if is_forced { PodRequest::Delete } else { PodRequest::Evict };
    let surging = match is_overdue {
        true => ask(view, node, PodRequest::Unsurge, &awaiting),
        // Only the last round's refusals are kept, so those who were refused before are asked again.
        false if !unsurged.is_empty() => {
            let refused = leaving.iter().filter(|pod| surge::is_candidate(view, machine, pod, Timestamp::MAX));
            ask(view, node, PodRequest::Surge, &Vec::from_iter(unsurged.iter().chain(refused).copied()))
        }
        false => None,
    };
    actions.extend(surging.or_else(|| ask(view, node, how, &leaving)));

    let mut refusals = view.round(node, how).filter(|round| round.at >= since).into_iter().flat_map(|it| &it.refusals);
    let pods: Names = unsurged.iter().chain(&awaiting).map(|pod| &pod.name).collect();
    if let Some(failure) = view.failure(&Target::PodsOn(node.into())) {
        Why::Reported(failure.clone())
    } else if !pods.is_empty() {
        if is_overdue { Why::SurgeFailed { pods } } else { Why::Surging { pods } }
    } else if let Some(refusal) = refusals.find(|refusal| leaving.iter().any(|pod| pod.name == refusal.pod)) {
        Why::EvictionRefused { pod: refusal.pod.clone(), cause: format!("{}.", refusal.cause.trim_end_matches('.')) }
    } else if let Some((pod, key)) = staying.iter().find_map(|pod| Some((pod, pod.opt_out?))) {
        Why::PodOptsOut { pod: pod.name.clone(), key }
    } else if let Some(pod) = staying.first() {
        Why::PodCameBack { pod: pod.name.clone() }
    } else if is_overdue {
        Why::DrainTimedOut { pods: remaining.iter().map(|pod| &pod.name).collect() }
    } else {
        Why::Evicting
    }
}
