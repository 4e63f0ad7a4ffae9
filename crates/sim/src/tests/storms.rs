use drover_api::names::REBOOT_ANNOTATION;
use drover_api::repair::Freeze;
use drover_planner::object::Node;
use serde_json::json;

use super::repairs::fleet;
use super::*;
use crate::check;
use crate::cluster::Ailment;

impl Sim {
    fn hang(&mut self, hosts: usize, seconds_apart: i64) {
        for number in 1..=hosts {
            self.ail(&format!("host-{number}"), Ailment::Hung);
            self.wait(seconds_apart);
        }
    }

    fn freezes(&self) -> Vec<&str> {
        self.cluster.gate().unwrap().freezes.iter().map(|freeze| freeze.reason.code.as_str()).collect()
    }

    fn all_boots(&self) -> usize {
        self.boots().iter().sum()
    }
}

#[test]
fn with_most_nodes_down_nothing_is_replaced_and_a_person_can_order_paced_reboots() {
    let mut sim = fleet(10, json!({}));
    sim.hang(6, 0);
    sim.wait(5 * 3600);
    assert_eq!((sim.all_boots(), sim.nodes().len(), sim.freezes()), (0, 10, vec!["Storm", "Storm", "Burst"]));
    (1..=6).for_each(|number| sim.cluster.annotate(&format!("host-{number}"), REBOOT_ANNOTATION));
    let turns = sim.turns(120);
    assert_eq!((turns.iter().map(Vec::len).max(), sim.all_boots()), (Some(2), 6));
    sim.wait(600);
    check::at_rest(&sim.cluster).unwrap();
}

#[test]
fn three_nodes_within_a_minute_are_left_alone_whatever_the_share_and_three_that_take_longer_are_not() {
    for (seconds_apart, boots) in [(30, 0), (31, 3)] {
        let mut sim = fleet(12, json!({}));
        sim.hang(3, seconds_apart);
        sim.wait(900);
        assert_eq!(sim.all_boots(), boots);
    }
}

#[test]
fn kubelets_that_start_together_are_no_storm_unless_they_stay_not_ready() {
    for (complaint, seconds) in [("PLEG is not healthy", 12), ("failed to initialize CSINode: timed out", 40)] {
        let mut sim = fleet(3, json!({}));
        sim.cluster.servers.values_mut().for_each(|it| (it.is_unwell, it.complaint) = (true, complaint.into()));
        sim.wait(seconds);
        assert!(sim.cluster.store.all::<Node>().all(Node::has_failed) && sim.freezes().is_empty());
        assert_eq!(sim.cluster.open_operations().count(), 0);
        sim.wait(600);
        assert_eq!((sim.all_boots(), sim.freezes()), (0, vec!["Storm", "Storm", "Burst"]));
    }
}

#[test]
fn a_storm_in_one_zone_freezes_that_zone_only() {
    let mut sim = fleet(13, json!({"after": "10m"}));
    for node in ["host-1", "host-2", "host-3", "host-5"] {
        sim.cluster
            .store
            .edit(node, |node: &mut Node| drop(node.labels.insert("topology.kubernetes.io/zone".into(), "a".into())));
    }
    sim.hang(4, 90);
    sim.wait(900);
    assert_eq!((sim.all_boots(), sim.server("host-4").boots), (1, 1));
    assert_says(&sim.progress("host-1").1, "Frozen", "nodes of topology.kubernetes.io/zone=a have failed");
}

#[test]
fn the_cool_down_outlasts_a_crash_and_holds_a_rollout_back() {
    let mut sim = fleet(4, json!({}));
    sim.hang(3, 0);
    sim.wait(600);
    sim.cluster.servers.values_mut().for_each(|server| server.ailment = None);
    sim.set_script("true");
    sim.crash();
    sim.wait(235);
    let canary = sim.cluster.open_operations().next().unwrap().spec.node.clone();
    assert_says(&sim.progress(&canary).1, "Frozen", "That has passed");
    sim.wait(40);
    assert_eq!((sim.status().up_to_date, sim.freezes().len()), (4, 0));
}

#[test]
fn hosts_that_are_known_to_be_off_are_switched_on_in_a_storm_and_after_an_outage() {
    let mut sim = fleet(5, json!({"fence": true}));
    let outage = Freeze::after_outage(sim.now());
    sim.cluster.mark_gate(|gate, _| gate.freezes.push(outage));
    sim.hang(3, 0);
    sim.server("host-4").is_on = false;
    sim.wait(30);
    assert_eq!(sim.boots(), [0, 0, 0, 1, 0, 0]);
    sim.wait(600);
    sim.server("host-5").is_on = false;
    sim.wait(30);
    assert_eq!(sim.boots(), [0, 0, 0, 1, 1, 0]);
}

#[test]
fn a_storm_holds_back_a_lower_count() {
    let mut sim = fleet(5, json!({}));
    sim.hang(3, 0);
    sim.wait(60);
    sim.scale(2);
    sim.wait(3600);
    assert_eq!((sim.nodes().len(), sim.progress("host-1").1.code.as_str()), (5, "Frozen"));
}
