//! The tests' builders. That the filters are the real scheduler's is shown in the lab.

mod filters;
mod growth;
mod random;
mod removal;
mod requests;

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Container, PodAffinityTerm, PodSpec, ResourceRequirements, Taint, TopologySpreadConstraint,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use crate::node::HOSTNAME_LABEL as HOST;
use crate::{Model, NodeId, Offer, Resources, Shape, Site, Verdict};

const ZONE: &str = "topology.kubernetes.io/zone";
const NOWHERE: [usize; 0] = [];

/// Reads `a=1 b=2`.
fn pairs(text: &str) -> BTreeMap<String, String> {
    text.split(' ').filter_map(|pair| pair.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect()
}

fn quantities(text: &str) -> BTreeMap<String, Quantity> {
    pairs(text).into_iter().map(|(name, amount)| (name, Quantity(amount))).collect()
}

fn asking(requests: &str) -> Option<ResourceRequirements> {
    Some(ResourceRequirements { requests: Some(quantities(requests)), ..Default::default() })
}

fn container(requests: &str) -> Container {
    Container { resources: asking(requests), ..Default::default() }
}

fn selector(labels: &str) -> Option<LabelSelector> {
    Some(LabelSelector { match_labels: Some(pairs(labels)), ..Default::default() })
}

fn term(labels: &str, key: &str) -> PodAffinityTerm {
    PodAffinityTerm { label_selector: selector(labels), topology_key: key.into(), ..Default::default() }
}

fn spread(labels: &str, key: &str) -> TopologySpreadConstraint {
    TopologySpreadConstraint {
        label_selector: selector(labels),
        topology_key: key.into(),
        max_skew: 1,
        when_unsatisfiable: "DoNotSchedule".into(),
        ..Default::default()
    }
}

#[derive(Clone)]
struct Pod {
    metadata: ObjectMeta,
    spec: PodSpec,
}

fn pod(labels: &str, requests: &str) -> Pod {
    let metadata = ObjectMeta { labels: Some(pairs(labels)), ..Default::default() };
    Pod { metadata, spec: PodSpec { containers: vec![container(requests)], ..Default::default() } }
}

impl Pod {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn near(mut self, term: PodAffinityTerm) -> Self {
        let rules = self.spec.affinity.get_or_insert_default().pod_affinity.get_or_insert_default();
        rules.required_during_scheduling_ignored_during_execution.get_or_insert_default().push(term);
        self
    }

    fn apart(mut self, term: PodAffinityTerm) -> Self {
        let rules = self.spec.affinity.get_or_insert_default().pod_anti_affinity.get_or_insert_default();
        rules.required_during_scheduling_ignored_during_execution.get_or_insert_default().push(term);
        self
    }

    fn spreading(mut self, spread: TopologySpreadConstraint) -> Self {
        self.spec.topology_spread_constraints.get_or_insert_default().push(spread);
        self
    }

    /// Leaked, so that it outlives any model.
    fn shape(&self) -> &'static Shape {
        Box::leak(Box::new(Shape::of(&self.metadata, &self.spec)))
    }
}

/// In no zone if that is empty.
fn site(name: &str, zone: &str, cpus: u64) -> Site<'static> {
    let mut labels = pairs(&format!("{HOST}={name} {ZONE}={zone}"));
    labels.retain(|_, value| !value.is_empty());
    let allocatable = Resources::of(&quantities(&format!("cpu={cpus} memory={}Gi pods=110", cpus * 4)));
    Site {
        name: name.to_owned().into(),
        labels: Cow::Owned(labels.into()),
        taints: Vec::new().into(),
        allocatable: Cow::Owned(allocatable),
        takes_pods: true,
    }
}

fn tainted(mut site: Site<'static>, effect: &str) -> Site<'static> {
    let taint = Taint { key: "team".into(), value: Some("db".into()), effect: effect.into(), time_added: None };
    site.taints.to_mut().push(taint);
    site
}

fn offer(group: &'static str, zone: &str, cpus: u64) -> Offer<'static> {
    Offer { site: site("", zone, cpus), group, priority: 0, room: 10, size: 0 }
}

/// Nodes with their pods.
type Cluster = Vec<(Site<'static>, Vec<&'static Shape>)>;

/// A node of four CPUs in each of these zones.
fn cluster(nodes: &[(&str, &[&'static Shape])]) -> Cluster {
    let nodes = nodes.iter().enumerate();
    nodes.map(|(index, (zone, pods))| (site(&format!("node-{index}"), zone, 4), pods.to_vec())).collect()
}

fn model(cluster: &Cluster) -> Model<'static> {
    let mut model = Model::default();
    for (site, pods) in cluster {
        let node = model.add_node(site.clone());
        pods.iter().for_each(|pod| model.add_pod(node, pod));
    }
    model
}

/// The nodes that would take the pod.
fn allowed(model: &Model<'static>, shape: &'static Shape) -> Vec<usize> {
    let takes = |index: &usize| {
        let mut model = model.clone();
        model.nodes.iter_mut().enumerate().for_each(|(other, node)| node.site.takes_pods &= other == *index);
        model.grow(&[shape], &[]).verdicts == [Verdict::Fits(NodeId(*index))]
    };
    (0..model.nodes.len()).filter(takes).collect()
}
