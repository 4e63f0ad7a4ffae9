//! What an agent reports.

use super::HOST_TIME;
use crate::agent_life::{AgentProgram, HandBackAnswer};
use crate::repair::{RescueAnswer, ServiceRestart};
use crate::restore::Ahead;
use crate::status::{Reason, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What the agent reports. It writes when something changes, never on a timer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostStatus {
    /// The last bundle that was applied in full.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub applied_revision: Option<String>,
    /// A later bundle that was begun and not finished. The host then matches neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub partial_revision: Option<String>,
    /// The answer to the latest Update or Rerun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunAnswer>,
    /// Services whose files have changed, and that wait for the gate to be restarted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 255)))]
    pub pending_restarts: Vec<String>,
    /// What the host lacks, and cannot be given without disturbing pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_disruption: Option<Reason>,
    /// What was last found changed by someone else, and was undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<Box<Drift>>,
    /// A digest of the spec's grants, once all other access is gone.
    #[serde(rename = "grantsID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub grants_id: Option<String>,
    /// By NodeUser, why its account is not as declared.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16, "additionalProperties" = {"type": "string", "maxLength": 1000}))]
    pub user_errors: BTreeMap<String, String>,
    /// What /var/lib/node_labels holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_labels: Option<LocalLabels>,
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
    /// Which build of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentProgram>,
    /// The answer to the spec's handBack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hand_back: Option<Box<HandBackAnswer>>,
    /// The last round of patching that the host has had.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub patch_round: Option<String>,
    /// The release of the running kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65))]
    pub kernel: Option<String>,
    /// The serial number in the machine's firmware.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub serial: Option<String>,
    /// The answer to the spec's rescue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rescue: Option<Box<RescueAnswer>>,
    /// What is wrong with the disk that the node writes to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    pub disk_failure: Option<String>,
    /// The last time that the agent restarted a dead or hung service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_restart: Option<Box<ServiceRestart>>,
    /// Changes with every boot.
    #[serde(rename = "bootID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub boot_id: Option<String>,
    /// The Host's generation when this status last changed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub observed_generation: i64,
    /// The agent has seen a later Host than this, so etcd was restored. It takes no orders and no new grants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ahead: Option<Box<Ahead>>,
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// The UID of the ServiceAccount that the token is for.
    #[serde(rename = "accountUID")]
    #[schemars(length(max = 63))]
    pub account_uid: String,
    /// When the token ends, unless the agent renews it.
    #[schemars(regex(pattern = HOST_TIME))]
    pub expires_at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunAnswer {
    /// The order's ID.
    #[schemars(length(max = 63))]
    pub id: String,
    /// Why the run did not reach its end. Unset, it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Reason>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    /// When, by the host's clock.
    #[schemars(regex(pattern = HOST_TIME))]
    pub found_at: Time,
    /// What the agent did about it.
    #[schemars(length(max = 16), inner(length(max = 1000)))]
    pub changes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LocalLabels {
    /// The labels that the host asks for. The controller checks them again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 128, "additionalProperties" = {"type": "string", "maxLength": 63}))]
    pub labels: BTreeMap<String, String>,
    /// The lines that were left out, each with its file and the cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 1000)))]
    pub refused: Vec<String>,
}
