//! Groups of a fixed size, and clouds that fail them.

use drover_api::cloud::{CloudKind, CloudProvider, Instance, InstancePhase};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::names::PROVIDER_ANNOTATION;
use drover_api::operation::Operation;
use drover_planner::object::{Node, Source};
use jiff::SignedDuration;
use serde_json::json;

use super::*;
use crate::check;
use crate::cluster::{ASKS_APPROVAL, Ailment, DOOMED, DUD, LARGE, PROVIDER, SMALL, ZONES};

/// One that answers a repeated request with the same machine, and one that makes another.
const KINDS: [CloudKind; 2] = [CloudKind::External, CloudKind::OpenStack];
pub(super) const HOUR: i64 = 3600;

pub(super) fn cloud(kind: CloudKind) -> Sim {
    let mut sim = Sim::new(0, Cluster::new());
    sim.cluster.apply_provider(kind);
    sim.cluster.set_class(GROUP, SMALL);
    sim
}

fn fixed(size: usize) -> Sim {
    let mut sim = cloud(CloudKind::External);
    sim.resize(size);
    assert_eq!(sim.nodes().len(), size);
    sim
}

impl Sim {
    #[track_caller]
    fn resize(&mut self, size: usize) {
        self.cluster.set_machines(GROUP, json!({"minPerZone": size, "maxPerZone": size}));
        self.wait(60);
    }

    pub(super) fn machines(&self) -> Vec<String> {
        self.cluster.cloud.live().map(|(name, _)| name.clone()).collect()
    }

    /// How many machines the cloud has made, and deleted.
    pub(super) fn turnover(&self) -> (usize, usize) {
        (self.cluster.cloud.made.len(), self.cluster.cloud.deleted.len())
    }

    fn types(&self) -> Vec<&str> {
        self.cluster.cloud.live().map(|(_, vm)| vm.type_.as_str()).collect()
    }

    /// The fewest nodes in service, and the most machines.
    fn extremes(&mut self, seconds: i64) -> (usize, usize) {
        (0..seconds).fold((usize::MAX, 0), |(fewest, most), _| {
            self.wait(1);
            let serving = self.cluster.store.all::<Node>().filter(|node| node.is_in_service()).count();
            (fewest.min(serving), most.max(self.machines().len()))
        })
    }

    /// Leaves the machine with no record, and with nothing on it that would make one.
    fn orphan(&mut self, name: &str) {
        self.server(name).is_on = false;
        [Kind::Node, Kind::Host, Kind::CloudInstance]
            .into_iter()
            .for_each(|kind| self.cluster.store.delete(kind, name));
    }
}

#[test]
fn each_zone_gets_its_machines_and_gives_the_excess_back() {
    let mut sim = cloud(CloudKind::External);
    sim.cluster.set_machines(GROUP, json!({"zones": ZONES}));
    for (size, turnover) in [(2, (4, 0)), (1, (4, 2)), (0, (4, 4))] {
        sim.resize(size);
        let zones = Vec::from_iter(sim.cluster.cloud.live().map(|(_, vm)| vm.id.zone.as_str()));
        assert!(ZONES.iter().all(|zone| zones.iter().filter(|it| *it == zone).count() == size), "{zones:?}");
        assert_eq!((sim.nodes(), sim.turnover()), (sim.machines(), turnover));
    }
}

/// Grows to two machines, changes their class, and shrinks to one. Returns the numbers of actions and of calls.
fn grow_replace_and_shrink(kind: CloudKind, faults: crate::Faults) -> (usize, usize) {
    let mut sim = cloud(kind);
    sim.faults = faults;
    sim.cluster.cloud.lateness = SignedDuration::from_secs(10);
    sim.cluster.edit_app("web", |app| app.replicas = 1);
    for (size, type_) in [(2, SMALL), (2, LARGE), (1, LARGE)] {
        sim.cluster.set_class(GROUP, type_);
        sim.cluster.set_machines(GROUP, json!({"minPerZone": size, "maxPerZone": size}));
        let verdict = sim.run(600).and_then(|()| check::at_rest(&sim.cluster));
        verdict.unwrap_or_else(|violation| panic!("{kind:?} with {:?}: {violation}", sim.faults));
    }
    assert_eq!(sim.turnover(), (4, 3), "{kind:?} with {:?}", sim.faults);
    (sim.actions - sim.cloud_reads, sim.cloud_calls)
}

