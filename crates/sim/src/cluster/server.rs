//! One machine: its power, its SSH server and its kubelet.

use drover_api::names;
use drover_api::remote::{Facts, ForeignKubelet, Reply, Response};
use drover_api::status::Reason;
use drover_planner::action::{SshReport, SshTask, SshWork};
use drover_planner::object::{Kind, Node, Readiness, Silence};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Taint;

use super::agent::{Agent, ScriptRun, UserData, certificate_request};
use super::{Ailment, Bmc, Cluster, Store, named};

/// When the controller tells its planner that a Lease is overdue.
const LEASE_OVERDUE: SignedDuration = SignedDuration::from_secs(12);

#[derive(Default)]
pub struct Server {
    /// Where SSH reaches it.
    pub address: String,
    /// What it says of itself, its join aside.
    pub facts: Facts,
    pub zone: Option<usize>,
    /// Zero if its Node tells no size.
    pub cpu_thousandths: u64,
    pub is_on: bool,
    /// It was a machine in the cloud.
    pub is_destroyed: bool,
    pub is_control_plane: bool,
    pub has_local_volume: bool,
    /// Its agent fails to apply any bundle.
    pub has_full_disk: bool,
    /// Its kubelet runs, and says that it is not Ready.
    pub is_unwell: bool,
    /// What it then says.
    pub complaint: String,
    /// Its runs never end.
    pub is_stuck: bool,
    pub ailment: Option<Ailment>,
    pub bmc: Option<Bmc>,
    /// It takes an order to reboot, and stays up.
    pub ignores_reboots: bool,
    pub(super) boot_id: usize,
    silent_since: Option<Timestamp>,
    /// How many ordered runs it has ended.
    pub runs: usize,
    /// How often drover has rebooted it.
    pub boots: usize,
    /// A join reached it while it held another.
    pub was_joined_twice: bool,
    pub was_cleaned_by_hand: bool,
    pub(super) agent: Option<Agent>,
    pub(super) kubelet: Option<Kubelet>,
    pub(super) script: Option<ScriptRun>,
    pub(super) user_data: Option<UserData>,
}

pub(super) struct Kubelet {
    pub addresses: Vec<String>,
    /// A kubelet registers once per start, so a deleted Node stays away until the next boot.
    pub has_registered: bool,
}

impl Server {
    pub const MEMORY_BYTES: u64 = 16 << 30;
    const RESERVED_CPU_THOUSANDTHS: u64 = 100;

    pub fn new(name: &str, address: &str) -> Self {
        let facts = Facts {
            node_name: name.into(),
            machine_id: format!("machine-{address}"),
            addresses: vec![address.into()],
            route_address: address.into(),
            ..Facts::default()
        };
        Self { address: address.into(), facts, is_on: true, complaint: "unwell".into(), ..Self::default() }
    }

    /// As `kubeadm join` leaves it.
    pub fn join_by_other_means(&mut self) {
        self.facts.foreign_kubelet = Some(ForeignKubelet::ThisCluster);
        self.kubelet = Some(Kubelet { addresses: vec![self.address.clone()], has_registered: false });
    }

    pub fn name(&self) -> &str {
        &self.facts.node_name
    }

    pub fn join_id(&self) -> Option<&str> {
        self.agent.as_ref().map(|agent| agent.join_id.as_str())
    }

