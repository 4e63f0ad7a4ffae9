use std::borrow::Cow;

use drover_api::adoption::Claim;
use drover_api::bundle::Capacity;
use drover_api::host::Identity;
use drover_api::text_map::TextMap;
use drover_api::{names, units};
use drover_placement::Resources;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, NodeCondition, Taint};
use smol_str::SmolStr;

use super::{Id, KUBECTL_ANNOTATION};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub id: Id,
    pub labels: TextMap,
    pub annotations: TextMap,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    pub readiness: Readiness,
    /// When that last changed, by the clock of whoever changed it.
    pub readiness_since: Timestamp,
    /// Its other conditions.
    pub conditions: Vec<Condition>,
    pub machine_id: String,
    pub provider_id: String,
    /// In lower case, without hyphens.
    pub system_uuid: String,
    /// The boot in which its kubelet last reported.
    pub boot_id: String,
    /// Its internal and external IPs.
    pub addresses: Vec<String>,
    /// Its kubelet has yet to release a volume that can be attached elsewhere.
    pub uses_volumes: bool,
    pub capacity: Capacity,
    pub allocatable: Resources,
    /// What the NodePolicies make of a node in no group. The snapshot fills it in.
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub type_: SmolStr,
    pub status: SmolStr,
    pub since: Timestamp,
}

/// A node whose Lease is overdue. Renewals themselves never reach the planner.
#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    pub node: String,
    /// When the last renewal was seen.
    pub since: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Readiness {
    Ready,
    /// The kubelet is well, but for want of a network plug-in.
    NoNetwork,
    /// The kubelet says why.
    NotReady(String),
    /// The kubelet does not report.
    #[default]
    Silent,
}

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let id = Id::from(&node.metadata);
        let mut annotations = node.metadata.annotations.unwrap_or_default();
        annotations.remove(KUBECTL_ANNOTATION);
        let mut conditions = status.conditions.unwrap_or_default();
        let ready = conditions.extract_if(.., |condition| condition.type_ == "Ready").next();
        let since = |it: &NodeCondition| it.last_transition_time.as_ref().map(|time| time.0).unwrap_or_default();
        let slim =
            |it: &NodeCondition| Condition { since: since(it), type_: (&it.type_).into(), status: (&it.status).into() };
        let addresses = status.addresses.iter().flatten().filter(|address| address.type_.ends_with("IP"));
        let mut addresses = Vec::from_iter(addresses.map(|address| address.address.clone()));
        addresses.shrink_to_fit();
        let size = |resource: &str, unit: u128| {
            let amount = units::thousandths(&status.capacity.as_ref()?.get(resource)?.0)?;
            u64::try_from(amount / unit).ok()
        };
        Self {
            id,
            claim: None,
            allocatable: status.allocatable.as_ref().map(Resources::of).unwrap_or_default(),
            capacity: Capacity {
                cpu_thousandths: size("cpu", 1).unwrap_or(0),
                memory_bytes: size("memory", 1000).unwrap_or(0),
                storage_bytes: size("ephemeral-storage", 1000).unwrap_or(0),
            },
            labels: node.metadata.labels.unwrap_or_default().into(),
            annotations: annotations.into(),
            provider_id: spec.provider_id.unwrap_or_default(),
            taints: spec.taints.unwrap_or_default(),
            unschedulable: spec.unschedulable.unwrap_or_default(),
            readiness_since: ready.as_ref().map(since).unwrap_or_default(),
            conditions: conditions.iter().map(slim).collect(),
            system_uuid: status
                .node_info
                .as_ref()
                .map(|info| info.system_uuid.to_lowercase().replace('-', ""))
                .unwrap_or_default(),
            readiness: ready.map(Readiness::from).unwrap_or_default(),
            uses_volumes: status.volumes_in_use.is_some_and(|volumes| !volumes.is_empty()),
            boot_id: status.node_info.as_ref().map(|info| info.boot_id.clone()).unwrap_or_default(),
            machine_id: status.node_info.map(|info| info.machine_id).unwrap_or_default(),
            addresses,
        }
    }
}