#[test]
fn a_crash_after_any_write_or_during_any_call_neither_leaks_nor_doubles_a_machine() {
    for kind in KINDS {
        let (writes, calls) = grow_replace_and_shrink(kind, crate::Faults::default());
        for action in 1..=writes {
            grow_replace_and_shrink(kind, crate::Faults { crash_after: Some(action), ..Default::default() });
        }
        for call in 1..=calls {
            grow_replace_and_shrink(kind, crate::Faults { crash_during_call: Some(call), ..Default::default() });
        }
    }
}

#[test]
fn a_deletion_that_is_repeated_takes_one_machine() {
    let mut sim = fixed(3);
    sim.faults.late_calls = 100;
    let calls = sim.cloud_calls;
    sim.cluster.set_machines(GROUP, json!({"minPerZone": 2, "maxPerZone": 2}));
    sim.wait(600);
    assert!(sim.cloud_calls >= calls + 10, "{} calls", sim.cloud_calls - calls);
    sim.faults.late_calls = 0;
    sim.wait(600);
    assert_eq!((sim.nodes(), sim.turnover()), (sim.machines(), (3, 1)));
}

#[test]
fn a_lost_machine_is_replaced_by_one_that_gets_its_address() {
    let mut sim = cloud(CloudKind::External);
    sim.cluster.cloud.reuses_addresses = true;
    sim.resize(2);
    let lost = sim.machines().remove(0);
    let address = sim.server(&lost).address.clone();
    sim.cluster.lose_machine(&lost);
    sim.wait(120);
    assert_eq!((sim.nodes(), sim.turnover()), (sim.machines(), (3, 0)));
    assert!(sim.machines().iter().any(|name| sim.cluster.servers[name].address == address));
}

#[test]
fn a_machine_that_only_a_list_lacks_is_not_lost() {
    let mut sim = fixed(2);
    sim.set_policy(json!({"repair": {"enabled": false}}));
    let (nodes, silent) = (sim.nodes(), sim.machines().remove(0));
    sim.ail(&silent, Ailment::CutOff);
    sim.cluster.cloud.unlisted.insert(silent);
    sim.wait(HOUR);
    assert_eq!((sim.nodes(), sim.turnover()), (nodes, (2, 0)));
}

#[test]
fn credentials_of_another_account_lose_no_machine() {
    let mut sim = fixed(2);
    sim.set_policy(json!({"repair": {"enabled": false}}));
    let nodes = sim.nodes();
    sim.cluster.cloud.is_other_account = true;
    sim.cluster.rotate_credentials();
    sim.ail(&nodes[0], Ailment::CutOff);
    sim.wait(HOUR);
    assert!(sim.group_error().contains("check the account and region"), "{}", sim.group_error());
    assert_eq!((sim.nodes(), sim.turnover()), (nodes, (2, 0)));
}

#[test]
fn a_new_class_replaces_machines_within_the_surge_and_the_unavailable() {
    for (surge, unavailable, extremes) in [(1, 0, (3, 4)), (2, 0, (3, 5)), (0, 1, (2, 3))] {
        let mut sim = fixed(3);
        sim.cluster.set_machines(GROUP, json!({"maxSurgePerZone": surge, "maxUnavailablePerZone": unavailable}));
        sim.cluster.set_class(GROUP, LARGE);
        assert_eq!(sim.extremes(200), extremes, "with a surge of {surge}");
        assert_eq!((sim.types(), sim.turnover()), (vec![LARGE; 3], (6, 3)));
    }
}

