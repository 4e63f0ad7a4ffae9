//! Turns paths into objects, the way kubectl does.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::origin::Origin;
use super::{Findings, Severity, yaml};

const SIZE_LIMIT_MIB: usize = 16;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub struct Document {
    pub origin: Origin,
    pub value: Value,
}

/// Every object at `paths`. What cannot be read becomes a finding, and hides nothing else.
pub fn read(paths: &[PathBuf], recursive: bool, findings: &mut Findings) -> Vec<Document> {
    let mut reader = Reader { recursive, seen: BTreeSet::new(), documents: Vec::new(), findings };
    paths.iter().for_each(|path| reader.path(path));
    reader.documents
}

struct Reader<'a> {
    recursive: bool,
    /// Ends loops of links, and keeps a file that is named twice from clashing with itself.
    seen: BTreeSet<PathBuf>,
    documents: Vec<Document>,
    findings: &'a mut Findings,
}

impl Reader<'_> {
    fn path(&mut self, path: &Path) {
        if !self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
            return;
        }
        let is_stdin = path == Path::new("-");
        let file = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let origin = Origin { file, place: None, object: None };
        let outcome = if is_stdin {
            self.file(&origin, io::stdin())
        } else if path.is_dir() {
            self.folder(&origin, path)
        } else {
            fs::File::open(path).context("cannot open it").and_then(|file| self.file(&origin, file))
        };
        if let Err(error) = outcome {
            self.findings.add(Severity::Error, &origin, format_args!("{error:#}"));
        }
    }

    fn folder(&mut self, origin: &Origin, folder: &Path) -> Result<()> {
        let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let entries: BTreeSet<PathBuf> = entries.context("cannot list it")?;
        let (folders, files): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.is_dir());
        let is_manifest =
            |file: &&PathBuf| file.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known));
        let manifests: Vec<_> = files.into_iter().filter(is_manifest).collect();
        manifests.iter().for_each(|file| self.path(file));
        if self.recursive {
            folders.iter().for_each(|folder| self.path(folder));
            return Ok(());
        }
        ensure!(!manifests.is_empty(), "it holds no .yaml, .yml or .json file; pass -R to read the folders in it");
        if !folders.is_empty() {
            self.findings.add(Severity::Note, origin, "the folders in it are skipped; pass -R to read them");
        }
        Ok(())
    }

    fn file(&mut self, origin: &Origin, source: impl Read) -> Result<()> {
        let mut bytes = Vec::new();
        source.take((SIZE_LIMIT_MIB as u64) << 20 | 1).read_to_end(&mut bytes).context("cannot read it")?;
        ensure!(bytes.len() <= SIZE_LIMIT_MIB << 20, "it has more than {SIZE_LIMIT_MIB} MiB; split it");
        let text = decode(bytes)?;
        for (first_line, document) in json_documents(&text).unwrap_or_else(|| self.yaml_documents(origin, &text)) {
            match yaml::parse(document, first_line) {
                Ok((node, surprises)) => {
                    for (line, text) in surprises {
                        self.findings.add(Severity::Warning, &origin.at(line), text);
                    }
                    self.add(Origin { place: Some(node.place), ..origin.clone() }, node.value);
                }
                Err((line, text)) => self.findings.add(Severity::Error, &origin.at(line), text),
            }
        }
        Ok(())
    }

    /// Splits at each `---` line before parsing, as kubectl does, so that a broken document hides no other.
    fn yaml_documents<'a>(&mut self, origin: &Origin, text: &'a str) -> Vec<(usize, &'a str)> {
        let mut documents = Vec::new();
        let (mut first_line, mut start, mut offset) = (1, 0, 0);
        for (number, line) in (1..).zip(text.split_inclusive('\n')) {
            if let Some(rest) = line.strip_prefix("---") {
                if rest.trim_start().starts_with(|first| first != '#') {
                    let text =
                        "kubectl takes nothing but a comment after ---; put the rest on the next line, or remove it";
                    self.findings.add(Severity::Error, &origin.at(number), text);
                }
                documents.push((first_line, &text[start..offset]));
                (first_line, start) = (number + 1, offset + line.len());
            }
            offset += line.len();
        }
        documents.push((first_line, &text[start..]));
        documents
    }

    fn add(&mut self, origin: Origin, value: Value) {
        let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match value.get("items") {
            // kubectl takes whatever has items for a list.
            Some(Value::Array(_)) => self.add_items(&origin, value),
            Some(_) if is_list => self.findings.add(Severity::Error, &origin, "items: it must be a list, such as []"),
            _ if value.is_null() => {}
            _ => self.documents.push(Document { origin, value }),
        }
    }

    fn add_items(&mut self, origin: &Origin, mut list: Value) {
        let (api_version, kind) = (list["apiVersion"].take(), list["kind"].take());
        if !api_version.is_string() || !kind.is_string() {
            self.findings.add(Severity::Error, origin, "this list needs \"apiVersion: v1\" and \"kind: List\"");
        }
        let item_kind = kind.as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
        for (index, item) in list["items"].as_array_mut().into_iter().flatten().enumerate() {
            let (origin, mut value) = (origin.within(&format!("items[{index}]")), item.take());
            if value["items"].is_array() {
                self.findings.add(Severity::Error, &origin, "kubectl takes no list within a list; move its items out");
                continue;
            }
            // The items of a NodeGroupList need not say what they are.
            let is_untyped = value.is_object() && value["apiVersion"].is_null() && value["kind"].is_null();
            if let Some(kind) = item_kind.filter(|_| is_untyped) {
                (value["apiVersion"], value["kind"]) = (api_version.clone(), kind.into());
            }
            self.documents.push(Document { origin, value });
        }
    }
}

/// Reads UTF-8, and the UTF-16 that PowerShell writes.
fn decode(bytes: Vec<u8>) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>().ok();
        text.filter(|_| rest.is_empty()).context("it is broken UTF-16; save it as UTF-8")
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            anyhow!("line {} is not UTF-8; save the file as UTF-8", valid.split(|byte| *byte == b'\n').count())
        })?,
    };
    ensure!(!text.contains('\0'), "it is binary, or UTF-16 without a byte order mark; save it as UTF-8");
    ensure!(text.contains('\n') || !text.contains('\r'), "its lines end in CR alone; save it with LF or CRLF");
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// The values of a JSON stream with their first lines, or `None` if it is something else.
fn json_documents(text: &str) -> Option<Vec<(usize, &str)>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut documents, mut line, mut offset) = (Vec::new(), 1, 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        let source = text.get(offset..stream.byte_offset())?;
        let document = source.trim_start();
        line += source.matches('\n').count();
        documents.push((line - document.matches('\n').count(), document));
        offset = stream.byte_offset();
    }
    Some(documents)
}
