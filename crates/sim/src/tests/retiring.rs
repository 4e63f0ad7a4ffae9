use drover_api::names::REUSE_ANNOTATION;
use drover_api::static_instance::StaticInstance;
use drover_planner::Event;
use drover_planner::action::{Effect, Status};
use drover_planner::object::Node;

use super::*;
use crate::check;
use crate::cluster::instance_name;

/// Every node has pods, and none may be evicted.
fn joined_and_pinned(servers: usize) -> Sim {
    let mut sim = joined(servers);
    (sim.cluster.workload.replicas, sim.cluster.workload.min_available) = (10 * servers, 10 * servers);
    sim.wait(1);
    sim
}

fn retire(sim: &mut Sim, nodes: &[&str]) {
    nodes.iter().for_each(|node| sim.cluster.retire(node));
    sim.wait(10);
}

#[test]
fn a_lower_count_takes_a_node_that_is_down_first() {
    let mut sim = joined(3);
    sim.server("host-1").is_on = false;
    sim.wait(5);
    sim.scale(2);
    sim.wait(120);
    assert_eq!(sim.nodes(), ["host-2", "host-3"]);
    assert_says(&sim.reason("host-1"), "SetAside", "drover reuse");
}

#[test]
fn a_lower_count_leaves_a_node_with_a_local_volume_until_it_is_named() {
    let mut sim = joined(2);
    sim.cluster.add_local_volume("host-2");
    sim.scale(0);
    assert_eq!(sim.nodes(), ["host-2"]);
    assert!(sim.group_error().contains("host-2 hold local volumes"), "{}", sim.group_error());
    retire(&mut sim, &["host-2"]);
    assert!(sim.nodes().is_empty());
}

#[test]
fn the_budget_names_who_holds_it_and_can_be_raised() {
    let mut sim = joined_and_pinned(3);
    retire(&mut sim, &["host-1", "host-2"]);
    assert_says(&sim.progress("host-2").1, "BudgetInUse", "at work on host-1");
    sim.cluster.set_budget(GROUP, 2);
    sim.wait(5);
    assert_eq!(sim.progress("host-2").0, Phase::Draining);
}

#[test]
fn a_node_that_is_down_uses_up_the_budget() {
    let mut sim = joined(2);
    sim.server("host-2").is_on = false;
    sim.wait(5);
    retire(&mut sim, &["host-1"]);
    assert_says(&sim.progress("host-1").1, "BudgetInUse", "down or cordoned: host-2");
}

#[test]
fn nodes_that_are_down_draw_on_the_repair_limit() {
    let mut sim = joined(3);
    sim.cluster.servers.values_mut().for_each(|server| server.is_on = false);
    sim.wait(5);
    retire(&mut sim, &["host-1", "host-2", "host-3"]);
    assert_eq!((sim.progress("host-1").0, sim.progress("host-2").0), (Phase::Cleaning, Phase::Cleaning));
    assert_says(&sim.progress("host-3").1, "RepairLimitInUse", "2 nodes");
}

#[test]
fn a_large_group_takes_no_rest_while_a_higher_count_could_save_a_host() {
    let mut sim = joined_and_pinned(100);
    sim.scale(99);
    assert_eq!(sim.cluster.open_operations().next().map(|open| open.phase()), Some(Phase::Draining));
    // The first change makes it plan, and the second comes in the same instant.
    let [_, actions] = [98, 100].map(|count| {
        sim.cluster.set_count(GROUP, count);
        let (group, now) = (sim.cluster.store.get::<NodeGroup>(GROUP).unwrap().clone(), sim.now());
        sim.planner().observe(Event::Seen(group.into()), now);
        sim.planner().plan(now)
    });
    let cancels = |status: &Status| matches!(status, Status::Operation(it) if it.phase == Phase::Cancelled);
    assert!(actions.iter().any(|it| matches!(&it.effect, Effect::SetStatus(_, status) if cancels(status))));
}

#[test]
fn a_blocked_drain_names_the_budget_and_a_higher_count_undoes_it() {
    let mut sim = joined_and_pinned(1);
    sim.scale(0);
    assert_says(&sim.progress("host-1").1, "EvictionRefused", "budget web");
    assert!(sim.cluster.store.get::<Node>("host-1").unwrap().unschedulable);
    sim.scale(1);
    check::at_rest(&sim.cluster).unwrap();
}

#[test]
fn a_drain_that_times_out_is_not_a_drain() {
    let mut sim = joined(1);
    (sim.cluster.workload.replicas, sim.cluster.workload.hangs) = (1, true);
    sim.wait(1);
    retire(&mut sim, &["host-1"]);
    sim.wait(3600);
    let (phase, reason) = sim.progress("host-1");
    assert_eq!(phase, Phase::Draining);
    assert_says(&reason, "DrainTimedOut", "default/web-0");
}

#[test]
fn a_dead_node_with_a_stateful_pod_stays_until_it_is_forgotten() {
    let mut sim = joined(1);
    (sim.cluster.workload.replicas, sim.cluster.workload.stateful) = (1, 1);
    sim.wait(1);
    sim.server("host-1").is_on = false;
    sim.scale(0);
    sim.wait(600);
    assert_says(&sim.progress("host-1").1, "PodsUnconfirmed", "drover forget host-1");
    sim.cluster.forget("host-1");
    sim.wait(10);
    assert!(sim.nodes().is_empty());
}

