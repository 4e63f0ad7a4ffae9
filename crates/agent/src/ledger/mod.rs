//! The record of what drover has changed on a host.
//!
//! Each change is on disk here before it is made, together with what must follow it. So a run that is cut at any
//! point can be finished or undone, and undoing a change that was never made does nothing.

mod services;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use drover_api::bundle::{KUBELET_MINOR, KubeletLayout, PINNING, Trigger};
use serde::{Deserialize, Serialize};

pub use self::services::{is_masked, unit_path};
use crate::failure::{FileContext, Result};
use crate::state::{FORMAT, read_versioned, write_json};
use crate::system::command::{self, Program};
use crate::system::files;

const UNITS_DIR: &str = "/etc/systemd/system";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    format: u32,
    /// The last bundle that was applied in full.
    pub applied_revision: Option<String>,
    /// A bundle that was begun since then, and not finished.
    pub partial_revision: Option<String>,
    /// What running pods depend on, as it was last set up.
    pub footing: BTreeMap<String, String>,
    /// The boot in which the due restarts and the wish for a reboot arose.
    pub boot: Option<String>,
    /// The boot in which the scripts last ran.
    pub boot_of_last_run: Option<String>,
    /// The script that asked for a reboot.
    pub reboot_asked_by: Option<String>,
    /// The revision whose steps all ran, and which a reboot completes. A join reboots for it only once.
    pub rebooted_for: Option<String>,
    /// The last order for which an update rebooted the host, and the boot that it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rebooted_by_order: Option<(String, String)>,
    /// What, other than a script, takes effect only with a reboot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reboot_due: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_round: Option<String>,
    /// The kubelet would refuse what its CPU and memory managers have stored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub checkpoints_stale: bool,
    /// Where drift would show.
    pub watched: BTreeSet<PathBuf>,
    pub files: BTreeMap<PathBuf, ClaimedFile>,
    /// Those that drover created.
    directories: BTreeSet<PathBuf>,
    /// How each unit was before drover touched it.
    pub services: BTreeMap<String, ServiceBefore>,
    due: BTreeSet<Trigger>,
    reload_due: bool,
    /// Packages whose programs may be on the host although their install did not finish.
    pub installing: BTreeSet<String>,
    /// The packages that drover put on hold.
    pub held: BTreeSet<String>,
    /// Every place where a kubelet may have run pods.
    pub kubelets: BTreeSet<KubeletLayout>,
    /// The digests that mirrors published, by the digest of their URL, which may hold a login.
    pub published_digests: BTreeMap<String, String>,
    /// Each downloaded program's digest while it has this stamp, which spares reading it at every run.
    pub program_digests: BTreeMap<PathBuf, (files::Stamp, String)>,
}

impl Record {
    pub fn due_restarts(&self) -> impl Iterator<Item = String> {
        self.due.iter().filter_map(|due| if let Trigger::Restart(unit) = due { Some(unit.clone()) } else { None })
    }

