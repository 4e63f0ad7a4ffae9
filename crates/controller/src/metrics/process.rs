//! The process's own figures, under the names that every Prometheus client gives them.

use std::fs;

use jiff::Timestamp;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// The unit of times in /proc, whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;

/// What cannot be read, as where there is no /proc, is left out.
pub(super) fn register(registry: &mut Registry, started_at: Timestamp) {
    registry.register("process_start_time_seconds", "When the process began", ConstGauge::new(started_at.as_second()));
    if let Some(seconds) = cpu_seconds() {
        registry.register("process_cpu_seconds", "User and system CPU time", ConstCounter::new(seconds));
    }
    if let Some(bytes) = resident_bytes() {
        registry.register("process_resident_memory_bytes", "Resident memory", ConstGauge::new(bytes));
    }
    if let Ok(files) = fs::read_dir("/proc/self/fd") {
        registry.register("process_open_fds", "Open files and sockets", ConstGauge::new(files.count()));
    }
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The program's name, the second field, may hold spaces. The times are fields 14 and 15.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    Some(times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()? / TICKS_PER_SECOND)
}

fn resident_bytes() -> Option<i64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    kibibytes.trim().parse::<i64>().ok()?.checked_mul(1024)
}
