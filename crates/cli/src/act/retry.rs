//! `drover retry`: has a halted rollout try again, beginning with the node that failed.

use anyhow::{Context, Result};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::names::{self, RETRY_ANNOTATION};
use jiff::Timestamp;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::follow::warn_without_controller;
use crate::cluster::{Connection, call, call_if_present};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The NodeGroup
    #[arg(long)]
    group: String,
    #[command(flatten)]
    _yes: super::marks::NoQuestion,
}

pub async fn run(Arguments { group: name, .. }: Arguments, connection: &Connection) -> Result<()> {
    let unknown = || format!("there is no NodeGroup {name}; `drover status` lists the groups");
    anyhow::ensure!(names::is_dns_name(&name), unknown());
    let (client, _) = connection.open().await?;
    let groups = Api::<NodeGroup>::all(client.clone());
    let group = call_if_present(format!("read NodeGroup {name}"), groups.get(&name)).await?.with_context(unknown)?;
    let status = group.status.unwrap_or_default();
    let agent = status.conditions.iter().any(|it| it.reason == "AgentUpgradeFailed").then(|| "the new agent".into());
    let Some(what) = status.halt.map(|halt| format!("revision {}", halt.revision)).or(agent) else {
        return terminal::result(format_args!("NodeGroup {name} is not halted, so there is nothing to retry"));
    };
    warn_without_controller(&client).await;
    let metadata = json!({"uid": group.metadata.uid, "annotations": {RETRY_ANNOTATION: Timestamp::now()}});
    let patch = Patch::Merge(json!({"metadata": metadata}));
    call(format!("annotate NodeGroup {name}"), groups.patch(&name, &PatchParams::default(), &patch)).await?;
    terminal::result(format_args!("NodeGroup {name} tries {what} again; `drover status` shows how it goes"))
}