#[test]
fn a_rollout_id_and_a_rolling_update_each_replace_every_machine_once() {
    let mut sim = fixed(2);
    sim.cluster.set_rollout_id(GROUP);
    assert_eq!((sim.extremes(200), sim.turnover()), ((2, 3), (4, 2)));
    sim.cluster.set_disruptions(GROUP, json!({"approvalMode": "RollingUpdate"}));
    sim.cluster.set_script(GROUP, ASKS_APPROVAL);
    assert_eq!((sim.extremes(400), sim.turnover()), ((2, 3), (6, 4)));
}

#[test]
fn old_machines_stay_while_new_ones_fail_and_the_group_says_why() {
    for (type_, code) in [(DUD, "NeverJoined"), (DOOMED, "NoCapacity"), ("unknown", "CloudRefuses")] {
        let mut sim = fixed(2);
        let old = sim.nodes();
        sim.cluster.set_class(GROUP, type_);
        sim.wait(HOUR);
        let failures = sim.status().last_machine_failures;
        assert!(!failures.is_empty() && failures.iter().all(|it| it.reason.code == code), "{failures:?}");
        assert!(sim.group_error().contains("the last machine for zone a failed"), "{}", sim.group_error());
        assert!(sim.turnover().0 <= 2 + 12 && sim.machines().len() <= 3, "{:?}", sim.turnover());
        assert_eq!((sim.nodes(), sim.cordoned()), (old.clone(), Vec::new()));

        sim.cluster.set_class(GROUP, SMALL);
        sim.wait(600);
        assert_eq!((sim.machines(), sim.group_error()), (old, String::new()), "after {type_}");
    }
}

#[test]
fn a_machine_that_never_joins_is_deleted_after_twenty_minutes() {
    let mut sim = cloud(CloudKind::External);
    sim.cluster.set_class(GROUP, DUD);
    sim.resize(1);
    sim.wait(19 * 60 - 5);
    assert_eq!(sim.turnover(), (1, 0));
    sim.wait(15);
    assert_eq!(sim.turnover(), (1, 1));
}

#[test]
fn a_machine_that_is_no_node_stays_for_its_volume_and_names_the_way_out() {
    for (type_, last) in [(DUD, "waiting for it to boot"), (SMALL, "kubelet")] {
        let mut sim = cloud(CloudKind::External);
        sim.cluster.set_class(GROUP, type_);
        sim.resize(1);
        let name = sim.machines().remove(0);
        sim.cluster.add_local_volume(&name);
        sim.cluster.store.delete(Kind::Node, &name);
        sim.wait(HOUR);
        let status = sim.cluster.store.get::<Instance>(&name).and_then(|it| it.status.clone());
        let reason = status.unwrap().reason.unwrap();
        assert_says(&reason, "KeptForVolumes", last);
        assert_says(&reason, "KeptForVolumes", &format!("the claim default/{name} and PersistentVolume {name}"));
        assert_eq!(sim.turnover(), (1, 0), "{type_}");

        sim.cluster.delete_local_volume(&name);
        sim.wait(300);
        assert_eq!(sim.turnover(), (2, 1), "{type_}");
        let retirement = sim.cluster.store.all::<Operation>().find(|it| it.spec.node == name && it.is_retirement());
        let evidence = retirement.and_then(|it| it.spec.evidence.clone()).unwrap();
        assert!(!evidence.contains("stays"), "{evidence}");
    }
}

#[test]
fn a_fault_of_the_api_server_is_not_held_against_a_zone() {
    let mut sim = fixed(1);
    sim.faults.hinders_creations = true;
    sim.resize(2);
    sim.wait(300);
    assert_eq!((sim.turnover(), sim.status().last_machine_failures), ((1, 0), Vec::new()));
    sim.faults.hinders_creations = false;
    sim.wait(90);
    assert_eq!((sim.turnover(), sim.nodes().len()), ((2, 0), 2));
}

#[test]
fn no_node_is_drained_while_its_cloud_denies_access() {
    let mut sim = fixed(2);
    sim.cluster.cloud.denies = true;
    sim.wait(120);
    sim.resize(1);
    assert!(sim.group_error().contains("the credentials are wrong"), "{}", sim.group_error());
    assert_eq!((sim.nodes().len(), sim.cordoned()), (2, Vec::new()));
    sim.cluster.cloud.denies = false;
    sim.wait(120);
    assert_eq!(sim.turnover(), (2, 1));
}

