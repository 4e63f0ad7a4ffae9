//! Writes docs/reference from the CRDs, and so from the types and their comments.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use drover_api::deckhouse::syntax;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec as Crd;
use serde_json::Value;

use super::{files_in, root};

const FOLDER: &str = "docs/reference";
const NOTICE: &str = "<!-- Generated from the types in crates/api, by: UPDATE_SNAPSHOTS=1 ./dev test the_reference -->";
const INTRODUCTION: &str = "\
Every field of every kind, as the API server enforces it. `kubectl explain` prints the same descriptions, and
[Resources](../resources.md) says how the kinds fit together. All are cluster-scoped.

A field that is marked required is so only where the map around it is written. The column Default has what the API server
fills in; a description gives any default that drover applies later. `[]` in a path stands for each item of a list.";

/// Patterns that many fields share: a name, the pattern and an example.
const FORMS: [(&str, &str, &str); 9] = [
    ("duration", "^([0-9]+([.][0-9]+)?(ms|s|m|h))+$", "1h30m"),
    ("quantity", syntax::QUANTITY, "512Mi"),
    ("quantity or percentage", "^([0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?|(100|[0-9]{1,2}([.][0-9]+)?)%)$", "7.5%"),
    ("count or percentage", "^[1-9][0-9]{0,5}%?$", "25%"),
    ("time of day", "^([01]?[0-9]|2[0-3]):[0-5][0-9]$", "8:00"),
    ("label key", syntax::KEY, "example.org/tier"),
    ("label value", syntax::LABEL_VALUE, "db"),
    ("group name or *", syntax::GROUP_NAME_OR_ALL, "worker"),
    ("absolute path", syntax::ABSOLUTE_PATH, "/data/kubelet"),
];

#[test]
fn the_reference_matches_the_types() {
    let crds = Vec::from_iter(drover_api::crds::all().into_iter().map(|crd| crd.spec));
    let mut pages = BTreeMap::from_iter(crds.iter().map(|crd| (file_name(crd), page(crd))));
    pages.insert("README.md".into(), index(&crds));
    for (name, text) in &pages {
        let path = root().join(FOLDER).join(name);
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&path, text).unwrap();
        }
        let is_same = fs::read_to_string(&path).is_ok_and(|committed| committed == *text);
        assert!(is_same, "{FOLDER}/{name} is stale; run this test with UPDATE_SNAPSHOTS=1");
    }
    assert_eq!(files_in(Path::new(FOLDER)).len(), pages.len(), "a page in {FOLDER} has no kind");
}

fn file_name(crd: &Crd) -> String {
    format!("{}.md", crd.names.kind.to_lowercase())
}

fn schema_of(crd: &Crd) -> Value {
    serde_json::to_value(&crd.versions[0].schema).unwrap()["openAPIV3Schema"].take()
}

fn api_versions(crd: &Crd) -> String {
    Vec::from_iter(crd.versions.iter().map(|version| format!("`{}/{}`", crd.group, version.name))).join(" or ")
}

fn index(crds: &[Crd]) -> String {
    let mut text =
        format!("{NOTICE}\n\n# Reference\n\n{INTRODUCTION}\n\n| Kind | apiVersion | Description |\n|---|---|---|\n");
    for crd in crds {
        let link = format!("[{}]({})", crd.names.kind, file_name(crd));
        text += &row(&[link, api_versions(crd), prose(&schema_of(crd)["description"])]);
    }
    text += "\n## Forms\n\n| Form | Example | Pattern |\n|---|---|---|\n";
    for (name, pattern, example) in FORMS {
        assert!(regex::Regex::new(pattern).unwrap().is_match(example), "{example} is no {name}");
        text += &row(&[prose(&name.into()), format!("`{example}`"), format!("`{pattern}`")]);
    }
    text
}

fn page(crd: &Crd) -> String {
    let (schema, names) = (schema_of(crd), &crd.names);
    let known_as = std::iter::once(&names.plural).chain(names.short_names.iter().flatten());
    let known_as = Vec::from_iter(known_as.map(|name| format!("`{name}`"))).join(" or ");
    let mut text = format!("{NOTICE}\n\n# {}\n\n{}\n\n", names.kind, described(&schema));
    text += &format!("Its apiVersion is {}, and kubectl knows it as {known_as}.\n", api_versions(crd));
    text += "The [index](README.md) explains the columns and the [forms](README.md#forms).\n";
    for (part, schema) in fields(&schema) {
        text += &format!("\n## {part}\n\n{}\n{}", described(schema), table(schema, false));
        for (name, field) in fields(schema).filter(|(_, field)| fields(element(field).1).next().is_some()) {
            let (suffix, field) = element(field);
            text += &format!("\n### {part}.{name}{suffix}\n{}", table(field, true));
        }
    }
    text
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    // The order of a JSON map depends on which features of serde_json a build has.
    BTreeMap::from_iter(schema["properties"].as_object().into_iter().flatten()).into_iter()
}

