//! The real program, with a kubeconfig whose server is a port of the test's own that never answers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{command, drover};

const SECRET: &str = "hunter2";

struct Dashboard {
    process: Child,
    address: String,
    token: String,
    api_server: TcpListener,
    _kubeconfig: tempfile::NamedTempFile,
}

impl Dashboard {
    fn start(user: &Value) -> Self {
        let api_server = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = format!("http://ada:{SECRET}@{}", api_server.local_addr().unwrap());
        let mut kubeconfig = tempfile::NamedTempFile::new().unwrap();
        let content = json!({
            "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": server}}], "users": [{"name": "a", "user": user}],
        });
        write!(kubeconfig, "{content}").unwrap();
        let mut command = command(&["dashboard"]);
        command.env("KUBECONFIG", kubeconfig.path()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let ["http:", "", address, token, ""] = Vec::from_iter(url.split('/'))[..] else { panic!("{url}") };
        Self { process, address: address.into(), token: token.into(), api_server, _kubeconfig: kubeconfig }
    }

    /// The whole answer. `TOKEN` in the request stands for the real one.
    fn ask(&self, request: &str, headers: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let request = request.replace("TOKEN", &self.token);
        stream.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn only_a_read_with_the_token_and_a_loopback_name_is_answered() {
    let (dashboard, other) = (Dashboard::start(&json!({"token": SECRET})), Dashboard::start(&json!({})));
    assert!(dashboard.address.starts_with("127.0.0.1:") && dashboard.token.len() == 32);
    let (short, foreign) = (format!("GET /{}/", &dashboard.token[..31]), format!("GET /{}/", other.token));
    for (request, host, code) in [
        ("GET /TOKEN/", dashboard.address.as_str(), 200),
        ("GET /TOKEN/?node=%&search=%ff", "localhost:9000", 200),
        ("HEAD /TOKEN/page.js", "[::1]:9000", 200),
        ("GET /TOKEN", "localhost", 303),
        ("GET /TOKEN/../Cargo.toml", "localhost", 404),
        ("POST /TOKEN/", "localhost", 405),
        ("DELETE /TOKEN/", "localhost", 405),
        ("GET /", "localhost", 403),
        ("GET /page.js", "localhost", 403),
        ("GET /TOKENa/", "localhost", 403),
        (&short, "localhost", 403),
        (&foreign, "localhost", 403),
        ("GET /TOKEN/", "site.example", 403),
        ("GET /TOKEN/", "127.0.0.1.example", 403),
        ("GET /TOKEN/", "localhost.example:80", 403),
        ("GET /TOKEN/", "", 403),
    ] {
        let answer = dashboard.ask(request, &format!("Host: {host}"));
        assert!(answer.starts_with(&format!("HTTP/1.1 {code} ")), "{request} of {host}: {answer}");
        assert!(answer.contains("content-security-policy: default-src 'none'; script-src 'self';"), "{answer}");
        assert!(answer.contains("referrer-policy: no-referrer") && !answer.contains(SECRET), "{answer}");
        assert_eq!(answer.contains(&dashboard.token), code == 303, "{answer}");
    }

    let page = dashboard.ask("GET /TOKEN/", "Host: localhost");
    let tag = page.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
    let headers = format!("Host: localhost\r\nIf-None-Match: {tag}");
    assert!(dashboard.ask("GET /TOKEN/", &headers).starts_with("HTTP/1.1 304"));
    assert!(dashboard.ask("GET /TOKEN/?node=a", &headers).starts_with("HTTP/1.1 200"));
}

#[test]
fn a_credential_plug_in_that_fails_is_reported_without_its_output() {
    let folder = tempfile::tempdir().unwrap();
    let status = json!({"token": SECRET, "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    let broken = folder.path().join("broken");
    let script = format!("echo '{credential}'; [ ! -e {} ]", broken.display());
    let exec = json!({
        "apiVersion": credential["apiVersion"], "interactiveMode": "Never",
        "command": "/bin/sh", "args": ["-c", script],
    });
    let dashboard = Dashboard::start(&json!({"exec": exec}));
    std::fs::write(broken, "").unwrap();
    dashboard.api_server.set_nonblocking(true).unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        // A request that is already waiting for the API server fails now, and the next needs a new token.

        drop(dashboard.api_server.accept());
        let page = dashboard.ask("GET /TOKEN/", "Host: localhost");
        assert!(!page.contains(SECRET) && Instant::now() < deadline, "{page}");
        if page.contains("your credentials cannot be renewed") {
            break;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn an_address_that_others_could_reach_is_refused() {
    for address in ["0.0.0.0", "::", "192.0.2.1"] {
        drover(&["dashboard", "--address", address], "").assert(2, &["loopback only", "ssh -L"]);
    }
    drover(&["dashboard", "--address", "127.0.0.1:80"], "").assert(2, &["without a port"]);
}
