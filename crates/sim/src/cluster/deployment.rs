//! A Deployment that allows a surge: its ReplicaSet, and pods that take a while to be Ready.

use std::collections::BTreeMap;

use drover_planner::object::{Kind, Pod, PodRole, PodTraits, Surge};
use jiff::{SignedDuration, Timestamp};

use super::{Cluster, pod_on};
use crate::rng::Rng;

const OWNER: &str = "shop";
const START_TIME: SignedDuration = SignedDuration::from_secs(4);

#[derive(Default)]
pub struct Deployment {
    pub replicas: usize,
    /// New pods do not become Ready.
    pub is_broken: bool,
    /// When each pod that is starting will be Ready.
    starting: BTreeMap<String, Timestamp>,
}

impl Cluster {
    /// The pods that the ReplicaSet counts.
    pub fn replicas(&self) -> impl Iterator<Item = &Pod> {
        self.store.all::<Pod>().filter(|pod| pod.role == PodRole::Replica && pod.ends_at.is_none())
    }

    /// Returns whether a pod is starting.
    pub(super) fn run_deployment(&mut self, rng: &mut Rng) -> bool {
        let (now, deployment) = (self.store.now, &mut self.deployment);
        for (name, _) in deployment.starting.extract_if(.., |_, ready_at| *ready_at <= now && !deployment.is_broken) {
            self.store.edit(&name, |pod: &mut Pod| pod.is_ready = true);
        }
        if self.replicas().count() > self.deployment.replicas {
            let least_useful = self.replicas().min_by_key(|pod| pod.is_ready).map(|pod| pod.name.clone());
            least_useful.iter().for_each(|name| self.store.delete(Kind::Pod, name));
        } else if self.replicas().count() < self.deployment.replicas
            && let Some(node) = self.schedule(rng)
        {
            let (name, owner) = (format!("default/{OWNER}-{}", self.store.version()), Some(OWNER.into()));
            self.deployment.starting.insert(name.clone(), now + START_TIME);
            self.store.create(pod_on(
                &node,
                &name,
                &name,
                PodTraits { owner, role: PodRole::Replica, ..PodTraits::default() },
            ));
        }
        !self.deployment.starting.is_empty() && !self.deployment.is_broken
    }

    pub(super) fn surge(&mut self, name: &str) {
        let ready = self.replicas().filter(|pod| pod.is_ready).count().max(1).min(self.deployment.replicas);
        self.store.edit(name, |pod: &mut Pod| {
            if pod.role == PodRole::Replica {
                pod.role = PodRole::Surged(Box::new(Surge { owner: OWNER.into(), hash: String::new(), ready }));
                pod.owner = None;
            }
        });
    }

    pub(super) fn unsurge(&mut self, name: &str) {
        self.store.edit(name, |pod: &mut Pod| (pod.role, pod.owner) = (PodRole::Replica, Some(OWNER.into())));
    }
}
