//! The API server: versions, UIDs, compare-and-swap, finalizers and generations.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use drover_api::cloud::{CloudKind, CloudProvider, Instance};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::deckhouse::node_group_configuration::NodeGroupConfiguration;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::fleet::FleetConfig;
use drover_api::gate::Gate;
use drover_api::host::Host;
use drover_api::join_request::JoinRequest;
use drover_api::operation::Operation;
use drover_api::policy::NodePolicy;
use drover_api::static_instance::StaticInstance;
use drover_api::status::time;
use drover_planner::Event;
use drover_planner::object::{
    Account, Credentials, Csr, GroupRole, Id, InstanceClass, Kind, Node, Object, Pod, Published,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

#[derive(Default)]
pub struct Store {
    pub now: Timestamp,
    pub(crate) ignores_versions: bool,
    objects: BTreeMap<Kind, BTreeMap<String, Object>>,
    version: u64,
    changes: Vec<Change>,
}

/// One write.
pub struct Change {
    pub kind: Kind,
    pub name: String,
    before: Option<Object>,
    after: Option<Object>,
}

/// A kind that can be read and edited as its own type.
pub trait Stored: Clone + Into<Object> + 'static {
    const KIND: Kind;
    fn of(object: &Object) -> Option<&Self>;
}

macro_rules! stored {
    ($($variant:ident($record:ty)),*) => {$(
        impl Stored for $record {
            const KIND: Kind = Kind::$variant;
            fn of(object: &Object) -> Option<&Self> {
                if let Object::$variant(record) = object { Some(record) } else { None }
            }
        }
    )*};
}

stored! {
    Node(Node), Pod(Pod), Csr(Csr), Group(NodeGroup), StaticInstance(StaticInstance), Credentials(Credentials),
    Fleet(FleetConfig), Gate(Gate), Host(Host), Operation(Operation), JoinRequest(JoinRequest), Account(Account),
    Bundle(Published), GroupRole(GroupRole), Script(NodeGroupConfiguration), User(NodeUser), Policy(NodePolicy),
    CloudInstance(Instance), Provider(CloudProvider)
}

enum Header<Metadata, Slim> {
    Whole(Metadata),
    Slim(Slim),
    None,
}

