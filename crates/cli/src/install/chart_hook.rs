//! What `helm uninstall` runs before it deletes anything, with the rights in the chart's `teardown.yaml`.

use std::time::{Duration, Instant};

use anyhow::Result;
use drover_api::names::{CONTROLLER, SYSTEM_NAMESPACE};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::manifests;
use super::{marks, uninstall};
use crate::cluster::{Connection, POLL_INTERVAL, list_if_served};
use crate::terminal;

/// Longer than the pods' grace period. One that outlasts it is on a node that does not answer.
const STOP_DEADLINE: Duration = Duration::from_secs(40);

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = ["pre-delete"])]
    event: String,
}

pub(crate) async fn run(_: Arguments, connection: &Connection) -> Result<()> {
    let (client, _) = connection.open().await?;
    stop_controller(&client).await?;
    // Helm knows of neither.
    uninstall::delete(&client, uninstall::installer(&client).await?.iter()).await?;
    uninstall::unbind_agents(&client).await?;
    marks::lift(&client).await?;
    terminal::result("The controller has stopped, and its marks are off the nodes.")
}

/// Its rights go too, which stops one that Kubernetes cannot reach or does not run.
async fn stop_controller(client: &Client) -> Result<()> {
    for binding in manifests::controller_rights()?.iter().filter(|right| right.kind() == "ClusterRoleBinding") {
        binding.delete(client).await?;
    }
    manifests::controller("")?.delete(client).await?;

    let (pods, started) = (Api::<Pod>::namespaced(client.clone(), SYSTEM_NAMESPACE), Instant::now());
    let filter = ListParams::default().labels(&format!("app.kubernetes.io/name={CONTROLLER}"));
    loop {
        let running = list_if_served(&pods, filter.clone().fields("status.phase=Running")).await?.unwrap_or_default();
        if running.is_empty() {
            return Ok(());
        }
        if started.elapsed() > STOP_DEADLINE {
            let names = terminal::names(&Vec::from_iter(running.iter().map(ResourceExt::name_any)));
            terminal::warning(format_args!("these pods have not stopped, but have lost their rights: {names}"));
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
