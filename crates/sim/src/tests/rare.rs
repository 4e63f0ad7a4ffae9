//! Faults that only one seed in thousands came upon, each without the rest of its story.

use drover_api::cloud::CloudKind;
use drover_api::operation::{Operation, OperationSpec};
use drover_planner::object::Node;
use jiff::SignedDuration;
use serde_json::json;

use super::machines::{HOUR, cloud};
use super::*;
use crate::check;
use crate::cluster::{ASKS_APPROVAL, Ailment, FAILS};
use crate::faults::LATEST_CALL;
use crate::rng::Rng;

impl Sim {
    #[track_caller]
    fn wait_until(&mut self, holds: impl Fn(&Cluster) -> bool) {
        for _ in 0..HOUR {
            if holds(&self.cluster) {
                return;
            }
            self.wait(1);
        }
        panic!("it did not come about");
    }

    #[track_caller]
    fn assert_comes_to_rest(&mut self) {
        self.faults = Default::default();
        self.wait(HOUR);
        check::at_rest(&self.cluster).unwrap();
    }
}

/// It makes a machine for each request, and drover's actions are slow.
fn one_machine_on_order(seed: u64) -> Sim {
    let mut sim = cloud(CloudKind::OpenStack);
    (sim.rng, sim.faults.action_delay) = (Rng::new(seed), SignedDuration::from_secs(4));
    sim.cluster.set_machines(GROUP, json!({"minPerZone": 1, "maxPerZone": 1}));
    sim
}

#[test]
fn an_instance_that_is_deleted_at_once_gets_no_second_machine() {
    for seed in 0..40 {
        let mut sim = one_machine_on_order(seed);
        sim.faults.failed_writes = 50;
        sim.wait_until(|cluster| !cluster.cloud.made.is_empty());
        sim.cluster.store.delete(Kind::CloudInstance, &sim.machines()[0]);
        sim.wait(600);
        // If the order went out before any list succeeded, its orphan looks like a sign of a restore.
        sim.cluster.mark_gate(|gate, _| gate.pause = None);
        sim.assert_comes_to_rest();
    }
}

#[test]
fn an_order_that_a_restore_brings_back_gets_no_second_machine() {
    let mut sim = one_machine_on_order(0);
    sim.wait_until(|cluster| cluster.gate().is_some_and(|gate| !gate.orders.is_empty()));
    assert_eq!(sim.cluster.store.names(Kind::CloudInstance), [""; 0]);
    let backup = sim.cluster.back_up();
    sim.wait_until(|cluster| !cluster.cloud.made.is_empty());
    sim.restore(backup, false);
    sim.assert_comes_to_rest();
    // The first has lost its token, so it is found, deleted, and replaced under another name.
    assert_eq!(sim.turnover(), (2, 1));
}

#[test]
fn a_retirement_goes_on_though_two_of_its_operations_are_deleted_under_a_pause() {
    let mut sim = one_machine_on_order(0);
    sim.wait(300);
    sim.cluster.retire(&sim.machines()[0]);
    sim.wait_until(|cluster| !cluster.cloud.deleted.is_empty());
    sim.cluster.mark_gate(|gate, mark| gate.pause = Some(mark));
    for _ in 0..2 {
        let open = sim.cluster.open_operations().find_map(|open| open.metadata.name.clone()).unwrap();
        sim.cluster.store.delete(Kind::Operation, &open);
        sim.wait(60);
    }
    sim.cluster.mark_gate(|gate, _| gate.pause = None);
    sim.assert_comes_to_rest();
}

#[test]
fn a_node_that_is_deleted_after_a_failed_update_is_taken_back_and_mended() {
    let mut sim = joined(1);
    sim.set_script(FAILS);
    assert!(sim.cluster.store.all::<Operation>().any(|update| update.phase() == Phase::Failed));
    sim.cluster.store.delete(Kind::Node, "host-1");
    sim.wait(30);
    sim.server("host-1").restart_kubelet();
    sim.wait(30);
    assert_eq!(sim.cluster.store.get::<Node>("host-1").and_then(Node::group), Some(GROUP));
    sim.cluster.store.delete(Kind::Script, GROUP);
    sim.assert_comes_to_rest();
}

#[test]
fn a_lost_machine_is_replaced_though_a_late_request_has_made_another_of_its_name() {
    let mut sim = cloud(CloudKind::External);
    sim.cluster.set_machines(GROUP, json!({"minPerZone": 1, "maxPerZone": 1}));
    sim.wait(300);
    let name = sim.machines().remove(0);
    let owner = sim.cluster.cloud.machines[&name].owner.clone();
    sim.cluster.cloud.fails_lists = true;
    sim.cluster.lose_machine(&name);
    sim.wait(60);
    sim.cluster.cloud.fails_lists = false;
    sim.cluster.add_machine(&name, "a");
    sim.cluster.cloud.machines.entry(name.clone()).and_modify(|vm| (vm.owner, vm.group) = (owner, GROUP.into()));
    sim.wait(HOUR);
    sim.assert_comes_to_rest();
    assert_eq!(sim.cluster.cloud.deleted, [name]);
}

#[test]
fn a_silent_node_is_not_given_up_while_a_namesake_of_its_machine_runs() {
    for is_restored in [false, true] {
        let mut sim = cloud(CloudKind::External);
        sim.cluster.set_machines(GROUP, json!({"minPerZone": 1, "maxPerZone": 1}));
        sim.wait(300);
        let name = sim.machines().remove(0);
        is_restored.then(|| sim.cluster.store.delete(Kind::CloudInstance, &name));
        sim.cluster.cloud.machines.entry(name.clone()).and_modify(|vm| vm.id.id = "the-second".into());
        sim.ail(&name, Ailment::CutOff);
        sim.wait(120);
        sim.server(&name).ailment = None;
        sim.assert_comes_to_rest();
        assert_eq!((sim.nodes(), sim.turnover()), (vec![name], (1, 0)));
    }
}

