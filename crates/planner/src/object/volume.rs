use k8s_openapi::api::core::v1::PersistentVolume;

/// A PersistentVolume with data that lives on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalVolume {
    pub name: String,
    /// `key=value` node labels, or `metadata.name=NODE`, that tie it to its node.
    pub ties: Vec<String>,
}

impl LocalVolume {
    /// `None` for a volume that no claim has used, or that other nodes can reach.
    pub fn holding_data(volume: PersistentVolume) -> Option<Self> {
        let spec = volume.spec?;
        spec.claim_ref.as_ref()?;
        let is_local = spec.local.is_some() || spec.host_path.is_some();
        let terms = spec.node_affinity?.required?.node_selector_terms;
        let requirements =
            terms.into_iter().flat_map(|term| term.match_expressions.into_iter().chain(term.match_fields));
        let (narrow, wide): (Vec<_>, Vec<_>) = requirements
            .flatten()
            .filter(|requirement| requirement.operator == "In")
            .partition(|requirement| !spans_nodes(&requirement.key));
        // A local volume that names only a zone could be on any node in it.
        let ties: Vec<String> = (if narrow.is_empty() && is_local { wide } else { narrow })
            .into_iter()
            .flat_map(|tie| tie.values.into_iter().flatten().map(move |value| format!("{}={value}", tie.key)))
            .collect();
        (!ties.is_empty()).then_some(Self { name: volume.metadata.name?, ties })
    }
}

/// Storage drivers make up their own keys for a node, so an unknown key is taken to name one.
fn spans_nodes(key: &str) -> bool {
    ["zone", "region", "/os", "/arch"].iter().any(|ending| key.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ties(mut spec: Value, keys: &[&str]) -> Option<Vec<String>> {
        let terms: Vec<_> = keys.iter().map(|key| json!({"key": key, "operator": "In", "values": ["a"]})).collect();
        spec["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": terms}]}});
        let volume = serde_json::from_value(json!({"metadata": {"name": "data"}, "spec": spec})).unwrap();
        LocalVolume::holding_data(volume).map(|volume| volume.ties)
    }

    #[test]
    fn a_volume_is_local_if_it_was_claimed_and_only_one_node_reaches_it() {
        let (zone, claimed) = ("topology.kubernetes.io/zone", json!({"claimRef": {}}));
        assert_eq!(ties(claimed.clone(), &[zone, "topolvm.io/node"]).unwrap(), ["topolvm.io/node=a"]);
        assert_eq!(ties(claimed, &[zone]), None);
        assert_eq!(ties(json!({"claimRef": {}, "local": {"path": "/data"}}), &[zone]).unwrap(), [format!("{zone}=a")]);
        assert_eq!(ties(json!({"local": {"path": "/data"}}), &["kubernetes.io/hostname"]), None);
    }
}
