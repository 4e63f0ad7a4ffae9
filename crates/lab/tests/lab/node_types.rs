//! CloudPermanent and CloudStatic groups, on real hosts in the lab's OpenStack.

use std::fs;

use anyhow::Result;
use drover_api::names::{REGION_LABEL, ZONE_LABEL};
use drover_lab::manifests::{static_group, static_instance};
use drover_lab::{CloudKind, CloudOperation, Lab, LabCloud, Machines, is_ready, test_with_hosts};
use serde_json::{Value, json};

use crate::clouds::{count_calls, only_machine};
use crate::support::{start_drover, wait_until_serving};

const MANAGERS_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";

#[test]
fn permanent_machines_converge_and_a_cloud_static_node_goes_with_its_machine() -> Result<()> {
    test_with_hosts(1, |lab| {
        start_drover(lab)?;
        let cloud = &lab.start_cloud(CloudKind::OpenStack, Machines::Hosts)?;
        lab.kubectl().apply_all(&cloud.manifests()?)?;
        check_converge(lab, cloud)?;
        check_cloud_static(lab, cloud)
    })
}

fn converge(lab: &Lab, replicas: u32, flags: &[&str]) -> Result<String> {
    let flavor = lab.kubectl().get("openstackinstanceclass small")?["spec"]["flavorName"].take();
    let class = json!({"flavorName": flavor, "imageName": "debian"});
    let configuration = json!({
        "apiVersion": "deckhouse.io/v1", "kind": "OpenStackClusterConfiguration",
        "provider": {"region": "lab"},
        "masterNodeGroup": {"replicas": 1},
        "nodeGroups": [{"name": "front", "replicas": replicas, "zones": ["b"], "instanceClass": class}],
    });
    let file = lab.path("cluster.json");
    fs::write(&file, configuration.to_string())?;
    lab.drover(&[&["converge", "-f", &file.to_string_lossy()], flags].concat())
}

fn check_converge(lab: &Lab, cloud: &LabCloud) -> Result<()> {
    let plan = converge(lab, 1, &["--dry-run"])?;
    assert!(plan.contains("Machines that are made"), "{plan}");
    assert!(converge(lab, 1, &[]).is_err_and(|error| format!("{error:#}").contains("--yes")));
    assert!(lab.kubectl().list("nodegroups")?.is_empty());

    converge(lab, 1, &["--yes"])?;
    let first = only_machine(cloud)?;
    // A node that is down would be replaced without waiting for its stand-in.
    let labels = &lab.kubectl().wait_for(&format!("node {}", first.name), is_ready)?["metadata"]["labels"];
    assert_eq!([&labels["node.deckhouse.io/type"], &labels[ZONE_LABEL]], ["CloudPermanent", "b"]);
    assert!(converge(lab, 1, &["--dry-run"])?.contains("match the file already"));

    lab.drover(&["replace", &first.name, "--yes"])?;
    let second = only_machine(cloud)?;
    assert!(second.id != first.id && is_ready(&lab.kubectl().get(&format!("node {}", second.name))?));

    assert!(converge(lab, 0, &["--dry-run"])?.contains(&second.name));
    converge(lab, 0, &["--yes"])?;
    assert!(cloud.machines()?.is_empty());
    Ok(())
}

/// The test plays the cloud-controller-manager.
fn check_cloud_static(lab: &Lab, cloud: &LabCloud) -> Result<()> {
    let (kubectl, host) = (lab.kubectl(), lab.host(1));
    kubectl.patch("cloudprovider lab-openstack", &json!({"spec": {"cloudControllerManager": true}}))?;
    let (machine, deletions) = (cloud.enlist(&host, &[].into())?, count_calls(cloud, CloudOperation::Delete)?);
    let mut group = static_group("theirs", 1);
    group["spec"]["nodeType"] = json!("CloudStatic");
    kubectl.apply_all(&[group, static_instance(&host)])?;
    kubectl.wait_for("node host-1", |node| node["spec"]["taints"].to_string().contains(MANAGERS_TAINT))?;
    kubectl.patch("node host-1", &json!({"spec": {"providerID": format!("openstack:///{}", machine.id)}}))?;
    kubectl.run(&["taint", "node", "host-1", &format!("{MANAGERS_TAINT}-")])?;
    wait_until_serving(lab, &host)?;
    kubectl.wait_for("node host-1", |node| {
        [ZONE_LABEL, REGION_LABEL].map(|key| &node["metadata"]["labels"][key]) == ["a", "lab"]
    })?;

    cloud.destroy(&machine.id)?;
    kubectl.wait_for_list("nodes,hosts.drover.dev", <[Value]>::is_empty)?;
    assert_eq!(count_calls(cloud, CloudOperation::Delete)?, deletions);
    Ok(())
}
