use drover_api::bundle::Capacity;
use drover_api::deckhouse::node_group::NodeGroupStatus;
use drover_api::deckhouse::node_group_configuration::NodeGroupConfiguration;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::host::{Host, LocalLabels};
use drover_api::operation::{Cause, Operation};
use drover_api::policy::NodePolicy;
use drover_planner::object::{Node, Source};
use serde_json::{Value, json};

use super::*;
use crate::cluster::{ASKS_APPROVAL, FAILS};

const HOURS: i64 = 3600;

impl Sim {
    pub(super) fn status(&self) -> NodeGroupStatus {
        self.cluster.store.get::<NodeGroup>(GROUP).unwrap().status.clone().unwrap()
    }

    #[track_caller]
    pub(super) fn condition(&self, type_: &str) -> Option<String> {
        self.status().conditions.into_iter().find(|it| it.type_ == type_).map(|it| it.message)
    }

    pub(super) fn set_script(&mut self, content: &str) {
        self.cluster.set_script(GROUP, content);
        self.wait(60);
    }

    /// How many runs each server has been ordered since it joined.
    pub(super) fn runs(&self) -> Vec<usize> {
        self.cluster.servers.values().map(|server| server.runs).collect()
    }

    pub(super) fn host(&self, name: &str) -> &Host {
        self.cluster.store.get(name).unwrap()
    }
}

pub(super) fn manifest<T: serde::de::DeserializeOwned>(spec: Value) -> T {
    serde_json::from_value(json!({"metadata": {"name": "one"}, "spec": spec})).unwrap()
}

#[test]
fn an_update_waits_for_every_other_node_whatever_the_budget() {
    let mut sim = joined(3);
    sim.cluster.set_budget(GROUP, 3);
    sim.server("host-3").is_on = false;
    sim.set_script("true");
    assert_says(&sim.progress("host-1").1, "OthersUnavailable", "down or cordoned: host-3");
    assert_eq!(sim.runs(), [0, 0, 0]);
    sim.server("host-3").power_on();
    sim.wait(60);
    assert_eq!((sim.runs(), sim.status().up_to_date), (vec![1, 1, 1], 3));
    assert_eq!(sim.status().last_good_revision, sim.status().target_revision);
}

#[test]
fn a_failure_halts_until_a_retry_or_another_manifest_and_outlasts_its_node() {
    let mut sim = joined(3);
    let good = sim.status().target_revision;
    sim.set_script(FAILS);
    sim.crash();
    sim.wait(9 * HOURS);
    assert!(sim.group_error().contains("On node host-1: exit code 1"), "{}", sim.group_error());
    assert_eq!(sim.runs(), [1, 0, 0]);
    sim.cluster.cordon("host-2");
    sim.cluster.retry(GROUP);
    sim.wait(60);
    sim.cluster.uncordon("host-2");
    sim.wait(60);
    assert_eq!(sim.runs(), [2, 0, 0]);

    // It joins again, and is not given what failed.
    sim.cluster.retire("host-1");
    sim.wait(120);
    assert_eq!((sim.runs(), &sim.host("host-1").spec.revision), (vec![2, 0, 0], &good));
    sim.set_script("true");
    assert_eq!((sim.runs(), sim.status().halt, sim.group_error()), (vec![3, 1, 1], None, String::new()));
}

#[test]
fn a_node_that_does_not_come_back_halts_the_group_also_if_it_is_retired_at_once() {
    for is_retired in [false, true] {
        let mut sim = joined(2);
        sim.cluster.set_script(GROUP, "true");
        sim.wait(1);
        sim.server("host-1").is_unwell = true;
        sim.wait(30);
        assert_eq!(sim.progress("host-1").0, Phase::Verifying);
        if is_retired {
            sim.cluster.forget("host-1");
        }
        sim.wait(200);
        sim.server("host-1").is_unwell = false;
        sim.wait(60);
        assert_eq!((sim.status().halt.unwrap().reason.code.as_str(), sim.runs()), ("NotReadyAfterUpdate", vec![1, 0]));
    }
}

