//! The long-running agent. One thread watches the Host, one the services, and one waits for a run; this one decides.
//!
//! Nothing here waits for a run, so a script that hangs holds up no revocation and no change of the API servers.
//! Without its Host, the agent changes nothing.

mod duties;
mod fingerprint;
mod progress;
mod repairs;
mod runs;
mod succession;
mod watchdog;
mod watcher;
mod work;

use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_api::agent_life::{HandBackAnswer, UpgradeOrder};
use drover_api::host::{Host, HostStatus};
use drover_api::repair::ServiceRestart;
use jiff::Timestamp;
use tracing::{info, warn};

use self::duties::Duties;
use self::progress::Progress;
use self::repairs::Repairs;
use self::runs::Runs;
use self::succession::Succession;
use self::watchdog::Watchdog;
use self::work::Work;
use crate::apply::process::Report;
use crate::apply::stored::{self, Stored};
use crate::backoff::Backoff;
use crate::clean::{self, Caller};
use crate::client::{ACCESS_DENIED, Client, NOT_FOUND};
use crate::failure::{Failure, Result};
use crate::state::State;
use crate::system::kernel;
use crate::token::Token;
use crate::{hand_back, join, upgrade};

/// A repaired mirror or a freed disk is noticed within this.
pub const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// At its longest, 5,000 hosts ask a recovering API server about 200 times a second.
const API_RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
/// How often the host's own files are looked at. It costs a few dozen system calls, and no request.
const TICK: Duration = Duration::from_secs(2);
/// Keeps a refused renewal, or a clock that runs ahead, from becoming a stream of requests.
const RENEWAL_SPACING: Duration = Duration::from_secs(60);
/// After this the controller has long set the host aside, and a person decides.
const FAREWELL_WAIT: Duration = Duration::from_secs(600);
/// Long enough for every thread to have had a turn.
const TRIAL: Duration = Duration::from_secs(3);

enum Event {
    Seen(Option<Box<Host>>),
    SlowStep(String),
    RunEnded(Report),
    Restarted(ServiceRestart),
    Fetched(Result<UpgradeOrder>),
}

/// Spaces out the attempts at something that fails, and logs each cause once.
struct Pacing {
    first: Backoff,
    backoff: Backoff,
    at: Instant,
    logged: Option<Failure>,
}

impl Pacing {
    fn new(backoff: Backoff) -> Self {
        Self { first: backoff, backoff, at: Instant::now(), logged: None }
    }

    fn is_due(&self) -> bool {
        Instant::now() >= self.at
    }

    /// `None` if it failed, or is not due.
    fn attempt<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        match self.is_due().then(work)? {
            Ok(done) => {
                *self = Self::new(self.first);
                Some(done)
            }
            Err(failure) => {
                if self.logged.as_ref() != Some(&failure) {
                    warn!("{}", failure.reason);
                }
                (self.at, self.logged) = (Instant::now() + self.backoff.next_wait(), Some(failure));
                None
            }
        }
    }
}

struct Service {
    client: Client,
    events: Sender<Event>,
    boot_id: String,
    host: Option<Host>,
    progress: Progress,
    runs: Runs,
    duties: Duties,
    repairs: Repairs,
    succession: Succession,
    hand_back: Option<Box<HandBackAnswer>>,
    reports: Pacing,
    next_renewal_attempt: Instant,
    /// It is not installed yet, and starts no work on the host.
    is_on_trial: bool,
    first_report: Option<Instant>,
}

