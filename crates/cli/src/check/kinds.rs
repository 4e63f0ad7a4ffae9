//! Admits one object under the very CRDs that `drover install` applies.

use std::cell::OnceCell;

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec;
use kube_cel::{CompiledSchema, Validator};
use serde_json::{Value, json};

use super::input::Document;
use super::origin::Origin;
use super::schema::{self, Patterns};
use super::{Findings, Severity, metadata, nearest, old_forms};

/// Each holds some of a group's settings, so people take one's fields for another's.
const SETTINGS_KINDS: [&str; 3] = ["NodeGroup", "NodePolicy", "FleetConfig"];

/// An object as the API server would store it.
pub struct Object {
    pub origin: Origin,
    pub kind: String,
    pub name: String,
    pub value: Value,
}

pub struct Kinds {
    kinds: Vec<Kind>,
    patterns: Patterns,
    validator: Validator,
}

struct Kind {
    name: String,
    group: String,
    /// With the group; the stored one first. All have the same schema.
    api_versions: Vec<String>,
    schema: Value,
    /// Compiled on first use, which is most of the time that a check takes.
    rules: OnceCell<CompiledSchema>,
}

impl Kind {
    fn new(crd: CustomResourceDefinitionSpec) -> Result<Self> {
        let stored = crd.versions.first().and_then(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref());
        let mut schema = serde_json::to_value(stored.context("a CRD has no schema")?)?;
        // The API server checks these for every kind, so CRDs leave them out.
        schema["properties"]["apiVersion"] = json!({"type": "string"});
        schema["properties"]["kind"] = json!({"type": "string"});
        schema["properties"]["metadata"] = metadata::schema();
        schema["required"] = json!(["metadata", "spec"]);
        Ok(Self {
            api_versions: crd.versions.iter().map(|version| format!("{}/{}", crd.group, version.name)).collect(),
            name: crd.names.kind,
            group: crd.group,
            rules: OnceCell::new(),
            schema,
        })
    }

    fn has_field(&self, path: &str) -> bool {
        path.split('.').try_fold(&self.schema, |schema, field| schema["properties"].get(field)).is_some()
    }
}

impl Kinds {
    pub fn new() -> Result<Self> {
        let kinds = drover_api::crds::all().into_iter().map(|crd| Kind::new(crd.spec)).collect::<Result<_>>()?;
        Ok(Self { kinds, patterns: Patterns::default(), validator: Validator::new() })
    }

    /// The object, if it is one of drover's and sound enough for further checks. `findings` gets all its faults.
    pub fn admit(&self, Document { mut origin, mut value }: Document, findings: &mut Findings) -> Option<Object> {
        let (Some(api_version), Some(kind)) = (value["apiVersion"].as_str(), value["kind"].as_str()) else {
            let cure = match value {
                Value::Array(_) => "put --- lines between objects, or make them the items of a List",
                _ => "it needs apiVersion and kind, each with a space after the colon",
            };
            findings.add(Severity::Error, &origin.exactly(""), format_args!("this is not a Kubernetes object; {cure}"));
            return None;
        };
        let name = value["metadata"]["name"].as_str().unwrap_or("without a name").to_string();
        origin.object = Some(format!("{kind:.63} {name:.253}"));
        let kind =
            self.find(api_version, kind).map_err(|(severity, text)| findings.add(severity, &origin, text)).ok()?;
        if !kind.api_versions.iter().any(|served| served == api_version) {
            let text = format!("apiVersion: {api_version:.100} is not served; use {}", kind.api_versions.join(" or "));
            findings.add(Severity::Error, &origin, text);
        }
        if kind.name == "NodeGroup" {
            old_forms::update_group(&origin, &mut value, findings);
        }
        if let Some((severity, text)) = metadata::check_size(&value) {
            findings.add(severity, &origin, text);
        }

        // Programs in Go write `creationTimestamp: null`.
        metadata::drop_server_fields(&mut value, Value::is_null);
        let violations = self.validate(kind, &mut value);
        violations.iter().for_each(|it| findings.add(it.severity, &origin.exactly(&it.path), &it.text));
        // Rules assume the types that the schema promises.
        if violations.iter().any(|violation| violation.severity == Severity::Error && !violation.is_unknown_field) {
            return None;
        }
        let rules = kind.rules.get_or_init(|| kube_cel::compile_schema(&kind.schema));
        if let Err(errors) = self.validator.validate_compiled(rules, &value, None) {
            for error in errors.iter() {
                let clues = format!("{} {}", error.message, error.rule.replace("self.", " "));
                findings.add(Severity::Error, &origin.within(&error.field_path).named_in(&clues), error);
            }
            return None;
        }
        metadata::drop_server_fields(&mut value, |_| true);
        Some(Object { origin, kind: kind.name.clone(), name, value })
    }

    fn validate(&self, kind: &Kind, value: &mut Value) -> Vec<schema::Violation> {
        let status = value.as_object_mut().and_then(|fields| fields.remove("status")).filter(Value::is_object);
        let mut violations = schema::validate("", &kind.schema, value, &self.patterns);
        let holds_settings = |kind: &&Kind| SETTINGS_KINDS.contains(&kind.name.as_str());
        for unknown in violations.iter_mut().filter(|it| it.is_unknown_field && holds_settings(&kind)) {
            if let Some(other) = self.kinds.iter().filter(holds_settings).find(|it| it.has_field(&unknown.path)) {
                unknown.text = format!("{}: unknown field; move it to a {}", unknown.path, other.name);
            }
        }
        // The API server drops a status that comes with the object, but only after it has looked for unknown fields.
        if let Some(mut status) = status {
            let found = schema::validate("status", &kind.schema["properties"]["status"], &mut status, &self.patterns);
            violations.extend(found.into_iter().find(|violation| violation.is_unknown_field).map(|violation| {
                let text = "status: it has fields that drover does not know; remove the status, which is never applied";
                schema::Violation { path: "status".into(), text: text.into(), ..violation }
            }));
        }
        violations
    }

    /// The kind that is meant, whether or not it has that version.
    fn find(&self, api_version: &str, name: &str) -> Result<&Kind, (Severity, String)> {
        let group = api_version.split('/').next().unwrap_or_default();
        let guess = nearest(name, self.kinds.iter().map(|kind| kind.name.as_str()));
        let is_near = |kind: &&Kind| nearest(group, [kind.group.as_str()]).is_some() || !group.contains('.');
        match self.kinds.iter().filter(is_near).find(|kind| kind.name == name) {
            Some(kind) => Ok(kind),
            None if self.kinds.iter().any(|kind| kind.group == group) => {
                let text = match self.kinds.iter().find(|kind| Some(kind.name.as_str()) == guess) {
                    Some(kind) => format!("did you mean {} of {}?", kind.name, kind.group),
                    None => "remove it, since the API server will refuse it".into(),
                };
                Err((Severity::Error, format!("kind: drover has no such kind in {group}; {text}")))
            }
            None => Err((Severity::Note, format!("skipped, since {api_version:.100} is not drover's"))),
        }
    }
}
