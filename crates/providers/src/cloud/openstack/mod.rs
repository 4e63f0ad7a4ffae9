//! OpenStack, by version 2.1 of Nova's API, which every release serves.

mod lookup;
mod server;
mod session;

use std::collections::BTreeMap;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_api::cloud::{Class, CloudError, CloudMachine, CloudProviderSpec, MachineSize, OpenStack};
use drover_api::deckhouse::instance_class::OpenStackInstanceClassSpec;
use drover_api::repair::PowerState;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use self::lookup::{Image, Link};
use self::server::{Server, machine_id};
use self::session::{Service, Session};
use super::Launch;
use super::http::{Answer, Deadline, escape, form};
use super::keys::Keys;
use super::rules::{self, Driver, Found, Wanted};

/// Nova's own 1,000 can take longer than a request may.
const PAGE_SIZE: &str = "200";
const LONGEST_ENCODED_USER_DATA_BYTES: usize = 65535;

pub(super) struct Nova {
    session: Session,
    settings: OpenStack,
    tags: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Page {
    servers: Vec<Server>,
    #[serde(default)]
    servers_links: Vec<Link>,
}

#[derive(Deserialize)]
struct One<T> {
    server: T,
}

#[derive(Deserialize)]
struct Accepted {
    id: String,
}

impl Nova {
    pub fn new(spec: &CloudProviderSpec, settings: &OpenStack, keys: Keys) -> Result<Self, CloudError> {
        Ok(Self { session: Session::new(spec, settings, keys)?, settings: settings.clone(), tags: spec.tags.clone() })
    }

    fn servers(&self, filter: Option<(&str, &str)>, deadline: Deadline) -> Result<Vec<Found>, CloudError> {
        rules::all_pages(|mark| {
            let query = [("limit", PAGE_SIZE)].into_iter().chain(filter).chain(mark.map(|mark| ("marker", mark)));
            let page: Page =
                self.session.read(Service::Compute, &format!("/servers/detail?{}", form(query)), deadline)?;
            let next = self.session.next_mark(&page.servers_links, page.servers.last().map(|server| &server.id))?;
            Ok((page.servers.into_iter().filter_map(|server| server.found(&self.session.client)).collect(), next))
        })
    }

    /// Posts `action` if there is one.
    fn about(
        &self,
        id: &str,
        method: Method,
        action: Option<&Value>,
        deadline: Deadline,
    ) -> Result<Answer, CloudError> {
        let path = format!("/servers/{}{}", escape(id), if action.is_some() { "/action" } else { "" });
        let answer = self.session.send(method, Service::Compute, &path, action, deadline)?;
        // Nova gives an unknown path the same status and wrapper, but other words.
        let names_it = |body: Value| {
            body["itemNotFound"]["message"].as_str().is_some_and(|words| words.contains(&format!("Instance {id} ")))
        };
        if answer.status == 404 && self.session.client.json(&answer).is_ok_and(names_it) {
            return Err(CloudError::Gone);
        }
        self.session.accept(answer)
    }

    fn image(&self, class: &OpenStackInstanceClassSpec, deadline: Deadline) -> Result<Image, CloudError> {
        let unnamed =
            || CloudError::Invalid("no image is named; set the class's imageName, or the CloudProvider's".into());
        self.session
            .image(class.image_name.as_ref().or(self.settings.image_name.as_ref()).ok_or_else(unnamed)?, deadline)
    }

