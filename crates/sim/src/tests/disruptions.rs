use drover_api::names::{APPROVED_ANNOTATION, DRAINING_ANNOTATION, OUTDATED_TAINT, REBOOT_ANNOTATION};
use drover_api::operation::{Cause, Operation};
use drover_api::policy::NodePolicy;
use drover_planner::object::{Node, PodRole, PodTraits};
use serde_json::{Value, json};

use super::rollouts::manifest;
use super::*;
use crate::cluster::ASKS_APPROVAL;

impl Sim {
    pub(super) fn boots(&self) -> Vec<usize> {
        self.cluster.servers.values().map(|server| server.boots).collect()
    }

    pub(super) fn set_policy(&mut self, mut spec: Value) {
        spec["nodeGroups"] = json!(["*"]);
        self.cluster.store.put(manifest::<NodePolicy>(spec));
    }

    pub(super) fn cordoned(&self) -> Vec<String> {
        self.cluster.store.all::<Node>().filter(|node| node.unschedulable).map(|node| node.id.name.clone()).collect()
    }

    /// Each set of nodes that held slots together within that time, in order.
    pub(super) fn turns(&mut self, seconds: i64) -> Vec<Vec<String>> {
        let mut turns = Vec::new();
        for _ in 0..seconds {
            self.wait(1);
            turns.push(Vec::from_iter(self.cluster.gate().unwrap().slots.iter().map(|slot| slot.node.clone())));
        }
        turns.retain(|turn| !turn.is_empty());
        turns.dedup();
        turns
    }

    pub(super) fn add_pod(&mut self, node: &str, pod: PodTraits) {
        self.cluster.store.put(crate::cluster::pod_on(node, "default/own", "own", pod));
    }
}

#[test]
fn ten_approvals_drain_one_node_at_a_time_across_a_crash_and_are_for_one_revision() {
    let mut sim = joined(10);
    sim.cluster.workload.replicas = 20;
    sim.cluster.set_disruptions(GROUP, json!({"approvalMode": "Manual"}));
    sim.set_script(ASKS_APPROVAL);
    assert_eq!((sim.runs().iter().sum::<usize>(), sim.cordoned().len()), (1, 0));
    assert!(sim.cluster.store.all::<Node>().all(|node| node.taints.iter().any(|taint| taint.key == OUTDATED_TAINT)));
    sim.nodes().iter().for_each(|node| sim.cluster.annotate(node, APPROVED_ANNOTATION));
    let mut turns = sim.turns(12);
    sim.crash();
    turns.extend(sim.turns(120));
    assert!(turns.iter().all(|turn| turn.len() == 1), "{turns:?}");
    assert_eq!((sim.boots(), sim.cordoned().len(), sim.status().up_to_date), (vec![1; 10], 0, 10));

    sim.cluster.edit_group(GROUP, |spec| spec.kubernetes_version = Some("1.34.1".into()));
    sim.wait(120);
    assert_eq!(sim.boots(), [1; 10]);
}

#[test]
fn the_canary_goes_alone_and_soaks_and_then_the_budget_is_used_one_zone_at_a_time() {
    let mut sim = joined(5);
    for (node, zone) in sim.nodes().iter().zip(["a", "a", "b", "a", "b"]) {
        sim.cluster.store.edit(node, |node: &mut Node| drop(node.labels.insert("zone".into(), zone.into())));
    }
    sim.cluster.set_budget(GROUP, 5);
    sim.set_policy(json!({"budget": {"maxUnavailable": "80%", "oneAtATimeBy": "zone"}, "rollout": {"soak": "1m"}}));
    sim.cluster.set_script(GROUP, "true");
    assert_eq!(sim.turns(60), [["host-1"]]);
    assert_eq!(sim.progress("host-1").0, Phase::Soaking);
    let turns = sim.turns(200);
    assert_eq!(
        Vec::from_iter(turns.iter().filter(|turn| turn.len() > 1)),
        [&["host-2", "host-4"], &["host-3", "host-5"]]
    );
    assert_eq!(sim.status().up_to_date, 5);
}

