//! What in a cluster would get in the way of managing its nodes.

use std::collections::BTreeMap;

use drover_api::settings::Version;
use drover_api::status::Reason;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Node, PodTemplateSpec};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{Resource, ResourceExt};

use super::{pools, proposal};
use crate::terminal;

/// Kubernetes' skew policy.
const MOST_MINORS_BEHIND: u16 = 3;
/// By a word in their images' or workloads' names: the tool, what it does, and how to live with it.
const RIVALS: [(&str, &str, &str); 6] = [
    ("kured", "kured", REBOOTS),
    ("cluster-autoscaler", "Cluster Autoscaler", REMOVES),
    ("karpenter", "Karpenter", REMOVES),
    ("system-upgrade-controller", "System Upgrade Controller", REBOOTS),
    ("node-healthcheck", "Node Health Check", REPAIRS),
    ("draino", "draino", REPAIRS),
];
const REBOOTS: &str = "drains and restarts nodes outside drover's budget; take it off a group before that is Active";
const REMOVES: &str = "drains and removes nodes outside drover's budget; leave its groups' sizes and repair to it";
const REPAIRS: &str = "would take drover's reboots for failures; take it off a group before that is Active";
/// By their nodes' labels, since these run where no workload shows them.
const PLATFORMS: [(&str, &str); 4] = [
    ("cloud.google.com/gke-nodepool", "GKE's node pools"),
    ("eks.amazonaws.com/nodegroup", "EKS's managed node groups"),
    ("kubernetes.azure.com/agentpool", "AKS's node pools"),
    ("karpenter.sh/nodepool", "Karpenter's node pools"),
];

#[derive(Default)]
pub struct Cluster {
    /// The API server's.
    pub version: String,
    pub nodes: Vec<Node>,
    pub budgets: Vec<PodDisruptionBudget>,
    pub deployments: Vec<Deployment>,
    pub stateful_sets: Vec<StatefulSet>,
    pub daemon_sets: Vec<DaemonSet>,
}

impl Cluster {
    pub fn findings(&self) -> Vec<Reason> {
        let strangers = self.nodes.iter().filter(|node| !pools::is_host(node)).map(ResourceExt::name_any);
        let left_out = listed("LeftOut", strangers, "are no Linux hosts of yours, and join no group");
        let budgets = self.budgets.iter().filter(|budget| never_allows_eviction(budget)).map(|budget| {
            let cure = "add a replica, loosen it, or set the NodePolicy's drain.surge";
            Reason::new("BudgetBlocksDrains", format!("{} never allows an eviction; {cure}", title(budget)))
        });
        let all = self.skew().into_iter().chain(budgets).chain(self.lone_replicas()).chain(self.rivals());
        all.chain(left_out).collect()
    }

    fn skew(&self) -> Vec<Reason> {
        let Some(server) = Version::parse(&self.version) else { return Vec::new() };
        let mut by_minor = BTreeMap::<u16, Vec<String>>::new();
        for node in &self.nodes {
            let minor = Version::parse(proposal::kubelet_version(node)).map_or(server.minor, |version| version.minor);
            by_minor.entry(minor).or_default().push(node.name_any());
        }
        by_minor.remove(&server.minor);
        let describe = |(minor, nodes): (u16, Vec<String>)| {
            let verdict = match server.minor.checked_sub(minor) {
                None => "Kubernetes supports no kubelet that is newer, so upgrade the control plane",
                Some(behind) if behind > MOST_MINORS_BEHIND => "Kubernetes does not support that, so upgrade them",
                Some(MOST_MINORS_BEHIND) => "upgrade them before the control plane",
                Some(_) => "that is supported",
            };
            let says = format!("have a kubelet of 1.{minor}, and the API server is 1.{}; {verdict}", server.minor);
            listed("VersionSkew", nodes, &says)
        };
        by_minor.into_iter().filter_map(describe).collect()
    }

    fn lone_replicas(&self) -> Option<Reason> {
        let is_one = |replicas: Option<Option<i32>>| replicas.is_some_and(|count| count.unwrap_or(1) == 1);
        let deployments = self.deployments.iter().filter(|it| is_one(it.spec.as_ref().map(|spec| spec.replicas)));
        let sets = self.stateful_sets.iter().filter(|it| is_one(it.spec.as_ref().map(|spec| spec.replicas)));
        let says = "have one replica each, which a drain takes down for a while; \
                    for a Deployment, the NodePolicy's drain.surge starts another first";
        listed("OneReplica", deployments.map(title).chain(sets.map(title)), says)
    }

    fn rivals(&self) -> Vec<Reason> {
        let deployments = self.deployments.iter().filter_map(|it| Some((title(it), &it.spec.as_ref()?.template)));
        let daemons = self.daemon_sets.iter().filter_map(|it| Some((title(it), &it.spec.as_ref()?.template)));
        let workloads = deployments.chain(daemons).filter_map(|(title, pod)| {
            let (_, tool, harm) = RIVALS.iter().find(|(word, ..)| runs(&title, pod, word))?;
            Some(format!("{tool} ({title}) {harm}"))
        });
        let platforms = PLATFORMS.iter().filter(|(key, _)| self.nodes.iter().any(|it| it.labels().contains_key(*key)));
        let platforms = platforms.map(|(_, pools)| {
            format!("{pools} may upgrade, repair and scale nodes outside drover's budget; leave that to them")
        });
        workloads.chain(platforms).map(|message| Reason::new("CompetingTool", message)).collect()
    }
}

/// As a whole word of its own name, or of an image's.
fn runs(title: &str, pod: &PodTemplateSpec, word: &str) -> bool {
    let images = pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(|container| container.image.as_deref());
    let names = images.chain(title.rsplit('/').next());
    names
        .map(|name| format!("-{}-", name.replace(['/', ':', '@'], "-")))
        .any(|name| name.contains(&format!("-{word}-")))
}

/// Also with every pod healthy.
fn never_allows_eviction(budget: &PodDisruptionBudget) -> bool {
    let is = |amount: &Option<IntOrString>, text: &str| amount.as_ref() == Some(&IntOrString::String(text.into()));
    let by_spec = budget.spec.as_ref().is_some_and(|spec| {
        spec.max_unavailable == Some(IntOrString::Int(0))
            || is(&spec.max_unavailable, "0%")
            || is(&spec.min_available, "100%")
    });
    let counts = budget.status.as_ref().map(|it| [it.expected_pods, it.desired_healthy].map(Option::<i32>::from));
    by_spec || counts.is_some_and(|[expected, desired]| expected > Some(0) && desired >= expected)
}

fn title<K: Resource<DynamicType = ()>>(object: &K) -> String {
    format!("{} {}/{}", K::kind(&()), object.namespace().unwrap_or_default(), object.name_any())
}

fn listed(code: &str, names: impl IntoIterator<Item = String>, says: &str) -> Option<Reason> {
    let names = Vec::from_iter(names);
    (!names.is_empty())
        .then(|| Reason { code: code.into(), message: format!("these {says}: {}", terminal::names(&names)) })
}
