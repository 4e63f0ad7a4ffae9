//! What may be ordered of a cloud, and what may be deleted there.

use std::collections::BTreeSet;

use drover_api::cloud::{CloudMachine, Instance, InstancePhase};
use drover_api::gate::GateSpec;
use drover_api::operation::{Cause, Operation, Phase};
use drover_planner::action::{CloudTask, CloudWork};
use drover_planner::object::{Kind, Node};

use super::{Checker, Rule, Verdict, disruption};
use crate::cluster::{Change, Cluster};

impl Checker {
    /// When the guards have held, and the call is about to go out.
    pub fn call_begins(&self, cluster: &Cluster, task: &CloudTask) -> Verdict {
        match &task.work {
            CloudWork::Create(creation) => {
                let (name, instance) =
                    (&creation.owner.instance, cluster.store.get::<Instance>(&creation.owner.instance));
                let is_wanted = instance.is_some_and(|instance| instance.phase() == InstancePhase::Pending);
                Rule::OneMachineEach.require(is_wanted, || format!("{name} is asked for as {instance:?}"))
            }
            CloudWork::Delete { id, .. } => cluster
                .cloud
                .live()
                .find(|(_, vm)| vm.id.id == *id)
                .map_or(Ok(()), |(name, _)| self.deletion(cluster, name)),
            _ => Ok(()),
        }
    }

    pub fn call_has_landed(&self, cluster: &Cluster, task: &CloudTask) -> Verdict {
        let CloudWork::Create(creation) = &task.work else { return Ok(()) };
        let name = &creation.owner.instance;
        let count = |names: &[String]| names.iter().filter(|made| *made == name).count();
        let made = count(&cluster.cloud.made) - count(&self.ended_before_restore);
        // A cloud that has lost a machine and forgotten its name makes it again for a request that was on its way.
        // So it does after a deletion from before a restore, of which no controller knows.
        let unforeseen = count(&cluster.cloud.lost) + count(&self.deleting_at_restore);
        let forgotten = if cluster.cloud.forgets_deleted { unforeseen } else { 0 };
        Rule::OneMachineEach.require(made <= 1 + forgotten, || format!("{name} is made twice"))
    }

    /// No zone gets more than its maximum and its surge. Machines that were given up are not held against it.
    pub(super) fn orders(&self, cluster: &Cluster, before: &GateSpec, after: &GateSpec) -> Verdict {
        for order in after.orders.iter().filter(|order| !before.orders.contains(order)) {
            let (name, group, zone) = (&order.name, &order.spec.group, &order.spec.zone);
            Rule::StopsWhenTold.require(before.pause.is_none(), || format!("{name} is ordered during a pause"))?;
            let is_leaving =
                |name: &str| cluster.store.get::<Instance>(name).is_some_and(|it| it.phase() > InstancePhase::Running);
            let specs = after.orders.iter().map(|it| (Some(&it.name), &it.spec));
            let specs = specs.chain(cluster.store.all::<Instance>().map(|it| (it.metadata.name.as_ref(), &it.spec)));
            let recorded = specs.filter(|(_, it)| (&it.group, &it.zone) == (group, zone) && !it.foreign);
            let serving = cluster.cloud.live().filter(|(name, vm)| {
                (&vm.group, &vm.id.zone) == (group, zone) && self.recent.steady_nodes(group, true).any(|it| it == *name)
            });
            let held = recorded.filter_map(|(name, _)| name).chain(serving.map(|(name, _)| name));
            let is_known = |name: &str| !self.recent.was_given_up(name) && !self.recent.lacked_its_instance(name);
            let held = BTreeSet::from_iter(held.filter(|name| !is_leaving(name) && is_known(name)));
            let most = self.recent.bounds(group, zone).map(|bounds| bounds.max + bounds.surge).max().unwrap_or(0);
            Rule::WithinSurge.require(held.len() <= most, || format!("{group} may have {most} in {zone}: {held:?}"))?;
        }
        Ok(())
    }

