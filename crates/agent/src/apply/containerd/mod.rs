//! containerd's one configuration file, made of the bundle's settings and the host's drop-ins.
//!
//! containerd's own imports will not do: in 1.x, one that sets a mirror resets every other setting of the plug-in.

mod merge;
mod registries;

use std::fs;
use std::path::{Path, PathBuf};

use drover_api::bundle::{CONTAINERD_CONFIGURATION_PATH, Step};

use super::{Mode, Run};
use crate::failure::{Failure, FileContext, Result};
use crate::ledger::{Record, WantedFile};
use crate::system::command::Program;
use crate::system::files::{self, PRIVATE};

pub const DROP_INS: &str = "/etc/containerd/conf.d";
const TRIAL_PATH: &str = "/var/lib/drover/containerd-trial.toml";
const DROP_IN_LIMIT_BYTES: u64 = 1 << 20;

pub fn owned(record: &Record) -> Vec<PathBuf> {
    let hosts = record.files.keys().filter(|path| path.starts_with(registries::FOLDER)).cloned();
    hosts.chain([CONTAINERD_CONFIGURATION_PATH.into()]).collect()
}

fn refusal(problem: impl std::fmt::Display) -> Failure {
    Failure::new("ContainerdConfigurationInvalid", format!("{problem}. containerd keeps the configuration that it has"))
}

impl Run<'_> {
    pub(super) fn configure_containerd(&mut self, step: &Step, base: &str) -> Result<()> {
        let drop_ins = read_drop_ins()?;
        let mut merged = merge::all(base, &drop_ins).map_err(refusal)?;
        let hosts = registries::move_out(&mut merged).map_err(refusal)?;
        let (footing, text) = (merge::footing(&merged), merged.to_string());
        if !self.may_change(&self.ledger.record().footing.clone(), &footing)? {
            return Ok(());
        }
        let is_new = !files::holds(Path::new(CONTAINERD_CONFIGURATION_PATH), text.as_bytes(), PRIVATE);
        if self.mode != Mode::Plan {
            if is_new && !drop_ins.is_empty() {
                self.try_out(&text, &drop_ins)?;
            }
            self.ledger.update(|record| record.set_footing(footing))?;
        }
        self.write(vec![WantedFile::new(CONTAINERD_CONFIGURATION_PATH, PRIVATE, text)], &step.triggers)?;
        // containerd reads these at each pull, so they restart nothing.
        self.release(|path| path.starts_with(registries::FOLDER) && !hosts.contains_key(path))?;
        self.write(hosts.into_iter().map(|(path, text)| WantedFile::new(path, PRIVATE, text)).collect(), &[])
    }

    /// Has the installed containerd read it.
    fn try_out(&mut self, text: &str, drop_ins: &[(String, String)]) -> Result<()> {
        files::replace(Path::new(TRIAL_PATH), text.as_bytes(), PRIVATE)?;
        let outcome = Program::new("containerd", &["--config", TRIAL_PATH, "config", "dump"]).run("CommandFailed");
        files::remove(Path::new(TRIAL_PATH))?;
        outcome.map(drop).map_err(|failure| {
            // Its words may quote a password.
            self.log.remark(&failure.reason.message);
            let names: Vec<_> = drop_ins.iter().map(|(name, _)| name.as_str()).collect();
            let node = &self.state.node_name;
            refusal(format_args!(
                "containerd refuses a value in {}; `drover logs {node}` has its words",
                names.join(" or ")
            ))
        })
    }
}

/// Each one's path and text, in name order.
fn read_drop_ins() -> Result<Vec<(String, String)>> {
    let is_drop_in = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".toml") && !name.starts_with('.') && path.is_file()
    };
    let read = |path: PathBuf| {
        if fs::metadata(&path).cannot("read", &path)?.len() > DROP_IN_LIMIT_BYTES {
            return Err(refusal(format_args!("{} is larger than {DROP_IN_LIMIT_BYTES} bytes", path.display())));
        }
        Ok((path.display().to_string(), files::decode_text(&fs::read(&path).cannot("read", &path)?)))
    };
    files::list(Path::new(DROP_INS))?.into_iter().filter(is_drop_in).map(read).collect()
}
