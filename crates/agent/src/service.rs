//! The long-running agent: reads its Host, does what that asks, reports, and watches for the next change.
//!
//! It acts only on a Host that it has just read, so a missing Host, CRD or API server changes nothing.

use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_api::host::{Host, HostSpec, HostStatus};
use drover_api::names::bundle_secret;
use drover_api::secret::Secret;
use jiff::Timestamp;
use tracing::{info, warn};

use crate::apply::process::{self, Job};
use crate::backoff::{Backoff, jitter};
use crate::clean::{self, Caller};
use crate::client::{ACCESS_DENIED, Client, NOT_FOUND};
use crate::failure::{Failure, Result};
use crate::join::CLEANUP_SCRIPT_PATH;
use crate::ledger::{Ledger, Record};
use crate::state::{BUNDLE_LEDGER_PATH, State};
use crate::system::kernel;
use crate::token::Token;

/// A repaired mirror or a freed disk is noticed within this.
pub const LONGEST_RETRY: Duration = Duration::from_secs(60);
const WORK_RETRY: Backoff = Backoff::new(Duration::from_secs(1), LONGEST_RETRY);
/// At its longest, 5,000 hosts ask a recovering API server about 200 times a second.
const API_RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
/// Bounds how long an API server that vanished without closing the connection goes unnoticed.
const WATCH_DURATION: Duration = Duration::from_secs(240);
/// Keeps a refused renewal, or a clock that runs ahead, from becoming a stream of requests.
const RENEWAL_SPACING: Duration = Duration::from_secs(60);
/// After this the controller has long set the host aside, and a person decides.
const FAREWELL_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq)]
enum Work {
    Apply { revision: String },
    RunDuePrograms,
    Clean { operation: String },
}

struct Retry {
    work: Work,
    backoff: Backoff,
    at: Instant,
}

struct Service {
    client: Client,
    boot_id: String,
    /// Why the last attempt failed. None until the Host has been read, where it outlives this process.
    failure: Option<Option<Failure>>,
    retry: Option<Retry>,
    next_renewal_attempt: Instant,
}

/// Returns when the host has been cleaned.
pub fn run() -> Result<()> {
    let state = State::load()?.ok_or_else(crate::not_joined)?;
    info!("drover-agent {} is node {}", crate::VERSION, state.node_name);
    let mut service = Service {
        client: Client::new(&state.api),
        boot_id: kernel::boot_id()?,
        failure: None,
        retry: None,
        next_renewal_attempt: Instant::now(),
    };
    let mut backoff = API_RETRY;
    let mut logged = None;
    while let Some(state) = State::load_for(&state.join_id)? {
        let started = Instant::now();
        let outcome = service.turn(&state);
        if outcome.is_ok() || started.elapsed() > LONGEST_RETRY {
            (backoff, logged) = (API_RETRY, None);
        }
        if let Err(failure) = outcome {
            if logged.as_ref() != Some(&failure) {
                warn!("{}", failure.reason);
            }
            logged = Some(failure);
            sleep(backoff.next_wait());
        }
    }
    Ok(())
}

impl Service {
    /// Does one piece of work, or else waits until there may be some.
    fn turn(&mut self, state: &State) -> Result<()> {
        let token = self.current_token(state)?;
        let mut seen = self.client.observe_host(&state.node_name)?;
        let mut wake_at = self.renewal_time(&token);

        if let Some(mut host) = seen.host.filter(|host| host.spec.identity.join_id == state.join_id) {
            let record = Ledger::open(BUNDLE_LEDGER_PATH)?.record().clone();
            let work = wanted_work(&host.spec, state.cleaning, &record);
            self.retry.take_if(|retry| Some(&retry.work) != work.as_ref());
            let failure = self.failure.get_or_insert_with(|| reported_failure(&host));
            if work.is_none() {
                *failure = state.cleaning.then(unfinished_cleanup);
            }
            let status = HostStatus {
                applied_revision: record.applied_revision,
                step: failure.as_ref().and_then(|failure| failure.step.clone()),
                failure: failure.as_ref().map(|failure| failure.reason.clone()),
                exit_code: failure.as_ref().and_then(|failure| failure.exit_code),
                credentials: Some(token.credentials),
                cleaned: false,
                agent_version: Some(crate::VERSION.into()),
                boot_id: Some(self.boot_id.clone()),
            };
            self.client.report(&mut host, status)?;
            match (work, &self.retry) {
                (Some(_), Some(retry)) if Instant::now() < retry.at => wake_at = wake_at.min(retry.at),
                (Some(work), _) => return self.attempt(work, host, state),
                (None, _) => {}
            }
        }
        while let Some(left) = wake_at.checked_duration_since(Instant::now()) {
            if self.client.watch_host(&state.node_name, &mut seen.version, left.min(jitter(WATCH_DURATION)))? {
                break;
            }
        }
        Ok(())
    }

    /// The next turn reports the outcome, except for a finished clean-up, after which there is none.
    fn attempt(&mut self, work: Work, host: Host, state: &State) -> Result<()> {
        let outcome = match &work {
            Work::Apply { revision } => self.apply(revision, host),
            Work::RunDuePrograms => Ledger::open(BUNDLE_LEDGER_PATH).and_then(|mut ledger| ledger.run_due_programs()),
            Work::Clean { operation } => {
                info!("cleaning this host for Operation {operation}");
                clean::clean(&state.join_id, Caller::Service).map(|()| self.report_cleaned(state))
            }
        };
        let mut backoff = self.retry.take().map_or(WORK_RETRY, |retry| retry.backoff);
        let earlier = self.failure.take().flatten();
        self.failure = Some(outcome.err().map(|failure| {
            warn!("{}", failure.reason);
            let at = Instant::now() + backoff.next_wait();
            self.retry = Some(Retry { work, backoff, at });
            earlier.filter(|earlier| failure.repeats(earlier)).unwrap_or(failure)
        }));
        Ok(())
    }

