use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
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
    /// When it was created, if it can be scheduled on a cordoned node.
    pub ignores_cordon_since: Option<Timestamp>,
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
        let ignores_cordon = spec.tolerations.iter().flatten().any(tolerates_cordon);
        Some(Self {
            ignores_cordon_since: metadata.creation_timestamp.as_ref().filter(|_| ignores_cordon).map(|time| time.0),
            is_stateful: has_claim || owner == Some("StatefulSet"),
            name: format!("{}/{}", metadata.namespace?, metadata.name?),
            uid: metadata.uid?,
            node: spec.node_name.filter(|node| !node.is_empty())?,
            ends_at: metadata.deletion_timestamp.map(|time| time.0),
        })
    }
}

fn tolerates_cordon(toleration: &core::Toleration) -> bool {
    let is_any_or = |field: &Option<String>, value| field.as_deref().is_none_or(|set| set.is_empty() || set == value);
    is_any_or(&toleration.key, CORDON_TAINT) && is_any_or(&toleration.effect, "NoSchedule")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(change: impl FnOnce(&mut Value)) -> Option<Pod> {
        let metadata = json!({"name": "p", "namespace": "n", "uid": "u", "creationTimestamp": "2030-01-01T00:00:00Z"});
        let mut pod = json!({"metadata": metadata, "spec": {"nodeName": "a", "containers": []}});
        change(&mut pod);
        Pod::to_drain(serde_json::from_value(pod).unwrap())
    }

    fn owned_by(kind: &str) -> Option<Pod> {
        let owner = json!([{"apiVersion": "apps/v1", "kind": kind, "name": "o", "uid": "o", "controller": true}]);
        read(|pod| pod["metadata"]["ownerReferences"] = owner)
    }

    #[test]
    fn a_drain_leaves_daemon_mirror_and_finished_pods() {
        assert!(owned_by("DaemonSet").is_none());
        assert!(read(|pod| pod["metadata"]["annotations"] = json!({MIRROR_ANNOTATION: ""})).is_none());
        assert!(read(|pod| pod["status"] = json!({"phase": "Succeeded"})).is_none());
        assert!(owned_by("StatefulSet").unwrap().is_stateful && !owned_by("ReplicaSet").unwrap().is_stateful);
    }

    #[test]
    fn only_a_toleration_of_the_cordon_counts() {
        let ignores = |toleration| {
            read(|pod| pod["spec"]["tolerations"] = json!([toleration])).unwrap().ignores_cordon_since.is_some()
        };
        assert!(
            ignores(json!({"operator": "Exists"})) && ignores(json!({"key": CORDON_TAINT, "effect": "NoSchedule"}))
        );
        assert!(
            !ignores(json!({"operator": "Exists", "effect": "NoExecute"})) && !ignores(json!({"key": "dedicated"}))
        );
    }
}
