//! Host: what the controller wants of one agent, and what that agent reports.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::{Reason, Time};

/// What the controller wants of the host.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "drover.dev", version = "v1alpha1", kind = "Host", category = "drover")]
#[kube(status = "HostStatus", derive = "PartialEq")]
#[kube(
    doc = "A machine that runs drover's agent, named after its Node. The controller writes the spec, the agent the status."
)]
#[kube(printcolumn(name = "Group", type_ = "string", json_path = ".spec.group"))]
#[kube(printcolumn(name = "Wanted", type_ = "string", json_path = ".spec.revision"))]
#[kube(printcolumn(name = "Applied", type_ = "string", json_path = ".status.appliedRevision"))]
#[kube(printcolumn(name = "Step", type_ = "string", json_path = ".status.step"))]
#[kube(printcolumn(name = "Failure", type_ = "string", json_path = ".status.failure.code"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct HostSpec {
    /// The NodeGroup.
    pub group: String,
    /// Which machine this is.
    pub identity: Identity,
    /// The bundle to apply. Unset, the agent changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Tells the agent to clean its host and remove itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clean: Option<Command>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// Names this one stay of the machine in the cluster. Work that names another is refused, so it is harmless when late.
    #[serde(rename = "joinID")]
    pub join_id: String,
    /// The machine's /etc/machine-id.
    #[serde(rename = "machineID")]
    pub machine_id: String,
    /// The node's IP addresses. Its serving certificate may name no others.
    pub addresses: Vec<String>,
    /// The provider ID with which the kubelet registers.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// For a host joined by script: its X25519 public key, in hex, to which its tokens are sealed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
    /// The node joined by other means and keeps its own kubelet and runtime configuration.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_kubelet: bool,
    /// How the machine is reached by SSH, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<InstanceLink>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceLink {
    /// The StaticInstance.
    pub name: String,
    /// Its address.
    pub address: String,
    /// Its pinned SSH host key, which so outlives the StaticInstance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    /// The Operation that gave the command.
    pub operation: String,
}

/// What the agent reports. It writes when something changes, never on a timer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostStatus {
    /// The last bundle that was applied in full.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub applied_revision: Option<String>,
    /// The step that is running, or that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 300))]
    pub step: Option<String>,
    /// Why the last attempt failed. It stays until one succeeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Reason>,
    /// The exit code of the program that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The agent's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials: Option<Credentials>,
    /// The host has been cleaned, and its agent is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cleaned: bool,
    /// The agent's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub agent_version: Option<String>,
    /// Changes with every boot.
    #[serde(rename = "bootID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub boot_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// The UID of the ServiceAccount that the token is for.
    #[serde(rename = "accountUID")]
    #[schemars(length(max = 63))]
    pub account_uid: String,
    /// When the token ends, unless the agent renews it.
    // A host writes this, and a time that the API server admits but drover cannot read would hide its Host.
    #[schemars(regex(pattern = "^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]Z$"))]
    pub expires_at: Time,
}
