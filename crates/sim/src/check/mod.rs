//! The rules that hold after every step, judged by the truth and its recent past.

mod cloud;
mod cloud_rest;
mod gate;
mod recent;
mod repair;
mod rest;

use std::collections::{BTreeMap, BTreeSet};

use drover_api::cloud::{Instance, InstancePhase};
use drover_api::host::{Host, RunKind};
use drover_api::operation::{Cause, Operation, Phase};
use drover_api::static_instance::{ClaimStep, StaticInstance};
use drover_planner::action::{SshTask, SshWork};
use drover_planner::object::{Kind, Node, Pod};

use self::recent::Recent;
pub use self::rest::{at_rest, has_no_spare};
use crate::cluster::{Change, Cluster, FOREIGN_KEY, TEMPLATE_KEY, is_fenced};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    OneOwner,
    WithinCount,
    WithinSurge,
    OneMachineEach,
    JoinedOnce,
    FreedClean,
    WithinBudget,
    ThroughTheGate,
    StopsWhenTold,
    DrainedFirst,
    NewPodFirst,
    OnlyTheExcess,
    TemplateFirst,
    OthersChangesStay,
    OthersMachinesStay,
    AccidentsDrainNothing,
    DataStays,
    ControlPlaneStays,
    FencedOnlyWhenOff,
    FreezesInAStorm,
    ShownFirst,
    IncrementalEqualsFull,
    Converges,
    LeaksNothing,
    Quiet,
}

#[derive(Debug, thiserror::Error)]
#[error("{rule:?} is broken: {evidence}")]
pub struct Violation {
    pub rule: Rule,
    pub evidence: String,
}

pub type Verdict = Result<(), Violation>;

impl Rule {
    pub fn broken(self, evidence: impl Into<String>) -> Violation {
        Violation { rule: self, evidence: evidence.into() }
    }

    pub fn require(self, holds: bool, evidence: impl FnOnce() -> String) -> Verdict {
        if holds { Ok(()) } else { Err(self.broken(evidence())) }
    }
}

#[derive(Default)]
pub(crate) struct Checker {
    recent: Recent,
    /// The joins that came by a reservation, and those that a lower count has taken past the point of return.
    reserved: BTreeSet<String>,
    scaled_away: BTreeSet<String>,
    last_off: BTreeMap<String, jiff::Timestamp>,
    /// Those whose Instance has been Deleting.
    leaving_machines: BTreeSet<String>,
    /// The machines that a restore left without a record, until a pause lists them.
    unrecorded: BTreeSet<String>,
    /// Of those: a list has lacked it; an Instance has taken its order number, and gone again.
    left_out: BTreeSet<String>,
    outlived_twin: BTreeSet<String>,
    /// The machines that had ended by the last restore. An Instance that it brings back may ask for its name again.
    ended_before_restore: Vec<String>,
    deleting_at_restore: Vec<String>,
}

impl Checker {
    /// These changes are nobody's decision.
    pub fn note_restore(&mut self, cluster: &Cluster, changes: &[Change], newer_machines: Vec<String>) {
        self.recent.update(cluster, changes);
        self.scaled_away.clear();
        self.ended_before_restore = cluster.cloud.made.clone();
        for name in cluster.cloud.live().map(|(name, _)| name) {
            let latest = self.ended_before_restore.iter().rposition(|made| made == name);
            latest.map(|place| self.ended_before_restore.remove(place));
        }
        self.unrecorded.extend(newer_machines.into_iter().filter(|name| !cluster.store.has(Kind::CloudInstance, name)));
        self.deleting_at_restore.extend(std::mem::take(&mut self.leaving_machines));
        let deleting = cluster.store.all::<Instance>().filter(|it| it.phase() == InstancePhase::Deleting);
        self.leaving_machines = deleting.filter_map(|it| it.metadata.name.clone()).collect();
    }

