//! Units, through `systemctl`.

use std::path::PathBuf;

use super::command::Program;
use crate::failure::{Failure, Result};

const FAILED: &str = "ServiceFailed";

pub struct Unit {
    pub enabled: bool,
    /// Not even on its way up or down.
    pub stopped: bool,
    pub active: bool,
    pub exists: bool,
    /// The file that systemd has read it from, unless that has changed since.
    pub loaded_from: Option<PathBuf>,
    failed: bool,
}

pub fn show(unit: &str) -> Result<Unit> {
    let output =
        systemctl(&["show", "--property=LoadState,ActiveState,UnitFileState,FragmentPath,NeedDaemonReload", unit])?;
    let has = |property: &str| output.lines().any(|line| line == property);
    let failed = has("ActiveState=failed");
    let file = output.lines().find_map(|line| line.strip_prefix("FragmentPath="));
    Ok(Unit {
        enabled: has("UnitFileState=enabled"),
        stopped: failed || has("ActiveState=inactive"),
        active: has("ActiveState=active"),
        exists: has("LoadState=loaded"),
        loaded_from: file.filter(|_| has("NeedDaemonReload=no")).map(PathBuf::from),
        failed,
    })
}

pub fn enable(unit: &str) -> Result<()> {
    systemctl(&["enable", "--no-reload", unit]).map(drop)
}

pub fn disable(unit: &str) -> Result<()> {
    // Until its next reload, systemd may still show a unit that was enabled here as disabled.
    let found = show(unit)?;
    if found.enabled || found.exists {
        systemctl(&["disable", unit])?;
    }
    Ok(())
}

pub fn reload() -> Result<()> {
    systemctl(&["daemon-reload"]).map(drop)
}

/// Starts a stopped unit too. A failure quotes the unit's last words, as systemctl's own say nothing.
pub fn restart(unit: &str) -> Result<()> {
    let Err(failure) = systemctl(&["restart", unit]) else { return Ok(()) };
    let filter = format!("_SYSTEMD_UNIT={unit}");
    let logged = Program::new("journalctl", &["--boot", "--quiet", "--lines=1", "--output=cat", &filter]).run(FAILED);
    match logged.as_deref().map(str::trim) {
        Ok(line) if !line.is_empty() => {
            let message = format!("{unit} does not start (see journalctl -u {unit}): {line}");
            Err(Failure { exit_code: failure.exit_code, ..Failure::new(FAILED, message) })
        }
        _ => Err(failure),
    }
}

/// Passes over a unit whose file is gone, as the agent's own is while it cleans its host.
pub fn restart_unless_stopped(unit: &str) -> Result<()> {
    let found = show(unit)?;
    if found.stopped || !found.exists { Ok(()) } else { restart(unit) }
}

/// Leaves no trace in `systemctl --failed`.
pub fn stop(unit: &str) -> Result<()> {
    if !show(unit)?.stopped {
        systemctl(&["stop", unit])?;
    }
    if show(unit)?.failed {
        systemctl(&["reset-failed", unit])?;
    }
    Ok(())
}

fn systemctl(arguments: &[&str]) -> Result<String> {
    Program::new("systemctl", arguments).run(FAILED)
}
