//! What the metrics show.

use std::collections::BTreeMap;

use drover_api::deckhouse::node_group::NodeGroupStatus;

use crate::object::name;
use crate::view::View;

#[derive(Clone, Debug, Default)]
pub struct Overview {
    pub groups: BTreeMap<String, NodeGroupStatus>,
    /// Nodes in no group, or in one that is gone.
    pub unmanaged_nodes: Vec<String>,
    pub freezes: usize,
}

impl Overview {
    pub(crate) fn of(view: &View) -> Self {
        let groups: BTreeMap<_, _> = view
            .groups()
            .map(|group| (name(&group.metadata).to_owned(), group.status.clone().unwrap_or_default()))
            .collect();
        let unmanaged = view.nodes().filter(|node| node.group().is_none_or(|group| !groups.contains_key(group)));
        let freezes = view.gate().map_or(0, |gate| gate.spec.freezes.len());
        Overview { unmanaged_nodes: unmanaged.map(|node| node.id.name.clone()).collect(), groups, freezes }
    }
}
