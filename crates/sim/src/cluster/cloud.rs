//! One cloud: its machines, and how it answers.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::cloud::{CloudError, CloudMachine, MachineId, MachineSize, Owner};
use drover_api::repair::PowerState;
use drover_planner::action::{CloudAnswer, CloudTask, CloudWork, Creation};
use drover_planner::object::{Kind, Node};
use jiff::{SignedDuration, Timestamp};

use super::agent::UserData;
use super::{Cluster, Server};

pub const SMALL: &str = "small";
pub const LARGE: &str = "large";
pub const ARM: &str = "arm";
/// Its machines boot, and never run their user data.
pub const DUD: &str = "dud";
/// The cloud takes the order, and then gives up building the machine.
pub const DOOMED: &str = "doomed";
const CPUS: [(&str, u64); 5] = [(SMALL, 4), (ARM, 4), (LARGE, 8), (DUD, 4), (DOOMED, 4)];
const BOOT_TIME: SignedDuration = SignedDuration::from_secs(4);
const DELETION_TIME: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub struct Cloud {
    /// By the name of its server.
    pub machines: BTreeMap<String, Vm>,
    /// The name of each machine that it has ever made, and of each that it has deleted when it was asked to.
    pub made: Vec<String>,
    pub deleted: Vec<String>,
    /// Those that ended unasked.
    pub lost: Vec<String>,
    /// The zones and the machine types that have no capacity.
    pub sold_out: BTreeSet<String>,
    pub quota: Option<usize>,
    pub denies: bool,
    /// A page of each list fails.
    pub fails_lists: bool,
    /// Its lists leave these out, and do not say so.
    pub unlisted: BTreeSet<String>,
    /// The credentials are those of an account that has no machines.
    pub is_other_account: bool,
    /// For how long it denies a machine that it has made.
    pub lateness: SignedDuration,
    /// Each request to create makes a machine, whatever its kind promises.
    pub(crate) forgets_requests: bool,
    /// Its promise to make one machine for a name ends with that machine, as a plug-in's may.
    pub forgets_deleted: bool,
    /// A new machine gets the lowest address that is free, and else one that was never used.
    pub reuses_addresses: bool,
}

pub struct Vm {
    pub id: MachineId,
    pub owner: Option<Owner>,
    pub group: String,
    pub type_: String,
    visible_at: Timestamp,
    pub ends_at: Option<Timestamp>,
}

impl Cloud {
    /// Those that are not being deleted.
    pub fn live(&self) -> impl Iterator<Item = (&String, &Vm)> {
        self.machines.iter().filter(|(_, vm)| vm.ends_at.is_none())
    }

    pub fn name_of(&self, id: &str) -> Option<&String> {
        self.machines.iter().find(|(_, vm)| vm.id.id == id).map(|(name, _)| name)
    }
}

impl Cluster {
    pub(crate) fn call_cloud(&mut self, task: &CloudTask) -> Result<CloudAnswer, CloudError> {
        let cloud = &self.cloud;
        if cloud.denies {
            return Err(CloudError::Denied("the credentials are wrong".into()));
        }
        let shown = |name: Option<&String>| self.show(name?);
        match &task.work {
            CloudWork::Survey { .. } if cloud.fails_lists => Err(CloudError::Unsure("a page was lost".into())),
            CloudWork::Survey { cluster, .. } => {
                let all =
                    cloud.machines.keys().filter(|it| !cloud.unlisted.contains(*it)).filter_map(|it| self.show(it));
                let ours = all.filter(|it| it.owner.as_ref().is_some_and(|owner| owner.cluster == *cluster));
                Ok(CloudAnswer::Machines(ours.collect()))
            }
            CloudWork::Size { class, .. } => size(class.machine_type()).map(CloudAnswer::Size),
            CloudWork::Get { id, .. } => {
                shown(cloud.name_of(id)).map(|it| CloudAnswer::Machine(Some(it))).ok_or(CloudError::Gone)
            }
            CloudWork::Find { address, .. } => {
                let is_at = |name: &&String| self.servers[*name].address == address.to_string();
                Ok(CloudAnswer::Machine(shown(cloud.machines.keys().find(is_at))))
            }
            CloudWork::Delete { id, owner } => match shown(cloud.name_of(id)).ok_or(CloudError::Gone)?.owner {
                Some(tagged) if tagged == *owner => Ok(self.delete_machine(id)),
                _ => Err(CloudError::Invalid("the machine is not this cluster's".into())),
            },
            CloudWork::Create(creation) => {
                let creates_once = task.access.spec.kind().creates_once() && !cloud.forgets_requests;
                self.create_machine(creation, creates_once).map(|it| CloudAnswer::Machine(Some(it)))
            }
        }
    }

    pub(super) fn show(&self, name: &str) -> Option<CloudMachine> {
        let vm = self.cloud.machines.get(name).filter(|_| !self.cloud.is_other_account)?;
        (vm.visible_at <= self.store.now).then(|| self.describe_machine(name))
    }