    /// For a retirement whose drain has just ended.
    pub(super) fn machine_leaves(&self, cluster: &Cluster, operation: &Operation) -> Verdict {
        let (name, cause) = (&operation.spec.node, operation.spec.cause);
        let Some((_, vm)) = cluster.cloud.live().find(|(live, vm)| *live == name && vm.owner.is_some()) else {
            return Ok(());
        };
        let has_data = cluster.servers[name].has_local_volume;
        let is_meant = [Cause::Manual, Cause::Interrupted].contains(&cause);
        Rule::DataStays.require(is_meant || !has_data, || format!("{name} goes with its volume, for {cause:?}"))?;
        let is_for_size = [Cause::TooMany, Cause::Unneeded].contains(&cause);
        if !is_for_size || !self.recent.was_serving_throughout(name) {
            return Ok(());
        }
        let others = self.recent.machines_in(&vm.group, &vm.id.zone).filter(|other| *other != name);
        let is_cleaned = |other: &String| {
            cluster
                .store
                .all::<Operation>()
                .any(|it| it.spec.node == *other && it.spec.cause == cause && it.began(Phase::Cleaning).is_some())
        };
        let staying = others.filter(|other| !is_cleaned(other)).count();
        let bounds = self.recent.bounds(&vm.group, &vm.id.zone);
        let least = bounds.map(|it| if cause == Cause::TooMany { it.max } else { it.min }).min();
        Rule::OnlyTheExcess
            .require(least.is_some_and(|least| staying >= least), || format!("{name} leaves {staying} of {least:?}"))
    }

    fn deletion(&self, cluster: &Cluster, name: &str) -> Verdict {
        let (instance, node) = (cluster.store.get::<Instance>(name), cluster.store.get::<Node>(name));
        let is_ours =
            !instance.is_some_and(|instance| instance.spec.foreign) && !cluster.cloud.machines[name].group.is_empty();
        Rule::OthersMachinesStay.require(is_ours, || format!("{name} is someone else's"))?;
        let is_wanted = instance.is_some_and(|instance| instance.phase() <= InstancePhase::Running);
        let is_orphan = node.is_none() && !cluster.store.has(Kind::Host, name) && !is_wanted;
        let is_leaving = self.leaving_machines.contains(name);
        Rule::ThroughTheGate.require(is_leaving || is_orphan, || format!("{name} is deleted as {instance:?}"))?;
        if !is_leaving {
            // The limit that docs/restore.md states.
            let left_no_sign = self.left_out.contains(name) && self.outlived_twin.contains(name);
            Rule::ShownFirst.require(!self.unrecorded.contains(name) || left_no_sign, || {
                format!("{name} goes, and was never listed")
            })?;
            let is_hindered = cluster.gate().is_none_or(|gate| gate.pause.is_some() || !gate.freezes.is_empty());
            return Rule::StopsWhenTold
                .require(!is_hindered, || format!("{name} is collected under {:?}", cluster.gate()));
        }
        if node.is_none_or(Node::is_uninitialized) {
            return Ok(());
        }
        let running = cluster.pods_on(name).find(|pod| pod.ends_at.is_none());
        Rule::DrainedFirst.require(running.is_none(), || format!("{name} is deleted under {running:?}"))?;
        disruption(cluster, name, "deleted in its cloud")
    }

    pub(super) fn note_end_of_twin(&mut self, cluster: &Cluster, gone: &Instance) {
        let is_twin = |name: &&String| {
            let owner = cluster.cloud.machines.get(*name).and_then(|vm| vm.owner.as_ref());
            owner.is_some_and(|owner| owner.serial == gone.spec.serial)
        };
        self.outlived_twin.extend(self.unrecorded.iter().filter(is_twin).cloned());
    }

    /// For a list that has reached a controller.
    pub fn note_list(&mut self, machines: &[CloudMachine]) {
        let is_listed =
            |name: &String| machines.iter().filter_map(|it| it.owner.as_ref()).any(|it| it.instance == *name);
        self.left_out.extend(self.unrecorded.iter().filter(|name| !is_listed(name)).cloned());
    }

    pub(super) fn record(&mut self, cluster: &Cluster, change: &Change) -> Verdict {
        self.unrecorded.remove(&change.name);
        let Some((before, after)) = change.before::<Instance>().zip(change.after::<Instance>()) else { return Ok(()) };
        let (name, was, is) = (&change.name, before.phase(), after.phase());
        Rule::ThroughTheGate
            .require(was < InstancePhase::Deleting || is >= was, || format!("{name} is back from {was:?}"))?;
        // A person may delete the Instance, and the machine may go all the same.
        self.leaving_machines.extend((is == InstancePhase::Deleting).then(|| name.clone()));
        let is_dropped = was < InstancePhase::Gone && is >= InstancePhase::Gone;
        let exists =
            cluster.cloud.live().any(|(live, vm)| live == name && after.machine().is_none_or(|it| it.id == vm.id.id));
        // With neither an ID nor a list to find it by, it is left to be collected as an orphan.
        let is_hidden = after.machine().is_none() && cluster.cloud.unlisted.contains(name);
        Rule::LeaksNothing
            .require(!(is_dropped && exists) || is_hidden, || format!("{name} is {is:?}, and its machine runs"))
    }
}
