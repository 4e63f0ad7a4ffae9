//! Names in one object that mean another, against all that the inputs declare. Classes and providers are in `clouds`.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::names::SYSTEM_NAMESPACE;
use drover_api::ssh_credentials::{PASSWORD_KEY, PRIVATE_KEY_KEY};
use serde_json::Value;

use super::input::Document;
use super::kinds::Object;
use super::{Findings, Severity, nearest};

/// Looking for a slip compares every reference with every name, which takes minutes for thousands of each.
const MOST_NAMES_TO_COMPARE: usize = 200;

/// The kind that refers, its field, and the kind that is meant. `[]` stands for each item.
const REFERENCES: [(&str, &str, &str); 11] = [
    ("NodePolicy", "spec.nodeGroups[]", "NodeGroup"),
    ("NodeUser", "spec.nodeGroups[]", "NodeGroup"),
    ("NodeGroupConfiguration", "spec.nodeGroups[]", "NodeGroup"),
    ("StaticInstance", "spec.credentialsRef.name", "SSHCredentials"),
    ("SSHCredentials", "spec.jumpHost.credentialsRef.name", "SSHCredentials"),
    ("SSHCredentials", "spec.secretRef.name", "Secret"),
    ("StaticInstance", "spec.bmc.secretRef.name", "Secret"),
    ("FleetConfig", "spec.registries[].secretRef.name", "Secret"),
    ("CloudProvider", "spec.secretRef.name", "Secret"),
    ("NodePolicy", "spec.hooks.beforeDrain", "CronJob"),
    ("NodePolicy", "spec.hooks.afterReturn", "CronJob"),
];

/// By kind and name. Invalid objects count, since they have their own errors.
pub struct Declared(BTreeMap<String, BTreeMap<String, Vec<Target>>>);

struct Target {
    place: String,
    namespace: Option<String>,
    /// Those of a Secret.
    keys: BTreeSet<String>,
}

impl Declared {
    pub fn new(documents: &[Document]) -> Self {
        let mut declared = Self(BTreeMap::new());
        for Document { origin, value } in documents {
            let (Some(kind), Some(name)) = (value["kind"].as_str(), value["metadata"]["name"].as_str()) else {
                continue;
            };
            let maps = ["data", "stringData"].into_iter().filter_map(|field| value[field].as_object());
            declared.0.entry(kind.into()).or_default().entry(name.into()).or_default().push(Target {
                place: origin.to_string(),
                namespace: value["metadata"]["namespace"].as_str().map(String::from),
                keys: maps.flat_map(|map| map.keys().cloned()).collect(),
            });
        }
        declared
    }

    /// Nothing here is an error, because the cluster may have what the inputs lack.
    pub fn check(&self, objects: &[&Object], findings: &mut Findings) {
        for object in objects {
            for (_, field, kind) in REFERENCES.iter().filter(|(from, ..)| *from == object.kind) {
                for (path, name) in names_at("", field, &object.value).into_iter().filter(|(_, name)| *name != "*") {
                    if let Err((severity, text)) = self.resolve(object, kind, name) {
                        findings.add(severity, &object.origin, format_args!("{path}: {text}"));
                    }
                }
            }
        }
    }

    fn resolve(&self, from: &Object, kind: &str, reference: &str) -> Result<(), (Severity, String)> {
        let (namespace, name) = match reference.split_once('/') {
            _ if kind == "Secret" => (Some(SYSTEM_NAMESPACE), reference),
            Some((namespace, name)) if kind == "CronJob" => (Some(namespace), name),
            _ => (None, reference),
        };
        let Some(namesakes) = self.0.get(kind).and_then(|names| names.get(name)) else {
            return Err(self.absence(kind, namespace, name));
        };
        let Some(namespace) = namespace else { return Ok(()) };
        let Some(target) = namesakes.iter().rfind(|it| it.namespace.as_deref() == Some(namespace)) else {
            let places = Vec::from_iter(namesakes.iter().map(|it| it.place.as_str())).join(" and ");
            let text =
                format!("drover looks for {kind} {name} in {namespace}; give the one at {places} that namespace");
            return Err((Severity::Warning, text));
        };
        let choices = if kind == "Secret" { keys_needed(from) } else { &[] };
        if choices.is_empty() || choices.iter().any(|keys| keys.iter().all(|key| target.keys.contains(*key))) {
            return Ok(());
        }
        let wanted = Vec::from_iter(choices.iter().map(|keys| keys.join(" and "))).join(", or ");
        Err((Severity::Warning, format!("Secret {name} at {} lacks a key; give it {wanted}", target.place)))
    }

    fn absence(&self, kind: &str, namespace: Option<&str>, name: &str) -> (Severity, String) {
        let absent = format!("no {kind} {name:.253} is among the inputs");
        let names = self.0.get(kind).filter(|names| names.len() <= MOST_NAMES_TO_COMPARE);
        match (names.and_then(|names| nearest(name, names.keys().map(String::as_str))), namespace) {
            (Some(guess), _) => (Severity::Warning, format!("{absent}; did you mean {guess:.253}?")),
            // Secrets and CronJobs are seldom kept with these manifests.
            (None, Some(namespace)) => (Severity::Note, format!("{absent}; the cluster must have it in {namespace}")),
            (None, None) => (Severity::Warning, format!("{absent}; the cluster must have it")),
        }
    }
}

/// The sets of keys of which the Secret must have one.
fn keys_needed(from: &Object) -> &'static [&'static [&'static str]] {
    const LOGIN: &[&str] = &["username", "password"];
    let has = |field: &str| from.value["spec"].get(field).is_some();
    match from.kind.as_str() {
        "SSHCredentials" if ["privateSSHKey", "sudoPassword", "sudoPasswordEncoded"].into_iter().any(has) => &[],
        "SSHCredentials" => &[&[PRIVATE_KEY_KEY], &[PASSWORD_KEY]],
        "CloudProvider" if has("aws") => &[&["accessKeyID", "secretAccessKey"]],
        "CloudProvider" if has("openStack") => &[&["applicationCredentialID", "applicationCredentialSecret"], LOGIN],
        "CloudProvider" => &[&["token"]],
        _ => &[LOGIN],
    }
}

/// Each text at `field` below `value`, with its path.
fn names_at<'a>(path: &str, field: &str, value: &'a Value) -> Vec<(String, &'a str)> {
    let below = |field: &str| field.split('.').filter(|key| !key.is_empty()).fold(value, |value, key| &value[key]);
    let Some((list, rest)) = field.split_once("[]") else {
        return Vec::from_iter(below(field).as_str().map(|name| (format!("{path}{field}"), name)));
    };
    let items = below(list).as_array().into_iter().flatten().enumerate();
    items.flat_map(|(index, item)| names_at(&format!("{path}{list}[{index}]"), rest, item)).collect()
}
