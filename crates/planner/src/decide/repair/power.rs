//! Asking a host's BMC or a machine's cloud, and how long its answer is believed.

use drover_api::cloud::InstancePhase;
use drover_api::hash::short_id;
use drover_api::repair::{Hardware, Means, PowerCommand, PowerControl, PowerState};
use jiff::{SignedDuration, Timestamp};

use super::{rules, symptom};
use crate::action::{Action, Effect, PowerSwitch, PowerTask};
use crate::decide::cloud::Link;
use crate::decide::machine::Machine;
use crate::index::Index;
use crate::object::{Kind, Node, Readiness, Silence, UserSecret};
use crate::snapshot::PowerReading;
use crate::view::View;

/// Someone may have switched the host on since, and its kubelet must not be up before its pods are deleted.
const FENCE_WITHIN: SignedDuration = SignedDuration::from_secs(10);
pub(super) const WHILE_AT_WORK: SignedDuration = SignedDuration::from_secs(2);
const WHILE_NEWLY_SILENT: SignedDuration = SignedDuration::from_secs(5);
const NEWLY: SignedDuration = SignedDuration::from_mins(2);
const WHILE_SILENT: SignedDuration = SignedDuration::from_secs(30);
const WHILE_FAILING: SignedDuration = SignedDuration::from_mins(5);
const BETWEEN_ORDERS: SignedDuration = SignedDuration::from_secs(15);

fn task<'a>(view: &View<'a>, machine: &Machine<'a>, command: PowerCommand) -> Option<PowerTask> {
    if let Some(instance) = machine.own() {
        let link = Link::to(view, &instance.spec.provider).ok().filter(|_| has_switch(machine))?;
        let switch = PowerSwitch::Cloud(Box::new(link.access()), instance.machine()?.id.clone());
        return Some(PowerTask { node: machine.name.into(), switch, inputs: link.digest, command });
    }
    let (bmc, node) = (machine.instance?.spec.bmc.clone()?, machine.serving_node()?);
    let claimed = || {
        // Cloned machines prove nothing about each other.
        let is_unique = view.find::<Node>(Index::NodesBySystemUuid, &node.system_uuid).count() <= 1;
        let serial = machine.report().and_then(|report| report.serial.clone());
        Hardware { uuid: is_unique.then(|| format!("{:.64}", node.system_uuid)), serial }
    };
    let control = machine.instance?.status.as_ref().and_then(|status| status.power_control.as_ref());
    let hardware = control.and_then(|control| control.pinned.clone()).unwrap_or_else(claimed);
    let login = view.get::<UserSecret>(Kind::UserSecret, &bmc.secret_ref.name).map_or("", |secret| &secret.id.version);
    let [uuid, serial, authority] =
        [&hardware.uuid, &hardware.serial, &bmc.certificate_authority].map(|it| it.as_deref().unwrap_or_default());
    let trust = if bmc.insecure_skip_verify { "any" } else { authority };
    let inputs = short_id(&[&bmc.address, &bmc.secret_ref.name, login, trust, uuid, serial]);
    Some(PowerTask { node: machine.name.into(), switch: PowerSwitch::Bmc(bmc, hardware), inputs, command })
}

/// A machine that drover did not make is never switched: only its own word ties it to its node.
pub(super) fn means(machine: &Machine<'_>) -> Option<Means> {
    let by_cloud = machine.own().filter(|instance| instance.phase() == InstancePhase::Running).map(|_| Means::Cloud);
    by_cloud.or(machine.instance.and_then(|instance| instance.spec.bmc.as_ref()).map(|_| Means::Bmc))
}

pub(super) fn has_switch(machine: &Machine<'_>) -> bool {
    means(machine).is_some()
}

pub(super) fn reading<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<&'a PowerReading> {
    let reading = has_switch(machine).then(|| view.power(machine.name))??;
    task(view, machine, PowerCommand::Ask).filter(|task| task.inputs == reading.inputs).map(|_| reading)
}

