//! Whole templates, and their functions one by one.

use drover_template::{OUTPUT_LIMIT_BYTES, check, render};
use serde_json::{Value, json};

pub fn source(input: &[u8]) -> bool {
    let Ok(source) = str::from_utf8(input) else { return false };
    let context = json!({"name": "worker", "count": 3, "list": ["a", 1.5, null], "map": {"a": {"b": true}}});
    let outcome = render(source, &context);
    match &outcome {
        Ok(output) => {
            assert!(output.len() <= OUTPUT_LIMIT_BYTES);
            assert_eq!(check(source), Ok(()), "`drover check` would refuse what renders");
            assert_eq!(render(source, &context), outcome, "a revision would differ between runs");
        }
        Err(error) => {
            assert!((1..=source.matches('\n').count() + 1).contains(&error.line), "{error}");
            assert!(!error.message.contains("broke off"), "{error}");
        }
    }
    outcome.is_ok()
}

/// The input is two strings, with a `|` between them.
pub fn functions(input: &[u8]) -> bool {
    let Some((a, b)) = str::from_utf8(input).ok().and_then(|text| text.split_once('|')) else { return false };
    if is_word_in_mixed_case(a) || is_word_in_mixed_case(b) {
        return false;
    }
    let tree = json!({"list": [a, [b], {a: [b, {}]}], "map": {b: {a: b}}});
    let laws = [
        ("toYaml .tree | fromYaml", tree.clone()),
        ("toYaml .a | fromYaml", json!(a)),
        ("toJson .tree | fromJson", tree.clone()),
        ("toPrettyJson .tree | fromJson", tree.clone()),
        ("b64enc .a | b64dec", json!(a)),
        ("splitList .a .b | join .a", json!(b)),
        ("trimAll .a .b", json!(b.trim_matches(|it| a.contains(it)))),
        ("indent 2 .a | splitList \"\\n\"", a.split('\n').map(|line| format!("  {line}")).collect()),
        ("printf `%5s|%-9v` .a .b", json!(format!("{a:>5}|{b:<9}"))),
        ("pick (dict .a 1) .b | len", json!(usize::from(a == b))),
    ];
    let context = json!({"a": a, "b": b, "tree": tree});
    let actions = String::from_iter(laws.iter().map(|(action, _)| format!("{{{{ {action} | toJson }}}}\n")));
    let output = render(&actions, &context).unwrap_or_else(|error| panic!("{}: {error}", laws[error.line - 1].0));
    assert_eq!(output.lines().count(), laws.len());
    for (line, (action, expected)) in output.lines().zip(&laws) {
        assert_eq!(serde_json::from_str::<Value>(line).ok().as_ref(), Some(expected), "{action}");
    }

    // These may fail, since `a` need be no pattern, constraint or format.
    let holds = |claim: &str| {
        render(&format!("{{{{ {claim} }}}}"), &context).ok().inspect(|it| assert_eq!(it, "true", "{claim}"))
    };
    holds("eq (regexSplit .a .b -1 | join ``) (regexReplaceAllLiteral .a .b ``)");
    holds("or (not (semverCompare .a .b)) (semverCompare (print `0 || ` .a) .b)");
    holds("le (printf .a .b 7 | len) 1048576");
    true
}

/// A difference that docs/scripts.md states: `toYaml` leaves `oN` bare, and `fromYaml` reads it as true.
fn is_word_in_mixed_case(text: &str) -> bool {
    let words = ["yes", "no", "on", "off", "true", "false", "null", "inf", "nan"];
    let word = text.trim_start_matches(['.', '+', '-']);
    words.iter().any(|known| word.eq_ignore_ascii_case(known))
        && word[1..].contains(char::is_uppercase)
        && word.contains(char::is_lowercase)
}
