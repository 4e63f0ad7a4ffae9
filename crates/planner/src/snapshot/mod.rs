//! All that the planner knows: the objects, their indexes, and what is derived from them.

mod answers;
mod clouds;
mod key;
mod sharing;
mod shelf;
mod terms;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use drover_api::adoption::{Adoptions, Claim};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::gate::{Gate, GateSpec};
use drover_api::names;
use drover_api::operation::Operation;
use drover_render::{Conduct, Fault};
use foldhash::fast::RandomState;
use jiff::Timestamp;
use smol_str::SmolStr;

pub(crate) use self::answers::{Answer, PowerReading, Round};
pub(crate) use self::clouds::{Call, Dealings, Survey};
pub(crate) use self::key::{GatePart, Key};
use self::sharing::Sharing;
use self::shelf::{Shelf, Table};
pub(crate) use self::terms::GroupTerms;
use crate::action::{PodRequest, SshReport, Target};
use crate::index::Index;
use crate::object::{Event, Id, Kind, Node, Object, Record};
use crate::scope::Scopes;
use crate::settings::{self, Rendered, Resolved};

#[derive(Default)]
pub(crate) struct Snapshot {
    tables: BTreeMap<Kind, Table>,
    is_synced: bool,
    indexes: BTreeMap<Index, HashMap<SmolStr, Shelf, RandomState>>,
    pub resolved: Resolved,
    /// There is no cluster, so what only a cluster has is not asked for.
    pub is_offline: bool,
    pub rendered: BTreeMap<String, Result<Rendered, Vec<Fault>>>,
    pub grants: BTreeMap<String, Arc<Vec<String>>>,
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
    /// The Operations that were deleted while open. A slot for one may be on its way into the Gate.
    pub aborted: BTreeSet<String>,
    /// By node, the last round of each kind.
    pub rounds: BTreeMap<String, BTreeMap<PodRequest, Round>>,
    /// By node, what its BMC last said.
    pub power: BTreeMap<String, PowerReading>,
    /// When this planner first saw each StaticInstance as deleted, by its own clock.
    pub deletions_seen: BTreeMap<String, Timestamp>,
    pub clouds: clouds::Answers,
    pub first_event: Option<Timestamp>,
    /// A source of the settings has changed. They are resolved once before the next plan.
    has_stale_settings: bool,
    sharing: Sharing,
}

/// Beyond this many silent nodes, clouds are not asked about each.
const MANY_SILENT: usize = 32;

impl Snapshot {
    pub fn observe(&mut self, event: Event, now: Timestamp, scopes: &mut Scopes) {
        self.first_event.get_or_insert(now);
        match event {
            Event::Listing(kind) => {
                self.tables.entry(kind).or_default().begin_list();
                self.is_synced = false;
            }
            Event::Seen(mut object) => {
                if let Object::Node(node) = &mut object
                    && let claim = self.claim_on(node)
                    && claim != node.claim
                {
                    Arc::make_mut(node).claim = claim;
                }
                self.put(object, now, scopes);
            }
            Event::Gone(kind, name) => self.remove(kind, &name, now, scopes),
            Event::Listed(kind) => {
                for unseen in self.tables.entry(kind).or_default().end_list().iter().rev() {
                    self.remove(kind, unseen.name(), now, scopes);
                }
                self.is_synced = Kind::all().all(|kind| self.is_listed(kind));
            }
        }
    }

    fn put(&mut self, mut object: Object, now: Timestamp, scopes: &mut Scopes) {
        let kind = object.kind();
        if self.tables.entry(kind).or_default().confirms(&object) {
            return;
        }
        self.sharing.share(&mut object);
        self.share_node_name(&mut object);
        let (name, old) = (object.name(), self.tables.entry(kind).or_default().put(object.clone()));
        // Only the node's own scope writes on its version.
        let is_news = !old.as_ref().is_some_and(|old| differs_only_in_version(old, &object));
        self.relink(old.as_ref(), Some(&object), is_news, scopes);
        if !is_news {
            return;
        }
        if matches!(&object, Object::StaticInstance(instance) if instance.metadata.deletion_timestamp.is_some()) {
            self.deletions_seen.entry(name.into()).or_insert(now);
        } else if kind == Kind::StaticInstance {
            self.deletions_seen.remove(name);
        }
        self.changed(kind, name, old.as_ref(), scopes);
    }

    fn remove(&mut self, kind: Kind, name: &str, now: Timestamp, scopes: &mut Scopes) {
        let Some(old) = self.tables.get_mut(&kind).and_then(|table| table.take(name)) else { return };
        self.relink(Some(&old), None, true, scopes);
        match kind {
            Kind::StaticInstance => {
                self.ssh_reports.remove(name);
                self.deletions_seen.remove(name);
            }
            Kind::Fleet | Kind::Script | Kind::User | Kind::Policy => {
                self.last_deletion = now;
                scopes.invalidate(Key::last_deletion());
            }
            Kind::Operation => {
                self.answers.remove(name);
                self.aborted.extend(Operation::of(&old).filter(|it| it.phase().is_open()).map(|_| name.into()));
            }
            Kind::Node | Kind::Silence => {
                // What the BMC said during one silence says nothing of the next.
                self.power.remove(name);
                scopes.invalidate(Key::attempt(&Target::PowerOf(name.into())));
                self.rounds.retain(|node, _| kind != Kind::Node || node != name);
            }
            _ => {}
        }
        self.forget_calls(kind, name);
        if matches!(kind, Kind::CloudInstance | Kind::Node) {
            scopes.invalidate(Key::attempt(&Target::MachineOf(name.into())));
        }
        self.changed(kind, name, Some(&old), scopes);
    }