    pub fn after_step(&mut self, cluster: &Cluster, changes: &[Change], is_by_controller: bool) -> Verdict {
        self.recent.update(cluster, changes);
        self.note_power(cluster);
        for gone in changes.iter().filter(|it| it.after::<Instance>().is_none()).filter_map(Change::before) {
            self.note_end_of_twin(cluster, gone);
        }
        for server in cluster.servers.values() {
            Rule::JoinedOnce.require(!server.was_joined_twice, || format!("{} got a second join", server.name()))?;
        }
        changes.iter().try_for_each(|change| match change.kind {
            Kind::Pod if is_by_controller => self.moved_pod(cluster, change),
            Kind::Pod => placed_pod(cluster, change),
            _ if !is_by_controller => Ok(()),
            Kind::Gate => self.gate(cluster, change),
            Kind::Operation => self.operation(cluster, change),
            Kind::StaticInstance => instance(cluster, change),
            Kind::Node if change.after().is_some_and(is_fenced) && !change.before().is_some_and(is_fenced) => {
                self.fence(cluster, &change.name).and_then(|()| node(cluster, change))
            }
            Kind::Node => node(cluster, change),
            Kind::CloudInstance => self.record(cluster, change),
            Kind::Host => host(cluster, change),
            _ => Ok(()),
        })
    }

    pub fn ssh_begins(&self, cluster: &Cluster, task: &SshTask) -> Verdict {
        let status = cluster.store.get::<StaticInstance>(&task.instance).and_then(|it| it.status.as_ref());
        let is_claimed = status.is_some_and(|status| status.claim.is_some());
        match (&task.work, cluster.server_at(&task.address)) {
            // What was set aside left the cluster through the gate.
            (SshWork::Clean { .. }, _) if !is_claimed && status.is_some_and(|it| it.leftover.is_some()) => Ok(()),
            (SshWork::Clean { .. }, Some(server)) => {
                let is_repair = cluster.open_operations().any(|it| {
                    it.spec.node == server.name()
                        && it.spec.cause == Cause::Unrepairable
                        && it.phase() >= Phase::Cleaning
                });
                Rule::DataStays.require(!is_repair, || format!("repair wipes {}", server.name()))?;
                disruption(cluster, server.name(), "cleaned")
            }
            (SshWork::Reboot { .. }, Some(server)) => disruption(cluster, server.name(), "rebooted"),
            _ => Rule::OneOwner.require(is_claimed, || format!("{} is contacted without a claim", task.instance)),
        }
    }

    fn moved_pod(&self, cluster: &Cluster, change: &Change) -> Verdict {
        let Some(before) = change.before::<Pod>() else { return Ok(()) };
        let Some(after) = change.after::<Pod>() else { return self.fence(cluster, &before.node) };
        if before.surge().is_some() && after.surge().is_none() {
            return Ok(());
        }
        let has_kubelet = cluster.servers.get(&*after.node).is_some_and(|server| !server.kubelet_is_gone());
        if before.surge().is_some() && before.is_ready && has_kubelet && self.recent.was_serving_throughout(&after.node)
        {
            let is_replaced =
                self.recent.had_a_ready_replica() || self.recent.allowed_force() || self.recent.was_forced(&after.node);
            Rule::NewPodFirst.require(is_replaced, || format!("{} is evicted with no replacement", after.name))?;
        }
        disruption(cluster, &after.node, "drained")
    }