#[test]
fn a_bare_minor_release_keeps_its_patch_and_no_bad_setting_freezes_the_api_servers() {
    let mut sim = joined(1);
    sim.cluster.describe(Source::ServerVersion, "v1.35.2");
    sim.configure(|fleet| fleet.kubernetes_version = Some("1.35".into()));
    sim.cluster.describe(Source::ServerVersion, "v1.36.0");
    sim.crash();
    sim.wait(60);
    assert_eq!((sim.status().kubelet_version.unwrap().as_str(), sim.group_error()), ("v1.35.2", String::new()));

    sim.configure(|fleet| fleet.certificate_authorities = vec!["junk".into()]);
    sim.cluster.describe(Source::ApiEndpoints, "https://10.0.0.9:6443");
    sim.wait(5);
    assert!(sim.group_error().contains("certificateAuthorities"));
    assert_eq!(sim.host("host-1").spec.api_servers.as_ref().unwrap().endpoints, ["https://10.0.0.9:6443"]);
}

#[test]
fn reverting_touches_only_the_node_that_failed() {
    let mut sim = joined(2);
    sim.set_script("true");
    sim.set_script(FAILS);
    sim.set_script("true");
    assert_eq!((sim.runs(), sim.status().up_to_date), (vec![3, 1], 2));
}

#[test]
fn a_disruption_waits_with_its_reason_and_holds_no_slot() {
    let mut sim = joined(2);
    sim.cluster.set_disruptions(GROUP, json!({"approvalMode": "Manual"}));
    sim.set_script("true");
    sim.set_script(ASKS_APPROVAL);
    assert!(sim.condition("WaitingForDisruptiveApproval").unwrap().contains("node host-1 waits"));
    assert_eq!(
        (sim.runs(), sim.cluster.gate().unwrap().slots.len(), sim.group_error()),
        (vec![2, 1], 0, String::new())
    );
    sim.set_script("true");
    assert_eq!((sim.runs(), sim.condition("WaitingForDisruptiveApproval")), (vec![2, 1], None));
    assert_eq!(sim.host("host-1").spec.revision, sim.status().target_revision);
}

#[test]
fn a_node_that_dies_in_its_update_keeps_the_slot_and_can_be_retired() {
    let mut sim = joined(2);
    sim.set_policy(json!({"repair": {"enabled": false}}));
    sim.server("host-1").is_stuck = true;
    sim.set_script("true");
    sim.server("host-1").is_on = false;
    sim.wait(300);
    assert_eq!((sim.progress("host-1").0, sim.runs()[1]), (Phase::Updating, 0));
    assert!(sim.group_error().contains("the agent of node host-1 does not answer"));
    sim.cluster.forget("host-1");
    sim.wait(300);
    assert_eq!((sim.nodes(), sim.runs()[1]), (vec!["host-2".into()], 1));
}

#[test]
fn scripts_rerun_every_four_hours_behind_a_canary_and_no_node_is_out_of_date() {
    let mut sim = joined(4);
    sim.wait(5 * HOURS);
    assert_eq!(sim.runs(), [0; 4], "without scripts nothing reruns");
    sim.set_script("true");
    let mut moments = Vec::new();
    for minute in 0..4 * 60 {
        let before: usize = sim.runs().iter().sum();
        sim.wait(60);
        moments.extend(std::iter::repeat_n(minute, sim.runs().iter().sum::<usize>() - before));
        assert_eq!(sim.status().up_to_date, 4);
    }
    assert_eq!(sim.runs(), [2; 4]);
    assert!((5..=31).contains(&(moments[3] - moments[0])), "{moments:?}");
    assert_eq!(sim.cluster.store.all::<Operation>().filter(|it| it.spec.cause == Cause::Rerun).count(), 1);
}

#[test]
fn a_script_that_has_gone_bad_stops_at_one_node_and_is_tried_there_again() {
    let mut sim = joined(3);
    sim.set_script("true");
    sim.cluster.spoil_revisions(true);
    sim.wait(9 * HOURS);
    assert_eq!((sim.runs(), sim.status().up_to_date), (vec![3, 1, 1], 3));
    assert!(sim.group_error().contains("host-1"));
    sim.cluster.spoil_revisions(false);
    sim.wait(4 * HOURS);
    assert_eq!((sim.runs(), sim.group_error()), (vec![4, 2, 2], String::new()));
}

#[test]
fn a_restart_for_drift_passes_the_gate() {
    let mut sim = joined(2);
    sim.cluster.cordon("host-2");
    sim.server("host-1").drift();
    sim.wait(60);
    assert_eq!((sim.progress("host-1").0, sim.runs()), (Phase::Waiting, vec![0, 0]));
    sim.cluster.uncordon("host-2");
    sim.wait(60);
    assert_eq!((sim.runs(), sim.cluster.open_operations().count()), (vec![1, 0], 0));
}

