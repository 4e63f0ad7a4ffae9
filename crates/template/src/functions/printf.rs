//! The engine's own `printf`, once it is clear that widths and reused arguments do not make the result huge.

use gotmpl::{Template, Value};

use super::Arity::AtLeast;
use super::{Arguments, Function, Outcome, fits};
use crate::value::{map, text};

/// The engine cuts a width or a precision to this.
const WIDEST: usize = 65535;
/// The estimate takes the largest argument wherever it cannot tell which is meant.
const OVERESTIMATE: usize = 8;

pub(super) const ALL: &[Function] = &[("printf", AtLeast(1), printf)];

fn printf(arguments: Arguments<'_>) -> Outcome {
    let format = arguments.text(0)?;
    let bytes = estimate(format, &arguments.0[1..]);
    fits(bytes / OVERESTIMATE, 1)?;
    arguments.spend(bytes, 1)?;
    // At each `%[`, the engine looks for the closing bracket.
    let unclosed = format.rsplit(']').next().unwrap_or_default();
    arguments.spend(unclosed.split('%').skip(1).filter(|piece| spec(piece).contains('[')).count(), unclosed.len())?;

    // A template is the only way to the engine's function.
    let names = Vec::from_iter((0..arguments.0.len()).map(|place| format!("a{place}")));
    let source = format!("{{{{printf .{}}}}}", names.join(" ."));
    arguments.spend(source.len(), 8)?;
    let context = map(names.into_iter().map(Into::into).zip(arguments.0.iter().cloned()).collect());
    let printed = Template::new("printf").parse(&source).and_then(|template| template.execute_to_string(&context));
    printed.map(text).map_err(|error| error.to_string())
}

/// Of the bytes that padding and arguments add to `format`, before escapes.
fn estimate(format: &str, values: &[Value]) -> usize {
    let specs = || format.split('%').skip(1).map(spec);
    let sizes = values.iter().map(|value| value.to_string().len());
    let printed = match specs().any(|spec| spec.contains('[')) {
        true => sizes.max().unwrap_or(0).saturating_mul(specs().count()),
        false => sizes.sum(),
    };
    let widths = values.iter().filter_map(Value::as_int).map(|number| number.unsigned_abs().min(WIDEST as u64));
    let starred = widths.max().unwrap_or(0) as usize;
    let padding = |spec: &str| {
        let numbers = spec.split(|it: char| !it.is_ascii_digit()).filter(|digits| !digits.is_empty());
        numbers.map(|digits| digits.parse().unwrap_or(WIDEST).min(WIDEST)).sum::<usize>()
            + spec.matches('*').count() * starred
    };
    specs().map(padding).fold(printed, usize::saturating_add)
}

/// What stands between a `%` and its verb.
fn spec(piece: &str) -> &str {
    piece.split(|it: char| !it.is_ascii_digit() && !"-+ #.*[]".contains(it)).next().unwrap_or_default()
}