#[test]
fn a_node_that_fails_its_soak_or_loses_a_daemon_halts_the_group() {
    for code in ["NotReadyAfterUpdate", "DaemonPodsNotBack"] {
        let mut sim = joined(2);
        sim.set_policy(json!({"rollout": {"soak": "2m"}}));
        sim.set_script("true");
        match code {
            "NotReadyAfterUpdate" => sim.server("host-1").is_unwell = true,
            _ => sim.add_pod(
                "host-1",
                PodTraits { role: PodRole::UnreadyDaemon { since: sim.now() }, ..PodTraits::default() },
            ),
        }
        sim.wait(700);
        assert_eq!((sim.status().halt.unwrap().reason.code.as_str(), sim.runs()), (code, vec![1, 0]));
    }
}

#[test]
fn a_disruption_waits_for_its_window_in_the_declared_time_zone() {
    let mut sim = joined(2);
    // It is just past 08:00 UTC.
    sim.set_policy(json!({"rollout": {"timeZone": "Asia/Tokyo"}, "scripts": {"rerunEvery": "0s"}}));
    sim.cluster.set_disruptions(GROUP, json!({"automatic": {"windows": [{"from": "18:00", "to": "1:00"}]}}));
    sim.set_script(ASKS_APPROVAL);
    sim.wait(50 * 60);
    assert!(sim.condition("WaitingForDisruptiveApproval").unwrap().contains("18:00 JST") && sim.boots() == [0, 0]);
    sim.wait(15 * 60);
    assert_eq!(sim.boots(), [1, 1]);
}

#[test]
fn a_node_whose_drain_is_forbidden_is_not_cordoned_and_lets_the_others_go_first() {
    let mut sim = joined(3);
    sim.add_pod("host-1", PodTraits { opt_out: Some("key"), ..PodTraits::default() });
    sim.set_script(ASKS_APPROVAL);
    assert_says(&sim.progress("host-1").1, "DrainBlocked", "default/own");
    assert_eq!((sim.boots(), sim.cordoned().len()), (vec![0, 1, 1], 0));

    sim.add_pod("host-1", PodTraits::default());
    sim.cluster.workload.min_available = 1;
    sim.wait(120);
    assert_says(&sim.progress("host-1").1, "DrainBlocked", "budget web");
    sim.set_policy(json!({"drain": {"onTimeout": "Force"}}));
    sim.wait(1200);
    assert_eq!((sim.boots(), sim.cordoned().len()), (vec![1, 1, 1], 0));
}

#[test]
fn only_deleting_or_excusing_a_dead_slot_holder_lets_the_next_node_go() {
    for is_deleted in [false, true] {
        let mut sim = joined(2);
        sim.set_policy(json!({"repair": {"enabled": false}}));
        sim.server("host-1").is_stuck = true;
        sim.set_script("true");
        sim.server("host-1").is_on = false;
        sim.wait(3600);
        assert_eq!(sim.runs(), [0, 0]);
        match is_deleted {
            true => sim.cluster.store.delete(Kind::Node, "host-1"),
            false => sim.cluster.mark_gate(|gate, mark| drop(gate.excused.insert("host-1".into(), mark))),
        }
        sim.wait(60);
        assert_eq!(sim.runs(), [0, 1]);
    }
}

#[test]
fn a_pause_stops_all_and_a_hold_takes_back_the_drain_of_its_node() {
    let mut sim = joined(2);
    sim.add_pod("host-1", PodTraits::default());
    sim.cluster.workload.hangs = true;
    sim.cluster.mark_gate(|gate, mark| gate.pause = Some(mark));
    sim.set_script(ASKS_APPROVAL);
    assert_says(&sim.progress("host-1").1, "Paused", "drover resume");
    sim.cluster.mark_gate(|gate, _| gate.pause = None);
    sim.wait(60);
    assert_eq!(sim.cordoned(), ["host-1"]);
    sim.cluster.mark_gate(|gate, mark| drop(gate.holds.insert("host-1".into(), mark)));
    sim.wait(60);
    assert_eq!((sim.boots(), sim.cordoned().len()), (vec![0, 1], 0));
}

#[test]
fn a_pod_that_the_kubelet_never_lets_go_holds_a_drain_only_while_it_may_run() {
    for has_finished in [false, true] {
        let mut sim = joined(2);
        sim.add_pod("host-1", PodTraits { has_finished, ..PodTraits::default() });
        sim.cluster.workload.hangs = true;
        sim.cluster.annotate("host-1", REBOOT_ANNOTATION);
        sim.wait(140);
        assert_eq!((sim.boots(), sim.cordoned().len()), (vec![0, 0], 1));
        sim.wait(120);
        assert_eq!(sim.boots(), [has_finished.into(), 0]);
    }
}

