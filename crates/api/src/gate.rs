//! Gate: the one object on which every slot is granted, by compare-and-swap.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cloud::MachineOrder;
use crate::repair::Freeze;
use crate::restore::Restore;
use crate::status::Time;

/// What is granted now.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "drover.dev", version = "v1alpha1", kind = "Gate", category = "drover", derive = "PartialEq")]
#[kube(doc = "Every slot in use. There is one Gate, named default; drover writes it, and GitOps must not.")]
#[kube(validation = Rule::new("self.metadata.name == 'default'").message("the one Gate must be named default"))]
#[kube(printcolumn(name = "Leader", type_ = "string", json_path = ".spec.leader.identity"))]
#[kube(printcolumn(name = "Epoch", type_ = "integer", json_path = ".spec.leader.epoch"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct GateSpec {
    /// The controller that may act. It writes itself here before it reads anything else.
    pub leader: Leader,
    /// The nodes that may be taken out of service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<Slot>,
    /// StaticInstances that are promised to a group, until their own status says so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reservations: Vec<Reservation>,
    /// Cloud machines that are decided on, until their Instances exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orders: Vec<MachineOrder>,
    /// The number of the latest order. A machine with a higher one shows that etcd was restored.
    #[serde(default)]
    pub last_order: i64,
    /// For each CloudProvider that has not been listed since: what `lastOrder` was when more was ordered. A machine with
    /// a higher number and no Instance then still shows that etcd was restored.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unlisted_after: BTreeMap<String, i64>,
    /// While this is set, no work starts on any node and no drain goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Mark>,
    /// By node: drover starts no work on it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub holds: BTreeMap<String, Mark>,
    /// By node: it is out of service, and counts against no budget until it is back.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub excused: BTreeMap<String, Mark>,
    /// Storms, bursts and outages, and the cool-downs after them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub freezes: Vec<Freeze>,
    /// What differs after a restore of etcd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Box<Restore>>,
}

impl GateSpec {
    pub fn has_slot(&self, node: &str, operation: &str) -> bool {
        self.slots.iter().any(|slot| slot.node == node && slot.operation == operation)
    }

    pub fn lets_work(&self, node: &str, operation: &str) -> bool {
        self.has_slot(node, operation) && self.pause.is_none() && !self.holds.contains_key(node)
    }
}

/// Who ordered something, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mark {
    /// The user.
    #[schemars(length(max = 512))]
    pub by: String,
    /// When.
    #[schemars(regex(pattern = crate::host::HOST_TIME))]
    pub at: Time,
    /// Why, in their words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 200))]
    pub reason: String,
}

impl std::fmt::Display for Mark {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "by {} at {}", self.by, self.at.0)?;
        if self.reason.is_empty() { Ok(()) } else { write!(formatter, " ({})", self.reason) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Leader {
    /// Who it is.
    pub identity: String,
    /// Rises with every term.
    pub epoch: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Slot {
    /// The node.
    pub node: String,
    /// Its NodeGroup.
    pub group: String,
    /// The Operation that holds the slot.
    pub operation: String,
    /// The limit that the slot draws on: Repair for a node that was already down, else Budget.
    pub pool: Pool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Pool {
    Budget,
    Repair,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reservation {
    /// The StaticInstance.
    pub instance: String,
    /// Its resourceVersion when it was chosen. The claim is written on this version or not at all.
    pub instance_version: String,
    /// The NodeGroup.
    pub group: String,
    /// The join ID that the claim will carry.
    #[serde(rename = "joinID")]
    pub join_id: String,
}
