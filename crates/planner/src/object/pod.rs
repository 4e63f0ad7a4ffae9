use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// A pod that a drain of its node must move.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    /// `namespace/name`.
    pub name: String,
    pub uid: String,
    pub node: String,
    /// When its grace period ends, once it is being deleted.
    pub ends_at: Option<Timestamp>,
    /// A second copy would do harm: it belongs to a StatefulSet or uses a persistent volume.
    pub is_stateful: bool,
}

impl Pod {
    /// `None` for what a drain leaves alone: unscheduled, finished, mirror and DaemonSet pods.
    pub fn to_drain(pod: core::Pod) -> Option<Self> {
        let (metadata, spec) = (pod.metadata, pod.spec?);
        let phase = pod.status.and_then(|status| status.phase);
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let owner = owner.map(|owner| owner.kind.as_str());
        if matches!(phase.as_deref(), Some("Succeeded" | "Failed"))
            || owner == Some("DaemonSet")
            || super::annotation(&metadata, MIRROR_ANNOTATION).is_some()
        {
            return None;
        }
        let has_claim = spec.volumes.iter().flatten().any(|volume| volume.persistent_volume_claim.is_some());
        Some(Self {
            is_stateful: has_claim || owner == Some("StatefulSet"),
            name: format!("{}/{}", metadata.namespace?, metadata.name?),
            uid: metadata.uid?,
            node: spec.node_name.filter(|node| !node.is_empty())?,
            ends_at: metadata.deletion_timestamp.map(|time| time.0),
        })
    }
}
