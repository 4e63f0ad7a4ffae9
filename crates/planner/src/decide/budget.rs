//! Whether one more node may go out of service: by its group, its failure domain, the cluster and the control plane.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use drover_api::deckhouse::node_group::share_of;
use drover_api::gate::{GateSpec, Pool, Slot};
use drover_api::operation::{Cause, Operation, Phase};

use super::machine::Machine;
use super::{control_plane, repair};
use crate::index::Index;
use crate::object::{Kind, Node, name};
use crate::view::View;
use crate::why::{Names, Why};

/// How many nodes of the group may be out of service.
pub(super) fn limit(view: &View<'_>, group: &str) -> usize {
    let size = view.count(Index::NodesByGroup, group);
    match &view.conduct(group).budget.max_unavailable {
        Some(declared) => share_of(declared, size),
        None => view.group(group).map_or(1, |group| group.spec.max_concurrent(size)),
    }
}

/// A person has stopped work on this node, on its group, or on all.
pub(super) fn stop(view: &View<'_>, node: &str) -> Option<Why> {
    let group = || {
        let known = view.node(node).and_then(Node::group).or_else(|| Some(&view.host(node)?.spec.group));
        known.or_else(|| Some(&view.machine(node)?.spec.group))
    };
    pause(view).or_else(|| hold(view, node)).or_else(|| observing(view, group()?))
}

pub(super) fn observing(view: &View<'_>, group: &str) -> Option<Why> {
    view.is_observed(group).then(|| Why::Observing { group: group.into() })
}

pub(super) fn pause(view: &View<'_>) -> Option<Why> {
    view.pause().map(|mark| Why::Paused { mark: mark.to_string() })
}

pub(super) fn hold(view: &View<'_>, node: &str) -> Option<Why> {
    view.hold(node).map(|mark| Why::Held { name: node.into(), mark: mark.to_string() })
}

/// The group's nodes that are out of service for any reason, and not excused.
pub(super) fn down<'a>(view: &View<'a>, group: &str) -> BTreeSet<&'a str> {
    let unavailable = view.nodes_in(group).filter(|node| !node.is_in_service()).map(|node| node.id.name.as_str());
    let deleted = view.hosts_in(group).filter(|host| {
        host.status.as_ref().is_some_and(|report| report.applied_revision.is_some())
            && view.node(name(&host.metadata)).is_none()
    });
    unavailable.chain(deleted.map(|host| name(&host.metadata))).filter(|node| !view.is_excused(node)).collect()
}

pub(super) struct Budget<'a> {
    group: &'a str,
    limit: usize,
    repair_limit: usize,
    down: BTreeSet<&'a str>,
    /// The same of the groups that share its domains, and of all groups. Each is found once for a whole queue.
    down_in_domains: OnceCell<BTreeSet<&'a str>>,
    down_in_cluster: OnceCell<BTreeSet<&'a str>>,
    /// In a long queue, naming who is ahead would rewrite every status whenever one node is done.
    names_holders: bool,
}

impl<'a> Budget<'a> {
    pub fn of(view: &View<'a>, group: &'a str, names_holders: bool) -> Self {
        let repair_limit = view.conduct(group).repair.limit(view.count(Index::NodesByGroup, group));
        let (limit, down, (down_in_domains, down_in_cluster)) =
            (limit(view, group), down(view, group), Default::default());
        Self { group, limit, repair_limit, down, down_in_domains, down_in_cluster, names_holders }
    }

