//! Runs an apply in a process of its own, so that the memory it needs goes back to the host afterwards.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use drover_api::host::Identity;
use drover_api::secret::Secret;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::failure::{Failure, Result};

/// One line on the child's standard input.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub revision: String,
    /// In base64, as its Secret has it.
    pub bundle: Secret,
    pub identity: Identity,
    /// The endpoint that answers the agent.
    pub endpoint: String,
}

/// Lines on the child's standard output.
#[derive(Serialize, Deserialize)]
enum Progress {
    /// Only steps that take a while are announced, which keeps status writes few.
    Waiting(String),
    Failed(Failure),
}

/// The parent's side.
pub fn run(job: &Job, mut on_slow_step: impl FnMut(String)) -> Result<()> {
    let crashed = |cause: String| {
        Failure::new(
            "ApplyInterrupted",
            format!("applying the bundle broke off ({cause}); see journalctl -u drover-agent"),
        )
    };
    // This names the running program even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg("apply").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().map_err(|error| crashed(error.to_string()))?;
    if let Some(mut input) = child.stdin.take() {
        // A child that did not get its job fails, which is reported below.
        let _ = input.write_all(format!("{}\n", json!(job)).as_bytes());
    }
    let mut failure = None;
    for line in
        child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).lines().map_while(io::Result::ok))
    {
        match serde_json::from_str(&line) {
            Ok(Progress::Waiting(step)) => on_slow_step(step),
            Ok(Progress::Failed(reported)) => failure = Some(reported),
            Err(error) => failure = Some(crashed(error.to_string())),
        }
    }
    let status = child.wait().map_err(|error| crashed(error.to_string()))?;
    match failure {
        Some(failure) => Err(failure),
        None if status.success() => Ok(()),
        None => Err(crashed(status.to_string())),
    }
}

/// The child's side.
pub fn serve() -> Result<()> {
    let job = crate::read_input()?;
    // Progress is a courtesy: a step must not be cut short for want of a listener.
    let announce = |step| drop(crate::print_line(json!(Progress::Waiting(step))));
    super::apply(&job, &announce).or_else(|failure| crate::print_line(json!(Progress::Failed(failure))))
}
