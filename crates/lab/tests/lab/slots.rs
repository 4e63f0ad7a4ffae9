//! A slot is given to one node at a time, outlasts the controller, and is freed only by what frees its node.

use std::collections::BTreeSet;

use anyhow::Result;
use drover_lab::manifests::script;
use drover_lab::{IMAGE, Lab, PATIENCE, is_ready, test_with_hosts, wait_until};
use serde_json::{Value, json};

use crate::disruptions::{boots, cordoned, wait_until_explained};
use crate::evidence::wait_until_told;
use crate::rollouts::{require_approval, wait_on, wait_until_settled};
use crate::support::{join_workers, restart_controller, run_web, start_drover, text};

const ASKS_ONCE: &str = "[[ -e /root/asked ]] || { bb-deckhouse-get-disruptive-update-approval; touch /root/asked; }";

#[test]
fn one_node_is_out_at_a_time_however_often_the_controller_dies() -> Result<()> {
    test_with_hosts(3, |lab| {
        start_drover(lab)?;
        join_workers(lab, 3)?;
        wait_until_settled(lab, "worker")?;
        run_web(lab, 3)?;
        check_approving_all(lab)?;
        check_control_plane(lab)?;
        check_dead_holder(lab)
    })
}

fn check_approving_all(lab: &Lab) -> Result<()> {
    require_approval(lab, "worker")?;
    lab.kubectl().apply_all(&[script("asks.sh", 100, ASKS_ONCE)])?;
    wait_until_told(lab, "NodeGroup", "worker", "DisruptionRequired", "run `drover approve host-1`")?;
    assert!(lab.drover(&["explain", "group", "worker"])?.contains("drover approve host-1"));
    let pod = text(&lab.kubectl().list("pods")?[0]["metadata"]["name"]);
    assert!(lab.drover(&["explain", "pod", &pod])?.contains("waits for approval"));
    let watch = lab.start_drover_command(&["status", "--watch"])?;
    watch.wait_for_output("host-3")?;

    let nodes = lab.record("/api/v1/nodes")?;
    lab.controller().kill()?;
    lab.drover(&["approve", "--group", "worker", "--yes"])?;
    let mut deaths = 0;
    wait_until("host-1 to be updated, one write at a time", PATIENCE * 2, || {
        lab.controller().run_for_one_write()?;
        deaths += 1;
        Ok(lab.host(1).has_path("/root/asked")? && !cordoned(lab)?.contains(&"host-1".into()))
    })?;
    assert!(deaths >= 5, "{deaths}");
    restart_controller(lab)?;
    wait_until_settled(lab, "worker")?;
    wait_until("the last cordon to be lifted", PATIENCE, || Ok(cordoned(lab)?.is_empty()))?;
    watch.wait_for_output("NodeGroup worker: 3 of 3 up to date, 3 Ready")?;
    watch.kill()?;

    let (mut out, mut ever_out) = (BTreeSet::new(), BTreeSet::new());
    for node in nodes.versions()? {
        let name = text(&node["metadata"]["name"]);
        if node["spec"]["unschedulable"] == true {
            out.insert(name)
        } else {
            out.remove(&name)
        };
        assert!(out.len() <= 1, "{out:?}");
        ever_out.extend(out.clone());
    }
    assert_eq!(ever_out.len(), 3);
    Ok(())
}

/// Static pods stand in for etcd. That of host-2 is Ready once its file is there.
fn check_control_plane(lab: &Lab) -> Result<()> {
    let container = json!({
        "name": "etcd", "image": IMAGE, "volumeMounts": [{"name": "run", "mountPath": "/host"}],
        "readinessProbe": {"exec": {"command": ["/bin/sh", "-c", "test ! -e /host/sick"]}, "periodSeconds": 1},
    });
    let etcd = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "etcd", "namespace": "kube-system", "labels": {"component": "etcd"}},
        "spec": {"containers": [container], "volumes": [{"name": "run", "hostPath": {"path": "/run"}}]},
    });
    lab.host(2).run("touch /run/sick")?;
    for host in lab.hosts() {
        host.run_with_input("cat >/root/etcd.json; mv /root/etcd.json /etc/kubernetes/manifests/", etcd.to_string())?;
    }
    let has_two_ready = |pods: &[Value]| pods.len() == 3 && pods.iter().filter(|pod| is_ready(pod)).count() == 2;
    lab.kubectl().wait_for_list("pods --namespace=kube-system", has_two_ready)?;
    lab.kubectl().run(&["label", "nodes", "--all", "node-role.kubernetes.io/control-plane="])?;
    let before = boots(lab)?;
    lab.drover(&["reboot", "host-1", "--yes", "--no-wait"])?;
    wait_until_explained(lab, "host-1", "it has no Ready pod on host-2")?;
    assert_eq!((boots(lab)?, cordoned(lab)?), (before.clone(), vec![]));
    lab.host(2).run("rm /run/sick")?;
    lab.drover(&["reboot", "host-1", "--yes"])?;
    assert_ne!(boots(lab)?, before);
    lab.kubectl().run(&["label", "nodes", "--all", "node-role.kubernetes.io/control-plane-"]).map(drop)
}

fn check_dead_holder(lab: &Lab) -> Result<()> {
    let slow = "touch /root/began; [[ $(</proc/sys/kernel/hostname) != host-1 ]] || sleep 600";
    lab.kubectl().apply_all(&[script("slow.sh", 101, slow)])?;
    wait_on(&lab.host(1), "test -e /root/began")?;
    lab.host(1).power_off()?;
    lab.kubectl().wait_for("node host-1", |node| !is_ready(node))?;
    assert_eq!(lab.kubectl().get("gate default")?["spec"]["slots"][0]["node"], "host-1");
    assert!(!lab.host(2).has_path("/root/began")?);
    lab.kubectl().delete("node host-1")?;
    [2, 3].into_iter().try_for_each(|number| wait_on(&lab.host(number), "test -e /root/began"))
}
