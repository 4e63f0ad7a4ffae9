//! Requests to a cloud: bounded in time and size, and quoted without secrets.

use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::thread;
use std::time::{Duration, Instant};

use drover_api::cloud::{CloudError, CloudProviderSpec};
use drover_api::secret::Secret;
use serde::de::DeserializeOwned;
use ureq::http::{HeaderMap, Method, Request, Uri};
use ureq::tls::TlsConfig;
use ureq::{Agent, Proxy};

use crate::tls;

const REQUEST_LIMIT: Duration = Duration::from_secs(30);
/// A page of 500 EC2 instances with many interfaces has about 8 MB.
const LONGEST_ANSWER_BYTES: u64 = 32 << 20;
/// An error is read as a tree, which takes many times its size.
const LONGEST_ERROR_BYTES: u64 = 1 << 20;
/// Below Apache's five seconds: a creation sent on a connection that is being closed would end in doubt.
const LONGEST_IDLE: Duration = Duration::from_secs(2);
/// Each is lengthened by up to as much again, so that throttled callers do not return together.
const THROTTLE_PAUSES_MILLISECONDS: [u64; 3] = [100, 200, 400];
const LONGEST_QUOTE_CHARACTERS: usize = 400;
/// An unbroken run of base64 this long is no word, but a token or user data that the cloud echoes.
const SHORTEST_HIDDEN_RUN: usize = 40;
const HIDDEN: &str = "<hidden>";

/// When a call must be over, however many requests it takes.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Instant);

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self(Instant::now() + limit)
    }

    pub fn at_most(self, limit: Duration) -> Self {
        Self(self.0.min(Instant::now() + limit))
    }

    fn left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    /// Repeats a read a few times while it is throttled.
    pub fn patiently<T>(self, mut read: impl FnMut() -> Result<T, CloudError>) -> Result<T, CloudError> {
        for least in THROTTLE_PAUSES_MILLISECONDS {
            let pause = Duration::from_millis(least + RandomState::new().hash_one(least) % least);
            match read() {
                Err(CloudError::Throttled(_)) if pause < self.left() => thread::sleep(pause),
                outcome => return outcome,
            }
        }
        read()
    }
}

pub(super) struct Client {
    agent: Agent,
    /// Who answers, as the subject of a message.
    name: String,
    secrets: Vec<Secret>,
}

pub(super) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Client {
    /// A client that begins at an HTTPS `url` never goes on to plain HTTP. `secrets` are kept out of quotes.
    pub fn new(name: &str, url: &str, spec: &CloudProviderSpec, secrets: Vec<Secret>) -> Result<Self, CloudError> {
        let uri = parse_url(url)?;
        let bad_authority = || {
            CloudError::Invalid("the CloudProvider's certificateAuthority holds no PEM certificate; correct it".into())
        };
        let roots = spec.certificate_authority.as_deref().map_or_else(|| Some(tls::native_roots()), tls::roots_in);
        let is_secure = uri.scheme_str() == Some("https");
        let settings = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots.ok_or_else(bad_authority)?).build())
            .https_only(is_secure)
            // A proxy would read the credentials in plain HTTP, and has a loopback and a metadata service of its own.
            .proxy(Proxy::try_from_env().filter(|_| is_secure && !is_loopback(&uri)))
            .max_redirects(0)
            .max_idle_age(LONGEST_IDLE)
            .http_status_as_error(false)
            .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")));
        Ok(Self { agent: settings.build().new_agent(), name: name.into(), secrets })
    }

    pub fn send(
        &self,
        method: Method,
        url: &str,
        headers: &[(&str, &str)],
        body: &str,
        deadline: Deadline,
    ) -> Result<Answer, CloudError> {
        let limit = deadline.left().min(REQUEST_LIMIT);
        let place = url.split('?').next().unwrap_or_default();
        let unanswered = |error: &dyn Display| {
            let name = &self.name;
            CloudError::Unsure(format!("{name} gives no answer at {place} ({error}); check the URL, CA and network"))
        };
        if limit.is_zero() {
            return Err(unanswered(&"the call's time is up"));
        }
        let has_body = matches!(method, Method::POST | Method::PUT);
        let head = headers.iter().fold(Request::builder().method(method).uri(url), |head, it| head.header(it.0, it.1));
        let unsendable =
            |error| CloudError::Invalid(self.says(format!("cannot be asked: {error}"), "check the Secret"));
        let sent = match has_body {
            true => self.run(head.body(body).map_err(unsendable)?, limit),
            false => self.run(head.body(()).map_err(unsendable)?, limit),
        };
        sent.map_err(|error| unanswered(&self.quote(&error.to_string())))
    }

    fn run(&self, request: Request<impl ureq::AsSendBody>, limit: Duration) -> Result<Answer, ureq::Error> {
        let request = self.agent.configure_request(request).timeout_global(Some(limit)).build();
        let (head, body) = self.agent.run(request)?.into_parts();
        let longest = if head.status.is_success() { LONGEST_ANSWER_BYTES } else { LONGEST_ERROR_BYTES };
        let body = body.into_with_config().limit(longest).read_to_vec()?;
        Ok(Answer { status: head.status.as_u16(), headers: head.headers, body })
    }

    pub fn json<T: DeserializeOwned>(&self, answer: &Answer) -> Result<T, CloudError> {
        serde_json::from_slice(&answer.body).map_err(|error| self.unreadable(error))
    }

    pub fn unreadable(&self, problem: impl Display) -> CloudError {
        let problem = format!("gives an answer that drover cannot read ({})", self.quote(&problem.to_string()));
        CloudError::Unsure(self.says(problem, "check the CloudProvider's URL"))
    }

    /// What a status means when the answer names no cause that drover knows. It never means that a machine is gone.
    pub fn refusal(&self, status: u16, words: Option<&str>) -> CloudError {
        let problem = match words {
            Some(words) => format!("answers {status}: {}", self.quote(words)),
            None => format!("answers {status}"),
        };
        match status {
            401 | 403 | 407 => self.denied(problem),
            429 => self.throttled(problem),
            301 | 302 | 307 | 308 | 400..=407 | 409..=499 if words.is_none() => {
                CloudError::Invalid(self.says(problem, "check the CloudProvider's URL"))
            }
            400..=407 | 409..=499 => self.invalid(problem),
            _ => CloudError::Unsure(self.says(problem, "if this lasts, check the cloud's health")),
        }
    }

    pub fn denied(&self, problem: impl Display) -> CloudError {
        CloudError::Denied(self.says(problem, "correct the credentials, or their rights"))
    }

    pub fn invalid(&self, problem: impl Display) -> CloudError {
        CloudError::Invalid(self.says(problem, "correct the instance class or the CloudProvider"))
    }

    pub fn throttled(&self, problem: impl Display) -> CloudError {
        CloudError::Throttled(self.says(problem, "if this lasts, raise the account's rate limit"))
    }

    pub fn no_capacity(&self, problem: impl Display) -> CloudError {
        CloudError::NoCapacity(self.says(problem, "raise the quota, or offer other zones or machine types"))
    }

    pub fn says(&self, problem: impl Display, cure: &str) -> String {
        format!("{} {problem}; {cure}", self.name)
    }

    /// A cloud's own words, fit for a status.
    pub fn quote(&self, words: &str) -> String {
        let words = self.secrets.iter().fold(words.to_owned(), |words, secret| words.replace(secret.expose(), HIDDEN));
        let ends_run = |letter: char| !letter.is_ascii_alphanumeric() && !"+/=".contains(letter);
        let pieces = words.split_inclusive(ends_run).flat_map(|piece| {
            let (run, end) = piece.split_at(piece.trim_end_matches(ends_run).len());
            [if run.len() < SHORTEST_HIDDEN_RUN { run } else { HIDDEN }, end]
        });
        let short: String = pieces.flat_map(str::chars).take(LONGEST_QUOTE_CHARACTERS).collect();
        short.replace(char::is_control, " ").trim().trim_end_matches('.').into()
    }
}

