//! One application: its pods, the scheduler that places them, and its disruption budget.

use drover_planner::action::{EvictionRefusal, PodRequest};
use drover_planner::object::{Kind, Node, Pod, PodRole, PodTraits};
use jiff::SignedDuration;

use super::{Cluster, Server};
use crate::rng::Rng;

const GRACE_PERIOD: SignedDuration = SignedDuration::from_secs(30);

#[derive(Default)]
pub struct Workload {
    pub replicas: usize,
    /// How many of them are stateful.
    pub stateful: usize,
    pub min_available: usize,
    /// Evicted pods never end, as with a finalizer that nobody removes.
    pub hangs: bool,
    /// Kubernetes leaves them on a fenced node.
    pub tolerates_fence: bool,
}

impl Cluster {
    /// Those that a drain must move.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        let stays =
            |pod: &Pod| matches!(pod.role, PodRole::ControlPlane(_) | PodRole::UnreadyDaemon { .. } | PodRole::Fixed);
        self.store.all::<Pod>().filter(move |pod| pod.node == node && !stays(pod))
    }

    pub(super) fn run_workload(&mut self, rng: &mut Rng) {
        self.evict_by_taint();
        let has_ended = |pod: &&Pod| {
            let node = self.store.get::<Node>(&pod.node);
            node.is_none_or(|node| {
                pod.ends_at.is_some()
                    && node.is_ready()
                    && self.servers.get(&*pod.node).is_none_or(Server::responds)
                    && !self.workload.hangs
            })
        };
        let bound = self.store.all::<Pod>().filter(|pod| !pod.node.is_empty());
        let ended: Vec<String> = bound.filter(has_ended).map(|pod| pod.name.clone()).collect();
        ended.iter().for_each(|name| self.store.delete(Kind::Pod, name));

        for index in 0..self.workload.replicas {
            let name = format!("default/web-{index}");
            if self.store.get::<Pod>(&name).is_some() {
                continue;
            }
            let Some(node) = self.schedule(rng) else { return };
            let uid = format!("pod-{}", self.store.version());
            let is_stateful = index < self.workload.stateful;
            let traits = PodTraits { owner: Some("web".into()), is_ready: true, is_stateful, ..PodTraits::default() };
            self.store.create(pod_on(&node, &name, &uid, traits));
        }
    }

    fn evict_by_taint(&mut self) {
        let fenced = self.store.all::<Node>().filter(|node| is_fenced(node) && !self.workload.tolerates_fence);
        let pods = fenced.flat_map(|node| self.pods_on(&node.id.name)).filter(|pod| pod.ends_at.is_none());
        for name in Vec::from_iter(pods.map(|pod| pod.name.clone())) {
            self.delete_pod(&name);
        }
    }

    pub fn delete_pod(&mut self, name: &str) {
        let now = self.store.now;
        self.store.edit(name, |pod: &mut Pod| {
            let deleted_at = *pod.deleted_at.get_or_insert(now);
            pod.ends_at.get_or_insert(deleted_at + GRACE_PERIOD);
        });
    }

    /// The pods tolerate every other taint.
    pub(super) fn schedule(&self, rng: &mut Rng) -> Option<String> {
        let fits = |node: &&Node| node.is_in_service() && !node.is_uninitialized() && !is_fenced(node);
        rng.pick(self.store.all::<Node>().filter(fits)).map(|node| node.id.name.clone())
    }

    pub(super) fn ask(&mut self, asked: &Pod, how: PodRequest) -> Result<(), EvictionRefusal> {
        let Some(pod) = self.store.get::<Pod>(&asked.name).filter(|pod| pod.uid == asked.uid) else { return Ok(()) };
        if how == PodRequest::Purge {
            self.store.delete(Kind::Pod, &asked.name);
            return Ok(());
        }
        if matches!(how, PodRequest::Surge | PodRequest::Unsurge) {
            if how == PodRequest::Surge {
                self.surge(&asked.name)
            } else {
                self.unsurge(&asked.name)
            }
            return Ok(());
        }
        let is_available = |pod: &&Pod| {
            (pod.role == PodRole::Other && pod.ends_at.is_none())
                && self.store.get::<Node>(&pod.node).is_some_and(Node::is_ready)
        };
        if how != PodRequest::Delete
            && is_available(&pod)
            && self.store.all::<Pod>().filter(is_available).count() <= self.workload.min_available
        {
            let cause = format!("The disruption budget web needs {} healthy pods", self.workload.min_available);
            return Err(EvictionRefusal { pod: pod.name.clone(), cause });
        }
        if how != PodRequest::Trial {
            self.delete_pod(&asked.name);
        }
        Ok(())
    }
}

pub fn pod_on(node: &str, name: &str, uid: &str, traits: PodTraits) -> Pod {
    Pod { name: name.into(), uid: uid.into(), node: node.into(), traits: traits.into() }
}

pub fn is_fenced(node: &Node) -> bool {
    node.taints.iter().any(|taint| taint.key == drover_api::names::OUT_OF_SERVICE_TAINT)
}
