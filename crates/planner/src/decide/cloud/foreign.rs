//! A node on a cloud machine that someone else made. drover labels it and notices when it is gone, and that is all.

use drover_api::cloud::{CloudMachine, Instance, InstancePhase, InstanceSpec};
use drover_api::deckhouse::node_group::NodeType;
use drover_api::status::NameReference;
use jiff::SignedDuration;

use super::life;
use super::link::Link;
use crate::action::{Action, CloudAnswer, CloudWork, Effect};
use crate::decide::admission::node_as_seen;
use crate::decide::machine::Machine;
use crate::decide::{repair, retirement};
use crate::object::{Id, Kind, Node};
use crate::view::View;
use crate::why::{CloudWhy, Names, Why};

const WHILE_UNKNOWN: SignedDuration = SignedDuration::from_mins(10);

/// `None` for a group of another type. One with no CloudProvider at all is in a cloud that drover does not know.
fn try_link<'a>(view: &View<'a>, group: &str) -> Option<Result<Link<'a>, Why>> {
    let terms =
        view.group(group).filter(|it| matches!(it.spec.node_type, NodeType::CloudStatic | NodeType::CloudPermanent))?;
    Some(Link::of_group(view, terms, None)).filter(|link| !matches!(link, Err(Why::Cloud(CloudWhy::NoProvider { .. }))))
}

fn link_of<'a>(view: &View<'a>, group: &str) -> Option<Link<'a>> {
    try_link(view, group)?.ok()
}

/// `None` until the cloud has answered. Another network may have a machine with the same address.
fn found<'a>(view: &View<'a>, link: &Link<'a>, node: &Node) -> Option<Option<&'a CloudMachine>> {
    let Ok(CloudAnswer::Machine(found)) = &link.last(view, &node.id.name, "Find")?.answer else { return None };
    let is_named = |it: &&CloudMachine| node.provider_id.rsplit('/').next() == Some(&it.id.id);
    Some(found.as_ref().filter(|it| node.provider_id.is_empty() || is_named(it)))
}

/// Why some of the group's nodes are not tied to their machines.
pub(super) fn trouble<'a>(view: &View<'a>, group: &'a str) -> Option<Why> {
    let mut untied = view.nodes_in(group).filter(|node| view.machine(&node.id.name).is_none()).peekable();
    let link = match try_link(view, group).filter(|_| untied.peek().is_some())? {
        Ok(link) => link,
        Err(why) => return Some(why),
    };
    let nodes: Names = untied.filter(|node| found(view, &link, node) == Some(None)).map(|node| &node.id.name).collect();
    (!nodes.is_empty()).then(|| CloudWhy::MachinesNotFound { provider: link.name.into(), nodes }.into())
}

/// Whether the kubelets of a group's hosts leave their provider IDs to a cloud-controller-manager.
pub fn has_manager(view: &View<'_>, group: &str) -> bool {
    link_of(view, group).is_some_and(|link| link.provider.spec.cloud_controller_manager)
}

/// Looks for the node's machine by its address, and records what is found.
pub fn find<'a>(view: &View<'a>, machine: &Machine<'a>, node: &Node) -> Option<Action> {
    let (name, link) = (machine.name, link_of(view, node.group()?).filter(|_| !machine.is_made_by_drover())?);
    // A kubelet writes its own addresses, while a Host's were admitted.
    let addresses = machine.host.map_or(&node.addresses, |host| &host.spec.identity.addresses);
    let address =
        addresses.iter().find_map(|it| it.parse().ok()).filter(|_| view.machine(name).is_none() && node.is_ready())?;
    let Some(found) = found(view, &link, node).flatten() else {
        return link.ask(view, name, WHILE_UNKNOWN, CloudWork::Find { name: name.into(), address });
    };
    let spec = InstanceSpec {
        group: node.group()?.into(),
        provider: link.name.into(),
        zone: found.id.zone.clone(),
        cause: format!("its node has the address {address}"),
        machine: Some(found.id.clone()),
        foreign: true,
        node_uid: Some(node.id.uid.clone()),
        ..InstanceSpec::default()
    };
    Some(
        Action::new(Effect::CreateMachine { name: name.into(), spec: Box::new(spec) })
            .guarded(node_as_seen(view, name)),
    )
}

pub(super) fn plan<'a>(view: &View<'a>, instance: &'a Instance) -> Vec<Action> {
    let id = Id::from(&instance.metadata);
    let by_node = view.node(&id.name).map(|node| Machine::of_node(view, node));
    let machine =
        by_node.or_else(|| Some(Machine::of_host(view, view.host(&id.name)?))).filter(|it| it.cloud.is_some());
    let Some(machine) = machine else { return vec![Action::delete(Kind::CloudInstance, &id)] };
    if machine.is_lost() {
        return Vec::from_iter(retirement::open_if_due(view, &machine));
    }
    let mut status = instance.status.clone().unwrap_or_default();
    status.node_ref = Some(NameReference { name: id.name });
    // A node of a group that is gone is left as it is.
    let link = link_of(view, machine.group()).filter(|_| !machine.is_control_plane());
    let link = link.and_then(|_| Link::to(view, &instance.spec.provider).ok());
    let mut question = None;
    // Only credentials that have shown the machine are believed when they deny it.
    match link.as_ref().zip(instance.machine()) {
        Some((link, _)) if link.has_shown(view, machine.name) => status.seen_with = Some(link.digest.clone()),
        Some((link, it)) => {
            let work = CloudWork::Get { name: machine.name.into(), id: it.id.clone() };
            question = link.ask(view, machine.name, WHILE_UNKNOWN, work);
        }
        None => {}
    }
    let link = link.filter(|_| machine.node.is_none() || repair::silent_since(view, &machine).is_some());
    if link.as_ref().is_some_and(|link| link.confirms_gone(view, instance, "Get")) {
        return Vec::from_iter(life::write(
            view,
            instance,
            status,
            InstancePhase::Gone,
            Some(&Why::from(CloudWhy::MachineGone)),
        ));
    }
    match life::write(view, instance, status, InstancePhase::Running, None) {
        Some(write) => vec![write],
        None => link.map_or(Vec::from_iter(question), |link| life::look_for(view, &link, instance)),
    }
}
