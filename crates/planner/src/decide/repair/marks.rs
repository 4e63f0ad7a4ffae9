//! What a repair's record asks of the Node and the Host. Whatever no open Operation asks for is taken back.

use drover_api::host::HostSpec;
use drover_api::names::{MANAGED_BY, OUT_OF_SERVICE_TAINT};
use drover_api::operation::{Operation, Phase};
use drover_api::repair::{GivenUp, Means, RescueOrder};
use drover_api::status::time;
use k8s_openapi::api::core::v1::Taint;

use super::{examine, is_past_reboots, power, replace, rules, symptom};
use crate::action::NodePatch;
use crate::decide::machine::Machine;
use crate::decide::{budget, membership};
use crate::object::{Node, name};
use crate::view::View;

fn at_work<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<&'a Operation> {
    let has_slot = |open: &&Operation| view.slot_of(name(&open.metadata)).is_some();
    let rescue = machine.operations(view).filter(|open| open.repair_record().is_some()).find(has_slot);
    rescue.filter(|_| budget::stop(view, machine.name).is_none())
}

pub fn mark_node<'a>(view: &View<'a>, machine: &Machine<'a>, node: &Node, patch: &mut NodePatch) {
    let taints = patch.taints.as_ref().unwrap_or(&node.taints);
    let is_ours = |taint: &Taint| taint.key == OUT_OF_SERVICE_TAINT && taint.value.as_deref() == Some(MANAGED_BY);
    if taints.iter().any(is_ours) {
        // It may keep off the very pods that would clear a condition, so it does not wait for the Repair to end.
        let is_back = node.is_ready()
            && power::silent_since(view, machine).is_none()
            && machine.operations(view).all(|open| is_past_reboots(view, open, machine));
        if is_back {
            patch.taints = Some(taints.iter().filter(|taint| !is_ours(taint)).cloned().collect());
        }
    } else if taints.iter().all(|taint| taint.key != OUT_OF_SERVICE_TAINT)
        && at_work(view, machine).and_then(Operation::repair_record).is_some_and(|record| record.fenced_at.is_some())
        && power::may_fence(view, machine)
    {
        let (key, value) = (OUT_OF_SERVICE_TAINT.into(), Some(MANAGED_BY.into()));
        let ours = Taint { key, value, effect: "NoExecute".into(), time_added: Some(time(view.stamp())) };
        patch.taints = Some(taints.iter().cloned().chain([ours]).collect());
    }
}

pub fn mark_host<'a>(view: &View<'a>, machine: &Machine<'a>, spec: &mut HostSpec) {
    let (rules, at_work) = (rules(view, machine), at_work(view, machine));
    // While a group is gone or its policy cannot be read, the host keeps what it was last told.
    if view.hold(machine.name).is_some() || view.is_observed(machine.group()) {
        spec.restart_after_seconds = None;
    } else if view.group(machine.group()).is_some() && view.conduct(machine.group()).fault.is_none() {
        let is_on = rules.covers(machine.host) && !rules.restart_after.is_zero();
        spec.restart_after_seconds = is_on.then(|| rules.restart_after.as_secs().max(1));
    }
    spec.rescue = at_work.filter(|open| open.phase() == Phase::Rebooting).and_then(|open| {
        let record = open.repair_record()?;
        let reboot = record.reboots.last().filter(|reboot| reboot.means == Means::Agent && reboot.failure.is_none());
        let boot_id = reboot.map(|reboot| reboot.boot_id.clone());
        (boot_id.is_some() || record.examined_since.is_some())
            .then(|| RescueOrder { id: examine::round(open, record), boot_id }.into())
    });
    if at_work.is_some_and(|open| open.phase() == Phase::Replacing) && replace::refusal(view, machine).is_none() {
        spec.given_up.get_or_insert(GivenUp { since: time(view.stamp()), returned: false }).returned = false;
    } else if let Some(mark) = &mut spec.given_up {
        if mark.returned && !membership::has_stand_in(view, machine.group(), mark.since.0) {
            spec.given_up = None;
        } else {
            let is_left_alone = machine.repair(view).or(machine.retirement(view)).is_none();
            mark.returned |= machine.node.is_some() && is_left_alone && symptom::is_well(view, machine);
        }
    }
}
