//! Packages, with apt or dnf, from the host's own sources.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_api::bundle::{OsFamily, Package};

use super::command::Program;
use super::files;
use crate::failure::Result;

const FAILED: &str = "PackageFailed";
/// The wait for the lock, and a slow mirror after it.
const LIMIT: Duration = Duration::from_secs(15 * 60);
/// A kernel's modules may have to be compiled, and a package manager that is killed leaves a mess.
const UPGRADE_LIMIT: Duration = Duration::from_hours(3);
/// Upgrading these is no patch. An adopted node has Kubernetes' own packages too.
const NODE_PACKAGES: [&str; 8] =
    ["containerd*", "cri-o*", "docker*", "moby*", "kubelet", "kubeadm", "kubectl", "rke2*"];
const LOCK_WAIT: Duration = Duration::from_secs(300);
const LOCK_POLL: Duration = Duration::from_secs(1);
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

#[derive(Debug, PartialEq)]
pub struct Installed {
    pub version: String,
    pub is_held: bool,
}

/// Those of `names` that are installed.
pub fn installed(family: OsFamily, names: &[&str]) -> Result<BTreeMap<String, Installed>> {
    let query = match family {
        OsFamily::Debian => {
            let options = ["--show", "--showformat=${Package} ${db:Status-Abbrev} ${Version}\n", "--"];
            Program::new("dpkg-query", &[&options, names].concat()).accepting(1).run(FAILED)
        }
        // rpm's exit code counts the names that it does not know.
        OsFamily::RedHat => Program::new(
            "rpm",
            &[&["--query", "--all", "--queryformat=%{NAME} ii %{VERSION}-%{RELEASE}\n"], names].concat(),
        )
        .run(FAILED),
    };
    Ok(parse_installed(&query?))
}

fn parse_installed(listing: &str) -> BTreeMap<String, Installed> {
    let entry = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, state, version] if matches!(state.as_bytes(), [_, b'i' | b't' | b'W']) => {
            Some((name.into(), Installed { version: version.into(), is_held: state.starts_with('h') }))
        }
        _ => None,
    };
    listing.lines().filter_map(entry).collect()
}

/// 1.7 is how 1.7.24~ds1 begins, and 1.70 does not. An epoch counts only if `wanted` has one.
pub fn has_version(version: &str, wanted: &str) -> bool {
    let version = version.split_once(':').filter(|_| !wanted.contains(':')).map_or(version, |(_, rest)| rest);
    version.strip_prefix(wanted).is_some_and(|rest| !rest.starts_with(|it: char| it.is_ascii_digit()))
}

/// `proxy` holds environment variables, which unlike arguments only root can read.
pub fn install(family: OsFamily, packages: &[&Package], proxy: &[(&str, String)]) -> Result<()> {
    let run = |name, arguments: &[&str]| unattended(name, arguments).environment(proxy).run(FAILED).map(drop);
    let separator = if family == OsFamily::Debian { '=' } else { '-' };
    let spell = |it: &&Package| {
        it.version.as_ref().map_or(it.name.clone(), |version| format!("{}{separator}{version}*", it.name))
    };
    let spelt: Vec<String> = packages.iter().map(spell).collect();
    let mut names: Vec<&str> = spelt.iter().map(String::as_str).collect();
    if family == OsFamily::RedHat {
        return run("dnf", &[&["install", "--assumeyes", "--setopt=install_weak_deps=False"], &names[..]].concat());
    }

    if packages.iter().any(|package| package.version.is_some()) {
        names.extend(["--allow-downgrades", "--allow-change-held-packages"]);
    }
    let install = || run("apt-get", &[&APT_INSTALL[..], &names].concat());
    // The package lists are usually good enough, and refreshing them takes longer than the install.
    if install().is_ok() {
        return Ok(());
    }
    finish_interrupted()?;
    // One dead source among several need not matter. If the install fails too, it is the likely cause.
    let refreshed = once_unlocked(|| run("apt-get", &["update", "--quiet", "-oAPT::Update::Error-Mode=any"]));
    install().map_err(|failure| match refreshed {
        Ok(()) => failure,
        Err(cause) => failure.during(cause.reason.message),
    })
}

