//! The few requests that the agent makes of the API server.
//!
//! They are blocking and share the downloader's HTTP library: with one object to watch, an async client would add
//! only size, which every host pays in memory and every SSH request in upload time.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_api::bundle::BALANCER_PORT;
use drover_api::host::{Host, HostStatus};
use drover_api::join_request::{JoinRequest, JoinRequestSpec};
use drover_api::names::{BUNDLE_KEY, HOSTS_NAMESPACE, LOG_KEY, agent_account, log_secret};
use drover_api::secret::Secret;
use drover_api::settings::ApiAccess;
use http::{Method, Request, Response};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use ureq::Body;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};

use crate::balancer::Known;
use crate::failure::{Failure, Result};
use crate::system::resolver;

const HOSTS: &str = "/apis/drover.dev/v1alpha1/hosts";
const JOIN_REQUESTS: &str = "/apis/drover.dev/v1alpha1/joinrequests";
const SIGNING_REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
/// Three SYNs. A dead endpoint costs this much before the next is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// Well above the second that a healthy API server needs, and short enough to fail over from one that hangs.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// Of one answer, or one event of a watch. An API server stores no object of half that size.
const ANSWER_LIMIT_BYTES: u64 = 10 << 20;
const BALANCER_REST: Duration = Duration::from_secs(60);

/// The code for a token that the API server does not accept, or that may not do what was asked.
pub const ACCESS_DENIED: &str = "AccessDenied";
pub const NOT_FOUND: &str = "NotFound";

pub struct Client {
    http: ureq::Agent,
    /// The host's own balancer is tried before all endpoints.
    balancer: Option<(ureq::Agent, String)>,
    /// When it last failed. One that hangs must not cost each request its deadline.
    balancer_failed: Cell<Option<Instant>>,
    config: ureq::config::Config,
    from_join: Vec<String>,
    endpoints: Vec<String>,
    /// The endpoint that answered last, which is tried first.
    current: Cell<usize>,
    token: Option<Secret>,
}

/// A Host, if there is one, and the point from which to watch for changes to it.
pub struct Observation {
    pub host: Option<Host>,
    pub version: String,
}

