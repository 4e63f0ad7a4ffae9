//! Reads one YAML or JSON document as kubectl does, and keeps the line of each field.
//!
//! kubectl has its own dialect of YAML 1.1, so the parser's events are turned into values here. No message quotes the
//! input, which may hold a password.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Number, Value};
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StrInput, StructureStyle, Tag,
};

use super::origin::Place;

/// Several times the deepest manifest, and far from the end of the stack.
const MOST_LEVELS: usize = 100;
/// A few lines of aliases can stand for gigabytes. Those that people write stay far below this.
const MOST_COPIED_PER_BYTE: usize = 100;
const MOST_COPIED_BYTES: usize = 64 << 20;
const TAB_CURE: &str = "indent with spaces, not tabs";

/// A line, and what is wrong there.
pub type Remark = (usize, String);

#[derive(Clone, Default)]
pub struct Node {
    pub value: Value,
    pub place: Place,
    /// About the bytes that a copy takes.
    size: usize,
    levels: usize,
}

/// The document that begins on `first_line`, and what kubectl would read in it otherwise than it is written.
pub fn parse(text: &str, first_line: usize) -> Result<(Node, Vec<Remark>), Remark> {
    let text = text.trim_start_matches('\u{feff}');
    let mut composer = Composer {
        text,
        first_line,
        events: Parser::new_from_str(text),
        anchors: HashMap::new(),
        may_copy: (text.len() * MOST_COPIED_PER_BYTE).min(MOST_COPIED_BYTES),
        is_bracketed: false,
        open_brackets: 0,
        surprises: Vec::new(),
    };
    let node = composer.document()?;
    // Outside brackets, kubectl refuses a tab even on a line that is blank or a comment.
    match (first_line..).zip(text.lines()).find(|(_, line)| line.starts_with('\t') && !composer.is_bracketed) {
        Some((line, _)) => Err((line, format!("kubectl takes no line that begins with a tab; {TAB_CURE}"))),
        None => Ok((node, composer.surprises)),
    }
}

struct Composer<'a> {
    text: &'a str,
    first_line: usize,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    may_copy: usize,
    /// The whole document is, as JSON is.
    is_bracketed: bool,
    open_brackets: usize,
    surprises: Vec<Remark>,
}

impl<'a> Composer<'a> {
    fn document(&mut self) -> Result<Node, Remark> {
        let (event, span) = self.next()?;
        self.is_bracketed = matches!(event, Event::MappingStart(StructureStyle::Flow, ..));
        let root = if event.is_node() { self.node(event, span)? } else { Node::default() };
        match self.next()? {
            (Event::StreamEnd, _) => Ok(root),
            (_, span) => Err((
                self.line(span),
                "kubectl would silently drop this second document; put a --- line before it".into(),
            )),
        }
    }

    /// The next event that begins or ends a value, or else the end of the stream.
    fn next(&mut self) -> Result<(Event<'a>, Span), Remark> {
        loop {
            match self.events.next().transpose().map_err(|error| self.explain(&error))? {
                None => return Ok((Event::StreamEnd, Span::default())),
                Some((event, span)) if event.is_node() || matches!(event, Event::SequenceEnd | Event::MappingEnd) => {
                    return Ok((event, span));
                }
                Some(_) => {}
            }
        }
    }

    fn line(&self, span: Span) -> usize {
        self.first_line + span.start.line().saturating_sub(1)
    }

