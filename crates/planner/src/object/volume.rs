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
