//! Nodes on cloud machines that someone else made.

use drover_api::cloud::{CloudKind, CloudProvider};
use drover_api::deckhouse::node_group::NodeType;
use drover_api::names::{REGION_LABEL, ZONE_LABEL};
use drover_planner::object::Node;

use super::machines::{HOUR, cloud};
use super::*;
use crate::cluster::PROVIDER;

const NODES: [&str; 2] = ["theirs-1", "theirs-2"];

/// Each Node has its provider ID before it is labelled into the group.
fn adopted(provider_ids: [&str; 2]) -> Sim {
    let mut sim = cloud(CloudKind::External);
    sim.cluster.edit_group(GROUP, |spec| spec.node_type = NodeType::CloudStatic);
    for (name, id) in NODES.into_iter().zip(provider_ids) {
        sim.cluster.add_machine(name, "b").join_by_other_means();
        sim.wait(5);
        sim.cluster.store.edit(name, |node: &mut Node| node.provider_id = id.into());
        sim.cluster.relabel(name, GROUP);
    }
    sim.wait(30);
    sim
}

#[test]
fn a_node_is_labelled_never_deleted_and_goes_with_its_machine() {
    let mut sim = adopted(["model:///vm-0", ""]);
    for node in sim.cluster.store.all::<Node>() {
        assert_eq!([ZONE_LABEL, REGION_LABEL].map(|key| node.labels.get(key).unwrap()), ["b", "north"]);
    }
    sim.cluster.rotate_credentials();
    sim.wait(30);
    sim.crash();
    sim.server(NODES[1]).is_on = false;
    sim.cluster.lose_machine(NODES[0]);
    sim.wait(2 * HOUR);
    assert_eq!((sim.nodes(), sim.turnover()), (vec![NODES[1].into()], (2, 0)));
}

#[test]
fn another_accounts_word_removes_no_silent_node() {
    let mut sim = adopted([""; 2]);
    sim.cluster.cloud.is_other_account = true;
    sim.cluster.rotate_credentials();
    sim.server(NODES[0]).is_on = false;
    sim.wait(2 * HOUR);
    assert_eq!(sim.nodes(), NODES);
}

#[test]
fn a_machine_that_only_shares_its_address_is_not_the_nodes() {
    let mut sim = adopted(["other:///vm-9", ""]);
    assert_eq!(sim.cluster.store.names(Kind::CloudInstance), [NODES[1]]);
    assert!(sim.group_error().contains("provider ID of theirs-1;"), "{}", sim.group_error());

    let spec = sim.cluster.store.get::<CloudProvider>(PROVIDER).unwrap().spec.clone();
    sim.cluster.store.create(CloudProvider::new("second", spec));
    sim.wait(5);
    assert!(sim.group_error().contains("any of the CloudProviders"), "{}", sim.group_error());
}
