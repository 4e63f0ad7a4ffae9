//! NodePolicy: settings for the hosts of some groups that a NodeGroup has no field for.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::adoption::{Mode, TakeOver};
use crate::deckhouse::node_group::{IntOrString, LabelSelector};
use crate::deckhouse::syntax::{GROUP_NAME_OR_ALL, key_rule};
use crate::repair::RepairPolicy;
use crate::status::ConditionsStatus;

pub(crate) const DURATION: &str = "^([0-9]+([.][0-9]+)?(ms|s|m|h))+$";
const AMOUNT: &str = "^([0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?|(100|[0-9]{1,2}([.][0-9]+)?)%)$";
const PACKAGE: &str = "^[A-Za-z0-9]([-A-Za-z0-9_.+]*[A-Za-z0-9+])?$";
const CRON_JOB: &str = "^[a-z0-9][-a-z0-9]*/[a-z0-9][-a-z0-9.]*$";
const SIGNALS: [&str; 9] = [
    "memory.available",
    "allocatableMemory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
];
const RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];

/// The settings, and where they apply.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "drover.dev", version = "v1alpha1", kind = "NodePolicy", category = "drover")]
#[kube(status = "ConditionsStatus", derive = "PartialEq")]
#[kube(doc = "Settings for the hosts of some groups. A policy that names a group beats one for '*', field by field.")]
#[kube(printcolumn(name = "NodeGroups", type_ = "string", json_path = ".spec.nodeGroups"))]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"))]
#[kube(printcolumn(
    name = "Effective",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Effective')].status"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.adopt) || (size(self.nodeGroups) == 1 && self.nodeGroups[0] != '*')",
    "message": "a node is adopted into one group: with adopt, name exactly one in nodeGroups"
}]))]
pub struct NodePolicySpec {
    /// The NodeGroups that it is for; '*' is all of them.
    #[schemars(length(min = 1, max = 256), inner(length(max = 42), regex(pattern = GROUP_NAME_OR_ALL)))]
    pub node_groups: Vec<String>,
    /// Active, the default, or Observe, in which drover starts no work on the groups and only reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Selects nodes that are in no group, now and later. They are only observed, unless this very policy says Active.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::deckhouse::syntax::label_selector")]
    pub adopt: Option<LabelSelector>,
    /// The built-in steps that also run on nodes that drover did not join. Each is off unless it is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub take_over: Option<TakeOver>,
    /// Settings of the kubelet, under its own names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<KubeletPolicy>,
    /// Settings of the operating system.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os: Option<SystemPolicy>,
    /// Which containerd is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub containerd: Option<ContainerdPolicy>,
    /// How NodeGroupConfigurations are run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scripts: Option<ScriptPolicy>,
    /// How many nodes may be out of service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetPolicy>,
    /// How pods are moved off a node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<DrainPolicy>,
    /// The pace of updates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutPolicy>,
    /// What must be clear before work starts on a node that is in service.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8))]
    pub checks: Option<Vec<Check>>,
    /// Jobs around each disruptive update and reboot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<Hooks>,
    /// When and how sick nodes are mended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<RepairPolicy>,
    /// When a group that autoscales gives machines back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_down: Option<ScaleDownPolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScaleDownPolicy {
    /// A node is underused while its pods ask for less than this percentage of both its CPU and its memory. The default
    /// is 60, and 0 keeps every node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 100))]
    pub below_percent: Option<u8>,
    /// How long it must be so, with room for its pods elsewhere. The default is 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    pub after: Option<String>,
    /// How long the group keeps all its nodes after it has grown. The default is 15m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    pub after_growth: Option<String>,
}

