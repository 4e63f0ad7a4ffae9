//! Random stories, and short scenarios for single decisions. The checker watches every step of both.

mod admission;
mod adoption;
mod agents;
mod autoscaling;
mod certificates;
mod cloud_static;
mod control_plane;
mod crashes;
mod disruptions;
mod joining;
mod machines;
mod rare;
mod repairs;
mod restores;
mod retiring;
mod rollouts;
mod seeds;
mod settings;
mod storms;

use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::fleet::{FleetConfig, FleetConfigSpec};
use drover_api::names::SINGLETON;
use drover_api::operation::Phase;
use drover_api::status::Reason;
use drover_planner::object::Kind;

use crate::Sim;
use crate::cluster::{Cluster, Server};

const GROUP: &str = "worker";

/// Servers `host-1` and up, at 10.0.1.1 and up, each with a StaticInstance. The group wants none yet.
fn pool(servers: usize) -> Sim {
    let mut sim = Sim::new(0, Cluster::new());
    for name in (1..=servers).map(|number| format!("host-{number}")) {
        sim.cluster.add_server(&name);
        sim.cluster.apply_instance(&name);
    }
    sim.scale(0);
    sim
}

fn joined(servers: usize) -> Sim {
    let mut sim = pool(servers);
    sim.scale(servers as u32);
    assert_eq!(sim.nodes().len(), servers);
    sim
}

impl Sim {
    #[track_caller]
    fn wait(&mut self, seconds: i64) {
        self.run(seconds).unwrap();
    }

    #[track_caller]
    fn scale(&mut self, count: u32) {
        self.cluster.set_count(GROUP, count);
        self.wait(30);
    }

    fn configure(&mut self, change: impl FnOnce(&mut FleetConfigSpec)) {
        assert!(self.cluster.store.edit(SINGLETON, |fleet: &mut FleetConfig| change(&mut fleet.spec)));
        self.wait(5);
    }

    fn server(&mut self, name: &str) -> &mut Server {
        self.cluster.servers.get_mut(name).unwrap()
    }

    fn nodes(&self) -> Vec<String> {
        self.cluster.store.names(Kind::Node)
    }

    /// What the server's StaticInstance says.
    #[track_caller]
    fn reason(&self, server: &str) -> Reason {
        self.cluster.instance(server).unwrap().status.clone().unwrap().reason.unwrap()
    }

    fn group_error(&self) -> String {
        self.cluster.store.get::<NodeGroup>(GROUP).unwrap().status.clone().unwrap().error
    }

    /// How the node's open Operation stands.
    #[track_caller]
    fn progress(&self, node: &str) -> (Phase, Reason) {
        let operation = self.cluster.open_operations().find(|open| open.spec.node == node).unwrap();
        (operation.phase(), operation.status.clone().unwrap().reason.unwrap())
    }
}

#[track_caller]
fn assert_says(reason: &Reason, code: &str, words: &str) {
    assert!(reason.code == code && reason.message.contains(words), "{reason}");
}
