//! Fetches a program and verifies it, beside the path where it will go.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ring::digest::{Context, SHA256};
use ureq::tls::Certificate;

use super::proxy::Proxy;
use crate::client::{certificates, tls};
use crate::failure::{Failure, FileContext, Result};
use crate::system::files::{self, EXECUTABLE};
use crate::system::resolver;

/// For the connection, and again for the first byte: a caching mirror may have to fetch the file itself.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// A kubelet at 100 kB/s, and still within the default time for a join.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// Several kubelets. A mirror that never stops must not fill the disk.
const PROGRAM_LIMIT_BYTES: u64 = 512 << 20;
const DIGEST_FILE_LIMIT_BYTES: u64 = 1024;
const BUFFER_BYTES: usize = 256 * 1024;

pub struct Download {
    pub path: PathBuf,
    pub url: String,
    pub pinned_digest: Option<String>,
    /// What the mirror published for this URL before. It spares asking while the program in place still matches.
    pub known_digest: Option<String>,
    /// Of the program that is there, if that is known without reading it.
    pub digest_in_place: Option<String>,
    pub proxy: Proxy,
    pub authorities: Vec<String>,
}

pub struct Fetched {
    pub digest: String,
    /// False if the program was in place already.
    pub is_staged: bool,
}

impl Download {
    /// Whether the program is there, as far as that is known without asking the mirror.
    pub fn is_in_place(&self) -> Result<bool> {
        let wanted = self.pinned_digest.as_ref().or(self.known_digest.as_ref());
        Ok(wanted.is_some() && self.in_place()?.as_ref() == wanted)
    }

    fn in_place(&self) -> Result<Option<String>> {
        self.digest_in_place.clone().map_or_else(|| digest_of(&self.path), |known| Ok(Some(known)))
    }

    pub fn fetch(&self) -> Result<Fetched> {
        let in_place = self.in_place()?;
        let digest = match (&self.pinned_digest, &self.known_digest) {
            (Some(pinned), _) => pinned.clone(),
            (None, Some(known)) if in_place.as_ref() == Some(known) => known.clone(),
            (None, _) => self.published_digest()?,
        };
        let is_staged = in_place.as_ref() != Some(&digest);
        // An earlier run may have staged this program, or another, and then failed at another step.
        let staged = files::staged(&self.path);
        if !is_staged {
            files::remove(&staged)?;
        } else if digest_of(&staged)?.as_ref() != Some(&digest) {
            files::stage(&self.path, EXECUTABLE, |file| self.transfer(file, &digest))?;
        }
        Ok(Fetched { digest, is_staged })
    }

    fn published_digest(&self) -> Result<String> {
        let url = format!("{}.sha256", self.url);
        let mut text = String::new();
        self.get(&url, DIGEST_FILE_LIMIT_BYTES)?.read_to_string(&mut text).map_err(|error| failed(&url, error))?;
        let digest = text.split_whitespace().next().unwrap_or_default().to_lowercase();
        match hex::decode(&digest) {
            Ok(bytes) if bytes.len() == SHA256.output_len() => Ok(digest),
            _ => Err(failed(&url, "it holds no SHA-256 digest")),
        }
    }

    fn transfer(&self, file: &mut File, wanted: &str) -> Result<()> {
        let body = self.get(&self.url, PROGRAM_LIMIT_BYTES)?;
        let write = |bytes: &[u8]| file.write_all(bytes).cannot("write", &self.path);
        let actual = digest(body, |error| failed(&self.url, error), write)?;
        if actual == wanted {
            return Ok(());
        }
        let source = if self.pinned_digest.is_some() { "FleetConfig pins" } else { "the mirror publishes" };
        let message = format!(
            "{} has SHA-256 {actual}, but {source} {wanted}; repair the mirror, or correct FleetConfig's spec.downloads",
            self.url
        );
        Err(Failure::new("ChecksumMismatch", message))
    }

