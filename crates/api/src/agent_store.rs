//! How `drover install` stores the agent in the cluster: gzipped, in ConfigMaps named by digest.
//!
//! ConfigMap [`INDEX`] has one key per architecture, each an [`AgentBuild`] as JSON. It is written last,
//! so every chunk that it names exists. All live in [`crate::names::HOSTS_NAMESPACE`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const INDEX: &str = "agent";
/// The key of a chunk's bytes in its ConfigMap's `binaryData`.
pub const CHUNK_KEY: &str = "chunk";
/// A ConfigMap holds at most 1 MiB.
pub const CHUNK_BYTES: usize = 900 * 1024;

/// Builds by architecture: `amd64`, `arm64`.
pub type AgentIndex = BTreeMap<String, AgentBuild>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentBuild {
    /// Of the program, not of its gzipped form.
    pub sha256: String,
    /// Of the program.
    pub size: u64,
    /// The ConfigMaps whose bytes, joined in this order, are the gzipped program.
    pub chunks: Vec<String>,
}

/// Reads the `data` of ConfigMap [`INDEX`], leaving out entries that it cannot read.
pub fn read_index(data: &BTreeMap<String, String>) -> AgentIndex {
    data.iter()
        .filter_map(|(architecture, json)| Some((architecture.clone(), serde_json::from_str(json).ok()?)))
        .collect()
}
