//! Host: what the controller wants of one agent, and what that agent reports.
//!
//! The controller holds one for each node, so what is seldom set is boxed.

mod status;

use std::sync::Arc;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::status::{Credentials, Drift, HostStatus, LocalLabels, RunAnswer};
use crate::agent_life::{HandBackOrder, UpgradeOrder};
use crate::repair::{GivenUp, RescueOrder};
use crate::status::Time;

/// A host writes these times, and one that the API server admits but drover cannot read would hide its Host.
pub(crate) const HOST_TIME: &str = "^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]Z$";
/// The code of a run that ended because going on would disturb pods.
pub const DISRUPTION_REQUIRED: &str = "DisruptionRequired";
/// The code of a run whose script asked for a reboot again, after the one that it got.
pub const REBOOT_LOOP: &str = "RebootLoop";
/// The most entries in a list of the status.
pub const MOST_NOTES: usize = 16;

/// What the controller wants of the host.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "drover.dev", version = "v1alpha1", kind = "Host", category = "drover")]
#[kube(status = "HostStatus", derive = "PartialEq")]
#[kube(
    doc = "A machine that runs drover's agent, named after its Node. The controller writes the spec, the agent the status."
)]
#[kube(printcolumn(name = "Group", type_ = "string", json_path = ".spec.group"))]
#[kube(printcolumn(name = "Wanted", type_ = "string", json_path = ".spec.revision"))]
#[kube(printcolumn(name = "Applied", type_ = "string", json_path = ".status.appliedRevision"))]
#[kube(printcolumn(name = "Step", type_ = "string", json_path = ".status.step"))]
#[kube(printcolumn(name = "Failure", type_ = "string", json_path = ".status.failure.code"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct HostSpec {
    /// The NodeGroup.
    pub group: String,
    /// Which machine this is.
    pub identity: Identity,
    /// The bundle that the host should have. Only a run applies it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Tells the agent to clean its host and remove itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clean: Option<Command>,
    /// The host is being cleaned over SSH. A join that lands late is refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaving: bool,
    /// The latest order to run the steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunOrder>,
    /// When it was last disrupted for a revision that it already had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disrupted_at: Option<Time>,
    /// Where the host's balancer sends requests. Unset, it keeps what it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_servers: Option<Arc<ApiServers>>,
    /// A digest of each account, key, password and right that users may have here. The agent takes all others away
    /// at once, whatever its bundle says. Unset, it goes by the last list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grants: Option<Arc<Vec<String>>>,
    /// How long the kubelet or containerd may hang before the agent restarts it. Unset, it restarts neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_after_seconds: Option<i64>,
    /// What a repair asks of the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rescue: Option<Box<RescueOrder>>,
    /// Repair has given the node up, so it does not count towards its group's size until it is well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given_up: Option<GivenUp>,
    /// Tells the agent to replace itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Box<UpgradeOrder>>,
    /// `drover uninstall` tells the agent to leave the node able to run alone, and to remove itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hand_back: Option<Box<HandBackOrder>>,
    /// The ID of the status's `ahead`, once `drover resume` has covered it. The agent then follows this spec again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed: Option<Box<str>>,
}

impl Host {
    pub fn refuses_joins(&self) -> bool {
        self.spec.leaving || self.spec.clean.is_some() || self.status.as_ref().is_some_and(|status| status.cleaned)
    }
}