#[test]
fn one_deleted_instance_retires_its_host_and_two_together_do_not() {
    let mut sim = joined(3);
    sim.cluster.delete_instance("host-1");
    sim.wait(30);
    assert_eq!(sim.nodes(), ["host-2", "host-3"]);
    sim.cluster.delete_instance("host-2");
    sim.wait(2);
    sim.cluster.delete_instance("host-3");
    sim.wait(60);
    assert_eq!(sim.nodes(), ["host-2", "host-3"]);
    assert!(sim.cluster.store.names(Kind::StaticInstance).is_empty());
}

#[test]
fn history_keeps_the_latest_two_hundred_operations() {
    let mut sim = pool(0);
    let control = sim.cluster.add_server("control");
    control.join_by_other_means();
    control.is_control_plane = true;
    sim.wait(1);
    retire(&mut sim, &["control"]);
    let oldest = sim.cluster.store.names(Kind::Operation).remove(0);
    for _ in 0..200 {
        sim.cluster.retire("control");
        sim.wait(1);
    }
    sim.wait(5);
    let history = sim.cluster.store.names(Kind::Operation);
    assert_eq!(history.len(), 200);
    assert!(!history.contains(&oldest));
}

#[test]
fn a_count_lowered_just_before_an_instance_is_pruned_drains_only_that_one() {
    let mut sim = joined(3);
    sim.cluster.set_count(GROUP, 2);
    sim.wait(5);
    assert_says(&sim.progress("host-3").1, "CountSettling", "deletes a StaticInstance");
    sim.cluster.delete_instance("host-1");
    sim.wait(60);
    assert_eq!(sim.nodes(), ["host-2", "host-3"]);
}

#[test]
fn a_lower_count_takes_a_cordoned_node_rather_than_wait_behind_it() {
    let mut sim = joined(2);
    sim.cluster.workload.replicas = 20;
    sim.wait(1);
    sim.cluster.cordon("host-1");
    sim.scale(1);
    sim.wait(60);
    assert_eq!(sim.nodes(), ["host-2"]);
}

#[test]
fn a_lower_count_leaves_a_node_that_is_labelled_for_a_missing_group() {
    let mut sim = joined(1);
    sim.cluster.relabel("host-1", "mistyped");
    sim.scale(0);
    assert_eq!((sim.nodes(), sim.cluster.open_operations().count()), (vec!["host-1".into()], 0));
    assert!(sim.group_error().contains("labelled for another group"), "{}", sim.group_error());
}

#[test]
fn a_host_is_not_cleaned_until_its_volumes_are_released() {
    let mut sim = joined(1);
    sim.cluster.store.edit("host-1", |node: &mut Node| node.uses_volumes = true);
    retire(&mut sim, &["host-1"]);
    sim.wait(300);
    assert_says(&sim.progress("host-1").1, "ReleasingVolumes", "release their volumes");
    sim.cluster.store.edit("host-1", |node: &mut Node| node.uses_volumes = false);
    sim.wait(10);
    assert_eq!(sim.cluster.open_operations().count(), 0);
}

/// Its Host cannot be marked as leaving.
fn retiring_behind_a_webhook() -> Sim {
    let mut sim = joined(1);
    sim.faults.refused_kind = Some(Kind::Host);
    sim.scale(0);
    assert_eq!(sim.progress("host-1").0, Phase::Cleaning);
    assert_says(&sim.progress("host-1").1, "Forbidden", "webhook");
    assert!(sim.server("host-1").join_id().is_some());
    sim
}

#[test]
fn a_clean_up_waits_until_its_host_refuses_joins() {
    let mut sim = retiring_behind_a_webhook();
    sim.faults.refused_kind = None;
    sim.wait(20);
    assert!(sim.server("host-1").join_id().is_none());
    check::at_rest(&sim.cluster).unwrap();
}

#[test]
fn a_host_that_cannot_be_marked_is_cleaned_at_the_time_out() {
    let mut sim = retiring_behind_a_webhook();
    sim.wait(600);
    assert!(sim.server("host-1").join_id().is_none() && sim.nodes().is_empty());
    assert_eq!(sim.progress("host-1").0, Phase::Removing);
    assert_says(&sim.progress("host-1").1, "Forbidden", "webhook");
    sim.faults.refused_kind = None;
    sim.wait(35);
    assert!(sim.cluster.instance("host-1").unwrap().status.as_ref().unwrap().leftover.is_none());
    check::at_rest(&sim.cluster).unwrap();
}

#[test]
fn a_set_aside_host_that_is_a_ready_node_again_is_not_cleaned_by_reuse() {
    let mut sim = pool(0);
    sim.cluster.add_server("host-1").join_by_other_means();
    sim.cluster.apply_instance("host-1");
    sim.scale(1);
    let node = sim.cluster.store.get::<Node>("host-1").unwrap().clone();
    sim.server("host-1").is_on = false;
    sim.scale(0);
    sim.wait(120);
    assert!(sim.nodes().is_empty());
    sim.server("host-1").power_on();
    sim.wait(5);
    assert_eq!(sim.cluster.store.get::<Node>("host-1").unwrap().machine_id, node.machine_id);
    // By the annotation, since the command would refuse.
    sim.cluster.store.edit(&instance_name("host-1"), |instance: &mut StaticInstance| {
        instance.metadata.annotations.get_or_insert_default().insert(REUSE_ANNOTATION.into(), "now".into());
    });
    sim.wait(10);
    assert_says(&sim.reason("host-1"), "SetAside", "drover retire node/host-1");
}
