//! Whether the deletion of a StaticInstance was meant. One alone retires its host; anything more looks like an accident.

use drover_api::operation::{Cause, Phase};
use drover_api::static_instance::StaticInstance;
use jiff::{SignedDuration, Timestamp};

use super::machine::Machine;
use crate::action::Guard;
use crate::attempts::later;
use crate::index::Index;
use crate::object::{Kind, Source, SourceData, name};
use crate::view::View;

/// Deletions this close count as one act. kubectl, Helm and GitOps tools delete a set in far less.
const TOGETHER: SignedDuration = SignedDuration::from_secs(5);

pub(super) enum Deletion {
    Settling,
    Meant,
    /// Why it is doubted.
    Doubted(&'static str),
}

/// `None` if the machine's StaticInstance is not deleted.
pub(super) fn judge<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<Deletion> {
    let instance = machine.instance?;
    let deleted_at = deleted_at(instance)?;
    let operation = machine.retirement(view);
    if machine.is_being_cleaned()
        || operation.is_some_and(|open| open.spec.cause == Cause::Manual || open.phase() >= Phase::Cleaning)
    {
        return Some(Deletion::Meant);
    }
    let definition = view.get::<SourceData>(Kind::Source(Source::InstanceDefinition), "");
    let doubt = if definition.is_none_or(|definition| !definition.values.is_empty()) {
        Some("its CustomResourceDefinition is being deleted")
    } else if machine.is_control_plane() {
        Some("it is part of the control plane")
    } else if machine.has_left_its_group() {
        Some("the node is in no group")
    } else if view.group(machine.group()).is_none_or(|group| group.created >= deleted_at) {
        Some("its NodeGroup is gone too")
    } else if view.credentials(&instance.spec.credentials_ref.name).is_none() {
        Some("its SSHCredentials are gone too")
    } else if is_abandoned(instance) || companions(view, Index::DeletedInstances, instance, deleted_at).next().is_some()
    {
        Some("it was deleted together with other manifests")
    } else {
        None
    };
    let is_under_way = operation.is_some_and(|open| open.spec.cause == Cause::InstanceDeleted);
    Some(match doubt {
        Some(doubt) => Deletion::Doubted(doubt),
        None if is_under_way || has_settled(view, instance) => Deletion::Meant,
        None => Deletion::Settling,
    })
}

/// Watches lag, so what makes a deletion look meant is read afresh before anything is drained for it.
pub(super) fn confirmation(machine: &Machine<'_>) -> Option<[Guard; 3]> {
    let instance = machine.instance?;
    let at = deleted_at(instance)?;
    Some([
        Guard::Predates(Kind::Group, machine.group().into(), at),
        Guard::Exists(Kind::Credentials, instance.spec.credentials_ref.name.clone()),
        Guard::DeletedAlone {
            instance: name(&instance.metadata).into(),
            during: later(at, -TOGETHER)..=later(at, TOGETHER),
        },
    ])
}

/// An abandoned instance is the evidence against its companions, so it stays until they are marked too.
pub(super) fn may_let_go<'a>(view: &View<'a>, instance: &'a StaticInstance) -> bool {
    let is_meant = |other: &'a StaticInstance| {
        Machine::of_instance(view, other).is_none_or(|machine| matches!(judge(view, &machine), Some(Deletion::Meant)))
    };
    is_abandoned(instance)
        && (instance.claim().is_none() || !is_meant(instance))
        && has_settled(view, instance)
        && deleted_at(instance)
            .is_some_and(|deleted_at| companions(view, Index::UnabandonedDeletions, instance, deleted_at).all(is_meant))
}

fn deleted_at(instance: &StaticInstance) -> Option<Timestamp> {
    instance.metadata.deletion_timestamp.as_ref().map(|time| time.0)
}

fn is_abandoned(instance: &StaticInstance) -> bool {
    instance.status.as_ref().is_some_and(|status| status.abandoned)
}

/// By this controller's own clock, which may differ from the one that stamped the deletion.
fn has_settled(view: &View<'_>, instance: &StaticInstance) -> bool {
    view.deletion_seen(name(&instance.metadata)).is_some_and(|seen| view.has_passed(TOGETHER, seen))
}

fn companions<'a>(
    view: &View<'a>,
    among: Index,
    instance: &'a StaticInstance,
    at: Timestamp,
) -> impl Iterator<Item = &'a StaticInstance> {
    view.find::<StaticInstance>(among, "").filter(move |other| {
        other.metadata.name != instance.metadata.name
            && deleted_at(other).is_some_and(|then| then.duration_since(at).abs() <= TOGETHER)
    })
}