impl HostSpec {
    /// Asks nothing of the host.
    pub fn new(group: &str, identity: Identity) -> Self {
        Self {
            group: group.into(),
            identity,
            revision: None,
            clean: None,
            leaving: false,
            run: None,
            disrupted_at: None,
            api_servers: None,
            grants: None,
            restart_after_seconds: None,
            rescue: None,
            given_up: None,
            upgrade: None,
            hand_back: None,
            resumed: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunOrder {
    /// The agent answers each ID once.
    pub id: String,
    /// Join applies the revision, and tries until it succeeds. Update tries once, and may restart services. Rerun
    /// repeats what the host has, and restarts nothing. Reboot is answered from the next boot.
    pub kind: RunKind,
    /// For an Update or a Reboot, the Operation that holds its slot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    /// When it was given.
    pub ordered_at: Time,
    /// The group's annotation drover.dev/retry at that time. A failure halts the group only until that changes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub retry: String,
    /// Whether an Update may disturb pods, and reboot the host.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_disrupt: bool,
    /// For a Reboot, the boot that is to end. In any other, the order is already met.
    #[serde(rename = "bootID", skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
    /// For an Update: packages to upgrade before the steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Box<PatchOrder>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PatchOrder {
    /// Names this round of patching.
    pub round: String,
    /// None means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
}

impl RunOrder {
    /// One that no Operation gives.
    pub fn new(id: String, kind: RunKind, ordered_at: Time, retry: &str) -> Self {
        Self {
            id,
            kind,
            operation: None,
            ordered_at,
            retry: retry.into(),
            may_disrupt: false,
            boot_id: None,
            patch: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RunKind {
    Join,
    Update,
    Rerun,
    Reboot,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiServers {
    /// URLs that share the requests.
    pub endpoints: Vec<String>,
    /// URLs for when none of those answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<String>,
    /// A name that is in the certificate of each.
    pub server_name: String,
}

impl ApiServers {
    /// Every API server's certificate has it, for the sake of pods.
    pub const SERVICE_NAME: &str = "kubernetes.default.svc";

    /// Behind endpoints of one name there may be a balancer whose certificate has only that.
    pub fn at(api: &crate::settings::ApiAccess) -> Self {
        let first = api.hosts().next().filter(|first| api.hosts().all(|other| other == *first));
        let name = first.filter(|name| name.parse::<std::net::IpAddr>().is_err());
        Self {
            endpoints: api.endpoints.clone(),
            fallbacks: vec![],
            server_name: name.unwrap_or(Self::SERVICE_NAME).into(),
        }
    }

    /// The API servers themselves, with `api` to fall back on where hosts have no route to them.
    pub fn behind(api: &crate::settings::ApiAccess, servers: &[String]) -> Self {
        let mut endpoints = servers.to_vec();
        endpoints.sort();
        let fallbacks = api.endpoints.iter().filter(|url| !servers.contains(url)).cloned().collect();
        Self { endpoints, fallbacks, server_name: Self::SERVICE_NAME.into() }
    }
}

impl Host {
    /// The order in the spec, with the agent's answer if it has given one.
    pub fn order(&self) -> Option<(&RunOrder, Option<&RunAnswer>)> {
        let order = self.spec.run.as_ref()?;
        Some((order, self.status.as_ref().and_then(|it| it.run.as_ref()).filter(|answer| answer.id == order.id)))
    }

    /// Whether the agent is yet to finish an order that came through the gate.
    pub fn is_at_work(&self) -> bool {
        matches!(self.order(), Some((order, None)) if order.operation.is_some())
    }

    /// Whether the agent is yet to finish an order of this Operation.
    pub fn is_at_work_for(&self, operation: &str) -> bool {
        matches!(self.order(), Some((order, None)) if order.operation.as_deref() == Some(operation))
    }

    pub fn is_given_up(&self) -> bool {
        self.spec.given_up.as_ref().is_some_and(|mark| !mark.returned)
    }

    /// Whether the agent has taken away all access that the spec no longer grants.
    pub fn has_confirmed_grants(&self) -> bool {
        let confirmed = self.status.as_ref().and_then(|status| status.grants_id.as_ref());
        self.spec.grants.as_ref().is_none_or(|grants| confirmed == Some(&crate::bundle::grants_id(grants)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// Names this one stay of the machine in the cluster. Work that names another is refused, so it is harmless when late.
    #[serde(rename = "joinID")]
    pub join_id: String,
    /// The machine's /etc/machine-id.
    #[serde(rename = "machineID")]
    pub machine_id: String,
    /// The node's IP addresses. Its serving certificate may name no others.
    pub addresses: Vec<String>,
    /// The provider ID with which the kubelet registers.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// For a host joined by script: its X25519 public key, in hex, to which its tokens are sealed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
    /// The node joined by other means, so it gets only the built-in steps that a NodePolicy's takeOver names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_kubelet: bool,
    /// How the machine is reached by SSH, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<Box<InstanceLink>>,
    /// The cloud machine, if drover made it. Its Instance is restored from this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<Box<crate::cloud::MachineLink>>,
    /// Its kubelet waits for a cloud-controller-manager.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub external_cloud: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceLink {
    /// The StaticInstance.
    pub name: String,
    /// Its address.
    pub address: String,
    /// Its pinned SSH host key, which so outlives the StaticInstance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    /// The Operation that gave the command.
    pub operation: String,
}
