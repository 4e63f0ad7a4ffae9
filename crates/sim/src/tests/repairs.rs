use drover_api::names::{OUT_OF_SERVICE_TAINT, SKIP_REPAIR_ANNOTATION};
use drover_api::operation::{Cause, Operation};
use drover_api::repair::{Means, RepairRecord, Switches};
use drover_planner::object::{Node, PodTraits, Source};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::check;
use crate::cluster::{ASKS_APPROVAL, Ailment, Bmc, is_fenced};

const MINUTES: i64 = 60;

/// Hosts with a BMC, and one spare. Kubernetes takes its default 50 s to notice a silence.
pub(super) fn fleet(nodes: usize, repair: Value) -> Sim {
    let mut sim = pool(nodes + 1);
    for name in sim.cluster.pool.clone() {
        sim.server(&name).bmc = Some(Bmc::Works);
        sim.cluster.apply_instance(&name);
    }
    sim.cluster.node_grace = SignedDuration::from_secs(50);
    sim.set_policy(json!({"repair": repair, "scripts": {"rerunEvery": "0s"}}));
    sim.scale(nodes as u32);
    sim
}

impl Sim {
    pub(super) fn ail(&mut self, node: &str, ailment: Ailment) {
        self.server(node).ailment = Some(ailment);
    }

    fn node(&self, name: &str) -> &Node {
        self.cluster.store.get(name).unwrap()
    }

    /// The last of host-1.
    fn repair(&self) -> &Operation {
        let repairs = self.cluster.store.all::<Operation>().filter(|it| it.is_repair() && it.spec.node == "host-1");
        repairs.max_by_key(|repair| &repair.metadata.creation_timestamp).unwrap()
    }

    fn record(&self) -> RepairRecord {
        self.repair().repair_record().cloned().unwrap_or_default()
    }

    fn tries(&self) -> Vec<(Means, String)> {
        self.record()
            .reboots
            .into_iter()
            .map(|it| (it.means, it.failure.map(|it| it.code).unwrap_or_default()))
            .collect()
    }

    fn add_stateful_pod(&mut self) {
        self.add_pod("host-1", PodTraits { is_stateful: true, ..PodTraits::default() });
    }
}

#[test]
fn the_default_ladder_keeps_its_times_to_the_second_across_crashes() {
    let mut sim = fleet(2, json!({}));
    sim.ail("host-1", Ailment::BrokenKubelet);
    sim.wait(55);
    let not_ready = sim.node("host-1").readiness_since;
    for _ in 0..12 {
        sim.crash();
        sim.wait(11 * MINUTES);
    }
    let (repair, record) = (sim.repair(), sim.record());
    let moments = record.reboots.iter().map(|reboot| reboot.at.0);
    let moments = moments.chain([Phase::Replacing, Phase::Failed].map(|phase| repair.began(phase).unwrap()));
    let mut before = not_ready;
    for (moment, minutes) in moments.zip([3, 20, 20, 20, 60]) {
        let late = moment.duration_since(before).as_secs() - minutes * MINUTES;
        // Times are stored in whole seconds, and the agent is asked before each reboot.
        assert!((0..=2).contains(&late), "{late} s late after {minutes} minutes: {record:?}");
        before = moment;
    }
    assert_eq!(sim.tries(), vec![(Means::Agent, "StillSick".into()); 3]);
    assert_eq!(sim.nodes(), ["host-2", "host-3"]);
    assert_says(&sim.reason("host-1"), "SetAside", "its kubelet does not");
    assert!(sim.server("host-1").join_id().is_some());
}

#[test]
fn each_kind_of_failure_is_told_apart_and_gets_the_gentlest_reboot_that_can_work() {
    for (ailment, diagnosis, means) in [
        (Some(Ailment::DeadKubelet), "KubeletDown", Means::Agent),
        (Some(Ailment::Hung), "Hung", Means::Bmc),
        (Some(Ailment::CutOff), "Partitioned", Means::Bmc),
        (None, "PoweredOff", Means::Bmc),
    ] {
        let mut sim = fleet(2, json!({}));
        (sim.server("host-1").ailment, sim.server("host-1").is_on) = (ailment, ailment.is_some());
        sim.wait(5 * MINUTES);
        assert_eq!(
            (sim.record().diagnosis.unwrap().code.as_str(), sim.tries()),
            (diagnosis, vec![(means, String::new())])
        );
        sim.server("host-1").ailment.take_if(|ailment| *ailment == Ailment::CutOff);
        sim.wait(MINUTES);
        assert_eq!((sim.repair().phase(), sim.boots()), (Phase::Succeeded, vec![1, 0, 0]));
        check::at_rest(&sim.cluster).unwrap();
    }
}