    fn request(&self, launch: &Launch, deadline: Deadline) -> Result<Value, CloudError> {
        let Class::OpenStack(class) = &launch.class else { return Err(rules::wrong_class(&launch.class)) };
        let user_data = BASE64_STANDARD.encode(launch.user_data.expose());
        if user_data.len() > LONGEST_ENCODED_USER_DATA_BYTES {
            let words = "the user data is longer than the 48 KiB that Nova takes; shorten the FleetConfig's CAs";
            return Err(CloudError::Invalid(words.into()));
        }
        let mut server = json!({
            "name": launch.owner.instance, "availability_zone": launch.zone, "user_data": user_data,
            "metadata": rules::tags(&launch.owner, &[&self.tags, &class.additional_tags])?,
            "flavorRef": self.session.flavor(&class.flavor_name, deadline)?.id,
        });
        let image = self.image(class, deadline)?.id;
        match root_volume_gib(class) {
            None => server["imageRef"] = json!(image),
            Some(size) => {
                server["block_device_mapping_v2"] = json!([{
                    "boot_index": 0, "source_type": "image", "uuid": image, "destination_type": "volume",
                    "volume_size": size, "delete_on_termination": true,
                }]);
            }
        }
        // The first network gets the default route. With none, Nova takes the project's only one.
        let main = class.main_network.as_ref().or(self.settings.main_network.as_ref());
        if main.is_none() && !class.additional_networks.is_empty() {
            return Err(CloudError::Invalid("the class's additionalNetworks need a mainNetwork; set it".into()));
        }
        let names = rules::distinct(main.into_iter().chain(&class.additional_networks));
        let network = |name| self.session.network_id(name, deadline).map(|id| json!({"uuid": id}));
        let networks = names.into_iter().map(network).collect::<Result<Vec<_>, _>>()?;
        let groups = rules::distinct(self.settings.security_groups.iter().chain(&class.additional_security_groups));
        let groups = Vec::from_iter(groups.into_iter().map(|name| json!({"name": name})));
        for (field, list) in [("networks", networks), ("security_groups", groups)] {
            if !list.is_empty() {
                server[field] = list.into();
            }
        }
        if let Some(name) = &self.settings.key_name {
            server["key_name"] = json!(name);
        }
        if self.settings.config_drive {
            server["config_drive"] = json!(true);
        }
        Ok(json!({"server": server}))
    }
}

impl Driver for Nova {
    fn size(&self, class: &Class, deadline: Deadline) -> Result<MachineSize, CloudError> {
        let Class::OpenStack(class) = class else { return Err(rules::wrong_class(class)) };
        let flavor = self.session.flavor(&class.flavor_name, deadline)?;
        let is_arm = match self.image(class, deadline) {
            Ok(image) => image.is_arm(),
            // As in the other clouds, it is the creation that reports a missing image.
            Err(CloudError::Invalid(_)) => false,
            Err(error) => return Err(error),
        };
        Ok(MachineSize {
            cpu_thousandths: flavor.vcpus.saturating_mul(1000),
            memory_bytes: flavor.memory_mib.saturating_mul(1 << 20),
            storage_bytes: root_volume_gib(class).map_or(flavor.disk_gib, u64::from).saturating_mul(1 << 30),
            architecture: if is_arm { "arm64" } else { "amd64" }.into(),
            resources: self.session.gpus(&flavor, deadline)?,
        })
    }

    fn create(&self, launch: &Launch, deadline: Deadline) -> Result<CloudMachine, CloudError> {
        // A creation in doubt cannot be repeated here, so a look-up that fails must not pass for one.
        let unsent = |error| if let CloudError::Unsure(words) = error { CloudError::Throttled(words) } else { error };
        let namesakes = self.servers(Some(("name", &launch.owner.instance)), deadline).map_err(unsent)?;
        if let Some(made) = namesakes.into_iter().find(|found| found.machine.owner.as_ref() == Some(&launch.owner)) {
            return Ok(made.machine);
        }
        let request = self.request(launch, deadline).map_err(unsent)?;
        let answer = self.session.send(Method::POST, Service::Compute, "/servers", Some(&request), deadline)?;
        let accepted: One<Accepted> = self.session.client.json(&self.session.accept(answer)?)?;
        let id = machine_id(accepted.server.id, launch.zone.clone());
        Ok(CloudMachine {
            id,
            owner: Some(launch.owner.clone()),
            power: PowerState::Changing,
            fault: None,
            aliases: [].into(),
        })
    }

