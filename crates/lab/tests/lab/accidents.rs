//! Deleting manifests or drover's own kinds disturbs no pod, and applying them again picks the nodes up.

use anyhow::Result;
use drover_lab::manifests::{fleet_config, ssh_credentials, static_group, static_instance};
use drover_lab::{Account, Controller, Lab, PATIENCE, test_with_hosts, wait_until};
use serde_json::{Value, json};

use crate::support::{
    check_clean, join_workers, pod_identities, run_web, start_controller, start_drover, wait_for_metric,
    wait_for_status_to_show, wait_until_serving,
};

const DEFINITIONS: &str = "customresourcedefinitions --selector=app.kubernetes.io/managed-by=drover";

#[test]
fn deleting_all_manifests_or_the_definitions_disturbs_no_pod() -> Result<()> {
    test_with_hosts(3, |lab| {
        let kubectl = lab.kubectl();
        start_drover(lab)?;
        join_workers(lab, 2)?;
        run_web(lab, 4)?;
        let before = state(lab)?;
        // The spare comes first, and must not be taken for want of the others.
        let mut manifests = vec![fleet_config(lab)?, ssh_credentials(lab, Account::Key)?, static_group("worker", 2)];
        manifests.extend([3, 2, 1].map(|number| static_instance(&lab.host(number))));
        let apply_again = || -> Result<()> {
            kubectl.apply_all(&manifests)?;
            for number in [1, 2] {
                wait_until_serving(lab, &lab.host(number))?;
            }
            kubectl.wait_for("nodegroup worker", |group| {
                group["status"]["upToDate"] == 2 && group["status"]["error"] == ""
            })?;
            assert_eq!(state(lab)?, before);
            assert!(kubectl.list("operations")?.is_empty());
            check_clean(&lab.host(3))
        };

        kubectl.run(&["delete", "staticinstances", "host-1", "host-2"])?;
        wait_for_status_to_show(lab, "keeps running unmanaged")?;
        apply_again()?;

        let all = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
        kubectl.run_with_input(&["delete", "--filename=-", "--timeout=2m"], &all.to_string())?;
        wait_for_status_to_show(lab, "keep running unmanaged")?;
        wait_for_metric(lab, "d8_unmanaged_nodes_on_cluster{node=\"host-1\"} 1")?;
        apply_again()?;

        lab.controller().kill()?;
        lab.drover(&["uninstall", "--keep-agents", "--yes"])?;
        lab.drover(&["install", "--skip-controller"])?;
        start_controller(lab)?;
        kubectl.wait_for("-n drover-hosts rolebinding agent-host-1", |_| true)?;
        apply_again()?;

        kubectl.delete(DEFINITIONS)?;
        kubectl.wait_for_list(DEFINITIONS, <[_]>::is_empty)?;
        lab.drover(&["install", "--skip-controller"])?;
        apply_again()?;
        check_quiet(lab)
    })
}

/// The pods, the Nodes and the kubelets' processes.
fn state(lab: &Lab) -> Result<Value> {
    let nodes: Vec<_> = lab
        .kubectl()
        .list("nodes")?
        .iter()
        .map(|node| json!([node["metadata"]["uid"], node["metadata"]["labels"], node["spec"]]))
        .collect();
    let units = |number| lab.host(number).run("systemctl show --property=InvocationID kubelet containerd");
    Ok(json!({"pods": pod_identities(lab)?, "nodes": nodes, "units": [units(1)?, units(2)?]}))
}

/// Passes once the controller has renewed its Lease ten times with no other write from it or an agent in between.
fn check_quiet(lab: &Lab) -> Result<()> {
    wait_until("a settled cluster to get no writes but the Lease", PATIENCE, || {
        let writes = lab.audited_writes()?;
        let ours =
            writes.iter().rev().filter(|write| write.user == Controller::USER || write.user.contains(":drover-hosts:"));
        Ok(ours.take_while(|write| write.resource == "leases").count() >= 10)
    })
}