    fn node(&mut self, event: Event<'a>, span: Span) -> Result<Node, Remark> {
        let (line, anchor) = (self.line(span), event.anchor_id());
        let node = match event {
            Event::Scalar(text, style, _, tag) => self.scalar(&text, style, tag.as_deref(), line)?,
            Event::SequenceStart(style, ..) => self.collection(style, line, Self::sequence)?,
            Event::MappingStart(style, ..) => self.collection(style, line, Self::mapping)?,
            alias => {
                let named = alias.alias_id().and_then(|id| self.anchors.get(&id)).cloned();
                let node = named.ok_or((line, "this alias is inside the value that it names; remove it".into()))?;
                self.pay_for_copy(&node, line)?;
                Node { place: Place { line, is_literal: false, ..node.place }, ..node }
            }
        };
        if node.levels > MOST_LEVELS {
            return Err((line, format!("this is nested more than {MOST_LEVELS} levels deep, and no manifest is")));
        }
        if let Some(anchor) = anchor {
            self.pay_for_copy(&node, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn pay_for_copy(&mut self, node: &Node, line: usize) -> Result<(), Remark> {
        let left = self.may_copy.checked_sub(node.size);
        self.may_copy = left.ok_or((line, "the aliases make this document too large; use fewer".into()))?;
        Ok(())
    }

    fn scalar(&mut self, text: &str, style: ScalarStyle, tag: Option<&Tag>, line: usize) -> Result<Node, Remark> {
        let is_plain = style == ScalarStyle::Plain;
        if is_plain && self.open_brackets > 0 && text.contains('?') {
            return Err((line, "between brackets, kubectl ends a value at a '?'; put the value in quotes".into()));
        }
        let tag = tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default());
        let value = match tag.as_deref() {
            Some("binary") => {
                let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
                String::from_utf8_lossy(&bytes.map_err(|_| (line, "this !!binary value is not base64".into()))?).into()
            }
            Some("bool" | "int" | "float" | "null") => unquoted(text),
            None if is_plain && is_not_finite(text) => {
                return Err((line, "kubectl reads this as a number that JSON lacks; put it in quotes".into()));
            }
            None if is_plain => unquoted(text),
            _ => text.into(),
        };
        let place = Place { is_literal: style == ScalarStyle::Literal, ..Place::at(line) };
        Ok(Node { value, place, size: size_of::<Value>() + text.len(), levels: 0 })
    }

    fn collection(
        &mut self,
        style: StructureStyle,
        line: usize,
        read: fn(&mut Self, &mut Node) -> Result<(), Remark>,
    ) -> Result<Node, Remark> {
        let mut node = Node { value: Value::Null, place: Place::at(line), size: size_of::<Value>(), levels: 1 };
        let brackets = usize::from(style == StructureStyle::Flow);
        self.open_brackets += brackets;
        read(self, &mut node)?;
        self.open_brackets -= brackets;
        Ok(node)
    }

    fn sequence(&mut self, list: &mut Node) -> Result<(), Remark> {
        let (mut items, mut places) = (Vec::new(), BTreeMap::new());
        loop {
            let (event, span) = self.next()?;
            if !event.is_node() {
                (list.value, list.place.parts) = (items.into(), Rc::new(places));
                return Ok(());
            }
            let item = self.node(event, span)?;
            list.count(&item);
            places.insert(items.len().to_string(), item.place);
            items.push(item.value);
        }
    }

    fn mapping(&mut self, map: &mut Node) -> Result<(), Remark> {
        let (mut entries, mut written) = (Entries::default(), BTreeSet::new());
        loop {
            let (event, span) = self.next()?;
            let line = self.line(span);
            if !event.is_node() {
                (map.value, map.place.parts) = (entries.values.into(), Rc::new(entries.places));
                return Ok(());
            }
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.key(event, span)?;
            let entry = self.next().and_then(|(event, span)| self.node(event, span))?;
            map.count(&entry);
            map.size += key.len();
            if is_merge {
                let merged = entries.merge(entry.value, &entry.place);
                let keys = merged.ok_or((line, "<< takes a map, or a list of maps".into()))?;
                if keys.iter().any(|key| written.contains(key)) {
                    self.surprises.push((line, "with kubectl, << overrides the keys above it; put it first".into()));
                }
            } else if written.insert(key.clone()) {
                entries.insert(key, entry.value, Place { line, ..entry.place });
            } else {
                let earlier = entries.places.get(&key).map_or(line, |place| place.line);
                let cure = "remove one, or put a --- line between two objects";
                return Err((
                    line,
                    format!("this key is on line {earlier} too, and kubectl keeps only the last; {cure}"),
                ));
            }
        }
    }

    fn key(&mut self, event: Event<'a>, span: Span) -> Result<String, Remark> {
        let (line, written) = (self.line(span), event.scalar().map(|(text, _)| text.to_owned()));
        let key = match self.node(event, span)?.value {
            Value::String(key) => return Ok(key),
            Value::Number(number) if number.is_f64() => (number.as_f64().unwrap_or_default() as f32).to_string(),
            key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
            Value::Null => return Err((line, "YAML reads this key as null; put it in quotes".into())),
            Value::Array(_) | Value::Object(_) => {
                let cure = "if the file is a template, render it first; else put a value with {{ in quotes";
                return Err((line, format!("a key here is a map or a list; {cure}")));
            }
        };
        if written.is_some_and(|written| written != key) {
            let text = "kubectl takes a key here for a boolean or a number, and respells it; put it in quotes";
            self.surprises.push((line, text.into()));
        }
        Ok(key)
    }

    fn explain(&self, error: &ScanError) -> Remark {
        let index = error.marker().line().saturating_sub(1);
        // The parser may notice a slip only on the next line.
        let mut suspects = self.text.lines().enumerate().take(index + 1).skip(index.saturating_sub(1));
        let slip = suspects.find_map(|(index, line)| Some((index, cure_for_line(line)?)));
        let cause = match error.kind() {
            ErrorKind::UnexpectedCharacter { .. } => "unexpected character".into(),
            _ => error.info(),
        };
        let (index, cure) = match error.kind() {
            ErrorKind::MissingAnchorOrAliasName | ErrorKind::UnknownAnchor => {
                (index, "put quotes around a value that begins with * or &, as in ['*']")
            }
            ErrorKind::CommentNotSeparated => (index, "put a space before the #"),
            ErrorKind::BomInsideDocument => (index, "save the files without one before you join them"),
            _ => {
                slip.unwrap_or((index, "line up the keys of a map, put a space after each colon, and quote odd values"))
            }
        };
        (self.first_line + index, format!("this is not valid YAML or JSON ({cause}); {cure}"))
    }
}

/// For what gets into a file by pasting, or from another language.
fn cure_for_line(line: &str) -> Option<&'static str> {
    let start = line.trim_start_matches(' ');
    let cures = [
        (line.contains('\u{a0}'), "replace the no-break spaces on this line with plain ones"),
        (line.trim_start().starts_with("//"), "remove the // comment"),
        // JSON may be indented with tabs.
        (start.starts_with('\t') && !line.trim_start().starts_with(['"', '}', ']']), TAB_CURE),
        (start.starts_with("```"), "remove the ``` lines"),
        (line.starts_with('%'), "kubectl takes no %YAML line; remove it"),
        (line.contains("{{"), "if the file is a template, render it first"),
    ];
    cures.into_iter().find_map(|(applies, cure)| applies.then_some(cure))
}

impl Node {
    fn count(&mut self, part: &Self) {
        self.size += part.size;
        self.levels = self.levels.max(part.levels + 1);
    }
}

#[derive(Default)]
struct Entries {
    values: Map<String, Value>,
    places: BTreeMap<String, Place>,
}

impl Entries {
    fn insert(&mut self, key: String, value: Value, place: Place) {
        self.places.insert(key.clone(), place);
        self.values.insert(key, value);
    }