/// Returns when the host has been cleaned or handed back, or when the trial is passed.
pub fn run(is_on_trial: bool) -> Result<()> {
    let state = State::load()?.ok_or_else(crate::not_joined)?;
    info!("drover-agent {} is node {}", crate::VERSION, state.node_name);
    if is_on_trial && Path::new(stored::PATH).exists() {
        Stored::load()?.bundle.decode()?;
    } else if let Some(Err(failure)) = (!is_on_trial).then(join::renew_companions) {
        warn!("{}", failure.reason);
    }
    let (events, inbox) = mpsc::channel();
    watcher::start(state.clone(), events.clone())?;
    let mut service = Service {
        client: Client::new(&state.api),
        repairs: Repairs::new(Watchdog::start(events.clone())?),
        events,
        boot_id: kernel::boot_id()?,
        host: None,
        progress: Progress::load(),
        runs: Runs::new(),
        duties: Duties::new(),
        succession: Succession::new()?,
        hand_back: None,
        reports: Pacing::new(API_RETRY),
        next_renewal_attempt: Instant::now(),
        is_on_trial,
        first_report: None,
    };
    // Until it ends, the trial is on record as cut short.
    service.succession.program.refused.take_if(|_| is_on_trial);
    let mut turns = Pacing::new(API_RETRY);
    while let Some(state) = State::load_for(&state.join_id)? {
        let is_well = turns.attempt(|| service.turn(&state)).is_some();
        if service.hand_back.as_ref().is_some_and(|answer| answer.failure.is_none()) {
            break;
        }
        if is_on_trial && is_well && service.first_report.is_some_and(|at| at.elapsed() >= TRIAL) {
            return crate::print_line(upgrade::PASSED);
        }
        let waits = [turns.at, service.reports.at].into_iter().chain(service.runs.next_retry());
        let wait = waits.filter_map(|at| at.checked_duration_since(Instant::now())).fold(TICK, Duration::min);
        for event in inbox.recv_timeout(wait).into_iter().chain(inbox.try_iter()) {
            match event {
                Event::Seen(host) => {
                    // The API server answers, and may have a new token to go with it.
                    (turns.at, service.reports.at) = (Instant::now(), Instant::now());
                    service.host = host.map(|host| *host);
                }
                Event::SlowStep(step) => service.runs.note_step(step),
                Event::RunEnded(report) => service.runs.note_end(report),
                Event::Restarted(restart) => service.repairs.last_restart = Some(restart.into()),
                Event::Fetched(outcome) => service.succession.note_fetched(outcome),
            }
        }
    }
    Ok(())
}

impl Service {
    fn turn(&mut self, state: &State) -> Result<()> {
        // The watch may only be behind this agent's own report.
        if self.host.as_ref().is_some_and(|host| self.progress.bookmark.doubts(host)) {
            self.current_token(state)?;
            let fresh = self.client.observe_host(&state.node_name)?.host;
            self.host = fresh.filter(|host| host.spec.identity.join_id == state.join_id);
        }
        let Some(mut host) = self.host.clone() else {
            self.repairs.stand_down();
            return self.current_token(state).map(drop);
        };
        host.spec = self.progress.follow(&host);
        self.save_progress(state);
        // A clean-up that is stuck has not removed the users yet.
        self.duties.revoke(&host.spec);
        if !state.cleaning && host.spec.clean.is_none() {
            self.duties.attend(&host.spec, state);
        }
        let token = self.current_token(state)?;
        let is_leaving = host.spec.hand_back.is_some() && host.spec.clean.is_none();
        let work = self.runs.next(&host, state, &self.boot_id)?.filter(|_| !self.is_on_trial && !is_leaving);
        let is_idle = work.is_none() && !self.runs.is_running() && !self.is_on_trial && !state.cleaning;
        if is_idle && is_leaving && self.try_to_leave(&host, state) {
            return Ok(());
        }
        match work {
            Some(Work::Clean { operation }) => {
                self.repairs.stand_down();
                info!("cleaning this host for Operation {operation}");
                match clean::clean(&state.join_id, Caller::Service) {
                    Ok(()) => {
                        say_farewell("this host is clean", || clean::report(&self.client, state));
                        return Ok(());
                    }
                    Err(failure) => self.runs.note_failure(Work::Clean { operation }, failure),
                }
            }
            Some(Work::Run(run)) => self.runs.start(run, &host.spec, &self.client, self.events.clone()),
            Some(Work::Reboot { order }) => self.runs.reboot(order),
            Some(Work::ConfirmReboot { order }) => self.runs.answer(order, None),
            None => {}
        }
        self.repairs.keep_watch(&host.spec, state, &self.runs);
        self.repairs.follow(&host.spec, host.status.as_ref(), &self.runs)?;

        let is_reported = self.report(&mut host, state, &token, is_leaving);
        let spec = &host.spec;
        let may_yield = is_idle && is_reported && !is_leaving && spec.rescue.is_none();
        let ready = may_yield.then(|| self.succession.follow(spec, &self.events)).transpose()?.flatten();
        ready.map_or(Ok(()), |order| Err(upgrade::begin_trial(&order)))
    }

