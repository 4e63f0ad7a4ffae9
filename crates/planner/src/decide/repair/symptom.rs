//! What calls for a repair, from when, and which nodes are left alone.

use drover_api::host::RunKind;
use drover_api::operation::{Cause, Operation, OperationType, Phase};
use drover_api::repair::Reboot;
use jiff::{SignedDuration, Timestamp};

use super::{clock, power, reboot_timeout, rules};
use crate::attempts::later;
use crate::decide::budget;
use crate::decide::machine::Machine;
use crate::decide::operation::phase_began;
use crate::index::Index;
use crate::object::{Node, Readiness, created};
use crate::view::View;
use crate::why::Why;

/// A kubelet that starts says NotReady for a moment.
const START_WITHIN: SignedDuration = SignedDuration::from_secs(15);
/// One that had to wait for its certificate has failed to make its CSINode, and pauses 20 s before its last try.
const FIRST_START_WITHIN: SignedDuration = SignedDuration::from_secs(45);

pub(super) struct Symptom {
    pub cause: Cause,
    pub evidence: String,
    /// By the clock of whoever reported it.
    since: Timestamp,
    after: SignedDuration,
    pub wants_reboot: bool,
}

/// Why the node is not repaired, however sick it is.
pub(super) fn exemption<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<Why> {
    let is_leaving = machine.is_being_cleaned() || machine.reports_cleaned();
    own_exemption(view, machine).or(is_leaving.then_some(Why::NotRepaired { cause: "it is leaving the cluster" }))
}

/// Why it is not fenced either.
pub(super) fn own_exemption<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<Why> {
    let Some(node) = machine.serving_node() else { return Some(Why::NodeGone) };
    let has_group = node.group().is_some_and(|group| view.group(group).is_some());
    let cause = node.repair_exemption(has_group, rules(view, machine).covers(machine.host));
    let cause = cause.or(view.is_excused(machine.name).then_some("it is excused"));
    cause.map(|cause| Why::NotRepaired { cause }).or_else(|| budget::hold(view, machine.name))
}

/// The most urgent comes first. Pressure is none, unless a policy names it.
pub(super) fn all<'a>(view: &View<'a>, machine: &Machine<'a>) -> Vec<Symptom> {
    let (Some(node), rules) = (machine.node, rules(view, machine)) else { return Vec::new() };
    let plain = |cause, evidence, after| Symptom { cause, evidence, since: Timestamp::MIN, after, wants_reboot: true };
    let mut symptoms = Vec::new();
    if power::is_off(view, machine) {
        symptoms.push(plain(
            Cause::PoweredOff,
            "the Lease is silent, and the BMC or the cloud says Off".into(),
            SignedDuration::ZERO,
        ));
    }
    let failure = match &node.readiness {
        Readiness::Silent => Some("the kubelet does not report".into()),
        Readiness::NotReady(message) => Some(format!("the kubelet says: {message:.400}")),
        Readiness::Ready | Readiness::NoNetwork => None,
    };
    symptoms
        .extend(failure.map(|it| Symptom { since: node.readiness_since, ..plain(Cause::NotReady, it, rules.after) }));
    let disk = machine.report().and_then(|report| report.disk_failure.clone());
    symptoms.extend(disk.map(|it| Symptom { wants_reboot: false, ..plain(Cause::DiskFailed, it, rules.after) }));
    for alarm in &rules.conditions {
        let found = node.conditions.iter().find(|it| it.type_ == alarm.type_ && it.status == alarm.status);
        symptoms.extend(found.map(|found| Symptom {
            since: found.since,
            wants_reboot: alarm.reboots,
            ..plain(Cause::Condition, format!("the condition {} is {}", alarm.type_, alarm.status), alarm.after)
        }));
    }
    if is_flapping(view, machine, node) {
        let evidence = format!("it has failed {} times within {:#}", rules.flaps, rules.flap_window);
        symptoms.push(plain(Cause::Flapping, evidence, SignedDuration::ZERO));
    }
    symptoms
}

pub fn may_be_starting(view: &View<'_>, machine: &Machine<'_>) -> bool {
    let Some(Node { readiness: Readiness::NotReady(message), readiness_since, .. }) = machine.node else {
        return false;
    };
    let within = if message.contains("CSINode") { FIRST_START_WITHIN } else { START_WITHIN };
    // Its clock may be far ahead.
    view.reached(later(*readiness_since, -within)) && !view.has_passed(within, *readiness_since)
}

pub(super) fn is_well<'a>(view: &View<'a>, machine: &Machine<'a>) -> bool {
    power::silent_since(view, machine).is_none() && all(view, machine).is_empty()
}