    fn share_node_name(&self, object: &mut Object) {
        if let Object::Pod(pod) = object
            && let Some(pod) = Arc::get_mut(pod).filter(|pod| pod.node.is_heap_allocated())
            && let Some(Object::Pod(neighbour)) = self.bucket(Index::PodsByNode, &pod.node).next()
        {
            pod.node = neighbour.node.clone();
        }
    }

    /// Keeps the indexes and the scopes' anchors in step with the tables.
    fn relink(&mut self, old: Option<&Object>, new: Option<&Object>, is_news: bool, scopes: &mut Scopes) {
        let buckets = new.map(Index::buckets).unwrap_or_default();
        if let Some(old) = old {
            for (index, bucket) in Index::buckets(old).into_iter().filter(|bucket| !buckets.contains(bucket)) {
                scopes.invalidate(Key::bucket(index, &bucket));
                let shelves = self.indexes.entry(index).or_default();
                if shelves.get_mut(&*bucket).is_some_and(|it| it.take(old.name()).is_some() && it.all().is_empty()) {
                    shelves.remove(&*bucket);
                }
            }
            scopes.unanchor(old);
        }
        let Some(new) = new else { return };
        for (index, bucket) in buckets {
            if is_news {
                scopes.invalidate(Key::bucket(index, &bucket));
            }
            self.indexes.entry(index).or_default().entry(bucket.into()).or_default().put(new.clone());
        }
        scopes.anchor(new);
    }

    fn changed(&mut self, kind: Kind, name: &str, old: Option<&Object>, scopes: &mut Scopes) {
        scopes.invalidate(Key::object(kind, name));
        scopes.invalidate(Key::all(kind));
        match kind {
            Kind::Fleet | Kind::UserSecret | Kind::Source(_) => self.has_stale_settings = true,
            Kind::Silence if (MANY_SILENT..=MANY_SILENT + 1).contains(&self.all(kind).len()) => {
                scopes.invalidate(Key::many_silent());
            }
            Kind::Gate => {
                let none = GateSpec::default();
                let [old, new] = [old.and_then(Gate::of), self.gate()].map(|gate| gate.map_or(&none, |it| &it.spec));
                GatePart::changed(old, new).for_each(|part| scopes.invalidate(Key::gate(part)));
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

    /// Whether [`Self::refresh`] has work.
    pub fn is_stale(&self) -> bool {
        self.has_stale_settings || !self.stale_groups.is_empty()
    }

    pub fn are_many_silent(&self) -> bool {
        self.all(Kind::Silence).len() > MANY_SILENT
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

    /// Brings the settings and the groups' bundles up to date with the objects.
    pub fn refresh(&mut self, scopes: &mut Scopes) {
        if std::mem::take(&mut self.has_stale_settings)
            && let resolved = settings::resolve(self)
            && resolved != self.resolved
        {
            self.resolved = resolved;
            scopes.invalidate(Key::settings());
            self.stale_groups.extend(self.rendered.keys().cloned());
        }
        if self.is_stale() {
            self.renew_claims(scopes);
        }
        for name in std::mem::take(&mut self.stale_groups) {
            let terms = self.get::<NodeGroup>(Kind::Group, &name).and_then(GroupTerms::of);
            let rendered = terms.map(|terms| settings::render(&name, terms, self));
            let grants = terms.map(|_| drover_render::grants(&name, &self.records::<NodeUser>(Kind::User)).into());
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
        self.tables.get(&kind).is_some_and(Table::is_listed)
    }

    pub fn is_synced(&self) -> bool {
        self.is_synced
    }

    fn object(&self, kind: Kind, name: &str) -> Option<&Object> {
        self.tables.get(&kind)?.get(name)
    }

    pub fn get<T: Record>(&self, kind: Kind, name: &str) -> Option<&T> {
        T::of(self.object(kind, name)?)
    }

    pub fn gate(&self) -> Option<&Gate> {
        self.get(Kind::Gate, names::SINGLETON)
    }

    /// In name order.
    pub fn all(&self, kind: Kind) -> std::slice::Iter<'_, Object> {
        self.tables.get(&kind).map(Table::all).unwrap_or_default().iter()
    }

    /// In name order.
    pub fn bucket(&self, index: Index, bucket: &str) -> std::slice::Iter<'_, Object> {
        self.indexes.get(&index).and_then(|shelves| shelves.get(bucket)).map(Shelf::all).unwrap_or_default().iter()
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

/// A heartbeat changes nothing else that is kept of a Node.
fn differs_only_in_version(old: &Object, new: &Object) -> bool {
    match (old, new) {
        (Object::Node(old), Object::Node(new)) => {
            **old == Node { id: Id { version: old.id.version.clone(), ..new.id.clone() }, ..(**new).clone() }
        }
        _ => false,
    }
}
