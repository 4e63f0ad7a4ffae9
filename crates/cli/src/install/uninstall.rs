//! `drover uninstall`: takes drover out, and leaves every node, pod and cloud machine running.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use drover_api::cloud::{Instance, InstancePhase};
use drover_api::names::{
    GROUP_LABEL, HOSTS_NAMESPACE, MANAGED_BY, MANAGED_BY_LABEL, SCRIPTS_NAMESPACE, SYSTEM_NAMESPACE,
};
use drover_api::operation::Operation;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{DeleteParams, ListParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::hand_back;
use super::manifests::{self, Manifest, is_ours};
use super::marks::{self, patch_all, without_cordon};
use crate::adopt::proposal;
use crate::cluster::{self, Connection, POLL_INTERVAL, call_if_present, list_if_served};
use crate::terminal::{self, Consent};

const PURGE_DEADLINE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Arguments {
    /// Also delete the CRDs with all their objects, and drover's namespaces with all their Secrets
    #[arg(long)]
    purge: bool,
    /// Touch no host: leave each its agent, without rights, for a later install to pick up
    #[arg(long)]
    keep_agents: bool,
    #[command(flatten)]
    hand_back: hand_back::Arguments,
    #[command(flatten)]
    consent: Consent,
}

pub(crate) async fn run(arguments: Arguments, connection: &Connection) -> Result<()> {
    let (client, address) = connection.open().await?;
    let crds = installed(&client, manifests::crds()?).await?;
    let namespaces = installed(&client, manifests::namespaces()?).await?;
    // The controller goes first, so that it undoes nothing, and each right before the policy that narrows it.
    let controller = [manifests::controller("")?].into_iter().chain(manifests::controller_rights()?);
    let controller = installed(&client, controller.chain(manifests::accessories()?).collect()).await?;
    let installer = installer(&client).await?;
    let rights = installed(&client, manifests::host_rights()?).await?;
    let policies = installed(&client, manifests::policies(&[])?).await?;
    if [&crds, &namespaces, &controller, &installer, &rights, &policies].iter().all(|found| found.is_empty()) {
        return terminal::result(format_args!("drover is not installed at {address}"));
    }
    // Agents that have lost their rights cannot be told anything.
    let hands_back = !arguments.keep_agents && !rights.is_empty();
    arguments.consent.ask(&plan(&client, &address, arguments.purge.then_some(&namespaces), hands_back).await?)?;

    delete(&client, controller.iter().chain(&installer)).await?;
    delete_jobs(&client).await?;
    let left_behind = match hands_back {
        true => hand_back::run(&client, &arguments.hand_back).await?,
        false => kept_agents(&client).await?,
    };
    delete(&client, rights.iter()).await?;
    unbind_agents(&client).await?;
    delete_ours::<Role>(&client, HOSTS_NAMESPACE).await?;
    delete_ours::<ServiceAccount>(&client, SCRIPTS_NAMESPACE).await?;
    delete_ours::<Secret>(&client, SCRIPTS_NAMESPACE).await?;
    delete_ours::<Secret>(&client, HOSTS_NAMESPACE).await?;
    delete_ours::<ConfigMap>(&client, HOSTS_NAMESPACE).await?;
    marks::lift(&client).await?;
    delete(&client, policies.iter().rev()).await?;
    if arguments.purge {
        // The pinned version, in case the namespace is someone else's and stays.
        delete_ours::<ConfigMap>(&client, SYSTEM_NAMESPACE).await?;
        delete(&client, crds.iter().chain(&namespaces)).await?;
        wait_until_gone(&client, crds.iter().chain(&namespaces)).await?;
    }
    left_behind.iter().try_for_each(terminal::result)?;
    terminal::result(format_args!(
        "drover is removed from {address}. Its nodes keep running. No cloud machine was deleted."
    ))
}

/// What `drover adopt` made for its DaemonSets, in the order in which it can go.
pub(super) async fn installer(client: &Client) -> Result<Vec<Manifest>> {
    let all = proposal::installer(&[], "", &[])?.iter().rev().map(Manifest::new).collect::<Result<Vec<_>>>()?;
    // It goes with its namespace.
    installed(client, all.into_iter().filter(|manifest| manifest.kind() != "ServiceAccount").collect()).await
}

/// Takes away each agent's right to its group's bundles.
pub(super) async fn unbind_agents(client: &Client) -> Result<()> {
    // The label tells a later controller that the account's RoleBinding is in place.
    patch_all(Api::namespaced(client.clone(), HOSTS_NAMESPACE), "unbound", without_group).await?;
    delete_ours::<RoleBinding>(client, HOSTS_NAMESPACE).await
}

/// Those of a chart's hooks and of plain manifests, whose names vary.
async fn delete_jobs(client: &Client) -> Result<()> {
    let jobs = Api::<PartialObjectMeta<Job>>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let listed = list_if_served(&jobs, ListParams::default()).await?.unwrap_or_default();
    for name in listed.iter().filter(|job| is_ours(*job)).map(ResourceExt::name_any) {
        call_if_present(format!("delete Job {name}"), jobs.delete(&name, &DeleteParams::background())).await?;
    }
    Ok(())
}

async fn kept_agents(client: &Client) -> Result<Vec<String>> {
    let hosts = hand_back::hosts(client).await?;
    let kept = hosts.iter().filter(|host| hand_back::farewell(host).is_none()).map(ResourceExt::name_any);
    let line = |names: Vec<_>| {
        format!(
            "These nodes keep their agents and users, and depend on drover for API addresses, certificates and OS updates: {}. \
             Install drover again within 20 days, before their tokens end, to manage them or to hand them back.",
            terminal::names(&names)
        )
    };
    Ok(Vec::from_iter(Some(kept.collect()).filter(|names: &Vec<_>| !names.is_empty()).map(line)))
}

async fn installed(client: &Client, manifests: Vec<Manifest>) -> Result<Vec<Manifest>> {
    let mut found = Vec::new();
    for manifest in manifests {
        if manifest.stored(client).await?.as_ref().is_some_and(is_ours) {
            found.push(manifest);
        }
    }
    Ok(found)
}

/// `purged` are the namespaces that go, if the CRDs do.
async fn plan(client: &Client, address: &str, purged: Option<&[Manifest]>, hands_back: bool) -> Result<Vec<String>> {
    let mut plan = vec![
        format!("Remove drover from {address}:"),
        "  The controller, all rights and admission policies, the stored agent, bundles and join scripts are deleted."
            .into(),
        "  No node is drained and no host is cleaned.".into(),
    ];
    plan.extend(match hands_back {
        true => hand_back::plan(&hand_back::hosts(client).await?),
        false => Some("  Agents stay on their hosts, without rights.".into()),
    });
    let nodes = cluster::list::<PartialObjectMeta<Node>>(client).await?;
    let cordoned: Vec<_> = nodes.iter().filter(|node| without_cordon(node).is_some()).map(|it| it.name_any()).collect();
    if !cordoned.is_empty() {
        plan.push(format!("  These nodes are uncordoned: {}.", terminal::names(&cordoned)));
    }
    let instances = list_if_served(&Api::<Instance>::all(client.clone()), ListParams::default()).await?;
    let is_running = |it: &&Instance| !it.spec.foreign && it.phase() < InstancePhase::Gone;
    let machines: Vec<_> = instances.iter().flatten().filter(is_running).map(|it| it.name_any()).collect();
    if !machines.is_empty() {
        plan.push(format!(
            "  These cloud machines keep running, and nothing will delete them: {}. \
             To be rid of them, first lower their groups' sizes to 0.",
            terminal::names(&machines)
        ));
    }
    let operations = list_if_served(&Api::<Operation>::all(client.clone()), ListParams::default()).await?;
    let open: Vec<_> = operations.iter().flatten().filter(|it| it.phase().is_open()).map(|it| it.name_any()).collect();
    if !open.is_empty() {
        let later = if purged.is_some() { "" } else { ", and go on if drover is installed again" };
        plan.push(format!("  These Operations stop where they are{later}: {}.", terminal::names(&open)));
    }
    plan.push(match purged {
        Some(namespaces) => format!(
            "  The CRDs are deleted with every NodeGroup, StaticInstance and other object of theirs, and these with every \
             Secret: {}. A namespace that drover did not make stays, with your Secrets.",
            terminal::names(&Vec::from_iter(namespaces.iter().map(Manifest::to_string)))
        ),
        None => "  The CRDs, and your resources and Secrets stay, so `drover install` picks them up.".into(),
    });
    if let Some((namespace, release)) = super::installed_release(client).await? {
        let command = format!("helm uninstall {release} --namespace {namespace} --no-hooks");
        plan.push(format!("  Helm installed it. Afterwards, run `{command}`."));
    }
    if let Some(leader) = cluster::leader(client).await? {
        plan.push(format!("  Controller {leader} is running. If it runs outside the cluster, stop it first."));
    }
    Ok(plan)
}

pub(super) async fn delete(client: &Client, manifests: impl Iterator<Item = &Manifest>) -> Result<()> {
    for manifest in manifests {
        manifest.delete(client).await?;
    }
    Ok(())
}

/// Deletes what the controller or `drover install` made of one kind, one by one, so that each call is short.
async fn delete_ours<K>(client: &Client, namespace: &str) -> Result<()>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + std::fmt::Debug,
{
    let api = Api::<PartialObjectMeta<K>>::namespaced(client.clone(), namespace);
    let ours = ListParams::default().labels(&format!("{MANAGED_BY_LABEL}={MANAGED_BY}"));
    let objects = list_if_served(&api, ours).await?.unwrap_or_default();
    for name in objects.iter().map(ResourceExt::name_any) {
        let step = format!("delete {} {namespace}/{name}", K::kind(&()));
        call_if_present(step, api.delete(&name, &DeleteParams::default())).await?;
    }
    if !objects.is_empty() {
        terminal::progress(format_args!("{} in {namespace} deleted", terminal::count(objects.len(), &K::kind(&()))));
    }
    Ok(())
}

fn without_group(account: &PartialObjectMeta<ServiceAccount>) -> Option<Value> {
    account.labels().contains_key(GROUP_LABEL).then(|| json!({"metadata": {"labels": {GROUP_LABEL: null}}}))
}

async fn wait_until_gone(client: &Client, manifests: impl Iterator<Item = &Manifest>) -> Result<()> {
    let started = Instant::now();
    for manifest in manifests {
        while manifest.stored(client).await?.is_some() {
            ensure!(
                started.elapsed() < PURGE_DEADLINE,
                "{manifest} is still being deleted; `kubectl describe` shows what holds it"
            );
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
    Ok(())
}
