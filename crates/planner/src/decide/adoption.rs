//! Nodes that something else joined: taking them into a group, and saying what that would change.

use drover_api::adoption::Claim;
use drover_api::names::{GROUP_LABEL, LAST_TEMPLATE_ANNOTATION};

use super::machine::Machine;
use super::template;
use crate::action::NodePatch;
use crate::object::Node;
use crate::view::View;
use crate::why::{Names, Why};

/// The group whose label the node is to get now.
pub(super) fn adopter(node: &Node) -> Option<&str> {
    if let Some(Claim::Adopted(group)) = &node.claim { Some(group) } else { None }
}

/// What the node would get on becoming an active member, in words.
pub(super) fn changes(view: &View<'_>, group: &str, node: &Node) -> Vec<String> {
    let Some(terms) = view.group(group) else { return Vec::new() };
    let mut patch = NodePatch::default();
    template::apply(node, &template::wanted_on(node, group, terms.spec, false), &mut patch);
    patch.labels.extend(node.group().is_none().then(|| (GROUP_LABEL.into(), Some(group.into()))));
    patch.annotations.remove(LAST_TEMPLATE_ANNOTATION);
    let entries = [("label", patch.labels), ("annotation", patch.annotations)].into_iter().flat_map(|(noun, map)| {
        map.into_iter().map(move |(key, value)| match value {
            Some(value) => format!("{noun} {key}={value}"),
            None => format!("no {noun} {key}"),
        })
    });
    let taints = patch.taints.into_iter().flatten().filter(|taint| !node.taints.contains(taint));
    entries.chain(taints.map(|taint| format!("taint {}:{}", taint.key, taint.effect))).collect()
}

/// Says that some of the group's nodes are only observed, and what that spares them.
pub(super) fn report(view: &View<'_>, group: &str) -> Option<Why> {
    let is_observed = view.is_observed(group);
    let nodes = Vec::from_iter(view.nodes_shown_in(group).filter(|node| is_observed || is_spared(node)));
    if nodes.is_empty() {
        return is_observed.then(|| Why::Observing { group: group.into() });
    }
    let mut all = Vec::from_iter(nodes.iter().flat_map(|node| changes(view, group, node)));
    all.sort();
    all.dedup();
    let changes = if all.is_empty() { "no new label or taint".into() } else { format!("{:.500}", all.join(", ")) };
    Some(Why::OnlyObserved { nodes: nodes.iter().map(|node| &node.id.name).collect(), changes })
}

pub(super) fn contest(view: &View<'_>, group: &str) -> Option<Why> {
    view.nodes_claimed_by(group).find_map(|node| match &node.claim {
        Some(Claim::Contested(groups)) => {
            Some(Why::AdoptionContested { name: node.id.name.clone(), groups: Names::from_iter(groups) })
        }
        _ => None,
    })
}

/// Whether the Host stands for an agent that is gone for good, and is to go too: first from the Node's annotation,
/// from which it would be restored.
pub(super) fn is_obsolete(machine: &Machine<'_>) -> bool {
    let Some(identity) = machine.host.map(|host| &host.spec.identity).filter(|_| machine.instance.is_none()) else {
        return false;
    };
    // Pools lose and reinstall nodes all the time. If the node returns, so does the installer's pod.
    let is_from_installer = identity.keeps_kubelet && identity.public_key.is_some() && identity.instance.is_none();
    let is_replaced = machine.node.is_none_or(|node| node.machine_id != identity.machine_id);
    let is_handed_back = machine.report().and_then(|it| it.hand_back.as_ref()).is_some_and(|it| it.failure.is_none());
    (is_from_installer && is_replaced) || (is_handed_back && machine.node.is_some_and(|node| node.group().is_none()))
}

/// A hand-over would label the node, which only its own policy may have done.
pub(super) fn is_spared(node: &Node) -> bool {
    node.claim.is_some() && adopter(node).is_none()
}