/// Borrows an object's header, with `&` or `&mut`, once `open` has been applied to its record.
macro_rules! header {
    ($object:expr, $open:path, $($borrow:tt)+) => {
        match $object {
            Object::Group(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::Script(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::User(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::Policy(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::StaticInstance(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::Fleet(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::Gate(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::Host(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::Operation(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::JoinRequest(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::CloudInstance(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::Provider(it) => Header::Whole($($borrow)+ $open(it).metadata),
            Object::Node(it) => Header::Slim($($borrow)+ $open(it).id),
            Object::Csr(it) => Header::Slim($($borrow)+ $open(it).id),
            Object::Credentials(it) => Header::Slim($($borrow)+ $open(it).id),
            Object::Account(it) => Header::Slim($($borrow)+ $open(it).id),
            Object::Bundle(it) => Header::Slim($($borrow)+ $open(it).id),
            Object::GroupRole(it) => Header::Slim($($borrow)+ $open(it).id),
            Object::JoinScript(it) => Header::Slim($($borrow)+ $open(it).id),
            Object::UserSecret(it) => Header::Slim($($borrow)+ $open(it).id),
            Object::Class(it) => Header::Slim($($borrow)+ $open(it).id),
            Object::Pod(_) | Object::Silence(_) | Object::Source(_) => Header::None,
            Object::Volume(_) | Object::DaemonSet(_) | Object::Namespace(_) => Header::None,
        }
    };
}

impl Store {
    pub fn get<T: Stored>(&self, name: &str) -> Option<&T> {
        T::of(self.object(T::KIND, name)?)
    }

    pub fn all<T: Stored>(&self) -> impl Iterator<Item = &T> {
        self.of_kind(T::KIND).filter_map(T::of)
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.objects.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    pub fn names(&self, kind: Kind) -> Vec<String> {
        self.of_kind(kind).map(|object| object.name().into()).collect()
    }

    pub fn id(&self, kind: Kind, name: &str) -> Option<Id> {
        Some(match header!(self.object(kind, name)?, Arc::as_ref, &) {
            Header::Whole(metadata) => Id::from(metadata),
            Header::Slim(id) => id.clone(),
            Header::None => Id::default(),
        })
    }

    pub fn created(&self, kind: Kind, name: &str) -> Option<Timestamp> {
        match header!(self.object(kind, name)?, Arc::as_ref, &) {
            Header::Whole(metadata) => metadata.creation_timestamp.as_ref().map(|time| time.0),
            Header::Slim(_) | Header::None => None,
        }
    }

    pub fn has(&self, kind: Kind, name: &str) -> bool {
        self.object(kind, name).is_some()
    }

    pub fn class(&self, kind: CloudKind, name: &str) -> Option<&InstanceClass> {
        if let Object::Class(class) = self.object(Kind::Class(kind), name)? { Some(class) } else { None }
    }

    pub fn back_up(&self) -> Vec<Object> {
        self.objects.values().flat_map(BTreeMap::values).cloned().collect()
    }

    /// Every object is as it was, with its UID and its version.
    pub fn restore(&mut self, backup: Vec<Object>) {
        self.back_up().iter().for_each(|object| self.commit(object.kind(), object.name().into(), None));
        backup.into_iter().for_each(|object| self.commit(object.kind(), object.name().into(), Some(object)));
    }

    /// Differs after every write, so it also makes names unique.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// False if the name is taken.
    pub fn create(&mut self, object: impl Into<Object>) -> bool {
        let object = object.into();
        let is_free = self.object(object.kind(), object.name()).is_none();
        if is_free {
            self.put(object);
        }
        is_free
    }

    /// Creates or overwrites.
    pub fn put(&mut self, object: impl Into<Object>) {
        let mut object = object.into();
        let (kind, name) = (object.kind(), object.name().to_owned());
        let old = self.object(kind, &name);
        if old == Some(&object) {
            return;
        }
        let is_new_spec = old.is_none_or(|old| has_other_spec(old, &object));
        let version = (self.version + 1).to_string();
        let uid = self.id(kind, &name).map_or_else(|| format!("uid-{version}"), |id| id.uid);
        let mut is_finalized = false;
        match header!(&mut object, Arc::make_mut, &mut) {
            Header::Whole(metadata) => {
                (metadata.uid, metadata.resource_version) = (Some(uid), Some(version));
                metadata.creation_timestamp.get_or_insert(time(self.now));
                *metadata.generation.get_or_insert(0) += i64::from(is_new_spec);
                is_finalized = metadata.deletion_timestamp.is_some() && !has_finalizers(metadata);
            }
            Header::Slim(id) => (id.uid, id.version) = (uid, version),
            Header::None => {}
        }
        self.commit(kind, name, (!is_finalized).then_some(object));
    }

    /// False if there is no such object.
    pub fn edit<T: Stored>(&mut self, name: &str, change: impl FnOnce(&mut T)) -> bool {
        let Some(mut record) = self.get::<T>(name).cloned() else { return false };
        change(&mut record);
        self.put(record);
        true
    }

    /// False if the object is no longer at that version.
    pub fn swap<T: Stored>(&mut self, id: &Id, change: impl FnOnce(&mut T)) -> bool {
        (self.ignores_versions || self.id(T::KIND, &id.name).as_ref() == Some(id)) && self.edit(&id.name, change)
    }

    pub fn delete(&mut self, kind: Kind, name: &str) {
        let Some(mut object) = self.object(kind, name).cloned() else { return };
        match header!(&mut object, Arc::make_mut, &mut) {
            Header::Whole(metadata) if has_finalizers(metadata) => {
                metadata.deletion_timestamp.get_or_insert(time(self.now));
                self.put(object);
            }
            _ => self.commit(kind, name.into(), None),
        }
    }

    pub(crate) fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    fn object(&self, kind: Kind, name: &str) -> Option<&Object> {
        self.objects.get(&kind)?.get(name)
    }

    fn commit(&mut self, kind: Kind, name: String, after: Option<Object>) {
        self.version += 1;
        let table = self.objects.entry(kind).or_default();
        let before = match after.clone() {
            Some(object) => table.insert(name.clone(), object),
            None => table.remove(&name),
        };
        self.changes.push(Change { kind, name, before, after });
    }
}

impl Change {
    pub fn before<T: Stored>(&self) -> Option<&T> {
        T::of(self.before.as_ref()?)
    }

    pub fn after<T: Stored>(&self) -> Option<&T> {
        T::of(self.after.as_ref()?)
    }

    pub(crate) fn event(&self) -> Event {
        self.after.clone().map_or_else(|| Event::Gone(self.kind, self.name.clone()), Event::Seen)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match (&self.before, &self.after) {
            (None, _) => "appears",
            (_, None) => "goes",
            _ => "changes",
        };
        write!(formatter, "{:?} {} {verb}", self.kind, self.name)?;
        self.after::<Node>().map_or(Ok(()), |node| write!(formatter, ": {:?}", node.readiness))
    }
}

fn has_finalizers(metadata: &ObjectMeta) -> bool {
    metadata.finalizers.as_ref().is_some_and(|finalizers| !finalizers.is_empty())
}

/// For the kinds whose generation the planner or the agent reads.
fn has_other_spec(old: &Object, new: &Object) -> bool {
    match (old, new) {
        (Object::Group(old), Object::Group(new)) => old.spec != new.spec,
        (Object::StaticInstance(old), Object::StaticInstance(new)) => old.spec != new.spec,
        (Object::Fleet(old), Object::Fleet(new)) => old.spec != new.spec,
        (Object::Provider(old), Object::Provider(new)) => old.spec != new.spec,
        (Object::Host(old), Object::Host(new)) => old.spec != new.spec,
        _ => false,
    }
}
