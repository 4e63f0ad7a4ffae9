//! All that the planner knows: the objects, their indexes, and what is derived from them.

mod answers;
mod clouds;
mod key;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use drover_api::adoption::{Adoptions, Claim};
use drover_api::deckhouse::node_group::{Halt, NodeGroup, NodeGroupSpec};
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::gate::Gate;
use drover_api::names;
use drover_placement::Shape;
use drover_render::{Conduct, Fault};
use jiff::Timestamp;

pub(crate) use self::answers::{Answer, PowerReading, Round};
pub(crate) use self::clouds::{Call, Dealings, Survey};
pub(crate) use self::key::Key;
use crate::action::{PodRequest, SshReport, Target};
use crate::index::Index;
use crate::object::{Event, Id, Kind, Node, Object, Record, annotation, created};
use crate::scope::Scopes;
use crate::settings::{self, Rendered, Resolved};

#[derive(Default)]
pub(crate) struct Snapshot {
    tables: BTreeMap<Kind, Table>,
    is_synced: bool,
    indexes: BTreeMap<Index, BTreeMap<String, BTreeSet<Arc<str>>>>,
    pub resolved: Resolved,
    /// There is no cluster, so what only a cluster has is not asked for.
    pub is_offline: bool,
    pub rendered: BTreeMap<String, Result<Rendered, Vec<Fault>>>,
    pub grants: BTreeMap<String, Vec<String>>,
    pub conducts: BTreeMap<String, Conduct>,
    /// For a node whose group is gone.
    pub default_conduct: Conduct,
    /// When this planner last saw a manifest go that bundles are made from.
    pub last_deletion: Timestamp,
    /// Rendered once before the next plan, however many of their inputs change until then.
    stale_groups: BTreeSet<String>,
    adoptions: Adoptions,
    /// For each group that is no longer observed, what `last_deletion` was when that ended.
    pub observed_until: BTreeMap<String, Timestamp>,
    /// The last report for each StaticInstance, by attempt. If it is lost, the attempt is made again.
    pub ssh_reports: BTreeMap<String, (String, SshReport)>,
    /// By Operation, the answer to its last probe.
    pub answers: BTreeMap<String, Answer>,
    /// By node, the last round of each kind.
    pub rounds: BTreeMap<String, BTreeMap<PodRequest, Round>>,
    /// By node, what its BMC last said.
    pub power: BTreeMap<String, PowerReading>,
    /// When this planner first saw each StaticInstance as deleted, by its own clock.
    pub deletions_seen: BTreeMap<String, Timestamp>,
    pub clouds: clouds::Answers,
    pub first_event: Option<Timestamp>,
    /// How many pods share each.
    shapes: HashMap<Arc<Shape>, usize>,
}

#[derive(Default)]
struct Table {
    /// Each with the number of the last list that it was seen in or after.
    objects: BTreeMap<Arc<str>, (Object, u32)>,
    lists: u32,
    is_listed: bool,
}

