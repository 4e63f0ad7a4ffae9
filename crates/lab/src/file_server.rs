//! The mirror's web server: static files, one request to a connection, with the faults that tests ask for.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::mirror::{Fault, LISTENING, REGISTRY_PORT, registry_authorization};
use crate::network::MIRROR_ADDRESS;
use crate::{Mirror, wait_until};

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;
const LONGEST_HEAD_BYTES: u64 = 16 * 1024;
const LONGEST_HOLD: Duration = Duration::from_secs(3600);

struct Request {
    method: String,
    path: String,
    authorization: Option<String>,
}

impl Mirror {
    /// Serves for ever. This is the body of the mirror's background process.
    pub fn serve(&self) -> Result<()> {
        let certificate = CertificateDer::from_pem_slice(self.lab.read("pki/mirror.crt")?.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.lab.read("pki/mirror.key")?.as_bytes())?;
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is the workspace's one crypto library"
        )]
        let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions()?;
        let tls = &Arc::new(builder.with_no_client_auth().with_single_cert(vec![certificate], key)?);
        let listeners = [HTTP_PORT, HTTPS_PORT, REGISTRY_PORT].map(|port| TcpListener::bind((MIRROR_ADDRESS, port)));
        let listeners = listeners.into_iter().collect::<io::Result<Vec<_>>>()?;
        println!("{LISTENING}");
        thread::scope(|scope| {
            for listener in &listeners {
                scope.spawn(move || {
                    for stream in listener.incoming().flatten() {
                        scope.spawn(move || self.accept(stream, tls).unwrap_or_else(|error| println!("{error:#}")));
                    }
                });
            }
        });
        Ok(())
    }

    fn accept(&self, mut stream: TcpStream, tls: &Arc<ServerConfig>) -> Result<()> {
        let (client, port) = (stream.peer_addr()?.ip().to_string(), stream.local_addr()?.port());
        stream.set_nodelay(true)?;
        if port == HTTP_PORT {
            return self.answer(&mut stream, &client, port);
        }
        let mut secured = StreamOwned::new(ServerConnection::new(tls.clone())?, stream);
        self.answer(&mut secured, &client, port)?;
        secured.conn.send_close_notify();
        Ok(secured.flush()?)
    }

    fn answer(&self, stream: &mut (impl Read + Write), client: &str, port: u16) -> Result<()> {
        let Request { method, path, authorization } = read_request(stream)?;
        println!("{client} {port} {method} {path}");
        if port == REGISTRY_PORT && authorization != Some(registry_authorization()) {
            return write_head(stream, "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"lab\"", 0);
        }
        let served_here = path.starts_with("/v2/") == (port == REGISTRY_PORT) && !path.contains("..");
        let location = self.lab.path(format!("www/{path}"));
        if !served_here || !location.is_file() {
            return write_head(stream, "404 Not Found", 0);
        }
        wait_until(&format!("{path} to be released"), LONGEST_HOLD, || Ok(!self.marker(Fault::Hold, &path).exists()))?;

        let mut file = File::open(location)?;
        let is_manifest = path.contains("/manifests/");
        let kind = if is_manifest { "application/vnd.oci.image.manifest.v1+json" } else { "application/octet-stream" };
        write_head(stream, &format!("200 OK\r\nContent-Type: {kind}"), file.metadata()?.len())?;
        if method == "HEAD" {
            return Ok(());
        }
        if self.marker(Fault::Corrupt, &path).exists() {
            let mut first = [0];
            file.read_exact(&mut first)?;
            // A hexadecimal digit, so that a corrupted checksum file is still well formed.
            stream.write_all(if first == *b"0" { b"1" } else { b"0" })?;
        }
        io::copy(&mut BufReader::with_capacity(1 << 16, file), stream)?;
        Ok(())
    }
}

fn read_request(stream: &mut impl Read) -> Result<Request> {
    let lines = BufReader::new(stream.take(LONGEST_HEAD_BYTES)).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let mut words = head.first().context("a client sent no request")?.split([' ', '?']);
    let (method, path) = words.next().zip(words.next()).context("a client sent a malformed request")?;
    let mut headers = head.iter().filter_map(|line| line.split_once(": "));
    let authorization = headers.find(|header| header.0.eq_ignore_ascii_case("authorization"));
    Ok(Request { method: method.into(), path: unescape(path), authorization: authorization.map(|it| it.1.into()) })
}

/// apt escapes these two characters of package versions.
fn unescape(path: &str) -> String {
    path.replace("%2b", "+").replace("%2B", "+").replace("%7e", "~").replace("%7E", "~")
}

fn write_head(stream: &mut impl Write, status: &str, length: u64) -> Result<()> {
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
    Ok(stream.write_all(head.as_bytes())?)
}
