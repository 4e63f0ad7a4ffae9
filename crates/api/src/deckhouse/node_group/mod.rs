//! NodeGroup: nodes that are configured, updated and counted alike.

mod cloud;
mod disruption;
mod gpu;
mod kubelet;
mod runtime;
mod status;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

pub use cloud::*;
pub use disruption::*;
pub use gpu::*;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
pub use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use kube::core::{Selector, SelectorExt};
pub use kubelet::*;
pub use runtime::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use status::*;
pub use template::*;

use super::syntax;

/// What the group's nodes are, and how they are kept.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "deckhouse.io", version = "v1", kind = "NodeGroup", shortname = "ng", category = "drover")]
#[kube(status = "NodeGroupStatus", derive = "PartialEq")]
#[kube(
    doc = "Nodes that are configured, updated and counted alike. Its members carry its name in the label node.deckhouse.io/group."
)]
#[kube(validation = Rule::new("size(self.metadata.name) <= 42 && !self.metadata.name.contains('.')")
    .message("metadata.name must have at most 42 characters and no dot"))]
#[kube(printcolumn(name = "Type", type_ = "string", json_path = ".spec.nodeType"))]
#[kube(printcolumn(name = "Ready", type_ = "integer", json_path = ".status.ready"))]
#[kube(printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.nodes"))]
#[kube(printcolumn(name = "UpToDate", type_ = "integer", json_path = ".status.upToDate"))]
#[kube(printcolumn(name = "Instances", type_ = "integer", json_path = ".status.instances"))]
#[kube(printcolumn(name = "Desired", type_ = "integer", json_path = ".status.desired"))]
#[kube(printcolumn(name = "Min", type_ = "integer", json_path = ".status.min"))]
#[kube(printcolumn(name = "Max", type_ = "integer", json_path = ".status.max"))]
#[kube(printcolumn(name = "Standby", type_ = "integer", json_path = ".status.standby"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.conditionSummary.statusMessage"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.kubernetesVersion", priority = 1))]
#[kube(printcolumn(name = "Revision", type_ = "string", json_path = ".status.targetRevision", priority = 1))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.nodeType != 'CloudEphemeral' || has(self.cloudInstances)",
        "message": "nodeType CloudEphemeral needs cloudInstances"
    },
    {
        "rule": "!has(self.cloudInstances) || self.nodeType in ['CloudEphemeral', 'CloudPermanent'] || has(self.staticInstances)",
        "message": "remove cloudInstances: a Static or CloudStatic group creates machines only beside staticInstances"
    },
    {
        "rule": "!has(self.staticInstances) || self.nodeType in ['Static', 'CloudStatic']",
        "message": "staticInstances needs nodeType Static or CloudStatic"
    },
    {
        "rule": "!has(self.disruptions) || self.disruptions.approvalMode != 'RollingUpdate' || self.nodeType == 'CloudEphemeral'",
        "message": "disruptions.approvalMode RollingUpdate needs nodeType CloudEphemeral"
    }
]))]
pub struct NodeGroupSpec {
    /// Where the nodes come from: hosts that exist already (Static, or CloudStatic in a cloud), or machines made in a
    /// cloud (CloudEphemeral come and go, CloudPermanent stay). It cannot change.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "nodeType cannot change; create another NodeGroup"}
    ]))]
    pub node_type: NodeType,
    /// How long a drain may take, in seconds, before it is reported as stuck. A drain that timed out is not a drain.
    #[serde(default = "default_drain_timeout_seconds")]
    #[schemars(range(min = 0, max = 31_536_000))]
    pub node_drain_timeout_second: i64,
    /// Labels, annotations and taints for every member. What leaves the template leaves the nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_template: Option<NodeTemplate>,
    /// Which StaticInstances join the group over SSH, and how many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub static_instances: Option<StaticInstances>,
    /// The machines to create in a cloud. Beside staticInstances, they are what the group grows by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud_instances: Option<CloudInstances>,
    /// The kubelet version: "1.34.3", "1.34" (in quotes), or Automatic to follow the API server.
    /// Unset, the FleetConfig decides. A minor release that the API server has not reached yet waits for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^(Automatic|v?1\.[0-9]{1,3}(\.[0-9]{1,3})?)$"))]
    pub kubernetes_version: Option<String>,
    /// The container runtime.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cri: Option<Cri>,
    /// The kubelet's settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<Kubelet>,
    /// How many nodes may be out of service at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update: Option<Update>,
    /// Who approves updates that disturb pods, and when.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruptions: Option<Disruptions>,
    /// Removes nodes at random, to prove that workloads survive it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chaos: Option<Chaos>,
    /// Stops a node that has lost the API server. Stored, but without effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fencing: Option<Fencing>,
    /// Deprecated, and without effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operating_system: Option<OperatingSystem>,
    /// How pods share GPUs. Stored, but without effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Gpu>,
}