#[test]
fn a_reboot_that_changes_no_boot_id_has_failed_and_the_next_means_is_tried() {
    let mut sim = fleet(2, json!({"fence": true}));
    sim.ail("host-1", Ailment::DeadKubelet);
    sim.server("host-1").ignores_reboots = true;
    sim.wait(40 * MINUTES);
    assert!(!is_fenced(sim.node("host-1")));
    sim.wait(10 * MINUTES);
    let unchanged = || String::from("BootUnchanged");
    assert_eq!(sim.tries(), [(Means::Agent, unchanged()), (Means::Ssh, unchanged()), (Means::Bmc, String::new())]);
    check::at_rest(&sim.cluster).unwrap();
}

#[test]
fn a_host_that_is_off_is_fenced_before_kubernetes_notices_whatever_its_pod_s_budget_says() {
    let mut sim = fleet(2, json!({"fence": true}));
    sim.add_stateful_pod();
    sim.cluster.workload.min_available = 1;
    (sim.server("host-1").is_on, sim.server("host-1").bmc) = (false, Some(Bmc::Lies));
    sim.wait(15);
    assert_eq!(sim.cluster.open_operations().count(), 0);
    sim.wait(4);
    assert!(is_fenced(sim.node("host-1")) && sim.cluster.pods_on("host-1").next().is_none());
    sim.server("host-1").power_on();
    sim.wait(10);
    check::at_rest(&sim.cluster).unwrap();
}

#[test]
fn a_fence_lets_kubernetes_delete_a_pod_first_but_does_not_depend_on_it() {
    let long_ago = Some(Timestamp::UNIX_EPOCH);
    let ending = PodTraits { deleted_at: long_ago, ends_at: long_ago, ..PodTraits::default() };
    for pod in [PodTraits::default(), PodTraits { ignores_cordon_since: long_ago, ..PodTraits::default() }, ending] {
        let mut sim = fleet(2, json!({"fence": true}));
        (sim.cluster.workload.tolerates_fence, sim.cluster.workload.hangs) = (true, true);
        sim.add_pod("host-1", PodTraits { is_stateful: true, ..pod });
        (sim.server("host-1").is_on, sim.server("host-1").bmc) = (false, Some(Bmc::Lies));
        sim.wait(24);
        assert!(is_fenced(sim.node("host-1")) && sim.cluster.pods_on("host-1").count() == 1);
        assert!(sim.node("host-1").taints.iter().any(|taint| taint.time_added.is_some()));
        sim.wait(5);
        assert_eq!(sim.cluster.pods_on("host-1").count(), 0);
    }
}

#[test]
fn without_a_confirmed_power_off_a_stateful_pod_and_its_node_stay() {
    for (bmc, fence) in
        [(Some(Bmc::Lies), true), (Some(Bmc::Unreachable), true), (None, true), (Some(Bmc::Works), false)]
    {
        let mut sim = fleet(2, json!({"fence": fence}));
        sim.server("host-1").bmc = bmc;
        sim.cluster.apply_instance("host-1");
        sim.add_stateful_pod();
        sim.ail("host-1", Ailment::CutOff);
        sim.wait(3 * 60 * MINUTES);
        assert!(!is_fenced(sim.node("host-1")) && sim.cluster.pods_on("host-1").count() == 1);
        assert_eq!((sim.progress("host-1").0, sim.nodes().len()), (Phase::Replacing, 3));

        sim.server("host-1").ailment = None;
        sim.wait(5 * MINUTES);
        assert_eq!(sim.nodes(), ["host-1", "host-2"]);
        assert!(sim.node("host-1").is_in_service());
    }
}

#[test]
fn another_s_out_of_service_taint_stays() {
    let mut sim = fleet(2, json!({"fence": true}));
    let theirs = serde_json::from_value(json!({"key": OUT_OF_SERVICE_TAINT, "effect": "NoExecute"})).unwrap();
    sim.cluster.store.edit("host-1", |node: &mut Node| node.taints.push(theirs));
    sim.server("host-1").is_on = false;
    sim.wait(5 * MINUTES);
    assert!(sim.repair().phase() == Phase::Succeeded && is_fenced(sim.node("host-1")));
}

