//! Starts one run at a time, and remembers how each ended. What outlives this process is in the Host's status.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use drover_api::bundle::CONTAINERD_UNIT;
use drover_api::host::{DISRUPTION_REQUIRED, Drift, Host, HostSpec, HostStatus, MOST_NOTES, RunAnswer};
use drover_api::names::bundle_secret;
use drover_api::secret::Secret;
use drover_api::status::{Reason, time};
use jiff::Timestamp;
use tracing::warn;

use super::work::{self, Run, Situation, Work};
use super::{Event, LONGEST_RETRY, fingerprint};
use crate::apply::process::{self, Job, Report};
use crate::apply::stored::{self, EncodedBundle};
use crate::apply::{Mode, workspace};
use crate::backoff::{Backoff, jitter};
use crate::client::{ACCESS_DENIED, Client, NOT_FOUND};
use crate::failure::{Failure, Result};
use crate::join::CLEANUP_SCRIPT_PATH;
use crate::ledger::{Ledger, Record};
use crate::state::{BUNDLE_LEDGER_PATH, State};
use crate::system::systemd;

const WORK_RETRY: Backoff = Backoff::new(Duration::from_secs(1), LONGEST_RETRY);
/// Finds what no file shows: a sysctl, a package, swap.
const SURVEY_PERIOD: Duration = Duration::from_mins(5);
/// For scripts that failed after a boot, and for drift that keeps coming back, as it does from another tool.
const LOCAL_RETRY: Backoff = Backoff::new(Duration::from_secs(1), SURVEY_PERIOD);
/// The API server may not yet know the Role that lets this host read a new bundle.
const FETCH_RETRY: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(5));
const FETCH_PATIENCE: Duration = Duration::from_secs(60);

struct Retry {
    work: Work,
    backoff: Backoff,
    since: Instant,
    at: Instant,
}

/// What ends a failure, besides a full run that succeeds.
#[derive(PartialEq)]
enum Source {
    /// The withdrawal of this order.
    Order(String),
    /// A survey that succeeds.
    Survey,
    Other,
}

struct Surveys {
    /// Of the managed files just before the last run, so that a change during it is not missed.
    fingerprint: Option<u64>,
    due_at: Instant,
    not_before: Instant,
    backoff: Backoff,
}

pub struct Runs {
    running: Option<Run>,
    slow_step: Option<String>,
    /// Read between runs. `None` once a run may have changed it.
    record: Option<Record>,
    has_recalled: bool,
    answer: Option<RunAnswer>,
    failure: Option<(Source, Failure)>,
    drift: Option<Box<Drift>>,
    put_off: Option<Reason>,
    retry: Option<Retry>,
    surveys: Surveys,
}

