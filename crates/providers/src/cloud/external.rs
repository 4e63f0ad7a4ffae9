//! A plug-in cloud, behind the protocol of `docs/providers.md`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_api::cloud::{Class, CloudError, CloudMachine, CloudProviderSpec, External, MachineId, MachineSize, Owner};
use drover_api::repair::PowerState;
use drover_api::secret::Secret;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::Launch;
use super::http::{Answer, Client, Deadline, escape, form};
use super::keys::Keys;
use super::rules::{self, Driver, Found, Wanted};

pub(super) struct Plugin {
    client: Client,
    url: String,
    authorization: Secret,
    tags: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Page {
    /// Null is refused too: an empty list must be meant.
    machines: Vec<Machine>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Machine {
    id: String,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    zone: Option<String>,
    tags: BTreeMap<String, String>,
    addresses: Option<Vec<IpAddr>>,
    power: String,
    fault: Option<Problem>,
}

#[derive(Deserialize)]
struct Problem {
    code: String,
    message: Option<String>,
    id: Option<String>,
}

impl Plugin {
    pub fn new(spec: &CloudProviderSpec, settings: &External, keys: Keys) -> Result<Self, CloudError> {
        let token = keys.required("token")?;
        Ok(Self {
            authorization: Secret::new(format!("Bearer {}", token.expose())),
            client: Client::new("the plug-in", &settings.url, spec, vec![token])?,
            url: settings.url.trim_end_matches('/').into(),
            tags: spec.tags.clone(),
        })
    }

    /// `id` is the machine that the request is about, and the only one that the answer can declare gone.
    fn ask(
        &self,
        method: Method,
        path: &str,
        id: Option<&str>,
        body: Option<&Value>,
        deadline: Deadline,
    ) -> Result<Answer, CloudError> {
        let headers = [("Authorization", self.authorization.expose()), ("Content-Type", "application/json")];
        let body = body.map(Value::to_string).unwrap_or_default();
        let answer = self.client.send(method, &format!("{}/v1/{path}", self.url), &headers, &body, deadline)?;
        if answer.is_success() {
            return Ok(answer);
        }
        let Ok(problem) = self.client.json::<Problem>(&answer) else {
            return Err(self.client.refusal(answer.status, None));
        };
        if answer.status == 404 && problem.code == "Gone" && id.is_some() && problem.id.as_deref() == id {
            return Err(CloudError::Gone);
        }
        let named = self.error(&problem).filter(|_| (400..500).contains(&answer.status));
        Err(named.unwrap_or_else(|| self.client.refusal(answer.status, problem.message.as_deref())))
    }

    fn error(&self, problem: &Problem) -> Option<CloudError> {
        let words = format!("says: {}", self.client.quote(problem.message.as_ref().unwrap_or(&problem.code)));
        match problem.code.as_str() {
            "NoCapacity" => Some(self.client.no_capacity(words)),
            "Throttled" => Some(self.client.throttled(words)),
            "Denied" => Some(self.client.denied(words)),
            "Invalid" => Some(self.client.invalid(words)),
            _ => None,
        }
    }

    fn found(&self, machine: Machine) -> Result<Found, CloudError> {
        if machine.id.is_empty() {
            return Err(self.client.unreadable("a machine has an empty id"));
        }
        let provider_id = machine.provider_id.filter(|given| !given.is_empty());
        let provider_id = provider_id.unwrap_or_else(|| format!("external://{}", machine.id));
        let unnamed = |fault: &Problem| self.client.invalid(format!("says: {}", self.client.quote(&fault.code)));
        let addresses = machine.addresses.unwrap_or_default();
        Ok(Found {
            machine: CloudMachine {
                id: MachineId { id: machine.id, provider_id, zone: machine.zone.unwrap_or_default() },
                owner: Owner::from_tags(&machine.tags),
                power: match machine.power.as_str() {
                    "On" => PowerState::On,
                    "Off" => PowerState::Off,
                    _ => PowerState::Changing,
                },
                fault: machine.fault.map(|fault| self.error(&fault).unwrap_or_else(|| unnamed(&fault))),
                aliases: addresses.iter().map(ToString::to_string).collect(),
            },
            addresses,
        })
    }
}

impl Driver for Plugin {
    fn size(&self, class: &Class, deadline: Deadline) -> Result<MachineSize, CloudError> {
        let Class::External(class) = class else { return Err(rules::wrong_class(class)) };
        let body = json!({"type": class.type_, "parameters": class.parameters});
        let answer = deadline.patiently(|| self.ask(Method::POST, "size", None, Some(&body), deadline))?;
        let mut size: MachineSize = self.client.json(&answer)?;
        if size.architecture.is_empty() {
            size.architecture = "amd64".into();
        }
        Ok(size)
    }

    fn create(&self, launch: &Launch, deadline: Deadline) -> Result<CloudMachine, CloudError> {
        let Class::External(class) = &launch.class else { return Err(rules::wrong_class(&launch.class)) };
        let name = &launch.owner.instance;
        let body = json!({
            "name": name, "zone": launch.zone, "type": class.type_, "parameters": class.parameters,
            "tags": rules::tags(&launch.owner, &[&self.tags])?,
            "userData": BASE64_STANDARD.encode(launch.user_data.expose()),
        });
        let answer = self.ask(Method::POST, "machines", None, Some(&body), deadline)?;
        let machine = self.found(self.client.json(&answer)?)?.machine;
        if machine.owner.as_ref() != Some(&launch.owner) {
            let problem = format!("returns a machine {name} without the tags that it was given");
            return Err(CloudError::Unsure(self.client.says(problem, "make it keep them, and check whose that is")));
        }
        Ok(machine)
    }

    fn search(&self, wanted: Wanted, deadline: Deadline) -> Result<Vec<Found>, CloudError> {
        let (key, value) = match wanted {
            Wanted::Cluster(cluster) => ("cluster", cluster.to_owned()),
            Wanted::Address(address) => ("address", address.to_string()),
        };
        rules::all_pages(|mark| {
            let query = [(key, value.as_str())].into_iter().chain(mark.map(|mark| ("page", mark)));
            let path = format!("machines?{}", form(query));
            let answer = deadline.patiently(|| self.ask(Method::GET, &path, None, None, deadline))?;
            let page: Page = self.client.json(&answer)?;
            Ok((page.machines.into_iter().map(|machine| self.found(machine)).collect::<Result<_, _>>()?, page.next))
        })
    }

    fn get(&self, id: &str, deadline: Deadline) -> Result<CloudMachine, CloudError> {
        let path = format!("machines/{}", escape(id));
        let answer = deadline.patiently(|| self.ask(Method::GET, &path, Some(id), None, deadline))?;
        Ok(self.found(self.client.json(&answer)?)?.machine)
    }

    fn delete(&self, id: &str, deadline: Deadline) -> Result<(), CloudError> {
        self.ask(Method::DELETE, &format!("machines/{}", escape(id)), Some(id), None, deadline).map(drop)
    }

    fn set_power(&self, id: &str, on: bool, deadline: Deadline) -> Result<(), CloudError> {
        let (path, body) = (format!("machines/{}/power", escape(id)), json!({"power": if on { "On" } else { "Off" }}));
        self.ask(Method::POST, &path, Some(id), Some(&body), deadline).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use drover_api::cloud::ExternalInstanceClassSpec;
    use drover_api::repair::PowerCommand;

    use super::super::scripted::Scripted;
    use super::super::{Cloud, connect};
    use super::*;

    const UNTAGGED: &str = r#"{"id": "m", "tags": {}, "power": "Paused"}"#;

    fn plugin(answers: &[(u16, &str)]) -> (Box<dyn Cloud>, Scripted) {
        let server = Scripted::new(answers);
        let spec = CloudProviderSpec { external: Some(External { url: server.url.clone() }), ..Default::default() };
        (connect(&spec, &BTreeMap::from([("token".into(), b"s3cret".to_vec())])).unwrap(), server)
    }

    #[test]
    fn only_the_plugins_word_on_that_very_machine_means_gone() {
        let gone = r#"{"code": "Gone", "id": "a/b?"}"#;
        let (cloud, server) = plugin(&[(404, gone)]);
        assert_eq!(cloud.get("a/b?"), Err(CloudError::Gone));
        assert!(server.requests()[0].starts_with("GET /v1/machines/a%2Fb%3F "));
        for answer in [(404, "<html>"), (404, r#"{"code": "Gone"}"#), (502, gone), (200, "{}"), (200, UNTAGGED)] {
            assert!(plugin(&[answer]).0.get("a/b?").is_err_and(|error| error != CloudError::Gone), "{answer:?}");
        }
    }

    #[test]
    fn a_list_with_a_failed_or_unreadable_page_is_no_list() {
        let first = (200, r#"{"machines": [], "next": "2"}"#);
        for second in [(500, ""), (200, "{}"), (200, r#"{"machines": [{"id": "m", "power": "On"}]}"#)] {
            assert!(matches!(plugin(&[first, second]).0.list("c"), Err(CloudError::Unsure(_))), "{second:?}");
        }
    }

    #[test]
    fn a_creation_is_in_doubt_after_a_server_error_or_without_its_tags() {
        let class = Class::External(ExternalInstanceClassSpec::default());
        let launch = Launch { owner: Owner::default(), zone: "a".into(), class, user_data: Secret::default() };
        for answer in [(500, r#"{"code": "Invalid", "message": "s3cret"}"#), (408, ""), (200, UNTAGGED)] {
            let outcome = plugin(&[answer]).0.create(&launch);
            assert!(matches!(outcome, Err(CloudError::Unsure(words)) if !words.contains("s3cret")), "{answer:?}");
        }
    }

    #[test]
    fn a_machine_with_a_name_too_long_to_store_is_refused() {
        let get = |bytes| {
            let machine = json!({"id": "m", "tags": {}, "power": "On", "zone": "z".repeat(bytes)});
            plugin(&[(200, &machine.to_string())]).0.get("m")
        };
        assert!(get(512).is_ok());
        assert!(matches!(get(513), Err(CloudError::Unsure(words)) if words.contains("more than 512 bytes")));
    }

    #[test]
    fn a_machine_in_an_unknown_state_is_told_to_stop_and_never_counts_as_off() {
        let (cloud, server) = plugin(&[(200, UNTAGGED), (409, r#"{"code": "Invalid"}"#)]);
        assert_eq!(cloud.switch("m", PowerCommand::SwitchOff), Ok(PowerState::Changing));
        assert!(server.requests()[1].ends_with(r#"{"power":"Off"}"#));
    }
}
