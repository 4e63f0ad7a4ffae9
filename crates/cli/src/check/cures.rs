//! What to write in place of a value that a schema refuses. Of the value itself, only its type is told.

use serde_json::{Map, Value};

use super::schema::{Patterns, strings};
use super::{nearest, yaml};

/// A sample of each form that people often miss, and how to write it.
const FORMS: [(&str, &str); 3] = [
    // kubectl leaves a bare 8:00 alone, but a tool before it may not have.
    ("8:00", "write a time of day in quotes, such as \"8:00\"; Ansible and PyYAML turn a bare 8:00 into 480"),
    ("1h30m", "write a time with its units, such as 45m or 1h30m; a day is 24h"),
    ("512Mi", "write a quantity as Kubernetes does, such as 512Mi or 2G"),
];

pub fn type_mismatch(schema: &Value, value: &Value, patterns: &Patterns) -> Option<String> {
    let (wanted, fits) = match schema["type"].as_str() {
        Some("object") => ("a map", value.is_object()),
        Some("array") => ("a list", value.is_array()),
        Some("string") => ("a string", value.is_string()),
        Some("integer") => ("a whole number", value.is_i64()),
        Some("boolean") => ("true or false", value.is_boolean()),
        _ if schema["x-kubernetes-int-or-string"] == true => {
            ("a whole number or a string", value.is_i64() || value.is_string())
        }
        _ => return None,
    };
    let found = match value {
        _ if fits => return None,
        Value::Null => "empty",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    };
    let cure = match (schema["type"].as_str(), value) {
        (Some("string") | None, Value::Bool(_)) => {
            let meant = strings(&schema["enum"]).find(|choice| yaml::unquoted(choice) == *value);
            let meant = meant.map(|choice| format!(", as \"{choice}\"")).unwrap_or_default();
            format!("; put it in quotes{meant}, since YAML reads Off, On, Yes and No as booleans")
        }
        (Some("string") | None, Value::Number(number)) => {
            let is_refused = |pattern: &&str| !patterns.matches(pattern, &number.to_string());
            let form = schema["pattern"].as_str().filter(is_refused).and_then(|pattern| form(pattern, patterns));
            format!("; {}", form.unwrap_or("put it in quotes, since YAML reads 1.30 as the number 1.3"))
        }
        (Some("integer"), Value::String(_)) => "; write only digits, without quotes".into(),
        (Some("boolean"), Value::String(_)) => ", without quotes".into(),
        (Some("array"), _) => "; begin each item with \"- \"".into(),
        (Some("object"), _) => "; write each entry as \"key: value\" on a line of its own".into(),
        _ => String::new(),
    };
    Some(format!("it is {found}, but must be {wanted}{cure}"))
}

pub fn wrong_form(schema: &Value, pattern: &str, patterns: &Patterns) -> String {
    match form(pattern, patterns) {
        Some(form) => format!("it has the wrong form; {form}.{}", description(schema)),
        None => format!("it has the wrong form.{} It must match {pattern}", description(schema)),
    }
}

fn form(pattern: &str, patterns: &Patterns) -> Option<&'static str> {
    // A pattern for names takes the samples too, and any letter after them.
    let asks_for =
        |sample: &str| patterns.matches(pattern, sample) && !patterns.matches(pattern, &format!("{sample}x"));
    FORMS.into_iter().find(|(sample, _)| asks_for(sample)).map(|(_, form)| form)
}

/// For the field `name` in a map with `schema`, of an object with the schema `root`.
pub fn unknown_field(root: &Value, schema: &Value, name: &str) -> String {
    let known = || fields(schema).map(|(name, _)| name.as_str());
    if let Some((home, _)) = fields(schema).find(|(_, field)| field["properties"].get(name).is_some()) {
        return format!("indent it under {home}");
    }
    if let Some(guess) = nearest(name, known()) {
        return format!("did you mean {guess}?");
    }
    match &homes("", root, name)[..] {
        [home] if home.is_empty() => "it belongs at the top, with no indent".into(),
        [home] => format!("it belongs directly under {home}"),
        _ => format!("the fields here are {}", known().collect::<Vec<_>>().join(", ")),
    }
}

/// The paths of the maps that have a field `name`. People write no status.
pub fn homes(path: &str, schema: &Value, name: &str) -> Vec<String> {
    let schema = schema.get("items").unwrap_or(schema);
    let mut found = Vec::from_iter(schema["properties"].get(name).map(|_| path.to_owned()));
    for (field, below) in fields(schema).filter(|(field, _)| *field != "status") {
        found.extend(homes(format!("{path}.{field}").trim_start_matches('.'), below, name));
    }
    found
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flat_map(Map::iter)
}

pub fn description(schema: &Value) -> String {
    let choices = strings(&schema["enum"]).collect::<Vec<_>>().join(", ");
    if choices.is_empty() {
        schema["description"].as_str().map(|text| format!(" {text}")).unwrap_or_default()
    } else {
        format!(" It is one of {choices}.")
    }
}
