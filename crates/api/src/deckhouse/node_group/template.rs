//! What a group puts on its Nodes.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::deckhouse::syntax::{KEY, LABEL_VALUE, key_rule, key_syntax_rule, label_value};
use crate::names::{GROUP_LABEL, LAST_TEMPLATE_ANNOTATION, TYPE_LABEL};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeTemplate {
    /// Labels for every member.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend(
        "maxProperties" = 256,
        "additionalProperties" = label_value(),
        "x-kubernetes-validations" = key_rules(&[GROUP_LABEL, TYPE_LABEL])
    ))]
    pub labels: BTreeMap<String, String>,
    /// Annotations for every member.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend(
        "maxProperties" = 256,
        "additionalProperties" = {"type": "string", "maxLength": 65536},
        "x-kubernetes-validations" = key_rules(&[LAST_TEMPLATE_ANNOTATION])
    ))]
    pub annotations: BTreeMap<String, String>,
    /// Taints for every member.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a.key == b.key && a.effect == b.effect))",
        "message": "two taints have the same key and effect; remove one"
    }]))]
    pub taints: Vec<Taint>,
}

fn key_rules(reserved: &[&str]) -> [Value; 2] {
    let is_reserved = format!("key in ['{}'] || key.matches('^([^/]*[.])?drover[.]dev/')", reserved.join("', '"));
    let message = format!("remove {} and keys under drover.dev/: drover sets them itself", reserved.join(", "));
    [key_syntax_rule(), key_rule(&is_reserved, &message)]
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    /// The key that a toleration names.
    #[schemars(length(max = 317), regex(pattern = KEY))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "!self.matches('^[^/]{254}')", "message": "the part before the slash may have at most 253 characters"}
    ]))]
    pub key: String,
    /// The value that a toleration names.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = LABEL_VALUE))]
    pub value: Option<String>,
    /// What happens to pods that do not tolerate the taint. NoExecute evicts those that already run.
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl fmt::Display for TaintEffect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}
