//! The command of a kubelet.service that someone else wrote.

use std::path::Path;

use drover_api::bundle::{KUBELET_DROP_IN_PATH, KUBELET_UNIT};
use drover_api::settings::Version;

use super::command::Program;
use super::{files, systemd};
use crate::failure::{Failure, Result};

pub const NOT_TAKEN_OVER: &str = "CannotTakeOver";

#[derive(Debug, PartialEq)]
pub struct OwnCommand {
    pub program: String,
    /// In the unit's own syntax, with its variables unexpanded, so that kubeadm can still change them.
    pub arguments: String,
}

impl OwnCommand {
    /// As it would be without drover's drop-in.
    pub fn find() -> Result<Self> {
        let (ours, mut texts) = (Path::new(KUBELET_DROP_IN_PATH), Vec::new());
        for path in systemd::sources(KUBELET_UNIT)?.into_iter().filter(|path| path != ours) {
            let text = files::decode_text(&files::read(&path)?.unwrap_or_default());
            let is_later = path.extension() == ours.extension() && path.file_name() > ours.file_name();
            if is_later && Self::last_in(&text).is_some() {
                let message = format!("{} would override drover's command; give it an earlier name", path.display());
                return Err(Failure::new(NOT_TAKEN_OVER, message));
            }
            texts.push(text);
        }
        Self::last_in(&texts.join("\n")).filter(Self::is_plain).ok_or_else(|| {
            let cure = "switch takeOver.kubelet and takeOver.apiBalancer off for its group";
            Failure::new(
                NOT_TAKEN_OVER,
                format!("this host has no {KUBELET_UNIT} that runs a kubelet directly; {cure}"),
            )
        })
    }

    fn last_in(units: &str) -> Option<Self> {
        let lines = units.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
        let joined = Vec::from_iter(lines).join("\n").replace("\\\n", " ");
        let setting = |line: &str| {
            let (key, value) = line.split_once('=')?;
            (key.trim() == "ExecStart").then(|| value.trim().to_owned())
        };
        let command = joined.lines().filter_map(setting).next_back()?;
        let (program, arguments) = command.split_once(char::is_whitespace).unwrap_or((&command, ""));
        Some(Self { program: program.into(), arguments: arguments.trim().into() })
    }

    /// Not a wrapper, whose flags are not the kubelet's.
    fn is_plain(&self) -> bool {
        self.program.starts_with('/') && self.program.ends_with("/kubelet")
    }
}

/// Such as `1.34`.
pub fn minor_version(program: &str) -> Result<String> {
    let answer = Program::new(program, &["--version"]).run(NOT_TAKEN_OVER)?;
    let version = answer.split_whitespace().find_map(Version::parse);
    let unknown = || Failure::new(NOT_TAKEN_OVER, format!("{program} --version names no release of Kubernetes"));
    version.map(|version| format!("1.{}", version.minor)).ok_or_else(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_command_counts_with_its_continued_lines_and_its_variables() {
        let units = "[Service]\nExecStart=/usr/bin/kubelet\n[Service]\nExecStartPre=/bin/true\nExecStart=\n\
                     ExecStart = /usr/local/bin/kubelet $FLAGS \\\n  # why\n  --v=2\n#ExecStart=/old/kubelet\n";
        let found = OwnCommand::last_in(units).unwrap();
        assert_eq!((found.program.as_str(), found.arguments.as_str()), ("/usr/local/bin/kubelet", "$FLAGS  --v=2"));
        assert!(found.is_plain());
    }

    #[test]
    fn a_wrapper_is_not_a_kubelet() {
        for command in ["/bin/sh -c 'exec /usr/bin/kubelet'", "/usr/lib/kubelet-wrapper", "-/usr/bin/kubelet", ""] {
            assert!(!OwnCommand::last_in(&format!("ExecStart={command}")).unwrap().is_plain(), "{command}");
        }
    }
}