#[test]
fn a_bad_template_keeps_the_bundle_and_holds_up_no_revocation() {
    let mut sim = joined(2);
    sim.cluster.store.put(manifest::<NodeUser>(json!({"uid": 1001, "sshPublicKeys": ["ssh-a 1"]})));
    sim.set_script("true");
    let (target, runs) = (sim.status().target_revision, sim.runs());
    sim.set_script("\n{{ nope }}");
    let script = sim.cluster.store.get::<NodeGroupConfiguration>(GROUP).unwrap();
    assert!(script.status.as_ref().unwrap().conditions[0].message.contains("line 2"));

    assert_eq!(sim.host("host-1").spec.grants.as_ref().unwrap().len(), 2);
    sim.server("host-2").is_on = false;
    sim.cluster.store.delete(Kind::User, "one");
    sim.wait(5);
    assert!(sim.host("host-1").spec.grants == Some(vec![].into()) && sim.host("host-1").has_confirmed_grants());
    assert!(sim.condition("AccessUnconfirmed").unwrap().contains("not confirmed by host-2, so"));
    assert_eq!((sim.status().target_revision, sim.runs()), (target, runs));
}

#[test]
fn settings_that_leave_a_member_nothing_reach_no_host() {
    let mut sim = joined(2);
    let target = sim.status().target_revision;
    sim.cluster
        .store
        .edit("host-2", |node: &mut Node| node.capacity = Capacity { memory_bytes: 2 << 30, ..node.capacity });
    sim.cluster
        .store
        .put(manifest::<NodePolicy>(json!({"nodeGroups": ["*"], "kubelet": {"kubeReserved": {"memory": "2Gi"}}})));
    sim.wait(60);
    let told = &sim.cluster.store.get::<NodePolicy>("one").unwrap().status.as_ref().unwrap().conditions[0].message;
    assert!(told.contains("node host-2") && *told == sim.group_error(), "{told}");
    assert_eq!((sim.status().target_revision, sim.runs()), (target, vec![0, 0]));
}

#[test]
fn deleting_and_applying_all_manifests_in_any_order_runs_nothing() {
    let mut sim = joined(2);
    sim.set_script("true");
    sim.cluster.store.delete(Kind::Script, GROUP);
    sim.wait(2);
    sim.cluster.delete_manifests();
    sim.wait(60);
    sim.cluster.apply_manifests();
    sim.wait(2);
    sim.set_script("true");
    assert_eq!((sim.runs(), sim.status().up_to_date), (vec![1, 1], 2));
    assert_eq!(sim.cluster.store.all::<Operation>().count(), 2);
}

#[test]
fn the_controller_refuses_reserved_labels_that_a_host_reports() {
    let mut sim = joined(1);
    let report = |sim: &mut Sim, labels: &[(&str, &str)]| {
        let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        sim.server("host-1").report_labels(LocalLabels { labels, refused: vec![] });
        sim.wait(5);
        sim.cluster.store.get::<Node>("host-1").unwrap().labels.to_map()
    };
    let before = report(&mut sim, &[]);
    let mut after =
        report(&mut sim, &[("rack", "1"), ("node.deckhouse.io/group", "x"), (crate::cluster::TEMPLATE_KEY, "x")]);
    assert_eq!((after.remove("rack"), &after), (Some("1".into()), &before));
    assert!(sim.condition("LabelsRefused").unwrap().contains("\"node.deckhouse.io/group\" is reserved"));
    assert_eq!(report(&mut sim, &[]), before);
}

#[test]
fn a_group_so_large_that_it_rests_between_plans_halts_and_rolls_like_any_other() {
    let mut sim = joined(100);
    sim.cluster.set_budget(GROUP, 10);
    sim.set_script(FAILS);
    assert_eq!((sim.runs().iter().sum::<usize>(), sim.status().halt.is_some()), (1, true));
    sim.set_script("true");
    sim.wait(120);
    assert_eq!((sim.runs().iter().sum::<usize>(), sim.status().up_to_date), (101, 100));
    assert_eq!(sim.status().last_good_revision, sim.status().target_revision);
}