#[test]
fn each_switch_stops_its_own_steps_until_it_is_turned_on() {
    for (off, boots, nodes) in [
        (&[Switches::REBOOTING][..], 0, 2),
        (&[Switches::REPLACING], 3, 2),
        (&[Switches::REBOOTING, Switches::REPLACING], 0, 2),
    ] {
        let mut sim = fleet(2, json!({}));
        let files = off.iter().map(|key| (key.to_string(), "False".into())).collect();
        sim.cluster.store.put(drover_planner::object::SourceData {
            source: Source::RepairSwitches,
            files,
            values: vec![],
        });
        sim.ail("host-1", Ailment::BrokenKubelet);
        sim.wait(3 * 60 * MINUTES);
        let stays = off.contains(&Switches::REPLACING);
        assert_eq!((sim.boots()[0], sim.nodes().len(), sim.nodes()[0] == "host-1"), (boots, nodes, stays));
        if stays {
            assert_says(&sim.progress("host-1").1, "SwitchedOff", Switches::REPLACING);
        }
        sim.cluster.store.delete(Kind::Source(Source::RepairSwitches), "");
        sim.wait(3 * 60 * MINUTES);
        assert_eq!(sim.nodes(), ["host-2", "host-3"]);
    }
}

#[test]
fn a_node_is_left_alone_if_it_is_held_cordoned_opted_out_or_part_of_the_control_plane() {
    let ways: [fn(&mut Sim); 5] = [
        |sim| sim.cluster.mark_gate(|gate, mark| drop(gate.holds.insert("host-1".into(), mark))),
        |sim| sim.cluster.cordon("host-1"),
        |sim| sim.cluster.annotate("host-1", SKIP_REPAIR_ANNOTATION),
        |sim| sim.label("host-1", drover_api::names::ETCD_LABEL),
        |sim| sim.set_policy(json!({"repair": {"enabled": false}})),
    ];
    for way in ways {
        let mut sim = fleet(2, json!({"fence": true}));
        way(&mut sim);
        sim.server("host-1").is_on = false;
        sim.wait(3 * 60 * MINUTES);
        assert!(!sim.server("host-1").is_on && !is_fenced(sim.node("host-1")) && sim.nodes() == ["host-1", "host-2"]);
    }
}

#[test]
fn a_node_that_drover_did_not_join_is_repaired_only_on_request_and_by_removal() {
    let mut sim = fleet(1, json!({}));
    sim.cluster.add_server("legacy").join_by_other_means();
    sim.wait(5);
    sim.cluster.relabel("legacy", GROUP);
    sim.server("legacy").is_on = false;
    sim.wait(2 * 60 * MINUTES);
    assert_eq!(sim.nodes(), ["host-1", "legacy"]);
    sim.set_policy(json!({"repair": {"enabled": true}}));
    sim.wait(64 * MINUTES);
    assert_eq!(sim.nodes(), ["host-1"]);
}

#[test]
fn a_named_condition_has_its_node_drained_and_rebooted_and_pressure_is_only_reported() {
    let mut sim = fleet(2, json!({"conditions": [{"type": "KernelDeadlock", "status": "True", "after": "1m"}]}));
    sim.add_pod("host-1", PodTraits::default());
    sim.cluster.set_condition("host-1", Some("KernelDeadlock"));
    sim.cluster.set_condition("host-2", Some("MemoryPressure"));
    sim.wait(58);
    assert_says(&sim.progress("host-1").1, "RepairDue", "KernelDeadlock is True");
    sim.wait(30);
    assert_eq!(
        (sim.boots(), sim.cordoned(), sim.cluster.pods_on("host-1").count()),
        (vec![1, 0, 0], vec!["host-1".into()], 0)
    );
    sim.cluster.set_condition("host-1", None);
    sim.wait(10 * MINUTES);
    assert!(sim.condition("UnderPressure").unwrap().starts_with("host-2") && sim.boots() == [1, 0, 0]);
    check::at_rest(&sim.cluster).unwrap();
}

#[test]
fn a_failed_disk_sets_its_host_aside_with_no_reboot() {
    let mut sim = fleet(2, json!({}));
    sim.ail("host-1", Ailment::FailedDisk);
    sim.wait(64 * MINUTES);
    assert_eq!((sim.boots(), sim.nodes()), (vec![0, 0, 0], vec!["host-2".into(), "host-3".into()]));
    assert_says(&sim.reason("host-1"), "SetAside", "read-only");
}

