//! A lab for the length of one test, which says what was going on if the test fails.

use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, io, thread};

use anyhow::{Context, Result, ensure};

use crate::process::{Daemon, identity, tail};
use crate::{Lab, Mode, seed};

const REPORTED_LINES: usize = 80;

/// Runs `test` in a new lab with this many bare hosts. Where hosts cannot run it is skipped, or in CI fails.
pub fn test_with_hosts(count: u8, test: impl FnOnce(&Lab) -> Result<()>) -> Result<()> {
    if Mode::available() == Mode::Loopback {
        ensure!(env::var("CI").as_deref() != Ok("true"), "CI must run the real-host tests, which need root");
        // Not eprintln!, whose output the test harness hides for a test that passes.
        let name = thread::current().name().unwrap_or("a test").to_owned();
        return Ok(writeln!(io::stderr(), "SKIPPED {name}: real hosts need root")?);
    }
    test_with_control_plane(|lab| lab.add_hosts(count).and_then(|_| test(lab)))
}

/// Runs `test` in a new lab with no hosts, with or without root. `DROVER_LAB_KEEP=1` leaves a failed lab running.
/// drover may be installed already, and does not run.
pub fn test_with_control_plane(test: impl FnOnce(&Lab) -> Result<()>) -> Result<()> {
    if Mode::available() == Mode::Loopback {
        return test_with_bare_cluster(test);
    }
    test_without_cluster(|lab| seed::plant(lab).and_then(|()| lab.start(Mode::Isolated)).and_then(|()| test(lab)))
}

/// The same, in a cluster that has never seen drover.
pub fn test_with_bare_cluster(test: impl FnOnce(&Lab) -> Result<()>) -> Result<()> {
    test_without_cluster(|lab| lab.start(Mode::available()).and_then(|()| test(lab)))
}

/// Runs `test` in a new lab that has only its folder. A cloud that it starts listens on the machine's loopback.
pub fn test_without_cluster(test: impl FnOnce(&Lab) -> Result<()>) -> Result<()> {
    static STARTED: AtomicU32 = AtomicU32::new(0);
    let pid = std::process::id();
    let lab = Lab::named(&format!("test-{pid}-{}", STARTED.fetch_add(1, Ordering::Relaxed)))?;
    lab.destroy()?;
    lab.create_folder()?;
    // Renamed into place, because `./dev down` would take a half-written owner for a dead one.
    fs::write(lab.path("owner.new"), identity(pid).context("cannot identify this process")?)?;
    fs::rename(lab.path("owner.new"), lab.path("owner"))?;

    let outcome = panic::catch_unwind(AssertUnwindSafe(|| test(&lab)));
    let failed = !matches!(outcome, Ok(Ok(())));
    if failed {
        eprintln!("{}", lab.report());
    }
    let removed = if failed && env::var_os("DROVER_LAB_KEEP").is_some() {
        eprintln!("Kept the lab. Look at it with: DROVER_LAB={} ./dev kubectl get nodes", lab.name());
        fs::remove_file(lab.path("owner")).map_err(Into::into)
    } else {
        lab.destroy()
    };
    outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)).and(removed)
}

impl Lab {
    /// The logs of controllers and clouds, the hosts' journals, the Operations and the state of the nodes.
    pub fn report(&self) -> String {
        let mut sections = Vec::new();
        let is_reported = |daemon: &&Daemon| ["controller", "cloud-"].iter().any(|it| daemon.name().starts_with(it));
        for daemon in Daemon::all(&self.path("")).iter().filter(is_reported) {
            sections.push((format!("log of {}", daemon.name()), Ok(tail(&daemon.log(), REPORTED_LINES))));
        }
        for host in self.hosts() {
            // The kubelet and containerd would crowd out everything else.
            let journal = format!(
                "journalctl --no-pager | {{ grep -vE ' (kubelet|containerd)\\[' || true; }} | tail -n {REPORTED_LINES}
                 journalctl --no-pager --quiet --lines 20 --unit kubelet --unit containerd | cut -c -400"
            );
            sections.push((format!("journal of {}", host.name()), host.run(&journal)));
        }
        for query in [
            "get operations.drover.dev --output=yaml",
            "get nodegroups,staticinstances,hosts.drover.dev --output=wide",
            "get nodes,csr,pods --all-namespaces --output=wide",
            "get events --all-namespaces --field-selector=type=Warning",
            "logs --namespace=drover-system --selector=app.kubernetes.io/name --prefix --tail=40 --ignore-errors",
        ] {
            let arguments: Vec<_> = query.split(' ').chain(["--request-timeout=10s"]).collect();
            sections.push((format!("kubectl {query}"), self.kubectl().run(&arguments)));
        }
        let section = |(title, body): (String, Result<String>)| {
            format!("──── {title}\n{}\n", body.unwrap_or_else(|error| tail(&error.to_string(), 1)).trim_end())
        };
        sections.into_iter().map(section).collect()
    }
}
