//! `drover install --dry-run`: what an install would change in this cluster.

use anyhow::Result;
use drover_api::names::{CONTROLLER, MANAGED_BY};
use kube::Client;
use kube::api::{DynamicObject, PatchParams};

use super::agent::{self, Agents};
use super::manifests::{self, Manifest};
use super::{controller_account, default_audiences};
use crate::terminal;

pub(super) async fn report(
    client: &Client,
    address: &str,
    namespaces: Vec<Manifest>,
    workloads: Vec<Manifest>,
    agents: &Agents,
) -> Result<()> {
    let audiences = match controller_account(client).await? {
        Some(_) => default_audiences(client, CONTROLLER).await?,
        None => Vec::new(),
    };
    let (rights, policies) = (manifests::controller_rights()?, manifests::policies(&audiences)?);
    let mut changes = Vec::new();
    for manifest in
        [namespaces, manifests::crds()?, rights, policies, manifests::host_rights()?, workloads].iter().flatten()
    {
        changes.extend(change(client, manifest).await?.map(|change| format!("{manifest} would be {change}")));
    }
    let architectures = agent::outdated(client, agents).await?;
    changes.extend(architectures.iter().map(|architecture| format!("The {architecture} agent would be stored")));

    changes.iter().try_for_each(terminal::result)?;
    let state = if changes.is_empty() { "is already up to date" } else { "can be installed" };
    terminal::result(format_args!("drover {state} at {address}. Nothing was changed."))
}

async fn change(client: &Client, manifest: &Manifest) -> Result<Option<&'static str>> {
    // The server cannot try a new object, whose namespace may not exist yet.
    let Some(before) = manifest.stored(client).await? else { return Ok(Some("created")) };
    let after = manifest.send(client, PatchParams::apply(MANAGED_BY).dry_run()).await?;
    Ok((declared(before) != declared(after)).then_some("configured"))
}

/// Without what Kubernetes itself changes between two reads.
fn declared(mut object: DynamicObject) -> impl PartialEq {
    object.data["status"].take();
    (object.metadata.labels, object.data)
}
