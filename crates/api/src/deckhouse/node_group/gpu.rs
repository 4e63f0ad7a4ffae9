//! How a group's GPUs are shared.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gpu {
    /// Exclusive gives a pod whole GPUs, TimeSlicing has pods take turns, and MIG splits the hardware.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing: Option<GpuSharing>,
    /// Settings for TimeSlicing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_slicing: Option<TimeSlicing>,
    /// Settings for MIG.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mig: Option<Mig>,
    /// Exclusive has no settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclusive: Option<Exclusive>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GpuSharing {
    Exclusive,
    TimeSlicing,
    #[serde(rename = "MIG")]
    Mig,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TimeSlicing {
    /// How many pods share one GPU.
    #[schemars(range(min = 1, max = 100))]
    pub partition_count: u32,
}

impl Default for TimeSlicing {
    fn default() -> Self {
        Self { partition_count: 4 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Mig {
    /// The name of the partition layout.
    #[schemars(length(min = 1, max = 253))]
    pub parted_config: String,
}

impl Default for Mig {
    fn default() -> Self {
        Self { parted_config: "all-1g.5gb".into() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exclusive {}
