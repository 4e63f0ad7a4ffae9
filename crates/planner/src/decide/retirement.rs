//! When drover retires a machine without being asked, a lower count aside.

use drover_api::cloud::InstancePhase;
use drover_api::operation::{Cause, OperationType};
use drover_api::static_instance::ClaimStep;

use super::deletion::{self, Deletion};
use super::machine::Machine;
use super::operation;
use crate::action::Action;
use crate::object::Volume;
use crate::view::View;
use crate::why::CloudWhy;

/// An Operation is opened while this is `Some` and cancelled when it is `None`, so the two cannot chase each other.
pub(super) fn cause<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<Cause> {
    if machine.is_untouched() || (machine.is_control_plane() && !machine.is_being_cleaned()) {
        return None;
    }
    let deletion = deletion::judge(view, machine);
    if machine.is_lost() {
        (machine.node.is_some() || machine.host.is_some()).then_some(Cause::MachineLost)
    } else if machine.is_being_cleaned() {
        // With its Node and Host gone, the StaticInstance's or the Instance's own scope does what is left.
        let is_uncleaned = machine.claim().is_some_and(|claim| claim.step == ClaimStep::Clean);
        (machine.node.is_some() || machine.host.is_some() || is_uncleaned).then_some(Cause::Interrupted)
    } else if let Some(deletion) = deletion {
        matches!(deletion, Deletion::Meant).then_some(Cause::InstanceDeleted)
    } else if machine.claim().is_some_and(|claim| claim.reuse) {
        Some(Cause::HostReused)
    } else if machine.reports_cleaned() {
        Some(Cause::HostCleaned)
    } else {
        (is_join_overdue(view, machine) && keeping_volume(view, machine).is_none()).then_some(Cause::JoinTimedOut)
    }
}

/// A machine that is no node may have been one: someone may have deleted its Node.
pub(super) fn keeping_volume<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<&'a Volume> {
    machine.own().and_then(|_| machine.local_volume(view))
}

/// A node that was handed over already has pods, so its join has no time limit.
pub(super) fn is_join_overdue<'a>(view: &View<'a>, machine: &Machine<'a>) -> bool {
    let is_handed_over = machine.host.is_some_and(|host| host.spec.identity.keeps_kubelet);
    let joining = machine.claim().filter(|claim| matches!(claim.step, ClaimStep::Deliver | ClaimStep::Register));
    // While its group is gone no machine can join, and none is deleted for that.
    let booting = machine.own().filter(|it| it.phase() == InstancePhase::Joining);
    let booting = booting.and_then(|it| Some(it.phase_began().max(view.group(&it.spec.group)?.created)));
    !is_handed_over
        && machine.serving_node().is_none()
        && (joining.map(|claim| claim.since.0).or(booting))
            .is_some_and(|since| view.has_passed(view.resolved().join_timeout, since))
}

pub(super) fn open_if_due<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<Action> {
    let cause = cause(view, machine)?;
    let last_reason = machine.instance.and_then(|instance| instance.status.as_ref()?.reason.as_ref());
    let last_reason = last_reason.or(machine.cloud.and_then(|instance| instance.status.as_ref()?.reason.as_ref()));
    let evidence = last_reason.filter(|_| cause == Cause::JoinTimedOut);
    // The volume has just gone, and the Instance is about to say what is really missing.
    if evidence.is_some_and(|reason| reason.code == CloudWhy::KEPT_FOR_VOLUMES) {
        return None;
    }
    let mut opening = open(view, machine, cause, evidence.map(|reason| reason.message.clone()))?;
    if cause == Cause::InstanceDeleted {
        opening.guards.extend(deletion::confirmation(machine)?);
    }
    Some(opening)
}

/// `None` if the machine is being retired already.
pub(super) fn open<'a>(
    view: &View<'a>,
    machine: &Machine<'a>,
    cause: Cause,
    evidence: Option<String>,
) -> Option<Action> {
    let spec = operation::spec(machine, OperationType::Retire, cause, evidence)?;
    operation::create(view, spec).filter(|_| machine.retirement(view).is_none())
}
