//! The manifests that observe a pool, and those that give its nodes an agent once it is active.

use anyhow::{Context, Result};
use drover_api::names::{ADOPTED_INTO_LABEL, GROUP_LABEL, SKIP_BOOTSTRAP_ANNOTATION};
use drover_api::settings::Version;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::pools::Pool;

pub fn policy(pool: &Pool<'_>) -> Value {
    json!({
        "apiVersion": "drover.dev/v1alpha1", "kind": "NodePolicy", "metadata": {"name": pool.name},
        "spec": {"nodeGroups": [pool.name], "mode": "Observe", "adopt": pool.selector},
    })
}

/// With the nodes' own version, so that taking their kubelets over is no upgrade until someone asks for one.
pub fn group(pool: &Pool<'_>, is_over_ssh: bool) -> Value {
    let node_type = if pool.nodes.iter().any(|node| is_in_cloud(node)) { "CloudStatic" } else { "Static" };
    let mut spec = json!({"nodeType": node_type, "disruptions": {"approvalMode": "Manual"}});
    let releases = pool.nodes.iter().map(|node| kubelet_version(node)).filter(|text| !text.contains(['-', '+']));
    if let Some(newest) = releases.filter_map(Version::parse).max() {
        spec["kubernetesVersion"] = newest.to_string().trim_start_matches('v').into();
    }
    if is_over_ssh {
        let selector = json!({"matchLabels": {ADOPTED_INTO_LABEL: pool.name}});
        spec["staticInstances"] = json!({"count": pool.nodes.len(), "labelSelector": selector});
    }
    json!({"apiVersion": "deckhouse.io/v1", "kind": "NodeGroup", "metadata": {"name": pool.name}, "spec": spec})
}

pub fn static_instance(pool: &Pool<'_>, node: &Node, credentials: &str) -> Result<Value> {
    let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    let address = addresses.filter(|it| it.type_.ends_with("IP")).min_by_key(|it| it.type_ != "InternalIP");
    let name = node.name_any();
    let address =
        address.with_context(|| format!("node {name} has no IP address for SSH; use --agent-image instead"))?;
    Ok(json!({
        "apiVersion": "deckhouse.io/v1alpha2", "kind": "StaticInstance",
        "metadata": {"name": name, "labels": {ADOPTED_INTO_LABEL: pool.name}, "annotations": {SKIP_BOOTSTRAP_ANNOTATION: ""}},
        "spec": {"address": address.address, "credentialsRef": {"kind": "SSHCredentials", "name": credentials}},
    }))
}

/// The installer's namespace and rights, each right after the policy that narrows it, and a DaemonSet for each group.
/// Observed nodes lack the group's label, and so get no pod.
pub fn installer(groups: &[String], image: &str, pull_secrets: &[String]) -> Result<Vec<Value>> {
    let mut manifests: Vec<Value> = serde_saphyr::from_multiple(include_str!("installer.yaml"))?;
    let template = manifests.pop().context("the installer has no DaemonSet")?;
    for group in groups {
        let (mut set, labels) =
            (template.clone(), json!({"app.kubernetes.io/name": "drover-installer", GROUP_LABEL: group}));
        (set["metadata"]["name"], set["spec"]["selector"]) = (group.as_str().into(), json!({"matchLabels": labels}));
        set["spec"]["template"]["metadata"] = json!({"labels": labels});
        let pod = &mut set["spec"]["template"]["spec"];
        (pod["nodeSelector"][GROUP_LABEL], pod["containers"][0]["image"]) = (group.as_str().into(), image.into());
        if !pull_secrets.is_empty() {
            pod["imagePullSecrets"] = pull_secrets.iter().map(|name| json!({"name": name})).collect();
        }
        manifests.push(set);
    }
    Ok(manifests)
}

pub fn kubelet_version(node: &Node) -> &str {
    node.status.as_ref().and_then(|status| status.node_info.as_ref()).map_or("", |info| &info.kubelet_version)
}

fn is_in_cloud(node: &Node) -> bool {
    let provider = node.spec.as_ref().and_then(|spec| spec.provider_id.as_ref()?.split_once(':'));
    provider.is_some_and(|(name, _)| !["static", "k3s", "rke2"].contains(&name))
}
