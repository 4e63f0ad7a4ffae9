//! `drover approve`: allows nodes one disruptive update, to their group's target revision and no other.

use anyhow::{Result, ensure};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::names::{APPROVAL_WANTED_ANNOTATION, APPROVED_ANNOTATION};
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::follow::warn_without_controller;
use super::plan;
use super::selection::Selection;
use crate::cluster::{self, Connection, call};
use crate::terminal::{self, Consent};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(Arguments { selection, consent }: Arguments, connection: &Connection) -> Result<()> {
    let (client, address) = connection.open().await?;
    let groups = cluster::list::<NodeGroup>(&client).await?;
    let (mut approvals, mut lines) = (Vec::new(), Vec::new());
    for machine in selection.machines(&client, "approve").await? {
        let status =
            groups.iter().find(|it| it.metadata.name.as_ref() == machine.group()).and_then(|it| it.status.as_ref());
        let report = machine.host.as_ref().and_then(|it| it.status.as_ref());
        let is_asking =
            machine.node.as_ref().is_some_and(|it| it.annotations().contains_key(APPROVAL_WANTED_ANNOTATION));
        let target = status.and_then(|status| status.target_revision.clone()).filter(|target| {
            is_asking
                || report
                    .is_some_and(|it| it.applied_revision.as_ref() != Some(target) || it.partial_revision.is_some())
        });
        let Some((node, target)) = machine.node.as_ref().zip(target) else {
            ensure!(selection.is_group(), "no update is due on {0}; see `drover explain node {0}`", machine.name);
            continue;
        };
        let cause =
            status.and_then(|status| status.disruption.as_ref()).map(|it| format!(", since {}", it.reason.message));
        lines.push(format!(
            "Allow revision {target} to disrupt {} in {address}{}:",
            machine.name,
            cause.unwrap_or_default()
        ));
        lines.extend(plan::losses(&client, &machine, &[]).await?);
        approvals.push((machine.name.clone(), node.uid(), target));
    }
    if approvals.is_empty() {
        return terminal::result("no update is due in that group, so there is nothing to approve");
    }
    consent.ask(&lines)?;
    warn_without_controller(&client).await;
    let nodes = Api::<Node>::all(client);
    for (name, uid, target) in approvals {
        let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": {APPROVED_ANNOTATION: target}}}));
        call(format!("annotate Node {name}"), nodes.patch_metadata(&name, &PatchParams::default(), &patch)).await?;
        terminal::result(format_args!("{name} is approved for revision {target}, and takes its turn"))?;
    }
    Ok(())
}
