//! Admits Deckhouse's AWSClusterConfiguration and OpenStackClusterConfiguration, which no API server stores.

use anyhow::Result;
use drover_api::cloud::CloudKind;
use drover_api::deckhouse::node_group::NodeGroup;
use serde_json::{Map, Value};

use super::clouds::Clouds;
use super::input::Document;
use super::kinds::Kinds;
use super::origin::Origin;
use super::schema::{self, Patterns};
use super::{Findings, Severity, meaning};
use crate::converge::{CONTROL_PLANE_GROUP, Configuration};

/// Deckhouse's installer reads these from the same file.
const COMPANIONS: [&str; 3] = ["ClusterConfiguration", "InitConfiguration", "ModuleConfig"];

pub fn cloud_of(document: &Document) -> Option<CloudKind> {
    match document.value["kind"].as_str()? {
        "AWSClusterConfiguration" => Some(CloudKind::Aws),
        "OpenStackClusterConfiguration" => Some(CloudKind::OpenStack),
        _ => None,
    }
}

pub fn is_companion(document: &Document) -> bool {
    COMPANIONS.iter().any(|kind| document.value["kind"] == *kind)
}

/// `None` if it is none or is not valid, and then `findings` says why.
pub(super) fn admit(document: Document, kinds: &Kinds, findings: &mut Findings) -> Result<Option<Configuration>> {
    let Some(cloud) = cloud_of(&document) else { return Ok(None) };
    let Document { mut origin, mut value } = document;
    let kind = value["kind"].as_str().unwrap_or_default().to_owned();
    let schemas: Value = serde_saphyr::from_str(include_str!("cluster_configuration.yaml"))?;
    let (schema, errors) = (&schemas[&kind], findings.count(Severity::Error));
    origin.object = Some(kind);

    for violation in schema::validate("", schema, &mut value, &Patterns::default()) {
        findings.add(violation.severity, &origin.exactly(&violation.path), violation.text);
    }
    contradictions(&value).into_iter().for_each(|text| findings.add(Severity::Error, &origin, text));
    if findings.count(Severity::Error) > errors {
        return Ok(None);
    }
    let mut idle = Vec::new();
    take_idle_fields("", schema, &mut value, &mut idle);
    if !idle.is_empty() {
        let text =
            format!("drover does not act on {}; it makes no network, role or control-plane machine", idle.join(", "));
        findings.add(Severity::Warning, &origin, text);
    }

    let configuration = Configuration { cloud, file: value };
    let conversion = configuration.convert(configuration.default_provider());
    if let Err(lack) = &conversion.provider {
        findings.add(
            Severity::Warning,
            &origin,
            format_args!("{lack}; otherwise the cluster must have a CloudProvider"),
        );
    }
    let documents = conversion
        .public_manifests()
        .map(|value| Document { origin: source_of(value, &configuration.file, &origin), value: value.clone() });
    let objects = Vec::from_iter(documents.filter_map(|document| kinds.admit(document, findings)));
    if conversion.provider.is_ok() && findings.count(Severity::Error) == errors {
        let objects = Vec::from_iter(&objects);
        Clouds::new(&objects, findings).check(&meaning::typed::<NodeGroup>(&objects, findings), findings);
    }
    Ok((findings.count(Severity::Error) == errors).then_some(configuration))
}

/// The part of `file` that a manifest was made of.
fn source_of(manifest: &Value, file: &Value, origin: &Origin) -> Origin {
    let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
    let group =
        |name: &str| match file["nodeGroups"].as_array().and_then(|all| all.iter().position(|it| it["name"] == name)) {
            Some(index) => format!("nodeGroups[{index}]"),
            None => "masterNodeGroup".into(),
        };
    let path = match manifest["kind"].as_str() {
        Some("NodeGroup") => group(name),
        Some("CloudProvider") => "provider".into(),
        // A class has its group's name, after one word.
        _ => group(name.split_once('-').map_or(name, |(_, group)| group)) + ".instanceClass",
    };
    origin.within(&path).as_spec()
}

/// What a schema cannot say.
fn contradictions(file: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (index, group) in file["nodeGroups"].as_array().into_iter().flatten().enumerate() {
        if group["name"] == CONTROL_PLANE_GROUP {
            found.push(format!(
                "nodeGroups[{index}].name: {CONTROL_PLANE_GROUP} is the control plane's group; choose another name"
            ));
        }
    }
    for [one, other] in [["providerAccessKeyId", "providerSecretAccessKey"], ["username", "password"]] {
        if file["provider"][one].is_null() != file["provider"][other].is_null() {
            found.push(format!("provider: it has only one of {one} and {other}; give both"));
        }
    }
    found
}

/// Removes the fields whose schema is empty, and adds their paths to `idle`.
fn take_idle_fields(path: &str, schema: &Value, value: &mut Value, idle: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                take_idle_fields(&format!("{path}[{index}]"), &schema["items"], item, idle);
            }
        }
        Value::Object(fields) => fields.retain(|name, field| {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            let schema = &schema["properties"][name];
            let is_idle = schema.as_object().is_some_and(Map::is_empty);
            if is_idle {
                idle.push(path);
            } else {
                take_idle_fields(&path, schema, field, idle);
            }
            !is_idle
        }),
        _ => {}
    }
}
