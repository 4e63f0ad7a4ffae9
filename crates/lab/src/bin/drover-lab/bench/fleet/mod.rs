//! A large cluster in its costliest form: each node is a cloud machine with an Instance, a Host and an agent's account.

mod agents;
pub mod client;
pub mod objects;

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use drover_api::cloud::{Class, Owner};
use drover_api::deckhouse::node_group::{NodeGroup, NodeGroupStatus};
use drover_api::hash::short_id;
use drover_lab::{CloudKind, Lab, Machines, manifests};
use kube::Api;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use self::client::{Client, for_each};
use self::objects::{HOSTS, INSTANCES, Machine, NAMESPACES, NODES};

const USERS: u32 = 3;
/// The API server needs some minutes for the writes of 5,000 nodes.
const PATIENCE: Duration = Duration::from_secs(1800);
/// A term must outlast a restart of the API server, for a relist to fill the same snapshot.
const LEASE: &str = "--lease-seconds=600";

pub struct Fleet<'a> {
    pub lab: &'a Lab,
    pub nodes: u32,
    pub groups: u32,
}

impl Fleet<'_> {
    /// Makes all objects, as machines that have just booted.
    pub fn create(&self) -> Result<()> {
        let lab = self.lab;
        lab.install_drover()?;
        lab.kubectl().wait_for("--namespace=drover-system configmap kube-root-ca.crt", |_| true)?;
        lab.make_room_for_a_fleet()?;
        let cloud = lab.start_cloud(CloudKind::External, Machines::Records)?;
        let mut all = cloud.manifests()?;
        let class = Class::External(serde_json::from_value(all[2]["spec"].clone())?);
        let template = short_id(&[&cloud.name(), &short_id(&[&class.recipe()]), ""]);
        let sizes = 1..=2 * self.nodes.div_ceil(self.groups);
        let group = |number| manifests::cloud_group(&self.group(number), CloudKind::External, "small", sizes.clone());
        all.extend((0..self.groups).map(group).chain((0..USERS).map(objects::user)));
        lab.kubectl().apply_all(&all)?;

        let cluster = lab.kubectl().get("namespace kube-system")?["metadata"]["uid"].take();
        let plant = |serial: u32| {
            let (name, cluster) = (self.node(serial), cluster.as_str().unwrap_or_default().into());
            let made = cloud.plant(&Owner { cluster, instance: name.clone(), serial: serial.into() }.tags())?;
            let (id, address, template) = (made.id, made.address.to_string(), template.clone());
            Ok(Machine { name, group: self.group(serial), serial, id, address, provider: cloud.name(), template })
        };
        let machines = (0..self.nodes).map(plant).collect::<Result<Vec<_>>>()?;
        Client::run(lab, async |client| {
            let create = async |machine: &Machine| {
                client.create(INSTANCES, &machine.instance()).await?;
                client.create(HOSTS, &machine.host()).await?;
                client.create(NODES, &machine.node()).await
            };
            for_each(&machines, create).await
        })
    }

    /// Leaves the controller running, with every node up to date.
    pub fn join(&self) -> Result<()> {
        self.restart_controller()?;
        self.run_agents_until(|status| status.last_good_revision.is_some())
    }

    fn group(&self, number: u32) -> String {
        format!("group-{}", number % self.groups)
    }

    pub fn node(&self, number: u32) -> String {
        format!("{}-{:.10}", self.group(number), short_id(&[&number.to_string()]))
    }

    pub fn restart_controller(&self) -> Result<()> {
        self.lab.controller().kill()?;
        self.lab.kubectl().delete("--namespace=drover-system leases --all")?;
        self.lab.controller().start(&[LEASE])
    }

    /// Until all nodes are Ready and up to date, and `holds` of each group.
    pub fn run_agents_until(&self, holds: impl Fn(&NodeGroupStatus) -> bool + Send + Sync) -> Result<()> {
        let index = self.lab.kubectl().get("--namespace=drover-hosts configmap agent")?;
        let build: Value = serde_json::from_str(index["data"]["amd64"].as_str().context("no agent is stored")?)?;
        Client::run(self.lab, async |client| {
            let (groups, deadline) = (Api::<NodeGroup>::all(client.0.clone()), Instant::now() + PATIENCE);
            let wait = async {
                loop {
                    let all = groups.list(&Default::default()).await?.into_iter().filter_map(|group| group.status);
                    let done = all.filter(|it| it.up_to_date == it.nodes && it.error.is_empty() && holds(it));
                    let ready: u32 = done.map(|status| status.ready).sum();
                    if ready == self.nodes {
                        return Ok(());
                    }
                    ensure!(Instant::now() < deadline, "only {ready} of {} nodes are done", self.nodes);
                    sleep(Duration::from_millis((self.groups * 40).max(100).into())).await;
                }
            };
            tokio::select! {
                done = wait => done,
                ended = agents::run(client, build["sha256"].as_str().unwrap_or_default()) => bail!("the agents ended: {ended:?}"),
            }
        })
    }

    /// Running pods that each ask for `cpu`, dealt out to the nodes in turn.
    pub fn add_pods(&self, numbers: Range<u32>, cpu: &str) -> Result<()> {
        Client::run(self.lab, async |client| {
            for team in (0..NAMESPACES).filter(|_| numbers.start == 0).map(|number| format!("team-{number}")) {
                client.create("/api/v1/namespaces", &json!({"metadata": {"name": team}})).await?;
                let accounts = format!("/api/v1/namespaces/{team}/serviceaccounts");
                client.create(&accounts, &json!({"metadata": {"name": "default"}})).await?;
            }
            let running = objects::running();
            let start =
                async |number| add_pod(client, number, &self.node(number % self.nodes), cpu, &running).await.map(drop);
            for_each(numbers, start).await
        })
    }
}

/// Returns its path.
pub async fn add_pod(client: &Client, number: u32, node: &str, cpu: &str, status: &Value) -> Result<String> {
    let (pods, pod) = objects::pod(number, node, cpu);
    client.create(&pods, &pod).await?;
    let path = format!("{pods}/{}", pod["metadata"]["name"].as_str().unwrap_or_default());
    client.patch(&format!("{path}/status"), status).await.map(|()| path)
}
