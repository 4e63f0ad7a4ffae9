//! A host's label file.

use std::path::Path;

use drover_api::host::{LocalLabels, MOST_NOTES};
use drover_api::labels::MOST_LABELS;
use drover_api::status::MESSAGE_LIMIT;

pub fn file(input: &[u8]) -> bool {
    let found = parse(input);
    assert!(found.labels.len() <= MOST_LABELS && found.refused.len() <= MOST_NOTES);
    assert!(found.refused.iter().all(|note| note.len() <= MESSAGE_LIMIT && !note.contains(char::is_control)));
    for (key, value) in &found.labels {
        let (domain, name) = key.rsplit_once('/').unwrap_or(("example.org", key));
        assert!(is_word(name, 63) && (value.is_empty() || is_word(value, 63)), "{key}={value}");
        assert!(domain.len() <= 253 && domain.split('.').all(|part| is_word(part, 253)), "{key}");
        assert!(!domain.contains(|it: char| it == '_' || it.is_uppercase()), "{key}");
        let is_under = |parent: &str| format!(".{domain}").ends_with(&format!(".{parent}"));
        let guarded = ["deckhouse.io", "drover.dev", "node-role.kubernetes.io", "node-restriction.kubernetes.io"];
        assert!(!guarded.into_iter().any(is_under) && domain != "kubernetes.io", "{key}");
    }

    let clean = String::from_iter(found.labels.iter().map(|(key, value)| format!("{key}={value}\n")));
    assert_eq!(parse(clean.as_bytes()), LocalLabels { labels: found.labels.clone(), refused: Vec::new() });
    if let Some(text) = str::from_utf8(input).ok().filter(|text| !text.contains('\r')) {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(parse(&Vec::from_iter(from_windows.encode_utf16().flat_map(u16::to_le_bytes))), found);
    }
    !found.labels.is_empty()
}

fn parse(bytes: &[u8]) -> LocalLabels {
    let mut found = LocalLabels::default();
    drover_agent::parse_label_file(Path::new("labels"), bytes, &mut found);
    found
}

fn is_word(text: &str, longest: usize) -> bool {
    let is_spelt_so = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    is_spelt_so && (1..=longest).contains(&text.len()) && text.trim_matches(['-', '_', '.']) == text
}