/// This machine's, open or not.
pub(super) fn repairs<'a>(view: &View<'a>, machine: &Machine<'a>) -> impl Iterator<Item = &'a Operation> {
    view.find::<Operation>(Index::RepairsByNode, machine.name).filter(|repair| match &repair.spec.join_id {
        Some(join_id) => machine.join_id == Some(join_id),
        None => machine.node.map(|node| &node.id.uid) == repair.spec.node_uid.as_ref(),
    })
}

pub(super) fn reboots(repair: &Operation) -> &[Reboot] {
    repair.repair_record().map_or(&[], |record| &record.reboots)
}

/// A reboot gives the node a clean slate. Short of that, one that was caught must stay Ready for a whole window.
fn is_flapping<'a>(view: &View<'a>, machine: &Machine<'a>, node: &Node) -> bool {
    let rules = rules(view, machine);
    let rebooted = repairs(view, machine).flat_map(reboots).filter(|reboot| reboot.is_followed_by(&node.boot_id));
    let slate = rebooted.map(|reboot| reboot.at.0).max();
    let (mut flaps, mut is_caught) = (0, false);
    for repair in repairs(view, machine).filter(|repair| Some(created(&repair.metadata)) > slate) {
        let reason = repair.status.as_ref().and_then(|status| status.reason.as_ref());
        let is_flap =
            repair.spec.cause == Cause::NotReady && reason.is_some_and(|it| it.code == Why::RECOVERED_BY_ITSELF);
        flaps += usize::from(is_flap && !view.has_passed(rules.flap_window, created(&repair.metadata)));
        is_caught |= repair.spec.cause == Cause::Flapping && repair.phase().is_open();
    }
    rules.flaps > 0
        && (flaps >= rules.flaps || (is_caught && !view.has_passed(rules.flap_window, node.readiness_since)))
}

/// For a removal, which has no Repair beside it to remember that the node was caught.
pub(super) fn has_just_flapped<'a>(view: &View<'a>, machine: &Machine<'a>, node: &Node) -> bool {
    let last = repairs(view, machine).max_by_key(|repair| created(&repair.metadata));
    last.is_some_and(|repair| repair.spec.cause == Cause::Flapping)
        && !view.has_passed(rules(view, machine).flap_window, node.readiness_since)
}

/// The symptom that opened the Repair counts from about then, so no host's clock can hasten it.
pub(super) fn not_due<'a>(view: &View<'a>, repair: &Operation, machine: &Machine<'a>) -> Option<Why> {
    let (opened, symptoms) = (created(&repair.metadata), all(view, machine));
    // Another symptom may have kept the Repair open while the node was Ready.
    let is_sole = symptoms.len() == 1;
    let due = |symptom: &Symptom| match (symptom.cause, repair.spec.cause) {
        (Cause::NotReady, Cause::NeverReturned) => opened,
        (Cause::NotReady, Cause::NotReady) if is_sole || symptom.since <= opened => {
            later(symptom.since.clamp(later(opened, -START_WITHIN), opened), symptom.after)
        }
        _ => later(opened.max(symptom.since), symptom.after),
    };
    let Some(first) = symptoms.into_iter().min_by_key(due) else {
        return Some(Why::ComingBack { name: machine.name.into() });
    };
    let at = due(&first);
    (!view.reached(at)).then(|| Why::RepairDue { name: machine.name.into(), evidence: first.evidence, at: clock(at) })
}

/// Whether other work has the node, and may be why it is down.
pub fn is_planned<'a>(view: &View<'a>, machine: &Machine<'a>) -> bool {
    let is_at_work =
        |open: &&Operation| !open.is_repair() && !matches!(open.phase(), Phase::Waiting | Phase::Concluding);
    if let Some(open) = machine.operations(view).find(is_at_work) {
        return !is_overdue(view, open, machine);
    }
    // An order outlives its Operation.
    let order = machine.host.filter(|host| host.is_at_work()).and_then(|host| host.spec.run.as_ref());
    let order = order.filter(|order| order.may_disrupt || order.kind == RunKind::Reboot);
    order.is_some_and(|order| !view.has_passed(reboot_timeout(view, machine), order.ordered_at.0))
}

/// Whether the node has been down under this Operation for longer than its work explains.
pub fn is_overdue<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>) -> bool {
    let (spec, phase) = (&operation.spec, operation.phase());
    let watches_for_itself = operation.is_retirement() || operation.is_repair() || operation.repair_record().is_some();
    let Some(node) = machine.node.filter(|node| node.has_failed() && !watches_for_itself) else { return false };
    let since = node.readiness_since.max(phase_began(operation));
    match phase {
        Phase::Updating | Phase::Rebooting if spec.disrupts || spec.type_ == OperationType::Reboot => {
            view.has_passed(reboot_timeout(view, machine), since)
        }
        Phase::Preparing | Phase::Draining | Phase::Updating => {
            power::is_off(view, machine) || view.has_passed(rules(view, machine).after, since)
        }
        _ => false,
    }
}
