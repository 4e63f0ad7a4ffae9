//! Instance: the record of one cloud machine, written before the machine is asked for. Its name is never used again,
//! and is also the name of its node and the ID of its join.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MachineId;
use crate::deckhouse::node_group::ClassReference;
use crate::status::{NameReference, Reason, Time};

/// What was ordered.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "deckhouse.io", version = "v1alpha1", kind = "Instance", category = "drover")]
#[kube(status = "InstanceStatus", derive = "PartialEq")]
#[kube(doc = "A cloud machine, named after its Node. drover writes it; to remove the machine, use `drover retire`.")]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.currentStatus.phase"))]
#[kube(printcolumn(name = "Group", type_ = "string", json_path = ".spec.group"))]
#[kube(printcolumn(name = "Zone", type_ = "string", json_path = ".spec.zone"))]
#[kube(printcolumn(name = "Machine", type_ = "string", json_path = ".status.machine.id"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason.code"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase", default)]
pub struct InstanceSpec {
    /// The NodeGroup.
    pub group: String,
    /// The CloudProvider.
    pub provider: String,
    /// The zone.
    pub zone: String,
    /// The instance class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_reference: Option<ClassReference>,
    /// The machine type.
    #[serde(rename = "type")]
    pub type_: String,
    /// A digest of all that the machine is made from. When its group has another, it is replaced.
    pub template: String,
    /// The number of its order in the Gate.
    pub serial: i64,
    /// The term of the leader that ordered it. Only that one can know that the cloud has not been asked yet.
    pub epoch: i64,
    /// Why it was ordered.
    pub cause: String,
    /// The node whose place it takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// How many orders for this zone had failed in a row.
    pub failures: u32,
    /// Set for a machine that exists already: one that someone else made, or whose Instance was lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineId>,
    /// Someone else made the machine, so drover never deletes it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
    /// For a foreign machine: the UID of its Node.
    #[serde(rename = "nodeUID", skip_serializing_if = "Option::is_none")]
    pub node_uid: Option<String>,
}

/// How the machine stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceStatus {
    /// Its phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_status: Option<PhaseStatus>,
    /// The machine, once the cloud has named it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineId>,
    /// Its Node, once that takes pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_ref: Option<NameReference>,
    /// What it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// Why it never became a node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<InstanceFailure>>,
    /// Since when its pods have fitted on other nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unneeded_since: Option<Time>,
    /// A digest of the CloudProvider and its Secret with which the cloud has shown the machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_with: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PhaseStatus {
    /// Pending until the cloud has the machine, Joining until its node takes pods, then Running. Deleting has no way
    /// back. Gone has no machine, nor has Failed, which stays for a while to keep its zone from being tried at once.
    pub phase: InstancePhase,
    /// When the phase began.
    pub last_update_time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum InstancePhase {
    Pending,
    Joining,
    Running,
    Deleting,
    Gone,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstanceFailure {
    /// The cause.
    pub reason: Reason,
    /// When.
    pub at: Time,
    /// A digest of the class, the provider and its Secret at the time. A change to them ends the back-off.
    pub inputs: String,
}

impl Instance {
    pub fn phase(&self) -> InstancePhase {
        let stored = self.status.as_ref().and_then(|status| status.current_status.as_ref());
        let first = match (&self.spec.machine, self.spec.foreign) {
            (None, _) => InstancePhase::Pending,
            (Some(_), false) => InstancePhase::Joining,
            (Some(_), true) => InstancePhase::Running,
        };
        stored.map_or(first, |stored| stored.phase)
    }

    /// When it entered its phase.
    pub fn phase_began(&self) -> jiff::Timestamp {
        let stored = self.status.as_ref().and_then(|status| status.current_status.as_ref());
        let began = stored.map(|stored| &stored.last_update_time).or(self.metadata.creation_timestamp.as_ref());
        began.map(|time| time.0).unwrap_or_default()
    }

    /// Whether it has been a node.
    pub fn has_served(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.node_ref.is_some())
    }

    pub fn unneeded_since(&self) -> Option<&Time> {
        self.status.as_ref()?.unneeded_since.as_ref()
    }

    pub fn machine(&self) -> Option<&MachineId> {
        self.status.as_ref().and_then(|status| status.machine.as_ref()).or(self.spec.machine.as_ref())
    }

    pub fn failure(&self) -> Option<&InstanceFailure> {
        self.status.as_ref()?.failure.as_deref()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MachineOrder {
    /// The Instance's name.
    pub name: String,
    /// Its spec.
    pub spec: InstanceSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineLink {
    /// The CloudProvider.
    pub provider: String,
    /// The machine.
    pub machine: MachineId,
    /// The machine type.
    #[serde(rename = "type")]
    pub type_: String,
    /// The digest of what it was made from.
    pub template: String,
    /// The number of its order.
    pub serial: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineFailure {
    /// The Instance.
    pub name: String,
    /// Its zone.
    pub zone: String,
    /// Its machine, if it got one.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// What went wrong.
    pub reason: Reason,
    /// When.
    pub at: Time,
}
