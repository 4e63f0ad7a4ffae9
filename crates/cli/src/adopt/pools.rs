//! Sorts a cluster's nodes into pools, by the labels that their installers give them.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::hash::short_id;
use drover_api::names::{CONTROL_PLANE_LABELS, ROLE_LABEL_PREFIX};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};

/// Those of GKE, EKS, eksctl, Karpenter and AKS.
const POOL_LABELS: [&str; 5] = [
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
];
/// Nodes that are no Linux host of the cluster's owner.
const NO_HOSTS: [(&str, &str); 3] =
    [("kubernetes.io/os", "windows"), ("eks.amazonaws.com/compute-type", "fargate"), ("type", "virtual-kubelet")];
/// A group gives its members the role of its name, and these roles mean something.
const ROLES_WITH_MEANING: [&str; 3] = ["control-plane", "master", "etcd"];
const LONGEST_NAME: usize = 42;

pub struct Pool<'a> {
    pub name: String,
    /// It selects no node of another pool.
    pub selector: Value,
    pub nodes: Vec<&'a Node>,
}

pub fn is_host(node: &Node) -> bool {
    !NO_HOSTS.iter().any(|(key, value)| has_label(node, key, value))
}

fn has_label(node: &Node, key: &str, value: &str) -> bool {
    node.labels().get(key).is_some_and(|found| found == value)
}

/// The pools that have a node which `is_free`, under names that are not `taken`. `by` is the user's own pool label.
pub fn find<'a>(
    nodes: &'a [Node],
    by: Option<&str>,
    is_free: impl Fn(&Node) -> bool,
    mut taken: BTreeSet<String>,
) -> Vec<Pool<'a>> {
    let keys = keys_in_use(nodes, by);
    // By the place of the first key that a node has, and that key's value unless it is a role.
    let mut sorted = BTreeMap::<(usize, Option<&String>), Vec<&Node>>::new();
    for node in nodes.iter().filter(|node| is_host(node) && is_free(node)) {
        let place = keys.iter().position(|key| node.labels().contains_key(key)).unwrap_or(keys.len());
        let value = keys.get(place).filter(|key| !key.starts_with(ROLE_LABEL_PREFIX)).map(|key| &node.labels()[key]);
        sorted.entry((place, value)).or_default().push(node);
    }
    let strangers = NO_HOSTS.iter().filter(|(key, value)| nodes.iter().any(|node| has_label(node, key, value)));
    let strangers = strangers.map(|(key, value)| json!({"key": key, "operator": "NotIn", "values": [value]}));
    let describe = |((place, value), members): ((usize, Option<&String>), Vec<&'a Node>)| {
        let (key, mut selector) = (keys.get(place), json!({}));
        let role = key.and_then(|key| key.strip_prefix(ROLE_LABEL_PREFIX));
        if let Some((key, value)) = key.zip(value) {
            selector["matchLabels"] = json!({key: value});
        }
        let own = role.map(|_| json!({"key": key, "operator": "Exists"}));
        let earlier = keys[..place].iter().map(|key| json!({"key": key, "operator": "DoesNotExist"}));
        let expressions = Vec::from_iter(own.into_iter().chain(earlier).chain(strangers.clone()));
        if !expressions.is_empty() {
            selector["matchExpressions"] = expressions.into();
        }
        let name = free_name(value.map(String::as_str).or(role).unwrap_or("worker"), role.is_some(), &taken);
        taken.insert(name.clone());
        Pool { name, selector, nodes: members }
    };
    sorted.into_iter().map(describe).collect()
}

/// The control plane's is there in any case, so that no pool ever takes in such a node.
fn keys_in_use(nodes: &[Node], by: Option<&str>) -> Vec<String> {
    let all = BTreeSet::from_iter(nodes.iter().flat_map(|node| node.labels().keys()).map(String::as_str));
    let [control_plane, _] = CONTROL_PLANE_LABELS;
    let pools = by.into_iter().chain(POOL_LABELS);
    let roles = all.iter().copied().filter(|key| key.starts_with(ROLE_LABEL_PREFIX));
    let mut keys = vec![control_plane];
    for key in pools.chain(roles) {
        // k3s gives its servers two more roles, which tell no nodes apart.
        let is_first = |node: &Node| {
            node.labels().contains_key(key) && keys.iter().all(|earlier| !node.labels().contains_key(*earlier))
        };
        if nodes.iter().any(is_first) {
            keys.push(key);
        }
    }
    keys.into_iter().map(String::from).collect()
}

fn free_name(wish: &str, is_role: bool, taken: &BTreeSet<String>) -> String {
    let plain = wish.to_lowercase().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    let cut = |length: usize| plain[..length.min(plain.len())].trim_matches('-');
    let is_usable = |name: &String| {
        name.starts_with(|it: char| it.is_ascii_alphanumeric())
            && name.len() <= LONGEST_NAME
            && !taken.contains(name)
            && (is_role || !ROLES_WITH_MEANING.contains(&name.as_str()))
    };
    let numbered = (0u32..).map(|serial| format!("pool-{}-{:.6}", cut(30), short_id(&[wish, &serial.to_string()])));
    let mut names = [cut(usize::MAX).into(), format!("{}-adopted", cut(usize::MAX))].into_iter().chain(numbered);
    names.find(is_usable).unwrap_or_default()
}
