//! Makes one host match its bundle.
//!
//! A host's life: [`inspect`] checks it, [`join`] installs the agent (asked for over SSH, or by [`enrol`]),
//! [`service`] watches its Host and has [`apply`] run each bundle, [`upgrade`] replaces the agent, and [`clean`]
//! undoes it all, or [`hand_back`] leaves the node running without it. Every change goes
//! through the [`ledger`] first, which is what makes each of them safe to cut and to repeat.
#![allow(rustdoc::private_intra_doc_links)]

mod apply;
mod backoff;
mod balancer;
mod clean;
mod client;
mod enrol;
mod failure;
mod hand_back;
mod inspect;
mod installer;
mod join;
mod labels;
mod ledger;
mod rescue;
mod service;
mod state;
mod system;
mod token;
mod upgrade;
mod users;

use std::fmt::Display;
use std::io::{self, BufRead, Write};
use std::process::ExitCode;

use clap::Parser;
use drover_api::agent_life::{HandBackOrder, UpgradeOrder};
use drover_api::remote::{RESPONSE_MARKER, Reply, Request, Response};
use rustix::fs::Mode;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::failure::{Failure, FileContext, Result};
pub use crate::labels::parse as parse_label_file;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Room for the largest bundle in base64.
const INPUT_LIMIT_BYTES: u64 = 4 << 20;

/// drover's agent: makes this host a Kubernetes node, and undoes that.
#[derive(Parser)]
#[command(name = "drover-agent", version)]
enum Command {
    /// Follow this machine's Host. drover-agent.service runs this.
    Run {
        #[arg(long, hide = true)]
        on_trial: bool,
    },
    /// Answer one request of the controller, read from standard input.
    Remote,
    /// Ask to join a NodeGroup. The manual join script runs this.
    Enrol,
    /// Install the agent on the node that this pod runs on. The installer's DaemonSet runs this.
    InstallFromPod {
        /// The name of that node.
        #[arg(long)]
        node: String,
    },
    /// Leave this node able to run without drover, and remove the agent. It restarts the kubelet, and no pod.
    HandBack {
        /// Where the kubelet is to reach the API server [default: the address that the cluster publishes]
        #[arg(long, value_name = "URL")]
        api_endpoint: Option<String>,
        /// Have the kubelet sign its own serving certificate.
        #[arg(long)]
        self_signed_kubelet: bool,
    },
    /// Stop the kubelet, remove its pods and undo what drover changed, without a drain.
    Clean {
        /// Confirm that this host's pods are to be killed.
        #[arg(long = "yes-i-am-sane-and-i-understand-what-i-am-doing", required = true)]
        _confirmed: bool,
    },
    /// Show what the built-in steps would change now, and what that would disturb. It changes nothing.
    Plan,
    #[command(hide = true)]
    Apply,
    #[command(hide = true)]
    FetchSuccessor { id: String, sha256: String },
    #[command(hide = true)]
    TrySuccessor { id: String },
}

/// The whole `drover-agent` program.
pub fn main() -> ExitCode {
    let command = Command::parse();
    // The journal adds the time. A closed SSH channel must not end a run by way of its log.
    let log = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    log.with_ansi(false).with_target(false).without_time().init();
    // Directories must come out the same whatever the login's umask.
    rustix::process::umask(Mode::WGRP | Mode::WOTH);

    let outcome = match command {
        Command::Remote => {
            let response: Response = answer().map_err(|failure| failure.reason);
            // The newline ends whatever a login script or sudo's prompt left on the line.
            print_line(format_args!("\n{RESPONSE_MARKER}{}", json!(response)))
        }
        Command::Run { on_trial } => require_root().and_then(|()| service::run(on_trial)),
        Command::InstallFromPod { node } => require_root().and_then(|()| installer::run(node)),
        Command::HandBack { api_endpoint, self_signed_kubelet: self_signed } => {
            let order = HandBackOrder { api_endpoint, self_signed, ..HandBackOrder::default() };
            require_root().and_then(|()| hand_back::by_hand(&order))
        }
        Command::FetchSuccessor { id, sha256 } => upgrade::fetch(&UpgradeOrder { id, sha256 }),
        Command::TrySuccessor { id } => upgrade::try_successor(&id),
        Command::Enrol => require_root().and_then(|()| enrol::enrol(read_input()?)),
        Command::Clean { .. } => require_root().and_then(|()| clean::by_hand()),
        Command::Plan => require_root().and_then(|()| apply::print_plan()),
        Command::Apply => require_root().and_then(|()| apply::process::serve()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            tracing::error!("{}", failure.reason);
            ExitCode::FAILURE
        }
    }
}

fn answer() -> Result<Reply> {
    require_root()?;
    match read_input()? {
        Request::Inspect { api } => inspect::inspect(&api).map(Reply::Inspected),
        Request::Join { api, node_name, join_id, token } => {
            join::join(&api, &node_name, &join_id, &token).map(|()| Reply::Joined)
        }
        Request::Clean { join_id } => clean::clean(&join_id, clean::Caller::Outside).map(|()| Reply::Cleaned),
        Request::Examine { join_id } => {
            rescue::require_join(&join_id).and_then(|()| rescue::examine("")).map(Reply::Examined)
        }
        Request::Reboot { join_id, boot_id } => {
            rescue::require_join(&join_id).and_then(|()| rescue::end_boot(&boot_id)).map(|()| Reply::Rebooting)
        }
    }
}

fn require_root() -> Result<()> {
    if rustix::process::geteuid().is_root() { Ok(()) } else { Err(Failure::new("NotRoot", "run drover-agent as root")) }
}

fn not_joined() -> Failure {
    Failure::new("NotJoined", format!("this host has no {}; join it first", state::STATE_PATH))
}

/// One line of JSON. It holds a token, so an error does not quote it.
fn read_input<T: DeserializeOwned>() -> Result<T> {
    read_line(io::stdin().lock())
}

fn read_line<T: DeserializeOwned>(input: impl BufRead) -> Result<T> {
    let mut line = Vec::new();
    input.take(INPUT_LIMIT_BYTES).read_until(b'\n', &mut line).cannot("read", "standard input")?;
    if line.len() as u64 == INPUT_LIMIT_BYTES {
        let message = format!("the request has {INPUT_LIMIT_BYTES} bytes or more; list fewer certificates");
        return Err(Failure::new("BadRequest", message));
    }
    serde_json::from_slice(&line).map_err(|_| {
        Failure::new("BadRequest", format!("drover-agent {VERSION} cannot read its request; run drover install again"))
    })
}

fn print_line(line: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{line}").cannot("write to", "standard output")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_without_end_is_refused() {
        let failure = read_line::<Request>(io::BufReader::new(io::repeat(b' '))).unwrap_err();
        assert!(failure.reason.message.contains("4194304 bytes or more"), "{}", failure.reason);
    }
}
