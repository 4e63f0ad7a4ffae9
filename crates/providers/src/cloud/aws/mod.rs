//! Amazon EC2.

mod chain;
mod environment;
mod launch;
mod query;
mod signature;
mod xml;

use std::collections::BTreeMap;
use std::net::IpAddr;

use drover_api::cloud::{Aws, Class, CloudError, CloudMachine, CloudProviderSpec, MachineId, MachineSize, Owner};
use drover_api::deckhouse::instance_class::AwsInstanceClassSpec;
use drover_api::repair::PowerState;

pub(super) use self::environment::Environment;
use self::launch::{Image, run_parameters};
use self::query::{Parameters, Query, parameters};
use self::xml::Element;
use super::Launch;
use super::http::Deadline;
use super::keys::Keys;
use super::rules::{self, Driver, Found, Wanted};

const PAGE_SIZE: &str = "500";
const IPV6_ADDRESSES: &str = "networkInterfaceSet/item/ipv6AddressesSet/item/ipv6Address";
const ALIASES: [&str; 6] = [
    "privateIpAddress",
    "privateDnsName",
    "ipAddress",
    "dnsName",
    "networkInterfaceSet/item/privateIpAddressesSet/item/privateIpAddress",
    IPV6_ADDRESSES,
];

pub(super) struct Ec2 {
    query: Query,
    settings: Aws,
    tags: BTreeMap<String, String>,
}

impl Ec2 {
    pub fn new(spec: &CloudProviderSpec, aws: &Aws, keys: Keys, environment: &Environment) -> Result<Self, CloudError> {
        Ok(Self { query: Query::new(spec, aws, keys, environment)?, settings: aws.clone(), tags: spec.tags.clone() })
    }

    fn image<'a>(&'a self, class: &'a AwsInstanceClassSpec, deadline: Deadline) -> Result<Image<'a>, CloudError> {
        let unnamed = || CloudError::Invalid("no image is named; set the class's ami, or the CloudProvider's".into());
        let id = class.ami.as_deref().or(self.settings.ami.as_deref()).ok_or_else(unnamed)?;
        let images = self.query.read("DescribeImages", &parameters(&[("ImageId.1", id)]), deadline)?;
        match images.text("imagesSet/item/rootDeviceName") {
            Some(name) => Ok(Image { id, root_device: name.into() }),
            None => Err(self.query.client.invalid(format!("has no image {id} with a root disk"))),
        }
    }

    /// One entry for each instance, which is `None` if it is terminated.
    fn describe(&self, wanted: &Parameters, deadline: Deadline) -> Result<Vec<Option<Found>>, CloudError> {
        self.read_each(wanted, deadline, Self::found)
    }

    fn read_each<T>(
        &self,
        wanted: &Parameters,
        deadline: Deadline,
        read: fn(&Self, &Element) -> Result<T, CloudError>,
    ) -> Result<Vec<T>, CloudError> {
        rules::all_pages(|mark| {
            let mut asked = wanted.clone();
            asked.extend(mark.map(|mark| ("NextToken".into(), mark.into())));
            let page = self.query.read("DescribeInstances", &asked, deadline)?;
            if page.all("reservationSet").is_empty() {
                return Err(self.query.client.unreadable("it has no reservationSet"));
            }
            let instances = page.all("reservationSet/item/instancesSet/item").into_iter().map(|it| read(self, it));
            Ok((instances.collect::<Result<_, _>>()?, page.text("nextToken").map(Into::into)))
        })
    }

    fn found(&self, instance: &Element) -> Result<Option<Found>, CloudError> {
        Ok(Some(self.read(instance)?).filter(|_| instance.text("instanceState/name") != Some("terminated")))
    }

    fn read(&self, instance: &Element) -> Result<Found, CloudError> {
        let Some((id, state)) = instance.text("instanceId").zip(instance.text("instanceState/name")) else {
            return Err(self.query.client.unreadable("an instance has no ID or no state"));
        };
        let power = match state {
            "running" => PowerState::On,
            "stopped" => PowerState::Off,
            _ => PowerState::Changing,
        };
        let zone = instance.text("placement/availabilityZone").unwrap_or_default();
        let tag = |tag: &Element| Some((tag.text("key")?.into(), tag.text("value").unwrap_or_default().into()));
        let machine = CloudMachine {
            id: MachineId { id: id.into(), provider_id: format!("aws:///{zone}/{id}"), zone: zone.into() },
            owner: Owner::from_tags(&instance.all("tagSet/item").into_iter().filter_map(tag).collect()),
            power,
            fault: self.fault(instance).filter(|_| matches!(state, "shutting-down" | "terminated")),
            aliases: ALIASES
                .iter()
                .flat_map(|path| instance.texts(path))
                .filter(|it| !it.is_empty())
                .map(String::from)
                .collect(),
        };
        let ipv6 = instance.texts(IPV6_ADDRESSES);
        let addresses = instance.texts("privateIpAddress").chain(ipv6).filter_map(|text| text.parse().ok()).collect();
        Ok(Found { machine, addresses })
    }

