//! The orders that replace a host's agent with another, and that remove it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::Reason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UpgradeOrder {
    /// The agent tries each ID once.
    pub id: String,
    /// The digest of a program that `drover install` has stored.
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentProgram {
    /// amd64 or arm64.
    #[schemars(length(max = 16))]
    pub architecture: String,
    /// The digest of the program that is installed. One on trial reports that of the one before it.
    #[schemars(length(max = 64))]
    pub sha256: String,
    /// The last upgrade that was tried and given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<Box<RefusedUpgrade>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RefusedUpgrade {
    /// The order's ID.
    #[schemars(length(max = 63))]
    pub id: String,
    /// What went wrong.
    pub reason: Reason,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HandBackOrder {
    /// The agent tries each ID once.
    pub id: String,
    /// The URL at which the kubelet is to reach the API server from now on. Unset, the one that the cluster publishes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_endpoint: Option<String>,
    /// The kubelet signs its own serving certificate from now on, and so needs nobody to approve its renewal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub self_signed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HandBackAnswer {
    /// The order's ID.
    #[schemars(length(max = 63))]
    pub id: String,
    /// Why the agent stays. Unset, it is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Reason>,
    /// The accounts that drover made, and that stay.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4096), inner(length(max = 32)))]
    pub users: Vec<String>,
    /// What else the host's owner should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 1000)))]
    pub notes: Vec<String>,
}
