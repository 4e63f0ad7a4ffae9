use std::collections::BTreeSet;

use gotmpl::Value;

use super::Arity::{AtLeast, Is};
use super::{Arguments, Function, Outcome, fits};
use crate::meter::TOO_MANY_ITEMS;
use crate::value::{list, map, text};

pub(super) const ALL: &[Function] = &[
    ("toString", Is(1), |it| Ok(text(it.0[0].to_string()))),
    ("toStrings", Is(1), |it| Ok(list(strings(&it.0[0]).into_iter().map(text)))),
    ("quote", AtLeast(0), |it| spaced(it, go_quote)),
    ("squote", AtLeast(0), |it| spaced(it, |word| format!("'{word}'"))),
    ("cat", AtLeast(0), |it| spaced(it, str::to_owned)),
    ("upper", Is(1), |it| Ok(text(it.text(0)?.to_uppercase()))),
    ("lower", Is(1), |it| Ok(text(it.text(0)?.to_lowercase()))),
    ("title", Is(1), |it| Ok(text(title(it.text(0)?)))),
    ("trim", Is(1), |it| Ok(text(it.text(0)?.trim()))),
    ("trimAll", Is(2), |it| {
        let mut unwanted = BTreeSet::new();
        unwanted.extend(it.text(0)?.chars());
        Ok(text(it.text(1)?.trim_matches(|character| unwanted.contains(&character))))
    }),
    ("trimPrefix", Is(2), |it| Ok(text(it.text(1)?.strip_prefix(it.text(0)?).unwrap_or(it.text(1)?)))),
    ("trimSuffix", Is(2), |it| Ok(text(it.text(1)?.strip_suffix(it.text(0)?).unwrap_or(it.text(1)?)))),
    ("nospace", Is(1), |it| Ok(text(it.text(0)?.replace(char::is_whitespace, "")))),
    ("contains", Is(2), |it| Ok(Value::Bool(it.text(1)?.contains(it.text(0)?)))),
    ("hasPrefix", Is(2), |it| Ok(Value::Bool(it.text(1)?.starts_with(it.text(0)?)))),
    ("hasSuffix", Is(2), |it| Ok(Value::Bool(it.text(1)?.ends_with(it.text(0)?)))),
    ("replace", Is(3), |it| {
        fits(it.text(2)?.matches(it.text(0)?).count(), it.text(1)?.len())?;
        Ok(text(it.text(2)?.replace(it.text(0)?, it.text(1)?)))
    }),
    ("repeat", Is(2), |it| {
        fits(it.count(0)?, it.text(1)?.len())?;
        Ok(text(it.text(1)?.repeat(it.count(0)?)))
    }),
    ("trunc", Is(2), |it| {
        let (count, length) = (it.integer(0)?, it.text(1)?.len() as i64);
        if count < 0 { part(it.text(1)?, length + count, length) } else { part(it.text(1)?, 0, count) }
    }),
    ("substr", Is(3), |it| part(it.text(2)?, it.integer(0)?, it.integer(1)?)),
    ("indent", Is(2), |it| indent(it).map(text)),
    ("nindent", Is(2), |it| Ok(text(format!("\n{}", indent(it)?)))),
    ("join", Is(2), |it| {
        let words = strings(&it.0[1]);
        fits(words.len(), it.text(0)?.len())?;
        Ok(text(words.join(it.text(0)?)))
    }),
    ("splitList", Is(2), |it| Ok(list(split(it)?))),
    ("split", Is(2), |it| Ok(map((0..).map(|place| format!("_{place}").into()).zip(split(it)?).collect()))),
    ("base", Is(1), |it| {
        let path = it.text(0)?;
        Ok(text(path.rsplit('/').find(|name| !name.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" })))
    }),
    ("dir", Is(1), |it| {
        let parent = it.text(0)?.rsplit_once('/').map_or(".", |(parent, _)| parent.trim_end_matches('/'));
        Ok(text(if parent.is_empty() { "/" } else { parent }))
    }),
];

pub(super) fn strings(value: &Value) -> Vec<String> {
    let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
    items.iter().filter(|item| !matches!(item, Value::Nil)).map(Value::to_string).collect()
}

fn spaced(arguments: Arguments<'_>, dress: fn(&str) -> String) -> Outcome {
    let words = strings(&list(arguments.0.to_vec()));
    fits(words.iter().map(String::len).sum(), 1)?;
    Ok(text(Vec::from_iter(words.iter().map(|word| dress(word))).join(" ")))
}

/// Go's syntax for a string, which is not the shell's: `$` and backticks stay as they are.
fn go_quote(word: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        '\x07'..='\r' => format!("\\{}", char::from(b"abtnvfr"[character as usize - 7])),
        _ if character.is_ascii_control() => format!("\\x{:02x}", u32::from(character)),
        _ if character.is_control() || (character.is_whitespace() && character != ' ') => {
            format!("\\u{:04x}", u32::from(character))
        }
        _ => character.into(),
    };
    format!("\"{}\"", word.chars().map(escape).collect::<String>())
}

fn title(words: &str) -> String {
    let pieces = words.split_inclusive(|it: char| !it.is_alphanumeric() && it != '_');
    pieces.flat_map(|piece| piece.chars().take(1).flat_map(char::to_uppercase).chain(piece.chars().skip(1))).collect()
}

/// By bytes. A negative end, or one past the text, is the text's end.
fn part(whole: &str, start: i64, end: i64) -> Outcome {
    let end = usize::try_from(end).unwrap_or(usize::MAX).min(whole.len());
    let found = whole.get(start.try_into().unwrap_or(0)..end);
    found.map(text).ok_or_else(|| "the range is backwards, or cuts a character in two".into())
}

fn indent(arguments: Arguments<'_>) -> Outcome<String> {
    let (width, lines) = (arguments.count(0)?, arguments.text(1)?);
    fits(lines.split('\n').count(), width)?;
    let margin = " ".repeat(width);
    Ok(format!("{margin}{}", lines.replace('\n', &format!("\n{margin}"))))
}

fn split(arguments: Arguments<'_>) -> Outcome<Vec<Value>> {
    let separator = arguments.text(0)?;
    let pieces = arguments.text(1)?.split(separator).filter(|it| !separator.is_empty() || !it.is_empty());
    Ok(pieces.take(TOO_MANY_ITEMS).map(text).collect())
}