#[test]
fn a_drain_that_ends_after_its_group_came_to_be_observed_can_be_released() {
    for seed in 0..20 {
        let mut sim = joined(1);
        (sim.rng, sim.faults.watch_lag) = (Rng::new(seed), SignedDuration::from_secs(12));
        sim.cluster.annotate("host-1", drover_api::names::DRAINING_ANNOTATION);
        sim.wait_until(|cluster| cluster.store.all::<Operation>().any(|it| it.began(Phase::Drained).is_some()));
        sim.cluster.amend_policy(json!({"mode": "Observe"}));
        sim.wait(120);
        sim.cluster.release("host-1");
        sim.wait(120);
        sim.assert_comes_to_rest();
    }
}

#[test]
fn a_lower_count_and_a_disruptive_update_do_not_cancel_each_other_for_ever() {
    for seconds_apart in 0..10 {
        let mut sim = joined(2);
        sim.cluster.set_script(GROUP, ASKS_APPROVAL);
        sim.wait(seconds_apart);
        sim.cluster.set_count(GROUP, 1);
        sim.assert_comes_to_rest();
        assert!(sim.cluster.store.names(Kind::Operation).len() < 8, "{seconds_apart} s apart");
    }
}

#[test]
fn a_retirement_that_cancels_an_update_does_not_count_on_its_cordon() {
    for seed in 0..200 {
        let mut sim = joined(1);
        sim.cluster.set_script(GROUP, ASKS_APPROVAL);
        sim.wait_until(|cluster| cluster.store.all::<Node>().any(|node| node.unschedulable));
        sim.rng = Rng::new(seed);
        (sim.faults.action_delay, sim.faults.watch_lag) = (SignedDuration::from_secs(3), SignedDuration::from_secs(4));
        sim.wait(seed as i64 % 8);
        sim.cluster.retire("host-1");
        let is_cleaning =
            |cluster: &Cluster| cluster.open_operations().any(|it| it.phase() >= Phase::Cleaning && it.is_retirement());
        sim.wait_until(is_cleaning);
        let owner = sim.cluster.store.get::<Node>("host-1").map(|node| node.cordoned_by().unwrap_or_default());
        assert!(owner.is_none_or(|owner| owner.starts_with("retire-")), "seed {seed}: {owner:?}");
    }
}

#[test]
fn manifests_that_come_back_faster_than_the_watch_retire_no_host() {
    for seed in 0..100 {
        let mut sim = joined(1);
        (sim.rng, sim.faults.watch_lag) = (Rng::new(seed), SignedDuration::from_secs(12));
        sim.cluster.delete_manifests();
        sim.wait(1);
        sim.cluster.apply_manifests();
        sim.wait(120);
        assert_eq!(sim.cluster.store.names(Kind::Operation), [""; 0], "seed {seed}");
    }
}

#[test]
fn a_node_whose_hand_over_is_cut_short_by_its_retirement_is_not_taken_for_cleaned() {
    let mut sim = pool(0);
    sim.cluster.add_server("legacy").join_by_other_means();
    sim.wait(10);
    sim.cluster.apply_instance("legacy");
    sim.faults.action_delay = SignedDuration::from_secs(4);
    sim.cluster.set_count(GROUP, 1);
    sim.wait_until(|cluster| cluster.store.has(Kind::Host, "legacy"));
    sim.cluster.retire("legacy");
    sim.wait_until(|cluster| !cluster.store.has(Kind::Node, "legacy"));
    let retirement = sim.cluster.store.all::<Operation>().find(|it| it.is_retirement()).unwrap();
    let is_said_clean = retirement.status.as_ref().unwrap().uncleaned.is_none();
    assert_eq!((is_said_clean, sim.server("legacy").kubelet_is_gone()), (false, false));
}

#[test]
fn a_new_leader_deletes_no_machine_while_the_last_ones_request_may_make_it_again() {
    let mut sim = cloud(CloudKind::External);
    sim.cluster.set_machines(GROUP, json!({"minPerZone": 1, "maxPerZone": 1}));
    sim.wait_until(|cluster| cluster.store.all::<Node>().any(Node::is_in_service));
    let (name, joined_at) = (sim.machines().remove(0), sim.now());
    sim.depose();
    sim.cluster.retire(&name);
    sim.wait_until(|cluster| !cluster.cloud.deleted.is_empty());
    assert!(sim.now() > joined_at + LATEST_CALL);
}

#[test]
fn a_slot_is_freed_when_its_operation_is_made_again_for_another_node() {
    let mut sim = joined(2);
    sim.cluster.workload.replicas = 2;
    sim.cluster.workload.min_available = 2;
    sim.wait(30);
    sim.cluster.retire("host-1");
    sim.wait(30);
    let first = sim.cluster.open_operations().next().unwrap().clone();
    let name = first.metadata.name.unwrap();
    assert!(sim.cluster.gate().unwrap().has_slot("host-1", &name));
    sim.cluster.store.delete(Kind::Operation, &name);
    let join_id = sim.server("host-2").join_id().map(String::from);
    sim.cluster.store.create(Operation::new(&name, OperationSpec { node: "host-2".into(), join_id, ..first.spec }));
    sim.cluster.workload.min_available = 0;
    sim.assert_comes_to_rest();
}
