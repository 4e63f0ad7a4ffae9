//! etcd goes back to a backup, and the hosts and the cloud do not.

use drover_api::cloud::{CloudKind, Instance};
use drover_api::host::{Host, HostStatus};
use drover_api::restore::{Ahead, Restore};
use serde_json::json;

use super::machines::{HOUR, cloud};
use super::*;
use crate::check;
use crate::cluster::{ASKS_APPROVAL, Backup};

impl Sim {
    /// The restore that waits for a resume.
    fn frozen(&self) -> Option<Restore> {
        let gate = self.cluster.gate().unwrap();
        gate.open_restore().filter(|_| gate.pause.is_some()).cloned()
    }

    #[track_caller]
    fn listed_users(&self) -> Vec<String> {
        self.frozen().unwrap().users.into_iter().collect()
    }

    fn resume(&mut self) {
        self.cluster.mark_gate(|gate, _| gate.pause = None);
        self.wait(60);
    }

    fn has_user(&self, server: &str, user: &str) -> bool {
        self.cluster.servers[server].has_user(user)
    }

    fn keep_machines(&mut self, size: usize) {
        self.cluster.set_machines(GROUP, json!({"minPerZone": size, "maxPerZone": size}));
        self.wait(60);
    }

    /// A backup with ann and bob, after which ann is removed.
    fn back_up_and_remove_ann(&mut self) -> Backup {
        ["ann", "bob"].iter().for_each(|user| self.cluster.set_user(user, 0));
        self.wait(120);
        let backup = self.cluster.back_up();
        self.cluster.store.delete(Kind::User, "ann");
        self.wait(120);
        backup
    }

    #[track_caller]
    fn assert_settles(&mut self) {
        self.wait(HOUR);
        check::at_rest(&self.cluster).unwrap();
        assert_eq!(self.cluster.gate().unwrap().pause, None);
        assert!(self.cluster.store.all::<Host>().all(|host| host.spec.resumed.is_none()));
    }
}

#[test]
fn a_restore_from_before_a_scale_up_and_a_removal_deletes_no_machine_and_brings_no_user_back() {
    let mut sim = cloud(CloudKind::External);
    sim.keep_machines(1);
    let (backup, old) = (sim.back_up_and_remove_ann(), sim.machines());
    sim.keep_machines(3);
    let new = sim.machines().into_iter().filter(|name| *name != old[0]).collect();
    sim.restore(backup, false);
    sim.wait(HOUR);
    assert_eq!(Vec::from_iter(sim.frozen().unwrap().machines.into_values()), [new]);
    assert_eq!((sim.listed_users(), sim.turnover()), (vec!["ann".into()], (3, 0)));
    assert!(!sim.has_user(&old[0], "ann") && sim.has_user(&old[0], "bob"));

    sim.cluster.store.delete(Kind::User, "ann");
    sim.wait(5);
    assert_eq!(sim.listed_users(), [""; 0]);
    sim.resume();
    sim.assert_settles();
    assert!(!sim.has_user(&old[0], "ann") && sim.machines() == old);
}

#[test]
fn revocations_go_on_in_the_freeze_and_the_resume_makes_the_api_the_truth() {
    let mut sim = joined(2);
    let backup = sim.back_up_and_remove_ann();
    sim.cluster.set_user("cy", 0);
    sim.wait(120);
    sim.restore(backup, false);
    sim.wait(60);
    let users = |sim: &Sim| ["ann", "bob", "cy"].map(|user| sim.has_user("host-1", user));
    assert_eq!(users(&sim), [false, true, true]);
    sim.cluster.store.delete(Kind::User, "bob");
    sim.wait(5);
    assert_eq!(users(&sim), [false, false, true]);
    sim.resume();
    assert_eq!(users(&sim), [true, false, false]);
    sim.assert_settles();
}

#[test]
fn a_host_that_was_off_notices_though_its_spec_has_moved_on_and_no_earlier_resume_covers_its_user() {
    let mut sim = joined(1);
    let backup = sim.back_up_and_remove_ann();
    let generation = |sim: &Sim| sim.cluster.store.get::<Host>("host-1").unwrap().metadata.generation;
    let reached = generation(&sim);
    sim.server("host-1").is_on = false;
    sim.restore(backup, true);
    for key in 1..=5 {
        sim.wait(20);
        sim.cluster.set_user("bob", key % 5);
    }
    assert!(generation(&sim) > reached && sim.listed_users().is_empty());
    sim.resume();
    assert_eq!(sim.frozen(), None);
    sim.server("host-1").power_on();
    sim.wait(60);
    assert!(sim.listed_users() == ["ann"] && !sim.has_user("host-1", "ann"));
}

#[test]
fn a_restored_order_is_not_met_again() {
    let mut sim = joined(1);
    sim.cluster.set_script(GROUP, ASKS_APPROVAL);
    sim.cluster.set_disruptions(GROUP, json!({"automatic": {"drainBeforeApproval": false}}));
    sim.wait(600);
    let backup = sim.cluster.back_up();
    sim.cluster.set_script(GROUP, "true");
    sim.wait(600);
    let work = |sim: &mut Sim| (sim.server("host-1").boots, sim.server("host-1").runs);
    let before = work(&mut sim);
    assert_eq!(before.0, 1);
    sim.restore(backup, false);
    sim.wait(HOUR);
    assert!(sim.frozen().is_some());
    sim.cluster.set_script(GROUP, "true");
    sim.wait(60);
    sim.resume();
    sim.assert_settles();
    assert_eq!(work(&mut sim), before);
}

