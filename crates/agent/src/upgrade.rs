//! Replaces the agent with a successor, but only after that one has done the agent's job on trial.
//!
//! Until then the installed program is untouched, so after a crash, a hang or a power cut the old agent goes on.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_api::agent_life::{RefusedUpgrade, UpgradeOrder};
use drover_api::agent_store::{CHUNK_KEY, INDEX, read_index};
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use crate::apply::download::digest_of;
use crate::client::Client;
use crate::failure::{Failure, FileContext, Result};
use crate::join::PROGRAM_PATH;
use crate::state::{self, FORMAT, State, read_versioned, write_json};
use crate::system::command::Program;
use crate::system::files;
use crate::token::Token;

pub const RECORD_PATH: &str = "/var/lib/drover/refused-upgrade.json";
/// The line by which a successor says that it has passed. Any program can exit with 0.
pub const PASSED: &str = "drover-agent has passed its trial";
const FAILED: &str = "AgentUpgradeFailed";
const TRIAL_LIMIT: Duration = Duration::from_secs(60);
const FETCH_LIMIT: Duration = Duration::from_mins(30);
/// After these, the download is tried again.
const PASSING_FAULTS: [&str; 3] = ["ApiUnreachable", "ApiError", "ClockSkew"];

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    refused: RefusedUpgrade,
}

pub fn refused() -> Option<RefusedUpgrade> {
    read_versioned::<Record>(Path::new(RECORD_PATH)).ok().flatten().map(|record| record.refused)
}

fn refuse(id: &str, failure: Failure) -> Result<()> {
    let refused = RefusedUpgrade { id: id.into(), reason: failure.reason };
    write_json(Path::new(RECORD_PATH), &Record { format: FORMAT, refused })
}

fn successor() -> PathBuf {
    files::sibling(Path::new(PROGRAM_PATH), "next")
}

fn packed() -> PathBuf {
    files::sibling(Path::new(PROGRAM_PATH), "next.gz")
}

pub fn discard_successor() -> Result<()> {
    [successor(), packed(), files::staged(&packed())].iter().try_for_each(|path| files::remove(path))
}

/// The service's side of [`fetch`], which has a process of its own for the memory that it needs.
pub fn fetch_apart(order: &UpgradeOrder) -> Result<()> {
    let arguments = ["fetch-successor", "--", &order.id, &order.sha256];
    Program::new("/proc/self/exe", &arguments).limit(FETCH_LIMIT).run("DownloadFailed").map(drop)
}

/// Leaves the successor beside the installed program, or a refusal on record. After an error, neither.
pub fn fetch(order: &UpgradeOrder) -> Result<()> {
    let Err(failure) = discard_successor().and_then(|()| download(&order.sha256)) else { return Ok(()) };
    discard_successor()?;
    if PASSING_FAULTS.contains(&failure.reason.code.as_str()) { Err(failure) } else { refuse(&order.id, failure) }
}

fn download(sha256: &str) -> Result<()> {
    let state = State::load()?.ok_or_else(crate::not_joined)?;
    let mut client = Client::with_token(&state.api, &Token::load()?.secret);
    client.follow_balancer();
    let index = read_index(&serde_json::from_value(client.config_map(INDEX)?["data"].take()).unwrap_or_default());
    let build = index.into_values().find(|build| build.sha256 == sha256);
    let build = build.ok_or_else(|| Failure::new(FAILED, "that agent is no longer stored in the cluster"))?;
    files::stage(&packed(), files::EXECUTABLE, |file| {
        build.chunks.iter().try_for_each(|chunk| {
            let encoded = client.config_map(chunk)?["binaryData"][CHUNK_KEY].take();
            // What is not base64 fails the checksum.
            let bytes = STANDARD.decode(encoded.as_str().unwrap_or_default()).unwrap_or_default();
            file.write_all(&bytes).cannot("write", packed())
        })
    })?;
    files::commit(&packed())?;
    Program::new("gzip", &["--decompress", &packed().to_string_lossy()]).run("ChecksumMismatch")?;
    if digest_of(&successor())?.as_deref() != Some(sha256) {
        return Err(Failure::new("ChecksumMismatch", "the stored agent does not match its SHA-256"));
    }
    std::fs::File::open(successor()).and_then(|file| file.sync_all()).cannot("flush", successor())
}

/// Turns the service into the one who holds the trial, so that no two agents run. Returns only if it cannot.
pub fn begin_trial(order: &UpgradeOrder) -> Failure {
    let error = Command::new("/proc/self/exe").args(["try-successor", "--", &order.id]).exec();
    Failure::new(FAILED, format!("cannot start the trial of the new agent: {error}"))
}

/// Ends by becoming whichever agent is installed then.
pub fn try_successor(id: &str) -> Result<()> {
    if let Err(failure) = hold_trial(id) {
        warn!("the new agent is given up: {}", failure.reason.message);
        refuse(id, failure).and(discard_successor())?;
    }
    Err(Command::new(PROGRAM_PATH).arg("run").exec()).cannot("start", PROGRAM_PATH)
}

fn hold_trial(id: &str) -> Result<()> {
    // First, so that one that takes the host down is not tried again at each boot.
    refuse(id, Failure::new(FAILED, "the host or the agent was stopped during the new agent's trial"))?;
    let trial = Program::new(&successor().to_string_lossy(), &["run", "--on-trial"]).limit(TRIAL_LIMIT).run(FAILED);
    if !trial?.lines().any(|line| line == PASSED) {
        return Err(Failure::new(FAILED, "the new program ended without doing an agent's work"));
    }
    let _lock = state::lock()?;
    files::rename(&successor(), Path::new(PROGRAM_PATH))?;
    info!("the new agent has passed its trial, and takes over");
    files::remove(Path::new(RECORD_PATH))
}
