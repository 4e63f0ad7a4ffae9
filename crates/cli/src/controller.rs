//! `drover controller`: flags and logging around [`drover_controller::run`].

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use drover_controller::Options;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::cluster::Connection;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to serve /metrics, /healthz and /readyz, such as 127.0.0.1:8080 [default: nowhere]
    #[arg(long, value_name = "ADDR")]
    metrics_addr: Option<SocketAddr>,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "N", default_value_t = 15, value_parser = clap::value_parser!(u64).range(1..=3600))]
    lease_seconds: u64,
    /// What to log, such as warn or info,drover_controller=debug
    #[arg(long, value_name = "FILTER", env = "DROVER_LOG", default_value = "info")]
    log: Targets,
}

pub async fn run(arguments: Arguments, connection: &Connection) -> Result<()> {
    let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    // Reporting a failed write on the same closed pipe would panic.
    let lines =
        tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(has_colour).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(arguments.log).try_init().context("cannot set up logging")?;
    let options = Options { metrics_addr: arguments.metrics_addr, lease: Duration::from_secs(arguments.lease_seconds) };
    drover_controller::run(connection.config().await?, options).await
}
