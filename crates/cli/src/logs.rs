//! `drover logs`: what a host's latest runs changed and printed, from the Secret that its agent writes.

use anyhow::{Context, Result, bail, ensure};
use drover_api::host::Host;
use drover_api::names::{self, HOSTS_NAMESPACE, LOG_KEY};
use drover_api::run_log::{LoggedRun, LoggedStep, RunLog};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use crate::cluster::{Connection, call_if_present};
use crate::terminal::{self, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The node
    node: String,
    #[command(flatten)]
    output: Output,
}

pub async fn run(Arguments { node, output }: Arguments, connection: &Connection) -> Result<()> {
    let node = node.strip_prefix("node/").unwrap_or(&node);
    ensure!(names::is_node_name(node), "{node:?} cannot name a node; `drover status` lists the hosts");
    let (client, _) = connection.open().await?;
    let (secrets, name) = (Api::<Secret>::namespaced(client.clone(), HOSTS_NAMESPACE), names::log_secret(node));
    let Some(secret) = call_if_present(format!("read Secret {HOSTS_NAMESPACE}/{name}"), secrets.get(&name)).await?
    else {
        match call_if_present(format!("read Host {node}"), Api::<Host>::all(client).get(node)).await? {
            None => bail!("drover has no agent on a node {node}; `drover status` lists the hosts"),
            Some(_) => bail!("the agent of {node} has sent no log yet; `kubectl describe host {node}` shows its state"),
        }
    };
    let json = secret.data.and_then(|mut data| data.remove(LOG_KEY)).unwrap_or_default();
    // The parser's message would quote what a host wrote.
    let log: RunLog = serde_json::from_slice(&json.0)
        .ok()
        .with_context(|| format!("this drover cannot read Secret {name}; use the version that is installed"))?;
    if output.is_json() { terminal::json(&log) } else { log.runs.iter().flat_map(lines).try_for_each(terminal::result) }
}

fn lines(run: &LoggedRun) -> Vec<String> {
    let heading = format!("=== {:.0} {}, revision {}", run.started_at, run.cause, run.revision);
    let ending = match (run.milliseconds, &run.failure) {
        (None, _) => "still running, or cut off".into(),
        (Some(milliseconds), None) => format!("done in {milliseconds} ms"),
        (Some(milliseconds), Some(failure)) => format!("stopped after {milliseconds} ms: {failure}"),
    };
    [heading].into_iter().chain(run.steps.iter().flat_map(step_lines)).chain([ending]).collect()
}

/// Indented, so that no output can pass for a heading.
fn step_lines(step: &LoggedStep) -> impl Iterator<Item = String> {
    let heading = step.exit_code.map_or(step.name.clone(), |code| format!("{} (exit code {code})", step.name));
    let changes = step.changes.iter().map(|change| format!("  * {change}"));
    let omitted = (step.omitted_bytes > 0).then(|| format!("  [{} bytes are left out]", step.omitted_bytes));
    [heading].into_iter().chain(changes).chain(omitted).chain(step.output.lines().map(|line| format!("  | {line}")))
}
