//! The functions beyond Go's own, in tables by subject. The lab compares each with Helm's.

mod collections;
mod formats;
mod numbers;
mod patterns;
mod printf;
mod strings;
mod versions;
mod yaml;

use std::sync::Arc;

use gotmpl::{FuncMap, TemplateError, Value, ValueFunc};

use crate::OUTPUT_LIMIT_BYTES;
use crate::meter::{Meter, TOO_MUCH_WORK};
use crate::value::Map;

type Outcome<T = Value> = Result<T, String>;
/// A name, how many arguments it takes, and what it does.
type Function = (&'static str, Arity, fn(Arguments<'_>) -> Outcome);

#[derive(Clone, Copy)]
enum Arity {
    Is(usize),
    AtLeast(usize),
}

const OF_GO: [&str; 18] = [
    "and", "call", "eq", "ge", "gt", "html", "index", "js", "le", "len", "lt", "ne", "not", "or", "print", "println",
    "slice", "urlquery",
];
const OF_THE_ENGINE: [&str; 2] = ["include", "tpl"];

fn tables() -> impl Iterator<Item = &'static Function> {
    [strings::ALL, patterns::ALL, printf::ALL, collections::ALL, numbers::ALL, formats::ALL, versions::ALL]
        .into_iter()
        .flatten()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    OF_GO.into_iter().chain(OF_THE_ENGINE).chain(tables().map(|(name, ..)| *name))
}

pub fn all(meter: &Arc<Meter>) -> FuncMap {
    let entry = |&(name, arity, function): &Function| {
        let meter = meter.clone();
        let call: ValueFunc = Arc::new(move |arguments| {
            let outcome = match (arity, arguments.len()) {
                (Arity::Is(wanted), given) if given != wanted => {
                    Err(format!("it takes {wanted} arguments, not {given}"))
                }
                (Arity::AtLeast(wanted), given) if given < wanted => {
                    Err(format!("it takes at least {wanted} arguments"))
                }
                _ => function(Arguments(arguments, &meter)),
            };
            outcome.map_err(|fault| TemplateError::Exec(format!("{name}: {fault}")))
        });
        (name.to_owned(), call)
    };
    tables().map(entry).collect()
}

/// At least as many as the function's [`Arity`] says.
#[derive(Clone, Copy)]
struct Arguments<'a>(&'a [Value], &'a Meter);

impl<'a> Arguments<'a> {
    fn text(self, place: usize) -> Outcome<&'a str> {
        self.0[place].as_str().ok_or_else(|| self.wrong(place, "a string"))
    }

    fn integer(self, place: usize) -> Outcome<i64> {
        if let Value::Int(number) = self.0[place] { Ok(number) } else { Err(self.wrong(place, "an integer")) }
    }

    fn count(self, place: usize) -> Outcome<usize> {
        self.integer(place)?.try_into().map_err(|_| format!("argument {} is negative", place + 1))
    }

    fn list(self, place: usize) -> Outcome<&'a [Value]> {
        if let Value::List(items) = &self.0[place] { Ok(items) } else { Err(self.wrong(place, "a list")) }
    }

    /// A missing map is an empty one, as in Go.
    fn map(self, place: usize) -> Outcome<&'a Map> {
        static EMPTY: Map = Map::new();
        match &self.0[place] {
            Value::Map(entries) => Ok(entries),
            Value::Nil => Ok(&EMPTY),
            _ => Err(self.wrong(place, "a map")),
        }
    }

    /// Asked before work that can be more than reading the arguments once.
    fn spend(self, count: usize, work_each: usize) -> Outcome<()> {
        self.1.spend(count.saturating_mul(work_each)).map_err(|_| TOO_MUCH_WORK.into())
    }

    fn wrong(self, place: usize, wanted: &str) -> String {
        format!("argument {} must be {wanted}, and is {}", place + 1, self.0[place].type_name())
    }
}

/// Asked before a result is built whose size is a product.
fn fits(count: usize, bytes_each: usize) -> Outcome<()> {
    if count.saturating_mul(bytes_each) > OUTPUT_LIMIT_BYTES {
        return Err(format!("the result is larger than {OUTPUT_LIMIT_BYTES} bytes"));
    }
    Ok(())
}
