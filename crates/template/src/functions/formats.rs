//! Encodings, digests, JSON, YAML and TOML.

use base64::prelude::{BASE64_STANDARD, Engine};
use gotmpl::Value;
use ring::digest::{SHA256, digest};
use serde_json::Value as Json;

use super::Arity::Is;
use super::{Arguments, Function, Outcome, fits, yaml};
use crate::OUTPUT_LIMIT_BYTES;
use crate::meter::{TOO_MANY_ITEMS, TOO_MUCH_WORK};
use crate::value::{from_json, text, to_json};

pub(super) const ALL: &[Function] = &[
    ("b64enc", Is(1), |it| Ok(text(BASE64_STANDARD.encode(it.text(0)?)))),
    ("b64dec", Is(1), |it| {
        let bytes = BASE64_STANDARD.decode(it.text(0)?.replace(['\r', '\n'], "")).map_err(|_| "this is not base64")?;
        Ok(text(String::from_utf8(bytes).map_err(|_| "the result is not text; decode it in the script")?))
    }),
    ("sha256sum", Is(1), |it| Ok(text(hex::encode(digest(&SHA256, it.text(0)?.as_bytes()))))),
    ("toRawJson", Is(1), |it| Ok(text(to_json(&it.0[0]).to_string()))),
    ("toJson", Is(1), |it| Ok(without_markup(&to_json(&it.0[0]).to_string()))),
    ("toPrettyJson", Is(1), |it| Ok(without_markup(&format!("{:#}", to_json(&it.0[0]))))),
    ("toYaml", Is(1), |it| {
        fits(yaml_margins(&it.0[0], 0), 1)?;
        Ok(text(yaml::write(&to_json(&it.0[0]))))
    }),
    ("toToml", Is(1), |it| {
        fits(toml_headings(&it.0[0], 0) / 2, 1)?;
        toml::to_string(&to_json(&it.0[0])).map(text).map_err(|error| error.to_string())
    }),
    ("fromJson", Is(1), |it| read_json(it.text(0)?)),
    ("fromJsonArray", Is(1), |it| read_json(it.text(0)?)),
    ("fromYaml", Is(1), read_yaml),
    ("fromYamlArray", Is(1), read_yaml),
];

/// Go's encoder escapes these.
fn without_markup(json: &str) -> Value {
    text(json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"))
}

/// Helm would return a map with the key Error, and the script would run with a hole in it.
fn read_json(json: &str) -> Outcome {
    serde_json::from_str::<Json>(json).map(|it| from_json(&it)).map_err(|error| error.to_string())
}

fn read_yaml(arguments: Arguments<'_>) -> Outcome {
    let yaml = arguments.text(0)?;
    arguments.1.spend_on_parsing(yaml).map_err(|_| TOO_MUCH_WORK)?;
    // A few aliases can stand for much, and merge into little.
    arguments.spend(usize::from(yaml.contains('&') && yaml.contains('*')), OUTPUT_LIMIT_BYTES / 4)?;
    let budget = serde_saphyr::budget! { max_total_scalar_bytes: OUTPUT_LIMIT_BYTES, max_nodes: 2 * TOO_MANY_ITEMS };
    let read = serde_saphyr::from_str_with_options::<Json>(yaml, serde_saphyr::options! { budget: budget });
    read.map(|it| from_json(&it)).map_err(|_| "this is not YAML, or it stands for too large or deep a value".into())
}

/// Roughly: each line is indented by its depth.
fn yaml_margins(value: &Value, depth: usize) -> usize {
    match value {
        Value::List(items) => items.iter().map(|item| yaml_margins(item, depth + 1)).sum(),
        Value::Map(entries) => entries.values().map(|item| yaml_margins(item, depth + 1)).sum(),
        other => depth * other.as_str().map_or(1, |text| text.lines().count()),
    }
}

/// Roughly: each table's heading repeats the keys that lead to it.
fn toml_headings(value: &Value, path_bytes: usize) -> usize {
    match value {
        Value::List(items) => items.iter().map(|item| toml_headings(item, path_bytes)).sum(),
        Value::Map(entries) => {
            path_bytes + entries.iter().map(|(key, item)| toml_headings(item, path_bytes + key.len())).sum::<usize>()
        }
        _ => 0,
    }
}
