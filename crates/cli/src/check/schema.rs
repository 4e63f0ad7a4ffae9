//! The API server's treatment of a value under a structural schema, with a cure for each refusal.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;

use regex::Regex;
use serde_json::{Map, Value};

use super::{Severity, cures, nearest};

pub struct Violation {
    pub severity: Severity,
    pub path: String,
    pub is_unknown_field: bool,
    pub text: String,
}

/// Compiles each pattern once, however many objects it meets.
#[derive(Default)]
pub struct Patterns(RefCell<HashMap<String, Option<Regex>>>);

impl Patterns {
    pub fn matches(&self, pattern: &str, text: &str) -> bool {
        let mut compiled = self.0.borrow_mut();
        let regex = compiled.entry(pattern.into()).or_insert_with(|| Regex::new(pattern).ok());
        regex.as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

/// Checks `value`, and leaves it as the API server would store it: without nulls, and with defaults.
pub fn validate(path: &str, schema: &Value, value: &mut Value, patterns: &Patterns) -> Vec<Violation> {
    let mut walk = Walk { root: schema, patterns, violations: Vec::new() };
    walk.value(path, schema, value);
    walk.violations
}

struct Walk<'a> {
    root: &'a Value,
    patterns: &'a Patterns,
    violations: Vec<Violation>,
}

impl Walk<'_> {
    fn add(&mut self, severity: Severity, path: &str, text: impl Display) {
        let text = format!("{path}: {text}");
        self.violations.push(Violation { severity, path: path.into(), is_unknown_field: false, text });
    }

    fn refuse(&mut self, path: &str, text: impl Display) {
        self.add(Severity::Error, path, text);
    }

    fn value(&mut self, path: &str, schema: &Value, value: &mut Value) {
        // kubectl sends 2.0 as 2.
        if let Some(whole) = value.as_f64().filter(|number| value.is_f64() && *number == (*number as i64) as f64) {
            *value = (whole as i64).into();
        }
        if let Some(mismatch) = cures::type_mismatch(schema, value, self.patterns) {
            return self.refuse(path, mismatch);
        }
        if schema.as_object().is_some_and(Map::is_empty) || schema["x-kubernetes-preserve-unknown-fields"] == true {
            return;
        }
        match value {
            Value::Object(fields) => self.object(path, schema, fields),
            Value::Array(items) => self.array(path, schema, items),
            Value::String(text) => self.string(path, schema, text),
            Value::Number(number) => number.as_i64().into_iter().for_each(|number| self.integer(path, schema, number)),
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn object(&mut self, path: &str, schema: &Value, fields: &mut Map<String, Value>) {
        let child = |name: &str| child(path, name);
        let (properties, entries) = (&schema["properties"], &schema["additionalProperties"]);
        fields.retain(|name, value| {
            if let Some(field) = properties.get(name) {
                if !value.is_null() {
                    self.value(&child(name), field, value);
                } else if field.get("type").is_some() || field.get("default").is_some() {
                    let default = field.get("default").map_or("unset".into(), Value::to_string);
                    let text = format!("it has no value, so it counts as {default}; fill it in or remove it");
                    self.add(Severity::Warning, &child(name), text);
                }
            } else if !entries.is_object() {
                self.unknown_field(path, schema, name, value);
            } else if value.is_null() {
                let text = "it has no value, so it is dropped; write \"\" for an empty one";
                self.add(Severity::Warning, &format!("{path}[{name}]"), text);
            } else {
                self.value(&format!("{path}[{name}]"), entries, value);
            }
            !value.is_null()
        });
        for (name, field) in properties.as_object().into_iter().flatten() {
            if let Some(default) = field.get("default") {
                fields.entry(name).or_insert_with(|| default.clone());
            }
        }
        for name in strings(&schema["required"]).filter(|name| !fields.contains_key(*name)) {
            self.refuse(&child(name), format_args!("it is missing; add it.{}", cures::description(&properties[name])));
        }
        self.size(path, fields.len(), "entries", (&schema["minProperties"], &schema["maxProperties"]));
    }

    fn unknown_field(&mut self, path: &str, schema: &Value, name: &str, value: &Value) {
        // A misplaced comma or a missing space turns a piece of a password into a field without a value.
        let is_hidden = value.is_null() && cures::homes("", self.root, name).is_empty();
        let shown = child(path, if is_hidden { "(no value)" } else { name });
        let cure = match name.split_once(':') {
            Some((field, _)) if schema["properties"].get(field).is_some() => format!("put a space after {field}:"),
            _ => cures::unknown_field(self.root, schema, name),
        };
        let (path, text) = (child(path, name), format!("{shown}: unknown field; {cure}"));
        self.violations.push(Violation { severity: Severity::Error, path, is_unknown_field: true, text });
    }

    fn array(&mut self, path: &str, schema: &Value, items: &mut [Value]) {
        self.size(path, items.len(), "items", (&schema["minItems"], &schema["maxItems"]));
        let keys: Vec<_> = strings(&schema["x-kubernetes-list-map-keys"]).collect();
        let mut seen = BTreeSet::new();
        for (index, item) in items.iter_mut().enumerate() {
            let path = format!("{path}[{index}]");
            self.value(&path, &schema["items"], item);
            if !keys.is_empty() && !seen.insert(keys.iter().map(|key| item[key].to_string()).collect::<Vec<_>>()) {
                self.refuse(&path, format_args!("an earlier item has the same {}; merge them", keys.join(" and ")));
            }
        }
    }

    fn string(&mut self, path: &str, schema: &Value, text: &str) {
        self.size(path, text.chars().count(), "characters", (&schema["minLength"], &schema["maxLength"]));
        let choices: Vec<_> = strings(&schema["enum"]).collect();
        if !choices.is_empty() && !choices.contains(&text) {
            let guess = nearest(text, choices.iter().copied()).map(|guess| format!("; did you mean {guess}?"));
            self.refuse(path, format_args!("it must be one of {}{}", choices.join(", "), guess.unwrap_or_default()));
        }
        if let Some(pattern) = schema["pattern"].as_str().filter(|pattern| !self.patterns.matches(pattern, text)) {
            self.refuse(path, cures::wrong_form(schema, pattern, self.patterns));
        }
    }

    fn integer(&mut self, path: &str, schema: &Value, number: i64) {
        if let Some(minimum) = schema["minimum"].as_f64().filter(|minimum| (number as f64) < *minimum) {
            self.refuse(path, format_args!("it must be at least {minimum}"));
        }
        if let Some(maximum) = schema["maximum"].as_f64().filter(|maximum| (number as f64) > *maximum) {
            self.refuse(path, format_args!("it must be at most {maximum}"));
        }
    }

    fn size(&mut self, path: &str, size: usize, unit: &str, (least, most): (&Value, &Value)) {
        if let Some(least) = least.as_u64().filter(|least| (size as u64) < *least) {
            self.refuse(path, format_args!("it has {size} {unit}, and needs at least {least}"));
        }
        if let Some(most) = most.as_u64().filter(|most| (size as u64) > *most) {
            self.refuse(path, format_args!("it has {size} {unit}, and may have at most {most}"));
        }
    }
}

fn child(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

pub fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