impl Client {
    pub fn new(api: &ApiAccess) -> Self {
        let config = ureq::Agent::config_builder()
            .tls_config(tls(certificates(&api.certificate_authority)))
            .proxy(None)
            .https_only(true)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(REQUEST_TIMEOUT))
            .user_agent(format!("drover-agent/{}", crate::VERSION))
            .build();
        Self {
            http: resolver::http_client(config.clone()),
            balancer: None,
            balancer_failed: Cell::new(None),
            config,
            from_join: api.endpoints.clone(),
            endpoints: api.endpoints.clone(),
            current: Cell::new(0),
            token: None,
        }
    }

    pub fn with_token(api: &ApiAccess, token: &Secret) -> Self {
        Self { token: Some(token.clone()), ..Self::new(api) }
    }

    pub fn set_token(&mut self, token: &Secret) {
        self.token = Some(token.clone());
    }

    /// Takes up the API servers that the agent has been told of since its join.
    pub fn follow_balancer(&mut self) {
        let Ok(Some(known)) = Known::load() else { return };
        let url = format!("https://{}:{BALANCER_PORT}", known.servers.server_name);
        if self.balancer.as_ref().is_none_or(|(_, current)| *current != url) {
            self.balancer = Some((resolver::loopback_client(self.config.clone()), url));
        }
        self.endpoints =
            self.from_join.iter().chain(known.urls().filter(|url| !self.from_join.contains(url))).cloned().collect();
    }

    /// Even a refusal shows that the way is open, so this needs no token.
    pub fn balancer_answers(&self) -> bool {
        let ask = |(http, url): &(_, String)| {
            self.send_to(http, &Method::GET, &format!("{url}/version"), None, REQUEST_TIMEOUT)
        };
        self.balancer.as_ref().is_some_and(|balancer| ask(balancer).is_ok())
    }

    pub fn endpoint(&self) -> &str {
        self.endpoints.get(self.current.get()).map_or("", String::as_str)
    }

    /// The API server's clock. Even a refusal carries it, so this needs no token.
    pub fn server_time(&self) -> Result<Option<Timestamp>> {
        let response = self.send(Method::GET, "/version", None, REQUEST_TIMEOUT)?;
        let date = response.headers().get(http::header::DATE);
        Ok(date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date.as_bytes()).ok()))
    }

    pub fn observe_host(&self, name: &str) -> Result<Observation> {
        #[derive(Deserialize)]
        struct List {
            metadata: Version,
            items: Vec<Host>,
        }
        let mut list: List = self.call(Method::GET, &format!("{HOSTS}?fieldSelector=metadata.name%3D{name}"), None)?;
        Ok(Observation { host: list.items.pop(), version: list.metadata.resource_version })
    }

    /// Watches for about `duration`. True if the Host may have changed; else `version` is where to resume.
    pub fn watch_host(&self, name: &str, version: &mut String, duration: Duration) -> Result<bool> {
        let seconds = duration.as_secs() + 1;
        let path = format!(
            "{HOSTS}?fieldSelector=metadata.name%3D{name}&watch=true&allowWatchBookmarks=true\
             &resourceVersion={version}&timeoutSeconds={seconds}"
        );
        let started = Instant::now();
        let body = accept(self.send(Method::GET, &path, None, duration + REQUEST_TIMEOUT)?)?;
        let changed = read_events(BufReader::new(body.into_reader()), version)?;
        // Without this, a balancer that closes every stream at once would be asked again without a pause.
        if !changed && started.elapsed() < duration / 2 {
            return Err(watch_ended("it was closed early"));
        }
        // A server that shut down may come back with a restored etcd, and a watch from its future shows nothing.
        Ok(changed || started.elapsed() < duration)
    }

    /// Sends only what differs from the status that `host` has, and nothing if that is nothing.
    pub fn report(&self, host: &mut Host, status: HostStatus) -> Result<()> {
        let changes = difference(&json!(host.status.clone().unwrap_or_default()), &json!(status));
        if !changes.is_empty() {
            // The UID keeps a late report off another Host of the same name.
            let patch = json!({"metadata": {"uid": host.metadata.uid}, "status": changes});
            let path = format!("{HOSTS}/{}/status", host.metadata.name.as_deref().unwrap_or_default());
            self.call::<Value>(Method::PATCH, &path, Some(patch))?;
            host.status = Some(status);
        }
        Ok(())
    }

    /// Whole, so that no reader sees half of one status and half of another. Sends nothing if `host` has it.
    pub fn replace_status(&self, host: &mut Host, status: HostStatus) -> Result<()> {
        if host.status.as_ref() != Some(&status) {
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": host.metadata.uid},
                {"op": "add", "path": "/status", "value": status},
            ]);
            let path = format!("{HOSTS}/{}/status", host.metadata.name.as_deref().unwrap_or_default());
            self.call::<IgnoredAny>(Method::PATCH, &path, Some(patch))?;
            host.status = Some(status);
        }
        Ok(())
    }

    /// The Secret goes when the host's account does.
    pub fn store_log(&self, node_name: &str, account_uid: &str, log: &[u8]) -> Result<()> {
        let (name, secrets) = (log_secret(node_name), format!("/api/v1/namespaces/{HOSTS_NAMESPACE}/secrets"));
        let owner =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "name": agent_account(node_name), "uid": account_uid});
        let secret =
            || json!({"metadata": {"name": name, "ownerReferences": [owner]}, "data": {LOG_KEY: STANDARD.encode(log)}});
        match self.call::<IgnoredAny>(Method::PUT, &format!("{secrets}/{name}"), Some(secret())) {
            Err(failure) if failure.reason.code == NOT_FOUND => self.call(Method::POST, &secrets, Some(secret())),
            outcome => outcome,
        }
        .map(drop)
    }

    /// The bundle in a Secret, in base64.
    pub fn encoded_bundle(&self, secret: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{HOSTS_NAMESPACE}/secrets/{secret}");
        let secret: Value = self.call(Method::GET, &path, None)?;
        Ok(secret["data"][BUNDLE_KEY].as_str().unwrap_or_default().into())
    }

    /// One of those that hold the agent's program.
    pub fn config_map(&self, name: &str) -> Result<Value> {
        self.call(Method::GET, &format!("/api/v1/namespaces/{HOSTS_NAMESPACE}/configmaps/{name}"), None)
    }

    pub fn request_token(&self, node_name: &str, life_seconds: i64) -> Result<Secret> {
        let path = format!("/api/v1/namespaces/{HOSTS_NAMESPACE}/serviceaccounts/{}/token", agent_account(node_name));
        let spec = json!({"expirationSeconds": life_seconds});
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
        let answer: Value = self.call(Method::POST, &path, Some(request))?;
        Ok(Secret::new(answer["status"]["token"].as_str().unwrap_or_default()))
    }

    /// Returns the request's name.
    pub fn request_kubelet_certificate(&self, node_name: &str, request_pem: &str) -> Result<String> {
        let request = json!({
            "apiVersion": "certificates.k8s.io/v1",
            "kind": "CertificateSigningRequest",
            "metadata": {"generateName": format!("{node_name}-")},
            "spec": {
                "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
                "usages": ["digital signature", "client auth"],
                "request": STANDARD.encode(request_pem),
            },
        });
        let created: Value = self.call(Method::POST, SIGNING_REQUESTS, Some(request))?;
        Ok(created["metadata"]["name"].as_str().unwrap_or_default().into())
    }

    /// In PEM, once the request has been approved and signed.
    pub fn issued_certificate(&self, request: &str) -> Result<Option<Vec<u8>>> {
        let request: Value = self.call(Method::GET, &format!("{SIGNING_REQUESTS}/{request}"), None)?;
        Ok(request["status"]["certificate"].as_str().and_then(|encoded| STANDARD.decode(encoded).ok()))
    }

    /// Returns the request's name.
    pub fn create_join_request(&self, spec: JoinRequestSpec) -> Result<String> {
        let mut request = JoinRequest::new("", spec);
        request.metadata.name = None;
        let stem = if request.spec.group.is_empty() { &request.spec.facts.node_name } else { &request.spec.group };
        request.metadata.generate_name = Some(format!("{stem}-"));
        let created: JoinRequest = self.call(Method::POST, JOIN_REQUESTS, Some(json!(request)))?;
        Ok(created.metadata.name.unwrap_or_default())
    }

    pub fn join_request(&self, name: &str) -> Result<JoinRequest> {
        self.call(Method::GET, &format!("{JOIN_REQUESTS}/{name}"), None)
    }

    fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<Value>) -> Result<T> {
        let mut answer = accept(self.send(method, path, body, REQUEST_TIMEOUT)?)?;
        let json = answer.with_config().limit(ANSWER_LIMIT_BYTES).read_to_vec();
        let json = json.map_err(|error| unreachable(&[format!("{}: {error}", self.endpoint())]))?;
        serde_json::from_slice(&json)
            .map_err(|error| Failure::new("ApiError", format!("cannot read the answer for {path}: {error}")))
    }

    /// Tries each endpoint once, until one answers with less than a server error.
    fn send(&self, method: Method, path: &str, body: Option<Value>, timeout: Duration) -> Result<Response<Body>> {
        let body = body.map(|body| body.to_string());
        let is_rested = self.balancer_failed.get().is_none_or(|at| at.elapsed() > BALANCER_REST);
        if let Some((http, url)) = self.balancer.as_ref().filter(|_| is_rested) {
            match self.send_to(http, &method, &format!("{url}{path}"), body.as_deref(), timeout) {
                Ok(response) if !response.status().is_server_error() => return Ok(response),
                Err(ureq::Error::Timeout(_)) => self.balancer_failed.set(Some(Instant::now())),
                _ => {}
            }
        }
        let mut problems = Vec::new();
        let order = self.endpoints.iter().enumerate().cycle().skip(self.current.get()).take(self.endpoints.len());
        for (index, endpoint) in order {
            match self.send_to(&self.http, &method, &format!("{endpoint}{path}"), body.as_deref(), timeout) {
                Ok(response) if !response.status().is_server_error() => {
                    self.current.set(index);
                    return Ok(response);
                }
                Ok(response) => problems.push(format!("{endpoint}: HTTP {}", response.status())),
                Err(error) => problems.push(format!("{endpoint}: {}", describe(&error))),
            }
        }
        Err(unreachable(&problems))
    }

    fn send_to(
        &self,
        http: &ureq::Agent,
        method: &Method,
        url: &str,
        body: Option<&str>,
        timeout: Duration,
    ) -> std::result::Result<Response<Body>, ureq::Error> {
        let mut request = Request::builder().method(method).uri(url).header("accept", "application/json");
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.expose()));
        }
        let Some(body) = body else {
            return http.run(http.configure_request(request.body(())?).timeout_global(Some(timeout)).build());
        };
        let kind = match *method {
            Method::PATCH if body.starts_with('[') => "application/json-patch+json",
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = request.header("content-type", kind).body(body)?;
        http.run(http.configure_request(request).timeout_global(Some(timeout)).build())
    }
}