    /// Takes in a map, or a list of maps of which the first wins, and returns their keys. `None` if it is neither.
    fn merge(&mut self, source: Value, place: &Place) -> Option<Vec<String>> {
        let part = |key: &str| place.parts.get(key).unwrap_or(place);
        match source {
            Value::Object(values) => {
                let keys = values.keys().cloned().collect();
                values.into_iter().for_each(|(key, value)| self.insert(key.clone(), value, part(&key).clone()));
                Some(keys)
            }
            Value::Array(maps) if maps.iter().all(Value::is_object) => {
                let merged = maps.into_iter().enumerate().rev().map(|(at, map)| self.merge(map, part(&at.to_string())));
                Some(merged.flatten().flatten().collect())
            }
            _ => None,
        }
    }
}

/// What kubectl makes of a value without quotes. Unlike other readers of YAML 1.1, it has no base 60 and no dates.
pub fn unquoted(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    }
}

fn number(text: &str) -> Option<Number> {
    let text = match text.chars().next()? {
        '0'..='9' | '+' | '-' => text.replace('_', "").to_ascii_lowercase(),
        '.' => text.into(),
        _ => return None,
    };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let whole = prefixes.into_iter().find_map(|(prefix, radix)| {
        let digits = unsigned.strip_prefix(prefix).filter(|digits| !digits.starts_with(['+', '-']))?;
        let size = i128::from_str_radix(digits, radix).ok()?;
        Number::from_i128(if text.starts_with('-') { -size } else { size })
    });
    whole.or_else(|| Number::from_f64(text.parse().ok()?))
}

fn is_not_finite(text: &str) -> bool {
    [".inf", ".Inf", ".INF"].contains(&text.strip_prefix(['+', '-']).unwrap_or(text))
        || [".nan", ".NaN", ".NAN"].contains(&text)
}
