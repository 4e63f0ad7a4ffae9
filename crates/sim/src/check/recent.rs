//! What has been true lately. A controller with stale caches may act on any of it, and on nothing older.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::cloud::{Instance, InstancePhase};
use drover_api::deckhouse::node_group::{IntOrString, NodeGroup};
use drover_api::fleet::FleetConfig;
use drover_api::host::Host;
use drover_api::policy::{NodePolicy, OnTimeout};
use drover_api::static_instance::StaticInstance;
use drover_planner::object::{Id, Kind, Node};
use jiff::Timestamp;

use crate::cluster::{Change, Cluster, ZONE_KEY, ZONES};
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

/// What the policy and the FleetConfig say.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Limit {
    Cluster(usize),
    OneZone,
    ForceAllowed,
}

/// What a group asks of one zone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Bounds {
    pub min: usize,
    pub max: usize,
    pub surge: usize,
}

#[derive(Default)]
pub(super) struct Recent {
    now: Timestamp,
    /// Group, count, budget.
    terms: Spans<(String, usize, usize)>,
    /// By group and zone: what is asked, and each machine that is ordered and not being deleted.
    bounds: Spans<(String, &'static str, Bounds)>,
    machines: Spans<(String, String, String)>,
    /// Group and join ID: as StaticInstances claim, and as any object shows.
    claims: Spans<(String, String)>,
    members: Spans<(String, String)>,
    /// Group, node, and whether it is in service.
    service: Spans<(String, String, bool)>,
    ready_nodes: Spans<String>,
    given_up: Spans<String>,
    /// The joins that a person wants replaced.
    replaced: Spans<String>,
    /// The nodes whose drain a person forces.
    forced: Spans<String>,
    /// When the Instance of each machine that had not become a node was last deleted.
    deleted_early: BTreeMap<String, Timestamp>,
    rules: Spans<Limit>,
    has_ready_replica: Spans<()>,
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
        let is_deleted_early = |change: &&Change| {
            change.after::<Instance>().is_none()
                && change.before::<Instance>().is_some_and(|it| it.phase() < InstancePhase::Running)
        };
        self.deleted_early.extend(changes.iter().filter(is_deleted_early).map(|change| (change.name.clone(), now)));
        if touches(&[Kind::Group]) {
            self.terms.set(now, store.all::<NodeGroup>().map(terms));
            self.bounds.set(now, store.all::<NodeGroup>().flat_map(bounds));
        }
        if cluster.cloud_kind.is_some() && touches(&[Kind::CloudInstance, Kind::Gate]) {
            let held = store.all::<Instance>().filter(|instance| instance.phase() <= InstancePhase::Running);
            let ordered =
                cluster.gate().into_iter().flat_map(|gate| &gate.orders).map(|it| (it.name.clone(), &it.spec));
            let all = held.map(|instance| (Id::from(&instance.metadata).name, &instance.spec)).chain(ordered);
            self.machines.set(now, all.map(|(name, spec)| (spec.group.clone(), spec.zone.clone(), name)));
        }
        if touches(&[Kind::Node]) {
            let service = store.all::<Node>().filter_map(|node| {
                let serves = node.is_ready() && !node.unschedulable && !node.is_uninitialized();
                Some((node.group()?.into(), node.id.name.clone(), serves))
            });
            self.service.set(now, service);
            let is_well = |node: &&Node| {
                node.is_ready() && cluster.servers.get(&node.id.name).is_some_and(|it| it.is_behind(node))
            };
            self.ready_nodes.set(now, store.all::<Node>().filter(is_well).map(|node| node.id.name.clone()));
        }
        if touches(&[Kind::Fleet, Kind::Policy]) {
            self.rules.set(now, limits(cluster));
        }
        if touches(&[Kind::Operation]) {
            let replacements = cluster.open_operations().filter(|it| it.spec.replace);
            self.replaced.set(now, replacements.filter_map(|it| it.spec.join_id.clone()));
            self.forced.set(now, cluster.open_operations().filter(|it| it.spec.force).map(|it| it.spec.node.clone()));
        }
        if touches(&[Kind::Pod]) {
            self.has_ready_replica.set(now, cluster.replicas().filter(|pod| pod.is_ready).map(drop));
        }
        if touches(&[Kind::StaticInstance, Kind::Host, Kind::Node]) {
            self.given_up
                .set(now, store.all::<Host>().filter(|it| it.is_given_up()).map(|it| it.spec.identity.join_id.clone()));
            let claims = store.all::<StaticInstance>().filter_map(StaticInstance::claim);
            let claims: Vec<_> = claims.map(|claim| (claim.group.clone(), claim.join_id.clone())).collect();
            // One that no agent has reported on stands for nothing without its claim or its Node.
            let hosts =
                store.all::<Host>().filter(|host| host.spec.identity.instance.is_some() && host.status.is_some());
            let hosts = hosts.map(|host| (host.spec.group.clone(), host.spec.identity.join_id.clone()));
            // Where they differ the Node's label wins, since it comes last.
            let all = claims.iter().cloned().chain(hosts).chain(self.linked_nodes.values().cloned());
            let group_of: BTreeMap<_, _> = all.map(|(group, join_id)| (join_id, group)).collect();
            self.members.set(now, group_of.into_iter().map(|(join_id, group)| (group, join_id)));
            self.claims.set(now, claims.into_iter());
        }
    }

