//! What the controller's process has used, as the kernel counts it.

use std::fs;

use anyhow::{Context, Result};
use drover_lab::Lab;

const TICKS_PER_SECOND: f64 = 100.0;

fn read(lab: &Lab, file: &str) -> Result<String> {
    let pid = lab.controller().pid().context("the controller is not running")?;
    Ok(fs::read_to_string(format!("/proc/{pid}/{file}"))?)
}

/// The most that has been resident since it started, in millions of bytes.
pub fn peak_megabytes(lab: &Lab) -> Result<f64> {
    let status = read(lab, "status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

/// In user and kernel mode.
pub fn cpu_seconds(lab: &Lab) -> Result<f64> {
    let stat = read(lab, "stat")?;
    let ticks = stat.rsplit_once(')').context("no fields")?.1.split_whitespace().skip(11).take(2);
    Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}
