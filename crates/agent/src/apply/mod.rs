//! Makes the host match a bundle.
//!
//! Each built-in action looks, and asks [`Run::may`] before each change. That one place says what a [`Mode`] allows,
//! so a plan is the same code as a run, with every answer no.

mod access;
mod actions;
pub mod adopted;
mod containerd;
pub mod download;
mod facts;
mod installs;
pub mod log;
mod patch;
pub mod process;
mod proxy;
mod reboot;
pub mod rollback;
mod script;
pub mod stored;
pub mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use drover_api::bundle::{Action, Bundle, KUBELET_DROP_IN_PATH, MASTER_KUBECONFIG_PATH, RUNTIME_MANAGER, Step};
use drover_api::host::DISRUPTION_REQUIRED;
use drover_api::status::Reason;
use serde::{Deserialize, Serialize};

use self::download::Fetched;
use self::facts::HostFacts;
use self::log::Log;
use self::process::{Job, Report};
use self::proxy::Proxy;
use self::stored::Stored;
use crate::failure::{Failure, Result};
use crate::ledger::{self, Ledger};
use crate::state::{BUNDLE_LEDGER_PATH, State};
use crate::system::kernel;
use crate::system::platform::{self, OperatingSystem};
use crate::users;

/// A step that ends within this is not worth a status write.
const QUIET_WAIT: Duration = Duration::from_secs(1);

/// What running pods depend on, as in a bundle.
type Footing = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    /// The node has no pods yet, so anything may be done.
    Join,
    /// The node holds a slot: services may be restarted, and pods disturbed only with approval.
    Update,
    /// All steps, restarting nothing.
    Repeat,
    /// The built-in steps, restarting nothing. One that fails does not stop the others.
    Survey,
    /// Changes nothing.
    Plan,
}

#[derive(Clone, Copy, PartialEq)]
enum Impact {
    None,
    /// A service must read its files again. Its containers keep running.
    Restart,
    Disruption,
}

struct Run<'a> {
    mode: Mode,
    stored: &'a Stored,
    bundle: &'a Bundle,
    /// Those for this host's system, and for the way in which it became a node.
    steps: Vec<&'a Step>,
    grants: Option<&'a [String]>,
    state: State,
    system: OperatingSystem,
    facts: HostFacts,
    proxy: Proxy,
    ledger: Ledger,
    /// The host had all of this revision before, so whatever must be changed has drifted.
    is_repair: bool,
    may_disrupt: bool,
    /// The ID of an order that allows a disruption.
    approval: Option<String>,
    downloads: BTreeMap<&'a str, Receiver<Result<Fetched>>>,
    log: Log,
    report: Report,
    announce: &'a dyn Fn(String),
}

fn apply(job: Job, announce: &dyn Fn(String)) -> Result<Report> {
    let encoded = job.bundle.map_or_else(|| Stored::load().map(|stored| stored.bundle), Ok)?;
    let stored = Stored::new(encoded, job.group, job.identity);
    let bundle = stored.bundle.decode()?;
    let mut run = Run::new(job.mode, &stored, &bundle, announce)?;
    run.grants = job.grants.as_deref();
    (run.may_disrupt, run.approval) = (run.may_disrupt || job.approval.is_some(), job.approval);
    run.log = Log::start(&job.cause, &stored.bundle.revision, job.mode == Mode::Survey);
    let failure = run
        .check_first()
        .and_then(|()| run.begin())
        .and_then(|()| job.patch.map_or(Ok(()), |order| run.patch(order)))
        .and_then(|()| run.all_steps())
        .and_then(|()| run.end())
        .err();
    let failure = failure.map(|failure| run.roll_back_after(failure));
    run.log.finish(failure.as_ref(), !run.report.drift.is_empty());
    let reboot = reboot::wanted(run.ledger.record());
    Ok(Report { failure, put_off: run.report.put_off.or(reboot), ..run.report })
}

/// What `drover-agent plan` shows.
pub fn print_plan() -> Result<()> {
    let stored = Stored::load()?;
    let bundle = stored.bundle.decode()?;
    let mut run = Run::new(Mode::Plan, &stored, &bundle, &|_| {})?;
    let outcome = run.release_unwanted().and_then(|()| run.all_steps());
    let changes = run.log.changes();
    changes.iter().try_for_each(crate::print_line)?;
    outcome?;
    if changes.is_empty() {
        crate::print_line(format_args!("nothing to change for revision {}", stored.bundle.revision))
    } else {
        Ok(())
    }
}

fn disruption_required(what: impl std::fmt::Display) -> Reason {
    Reason::new(DISRUPTION_REQUIRED, what)
}

