//! What holds in every cloud: time limits, ownership, whole lists.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use drover_api::cloud::{Class, CloudError, CloudMachine, MachineSize, Owner};
use drover_api::repair::{PowerCommand, PowerState};

use super::http::Deadline;
use super::{Cloud, Launch};

/// Room for a login, a few look-ups and one slow request.
const CALL_LIMIT: Duration = Duration::from_secs(60);
/// Nova takes seconds for a page, and 5,000 machines are 25 pages.
const LIST_LIMIT: Duration = Duration::from_secs(180);
/// Ends a list whose pages lead in a circle.
const MOST_PAGES: usize = 1000;
/// In all pages together. Kubernetes is made for 5,000 nodes.
const MOST_LISTED: usize = 100_000;
/// Of a machine's ID, provider ID and zone, which are stored in the cluster.
const LONGEST_NAME_BYTES: usize = 512;

/// One cloud's API, with no judgement of its own.
pub(super) trait Driver: Send + Sync {
    fn size(&self, class: &Class, deadline: Deadline) -> Result<MachineSize, CloudError>;
    fn create(&self, launch: &Launch, deadline: Deadline) -> Result<CloudMachine, CloudError>;
    /// May return more than was asked for, but no machine that is gone.
    fn search(&self, wanted: Wanted, deadline: Deadline) -> Result<Vec<Found>, CloudError>;
    fn get(&self, id: &str, deadline: Deadline) -> Result<CloudMachine, CloudError>;
    /// A machine that is gone because the cloud could not build it, for as long as the cloud remembers why.
    fn wreck(&self, _id: &str, _deadline: Deadline) -> Option<CloudMachine> {
        None
    }
    fn delete(&self, id: &str, deadline: Deadline) -> Result<(), CloudError>;
    fn set_power(&self, id: &str, on: bool, deadline: Deadline) -> Result<(), CloudError>;
}

#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    Cluster(&'a str),
    Address(IpAddr),
}

pub(super) struct Found {
    pub machine: CloudMachine,
    /// The private ones.
    pub addresses: Vec<IpAddr>,
}

pub(super) struct Ruled<D>(pub D);

impl<D: Driver> Ruled<D> {
    fn search(&self, wanted: Wanted, limit: Duration) -> Result<Vec<CloudMachine>, CloudError> {
        let matches = |found: &Found| match wanted {
            Wanted::Cluster(cluster) => found.machine.owner.as_ref().is_some_and(|owner| owner.cluster == cluster),
            Wanted::Address(address) => found.addresses.contains(&address),
        };
        let found = self.0.search(wanted, Deadline::after(limit))?.into_iter().filter(matches);
        // Pages shift while machines come and go, so one can be seen twice.
        let by_id: BTreeMap<_, _> = found.map(|found| (found.machine.id.id.clone(), found.machine)).collect();
        by_id.into_values().map(storable).collect()
    }

    fn read(&self, id: &str, deadline: Deadline) -> Result<CloudMachine, CloudError> {
        // In a URL, these would name the collection or its parent.
        if matches!(id, "" | "." | "..") {
            return Err(CloudError::Invalid(format!("{id:?} is no machine's ID; correct the Instance or the Node")));
        }
        let machine = self.0.get(id, deadline)?;
        if machine.id.id != id {
            return Err(another_machine(id));
        }
        storable(machine)
    }
}

/// Such an answer is no evidence about `id`, even if that other machine is gone.
pub(super) fn another_machine(id: &str) -> CloudError {
    CloudError::Unsure(format!("asked for machine {id}, the cloud described another; check its URL"))
}

fn storable(machine: CloudMachine) -> Result<CloudMachine, CloudError> {
    let id = &machine.id;
    if [&id.id, &id.provider_id, &id.zone].iter().any(|name| name.len() > LONGEST_NAME_BYTES) {
        let problem = format!("a machine whose ID, provider ID or zone has more than {LONGEST_NAME_BYTES} bytes");
        return Err(CloudError::Unsure(format!("the cloud describes {problem}; have it give shorter ones")));
    }
    Ok(machine)
}

impl<D: Driver> Cloud for Ruled<D> {
    fn size(&self, class: &Class) -> Result<MachineSize, CloudError> {
        let size = self.0.size(class, Deadline::after(CALL_LIMIT))?;
        if size.cpu_thousandths == 0 || size.memory_bytes == 0 {
            let name = class.machine_type();
            return Err(CloudError::Invalid(format!(
                "the cloud gives {name} no CPU or memory; set the class's capacity"
            )));
        }
        Ok(size)
    }

    fn create(&self, launch: &Launch) -> Result<CloudMachine, CloudError> {
        storable(self.0.create(launch, Deadline::after(CALL_LIMIT))?)
    }

    fn list(&self, cluster: &str) -> Result<Vec<CloudMachine>, CloudError> {
        self.search(Wanted::Cluster(cluster), LIST_LIMIT)
    }

    fn get(&self, id: &str) -> Result<CloudMachine, CloudError> {
        let deadline = Deadline::after(CALL_LIMIT);
        match self.read(id, deadline) {
            Err(CloudError::Gone) => self.0.wreck(id, deadline).map_or(Err(CloudError::Gone), storable),
            other => other,
        }
    }

    fn find(&self, address: IpAddr) -> Result<Option<CloudMachine>, CloudError> {
        let mut machines = self.search(Wanted::Address(address), CALL_LIMIT)?;
        Ok(machines.pop().filter(|_| machines.is_empty()))
    }

