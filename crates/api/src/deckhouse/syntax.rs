//! Kubernetes' own syntax for keys and values, as schemas, so that the API server refuses what a Node would.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

pub const KEY: &str = "^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";
pub const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";
pub const QUANTITY: &str = "^[0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?$";
pub const GROUP_NAME_OR_ALL: &str = "^([*]|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$";
/// Has no `.` or `..` part, and nothing that a shell or a unit file would read as syntax.
pub const ABSOLUTE_PATH: &str = "^(/[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*)+/?$";

/// A rule that refuses a map with a `key` for which `is_bad` holds, and names that key.
pub fn key_rule(is_bad: &str, message: &str) -> Value {
    json!({
        "rule": format!("!self.exists(key, {is_bad})"),
        "message": message,
        "messageExpression": format!("'%s: {}'.format([self.filter(key, {is_bad})[0]])", message.replace('\'', "\\'")),
    })
}

pub fn key_syntax_rule() -> Value {
    key_rule(
        &format!("!key.matches('{KEY}') || key.matches('^[^/]{{254}}')"),
        "a key must be NAME or DOMAIN/NAME, where NAME has at most 63 letters, digits, '-', '_' and '.', \
         and begins and ends with a letter or digit",
    )
}

pub fn label_value() -> Value {
    json!({"type": "string", "maxLength": 63, "pattern": LABEL_VALUE})
}

pub fn quantity(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "pattern": QUANTITY, "maxLength": 20, "minimum": 0})
}

pub fn label_selector(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "properties": {
            "matchLabels": {
                "description": "Labels that must all be present, with these values.",
                "type": "object",
                "maxProperties": 64,
                "additionalProperties": label_value(),
                "x-kubernetes-validations": [key_syntax_rule()],
            },
            "matchExpressions": {
                "description": "Requirements that must all hold.",
                "type": "array",
                "maxItems": 64,
                "items": requirement(),
            },
        },
    })
}

fn requirement() -> Value {
    json!({
        "type": "object",
        "required": ["key", "operator"],
        "properties": {
            "key": {"description": "The label.", "type": "string", "maxLength": 317, "pattern": KEY},
            "operator": {
                "description": "How the label is compared with the values.",
                "type": "string",
                "enum": ["In", "NotIn", "Exists", "DoesNotExist"],
            },
            "values": {
                "description": "The values for In and NotIn.",
                "type": "array",
                "maxItems": 256,
                "items": label_value(),
            },
        },
        "x-kubernetes-validations": [{
            "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "message": "In and NotIn need values; Exists and DoesNotExist take none",
        }],
    })
}
