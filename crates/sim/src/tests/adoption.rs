use drover_api::host::Host;
use drover_api::names;
use drover_api::policy::NodePolicy;
use drover_planner::object::Node;

use super::*;
use crate::cluster::{FOREIGN_KEY, TEMPLATE_KEY};

/// Nodes `old-1` and up, which something else joined, and a group that has no members.
fn found(nodes: usize) -> Sim {
    let mut sim = pool(0);
    (1..=nodes).for_each(|number| sim.cluster.add_server(&format!("old-{number}")).join_by_other_means());
    sim.wait(10);
    sim
}

impl Sim {
    fn adopt(&mut self, mode: &str) {
        self.cluster.adopt(GROUP, None, mode);
        self.wait(60);
    }

    fn all_nodes(&self) -> Vec<Node> {
        self.cluster.store.all::<Node>().cloned().collect()
    }

    fn run_installer(&mut self, name: &str) {
        self.cluster.servers.get_mut(name).unwrap().run_join_script(&mut self.cluster.store, "");
        self.wait(60);
    }
}

#[test]
fn observed_nodes_are_counted_and_not_written_to_even_when_one_dies() {
    let mut sim = found(3);
    sim.cluster.amend_policy(serde_json::json!({"mode": "Active", "repair": {"enabled": true}}));
    sim.server("old-3").is_on = false;
    sim.wait(60);
    let before = sim.all_nodes();
    sim.adopt("Observe");
    sim.run_installer("old-1");
    sim.wait(3600);
    assert_eq!((sim.status().nodes, sim.status().ready), (3, 2));
    assert!(sim.condition("Observing").unwrap().contains(&format!("label {TEMPLATE_KEY}")));
    assert_eq!(sim.all_nodes(), before);
    assert!(sim.cluster.store.names(Kind::Operation).is_empty() && sim.cluster.store.names(Kind::Host).is_empty());
}

#[test]
fn an_active_group_takes_the_nodes_of_its_pool_now_and_later_and_no_others() {
    let mut sim = found(3);
    sim.cluster.mark_as_foreign("old-1");
    sim.cluster.adopt(GROUP, Some(FOREIGN_KEY), "Active");
    sim.wait(10);
    sim.cluster.mark_as_foreign("old-2");
    sim.wait(10);
    let nodes = sim.all_nodes();
    assert_eq!(Vec::from_iter(nodes.iter().map(Node::group)), [Some(GROUP), Some(GROUP), None]);
    assert!(nodes[1].labels.contains_key(TEMPLATE_KEY) && sim.condition("Observing").is_none());
}

#[test]
fn a_node_that_two_groups_select_goes_to_neither() {
    let mut sim = found(1);
    sim.cluster.set_count("other", 0);
    sim.cluster.adopt("other", None, "Observe");
    sim.adopt("Active");
    assert!(sim.group_error().contains("all adopt node old-1") && sim.all_nodes()[0].group().is_none());
}

#[test]
fn observing_stops_a_groups_work_and_says_what_it_would_be() {
    let mut sim = joined(2);
    sim.cluster.add_server("host-3");
    sim.cluster.apply_instance("host-3");
    sim.adopt("Observe");
    let before = sim.all_nodes();
    sim.cluster.set_template(GROUP, 3);
    sim.cluster.set_count(GROUP, 3);
    sim.set_script("true");
    assert_says(&sim.progress("host-1").1, "Observing", "set spec.mode to Active");
    assert_eq!((sim.all_nodes(), sim.runs()), (before.clone(), vec![0, 0, 0]));

    // As `kubectl delete -f` does.
    sim.cluster.store.delete(Kind::Policy, GROUP);
    sim.wait(2);
    assert_eq!(sim.all_nodes(), before);
    sim.wait(120);
    assert_eq!((sim.nodes().len(), sim.status().up_to_date), (3, 3));
}

#[test]
fn an_installed_agent_gets_its_first_revision_through_the_gate_and_goes_with_its_node() {
    let mut sim = found(2);
    sim.adopt("Active");
    sim.cluster.mark_gate(|gate, mark| gate.pause = Some(mark));
    sim.run_installer("old-1");
    assert_says(&sim.progress("old-1").1, "Paused", "drover resume");
    sim.cluster.mark_gate(|gate, _| gate.pause = None);
    sim.wait(60);
    assert_eq!((sim.runs(), sim.status().up_to_date), (vec![1, 0], 2));
    let join_id = sim.host("old-1").spec.identity.join_id.clone();

    sim.server("old-1").is_on = false;
    sim.cluster.store.delete(Kind::Node, "old-1");
    sim.wait(10);
    assert!(sim.cluster.store.get::<Host>("old-1").is_none() && sim.group_error().is_empty());
    sim.server("old-1").power_on();
    sim.wait(10);
    sim.run_installer("old-1");
    assert_eq!(sim.host("old-1").spec.identity.join_id, join_id);
    assert!(sim.all_nodes()[0].annotations.contains_key(names::CHECKSUM_ANNOTATION));
}

#[test]
fn a_node_that_is_reinstalled_under_its_node_object_gets_an_agent_again() {
    let mut sim = found(1);
    sim.adopt("Active");
    sim.run_installer("old-1");
    sim.server("old-1").reinstall();
    sim.server("old-1").join_by_other_means();
    let machine_id = sim.server("old-1").facts.machine_id.clone();
    sim.cluster.store.edit("old-1", |node: &mut Node| node.machine_id.clone_from(&machine_id));
    sim.wait(10);
    sim.run_installer("old-1");
    assert_eq!((&sim.host("old-1").spec.identity.machine_id, sim.status().up_to_date), (&machine_id, 1));
}

/// Both nodes have a StaticInstance, and the group's count asks for them.
fn found_with_ssh() -> Sim {
    let mut sim = found(2);
    sim.adopt("Observe");
    ["old-1", "old-2"].into_iter().for_each(|name| sim.cluster.apply_instance(name));
    sim.scale(2);
    sim
}

#[test]
fn ssh_takes_no_node_whose_policy_does_not_say_active() {
    let mut sim = found_with_ssh();
    sim.cluster.store.edit(GROUP, |policy: &mut NodePolicy| policy.spec.mode = None);
    sim.wait(120);
    assert!(sim.cluster.store.names(Kind::Host).is_empty() && sim.all_nodes().iter().all(|it| it.group().is_none()));
    sim.adopt("Active");
    assert_eq!(sim.cluster.store.names(Kind::Host), ["old-1", "old-2"]);
}

#[test]
fn a_node_is_taken_out_of_its_group_without_harm_to_it_or_another() {
    let mut sim = found_with_ssh();
    sim.adopt("Active");
    sim.cluster.store.delete(Kind::Policy, GROUP);
    sim.wait(10);
    sim.cluster.store.edit("old-1", |node: &mut Node| drop(node.labels.remove(names::GROUP_LABEL)));
    sim.wait(10);
    sim.scale(1);
    sim.cluster.delete_instance("old-1");
    sim.wait(120);
    sim.server("old-1").is_on = false;
    sim.cluster
        .store
        .edit("old-1", |it: &mut Host| it.status.get_or_insert_default().hand_back = Some(Default::default()));
    sim.wait(10);
    assert_eq!((sim.nodes().len(), sim.cluster.store.names(Kind::Host)), (2, vec!["old-2".to_owned()]));
    assert!(sim.all_nodes()[0].annotations.is_empty() && sim.group_error().is_empty(), "{:?}", sim.all_nodes());
}
