//! What a write of the Gate may grant.

use std::collections::BTreeSet;

use drover_api::gate::{Gate, GateSpec, Pool, Slot};
use drover_api::host::Host;
use drover_api::operation::{Operation, Phase};
use drover_planner::object::{Kind, Node};

use super::recent::Limit;
use super::{Checker, Rule, Verdict};
use crate::cluster::{Change, Cluster};

impl Checker {
    pub(super) fn gate(&mut self, cluster: &Cluster, change: &Change) -> Verdict {
        let Some((before, after)) = change.before::<Gate>().zip(change.after::<Gate>()) else { return Ok(()) };
        let (before, after) = (&before.spec, &after.spec);
        Rule::ThroughTheGate.require(before.leader == after.leader, || format!("{:?} is back", after.leader))?;
        for shown in after.open_restore().filter(|_| after.pause.is_some()).iter().flat_map(|it| it.machines.values()) {
            self.unrecorded.retain(|name| !shown.contains(name));
        }
        self.orders(cluster, before, after)?;
        for reservation in after.reservations.iter().filter(|it| !before.reservations.contains(it)) {
            self.reserved.insert(reservation.join_id.clone());
            let owners = after.reservations.iter().filter(|it| it.instance == reservation.instance).count();
            Rule::OneOwner.require(owners == 1, || format!("{} is reserved twice", reservation.instance))?;
            self.count(cluster, after, &reservation.group)?;
        }
        let has_node = |gate: &GateSpec, slot: &Slot| gate.slots.iter().any(|other| other.node == slot.node);
        for slot in before.slots.iter().filter(|slot| !has_node(after, slot)) {
            let cordon = cluster.store.get::<Node>(&slot.node).and_then(Node::cordoned_by);
            Rule::ThroughTheGate.require(cordon != Some(&slot.operation), || format!("{slot:?} ends too soon"))?;
            let is_at_work = cluster.store.get::<Host>(&slot.node).is_some_and(|it| it.is_at_work_for(&slot.operation));
            Rule::ThroughTheGate.require(!is_at_work, || format!("{slot:?} ends before its run"))?;
        }
        let granted = after.slots.iter().enumerate().filter(|(_, slot)| !has_node(before, slot));
        granted.into_iter().try_for_each(|(index, slot)| self.budget(cluster, after, &after.slots[..index], slot))
    }

    fn count(&self, cluster: &Cluster, gate: &GateSpec, group: &str) -> Verdict {
        let can_be_claimed = gate.reservations.iter().filter(|it| {
            let instance = cluster.store.id(Kind::StaticInstance, &it.instance);
            it.group == group && instance.is_some_and(|id| id.version == it.instance_version)
        });
        // A node that a person has only just moved in may not be known yet; one that drover chose must be.
        let known = self.recent.members_of(group).filter(|(join_id, is_old)| {
            *is_old || (self.reserved.contains(*join_id) && !cluster.relabelled.contains(*join_id))
        });
        let known = known.map(|(join_id, _)| join_id).filter(|join_id| !self.recent.was_given_up(join_id));
        // Its claim is about to be released.
        let is_retired = |join_id: &&String| {
            let mut ended =
                cluster.store.all::<Operation>().filter(|it| it.is_retirement() && it.phase() >= Phase::Removing);
            ended.any(|it| it.began(Phase::Removing).is_some() && it.spec.join_id.as_ref() == Some(join_id))
        };
        let known = known.filter(|join_id| !is_retired(join_id));
        let held: BTreeSet<_> = known.chain(can_be_claimed.map(|it| &it.join_id)).collect();
        let count = self.recent.counts(group).max().unwrap_or(0) + usize::from(self.recent.was_replacing_in(group));
        Rule::WithinCount.require(held.len() <= count, || format!("{group} wants {count} and gets {held:?}"))
    }

    fn budget(&self, cluster: &Cluster, gate: &GateSpec, earlier: &[Slot], slot: &Slot) -> Verdict {
        let operation = cluster.store.get::<Operation>(&slot.operation);
        // A new Gate only records the work that is under way.
        if operation.is_some_and(|operation| operation.phase() > Phase::Waiting) {
            return Ok(());
        }
        let is_stopped = gate.pause.is_some() || gate.holds.contains_key(&slot.node);
        Rule::StopsWhenTold.require(!is_stopped, || format!("{slot:?} is granted under {gate:?}"))?;
        let earlier: Vec<_> = earlier.iter().filter(|other| !gate.excused.contains_key(&other.node)).collect();
        let is_down = self.recent.steady_nodes(&slot.group, true).all(|node| *node != slot.node)
            || self.was_just_off(cluster, &slot.node);
        if slot.pool == Pool::Repair && is_down {
            let is_parked = |it: &Slot| {
                cluster.store.get::<Operation>(&it.operation).is_none_or(|it| it.began(Phase::Replacing).is_some())
            };
            let repairs = earlier
                .iter()
                .filter(|other| other.group == slot.group && other.pool == Pool::Repair && !is_parked(other));
            let limit = (cluster.servers.len() / 10).max(2);
            return Rule::WithinBudget.require(repairs.count() < limit, || format!("{slot:?} follows {earlier:?}"));
        }
        let at_work = earlier.iter().filter(|other| other.group == slot.group).map(|other| &other.node);
        let down = self
            .recent
            .steady_nodes(&slot.group, false)
            .filter(|it| **it != slot.node && !gate.excused.contains_key(*it));
        let out: BTreeSet<_> = at_work.chain(down).collect();
        let budget = self.recent.largest_budget(&slot.group);
        Rule::WithinBudget.require(out.len() < budget, || format!("{slot:?} is granted while {out:?} are out"))?;
        if slot.pool == Pool::Repair { Ok(()) } else { self.wider_budgets(cluster, gate, &earlier, slot) }
    }

    fn wider_budgets(&self, cluster: &Cluster, gate: &GateSpec, earlier: &[&Slot], slot: &Slot) -> Verdict {
        let groups: Vec<_> = self.recent.steady_groups().collect();
        let down = groups.iter().flat_map(|group| self.recent.steady_nodes(group, false));
        let at_work = earlier.iter().filter(|other| groups.contains(&&other.group)).map(|other| &other.node);
        let out: BTreeSet<_> =
            down.chain(at_work).filter(|node| **node != slot.node && !gate.excused.contains_key(*node)).collect();
        let zone = |node: &str| cluster.servers.get(node).map(|server| server.zone);
        let has_long_been_there = |node: &str| {
            let mut steady =
                groups.iter().flat_map(|it| [true, false].map(|serves| self.recent.steady_nodes(it, serves)));
            steady.any(|mut nodes| nodes.any(|it| it == node))
        };
        self.recent.steady_limits().try_for_each(|limit| match limit {
            Limit::Cluster(most) => {
                Rule::WithinBudget.require(out.len() < most, || format!("{slot:?} follows {out:?} in the cluster"))
            }
            Limit::OneZone if groups.contains(&&slot.group) && has_long_been_there(&slot.node) => {
                let other = out.iter().find(|node| has_long_been_there(node) && zone(node) != zone(&slot.node));
                Rule::WithinBudget.require(other.is_none(), || format!("{slot:?} follows {other:?} in another zone"))
            }
            _ => Ok(()),
        })
    }
}
