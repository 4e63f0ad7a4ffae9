//! Admits one object under the very CRDs that `drover install` applies.

use std::cell::OnceCell;

use anyhow::{Context, Result};
use drover_api::deckhouse::syntax;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec;
use kube_cel::{CompiledSchema, Validator};
use serde_json::{Value, json};

use super::input::{Document, Origin};
use super::schema::{self, Patterns};
use super::{Findings, Severity, nearest};

/// An object that the API server would accept, as it would store it.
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
        schema["properties"]["metadata"] = metadata_schema();
        schema["required"] = json!(["metadata", "spec"]);
        Ok(Self {
            api_versions: crd.versions.iter().map(|version| format!("{}/{}", crd.group, version.name)).collect(),
            name: crd.names.kind,
            group: crd.group,
            rules: OnceCell::new(),
            schema,
        })
    }
}

fn metadata_schema() -> Value {
    let map = |values: Value| json!({"type": "object", "additionalProperties": values, "x-kubernetes-validations": [syntax::key_syntax_rule()]});
    json!({
        "type": "object",
        "description": "It holds the object's name.",
        "required": ["name"],
        "properties": {
            "name": {
                "type": "string",
                "description": "A name has lower-case letters, digits, '-' and '.'.",
                "maxLength": 253,
                "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
            },
            "labels": map(syntax::label_value()),
            "annotations": map(json!({"type": "string"})),
            "finalizers": {"type": "array", "items": {"type": "string"}},
            "namespace": {"type": "string"},
            "creationTimestamp": {}, "deletionGracePeriodSeconds": {}, "deletionTimestamp": {}, "generateName": {},
            "generation": {}, "managedFields": {}, "ownerReferences": {}, "resourceVersion": {}, "selfLink": {}, "uid": {},
        },
    })
}

impl Kinds {
    pub fn new() -> Result<Self> {
        let kinds = drover_api::crds::all().into_iter().map(|crd| Kind::new(crd.spec)).collect::<Result<_>>()?;
        Ok(Self { kinds, patterns: Patterns::default(), validator: Validator::new() })
    }

    /// The object, if it is one of drover's and valid. If not, `findings` says why.
    pub fn admit(&self, Document { mut origin, mut value }: Document, findings: &mut Findings) -> Option<Object> {
        let (Some(api_version), Some(kind)) = (value["apiVersion"].as_str(), value["kind"].as_str()) else {
            let text =
                "this is not a Kubernetes object; it needs apiVersion and kind, each with a space after the colon";
            findings.add(Severity::Error, &origin, text);
            return None;
        };
        let name = value["metadata"]["name"].as_str().unwrap_or("without a name").to_string();
        origin.object = Some(format!("{kind:.63} {name:.253}"));
        let kind =
            self.find(api_version, kind).map_err(|(severity, text)| findings.add(severity, &origin, text)).ok()?;

        let violations = self.validate(kind, &mut value);
        violations.iter().for_each(|violation| findings.add(violation.severity, &origin, &violation.text));
        // Rules assume the types that the schema promises.
        if violations.iter().any(|violation| violation.severity == Severity::Error && !violation.is_unknown_field) {
            return None;
        }
        let rules = kind.rules.get_or_init(|| kube_cel::compile_schema(&kind.schema));
        if let Err(errors) = self.validator.validate_compiled(rules, &value, None) {
            errors.iter().for_each(|error| findings.add(Severity::Error, &origin, error));
            return None;
        }
        Some(Object { origin, kind: kind.name.clone(), name, value })
    }

    fn validate(&self, kind: &Kind, value: &mut Value) -> Vec<schema::Violation> {
        let status = value.as_object_mut().and_then(|fields| fields.remove("status")).filter(Value::is_object);
        let mut violations = schema::validate("", &kind.schema, value, &self.patterns);
        // The API server drops a status that comes with the object, but only after it has looked for unknown fields.
        if let Some(mut status) = status {
            let found = schema::validate("status", &kind.schema["properties"]["status"], &mut status, &self.patterns);
            violations.extend(found.into_iter().find(|violation| violation.is_unknown_field).map(|violation| {
                let text = "status: it has fields that drover does not know; remove the status, which is never applied";
                schema::Violation { text: text.into(), ..violation }
            }));
        }
        violations
    }

    fn find(&self, api_version: &str, name: &str) -> Result<&Kind, (Severity, String)> {
        let group = api_version.split('/').next().unwrap_or_default();
        let guess = nearest(name, self.kinds.iter().map(|kind| kind.name.as_str()));
        let is_near = |kind: &&Kind| nearest(group, [kind.group.as_str()]).is_some() || !group.contains('.');
        match self.kinds.iter().filter(is_near).find(|kind| kind.name == name) {
            Some(kind) if kind.api_versions.iter().any(|served| served == api_version) => Ok(kind),
            Some(kind) => {
                let served = kind.api_versions.join(" or ");
                Err((Severity::Error, format!("apiVersion: {api_version:.100} is not served; use {served}")))
            }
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
