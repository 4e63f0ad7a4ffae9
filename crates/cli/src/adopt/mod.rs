//! `drover adopt`: proposes a group for each pool of a cluster's nodes, and starts them in Observe.

pub mod findings;
pub mod pools;
pub mod proposal;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use drover_api::adoption::Adoptions;
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::names::{GROUP_LABEL, UNINITIALIZED_TAINT, is_dns_name};
use drover_api::policy::NodePolicy;
use drover_api::static_instance::StaticInstance;
use drover_api::status::Reason;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::findings::Cluster;
use self::pools::Pool;
use crate::act::follow::warn_without_controller;
use crate::cluster::{self, Connection, NOT_INSTALLED, POLL_INTERVAL, call};
use crate::install::manifests::Manifest;
use crate::terminal::{self, Consent};

const POLICY_DEADLINE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the manifests and the findings, and change nothing. drover need not be installed
    #[arg(long)]
    dry_run: bool,
    /// Only this one of the groups that it would propose
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// A node label of your own that tells pools apart
    #[arg(long, value_name = "LABEL", value_parser = NonEmptyStringValueParser::new())]
    by: Option<String>,
    /// Have a DaemonSet with this image of drover install the agent, once a group is Active
    #[arg(long, value_name = "IMAGE", value_parser = NonEmptyStringValueParser::new())]
    agent_image: Option<String>,
    /// A Secret in drover-installer to pull that image with
    #[arg(long, value_name = "NAME", requires = "agent_image")]
    image_pull_secret: Vec<String>,
    /// Have the agent installed over SSH with these SSHCredentials, once a group is Active
    #[arg(long, value_name = "NAME", conflicts_with = "agent_image")]
    ssh_credentials: Option<String>,
    /// json has the findings too
    #[arg(short, long, value_name = "FORMAT", value_parser = ["yaml", "json"], default_value = "yaml")]
    output: String,
    #[command(flatten)]
    consent: Consent,
}

/// What drover has in the cluster already.
#[derive(Default)]
struct Present {
    is_installed: bool,
    policies: Vec<NodePolicy>,
    /// Those of its groups and policies.
    names: BTreeSet<String>,
    instances: BTreeSet<String>,
}

pub(crate) async fn run(arguments: Arguments, connection: &Connection) -> Result<()> {
    let credentials = arguments.ssh_credentials.as_deref();
    ensure!(credentials.is_none_or(is_dns_name), "--ssh-credentials is not a name; give it as kubectl shows it");
    let (client, address) = connection.open().await?;
    let (present, (cluster, mut findings)) = (Present::read(&client).await?, survey(&client).await?);
    findings.extend(cluster.findings());
    let pools = choose_pools(&arguments, &cluster.nodes, &present)?;
    let (policies, others) =
        (Vec::from_iter(pools.iter().map(proposal::policy)), followers(&arguments, &pools, &present)?);

    if arguments.output == "json" {
        terminal::json(&json!({"manifests": Vec::from_iter(policies.iter().chain(&others)), "findings": findings}))?;
    } else {
        policies.iter().chain(&others).try_for_each(print)?;
    }
    findings.iter().for_each(|finding| terminal::progress(format_args!("{}: {}", finding.code, finding.message)));
    if policies.is_empty() && others.is_empty() {
        terminal::progress("There is nothing to adopt: every node is in a group, or is observed by one.");
        return Ok(());
    }
    let plan = plan(&address, &pools, &arguments);
    if arguments.dry_run {
        plan.iter().for_each(terminal::progress);
        return Ok(());
    }
    ensure!(present.is_installed, "nothing was changed: {NOT_INSTALLED}, or pass --dry-run");
    arguments.consent.ask(&plan)?;
    warn_without_controller(&client).await;
    apply(&client, &policies).await?;
    wait_until_seen(&client, &pools).await?;
    apply(&client, &others).await?;
    terminal::progress("Next: `drover status`. To hand a group over, set spec.mode to Active in its NodePolicy.");
    Ok(())
}

impl Present {
    async fn read(client: &Client) -> Result<Self> {
        let served = cluster::list_if_served(&Api::<NodePolicy>::all(client.clone()), ListParams::default()).await?;
        let Some(policies) = served else { return Ok(Self::default()) };
        let groups = cluster::list::<PartialObjectMeta<NodeGroup>>(client).await?;
        let names =
            groups.iter().map(ResourceExt::name_any).chain(policies.iter().map(ResourceExt::name_any)).collect();
        let instances = cluster::list::<PartialObjectMeta<StaticInstance>>(client).await?;
        Ok(Self {
            is_installed: true,
            policies,
            names,
            instances: instances.iter().map(ResourceExt::name_any).collect(),
        })
    }
}

