//! Turns paths into objects, the way kubectl does.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::{Findings, Severity};

const SIZE_LIMIT_MIB: usize = 16;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Where a finding points: for an object, the line on which its document begins.
#[derive(Clone)]
pub struct Origin {
    pub file: String,
    pub line: Option<usize>,
    pub object: Option<String>,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(formatter, ":{line}"))
    }
}

impl Origin {
    fn at(&self, line: usize) -> Self {
        Self { line: Some(line), ..self.clone() }
    }
}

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
        let origin = Origin { file, line: None, object: None };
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
        if let Some(values) = json_values(&text) {
            values.into_iter().for_each(|(line, value)| self.add(origin.at(line), value));
            return Ok(());
        }
        for (first_line, yaml) in yaml_documents(&text) {
            match parse_yaml(yaml) {
                Ok(value) => self.add(origin.at(first_line + lines_before_content(yaml)), value),
                Err(error) => {
                    let line = error.location().map_or(0, |place| place.line().saturating_sub(1) as usize);
                    self.findings.add(
                        Severity::Error,
                        &origin.at(first_line + line),
                        describe(&error, yaml.lines().nth(line)),
                    );
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, origin: Origin, mut value: Value) {
        if value.is_null() {
            return;
        }
        // kubectl takes whatever has items for a list.
        match value.get_mut("items").and_then(Value::as_array_mut) {
            Some(items) => items.drain(..).for_each(|item| self.add(origin.clone(), item)),
            None => self.documents.push(Document { origin, value }),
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
fn json_values(text: &str) -> Option<Vec<(usize, Value)>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut values, mut line, mut offset) = (Vec::new(), 1, 0);
    while let Some(value) = stream.next() {
        let source = text.get(offset..stream.byte_offset())?;
        values.push((line + lines_before_content(source), value.ok()?));
        line += source.matches('\n').count();
        offset = stream.byte_offset();
    }
    Some(values)
}

/// Splits at each `---` line before parsing, as kubectl does, so that a broken document hides no other.
fn yaml_documents(text: &str) -> Vec<(usize, &str)> {
    let mut documents = Vec::new();
    let (mut first_line, mut start, mut offset) = (1, 0, 0);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if line.strip_prefix("---").is_some_and(is_blank) {
            documents.push((first_line, &text[start..offset]));
            (first_line, start) = (index + 2, offset + line.len());
        }
        offset += line.len();
    }
    documents.push((first_line, &text[start..]));
    documents
}

fn is_blank(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

fn lines_before_content(text: &str) -> usize {
    text.lines().take_while(|line| is_blank(line)).count()
}

/// kubectl reads YAML 1.1, in which `Off` is a boolean and `010` is eight.
fn parse_yaml(yaml: &str) -> Result<Value, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: SIZE_LIMIT_MIB << 17, max_events: SIZE_LIMIT_MIB << 18 },
    };
    serde_saphyr::from_str_with_options(yaml, options)
}

fn describe(error: &serde_saphyr::Error, line: Option<&str>) -> String {
    let message = error.without_snippet().to_string();
    // The parser counts lines from the start of the document, and puts pieces of the input after a colon or in backticks.
    let cause = message.split(" at line ").next().and_then(|cause| cause.split([':', '`']).next()).unwrap_or_default();
    let cure = if line.is_some_and(|line| line.contains('\u{a0}')) {
        "replace the no-break spaces on this line with plain ones"
    } else if cause.starts_with("duplicate") {
        "remove one, or put a --- line between two objects"
    } else {
        "indent with spaces, and put quotes around a value with special characters"
    };
    format!("this is not valid YAML or JSON ({}); {cure}", cause.trim())
}
