//! A web server on loopback that gives the fuzzer's bytes as its answers, so that the real clients read them.

use std::collections::VecDeque;
use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// Not 429, at which a client sleeps.
const STATUSES: [u16; 8] = [200, 400, 403, 404, 409, 413, 500, 503];
/// The catalog is never the fuzzer's, since the client goes wherever it leads.
const LOGIN: &str = r#"{"token": {"expires_at": "2999-01-01T00:00:00Z", "catalog": [
    {"type": "compute", "endpoints": [{"interface": "public", "region": "here", "url": "$URL"}]}]}}"#;

pub struct Server {
    pub url: String,
    script: Mutex<Script>,
}

#[derive(Default)]
struct Script {
    answers: VecDeque<(u16, Vec<u8>)>,
    requests: Vec<String>,
}

/// The first byte picks the status, with `0` for 200, and the rest is the body.
pub fn answer(input: &[u8]) -> Option<(u16, &[u8])> {
    input.split_first().map(|(first, body)| (STATUSES[usize::from(*first) % STATUSES.len()], body))
}

impl Server {
    pub fn start(is_secure: bool) -> Result<Arc<Self>, Box<dyn Error>> {
        let (listener, tls) = (TcpListener::bind("127.0.0.1:0")?, is_secure.then(tls).transpose()?);
        let url = format!("{}://{}", if is_secure { "https" } else { "http" }, listener.local_addr()?);
        let server = Arc::new(Self { url, script: Mutex::default() });
        let serving = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (server, tls) = (serving.clone(), tls.clone());
                thread::spawn(move || {
                    stream.set_nodelay(true)?;
                    let Some(tls) = tls else { return server.serve(stream) };
                    server.serve(StreamOwned::new(ServerConnection::new(tls).map_err(io::Error::other)?, stream))
                });
            }
        });
        Ok(server)
    }

    /// Also returns the requests that `call` made. Those after the last of `answers` get a server error.
    pub fn during<T>(&self, answers: &[(u16, &[u8])], call: impl FnOnce() -> T) -> (T, Vec<String>) {
        let answers = answers.iter().map(|(status, body)| (*status, body.to_vec())).collect();
        *self.script() = Script { answers, requests: Vec::new() };
        (call(), std::mem::take(&mut self.script().requests))
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().expect("nothing panics while it holds the script")
    }

    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut request = String::new();
            while stream.read_line(&mut request)? > "\r\n".len() {}
            if request.is_empty() {
                return Ok(());
            }
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut request)?;
            let (status, body) = if request.starts_with("POST /v3/auth/tokens ") {
                (201, LOGIN.replace("$URL", &self.url).into())
            } else {
                self.script().requests.push(request);
                self.script().answers.pop_front().unwrap_or((500, Vec::new()))
            };
            let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nX-Subject-Token: t\r\n\r\n", body.len());
            stream.get_mut().write_all(&[head.as_bytes(), &body].concat())?;
        }
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is the workspace's one crypto library")]
fn tls() -> Result<Arc<ServerConfig>, Box<dyn Error>> {
    let made = rcgen::generate_simple_self_signed(["localhost".into()])?;
    // The clients take the process's.
    rustls::crypto::ring::default_provider().install_default().ok();
    let (chain, key) = (vec![made.cert.der().clone()], made.signing_key.serialize_der().try_into()?);
    Ok(Arc::new(ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key)?))
}
