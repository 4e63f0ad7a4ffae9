//! Asking one cloud, at what pace, and when its word that a machine is gone is believed.

use drover_api::cloud::{CloudError, CloudKind, CloudMachine, CloudProvider, Instance, InstancePhase, Owner};
use drover_api::hash::short_id;
use jiff::SignedDuration;

use crate::action::{Action, CloudAccess, CloudTask, CloudWork, Effect, Target};
use crate::attempts::backoff;
use crate::index::Index;
use crate::object::{Kind, Namespace, Node, Silence, UserSecret, created, name};
use crate::snapshot::{Call, GroupTerms, Survey};
use crate::view::View;
use crate::why::{CloudWhy, Why};

/// How long a cloud may deny a machine that it has made.
pub(super) const CONSISTENCY: SignedDuration = SignedDuration::from_mins(3);
pub(super) const WHILE_BUSY: SignedDuration = SignedDuration::from_secs(2);
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(1);
/// A long list is asked for less often, since clouds throttle by its size.
const PAUSE_PER_MACHINE: SignedDuration = SignedDuration::from_millis(10);

#[derive(Clone)]
pub struct Link<'a> {
    pub name: &'a str,
    pub provider: &'a CloudProvider,
    pub cluster: &'a str,
    pub digest: String,
}

impl<'a> Link<'a> {
    pub fn to(view: &View<'a>, provider: &str) -> Result<Self, Why> {
        let found = view.get::<CloudProvider>(Kind::Provider, provider);
        let provider = found.ok_or_else(|| CloudWhy::ProviderMissing { name: provider.into() })?;
        let cluster = &view.get::<Namespace>(Kind::Namespace, Namespace::SYSTEM).ok_or(CloudWhy::ClusterUnknown)?.uid;
        let secret =
            provider.spec.secret_ref.as_ref().and_then(|it| view.get::<UserSecret>(Kind::UserSecret, &it.name));
        let (metadata, login) = (&provider.metadata, secret.map_or("", |secret| &secret.id.version));
        let (uid, generation) = (metadata.uid.as_deref().unwrap_or_default(), metadata.generation.unwrap_or_default());
        Ok(Self { name: name(metadata), provider, cluster, digest: short_id(&[uid, &generation.to_string(), login]) })
    }

    /// The provider that the group names, or else the only one, of that kind if one is given.
    pub fn of_group(view: &View<'a>, terms: GroupTerms<'_>, kind: Option<CloudKind>) -> Result<Self, Why> {
        let suits = |provider: &&CloudProvider| provider.is_meant(None, kind);
        let kind = kind.map_or("it", CloudKind::class_kind);
        if let Some(named) = terms.provider {
            let link = Some(Self::to(view, named.trim())?).filter(|link| suits(&link.provider));
            return link.ok_or_else(|| CloudWhy::ProviderOfOtherKind { name: named.into(), kind }.into());
        }
        match Vec::from_iter(view.all::<CloudProvider>(Kind::Provider).filter(suits).map(|it| name(&it.metadata)))[..] {
            [] => Err(CloudWhy::NoProvider { kind }.into()),
            [only] => Self::to(view, only),
            ref names => Err(CloudWhy::ProviderAmbiguous { names: names.iter().copied().collect() }.into()),
        }
    }

    pub fn access(&self) -> CloudAccess {
        CloudAccess { provider: self.name.into(), spec: self.provider.spec.clone(), digest: self.digest.clone() }
    }

    pub(super) fn owner(&self, instance: &Instance) -> Owner {
        Owner { cluster: self.cluster.into(), instance: name(&instance.metadata).into(), serial: instance.spec.serial }
    }

    pub(super) fn request(&self, inputs: &str, work: CloudWork) -> Action {
        Action::new(Effect::Cloud(Box::new(CloudTask { access: self.access(), inputs: inputs.into(), work })))
    }