impl Snapshot {
    pub fn observe(&mut self, event: Event, now: Timestamp, scopes: &mut Scopes) {
        self.first_event.get_or_insert(now);
        match event {
            Event::Listing(kind) => {
                let table = self.tables.entry(kind).or_default();
                (table.lists, table.is_listed) = (table.lists.wrapping_add(1), false);
                self.is_synced = false;
            }
            Event::Seen(mut object) => {
                object.trim();
                if let Object::Node(node) = &mut object {
                    node.claim = self.claim_on(node);
                }
                self.put(object, now, scopes);
            }
            Event::Gone(kind, name) => self.remove(kind, &name, now, scopes),
            Event::Listed(kind) => {
                let table = self.tables.entry(kind).or_default();
                table.is_listed = true;
                let unseen = table.objects.iter().filter(|(_, (_, list))| *list != table.lists);
                for name in unseen.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
                    self.remove(kind, &name, now, scopes);
                }
                self.is_synced = Kind::all().all(|kind| self.is_listed(kind));
            }
        }
    }

    fn put(&mut self, object: Object, now: Timestamp, scopes: &mut Scopes) {
        let (kind, name) = (object.kind(), object.name().to_owned());
        let table = self.tables.entry(kind).or_default();
        if let Some((old, list)) = table.objects.get_mut(name.as_str())
            && says_the_same(old, &object)
        {
            if *old != object {
                // Only the node's own scope writes on its version.
                scopes.unanchor(old);
                scopes.anchor(&object);
                *old = object;
            }
            *list = table.lists;
            return;
        }
        if matches!(&object, Object::Instance(instance) if instance.metadata.deletion_timestamp.is_some()) {
            self.deletions_seen.entry(name.clone()).or_insert(now);
        } else if kind == Kind::Instance {
            self.deletions_seen.remove(&name);
        }
        let old = self.unlink(kind, &name, scopes);
        self.link(object, scopes);
        self.changed(kind, &name, old.as_ref(), scopes);
    }

    fn remove(&mut self, kind: Kind, name: &str, now: Timestamp, scopes: &mut Scopes) {
        let Some(old) = self.unlink(kind, name, scopes) else { return };
        match kind {
            Kind::Instance => {
                self.ssh_reports.remove(name);
                self.deletions_seen.remove(name);
            }
            Kind::Fleet | Kind::Script | Kind::User | Kind::Policy => {
                self.last_deletion = now;
                scopes.invalidate(Key::last_deletion());
            }
            Kind::Operation => drop(self.answers.remove(name)),
            Kind::Node | Kind::Silence => {
                // What the BMC said during one silence says nothing of the next.
                self.power.remove(name);
                scopes.invalidate(Key::attempt(&Target::PowerOf(name.into())));
                self.rounds.retain(|node, _| kind != Kind::Node || node != name);
            }
            _ => {}
        }
        self.forget_calls(kind, name);
        if matches!(kind, Kind::Machine | Kind::Node) {
            scopes.invalidate(Key::attempt(&Target::MachineOf(name.into())));
        }
        self.changed(kind, name, Some(&old), scopes);
    }

    fn link(&mut self, mut object: Object, scopes: &mut Scopes) {
        if let Object::Pod(pod) = &mut object {
            let entry = self.shapes.entry(pod.shape.clone());
            pod.shape = entry.key().clone();
            *entry.or_default() += 1;
        }
        let name = Arc::<str>::from(object.name());
        for (index, bucket) in Index::buckets(&object) {
            scopes.invalidate(Key::bucket(index, &bucket));
            self.indexes.entry(index).or_default().entry(bucket).or_default().insert(name.clone());
        }
        scopes.anchor(&object);
        let table = self.tables.entry(object.kind()).or_default();
        table.objects.insert(name, (object, table.lists));
    }

    fn unlink(&mut self, kind: Kind, name: &str, scopes: &mut Scopes) -> Option<Object> {
        let (object, _) = self.tables.get_mut(&kind)?.objects.remove(name)?;
        for (index, bucket) in Index::buckets(&object) {
            scopes.invalidate(Key::bucket(index, &bucket));
            let buckets = self.indexes.entry(index).or_default();
            if buckets.get_mut(&bucket).is_some_and(|names| names.remove(name) && names.is_empty()) {
                buckets.remove(&bucket);
            }
        }
        if let Object::Pod(pod) = &object
            && let Entry::Occupied(mut users) = self.shapes.entry(pod.shape.clone())
        {
            *users.get_mut() -= 1;
            if *users.get() == 0 {
                users.remove();
            }
        }
        scopes.unanchor(&object);
        Some(object)
    }

    fn changed(&mut self, kind: Kind, name: &str, old: Option<&Object>, scopes: &mut Scopes) {
        scopes.invalidate(Key::object(kind, name));
        scopes.invalidate(Key::all(kind));
        match kind {
            Kind::Fleet | Kind::UserSecret | Kind::Source(_) => {
                let resolved = settings::resolve(self);
                if resolved != self.resolved {
                    self.resolved = resolved;
                    scopes.invalidate(Key::settings());
                    self.stale_groups.extend(self.rendered.keys().cloned());
                }
            }
            Kind::Gate => {
                for gate in old.and_then(Gate::of).into_iter().chain(self.gate()) {
                    gate.spec
                        .holds
                        .keys()
                        .chain(gate.spec.excused.keys())
                        .for_each(|it| scopes.invalidate(Key::marks(it)));
                }
            }
            Kind::Group => {
                let old = old.and_then(NodeGroup::of).and_then(GroupTerms::of);
                let new = self.get::<NodeGroup>(kind, name).and_then(GroupTerms::of);
                if old != new {
                    scopes.invalidate(Key::group_terms(name));
                }
                if old.map(|terms| (terms.spec, terms.provider)) != new.map(|terms| (terms.spec, terms.provider)) {
                    self.stale_groups.insert(name.into());
                }
            }
            Kind::Script | Kind::User | Kind::Policy | Kind::Provider
                if !renders_the_same(old, self.object(kind, name)) =>
            {
                self.stale_groups.extend(self.rendered.keys().cloned());
            }
            _ => {}
        }
    }

    pub fn has_stale_groups(&self) -> bool {
        !self.stale_groups.is_empty()
    }

    /// A node that drover is joining has a group already, though it has no label yet.
    fn claim_on(&self, node: &Node) -> Option<Claim> {
        self.adoptions.claim(&node.labels).filter(|_| !node.is_uninitialized())
    }

    /// Only between lists: linking a node again marks it as seen.
    fn renew_claims(&mut self, scopes: &mut Scopes) {
        let adoptions = Adoptions::of(&self.records(Kind::Policy));
        if std::mem::replace(&mut self.adoptions, adoptions) == self.adoptions {
            return;
        }
        let nodes = self.all(Kind::Node).filter_map(Node::of).map(|node| (node, self.claim_on(node)));
        let changed = nodes.filter(|(node, claim)| node.claim != *claim);
        for node in Vec::from_iter(changed.map(|(node, claim)| Node { claim, ..node.clone() })) {
            self.put(node.into(), Timestamp::UNIX_EPOCH, scopes);
        }
    }

    pub fn render_stale_groups(&mut self, scopes: &mut Scopes) {
        if self.has_stale_groups() {
            self.renew_claims(scopes);
        }
        for name in std::mem::take(&mut self.stale_groups) {
            let terms = self.get::<NodeGroup>(Kind::Group, &name).and_then(GroupTerms::of);
            let rendered = terms.map(|terms| settings::render(&name, terms, self));
            let grants = terms.map(|_| drover_render::grants(&name, &self.records::<NodeUser>(Kind::User)));
            let conduct = terms.map(|_| Conduct::of(&name, &self.records(Kind::Policy)));
            if conduct.is_none() {
                self.observed_until.remove(&name);
            } else if self.conducts.get(&name).is_some_and(|old| old.is_observed) {
                self.observed_until.insert(name.clone(), self.last_deletion);
            }
            if replace(&mut self.conducts, &name, conduct) {
                scopes.invalidate(Key::conduct(&name));
            }
            if replace(&mut self.rendered, &name, rendered) {
                scopes.invalidate(Key::rendered(Some(&name)));
                scopes.invalidate(Key::rendered(None));
            }
            if replace(&mut self.grants, &name, grants) {
                scopes.invalidate(Key::grants(&name));
            }
        }
    }

    pub fn records<T: Record>(&self, kind: Kind) -> Vec<&T> {
        self.all(kind).filter_map(T::of).collect()
    }

    pub fn is_listed(&self, kind: Kind) -> bool {
        self.tables.get(&kind).is_some_and(|table| table.is_listed)
    }

    pub fn is_synced(&self) -> bool {
        self.is_synced
    }

    fn object(&self, kind: Kind, name: &str) -> Option<&Object> {
        self.tables.get(&kind)?.objects.get(name).map(|(object, _)| object)
    }

    pub fn get<T: Record>(&self, kind: Kind, name: &str) -> Option<&T> {
        T::of(self.object(kind, name)?)
    }

    pub fn gate(&self) -> Option<&Gate> {
        self.get(Kind::Gate, names::SINGLETON)
    }

    /// In name order.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.tables.get(&kind).into_iter().flat_map(|table| table.objects.values()).map(|(object, _)| object)
    }

    /// In name order.
    pub fn bucket<'a>(&'a self, index: Index, bucket: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
        let names = self.indexes.get(&index).and_then(|buckets| buckets.get(bucket));
        names.into_iter().flatten().filter_map(move |name| self.object(index.kind(), name))
    }
}

