//! A lab's life: create, open by name, run things in it, destroy.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::mount::{MountFlags, UnmountFlags};

use crate::host::{Host, HostSpec};
use crate::process::{self, Daemon, Run, built_program};
use crate::{CloudKind, assets, control_plane, network};

/// Kubelets evict their pods when their disk has less than 15% free. A lab on a disk near that is kept in memory.
const LEAST_FREE_PERCENT: u64 = 18;
const PROXY_VARIABLES: [&str; 6] = ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// In network namespaces of its own, where real hosts can be added. Needs root.
    Isolated,
    /// The control plane alone, on the machine's loopback.
    Loopback,
}

impl Mode {
    /// The most that this user can run on this machine.
    pub fn available() -> Self {
        let may_isolate = || Command::new("unshare").args(["--net", "--mount", "true"]).run().is_ok();
        if rustix::process::geteuid().is_root() && may_isolate() { Self::Isolated } else { Self::Loopback }
    }
}

#[derive(Clone, Debug)]
pub struct Lab {
    name: String,
    folder: PathBuf,
}

impl Lab {
    /// A handle on the lab of this name, whether or not it exists.
    pub fn named(name: &str) -> Result<Self> {
        let allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
        ensure!(
            (1..=40).contains(&name.len()) && name.chars().all(allowed),
            "{name:?} cannot name a lab: use 1 to 40 lower-case letters, digits and hyphens"
        );
        Ok(Self { name: name.to_owned(), folder: labs_folder()?.join(name) })
    }

    /// The running lab of this name.
    pub fn open(name: &str) -> Result<Self> {
        let lab = Self::named(name)?;
        ensure!(lab.is_up(), "the lab {name:?} is not running: start it with `./dev demo` or `./dev up`");
        Ok(lab)
    }

    /// Starts the control plane and the mirror, first clearing what a crash left. Does nothing to a running lab.
    pub fn up(&self, mode: Mode) -> Result<()> {
        if self.is_up() {
            return Ok(());
        }
        self.destroy()?;
        self.create_folder()?;
        self.start(mode)
    }

    pub(crate) fn create_folder(&self) -> Result<()> {
        // Hosts' files are written from here, and their unprivileged accounts must be able to read them.
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
        DirBuilder::new()
            .mode(0o700)
            .create(&self.folder)
            .with_context(|| format!("cannot create lab {}", self.name))?;
        let disk = rustix::fs::statvfs(&self.folder)?;
        if Mode::available() == Mode::Isolated && disk.f_bavail < disk.f_blocks / 100 * LEAST_FREE_PERCENT {
            rustix::mount::mount("lab", &self.folder, "tmpfs", MountFlags::empty(), c"size=32G,mode=700")?;
        }
        Ok(())
    }

    pub(crate) fn start(&self, mode: Mode) -> Result<()> {
        if mode == Mode::Isolated {
            assets::install_machine_tools()?;
            fs::write(self.path("isolated"), "")?;
            network::create(self)?;
        }
        control_plane::start(self)?;
        if mode == Mode::Isolated {
            Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(self.path("ssh-key")).run()?;
            self.mirror().start()?;
        }
        Ok(fs::write(self.path("up"), "")?)
    }

    fn is_up(&self) -> bool {
        self.path("up").exists() && self.daemon("etcd").pid().is_some()
    }

    /// Ends the lab's recorded processes and containers, and removes its namespaces and files.
    pub fn destroy(&self) -> Result<()> {
        // Clouds first, or one could boot a host after the others have gone.
        CloudKind::ALL.into_iter().try_for_each(|kind| self.cloud(kind).daemon().kill())?;
        self.hosts().iter().try_for_each(Host::power_off)?;
        Daemon::all(&self.folder).iter().try_for_each(Daemon::kill)?;
        if self.mode() == Mode::Isolated {
            network::delete_namespace(&self.namespace())?;
        }
        // It fails for a lab that is on the disk.
        let _ = rustix::mount::unmount(&self.folder, UnmountFlags::DETACH);
        assets::remove_tree(&self.folder)
    }

