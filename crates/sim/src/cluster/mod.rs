//! The truth: what the API server stores, and what is really on each server.

mod agent;
mod backup;
mod cloud;
mod cloud_user;
mod deployment;
mod effects;
mod runs;
mod scheduler;
mod server;
mod sickness;
mod store;
mod user;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use drover_api::cloud::CloudKind;
use drover_api::deckhouse::node_group::NodeGroupSpec;
use drover_api::gate::{Gate, GateSpec, Leader};
use drover_api::names::SINGLETON;
use drover_api::operation::Operation;
use drover_api::static_instance::StaticInstance;
use drover_api::status::Reason;
use drover_planner::object::{Id, Source, SourceData};
use jiff::{SignedDuration, Timestamp};

pub use self::agent::{BROKEN_AGENT, certificate_request};
pub use self::backup::Backup;
pub use self::cloud::{ARM, Cloud, DOOMED, DUD, LARGE, SMALL, Vm};
pub use self::cloud_user::{CLUSTER_UID, PROVIDER, ZONES};
pub use self::deployment::Deployment;
use self::runs::Behaviour;
pub use self::runs::{ASKS_APPROVAL, FAILS};
pub use self::scheduler::App;
pub use self::server::Server;
pub use self::sickness::{Ailment, Bmc};
pub use self::store::{Change, Store, Stored};
pub use self::user::{FOREIGN_KEY, TEMPLATE_KEY, ZONE_KEY, instance_name};
pub use self::workload::{Workload, is_fenced, pod_on};
use crate::rng::Rng;

pub const AUTHORITY: &str = include_str!("authority.crt");
pub const API_ADDRESS: &str = "10.0.0.1";

#[derive(Default)]
pub struct Cluster {
    pub store: Store,
    pub servers: BTreeMap<String, Server>,
    /// How long a silent node stays Ready.
    pub node_grace: SignedDuration,
    pub workload: Workload,
    pub deployment: Deployment,
    pub apps: BTreeMap<String, App>,
    daemon: Option<App>,
    pub cloud: Cloud,
    /// By machine, the UID of the Instance that its token ends with.
    pub join_tokens: BTreeMap<String, String>,
    /// The user's manifests, whether or not they are applied: groups, and the servers that have a StaticInstance.
    pub groups: BTreeMap<String, NodeGroupSpec>,
    pub pool: BTreeSet<String>,
    /// Likewise: the kind of the one CloudProvider, and each group's machine type.
    pub cloud_kind: Option<CloudKind>,
    pub classes: BTreeMap<String, String>,
    /// The joins whose StaticInstance the user deleted on purpose.
    pub deleted_alone: BTreeSet<String>,
    /// The nodes that the user has declared gone for good.
    pub forgotten: BTreeSet<String>,
    /// The joins whose node the user has moved to another group.
    pub relabelled: BTreeSet<String>,
    /// The UIDs of the Nodes that the user keeps cordoned.
    pub cordoned_by_user: BTreeSet<String>,
    /// By the request's name: approved, or why not.
    pub verdicts: BTreeMap<String, Result<(), Reason>>,
    /// The queries and CronJobs that say no (or `etcd`), and by name, the CronJob of each Job that was made.
    pub failing_probes: BTreeSet<String>,
    pub jobs: BTreeMap<String, String>,
    /// The last one that a story has taken.
    pub backup: Option<Backup>,
    /// What each revision does on a host.
    behaviours: BTreeMap<String, Behaviour>,
}

impl Cluster {
    pub const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

    /// With drover installed, and just enough to discover its settings from.
    pub fn new() -> Self {
        let mut cluster = Self::default();
        cluster.store.now = Self::START;
        cluster.describe(Source::ServerVersion, "v1.34.3");
        cluster.describe(Source::ApiEndpoints, &format!("https://{API_ADDRESS}:6443"));
        cluster.describe(Source::ApiService, "10.96.0.1");
        cluster.describe(Source::KubeDnsService, "10.96.0.10");
        cluster.describe_in_file(Source::RootCa, "ca.crt", AUTHORITY);
        cluster.describe_in_file(Source::Corefile, "Corefile", "kubernetes cluster.local in-addr.arpa {");
        cluster.install_agent("00");
        cluster.store.put(SourceData::values(Source::InstanceDefinition, Vec::new()));
        cluster
    }

    pub fn install_agent(&mut self, sha256: &str) {
        self.describe_in_file(Source::AgentIndex, "amd64", &format!(r#"{{"sha256":"{sha256}","size":1,"chunks":[]}}"#));
    }

    pub fn describe(&mut self, source: Source, value: &str) {
        self.store.put(SourceData::values(source, vec![value.into()]));
    }

    pub fn describe_in_file(&mut self, source: Source, file: &str, text: &str) {
        self.store.put(SourceData { source, files: [(file.into(), text.into())].into(), values: Vec::new() });
    }

    pub fn gate(&self) -> Option<&GateSpec> {
        self.store.get::<Gate>(SINGLETON).map(|gate| &gate.spec)
    }

    pub fn instance(&self, server: &str) -> Option<&StaticInstance> {
        self.store.get(&instance_name(server))
    }

    pub fn open_operations(&self) -> impl Iterator<Item = &Operation> {
        self.store.all::<Operation>().filter(|operation| operation.phase().is_open())
    }

    pub fn server_at(&self, address: &str) -> Option<&Server> {
        self.servers.values().find(|server| server.address == address)
    }

    /// Gives agents, kubelets and the scheduler a turn. Returns whether any has more to do.
    pub(crate) fn tick(&mut self, rng: &mut Rng) -> bool {
        let mut is_busy = self.run_cloud();
        for server in self.servers.values_mut() {
            is_busy |= server.run_user_data(&mut self.store, &self.join_tokens);
            server.follow_order(&self.store, &self.behaviours);
            is_busy |= server.run_agent(&mut self.store, &self.verdicts);
            is_busy |= server.is_running_steps();
            is_busy |= server.run_kubelet(&mut self.store, self.node_grace);
        }
        self.run_workload(rng);
        self.run_apps();
        self.run_deployment(rng) || is_busy
    }

    pub(crate) fn take_gate(&mut self, identity: String, has_seen_restore: bool) -> Leader {
        let leader = Leader { identity, epoch: self.gate().map_or(0, |gate| gate.leader.epoch) + 1 };
        self.store.create(Gate::new(SINGLETON, GateSpec::default()));
        let now = self.store.now;
        self.store.edit(SINGLETON, |gate: &mut Gate| {
            gate.spec.leader = leader.clone();
            if has_seen_restore {
                gate.spec.pause_for_restore("the Lease has gone back", now);
            }
        });
        leader
    }
}

/// The store fills in the rest.
pub fn named(name: impl Into<String>) -> Id {
    Id { name: name.into(), ..Id::default() }
}