#[test]
fn a_disk_that_fails_under_an_update_is_not_blamed_on_the_revision() {
    let mut sim = fleet(2, json!({}));
    sim.cluster.set_script(GROUP, "true");
    while sim.cluster.open_operations().all(|it| it.phase() != Phase::Updating) {
        sim.wait(1);
    }
    sim.server("host-1").has_full_disk = true;
    sim.ail("host-1", Ailment::FailedDisk);
    sim.wait(64 * MINUTES);
    assert_eq!(sim.status().halt.unwrap().node, "host-1");
    assert_eq!(sim.nodes(), ["host-2", "host-3"]);
    assert_says(&sim.reason("host-1"), "SetAside", "read-only");
}

#[test]
fn a_node_that_keeps_flapping_is_rebooted_and_in_the_end_replaced() {
    let mut sim = fleet(2, json!({}));
    let mut flap = |times| {
        for is_unwell in [true, false].repeat(times) {
            sim.server("host-1").is_unwell = is_unwell;
            sim.wait(MINUTES);
        }
        (sim.boots()[0], sim.nodes())
    };
    assert_eq!((flap(3).0, flap(1).0), (0, 1));
    assert_eq!(flap(50), (3, vec!["host-2".into(), "host-3".into()]));
}

#[test]
fn a_planned_reboot_is_no_failure_until_it_is_overdue() {
    let mut sim = fleet(2, json!({}));
    sim.server("host-1").is_stuck = true;
    sim.cluster.annotate("host-1", drover_api::names::REBOOT_ANNOTATION);
    sim.wait(10);
    sim.ail("host-1", Ailment::Hung);
    sim.wait(20 * MINUTES);
    assert_eq!((sim.cluster.open_operations().count(), sim.boots()[0]), (1, 0));
    sim.server("host-1").is_stuck = false;
    sim.wait(5 * MINUTES);
    assert_eq!((sim.repair().spec.cause, sim.repair().phase()), (Cause::NeverReturned, Phase::Succeeded));
    check::at_rest(&sim.cluster).unwrap();
}

#[test]
fn a_node_that_a_revision_broke_halts_the_rollout_is_not_replaced_and_gets_the_revert() {
    let mut sim = fleet(2, json!({}));
    sim.cluster.set_script(GROUP, ASKS_APPROVAL);
    while sim.cluster.open_operations().all(|it| !it.spec.disrupts || it.phase() != Phase::Updating) {
        sim.wait(1);
    }
    sim.server("host-1").is_stuck = true;
    sim.ail("host-1", Ailment::BrokenKubelet);
    sim.wait(4 * 60 * MINUTES);
    assert_eq!(sim.progress("host-1").1.code, "BrokenByRevision");
    assert_eq!(
        (sim.status().halt.unwrap().reason.code.as_str(), sim.runs()[1], sim.nodes().len()),
        ("NeverReturned", 0, 2)
    );
    sim.server("host-1").is_stuck = false;
    sim.cluster.store.delete(Kind::Script, GROUP);
    sim.wait(MINUTES);
    assert_eq!(sim.host("host-1").status.clone().unwrap().applied_revision, sim.status().last_good_revision);
}

#[test]
fn a_crash_after_any_write_of_a_fence_leaves_the_host_on_and_the_node_in_service() {
    let fence = |crash_after: Option<usize>| {
        let mut sim = fleet(2, json!({"fence": true, "after": "10s"}));
        sim.add_stateful_pod();
        sim.ail("host-1", Ailment::Hung);
        let before = sim.actions;
        sim.faults.crash_after = crash_after.map(|action| before + action);
        sim.wait(4 * MINUTES);
        assert_eq!((sim.boots()[0], sim.cluster.pods_on("host-1").count()), (1, 0), "{crash_after:?}");
        check::at_rest(&sim.cluster).unwrap();
        sim.actions - before
    };
    (1..=fence(None)).for_each(|action| _ = fence(Some(action)));
}

#[test]
fn a_host_that_stays_cut_off_is_switched_on_after_every_power_cycle() {
    let mut sim = fleet(2, json!({"fence": true}));
    sim.ail("host-1", Ailment::CutOff);
    sim.wait(70 * MINUTES);
    assert_eq!((sim.boots()[0], sim.server("host-1").is_on), (3, true));
}

#[test]
fn a_cordon_between_off_and_on_does_not_leave_the_host_off() {
    let mut sim = fleet(2, json!({"fence": true}));
    sim.ail("host-1", Ailment::Hung);
    while sim.server("host-1").is_on {
        sim.wait(1);
    }
    sim.cluster.cordon("host-1");
    sim.wait(MINUTES);
    assert!(sim.node("host-1").is_ready() && !is_fenced(sim.node("host-1")));
}

