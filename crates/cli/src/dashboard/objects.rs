//! What the watches have seen, and how far each part can be believed. No kind that may hold a secret is here.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::cloud::Instance;
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::gate::{Gate, GateSpec};
use drover_api::host::Host;
use drover_api::names::SINGLETON;
use drover_api::operation::Operation;
use drover_api::policy::NodePolicy;
use drover_api::static_instance::StaticInstance;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

#[derive(Default)]
pub struct Objects {
    /// The API server's host and port.
    pub server: String,
    pub contact: Contact,
    pub nodes: Watched<Node>,
    pub groups: Watched<NodeGroup>,
    pub policies: Watched<NodePolicy>,
    pub hosts: Watched<Host>,
    pub operations: Watched<Operation>,
    pub gates: Watched<Gate>,
    pub static_instances: Watched<StaticInstance>,
    pub instances: Watched<Instance>,
}

/// Whether the API server answers. A watch cannot tell: it is as silent on a dead link as in a settled cluster.
#[derive(Default)]
pub struct Contact {
    pub answered_at: Option<Timestamp>,
    /// Why the latest request failed, if it did.
    pub failure: Option<String>,
    pub controller: Controller,
}

#[derive(Debug, Default, PartialEq)]
pub enum Controller {
    /// Its Lease cannot be read.
    #[default]
    Unknown,
    Absent,
    Leader(String),
}

/// The objects of one kind, by name.
pub struct Watched<T> {
    pub objects: BTreeMap<String, T>,
    /// Those that this version cannot decode.
    pub unreadable: BTreeSet<String>,
    pub reading: Reading,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// The first list is under way.
    Pending,
    Current,
    NotServed,
    Forbidden,
    /// The objects are as they were at `known_until`, or have never been read.
    Broken {
        cause: String,
        known_until: Option<Timestamp>,
    },
}

impl<T> Default for Watched<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), unreadable: BTreeSet::new(), reading: Reading::Pending }
    }
}

impl<T> Watched<T> {
    /// Whether an object's absence means anything.
    pub fn is_known(&self) -> bool {
        matches!(self.reading, Reading::Current | Reading::Broken { known_until: Some(_), .. })
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.objects.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.objects.values()
    }

    pub fn named(&self) -> impl Iterator<Item = (&str, &T)> {
        self.objects.iter().map(|(name, object)| (name.as_str(), object))
    }
}

impl Objects {
    pub fn gate(&self) -> Option<&GateSpec> {
        self.gates.get(SINGLETON).map(|gate| &gate.spec)
    }

    /// Each kind's plural, its state and its unreadable objects.
    pub(super) fn readings(&self) -> [(&'static str, &Reading, &BTreeSet<String>); 8] {
        [
            ("Nodes", &self.nodes.reading, &self.nodes.unreadable),
            ("NodeGroups", &self.groups.reading, &self.groups.unreadable),
            ("NodePolicies", &self.policies.reading, &self.policies.unreadable),
            ("Hosts", &self.hosts.reading, &self.hosts.unreadable),
            ("Operations", &self.operations.reading, &self.operations.unreadable),
            ("Gates", &self.gates.reading, &self.gates.unreadable),
            ("StaticInstances", &self.static_instances.reading, &self.static_instances.unreadable),
            ("Instances", &self.instances.reading, &self.instances.unreadable),
        ]
    }
}

/// The planner's record of a Node, and what only people look at.
pub struct Node {
    pub record: drover_planner::object::Node,
    pub kubelet_version: String,
    pub registered_at: Option<Timestamp>,
}

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let system = node.status.as_ref().and_then(|status| status.node_info.as_ref());
        Self {
            kubelet_version: system.map(|it| it.kubelet_version.clone()).unwrap_or_default(),
            registered_at: node.metadata.creation_timestamp.as_ref().map(|time| time.0),
            record: node.into(),
        }
    }
}
