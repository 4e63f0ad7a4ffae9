//! Go templates with the Sprig and Helm functions that node scripts use. No I/O.
//!
//! The output depends on the source and the context alone, since it goes into a revision. The work is bounded, since
//! it is done inside the controller.

mod functions;
mod meter;
mod prepare;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};
use std::thread;

use gotmpl::{Template, TemplateError, Value};

use crate::meter::Meter;

/// Of the output, and of any value on the way to it.
pub const OUTPUT_LIMIT_BYTES: usize = 1 << 20;
/// Room for the deepest nesting that the engine and the [`Meter`] allow. Only what is used is backed by memory.
const STACK_BYTES: usize = 256 << 20;
/// No template can name it, since a name in quotes cannot be empty here.
const MAIN: &str = "";

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for Error {}

/// Finds the errors that need no context: bad syntax and unknown functions, also in branches that would not be taken.
pub fn check(source: &str) -> Result<(), Error> {
    on_large_stack(|| prepare::parse(source).map(drop))
}

/// As in Helm, a missing value prints as nothing.
pub fn render(source: &str, context: &serde_json::Value) -> Result<String, Error> {
    if !source.contains("{{") {
        return Ok(source.into());
    }
    on_large_stack(|| execute(source, &value::from_json(context), &Arc::default()))
}

fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    let broke = || Error { line: 1, message: "the template engine broke off; report this with the template".into() };
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        worker.map_err(|_| broke())?.join().map_err(|_| broke())?
    })
}

fn execute(source: &str, context: &Value, meter: &Arc<Meter>) -> Result<String, Error> {
    let itself: Arc<OnceLock<Weak<Template>>> = Arc::default();
    let (for_include, for_tpl, included) = (meter.clone(), meter.clone(), itself.clone());
    let mut template = Template::new("script")
        .funcs(functions::all(meter))
        .funcs(meter.functions())
        .func("include", move |arguments| {
            let ([name, context], Some(template)) = (arguments, included.get().and_then(Weak::upgrade)) else {
                return Err(TemplateError::Exec("include takes a template's name and a context".into()));
            };
            for_include.nested(|| print(&template, &name.to_string(), context)).map(value::text)
        })
        .func("tpl", move |arguments| {
            let [source, context] = arguments else {
                return Err(TemplateError::Exec("tpl takes a template and a context".into()));
            };
            let source = source.to_string();
            for_tpl.spend_on_parsing(&source)?;
            let inner = || execute(&source, context, &for_tpl).map_err(|it| TemplateError::Exec(it.message));
            for_tpl.keeping_line(|| for_tpl.nested(inner)).map(value::text)
        });
    for (name, body) in prepare::parse(source)? {
        template = template.add_parse_tree(&name, body);
    }
    let template = Arc::new(template);
    itself.get_or_init(|| Arc::downgrade(&template));
    print(&template, MAIN, context).map_err(|error| {
        let message = if let TemplateError::Exec(message) = error { message } else { error.to_string() };
        Error { line: meter.line(), message }
    })
}

fn print(template: &Template, name: &str, context: &Value) -> gotmpl::Result<String> {
    let mut output = Bounded(String::new());
    match template.execute_template_fmt(&mut output, name, context) {
        Err(TemplateError::Write) => Err(meter::too_large()),
        outcome => outcome.map(|()| output.0.replace("<no value>", "")),
    }
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > OUTPUT_LIMIT_BYTES {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}
