use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use drover_api::names::SURGE_ANNOTATION;
use drover_placement::Shape;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use smol_str::SmolStr;

use super::{Uid, annotation, label};

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DRAIN_LABEL: &str = "cluster.x-k8s.io/drain";

/// A pod that a kubelet runs or has yet to let go, or that the scheduler has found no node for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// `namespace/name`.
    pub name: String,
    pub uid: Uid,
    /// Empty while it has none.
    pub node: SmolStr,
    /// Read and written as if they were the pod's own fields.
    pub traits: Arc<PodTraits>,
}

impl Deref for Pod {
    type Target = PodTraits;

    fn deref(&self) -> &PodTraits {
        &self.traits
    }
}

impl DerefMut for Pod {
    fn deref_mut(&mut self) -> &mut PodTraits {
        Arc::make_mut(&mut self.traits)
    }
}

/// What the running pods of one controller have in common. The snapshot keeps one for all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodTraits {
    pub role: PodRole,
    /// The UID of its controller.
    pub owner: Option<String>,
    pub is_ready: bool,
    /// When its grace period ends, once it is being deleted.
    pub ends_at: Option<Timestamp>,
    /// When that period began.
    pub deleted_at: Option<Timestamp>,
    /// It is being deleted, and its kubelet has reported that nothing of it runs.
    pub has_finished: bool,
    /// A second copy would do harm: it may still run, and belongs to a StatefulSet or uses a persistent volume.
    pub is_stateful: bool,
    /// When it was created, if it can be scheduled on a cordoned node.
    pub ignores_cordon_since: Option<Timestamp>,
    /// The annotation or label by which it asks not to be evicted.
    pub opt_out: Option<&'static str>,
    /// Nothing would make it again, and it does not say that that is fine.
    pub is_irreplaceable: bool,
    /// The snapshot keeps one for all pods that are alike.
    pub shape: Arc<Shape>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum PodRole {
    #[default]
    Other,
    /// Of a Deployment's ReplicaSet.
    Replica,
    Surged(Box<Surge>),
    UnreadyDaemon {
        since: Timestamp,
    },
    /// The mirror of a static pod that runs one of [`Pod::CONTROL_PLANE`].
    ControlPlane(&'static str),
    /// Any other that a drain leaves: a DaemonSet's, a mirror, or one that is labelled so.
    Fixed,
    Unschedulable {
        /// Its PersistentVolumeClaim is missing or unbound, which no node mends.
        lacks_volume: bool,
    },
}

/// What is written on a pod when it is taken from its ReplicaSet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Surge {
    /// The ReplicaSet's UID.
    pub owner: String,
    /// The value of the label that was taken off.
    pub hash: String,
    /// How many Ready pods the ReplicaSet had, this one included.
    pub ready: usize,
}

impl Surge {
    pub const HASH_LABEL: &str = "pod-template-hash";

    pub fn parse(text: &str) -> Option<Self> {
        let [owner, hash, ready] = Vec::from_iter(text.split('/'))[..] else { return None };
        Some(Self { owner: owner.into(), hash: hash.into(), ready: ready.parse().ok()? })
    }
}

impl std::fmt::Display for Surge {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}/{}", self.owner, self.hash, self.ready)
    }
}

impl Pod {
    /// The values of the label `component` in kube-system.
    pub const CONTROL_PLANE: [&str; 2] = [Self::ETCD, "kube-apiserver"];
    pub const ETCD: &str = "etcd";

    /// `None` for what a drain leaves alone: unscheduled, mirror and DaemonSet pods, and those that finished by themselves.
    pub fn to_drain(pod: core::Pod) -> Option<Self> {
        Self::kept(pod).filter(Self::is_drained)
    }

    /// Whether a drain of its node must move it.
    pub fn is_drained(&self) -> bool {
        matches!(self.role, PodRole::Other | PodRole::Replica | PodRole::Surged(_))
    }

    /// `None` for what no decision reads.
    pub fn kept(pod: core::Pod) -> Option<Self> {
        let (metadata, spec, status) = (pod.metadata, pod.spec?, pod.status.unwrap_or_default());
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let kind = owner.map(|owner| owner.kind.as_str());
        let readiness = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        let is_ready = readiness.is_some_and(|condition| condition.status == "True");
        let is_mirror = annotation(&metadata, MIRROR_ANNOTATION).is_some();
        let component = Self::CONTROL_PLANE.into_iter().find(|it| label(&metadata, "component") == Some(it));
        let component = component.filter(|_| is_mirror && metadata.namespace.as_deref() == Some("kube-system"));
        // The kubelet reports an evicted pod as finished a moment before it lets the pod go. If it is stopped in between,
        // a StatefulSet makes no successor until it is back. After that, only finalizers keep the pod.
        let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds.unwrap_or(0));
        let has_finished = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        if has_finished && !grace.is_positive() {
            return None;
        }
        let ends_at = metadata.deletion_timestamp.as_ref().map(|time| time.0);
        let node = spec.node_name.clone().unwrap_or_default();
        let is_fixed = kind == Some("DaemonSet")
            || (is_mirror && component.is_none())
            || label(&metadata, DRAIN_LABEL) == Some("skip");
        let created = metadata.creation_timestamp.as_ref().map(|time| time.0);
        let changed = readiness.and_then(|condition| Some(condition.last_transition_time.as_ref()?.0));
        let surge = annotation(&metadata, SURGE_ANNOTATION).and_then(Surge::parse);
        let role = match (kind, label(&metadata, Surge::HASH_LABEL), surge) {
            (Some("DaemonSet"), ..) if node.is_empty() => return None,
            _ if node.is_empty() => unschedulable(&status).filter(|_| metadata.deletion_timestamp.is_none())?,
            (Some("DaemonSet"), ..) if !is_ready => PodRole::UnreadyDaemon { since: changed.or(created)? },
            _ if is_fixed => PodRole::Fixed,
            (Some("ReplicaSet"), Some(_), _) => PodRole::Replica,
            (_, None, Some(surge)) => PodRole::Surged(Box::new(surge)),
            _ => component.map_or(PodRole::Other, PodRole::ControlPlane),
        };
        let has_claim = spec.volumes.iter().flatten().any(|volume| volume.persistent_volume_claim.is_some());
        let ignores_cordon = spec.tolerations.iter().flatten().any(tolerates_cordon);
        let traits = Arc::new(PodTraits {
            shape: Arc::new(Shape::of(&metadata, &spec)),
            is_irreplaceable: owner.is_none()
                && !matches!(role, PodRole::Surged(_))
                && !is_set(annotation(&metadata, SAFE_TO_EVICT), "true"),
            role,
            owner: owner.map(|owner| owner.uid.clone()),
            is_ready,
            opt_out: opt_out(&metadata),
            ignores_cordon_since: created.filter(|_| ignores_cordon),
            is_stateful: !has_finished && (has_claim || kind == Some("StatefulSet")),
            ends_at,
            deleted_at: ends_at.and_then(|end| end.checked_sub(grace).ok()),
            has_finished,
        });
        let name = [metadata.namespace?, metadata.name?].join("/");
        Some(Self { name, uid: metadata.uid?.as_str().into(), node: node.into(), traits })
    }

    pub fn surge(&self) -> Option<&Surge> {
        if let PodRole::Surged(surge) = &self.role { Some(surge) } else { None }
    }
}

