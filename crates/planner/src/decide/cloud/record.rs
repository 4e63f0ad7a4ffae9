//! An Instance as a record: restored from its Host, copied to its Node's labels, and discarded when it has served.

use drover_api::cloud::{CloudProvider, Instance, InstancePhase, InstanceSpec, MachineLink};
use drover_api::host::{Host, Identity};
use drover_api::names;
use jiff::SignedDuration;

use super::growth;
use crate::action::{Action, Effect, Guard, NodePatch};
use crate::decide::machine::Machine;
use crate::object::{Id, Kind, Node, name};
use crate::view::View;

/// Long enough for its group's status to take it in.
const FAILURE_KEPT: SignedDuration = SignedDuration::from_mins(1);
/// Longer than it takes several zones to time out one after the other.
const LAST_FAILURE_KEPT: SignedDuration = SignedDuration::from_hours(3);

/// The identity of the machine's Host.
pub fn identify(view: &View<'_>, instance: &Instance, identity: Identity) -> Option<Identity> {
    let (spec, mut machine) = (&instance.spec, instance.machine()?.clone());
    machine.zone.clone_from(&spec.zone);
    let provider = view.get::<CloudProvider>(Kind::Provider, &spec.provider);
    let provider_id = Some(machine.provider_id.clone());
    let (type_, template) = (spec.type_.clone(), spec.template.clone());
    let link = MachineLink { provider: spec.provider.clone(), machine, type_, template, serial: spec.serial };
    let external_cloud = provider.is_some_and(|provider| provider.spec.cloud_controller_manager);
    Some(Identity { provider_id, machine: Some(Box::new(link)), external_cloud, ..identity })
}

/// Deleting an Instance, or its CustomResourceDefinition, deletes no machine.
pub fn restore(view: &View<'_>, host: &Host) -> Option<Action> {
    let (name, link) = (name(&host.metadata), host.spec.identity.machine.as_deref()?);
    let spec = InstanceSpec {
        group: host.spec.group.clone(),
        provider: link.provider.clone(),
        zone: link.machine.zone.clone(),
        type_: link.type_.clone(),
        template: link.template.clone(),
        serial: link.serial,
        cause: "it was restored from its Host".into(),
        machine: Some(link.machine.clone()),
        ..InstanceSpec::default()
    };
    let restoration = || Action::new(Effect::CreateMachine { name: name.into(), spec: Box::new(spec) });
    view.machine(name).is_none().then(|| restoration().guarded(Guard::Exists(Kind::Host, name.into())))
}

/// What a cloud-controller-manager would set. They never change, so those that are there stay.
pub fn label<'a>(view: &View<'a>, machine: &Machine<'a>, node: &Node, patch: &mut NodePatch) {
    let Some(spec) = machine.cloud.map(|instance| &instance.spec) else { return };
    let provider = view.get::<CloudProvider>(Kind::Provider, &spec.provider);
    let region = provider.map_or("", |provider| &provider.spec.region);
    for (key, value) in
        [(names::ZONE_LABEL, &*spec.zone), (names::REGION_LABEL, region), (names::MACHINE_TYPE_LABEL, &spec.type_)]
    {
        if !value.is_empty() && drover_api::labels::is_value(value) && !node.labels.contains_key(key) {
            patch.labels.entry(key.into()).or_insert(Some(value.into()));
        }
    }
}

/// For one that has no machine any more. A zone's latest failure stays, as the record of its back-off.
pub(super) fn discard<'a>(view: &View<'a>, instance: &Instance, machine: &Machine<'a>) -> Option<Action> {
    let supersedes = |other: &Instance| {
        other.spec.zone == instance.spec.zone
            && other.spec.serial > instance.spec.serial
            && (other.has_served() || other.failure().is_some())
    };
    let has_waited = |limit| view.has_passed(limit, instance.phase_began());
    let is_spent = instance.phase() == InstancePhase::Gone
        || has_waited(LAST_FAILURE_KEPT)
        || (has_waited(FAILURE_KEPT) && view.machines_in(&instance.spec.group).any(supersedes));
    (is_spent && !growth::is_on_order(view, machine.name) && machine.node.is_none() && machine.host.is_none())
        .then(|| Action::delete(Kind::CloudInstance, &Id::from(&instance.metadata)))
}
