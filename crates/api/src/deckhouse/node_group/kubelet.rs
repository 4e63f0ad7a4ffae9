//! A group's settings for the kubelet.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::deckhouse::syntax::{ABSOLUTE_PATH, QUANTITY, quantity};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.topologyManager) || !self.topologyManager.enabled || !has(self.resourceReservation) \
        || self.resourceReservation.mode == 'Auto' \
        || (self.resourceReservation.mode == 'Static' && has(self.resourceReservation.static) && has(self.resourceReservation.static.cpu))",
    "message": "topologyManager needs reserved CPU: set resourceReservation.mode to Auto, or to Static with static.cpu"
}]))]
pub struct Kubelet {
    /// The most pods on one node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub max_pods: Option<u32>,
    /// The folder for the kubelet's state and the pods' volumes.
    #[schemars(length(max = 255), regex(pattern = ABSOLUTE_PATH))]
    pub root_dir: String,
    /// The size at which a container's log is rotated, such as 50Mi.
    #[schemars(length(max = 20), regex(pattern = QUANTITY))]
    pub container_log_max_size: String,
    /// How many log files a container keeps.
    #[schemars(range(min = 1, max = 20))]
    pub container_log_max_files: u32,
    /// What is kept from pods for the system. The default mode is Auto.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_reservation: Option<ResourceReservation>,
    /// Aligns a pod's CPUs and devices by NUMA node. Switching it on or off is a disruption.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_manager: Option<TopologyManager>,
    /// Whether pods may use swap. Unless they may, the host's swap is switched off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_swap: Option<MemorySwap>,
}

impl Default for Kubelet {
    fn default() -> Self {
        Self {
            max_pods: None,
            root_dir: "/var/lib/kubelet".into(),
            container_log_max_size: "50Mi".into(),
            container_log_max_files: 4,
            resource_reservation: None,
            topology_manager: None,
            memory_swap: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.mode != 'Static' || (has(self.static) && (has(self.static.cpu) || has(self.static.memory) || has(self.static.ephemeralStorage)))",
    "message": "mode Static needs static.cpu, static.memory or static.ephemeralStorage"
}]))]
pub struct ResourceReservation {
    /// Auto goes by the host's size, Static by the field static, and "Off" (in quotes) reserves nothing.
    #[serde(default)]
    pub mode: ReservationMode,
    /// The amounts for the mode Static.
    #[serde(rename = "static", skip_serializing_if = "Option::is_none")]
    pub static_: Option<StaticReservation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReservationMode {
    #[default]
    Auto,
    Off,
    Static,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaticReservation {
    /// Whole CPUs, or thousandths such as 500m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity", extend("pattern" = "^[0-9]+m?$"))]
    pub cpu: Option<Quantity>,
    /// Bytes, or a quantity such as 1Gi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity")]
    pub memory: Option<Quantity>,
    /// Bytes, or a quantity such as 10Gi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity")]
    pub ephemeral_storage: Option<Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TopologyManager {
    /// Whether it is on.
    pub enabled: bool,
    /// Whether each container is aligned, or each pod as a whole.
    pub scope: TopologyScope,
    /// How strict the alignment is.
    pub policy: TopologyPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TopologyScope {
    #[default]
    Container,
    Pod,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TopologyPolicy {
    #[default]
    None,
    BestEffort,
    Restricted,
    SingleNumaNode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.limitedSwap) == (has(self.swapBehavior) && self.swapBehavior == 'LimitedSwap')",
    "message": "set both swapBehavior LimitedSwap and limitedSwap, or neither"
}]))]
pub struct MemorySwap {
    /// LimitedSwap lets Burstable pods swap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub swap_behavior: Option<SwapBehavior>,
    /// The kernel's vm.swappiness.
    #[serde(default = "default_swappiness")]
    #[schemars(range(max = 100))]
    pub swappiness: u32,
    /// The swap file for LimitedSwap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limited_swap: Option<LimitedSwap>,
}

fn default_swappiness() -> u32 {
    60
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SwapBehavior {
    NoSwap,
    LimitedSwap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LimitedSwap {
    /// Its size in gigabytes, such as 2G.
    #[schemars(length(max = 10), regex(pattern = "^[0-9]+G$"))]
    pub size: String,
}
