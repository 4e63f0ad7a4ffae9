//! All that the planner knows: the objects, their indexes, and what is derived from them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use drover_api::deckhouse::node_group::{NodeGroup, NodeGroupSpec};
use drover_api::gate::Gate;
use drover_api::names;
use drover_api::status::Reason;
use jiff::Timestamp;

use crate::action::{EvictionRefusal, SshReport, SshTask, Target};
use crate::index::Index;
use crate::object::{Event, Id, Kind, Node, Object, Record};
use crate::scope::Scopes;
use crate::settings::{self, Rendered, Resolved};

/// Something that a scope can read. It is a hash, so a collision costs a needless plan and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64);

impl Key {
    fn of(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }

    pub fn object(kind: Kind, name: &str) -> Self {
        Self::of((0u8, kind, name))
    }

    pub fn all(kind: Kind) -> Self {
        Self::of((1u8, kind))
    }

    pub fn bucket(index: Index, bucket: &str) -> Self {
        Self::of((2u8, index, bucket))
    }

    /// The progress and result of the actions on a target.
    pub fn attempt(target: &Target) -> Self {
        Self::of((3u8, target))
    }

    /// What a group's members read of it: less than the object, whose counts change all the time.
    pub fn group_terms(name: &str) -> Self {
        Self::of((4u8, name))
    }

    pub fn settings() -> Self {
        Self::of(5u8)
    }
}

#[derive(Default)]
pub(crate) struct Snapshot {
    tables: BTreeMap<Kind, Table>,
    is_synced: bool,
    indexes: BTreeMap<Index, BTreeMap<String, BTreeSet<Arc<str>>>>,
    pub resolved: Resolved,
    pub rendered: BTreeMap<String, Result<Rendered, Reason>>,
    /// The last report for each StaticInstance, by attempt. If it is lost, the attempt is made again.
    pub ssh_reports: BTreeMap<String, (String, SshReport)>,
    /// When each node's pods were last asked to leave, and which were refused.
    pub evictions: BTreeMap<String, (Timestamp, Vec<EvictionRefusal>)>,
    /// When this planner first saw each StaticInstance as deleted, by its own clock.
    pub deletions_seen: BTreeMap<String, Timestamp>,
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
        match event {
            Event::Listing(kind) => {
                let table = self.tables.entry(kind).or_default();
                (table.lists, table.is_listed) = (table.lists.wrapping_add(1), false);
                self.is_synced = false;
            }
            Event::Seen(mut object) => {
                object.trim();
                self.put(object, now, scopes);
            }
            Event::Gone(kind, name) => self.remove(kind, &name, scopes),
            Event::Listed(kind) => {
                let table = self.tables.entry(kind).or_default();
                table.is_listed = true;
                let unseen = table.objects.iter().filter(|(_, (_, list))| *list != table.lists);
                for name in unseen.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
                    self.remove(kind, &name, scopes);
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
            }
            (*old, *list) = (object, table.lists);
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

    fn remove(&mut self, kind: Kind, name: &str, scopes: &mut Scopes) {
        let Some(old) = self.unlink(kind, name, scopes) else { return };
        match kind {
            Kind::Instance => {
                self.ssh_reports.remove(name);
                self.deletions_seen.remove(name);
            }
            Kind::Node => drop(self.evictions.remove(name)),
            _ => {}
        }
        self.changed(kind, name, Some(&old), scopes);
    }

    fn link(&mut self, object: Object, scopes: &mut Scopes) {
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
                    self.rendered.keys().cloned().collect::<Vec<_>>().iter().for_each(|group| self.render(group));
                }
            }
            Kind::Group => {
                let new = self.get::<NodeGroup>(kind, name);
                if old.and_then(NodeGroup::of).and_then(GroupTerms::of) != new.and_then(GroupTerms::of) {
                    scopes.invalidate(Key::group_terms(name));
                    self.render(name);
                }
            }
            _ => {}
        }
    }

    fn render(&mut self, name: &str) {
        match self.get::<NodeGroup>(Kind::Group, name).and_then(GroupTerms::of) {
            Some(group) => {
                let rendered = settings::render(name, group.spec, &self.resolved);
                self.rendered.insert(name.into(), rendered);
            }
            None => drop(self.rendered.remove(name)),
        }
    }

    pub fn note_ssh(&mut self, task: &SshTask, report: SshReport) {
        if self.object(Kind::Instance, &task.instance).is_some() {
            self.ssh_reports.insert(task.instance.clone(), (task.attempt.clone(), report));
        }
    }

    pub fn note_evictions(&mut self, node: &str, refusals: Vec<EvictionRefusal>, now: Timestamp) {
        if self.object(Kind::Node, node).is_some() {
            self.evictions.insert(node.into(), (now, refusals));
        }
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
}

impl<'a> GroupTerms<'a> {
    /// A group that is being deleted is as good as gone.
    pub fn of(group: &'a NodeGroup) -> Option<Self> {
        let target_revision = group.status.as_ref().and_then(|status| status.target_revision.as_deref());
        group.metadata.deletion_timestamp.is_none().then_some(Self { spec: &group.spec, target_revision })
    }

    /// How many StaticInstances it wants, if it takes any.
    pub fn count(self) -> Option<usize> {
        self.spec.static_instances.as_ref().map(|instances| instances.count as usize)
    }
}
