use drover_api::host::Host;
use drover_api::names::SKIP_BOOTSTRAP_ANNOTATION;
use drover_api::remote::{Facts, ForeignKubelet};
use drover_api::static_instance::StaticInstance;
use drover_planner::object::{Kind, Node};

use super::*;
use crate::cluster::instance_name;

/// Why `host-2` is refused beside `host-1`, once `prepare` has had its way.
fn refusal(prepare: impl FnOnce(&mut Sim)) -> Reason {
    let mut sim = pool(2);
    sim.scale(1);
    prepare(&mut sim);
    sim.scale(2);
    assert_eq!(sim.cluster.store.names(Kind::Host), ["host-1"]);
    sim.reason("host-2")
}

fn refusal_of(change: impl FnOnce(&mut Facts)) -> Reason {
    refusal(|sim| change(&mut sim.server("host-2").facts))
}

fn hand_over(sim: &mut Sim) {
    sim.cluster.store.edit(&instance_name("host-2"), |instance: &mut StaticInstance| {
        instance.metadata.annotations = Some([(SKIP_BOOTSTRAP_ANNOTATION.into(), String::new())].into());
    });
}

fn hand_over_a_node(sim: &mut Sim) {
    sim.server("host-2").join_by_other_means();
    hand_over(sim);
    sim.wait(1);
}

#[test]
fn a_name_that_is_malformed_or_that_clients_trust_is_refused() {
    for name in ["Under_Score", "localhost", "kubernetes", "web.default.svc", "a.b.svc.cluster.local", "10.0.1.2"] {
        assert_says(&refusal_of(|facts| facts.node_name = name.into()), "InvalidNodeName", name);
    }
}

#[test]
fn another_machines_name_is_refused() {
    assert_says(&refusal_of(|facts| facts.node_name = "host-1".into()), "NameTaken", "drover forget host-1");
}

#[test]
fn an_address_of_a_node_the_api_server_or_a_service_is_refused() {
    for (address, owner) in [("10.0.1.1", "node host-1"), ("10.0.0.1", "the API server"), ("10.96.0.1", "Service")] {
        assert_says(&refusal_of(|facts| facts.route_address = address.into()), "AddressTaken", owner);
    }
}

#[test]
fn a_host_with_a_kubelet_is_refused_unless_it_is_handed_over() {
    assert_says(&refusal(|sim| sim.server("host-2").join_by_other_means()), "AlreadyInCluster", "skip-bootstrap");
}

#[test]
fn a_node_of_another_cluster_is_refused_even_if_it_is_handed_over() {
    let elsewhere = |sim: &mut Sim| sim.server("host-2").facts.foreign_kubelet = Some(ForeignKubelet::OtherCluster);
    assert_says(&refusal(elsewhere), "InAnotherCluster", "kubeadm reset");
    let handed_over = refusal(|sim| {
        elsewhere(sim);
        hand_over(sim);
    });
    assert_says(&handed_over, "InAnotherCluster", "kubeadm reset");
}

#[test]
fn a_host_that_joined_by_script_is_taken_over_only_when_it_is_handed_over() {
    let mut sim = pool(2);
    sim.scale(1);
    sim.cluster.servers.get_mut("host-2").unwrap().run_join_script(&mut sim.cluster.store, GROUP);
    sim.wait(30);
    let join_id = sim.server("host-2").join_id().unwrap().to_owned();
    sim.scale(2);
    assert_says(&sim.reason("host-2"), "AlreadyJoined", "cleanup_static_node.sh");
    hand_over(&mut sim);
    sim.wait(30);
    assert_eq!(sim.cluster.instance("host-2").unwrap().claim().unwrap().join_id, join_id);
}

#[test]
fn a_bare_host_cannot_be_handed_over() {
    assert_says(&refusal(hand_over), "NotJoined", "remove the annotation");
}

#[test]
fn a_hand_over_of_another_machines_node_is_refused() {
    let reason = refusal(|sim| {
        hand_over_a_node(sim);
        sim.cluster.store.edit("host-2", |node: &mut Node| node.machine_id = "another".into());
    });
    assert_says(&reason, "NameTaken", "host-2");
}

#[test]
fn a_hand_over_under_an_overlong_name_is_refused() {
    let reason = refusal(|sim| {
        sim.server("host-2").facts.node_name = format!("{}.example.org", "a".repeat(60));
        hand_over_a_node(sim);
    });
    assert_says(&reason, "InvalidNodeName", "63 characters");
}

#[test]
fn a_hand_over_moves_no_node_out_of_its_group() {
    let reason = refusal(|sim| {
        hand_over_a_node(sim);
        sim.cluster.relabel("host-2", "other");
    });
    assert_says(&reason, "NodeInOtherGroup", "NodeGroup other");
}

#[test]
fn a_host_outside_the_node_networks_is_refused() {
    let reason = refusal(|sim| sim.configure(|fleet| fleet.node_networks = vec!["192.168.0.0/16".into()]));
    assert_says(&reason, "NoAddressInNetworks", "10.0.1.2");
}

#[test]
fn the_node_ip_is_the_routed_one_or_the_first_match_of_each_family() {
    let chosen = |networks: &[&str]| {
        let mut sim = pool(1);
        sim.server("host-1").facts.addresses = ["fd00::5", "192.168.7.5", "10.0.1.1"].map(String::from).into();
        sim.configure(|fleet| fleet.node_networks = networks.iter().map(ToString::to_string).collect());
        sim.scale(1);
        sim.cluster.store.get::<Host>("host-1").unwrap().spec.identity.addresses.clone()
    };
    assert_eq!(chosen(&[]), ["10.0.1.1"]);
    assert_eq!(chosen(&["172.16.0.0/12", "192.168.0.0/16", "10.0.0.0/8", "fd00::/8"]), ["192.168.7.5", "fd00::5"]);
}

#[test]
fn a_handed_over_host_cannot_pass_for_a_node_at_another_address() {
    let reason = refusal(|sim| {
        hand_over_a_node(sim);
        sim.server("host-2").facts.node_name = "host-1".into();
    });
    assert_says(&reason, "NodeUnconfirmed", "node host-1");
}