    pub fn service_inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let restarts = |file: &ClaimedFile| file.triggers.iter().any(|it| matches!(it, Trigger::Restart(_)));
        self.files.iter().filter_map(move |(path, file)| restarts(file).then_some(path))
    }

    pub fn is_from_another_boot(&self, boot_id: &str) -> bool {
        self.boot.as_deref() != Some(boot_id)
    }

    /// After a boot, every service has read its files.
    pub fn enter_boot(&mut self, boot_id: &str) {
        if self.is_from_another_boot(boot_id) {
            self.due.retain(|due| matches!(due, Trigger::Run(_)));
            (self.boot, self.reboot_asked_by, self.reboot_due) = (Some(boot_id.into()), None, None);
        }
    }

    pub fn set_footing(&mut self, footing: BTreeMap<String, String>) {
        for (name, new) in footing {
            if self.footing.insert(name.clone(), new.clone()).is_some_and(|old| old != new) {
                self.checkpoints_stale |= name == PINNING;
                if self.applied_revision.is_some() && name != PINNING && name != KUBELET_MINOR {
                    self.reboot_due = Some(format!("the change of {name}"));
                }
            }
        }
    }

    pub fn has_due_programs(&self) -> bool {
        self.due.iter().any(|due| matches!(due, Trigger::Run(_)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimedFile {
    /// Someone else's file was here, and is kept beside it.
    replaced: bool,
    pub triggers: BTreeSet<Trigger>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceBefore {
    pub enabled: bool,
    pub active: bool,
}

pub struct WantedFile {
    pub path: PathBuf,
    pub mode: u32,
    pub content: Vec<u8>,
}

impl WantedFile {
    pub fn new(path: impl Into<PathBuf>, mode: u32, content: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), mode, content: content.into() }
    }
}

pub struct Ledger {
    path: PathBuf,
    record: Record,
}

impl Ledger {
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let record = read_versioned(&path)?.unwrap_or(Record { format: FORMAT, ..Record::default() });
        Ok(Self { path, record })
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn update(&mut self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record.clone();
        change(&mut record);
        if record != self.record {
            write_json(&self.path, &record)?;
            self.record = record;
        }
        Ok(())
    }

    /// Writes those that differ.
    pub fn write_files(&mut self, wanted: &[WantedFile], triggers: &[Trigger]) -> Result<()> {
        let differing: Vec<_> = wanted.iter().filter(|it| !files::holds(&it.path, &it.content, it.mode)).collect();
        self.claim(&differing.iter().map(|file| file.path.as_path()).collect::<Vec<_>>(), triggers)?;
        differing.iter().try_for_each(|file| files::replace(&file.path, &file.content, file.mode))
    }

    /// Makes `paths` drover's to overwrite, and `triggers` due.
    pub fn claim(&mut self, paths: &[&Path], triggers: &[Trigger]) -> Result<()> {
        let present = paths.iter().map(|path| files::exists(path)).collect::<Result<Vec<_>>>()?;
        self.update(|record| {
            for (path, replaced) in paths.iter().zip(present) {
                let file =
                    record.files.entry(path.into()).or_insert(ClaimedFile { replaced, triggers: BTreeSet::new() });
                file.triggers.extend(triggers.iter().cloned());
                record.due.extend(triggers.iter().cloned());
                record.reload_due |= path.starts_with(UNITS_DIR);
                record.directories.extend(missing(path.ancestors().skip(1)));
            }
        })?;
        for path in paths {
            let parent = path.parent().unwrap_or(path);
            fs::create_dir_all(parent).cannot("create", parent)?;
            // A second name keeps the owner, mode and labels, and needs no space.
            if self.record.files[*path].replaced && !files::exists(&original(path))? {
                files::optional(fs::hard_link(path, original(path))).cannot("keep the original of", path)?;
            }
        }
        Ok(())
    }

    pub fn create_directory(&mut self, path: &Path) -> Result<()> {
        self.update(|record| record.directories.extend(missing(path.ancestors())))?;
        fs::create_dir_all(path).cannot("create", path)
    }

    /// Puts back what was there before, for each claimed file that `is_released` chooses.
    pub fn release(&mut self, is_released: impl Fn(&Path) -> bool) -> Result<()> {
        let mut released = self.record.files.clone();
        released.retain(|path, _| is_released(path));
        self.update(|record| {
            record.due.extend(released.values().flat_map(|file| file.triggers.iter().cloned()));
            record.reload_due |= released.keys().any(|path| path.starts_with(UNITS_DIR));
        })?;
        for (path, file) in &released {
            files::remove(&files::staged(path))?;
            if !file.replaced {
                files::remove(path)?;
            } else if files::exists(&original(path))? {
                files::rename(&original(path), path)?;
                // Renaming one name of a file onto another leaves both.
                files::remove(&original(path))?;
            }
        }
        self.update(|record| record.files.retain(|path, _| !released.contains_key(path)))
    }

    /// Releases every file, removes the directories that this leaves empty, and does what must follow.
    pub fn undo(&mut self) -> Result<()> {
        self.release(|_| true)?;
        self.record.directories.iter().rev().try_for_each(|directory| files::remove_if_empty(directory))?;
        // A program that the host lacks has made nothing that needs undoing.
        let is_missing = |due: &Trigger| matches!(due, Trigger::Run(program) if !command::is_installed(program));
        self.update(|record| record.due.retain(|due| !is_missing(due)))?;
        self.settle()
    }

    pub fn make_due(&mut self, trigger: Trigger) -> Result<()> {
        self.update(|record| record.due.extend([trigger]))
    }

    pub fn run_due_programs(&mut self) -> Result<()> {
        for trigger in self.record.due.clone() {
            if let Trigger::Run(program) = &trigger {
                Program::new(program, &[]).run("CommandFailed")?;
                self.update(|record| record.due.retain(|due| *due != trigger))?;
            }
        }
        Ok(())
    }

    /// Does all that is still due.
    pub fn settle(&mut self) -> Result<()> {
        self.run_due_programs()?;
        self.settle_services()
    }
}

fn original(path: &Path) -> PathBuf {
    files::sibling(path, "before-drover")
}

fn missing<'a>(ancestors: impl Iterator<Item = &'a Path>) -> impl Iterator<Item = PathBuf> {
    ancestors.take_while(|directory| !directory.exists()).map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A ledger, and an empty directory for it to change.
    fn scratch() -> (tempfile::TempDir, Ledger, PathBuf) {
        let scratch = tempfile::tempdir().unwrap();
        let (ledger, root) = (Ledger::open(scratch.path().join("ledger")).unwrap(), scratch.path().join("root"));
        fs::create_dir(&root).unwrap();
        (scratch, ledger, root)
    }

    #[test]
    fn undoing_restores_originals_and_spares_what_others_added() {
        let (_scratch, mut ledger, root) = scratch();
        files::replace(&root.join("theirs"), b"original", 0o640).unwrap();
        std::os::unix::fs::symlink("nowhere", root.join("link")).unwrap();
        for content in ["first", "second"] {
            let wanted =
                ["theirs", "link", "a/b/ours", "c/ours"].map(|name| WantedFile::new(root.join(name), 0o600, content));
            ledger.write_files(&wanted, &[]).unwrap();
            assert!(wanted.iter().all(|file| files::holds(&file.path, content.as_bytes(), 0o600)));
        }
        fs::write(root.join("c/added"), "").unwrap();

        Ledger::open(&ledger.path).unwrap().undo().unwrap();
        assert_eq!(files::list(&root).unwrap(), ["c", "link", "theirs"].map(|name| root.join(name)));
        assert_eq!(files::list(&root.join("c")).unwrap(), [root.join("c/added")]);
        assert!(files::holds(&root.join("theirs"), b"original", 0o640));
        assert_eq!(fs::read_link(root.join("link")).unwrap(), Path::new("nowhere"));
    }

    #[test]
    fn a_run_cut_between_claiming_and_writing_is_undone() {
        let (_scratch, mut ledger, root) = scratch();
        let (theirs, ours) = (root.join("theirs"), root.join("new/ours"));
        files::replace(&theirs, b"original", 0o644).unwrap();
        ledger.claim(&[&theirs, &ours], &[]).unwrap();
        files::stage(&ours, 0o644, |_| Ok(())).unwrap();

        Ledger::open(&ledger.path).unwrap().undo().unwrap();
        assert!(files::holds(&theirs, b"original", 0o644));
        assert_eq!(files::list(&root).unwrap(), [theirs]);
    }

    #[test]
    fn a_restart_is_due_on_disk_exactly_when_an_input_changed() {
        let (_scratch, mut ledger, root) = scratch();
        let restart = [Trigger::Restart("a.service".into())];
        let mut is_due_after = |content: Option<&str>| {
            ledger.update(|record| record.due.clear()).unwrap();
            match content {
                Some(content) => ledger.write_files(&[WantedFile::new(root.join("input"), 0o644, content)], &restart),
                None => ledger.release(|_| true),
            }
            .unwrap();
            Ledger::open(&ledger.path).unwrap().record.due.contains(&restart[0])
        };
        assert_eq!(
            [Some("a"), Some("a"), Some("b"), None, None].map(&mut is_due_after),
            [true, false, true, true, false]
        );
    }

    #[test]
    fn the_first_format_is_read_and_written_unchanged() {
        let json = concat!(
            r#"{"format":1,"appliedRevision":"v1-0","partialRevision":"v1-1","footing":{"a":"b"},"boot":"b","#,
            r#""bootOfLastRun":"b","rebootAskedBy":"s","rebootedFor":"v1-0","watched":["/f"],"#,
            r#""files":{"/f":{"replaced":true,"triggers":[{"restart":"u"}]}},"directories":["/d"],"#,
            r#""services":{"u":{"enabled":false,"active":true}},"due":[{"run":"p"}],"reloadDue":true,"installing":["p"],"held":["p"],"#,
            r#""kubelets":[{"rootDir":"/r","criSocket":"/s"}],"publishedDigests":{"a":"b"},"#,
            r#""programDigests":{"/p":[[1,2,3],"d"]}}"#
        );
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Record>(json).unwrap()).unwrap(), json);
    }
}