#[test]
fn orphans_go_after_five_minutes_three_at_a_time_and_never_on_a_failed_list() {
    let mut sim = fixed(4);
    sim.cluster.store.delete(Kind::Group, GROUP);
    sim.wait(HOUR);
    sim.machines().iter().for_each(|name| sim.orphan(name));
    sim.wait(240);
    sim.cluster.cloud.fails_lists = true;
    sim.crash();
    sim.wait(HOUR);
    sim.cluster.cloud.fails_lists = false;
    sim.wait(299);
    assert_eq!(sim.turnover(), (4, 0));
    let mut deleted = Vec::from_iter((0..300).map(|_| sim.run(1).map(|()| sim.turnover().1).unwrap()));
    deleted.dedup();
    assert!(deleted.ends_with(&[3, 4]), "{deleted:?}");
}

#[test]
fn deleting_the_manifests_or_all_records_deletes_no_machine() {
    for deletion in [Cluster::delete_manifests, Cluster::delete_custom_resources] {
        let mut sim = fixed(2);
        let nodes = sim.nodes();
        deletion(&mut sim.cluster);
        sim.wait(HOUR);
        sim.cluster.apply_manifests();
        sim.wait(HOUR);
        assert_eq!((sim.cluster.store.names(Kind::CloudInstance), sim.turnover()), (nodes, (2, 0)));
    }
}

#[test]
fn a_machine_newer_than_a_restored_etcd_pauses_everything() {
    let mut sim = fixed(1);
    let backup = sim.cluster.back_up();
    sim.resize(2);
    sim.restore(backup, false);
    sim.wait(HOUR);
    let pause = sim.cluster.gate().unwrap().pause.clone().unwrap();
    assert!(pause.reason.contains("restore of etcd"), "{pause:?}");
    assert_eq!(sim.turnover(), (2, 0));
}

#[test]
fn no_machine_is_made_for_a_cluster_that_takes_no_joins() {
    let mut sim = cloud(CloudKind::External);
    sim.cluster.describe(Source::ServerVersion, "v1.33.4-eks-113cf36");
    sim.resize(1);
    assert!(sim.group_error().contains("EKS lets no node join"), "{}", sim.group_error());
    assert_eq!(sim.turnover(), (0, 0));
}

#[test]
fn a_machine_with_a_local_volume_outlasts_its_class_and_its_size() {
    let mut sim = fixed(1);
    let nodes = sim.nodes();
    sim.cluster.add_local_volume(&nodes[0]);
    sim.cluster.set_class(GROUP, LARGE);
    sim.resize(0);
    assert!(sim.group_error().contains("hold local volumes"), "{}", sim.group_error());
    assert_eq!(sim.machines(), nodes);
}

#[test]
fn a_hung_machine_is_cycled_and_one_that_stays_down_is_replaced() {
    for (ailment, turnover) in [(Ailment::Hung, (2, 0)), (Ailment::CutOff, (3, 1))] {
        let mut sim = fixed(2);
        sim.ail(&sim.nodes()[0], ailment);
        sim.wait(2 * HOUR);
        assert_eq!((sim.extremes(1), sim.turnover()), ((2, 2), turnover), "{ailment:?}");
    }
}

#[test]
fn a_stand_in_can_be_replaced_while_the_machine_that_it_relieves_waits() {
    let mut sim = fixed(1);
    let old = sim.nodes().remove(0);
    sim.cluster.set_class(GROUP, LARGE);
    sim.wait(2);
    let stand_in = sim.machines().into_iter().find(|name| *name != old).unwrap();
    sim.cluster.mark_gate(|gate, mark| gate.pause = Some(mark));
    sim.wait(30);
    sim.cluster.replace(&stand_in);
    sim.cluster.mark_gate(|gate, _| gate.pause = None);
    assert_eq!((sim.extremes(200), sim.turnover(), sim.types()), ((1, 2), (3, 2), vec![LARGE]));
}

