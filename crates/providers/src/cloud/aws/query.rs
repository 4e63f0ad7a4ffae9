//! EC2's query API: a signed form goes out, and XML or an error's code comes back.

use drover_api::cloud::{Aws, CloudError, CloudProviderSpec};
use jiff::Timestamp;
use ureq::http::{Method, Uri};

use super::super::http::{self, Client, Deadline, form};
use super::super::keys::Keys;
use super::chain::Chain;
use super::environment::Environment;
use super::signature::{Credentials, Post};
use super::xml::Element;

const VERSION: &str = "2016-11-15";

const THROTTLED: [&str; 4] = ["RequestLimitExceeded", "RequestThrottled", "Throttling", "ThrottlingException"];
/// Besides those that begin with `Insufficient`. `Unsupported` is a type that the zone does not offer.
const NO_CAPACITY: [&str; 10] = [
    "InstanceLimitExceeded",
    "MaxIOPSLimitExceeded",
    "MaxSpotInstanceCountExceeded",
    "NetworkInterfaceLimitExceeded",
    "ResourceCountExceeded",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "Unsupported",
    "VcpuLimitExceeded",
    "VolumeLimitExceeded",
];
const DENIED: [&str; 9] = [
    "AccessDenied",
    "AuthFailure",
    "Blocked",
    "ExpiredToken",
    "InvalidClientTokenId",
    "OptInRequired",
    "PendingVerification",
    "SignatureDoesNotMatch",
    "UnauthorizedOperation",
];

pub(super) type Parameters = Vec<(String, String)>;

pub(super) struct Query {
    pub client: Client,
    endpoint: Uri,
    region: String,
    login: Login,
}

enum Login {
    Secret(Credentials),
    Chain(Chain),
}

/// An error, with EC2's code for it if EC2 gave it.
pub(super) struct Refusal {
    pub code: String,
    pub error: CloudError,
}

impl From<CloudError> for Refusal {
    fn from(error: CloudError) -> Self {
        Self { code: String::new(), error }
    }
}

impl Query {
    pub fn new(spec: &CloudProviderSpec, aws: &Aws, keys: Keys, environment: &Environment) -> Result<Self, CloudError> {
        let (login, secrets) = if spec.secret_ref.is_none() && keys.0.is_empty() {
            (Login::Chain(Chain::new(environment.clone(), &spec.region)), Vec::new())
        } else {
            let (key_id, secret_key) = (keys.required("accessKeyID")?, keys.required("secretAccessKey")?);
            let session_token = keys.optional("sessionToken")?;
            let secrets = session_token.iter().chain([&secret_key]).cloned().collect();
            (Login::Secret(Credentials { key_id: key_id.expose().into(), secret_key, session_token }), secrets)
        };
        let url = aws.endpoint.clone().unwrap_or_else(|| environment.endpoint("ec2", &spec.region));
        let client = Client::new("EC2", &url, spec, secrets)?;
        Ok(Self { client, endpoint: http::parse_url(&url)?, region: spec.region.clone(), login })
    }

    pub fn read(&self, action: &str, parameters: &Parameters, deadline: Deadline) -> Result<Element, CloudError> {
        deadline.patiently(|| self.call(action, parameters, deadline).map_err(|refusal| refusal.error))
    }

    pub fn call(&self, action: &str, parameters: &Parameters, deadline: Deadline) -> Result<Element, Refusal> {
        let credentials = match &self.login {
            Login::Secret(credentials) => credentials.clone(),
            Login::Chain(chain) => chain.credentials(Timestamp::now(), deadline)?,
        };
        let pairs = parameters.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let body = form([("Action", action), ("Version", VERSION)].into_iter().chain(pairs));
        let post = Post { uri: &self.endpoint, region: &self.region, service: "ec2", body: &body };
        let headers = credentials.sign(&post, Timestamp::now());
        let headers = Vec::from_iter(headers.iter().map(|(name, value)| (*name, value.as_str())));
        let answer = self.client.send(Method::POST, &self.endpoint.to_string(), &headers, &body, deadline)?;

        let document = Element::parse(&answer.body).unwrap_or_default();
        if answer.is_success() && document.name == format!("{action}Response") {
            return Ok(document);
        } else if answer.is_success() {
            return Err(self
                .client
                .unreadable(format!("it is no answer to {action}, or too deep or large a one"))
                .into());
        }
        let Some(code) = document.text("Errors/Error/Code") else {
            return Err(self.client.refusal(answer.status, None).into());
        };
        let words = format!("{code}: {}", document.text("Errors/Error/Message").unwrap_or_default());
        let error = match code {
            "InvalidInstanceID.NotFound" if parameters.iter().any(|it| it.0 == "InstanceId.1") => CloudError::Gone,
            _ => self.error(action, code, &words).unwrap_or_else(|| self.client.refusal(answer.status, Some(&words))),
        };
        if let (CloudError::Denied(_), Login::Chain(chain)) = (&error, &self.login) {
            chain.forget();
        }
        Err(Refusal { code: code.into(), error })
    }

    /// The code decides before the status does, because EC2 reports throttling and a full zone as server errors.
    fn error(&self, action: &str, code: &str, words: &str) -> Option<CloudError> {
        let problem = format!("refuses {action} with {}", self.client.quote(words));
        match code.trim_start_matches("Client.").trim_start_matches("Server.") {
            code if THROTTLED.contains(&code) => Some(self.client.throttled(problem)),
            code if DENIED.contains(&code) => Some(self.client.denied(problem)),
            code if code.starts_with("Insufficient") || NO_CAPACITY.contains(&code) => {
                Some(self.client.no_capacity(problem))
            }
            "RequestExpired" => Some(CloudError::Denied(
                self.client.says(problem, "renew the credentials, or set the controller's clock"),
            )),
            _ => None,
        }
    }
}

pub(super) fn parameters(pairs: &[(&str, &str)]) -> Parameters {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}
