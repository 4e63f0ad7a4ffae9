//! Installs a package with apt or dnf, from the host's own sources.

use std::path::Path;
use std::time::Duration;

use drover_api::bundle::OsFamily;

use super::command::Program;
use super::files;
use crate::failure::Result;

const FAILED: &str = "PackageFailed";
/// The wait for the lock, and a slow mirror after it.
const LIMIT: Duration = Duration::from_secs(15 * 60);
const APT_INSTALL: [&str; 8] = [
    "install",
    "--yes",
    "--quiet",
    "--no-install-recommends",
    "--no-remove",
    // A new host often runs its automatic updates for minutes. dnf waits for its lock unasked.
    "-oDPkg::Lock::Timeout=300",
    "-oDpkg::Options::=--force-confdef",
    "-oDpkg::Options::=--force-confold",
];

/// `proxy` holds environment variables, which unlike arguments only root can read.
pub fn install(family: OsFamily, package: &str, proxy: &[(&str, String)]) -> Result<()> {
    let run = |name, arguments: &[&str]| unattended(name, arguments).environment(proxy).run(FAILED).map(drop);
    if family == OsFamily::RedHat {
        return run("dnf", &["install", "--assumeyes", "--setopt=install_weak_deps=False", package]);
    }

    let install = || run("apt-get", &[&APT_INSTALL[..], &[package]].concat());
    // The package lists are usually good enough, and refreshing them takes longer than the install.
    if install().is_ok() {
        return Ok(());
    }
    finish_interrupted()?;
    // One dead source among several need not matter. If the install fails too, it is the likely cause.
    let refreshed = run("apt-get", &["update", "--quiet", "-oAPT::Update::Error-Mode=any"]);
    install().map_err(|failure| match refreshed {
        Ok(()) => failure,
        Err(cause) => failure.during(cause.reason.message),
    })
}

/// After a dpkg that was killed, apt refuses all work until this has run.
pub fn finish_interrupted() -> Result<()> {
    if !files::list(Path::new("/var/lib/dpkg/updates"))?.is_empty() {
        unattended("dpkg", &["--configure", "--pending", "--force-confdef", "--force-confold"]).run(FAILED)?;
    }
    Ok(())
}

fn unattended(name: &str, arguments: &[&str]) -> Program {
    // Ubuntu's needrestart would otherwise restart other people's services.
    let variables = [("DEBIAN_FRONTEND", "noninteractive".into()), ("NEEDRESTART_SUSPEND", "1".into())];
    Program::new(name, arguments).environment(&variables).limit(LIMIT)
}