    pub fn steady_limits(&self) -> impl Iterator<Item = Limit> {
        self.rules.current(self.now).filter(|(_, is_old)| *is_old).map(|(limit, _)| *limit)
    }

    pub fn was_given_up(&self, join_id: &str) -> bool {
        self.given_up.lately(self.now).any(|it| it == join_id)
    }

    pub fn lacked_its_instance(&self, machine: &str) -> bool {
        self.deleted_early.get(machine).is_some_and(|at| *at + STALENESS >= self.now)
    }

    pub fn was_replacing_in(&self, group: &str) -> bool {
        self.replaced.lately(self.now).any(|join_id| self.groups_of(join_id).any(|it| it == group))
    }

    pub fn was_forced(&self, node: &str) -> bool {
        self.forced.lately(self.now).any(|it| it == node)
    }

    pub fn allowed_force(&self) -> bool {
        self.rules.lately(self.now).any(|limit| *limit == Limit::ForceAllowed)
    }

    pub fn had_a_ready_replica(&self) -> bool {
        self.has_ready_replica.lately(self.now).next().is_some()
    }

    pub fn was_serving_throughout(&self, node: &str) -> bool {
        self.ready_nodes.current(self.now).any(|(ready, is_old)| ready == node && is_old)
    }

    /// The groups that have long existed.
    pub fn steady_groups(&self) -> impl Iterator<Item = &String> {
        self.terms.current(self.now).filter(|(_, is_old)| *is_old).map(|(terms, _)| &terms.0)
    }

    pub fn counts(&self, group: &str) -> impl Iterator<Item = usize> {
        self.terms.lately(self.now).filter(move |terms| terms.0 == group).map(|terms| terms.1)
    }

    pub fn bounds(&self, group: &str, zone: &str) -> impl Iterator<Item = Bounds> {
        self.bounds.lately(self.now).filter(move |it| it.0 == group && it.1 == zone).map(|it| it.2)
    }

    pub fn machines_in(&self, group: &str, zone: &str) -> impl Iterator<Item = &String> {
        self.machines.lately(self.now).filter(move |it| it.0 == group && it.1 == zone).map(|it| &it.2)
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

fn bounds(group: &NodeGroup) -> impl Iterator<Item = (String, &'static str, Bounds)> {
    group.spec.cloud_instances.iter().flat_map(|wanted| {
        ZONES.map(|zone| {
            let place = wanted.zones.iter().position(|named| named == zone);
            let (min, max) = place.map_or((0, 0), |place| wanted.bounds(place, wanted.zones.len()));
            (Id::from(&group.metadata).name, zone, Bounds { min, max, surge: wanted.surge() })
        })
    })
}

fn limits(cluster: &Cluster) -> impl Iterator<Item = Limit> {
    let budgets = cluster.store.all::<FleetConfig>().filter_map(|fleet| fleet.spec.budget.as_ref());
    let of_cluster = budgets.filter_map(|budget| match budget.max_unavailable {
        IntOrString::Int(nodes) => Some(Limit::Cluster(nodes as usize)),
        IntOrString::String(_) => None,
    });
    of_cluster.chain(cluster.store.all::<NodePolicy>().flat_map(|NodePolicy { spec, .. }| {
        let is_zoned = spec.budget.as_ref().is_some_and(|it| it.one_at_a_time_by.as_deref() == Some(ZONE_KEY));
        let may_force = spec.drain.as_ref().is_some_and(|it| it.on_timeout == Some(OnTimeout::Force));
        is_zoned.then_some(Limit::OneZone).into_iter().chain(may_force.then_some(Limit::ForceAllowed))
    }))
}