#[test]
fn a_node_that_comes_back_costs_no_host_its_data_but_the_spare() {
    for spare_has_data in [false, true] {
        let mut sim = fleet(2, json!({"maxReboots": 0}));
        let before = ["host-1", "host-2"].map(|host| sim.server(host).join_id().map(String::from));
        sim.ail("host-1", Ailment::BrokenKubelet);
        sim.wait(10 * MINUTES);
        spare_has_data.then(|| sim.cluster.add_local_volume("host-3"));
        sim.server("host-2").is_unwell = true;
        sim.server("host-1").ailment = None;
        sim.wait(2 * MINUTES);
        sim.server("host-2").is_unwell = false;
        sim.wait(10 * MINUTES);
        assert_eq!(["host-1", "host-2"].map(|host| sim.server(host).join_id().map(String::from)), before);
        assert_eq!((sim.nodes().len() == 3, sim.group_error().contains("host-3")), (spare_has_data, spare_has_data));
    }
}

#[test]
fn a_node_that_is_not_to_be_replaced_is_not_switched_off_for_good_and_holds_up_no_other_repair() {
    let mut sim = fleet(12, json!({"fence": true, "maxReboots": 1, "maxConcurrent": 1}));
    sim.cluster.describe_in_file(Source::RepairSwitches, Switches::REPLACING, "false");
    sim.add_stateful_pod();
    sim.ail("host-1", Ailment::BrokenKubelet);
    sim.wait(60 * MINUTES);
    sim.ail("host-2", Ailment::DeadKubelet);
    sim.wait(5 * MINUTES);
    assert!(sim.server("host-1").is_on && sim.node("host-2").is_ready());
}

#[test]
fn a_node_that_comes_back_ready_and_sick_loses_its_taint_and_is_drained_before_its_next_reboot() {
    let mut sim = fleet(2, json!({"fence": true, "conditions": [{"type": "KernelDeadlock", "status": "True"}]}));
    sim.server("host-1").is_on = false;
    sim.cluster.set_condition("host-1", Some("KernelDeadlock"));
    sim.wait(2 * MINUTES);
    assert!(!is_fenced(sim.node("host-1")));
    sim.add_pod("host-1", PodTraits { opt_out: Some("key"), ..PodTraits::default() });
    sim.wait(60 * MINUTES);
    assert_eq!((sim.boots()[0], sim.progress("host-1").1.code.as_str()), (1, "DrainBlocked"));
}

#[test]
fn a_host_that_goes_off_in_a_reboot_or_a_retirement_is_fenced_at_once() {
    for is_retired in [false, true] {
        let mut sim = fleet(2, json!({"fence": true}));
        sim.add_stateful_pod();
        sim.ail("host-1", if is_retired { Ailment::Hung } else { Ailment::BrokenKubelet });
        is_retired.then(|| sim.cluster.retire("host-1"));
        sim.wait(5 * MINUTES);
        sim.server("host-1").is_on = false;
        sim.wait(40);
        assert_eq!(sim.cluster.pods_on("host-1").count(), 0);
    }
}

#[test]
fn switches_that_change_in_mid_repair_act_at_once() {
    let mut sim = fleet(2, json!({}));
    let set = |sim: &mut Sim, rebooting: &str| {
        let files = [(Switches::REBOOTING.into(), rebooting.into()), (Switches::REPLACING.into(), "no".into())].into();
        sim.cluster.store.put(drover_planner::object::SourceData {
            source: Source::RepairSwitches,
            files,
            values: vec![],
        });
    };
    sim.ail("host-1", Ailment::BrokenKubelet);
    sim.wait(5 * MINUTES);
    set(&mut sim, "no");
    sim.wait(90 * MINUTES);
    assert_eq!((sim.boots()[0], sim.cordoned().len()), (1, 0));
    sim.cluster.describe_in_file(Source::RepairSwitches, Switches::REBOOTING, "no");
    sim.wait(MINUTES);
    assert_eq!(sim.progress("host-1").0, Phase::Replacing);
    set(&mut sim, "yes");
    sim.wait(5 * MINUTES);
    assert_eq!(sim.boots()[0], 2);
}

#[test]
fn what_a_host_says_of_its_hardware_later_costs_no_other_its_bmc() {
    let mut sim = fleet(2, json!({}));
    let uuid = sim.node("host-1").system_uuid.clone();
    sim.cluster.store.edit("host-2", |node: &mut Node| node.system_uuid = uuid);
    sim.server("host-1").is_on = false;
    sim.wait(MINUTES);
    assert_eq!(sim.boots(), [1, 0, 0]);
}
