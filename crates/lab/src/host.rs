//! A lab host from outside: run commands on it, break it, mend it.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::process::{Daemon, Run};
use crate::{Lab, Mode, PATIENCE, Power, disk, network, wait_until};

/// The password of the accounts that have one. Hosts cannot be reached from outside their lab.
pub const PASSWORD: &str = "lab-password";

/// The accounts on every host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Account {
    /// Logs in by key, and needs no password for sudo.
    Key,
    /// Logs in by key, and gives sudo [`PASSWORD`].
    KeyWithSudoPassword,
    /// Logs in by [`PASSWORD`] only, and gives it to sudo too.
    Password,
    /// Logs in by key, and may not use sudo.
    KeyWithoutSudo,
}

impl Account {
    pub fn user(self) -> &'static str {
        match self {
            Self::Key => "ops",
            Self::KeyWithSudoPassword => "guarded",
            Self::Password => "typist",
            Self::KeyWithoutSudo => "guest",
        }
    }
}

/// How a host differs from the plain one. It lasts through reboots and reinstalls.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostSpec {
    /// In place of `host-<number>`.
    pub hostname: Option<String>,
    /// Adds an interface in [`network::SECOND_NETWORK`]. The default route stays on the first.
    pub second_network: bool,
    /// Leaves out the CNI configuration until [`Host::install_cni_config`].
    pub without_cni_config: bool,
    /// The controller cannot open SSH connections to it; other hosts can.
    pub ssh_only_by_jump_host: bool,
    /// It has no route to the mirror and registry; the proxy has.
    pub mirror_only_by_proxy: bool,
}

#[derive(Clone, Debug)]
pub struct Host {
    pub(crate) lab: Lab,
    pub(crate) number: u8,
}

impl Host {
    /// The lab's name for it, and its hostname unless its spec chose another.
    pub fn name(&self) -> String {
        format!("host-{}", self.number)
    }

    pub fn hostname(&self) -> Result<String> {
        Ok(self.spec()?.hostname.unwrap_or_else(|| self.name()))
    }

    /// A bash command line to be run as root on the host. It needs neither sshd nor the network.
    pub fn command(&self, script: &str) -> Command {
        let mut command = self.runc();
        command.args(["exec", &self.container(), "bash", "-c", script]);
        command
    }

    /// A root shell on the caller's terminal, or reading its standard input if that is no terminal.
    pub fn shell(&self) -> Command {
        let mut command = self.runc();
        command.arg("exec").args(io::stdin().is_terminal().then_some("--tty"));
        command.args(["--env", "TERM=xterm", &self.container(), "bash", "--login"]);
        command
    }

    /// Runs a script that stops at its first failure, and returns its standard output.
    pub fn run(&self, script: &str) -> Result<String> {
        self.run_with_input(script, "")
    }

    pub fn run_with_input(&self, script: &str, input: impl AsRef<[u8]>) -> Result<String> {
        self.command(&format!("set -eo pipefail; {script}")).run_with(input.as_ref())
    }

    /// Runs a script that may fail.
    pub fn output(&self, script: &str) -> Result<Output> {
        self.command(script).output_with(&[])
    }

    pub fn has_path(&self, path: &str) -> Result<bool> {
        Ok(!self.run(&format!("if [[ -e '{path}' || -L '{path}' ]]; then echo present; fi"))?.is_empty())
    }

    pub fn boot_id(&self) -> Result<String> {
        Ok(self.run("cat /proc/sys/kernel/random/boot_id")?.trim().to_owned())
    }

    /// The Ed25519 host key, as `ssh-ed25519 AAAA…`.
    pub fn ssh_host_key(&self) -> Result<String> {
        Ok(self.run("cat /etc/ssh/ssh_host_ed25519_key.pub")?.trim().to_owned())
    }

    pub fn install_cni_config(&self) -> Result<()> {
        self.run_with_input(&format!("install -D -m 644 /dev/stdin /{}", disk::CNI_CONFIG), disk::cni_config(self))
            .map(drop)
    }

    /// Mounts an empty filesystem of this size on a folder, until the next boot. It can be filled without harm.
    pub fn mount_small_filesystem(&self, folder: &str, size_mib: u32) -> Result<()> {
        self.run(&format!("mkdir -p '{folder}'; mount -t tmpfs -o size={size_mib}m,mode=755 small '{folder}'"))
            .map(drop)
    }

    /// Boots the host if it is off, and waits until its services have started.
    pub fn power_on(&self) -> Result<()> {
        self.start()?;
        self.wait_for_boot()
    }

    /// Pulls the plug: nothing on the host gets to shut down.
    pub fn power_off(&self) -> Result<()> {
        if self.power_supply().pid().is_some() {
            self.note_power(Power::Off)?;
        }
        self.power_supply().kill()?;
        self.remove_container()
    }

    /// Reboots through systemd, and waits until the host is back.
    pub fn reboot(&self) -> Result<()> {
        let before = self.boot_id()?;
        // The shutdown may kill this very command, so the new boot ID is the judge.
        self.output("systemctl reboot")?;
        wait_until("a new boot ID", PATIENCE, || Ok(self.boot_id().is_ok_and(|now| now != before)))?;
        self.wait_for_boot()
    }

