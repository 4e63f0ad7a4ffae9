//! Knows which line is running, and stops a template that works too long or builds too much.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use gotmpl::{FuncMap, Result, TemplateError, Value, ValueFunc};

use crate::{OUTPUT_LIMIT_BYTES, value};

/// Called before each action, with its line and its size. No template can spell these names.
pub const AT_LINE: &str = "at line";
/// Every value passes through it.
pub const WEIGH: &str = "weigh value";
/// Is given a value and its name before a field of it is read.
pub const REQUIRE: &str = "require value";

/// Some 100,000 actions, or 64 MiB of text passed around.
const MOST_WORK: usize = 64 << 20;
const ACTION_WORK: usize = 512;
pub const ITEM_BYTES: usize = 16;
/// A list with this many items is too large, so there is no use in finding more.
pub const TOO_MANY_ITEMS: usize = OUTPUT_LIMIT_BYTES / ITEM_BYTES;
pub const TOO_MUCH_WORK: &str = "the template does too much work; loop in the script instead";
const DEEPEST_VALUE: usize = 64;
const DEEPEST_INCLUDE: usize = 16;

#[derive(Default)]
pub struct Meter {
    line: AtomicUsize,
    work: AtomicUsize,
    depth: AtomicUsize,
}

impl Meter {
    pub fn functions(self: &Arc<Self>) -> FuncMap {
        let (for_lines, for_values) = (self.clone(), self.clone());
        let at_line: ValueFunc = Arc::new(move |arguments| {
            let number = |place: usize| arguments.get(place).and_then(Value::as_int).and_then(|it| it.try_into().ok());
            for_lines.line.store(number(0).unwrap_or(1), Relaxed);
            for_lines.spend(ACTION_WORK + number(1).unwrap_or(0)).map(|()| value::text(""))
        });
        let weigh: ValueFunc = Arc::new(move |arguments| {
            let value = arguments.first().cloned().unwrap_or(Value::Nil);
            let mut bytes = 0;
            add_size(&value, 0, &mut bytes)?;
            for_values.spend(bytes).map(|()| value)
        });
        let require: ValueFunc = Arc::new(|arguments| match arguments {
            [Value::Nil, name] => Err(TemplateError::Exec(format!(
                "{name} does not exist, so it has no fields; test it with `with` first"
            ))),
            _ => Ok(arguments.first().cloned().unwrap_or(Value::Nil)),
        });
        [(AT_LINE.into(), at_line), (WEIGH.into(), weigh), (REQUIRE.into(), require)].into()
    }

    pub fn line(&self) -> usize {
        self.line.load(Relaxed).max(1)
    }

    pub fn nested<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.depth.fetch_add(1, Relaxed) >= DEEPEST_INCLUDE {
            return Err(TemplateError::Exec(format!("include and tpl nest deeper than {DEEPEST_INCLUDE}")));
        }
        let outcome = work();
        self.depth.fetch_sub(1, Relaxed);
        outcome
    }

    /// For work on another source, whose lines mean nothing to the reader.
    pub fn keeping_line<T>(&self, work: impl FnOnce() -> T) -> T {
        let line = self.line();
        let outcome = work();
        self.line.store(line, Relaxed);
        outcome
    }

    pub fn spend(&self, work: usize) -> Result<()> {
        let work = work.min(MOST_WORK + 1);
        if self.work.fetch_add(work, Relaxed) + work > MOST_WORK {
            return Err(TemplateError::Exec(TOO_MUCH_WORK.into()));
        }
        Ok(())
    }

    /// Before `source` is parsed, which takes far longer than passing it around.
    pub fn spend_on_parsing(&self, source: &str) -> Result<()> {
        self.spend(8 * ACTION_WORK + ITEM_BYTES * source.len())
    }
}

fn add_size(value: &Value, depth: usize, bytes: &mut usize) -> Result<()> {
    if depth > DEEPEST_VALUE {
        return Err(TemplateError::Exec(format!("a value nests deeper than {DEEPEST_VALUE}")));
    }
    *bytes += value.as_str().map_or(0, str::len).max(ITEM_BYTES);
    if *bytes > OUTPUT_LIMIT_BYTES {
        return Err(too_large());
    }
    match value {
        Value::List(items) => items.iter().try_for_each(|item| add_size(item, depth + 1, bytes)),
        Value::Map(entries) => entries.iter().try_for_each(|(key, item)| {
            *bytes += key.len();
            add_size(item, depth + 1, bytes)
        }),
        _ => Ok(()),
    }
}

pub fn too_large() -> TemplateError {
    TemplateError::Exec(format!(
        "the result is larger than {OUTPUT_LIMIT_BYTES} bytes; have the script fetch large data"
    ))
}
