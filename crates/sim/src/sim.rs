//! The event loop: virtual time, leaders, and the fate of each action.

use std::collections::BTreeMap;

use drover_api::cloud::{CloudError, InstanceStatus};
use drover_api::gate::Leader;
use drover_api::repair::PowerState;
use drover_api::status::Reason;
use drover_planner::action::{CloudAnswer, CloudTask, CloudWork, Effect, SshReport, SshTask};
use drover_planner::object::Kind;
use drover_planner::{Action, Outcome, Planner};
use jiff::{SignedDuration, Timestamp};

use crate::check::{Checker, Violation};
use crate::cluster::{Backup, Cluster};
use crate::faults::{Faults, LATEST_CALL, Sabotage};
use crate::rng::Rng;
use crate::term::Term;

/// How soon servers and the scheduler react to a change, and how often they look when there is none.
const BUSY_TICK: SignedDuration = SignedDuration::from_millis(500);
const IDLE_TICK: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_ELECTION: SignedDuration = SignedDuration::from_secs(15);
/// A full plan costs many incremental ones, and what those miss stays missed for a while.
const FULL_PLAN_PERCENT: usize = 5;

pub struct Sim {
    pub cluster: Cluster,
    pub faults: Faults,
    /// How many actions have been tried, and how many of them renewed a join script.
    pub actions: usize,
    pub script_renewals: usize,
    /// How many only looked at a cloud, and how many calls to one were for something else than a list.
    pub cloud_reads: usize,
    pub cloud_calls: usize,
    pub power_calls: usize,
    pub prints_steps: bool,
    pub(crate) rng: Rng,
    checker: Checker,
    terms: Vec<Term>,
    elections: usize,
    /// The next leader has seen the Lease go back.
    has_seen_restore: bool,
    agenda: BTreeMap<(Timestamp, usize), Task>,
    scheduled: usize,
    next_tick: Timestamp,
}

enum Task {
    Elect,
    Stop(Leader),
    Act(Leader, Action),
    /// The guards held and the connection is open; now the request reaches the host.
    RunOnHost(Leader, Action, Box<SshTask>),
    /// Likewise for a cloud, with who still waits for the answer. It lands whatever has become of the controller.
    ReachCloud(Box<CloudTask>, Option<(Leader, Action)>),
    Reply(Leader, Action, Outcome),
}

