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
const MOST_DROP_INS: usize = 256;
const ALL_DROP_INS_LIMIT_BYTES: u64 = 4 << 20;

pub fn owned(record: &Record) -> Vec<PathBuf> {
    let hosts = record.files.keys().filter(|path| path.starts_with(registries::FOLDER)).cloned();
    hosts.chain([CONTAINERD_CONFIGURATION_PATH.into()]).collect()
}

fn refusal(problem: impl std::fmt::Display) -> Failure {
    Failure::new("ContainerdConfigurationInvalid", format!("{problem}. containerd keeps the configuration that it has"))
}

impl Run<'_> {
    pub(super) fn configure_containerd(&mut self, step: &Step, base: &str) -> Result<()> {
        let drop_ins = read_drop_ins(Path::new(DROP_INS))?;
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
fn read_drop_ins(folder: &Path) -> Result<Vec<(String, String)>> {
    let is_drop_in = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".toml") && !name.starts_with('.') && path.is_file()
    };
    let paths = Vec::from_iter(files::list(folder)?.into_iter().filter(is_drop_in));
    if paths.len() > MOST_DROP_INS {
        return Err(refusal(format_args!("{} has more than {MOST_DROP_INS} drop-ins; combine some", folder.display())));
    }
    let mut all_bytes = 0;
    let read = |path: PathBuf| {
        let bytes = fs::metadata(&path).cannot("read", &path)?.len();
        if bytes > DROP_IN_LIMIT_BYTES {
            return Err(refusal(format_args!("{} is larger than {DROP_IN_LIMIT_BYTES} bytes", path.display())));
        }
        all_bytes += bytes;
        if all_bytes > ALL_DROP_INS_LIMIT_BYTES {
            let excess = format!("have more than {ALL_DROP_INS_LIMIT_BYTES} bytes together; remove some");
            return Err(refusal(format_args!("the drop-ins in {} {excess}", folder.display())));
        }
        Ok((path.display().to_string(), files::decode_text(&fs::read(&path).cannot("read", &path)?)))
    };
    paths.into_iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(count: usize, bytes_each: usize) -> Result<usize> {
        let folder = tempfile::tempdir().unwrap();
        for number in 0..count {
            fs::write(folder.path().join(format!("{number}.toml")), "#".repeat(bytes_each)).unwrap();
        }
        read_drop_ins(folder.path()).map(|drop_ins| drop_ins.len())
    }

    #[test]
    fn drop_ins_that_are_too_many_too_large_or_too_deep_are_refused() {
        assert_eq!(read(256, 100), Ok(256));
        for (count, bytes_each, words) in
            [(257, 0, "more than 256 drop-ins"), (1, (1 << 20) + 1, "0.toml is larger"), (5, 1 << 20, "together")]
        {
            assert!(read(count, bytes_each).unwrap_err().reason.message.contains(words), "{words}");
        }
        for deep in [format!("a = {}{}", "[".repeat(9999), "]".repeat(9999)), format!("{}a = 1", "a.".repeat(9999))] {
            assert_eq!(merge::all("", &[("x.toml".into(), deep)]), Err("x.toml is not TOML at line 1".into()));
        }
    }
}