impl Answer {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

pub(super) fn parse_url(url: &str) -> Result<Uri, CloudError> {
    let is_plain = |uri: &Uri| uri.query().is_none() && uri.authority().is_some_and(|it| !it.as_str().contains('@'));
    let uri = url.parse().ok().filter(|uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && is_plain(uri));
    // Not quoted, since what is wrong with it may be a password.
    uri.ok_or_else(|| CloudError::Invalid("a cloud's URL is not of the form http(s)://HOST/PATH; correct it".into()))
}

pub(super) fn is_loopback(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Makes text one segment of a path, or one value of a query or form.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.' | b'~' => escaped.push(byte.into()),
            _ => escaped.push_str(&format!("%{byte:02X}")),
        }
    }
    escaped
}

pub(super) fn form<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> String {
    let pair = |(key, value): (K, V)| format!("{}={}", escape(key.as_ref()), escape(value.as_ref()));
    Vec::from_iter(pairs.into_iter().map(pair)).join("&")
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::super::scripted::{Scripted, soon};
    use super::*;

    fn client(url: &str) -> Client {
        Client::new("it", url, &CloudProviderSpec::default(), vec![Secret::new("p@ss word")]).unwrap()
    }

    #[test]
    fn a_quote_hides_secrets_and_echoed_user_data_and_keeps_ids() {
        let words = format!("p@ss word\nfor 4c4c4544-0042-3510-8057-b4c04f303433 ü: '{}'.", "IyEv".repeat(500));
        let quoted = client("http://127.0.0.1").quote(&words);
        assert_eq!(quoted, "<hidden> for 4c4c4544-0042-3510-8057-b4c04f303433 ü: '<hidden>'");
    }

    #[test]
    fn silence_and_an_endless_answer_leave_doubt() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", silent.local_addr().unwrap());
        let outcome = client(&url).send(Method::POST, &url, &[], "", Deadline::after(Duration::from_millis(50)));
        assert!(matches!(outcome, Err(CloudError::Unsure(_))));

        for (status, longest) in [(200, LONGEST_ANSWER_BYTES), (400, LONGEST_ERROR_BYTES)] {
            let endless = Scripted::new(&[(status, &" ".repeat(usize::try_from(longest).unwrap() + 1))]);
            let outcome = client(&endless.url).send(Method::GET, &endless.url, &[], "", soon());
            assert!(matches!(outcome, Err(CloudError::Unsure(words)) if words.contains("limit")));
        }
    }

    #[test]
    fn a_client_that_began_with_https_sends_nothing_in_the_clear() {
        let plain = Scripted::new(&[(200, "")]);
        assert!(client("https://127.0.0.1").send(Method::GET, &plain.url, &[], "", soon()).is_err());
        assert!(plain.requests().is_empty());
    }
}
