//! `drover uninstall`: takes drover out, and touches no pod, no host and no cloud machine.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use drover_api::cloud::{Instance, InstancePhase};
use drover_api::names::{
    CORDON_ANNOTATION, GROUP_LABEL, HOSTS_NAMESPACE, INSTANCE_FINALIZER, MANAGED_BY, MANAGED_BY_LABEL,
    SCRIPTS_NAMESPACE,
};
use drover_api::operation::Operation;
use drover_api::static_instance::StaticInstance;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::manifests::{self, Manifest, is_ours};
use crate::cluster::{self, Connection, POLL_INTERVAL, call_if_present, call_unless, list_if_served};
use crate::terminal::{self, Consent};

const PURGE_DEADLINE: Duration = Duration::from_secs(120);
/// A kubelet's status write can get between a read and a patch, but hardly five times running.
const PATCH_TRIES: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also delete the CRDs with all their objects, and drover's namespaces with all their Secrets
    #[arg(long)]
    purge: bool,
    #[command(flatten)]
    consent: Consent,
}

pub(crate) async fn run(arguments: Arguments, connection: &Connection) -> Result<()> {
    let (client, address) = connection.open().await?;
    let crds = installed(&client, manifests::crds()?).await?;
    let namespaces = installed(&client, manifests::namespaces()?).await?;
    // The controller goes first, so that it undoes nothing, and each right before the policy that narrows it.
    let mut rights = vec![manifests::controller("")?];
    rights.extend(manifests::controller_rights()?.into_iter().chain(manifests::host_rights()?));
    let rights = installed(&client, rights).await?;
    let policies = installed(&client, manifests::policies(&[])?).await?;
    if [&crds, &namespaces, &rights, &policies].iter().all(|found| found.is_empty()) {
        return terminal::result(format_args!("drover is not installed at {address}"));
    }
    arguments.consent.ask(&plan(&client, &address, arguments.purge).await?)?;

    delete(&client, rights.iter()).await?;
    // The label tells a later controller that the account's RoleBinding is in place.
    patch_all(Api::namespaced(client.clone(), HOSTS_NAMESPACE), "unbound", without_group).await?;
    delete_ours::<RoleBinding>(&client, HOSTS_NAMESPACE).await?;
    delete_ours::<Role>(&client, HOSTS_NAMESPACE).await?;
    delete_ours::<ServiceAccount>(&client, SCRIPTS_NAMESPACE).await?;
    delete_ours::<Secret>(&client, SCRIPTS_NAMESPACE).await?;
    delete_ours::<Secret>(&client, HOSTS_NAMESPACE).await?;
    delete_ours::<ConfigMap>(&client, HOSTS_NAMESPACE).await?;
    lift_marks(&client).await?;
    delete(&client, policies.iter().rev()).await?;
    if arguments.purge {
        delete(&client, crds.iter().chain(&namespaces)).await?;
        wait_until_gone(&client, crds.iter().chain(&namespaces)).await?;
    }
    terminal::result(format_args!(
        "drover is removed from {address}. Its nodes keep running. No cloud machine was deleted."
    ))
}

/// Takes drover's finalizers, cordons and taints off. The controller must have stopped, or it puts them back.
pub(super) async fn lift_marks(client: &Client) -> Result<()> {
    patch_all(Api::all(client.clone()), "released", without_finalizer).await?;
    patch_all(Api::all(client.clone()), "uncordoned", without_cordon).await?;
    patch_all(Api::all(client.clone()), "untainted", without_taint).await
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

async fn plan(client: &Client, address: &str, purge: bool) -> Result<Vec<String>> {
    let mut plan = vec![
        format!("Remove drover from {address}:"),
        "  The controller, all rights and admission policies, the stored agent, bundles and join scripts are deleted."
            .into(),
        "  No node is drained and no host is cleaned. Agents stay on their hosts, without rights.".into(),
    ];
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
        let later = if purge { "" } else { ", and go on if drover is installed again" };
        plan.push(format!("  These Operations stop where they are{later}: {}.", terminal::names(&open)));
    }
    plan.push(if purge {
        "  The CRDs are deleted with every NodeGroup, StaticInstance and other object of theirs, \
         and drover's namespaces with every Secret and host's ServiceAccount."
            .into()
    } else {
        "  The CRDs, your resources and Secrets, and the hosts' ServiceAccounts stay, so `drover install` picks them up."
            .into()
    });
    if let Some(leader) = cluster::leader(client).await? {
        plan.push(format!("  Controller {leader} is running. If it runs outside the cluster, stop it first."));
    }
    Ok(plan)
}

async fn delete(client: &Client, manifests: impl Iterator<Item = &Manifest>) -> Result<()> {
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

fn without_finalizer(instance: &PartialObjectMeta<StaticInstance>) -> Option<Value> {
    let others: Vec<_> = instance.finalizers().iter().filter(|name| *name != INSTANCE_FINALIZER).collect();
    (others.len() < instance.finalizers().len()).then(|| json!({"metadata": {"finalizers": others}}))
}

fn without_group(account: &PartialObjectMeta<ServiceAccount>) -> Option<Value> {
    account.labels().contains_key(GROUP_LABEL).then(|| json!({"metadata": {"labels": {GROUP_LABEL: null}}}))
}

fn without_cordon(node: &PartialObjectMeta<Node>) -> Option<Value> {
    let patch = json!({"metadata": {"annotations": {CORDON_ANNOTATION: null}}, "spec": {"unschedulable": null}});
    node.annotations().contains_key(CORDON_ANNOTATION).then_some(patch)
}

fn without_taint(node: &Node) -> Option<Value> {
    let taints = node.spec.as_ref()?.taints.as_ref()?;
    let others: Vec<_> = taints.iter().filter(|taint| taint.key != drover_api::names::OUTDATED_TAINT).collect();
    (others.len() < taints.len()).then(|| json!({"spec": {"taints": others}}))
}

/// Gives each object the patch that `change` makes for it, on the version that `change` saw.
async fn patch_all<K>(api: Api<K>, outcome: &str, change: fn(&K) -> Option<Value>) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + serde::de::DeserializeOwned,
{
    for _ in 0..PATCH_TRIES {
        let mut is_done = true;
        for object in list_if_served(&api, ListParams::default()).await?.unwrap_or_default() {
            let Some(mut patch) = change(&object) else { continue };
            patch["metadata"]["resourceVersion"] = object.resource_version().context("a list has no versions")?.into();
            let (kind, name, parameters) = (K::kind(&()), object.name_any(), PatchParams::default());
            let patch = Patch::Merge(patch);
            match call_unless(&[404, 409], format!("patch {kind} {name}"), api.patch(&name, &parameters, &patch))
                .await?
            {
                Some(_) => terminal::progress(format_args!("{kind} {name} {outcome}")),
                None => is_done = false,
            }
        }
        if is_done {
            return Ok(());
        }
    }
    bail!("{} keep changing; stop the controller and run this again", K::plural(&()))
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
