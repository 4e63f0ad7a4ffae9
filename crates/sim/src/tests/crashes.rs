use drover_planner::object::Node;

use super::*;
use crate::check;

/// Joins two hosts, retires one from under a pod, and joins it to another group. Returns the number of actions.
fn join_retire_and_rejoin(crash_after: Option<usize>) -> usize {
    let mut sim = Sim::new(0, Cluster::new());
    sim.faults.crash_after = crash_after;
    for name in ["host-1", "host-2"] {
        sim.cluster.add_server(name);
        sim.cluster.apply_instance(name);
    }
    sim.cluster.workload.replicas = 4;
    for (group, count, nodes) in [(GROUP, 2, 2), (GROUP, 1, 1), ("other", 1, 2)] {
        sim.cluster.set_count(group, count);
        let verdict = sim.run(60).and_then(|()| check::at_rest(&sim.cluster));
        verdict.unwrap_or_else(|violation| panic!("with a crash after action {crash_after:?}: {violation}"));
        assert_eq!(sim.nodes().len(), nodes);
    }
    assert!(sim.cluster.store.all::<Node>().any(|node| node.group() == Some("other")));
    sim.actions
}

#[test]
fn a_crash_after_any_write_of_a_join_a_retirement_and_a_rejoin_does_no_harm() {
    for action in 1..=join_retire_and_rejoin(None) {
        join_retire_and_rejoin(Some(action));
    }
}
