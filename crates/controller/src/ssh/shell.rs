//! Becomes root on a host and talks to `run-agent.sh`.
//!
//! The script greets before it reads. Until then nothing is sent but the password, and that only after `sudo -n` has
//! shown that one is needed. So the password never becomes the script's input, nor the request a guess at the password.

use std::time::Duration;

use bytes::Bytes;
use drover_api::agent_store::{AgentBuild, AgentIndex};
use drover_api::remote::{RESPONSE_MARKER, Request, Response};
use drover_api::status::Reason;
use tokio::time::timeout;

use super::connect::{self, Connection, connection_lost, timed_out};
use super::process::{KILLED, Output, Process};
use super::{AcceptedKeys, Endpoint, Route};

const SCRIPT: &str = include_str!("run-agent.sh");
const GREETING_MARKER: &str = "drover-host:";
/// The script's folder is this and a process ID.
const FOLDER_PREFIX: &str = "/opt/.drover-run.";
const PASSWORD_PROMPT: &str = "drover-password:";

/// sudo can wait a long while for DNS or a directory.
const GREETING_DEADLINE: Duration = Duration::from_secs(45);
/// For the upload and the agent's work. A join token lives no longer.
const WORK_DEADLINE: Duration = Duration::from_secs(600);
const CLOSING_DEADLINE: Duration = Duration::from_secs(2);
/// How a shell ends when it finds no such command.
const NOT_FOUND: u32 = 127;

/// The script, running as root and waiting for a request.
pub(crate) struct RootShell {
    host: String,
    greeting: Greeting,
    has_run: bool,
    process: Process,
    connection: Connection,
}

#[derive(Debug, PartialEq)]
struct Greeting {
    system: String,
    machine: String,
    /// The digest of the installed agent, or empty.
    installed: String,
}

impl RootShell {
    /// Fills in `keys` as it goes, also if it then fails.
    pub(crate) async fn open(route: &Route, keys: &mut AcceptedKeys) -> Result<Self, Reason> {
        let connection = connect::open(route, keys).await?;
        let started = timeout(GREETING_DEADLINE, become_root(&connection, &route.host)).await;
        let (process, greeting) = started.map_err(|_| timed_out(&route.host, "start a shell as root"))??;
        Ok(Self { host: route.host.to_string(), greeting, has_run: false, process, connection })
    }

    pub(crate) fn choose<'a>(&self, agents: &'a AgentIndex) -> Result<&'a AgentBuild, Reason> {
        self.greeting.choose(&self.host, agents)
    }

    /// Whether `build` is installed, or was sent before. It then needs no upload, and no room on the disk.
    pub(crate) fn has(&self, build: &AgentBuild) -> bool {
        self.has_run || self.greeting.installed == build.sha256
    }

    /// Every request to one shell is answered by the `build` that came with the first.
    pub(crate) async fn run(&mut self, request: &Request, build: &AgentBuild, gzipped: &Bytes) -> Response {
        let Self { host, process: Process { input, reader }, has_run, .. } = self;
        let request = serde_json::to_string(request).map_err(|error| Reason::new("InternalError", error))?;
        let header = if *has_run { String::new() } else { format!("{} {}\n", build.sha256, gzipped.len()) };
        *has_run = true;
        reader.output = Output::default();
        let send = async {
            input.data_bytes(format!("{header}{request}\n")).await?;
            input.data_bytes(gzipped.clone()).await
        };
        // The script may end before it has read everything. Then its output tells why, not the failed write.
        let send = async {
            let _ = send.await;
            std::future::pending().await
        };
        let receive = reader.read_until(|output| output.after(RESPONSE_MARKER).is_some());
        let exchange = async {
            tokio::select! {
                () = send => {}
                () = receive => {}
            }
        };
        timeout(WORK_DEADLINE, exchange).await.map_err(|_| timed_out(&host, "finish the agent's work"))?;
        read_response(host, &reader.output)
    }

    /// Gives the script a moment to remove its folder. It does so too if the shell is only dropped.
    pub(crate) async fn close(mut self) {
        let end = async {
            let _ = self.process.input.eof().await;
            self.process.reader.read_until(|output| output.exit_code.is_some()).await;
            // Only spares the host's log a complaint.
            let _ = self.connection.session.disconnect(russh::Disconnect::ByApplication, "", "en").await;
        };
        let _ = timeout(CLOSING_DEADLINE, end).await;
    }
}

async fn become_root(connection: &Connection, host: &Endpoint) -> Result<(Process, Greeting), Reason> {
    let start = async |prefix: &str, password: Option<&str>| {
        let mut process = Process::start(&connection.session, &format!("{prefix}sh -c '{}'", one_line(SCRIPT))).await?;
        if let Some(password) = password {
            // If sudo has already given up, its output says why.
            let _ = process.input.data_bytes(format!("{password}\n")).await;
        }
        process.reader.read_until(|output| Greeting::find(output).is_some() || was_asked_twice(output)).await;
        Ok::<_, russh::Error>(process)
    };
    // -k: a login that sudo remembers could run out between the two tries. LC_ALL: its complaints are read below.
    let is_root = host.login.user == "root";
    let mut started = start(if is_root { "env LC_ALL=C " } else { "env LC_ALL=C sudo -k -n " }, None).await;
    if let (Ok(process), Some(password), false) = (&started, &host.login.password, is_root)
        && Greeting::find(&process.reader.output).is_none()
        && needs_password(&process.reader.output)
    {
        started = start(&format!("env LC_ALL=C sudo -k -S -p {PASSWORD_PROMPT} "), Some(password.expose())).await;
    }
    let process = started.map_err(|_| connection_lost(host))?;
    match Greeting::find(&process.reader.output) {
        Some(greeting) => Ok((process, greeting)),
        None => Err(explain_no_root(host, &process.reader.output)),
    }
}

