//! The steps of a bundle, and the actions that they are made of.

use super::{Reservation, Text, User};
use crate::secret::Secret;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Step {
    pub weight: i32,
    pub name: String,
    /// Hosts of another family skip the step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<OsFamily>,
    /// Unset, see [`Step::hosts`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Hosts>,
    pub actions: Vec<Action>,
    /// What must follow when a file of this step is written, or later taken away.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<Trigger>,
}

impl Step {
    /// Such as `031_install-containerd`.
    pub fn label(&self) -> String {
        format!("{:03}_{}", self.weight, self.name)
    }

    /// What users declare is for every host. A built-in step reaches an adopted one only where it says so.
    pub fn hosts(&self) -> Hosts {
        let is_declared = matches!(self.actions[..], [Action::Script { .. } | Action::Users(_)]);
        self.hosts.unwrap_or(if is_declared { Hosts::All } else { Hosts::Joined })
    }
}

/// Hosts, by how they became nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hosts {
    All,
    Joined,
    Adopted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OsFamily {
    Debian,
    RedHat,
}

/// A state to bring about. Each does nothing where that state holds already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Action {
    File {
        path: String,
        mode: u32,
        content: Text,
    },
    /// Fails if someone else's TOML file is at `path` and gives one of these dotted keys another value.
    Replaceable {
        path: String,
        expected: BTreeMap<String, String>,
    },
    Directory {
        path: String,
    },
    /// A file that a [`Trigger::Run`] makes and would not take away again.
    Byproduct {
        path: String,
    },
    /// Those that are missing, in one run of the package manager.
    Packages(Vec<Package>),
    /// Stopped, and kept from starting.
    Masked {
        unit: String,
    },
    /// All swap is off, but for a file of drover's of this size, unless that is zero.
    Swap {
        bytes: u64,
    },
    /// containerd's configuration: this TOML, with the host's drop-ins merged over it.
    Containerd {
        base: Secret,
    },
    /// The accounts, as far as the Host still grants them.
    Users(Vec<User>),
    /// Fails, before anything is changed, on a host where pods would have nothing left.
    Room {
        reservation: Reservation,
        root_dir: String,
    },
    /// Bash, run at every full run. `systems` are Deckhouse's bundle names; none means all.
    Script {
        content: Secret,
        systems: Vec<String>,
        limit_seconds: u64,
    },
    /// A program. `sha256` is by architecture; without an entry, the digest is read from the URL plus `.sha256`.
    Download {
        path: String,
        url: Text,
        sha256: BTreeMap<String, String>,
    },
    /// Loaded now. A file makes it last.
    Module {
        name: String,
    },
    /// Set now. A file makes it last.
    Sysctl {
        key: String,
        value: String,
        /// A kernel that lacks it is no fault.
        is_optional: bool,
    },
    /// The cluster's CA and the kubeconfigs, from what the agent knows. Tells clean-up where pods will be.
    KubeletAccess(KubeletLayout),
    /// Has the unit of a kubelet that someone else set up run another program, or with more flags.
    KubeletCommand {
        program: Option<String>,
        /// A folder of settings that are laid over the kubelet's own.
        settings: Option<String>,
        /// It gets a copy of its kubeconfig that leads to the balancer.
        is_balanced: bool,
    },
    /// Enabled and running, and restarted if a [`Trigger::Restart`] is due.
    Service {
        unit: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Package {
    pub name: String,
    /// A host that has this program needs no package, wherever it came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// How its version must begin. Replacing another version is a disruption.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Kept out of upgrades.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_held: bool,
    /// A service that installing it would start, and must not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwanted_unit: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KubeletLayout {
    pub root_dir: String,
    pub cri_socket: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trigger {
    /// At this unit's [`Action::Service`], or else at the end of the run if it is running.
    Restart(String),
    /// This program, without arguments: before the next package or script, or else after the run.
    Run(String),
}
