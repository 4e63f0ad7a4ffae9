//! Watches the cluster for the planner and carries out its actions. It decides nothing.
//!
//! A controller campaigns for the Lease (`election`) and then serves a `term`: `observe` turns watches into the
//! planner's events, and `act` makes one attempt at each action that the planner answers with. No state of the
//! cluster outlives a term, so a new term, a new leader and a restart are all the same case.

pub mod ssh;

mod act;
mod backoff;
mod call;
mod client;
mod definition;
mod doubt;
mod election;
mod lease_history;
mod metrics;
mod observe;
mod own_thread;
mod resource;
mod term;

pub use crate::observe::read_cluster;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use kube::Config;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tracing::{info, warn};

use client::connect;
use doubt::Doubt;
use election::Election;
use metrics::Metrics;
use own_thread::OwnThread;

/// A Lease states its duration in whole seconds; a longer one than this would leave a cluster unattended.
const LEASE_RANGE: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);
/// Keeps a term that ends at once, again and again, from flooding the API server with lists.
const PAUSE_BETWEEN_TERMS: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub struct Options {
    /// Where to serve /metrics, /healthz and /readyz.
    pub metrics_addr: Option<SocketAddr>,
    /// How long a standby waits for a silent leader.
    pub lease: Duration,
}

/// Runs until SIGTERM or SIGINT, and then hands the Lease back.
///
/// # Errors
///
/// Only what no retry can mend: unusable options or client configuration, or a metrics address that is taken.
pub async fn run(mut config: Config, options: Options) -> anyhow::Result<()> {
    ensure!(LEASE_RANGE.contains(&options.lease), "the lease must last between a second and an hour");
    // The planner owns retries. The client's own would sit for minutes on an eviction that a budget refuses.
    config.default_retry = false;
    config.connect_timeout = Some(call::CONNECT_DEADLINE);

    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for SIGINT")?;
    let metrics = Arc::new(Metrics::default());
    let mut server = JoinSet::new();
    if let Some(address) = options.metrics_addr {
        let listener = listen(address).await.with_context(|| format!("cannot serve metrics on {address}"))?;
        info!("serving metrics on http://{}/metrics", listener.local_addr()?);
        server.spawn(metrics::serve(listener, metrics.clone()));
    }

    // Reading a large cluster keeps every other thread busy. A renewal that waited for it would end the term, and the
    // next term would read the cluster again.
    let thread = OwnThread::start("election").context("cannot start a thread")?;
    let own_config = config.clone();
    let election = Election::new(thread.run(async move { connect(&own_config) }).await??, options.lease)?;
    info!("campaigning as {} at {}", election.identity(), config.cluster_url);
    let result = tokio::select! {
        Err(error) = serve_terms(&config, &election, &thread, &metrics) => Err(error),
        Some(stopped) = server.join_next() => stopped?.context("the metrics server stopped"),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    thread.run(election.release()).await?;
    result
}

/// The Deployment asks for every address of both families, and its node's kernel may have no IPv6.
async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        outcome => outcome,
    }
}

async fn serve_terms(
    config: &Config,
    election: &Election,
    thread: &OwnThread,
    metrics: &Metrics,
) -> anyhow::Result<Infallible> {
    loop {
        let (won_at, follows_outage) = thread.run(election.clone().win()).await?;
        // New connections: those of the last term may have died with it.
        let (client, doubt) = (connect(config)?, Doubt::default());
        let cause = tokio::select! {
            biased;
            lost = thread.run(election.clone().keep(won_at, doubt.clone())) => lost?,
            cause = term::serve(client.clone(), config, election, follows_outage, &doubt, metrics) => cause,
            never = definition::release_instances_when_deleted(client) => match never {},
        };
        warn!("no longer leading: {cause}");
        tokio::time::sleep(PAUSE_BETWEEN_TERMS).await;
    }
}