/// `script` without comments and line breaks, which not every login shell passes on inside quotes.
fn one_line(script: &str) -> String {
    let lines = script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let opens_block = |line: &str| line == "else" || [" {", "; then", "; do"].iter().any(|end| line.ends_with(end));
    lines.flat_map(|line| [line, if opens_block(line) { " " } else { "; " }]).collect()
}

fn needs_password(output: &Output) -> bool {
    // The words of sudo, and of sudo-rs.
    ["password is required", "authentication is required"].iter().any(|words| output.errors().contains(words))
}

fn was_asked_twice(output: &Output) -> bool {
    output.errors().matches(PASSWORD_PROMPT).count() > 1
}

fn explain_no_root(host: &Endpoint, output: &Output) -> Reason {
    let (user, credentials, errors) = (&host.login.user, &host.login.credentials, output.errors());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| errors.contains(phrase));
    let (code, cause) = if says(&["must have a tty"]) {
        ("SudoNeedsTerminal", format!("sudo wants a terminal; add `Defaults:{user} !requiretty` to its sudoers"))
    } else if says(&["not in the sudoers", "not allowed to", "may not run sudo", "afraid I can't do that"]) {
        ("SudoRefused", format!("user {user} may not use sudo; let it run any command as root in sudoers"))
    } else if was_asked_twice(output) || says(&["incorrect password"]) {
        (
            "SudoPasswordWrong",
            format!("sudo refused the password of {user}; correct it in SSHCredentials {credentials}"),
        )
    } else if needs_password(output) {
        let cure = format!("put the password in SSHCredentials {credentials}, or allow it with NOPASSWD in sudoers");
        ("SudoRefused", format!("user {user} may not use sudo without a password; {cure}"))
    } else if output.exit_code == Some(NOT_FOUND) && says(&["sudo"]) {
        ("SudoMissing", "sudo is not installed; install it, or log in as root".into())
    } else if output.exit_code.is_none() {
        return connection_lost(host);
    } else {
        let cure = "check that the account has a login shell, has not expired and may run any command";
        ("ShellUnusable", format!("user {user} gets no shell as root ({}); {cure}", last_words(output)))
    };
    Reason::new(code, format!("on {host}, {cause}"))
}

impl Greeting {
    fn find(output: &Output) -> Option<Self> {
        let line = output.after(GREETING_MARKER)?;
        let mut words = line.split_whitespace().map(String::from);
        Some(Self { system: words.next()?, machine: words.next()?, installed: words.next().unwrap_or_default() })
    }

    fn choose<'a>(&self, host: &str, agents: &'a AgentIndex) -> Result<&'a AgentBuild, Reason> {
        if self.system != "Linux" {
            return Err(Reason::new("UnsupportedOS", format!("{host} runs {}; install Linux on it", self.system)));
        }
        let architecture = match self.machine.as_str() {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        agents.get(architecture).ok_or_else(|| {
            let cure = "store one with `drover install --agent FILE`";
            let message = format!("{host} is {architecture}, for which the cluster holds no agent; {cure}");
            Reason::new("UnsupportedArchitecture", message)
        })
    }
}

fn read_response(host: &str, output: &Output) -> Response {
    if let Some(line) = output.after(RESPONSE_MARKER) {
        return match serde_json::from_str::<Response>(&line) {
            // The host's words are bounded and cleaned like any others.
            Ok(response) => response.map_err(|reason| Reason::new(&reason.code, reason.message)),
            Err(_) => Err(Reason::new(
                "AgentCannotRun",
                format!("the agent on {host} is of another version than the controller; run `drover install`"),
            )),
        };
    }
    let errors = output.errors();
    Err(if ["No space left on device", "Disk quota exceeded"].iter().any(|words| errors.contains(words)) {
        Reason::new("DiskFull", format!("{host} has no room for the agent under /opt; free some space there"))
    } else if output.exit_code.is_none() {
        connection_lost(&host)
    } else {
        let cure = "it needs gzip, head, sha256sum and an /opt that is writable and not mounted noexec";
        Reason::new("AgentCannotRun", format!("the agent cannot run on {host} ({}); {cure}", last_words(output)))
    })
}

/// The last complaint, without the process ID that would make it differ on each try.
fn last_words(output: &Output) -> String {
    let last_line =
        |bytes| String::from_utf8_lossy(bytes).lines().rfind(|line| !line.trim().is_empty()).map(String::from);
    let code = output.exit_code.unwrap_or_default();
    let Some(line) = last_line(&output.stderr).or_else(|| last_line(&output.stdout)).filter(|_| code < KILLED) else {
        return format!("exit code {code}");
    };
    let line = line.replace(PASSWORD_PROMPT, "");
    let mut pieces = line.trim().split(FOLDER_PREFIX);
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, rest| format!("{text}{FOLDER_PREFIX}*{}", rest.trim_start_matches(char::is_numeric)))
}

#[cfg(test)]
mod tests;
