//! One step's actions: files, units and the kernel here, and the others by way of their modules.

use std::path::Path;
use std::time::Duration;

use drover_api::bundle::{Action, CONTAINERD_UNIT, DEFAULT_CRI_SOCKET, KUBELET_UNIT, SWAP_PATH, Step, Trigger, User};

use super::{Impact, Mode, Run, workspace};
use crate::failure::{Failure, Result};
use crate::ledger::{self, WantedFile};
use crate::system::kernel::{self, Module};
use crate::system::{cri, files, occupancy, swap, systemd};
use crate::users;

/// A kubelet says that it is up before it starts its container manager, which is where bad reservations end it.
const KUBELET_WATCH: Duration = Duration::from_secs(3);

impl<'a> Run<'a> {
    pub(super) fn step(&mut self, step: &'a Step) -> Result<()> {
        // Neighbouring files share one write of the ledger.
        let mut files = Vec::new();
        for action in &step.actions {
            match action {
                Action::File { path, mode, content } => {
                    files.push(WantedFile::new(path, *mode, self.facts.fill(content)))
                }
                Action::KubeletAccess(layout) => files.extend(self.kubelet_access(layout)?),
                Action::KubeletCommand { program, settings, is_balanced } => {
                    files.extend(self.kubelet_command(program.as_deref(), settings.as_deref(), *is_balanced)?)
                }
                Action::Script { content, .. } => files.push(workspace::script_file(step, content)),
                _ => self.write(std::mem::take(&mut files), &step.triggers).and_then(|()| self.act(step, action))?,
            }
        }
        self.write(files, &step.triggers)?;
        match step.actions[..] {
            [Action::Script { limit_seconds, .. }] if !matches!(self.mode, Mode::Survey | Mode::Plan) => {
                self.run_script(step, Duration::from_secs(limit_seconds))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn write(&mut self, mut wanted: Vec<WantedFile>, triggers: &[Trigger]) -> Result<()> {
        wanted.retain(|file| !files::holds(&file.path, &file.content, file.mode));
        let mut may = false;
        for file in &wanted {
            may = self.may(format!("write {}", file.path.display()), impact_of(triggers))?;
        }
        if may { self.ledger.write_files(&wanted, triggers) } else { Ok(()) }
    }

    pub(super) fn act(&mut self, step: &'a Step, action: &'a Action) -> Result<()> {
        match action {
            Action::File { .. }
            | Action::KubeletAccess(_)
            | Action::KubeletCommand { .. }
            | Action::Script { .. }
            | Action::Room { .. } => Ok(()),
            Action::Replaceable { path, .. } if self.ledger.record().files.contains_key(Path::new(path)) => Ok(()),
            Action::Replaceable { path, expected } => occupancy::refuse_other_settings(Path::new(path), expected),
            Action::Directory { path } if Path::new(path).is_dir() => Ok(()),
            Action::Directory { path } => {
                self.change(format!("create {path}"), |run| run.ledger.create_directory(Path::new(path)))
            }
            Action::Byproduct { .. } if self.mode == Mode::Plan => Ok(()),
            Action::Byproduct { path } => self.ledger.claim(&[Path::new(path)], &[]),
            Action::Masked { unit } if ledger::is_masked(unit) => Ok(()),
            Action::Masked { unit } => self.change(format!("mask {unit}"), |run| {
                // Stopping a target would stop nothing but the units that are bound to it.
                run.ledger
                    .mask(unit)
                    .and_then(|()| if unit.ends_with(".target") { Ok(()) } else { systemd::stop(unit) })
            }),
            Action::Packages(packages) => self.install_packages(step, packages),
            Action::Download { path, .. } => self.install_download(step, path, action),
            Action::Containerd { base } => self.configure_containerd(step, base.expose()),
            Action::Users(users) => self.declare_users(users),
            Action::Swap { bytes } => self.set_swap(*bytes),
            Action::Module { name } => self.load_module(name),
            Action::Sysctl { key, value, is_optional } => self.set_sysctl(key, value, *is_optional),
            Action::Service { unit } => self.ensure_service(unit),
        }
    }

    pub(super) fn change(&mut self, what: String, make: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.may(what, Impact::None)? { make(self) } else { Ok(()) }
    }

    fn declare_users(&mut self, declared: &[User]) -> Result<()> {
        let outcome = users::declare(declared, self.grants, self.mode == Mode::Plan, &mut |change| self.note(change));
        users::errors().iter().for_each(|(name, error)| self.log.remark(&format!("user {name}: {error}")));
        outcome
    }

    fn set_swap(&mut self, bytes: u64) -> Result<()> {
        let is_resized = swap::own_bytes() != bytes;
        let mut is_free = true;
        for area in swap::active()?.into_iter().filter(|area| area.path != SWAP_PATH || is_resized) {
            // Its pages must fit in memory.
            let impact = if area.is_in_use { Impact::Disruption } else { Impact::None };
            match self.may(format!("switch off the swap at {}", area.path), impact)? {
                true => swap::switch_off(&area)?,
                false => is_free &= area.path != SWAP_PATH,
            }
        }
        match bytes {
            _ if !is_resized || !is_free => Ok(()),
            0 => self.change(format!("remove {SWAP_PATH}"), |_| swap::remove_own()),
            _ => self.change(format!("create {SWAP_PATH}"), |_| swap::create_own(bytes)),
        }
    }

    fn load_module(&mut self, name: &str) -> Result<()> {
        match kernel::module(name) {
            Module::Present => {}
            Module::BeyondReach => {
                self.log.remark(&format!("this kernel cannot load modules, so {name} is only listed"))
            }
            Module::Loadable if self.mode == Mode::Plan => self.note(format!("load module {name}")),
            Module::Loadable => {
                kernel::load_module(name)?;
                // An alias never shows under its own name, and would be drift at every run.
                if kernel::module(name) == Module::Present {
                    self.note(format!("load module {name}"));
                }
            }
        }
        Ok(())
    }

    fn set_sysctl(&mut self, key: &str, value: &str, is_optional: bool) -> Result<()> {
        match kernel::has_sysctl(key, value)? {
            Some(false) => self.change(format!("set {key} to {value}"), |_| kernel::set_sysctl(key, value)),
            None if !is_optional => {
                let cure = "correct the NodePolicy's os.sysctls, or add its module to os.modules";
                Err(Failure::new("SysctlFailed", format!("this kernel has no {key}; {cure}")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn ensure_service(&mut self, unit: &str) -> Result<()> {
        let found = systemd::show(unit)?;
        let start = match self.mode {
            Mode::Join | Mode::Update | Mode::Plan => !found.active || self.ledger.is_due(unit),
            Mode::Repeat => found.stopped,
            // Whoever stopped it a minute ago had a reason.
            Mode::Survey => false,
        };
        if !found.enabled {
            self.note(format!("enable {unit}"));
        }
        if start {
            self.log.change(format!("{} {unit}", if found.stopped { "start" } else { "restart" }));
        }
        if self.mode == Mode::Plan {
            return Ok(());
        }
        if start && unit == KUBELET_UNIT && self.ledger.record().checkpoints_stale {
            self.remove_checkpoints()?;
        }
        self.ledger.set_up_service(unit, &found, start)?;
        // A Node stays Ready for most of a minute after its kubelet dies, and by then the next would be updated.
        match unit {
            _ if !start || self.mode != Mode::Update => Ok(()),
            KUBELET_UNIT => systemd::stays_up(unit, KUBELET_WATCH).or_else(|failure| self.still_due(unit, failure)),
            CONTAINERD_UNIT if !cri::comes_up(Path::new(DEFAULT_CRI_SOCKET)) => {
                let message = format!("{unit} runs, but does not serve the kubelet; see journalctl -u {unit}");
                self.still_due(unit, Failure::new("ServiceFailed", message))
            }
            _ => Ok(()),
        }
    }

    /// With the kubelet stopped, or it would write them again.
    fn remove_checkpoints(&mut self) -> Result<()> {
        systemd::stop(KUBELET_UNIT)?;
        for layout in &self.ledger.record().kubelets {
            let paths =
                ["cpu_manager_state", "memory_manager_state"].map(|name| Path::new(&layout.root_dir).join(name));
            paths.iter().filter(|path| path.exists()).try_for_each(|path| files::remove(path))?;
        }
        self.ledger.update(|record| record.checkpoints_stale = false)
    }

    /// So that a retry does not take the running service for a good one.
    fn still_due(&mut self, unit: &str, failure: Failure) -> Result<()> {
        self.ledger.make_due(Trigger::Restart(unit.into())).and(Err(failure))
    }
}

pub(super) fn impact_of(triggers: &[Trigger]) -> Impact {
    if triggers.iter().any(|it| matches!(it, Trigger::Restart(_))) { Impact::Restart } else { Impact::None }
}