/// The items of a list or the values of a map, with what stands for them in a path. Any other field is its own.
fn element(field: &Value) -> (&'static str, &Value) {
    let of_map = || field.get("additionalProperties").map(|values| (".KEY", values));
    field.get("items").map(|items| ("[]", items)).or_else(of_map).unwrap_or(("", field))
}

fn table(schema: &Value, is_deep: bool) -> String {
    let rows = rows("", schema, is_deep);
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Field | Type and limits | Default | Description |\n|---|---|---|---|\n{rows}")
    }
}

fn rows(prefix: &str, schema: &Value, is_deep: bool) -> String {
    let mut text = String::new();
    for (name, field) in fields(schema) {
        let default = match field.get("default") {
            Some(default) => {
                format!("`{}`", default.as_str().filter(|it| !it.is_empty()).map_or(default.to_string(), String::from))
            }
            None if list(&schema["required"]).any(|required| required == name) => "required".into(),
            None => String::new(),
        };
        text += &row(&[format!("`{prefix}{name}`"), type_and_limits(field), default, described(field)]);
        if is_deep {
            let (suffix, below) = element(field);
            text += &rows(&format!("{prefix}{name}{suffix}."), below, true);
        }
    }
    text
}

fn row(cells: &[String]) -> String {
    format!("| {} |\n", Vec::from_iter(cells.iter().map(|cell| cell.replace('|', "\\|"))).join(" | "))
}

fn type_and_limits(field: &Value) -> String {
    let choices = Vec::from_iter(list(&field["enum"]).map(|choice| format!("`{}`", choice.as_str().unwrap())));
    if !choices.is_empty() {
        return choices.join(", ");
    }
    let (suffix, inner) = element(field);
    let name = match (field["type"].as_str(), field["format"].as_str()) {
        (Some("array"), _) => "list",
        (Some("object"), _) if !suffix.is_empty() => "map",
        (_, Some("date-time")) => return "timestamp".into(),
        (Some(name), _) => name,
        (None, _) if field["x-kubernetes-int-or-string"] == true => "integer or string",
        (None, _) => "anything",
    };
    let keys =
        Vec::from_iter(list(&field["x-kubernetes-list-map-keys"]).map(|key| format!("`{}`", key.as_str().unwrap())));
    let limits = [
        Some(name.to_owned()),
        range(field, "minimum", "maximum", ""),
        range(field, "minLength", "maxLength", " characters"),
        range(field, "minItems", "maxItems", " items"),
        range(field, "minProperties", "maxProperties", " entries"),
        field["pattern"].as_str().map(form),
        (!keys.is_empty()).then(|| format!("unique by {}", keys.join(" and "))),
    ];
    let text = Vec::from_iter(limits.into_iter().flatten()).join(", ");
    if suffix.is_empty() { text } else { format!("{text}; each: {}", type_and_limits(inner)) }
}

fn range(field: &Value, least: &str, most: &str, unit: &str) -> Option<String> {
    // The ends of a 32-bit number say nothing about the field.
    let bound = |name: &str| field[name].as_f64().filter(|it| ![i32::MIN, i32::MAX].map(f64::from).contains(it));
    match (bound(least), bound(most)) {
        (Some(least), Some(most)) => Some(format!("{least} to {most}{unit}")),
        (Some(1.0), None) if !unit.is_empty() => Some("not empty".into()),
        (Some(least), None) => Some(format!("at least {least}{unit}")),
        (None, Some(most)) => Some(format!("at most {most}{unit}")),
        (None, None) => None,
    }
}

fn form(pattern: &str) -> String {
    match FORMS.iter().find(|(_, known, _)| *known == pattern) {
        Some((name, ..)) => format!("[{}](README.md#forms)", prose(&(*name).into())),
        None => format!("matches `{pattern}`"),
    }
}

/// The description, and the message of each rule on the field or on its elements.
fn described(field: &Value) -> String {
    let (suffix, inner) = element(field);
    let holders = [field].into_iter().chain((!suffix.is_empty()).then_some(inner));
    let rules = holders.flat_map(|holder| list(&holder["x-kubernetes-validations"]));
    let rules = rules.map(|rule| format!("<br>Rule: {}.", prose(rule.get("message").unwrap_or(&rule["rule"]))));
    prose(&field["description"]) + &String::from_iter(rules)
}

/// Text of which Markdown takes only the backticks for its own.
fn prose(text: &Value) -> String {
    let pieces = text.as_str().unwrap_or_default().split('`').enumerate().map(|(index, piece)| match index % 2 {
        0 => ["*", "<", "["].iter().fold(piece.to_owned(), |piece, mark| piece.replace(mark, &format!("\\{mark}"))),
        _ => piece.to_owned(),
    });
    Vec::from_iter(pieces).join("`")
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