/// Without `names`, all that is not held. It removes nothing, and leaves the runtime, whose upgrade disturbs pods.
pub fn upgrade(family: OsFamily, names: &[String], proxy: &[(&str, String)]) -> Result<()> {
    let run = |name, arguments: &[&str], limit| {
        unattended(name, arguments).environment(proxy).limit(limit).run(FAILED).map(drop)
    };
    let mut names: Vec<&str> = names.iter().map(String::as_str).collect();
    if family == OsFamily::RedHat {
        let runtimes = format!("--exclude={}", NODE_PACKAGES.join(","));
        return run("dnf", &[&["upgrade", "--assumeyes", "--refresh", &runtimes], &names[..]].concat(), UPGRADE_LIMIT);
    }
    finish_interrupted()?;
    // With a source out of reach, the host would pass for patched.
    once_unlocked(|| run("apt-get", &["update", "--quiet", "-oAPT::Update::Error-Mode=any"], LIMIT))?;
    // A new kernel is a new package.
    let verb: &[&str] = if names.is_empty() { &["upgrade", "--with-new-pkgs"] } else { &["install"] };
    // Unlike a hold, this leaves nothing behind if the run is cut off.
    let runtimes = installed(family, &NODE_PACKAGES)?;
    let pins: Vec<_> = runtimes.iter().map(|(name, found)| format!("{name}={}", found.version)).collect();
    names.retain(|name| !runtimes.contains_key(*name));
    names.extend(pins.iter().map(String::as_str));
    run("apt-get", &[verb, &["--only-upgrade"], &APT_INSTALL[1..], &names].concat(), UPGRADE_LIMIT)
}

/// After a dpkg that was killed, apt refuses all work until this has run.
pub fn finish_interrupted() -> Result<()> {
    if !files::list(Path::new("/var/lib/dpkg/updates"))?.is_empty() {
        let arguments = ["--configure", "--pending", "--force-confdef", "--force-confold"];
        once_unlocked(|| unattended("dpkg", &arguments).run(FAILED).map(drop))?;
    }
    Ok(())
}

/// For dpkg only. apt-mark would do the same, after loading every package list.
pub fn set_held(names: &BTreeSet<String>, is_held: bool) -> Result<()> {
    let selections: String =
        names.iter().map(|name| format!("{name} {}\n", if is_held { "hold" } else { "install" })).collect();
    let select = || unattended("dpkg", &["--set-selections"]).input(selections.clone()).run(FAILED).map(drop);
    if names.is_empty() { Ok(()) } else { once_unlocked(select) }
}

/// Only `apt-get install` can be told to wait for a lock.
fn once_unlocked(work: impl Fn() -> Result<()>) -> Result<()> {
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        let is_busy =
            |message: &str| ["Could not get lock", "locked by another process"].iter().any(|it| message.contains(it));
        match work() {
            Err(failure) if is_busy(&failure.reason.message) && Instant::now() < deadline => sleep(LOCK_POLL),
            outcome => return outcome,
        }
    }
}

fn unattended(name: &str, arguments: &[&str]) -> Program {
    // Ubuntu's needrestart would otherwise restart other people's services.
    let variables = [("DEBIAN_FRONTEND", "noninteractive".into()), ("NEEDRESTART_SUSPEND", "1".into())];
    Program::new(name, arguments).environment(&variables).limit(LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_package_that_is_set_up_counts() {
        let found =
            parse_installed("a hi  1:2.0\nb iU  1\nc rc  1\nd un  \ndpkg-query: no packages found matching e\n");
        assert_eq!(found, [("a".into(), Installed { version: "1:2.0".into(), is_held: true })].into());
    }

    #[test]
    fn a_version_is_matched_by_whole_numbers() {
        assert!(["1", "1.7", "1.7.24", "5:1.7"].iter().all(|wanted| has_version("5:1.7.24~ds1-6", wanted)));
        assert!(["1.7.2", "2", "5", "4:1.7"].iter().all(|wanted| !has_version("5:1.7.24~ds1-6", wanted)));
    }
}
