use drover_api::fleet::Timeouts;
use drover_api::static_instance::InstancePhase;

use super::*;
use crate::check;

#[test]
fn a_dead_address_is_retried_with_back_off_and_few_writes() {
    let mut sim = pool(1);
    sim.server("host-1").is_on = false;
    sim.scale(1);
    let before = sim.actions;
    sim.wait(3600);
    let retry = sim.cluster.instance("host-1").unwrap().status.clone().unwrap().retry.unwrap();
    assert!((12..=20).contains(&retry.failures), "{retry:?}");
    assert!(sim.actions - before <= 100, "{} actions", sim.actions - before);
    assert!(sim.group_error().contains("ssh-host-1 (Unreachable)"), "{}", sim.group_error());
    sim.server("host-1").power_on();
    sim.wait(330);
    assert_eq!(sim.nodes(), ["host-1"]);
}

#[test]
fn a_spare_takes_the_place_of_a_dead_address() {
    let mut sim = pool(2);
    sim.server("host-1").is_on = false;
    sim.scale(1);
    assert_eq!(sim.nodes(), ["host-2"]);
}

#[test]
fn a_join_that_times_out_is_cleaned_and_a_spare_goes_next() {
    let mut sim = pool(2);
    sim.configure(|fleet| fleet.timeouts = Some(Timeouts { join: Some("2m".into()), cleanup: None }));
    sim.server("host-1").has_full_disk = true;
    sim.scale(1);
    sim.crash();
    sim.wait(80);
    assert_says(&sim.reason("host-1"), "DiskFull", "no space");
    sim.wait(40);
    assert_says(&sim.reason("host-1"), "JoinTimedOut", "no space");
    assert_eq!(sim.server("host-1").join_id(), None);
    assert_eq!(sim.nodes(), ["host-2"]);
}

#[test]
fn a_host_that_outlives_its_token_gets_another_and_keeps_its_node() {
    let mut sim = joined(1);
    let uid = |sim: &Sim| sim.cluster.store.id(Kind::Node, "host-1").unwrap().uid;
    let before = uid(&sim);
    sim.server("host-1").is_on = false;
    sim.wait(3600);
    assert_says(&sim.reason("host-1"), "CredentialsExpired", "over SSH");
    sim.server("host-1").power_on();
    sim.wait(330);
    check::at_rest(&sim.cluster).unwrap();
    assert_eq!(uid(&sim), before);
}

#[test]
fn manifests_that_return_after_the_crds_were_deleted_bring_in_no_spare() {
    let mut sim = pool(4);
    sim.cluster.servers.values_mut().take(2).for_each(|server| server.is_on = false);
    sim.scale(2);
    sim.cluster.servers.values_mut().for_each(Server::power_on);
    sim.cluster.delete_custom_resources();
    sim.wait(60);
    sim.cluster.apply_manifests();
    sim.wait(60);
    assert_eq!(sim.nodes(), ["host-3", "host-4"]);
    assert!(sim.cluster.store.names(Kind::Operation).is_empty());
    check::at_rest(&sim.cluster).unwrap();
}

#[test]
fn a_host_that_was_set_aside_and_registered_again_can_be_reused() {
    let mut sim = joined(1);
    sim.server("host-1").is_on = false;
    sim.scale(0);
    sim.wait(120);
    assert_eq!(sim.cluster.instance("host-1").unwrap().phase(), InstancePhase::Error);
    sim.server("host-1").power_on();
    sim.wait(5);
    assert_eq!(sim.nodes(), ["host-1"]);
    sim.cluster.reuse("host-1");
    sim.scale(1);
    assert_eq!(sim.cluster.instance("host-1").unwrap().phase(), InstancePhase::Running);
    check::at_rest(&sim.cluster).unwrap();
}

#[test]
fn a_node_that_moves_to_another_group_with_its_count_is_neither_retired_nor_replaced() {
    let mut sim = pool(2);
    sim.cluster.set_count("other", 0);
    sim.scale(1);
    sim.crash();
    sim.cluster.relabel("host-1", "other");
    sim.cluster.set_count("other", 1);
    sim.scale(0);
    assert!(sim.cluster.store.names(Kind::Operation).is_empty());
    assert_eq!(sim.cluster.instance("host-2").unwrap().status.as_ref().unwrap().pinned, None);
    check::at_rest(&sim.cluster).unwrap();
}