#[test]
fn a_denial_from_when_the_cloud_was_late_confirms_no_later_gap_in_a_list() {
    let mut sim = cloud(CloudKind::External);
    sim.set_policy(json!({"repair": {"enabled": false}}));
    sim.cluster.cloud.lateness = SignedDuration::from_secs(10);
    sim.resize(1);
    sim.wait(60);
    let nodes = sim.nodes();
    sim.cluster.cloud.unlisted.insert(nodes[0].clone());
    sim.wait(60);
    sim.ail(&nodes[0], Ailment::CutOff);
    sim.wait(600);
    assert_eq!((sim.nodes(), sim.turnover()), (nodes, (1, 0)));
}

#[test]
fn a_deletion_that_lands_between_two_leaders_is_believed_at_once() {
    let mut sim = fixed(1);
    sim.faults.crash_during_call = Some(sim.cloud_calls + 1);
    sim.resize(0);
    assert_eq!((sim.nodes(), sim.cluster.store.names(Kind::CloudInstance)), (Vec::new(), Vec::new()));
}

#[test]
fn a_script_follows_the_provider_and_stays_as_it_is_while_there_is_no_one_provider() {
    let target = |sim: &mut Sim| {
        sim.wait(60);
        sim.cluster.store.get::<NodeGroup>(GROUP).unwrap().status.clone().unwrap().target_revision.unwrap()
    };
    let mut sim = fixed(1);
    sim.cluster.set_script(GROUP, "echo {{ with .cloudProvider }}{{ .zones }}{{ end }}");
    let first = target(&mut sim);

    let spec = sim.cluster.store.get::<CloudProvider>(PROVIDER).unwrap().spec.clone();
    sim.cluster.store.delete(Kind::Provider, PROVIDER);
    assert_eq!(target(&mut sim), first);

    sim.cluster.apply_provider(CloudKind::External);
    sim.cluster.store.create(CloudProvider::new("second", spec));
    sim.cluster.store.edit(PROVIDER, |it: &mut CloudProvider| it.spec.zones.push("c".into()));
    assert_eq!(target(&mut sim), first);

    sim.cluster.store.edit(GROUP, |group: &mut NodeGroup| {
        group.metadata.annotations.get_or_insert_default().insert(PROVIDER_ANNOTATION.into(), PROVIDER.into());
    });
    assert_ne!(target(&mut sim), first);

    sim.cluster.store.edit(PROVIDER, |it: &mut CloudProvider| drop(it.spec.zones.pop()));
    assert_eq!((target(&mut sim), sim.turnover()), (first, (1, 0)));
}

#[test]
fn a_partition_of_many_machines_is_read_from_lists_which_still_show_the_one_that_is_off() {
    let mut sim = fixed(34);
    sim.cluster.node_grace = SignedDuration::from_secs(50);
    let (off, before) = (sim.machines().remove(0), sim.power_calls);
    sim.cluster.servers.values_mut().for_each(|server| server.ailment = Some(Ailment::CutOff));
    sim.wait(90);
    assert_eq!(sim.power_calls, before);
    sim.server(&off).is_on = false;
    sim.wait(20);
    assert!(sim.power_calls > before && sim.cluster.open_operations().any(|open| open.spec.node == off));
}

#[test]
fn a_machine_is_not_deleted_while_a_late_request_could_make_it_again() {
    let mut sim = cloud(CloudKind::External);
    sim.wait(10);
    sim.faults.late_calls = 100;
    sim.cluster.set_machines(GROUP, json!({"minPerZone": 1, "maxPerZone": 1}));
    let is_given_up = |sim: &Sim| sim.cluster.store.all::<Instance>().any(|it| it.phase() == InstancePhase::Deleting);
    assert!((0..120).any(|_| sim.run(1).is_ok() && is_given_up(&sim)));
    let first = sim.cluster.store.names(Kind::CloudInstance).remove(0);
    sim.faults.late_calls = 0;
    sim.wait(40);
    assert!(sim.machines().contains(&first));
    sim.wait(900);
    assert!(!sim.machines().contains(&first) && sim.nodes() == sim.machines());
}
