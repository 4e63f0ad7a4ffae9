//! What the API server asks of every object's metadata, which CRDs therefore leave out.

use drover_api::deckhouse::syntax;
use serde_json::{Value, json};

use super::Severity;

const MOST_ANNOTATION_KIB: usize = 256;
/// `kubectl get` prints these. They describe the object that it was a copy of, and not the one to be made.
const SERVER_FIELDS: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub fn schema() -> Value {
    let map =
        |values, rule| json!({"type": "object", "additionalProperties": values, "x-kubernetes-validations": [rule]});
    let list = |items: Value| json!({"type": "array", "items": items});
    let (text, whole, switch) = (json!({"type": "string"}), json!({"type": "integer"}), json!({"type": "boolean"}));
    let time = json!({
        "type": "string",
        "description": "The API server sets it; remove it.",
        "pattern": "^[0-9]{4}(-[0-9]{2}){2}T[0-9]{2}(:[0-9]{2}){2}([.][0-9]+)?(Z|[-+][0-9]{2}:[0-9]{2})$",
    });
    let owner = json!({
        "type": "object",
        "required": ["apiVersion", "kind", "name", "uid"],
        "properties": {
            "apiVersion": text, "kind": text, "name": text, "uid": text,
            "controller": switch, "blockOwnerDeletion": switch,
        },
    });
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
            "labels": map(syntax::label_value(), syntax::key_syntax_rule()),
            "annotations": map(text.clone(), annotation_key_rule()),
            "finalizers": list(json!({"type": "string", "pattern": syntax::KEY})),
            "ownerReferences": list(owner),
            "managedFields": list(json!({})),
            "creationTimestamp": time, "deletionTimestamp": time,
            "generation": whole, "deletionGracePeriodSeconds": whole,
            "generateName": text, "namespace": text, "resourceVersion": text, "selfLink": text, "uid": text,
        },
    })
}

/// Unlike a label's, its domain may have capitals.
fn annotation_key_rule() -> Value {
    let of_labels = syntax::key_syntax_rule();
    let is_bad = format!("!key.matches('(?i){}') || key.matches('^[^/]{{254}}')", syntax::KEY);
    syntax::key_rule(&is_bad, of_labels["message"].as_str().unwrap_or_default())
}

/// Removes each field that the API server sets, and whose value `is_dropped`.
pub fn drop_server_fields(object: &mut Value, is_dropped: fn(&Value) -> bool) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|field, value| !(SERVER_FIELDS.contains(&field.as_str()) && is_dropped(value)));
    }
}

/// `kubectl apply` keeps a copy of the whole object in an annotation, in place of any earlier copy.
pub fn check_size(object: &Value) -> Option<(Severity, String)> {
    const COPY: &str = "kubectl.kubernetes.io/last-applied-configuration";
    let annotations = &object["metadata"]["annotations"];
    let entries = annotations.as_object().into_iter().flatten().filter(|(key, _)| *key != COPY);
    let own: usize = entries.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    let copy = object.to_string().len() - annotations.get(COPY).map_or(0, |earlier| earlier.to_string().len());
    if own > MOST_ANNOTATION_KIB << 10 {
        Some((Severity::Error, format!("metadata.annotations: they have more than {MOST_ANNOTATION_KIB} KiB together")))
    } else if own + copy > MOST_ANNOTATION_KIB << 10 {
        let cure = "use `kubectl apply --server-side`";
        Some((Severity::Warning, format!("its copy in an annotation would pass {MOST_ANNOTATION_KIB} KiB; {cure}")))
    } else {
        None
    }
}