/// Whether an API server of this cluster answers at `url`.
pub fn try_endpoint(api: &ApiAccess, url: &str) -> Result<()> {
    Client::new(&ApiAccess { endpoints: vec![url.trim_end_matches('/').into()], ..api.clone() }).server_time().map(drop)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

fn read_events(mut stream: impl BufRead, version: &mut String) -> Result<bool> {
    loop {
        let mut line = Vec::new();
        match (&mut stream).take(ANSWER_LIMIT_BYTES).read_until(b'\n', &mut line).map_err(watch_ended)? as u64 {
            0 => return Ok(false),
            ANSWER_LIMIT_BYTES => return Err(watch_ended(format!("an event has {ANSWER_LIMIT_BYTES} bytes or more"))),
            _ => {}
        }
        let event: Value = serde_json::from_slice(&line).map_err(watch_ended)?;
        match (event["type"].as_str(), Version::deserialize(&event["object"]["metadata"])) {
            (Some("BOOKMARK"), Ok(bookmark)) => *version = bookmark.resource_version,
            (Some("ADDED" | "MODIFIED" | "DELETED"), _) => return Ok(true),
            _ => return Err(watch_ended(&event["object"]["message"])),
        }
    }
}

fn watch_ended(cause: impl std::fmt::Display) -> Failure {
    Failure::new("WatchEnded", format!("the watch of this Host ended: {cause}"))
}

/// The merge patch that turns one status into another. It is for fields whose nested values have no optional parts.
fn difference(old: &Value, new: &Value) -> serde_json::Map<String, Value> {
    let fields = [old, new].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys());
    fields.filter(|field| old[field] != new[field]).map(|field| (field.clone(), new[field].clone())).collect()
}

