//! Gate: the one object on which every slot is granted, by compare-and-swap.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