#[test]
fn annotations_drain_and_reboot_once_within_the_cluster_s_budget() {
    let mut sim = joined(3);
    sim.cluster.set_budget(GROUP, 3);
    sim.configure(|fleet| fleet.budget = serde_json::from_value(json!({"maxUnavailable": 1})).unwrap());
    sim.cluster.annotate("host-1", DRAINING_ANNOTATION);
    sim.wait(30);
    sim.cluster.annotate("host-2", REBOOT_ANNOTATION);
    sim.wait(60);
    assert_says(&sim.progress("host-2").1, "ClusterBudgetInUse", "host-1");
    assert_eq!(sim.cordoned(), ["host-1"]);
    sim.cluster.release("host-1");
    sim.wait(600);
    assert_eq!((sim.boots(), sim.cordoned().len(), sim.cluster.open_operations().count()), (vec![0, 1, 0], 0, 0));
}

#[test]
fn chaos_reboots_once_a_period_only_while_the_group_is_whole_and_records_the_recovery() {
    let mut sim = joined(3);
    sim.cluster.workload.replicas = 9;
    sim.cluster.edit_group(GROUP, |spec| {
        spec.chaos = serde_json::from_value(json!({"mode": "DrainAndReboot", "period": "10m"})).unwrap();
    });
    sim.wait(6000);
    let runs = Vec::from_iter(sim.cluster.store.all::<Operation>().filter(|it| it.spec.cause == Cause::Chaos).cloned());
    let recovery = runs[0].status.clone().unwrap().recovery.unwrap();
    assert!((9..=11).contains(&runs.len()) && sim.boots().iter().filter(|boots| **boots > 0).count() > 1);
    assert!(recovery.node_seconds >= Some(3) && recovery.workload_seconds.is_some(), "{recovery:?}");
    sim.cluster.cordon("host-1");
    sim.wait(60);
    let boots = sim.boots();
    sim.wait(6000);
    assert_eq!(sim.boots(), boots);
}

#[test]
fn a_check_keeps_the_slot_back_and_the_last_hook_runs_also_after_a_cancellation() {
    let mut sim = joined(2);
    let hooks = json!({"beforeDrain": "a/before", "afterReturn": "a/after"});
    sim.set_policy(json!({"checks": [{"url": "http://p", "query": "sick"}], "hooks": hooks}));
    sim.cluster.failing_probes = ["sick", "a/before", "a/after"].map(String::from).into();
    sim.cluster.annotate("host-1", REBOOT_ANNOTATION);
    for (mended, phase, jobs) in [("", Phase::Waiting, 0), ("sick", Phase::Preparing, 1)] {
        sim.cluster.failing_probes.remove(mended);
        sim.crash();
        sim.wait(60);
        assert_eq!((sim.progress("host-1").0, sim.cluster.jobs.len(), sim.cordoned().len()), (phase, jobs, 0));
    }
    let open = sim.cluster.store.names(Kind::Operation).remove(0);
    sim.cluster.store.edit(&open, |open: &mut Operation| open.spec.cancel = true);
    sim.wait(60);
    assert_eq!((sim.progress("host-1").0, sim.cluster.jobs.len()), (Phase::Concluding, 2));
    sim.cluster.failing_probes.clear();
    sim.cluster.annotate("host-2", REBOOT_ANNOTATION);
    sim.wait(60);
    assert_eq!(sim.cluster.store.get::<Operation>(&open).unwrap().phase(), Phase::Cancelled);
    assert_eq!((sim.boots(), sim.cluster.jobs.len(), sim.cluster.open_operations().count()), (vec![0, 1], 4, 0));
}

#[test]
fn each_round_of_patching_starts_on_a_canary_and_changes_no_revision() {
    let mut sim = joined(3);
    let target = sim.status().target_revision;
    sim.cluster.set_budget(GROUP, 3);
    sim.set_policy(json!({"os": {"updates": {"every": "24h"}}}));
    let turns = sim.turns(30);
    assert!(turns[0] == ["host-1"] && turns.iter().any(|turn| turn.len() == 2), "{turns:?}");
    sim.wait(49 * 3600);
    assert_eq!((sim.runs(), sim.status().unpatched, sim.status().target_revision), (vec![3; 3], Some(0), target));
}