fn default_drain_timeout_seconds() -> i64 {
    600
}

impl Default for NodeGroupSpec {
    fn default() -> Self {
        Self {
            node_type: NodeType::Static,
            node_drain_timeout_second: default_drain_timeout_seconds(),
            node_template: None,
            static_instances: None,
            cloud_instances: None,
            kubernetes_version: None,
            cri: None,
            kubelet: None,
            update: None,
            disruptions: None,
            chaos: None,
            fencing: None,
            operating_system: None,
            gpu: None,
        }
    }
}

/// A number or a percentage, as a limit among `nodes`. Never zero, or no work could ever start.
pub fn share_of(declared: &IntOrString, nodes: usize) -> usize {
    let limit = match declared {
        IntOrString::Int(count) => usize::try_from(*count).ok(),
        IntOrString::String(text) => match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().map(|percent: usize| nodes.saturating_mul(percent) / 100),
            None => text.parse().ok(),
        },
    };
    limit.unwrap_or(1).max(1)
}

impl NodeGroupSpec {
    /// How many of a group of `nodes` may be out of service at once.
    pub fn max_concurrent(&self, nodes: usize) -> usize {
        self.update.as_ref().map_or(1, |update| share_of(&update.max_concurrent, nodes))
    }

    /// The fields that ask for something that drover does not do.
    pub fn fields_without_effect(&self) -> Vec<&'static str> {
        let deletes = self.chaos.as_ref().is_some_and(|chaos| chaos.mode == ChaosMode::DrainAndDelete);
        let own = [
            ("spec.chaos", deletes && self.cloud_instances.is_none()),
            ("spec.fencing", self.fencing.is_some()),
            (
                "spec.operatingSystem.manageKernel",
                self.operating_system.as_ref().is_some_and(|system| system.manage_kernel == Some(true)),
            ),
            ("spec.gpu", self.gpu.is_some()),
        ];
        own.into_iter()
            .chain(self.cri.iter().flat_map(Cri::unmet_requests))
            .chain(self.cloud_instances.iter().flat_map(CloudInstances::unmet_requests))
            .filter_map(|(path, is_asked_for)| is_asked_for.then_some(path))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodeType {
    CloudEphemeral,
    CloudPermanent,
    CloudStatic,
    Static,
}

impl fmt::Display for NodeType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(oldSelf.labelSelector) || (has(self.labelSelector) && self.labelSelector == oldSelf.labelSelector)",
    "message": "labelSelector cannot change once it is set; create another NodeGroup"
}]))]
pub struct StaticInstances {
    /// How many hosts the group takes. Lowering it drains, cleans and frees hosts.
    #[serde(default)]
    #[schemars(range(max = 100_000))]
    pub count: u32,
    /// The StaticInstances that the group may take. Unset, it may take any. It cannot change once it is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "syntax::label_selector")]
    pub label_selector: Option<LabelSelector>,
}

impl StaticInstances {
    /// Whether the group may take a StaticInstance with these labels. A malformed selector selects nothing.
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        self.label_selector
            .as_ref()
            .is_none_or(|selector| Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperatingSystem {
    /// Deprecated. drover never changes the kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manage_kernel: Option<bool>,
}