/// `None` while the scheduler has not tried, or is evicting others to make room for it.
fn unschedulable(status: &core::PodStatus) -> Option<PodRole> {
    let verdict = status.conditions.iter().flatten().find(|condition| condition.type_ == "PodScheduled")?;
    let is_nominated = status.nominated_node_name.as_ref().is_some_and(|node| !node.is_empty());
    let message = verdict.message.as_deref().unwrap_or_default();
    let lacks_volume =
        ["unbound immediate PersistentVolumeClaims", "persistentvolumeclaim \""].iter().any(|it| message.contains(it));
    (verdict.reason.as_deref() == Some("Unschedulable") && !is_nominated)
        .then_some(PodRole::Unschedulable { lacks_volume })
}

fn opt_out(metadata: &ObjectMeta) -> Option<&'static str> {
    let karpenter = "karpenter.sh/do-not-disrupt";
    let all = [
        (karpenter, annotation(metadata, karpenter), "true"),
        (SAFE_TO_EVICT, annotation(metadata, SAFE_TO_EVICT), "false"),
        (DRAIN_LABEL, label(metadata, DRAIN_LABEL), "wait-completed"),
    ];
    all.into_iter().find(|(_, found, value)| is_set(*found, value)).map(|(key, ..)| key)
}

fn is_set(found: Option<&str>, value: &str) -> bool {
    found.is_some_and(|found| found.trim().eq_ignore_ascii_case(value))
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
    fn a_drain_waits_until_the_kubelet_has_let_an_evicted_pod_go() {
        let ended = |grace_seconds: u8| {
            read(|pod| {
                pod["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
                pod["metadata"]["deletionGracePeriodSeconds"] = json!(grace_seconds);
                pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
                pod["status"] = json!({"phase": "Failed"});
            })
        };
        let held = ended(30).unwrap();
        assert!(held.ends_at.is_some() && held.has_finished && !held.is_stateful);
        assert_eq!(held.deleted_at, "2025-12-31T23:59:30Z".parse().ok());
        assert!(ended(0).is_none());
    }

    #[test]
    fn opt_outs_and_surges_are_read_as_people_and_drover_write_them() {
        let annotated =
            |key: &str, value: &str| read(|pod| pod["metadata"]["annotations"] = json!({key: value})).unwrap();
        assert!(annotated("karpenter.sh/do-not-disrupt", "True ").opt_out.is_some());
        assert!(annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false").opt_out.is_some());
        assert!(annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "true").opt_out.is_none());
        assert!(read(|pod| pod["metadata"]["labels"] = json!({DRAIN_LABEL: "skip"})).is_none());
        let surge = Surge { owner: "o".into(), hash: "h".into(), ready: 2 };
        assert_eq!(annotated(SURGE_ANNOTATION, &surge.to_string()).surge(), Some(&surge));
        assert_eq!(annotated(SURGE_ANNOTATION, "o/h").surge(), None);
    }

    #[test]
    fn a_pod_without_a_node_counts_once_the_scheduler_has_given_up() {
        let role = |status: Value| {
            let pod = json!({"metadata": {"name": "p", "namespace": "n", "uid": "u"}, "spec": {"containers": []}, "status": status});
            Pod::kept(serde_json::from_value(pod).unwrap()).map(|pod| pod.role.clone())
        };
        let verdict = |reason: &str, message: &str| json!([{"type": "PodScheduled", "status": "False", "reason": reason, "message": message}]);
        let (full, unbound) = ("Insufficient cpu", "pod has unbound immediate PersistentVolumeClaims");
        for (message, lacks_volume) in [(full, false), (unbound, true)] {
            let found = role(json!({"conditions": verdict("Unschedulable", message)}));
            assert_eq!(found, Some(PodRole::Unschedulable { lacks_volume }));
        }
        assert_eq!(role(json!({})), None);
        assert_eq!(role(json!({"conditions": verdict("SchedulingGated", "")})), None);
        assert_eq!(role(json!({"conditions": verdict("Unschedulable", full), "nominatedNodeName": "a"})), None);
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
