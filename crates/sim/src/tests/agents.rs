use drover_api::host::Host;

use super::*;
use crate::cluster::BROKEN_AGENT;

impl Sim {
    /// How many hosts have been told to take this agent, and how many have it.
    fn agents(&self, sha256: &str) -> (usize, usize) {
        let hosts = || self.cluster.store.all::<Host>();
        let told = hosts().filter(|host| host.spec.upgrade.as_ref().is_some_and(|order| order.sha256 == sha256));
        let done = hosts().filter(|host| host.status.as_ref().unwrap().agent.as_ref().unwrap().sha256 == sha256);
        (told.count(), done.count())
    }
}

#[test]
fn agents_are_replaced_in_doubling_waves_with_no_operation_and_no_new_revision() {
    let mut sim = joined(9);
    let revision = sim.status().target_revision;
    sim.cluster.install_agent("01");
    for _ in 0..60 {
        sim.wait(1);
        let (told, done) = sim.agents("01");
        assert!(told <= (2 * done).max(1), "{told} are told when {done} are done");
    }
    assert_eq!((sim.agents("01"), sim.status().target_revision), ((9, 9), revision));
    assert!(sim.cluster.store.names(Kind::Operation).is_empty() && sim.condition("AgentsBehind").is_none());
}

#[test]
fn an_agent_that_fails_its_trial_goes_no_further_and_holds_up_no_rollout() {
    let mut sim = joined(3);
    sim.cluster.install_agent(BROKEN_AGENT);
    sim.set_script("true");
    assert_eq!((sim.agents(BROKEN_AGENT), sim.runs()), ((1, 0), vec![1, 1, 1]));
    assert!(sim.group_error().contains("On node host-1: it crashed"));
    let first = sim.host("host-1").spec.upgrade.clone();
    sim.cluster.retry(GROUP);
    sim.wait(30);
    assert!(sim.host("host-1").spec.upgrade != first && sim.agents(BROKEN_AGENT) == (1, 0));
}

#[test]
fn a_node_that_is_down_or_held_is_passed_over_until_it_is_back() {
    let mut sim = joined(3);
    sim.server("host-1").is_on = false;
    sim.cluster.mark_gate(|gate, mark| drop(gate.holds.insert("host-2".into(), mark)));
    sim.wait(60);
    sim.cluster.install_agent("01");
    sim.wait(30);
    assert!(sim.agents("01") == (1, 1) && sim.condition("AgentsBehind").unwrap().contains("host-1, host-2"));
    sim.server("host-1").power_on();
    sim.cluster.release("host-2");
    sim.wait(60);
    assert_eq!(sim.agents("01"), (3, 3));
}