impl Sim {
    pub fn new(seed: u64, cluster: Cluster) -> Self {
        Self {
            next_tick: cluster.store.now,
            agenda: [((cluster.store.now, 0), Task::Elect)].into(),
            cluster,
            faults: Faults::default(),
            actions: 0,
            script_renewals: 0,
            cloud_reads: 0,
            cloud_calls: 0,
            power_calls: 0,
            prints_steps: false,
            rng: Rng::new(seed),
            checker: Checker::default(),
            terms: Vec::new(),
            elections: 0,
            has_seen_restore: false,
            scheduled: 0,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.cluster.store.now
    }

    pub fn run(&mut self, seconds: i64) -> Result<(), Violation> {
        let end = self.now() + SignedDuration::from_secs(seconds);
        self.next_tick = self.next_tick.min(self.now() + BUSY_TICK);
        self.publish(false)?;
        loop {
            let wakes = self.terms.iter().filter_map(Term::next_wake);
            let next = wakes.chain(self.agenda.keys().next().map(|(due, _)| *due)).fold(self.next_tick, Ord::min);
            self.cluster.store.now = next.clamp(self.now(), end);
            if next > end {
                return self.terms.iter().try_for_each(|term| term.compare_with_full_plan(end));
            }
            self.step()?;
        }
    }

    /// The leader dies. Requests that it has sent may still land.
    pub fn crash(&mut self) {
        if let Some(term) = self.terms.iter().find(|term| !term.is_unaware) {
            self.stop(&term.leader.clone());
        }
    }

    /// Another controller takes over, and the old one carries on for a minute as if it led.
    pub fn depose(&mut self) {
        let Some(term) = self.terms.iter_mut().find(|term| !term.is_unaware) else { return };
        term.is_unaware = true;
        let leader = term.leader.clone();
        self.schedule(SignedDuration::from_mins(1), Task::Stop(leader));
        self.schedule(SignedDuration::ZERO, Task::Elect);
    }

    /// The API server is away meanwhile, which ends every term and every request to it. A controller that runs on sees
    /// its Lease go back.
    pub fn restore(&mut self, backup: Backup, is_controller_kept: bool) {
        self.terms.clear();
        self.agenda.retain(|_, task| matches!(task, Task::ReachCloud(..)));
        self.has_seen_restore = is_controller_kept;
        let newer_machines = self.cluster.cloud.made[backup.machines..].to_vec();
        self.cluster.restore(backup);
        let changes = self.cluster.store.take_changes();
        self.checker.note_restore(&self.cluster, &changes, newer_machines);
        let delay = self.rng.delay(LONGEST_ELECTION);
        self.schedule(delay, Task::Elect);
    }

    pub fn relist(&mut self, kind: Kind) {
        let due = self.now() + self.rng.delay(self.faults.watch_lag);
        self.terms.iter_mut().for_each(|term| term.list(&self.cluster.store, kind, due));
    }

    pub(crate) fn planner(&mut self) -> &mut Planner {
        &mut self.terms.last_mut().expect("a controller leads").planner
    }

    pub(crate) fn note(&self, text: impl FnOnce() -> String) {
        if self.prints_steps {
            eprintln!("{:>8.1} {}", self.now().duration_since(Cluster::START).as_secs_f64(), text());
        }
    }

    fn step(&mut self) -> Result<(), Violation> {
        let now = self.now();
        while let Some(task) = self.agenda.first_entry().filter(|first| first.key().0 <= now) {
            let task = task.remove();
            self.perform(task)?;
        }
        if self.next_tick <= now {
            let is_busy = self.cluster.tick(&mut self.rng);
            self.next_tick = now + if is_busy { BUSY_TICK } else { IDLE_TICK };
            self.publish(false)?;
        }
        for index in (0..self.terms.len()).rev() {
            let term = &mut self.terms[index];
            if term.next_wake().is_none_or(|wake| wake > now) {
                continue;
            }
            let (actions, leader) = (term.turn(now)?, term.leader.clone());
            if term.planner.is_deposed() {
                self.stop(&leader);
            } else if self.rng.percent(FULL_PLAN_PERCENT) {
                term.compare_with_full_plan(now)?;
            }
            actions.into_iter().for_each(|action| self.soon(Task::Act(leader.clone(), action)));
        }
        Ok(())
    }

    fn perform(&mut self, task: Task) -> Result<(), Violation> {
        match task {
            Task::Elect => return self.elect(),
            Task::Stop(leader) => self.stop(&leader),
            Task::Act(leader, _) | Task::RunOnHost(leader, ..) if !self.is_alive(&leader) && self.rng.percent(50) => {}
            Task::Act(leader, action) => return self.act(leader, action),
            Task::RunOnHost(leader, action, task) => {
                let is_cut = self.rng.percent(self.faults.cut_connections);
                let mut report = SshReport { host_key: None, jump_host_key: None, response: Err(cut()) };
                if !is_cut || self.rng.percent(50) {
                    report = self.cluster.ssh(&task);
                }
                if is_cut {
                    report.response = Err(cut());
                }
                self.next_tick = self.next_tick.min(self.now() + BUSY_TICK);
                self.publish(false)?;
                self.conclude(leader, action, Outcome::Ssh(Box::new(report)));
            }
            Task::ReachCloud(task, caller) => return self.reach_cloud(&task, caller),
            Task::Reply(leader, action, outcome) => {
                if let Some(term) = self.terms.iter_mut().find(|term| term.leader == leader) {
                    if let Outcome::Cloud(answer) = &outcome
                        && let Ok(CloudAnswer::Machines(machines)) = &**answer
                    {
                        self.checker.note_list(machines);
                    }
                    term.planner.finish(&action, outcome, self.cluster.store.now);
                }
            }
        }
        Ok(())
    }

    fn act(&mut self, leader: Leader, mut action: Action) -> Result<(), Violation> {
        let sabotage = self.faults.sabotage;
        sabotage.into_iter().for_each(|sabotage| self.cluster.tamper(sabotage, &mut action.effect));
        let is_allowed = sabotage == Some(Sabotage::IgnoreGuards)
            || action.guards.iter().all(|guard| self.cluster.holds(guard, &leader));
        let outcome = if self.rng.percent(self.faults.failed_writes) {
            Outcome::Failed(cut())
        } else if !is_allowed {
            Outcome::Stale
        } else if self.faults.refuses(&action.effect) {
            Outcome::Failed(Reason::new("Forbidden", "a webhook denied the request"))
        } else if let Effect::Ssh(task) = &action.effect {
            let task = task.clone();
            self.note(|| format!("{} connects: {}", leader.identity, summary(&action.effect)));
            self.checker.ssh_begins(&self.cluster, &task)?;
            self.soon(Task::RunOnHost(leader, action, task));
            return Ok(());
        } else if let Effect::Cloud(task) = &action.effect {
            let task = task.clone();
            self.checker.call_begins(&self.cluster, &task)?;
            self.send_to_cloud(leader, action, task);
            return Ok(());
        } else {
            if let Effect::Power(task) = &action.effect {
                self.power_calls += 1;
                self.checker.power_begins(&self.cluster, task)?;
                self.next_tick = self.next_tick.min(self.now() + BUSY_TICK);
            }
            self.cluster.store.ignores_versions = sabotage == Some(Sabotage::IgnoreVersions);
            self.cluster.carry_out(&action.effect)
        };
        let outcome = if self.rng.percent(self.faults.lost_replies) { Outcome::Failed(cut()) } else { outcome };
        let is_misread = sabotage == Some(Sabotage::ReadEveryHostAsOff) && matches!(outcome, Outcome::Power(_));
        self.conclude(leader, action, if is_misread { Outcome::Power(Ok(PowerState::Off)) } else { outcome });
        self.publish(true)
    }

    fn send_to_cloud(&mut self, leader: Leader, action: Action, task: Box<CloudTask>) {
        let failure = |error| Outcome::Cloud(Box::new(Err(error)));
        if !matches!(task.work, CloudWork::Survey { .. }) {
            self.cloud_calls += 1;
            if self.faults.crash_during_call == Some(self.cloud_calls) {
                self.stop(&leader);
            }
        }
        if self.faults.hinders_creations && matches!(task.work, CloudWork::Create(_)) {
            self.conclude(leader, action, failure(CloudError::NotAsked(cut())));
        } else if self.rng.percent(self.faults.throttled_calls) {
            self.conclude(leader, action, failure(CloudError::Throttled("slow down".into())));
        } else if self.rng.percent(self.faults.late_calls) {
            let delay = SignedDuration::from_secs(self.rng.below(LATEST_CALL.as_secs() as usize) as i64);
            self.schedule(delay, Task::ReachCloud(task, None));
            self.conclude(leader, action, failure(CloudError::Unsure("no answer in time".into())));
        } else {
            self.soon(Task::ReachCloud(task, Some((leader, action))));
        }
    }

    fn reach_cloud(&mut self, task: &CloudTask, caller: Option<(Leader, Action)>) -> Result<(), Violation> {
        self.cluster.cloud.forgets_requests = self.faults.sabotage == Some(Sabotage::CreateEveryTime);
        let mut answer = self.cluster.call_cloud(task);
        if matches!(task.work, CloudWork::Create(_) | CloudWork::Delete { .. }) {
            self.note(|| format!("  {:?} {} lands: {}", task.target(), task.work.verb(), answer.is_ok()));
            self.next_tick = self.next_tick.min(self.now() + BUSY_TICK);
        }
        if self.rng.percent(self.faults.lost_replies) {
            answer = Err(CloudError::Unsure(cut().message));
        } else if self.faults.sabotage == Some(Sabotage::ReadEveryMachineAsGone) {
            match task.work {
                CloudWork::Survey { .. } => answer = Ok(CloudAnswer::Machines(Vec::new())),
                CloudWork::Get { .. } | CloudWork::Delete { .. } => answer = Err(CloudError::Gone),
                _ => {}
            }
        }
        if let Some((leader, action)) = caller {
            self.conclude(leader, action, Outcome::Cloud(Box::new(answer)));
        }
        self.checker.call_has_landed(&self.cluster, task)
    }

    fn conclude(&mut self, leader: Leader, action: Action, outcome: Outcome) {
        self.note(|| format!("{} {} => {:.150}", leader.identity, summary(&action.effect), format!("{outcome:?}")));
        self.actions += 1;
        self.script_renewals += usize::from(matches!(action.effect, Effect::PublishScript { .. }));
        if let Effect::Cloud(task) = &action.effect {
            self.cloud_reads += usize::from(matches!(task.work, CloudWork::Survey { .. } | CloudWork::Find { .. }));
        }
        if self.faults.crash_after == Some(self.actions) || self.rng.percent(self.faults.crashes) {
            self.stop(&leader);
        }
        self.soon(Task::Reply(leader, action, outcome));
    }

    /// Has the step's writes checked, and puts them on the watches.
    fn publish(&mut self, is_by_controller: bool) -> Result<(), Violation> {
        let (now, changes) = (self.now(), self.cluster.store.take_changes());
        for change in &changes {
            if !is_by_controller {
                self.note(|| format!("  {change}"));
            }
            self.next_tick = self.next_tick.min(now + BUSY_TICK);
            for term in &mut self.terms {
                term.send(change.kind, change.event(), now + self.rng.delay(self.faults.watch_lag));
            }
        }
        self.checker.after_step(&self.cluster, &changes, is_by_controller)
    }

    fn elect(&mut self) -> Result<(), Violation> {
        self.elections += 1;
        let (identity, has_seen_restore) = (format!("controller-{}", self.elections), self.has_seen_restore);
        let mut term = Term::new(self.cluster.take_gate(identity, has_seen_restore));
        self.has_seen_restore = false;
        self.publish(false)?;
        for kind in Kind::all() {
            term.list(&self.cluster.store, kind, self.now() + self.rng.delay(self.faults.watch_lag / 4));
        }
        self.terms.push(term);
        Ok(())
    }

    fn is_alive(&self, leader: &Leader) -> bool {
        self.terms.iter().any(|term| term.leader == *leader)
    }

    fn stop(&mut self, leader: &Leader) {
        let stopped = self.terms.extract_if(.., |term| term.leader == *leader).next();
        if stopped.is_some_and(|term| !term.is_unaware) {
            self.note(|| format!("{} stops", leader.identity));
            let delay = self.rng.delay(LONGEST_ELECTION);
            self.schedule(delay, Task::Elect);
        }
    }

    fn soon(&mut self, task: Task) {
        let delay = self.rng.delay(self.faults.action_delay);
        self.schedule(delay, task);
    }

    fn schedule(&mut self, delay: SignedDuration, task: Task) {
        self.scheduled += 1;
        self.agenda.insert((self.now() + delay, self.scheduled), task);
    }
}

fn cut() -> Reason {
    Reason::new("ConnectionLost", "the connection was cut")
}

fn summary(effect: &Effect) -> String {
    use drover_planner::action::Status;
    let detail = match effect {
        Effect::SetStatus(_, status) => match &**status {
            Status::Instance(status) => {
                let claim = status.claim.as_ref().map(|claim| (&claim.group, claim.step, &claim.join_id));
                format!("{claim:?} {:?}", status.reason.as_ref().map(|reason| &reason.code))
            }
            Status::Operation(status) => {
                format!("{:?} {:?}", status.phase, status.reason.as_ref().map(|reason| &reason.code))
            }
            Status::Machine(status) => machine_summary(status),
            _ => "status".into(),
        },
        Effect::PatchNode(patch) => format!("{:?} cordon: {:?}", patch.labels, patch.unschedulable),
        Effect::UpdateGate(_, spec) => {
            let orders = Vec::from_iter(spec.orders.iter().map(|it| (&it.name, &it.spec.zone, &it.spec.cause)));
            format!("{:?} {:?} {orders:?}", spec.slots, spec.reservations)
        }
        Effect::EndJoin(_, status) => machine_summary(status),
        Effect::Cloud(task) => task.work.verb().into(),
        Effect::Power(task) => format!("{:?}", task.command),
        Effect::Ssh(task) => format!("{:.5}", format!("{:?}", task.work)),
        other => format!("{:.220}", format!("{other:?}")),
    };
    format!("{:?} {detail}", effect.target())
}

fn machine_summary(status: &InstanceStatus) -> String {
    let (phase, code) = (status.current_status.as_ref().map(|it| it.phase), status.reason.as_ref().map(|it| &it.code));
    format!("{phase:?} {code:?} unneeded: {}", status.unneeded_since.is_some())
}