    fn delete(&self, id: &str, owner: &Owner) -> Result<(), CloudError> {
        let deadline = Deadline::after(CALL_LIMIT);
        if self.read(id, deadline)?.owner.as_ref() != Some(owner) {
            return Err(CloudError::Invalid(format!(
                "the tags of machine {id} do not name Instance {} of this cluster as its only owner, so drover leaves \
                 it; restore the tags, or delete the machine yourself",
                owner.instance
            )));
        }
        self.0.delete(id, deadline)
    }

    fn switch(&self, id: &str, command: PowerCommand) -> Result<PowerState, CloudError> {
        let deadline = Deadline::after(CALL_LIMIT);
        let state = self.read(id, deadline)?.power;
        match (command, state) {
            (PowerCommand::SwitchOn, PowerState::Off) => self.0.set_power(id, true, deadline)?,
            (PowerCommand::SwitchOff, PowerState::On) => self.0.set_power(id, false, deadline)?,
            (PowerCommand::SwitchOff, PowerState::Changing) => match self.0.set_power(id, false, deadline) {
                // Worth trying, as it may be stuck, but a cloud refuses orders for a machine that is busy.
                Ok(()) | Err(CloudError::Invalid(_)) => {}
                Err(error) => return Err(error),
            },
            _ => return Ok(state),
        }
        Ok(PowerState::Changing)
    }
}

/// The tags of a new machine: the users', of which later ones win, and over them the owner's.
pub(super) fn tags(owner: &Owner, users: &[&BTreeMap<String, String>]) -> Result<BTreeMap<String, String>, CloudError> {
    let own = owner.tags();
    // Nova's database takes keys that differ in case for one.
    let is_free = |key: &str| own.keys().all(|taken| !taken.eq_ignore_ascii_case(key));
    let others = users.iter().copied().flatten().filter(|(key, _)| is_free(key));
    let all = others.chain(&own).map(|(key, value)| (key.clone(), value.clone())).collect();
    if Owner::from_tags(&all).is_none() {
        let words = "a tag would mark the machine as Karpenter's, EKS's or an auto-scaling group's, and drover could \
                     never delete it; remove that tag from the class or the CloudProvider";
        return Err(CloudError::Invalid(words.into()));
    }
    Ok(all)
}

/// `page` is given the mark that the one before returned, until there is none.
pub(super) fn all_pages<T>(
    mut page: impl FnMut(Option<&str>) -> Result<(Vec<T>, Option<String>), CloudError>,
) -> Result<Vec<T>, CloudError> {
    let (mut all, mut mark) = (Vec::new(), None);
    for _ in 0..MOST_PAGES {
        let (items, next) = page(mark.as_deref())?;
        if all.len() + items.len() > MOST_LISTED {
            let problem = format!("the cloud's list has more than {MOST_LISTED} entries");
            return Err(CloudError::Unsure(format!("{problem}; give the cluster an account or project of its own")));
        }
        all.extend(items);
        match next.filter(|next| !next.is_empty()) {
            None => return Ok(all),
            next if next == mark => break,
            next => mark = next,
        }
    }
    Err(CloudError::Unsure(
        "the pages of the cloud's list do not end; check its paging, and any proxy before it".into(),
    ))
}

/// Each name once, in the order given.
pub(super) fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    names.map(String::as_str).filter(|name| seen.insert(*name)).collect()
}

/// The extended resources of a machine with these numbers of GPUs.
pub(super) fn gpus(counts: impl Iterator<Item = u64>) -> BTreeMap<String, u64> {
    let total = counts.fold(0, u64::saturating_add);
    BTreeMap::from_iter((total > 0).then(|| ("nvidia.com/gpu".into(), total)))
}

pub(super) fn wrong_class(class: &Class) -> CloudError {
    let kind = class.kind().class_kind();
    CloudError::Invalid(format!("an {kind} is for another kind of cloud; correct the group's classReference"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_tags_can_neither_replace_the_owner_nor_give_the_machine_away() {
        let owner = Owner { cluster: "c".into(), instance: "i".into(), serial: 1 };
        let map = |pairs: &[(&str, &str)]| pairs.iter().map(|pair| (pair.0.into(), pair.1.into())).collect();
        let provider: BTreeMap<String, String> = map(&[("team", "a"), ("drover-cluster", "x"), ("Drover-Serial", "9")]);
        let mut expected = owner.tags();
        expected.insert("team".into(), "b".into());
        assert_eq!(tags(&owner, &[&provider, &map(&[("team", "b")])]), Ok(expected));
        assert!(matches!(tags(&owner, &[&map(&[("karpenter.sh/nodepool", "x")])]), Err(CloudError::Invalid(_))));
    }

    #[test]
    fn a_list_that_is_too_long_is_no_list() {
        let list = |last: usize| {
            all_pages(|mark| Ok((vec![(); mark.map_or(60_000, |_| last)], mark.xor(Some("a")).map(Into::into))))
        };
        assert_eq!(list(40_000).unwrap().len(), MOST_LISTED);
        assert!(matches!(list(40_001), Err(CloudError::Unsure(words)) if words.contains("more than 100000")));
    }

    #[test]
    fn pages_that_lead_in_a_circle_are_no_list() {
        let circle = all_pages(|mark| Ok((vec![1], Some(if mark == Some("a") { "b" } else { "a" }.into()))));
        assert!(matches!(circle, Err(CloudError::Unsure(_))));
    }
}