impl Runs {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            running: None,
            slow_step: None,
            record: None,
            has_recalled: false,
            answer: None,
            failure: None,
            drift: None,
            put_off: None,
            retry: None,
            surveys: Surveys { fingerprint: None, due_at: now, not_before: now, backoff: LOCAL_RETRY },
        }
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.retry.as_ref().map(|retry| retry.at)
    }

    pub fn applied_revision(&self) -> Option<&str> {
        self.record.as_ref()?.applied_revision.as_deref()
    }

    pub fn manages_runtime(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.services.contains_key(CONTAINERD_UNIT))
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// A survey stops no service, and may be waiting for one that hangs.
    pub fn is_changing_host(&self) -> bool {
        self.running.as_ref().is_some_and(|run| run.mode != Mode::Survey)
    }

    pub fn next(&mut self, host: &Host, state: &State, boot_id: &str) -> Result<Option<Work>> {
        if !std::mem::replace(&mut self.has_recalled, true) {
            self.recall(host.status.clone().unwrap_or_default());
        }
        if self.running.is_some() {
            return Ok(None);
        }
        let record = match &mut self.record {
            Some(record) => record,
            none => none.insert(Ledger::open(BUNDLE_LEDGER_PATH)?.record().clone()),
        };
        let is_withdrawn = |id: &String| host.spec.run.as_ref().is_none_or(|order| order.id != *id);
        self.failure.take_if(|(source, _)| {
            matches!(source, Source::Order(id) if is_withdrawn(id)) && record.partial_revision.is_none()
        });
        let now = Instant::now();
        let has_changed = self.surveys.fingerprint != Some(watched(record)) || record.has_due_programs();
        let situation = Situation {
            is_cleaning: state.cleaning,
            answered: self.answer.as_ref().map(|answer| answer.id.as_str()),
            boot_id,
            has_checksum: workspace::checksum() == record.applied_revision,
            is_survey_due: now >= self.surveys.not_before && (has_changed || now >= self.surveys.due_at),
        };
        let wanted = work::wanted(&host.spec, record, situation);
        self.retry.take_if(|retry| !wanted.contains(&retry.work));
        Ok(wanted.into_iter().find(|work| self.retry.as_ref().is_none_or(|it| it.work != *work || now >= it.at)))
    }

    fn recall(&mut self, status: HostStatus) {
        let answered = status.run.as_ref().filter(|answer| answer.failure == status.failure);
        let source = answered.map_or(Source::Survey, |answer| Source::Order(answer.id.clone()));
        self.failure =
            status.failure.map(|reason| (source, Failure { reason, step: status.step, exit_code: status.exit_code }));
        (self.answer, self.drift, self.put_off) = (status.run, status.drift, status.pending_disruption);
    }

    pub fn start(&mut self, run: Run, spec: &HostSpec, client: &Client, events: Sender<Event>) {
        let lost = || self.record.as_ref()?.applied_revision.clone().filter(|_| !Path::new(stored::PATH).exists());
        let bundle = match run.revision.clone().or_else(lost).map(|it| fetch(client, &spec.group, it)).transpose() {
            Ok(bundle) => bundle,
            Err(failure) => return self.note_unfetched(run, failure),
        };
        let job = Job {
            mode: run.mode,
            cause: run.cause.into(),
            bundle,
            group: spec.group.clone(),
            identity: spec.identity.clone(),
            grants: spec.grants.as_deref().cloned(),
            patch: spec.run.as_ref().filter(|_| run.order.is_some()).and_then(|order| order.patch.as_deref().cloned()),
            approval: run.order.clone().filter(|_| spec.run.as_ref().is_some_and(|order| order.may_disrupt)),
        };
        self.surveys.fingerprint = self.record.as_ref().map(watched);
        let follow = move || {
            // The receiver goes only when the process ends.
            let report = process::run(&job, |step| drop(events.send(Event::SlowStep(step))));
            drop(events.send(Event::RunEnded(report)));
        };
        match thread::Builder::new().spawn(follow) {
            Ok(_) => self.running = Some(run),
            Err(error) => self.note_failure(Work::Run(run), process::broke_off(error)),
        }
    }

    /// An update's one attempt is not spent on an API server that is slow or away.
    fn note_unfetched(&mut self, run: Run, failure: Failure) {
        let is_refused = [ACCESS_DENIED, NOT_FOUND].contains(&failure.reason.code.as_str());
        let has_waited = self.retry.as_ref().is_some_and(|retry| retry.since.elapsed() > FETCH_PATIENCE);
        if run.order.is_some() && !(is_refused && has_waited) {
            return self.retry_later(Work::Run(run), FETCH_RETRY);
        }
        self.running = Some(run);
        let failure = Some(Failure::new("BundleUnavailable", failure.reason.message));
        self.note_end(Report { failure, ..Report::default() });
    }

    pub fn reboot(&mut self, order: String) {
        match systemd::reboot() {
            Ok(()) => self.retry_later(Work::Reboot { order }, Backoff::new(SURVEY_PERIOD, SURVEY_PERIOD)),
            Err(failure) => self.answer(order, Some(&failure)),
        }
    }

    pub fn answer(&mut self, id: String, failure: Option<&Failure>) {
        self.answer = Some(RunAnswer { id, failure: failure.map(|failure| failure.reason.clone()) });
    }

    pub fn note_step(&mut self, step: String) {
        self.slow_step = Some(step);
    }

    pub fn note_end(&mut self, report: Report) {
        let Some(run) = self.running.take() else { return };
        (self.slow_step, self.record, self.put_off) = (None, None, report.put_off);
        let (now, surveys) = (Instant::now(), &mut self.surveys);
        if run.mode == Mode::Survey && (report.failure.is_some() || !report.drift.is_empty()) {
            if now > surveys.not_before + SURVEY_PERIOD {
                surveys.backoff = LOCAL_RETRY;
            }
            surveys.not_before = now + surveys.backoff.next_wait();
        }
        surveys.due_at = now + jitter(SURVEY_PERIOD);
        if !report.drift.is_empty() {
            let changes = report.drift.iter().take(MOST_NOTES).map(|it| Reason::new("", it).message).collect();
            self.drift = Some(Box::new(Drift { found_at: time(Timestamp::now()), changes }));
        }
        if let Some(id) = run.order.clone() {
            self.answer(id, report.failure.as_ref());
        }
        let is_survey = run.mode == Mode::Survey;
        let may_speak = !is_survey || self.failure.as_ref().is_none_or(|(source, _)| *source == Source::Survey);
        match report.failure {
            Some(failure) if may_speak => self.note_failure(Work::Run(run), failure),
            None if may_speak => self.failure = None,
            _ => {}
        }
    }

    pub fn note_failure(&mut self, work: Work, failure: Failure) {
        warn!("{}", failure.reason);
        let source = match &work {
            Work::Run(Run { order: Some(id), .. }) => Source::Order(id.clone()),
            Work::Run(Run { mode: Mode::Survey, .. }) => Source::Survey,
            _ => Source::Other,
        };
        if source != Source::Survey {
            let is_local = matches!(work, Work::Run(Run { mode: Mode::Repeat, .. }));
            self.retry_later(work, if is_local { LOCAL_RETRY } else { WORK_RETRY });
        }
        let earlier = self.failure.take().map(|(_, earlier)| earlier).filter(|earlier| failure.repeats(earlier));
        self.failure = Some((source, earlier.unwrap_or(failure)));
    }

    fn retry_later(&mut self, work: Work, backoff: Backoff) {
        let now = Instant::now();
        self.retry.take_if(|retry| retry.work != work);
        let retry = self.retry.get_or_insert(Retry { work, backoff, since: now, at: now });
        retry.at = now + retry.backoff.next_wait();
    }

    pub fn describe(&mut self, state: &State) -> HostStatus {
        if self.record.is_none() {
            self.record = Ledger::open(BUNDLE_LEDGER_PATH).ok().map(|ledger| ledger.record().clone());
        }
        let record = self.record.clone().unwrap_or_default();
        let known = self.failure.as_ref().map(|(_, failure)| failure.clone());
        let mut failure = known.or(state.cleaning.then(unfinished_cleanup));
        let needed = failure.take_if(|failure| failure.reason.code == DISRUPTION_REQUIRED).map(|it| it.reason);
        HostStatus {
            pending_restarts: record
                .due_restarts()
                .filter(|_| record.partial_revision.is_none())
                .take(MOST_NOTES)
                .collect(),
            applied_revision: record.applied_revision,
            partial_revision: record.partial_revision,
            patch_round: record.patch_round,
            run: self.answer.clone(),
            pending_disruption: needed.or(self.put_off.clone()),
            drift: self.drift.clone(),
            // During a retry the status keeps naming the step that failed.
            step: failure.as_ref().map_or(self.slow_step.clone(), |failure| failure.step.clone()),
            exit_code: failure.as_ref().and_then(|failure| failure.exit_code),
            failure: failure.map(|failure| failure.reason),
            ..HostStatus::default()
        }
    }
}

fn watched(record: &Record) -> u64 {
    fingerprint::of(record.watched.iter().map(PathBuf::as_path))
}

fn fetch(client: &Client, group: &str, revision: String) -> Result<EncodedBundle> {
    let secret = bundle_secret(group, &revision);
    let encoded = client.encoded_bundle(&secret).map_err(|it| it.during(format!("cannot read Secret {secret}")))?;
    Ok(EncodedBundle { revision, base64: Secret::new(encoded) })
}

fn unfinished_cleanup() -> Failure {
    let message = format!("a clean-up began and did not finish; retire this node, or run {CLEANUP_SCRIPT_PATH} on it");
    Failure::new("CleanupIncomplete", message)
}