impl<'a> Run<'a> {
    fn new(mode: Mode, stored: &'a Stored, bundle: &'a Bundle, announce: &'a dyn Fn(String)) -> Result<Self> {
        let state = State::load_for(&stored.identity.join_id)?.ok_or_else(crate::not_joined)?;
        let (system, ledger) = (platform::operating_system()?, Ledger::open(BUNDLE_LEDGER_PATH)?);
        let facts = HostFacts::gather(&state, &stored.identity)?;
        let is_for_this_host = |step: &&Step| match &step.actions[..] {
            [Action::Script { systems, .. }] => systems.is_empty() || systems.iter().any(|it| it == system.bundle),
            _ => step.family.is_none_or(|only| only == system.family),
        };
        let had_it = ledger.record().applied_revision.as_ref() == Some(&stored.bundle.revision);
        Ok(Self {
            mode,
            stored,
            bundle,
            steps: bundle.steps_for(stored.identity.keeps_kubelet).filter(is_for_this_host).collect(),
            grants: None,
            state,
            system,
            proxy: bundle.proxy.as_ref().map(|proxy| Proxy::new(proxy, &facts)).unwrap_or_default(),
            facts,
            is_repair: had_it && ledger.record().partial_revision.is_none(),
            may_disrupt: mode == Mode::Join && !had_it,
            approval: None,
            ledger,
            downloads: BTreeMap::new(),
            log: Log::default(),
            report: Report::default(),
            announce,
        })
    }