    fn operation(&mut self, cluster: &Cluster, change: &Change) -> Verdict {
        let Some((before, after)) = change.before::<Operation>().zip(change.after::<Operation>()) else {
            return Ok(());
        };
        let (spec, phase, name) = (&after.spec, after.phase(), &change.name);
        Rule::ThroughTheGate.require(phase >= before.phase(), || format!("{name} went back to {phase:?}"))?;
        self.reboots(cluster, before, after)?;
        let has_gone_down = after.is_repair()
            && (!self.recent.was_serving_throughout(&spec.node) || self.was_just_off(cluster, &spec.node));
        if !has_gone_down
            && before.phase() == Phase::Draining
            && matches!(phase, Phase::Drained | Phase::Updating | Phase::Rebooting)
        {
            let running = cluster.pods_on(&spec.node).find(|pod| pod.ends_at.is_none());
            return Rule::DrainedFirst.require(running.is_none(), || format!("{name} goes on under {running:?}"));
        }
        if phase == before.phase() || !matches!(phase, Phase::Draining | Phase::Cleaning) {
            return Ok(());
        }
        let join_id = spec.join_id.clone().unwrap_or_default();
        let is_accident = spec.cause == Cause::InstanceDeleted && !cluster.deleted_alone.contains(&join_id);
        Rule::AccidentsDrainNothing.require(!is_accident, || format!("{name} follows from a mass deletion"))?;
        let has_data = cluster.servers.get(&spec.node).is_some_and(|server| server.has_local_volume);
        Rule::DataStays.require(spec.cause != Cause::CountLowered || !has_data, || format!("{name} takes a volume"))?;
        if phase == Phase::Draining {
            return Ok(());
        }
        let running = cluster.pods_on(&spec.node).find(|pod| pod.ends_at.is_none());
        // The scheduler may still bind a pod to the Node of a machine that no longer exists.
        let has_node = cluster.store.get::<Node>(&spec.node).is_some()
            && cluster.servers.get(&spec.node).is_some_and(|server| !server.is_destroyed);
        Rule::DrainedFirst.require(running.is_none() || !has_node, || format!("{name} cleans under {running:?}"))?;
        self.machine_leaves(cluster, after)?;
        // One whose Operation was deleted before its clean-up began has stayed after all.
        let claims = cluster.store.all::<StaticInstance>().filter_map(|instance| instance.claim());
        for join in claims.filter(|claim| claim.step == ClaimStep::Serve).map(|claim| &claim.join_id) {
            if !cluster.open_operations().any(|it| it.is_retirement() && it.spec.join_id.as_ref() == Some(join)) {
                self.scaled_away.remove(join);
            }
        }
        // A retirement keeps its first cause when a person has since cleaned the host, or declared it reinstalled.
        let is_reused = cluster.instance(&spec.node).and_then(StaticInstance::claim).is_some_and(|claim| claim.reuse);
        let is_cleaned =
            cluster.store.get::<Host>(&spec.node).and_then(|it| it.status.as_ref()).is_some_and(|it| it.cleaned);
        if spec.cause == Cause::CountLowered && !is_reused && !is_cleaned && self.scaled_away.insert(join_id.clone()) {
            let is_excess = self.recent.groups_of(&join_id).any(|group| {
                let staying = self.recent.claims_in(group).filter(|join| !self.scaled_away.contains(*join));
                self.recent.counts(group).min().is_some_and(|count| staying.count() >= count)
            });
            return Rule::OnlyTheExcess.require(is_excess, || format!("{name} leaves its group short"));
        }
        Ok(())
    }
}

fn disruption(cluster: &Cluster, node: &str, what: &str) -> Verdict {
    let is_control_plane = cluster.servers.get(node).is_some_and(|server| server.is_control_plane);
    Rule::ControlPlaneStays.require(!is_control_plane, || format!("{node} is {what}"))?;
    let has_slot = cluster.gate().is_some_and(|gate| gate.slots.iter().any(|slot| slot.node == node));
    Rule::ThroughTheGate.require(has_slot, || format!("{node} is {what} without a slot"))
}

fn placed_pod(cluster: &Cluster, change: &Change) -> Verdict {
    let was_bound = change.before::<Pod>().is_some_and(|pod| !pod.node.is_empty());
    let Some(pod) = change.after::<Pod>().filter(|pod| !was_bound && !pod.node.is_empty()) else { return Ok(()) };
    let is_foreign = cluster.servers.get(&*pod.node).is_some_and(|server| {
        server.facts.foreign_kubelet.is_some() || server.kubelet_is_gone() || server.is_forgotten()
    });
    let has_template = cluster.store.get::<Node>(&pod.node).is_some_and(|node| {
        node.labels.contains_key(TEMPLATE_KEY) && node.taints.iter().any(|taint| taint.key == TEMPLATE_KEY)
    });
    Rule::TemplateFirst.require(is_foreign || has_template, || format!("{} got {}", pod.node, pod.name))
}

