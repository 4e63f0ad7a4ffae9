//! Clouds: where they are, what is asked of them, and what they answer.

mod class;
mod instance;
mod provider;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::class::{Class, ClassStatus, ExternalInstanceClass, ExternalInstanceClassSpec, MachineSize};
pub use self::instance::{
    Instance, InstanceFailure, InstancePhase, InstanceSpec, InstanceStatus, MachineFailure, MachineLink, MachineOrder,
    PhaseStatus,
};
pub use self::provider::{Aws, CloudKind, CloudProvider, CloudProviderSpec, External, OpenStack};
use crate::repair::PowerState;
use crate::status::Reason;

/// Whose a machine is. A cloud keeps this in the machine's tags, from the moment that it exists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    /// The UID of the namespace kube-system.
    pub cluster: String,
    /// The Instance, whose name is never used again.
    pub instance: String,
    /// The number of the Gate's order for it.
    pub serial: i64,
}

impl Owner {
    pub const CLUSTER_TAG: &str = "drover-cluster";
    pub const INSTANCE_TAG: &str = "drover-instance";
    pub const SERIAL_TAG: &str = "drover-serial";
    /// A machine with one of these is another system's, whatever else it says.
    const OTHERS_TAGS: [&str; 4] =
        ["aws:autoscaling:groupName", "karpenter.sh/nodepool", "karpenter.sh/nodeclaim", "eks:nodegroup-name"];

    pub fn tags(&self) -> BTreeMap<String, String> {
        let values = [self.cluster.clone(), self.instance.clone(), self.serial.to_string()];
        [Self::CLUSTER_TAG, Self::INSTANCE_TAG, Self::SERIAL_TAG].map(String::from).into_iter().zip(values).collect()
    }

    /// `None` for a machine that drover did not make, or that another system has taken over.
    pub fn from_tags(tags: &BTreeMap<String, String>) -> Option<Self> {
        let get = |key| tags.get(key).filter(|_| Self::OTHERS_TAGS.iter().all(|other| !tags.contains_key(*other)));
        Some(Self {
            cluster: get(Self::CLUSTER_TAG)?.clone(),
            instance: get(Self::INSTANCE_TAG)?.clone(),
            serial: get(Self::SERIAL_TAG)?.parse().ok()?,
        })
    }
}

/// A machine that exists, as its cloud describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct CloudMachine {
    pub id: MachineId,
    pub owner: Option<Owner>,
    /// [`PowerState::Changing`] also while it is being built or deleted.
    pub power: PowerState,
    /// The cloud has given up building it, and says why. It still has to be deleted.
    pub fault: Option<CloudError>,
    /// Its IPs and DNS names, public ones too: what a cloud-controller-manager writes on its Node.
    pub aliases: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MachineId {
    /// The cloud's own ID, which is never used again.
    pub id: String,
    /// The same, as a cloud-controller-manager writes it on a Node.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// Its zone. Empty while the cloud has not chosen.
    #[serde(default)]
    pub zone: String,
}

/// Named for what the caller must do. Each holds the cloud's words, and the cure if one is known.
#[derive(Clone, Debug, PartialEq)]
pub enum CloudError {
    /// Nothing was made, for want of capacity or quota: try elsewhere.
    NoCapacity(String),
    /// Nothing was done: try again later.
    Throttled(String),
    /// Nothing was done: a person must mend the credentials, or their rights.
    Denied(String),
    /// Nothing was done: a person must mend the class or the provider.
    Invalid(String),
    /// The machine no longer exists. For one that is new, the cloud may only be late.
    Gone,
    /// It may or may not have been done, and may yet be.
    Unsure(String),
    /// The cloud is not at fault, since the request never went out: try again later.
    NotAsked(Reason),
}

impl CloudError {
    /// The codes of those by which a cloud says at once that it will not.
    pub const REFUSALS: [&str; 3] = ["NoCapacity", "CloudDenies", "CloudRefuses"];

    pub fn reason(&self) -> Reason {
        match self {
            Self::NoCapacity(words) => Reason::new("NoCapacity", words),
            Self::Throttled(words) => Reason::new("CloudThrottles", words),
            Self::Denied(words) => Reason::new("CloudDenies", words),
            Self::Invalid(words) => Reason::new("CloudRefuses", words),
            Self::Gone => Reason::new("MachineGone", "the cloud no longer has the machine"),
            Self::Unsure(words) => Reason::new("CloudUnreachable", words),
            Self::NotAsked(reason) => reason.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_that_another_system_has_tagged_is_not_ours() {
        let owner = Owner { cluster: "c".into(), instance: "i".into(), serial: 7 };
        let mut tags = owner.tags();
        assert_eq!(Owner::from_tags(&tags), Some(owner));
        tags.insert("aws:autoscaling:groupName".into(), "workers".into());
        assert_eq!([Owner::from_tags(&tags), Owner::from_tags(&BTreeMap::new())], [None, None]);
    }
}
