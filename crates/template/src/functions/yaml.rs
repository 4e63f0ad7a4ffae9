//! Writes YAML in Helm's layout, which scripts indent, cut and search by line.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// What a YAML 1.1 reader would take for a truth, a null, a number or a date.
static NOT_A_STRING: LazyLock<Regex> = LazyLock::new(|| {
    let words = "|~|null|Null|NULL|y|Y|yes|Yes|YES|n|N|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF";
    let numbers = r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?|[-+]?0[xob][0-9a-fA-F_]+";
    let others =
        r"[-+]?\.(inf|Inf|INF|nan|NaN|NAN)|[-+]?[0-9]+(:[0-5]?[0-9])+|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ].*)?";
    Regex::new(&format!("^({words}|{numbers}|{others})$")).expect("the pattern is fixed")
});

pub(super) fn write(value: &Value) -> String {
    lines(value).join("\n")
}

fn lines(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) if !items.is_empty() => items.iter().flat_map(|item| hang("- ", item)).collect(),
        Value::Object(fields) if !fields.is_empty() => fields.iter().flat_map(|(key, item)| field(key, item)).collect(),
        Value::String(text) if is_block(text) => {
            let header = if text.ends_with('\n') { "|" } else { "|-" };
            [header.to_owned()].into_iter().chain(text.lines().map(indent)).collect()
        }
        Value::String(text) => vec![scalar(text)],
        other => vec![other.to_string()],
    }
}

fn field(key: &str, value: &Value) -> Vec<String> {
    // Unquoted, it would merge its value into the map around it.
    let key = if key == "<<" { format!("\"{key}\"") } else { scalar(key) };
    let heading = [format!("{key}:")].into_iter();
    match value {
        Value::Array(items) if !items.is_empty() => heading.chain(lines(value)).collect(),
        Value::Object(fields) if !fields.is_empty() => {
            heading.chain(lines(value).iter().map(|it| indent(it))).collect()
        }
        _ => hang(&format!("{key}: "), value),
    }
}

/// Puts the value's first line after `lead`. A block's other lines are indented already.
fn hang(lead: &str, value: &Value) -> Vec<String> {
    let place = |(number, line): (usize, String)| match number {
        0 => format!("{lead}{line}"),
        _ if value.is_string() => line,
        _ => indent(&line),
    };
    lines(value).into_iter().enumerate().map(place).collect()
}

fn indent(line: &str) -> String {
    if line.is_empty() { String::new() } else { format!("  {line}") }
}

fn is_block(text: &str) -> bool {
    let is_plain = !text.contains(|it| needs_escape(it) && it != '\n') && !text.contains(" \n");
    text.contains('\n') && is_plain && !text.starts_with([' ', '\n']) && !text.ends_with("\n\n") && !text.ends_with(' ')
}

/// A reader would refuse it, drop it as a byte order mark, or take it for a line break.
fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn scalar(text: &str) -> String {
    if NOT_A_STRING.is_match(text) || text.contains(needs_escape) {
        // JSON's escapes are YAML's too, but it has fewer.
        let escape = |it: char| if needs_escape(it) { format!("\\u{:04X}", u32::from(it)) } else { it.into() };
        return Value::from(text).to_string().chars().map(escape).collect();
    }
    let padded = format!("{text} ");
    let is_syntax = text.starts_with(|it| " #,[]{}&*!|>'\"%@`".contains(it))
        || ["- ", "? ", "---", "..."].iter().any(|mark| padded.starts_with(mark))
        || padded.contains(": ")
        || text.contains(" #")
        || text.ends_with(' ');
    if is_syntax { format!("'{}'", text.replace('\'', "''")) } else { text.into() }
}