    fn get(&self, url: &str, limit_bytes: u64) -> Result<impl Read + use<>> {
        let uri = url.parse().map_err(|error| failed(url, error))?;
        let proxy = self.proxy.for_url(&uri);
        let route = proxy.map_or_else(|| url.to_owned(), |proxy| format!("{url} through {}", proxy.expose()));
        let config = ureq::Agent::config_builder()
            .proxy(proxy.map(|it| ureq::Proxy::new(it.expose())).transpose().map_err(|error| failed(&route, error))?)
            .tls_config(tls(self.roots()))
            .https_only(url.starts_with("https:"))
            .timeout_connect(Some(ANSWER_TIMEOUT))
            .timeout_recv_response(Some(ANSWER_TIMEOUT))
            .timeout_per_read(Some(ANSWER_TIMEOUT))
            .timeout_global(Some(TRANSFER_TIMEOUT))
            .build();
        let response = resolver::http_client(config).get(uri).call().map_err(|error| failed(&route, error))?;
        Ok(response.into_body().into_with_config().limit(limit_bytes).reader())
    }

    fn roots(&self) -> Vec<Certificate<'static>> {
        let system = rustls_native_certs::load_native_certs().certs;
        let system = system.iter().map(|der| Certificate::from_der(der).to_owned());
        system.chain(self.authorities.iter().flat_map(|pem| certificates(pem))).collect()
    }
}

fn failed(url: &str, cause: impl std::fmt::Display) -> Failure {
    let cure = "check FleetConfig's spec.downloads, spec.proxy and spec.certificateAuthorities";
    Failure::new("DownloadFailed", format!("cannot get {url} ({cause}); {cure}"))
}

/// None unless `path` is a program.
pub fn digest_of(path: &Path) -> Result<Option<String>> {
    if !files::has_mode(path, EXECUTABLE) {
        return Ok(None);
    }
    let unreadable = |error| Failure::new("FileError", format!("cannot read {}: {error}", path.display()));
    digest(File::open(path).cannot("read", path)?, unreadable, |_| Ok(())).map(Some)
}

fn digest(
    mut source: impl Read,
    unreadable: impl Fn(io::Error) -> Failure,
    mut sink: impl FnMut(&[u8]) -> Result<()>,
) -> Result<String> {
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let count = source.read(&mut buffer).map_err(&unreadable)?;
        if count == 0 {
            return Ok(hex::encode(context.finish()));
        }
        context.update(&buffer[..count]);
        sink(&buffer[..count])?;
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use drover_api::hash::sha256_hex;

    use super::*;

    /// Answers one request with each body, and then refuses connections.
    fn download(directory: &Path, bodies: Vec<String>) -> Download {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://me:hunter2@{}/kubelet", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for body in bodies {
                let (mut stream, _) = listener.accept().unwrap();
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
            }
        });
        let path = directory.join("kubelet");
        Download {
            path,
            url,
            pinned_digest: None,
            known_digest: None,
            digest_in_place: None,
            proxy: Proxy::default(),
            authorities: vec![],
        }
    }

    #[test]
    fn a_verified_program_is_fetched_once() {
        let directory = tempfile::tempdir().unwrap();
        let published = format!("{}  kubelet\n", sha256_hex(b"program"));
        let first = download(directory.path(), vec![published, "program".into()]);
        let fetched = first.fetch().unwrap();
        assert!(fetched.is_staged);
        files::commit(&first.path).unwrap();
        assert!(files::holds(&first.path, b"program", EXECUTABLE));
        assert!(!Download { known_digest: Some(fetched.digest), ..first }.fetch().unwrap().is_staged);
    }

    #[test]
    fn a_wrong_program_leaves_no_file_and_no_login_in_the_failure() {
        let directory = tempfile::tempdir().unwrap();
        let pinned_digest = Some(sha256_hex(b"program"));
        let failure =
            Download { pinned_digest, ..download(directory.path(), vec!["other".into()]) }.fetch().err().unwrap();
        assert_eq!(failure.reason.code, "ChecksumMismatch");
        assert!(!failure.reason.message.contains("hunter2"));
        assert!(files::list(directory.path()).unwrap().is_empty());
    }

    #[test]
    fn a_download_past_its_limit_is_refused_and_not_cut() {
        let directory = tempfile::tempdir().unwrap();
        let padded = format!("{}{:2000}", sha256_hex(b"program"), "");
        let failure = download(directory.path(), vec![padded, "program".into()]).fetch().err().unwrap();
        assert!(failure.reason.message.contains("limit: 1024"), "{}", failure.reason);
    }

    #[test]
    fn an_error_page_is_not_a_digest() {
        let directory = tempfile::tempdir().unwrap();
        let failure = download(directory.path(), vec!["<html>".into()]).fetch().err().unwrap();
        assert!(failure.reason.message.contains("no SHA-256"));
    }
}
