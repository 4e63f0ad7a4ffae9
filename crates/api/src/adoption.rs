//! Which nodes a NodePolicy takes in, and whether drover acts on a group or only observes it.

use std::collections::BTreeMap;

use kube::core::{Selector, SelectorExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::GROUP_LABEL;
use crate::policy::NodePolicy;
use crate::text_map::TextMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    Active,
    Observe,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TakeOver {
    /// Modules, sysctls, packages, the journal, the proxy and CAs; and switching swap and automatic updates off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os: Option<bool>,
    /// nginx on loopback, between the kubelet and the API servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_balancer: Option<bool>,
    /// containerd's package and configuration. Changing this drains and reboots each node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<bool>,
    /// The kubelet's program. It keeps its flags, configuration and static pods; spec.kubelet is laid over them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<bool>,
}

/// A policy that names the group beats one for '*'. Between equals Observe wins, so that a conflict changes nothing.
pub fn is_observed(group: &str, policies: &[&NodePolicy]) -> bool {
    let verdict = |name: &str| {
        let naming = policies.iter().filter(|policy| policy.spec.node_groups.iter().any(|it| it == name));
        naming.filter_map(|policy| policy.spec.mode).map(|mode| mode == Mode::Observe).max()
    };
    verdict(group).or_else(|| verdict("*")).unwrap_or(false)
}

/// What becomes of a node that is in no group.
#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    /// It counts towards the group's status, and is not changed.
    Observed(String),
    /// It is given the group's label.
    Adopted(String),
    /// These groups all select it, so none gets it.
    Contested(Vec<String>),
}

impl Claim {
    /// The group that gets or observes the node.
    pub fn group(&self) -> Option<&str> {
        match self {
            Self::Observed(group) | Self::Adopted(group) => Some(group),
            Self::Contested(_) => None,
        }
    }

    pub fn claimants(&self) -> &[String] {
        match self {
            Self::Observed(group) | Self::Adopted(group) => std::slice::from_ref(group),
            Self::Contested(groups) => groups,
        }
    }
}

/// The `adopt` sections of all policies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Adoptions(Vec<Adoption>);

#[derive(Clone, Debug, PartialEq)]
struct Adoption {
    group: String,
    selector: Selector,
    is_active: bool,
}

impl Adoptions {
    /// A malformed selector selects nothing.
    pub fn of(policies: &[&NodePolicy]) -> Self {
        let read = |policy: &&NodePolicy| {
            let selector = Selector::try_from(policy.spec.adopt.clone()?).ok()?;
            let [group] = &policy.spec.node_groups[..] else { return None };
            let is_active = policy.spec.mode == Some(Mode::Active) && !is_observed(group, policies);
            Some(Adoption { group: group.clone(), selector, is_active })
        };
        Self(policies.iter().filter_map(read).collect())
    }

    /// `None` for a node that is in a group, or that nothing selects.
    pub fn claim(&self, labels: &TextMap) -> Option<Claim> {
        if self.0.is_empty() || labels.contains_key(GROUP_LABEL) {
            return None;
        }
        let labels = &labels.to_map();
        let mut groups = BTreeMap::<&String, bool>::new();
        for adoption in self.0.iter().filter(|adoption| adoption.selector.matches(labels)) {
            *groups.entry(&adoption.group).or_default() |= adoption.is_active;
        }
        Some(match groups.first_key_value()? {
            _ if groups.len() > 1 => Claim::Contested(groups.keys().copied().cloned().collect()),
            (group, true) => Claim::Adopted((*group).clone()),
            (group, false) => Claim::Observed((*group).clone()),
        })
    }

    /// The group that a node with these labels is in, or is observed by.
    pub fn group_of(&self, labels: &TextMap) -> Option<String> {
        labels.get(GROUP_LABEL).cloned().or_else(|| self.claim(labels)?.group().map(String::from))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn claim(specs: &[Value], labels: &Value) -> Option<Claim> {
        let policies = specs.iter().map(|spec| NodePolicy::new("", serde_json::from_value(spec.clone()).unwrap()));
        let policies = Vec::from_iter(policies);
        Adoptions::of(&Vec::from_iter(&policies))
            .claim(&serde_json::from_value::<BTreeMap<_, _>>(labels.clone()).unwrap().into())
    }

    fn adopting(group: &str, mode: Option<&str>) -> Value {
        json!({"nodeGroups": [group], "mode": mode, "adopt": {"matchLabels": {"pool": "a"}}})
    }

    #[test]
    fn only_the_adopting_policys_own_word_has_a_node_changed() {
        let (node, says) = (json!({"pool": "a"}), |group, mode| json!({"nodeGroups": [group], "mode": mode}));
        let (observed, adopted) = (Some(Claim::Observed("a".into())), Some(Claim::Adopted("a".into())));
        assert_eq!(claim(&[adopting("a", None)], &node), observed);
        assert_eq!(claim(&[adopting("a", None), says("a", "Active"), says("*", "Active")], &node), observed);
        assert_eq!(claim(&[adopting("a", Some("Active")), says("*", "Observe")], &node), adopted);
        assert_eq!(claim(&[adopting("a", Some("Active")), says("a", "Observe")], &node), observed);
    }

    #[test]
    fn a_node_of_another_group_or_of_two_pools_goes_nowhere() {
        let both = [adopting("a", Some("Active")), adopting("b", None)];
        assert_eq!(claim(&both, &json!({"pool": "a"})), Some(Claim::Contested(vec!["a".into(), "b".into()])));
        assert_eq!(claim(&both[..1], &json!({"pool": "a", GROUP_LABEL: "other"})), None);
        assert_eq!(claim(&both, &json!({"pool": "b"})), None);
    }
}