impl NodePolicySpec {
    /// The kubelet accepts thresholds for containerfs, and then uses those of nodefs or imagefs.
    pub fn fields_without_effect(&self) -> Vec<String> {
        let maps = self.kubelet.iter().flat_map(|kubelet| {
            [
                ("evictionHard", &kubelet.eviction_hard),
                ("evictionSoft", &kubelet.eviction_soft),
                ("evictionMinimumReclaim", &kubelet.eviction_minimum_reclaim),
            ]
        });
        let signals =
            maps.flat_map(|(field, map)| map.keys().map(move |signal| format!("spec.kubelet.{field}.{signal}")));
        signals.filter(|path| path.contains(".containerfs.")).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.evictionSoft) || (has(self.evictionSoftGracePeriod) && self.evictionSoft.all(it, it in self.evictionSoftGracePeriod))",
    "message": "the kubelet would not start: give each signal of evictionSoft an entry in evictionSoftGracePeriod"
}]))]
pub struct KubeletPolicy {
    /// By signal, the quantity or percentage below which pods are killed at once. Other signals keep the kubelet's
    /// defaults; 0% switches one off.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "amounts_by_signal")]
    pub eviction_hard: BTreeMap<String, Quantity>,
    /// By signal, the quantity or percentage below which pods are stopped after the grace period.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "amounts_by_signal")]
    pub eviction_soft: BTreeMap<String, Quantity>,
    /// By signal, how long a soft threshold must be crossed, such as 1m30s. Each soft threshold needs one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "durations_by_signal")]
    pub eviction_soft_grace_period: BTreeMap<String, String>,
    /// The most seconds that a pod gets to stop in a soft eviction. The default is 90.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 86_400))]
    pub eviction_max_pod_grace_period: Option<u32>,
    /// By signal, how far beyond its threshold an eviction goes on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "amounts_by_signal")]
    pub eviction_minimum_reclaim: BTreeMap<String, Quantity>,
    /// How long a pressure condition outlasts the pressure. The default is 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    pub eviction_pressure_transition_period: Option<String>,
    /// What is kept from pods for the system. Each resource replaces that of the NodeGroup's resourceReservation.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities_by_resource")]
    pub system_reserved: BTreeMap<String, Quantity>,
    /// What is kept from pods for the kubelet and the runtime.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities_by_resource")]
    pub kube_reserved: BTreeMap<String, Quantity>,
    /// How often the kubelet checks the node's status. The default is 10s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    pub node_status_update_frequency: Option<String>,
    /// How often it sends a status that has not changed. The default is 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    pub node_status_report_frequency: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SystemPolicy {
    /// Packages to install from the host's own sources. One that leaves the list stays installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), inner(length(max = 128), regex(pattern = PACKAGE)))]
    pub packages: Option<Vec<String>>,
    /// Kernel settings, such as vm.max_map_count: 262144. One that leaves the map keeps its value until a reboot.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "sysctls")]
    pub sysctls: BTreeMap<String, Quantity>,
    /// Kernel modules to load, now and at each boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), inner(length(max = 56), regex(pattern = "^[A-Za-z0-9][-A-Za-z0-9_]*$")))]
    pub modules: Option<Vec<String>>,
    /// Package and kernel updates, through the gate. Unset, hosts get none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updates: Option<PatchPolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PatchPolicy {
    /// The packages to upgrade. Unset, all but the runtime's and Kubernetes' own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(length(max = 128), regex(pattern = PACKAGE)))]
    pub packages: Option<Vec<String>>,
    /// The time between rounds, such as 168h; at least 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    pub every: Option<String>,
    /// Any text, such as a date. Each new value starts a round now.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub request: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// A Prometheus server, such as http://prometheus.monitoring:9090.
    #[schemars(length(max = 512), regex(pattern = r"^https?://[^\s@?#]+$"))]
    pub url: String,
    /// PromQL that returns no series while all is well.
    #[schemars(length(min = 1, max = 2000))]
    pub query: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hooks {
    /// A CronJob, as NAMESPACE/NAME, whose Job must complete before a node is disrupted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 116), regex(pattern = CRON_JOB))]
    pub before_drain: Option<String>,
    /// One whose Job must complete afterwards, also if the work failed or was cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 116), regex(pattern = CRON_JOB))]
    pub after_return: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContainerdPolicy {
    /// The package, such as containerd.io from Docker's repository. The default is containerd.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), regex(pattern = PACKAGE))]
    pub package: Option<String>,
    /// The start of the package's version, such as "1.7" or "2.1.4" (in quotes). Changing it is a disruption.
    /// Unset, a host keeps the version that it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), regex(pattern = "^[0-9][-A-Za-z0-9.+~:]*$"))]
    pub version: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScriptPolicy {
    /// How long one script may run before it is killed and has failed. The default is 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    pub timeout: Option<String>,
    /// How often scripts run again. The default is 4h, and 0s is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    pub rerun_every: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetPolicy {
    /// A number of nodes, or a percentage of the group. The default is the NodeGroup's update.maxConcurrent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("pattern" = "^[1-9][0-9]{0,5}%?$", "minimum" = 1, "maximum" = 100_000))]
    pub max_unavailable: Option<IntOrString>,
    /// A node label, such as topology.kubernetes.io/zone. All nodes that are out of service must share its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub one_at_a_time_by: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DrainPolicy {
    /// Have a Deployment's new pod Ready before its old one is evicted. The default is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surge: Option<bool>,
    /// After nodeDrainTimeoutSecond: Wait, the default, or Force, which deletes the pods whatever their budgets say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_timeout: Option<OnTimeout>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnTimeout {
    Wait,
    Force,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicy {
    /// How long an updated node must stay Ready before the next starts. The default is 0s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    pub soak: Option<String>,
    /// The time zone of the NodeGroup's windows, such as Europe/Berlin. The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}

fn amounts_by_signal(_: &mut SchemaGenerator) -> Schema {
    map_of(&SIGNALS, json!({"x-kubernetes-int-or-string": true, "pattern": AMOUNT, "maxLength": 20, "minimum": 0}))
}

fn durations_by_signal(_: &mut SchemaGenerator) -> Schema {
    map_of(&SIGNALS, json!({"type": "string", "pattern": DURATION, "maxLength": 32}))
}

fn quantities_by_resource(generator: &mut SchemaGenerator) -> Schema {
    map_of(&RESOURCES, crate::deckhouse::syntax::quantity(generator).into())
}

fn map_of(keys: &[&str], values: Value) -> Schema {
    let rule =
        key_rule(&format!("!(key in ['{}'])", keys.join("', '")), &format!("a key must be one of {}", keys.join(", ")));
    json_schema!({"type": "object", "maxProperties": 16, "additionalProperties": values, "x-kubernetes-validations": [rule]})
}

fn sysctls(_: &mut SchemaGenerator) -> Schema {
    let rule = key_rule("!key.matches('^[a-z0-9_]+([.][-A-Za-z0-9_]+)+$')", "a key must look like net.core.somaxconn");
    json_schema!({
        "type": "object",
        "maxProperties": 128,
        "additionalProperties": {"x-kubernetes-int-or-string": true, "pattern": "^[!-~]([ -~]*[!-~])?$", "maxLength": 255},
        "x-kubernetes-validations": [rule],
    })
}
