//! Units: which drover has enabled or masked, and the reloads and restarts that are due.

use super::{Ledger, ServiceBefore, UNITS_DIR};
use crate::failure::{FileContext, Result};
use crate::system::{files, systemd};
use drover_api::bundle::Trigger;
use std::fs;
use std::path::{Path, PathBuf};

const MASK: &str = "/dev/null";

impl Ledger {
    /// Keeps `unit` from being started. systemd needs no reload for that until the unit is next wanted.
    pub fn mask(&mut self, unit: &str) -> Result<()> {
        let (path, reload_due) = (unit_path(unit), self.record.reload_due);
        self.claim(&[&path], &[])?;
        files::remove(&files::staged(&path))?;
        std::os::unix::fs::symlink(MASK, files::staged(&path)).cannot("write", &path)?;
        files::commit(&path)?;
        self.update(|record| record.reload_due = reload_due)
    }

    /// Has `unit` enabled and running on its current inputs.
    pub fn ensure_service(&mut self, unit: &str) -> Result<()> {
        let found = systemd::show(unit)?;
        self.set_up_service(unit, &found, !found.active || self.is_due(unit))
    }

    pub fn is_due(&self, unit: &str) -> bool {
        self.record.due.contains(&Trigger::Restart(unit.into()))
    }

    /// Has `unit` enabled. Without `start`, a restart that is due stays due.
    pub fn set_up_service(&mut self, unit: &str, found: &systemd::Unit, start: bool) -> Result<()> {
        let before = ServiceBefore { enabled: found.enabled, active: found.active };
        // A reload takes a quarter of a second, and systemd reads a unit that is new to it without one.
        let file = unit_path(unit);
        let is_new = !self.record.services.contains_key(unit)
            && found.stopped
            && self.record.files.get(&file).is_some_and(|claimed| !claimed.replaced)
            && found.loaded_from == Some(file);
        self.update(|record| {
            record.services.entry(unit.into()).or_insert(before);
        })?;
        if self.record.reload_due && !is_new {
            systemd::reload()?;
        }
        if !found.enabled {
            systemd::enable(unit)?;
        }
        if start {
            systemd::restart(unit)?;
        }
        self.update(|record| {
            record.due.retain(|due| !start || *due != Trigger::Restart(unit.into()));
            record.reload_due = false;
        })
    }

    /// For a unit of drover's own, whose file may be gone already.
    pub fn drop_service(&mut self, unit: &str) -> Result<()> {
        files::remove(&systemd::boot_link(unit))?;
        systemd::stop(unit)?;
        self.update(|record| record.services.retain(|other, _| other != unit))?;
        self.forget_restart(unit)
    }

    /// After a file was taken away that the unit no longer reads.
    pub fn forget_restart(&mut self, unit: &str) -> Result<()> {
        self.update(|record| record.due.retain(|due| *due != Trigger::Restart(unit.into())))
    }

    pub fn reload_if_due(&mut self) -> Result<()> {
        if self.record.reload_due {
            systemd::reload()?;
        }
        self.update(|record| record.reload_due = false)
    }

    pub fn settle_services(&mut self) -> Result<()> {
        self.reload_if_due()?;
        for trigger in &self.record.due {
            if let Trigger::Restart(unit) = trigger {
                systemd::restart_unless_stopped(unit)?;
            }
        }
        self.update(|record| record.due.retain(|due| matches!(due, Trigger::Run(_))))
    }
}

pub fn unit_path(unit: &str) -> PathBuf {
    Path::new(UNITS_DIR).join(unit)
}

pub fn is_masked(unit: &str) -> bool {
    fs::read_link(unit_path(unit)).is_ok_and(|target| target == Path::new(MASK))
}
