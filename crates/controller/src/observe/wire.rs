//! The parts of the largest objects that are decoded at all. The rest is most of their text.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::Deserialize;

/// What can be read of any object, and of a list.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Header {
    pub metadata: Position,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Position {
    pub name: String,
    pub namespace: String,
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next_page: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    owner_references: Option<Vec<OwnerReference>>,
}

impl From<Metadata> for ObjectMeta {
    fn from(read: Metadata) -> Self {
        Self {
            name: read.name,
            namespace: read.namespace,
            uid: read.uid,
            resource_version: read.resource_version,
            creation_timestamp: read.creation_timestamp,
            deletion_timestamp: read.deletion_timestamp,
            deletion_grace_period_seconds: read.deletion_grace_period_seconds,
            labels: read.labels,
            annotations: read.annotations,
            owner_references: read.owner_references,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Partial {
    pub metadata: Metadata,
}

#[derive(Deserialize)]
pub(super) struct Pod {
    metadata: Metadata,
    spec: Option<core::PodSpec>,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStatus {
    phase: Option<String>,
    conditions: Option<Vec<core::PodCondition>>,
    nominated_node_name: Option<String>,
}

impl From<Pod> for core::Pod {
    fn from(Pod { metadata, spec, status: PodStatus { phase, conditions, nominated_node_name } }: Pod) -> Self {
        let status = core::PodStatus { phase, conditions, nominated_node_name, ..Default::default() };
        Self { metadata: metadata.into(), spec, status: Some(status) }
    }
}

#[derive(Deserialize)]
pub(super) struct Node {
    metadata: Metadata,
    spec: Option<core::NodeSpec>,
    #[serde(default)]
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeStatus {
    addresses: Option<Vec<core::NodeAddress>>,
    allocatable: Option<BTreeMap<String, Quantity>>,
    capacity: Option<BTreeMap<String, Quantity>>,
    conditions: Option<Vec<core::NodeCondition>>,
    node_info: Option<core::NodeSystemInfo>,
    volumes_in_use: Option<Vec<String>>,
}

impl From<Node> for core::Node {
    fn from(Node { metadata, spec, status }: Node) -> Self {
        let NodeStatus { addresses, allocatable, capacity, conditions, node_info, volumes_in_use } = status;
        let rest = core::NodeStatus::default();
        let status =
            core::NodeStatus { addresses, allocatable, capacity, conditions, node_info, volumes_in_use, ..rest };
        Self { metadata: metadata.into(), spec, status: Some(status) }
    }
}

#[cfg(test)]
mod tests {
    use drover_planner::object;
    use serde_json::{Value, from_value, json};

    use super::*;

    const THEN: &str = "2030-01-01T00:00:00Z";

    fn metadata() -> Value {
        json!({
            "name": "a", "namespace": "n", "uid": "u", "resourceVersion": "7", "generation": 2, "finalizers": ["f"],
            "creationTimestamp": THEN, "deletionTimestamp": THEN, "deletionGracePeriodSeconds": 30,
            "labels": {"k": "v"}, "annotations": {"karpenter.sh/do-not-disrupt": "true"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "o", "uid": "o", "controller": true}],
        })
    }

    #[test]
    fn the_planner_gets_the_same_record_as_from_the_whole_object() {
        let conditions = json!([{"type": "Ready", "status": "True", "lastTransitionTime": THEN}]);
        let unschedulable = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
        let spec = json!({"nodeName": "b", "containers": [], "tolerations": [{"operator": "Exists"}]});
        for pod in [
            json!({"metadata": metadata(), "spec": spec, "status": {"phase": "Failed", "conditions": conditions}}),
            json!({"metadata": {"name": "a", "namespace": "n", "uid": "u"}, "spec": {"containers": []},
                "status": {"conditions": unschedulable, "nominatedNodeName": "b"}}),
        ] {
            let lean = from_value::<Pod>(pod.clone()).unwrap().into();
            assert_eq!(object::Pod::kept(lean), object::Pod::kept(from_value(pod).unwrap()));
        }
        let node = json!({"metadata": metadata(), "spec": {"unschedulable": true}, "status": {
            "addresses": [{"type": "InternalIP", "address": "10.0.0.1"}], "volumesInUse": ["v"], "conditions": conditions,
            "capacity": {"cpu": "2"}, "allocatable": {"cpu": "1"}, "nodeInfo": {"bootID": "b", "machineID": "m"}}});
        let [lean, whole]: [core::Node; 2] =
            [from_value::<Node>(node.clone()).unwrap().into(), from_value(node).unwrap()];
        assert_eq!(object::Node::from(lean), object::Node::from(whole));
    }
}