fn accept(response: Response<Body>) -> Result<Body> {
    let status = response.status();
    let mut body = response.into_body();
    if status.is_success() {
        return Ok(body);
    }
    let refusal: Value =
        body.read_to_vec().ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let detail = refusal["message"].as_str().unwrap_or(status.as_str());
    Err(match status.as_u16() {
        401 => {
            Failure::new(ACCESS_DENIED, "the API server does not accept the token, which has expired or was revoked")
        }
        403 => Failure::new(ACCESS_DENIED, format!("the API server refuses: {detail}")),
        404 => Failure::new(NOT_FOUND, format!("the API server answers: {detail}")),
        _ => Failure::new("ApiError", format!("the API server answers {status}: {detail}")),
    })
}

const OUTSIDE_VALIDITY: &str = "its certificate is not valid at the time that this host's clock shows";

/// rustls names the current time in these errors, which would make every retry a new status.
fn describe(error: &ureq::Error) -> String {
    use rustls::CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
    let tls_error = match error {
        ureq::Error::Rustls(error) => Some(error),
        ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
        _ => None,
    };
    match tls_error {
        Some(rustls::Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
        )) => OUTSIDE_VALIDITY.into(),
        _ => error.to_string(),
    }
}

fn unreachable(problems: &[String]) -> Failure {
    let listed = problems.join("; ");
    if listed.contains(OUTSIDE_VALIDITY) {
        return Failure::new("ClockSkew", format!("{listed}; set the clock, or renew the API server's certificate"));
    }
    let cure = "check the host's route and firewall, and FleetConfig's spec.apiServer";
    Failure::new("ApiUnreachable", format!("this host cannot reach the API server ({listed}); {cure}"))
}

pub fn certificates(pem: &str) -> Vec<Certificate<'static>> {
    let items = parse_pem(pem.as_bytes()).map_while(std::result::Result::ok);
    items
        .filter_map(|item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None })
        .collect()
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is the workspace's one crypto library")]
pub fn tls(roots: Vec<Certificate<'static>>) -> TlsConfig {
    TlsConfig::builder()
        .root_certs(RootCerts::Specific(Arc::new(roots)))
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_changes_and_clears_what_is_gone() {
        let old = json!({"step": "a", "bootID": "b", "exitCode": 1});
        let new = json!({"step": "c", "bootID": "b", "cleaned": true});
        assert_eq!(json!(difference(&old, &new)), json!({"step": "c", "exitCode": null, "cleaned": true}));
        assert!(difference(&old, &old).is_empty());
    }

    #[test]
    fn an_event_without_end_ends_the_watch() {
        let failure = read_events(BufReader::new(std::io::repeat(b' ')), &mut String::new()).unwrap_err();
        assert!(failure.reason.message.contains("10485760 bytes or more"), "{}", failure.reason);
    }

    #[test]
    fn bookmarks_move_the_version_and_are_no_change() {
        let mut version = "1".to_owned();
        let bookmark = r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}"#;
        assert_eq!(read_events(bookmark.as_bytes(), &mut version), Ok(false));
        assert_eq!(version, "7");
        assert_eq!(read_events(&br#"{"type":"DELETED","object":{}}"#[..], &mut version), Ok(true));
        for broken in [r#"{"type":"ERROR","object":{"code":410}}"#, r#"{"type":"MODI"#, "[]"] {
            assert!(read_events(broken.as_bytes(), &mut version).is_err(), "{broken}");
        }
    }
}
