//! What has been true lately. A controller with stale caches may act on any of it, and on nothing older.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::deckhouse::node_group::{IntOrString, NodeGroup};
use drover_api::host::Host;
use drover_api::static_instance::StaticInstance;
use drover_planner::object::{Id, Kind, Node};
use jiff::Timestamp;

use crate::cluster::{Change, Cluster};
use crate::faults::STALENESS;

/// When each fact began to hold, and when it ended if it has.
struct Spans<T>(BTreeMap<T, (Timestamp, Option<Timestamp>)>);

impl<T> Default for Spans<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord> Spans<T> {
    fn set(&mut self, now: Timestamp, facts: impl Iterator<Item = T>) {
        let facts: BTreeSet<T> = facts.collect();
        self.0.retain(|fact, (_, end)| facts.contains(fact) || *end.get_or_insert(now) + STALENESS >= now);
        for fact in facts {
            let span = self.0.entry(fact).or_insert((now, None));
            if span.1.is_some() {
                *span = (now, None);
            }
        }
    }

    fn lately(&self, now: Timestamp) -> impl Iterator<Item = &T> {
        self.0.iter().filter(move |(_, (_, end))| end.is_none_or(|end| end + STALENESS >= now)).map(|(fact, _)| fact)
    }

    /// What holds now, and whether it has for so long that every cache shows it.
    fn current(&self, now: Timestamp) -> impl Iterator<Item = (&T, bool)> {
        let open = self.0.iter().filter(|(_, (_, end))| end.is_none());
        open.map(move |(fact, (start, _))| (fact, *start + STALENESS < now))
    }
}

#[derive(Default)]
pub(super) struct Recent {
    now: Timestamp,
    /// Group, count, budget.
    terms: Spans<(String, usize, usize)>,
    /// Group and join ID: as StaticInstances claim, and as any object shows.
    claims: Spans<(String, String)>,
    members: Spans<(String, String)>,
    /// Group, node, and whether it is in service.
    service: Spans<(String, String, bool)>,
    /// The group and join ID of each Node that came from a StaticInstance.
    linked_nodes: BTreeMap<String, (String, String)>,
}

impl Recent {
    pub fn update(&mut self, cluster: &Cluster, changes: &[Change]) {
        let (store, now) = (&cluster.store, cluster.store.now);
        let touches = |kinds: &[Kind]| changes.iter().any(|change| kinds.contains(&change.kind));
        self.now = now;
        for change in changes.iter().filter(|change| change.kind == Kind::Node) {
            self.linked_nodes.remove(&change.name);
            self.linked_nodes.extend(change.after::<Node>().and_then(|node| {
                let identity = node.stored_identity().filter(|identity| identity.instance.is_some())?;
                Some((change.name.clone(), (node.group()?.into(), identity.join_id)))
            }));
        }
        if touches(&[Kind::Group]) {
            self.terms.set(now, store.all::<NodeGroup>().map(terms));
        }
        if touches(&[Kind::Node]) {
            let service = store.all::<Node>().filter_map(|node| {
                let serves = node.is_ready() && !node.unschedulable && !node.is_uninitialized();
                Some((node.group()?.into(), node.id.name.clone(), serves))
            });
            self.service.set(now, service);
        }
        if touches(&[Kind::Instance, Kind::Host, Kind::Node]) {
            let claims = store.all::<StaticInstance>().filter_map(StaticInstance::claim);
            let claims: Vec<_> = claims.map(|claim| (claim.group.clone(), claim.join_id.clone())).collect();
            let hosts = store.all::<Host>().filter(|host| host.spec.identity.instance.is_some());
            let hosts = hosts.map(|host| (host.spec.group.clone(), host.spec.identity.join_id.clone()));
            // Where they differ the Node's label wins, since it comes last.
            let all = claims.iter().cloned().chain(hosts).chain(self.linked_nodes.values().cloned());
            let group_of: BTreeMap<_, _> = all.map(|(group, join_id)| (join_id, group)).collect();
            self.members.set(now, group_of.into_iter().map(|(join_id, group)| (group, join_id)));
            self.claims.set(now, claims.into_iter());
        }
    }

    pub fn counts(&self, group: &str) -> impl Iterator<Item = usize> {
        self.terms.lately(self.now).filter(move |terms| terms.0 == group).map(|terms| terms.1)
    }

    pub fn largest_budget(&self, group: &str) -> usize {
        self.terms.lately(self.now).filter(|terms| terms.0 == group).map(|terms| terms.2).max().unwrap_or(1)
    }

    pub fn claims_in(&self, group: &str) -> impl Iterator<Item = &String> {
        self.claims.lately(self.now).filter(move |claim| claim.0 == group).map(|claim| &claim.1)
    }

    pub fn groups_of(&self, join_id: &str) -> impl Iterator<Item = &String> {
        self.claims.lately(self.now).filter(move |claim| claim.1 == join_id).map(|claim| &claim.0)
    }

    /// With whether each has been one for long.
    pub fn members_of(&self, group: &str) -> impl Iterator<Item = (&String, bool)> {
        self.members.current(self.now).filter(move |(it, _)| it.0 == group).map(|(it, is_old)| (&it.1, is_old))
    }

    /// The group's nodes that have long been in service, or long out of it.
    pub fn steady_nodes(&self, group: &str, serves: bool) -> impl Iterator<Item = &String> {
        let steady = self.service.current(self.now).filter(|(_, is_old)| *is_old);
        steady.filter(move |(it, _)| it.0 == group && it.2 == serves).map(|(it, _)| &it.1)
    }
}

fn terms(group: &NodeGroup) -> (String, usize, usize) {
    let count = group.spec.static_instances.as_ref().map_or(0, |instances| instances.count as usize);
    let budget = match group.spec.update.as_ref().map(|update| &update.max_concurrent) {
        Some(IntOrString::Int(nodes)) => *nodes as usize,
        _ => 1,
    };
    (Id::from(&group.metadata).name, count, budget)
}
