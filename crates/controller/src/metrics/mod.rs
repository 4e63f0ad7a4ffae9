//! /metrics, /healthz and /readyz.
//!
//! What has happened is counted as it happens. How the cluster stands is asked of the planner at each scrape, so no
//! gauge outlives its object or the leadership. No label holds a message.

mod cluster;
mod operations;
mod process;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use drover_api::cloud::CloudError;
use drover_planner::Overview;
use jiff::Timestamp;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot, watch};

pub(crate) use self::operations::OperationFollower;
use self::operations::OperationTotals;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Below the ten seconds that Prometheus waits by default.
const SCRAPE_DEADLINE: Duration = Duration::from_secs(8);
/// Questions that may wait for the planner; more wait their turn outside.
const QUESTION_QUEUE: usize = 4;
/// Deckhouse's name for it.
const GROUP: &str = "node_group_name";
/// From one event in a small cluster to the first plan of a large one.
const PLAN_SECONDS: [f64; 9] = [0.0001, 0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];
/// From one request to a clean-up over SSH.
const ACTION_SECONDS: [f64; 8] = [0.01, 0.05, 0.25, 1.0, 5.0, 15.0, 60.0, 300.0];

type Histograms = Family<[(&'static str, String); 1], Histogram, fn() -> Histogram>;

/// What a leader's loop is asked between two plans.
pub(crate) enum Question {
    IsAlive(oneshot::Sender<()>),
    /// `None` while the cluster is being read.
    Overview(oneshot::Sender<Option<Overview>>),
}

pub(crate) struct Metrics {
    actions: Family<[(&'static str, &'static str); 2], Counter>,
    action_seconds: Histograms,
    evictions: Family<[(&'static str, String); 2], Counter>,
    cloud_calls: Family<[(&'static str, String); 3], Counter>,
    operations: OperationTotals,
    terms: Counter,
    events: Counter,
    plan_seconds: Histogram,
    sync_seconds: Gauge<f64, AtomicU64>,
    started_at: Timestamp,
    /// The way to the latest term. It closes when that term ends.
    term: watch::Sender<Option<mpsc::Sender<Question>>>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            actions: Family::default(),
            action_seconds: Family::new_with_constructor(|| Histogram::new(ACTION_SECONDS)),
            evictions: Family::default(),
            cloud_calls: Family::default(),
            operations: OperationTotals::default(),
            terms: Counter::default(),
            events: Counter::default(),
            plan_seconds: Histogram::new(PLAN_SECONDS),
            sync_seconds: Gauge::default(),
            started_at: Timestamp::now(),
            term: watch::Sender::default(),
        }
    }
}

impl Metrics {
    pub(crate) fn begin_term(&self) -> (mpsc::Receiver<Question>, OperationFollower<'_>) {
        let (sender, receiver) = mpsc::channel(QUESTION_QUEUE);
        self.term.send_replace(Some(sender));
        self.terms.inc();
        (receiver, OperationFollower::new(&self.operations))
    }

    pub(crate) fn note_sync(&self, took: Duration) {
        self.sync_seconds.set(took.as_secs_f64());
    }

    pub(crate) fn count_event(&self) {
        self.events.inc();
    }

    pub(crate) fn count_plan(&self, took: Duration) {
        self.plan_seconds.observe(took.as_secs_f64());
    }

    pub(crate) fn count_action(&self, effect: &'static str, outcome: &'static str, took: Duration) {
        self.actions.get_or_create(&[("effect", effect), ("outcome", outcome)]).inc();
        self.action_seconds.get_or_create(&[("effect", effect.into())]).observe(took.as_secs_f64());
    }

    pub(crate) fn count_eviction(&self, group: &str, signal: &str) {
        self.evictions.get_or_create(&[(GROUP, group.into()), ("signal", signal.into())]).inc();
    }

    pub(crate) fn count_cloud_call(&self, provider: &str, verb: &str, error: Option<&CloudError>) {
        let result = error.map_or("Done".into(), |error| error.reason().code);
        self.cloud_calls
            .get_or_create(&[("provider", provider.into()), ("verb", verb.into()), ("result", result)])
            .inc();
    }

    /// `None` on a standby.
    async fn ask<T>(&self, question: fn(oneshot::Sender<T>) -> Question) -> Option<T> {
        let term = self.term.borrow().clone()?;
        let (sender, answer) = oneshot::channel();
        term.send(question(sender)).await.ok()?;
        answer.await.ok()
    }

    async fn render(&self) -> Result<String, fmt::Error> {
        let answer = self.ask(Question::Overview).await;
        let (is_leader, overview) = (answer.is_some(), answer.flatten());
        let mut registry = Registry::default();
        registry.register("drover_leader", "1 while this controller leads", flag(is_leader));
        registry.register("drover_synced", "1 while it leads and has read the cluster", flag(overview.is_some()));
        let freezes = ConstGauge::new(overview.as_ref().map_or(0, |overview| overview.freezes));
        registry.register("drover_freezes", "Storms, bursts and outages that hold automatic work back", freezes);
        if let Some(overview) = &overview {
            self.operations.keep_groups(overview);
            cluster::register(&mut registry, overview, Timestamp::now());
        }
        self.operations.register(&mut registry);
        self.register_own_work(&mut registry);
        process::register(&mut registry, self.started_at);

        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text)
    }

    fn register_own_work(&self, registry: &mut Registry) {
        let build = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("drover_build", "The controller's version", build);
        registry.register("drover_terms", "Times that this controller began to lead", self.terms.clone());
        registry.register("drover_sync_duration_seconds", "Time to read the cluster", self.sync_seconds.clone());
        registry.register("drover_events", "Changes that the planner was told of", self.events.clone());
        registry.register("drover_plan_duration_seconds", "Time that a plan took", self.plan_seconds.clone());
        registry.register("drover_actions", "Attempts at actions, by how they ended", self.actions.clone());
        registry.register("drover_action_duration_seconds", "Time that an attempt took", self.action_seconds.clone());
        registry.register("drover_kubelet_evictions", "Pods that a kubelet evicted", self.evictions.clone());
        registry.register("drover_cloud_calls", "Calls to clouds, by how they ended", self.cloud_calls.clone());
    }
}

fn flag(holds: bool) -> ConstGauge<u32> {
    ConstGauge::new(holds.into())
}

/// A variant's name, as the API spells it.
fn word(variant: impl fmt::Debug) -> String {
    format!("{variant:?}")
}

pub(crate) async fn serve(listener: TcpListener, metrics: Arc<Metrics>) -> std::io::Result<()> {
    // A standby is ready, or a rolling update would wait for ever for the old leader's Lease.
    let routes =
        Router::new().route("/metrics", get(scrape)).route("/healthz", get(health)).route("/readyz", get("ok\n"));
    axum::serve(listener, routes.with_state(metrics)).await
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Response {
    match tokio::time::timeout(SCRAPE_DEADLINE, metrics.render()).await {
        Ok(Ok(text)) => ([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response(),
        Ok(Err(error)) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        Err(_) => stuck(),
    }
}

/// Fails while a leader's loop does not turn: it would go on renewing the Lease and do nothing. An API server that is
/// away is no reason to restart.
async fn health(State(metrics): State<Arc<Metrics>>) -> Response {
    let answer = tokio::time::timeout(SCRAPE_DEADLINE, metrics.ask(Question::IsAlive)).await;
    answer.map_or_else(|_| stuck(), |_| "ok\n".into_response())
}

fn stuck() -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, "the planner does not answer\n").into_response()
}