/// Returns whether that changed anything.
fn replace<T: PartialEq>(map: &mut BTreeMap<String, T>, key: &str, new: Option<T>) -> bool {
    let is_change = map.remove(key) != new;
    map.extend(new.map(|value| (key.into(), value)));
    is_change
}

fn renders_the_same(old: Option<&Object>, new: Option<&Object>) -> bool {
    match (old, new) {
        (Some(Object::Script(old)), Some(Object::Script(new))) => old.spec == new.spec,
        (Some(Object::Policy(old)), Some(Object::Policy(new))) => old.spec == new.spec,
        (Some(Object::Provider(old)), Some(Object::Provider(new))) => old.spec == new.spec,
        (Some(Object::User(old)), Some(Object::User(new))) => {
            old.spec == new.spec && old.metadata.deletion_timestamp == new.metadata.deletion_timestamp
        }
        _ => false,
    }
}

/// Heartbeats and a pod's own progress change nothing that is kept, except a Node's version.
fn says_the_same(old: &Object, new: &Object) -> bool {
    match (old, new) {
        (Object::Node(old), Object::Node(new)) => {
            **old == Node { id: Id { version: old.id.version.clone(), ..new.id.clone() }, ..(**new).clone() }
        }
        _ => old == new,
    }
}

/// What a group asks of its members.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct GroupTerms<'a> {
    pub spec: &'a NodeGroupSpec,
    pub target_revision: Option<&'a str>,
    pub last_good_revision: Option<&'a str>,
    pub halt: Option<&'a Halt>,
    pub disruption: Option<&'a Halt>,
    pub retry: &'a str,
    pub rollout_id: &'a str,
    pub provider: Option<&'a str>,
    pub created: Timestamp,
}

impl<'a> GroupTerms<'a> {
    /// A group that is being deleted is as good as gone.
    pub fn of(group: &'a NodeGroup) -> Option<Self> {
        let status = group.status.as_ref();
        group.metadata.deletion_timestamp.is_none().then_some(Self {
            spec: &group.spec,
            target_revision: status.and_then(|status| status.target_revision.as_deref()),
            last_good_revision: status.and_then(|status| status.last_good_revision.as_deref()),
            halt: status.and_then(|status| status.halt.as_ref()),
            disruption: status.and_then(|status| status.disruption.as_ref()),
            retry: annotation(&group.metadata, names::RETRY_ANNOTATION).unwrap_or_default(),
            rollout_id: annotation(&group.metadata, names::ROLLOUT_ANNOTATION).unwrap_or_default(),
            provider: annotation(&group.metadata, names::PROVIDER_ANNOTATION),
            created: created(&group.metadata),
        })
    }

    /// How many StaticInstances it wants, if it takes any.
    pub fn count(self) -> Option<usize> {
        self.spec.static_instances.as_ref().map(|instances| instances.count as usize)
    }
}