    pub(super) fn survey(&self, view: &View<'a>) -> Option<&'a Survey> {
        view.survey(self.name).filter(|survey| survey.inputs == self.digest)
    }

    /// What the last survey has under an Instance's name. `None` if it failed.
    pub(super) fn listed(&self, view: &View<'a>, instance: &str) -> Option<&'a [CloudMachine]> {
        Some(self.survey(view)?.machines.as_ref().ok()?.get(instance).map_or(&[], Vec::as_slice))
    }

    /// The Instance's machine in the last survey, which may have another under its name from a late request.
    pub fn entry(&self, view: &View<'a>, instance: &Instance) -> Option<&'a CloudMachine> {
        let is_own = |listed: &&CloudMachine| instance.machine().is_none_or(|own| own.id == listed.id.id);
        self.listed(view, name(&instance.metadata))?.iter().find(is_own)
    }

    /// Whether the last survey succeeded and lacks the machine.
    pub(super) fn lacks(&self, view: &View<'a>, instance: &Instance) -> bool {
        self.listed(view, name(&instance.metadata)).is_some() && self.entry(view, instance).is_none()
    }

    /// `None` while the last one is younger than `every`.
    pub(super) fn resurvey(&self, view: &View<'a>, every: SignedDuration) -> Option<Action> {
        let pause = |last: &Survey| match &last.machines {
            Ok(machines) => every + PAUSE_PER_MACHINE * machines.len().try_into().unwrap_or(0),
            Err(_) => backoff(last.failures, WHILE_BUSY, LONGEST_RETRY),
        };
        let is_due = self.survey(view).is_none_or(|last| view.has_passed(pause(last), last.at));
        let survey = || CloudWork::Survey { cluster: self.cluster.into(), asked_at: view.stamp() };
        is_due.then(|| self.request(&self.digest, survey()))
    }

    /// The last call on a machine, if it was of this kind.
    pub(super) fn last(&self, view: &View<'a>, machine: &str, verb: &str) -> Option<&'a Call> {
        view.call(&Target::MachineOf(machine.into())).filter(|call| call.inputs == self.digest && call.verb == verb)
    }

    /// `None` until `every` has passed since the same call was answered, or a growing time since it failed.
    pub(super) fn ask(&self, view: &View<'a>, machine: &str, every: SignedDuration, work: CloudWork) -> Option<Action> {
        is_due(view, self.last(view, machine, work.verb()), every).then(|| self.request(&self.digest, work))
    }

    /// An empty list while nodes run is another account's.
    pub(super) fn is_credible(&self, view: &View<'a>) -> bool {
        let is_witness = |instance: &Instance| {
            let node = name(&instance.metadata);
            view.node(node).is_some_and(Node::is_ready)
                && view.get::<Silence>(Kind::Silence, node).is_none()
                && view.has_passed(CONSISTENCY, created(&instance.metadata))
                && instance.phase() < InstancePhase::Gone
                && !self.has_shown(view, node)
        };
        self.survey(view).and_then(|survey| survey.machines.as_ref().ok()).is_some_and(|machines| {
            !machines.is_empty() || !view.find::<Instance>(Index::MachinesByProvider, self.name).any(is_witness)
        })
    }

    pub(super) fn has_shown(&self, view: &View<'a>, machine: &str) -> bool {
        let stored = view.machine(machine).and_then(|instance| instance.status.as_ref()?.seen_with.as_deref());
        [stored, view.dealings(machine).and_then(|known| known.seen_with.as_deref())]
            .contains(&Some(self.digest.as_str()))
    }

    /// Whether a call of this kind and the list agree that the machine is gone, and the cloud is not merely late.
    pub(super) fn confirms_gone(&self, view: &View<'a>, instance: &Instance, verb: &str) -> bool {
        let machine = name(&instance.metadata);
        self.lacks(view, instance)
            && self.last(view, machine, verb).is_some_and(|call| {
                // No list has someone else's machines, so nothing else would give another account away.
                let is_settled =
                    || !instance.spec.foreign && call.at.duration_since(instance.phase_began()) >= CONSISTENCY;
                call.answer == Err(CloudError::Gone)
                    && call.id.as_ref() == instance.machine().map(|machine| &machine.id)
                    && (self.has_shown(view, machine) || (is_settled() && self.is_credible(view)))
            })
    }

    /// Why the last call of this kind on the machine, or else the last survey, failed.
    pub(super) fn fault(&self, view: &View<'a>, machine: &str, verb: &str) -> Option<Why> {
        let of_call = self.last(view, machine, verb).and_then(|call| call.answer.as_ref().err());
        let of_survey = || self.survey(view).and_then(lasting_failure);
        of_call.filter(|error| **error != CloudError::Gone).or_else(of_survey).map(|it| Why::Reported(it.reason()))
    }
}

pub(super) fn is_due(view: &View<'_>, last: Option<&Call>, every: SignedDuration) -> bool {
    last.is_none_or(|last| {
        let pause = if last.answer.is_ok() { every } else { backoff(last.tries, FIRST_RETRY, LONGEST_RETRY) };
        view.has_passed(pause, last.at)
    })
}

/// Whether it is worth telling, as opposed to trying again first.
pub(super) fn is_lasting(error: &CloudError, tries: u32) -> bool {
    tries >= 3 || !matches!(error, CloudError::Throttled(_) | CloudError::Unsure(_) | CloudError::NotAsked(_))
}

pub(super) fn lasting_failure(survey: &Survey) -> Option<&CloudError> {
    survey.machines.as_ref().err().filter(|error| is_lasting(error, survey.failures))
}
