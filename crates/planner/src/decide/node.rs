//! One node name: the Node's template and cordon, its Host, and its agent's account.

use drover_api::deckhouse::node_group::NodeTemplate;
use drover_api::host::{Host, HostSpec, RunKind};
use drover_api::names;
use drover_api::operation::{Cause, Operation, Phase};
use drover_api::status::Reason;

use super::admission::node_as_seen;
use super::machine::Machine;
use super::{adoption, cloud, host, maintenance, repair, requests, restore, retirement, surge, template};
use crate::action::{Action, Effect, Guard, NodePatch, Target};
use crate::object::{Id, Kind, Node, created, name};
use crate::view::View;

pub(super) fn plan(view: &View<'_>, name: &str) -> Vec<Action> {
    let (node, host) = (view.node(name), view.host(name));
    let mut actions = Vec::new();
    actions.extend(node.and_then(|node| patch_node(view, node)));
    actions.extend(node.into_iter().flat_map(|node| requests::open(view, node)));
    if let Some((node, machine)) = node.map(|node| (node, Machine::of_node(view, node))) {
        actions.extend(cloud::foreign::find(view, &machine, node));
        actions.extend(repair::watch_power(view, &machine).into_iter().chain(repair::open(view, &machine)));
    }
    actions.extend(surge::undo_if_abandoned(view, name));
    match host {
        Some(host) => actions.extend(tend_host(view, host).into_iter().chain(cloud::record::restore(view, host))),
        None => actions.extend(node.and_then(|node| restore_host(view, node))),
    }
    actions.extend(tend_account(view, name));
    actions
}

fn patch_node<'a>(view: &View<'a>, node: &'a Node) -> Option<Action> {
    let machine = Machine::of_node(view, node);
    let mut patch = NodePatch::default();
    // A join that began before its group was observed must not be left halfway.
    let is_observed = view.is_observed(machine.group()) && !node.is_uninitialized();
    let joined = if is_observed { None } else { put_template(view, &machine, node, &mut patch) };
    // A drain that has begun ends with its annotation, by which `drover release` knows the cordon.
    match is_observed && !machine.operations(view).any(|open| open.phase() == Phase::Drained) {
        true => requests::steer(node, false, &mut patch),
        false => requests::mark(view, &machine, node, &mut patch),
    }
    repair::mark_node(view, &machine, node, &mut patch);
    let guard = set_cordon(view, &machine, node, &mut patch);
    if patch == NodePatch::default() {
        return None;
    }
    let action = Action::new(Effect::PatchNode(NodePatch { id: node.id.clone(), ..patch }));
    let action = guard.into_iter().fold(action, Action::guarded);
    Some(match joined {
        Some(group) => action.noting(
            Kind::Node,
            node.id.clone(),
            false,
            Reason::new("Joined", format!("joined NodeGroup {group}")),
        ),
        None => action,
    })
}

/// Returns the group if the node enters it with this patch.
fn put_template<'a>(view: &View<'a>, machine: &Machine<'a>, node: &'a Node, patch: &mut NodePatch) -> Option<&'a str> {
    if adoption::is_obsolete(machine) {
        let records = [names::HOST_ANNOTATION, names::CHECKSUM_ANNOTATION].into_iter();
        patch
            .annotations
            .extend(records.filter(|key| node.annotations.contains_key(key)).map(|key| (key.into(), None)));
        return None;
    }
    // A new node goes where its Host says. From then on its label decides, which only an administrator can write.
    let newcomer = machine.host.filter(|_| node.stored_join_id().is_none());
    if newcomer.is_some_and(|host| !may_take_pods(view, machine, host)) {
        return None;
    }
    let group = newcomer.map(|host| host.spec.group.as_str()).or(node.group()).or(adoption::adopter(node));
    match group {
        // While a group is gone its nodes stay as they are: lifting a taint would let other pods in.
        Some(group) => {
            let wanted = template::wanted_on(node, group, view.group(group)?.spec, machine.is_made_by_drover());
            if let Some(local) = machine.report().and_then(|report| report.local_labels.as_ref()) {
                template::apply_local_labels(node, &local.labels, &wanted, patch);
            }
            template::apply(node, &wanted, patch);
            cloud::record::label(view, machine, node, patch);
        }
        None if node.is_uninitialized() => return None,
        None if node.annotations.contains_key(names::LAST_TEMPLATE_ANNOTATION) => {
            template::apply(node, &NodeTemplate::default(), patch)
        }
        None => {}
    }
    if group != node.group() {
        patch.labels.insert(names::GROUP_LABEL.into(), group.map(String::from));
    }
    if let Some(host) = machine.host.filter(|host| node.stored_identity().as_ref() != Some(&host.spec.identity)) {
        patch.annotations.insert(names::HOST_ANNOTATION.into(), serde_json::to_string(&host.spec.identity).ok());
    }
    let applied = machine.report().and_then(|report| report.applied_revision.as_ref());
    if applied.is_some() && applied != node.annotations.get(names::CHECKSUM_ANNOTATION) {
        patch.annotations.insert(names::CHECKSUM_ANNOTATION.into(), applied.cloned());
    }
    group.filter(|_| newcomer.is_some() || node.group().is_none())
}

fn may_take_pods<'a>(view: &View<'a>, machine: &Machine<'a>, host: &Host) -> bool {
    let applied = machine.report().and_then(|report| report.applied_revision.as_ref());
    // A kubelet that registers without the taint must not thereby escape those of its group.
    let takes_pods_anyway = host.spec.identity.keeps_kubelet || machine.serving_node().is_some();
    // Its Node was deleted after an update that failed or was refused. Only a member gets another.
    let has_served = host.spec.run.as_ref().is_none_or(|order| order.kind != RunKind::Join) && !host.is_at_work();
    let is_configured =
        takes_pods_anyway || (applied.is_some() && (applied == host.spec.revision.as_ref() || has_served));
    let is_leaving = machine.is_being_cleaned()
        || machine.retirement(view).is_some_and(|operation| operation.phase() > Phase::Waiting);
    is_configured && !is_leaving
}

