//! What `drover adopt` makes of the labels and workloads of each kind of cluster.

use std::collections::{BTreeMap, BTreeSet};

use drover::adopt::findings::Cluster;
use drover::adopt::{pools, proposal};
use drover_api::adoption::Adoptions;
use drover_api::policy::NodePolicy;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::drover;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

fn object<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn node(name: &str, labels: Value, version: &str) -> Node {
    let mut node: Node = object(json!({"metadata": {"name": name, "labels": labels},
        "status": {"addresses": [{"type": "InternalIP", "address": format!("192.0.2.{}", name.len())}]}}));
    node.status.get_or_insert_default().node_info.get_or_insert_default().kubelet_version = version.into();
    node
}

/// The group that the proposed policies give each node, as the controller would work it out.
#[track_caller]
fn groups(labels: &[Value], taken: &[&str]) -> Vec<String> {
    let nodes = Vec::from_iter(
        labels.iter().enumerate().map(|(place, it)| node(&"n".repeat(place + 1), it.clone(), "v1.33.4")),
    );
    let pools = pools::find(&nodes, None, |_| true, taken.iter().map(|name| name.to_string()).collect());
    let mut manifests = Vec::new();
    for pool in &pools {
        manifests.extend([proposal::policy(pool), proposal::group(pool, true)]);
        manifests.extend(pool.nodes.iter().map(|node| proposal::static_instance(pool, node, "ops").unwrap()));
    }
    drover(&["check", "-f", "-"], json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string())
        .assert(0, &[]);
    let policies = Vec::from_iter(pools.iter().map(|pool| object::<NodePolicy>(proposal::policy(pool))));
    let adoptions = Adoptions::of(&Vec::from_iter(&policies));
    let listed =
        BTreeMap::from_iter(pools.iter().flat_map(|pool| pool.nodes.iter().map(|it| (it.name_any(), &pool.name))));
    let group_of = |node: &Node| {
        let group = adoptions.group_of(&node.labels().clone().into());
        assert_eq!(group.as_ref(), listed.get(&node.name_any()).copied());
        group.unwrap_or_default()
    };
    nodes.iter().map(group_of).collect()
}

#[test]
fn kubeadm_and_k3s_nodes_are_sorted_by_their_roles() {
    let k3s_server = json!({CONTROL_PLANE: "true", "node-role.kubernetes.io/etcd": "true", "node-role.kubernetes.io/master": "true"});
    assert_eq!(groups(&[k3s_server, json!({})], &[]), ["control-plane", "worker"]);
    let (edge, both) =
        (json!({"node-role.kubernetes.io/edge": ""}), json!({"node-role.kubernetes.io/edge": "", CONTROL_PLANE: ""}));
    assert_eq!(groups(&[both, edge, json!({})], &[]), ["control-plane", "edge", "worker"]);
}

#[test]
fn managed_clusters_are_sorted_by_their_pools_and_what_is_no_host_is_left_out() {
    let gke = |pool| json!({"cloud.google.com/gke-nodepool": pool});
    let windows = json!({"cloud.google.com/gke-nodepool": "default-pool", "kubernetes.io/os": "windows"});
    assert_eq!(groups(&[gke("default-pool"), gke("gpu"), windows], &[]), ["default-pool", "gpu", ""]);
    let eks = [
        json!({"eks.amazonaws.com/nodegroup": "Web_Spot", "alpha.eksctl.io/nodegroup-name": "Web_Spot"}),
        json!({"alpha.eksctl.io/nodegroup-name": "batch"}),
        json!({"karpenter.sh/nodepool": "default"}),
        json!({"eks.amazonaws.com/compute-type": "fargate"}),
        json!({}),
    ];
    assert_eq!(groups(&eks, &[]), ["web-spot", "batch", "default", "", "worker"]);
}

#[test]
fn no_group_gets_a_name_that_is_taken_unfit_or_a_role_of_the_control_plane() {
    let pool = |name: &str| json!({"eks.amazonaws.com/nodegroup": name});
    let names =
        groups(&[json!({}), pool("master"), pool("A"), pool("a"), pool(""), pool(&"x".repeat(63))], &["worker"]);
    assert_eq!(names[..4], ["worker-adopted", "master-adopted", "a", "a-adopted"]);
    assert_eq!(BTreeSet::from_iter(&names).len(), names.len());
}

#[test]
fn skew_blocking_budgets_lone_replicas_and_rivals_are_found_and_their_harmless_twins_are_not() {
    let named = |name: &str| json!({"namespace": "ops", "name": name});
    let workload = |name: &str, replicas: u32, image: &str| {
        json!({"metadata": named(name), "spec": {"replicas": replicas, "selector": {},
            "template": {"spec": {"containers": [{"name": "main", "image": image}]}}}})
    };
    let budget = |name: &str, spec: Value, pods: u32, wanted: u32| {
        let status =
            json!({"expectedPods": pods, "desiredHealthy": wanted, "currentHealthy": 0, "disruptionsAllowed": 0});
        object(json!({"metadata": named(name), "spec": spec, "status": status}))
    };
    let cluster = Cluster {
        version: "v1.34.1-eks-3abbec1".into(),
        nodes: [("same", "v1.34.0"), ("ancient", "v1.30.2"), ("ahead", "v1.35.0")]
            .map(|it| node(it.0, json!({}), it.1))
            .into(),
        budgets: vec![
            budget("frozen", json!({"maxUnavailable": 0}), 0, 0),
            budget("tight", json!({"minAvailable": 2}), 2, 2),
            budget("only-sick", json!({"minAvailable": 2}), 3, 2),
        ],
        deployments: vec![
            object(workload("scaler", 2, "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0")),
            object(workload("karpenter", 2, "mirror.example.org/controller@sha256:00")),
            object(workload("lone", 1, "example.org/obscured:1")),
        ],
        stateful_sets: vec![object(workload("db", 1, "db")), object(workload("pair", 2, "db"))],
        daemon_sets: vec![object(workload("rebooter", 0, "ghcr.io/kubereboot/kured:1.20.0"))],
    };
    let expected = [
        ("VersionSkew", "does not support that, so upgrade them: ancient"),
        ("VersionSkew", "upgrade the control plane: ahead"),
        ("BudgetBlocksDrains", "ops/frozen"),
        ("BudgetBlocksDrains", "ops/tight"),
        ("OneReplica", ": Deployment ops/lone, StatefulSet ops/db"),
        ("CompetingTool", "Cluster Autoscaler (Deployment ops/scaler)"),
        ("CompetingTool", "Karpenter (Deployment ops/karpenter)"),
        ("CompetingTool", "kured (DaemonSet ops/rebooter)"),
    ];
    let findings = cluster.findings();
    assert_eq!(findings.len(), expected.len(), "{findings:#?}");
    for (finding, (code, words)) in findings.iter().zip(expected) {
        assert!(finding.code == code && finding.message.contains(words), "{finding}");
    }
}
