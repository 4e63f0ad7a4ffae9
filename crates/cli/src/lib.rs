//! The `drover` command line. It shows what the controller stored and records what people ask for; it decides nothing.

mod act;
pub mod adopt;
mod check;
mod cluster;
mod completions;
mod controller;
pub mod converge;
pub mod dashboard;
mod history;
pub mod install;
mod logs;
pub mod pressure;
mod preview;
mod render;
pub mod status;
mod terminal;

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::{CommandFactory, Parser, Subcommand};
use drover_api::operation::OperationType;

pub use crate::act::machine::Machine;
use crate::act::marks::{self, NoQuestion, Note, OnNodes};
pub use crate::act::replace::Supply;
use crate::cluster::Connection;

/// Manages the whole life of Kubernetes nodes.
#[derive(Parser)]
#[command(name = "drover", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Install or upgrade drover in a cluster
    Install(install::Arguments),
    /// Remove drover from a cluster, and leave its nodes running
    Uninstall(install::uninstall::Arguments),
    /// What the Helm chart runs around an install or a removal
    #[command(hide = true)]
    ChartHook(install::chart_hook::Arguments),
    /// Propose groups for the nodes that a cluster has, report what stands in the way, and observe them
    Adopt(adopt::Arguments),
    /// Run the controller, in or outside the cluster
    Controller(controller::Arguments),
    /// Validate manifests without a cluster
    Check(check::Arguments),
    /// Show a group's steps, files and scripts, from manifests alone
    Render(render::Arguments),
    /// Show what applying manifests would do to the nodes, without applying them
    Plan(preview::Arguments),
    /// Show groups, hosts, open work, and every cause of a wait or failure
    Status(status::Arguments),
    /// Serve a read-only page of groups, nodes and Operations on loopback
    Dashboard(dashboard::Arguments),
    /// Show what a node's latest runs changed and printed
    Logs(logs::Arguments),
    /// Say why a node, a group or a pod waits, and what happens if its node dies
    Explain(status::explain::Arguments),
    /// Show how close a node is to evicting pods, and which would go first
    Pressure(pressure::Arguments),
    /// List past and open Operations
    History(history::Arguments),
    /// Allow the update that is due to disrupt nodes
    Approve(act::approve::Arguments),
    /// Empty nodes, and leave them cordoned until they are released
    Drain(act::maintain::Arguments),
    /// Drain nodes, reboot them and put them back
    Reboot(act::maintain::Arguments),
    /// Start no more work on any node
    Pause(Note),
    /// End a pause, and any cool-down. After a restore of etcd, show what differs and ask first
    Resume(terminal::Consent),
    /// Start no more work on these nodes
    Hold(OnNodes<Note>),
    /// End a hold, an excuse or a drain
    Release(OnNodes<NoQuestion>),
    /// Let a group go on without nodes that are out of service
    Excuse(OnNodes<Note>),
    /// Have a halted rollout try again
    Retry(act::retry::Arguments),
    /// Drain nodes, clean their hosts or delete their machines, and remove them from the cluster
    Retire(act::retire::Arguments),
    /// Retire nodes once new machines or spare hosts have taken their places
    Replace(act::retire::Arguments),
    /// Make the cloud groups that an AWSClusterConfiguration or OpenStackClusterConfiguration describes
    Converge(converge::Arguments),
    /// Put a host that was set aside or reinstalled back in the pool
    Reuse(act::reuse::Arguments),
    /// Drop a host that is gone for good, without cleaning it
    Forget(act::forget::Arguments),
    /// Print the completion script for a shell
    Completions(completions::Arguments),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::progress(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is the workspace's one crypto library")]
    let provider = rustls::crypto::ring::default_provider();
    provider.install_default().map_err(|_| anyhow!("cannot set up TLS"))?;
    let Arguments { command, connection } = Arguments::parse();
    // One decodes and talks while this one plans. Each further thread would keep a heap of its own.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.context("cannot start threads")?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Install(arguments) => install::run(arguments, &connection).await,
            Command::Uninstall(arguments) => install::uninstall::run(arguments, &connection).await,
            Command::ChartHook(arguments) => install::chart_hook::run(arguments, &connection).await,
            Command::Dashboard(arguments) => dashboard::run(arguments, &connection).await,
            Command::Completions(arguments) => completions::run(&arguments, Arguments::command()),
            Command::Adopt(arguments) => adopt::run(arguments, &connection).await,
            Command::Controller(arguments) => controller::run(arguments, &connection).await,
            Command::Check(arguments) => check::run(&arguments),
            Command::Plan(arguments) => preview::run(arguments, &connection).await,
            Command::Status(arguments) => status::run(arguments, &connection).await,
            Command::Render(arguments) => render::run(&arguments),
            Command::Logs(arguments) => logs::run(arguments, &connection).await,
            Command::Explain(arguments) => status::explain::run(arguments, &connection).await,
            Command::Pressure(arguments) => pressure::run(arguments, &connection).await,
            Command::History(arguments) => history::run(arguments, &connection).await,
            Command::Approve(arguments) => act::approve::run(arguments, &connection).await,
            Command::Drain(arguments) => act::maintain::run(OperationType::Drain, arguments, &connection).await,
            Command::Reboot(arguments) => act::maintain::run(OperationType::Reboot, arguments, &connection).await,
            Command::Pause(note) => marks::pause(note, &connection).await,
            Command::Resume(consent) => marks::resume(&consent, &connection).await,
            Command::Hold(arguments) => marks::hold(arguments, &connection).await,
            Command::Release(arguments) => marks::release(arguments, &connection).await,
            Command::Excuse(arguments) => marks::excuse(arguments, &connection).await,
            Command::Retry(arguments) => act::retry::run(arguments, &connection).await,
            Command::Retire(arguments) => act::retire::run(arguments, &connection).await,
            Command::Replace(arguments) => act::replace::run(arguments, &connection).await,
            Command::Converge(arguments) => converge::run(arguments, &connection).await,
            Command::Reuse(arguments) => act::reuse::run(arguments, &connection).await,
            Command::Forget(arguments) => act::forget::run(arguments, &connection).await,
        }
    });
    // A name lookup that outlived its deadline must not keep the process.
    runtime.shutdown_background();
    outcome
}
