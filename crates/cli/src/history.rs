//! `drover history`: the Operations that are kept, oldest first.

use anyhow::Result;
use drover_api::operation::Operation;
use kube::ResourceExt;

use crate::cluster::{self, Connection};
use crate::terminal::{self, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only the Operations on this node
    node: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(arguments: Arguments, connection: &Connection) -> Result<()> {
    let (client, _) = connection.open().await?;
    let mut operations = cluster::list::<Operation>(&client).await?;
    operations.retain(|operation| arguments.node.as_ref().is_none_or(|node| *node == operation.spec.node));
    operations.sort_by_key(ResourceExt::creation_timestamp);
    if arguments.output.is_json() {
        operations.iter_mut().for_each(|operation| operation.metadata.managed_fields = None);
        return terminal::json(&operations);
    }
    if operations.is_empty() {
        terminal::progress("There is no such Operation.");
    }
    let header = ["ASKED", "NODE", "WORK", "CAUSE", "BY", "PHASE", "TOOK", "DETAIL"];
    terminal::table(header, operations.iter().map(row)).iter().try_for_each(terminal::result)
}

pub(crate) fn row(operation: &Operation) -> [String; 8] {
    let (spec, status) = (&operation.spec, operation.status.clone().unwrap_or_default());
    let begun = status.steps.iter().find(|step| step.phase > drover_api::operation::Phase::Waiting);
    let span = begun.zip(status.steps.last()).filter(|_| !status.phase.is_open());
    let manner = [(spec.disrupts, " (disruptive)"), (spec.force, " (forced)")].into_iter().filter(|it| it.0);
    let repair = status.repair.unwrap_or_default();
    let found = repair.diagnosis.map(|diagnosis| format!("found {}", diagnosis.code));
    let reboots = repair.reboots.iter().map(|reboot| format!("tried a reboot through {}", reboot.means));
    let repair = found.into_iter().chain(repair.fenced_at.map(|_| "fenced".into())).chain(reboots);
    let recovery = status.recovery.unwrap_or_default();
    let times = [("node", recovery.node_seconds), ("workloads", recovery.workload_seconds)].into_iter();
    let times = times.filter_map(|(what, seconds)| Some(format!("{what} back after {} s", seconds?)));
    [
        operation.creation_timestamp().map(|time| time.0.to_string()).unwrap_or_default(),
        spec.node.clone(),
        format!("{:?}{}", spec.type_, manner.map(|it| it.1).collect::<String>()),
        format!("{:?}", spec.cause),
        spec.requested_by.clone(),
        format!("{:?}", status.phase),
        span.map_or("-".into(), |(first, last)| format!("{:#}", last.started_at.0.duration_since(first.started_at.0))),
        Vec::from_iter(status.reason.map(|reason| reason.message).into_iter().chain(times).chain(repair)).join("; "),
    ]
}
