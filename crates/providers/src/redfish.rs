//! A BMC's Redfish service: find the host's system, read its power state, and reset it.

use std::fmt::Display;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_api::repair::{Bmc, Hardware, PowerCommand, PowerControl, PowerState};
use drover_api::secret::Secret;
use drover_api::status::Reason;
use serde_json::{Value, json};
use ureq::http::Response;
use ureq::tls::TlsConfig;
use ureq::{Agent, Body};

use crate::{Power, hardware, tls};

const SYSTEMS: &str = "/redfish/v1/Systems";
/// An older answer would be no ground for a fence.
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
const SEARCH_DEADLINE: Duration = Duration::from_secs(20);
const LONGEST_ANSWER_BYTES: u64 = 1 << 20;

pub struct Redfish {
    agent: Agent,
    /// Links are followed within this only, so the password goes nowhere else.
    origin: String,
    system: Option<String>,
    authorization: Secret,
    hardware: Hardware,
}

impl Redfish {
    /// # Errors
    ///
    /// If the BMC's CA cannot be read.
    pub fn new(bmc: &Bmc, user: &str, password: &Secret, hardware: Hardware) -> Result<Self, Reason> {
        let bad_authority =
            || Reason::new("BMCInvalid", "spec.bmc.certificateAuthority holds no PEM certificate; correct it");
        let roots = bmc.certificate_authority.as_deref().map_or_else(|| Some(tls::native_roots()), tls::roots_in);
        let tls = TlsConfig::builder()
            .root_certs(roots.ok_or_else(bad_authority)?)
            .disable_verification(bmc.insecure_skip_verify);
        let settings = Agent::config_builder().tls_config(tls.build()).https_only(true).proxy(None).max_redirects(0);
        let path_start = bmc.address.match_indices('/').nth(2).map_or(bmc.address.len(), |(index, _)| index);
        let (origin, path) = bmc.address.split_at(path_start);
        let path = path.trim_end_matches('/');
        Ok(Self {
            agent: settings.http_status_as_error(false).timeout_global(Some(REQUEST_DEADLINE)).build().new_agent(),
            origin: origin.into(),
            system: path.contains("/Systems/").then(|| path.into()),
            authorization: Secret::new(format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{user}:{}", password.expose()))
            )),
            hardware,
        })
    }

    fn find_system(&self) -> Result<Value, Reason> {
        let (started, listed) = (Instant::now(), self.system.is_none().then(|| self.get(SYSTEMS)).transpose()?);
        let members = listed.iter().filter_map(|list| list["Members"].as_array()).flatten();
        let (mut found, mut matches) = (Hardware::default(), Vec::new());
        for path in members.filter_map(|member| member["@odata.id"].as_str()).chain(self.system.as_deref()) {
            if started.elapsed() > SEARCH_DEADLINE {
                return Err(
                    self.fault("BMCSlow", "has too many systems to search; add this one's path to spec.bmc.address")
                );
            }
            let system = self.get(path)?;
            let text = |field: &str| system[field].as_str().map(|text| format!("{text:.64}"));
            found = Hardware { uuid: text("UUID"), serial: text("SerialNumber") };
            matches.extend(hardware::is_same(&self.hardware, &found).then_some(system));
            if matches.len() > 1 {
                let problem = "has several systems that match the host; add its path to spec.bmc.address";
                return Err(self.fault("BMCInvalid", problem));
            }
        }
        if let Some(system) = matches.pop() {
            return Ok(system);
        }
        let show = |it: &Hardware| {
            let [uuid, serial] = [&it.uuid, &it.serial].map(|text| text.as_deref().unwrap_or("none"));
            format!("UUID {uuid} and serial {serial}")
        };
        let (ours, theirs) = (show(&self.hardware), show(&found));
        let problem = format!(
            "is not shown to be this host's: the host has {ours}, and its system {theirs}; correct spec.bmc.address"
        );
        Err(self.fault(PowerControl::OF_ANOTHER_HOST, problem))
    }

    fn url(&self, link: &str) -> Result<String, Reason> {
        let path = link.strip_prefix(&self.origin).unwrap_or(link);
        let url = path.starts_with('/').then(|| format!("{}{path}", self.origin));
        url.ok_or_else(|| self.fault("BMCInvalid", "gives no link within itself; check that it speaks Redfish"))
    }

    fn get(&self, link: &str) -> Result<Value, Reason> {
        let request = self.agent.get(self.url(link)?).header("Authorization", self.authorization.expose());
        let mut response = self.accepted(request.header("Accept", "application/json").call())?;
        let body = response.body_mut().with_config().limit(LONGEST_ANSWER_BYTES).read_to_vec();
        serde_json::from_slice(&body.map_err(|error| self.unanswered(&error))?)
            .map_err(|_| self.fault("BMCInvalid", "does not answer in JSON; check that it speaks Redfish"))
    }

    fn reset(&self, system: &Value, reset_type: &str) -> Result<(), Reason> {
        let url = self.url(system["Actions"]["#ComputerSystem.Reset"]["target"].as_str().unwrap_or_default())?;
        let request = self.agent.post(url).header("Authorization", self.authorization.expose());
        self.accepted(request.content_type("application/json").send(json!({"ResetType": reset_type}).to_string()))
            .map(drop)
    }

    fn accepted(&self, answer: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>, Reason> {
        let response = answer.map_err(|error| self.unanswered(&error))?;
        match response.status().as_u16() {
            200..300 => Ok(response),
            401 | 403 => {
                Err(self.fault("BMCRefused", "refuses the login; correct the Secret, or the account's rights"))
            }
            _ => {
                Err(self
                    .fault("BMCRefused", format!("answers {}; check spec.bmc.address, and its log", response.status())))
            }
        }
    }

    fn unanswered(&self, error: &ureq::Error) -> Reason {
        match error {
            ureq::Error::Timeout(_) => {
                self.fault("BMCSlow", "does not answer within 10 s; check it, and the network to it")
            }
            _ => self.fault("BMCUnreachable", format!("cannot be asked ({error}); check spec.bmc's address and CA")),
        }
    }

    fn fault(&self, code: &str, problem: impl Display) -> Reason {
        Reason::new(code, format!("the BMC at {} {problem}", self.origin))
    }
}

impl Power for Redfish {
    fn command(&self, command: PowerCommand) -> Result<PowerState, Reason> {
        let system = self.find_system()?;
        let state = match system["PowerState"].as_str() {
            Some("On") => PowerState::On,
            Some("Off") => PowerState::Off,
            _ => PowerState::Changing,
        };
        match (command, state) {
            (PowerCommand::SwitchOff, PowerState::On | PowerState::Changing) => self.reset(&system, "ForceOff")?,
            (PowerCommand::SwitchOn, PowerState::Off) => self.reset(&system, "On")?,
            _ => return Ok(state),
        }
        Ok(PowerState::Changing)
    }
}