/// Since when the kubelet has not been heard, if that is for long enough to ask why.
pub fn silent_since<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<Timestamp> {
    let by_lease = view.get::<Silence>(Kind::Silence, machine.name).map(|silence| silence.since);
    let by_node = machine.node.filter(|node| node.readiness == Readiness::Silent).map(|node| node.readiness_since);
    by_lease.filter(|since| view.has_passed(rules(view, machine).ask_power_after, *since)).or(by_node)
}

/// As far as is known. A BMC that says so of a host whose kubelet is heard is not believed.
pub fn is_off<'a>(view: &View<'a>, machine: &Machine<'a>) -> bool {
    silent_since(view, machine).is_some() && reading(view, machine).is_some_and(|it| it.state == Ok(PowerState::Off))
}

pub(super) fn is_confirmed<'a>(view: &View<'a>, machine: &Machine<'a>, state: PowerState) -> bool {
    reading(view, machine).is_some_and(|it| it.state == Ok(state) && !view.has_passed(FENCE_WITHIN, it.at))
}

pub(super) fn may_fence<'a>(view: &View<'a>, machine: &Machine<'a>) -> bool {
    rules(view, machine).fence && is_off(view, machine) && is_confirmed(view, machine, PowerState::Off)
}

/// `None` while the last answer is younger than `every`.
pub(super) fn ask<'a>(view: &View<'a>, machine: &Machine<'a>, every: SignedDuration) -> Option<Action> {
    let is_due = reading(view, machine).is_none_or(|reading| view.has_passed(every, reading.at));
    Some(Action::new(Effect::Power(Box::new(task(view, machine, PowerCommand::Ask).filter(|_| is_due)?))))
}

/// Gives the order now and then, and in between asks what came of it.
pub(super) fn switch<'a>(view: &View<'a>, machine: &Machine<'a>, command: PowerCommand) -> Option<Action> {
    let last = reading(view, machine).and_then(|reading| reading.switched);
    if last.is_some_and(|(given, at)| given == command && !view.has_passed(BETWEEN_ORDERS, at)) {
        return ask(view, machine, WHILE_AT_WORK);
    }
    Some(Action::new(Effect::Power(Box::new(task(view, machine, command)?))))
}

/// Asks about a node that is silent, and tries new settings once, so that a fault in them shows before they are needed.
pub fn watch<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<Action> {
    let task = task(view, machine, PowerCommand::Ask)?;
    if let Some(since) = silent_since(view, machine).filter(|_| symptom::own_exemption(view, machine).is_none()) {
        if is_one_of_many_listed_as_on(view, machine) {
            return None;
        }
        return ask(view, machine, if view.has_passed(NEWLY, since) { WHILE_SILENT } else { WHILE_NEWLY_SILENT });
    }
    let stored = machine.instance?.status.as_ref()?.power_control.as_ref();
    let is_proven = stored.is_some_and(|stored| stored.inputs == task.inputs && stored.failure.is_none());
    (!is_proven).then(|| ask(view, machine, WHILE_FAILING))?
}

/// A question for each machine behind a failed switch would get the account throttled, and the list answers for all.
fn is_one_of_many_listed_as_on<'a>(view: &View<'a>, machine: &Machine<'a>) -> bool {
    let instance = machine.own().filter(|_| view.are_many_silent());
    let listed = instance.and_then(|it| Link::to(view, &it.spec.provider).ok()?.entry(view, it));
    listed.is_some_and(|it| it.power == PowerState::On) && !is_off(view, machine)
}

/// What the StaticInstance should say of its BMC.
pub fn control_status<'a>(
    view: &View<'a>,
    machine: &Machine<'a>,
    stored: Option<PowerControl>,
) -> Option<PowerControl> {
    let Some((reading, task)) = reading(view, machine).zip(task(view, machine, PowerCommand::Ask)) else {
        return stored.filter(|_| has_switch(machine));
    };
    let failure = reading.state.clone().err();
    let pinned = match &failure {
        None if let PowerSwitch::Bmc(_, hardware) = task.switch => Some(hardware),
        None => None,
        // The board may have been changed.
        Some(failure) if failure.code == PowerControl::OF_ANOTHER_HOST => None,
        Some(_) => stored.and_then(|stored| stored.pinned),
    };
    Some(PowerControl { inputs: task.inputs, failure, pinned })
}