    /// A restore has taken its join out of the API, and may have brought an earlier Node of its name back.
    pub fn is_forgotten(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.is_forgotten)
    }

    /// Whether it has the kubelet of this Node, running or not.
    pub fn is_behind(&self, node: &Node) -> bool {
        self.kubelet.is_some() && node.id.name == self.name() && node.machine_id == self.facts.machine_id
    }

    /// Its Node may be Ready for a while yet.
    pub fn kubelet_is_gone(&self) -> bool {
        self.kubelet.is_none()
    }

    pub fn power_on(&mut self) {
        if !self.is_destroyed && !std::mem::replace(&mut self.is_on, true) {
            self.restart_kubelet();
            self.boot();
        }
    }

    pub fn restart_kubelet(&mut self) {
        self.kubelet.iter_mut().for_each(|kubelet| kubelet.has_registered = false);
    }

    /// A new system, with a new machine ID and host key.
    pub fn reinstall(&mut self) {
        self.wipe();
        self.script = None;
        self.facts.machine_id.push('+');
    }

    pub(super) fn destroy(&mut self) {
        self.wipe();
        (self.is_destroyed, self.is_on, self.user_data) = (true, false, None);
    }

    pub(super) fn wipe(&mut self) {
        (self.agent, self.kubelet, self.facts.foreign_kubelet) = (None, None, None);
    }

    pub(super) fn inspect(&self) -> Facts {
        Facts { join_id: self.join_id().map(String::from), ..self.facts.clone() }
    }

    pub(super) fn key(&self) -> String {
        format!("ssh-ed25519 {}", self.facts.machine_id)
    }

    /// Returns whether its silence is yet to be noticed.
    pub(super) fn run_kubelet(&mut self, store: &mut Store, grace: SignedDuration) -> bool {
        let (name, now, is_heard) = (self.facts.node_name.clone(), store.now, self.responds() && self.kubelet_runs());
        if let Some(kubelet) = self.kubelet.as_mut().filter(|kubelet| is_heard && !kubelet.has_registered) {
            kubelet.has_registered = true;
            let (machine_id, addresses) = (self.facts.machine_id.clone(), kubelet.addresses.clone());
            let mut node = Node { id: named(&name), machine_id, addresses, ..Node::default() };
            (node.readiness, node.system_uuid) = (Readiness::Ready, self.address.clone());
            node.labels.extend(self.zone.iter().map(|zone| (super::ZONE_KEY.into(), zone.to_string())));
            if let Some(left) = self.cpu_thousandths.checked_sub(Self::RESERVED_CPU_THOUSANDTHS) {
                (node.capacity.cpu_thousandths, node.capacity.memory_bytes) =
                    (self.cpu_thousandths, Self::MEMORY_BYTES);
                (node.allocatable.cpu_thousandths, node.allocatable.pods) = (left, 110);
                node.allocatable.memory_bytes = Self::MEMORY_BYTES;
            }
            if self.is_control_plane {
                node.labels.insert(names::CONTROL_PLANE_LABELS[0].into(), String::new());
            }
            if self.facts.foreign_kubelet.is_none() {
                let (key, effect) = (names::UNINITIALIZED_TAINT.into(), "NoSchedule".into());
                node.taints.push(Taint { key, effect, ..Taint::default() });
                store.create(certificate_request(format!("serving-{}", store.version()), &name, &node.addresses));
            }
            store.create(node);
        }
        // Also stands in for the node controller, which notices the silence.
        let Some(node) = store.get::<Node>(&name).filter(|node| self.facts.machine_id.starts_with(&node.machine_id))
        else {
            store.delete(Kind::Silence, &name);
            return false;
        };
        let is_heard = is_heard && self.is_behind(node);
        self.silent_since = self.silent_since.or(Some(now)).filter(|_| !is_heard);
        let readiness = match self.silent_since {
            None if self.is_unwell => Readiness::NotReady(self.complaint.clone()),
            None => Readiness::Ready,
            Some(since) if now < since + grace => node.readiness.clone(),
            Some(_) => Readiness::Silent,
        };
        let boot_id = if is_heard { self.boot_id.to_string() } else { node.boot_id.clone() };
        if node.readiness != readiness || node.boot_id != boot_id {
            let since =
                if node.readiness == readiness { node.readiness_since } else { drover_api::status::time(now).0 };
            store.edit(&name, |node: &mut Node| {
                (node.readiness, node.readiness_since, node.boot_id) = (readiness, since, boot_id)
            });
        }
        match self.silent_since.filter(|since| now >= *since + LEASE_OVERDUE) {
            Some(since) => store.put(Silence { node: name, since }),
            None => store.delete(Kind::Silence, &name),
        }
        self.silent_since.is_some_and(|since| now < since + grace)
    }

    fn answer(&mut self, store: &mut Store, work: &SshWork) -> Response {
        match work {
            SshWork::Inspect { .. } => Ok(Reply::Inspected(self.inspect())),
            SshWork::Join { node_name, join_id, .. } => self.join(store, node_name, join_id).map(|()| Reply::Joined),
            SshWork::Clean { join_id } if self.join_id() == Some(join_id) => {
                self.wipe();
                Ok(Reply::Cleaned)
            }
            SshWork::Clean { .. } if self.agent.is_some() => Err(Reason::new("OtherJoin", "the host has another join")),
            SshWork::Clean { .. } => Ok(Reply::Cleaned),
            SshWork::Examine { join_id } | SshWork::Reboot { join_id, .. } if self.join_id() != Some(join_id) => {
                Err(Reason::new("OtherJoin", "the host has another join"))
            }
            SshWork::Examine { .. } => Ok(Reply::Examined(self.finding())),
            SshWork::Reboot { boot_id, .. } => {
                self.end_boot(boot_id);
                Ok(Reply::Rebooting)
            }
        }
    }
}

impl Cluster {
    pub(crate) fn ssh(&mut self, task: &SshTask) -> SshReport {
        let server = self.servers.values_mut().find(|server| server.address == task.address);
        let server = server.filter(|server| server.is_on && server.ailment != Some(Ailment::CutOff));
        let (host_key, response) = match server {
            None => (None, Err(Reason::new("Unreachable", format!("{} does not answer", task.address)))),
            Some(server) if !server.responds() => (None, Err(Reason::new("TimedOut", "no SSH server answers"))),
            Some(server) if task.host_key.as_ref().is_some_and(|pinned| *pinned != server.key()) => {
                (None, Err(Reason::new(SshReport::HOST_KEY_CHANGED, "the host has another key")))
            }
            Some(server) => (Some(server.key()), server.answer(&mut self.store, &task.work)),
        };
        SshReport { host_key, jump_host_key: None, response }
    }
}