    /// Why EC2 itself ends an instance that it has just accepted.
    fn fault(&self, instance: &Element) -> Option<CloudError> {
        let (client, code) = (&self.query.client, instance.text("stateReason/code")?);
        let words = client.quote(instance.text("stateReason/message").unwrap_or(code));
        let problem = format!("could not start the machine: {words}");
        match code {
            "Server.InsufficientInstanceCapacity" | "Client.VolumeLimitExceeded" => Some(client.no_capacity(problem)),
            "Client.InternalError" | "Client.InvalidSnapshot.NotFound" => Some(client.invalid(problem)),
            code => code.starts_with("Client.InvalidKMSKey").then(|| client.invalid(problem)),
        }
    }

    /// The machine that an earlier request with the same token made.
    fn made_before(&self, owner: &Owner, deadline: Deadline) -> Result<CloudMachine, CloudError> {
        let [cluster, instance] = [Owner::CLUSTER_TAG, Owner::INSTANCE_TAG].map(|tag| format!("tag:{tag}"));
        let all = self.describe(&filters(&[(&cluster, &owner.cluster), (&instance, &owner.instance)]), deadline)?;
        if !all.is_empty() && all.iter().all(Option::is_none) {
            return Err(CloudError::Gone);
        }
        let mut machines = all.into_iter().flatten().map(|found| found.machine);
        machines.find(|machine| machine.owner.as_ref() == Some(owner)).ok_or_else(|| {
            let problem = format!("has made a machine for {}, and does not show it yet", owner.instance);
            CloudError::Unsure(self.query.client.says(problem, "if this lasts, check that machine's tags"))
        })
    }

    fn order(&self, action: &str, id: &str, more: &[(&str, &str)], deadline: Deadline) -> Result<(), CloudError> {
        let all = parameters(&[&[("InstanceId.1", id)], more].concat());
        self.query.call(action, &all, deadline).map(drop).map_err(|refusal| refusal.error)
    }
}

impl Driver for Ec2 {
    fn size(&self, class: &Class, deadline: Deadline) -> Result<MachineSize, CloudError> {
        let Class::Aws(class) = class else { return Err(rules::wrong_class(class)) };
        let asked = parameters(&[("InstanceType.1", &class.instance_type)]);
        let answer = self.query.read("DescribeInstanceTypes", &asked, deadline)?;
        let Some(kind) = answer.all("instanceTypeSet/item").pop() else {
            return Err(self.query.client.invalid(format!("has no instance type {}", class.instance_type)));
        };
        let is_nvidia = |gpu: &&Element| gpu.text("manufacturer") == Some("NVIDIA");
        // A share of a GPU has the count 0, and is one device to the driver.
        let counts = kind.all("gpuInfo/gpus/item").into_iter().filter(is_nvidia).map(|gpu| gpu.number("count"));
        let is_arm = kind.texts("processorInfo/supportedArchitectures/item").any(|name| name.starts_with("arm64"));
        Ok(MachineSize {
            cpu_thousandths: kind.number("vCpuInfo/defaultVCpus").unwrap_or(0).saturating_mul(1000),
            memory_bytes: kind.number("memoryInfo/sizeInMiB").unwrap_or(0).saturating_mul(1 << 20),
            storage_bytes: u64::from(class.disk_size_gb) << 30,
            architecture: if is_arm { "arm64" } else { "amd64" }.into(),
            resources: rules::gpus(counts.map(|count| count.unwrap_or(0).max(1))),
        })
    }

    fn create(&self, launch: &Launch, deadline: Deadline) -> Result<CloudMachine, CloudError> {
        let Class::Aws(class) = &launch.class else { return Err(rules::wrong_class(&launch.class)) };
        let asked = run_parameters(launch, class, &self.image(class, deadline)?, &self.settings, &self.tags)?;
        let answer = match self.query.call("RunInstances", &asked, deadline) {
            Ok(answer) => answer,
            Err(refusal) if refusal.code == "IdempotentInstanceTerminated" => return Err(CloudError::Gone),
            Err(refusal) if refusal.code == "IdempotentParameterMismatch" => {
                // A machine exists, so no failure from here on may say that nothing was made.
                return self.made_before(&launch.owner, deadline).map_err(|error| match error {
                    CloudError::Gone => error,
                    other => CloudError::Unsure(other.reason().message),
                });
            }
            Err(refusal) => return Err(refusal.error),
        };
        let instance = answer.all("instancesSet/item").pop();
        let found = self.found(instance.ok_or_else(|| self.query.client.unreadable("it names no instance"))?)?;
        // The answer can come before the tags show.
        Ok(CloudMachine { owner: Some(launch.owner.clone()), ..found.ok_or(CloudError::Gone)?.machine })
    }