    fn describe_machine(&self, name: &str) -> CloudMachine {
        let vm = &self.cloud.machines[name];
        let power = match (vm.ends_at, self.servers[name].is_on) {
            (Some(_), _) => PowerState::Changing,
            (None, true) => PowerState::On,
            (None, false) => PowerState::Off,
        };
        let fault = (vm.type_ == DOOMED).then(|| CloudError::NoCapacity("no valid host was found".into()));
        CloudMachine {
            id: vm.id.clone(),
            owner: vm.owner.clone(),
            power,
            fault,
            aliases: [format!("{name}.cloud.test")].into(),
        }
    }

    fn create_machine(&mut self, creation: &Creation, creates_once: bool) -> Result<CloudMachine, CloudError> {
        let (cloud, name, type_) = (&self.cloud, &creation.owner.instance, creation.class.machine_type());
        if creates_once && cloud.machines.contains_key(name) {
            return Ok(self.describe_machine(name));
        }
        let cpu_thousandths = size(type_)?.cpu_thousandths;
        if creates_once && cloud.made.contains(name) && !cloud.forgets_deleted {
            return Err(CloudError::Invalid("the request's machine has been deleted".into()));
        } else if cloud.sold_out.contains(type_) || cloud.sold_out.contains(&creation.zone) {
            return Err(CloudError::NoCapacity(format!("{type_} is sold out in {}", creation.zone)));
        } else if cloud.quota.is_some_and(|quota| cloud.machines.len() >= quota) {
            return Err(CloudError::NoCapacity("the quota is used up".into()));
        }
        let user_data = UserData::new(&creation.group, self.store.now + BOOT_TIME);
        self.join_tokens.insert(name.clone(), creation.instance.uid.clone());
        let server = self.add_machine(name, &creation.zone);
        (server.cpu_thousandths, server.user_data) =
            (cpu_thousandths, [SMALL, LARGE].contains(&type_).then_some(user_data));
        self.cloud.machines.entry(name.clone()).and_modify(|vm| {
            (vm.owner, vm.group, vm.type_) = (Some(creation.owner.clone()), creation.group.clone(), type_.into());
        });
        Ok(self.describe_machine(name))
    }

    /// One without tags, as someone else would make it.
    pub fn add_machine(&mut self, name: &str, zone: &str) -> &mut Server {
        let cloud = &mut self.cloud;
        let id = format!("vm-{}", cloud.made.len());
        let first = if cloud.reuses_addresses { 0 } else { cloud.made.len() };
        let mut addresses = (first..).map(|number| format!("10.1.{}.{}", number / 250, 1 + number % 250));
        let address = addresses.find(|it| cloud.machines.keys().all(|other| self.servers[other].address != *it));
        let mut server = Server::new(name, &address.unwrap_or_default());
        server.facts.machine_id = format!("{id}-system");
        let id = MachineId { provider_id: format!("model:///{id}"), id, zone: zone.into() };
        let visible_at = self.store.now + cloud.lateness;
        let vm = Vm { id, owner: None, group: String::new(), type_: SMALL.into(), visible_at, ends_at: None };
        cloud.made.push(name.into());
        cloud.machines.insert(name.into(), vm);
        self.servers.entry(name.into()).insert_entry(server).into_mut()
    }

    fn delete_machine(&mut self, id: &str) -> CloudAnswer {
        if let Some((name, vm)) = self.cloud.machines.iter_mut().find(|(_, vm)| vm.id.id == id && vm.ends_at.is_none())
        {
            vm.ends_at = Some(self.store.now + DELETION_TIME);
            self.cloud.deleted.push(name.clone());
        }
        CloudAnswer::Accepted
    }

    /// As when a spot machine is taken back.
    pub fn lose_machine(&mut self, name: &str) {
        self.cloud.lost.extend(self.cloud.machines.get(name).filter(|vm| vm.ends_at.is_none()).map(|_| name.into()));
        if let Some(server) = self.servers.get_mut(name).filter(|_| self.cloud.machines.remove(name).is_some()) {
            server.destroy();
        }
    }

    /// Returns whether a machine is being deleted.
    pub(super) fn run_cloud(&mut self) -> bool {
        let ended = self.cloud.machines.iter().filter(|(_, vm)| vm.ends_at.is_some_and(|end| end <= self.store.now));
        Vec::from_iter(ended.map(|(name, _)| name.clone())).iter().for_each(|name| self.lose_machine(name));
        // What is left of a server only serves to keep its Node silent.
        let is_named = |name| self.store.get::<Node>(name).is_some() || self.store.has(Kind::Silence, name);
        let spent = self.servers.iter().filter(|(name, server)| server.is_destroyed && !is_named(name));
        Vec::from_iter(spent.map(|(name, _)| name.clone())).iter().for_each(|name| drop(self.servers.remove(name)));
        self.cloud.machines.values().any(|vm| vm.ends_at.is_some())
    }
}

fn size(type_: &str) -> Result<MachineSize, CloudError> {
    let found = CPUS.into_iter().find(|(known, _)| *known == type_);
    let (_, cpus) = found.ok_or_else(|| CloudError::Invalid(format!("there is no image for {type_}")))?;
    let (cpu_thousandths, architecture) = (cpus * 1000, if type_ == ARM { "arm64" } else { "amd64" }.into());
    Ok(MachineSize { cpu_thousandths, memory_bytes: Server::MEMORY_BYTES, architecture, ..MachineSize::default() })
}