#[test]
fn a_retry_goes_to_the_node_that_failed_its_soak_and_to_no_other() {
    let mut sim = joined(3);
    sim.cluster.set_budget(GROUP, 3);
    sim.set_policy(json!({"rollout": {"soak": "5m"}}));
    sim.set_script("true");
    for is_unwell in [true, false] {
        sim.server("host-1").is_unwell = is_unwell;
        sim.wait(30);
    }
    sim.cluster.retry(GROUP);
    assert_eq!(sim.turns(60), [["host-1"]]);
}

#[test]
fn a_pause_does_not_use_up_the_time_of_a_drain() {
    let mut sim = joined(2);
    sim.set_policy(json!({"drain": {"onTimeout": "Force"}}));
    sim.add_pod("host-1", PodTraits { opt_out: Some("key"), ..PodTraits::default() });
    sim.cluster.retire("host-1");
    sim.wait(30);
    sim.cluster.mark_gate(|gate, mark| gate.pause = Some(mark));
    sim.wait(3600);
    sim.cluster.mark_gate(|gate, _| gate.pause = None);
    sim.wait(30);
    assert_says(&sim.progress("host-1").1, "PodOptsOut", "default/own");
}

#[test]
fn an_excuse_frees_a_group_from_an_agent_that_is_silent_on_a_ready_node() {
    let mut sim = joined(2);
    sim.server("host-1").is_stuck = true;
    sim.set_script("true");
    sim.cluster.mark_gate(|gate, mark| drop(gate.excused.insert("host-1".into(), mark)));
    sim.wait(300);
    assert_eq!((sim.runs(), sim.cluster.open_operations().count()), (vec![0, 1], 0));
}

#[test]
fn a_failed_round_of_patching_halts_until_it_is_declared_otherwise() {
    let mut sim = joined(2);
    sim.cluster.spoil_revisions(true);
    sim.set_policy(json!({"os": {"updates": {"packages": ["typo"]}}}));
    sim.wait(9 * 3600);
    assert_eq!((sim.runs(), sim.status().halt.is_some()), (vec![1, 0], true));
    sim.cluster.spoil_revisions(false);
    sim.set_policy(json!({"os": {"updates": {"packages": ["meant"]}}}));
    sim.wait(60);
    assert_eq!((sim.status().unpatched, sim.status().halt), (Some(0), None));
}

#[test]
fn the_reboot_after_patching_has_a_canary_of_its_own() {
    let mut sim = joined(3);
    sim.cluster.set_budget(GROUP, 3);
    sim.nodes().iter().for_each(|node| sim.server(node).ask_for_reboot());
    let turns = sim.turns(60);
    assert!(turns[0] == ["host-1"] && turns.iter().any(|turn| turn.len() == 2), "{turns:?}");
    assert_eq!(sim.boots(), [1, 1, 1]);
}

#[test]
fn a_failure_halts_the_group_while_its_hook_hangs_and_a_retirement_says_what_it_waits_for() {
    let mut sim = joined(2);
    sim.set_policy(json!({"rollout": {"soak": "5m"}, "hooks": {"afterReturn": "a/after"}}));
    sim.cluster.failing_probes.insert("a/after".into());
    sim.set_script(ASKS_APPROVAL);
    sim.server("host-1").is_unwell = true;
    sim.wait(30);
    assert!(sim.cluster.open_operations().any(|it| it.phase() == Phase::Concluding) && sim.status().halt.is_some());
    sim.cluster.retire("host-1");
    sim.wait(30);
    let retirement = sim.cluster.open_operations().find(|it| it.is_retirement()).unwrap();
    assert_eq!(retirement.status.clone().unwrap().reason.unwrap().code, "AnotherOperation");
}

#[test]
fn a_policy_that_cannot_be_read_keeps_a_node_in_service_from_being_retired() {
    let mut sim = joined(2);
    sim.set_policy(json!({"os": {"updates": {"every": "30m"}}}));
    sim.wait(5);
    sim.cluster.retire("host-1");
    sim.wait(60);
    assert_says(&sim.progress("host-1").1, "InvalidConfiguration", "at least 1h");
}
