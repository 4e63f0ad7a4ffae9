//! JoinRequest: how a host that runs the manual script asks for a name and a credential.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::remote::Facts;
use crate::status::{Reason, Time};

/// What the host asks for.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "drover.dev", version = "v1alpha1", kind = "JoinRequest", category = "drover")]
#[kube(status = "JoinRequestStatus", derive = "PartialEq")]
#[kube(
    doc = "A host's request to join a group, made by the manual script or the agent's installer. It is removed within minutes."
)]
#[kube(printcolumn(name = "Node", type_ = "string", json_path = ".spec.facts.nodeName"))]
#[kube(printcolumn(name = "Group", type_ = "string", json_path = ".spec.group"))]
#[kube(printcolumn(name = "Refusal", type_ = "string", json_path = ".status.refusal.code"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.group) || !has(self.instance)", "message": "a request for an Instance must name its group"}
]))]
pub struct JoinRequestSpec {
    /// The NodeGroup. Admission ties it to the script's token. Only the installer's pod on an adopted node leaves it out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = 63))]
    pub group: String,
    /// The host's X25519 public key, in hex. A taken name is granted only to the key that took it.
    #[schemars(regex(pattern = "^[0-9a-f]{64}$"))]
    pub public_key: String,
    /// The Instance, for a machine that drover made. Admission ties it to the token in the machine's user data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub instance: Option<String>,
    /// What the host says of itself.
    pub facts: Facts,
}

/// The controller's answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JoinRequestStatus {
    /// Set if the host may join.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
    /// Set if it may not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Reason>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// The join ID on the host's Host.
    #[serde(rename = "joinID")]
    pub join_id: String,
    /// A short-lived token in a NaCl sealed box for the host's key, in hex. It ends when this request is deleted.
    pub sealed_token: String,
    /// When the credentials that the host had reported by then expire. A later report means that the token was used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Time>,
}