    fn apply(&self, revision: &str, mut host: Host) -> Result<()> {
        info!("applying revision {revision}");
        let secret = bundle_secret(&host.spec.group, revision);
        let bundle = self.client.encoded_bundle(&secret).map_err(|failure| {
            Failure::new("BundleUnavailable", format!("cannot read Secret {secret}: {}", failure.reason.message))
        })?;
        let job = Job {
            revision: revision.into(),
            bundle: Secret::new(bundle),
            identity: host.spec.identity.clone(),
            endpoint: self.client.endpoint().into(),
        };
        process::run(&job, |step| {
            let status = host.status.clone().unwrap_or_default();
            // During a retry the status keeps naming the step that failed.
            if status.failure.is_none()
                && let Err(failure) = self.client.report(&mut host, HostStatus { step: Some(step), ..status })
            {
                warn!("{}", failure.reason);
            }
        })?;
        info!("applied revision {revision}");
        Ok(())
    }

    /// The token is only in memory by now, so this is the last chance to tell.
    fn report_cleaned(&self, state: &State) {
        let deadline = Instant::now() + FAREWELL_WAIT;
        let mut backoff = API_RETRY;
        while let Err(failure) = clean::report(&self.client, state) {
            warn!("this host is clean, but cannot say so: {}", failure.reason);
            if Instant::now() > deadline || [ACCESS_DENIED, NOT_FOUND].contains(&failure.reason.code.as_str()) {
                return;
            }
            sleep(backoff.next_wait());
        }
    }

    /// Read at each turn, since a join may have replaced it. A failed renewal leaves the old one in use.
    fn current_token(&mut self, state: &State) -> Result<Token> {
        let mut token = Token::load()?;
        self.client.set_token(&token.secret);
        if Timestamp::now() >= token.renew_at && Instant::now() >= self.next_renewal_attempt {
            self.next_renewal_attempt = Instant::now() + RENEWAL_SPACING;
            match Token::obtain(&self.client, &state.node_name) {
                Ok(renewed) => token = renewed,
                Err(failure) => warn!("cannot renew the token: {}", failure.reason),
            }
            self.client.set_token(&token.secret);
        }
        Ok(token)
    }

    fn renewal_time(&self, token: &Token) -> Instant {
        // The monotonic clock stands still in a paused machine, so the wall clock is consulted at least hourly.
        let left = Duration::try_from(token.renew_at.duration_since(Timestamp::now())).unwrap_or_default();
        (Instant::now() + left.min(Duration::from_secs(3600))).max(self.next_renewal_attempt)
    }
}

fn wanted_work(spec: &HostSpec, is_cleaning: bool, record: &Record) -> Option<Work> {
    if let Some(command) = &spec.clean {
        return Some(Work::Clean { operation: command.operation.clone() });
    }
    let revision = spec.revision.clone().filter(|_| !spec.identity.keeps_kubelet && !is_cleaning)?;
    // After a failed run the host matches no revision, not even the last one that was applied.
    if record.unfinished || record.applied_revision.as_ref() != Some(&revision) {
        return Some(Work::Apply { revision });
    }
    record.has_due_programs().then_some(Work::RunDuePrograms)
}

fn reported_failure(host: &Host) -> Option<Failure> {
    let status = host.status.clone()?;
    Some(Failure { reason: status.failure?, step: status.step, exit_code: status.exit_code })
}

fn unfinished_cleanup() -> Failure {
    let message = format!("a clean-up began and did not finish; retire this node, or run {CLEANUP_SCRIPT_PATH} on it");
    Failure::new("CleanupIncomplete", message)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn work(mut spec: Value, keeps_kubelet: bool, is_cleaning: bool, record: Value) -> Option<Work> {
        spec["group"] = "worker".into();
        spec["identity"] = json!({"joinID": "j", "machineID": "m", "addresses": [], "keepsKubelet": keeps_kubelet});
        wanted_work(&serde_json::from_value(spec).unwrap(), is_cleaning, &serde_json::from_value(record).unwrap())
    }

    #[test]
    fn a_revision_is_applied_unless_the_host_matches_it() {
        let apply = Some(Work::Apply { revision: "a".into() });
        let wanting_a = |record| work(json!({"revision": "a"}), false, false, record);
        assert_eq!(wanting_a(json!({})), apply);
        assert_eq!(wanting_a(json!({"appliedRevision": "b"})), apply);
        assert_eq!(wanting_a(json!({"appliedRevision": "a", "unfinished": true})), apply);
        assert_eq!(wanting_a(json!({"appliedRevision": "a"})), None);
        let due = [drover_api::bundle::Trigger::Run("refresh".into())];
        assert_eq!(wanting_a(json!({"appliedRevision": "a", "due": due})), Some(Work::RunDuePrograms));
    }

    #[test]
    fn nothing_is_applied_unasked_over_a_kept_kubelet_or_during_a_cleanup() {
        assert_eq!(work(json!({}), false, false, json!({"unfinished": true})), None);
        assert_eq!(work(json!({"revision": "a"}), true, false, json!({})), None);
        assert_eq!(work(json!({"revision": "a"}), false, true, json!({})), None);
    }

    #[test]
    fn cleaning_comes_before_applying() {
        let spec = json!({"revision": "a", "clean": {"operation": "o"}});
        assert_eq!(work(spec, false, false, json!({})), Some(Work::Clean { operation: "o".into() }));
    }
}
