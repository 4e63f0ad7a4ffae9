//! Running drover in a lab: its CLI as the administrator, its controller with only the rights that it ships with.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::json;

use crate::process::{Daemon, Run, built_program};
use crate::{Account, Lab, Mode, PATIENCE, manifests, seed, wait_until};

/// A link in the lab's folder.
const INSTALLED_PROGRAM: &str = "installed-drover";
/// Actions that store nothing, so that each new controller makes them again.
const QUESTIONS: [&str; 8] =
    ["TryEviction", "Probe", "InspectHost", "ExamineHost", "AskPower", "AskSize", "AskMachine", "FindMachine"];

/// One controller process. Several of different names can run in a lab, to compete for the Lease.
#[derive(Clone, Debug)]
pub struct Controller {
    lab: Lab,
    name: String,
}

pub struct RunningCommand(Daemon);

impl RunningCommand {
    pub fn wait_for_output(&self, words: &str) -> Result<()> {
        let has_printed = || self.0.check().map(|()| self.0.log().contains(words));
        wait_until(&format!("drover to print {words:?}"), PATIENCE, has_printed)
    }

    pub fn kill(self) -> Result<()> {
        self.0.kill()
    }
}

impl Lab {
    /// The `drover` of this build, or the one that `DROVER_LAB_PROGRAM` or [`Self::use_installed_drover`] names.
    pub fn drover_command(&self) -> Result<Command> {
        let mut command = self.command(self.drover_program()?);
        if self.path(INSTALLED_PROGRAM).exists() {
            command.current_dir(self.path(""));
        }
        Ok(command)
    }

    /// From now on runs this `drover`, as a user would: outside the checkout.
    pub fn use_installed_drover(&self, program: &Path) -> Result<()> {
        Ok(symlink(program, self.path(INSTALLED_PROGRAM))?)
    }

    pub fn drover_program(&self) -> Result<PathBuf> {
        let installed = fs::read_link(self.path(INSTALLED_PROGRAM)).ok();
        let chosen = installed.or_else(|| std::env::var_os("DROVER_LAB_PROGRAM").map(PathBuf::from));
        chosen.map_or_else(|| built_program("drover"), Ok)
    }

    /// Runs `drover`, and returns its standard output.
    pub fn drover(&self, arguments: &[&str]) -> Result<String> {
        self.drover_command()?.args(arguments).run()
    }

    /// Runs a `drover` command that may fail.
    pub fn drover_output(&self, arguments: &[&str]) -> Result<Output> {
        self.drover_command()?.args(arguments).output_with(&[])
    }

    /// Starts a `drover` command that does not end by itself. It ends with the lab at the latest.
    pub fn start_drover_command(&self, arguments: &[&str]) -> Result<RunningCommand> {
        let daemon = self.daemon("drover-command");
        daemon.start(self.drover_command()?.args(arguments)).map(|()| RunningCommand(daemon))
    }

    /// Installs drover without its Deployment. Where hosts can run, also applies the lab's FleetConfig, and
    /// SSHCredentials for [`Account::Key`].
    pub fn install_drover(&self) -> Result<()> {
        if fs::remove_file(self.path(seed::MARK)).is_err() {
            self.drover(&["install", "--skip-controller"])?;
        }
        if self.mode() == Mode::Loopback {
            return Ok(());
        }
        let credentials = manifests::ssh_credentials(self, Account::Key)?;
        self.kubectl().apply_all(&[manifests::registry_login(), manifests::fleet_config(self)?, credentials])
    }

    pub fn controller(&self) -> Controller {
        self.controller_named("controller")
    }

    /// The name must start with `controller` for its log to be part of a failure's report.
    pub fn controller_named(&self, name: &str) -> Controller {
        Controller { lab: self.clone(), name: name.to_owned() }
    }
}

impl Controller {
    /// The user that its requests have in the audit log.
    pub const USER: &str = "system:serviceaccount:drover-system:drover-controller";

    /// Starts `drover controller` with any further flags, and waits until it serves metrics.
    pub fn start(&self, flags: &[&str]) -> Result<()> {
        let request = ["create", "token", "--namespace=drover-system", "drover-controller", "--duration=720h"];
        let token = self.lab.kubectl().run(&request)?;
        let kubeconfig = self.lab.write_kubeconfig(&self.name, &json!({"token": token.trim()}))?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let mut command = self.lab.drover_command()?;
        command.env("KUBECONFIG", kubeconfig).args(["controller", "--metrics-addr", &address]).args(flags);
        // As the image sets it.
        self.daemon().start(command.env("MALLOC_ARENA_MAX", "1"))?;
        fs::write(self.lab.path(self.address_file()), address)?;
        wait_until("the controller to serve metrics", PATIENCE, || {
            self.daemon().check()?;
            Ok(self.metrics().is_ok())
        })
    }

    /// Replaces it with one that is killed as soon as it has logged a write. A write that is under way may land too.
    pub fn run_for_one_write(&self) -> Result<()> {
        self.kill()?;
        // Or the next one would wait for the Lease to run out.
        self.lab.kubectl().delete("--namespace=drover-system leases --all")?;
        let mut command = self.lab.drover_command()?;
        command.env("KUBECONFIG", self.lab.path(format!("{}.conf", self.name)));
        let mut child = command.args(["controller", "--metrics-addr=127.0.0.1:0"]).stderr(Stdio::piped()).spawn()?;
        let (log, (sender, wrote)) = (child.stderr.take().context("the controller has no log")?, mpsc::channel());
        let is_write = |line: String| line.ends_with(": done") && !line.split(' ').any(|it| QUESTIONS.contains(&it));
        thread::spawn(move || sender.send(BufReader::new(log).lines().map_while(Result::ok).any(is_write)));
        let outcome = wrote.recv_timeout(PATIENCE);
        child.kill()?;
        child.wait()?;
        ensure!(outcome == Ok(true), "the controller wrote nothing");
        Ok(())
    }

    /// Sends SIGKILL, so the controller gets no chance to finish anything.
    pub fn kill(&self) -> Result<()> {
        self.daemon().kill()
    }

    /// Sends SIGSTOP.
    pub fn freeze(&self) -> Result<()> {
        self.daemon().signal(Signal::STOP)
    }

    pub fn thaw(&self) -> Result<()> {
        self.daemon().signal(Signal::CONT)
    }

    pub fn pid(&self) -> Option<u32> {
        self.daemon().pid()
    }

    /// Fails with the end of its log if it has exited.
    pub fn check_running(&self) -> Result<()> {
        self.daemon().check()
    }

    /// The output of all its runs.
    pub fn log(&self) -> String {
        self.daemon().log()
    }

    pub fn metrics(&self) -> Result<String> {
        let url = format!("http://{}/metrics", self.lab.read(&self.address_file())?);
        self.lab.command("curl").args(["--fail", "--silent", "--show-error", "--max-time", "10", &url]).run()
    }

    fn address_file(&self) -> String {
        format!("{}.metrics-address", self.name)
    }

    fn daemon(&self) -> Daemon {
        self.lab.daemon(&self.name)
    }
}