/// With a finding for each kind of workload that cannot be read.
async fn survey(client: &Client) -> Result<(Cluster, Vec<Reason>)> {
    async fn all<K>(client: &Client, gaps: &mut Vec<Reason>) -> Vec<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let listed = cluster::list(client).await;
        listed.map_err(|error| gaps.push(Reason::new("NotChecked", format!("{error:#}")))).unwrap_or_default()
    }
    let mut gaps = Vec::new();
    let cluster = Cluster {
        version: call("read the cluster's version", client.apiserver_version()).await?.git_version,
        nodes: cluster::list(client).await?,
        budgets: all(client, &mut gaps).await,
        deployments: all(client, &mut gaps).await,
        stateful_sets: all(client, &mut gaps).await,
        daemon_sets: all(client, &mut gaps).await,
    };
    Ok((cluster, gaps))
}

fn choose_pools<'a>(arguments: &Arguments, nodes: &'a [Node], present: &Present) -> Result<Vec<Pool<'a>>> {
    if let Some(key) = &arguments.by {
        ensure!(nodes.iter().any(|node| node.labels().contains_key(key)), "no node has the label {key}; correct --by");
    }
    let adoptions = Adoptions::of(&Vec::from_iter(&present.policies));
    let is_free = |node: &Node| {
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        !node.labels().contains_key(GROUP_LABEL)
            && adoptions.claim(&node.labels().clone().into()).is_none()
            && taints.all(|taint| taint.key != UNINITIALIZED_TAINT)
    };
    // Nodes may still name a group that is gone, and would be members of a new one of that name.
    let named = nodes.iter().filter_map(|node| node.labels().get(GROUP_LABEL));
    let taken = present.names.iter().chain(named).cloned().collect();
    let mut pools = pools::find(nodes, arguments.by.as_deref(), is_free, taken);
    if let Some(group) = &arguments.group {
        let known = Vec::from_iter(pools.iter().map(|pool| pool.name.clone()).chain(adopting_groups(present)));
        ensure!(known.contains(group), "there is no pool {group}; there are: {}", terminal::names(&known));
        pools.retain(|pool| pool.name == *group);
    }
    Ok(pools)
}

fn adopting_groups(present: &Present) -> impl Iterator<Item = String> {
    let adopting = present.policies.iter().filter(|policy| policy.spec.adopt.is_some());
    adopting.flat_map(|policy| policy.spec.node_groups.clone())
}

/// What may exist only once the policies do.
fn followers(arguments: &Arguments, pools: &[Pool<'_>], present: &Present) -> Result<Vec<Value>> {
    let mut manifests = Vec::from_iter(pools.iter().map(|it| proposal::group(it, arguments.ssh_credentials.is_some())));
    if let Some(credentials) = &arguments.ssh_credentials {
        for (pool, node) in pools.iter().flat_map(|pool| pool.nodes.iter().map(move |node| (pool, node))) {
            let name = node.name_any();
            ensure!(
                !present.instances.contains(&name),
                "StaticInstance {name} exists; delete it, or use --agent-image"
            );
            manifests.push(proposal::static_instance(pool, node, credentials)?);
        }
    }
    if let Some(image) = &arguments.agent_image {
        let groups = BTreeSet::from_iter(pools.iter().map(|pool| pool.name.clone()).chain(adopting_groups(present)));
        let groups =
            Vec::from_iter(groups.into_iter().filter(|it| arguments.group.as_ref().is_none_or(|only| only == it)));
        if !groups.is_empty() {
            manifests.extend(proposal::installer(&groups, image, &arguments.image_pull_secret)?);
        }
    }
    Ok(manifests)
}

fn print(manifest: &Value) -> Result<()> {
    terminal::result("---")?;
    serde_saphyr::to_string(manifest)?.lines().try_for_each(terminal::file_line)
}

fn plan(address: &str, pools: &[Pool<'_>], arguments: &Arguments) -> Vec<String> {
    let mut lines = vec![format!("Adopt in {address}:")];
    for pool in pools {
        let nodes = terminal::names(&Vec::from_iter(pool.nodes.iter().map(|node| node.name_any())));
        lines.push(format!("  NodeGroup {} observes {nodes}. No node is changed, not even labelled.", pool.name));
    }
    lines.push(match (&arguments.agent_image, &arguments.ssh_credentials) {
        (Some(_), _) => {
            "  In a group that is Active, a pod on each node, with root's rights there, installs the agent.".into()
        }
        (_, Some(_)) => "  In a group that is Active, the agent is installed over SSH.".into(),
        _ => "  No agent is installed; --agent-image or --ssh-credentials arranges for one.".into(),
    });
    lines
}

async fn apply(client: &Client, manifests: &[Value]) -> Result<()> {
    for manifest in manifests {
        Manifest::unlabelled(manifest)?.apply(client).await?;
    }
    Ok(())
}

/// A controller that saw a group before its policy would take that group for Active.
async fn wait_until_seen(client: &Client, pools: &[Pool<'_>]) -> Result<()> {
    let (policies, started) = (Api::<NodePolicy>::all(client.clone()), Instant::now());
    for name in pools.iter().map(|pool| &pool.name) {
        while call(format!("read NodePolicy {name}"), policies.get(name)).await?.status.is_none()
            && cluster::leader(client).await?.is_some()
        {
            let cure = "look at its log, delete that policy, and run this again";
            ensure!(started.elapsed() < POLICY_DEADLINE, "the controller has not seen NodePolicy {name}; {cure}");
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
    Ok(())
}
