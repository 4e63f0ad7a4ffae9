//! What the clouds have said. It is in memory only, so after a restart no machine is taken for gone or for an
//! orphan until they have said it again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use drover_api::cloud::{CloudError, CloudMachine, InstancePhase, MachineId, Owner};
use jiff::Timestamp;
use smol_str::SmolStr;

use super::Snapshot;
use crate::action::{CloudAnswer, CloudTask, CloudWork, Target};
use crate::object::{Kind, Object};

#[derive(Default)]
pub(crate) struct Answers {
    /// By provider.
    pub surveys: BTreeMap<String, Survey>,
    pub calls: BTreeMap<Target, Call>,
    /// By the machine's name.
    pub dealings: BTreeMap<String, Dealings>,
}

/// The last try to list all of the cluster's machines in one cloud.
pub(crate) struct Survey {
    pub asked_at: Timestamp,
    pub at: Timestamp,
    pub inputs: String,
    /// In a row.
    pub failures: u32,
    /// This one or an earlier one with the same inputs has succeeded.
    pub has_listed: bool,
    /// By the name of their Instance.
    pub machines: Result<BTreeMap<String, Vec<CloudMachine>>, CloudError>,
    /// By ID, since when each has been listed with no Instance that wants it.
    pub unwanted_since: BTreeMap<String, Timestamp>,
}

pub(crate) struct Call {
    pub at: Timestamp,
    pub inputs: String,
    pub verb: &'static str,
    /// Of the machine that it named.
    pub id: Option<String>,
    /// In a row, with the same verb and inputs.
    pub tries: u32,
    pub answer: Result<CloudAnswer, CloudError>,
}

#[derive(Default)]
pub(crate) struct Dealings {
    /// When a request to create it last went unanswered.
    pub doubted_at: Option<Timestamp>,
    /// What the cloud has answered to a request to create it, whatever the credentials were then.
    pub made: Option<Box<MachineId>>,
    /// The inputs with which the cloud has shown it. From then on its absence is not the cloud being late.
    pub seen_with: Option<SmolStr>,
}

impl Snapshot {
    pub fn note_cloud(&mut self, task: &CloudTask, answer: Result<CloudAnswer, CloudError>, at: Timestamp) {
        if let CloudWork::Survey { asked_at, .. } = task.work {
            return self.note_survey(task, asked_at, answer, at);
        }
        let (target, verb, inputs) = (task.target(), task.work.verb(), task.inputs.clone());
        if let Target::MachineOf(name) = &target {
            let dealings = self.clouds.dealings.entry(name.clone()).or_default();
            match (&task.work, &answer) {
                (CloudWork::Create(_), Err(CloudError::Unsure(_))) => dealings.doubted_at = Some(at),
                (CloudWork::Create(_), Ok(CloudAnswer::Machine(Some(made)))) => {
                    dealings.made = Some(made.id.clone().into())
                }
                (CloudWork::Create(_), _) | (_, Err(_) | Ok(CloudAnswer::Machine(None))) => {}
                _ => dealings.seen_with = Some((&inputs).into()),
            }
        }
        let earlier = self.clouds.calls.get(&target).filter(|last| last.verb == verb && last.inputs == inputs);
        // Trouble with the API server does not use up a cloud's tries.
        let was_asked = |answer: &Result<_, _>| !matches!(answer, Err(CloudError::NotAsked(_)));
        let earlier = earlier.filter(|last| was_asked(&last.answer) == was_asked(&answer));
        let tries = earlier.map_or(0, |last| last.tries).saturating_add(1);
        let id = match &task.work {
            CloudWork::Get { id, .. } | CloudWork::Delete { id, .. } => Some(id.clone()),
            _ => None,
        };
        self.clouds.calls.insert(target, Call { at, inputs, verb, id, tries, answer });
    }

    fn note_survey(
        &mut self,
        task: &CloudTask,
        asked_at: Timestamp,
        answer: Result<CloudAnswer, CloudError>,
        at: Timestamp,
    ) {
        let earlier = self.clouds.surveys.remove(&task.access.provider).filter(|last| last.inputs == task.inputs);
        let has_listed = answer.is_ok() || earlier.as_ref().is_some_and(|last| last.has_listed);
        let (failures, mut unwanted_since) =
            earlier.map(|last| (last.failures, last.unwanted_since)).unwrap_or_default();
        let machines = answer.map(|answer| {
            let listed = if let CloudAnswer::Machines(listed) = answer { listed } else { Vec::new() };
            let since = |id: &String| unwanted_since.get(id).copied().unwrap_or(at);
            let is_wanted = |owner: &Owner| {
                matches!(self.object(Kind::CloudInstance, &owner.instance), Some(Object::CloudInstance(it)) if it.phase() < InstancePhase::Gone)
            };
            unwanted_since = listed.iter().filter(|it| !it.owner.as_ref().is_some_and(is_wanted)).map(|it| (it.id.id.clone(), since(&it.id.id))).collect();
            let mut by_name = BTreeMap::<String, Vec<CloudMachine>>::new();
            for (name, machine) in listed.into_iter().filter_map(|it| Some((it.owner.clone()?.instance, it))) {
                by_name.entry(name).or_insert_with(|| Vec::with_capacity(1)).push(machine);
            }
            by_name
        });
        for name in machines.iter().flat_map(BTreeMap::keys) {
            // A cloud that was late once must not be taken at that word when a later list has a gap.
            if let Entry::Occupied(last) = self.clouds.calls.entry(Target::MachineOf(name.clone()))
                && last.get().answer == Err(CloudError::Gone)
            {
                last.remove();
            }
            if self.clouds.dealings.get(name).is_none_or(|known| known.seen_with.as_deref() != Some(&task.inputs)) {
                self.clouds.dealings.entry(name.clone()).or_default().seen_with = Some((&task.inputs).into());
            }
        }
        let failures = if machines.is_ok() { 0 } else { failures.saturating_add(1) };
        let survey =
            Survey { asked_at, at, inputs: task.inputs.clone(), failures, has_listed, machines, unwanted_since };
        self.clouds.surveys.insert(task.access.provider.clone(), survey);
        // Orphans have no object whose end would do it.
        let is_listed = |name: &String| {
            self.clouds.surveys.values().any(|it| it.machines.as_ref().map_or(true, |it| it.contains_key(name)))
        };
        let has_object =
            |name: &str| self.object(Kind::CloudInstance, name).or(self.object(Kind::Node, name)).is_some();
        let spent = Vec::from_iter(self.clouds.dealings.keys().filter(|it| !is_listed(it) && !has_object(it)).cloned());
        spent.iter().for_each(|name| self.forget_calls(Kind::CloudInstance, name));
    }

    /// For an object that is gone.
    pub(super) fn forget_calls(&mut self, kind: Kind, name: &str) {
        match kind {
            Kind::Provider => drop(self.clouds.surveys.remove(name)),
            Kind::Class(kind) => drop(self.clouds.calls.remove(&Target::SizeOf(kind, name.into()))),
            // Also while a Node has the name, since that may be on another machine.
            Kind::CloudInstance | Kind::Node if self.object(Kind::CloudInstance, name).is_none() => {
                self.clouds.calls.remove(&Target::MachineOf(name.into()));
                self.clouds.dealings.remove(name);
            }
            _ => {}
        }
    }
}
