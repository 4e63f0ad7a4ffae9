//! Tests of the `drover` program that need no cluster. The lab has those that do.
#![cfg(test)]

mod adopt;
mod chart;
mod check;
mod clouds;
mod converge;
mod dashboard;
mod install;
mod manual;
mod pressure;
mod render;
mod replace;
mod status;

use std::io::{Seek, Write};
use std::process::Command;

struct Outcome {
    code: Option<i32>,
    /// Standard output, then standard error.
    text: String,
}

impl Outcome {
    #[track_caller]
    fn assert(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.text);
        for part in parts {
            assert!(self.text.contains(part), "{part:?} is not in:\n{}", self.text);
        }
    }
}

/// The program, with no way to find a cluster.
fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_drover"));
    command.args(arguments).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env_clear().env("KUBECONFIG", "/nonexistent/kubeconfig");
    command
}

fn drover(arguments: &[&str], input: impl AsRef<[u8]>) -> Outcome {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_ref()).unwrap();
    stdin.rewind().unwrap();
    let output = command(arguments).stdin(stdin).output().unwrap();
    Outcome { code: output.status.code(), text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap() }
}