    fn search(&self, wanted: Wanted, deadline: Deadline) -> Result<Vec<Found>, CloudError> {
        match wanted {
            // Not anchored: Nova takes it for a pattern or for a substring, depending on Neutron.
            Wanted::Address(IpAddr::V4(address)) => self.servers(Some(("ip", &address.to_string())), deadline),
            // Only administrators can filter by these.
            Wanted::Address(IpAddr::V6(_)) | Wanted::Cluster(_) => self.servers(None, deadline),
        }
    }

    fn get(&self, id: &str, deadline: Deadline) -> Result<CloudMachine, CloudError> {
        let answer = deadline.patiently(|| self.about(id, Method::GET, None, deadline))?;
        let one: One<Server> = self.session.client.json(&answer)?;
        if one.server.id != id {
            return Err(rules::another_machine(id));
        }
        one.server.found(&self.session.client).map(|found| found.machine).ok_or(CloudError::Gone)
    }

    fn delete(&self, id: &str, deadline: Deadline) -> Result<(), CloudError> {
        self.about(id, Method::DELETE, None, deadline).map(drop)
    }

    fn set_power(&self, id: &str, on: bool, deadline: Deadline) -> Result<(), CloudError> {
        let action = if on { json!({"os-start": null}) } else { json!({"os-stop": null}) };
        self.about(id, Method::POST, Some(&action), deadline).map(drop)
    }
}

fn root_volume_gib(class: &OpenStackInstanceClassSpec) -> Option<u32> {
    class.root_disk_size.filter(|size| *size > 0)
}

#[cfg(test)]
mod tests {
    use super::super::scripted::{Scripted, soon};
    use super::*;

    const LOGIN: &str = r#"{"token": {"expires_at": "2999-01-01T00:00:00.000000Z", "catalog": [
        {"type": "compute", "endpoints": [{"interface": "public", "region": "here", "url": "$URL/v2.1"}]}]}}"#;

    fn get(answer: (u16, &str)) -> Result<CloudMachine, CloudError> {
        let server = Scripted::new(&[(201, LOGIN), answer]);
        let settings = OpenStack { auth_url: server.url.clone(), project: Some("p".into()), ..OpenStack::default() };
        let secret = ["username", "password"].map(|key| (key.to_owned(), b"s3cret".to_vec())).into();
        let spec = CloudProviderSpec { region: "here".into(), ..CloudProviderSpec::default() };
        Nova::new(&spec, &settings, Keys(&secret))?.get("s", soon())
    }

    #[test]
    fn only_novas_word_on_that_very_server_means_gone() {
        let missing = |words| json!({"itemNotFound": {"code": 404, "message": words}}).to_string();
        assert_eq!(get((404, &missing("Instance s could not be found."))), Err(CloudError::Gone));
        let (no_path, cell_down) =
            (missing("The resource could not be found."), r#"{"server": {"id": "s", "status": "UNKNOWN"}}"#);
        for answer in [(404, "<html>"), (404, &no_path), (200, cell_down)] {
            assert!(get(answer).is_err_and(|error| error != CloudError::Gone), "{answer:?}");
        }
    }

    #[test]
    fn a_server_is_off_only_when_shut_off_and_idle() {
        let power = |status, task: Option<&str>| {
            let server = json!({"id": "s", "status": status, "metadata": {}, "OS-EXT-STS:task_state": task});
            get((200, &json!({"server": server}).to_string())).unwrap().power
        };
        assert_eq!(
            [power("SHUTOFF", None), power("ACTIVE", Some("image_uploading"))],
            [PowerState::Off, PowerState::On]
        );
        for (status, task) in [("SHUTOFF", Some("powering-on")), ("ACTIVE", Some("deleting")), ("PAUSED", None)] {
            assert_eq!(power(status, task), PowerState::Changing);
        }
    }
}
