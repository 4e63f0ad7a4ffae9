//! How a request reaches an API server: TLS, deadlines, and the next endpoint when one fails.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_api::bundle::BALANCER_PORT;
use drover_api::secret::Secret;
use drover_api::settings::ApiAccess;
use http::{Method, Request, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::Body;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};

use super::{ACCESS_DENIED, NOT_FOUND};
use crate::balancer::Known;
use crate::failure::{Failure, Result};
use crate::system::resolver;

/// Three SYNs. A dead endpoint costs this much before the next is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// Well above the second that a healthy API server needs, and short enough to fail over from one that hangs.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// Of one answer, or one event of a watch. An API server stores no object of half that size.
pub(super) const ANSWER_LIMIT_BYTES: u64 = 10 << 20;
const BALANCER_REST: Duration = Duration::from_secs(60);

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

    pub(super) fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<Value>) -> Result<T> {
        let mut answer = accept(self.send(method, path, body, REQUEST_TIMEOUT)?)?;
        let json = answer.with_config().limit(ANSWER_LIMIT_BYTES).read_to_vec();
        let json = json.map_err(|error| unreachable(&[format!("{}: {error}", self.endpoint())]))?;
        serde_json::from_slice(&json)
            .map_err(|error| Failure::new("ApiError", format!("cannot read the answer for {path}: {error}")))
    }

    /// Tries each endpoint once, until one answers with less than a server error.
    pub(super) fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
        timeout: Duration,
    ) -> Result<Response<Body>> {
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

pub(super) fn accept(response: Response<Body>) -> Result<Body> {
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
