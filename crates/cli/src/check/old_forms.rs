//! NodeGroups of Deckhouse's v1alpha1 and v1alpha2, which it converts with a webhook, and drover does not serve.

use serde_json::Value;

use super::origin::Origin;
use super::{Findings, Severity};
use crate::converge::CONTROL_PLANE_GROUP;

/// Says how v1 writes each older field and value, and takes those out, so that the rest can be judged at once.
///
/// It also applies to a group that says v1, since changing only that line is the first thing that people try.
pub fn update_group(origin: &Origin, group: &mut Value, findings: &mut Findings) {
    let is_control_plane = group["metadata"]["name"] == CONTROL_PLANE_GROUP;
    let is_first_version = group["apiVersion"] == "deckhouse.io/v1alpha1";
    let Some(spec) = group.get_mut("spec").and_then(Value::as_object_mut) else { return };

    let renamed = match spec.get("nodeType").and_then(Value::as_str) {
        Some("Cloud") => Some(("CloudEphemeral", "")),
        Some("Hybrid") if is_control_plane => Some(("CloudPermanent", "")),
        Some("Hybrid") => Some(("CloudStatic", ", or CloudPermanent if the cluster configuration lists the group")),
        _ => None,
    };
    if let Some((node_type, doubt)) = renamed {
        findings.add(Severity::Error, origin, format_args!("spec.nodeType: in v1, write nodeType: {node_type}{doubt}"));
        spec.insert("nodeType".into(), node_type.into());
    }
    let removed = [
        ("docker", "in v1 it is cri.docker, which drover does not act on; remove it"),
        ("static", "v1 has no such field; move its internalNetworkCIDRs to the FleetConfig's nodeNetworks"),
    ];
    for (field, cure) in removed.into_iter().filter(|(field, _)| spec.remove(*field).is_some()) {
        findings.add(Severity::Error, origin, format_args!("spec.{field}: {cure}"));
    }
    if is_first_version && spec.remove("kubernetesVersion").is_some() {
        let text = "spec.kubernetesVersion: Deckhouse ignores it, but in v1 drover installs that kubelet; \
            remove it, unless you want that";
        findings.add(Severity::Warning, origin, text);
    }
}