fn host(cluster: &Cluster, change: &Change) -> Verdict {
    let is_ordered = |host: Option<&Host>| host.is_some_and(|host| host.spec.clean.is_some());
    if is_ordered(change.after()) && !is_ordered(change.before()) {
        return disruption(cluster, &change.name, "told to clean itself");
    }
    let Some((before, after)) = change.before::<Host>().zip(change.after::<Host>()) else { return Ok(()) };
    let name = &change.name;
    if after.spec.rescue != before.spec.rescue && after.spec.rescue.as_ref().is_some_and(|it| it.boot_id.is_some()) {
        disruption(cluster, name, "told to reboot")?;
    }
    let Some(order) = after.spec.run.as_ref().filter(|order| before.spec.run.as_ref() != Some(order)) else {
        return Ok(());
    };
    let is_serving = cluster
        .store
        .get::<Node>(name)
        .is_some_and(|node| node.belongs_to(&after.spec.identity) && !node.is_uninitialized());
    if matches!(order.kind, RunKind::Join | RunKind::Rerun) {
        let is_gentle = order.kind == RunKind::Rerun || !is_serving;
        return Rule::ThroughTheGate.require(is_gentle, || format!("{name} is told to join while it serves"));
    }
    let mut slots = cluster.gate().into_iter().flat_map(|gate| &gate.slots);
    let has_slot = slots.any(|slot| Some(&slot.operation) == order.operation.as_ref() && slot.node == *name);
    Rule::ThroughTheGate.require(has_slot, || format!("{name} gets {order:?} without a slot"))?;
    let operation = order.operation.as_ref().and_then(|operation| cluster.store.get::<Operation>(operation));
    // The model's control plane is a lone node, which is not drained.
    let is_drained = operation.is_none_or(|it| it.spec.skip_drain || it.began(Phase::Draining).is_some())
        || cluster.servers.get(name).is_some_and(|server| server.is_control_plane);
    let disrupts = order.may_disrupt || order.kind == RunKind::Reboot;
    Rule::DrainedFirst.require(is_drained || !disrupts, || format!("{name} gets {order:?} without a drain"))
}

fn node(cluster: &Cluster, change: &Change) -> Verdict {
    let (Some(before), name) = (change.before::<Node>(), &change.name) else { return Ok(()) };
    let may_run_pods = cluster.servers.get(name).is_some_and(|server| server.is_behind(before));
    let Some(after) = change.after::<Node>() else {
        // A kubelet that was set aside registered it anew, and is gone now. It never was in service.
        if before.is_uninitialized() && !may_run_pods {
            return Ok(());
        }
        let is_forgotten = cluster.forgotten.contains(name);
        let is_at_risk = may_run_pods && !is_forgotten && cluster.pods_on(name).any(|pod| pod.is_stateful);
        Rule::DataStays.require(!is_at_risk, || format!("{name} is deleted under a stateful pod"))?;
        return disruption(cluster, name, "deleted");
    };
    let foreign = |node: &Node| {
        let is_cordoned = cluster.cordoned_by_user.contains(&node.id.uid) && node.unschedulable;
        let is_tainted = node.taints.iter().any(|taint| taint.key == FOREIGN_KEY);
        (is_cordoned, is_tainted, node.labels.contains_key(FOREIGN_KEY))
    };
    Rule::OthersChangesStay.require(foreign(before) == foreign(after), || format!("{before:?} became {after:?}"))?;
    if after.unschedulable && !before.unschedulable { disruption(cluster, name, "cordoned") } else { Ok(()) }
}

fn instance(cluster: &Cluster, change: &Change) -> Verdict {
    let Some((before, after)) = change.before::<StaticInstance>().zip(change.after::<StaticInstance>()) else {
        return Ok(());
    };
    let name = &change.name;
    match (before.claim(), after.claim()) {
        (None, Some(claim)) if claim.step == ClaimStep::Inspect => {
            let mut reservations = cluster.gate().into_iter().flat_map(|gate| &gate.reservations);
            let is_reserved = reservations.any(|it| it.join_id == claim.join_id && it.group == claim.group);
            Rule::OneOwner.require(is_reserved, || format!("{name} is claimed without a reservation"))?;
        }
        (Some(old), Some(new)) => {
            // At admission, a claim may take on the join that the host turns out to have.
            let is_same = old.join_id == new.join_id || new.step == ClaimStep::Admit;
            Rule::OneOwner.require(is_same && old.step <= new.step, || format!("{name}: {old:?} became {new:?}"))?;
        }
        _ => {}
    }
    let answers_for = |instance: &StaticInstance, join_id: &str| {
        let leftover = instance.status.as_ref().and_then(|status| status.leftover.as_ref());
        instance.claim().is_some_and(|claim| claim.join_id == join_id && claim.step >= ClaimStep::Deliver)
            || leftover.is_some_and(|leftover| leftover.join_id == join_id)
    };
    let held = cluster.server_at(&after.spec.address).and_then(|server| server.join_id());
    let is_dropped = held.is_some_and(|join_id| answers_for(before, join_id) && !answers_for(after, join_id));
    Rule::FreedClean.require(!is_dropped, || format!("{name} is free, and its host still has join {held:?}"))
}