impl From<NodeCondition> for Readiness {
    fn from(condition: NodeCondition) -> Self {
        let message = condition.message.unwrap_or_default();
        match condition.status.as_str() {
            "True" => Self::Ready,
            // With several causes, the kubelet lists them in brackets.
            "False" if message.starts_with("container runtime network not ready") => Self::NoNetwork,
            "False" => Self::NotReady(message),
            _ => Self::Silent,
        }
    }
}

impl Node {
    pub fn group(&self) -> Option<&str> {
        self.labels.get(names::GROUP_LABEL).map(String::as_str)
    }

    /// Its group, or the one that observes it.
    pub fn shown_group(&self) -> Option<&str> {
        self.group().or_else(|| self.claim.as_ref()?.group())
    }

    pub fn is_ready(&self) -> bool {
        self.readiness == Readiness::Ready
    }

    /// One that only waits for its network plug-in has not failed.
    pub fn has_failed(&self) -> bool {
        matches!(self.readiness, Readiness::NotReady(_) | Readiness::Silent)
    }

    pub fn is_in_service(&self) -> bool {
        self.is_ready() && !self.unschedulable
    }

    pub fn is_control_plane(&self) -> bool {
        names::CONTROL_PLANE_LABELS.iter().chain([&names::ETCD_LABEL]).any(|label| self.labels.contains_key(label))
    }

    /// Why it is not repaired, as far as the Node and its group's policy say.
    pub fn repair_exemption(&self, has_group: bool, is_enabled: bool) -> Option<&'static str> {
        let causes = [
            (self.is_control_plane(), "it is part of the control plane"),
            (!has_group, "it is in no NodeGroup that exists"),
            (!is_enabled, "repair.enabled is not true for it"),
            (self.annotations.contains_key(names::SKIP_REPAIR_ANNOTATION), "it has cluster.x-k8s.io/skip-remediation"),
            (self.unschedulable && self.cordoned_by().is_none(), "someone has cordoned it"),
        ];
        causes.into_iter().find(|(holds, _)| *holds).map(|(_, cause)| cause)
    }

    /// The annotation by which it asks not to be removed for being underused.
    pub fn opt_out(&self) -> Option<&'static str> {
        let keys = ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];
        keys.into_iter().find(|key| self.annotations.get(key).is_some_and(|it| it.trim().eq_ignore_ascii_case("true")))
    }

    pub fn is_uninitialized(&self) -> bool {
        self.taints.iter().any(|taint| taint.key == names::UNINITIALIZED_TAINT)
    }

    /// The Operation that cordoned it.
    pub fn cordoned_by(&self) -> Option<&str> {
        self.annotations.get(names::CORDON_ANNOTATION).map(String::as_str)
    }

    /// The copy of its Host's identity, which it has from the moment that it may take pods.
    pub fn stored_identity(&self) -> Option<Identity> {
        serde_json::from_str(self.annotations.get(names::HOST_ANNOTATION)?).ok()
    }

    /// The join ID in [`Self::stored_identity`]. Each plan of a group asks every member, so it spares the parser.
    pub fn stored_join_id(&self) -> Option<Cow<'_, str>> {
        let as_written = self.annotations.get(names::HOST_ANNOTATION)?.strip_prefix(r#"{"joinID":""#);
        match as_written.and_then(|rest| rest.split_once('"')) {
            Some((join_id, _)) => Some(join_id.into()),
            None => Some(self.stored_identity()?.join_id.into()),
        }
    }

    /// Whether this is the Node of that machine, and not another's under the same name.
    pub fn belongs_to(&self, identity: &Identity) -> bool {
        match self.stored_join_id() {
            Some(stored) => stored == identity.join_id,
            None => self.machine_id == identity.machine_id,
        }
    }
}
