//! The annotations by which people drain, reboot and approve a node, and the marks that a rollout leaves on it.

use drover_api::names::{
    APPROVAL_WANTED_ANNOTATION, APPROVED_ANNOTATION, DRAINED_ANNOTATION, DRAINING_ANNOTATION, OUTDATED_TAINT,
    REBOOT_ANNOTATION,
};
use drover_api::operation::{Cause, OperationType, Phase};
use k8s_openapi::api::core::v1::Taint;

use super::machine::Machine;
use super::rollout::Member;
use super::{approval, operation};
use crate::action::{Action, NodePatch};
use crate::object::Node;
use crate::view::View;

/// An Operation for each request that has none. One that would be refused is not opened over and over.
pub(super) fn open<'a>(view: &View<'a>, node: &'a Node) -> Vec<Action> {
    let mut actions = Vec::new();
    for (annotation, type_) in [(DRAINING_ANNOTATION, OperationType::Drain), (REBOOT_ANNOTATION, OperationType::Reboot)]
    {
        if !node.annotations.contains_key(annotation) || node.group().is_none() {
            continue;
        }
        let machine = Machine::of_node(view, node);
        let is_possible = match type_ {
            OperationType::Drain => !node.is_control_plane() || view.control_plane().count() > 1,
            _ => machine.host.is_some(),
        };
        let is_taken =
            machine.operation(view, type_).or(machine.retirement(view)).is_some() || machine.is_being_cleaned();
        let evidence = Some(format!("the Node has the annotation {annotation}"));
        let spec = operation::spec(&machine, type_, Cause::Annotation, evidence).filter(|_| is_possible && !is_taken);
        actions.extend(spec.and_then(|spec| operation::create(view, spec)));
    }
    actions
}

pub(super) fn mark<'a>(view: &View<'a>, machine: &Machine<'a>, node: &Node, patch: &mut NodePatch) {
    let mut set = |key: &str, value: Option<&str>| {
        if node.annotations.get(key).map(String::as_str) != value {
            patch.annotations.insert(key.into(), value.map(String::from));
        }
    };
    let get = |key: &str| node.annotations.get(key).map(String::as_str);
    if machine.operation(view, OperationType::Reboot).is_some_and(|open| open.phase() > Phase::Waiting) {
        set(REBOOT_ANNOTATION, None);
    }
    if machine.operation(view, OperationType::Drain).is_some_and(|open| open.phase() == Phase::Drained) {
        let requester = get(DRAINING_ANNOTATION).or(get(DRAINED_ANNOTATION)).filter(|it| !it.is_empty());
        set(DRAINED_ANNOTATION, Some(requester.unwrap_or("user")));
        set(DRAINING_ANNOTATION, None);
    } else if !node.unschedulable && node.group().is_some() {
        set(DRAINED_ANNOTATION, None);
    }

    let terms = view.group(machine.group());
    let standing =
        Member::of(view, *machine).zip(terms).and_then(|(it, terms)| Some((it, terms, terms.target_revision?)));
    let mut is_outdated = false;
    if let Some((member, terms, target)) = standing {
        let need = approval::need(view, &member, target, terms.disruption);
        let wait = need.as_ref().and_then(|cause| approval::wait(view, &member, terms, cause));
        let is_waiting = wait.as_ref().is_some_and(approval::is_for_a_person);
        set(APPROVAL_WANTED_ANNOTATION, is_waiting.then_some(""));
        if let Some(given) = get(APPROVED_ANNOTATION) {
            set(APPROVED_ANNOTATION, approved(view, &member, given, target, need.is_some()));
        }
        is_outdated = need.is_some() && !member.has(target) && terms.halt.is_none() && !approval::skips_drain(terms);
    }
    steer(node, is_outdated, patch);
}

/// An approval is for one revision, and ends when the node has that.
fn approved<'a>(
    view: &View<'a>,
    member: &Member<'a>,
    given: &'a str,
    target: &'a str,
    has_need: bool,
) -> Option<&'a str> {
    let newest = view.rendered(member.machine.group()).and_then(|it| it.as_ref().ok());
    // A revision is rendered before it is stored as the target, which whoever approved may have seen first.
    let coming = newest.map(|newest| newest.revision.as_str()).filter(|newest| *newest != target);
    let names_one =
        given.strip_prefix('v').and_then(|it| it.split_once('-')).is_some_and(|it| it.0.parse::<u8>().is_ok());
    let meant = if names_one { given } else { coming.unwrap_or(target) };
    let is_open = meant == target && (has_need || !member.has(target) || member.machine.update(view).is_some());
    (is_open || Some(meant) == coming).then_some(meant)
}

/// So that a pod that is evicted goes to a node that has had its turn, and moves only once.
pub(super) fn steer(node: &Node, is_outdated: bool, patch: &mut NodePatch) {
    let taints = patch.taints.as_ref().unwrap_or(&node.taints);
    if taints.iter().any(|taint| taint.key == OUTDATED_TAINT) != is_outdated {
        let others = taints.iter().filter(|taint| taint.key != OUTDATED_TAINT).cloned();
        let ours = Taint { key: OUTDATED_TAINT.into(), effect: "PreferNoSchedule".into(), ..Taint::default() };
        patch.taints = Some(others.chain(is_outdated.then_some(ours)).collect());
    }
}
