//! Puts a group's labels, annotations and taints on a node, and takes off those that it put there earlier.

use std::collections::BTreeMap;

use drover_api::deckhouse::node_group::{NodeGroupSpec, NodeTemplate, NodeType, Taint};
use drover_api::text_map::TextMap;
use drover_api::{labels, names};
use k8s_openapi::api::core::v1 as core;

use crate::action::NodePatch;
use crate::object::Node;

/// Deckhouse's name for the control plane's group.
const CONTROL_PLANE_GROUP: &str = "master";

/// All that a member of the group carries, but for the group label, which says that it is one.
pub(super) fn wanted(group: &str, spec: &NodeGroupSpec, is_made_by_drover: bool) -> NodeTemplate {
    let mut template = spec.node_template.clone().unwrap_or_default();
    let is_overflow = is_made_by_drover && spec.node_type != NodeType::CloudPermanent;
    let node_type = if is_overflow { NodeType::CloudEphemeral } else { spec.node_type };
    template.labels.insert(names::TYPE_LABEL.into(), node_type.to_string());
    template.labels.entry(format!("{}{group}", names::ROLE_LABEL_PREFIX)).or_default();
    if group == CONTROL_PLANE_GROUP {
        template.labels.extend(names::CONTROL_PLANE_LABELS.map(|label| (label.into(), String::new())));
    }
    template.annotations.remove(names::LAST_TEMPLATE_ANNOTATION);
    template.taints.retain(|taint| taint.key != names::UNINITIALIZED_TAINT);
    template
}

/// The same for a node that exists. A role that it came with keeps its value, which is `true` in k3s.
pub(super) fn wanted_on(node: &Node, group: &str, spec: &NodeGroupSpec, is_made_by_drover: bool) -> NodeTemplate {
    let (mut template, role) = (wanted(group, spec, is_made_by_drover), format!("{}{group}", names::ROLE_LABEL_PREFIX));
    let is_declared = spec.node_template.as_ref().is_some_and(|declared| declared.labels.contains_key(&role));
    if let Some(value) = node.labels.get(&role).filter(|value| !value.is_empty() && !is_declared)
        && !record(node).labels.contains_key(&role)
    {
        template.labels.insert(role, value.clone());
    }
    template
}

