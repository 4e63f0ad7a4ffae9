use drover_api::names::{CONTROL_PLANE_LABELS, ETCD_LABEL, REBOOT_ANNOTATION};
use drover_planner::object::{Node, Pod, PodRole, PodTraits};

use super::*;

impl Sim {
    pub(super) fn label(&mut self, node: &str, key: &str) {
        self.cluster.store.edit(node, |node: &mut Node| drop(node.labels.insert(key.into(), String::new())));
    }

    fn set_etcd(&mut self, node: &str, is_ready: bool) {
        let (name, role) = (format!("kube-system/etcd-{node}"), PodRole::ControlPlane(Pod::ETCD));
        self.cluster.store.put(crate::cluster::pod_on(
            node,
            &name,
            &name,
            PodTraits { role, is_ready, ..PodTraits::default() },
        ));
    }

    fn ask_for_reboot(&mut self, node: &str) {
        self.cluster.annotate(node, REBOOT_ANNOTATION);
        self.wait(60);
    }
}

fn control_plane(nodes: usize, with_etcd: usize) -> Sim {
    let mut sim = joined(nodes);
    sim.cluster.set_budget(GROUP, nodes as i32);
    sim.nodes().iter().for_each(|node| sim.label(node, CONTROL_PLANE_LABELS[0]));
    sim.nodes().iter().take(with_etcd).for_each(|node| sim.set_etcd(node, true));
    sim
}

#[test]
fn its_nodes_go_one_at_a_time_whatever_the_budget() {
    let mut sim = control_plane(3, 3);
    sim.nodes().iter().for_each(|node| sim.cluster.annotate(node, REBOOT_ANNOTATION));
    assert!(sim.turns(120).iter().all(|turn| turn.len() == 1));
    assert_eq!(sim.boots(), [1, 1, 1]);
}

#[test]
fn a_node_stays_while_etcd_is_unhealthy_or_would_lose_its_majority() {
    let mut sim = control_plane(3, 2);
    sim.ask_for_reboot("host-1");
    assert_says(&sim.progress("host-1").1, "NoMajority", "no Ready pod on host-3");
    sim.set_etcd("host-3", false);
    sim.ask_for_reboot("host-3");
    assert_eq!(sim.boots(), [0, 0, 1]);

    sim.cluster.failing_probes.insert(Pod::ETCD.into());
    sim.set_etcd("host-3", true);
    sim.wait(60);
    assert_says(&sim.progress("host-1").1, "ProbeFailed", "etcd");
    sim.cluster.failing_probes.clear();
    sim.wait(60);
    assert_eq!(sim.boots(), [1, 0, 1]);
}

#[test]
fn etcd_is_looked_at_again_after_the_drain() {
    let mut sim = control_plane(3, 3);
    sim.add_pod("host-1", PodTraits::default());
    sim.cluster.workload.hangs = true;
    sim.ask_for_reboot("host-1");
    sim.set_etcd("host-2", false);
    sim.cluster.workload.hangs = false;
    sim.wait(60);
    assert_eq!((sim.progress("host-1").0, sim.boots()), (Phase::Rebooting, vec![0, 0, 0]));
    sim.cluster.failing_probes.insert(Pod::ETCD.into());
    sim.set_etcd("host-2", true);
    sim.wait(60);
    assert_eq!(sim.boots(), [0, 0, 0]);
}

#[test]
fn labels_say_which_nodes_should_run_etcd() {
    let mut sim = control_plane(5, 3);
    sim.ask_for_reboot("host-1");
    assert_eq!(sim.progress("host-1").1.code, "NoMajority");
    sim.nodes().iter().take(3).for_each(|node| sim.label(node, ETCD_LABEL));
    sim.wait(60);
    assert_eq!(sim.boots(), [1, 0, 0, 0, 0]);
}