fn set_cordon<'a>(view: &View<'a>, machine: &Machine<'a>, node: &Node, patch: &mut NodePatch) -> Option<Guard> {
    let wants_cordon = |open: &&Operation| {
        let is_out = !matches!(open.phase(), Phase::Waiting | Phase::Preparing | Phase::Soaking | Phase::Concluding);
        // It takes the cordon over from the Repair.
        open.spec.cause == Cause::Unrepairable
            || (is_out && (open.is_retirement() || maintenance::drains(view, open, machine)))
    };
    let at_work = machine.operations(view).filter(wants_cordon);
    let at_work = at_work.max_by_key(|open| view.slot_of(name(&open.metadata)).is_some());
    match (at_work.map(|open| (name(&open.metadata), open.phase())), node.cordoned_by()) {
        // From here on it is the cordon of the person who asked.
        (Some((_, Phase::Drained)), ours) => {
            patch.annotations.extend(ours.map(|_| (names::CORDON_ANNOTATION.into(), None)))
        }
        (Some((operation, _)), ours) => {
            // A cordon that someone else set stays theirs.
            let is_cordoned = node.unschedulable && ours.is_none_or(|ours| ours == operation);
            if !is_cordoned && view.slot_of(operation).is_some() {
                patch.unschedulable = Some(true);
                patch.annotations.insert(names::CORDON_ANNOTATION.into(), Some(operation.into()));
                return Some(Guard::HasSlot { node: machine.name.into(), operation: operation.into() });
            }
        }
        (None, Some(ours)) => {
            // An order outlives its Operation, and may still reboot the host.
            let is_at_work = machine.host.is_some_and(Host::is_at_work)
                || view.is_running(&Target::Object(Kind::Host, machine.name.into()));
            if !is_at_work && !machine.is_being_cleaned() {
                patch.unschedulable = Some(false);
                patch.annotations.insert(names::CORDON_ANNOTATION.into(), None);
                return Some(Guard::NotAtWorkFor { node: machine.name.into(), operation: ours.into() });
            }
        }
        (None, None) => {}
    }
    None
}

fn tend_host<'a>(view: &View<'a>, host: &'a Host) -> Option<Action> {
    let (machine, id) = (Machine::of_host(view, host), Id::from(&host.metadata));
    let is_recorded = machine.node.is_some_and(|node| node.stored_join_id().is_some());
    if adoption::is_obsolete(&machine) && !is_recorded && machine.retirement(view).is_none() {
        return Some(Action::delete(Kind::Host, &id).guarded(node_as_seen(view, machine.name)));
    }
    if machine.instance.is_none() {
        if let Some(opening) = retirement::open_if_due(view, &machine) {
            return Some(opening);
        }
        // No agent ever came for this name, so it is freed.
        let is_unused = host.status.is_none() && machine.node.is_none() && machine.retirement(view).is_none();
        if is_unused
            && view.has_passed(view.resolved().join_timeout, created(&host.metadata))
            && restore::standstill(view).is_none()
        {
            return Some(Action::delete(Kind::Host, &id).guarded(node_as_seen(view, machine.name)));
        }
    }
    let member = machine.node.filter(|node| node.stored_join_id().is_some());
    let mut spec = host.spec.clone();
    restore::release(view, host, &mut spec);
    if let Some(group) = member.and_then(Node::group).filter(|group| view.group(group).is_some()) {
        spec.group = group.into();
    }
    match machine.report().and_then(|report| report.applied_revision.as_ref()) {
        Some(applied) => drop(spec.revision.get_or_insert_with(|| applied.clone())),
        None if member.is_none() => host::order_join(view, &mut spec),
        None => {}
    }
    // With a controller at work, it is that of an uninstall that was given up.
    spec.hand_back = None;
    spec.leaving = machine.is_cleaned_over_ssh();
    host::keep_current(view, &mut spec);
    repair::mark_host(view, &machine, &mut spec);
    host::withdraw_failed_order(view, &machine, &mut spec);
    (spec != host.spec).then(|| Action::new(Effect::UpdateHost(id, Box::new(spec))))
}

/// The agent reports the revision that it has, so the restored Host changes nothing on the machine.
fn restore_host(view: &View<'_>, node: &Node) -> Option<Action> {
    let identity = node.stored_identity().filter(|identity| view.host_of_join(&identity.join_id).is_none())?;
    let spec = HostSpec::new(node.group().unwrap_or_default(), identity);
    let name = node.id.name.clone();
    Some(Action::new(Effect::CreateHost { name, spec: Box::new(spec) }).guarded(node_as_seen(view, &node.id.name)))
}

fn tend_account(view: &View<'_>, name: &str) -> Option<Action> {
    let (host, account) = (view.host(name), view.account(name));
    if let Some(account) = account {
        let rightful =
            host.map(|host| host.spec.identity.join_id.as_str().into()).or_else(|| view.node(name)?.stored_join_id());
        if rightful.is_none_or(|join_id| join_id != account.join_id) {
            return Some(Action::delete(Kind::Account, &account.id).guarded(node_as_seen(view, name)));
        }
    }
    let spec = &host.filter(|host| !host.spec.group.is_empty())?.spec;
    (account.and_then(|account| account.group.as_ref()) != Some(&spec.group)).then(|| {
        Action::new(Effect::GrantAccess {
            node: name.into(),
            join_id: spec.identity.join_id.clone(),
            group: spec.group.clone(),
        })
    })
}