#[test]
fn hosts_made_anew_are_no_sign_of_a_restore_and_their_forerunners_are() {
    let mut sim = joined(1);
    let backup = sim.back_up_and_remove_ann();
    sim.cluster.delete_custom_resources();
    sim.wait(60);
    sim.cluster.apply_manifests();
    sim.assert_settles();
    sim.restore(backup, false);
    sim.wait(60);
    assert!(sim.listed_users() == ["ann"] && !sim.has_user("host-1", "ann"));
}

#[test]
fn a_host_that_joined_after_the_backup_is_refused_until_it_is_cleaned_and_gets_no_user_in_the_freeze() {
    let mut sim = pool(2);
    sim.scale(1);
    let backup = sim.back_up_and_remove_ann();
    sim.scale(2);
    sim.restore(backup, false);
    sim.wait(60);
    sim.scale(2);
    assert_says(&sim.reason("host-2"), "AlreadyJoined", "cleanup_static_node.sh");
    sim.cluster.servers.get_mut("host-2").unwrap().run_cleanup_script(&mut sim.cluster.store);
    sim.wait(HOUR);
    assert!(sim.cluster.servers["host-2"].own_host(&sim.cluster.store).is_some() && !sim.has_user("host-2", "ann"));
}

#[test]
fn a_machine_that_is_listed_only_after_the_resume_pauses_again_though_its_number_is_taken() {
    let mut sim = cloud(CloudKind::External);
    sim.keep_machines(1);
    let backup = sim.cluster.back_up();
    let old = sim.machines();
    sim.keep_machines(2);
    let hidden = sim.machines().into_iter().find(|name| *name != old[0]);
    sim.cluster.cloud.unlisted.extend(hidden.clone());
    sim.restore(backup, true);
    sim.wait(60);
    sim.resume();
    sim.keep_machines(2);
    sim.wait(HOUR);
    assert_eq!((sim.cluster.gate().unwrap().restore.clone(), sim.turnover()), (None, (3, 0)));
    sim.cluster.cloud.unlisted.clear();
    sim.wait(HOUR);
    assert_eq!(Vec::from_iter(sim.frozen().unwrap().machines.into_values().flatten()), Vec::from_iter(hidden));
    assert_eq!(sim.turnover(), (3, 0));
}

#[test]
fn a_host_that_lies_can_pause_drover_until_it_is_held() {
    let mut sim = joined(2);
    sim.cluster.set_user("ann", 0);
    sim.wait(120);
    // Its own agent would take the lie back.
    sim.server("host-1").is_on = false;
    let lie = |sim: &mut Sim, id: &str| {
        let ahead = Ahead { id: id.into(), refused: vec!["junk".into(); Ahead::MOST_REFUSED], keeps_more: false };
        let status = HostStatus { ahead: Some(Box::new(ahead)), ..HostStatus::default() };
        sim.cluster.store.edit("host-1", |host: &mut Host| host.status = Some(status));
        sim.wait(5);
    };
    lie(&mut sim, "one");
    assert_eq!(sim.listed_users(), ["ann"]);
    assert!(sim.cluster.gate().unwrap().pause.as_ref().unwrap().reason.contains("host-1"));
    sim.cluster.mark_gate(|gate, mark| drop(gate.holds.insert("host-1".into(), mark)));
    sim.resume();
    sim.wait(HOUR);
    lie(&mut sim, "two");
    assert_eq!(sim.cluster.gate().unwrap().pause, None);
}

#[test]
fn a_restored_retirement_deletes_nothing_before_the_resume() {
    let mut sim = cloud(CloudKind::External);
    sim.keep_machines(1);
    let machine = sim.machines().remove(0);
    sim.cluster.cloud.denies = true;
    sim.cluster.retire(&machine);
    sim.wait(120);
    assert_eq!(sim.progress(&machine).0, Phase::Cleaning);
    let backup = sim.cluster.back_up();
    sim.restore(backup, true);
    sim.wait(30);
    sim.cluster.cloud.denies = false;
    sim.wait(HOUR);
    assert_eq!((sim.progress(&machine).1.code, sim.turnover().1), ("Paused".into(), 0));
    sim.resume();
    sim.assert_settles();
    assert_eq!(sim.turnover().1, 1);
}

#[test]
fn orders_that_fail_while_a_cloud_cannot_be_listed_do_not_hide_a_restore() {
    let mut sim = cloud(CloudKind::External);
    sim.keep_machines(0);
    let backup = sim.cluster.back_up();
    sim.keep_machines(1);
    sim.cluster.cloud.denies = true;
    sim.restore(backup, false);
    sim.keep_machines(1);
    sim.wait(HOUR);
    sim.keep_machines(0);
    let has_twin = sim.cluster.store.all::<Instance>().any(|instance| instance.spec.serial == 1);
    assert!(sim.cluster.gate().unwrap().last_order > 1 && !has_twin);

    sim.cluster.cloud.denies = false;
    sim.wait(HOUR);
    assert_eq!(Vec::from_iter(sim.frozen().unwrap().machines.into_values().flatten()), sim.machines());
    assert_eq!(sim.turnover(), (1, 0));
}
