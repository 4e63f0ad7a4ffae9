//! What the controller reports of a group.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cloud::MachineFailure;
use crate::status::{Condition, Reason, Time};

/// How the group stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeGroupStatus {
    /// Members that are Ready.
    pub ready: u32,
    /// Members, and the nodes that the group only observes.
    pub nodes: u32,
    /// Members that run the target revision.
    pub up_to_date: u32,
    /// Hosts and machines that the group holds, whether or not they are nodes yet.
    pub instances: u32,
    /// How many it should hold.
    pub desired: u32,
    /// The fewest that it may hold.
    pub min: u32,
    /// The most that it may hold.
    pub max: u32,
    /// Spare nodes that are ready.
    pub standby: u32,
    /// What is wrong with the group, if anything is.
    pub error: String,
    /// The latest machines that did not become nodes, the newest last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub last_machine_failures: Vec<MachineFailure>,
    /// The kubelet version of the target revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// That version in full. A bare minor release keeps this patch release once the API server has moved on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubelet_version: Option<String>,
    /// Why it was chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version_reason: Option<String>,
    /// The latest bundle that all members have run well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good_revision: Option<String>,
    /// Why no more members are given the target revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    /// Set once a member has found that the target revision disturbs pods. The others then do not try without leave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Halt>,
    /// Members that lack the current round of patching, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unpatched: Option<u32>,
    /// The bundle that the members should run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_revision: Option<String>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The conditions in one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition_summary: Option<ConditionSummary>,
    /// The aspects of the group's state, each with its cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConditionSummary {
    /// True or False.
    pub ready: String,
    /// What is wrong, if anything is.
    pub status_message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Halt {
    /// The revision that is held back. Another target ends the halt.
    pub revision: String,
    /// The annotation drover.dev/retry at the time. Another value ends the halt.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub retry: String,
    /// The first node that did not finish.
    pub node: String,
    /// What its agent said.
    pub reason: Reason,
    /// For a revision that had run well before: when the next rerun tries it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// The round of patching that failed. Another round, or none, ends the halt.
    #[serde(rename = "patchRound", skip_serializing_if = "Option::is_none")]
    pub patch_round: Option<String>,
}
