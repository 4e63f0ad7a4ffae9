//! `drover status`: what the controller and the agents stored, in one place.

pub(crate) mod explain;
mod forecast;
mod problems;
pub(crate) mod restore;
mod rollouts;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use anyhow::Result;
use drover_api::adoption::Adoptions;
use drover_api::cloud::{CloudProvider, ExternalInstanceClass, Instance};
use drover_api::deckhouse::instance_class::{AwsInstanceClass, OpenStackInstanceClass};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::deckhouse::node_group_configuration::NodeGroupConfiguration;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::fleet::{FleetConfig, FleetStatus};
use drover_api::host::Host;
use drover_api::join_request::JoinRequest;
use drover_api::names::{GROUP_LABEL, SINGLETON};
use drover_api::operation::Operation;
use drover_api::policy::NodePolicy;
use drover_api::ssh_credentials::SshCredentials;
use drover_api::static_instance::StaticInstance;
use drover_api::status::{ConditionsStatus, Reason};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::problems::Problem;
use crate::cluster::{self, Connection};
use crate::terminal::{self, Output};

const HOSTS_PER_INTERVAL: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    output: Output,
    /// Keep running, and print each new count and reason
    #[arg(short, long)]
    watch: bool,
}

/// All that `drover status` shows. It holds no SSHCredentials and no FleetConfig spec, which may have passwords.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The holder of a live Lease.
    pub controller: Option<String>,
    pub fleet: FleetStatus,
    pub node_groups: Vec<NodeGroup>,
    pub static_instances: Vec<StaticInstance>,
    /// Cloud machines.
    pub instances: Vec<Instance>,
    pub hosts: Vec<Host>,
    /// The open ones.
    pub operations: Vec<Operation>,
    pub rollouts: Vec<rollouts::Rollout>,
    pub unmanaged_nodes: Vec<UnmanagedNode>,
    /// By node that is in no group, the group that observes it.
    pub observed_nodes: BTreeMap<String, String>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnmanagedNode {
    pub name: String,
    /// The NodeGroup that its label names, if it has the label.
    pub missing_group: Option<String>,
}

pub(crate) async fn run(arguments: Arguments, connection: &Connection) -> Result<()> {
    let (client, _) = connection.open().await?;
    let mut report = read(&client, Timestamp::now()).await?;
    if arguments.output.is_json() {
        terminal::json(&report)?;
    } else {
        report.lines(Timestamp::now()).iter().try_for_each(terminal::result)?;
    }
    if !arguments.watch {
        return Ok(());
    }
    loop {
        // Each look lists everything, so a large cluster is looked at less often.
        let pause = u32::try_from(2 + report.hosts.len() / HOSTS_PER_INTERVAL).unwrap_or(u32::MAX);
        tokio::time::sleep(cluster::POLL_INTERVAL * pause).await;
        let now = Timestamp::now();
        let Ok(next) = read(&client, now).await.inspect_err(|error| terminal::warning(error)) else { continue };
        let (before, after) = (report.headlines(), next.headlines());
        if arguments.output.is_json() && before != after {
            terminal::json(&next)?;
        }
        for line in after.iter().filter(|line| !arguments.output.is_json() && !before.contains(*line)) {
            terminal::result(format_args!("{} {line}", now.strftime("%T")))?;
        }
        report = next;
    }
}

impl Report {
    fn headlines(&self) -> BTreeSet<String> {
        let groups = self.node_groups.iter().filter_map(|group| {
            let (name, it) = (group.name_any(), group.status.as_ref()?);
            let unpatched = it.unpatched.map(|nodes| format!(", {nodes} to patch")).unwrap_or_default();
            Some(format!(
                "NodeGroup {name}: {} of {} up to date, {} Ready{unpatched}",
                it.up_to_date, it.nodes, it.ready
            ))
        });
        groups.chain(self.problems.iter().map(|it| format!("{} {}: {}", it.kind, it.name, it.reason))).collect()
    }
}