fn record(node: &Node) -> NodeTemplate {
    let json = node.annotations.get(names::LAST_TEMPLATE_ANNOTATION);
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// Adds to `patch` what makes the node match. What was already there as wanted stays its owner's.
pub(super) fn apply(node: &Node, wanted: &NodeTemplate, patch: &mut NodePatch) {
    let mut owned = record(node);
    // A record that Deckhouse left may hold it.
    owned.labels.remove(names::GROUP_LABEL);
    let now_owned = NodeTemplate {
        labels: apply_map(&node.labels, &owned.labels, &wanted.labels, &mut patch.labels),
        annotations: apply_map(&node.annotations, &owned.annotations, &wanted.annotations, &mut patch.annotations),
        taints: apply_taints(node, &owned.taints, &wanted.taints, patch),
    };
    let new_record = (now_owned != NodeTemplate::default()).then(|| serde_json::to_string(&now_owned).ok()).flatten();
    if new_record.as_ref() != node.annotations.get(names::LAST_TEMPLATE_ANNOTATION) {
        patch.annotations.insert(names::LAST_TEMPLATE_ANNOTATION.into(), new_record);
    }
}

/// The same for the labels that the host asks for. It is not trusted, and the group's `template` beats it.
pub(super) fn apply_local_labels(node: &Node, asked: &Map, template: &NodeTemplate, patch: &mut NodePatch) {
    let allowed = |mut map: Map| {
        map.retain(|key, value| labels::refusal(key, value).is_none() && !template.labels.contains_key(key));
        map
    };
    let record = node.annotations.get(names::LAST_LOCAL_LABELS_ANNOTATION);
    let owned = allowed(record.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default());
    let now_owned = apply_map(&node.labels, &owned, &allowed(asked.clone()), &mut patch.labels);
    let new_record = serde_json::to_string(&now_owned).ok().filter(|_| !now_owned.is_empty());
    if new_record.as_ref() != record {
        patch.annotations.insert(names::LAST_LOCAL_LABELS_ANNOTATION.into(), new_record);
    }
}

pub(super) fn on_node(taint: &Taint) -> core::Taint {
    let value = taint.value.clone().filter(|value| !value.is_empty());
    core::Taint { key: taint.key.clone(), value, effect: taint.effect.to_string(), time_added: None }
}

type Map = BTreeMap<String, String>;

fn apply_map(current: &TextMap, owned: &Map, wanted: &Map, changes: &mut BTreeMap<String, Option<String>>) -> Map {
    for (key, value) in owned {
        if !wanted.contains_key(key) && current.get(key) == Some(value) {
            changes.insert(key.clone(), None);
        }
    }
    let mut now_owned = Map::new();
    for (key, value) in wanted {
        let differs = current.get(key) != Some(value);
        if differs {
            changes.insert(key.clone(), Some(value.clone()));
        }
        if differs || owned.contains_key(key) {
            now_owned.insert(key.clone(), value.clone());
        }
    }
    now_owned
}

fn apply_taints(node: &Node, owned: &[Taint], wanted: &[Taint], patch: &mut NodePatch) -> Vec<Taint> {
    let same_place =
        |ours: &Taint, theirs: &core::Taint| ours.key == theirs.key && ours.effect.to_string() == theirs.effect;
    let same = |ours: &Taint, theirs: &core::Taint| {
        same_place(ours, theirs)
            && ours.value.as_deref().unwrap_or_default() == theirs.value.as_deref().unwrap_or_default()
    };
    let mut taints = node.taints.clone();
    taints.retain(|taint| {
        let is_ours_to_remove =
            owned.iter().any(|ours| same(ours, taint)) || wanted.iter().any(|ours| same_place(ours, taint));
        taint.key != names::UNINITIALIZED_TAINT && (!is_ours_to_remove || wanted.iter().any(|ours| same(ours, taint)))
    });
    let mut now_owned = Vec::new();
    for ours in wanted {
        let is_missing = !taints.iter().any(|taint| same(ours, taint));
        if is_missing {
            taints.push(on_node(ours));
        }
        if is_missing || owned.iter().any(|old| old.key == ours.key && old.effect == ours.effect) {
            now_owned.push(ours.clone());
        }
    }
    patch.taints = (taints != node.taints).then_some(taints);
    now_owned
}

#[cfg(test)]
mod tests {
    use drover_api::deckhouse::node_group::TaintEffect;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Returns whether anything changed.
    fn put_on(node: &mut Node, template: &NodeTemplate) -> bool {
        let mut patch = NodePatch::default();
        apply(node, template, &mut patch);
        let is_change = patch != NodePatch::default();
        for (map, changes) in [(&mut node.labels, patch.labels), (&mut node.annotations, patch.annotations)] {
            for (key, value) in changes {
                match value {
                    Some(value) => map.insert(key, value),
                    None => map.remove(&key),
                };
            }
        }
        node.taints = patch.taints.unwrap_or(node.taints.clone());
        is_change
    }

    fn templates(keys: &'static str) -> impl Strategy<Value = NodeTemplate> {
        let map = || prop::collection::btree_map(keys, "[xy]?", 0..4);
        let taints = prop::collection::btree_map((keys, any::<bool>()), prop::option::of("[xy]?"), 0..4);
        (map(), map(), taints).prop_map(|(labels, annotations, taints)| {
            let effect = |evicts| if evicts { TaintEffect::NoExecute } else { TaintEffect::NoSchedule };
            let taints = taints.into_iter().map(|((key, evicts), value)| Taint { key, value, effect: effect(evicts) });
            NodeTemplate { labels, annotations, taints: taints.collect() }
        })
    }

    /// A node on which someone else has put this.
    fn node_with(theirs: &NodeTemplate) -> Node {
        let mut node = Node::default();
        put_on(&mut node, theirs);
        node.annotations.remove(names::LAST_TEMPLATE_ANNOTATION);
        node
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_series_of_templates_leaves_only_what_others_own(
            theirs in templates("[p-s]"),
            series in prop::collection::vec(templates("[a-d]"), 1..4),
        ) {
            let mut node = node_with(&theirs);
            for template in &series {
                put_on(&mut node, template);
                prop_assert!(template.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value)));
                prop_assert_eq!(node.labels.iter().count(), template.labels.len() + theirs.labels.len());
                prop_assert_eq!(node.taints.len(), template.taints.len() + theirs.taints.len());
                prop_assert!(!put_on(&mut node, template));
            }
            put_on(&mut node, &NodeTemplate::default());
            prop_assert_eq!(node, node_with(&theirs));
        }

        #[test]
        fn what_was_there_before_the_template_stays_after_it(template in templates("[a-d]")) {
            let mut node = node_with(&template);
            put_on(&mut node, &template);
            put_on(&mut node, &NodeTemplate::default());
            prop_assert_eq!(node, node_with(&template));
        }
    }
}
