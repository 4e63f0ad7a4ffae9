use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use drover_api::hash::sha256_hex;
use drover_api::remote::Reply;
use serde_json::json;

use super::*;
use crate::ssh::{Login, Role};

/// Answers with the request that it was given.
const ECHO_AGENT: &[u8] = b"#!/bin/sh\nread -r request\nprintf 'drover-response:%s\\n' \"$request\"\n";
const JOINED: &str = r#"{"Ok":"joined"}"#;
const CLEANED: &str = r#"{"Ok":"cleaned"}"#;

/// Runs the script as sshd would, with `root` in place of /opt, and two requests.
fn run_script(root: &Path, wanted: &[u8], upload: Option<&[u8]>) -> Output {
    let command = format!("sh -c '{}'", one_line(SCRIPT).replace("/opt", root.to_str().unwrap()));
    let mut gzipped = Vec::new();
    if let Some(program) = upload {
        flate2::read::GzEncoder::new(program, Default::default()).read_to_end(&mut gzipped).unwrap();
    }
    let start = format!("{} {}\n{JOINED}\n", sha256_hex(wanted), gzipped.len());
    let input = [start.as_bytes(), &gzipped, CLEANED.as_bytes(), b"\n"].concat();
    let mut shell = Command::new("sh");
    shell.args(["-c", &command]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = shell.spawn().unwrap();
    child.stdin.take().unwrap().write_all(&input).unwrap();
    let ended = child.wait_with_output().unwrap();
    Output { stdout: ended.stdout, stderr: ended.stderr, exit_code: ended.status.code().map(i32::cast_unsigned) }
}

fn failed(stderr: &str, exit_code: Option<u32>) -> Output {
    Output { stdout: Vec::new(), stderr: stderr.into(), exit_code }
}

#[test]
fn the_script_holds_nothing_that_a_login_shell_would_change() {
    let line = one_line(SCRIPT);
    assert!(!line.contains(['\'', '!', '\n']) && !line.contains(r"\\"), "{line}");
    assert!(line.contains(GREETING_MARKER) && line.contains(FOLDER_PREFIX));
}

#[test]
fn the_script_runs_the_upload_for_each_request_and_removes_its_folder_and_stale_ones() {
    let root = tempfile::tempdir().unwrap();
    let live = format!(".drover-run.{}", std::process::id());
    for folder in [&live, ".drover-run.99999999"] {
        std::fs::create_dir(root.path().join(folder)).unwrap();
    }
    let output = run_script(root.path(), ECHO_AGENT, Some(ECHO_AGENT));
    assert_eq!(read_response("a", &output), Ok(Reply::Cleaned), "{}", output.errors());
    assert!(String::from_utf8_lossy(&output.stdout).contains(JOINED));
    assert_eq!(Greeting::find(&output).unwrap().installed, "");
    let left: Vec<_> = root.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, [live.as_str()]);
}

#[test]
fn the_script_does_not_run_an_upload_with_another_digest() {
    let root = tempfile::tempdir().unwrap();
    let reason = read_response("a", &run_script(root.path(), b"another", Some(ECHO_AGENT))).unwrap_err();
    assert!(reason.message.contains("does not match its checksum"), "{reason}");
    assert_eq!(root.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_script_needs_no_upload_when_the_wanted_agent_is_installed() {
    let root = tempfile::tempdir().unwrap();
    let installed = SCRIPT.lines().find_map(|line| line.strip_prefix("agent=/opt/")).unwrap();
    // Written by another process: a file that this one holds open while a parallel test forks cannot be run.
    let mut install = Command::new("install");
    let mut install =
        install.args(["-D", "/dev/stdin"]).arg(root.path().join(installed)).stdin(Stdio::piped()).spawn().unwrap();
    install.stdin.take().unwrap().write_all(ECHO_AGENT).unwrap();
    assert!(install.wait().unwrap().success());
    let output = run_script(root.path(), ECHO_AGENT, None);
    assert_eq!(Greeting::find(&output).unwrap().installed, sha256_hex(ECHO_AGENT));
    assert_eq!(read_response("a", &output), Ok(Reply::Cleaned));
}

#[test]
fn the_ways_in_which_sudo_fails_are_told_apart() {
    let spec = serde_json::from_value(json!({"user": "admin", "sudoPassword": "hunter2"})).unwrap();
    let login = Arc::new(Login::new("lab", &spec, &Default::default()).unwrap());
    let host = Endpoint { role: Role::Host, address: "fd00::1".into(), port: 22, pin: None, login };
    for (stderr, exit_code, code) in [
        ("sudo: a password is required\n", Some(1), "SudoRefused"),
        ("drover-password:admin is not in the sudoers file.\n", Some(1), "SudoRefused"),
        ("drover-password:Sorry, try again.\ndrover-password:", None, "SudoPasswordWrong"),
        ("sudo: sorry, you must have a tty to run sudo\n", Some(1), "SudoNeedsTerminal"),
        ("env: 'sudo': No such file or directory\n", Some(127), "SudoMissing"),
        ("This account is currently not available.\n", Some(1), "ShellUnusable"),
        ("", None, "ConnectionLost"),
    ] {
        let reason = explain_no_root(&host, &failed(stderr, exit_code));
        assert_eq!(reason.code, code, "{stderr}");
        assert!(reason.message.contains("[fd00::1]:22"), "{reason}");
    }
}

#[test]
fn a_run_without_a_response_is_explained_in_the_same_words_each_time() {
    let reason = |stderr: &str, exit_code| read_response("a", &failed(stderr, exit_code)).unwrap_err();
    assert_eq!(reason("gzip: stdout: No space left on device\n", Some(1)).code, "DiskFull");
    assert_eq!(reason("", None).code, "ConnectionLost");
    let noexec = |id| reason(&format!("sh: 1: /opt/.drover-run.{id}/drover-agent: Permission denied\n"), Some(126));
    assert_eq!(noexec(17), noexec(4242));
    assert!(noexec(17).message.contains("Permission denied"));
}

#[test]
fn a_hosts_reason_is_bounded_and_cleaned() {
    let response = json!({"Err": {"code": "Bad code!", "message": format!("\u{1b}[2J{}", "x".repeat(5000))}});
    let output = Output { stdout: format!("{RESPONSE_MARKER}{response}\n").into(), ..Output::default() };
    let reason = read_response("a", &output).unwrap_err();
    assert_eq!(reason.code, "Badcode");
    assert!(reason.message.len() <= drover_api::status::MESSAGE_LIMIT && !reason.message.contains('\u{1b}'));
}

#[test]
fn the_agent_is_chosen_by_system_and_machine() {
    let agents = [("amd64".into(), AgentBuild { sha256: "a".into(), size: 1, chunks: vec![] })].into();
    let choose = |system: &str, machine: &str| {
        let greeting = Greeting { system: system.into(), machine: machine.into(), installed: String::new() };
        greeting.choose("a", &agents).map(drop).map_err(|reason| reason.code)
    };
    assert_eq!(choose("Linux", "x86_64"), Ok(()));
    assert_eq!(choose("Linux", "aarch64"), Err("UnsupportedArchitecture".into()));
    assert_eq!(choose("FreeBSD", "amd64"), Err("UnsupportedOS".into()));
}
