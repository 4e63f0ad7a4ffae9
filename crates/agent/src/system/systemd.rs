//! Units, through `systemctl`.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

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
    /// Changes at each start.
    pub invocation: String,
    failed: bool,
}

pub fn show(unit: &str) -> Result<Unit> {
    let output = systemctl(&[
        "show",
        "--property=LoadState,ActiveState,UnitFileState,FragmentPath,NeedDaemonReload,InvocationID",
        unit,
    ])?;
    let has = |property: &str| output.lines().any(|line| line == property);
    let failed = has("ActiveState=failed");
    let file = output.lines().find_map(|line| line.strip_prefix("FragmentPath="));
    Ok(Unit {
        // Until its next reload, systemd shows a unit that was enabled here as disabled.
        enabled: has("UnitFileState=enabled") || boot_link(unit).exists(),
        stopped: failed || has("ActiveState=inactive"),
        active: has("ActiveState=active"),
        exists: has("LoadState=loaded"),
        loaded_from: file.filter(|_| has("NeedDaemonReload=no")).map(PathBuf::from),
        invocation: output.lines().find_map(|line| line.strip_prefix("InvocationID=")).unwrap_or_default().into(),
        failed,
    })
}

/// The unit's file and its drop-ins, in the order in which they apply.
pub fn sources(unit: &str) -> Result<Vec<PathBuf>> {
    let of = |property| systemctl(&["show", "--value", "--property", property, unit]);
    Ok([of("FragmentPath")?, of("DropInPaths")?]
        .iter()
        .flat_map(|it| it.split_whitespace())
        .map(PathBuf::from)
        .collect())
}

/// What enabling makes, for each of drover's own units.
pub fn boot_link(unit: &str) -> PathBuf {
    PathBuf::from(format!("/etc/systemd/system/multi-user.target.wants/{unit}"))
}

pub fn enable(unit: &str) -> Result<()> {
    systemctl(&["enable", "--no-reload", unit]).map(drop)
}

pub fn disable(unit: &str) -> Result<()> {
    let found = show(unit)?;
    if found.enabled || found.exists {
        systemctl(&["disable", unit])?;
    }
    Ok(())
}

pub fn reload() -> Result<()> {
    systemctl(&["daemon-reload"]).map(drop)
}

/// Starts a stopped unit too.
pub fn restart(unit: &str) -> Result<()> {
    systemctl(&["restart", unit]).map(drop).map_err(|failure| with_last_words(unit, "does not start", failure))
}

/// Fails if the unit, which has just been started, ends within `watch`.
pub fn stays_up(unit: &str, watch: Duration) -> Result<()> {
    let first = show(unit)?;
    sleep(watch);
    let then = show(unit)?;
    if then.active && then.invocation == first.invocation {
        return Ok(());
    }
    let failure = Failure::new(FAILED, format!("{unit} does not stay up; see journalctl -u {unit}"));
    Err(with_last_words(unit, "does not stay up", failure))
}

/// systemctl's own say nothing. containerd's may quote a registry's password.
fn with_last_words(unit: &str, fault: &str, failure: Failure) -> Failure {
    let filter = format!("_SYSTEMD_UNIT={unit}");
    let logged = Program::new("journalctl", &["--boot", "--quiet", "--lines=1", "--output=cat", &filter]).run(FAILED);
    match logged.as_deref().map(str::trim) {
        Ok(line) if !line.is_empty() && unit != drover_api::bundle::CONTAINERD_UNIT => {
            let message = format!("{unit} {fault} (see journalctl -u {unit}): {line}");
            Failure { exit_code: failure.exit_code, ..Failure::new(FAILED, message) }
        }
        _ => failure,
    }
}

pub fn reload_unless_stopped(unit: &str) -> Result<()> {
    if show(unit)?.stopped { Ok(()) } else { systemctl(&["reload", unit]).map(drop) }
}

/// For a unit that was never started, whose state in systemd does not matter.
pub fn disable_on_disk(unit: &str) -> Result<()> {
    systemctl(&["disable", "--no-reload", unit]).map(drop)
}

/// The main process only: containerd's shims, and so the pods, live on.
pub fn kill(unit: &str) -> Result<()> {
    systemctl(&["kill", "--kill-who=main", "--signal=KILL", unit]).map(drop)
}

pub fn reboot() -> Result<()> {
    systemctl(&["reboot"]).map(drop)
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