    /// Destroys the labs of tests and benchmarks whose process has died, and returns their names.
    pub fn destroy_abandoned() -> Result<Vec<String>> {
        let mut destroyed = Vec::new();
        for entry in fs::read_dir(labs_folder()?)? {
            let Ok(lab) = Self::named(&entry?.file_name().to_string_lossy()) else { continue };
            if lab.path("owner").exists() && process::recorded_pid(&lab.path("owner")).is_none() {
                lab.destroy()?;
                destroyed.push(lab.name);
            }
        }
        Ok(destroyed)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn mode(&self) -> Mode {
        if self.path("isolated").exists() { Mode::Isolated } else { Mode::Loopback }
    }

    /// A path in the lab's folder, which goes when the lab does.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.join(relative)
    }

    /// A command that sees the lab's network and host names, with `KUBECONFIG` set to the administrator's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = match self.mode() {
            Mode::Isolated => network::command_inside(self, program.as_ref()),
            Mode::Loopback => Command::new(program),
        };
        command.env("KUBECONFIG", self.path("admin.conf")).env("AWS_EC2_METADATA_DISABLED", "true");
        for variable in PROXY_VARIABLES {
            command.env_remove(variable);
        }
        command
    }

    /// Makes sure that plain bare hosts `host-1` to `host-<count>` exist and run, and returns them.
    pub fn add_hosts(&self, count: u8) -> Result<Vec<Host>> {
        let hosts: Vec<_> = (1..=count).map(|number| self.host(number)).collect();
        for host in &hosts {
            if !host.exists() {
                host.install(&HostSpec::default())?;
            }
            host.start()?;
        }
        hosts.iter().try_for_each(Host::wait_for_boot)?;
        Ok(hosts)
    }

    /// Adds and boots the bare host `host-<number>`.
    pub fn add_host(&self, number: u8, spec: &HostSpec) -> Result<Host> {
        let host = self.host(number);
        ensure!(!host.exists(), "{} already exists", host.name());
        host.install(spec)?;
        host.power_on()?;
        Ok(host)
    }

    pub fn host(&self, number: u8) -> Host {
        Host { lab: self.clone(), number }
    }

    pub fn hosts(&self) -> Vec<Host> {
        (1..=network::MAX_HOSTS).map(|number| self.host(number)).filter(Host::exists).collect()
    }

    /// Plays the kubelets of nodes `sim-1` to `sim-<count>` of a group, in place of any earlier simulated nodes.
    pub fn simulate_nodes(&self, group: &str, count: u32) -> Result<()> {
        let daemon = self.daemon("simulated-nodes");
        daemon.kill()?;
        daemon.start(self.own_program()?.args(["kubelets", group, &count.to_string()]))?;
        crate::wait_until("the simulated nodes to register", crate::PATIENCE, || {
            daemon.check()?;
            Ok(self.kubectl().run(&["get", "node", &format!("sim-{count}")]).is_ok())
        })
    }

    /// The private key that logs in to the hosts' accounts, in OpenSSH format.
    pub fn ssh_private_key(&self) -> Result<String> {
        self.read("ssh-key")
    }

    /// `drover-lab`, to be run inside this lab.
    pub fn own_program(&self) -> Result<Command> {
        let mut command = self.command(built_program("drover-lab")?);
        command.args(["--lab", &self.name]);
        Ok(command)
    }

    pub(crate) fn read(&self, relative: &str) -> Result<String> {
        fs::read_to_string(self.path(relative)).with_context(|| format!("cannot read {relative} of lab {}", self.name))
    }

    pub(crate) fn daemon(&self, name: &str) -> Daemon {
        Daemon::new(&self.folder, name)
    }

    pub(crate) fn namespace(&self) -> String {
        format!("drover.{}", self.name)
    }
}

fn labs_folder() -> Result<PathBuf> {
    assets::own_folder("/var/lib", ".local/state")
}