    /// Freezes every process. The kernel still accepts connections, and nothing answers them.
    pub fn hang(&self) -> Result<()> {
        self.runc().args(["pause", &self.container()]).run().map(drop)
    }

    /// Cuts its cables, also through reboots.
    pub fn partition(&self) -> Result<()> {
        fs::write(self.path("partitioned"), "")?;
        network::set_links(self, "down")
    }

    /// Ends a hang and a partition.
    pub fn heal(&self) -> Result<()> {
        if self.is_partitioned() {
            fs::remove_file(self.path("partitioned"))?;
        }
        if self.container_status().as_deref() == Some("paused") {
            self.runc().args(["resume", &self.container()]).run()?;
        }
        network::set_links(self, "up")
    }

    /// Wipes the host and boots it bare, with a new machine ID and SSH host keys.
    pub fn reinstall(&self) -> Result<()> {
        self.power_off()?;
        disk::format(self, &self.spec()?)?;
        self.power_on()
    }

    pub fn wait_for_boot(&self) -> Result<()> {
        wait_until(&format!("{} to boot", self.name()), PATIENCE, || {
            self.power_supply().check()?;
            Ok(self.run("systemctl is-active multi-user.target").is_ok())
        })
    }

    pub(crate) fn install(&self, spec: &HostSpec) -> Result<()> {
        ensure!(self.lab.mode() == Mode::Isolated, "real hosts need a lab that was started as root");
        ensure!((1..=network::MAX_HOSTS).contains(&self.number), "hosts are numbered 1 to {}", network::MAX_HOSTS);
        disk::format(self, spec)?;
        if spec.ssh_only_by_jump_host {
            network::refuse_direct_ssh(self)?;
        }
        Ok(fs::write(self.path("spec.json"), serde_json::to_vec(spec)?)?)
    }

    /// Switches it on, and does not wait.
    pub fn start(&self) -> Result<()> {
        if self.power_supply().pid().is_some() {
            return Ok(());
        }
        // Started outside the lab's mount namespace, so that everyone sees the network namespaces that it makes.
        let mut command = Command::new(crate::process::built_program("drover-lab")?);
        self.power_supply().start(command.args(["--lab", self.lab.name(), "power", &self.name()]))
    }

    pub(crate) fn remove_container(&self) -> Result<()> {
        if self.lab.path("runc").join(self.container()).exists() {
            let delete = || self.runc().args(["delete", "--force", &self.container()]).run();
            delete().or_else(|_| {
                thaw(&Path::new("/sys/fs/cgroup/freezer").join(self.container()));
                delete()
            })?;
        }
        network::unplug(self)
    }

    /// Off means that none of its processes is left.
    pub fn is_on(&self) -> bool {
        self.power_supply().pid().is_some() || self.container_status().is_some()
    }

    /// Makes a file of this host's `/var/lib` one with that of another, as on a shared disk.
    pub fn share_file(&self, name: &str, other: &Self) -> Result<()> {
        let [ours, theirs] = [self, other].map(|host| host.path("disk/var-lib").join(name));
        fs::File::options().create(true).append(true).open(&ours)?;
        Ok(fs::hard_link(ours, theirs)?)
    }

    /// Fails, with the way out, if the host is off or hung and so can run no command.
    pub fn check_running(&self) -> Result<()> {
        let name = self.name();
        match self.container_status().as_deref() {
            Some("running") => Ok(()),
            Some("paused") => bail!("{name} is hung: mend it with `./dev fault {name} heal`"),
            _ => bail!("{name} is off: start it with `./dev fault {name} poweron`"),
        }
    }

    fn container_status(&self) -> Option<String> {
        let state = self.runc().args(["state", &self.container()]).run().ok()?;
        Some(serde_json::from_str::<serde_json::Value>(&state).ok()?["status"].as_str()?.to_owned())
    }

    pub(crate) fn exists(&self) -> bool {
        self.path("spec.json").exists()
    }

    pub(crate) fn is_partitioned(&self) -> bool {
        self.path("partitioned").exists()
    }

    pub(crate) fn spec(&self) -> Result<HostSpec> {
        let spec = fs::read(self.path("spec.json")).with_context(|| format!("the lab has no {}", self.name()))?;
        Ok(serde_json::from_slice(&spec)?)
    }

    /// The name of its container, cgroup and network namespace.
    pub(crate) fn container(&self) -> String {
        format!("{}.{}", self.lab.namespace(), self.name())
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.lab.path(self.name()).join(relative)
    }

    fn power_supply(&self) -> Daemon {
        self.lab.daemon(&self.name())
    }

    fn runc(&self) -> Command {
        let mut command = Command::new("runc");
        command.arg("--root").arg(self.lab.path("runc"));
        command
    }
}

/// With cgroup v1, the host's own runc freezes a container while it starts it, and what is frozen cannot be killed.
fn thaw(cgroup: &Path) {
    if fs::write(cgroup.join("freezer.state"), "THAWED").is_ok() {
        fs::read_dir(cgroup).into_iter().flatten().flatten().for_each(|entry| thaw(&entry.path()));
    }
}