    fn search(&self, wanted: Wanted, deadline: Deadline) -> Result<Vec<Found>, CloudError> {
        let (name, value) = match wanted {
            Wanted::Cluster(cluster) => (format!("tag:{}", Owner::CLUSTER_TAG), cluster.to_owned()),
            Wanted::Address(IpAddr::V4(address)) => ("private-ip-address".into(), address.to_string()),
            Wanted::Address(address) => ("network-interface.ipv6-addresses.ipv6-address".into(), address.to_string()),
        };
        Ok(self.describe(&filters(&[(&name, &value)]), deadline)?.into_iter().flatten().collect())
    }

    fn get(&self, id: &str, deadline: Deadline) -> Result<CloudMachine, CloudError> {
        let named = |ec2: &Self, instance: &Element| Ok((ec2.read(instance)?.machine.id.id, ec2.found(instance)?));
        match self.read_each(&parameters(&[("InstanceId.1", id)]), deadline, named)?.pop() {
            Some((other, _)) if other != id => Err(rules::another_machine(id)),
            last => last.and_then(|(_, found)| found).map(|found| found.machine).ok_or(CloudError::Gone),
        }
    }

    fn wreck(&self, id: &str, deadline: Deadline) -> Option<CloudMachine> {
        let found = self.read_each(&parameters(&[("InstanceId.1", id)]), deadline, Self::read).ok()?.pop()?;
        Some(found.machine).filter(|machine| machine.id.id == id && machine.fault.is_some())
    }

    fn delete(&self, id: &str, deadline: Deadline) -> Result<(), CloudError> {
        self.order("TerminateInstances", id, &[], deadline)
    }

    fn set_power(&self, id: &str, on: bool, deadline: Deadline) -> Result<(), CloudError> {
        match on {
            true => self.order("StartInstances", id, &[], deadline),
            false => self.order("StopInstances", id, &[("Force", "true"), ("SkipOsShutdown", "true")], deadline),
        }
    }
}

fn filters(wanted: &[(&str, &str)]) -> Parameters {
    let mut all = parameters(&[("MaxResults", PAGE_SIZE)]);
    for (number, &(name, value)) in (1..).zip(wanted) {
        all.push((format!("Filter.{number}.Name"), name.into()));
        all.push((format!("Filter.{number}.Value.1"), value.into()));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::super::Cloud;
    use super::super::rules::Ruled;
    use super::super::scripted::{Scripted, soon};
    use super::*;

    fn client(server: &Scripted) -> Ec2 {
        let aws = Aws { endpoint: Some(server.url.clone()), ..Aws::default() };
        let secret = ["accessKeyID", "secretAccessKey"].map(|key| (key.to_owned(), b"s3cret".to_vec())).into();
        Ec2::new(&CloudProviderSpec::default(), &aws, Keys(&secret), &Environment([].into())).unwrap()
    }

    fn get(answer: (u16, &str)) -> Result<CloudMachine, CloudError> {
        client(&Scripted::new(&[answer])).get("i-1", soon())
    }

    fn described(state: &str, more: &str) -> String {
        format!(
            "<DescribeInstancesResponse><reservationSet><item><instancesSet><item><instanceId>i-1</instanceId>\
             <instanceState><name>{state}</name></instanceState>{more}</item></instancesSet></item></reservationSet>\
             </DescribeInstancesResponse>"
        )
    }

    #[test]
    fn an_answer_that_is_not_ec2s_never_means_gone() {
        let cut = "<DescribeInstancesResponse><reservationSet>";
        let other = "<Other><reservationSet/></Other>";
        let another = described("terminated", "").replace("i-1", "i-2");
        assert!(matches!(get((200, &another)), Err(CloudError::Unsure(words)) if words.contains("described another")));
        for answer in [(404, "<html/>"), (200, other), (200, "<DescribeInstancesResponse/>"), (200, cut), (503, "")] {
            assert!(get(answer).is_err_and(|error| error != CloudError::Gone), "{answer:?}");
        }
    }

    #[test]
    fn a_machine_that_ec2_could_not_start_says_why() {
        let ending = |state, code| {
            let document = described(state, &format!("<stateReason><code>{code}</code></stateReason>"));
            Ruled(client(&Scripted::new(&[(200, document.as_str()); 2]))).get("i-1").map(|machine| machine.fault)
        };
        for state in ["shutting-down", "terminated"] {
            assert!(matches!(ending(state, "Client.VolumeLimitExceeded"), Ok(Some(CloudError::NoCapacity(_)))));
        }
        assert_eq!(ending("shutting-down", "Client.UserInitiatedShutdown"), Ok(None));
        assert_eq!(ending("terminated", "Client.UserInitiatedShutdown"), Err(CloudError::Gone));
    }

    #[test]
    fn a_machine_has_its_public_address_and_its_names() {
        let more = "<privateDnsName>ip.internal</privateDnsName><dnsName/><ipAddress>192.0.2.1</ipAddress>";
        assert_eq!(get((200, &described("running", more))).unwrap().aliases, ["ip.internal", "192.0.2.1"]);
    }
}
