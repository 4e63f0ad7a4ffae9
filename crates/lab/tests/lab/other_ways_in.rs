//! The manual script, and handing over a node that has joined already.

use anyhow::Result;
use drover_lab::manifests::{script, static_group, static_instance};
use drover_lab::{Host, HostSpec, Lab, is_ready, test_with_hosts};
use serde_json::{Value, json};

use crate::rollouts::roll_out;
use crate::support::{
    check_clean, pod_identities, run_web, set_count, start_drover, text, wait_for_phase, wait_for_reason,
    wait_until_serving,
};

const CLEANUP: &str = "/var/lib/bashible/cleanup_static_node.sh";
const SANE: &str = "--yes-i-am-sane-and-i-understand-what-i-am-doing";

fn join_script(lab: &Lab, group: &str) -> Result<String> {
    let secret = format!("manual-bootstrap-for-{group}");
    lab.kubectl().wait_for(&format!("-n d8-cloud-instance-manager secret {secret}"), |_| true)?;
    let template = r#"--output=go-template={{index .data "bootstrap.sh" | base64decode}}"#;
    lab.kubectl().run(&["get", "--namespace=d8-cloud-instance-manager", "secret", &secret, template])
}

fn handed_over(host: &Host) -> Value {
    let mut instance = static_instance(host);
    instance["metadata"]["annotations"] = json!({"static.node.deckhouse.io/skip-bootstrap-phase": ""});
    instance
}

/// Changes if the kubelet or containerd is restarted or configured anew.
fn kubelet_state(host: &Host) -> Result<String> {
    host.run(
        "systemctl show --property=InvocationID kubelet containerd
         systemctl cat kubelet
         cat /etc/containerd/config.toml /etc/kubernetes/kubelet.conf /var/lib/kubelet/config.yaml 2>&1 || true",
    )
}

#[test]
fn a_host_joins_by_script_leaves_by_script_and_is_retired_through_its_agent() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (host, kubectl) = (lab.host(1), lab.kubectl());
        start_drover(lab)?;
        let manual = json!({"apiVersion": "deckhouse.io/v1", "kind": "NodeGroup", "metadata": {"name": "manual"}, "spec": {"nodeType": "Static"}});
        kubectl.apply_all(&[manual])?;
        let script = join_script(lab, "manual")?;
        let is_member =
            |node: &Value| is_ready(node) && node["metadata"]["labels"]["node.deckhouse.io/group"] == "manual";

        host.run_with_input("bash", &script)?;
        let node = kubectl.wait_for("node host-1", is_member)?;
        run_web(lab, 1)?;
        kubectl.wait_for_list("joinrequests", <[_]>::is_empty)?;
        let (pods, kubelet) = (pod_identities(lab)?, kubelet_state(&host)?);
        host.run_with_input("bash", &script)?;
        assert_eq!((pod_identities(lab)?, kubelet_state(&host)?), (pods, kubelet));

        let namesake = lab.add_host(2, &HostSpec { hostname: Some("host-1".into()), ..HostSpec::default() })?;
        let refusal =
            namesake.run_with_input("bash", &script).map_or_else(|error| format!("{error:#}"), |_| "it joined".into());
        assert!(refusal.contains("another machine is node host-1"), "{refusal}");
        check_clean(&namesake)?;
        assert_eq!(
            kubectl.get("node host-1")?["status"]["nodeInfo"]["machineID"],
            node["status"]["nodeInfo"]["machineID"]
        );

        assert!(host.run(CLEANUP).is_err() && check_clean(&host).is_err());
        host.run(&format!("bash {CLEANUP} {SANE}"))?;
        check_clean(&host)?;
        kubectl.wait_until_gone("host host-1")?;
        assert!(kubectl.find("node host-1")?.is_none());

        host.run_with_input("bash", &script)?;
        kubectl.wait_for("node host-1", is_member)?;
        lab.drover(&["retire", "host-1", "--yes"])?;
        assert!(kubectl.find("node host-1")?.is_none());
        drover_lab::wait_until("the agent to end", drover_lab::PATIENCE, || Ok(check_clean(&host).is_ok()))
    })
}

#[test]
fn joined_nodes_are_handed_over_as_they_are_and_can_then_be_retired() -> Result<()> {
    test_with_hosts(2, |lab| {
        let (plain, scripted, kubectl) = (lab.host(1), lab.host(2), lab.kubectl());
        start_drover(lab)?;
        let mut worker = static_group("worker", 0);
        worker["spec"]["nodeTemplate"] = json!({"labels": {"tier": "web"}});
        kubectl.apply_all(&[worker])?;
        plain.join_plain()?;
        scripted.run_with_input("bash", join_script(lab, "worker")?)?;
        kubectl.wait_for("node host-2", is_ready)?;
        run_web(lab, 2)?;
        let before = (pod_identities(lab)?, kubelet_state(&plain)?, kubelet_state(&scripted)?);

        kubectl.apply_all(&[static_instance(&plain), static_instance(&scripted)])?;
        set_count(lab, "worker", 2)?;
        wait_for_reason(lab, "staticinstance host-1", "AlreadyInCluster")?;
        wait_for_reason(lab, "staticinstance host-2", "AlreadyJoined")?;
        assert!(kubectl.get("node host-1")?["metadata"]["labels"]["tier"].is_null());

        kubectl.apply_all(&[handed_over(&plain), handed_over(&scripted)])?;
        for host in [&plain, &scripted] {
            let node = wait_until_serving(lab, host)?;
            assert_eq!(node["metadata"]["labels"]["tier"], "web");
        }
        roll_out(lab, || kubectl.apply_all(&[script("greet", 100, "touch /etc/greeting")]))?;
        assert!(plain.has_path("/etc/greeting")? && !plain.has_path("/etc/drover")?);
        assert_eq!((pod_identities(lab)?, kubelet_state(&plain)?, kubelet_state(&scripted)?), before);

        set_count(lab, "worker", 0)?;
        for host in [&plain, &scripted] {
            wait_for_phase(lab, &host.name(), "Pending")?;
            check_clean(host)?;
        }
        assert!(plain.has_path("/var/lib/kubelet/config.yaml")?);

        // The annotation is still there, and the first host still has its old unit.
        set_count(lab, "worker", 2)?;
        let node = wait_until_serving(lab, &plain)?;
        assert!(text(&node["spec"]["providerID"]).starts_with("static:///"));
        Ok(())
    })
}