async fn read(client: &Client, now: Timestamp) -> Result<Report> {
    let mut problems = Vec::new();
    let fleets = readable::<FleetConfig>(client, &mut problems).await?;
    let fleet = fleets.into_iter().find(|fleet| fleet.name_any() == SINGLETON);
    let mut report = Report {
        controller: cluster::leader(client).await?,
        fleet: fleet.and_then(|fleet| fleet.status).unwrap_or_default(),
        node_groups: readable(client, &mut problems).await?,
        static_instances: readable(client, &mut problems).await?,
        instances: readable(client, &mut problems).await?,
        hosts: readable(client, &mut problems).await?,
        ..Report::default()
    };
    add_nodes_without_group(client, &mut report).await?;
    let operations = readable::<Operation>(client, &mut problems).await?;
    report.conclude(&operations, &readable(client, &mut problems).await?, now);
    for request in readable::<JoinRequest>(client, &mut problems).await? {
        let refusal = request.status.iter().flat_map(|status| &status.refusal);
        problems.extend(refusal.map(|reason| Problem::new::<JoinRequest>(&request.name_any(), reason.clone())));
    }
    problems.extend(conditions_of::<SshCredentials>(client).await);
    problems.extend(conditions_of::<NodeUser>(client).await);
    problems.extend(conditions_of::<NodeGroupConfiguration>(client).await);
    problems.extend(conditions_of::<NodePolicy>(client).await);
    problems.extend(conditions_of::<AwsInstanceClass>(client).await);
    problems.extend(conditions_of::<OpenStackInstanceClass>(client).await);
    problems.extend(conditions_of::<ExternalInstanceClass>(client).await);
    problems.extend(conditions_of::<CloudProvider>(client).await);
    report.problems.extend(problems);
    Ok(report)
}

/// The objects of a kind, without what only kubectl reads. One that cannot be decoded is a problem, and hides no other.
pub(crate) async fn readable<K>(client: &Client, problems: &mut Vec<Problem>) -> Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let mut objects = Vec::new();
    for guarded in cluster::list::<DeserializeGuard<K>>(client).await? {
        let name = guarded.name_any();
        match guarded.0 {
            Ok(mut object) => {
                object.meta_mut().managed_fields = None;
                object.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");
                objects.push(object);
            }
            Err(_) => {
                let message = "this version of drover cannot read it; use the version that is installed";
                problems.push(Problem::new::<K>(&name, Reason::new("Unreadable", message)));
            }
        }
    }
    Ok(objects)
}

async fn add_nodes_without_group(client: &Client, report: &mut Report) -> Result<()> {
    let groups = cluster::list::<PartialObjectMeta<NodeGroup>>(client).await?;
    let groups: BTreeSet<_> = groups.iter().map(ResourceExt::name_any).collect();
    // A refusal is told where the policies' conditions are read.
    let policies = readable::<NodePolicy>(client, &mut Vec::new()).await.unwrap_or_default();
    let adoptions = Adoptions::of(&Vec::from_iter(&policies));
    for node in cluster::list::<PartialObjectMeta<Node>>(client).await? {
        let (name, labelled) = (node.name_any(), node.labels().get(GROUP_LABEL).cloned());
        match adoptions.group_of(&node.labels().clone().into()).filter(|group| groups.contains(group)) {
            Some(_) if labelled.is_some() => {}
            Some(observer) => drop(report.observed_nodes.insert(name, observer)),
            None => report.unmanaged_nodes.push(UnmanagedNode { name, missing_group: labelled }),
        }
    }
    Ok(())
}

/// Someone who may not read passwords and scripts still gets the rest of the status.
async fn conditions_of<K: Resource<DynamicType = ()>>(client: &Client) -> Vec<Problem> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<K>(&()));
    let objects = cluster::list_if_served(&api, ListParams::default()).await.inspect_err(|it| terminal::warning(it));
    let mut found = Vec::new();
    for mut object in objects.into_iter().flatten().flatten() {
        let status: ConditionsStatus = serde_json::from_value(object.data["status"].take()).unwrap_or_default();
        found.extend(problems::of::<K>(&object.name_any(), [], &status.conditions));
    }
    found
}
