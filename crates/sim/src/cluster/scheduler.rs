//! Applications whose pods ask for CPU, and a scheduler that leaves them pending when no node has it.

use std::collections::BTreeMap;

use drover_api::names::ZONE_LABEL;
use drover_planner::object::{DaemonSet, Kind, Node, Pod, PodRole, Volume};
use serde_json::{Value, json};

use super::{Cluster, TEMPLATE_KEY, is_fenced};

const DAEMON: &str = "daemon";

#[derive(Clone, Default)]
pub struct App {
    pub replicas: usize,
    pub cpu_thousandths: u64,
    pub selector: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// The zone of its volume.
    pub zone: Option<String>,
}

impl App {
    fn template(&self, name: &str) -> Value {
        let container = json!({"name": name, "resources": {"requests": {"cpu": format!("{}m", self.cpu_thousandths)}}});
        let volumes = self.zone.as_ref().map(|_| json!([{"name": name, "persistentVolumeClaim": {"claimName": name}}]));
        let tolerations = json!([{"key": TEMPLATE_KEY, "operator": "Exists"}]);
        let spec = json!({
            "containers": [container], "nodeSelector": self.selector, "volumes": volumes, "tolerations": tolerations
        });
        json!({"metadata": {"namespace": "default", "annotations": self.annotations}, "spec": spec})
    }

    /// Pending, unless it is given a node.
    fn pod(&self, (kind, owner): (&str, &str), name: &str, node: &str) -> Pod {
        let mut pod = self.template(owner);
        (pod["metadata"]["name"], pod["metadata"]["uid"], pod["spec"]["nodeName"]) =
            (json!(name), json!(name), json!(node));
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": true}]);
        pod["status"]["conditions"] = match node {
            "" => json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]),
            _ => json!([{"type": "Ready", "status": "True"}]),
        };
        serde_json::from_value(pod).ok().and_then(Pod::kept).expect("the planner keeps such a pod")
    }
}

impl Cluster {
    /// Changes an application, which is new if need be. Two of its pods fill a small machine.
    pub fn edit_app(&mut self, name: &str, change: impl FnOnce(&mut App)) {
        let app = self.apps.entry(name.into()).or_insert(App { cpu_thousandths: 1500, ..App::default() });
        change(app);
        if let Some(zone) = &app.zone {
            let terms = json!([{"matchExpressions": [{"key": ZONE_LABEL, "operator": "In", "values": [zone]}]}]);
            let (claim, affinity) =
                (json!({"namespace": "default", "name": name}), json!({"nodeSelectorTerms": terms}));
            let spec = json!({"claimRef": claim, "nodeAffinity": {"required": affinity}});
            let volume = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).ok();
            self.store.put(volume.and_then(Volume::tied_down).expect("the volume has a zone"));
        }
    }

    pub fn add_daemon_set(&mut self, cpu_thousandths: u64) {
        let template = self.daemon.insert(App { cpu_thousandths, ..App::default() }).template(DAEMON);
        let metadata = json!({"namespace": "default", "name": DAEMON});
        let set = serde_json::from_value(json!({"metadata": metadata, "spec": {"selector": {}, "template": template}}));
        self.store.put(set.ok().and_then(DaemonSet::making_pods).expect("the DaemonSet makes pods"));
    }

    pub fn pending_pods(&self) -> impl Iterator<Item = &Pod> {
        self.store.all::<Pod>().filter(|pod| pod.node.is_empty())
    }

    pub(super) fn run_apps(&mut self) {
        self.run_daemon_set();
        for (owner, app) in self.apps.clone() {
            let own = self.store.all::<Pod>().filter(|pod| pod.owner.as_ref() == Some(&owner) && pod.ends_at.is_none());
            let mut pods = Vec::from_iter(own.map(|pod| (pod.node.is_empty(), pod.name.clone())));
            pods.sort();
            for (_, name) in pods.split_off(app.replicas.min(pods.len())) {
                self.store.delete(Kind::Pod, &name);
            }
            for (_, name) in pods.iter().filter(|(is_pending, _)| *is_pending) {
                let Some(node) = self.emptiest_node(&app) else { break };
                self.store.edit(name, |pod: &mut Pod| {
                    (pod.node, pod.role, pod.is_ready) = (node.into(), PodRole::Other, true)
                });
            }
            for _ in pods.len()..app.replicas {
                let (name, node) = (format!("{owner}-{}", self.store.version()), self.emptiest_node(&app));
                self.store.create(app.pod(("ReplicaSet", &owner), &name, &node.unwrap_or_default()));
            }
        }
    }

    fn run_daemon_set(&mut self) {
        let Some(daemon) = &self.daemon else { return };
        let nodes = self.store.all::<Node>().filter(|node| !node.is_uninitialized());
        for node in Vec::from_iter(nodes.map(|node| node.id.name.clone())) {
            if !self.store.has(Kind::Pod, &format!("default/{DAEMON}-{node}")) {
                self.store.create(daemon.pod(("DaemonSet", DAEMON), &format!("{DAEMON}-{node}"), &node));
            }
        }
    }

    /// Of those that would take one of its pods. Like the real scheduler, this one spreads them out.
    pub fn emptiest_node(&self, app: &App) -> Option<String> {
        let allows = |node: &&Node| {
            let has = |key: &str, value| node.labels.get(key) == Some(value);
            (node.is_in_service() && !node.is_uninitialized() && !is_fenced(node))
                && app.selector.iter().all(|(key, value)| has(key, value))
                && app.zone.iter().all(|zone| has(ZONE_LABEL, zone))
        };
        let left = |node: &Node| {
            let pods = self.store.all::<Pod>().filter(|pod| pod.node == node.id.name);
            let asked: u64 = pods.map(|pod| pod.shape.requests().cpu_thousandths).sum();
            Some((node.allocatable.cpu_thousandths.checked_sub(asked + app.cpu_thousandths)?, node.id.name.clone()))
        };
        self.store.all::<Node>().filter(allows).filter_map(left).max().map(|(_, name)| name)
    }
}