    fn actions(&self) -> impl Iterator<Item = &'a Action> {
        self.steps.iter().flat_map(|step| &step.actions)
    }

    /// Whether to make this change now. An update that may not make it ends here.
    fn may(&mut self, what: String, impact: Impact) -> Result<bool> {
        if impact == Impact::Disruption && !self.may_disrupt {
            let reason = disruption_required(format_args!("to {what} would disturb pods"));
            self.log.change(format!("{what} (a disruption, which needs approval)"));
            self.report.put_off.get_or_insert(reason.clone());
            return if self.may_restart() { Err(reason.into()) } else { Ok(false) };
        }
        let waits = impact == Impact::Restart && !self.may_restart();
        self.note(if waits { format!("{what} (needs a restart, which waits for the gate)") } else { what });
        Ok(self.mode != Mode::Plan)
    }

    fn note(&mut self, what: String) {
        self.report.drift.extend(self.is_repair.then(|| what.clone()));
        self.log.change(what);
    }

    fn may_restart(&self) -> bool {
        matches!(self.mode, Mode::Join | Mode::Update)
    }

    /// Refuses a new revision, while the host is still untouched, for all that can be known beforehand.
    fn check_first(&mut self) -> Result<()> {
        if self.is_repair || !self.may_restart() {
            return Ok(());
        }
        self.check_take_over()?;
        for action in self.actions() {
            if let Action::Room { reservation, root_dir } = action
                && let Some(shortfall) = reservation.shortfall(self.facts.capacity(root_dir))
            {
                return Err(Failure::new("NothingAllocatable", shortfall));
            }
        }
        if self.may_disrupt {
            return Ok(());
        }
        let mut plan = Run::new(Mode::Plan, self.stored, self.bundle, self.announce)?;
        let (present, wanted) = self.footings()?;
        plan.may_change(&present, &wanted)?;
        for step in plan.steps.clone() {
            let may_disturb = |action: &&Action| match action {
                Action::Packages(packages) => packages.iter().any(|package| package.version.is_some()),
                other => matches!(other, Action::Swap { .. }),
            };
            step.actions.iter().filter(may_disturb).try_for_each(|action| plan.act(step, action))?;
        }
        plan.report.put_off.map_or(Ok(()), |reason| Err(reason.into()))
    }

    fn may_change(&mut self, present: &Footing, wanted: &Footing) -> Result<bool> {
        let mut may = true;
        for (name, new) in wanted {
            if let Some(old) = present.get(name).filter(|old| *old != new) {
                may &= self.may(format!("change {name} from {old} to {new}"), Impact::Disruption)?;
            }
        }
        Ok(may)
    }

    fn begin(&mut self) -> Result<()> {
        let (present, wanted) = self.footings()?;
        let changes_runtime = self.is_adopted() && present.get(RUNTIME_MANAGER) != wanted.get(RUNTIME_MANAGER);
        self.ledger.update(|record| record.footing = present)?;
        self.keep_last_good()?;
        let (boot_id, revision, record) = (kernel::boot_id()?, &self.stored.bundle.revision, self.ledger.record());
        let is_another_revision =
            record.partial_revision.as_ref().or(record.applied_revision.as_ref()) != Some(revision);
        // The wish of an earlier revision is still reported, but does not fail this one. It goes with its script.
        if record.is_from_another_boot(&boot_id) || is_another_revision {
            workspace::take_flag(workspace::REBOOT_FLAG)?;
        }
        workspace::RUN_FLAGS.iter().try_for_each(|flag| workspace::take_flag(flag).map(drop))?;
        let (watched, is_repair, is_update) = (self.watched(), self.is_repair, self.mode == Mode::Update);
        self.ledger.update(|record| {
            record.enter_boot(&boot_id);
            record.rebooted_for.take_if(|_| is_update);
            record.reboot_asked_by.take_if(|script| self.steps.iter().all(|step| step.label() != *script));
            record.partial_revision = (!is_repair).then(|| revision.clone());
            record.set_footing(wanted);
            // An adopted node has pods also before its first revision.
            if changes_runtime {
                record.reboot_due = Some(format!("the change of {RUNTIME_MANAGER}"));
            }
            record.watched = watched;
            // If it fails, the boot must not lead to a second attempt.
            record.boot_of_last_run = is_update.then_some(boot_id).or(record.boot_of_last_run.take());
        })?;
        self.stored.save()?;
        self.release_unwanted()
    }

    /// The files that the steps own.
    fn owned(&self) -> BTreeSet<PathBuf> {
        let of_step = |step: &'a Step| {
            step.actions.iter().flat_map(move |action| match action {
                Action::File { path, .. } | Action::Byproduct { path } | Action::Download { path, .. } => {
                    vec![path.into()]
                }
                Action::Masked { unit } => vec![ledger::unit_path(unit)],
                Action::KubeletAccess(_) => access::PATHS.map(PathBuf::from).into(),
                Action::KubeletCommand { is_balanced, .. } => {
                    let paths = [KUBELET_DROP_IN_PATH].into_iter().chain(is_balanced.then_some(MASTER_KUBECONFIG_PATH));
                    paths.map(PathBuf::from).collect()
                }
                Action::Containerd { .. } => containerd::owned(self.ledger.record()),
                Action::Script { .. } => vec![workspace::script_path(step)],
                _ => Vec::new(),
            })
        };
        self.steps.iter().copied().flat_map(of_step).collect()
    }

    fn watched(&self) -> BTreeSet<PathBuf> {
        let inputs = self.actions().flat_map(|action| match action {
            Action::Containerd { .. } => vec![containerd::DROP_INS.into()],
            Action::Users(users) => users::files_of(users).collect(),
            _ => Vec::new(),
        });
        self.owned().into_iter().chain(inputs).collect()
    }

    fn release_unwanted(&mut self) -> Result<()> {
        let kept = self.owned();
        self.log.enter("remove-old-files");
        let outlasting = workspace::PATHS.map(PathBuf::from).into_iter().chain(self.kubelet_supports());
        let kept = BTreeSet::from_iter(kept.into_iter().chain(outlasting));
        self.release(|path| !kept.contains(path))
    }

    fn release(&mut self, is_released: impl Fn(&Path) -> bool) -> Result<()> {
        let mut may = false;
        for path in self.ledger.record().files.clone().into_keys().filter(|path| is_released(path)) {
            may = self.may(format!("remove {}", path.display()), Impact::None)?;
        }
        if may { self.ledger.release(is_released) } else { Ok(()) }
    }

    fn all_steps(&mut self) -> Result<()> {
        let mut outcomes = Vec::new();
        for step in self.steps.clone() {
            self.log.enter(&step.label());
            let outcome = self.step(step).map_err(|failure| Failure { step: Some(step.label()), ..failure });
            match self.mode {
                Mode::Survey | Mode::Plan => outcomes.push(outcome),
                _ => outcome?,
            }
        }
        outcomes.into_iter().collect()
    }

    fn end(&mut self) -> Result<()> {
        self.log.enter("finish");
        // The slow refresh of the trust store waits until a new node is in service.
        if self.mode != Mode::Join {
            self.ledger.run_due_programs()?;
        }
        if self.may_restart() {
            self.give_back_kubelet_command()?;
            for unit in Vec::from_iter(self.ledger.record().due_restarts()) {
                match self.ledger.record().services.contains_key(&unit) {
                    true => self.ensure_service(&unit)?,
                    false => self.log.change(format!("restart {unit}")),
                }
            }
            self.ledger.settle_services()?;
        }
        self.ledger.reload_if_due()?;
        let (revision, watched) = (self.stored.bundle.revision.clone(), self.watched());
        if self.mode == Mode::Survey {
            return self.ledger.update(|record| record.watched = watched);
        }
        if self.mode == Mode::Update {
            self.check_node()?;
        }
        self.reboot_if_asked()?;
        self.give_back_the_rest()?;
        workspace::write_checksum(&mut self.ledger, &revision)?;
        let boot_id = kernel::boot_id()?;
        self.ledger.update(|record| {
            (record.applied_revision, record.partial_revision) = (Some(revision), None);
            (record.boot_of_last_run, record.watched) = (Some(boot_id), watched);
        })?;
        rollback::forget()
    }
}