    /// Returns whether the API server has the status.
    fn report(&mut self, host: &mut Host, state: &State, token: &Token, is_leaving: bool) -> bool {
        let status = HostStatus {
            credentials: Some(token.credentials.clone()),
            agent_version: Some(crate::VERSION.into()),
            boot_id: Some(self.boot_id.clone()),
            kernel: Some(kernel::release()),
            agent: Some(self.succession.program.clone()),
            hand_back: self.hand_back.clone().filter(|_| is_leaving),
            ..self.repairs.describe(self.duties.describe(self.runs.describe(state)))
        };
        let status = self.progress.bookmark.describe(host, status);
        // Whoever sees a failure goes straight to the log. A success should not wait for it.
        let is_failing = status.failure.is_some() || status.rescue.is_some();
        let mut send_log = || self.duties.send_log(&self.client, state, token);
        is_failing.then(&mut send_log);
        // A trial must show that a status gets through, also one that says nothing new.
        host.status.take_if(|_| self.is_on_trial && self.first_report.is_none());
        let is_reported = self.reports.attempt(|| self.client.replace_status(host, status)).is_some();
        self.first_report = self.first_report.or(is_reported.then(Instant::now));
        send_log();
        if let Some((seen, status)) = self.host.as_mut().zip(host.status.take()).filter(|_| is_reported) {
            self.progress.bookmark.note_reported(seen.status.insert(status));
            self.save_progress(state);
        }
        is_reported
    }

    fn save_progress(&mut self, state: &State) {
        if !self.is_on_trial && !state.cleaning {
            self.progress.save();
        }
    }

    /// Returns whether the agent is gone. A failure is the order's answer.
    fn try_to_leave(&mut self, host: &Host, state: &State) -> bool {
        let is_new = |order: &_| self.hand_back.as_ref().map(|answer| &answer.id) != Some(order);
        let Some(order) = host.spec.hand_back.as_deref().cloned().filter(|order| is_new(&order.id)) else {
            return false;
        };
        self.repairs.stand_down();
        info!("handing this node back");
        let answer = hand_back::hand_back(state, &order).unwrap_or_else(|failure| {
            warn!("{}", failure.reason);
            HandBackAnswer { id: order.id, failure: Some(failure.reason), ..HandBackAnswer::default() }
        });
        let is_gone = answer.failure.is_none();
        if is_gone {
            say_farewell("this node is handed back", || hand_back::report(&self.client, state, &answer));
        }
        self.hand_back = Some(answer.into());
        is_gone
    }

    /// Read at each turn, since a join may have replaced it. A failed renewal leaves the old one in use.
    fn current_token(&mut self, state: &State) -> Result<Token> {
        let mut token = Token::load()?;
        self.client.set_token(&token.secret);
        self.client.follow_balancer();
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
}

/// The token is only in memory by now, so this is the last chance to tell.
fn say_farewell(news: &str, mut report: impl FnMut() -> Result<()>) {
    let deadline = Instant::now() + FAREWELL_WAIT;
    let mut backoff = API_RETRY;
    while let Err(failure) = report() {
        warn!("{news}, but cannot say so: {}", failure.reason);
        if Instant::now() > deadline || [ACCESS_DENIED, NOT_FOUND].contains(&failure.reason.code.as_str()) {
            break;
        }
        sleep(backoff.next_wait());
    }
}
