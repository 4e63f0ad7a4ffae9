//! Running commands, and daemons that can be found and ended later by a recorded identity.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::wait::{PATIENCE, wait_until};

pub(crate) trait Run {
    /// Runs to the end with `input` on standard input, whatever the exit status.
    fn output_with(&mut self, input: &[u8]) -> Result<Output>;

    /// Returns standard output, or an error that holds all the output.
    fn run_with(&mut self, input: &[u8]) -> Result<String>;

    fn run(&mut self) -> Result<String> {
        self.run_with(&[])
    }
}

impl Run for Command {
    fn output_with(&mut self, input: &[u8]) -> Result<Output> {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().with_context(|| format!("cannot run {}", self.get_program().display()))?;
        let mut stdin = child.stdin.take().context("the child has no standard input")?;
        thread::scope(|scope| {
            // A child need not read its input, so only its exit status tells whether it failed.
            scope.spawn(move || stdin.write_all(input));
            Ok(child.wait_with_output()?)
        })
    }

    fn run_with(&mut self, input: &[u8]) -> Result<String> {
        let output = self.output_with(input)?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "`{}` ended with {}:\n{stdout}{stderr}", command_line(self), output.status);
        Ok(stdout.into_owned())
    }
}

fn command_line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

/// One of this workspace's programs, from the same build as the running program or test.
pub(crate) fn built_program(name: &str) -> Result<PathBuf> {
    let mut folder = std::env::current_exe()?;
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    let program = folder.join(name);
    ensure!(program.exists(), "{} is missing: run `cargo build --workspace`", program.display());
    Ok(program)
}

/// Tells a live process from any other that had or will have its ID: "PID START-TIME BOOT-ID".
pub(crate) fn identity(pid: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let (state, start_time) = (*fields.first()?, fields.get(19)?);
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    // Until its last thread has gone, it holds its ports.
    (state != "Z" || *fields.get(17)? != "1").then(|| format!("{pid} {start_time} {boot_id}"))
}

/// The ID of the process whose [`identity`] is in `record`, if it still runs.
pub(crate) fn recorded_pid(record: &Path) -> Option<u32> {
    let recorded = fs::read_to_string(record).ok()?;
    let pid = recorded.split(' ').next()?.parse().ok()?;
    (identity(pid)? == recorded).then_some(pid)
}

/// A background process group, which outlives the process that starts it.
pub(crate) struct Daemon {
    record: PathBuf,
}

impl Daemon {
    pub fn new(folder: &Path, name: &str) -> Self {
        Self { record: folder.join(format!("{name}.pid")) }
    }

    pub fn all(folder: &Path) -> Vec<Self> {
        let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|file| file.extension().is_some_and(|it| it == "pid")).map(|record| Self { record }).collect()
    }

    pub fn start(&self, command: &mut Command) -> Result<()> {
        ensure!(self.pid().is_none(), "{} is already running", self.name());
        let log = File::options().create(true).append(true).open(self.log_path())?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        let mut child = command.spawn().with_context(|| format!("cannot start {}", self.name()))?;
        let recorded = fs::write(&self.record, identity(child.id()).unwrap_or_default());
        if recorded.is_err() {
            child.kill()?;
        }
        thread::spawn(move || child.wait());
        Ok(recorded?)
    }

    pub fn pid(&self) -> Option<u32> {
        recorded_pid(&self.record)
    }

    /// Fails with the end of the log if the daemon has exited.
    pub fn check(&self) -> Result<()> {
        ensure!(self.pid().is_some(), "{} is not running. Its log ends:\n{}", self.name(), tail(&self.log(), 20));
        Ok(())
    }

    pub fn kill(&self) -> Result<()> {
        self.stop_with(Signal::KILL)
    }

    /// Lets it write out what it holds.
    pub fn end(&self) -> Result<()> {
        self.stop_with(Signal::TERM)
    }

    fn stop_with(&self, signal: Signal) -> Result<()> {
        self.signal(signal)?;
        wait_until(&format!("{} to exit", self.name()), PATIENCE, || Ok(self.pid().is_none()))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let Some(group) = self.pid().and_then(|pid| Pid::from_raw(pid.cast_signed())) else { return Ok(()) };
        match kill_process_group(group, signal) {
            Ok(()) | Err(rustix::io::Errno::SRCH) => Ok(()),
            Err(error) => Err(error).with_context(|| format!("cannot signal {}", self.name())),
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    pub fn name(&self) -> String {
        self.record.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn log_path(&self) -> PathBuf {
        self.record.with_extension("log")
    }
}

pub(crate) fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_is_killed_through_its_record_but_a_reused_process_id_is_spared() {
        let folder = tempfile::tempdir().unwrap();
        let daemon = Daemon::new(folder.path(), "sleeper");
        daemon.start(Command::new("sleep").arg("60")).unwrap();
        let pid = daemon.pid().unwrap();

        let earlier = Daemon::new(folder.path(), "earlier");
        fs::write(&earlier.record, identity(pid).unwrap().replacen(' ', " 1", 1)).unwrap();
        earlier.kill().unwrap();
        assert!(identity(pid).is_some());

        Daemon::all(folder.path()).iter().try_for_each(Daemon::kill).unwrap();
        assert!(identity(pid).is_none());
    }
}