    pub fn refusal(
        &self,
        view: &View<'a>,
        gate: &GateSpec,
        operation: &Operation,
        machine: &Machine<'a>,
        pool: Pool,
    ) -> Option<Why> {
        let counts = |slot: &&Slot| slot.node != machine.name && !gate.excused.contains_key(&slot.node);
        let others: Vec<&Slot> = gate.slots.iter().filter(counts).collect();
        let in_group = others.iter().filter(|slot| slot.group == self.group);
        if pool == Pool::Repair {
            // Nodes that were given up must not keep a person waiting, or a host that is off unfenced, or for ever.
            let is_urgent = !operation.is_repair() || repair::is_off(view, machine);
            let is_parked = |slot: &Slot| {
                let status = view.get::<Operation>(Kind::Operation, &slot.operation).and_then(|it| it.status.as_ref());
                let reason = status.filter(|it| it.phase == Phase::Replacing).and_then(|it| it.reason.as_ref());
                reason.is_some_and(|it| is_urgent || ![Why::REMOVAL_DUE, Why::EVICTING].contains(&it.code.as_str()))
            };
            let at_work = in_group.filter(|slot| slot.pool == Pool::Repair && !is_parked(slot));
            let is_full = at_work.count() >= self.repair_limit;
            let full = is_full.then(|| Why::RepairLimitInUse { group: self.group.into(), limit: self.repair_limit });
            return full.or_else(|| control_plane::refusal(view, machine, &gate.slots));
        }
        self.of_group(operation, machine.name, &in_group.map(|slot| slot.node.as_str()).collect())
            .or_else(|| control_plane::refusal(view, machine, &gate.slots))
            .or_else(|| self.of_domain(view, machine, &others))
            .or_else(|| self.of_cluster(view, machine, &others))
    }

    fn of_group(&self, operation: &Operation, node: &str, at_work: &BTreeSet<&str>) -> Option<Why> {
        let down = || self.down.iter().copied().filter(|down| *down != node && !at_work.contains(down));
        let is_chaos = operation.spec.cause == Cause::Chaos;
        let out = || match (down().collect::<Names>(), self.names_holders) {
            (down, _) if !down.is_empty() => format!("these are down or cordoned: {down}"),
            (_, true) => format!("Operations are at work on {}", at_work.iter().copied().collect::<Names>()),
            (_, false) => "other Operations are at work".into(),
        };
        // What nobody asked for on this very node can wait for a group that is whole.
        if ((operation.is_update() || is_chaos) && down().next().is_some()) || (is_chaos && !at_work.is_empty()) {
            return Some(Why::OthersUnavailable { among: format!("NodeGroup {}", self.group), out: out() });
        }
        let is_full = at_work.len() + down().take(self.limit).count() >= self.limit;
        is_full.then(|| Why::BudgetInUse { group: self.group.into(), limit: self.limit, out: out() })
    }

    /// Groups that name the same label share its domains.
    fn of_domain(&self, view: &View<'a>, machine: &Machine<'a>, others: &[&Slot]) -> Option<Why> {
        let key_of = |group: &str| view.conduct(group).budget.one_at_a_time_by.as_ref();
        let key = key_of(self.group)?;
        let domain = machine.node?.labels.get(key);
        let groups = view.groups().map(|group| name(&group.metadata)).filter(|group| key_of(group) == Some(key));
        let at_work = others.iter().filter(|slot| key_of(&slot.group) == Some(key)).map(|slot| slot.node.as_str());
        let down = self.down_in_domains.get_or_init(|| groups.flat_map(|group| down(view, group)).collect());
        let out: BTreeSet<&str> = at_work.chain(down.iter().copied()).collect();
        let is_elsewhere = |node: &&str| view.node(node).is_some_and(|node| node.labels.get(key) != domain);
        let nodes: Names = out.into_iter().filter(is_elsewhere).collect();
        (!nodes.is_empty()).then(|| Why::OtherDomainOut { key: key.clone(), nodes })
    }

    fn of_cluster(&self, view: &View<'a>, machine: &Machine<'a>, others: &[&Slot]) -> Option<Why> {
        let declared = &view.fleet()?.spec.budget.as_ref()?.max_unavailable;
        let groups = || view.groups().map(|group| name(&group.metadata));
        let limit = share_of(declared, groups().map(|group| view.count(Index::NodesByGroup, group)).sum());
        let down = self.down_in_cluster.get_or_init(|| groups().flat_map(|group| down(view, group)).collect());
        let mut out: BTreeSet<&str> =
            others.iter().map(|slot| slot.node.as_str()).chain(down.iter().copied()).collect();
        out.remove(machine.name);
        (out.len() >= limit).then(|| Why::ClusterBudgetInUse { limit, nodes: out.into_iter().collect() })
    }
}
