//! Whether the control plane can spare a node. No excuse counts here, since none gives etcd its majority back.

use drover_api::gate::Slot;
use drover_api::names::{CONTROL_PLANE_LABELS, ETCD_LABEL};

use super::machine::Machine;
use crate::index::Index;
use crate::object::{Node, Pod};
use crate::view::View;
use crate::why::{Names, Why};

/// The etcd of a node that is down may be alive. Two that are down must still be mended, one after the other.
pub(super) fn refusal(view: &View<'_>, machine: &Machine<'_>, slots: &[Slot]) -> Option<Why> {
    let node = machine.node.filter(|node| node.is_control_plane())?;
    let is_out = |peer: &&Node| {
        let is_down = !peer.is_ready() && node.is_ready();
        peer.id.name != machine.name && (is_down || slots.iter().any(|slot| slot.node == peer.id.name))
    };
    let nodes: Names = view.control_plane().filter(is_out).map(|peer| &peer.id.name).collect();
    if !nodes.is_empty() {
        let out = format!("these are down or being worked on: {nodes}");
        return Some(Why::OthersUnavailable { among: "the control plane".into(), out });
    }
    Pod::CONTROL_PLANE.into_iter().find_map(|component| lacking_majority(view, node, component))
}

/// Where the component runs in no static pod, the nodes speak for it. A node that should have its pod and shows
/// none counts as down.
fn lacking_majority(view: &View<'_>, node: &Node, component: &'static str) -> Option<Why> {
    let pods: Vec<&Pod> = view.find(Index::ControlPlanePodsByComponent, component).collect();
    let pod_on = |node: &Node| pods.iter().find(|pod| pod.node == node.id.name);
    let is_labelled = |node: &Node| node.labels.contains_key(ETCD_LABEL);
    let goes_by_label = component == Pod::ETCD && view.control_plane().any(is_labelled);
    let should_run_it = |node: &Node| match goes_by_label {
        true => is_labelled(node),
        false => CONTROL_PLANE_LABELS.iter().any(|label| node.labels.contains_key(label)),
    };
    let members: Vec<&Node> = view.control_plane().filter(|it| pod_on(it).is_some() || should_run_it(it)).collect();
    // One that is broken here is no loss.
    pod_on(node).filter(|own| own.is_ready && node.is_ready())?;
    let (well, unwell): (Vec<&Node>, Vec<&Node>) = (members.iter().filter(|peer| peer.id.name != node.id.name))
        .partition(|peer| pod_on(peer).is_some_and(|pod| pod.is_ready));
    (!unwell.is_empty() && well.len() * 2 <= members.len())
        .then(|| Why::NoMajority { component, nodes: unwell.iter().map(|peer| &peer.id.name).collect() })
}
