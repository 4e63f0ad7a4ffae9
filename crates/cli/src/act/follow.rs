//! Waiting for the controller, aloud.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use drover_api::status::Reason;
use kube::Client;

use crate::cluster::{self, NO_CONTROLLER, POLL_INTERVAL};
use crate::terminal;

/// Each further ten objects slow the polling by one interval, which caps its load on the API server.
const OBJECTS_PER_INTERVAL: usize = 10;

#[derive(clap::Args)]
pub struct Patience {
    /// How long to wait, such as 90s or 2h; 0 is for ever. The work goes on afterwards
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = parse_duration)]
    timeout: Duration,
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|duration| duration.try_into().ok());
    duration.ok_or("give a number with a unit, such as 90s, 10m or 2h")
}

/// How one piece of work stands, in words.
pub enum Progress {
    Going(String),
    Done(String),
    Failed(String),
}

/// A step and its reason as one line. The reason's code is left out, since it mostly repeats the step.
pub fn step(name: &str, step: impl Display, reason: Option<&Reason>) -> String {
    match reason {
        Some(reason) => format!("{name}: {step}: {}", reason.message),
        None => format!("{name}: {step}"),
    }
}

pub async fn warn_without_controller(client: &Client) {
    // The right to ask for work does not need the right to read the Lease.
    if let Ok(None) = cluster::leader(client).await {
        terminal::warning(format_args!("the request will wait, because {NO_CONTROLLER}"));
    }
}

impl Patience {
    /// Looks at each of `names` until all have ended, and prints each change. Fails unless all are done.
    pub async fn follow(&self, names: &[String], look: impl AsyncFn(&str) -> Result<Progress>) -> Result<()> {
        let started = Instant::now();
        let mut going: BTreeMap<&str, String> = names.iter().map(|name| (name.as_str(), String::new())).collect();
        let mut failures = Vec::new();
        loop {
            for (name, told) in std::mem::take(&mut going) {
                // The work outlasts an API server's restart, so the wait does too.
                match look(name).await.unwrap_or_else(|error| Progress::Going(format!("{error:#}; trying again"))) {
                    Progress::Done(text) => terminal::result(text)?,
                    Progress::Failed(text) => failures.push(text),
                    Progress::Going(text) => {
                        if text != told {
                            terminal::progress(&text);
                        }
                        going.insert(name, text);
                    }
                }
            }
            if going.is_empty() {
                break;
            }
            if !self.timeout.is_zero() && started.elapsed() >= self.timeout {
                let late = terminal::names(&going.into_keys().map(String::from).collect::<Vec<_>>());
                failures.push(format!("stopped waiting for {late} after {:?}; see `drover status`", self.timeout));
                break;
            }
            let intervals = u32::try_from(going.len().div_ceil(OBJECTS_PER_INTERVAL)).unwrap_or(u32::MAX);
            tokio::time::sleep(POLL_INTERVAL * intervals).await;
        }
        let Some(last) = failures.pop() else { return Ok(()) };
        failures.iter().for_each(|failure| terminal::progress(format_args!("error: {failure}")));
        bail!(last)
    }
}
