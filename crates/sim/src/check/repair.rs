//! What a repair may do.

use drover_api::host::Host;
use drover_api::operation::Operation;
use drover_api::repair::PowerCommand;
use drover_planner::action::PowerTask;
use drover_planner::object::Node;
use jiff::SignedDuration;

use super::{Checker, Rule, Verdict, disruption};
use crate::cluster::Cluster;

/// A BMC's answer on its way back, the time for which it is believed, and the write on its way out.
const POWER_STALENESS: SignedDuration = SignedDuration::from_secs(25);

impl Checker {
    pub fn power_begins(&self, cluster: &Cluster, task: &PowerTask) -> Verdict {
        if task.command == PowerCommand::Ask { Ok(()) } else { disruption(cluster, &task.node, "switched") }
    }

    pub(super) fn note_power(&mut self, cluster: &Cluster) {
        let off = cluster.servers.values().filter(|server| !server.is_on);
        self.last_off.extend(off.map(|server| (server.name().into(), cluster.store.now)));
    }

    pub(super) fn was_just_off(&self, cluster: &Cluster, node: &str) -> bool {
        self.last_off.get(node).is_some_and(|at| cluster.store.now <= *at + POWER_STALENESS)
    }

    pub(super) fn fence(&self, cluster: &Cluster, node: &str) -> Verdict {
        // A late request may have made another machine of its name since.
        let is_lost = cluster.cloud.lost.iter().any(|lost| lost == node)
            && (cluster.store.get::<Node>(node).zip(cluster.servers.get(node)))
                .is_some_and(|(node, server)| !server.is_behind(node));
        Rule::FencedOnlyWhenOff
            .require(is_lost || self.was_just_off(cluster, node), || format!("{node} is fenced while it is on"))?;
        disruption(cluster, node, "fenced")
    }

    pub(super) fn reboots(&self, cluster: &Cluster, before: &Operation, after: &Operation) -> Verdict {
        let count = |repair: &Operation| repair.repair_record().map_or(0, |record| record.reboots.len());
        let node = &after.spec.node;
        if !after.is_repair() || count(after) == count(before) || self.was_just_off(cluster, node) {
            return Ok(());
        }
        Rule::WithinBudget.require(count(after) <= 3, || format!("{node} is rebooted a fourth time"))?;
        let Some(group) = cluster.store.get::<Node>(node).and_then(Node::group) else { return Ok(()) };
        let members = || cluster.store.all::<Node>().filter(|node| node.group() == Some(group));
        let is_plain_failure = |node: &&Node| {
            let name = &node.id.name;
            let is_marked = cluster.gate().is_some_and(|gate| gate.excused.contains_key(name));
            let has_other_work = cluster
                .store
                .all::<Operation>()
                .any(|it| it.spec.node == *name && !it.is_repair() && it.phase().is_open());
            let is_at_work = cluster.store.get::<Host>(name).is_some_and(Host::is_at_work);
            let has_long_failed = node.has_failed() && node.readiness_since + POWER_STALENESS * 2 < cluster.store.now;
            has_long_failed
                && !node.unschedulable
                && !node.is_uninitialized()
                && !is_marked
                && !has_other_work
                && !is_at_work
        };
        let failed = members().filter(is_plain_failure).count();
        Rule::FreezesInAStorm.require(failed < 3 || failed * 3 <= members().count(), || {
            format!("{node} is rebooted among {failed} failures")
        })
    }
}
