//! Lists, maps, and choosing between values.

use std::collections::BTreeSet;
use std::sync::Arc;

use gotmpl::Value;

use super::Arity::{AtLeast, Is};
use super::strings::strings;
use super::{Arguments, Function, Outcome};
use crate::meter::ITEM_BYTES;
use crate::value::{Map, list, map, text, to_json};

pub(super) const ALL: &[Function] = &[
    ("default", AtLeast(1), |it| Ok(it.0.get(1).filter(|given| given.is_truthy()).unwrap_or(&it.0[0]).clone())),
    ("empty", Is(1), |it| Ok(Value::Bool(!it.0[0].is_truthy()))),
    ("coalesce", AtLeast(0), |it| Ok(or_nil(it.0.iter().find(|given| given.is_truthy())))),
    ("ternary", Is(3), |it| match it.0[2] {
        Value::Bool(truth) => Ok(it.0[usize::from(!truth)].clone()),
        _ => Err(it.wrong(2, "true or false")),
    }),
    ("required", Is(2), |it| match &it.0[1] {
        missing if matches!(missing, Value::Nil) || missing.as_str() == Some("") => Err(it.text(0)?.into()),
        given => Ok(given.clone()),
    }),
    ("fail", Is(1), |it| Err(it.text(0)?.into())),
    ("kindOf", Is(1), |it| Ok(text(kind(&it.0[0])))),
    ("kindIs", Is(2), |it| Ok(Value::Bool(it.text(0)? == kind(&it.0[1])))),
    ("deepEqual", Is(2), |it| Ok(Value::Bool(it.0[0] == it.0[1]))),
    ("deepCopy", Is(1), |it| Ok(it.0[0].clone())),
    ("list", AtLeast(0), |it| Ok(list(it.0.to_vec()))),
    ("first", Is(1), |it| Ok(or_nil(it.list(0)?.first()))),
    ("last", Is(1), |it| Ok(or_nil(it.list(0)?.last()))),
    ("rest", Is(1), |it| Ok(list(it.list(0)?.iter().skip(1).cloned()))),
    ("initial", Is(1), |it| Ok(list(it.list(0)?.iter().rev().skip(1).rev().cloned()))),
    ("append", Is(2), |it| Ok(list([it.list(0)?, &it.0[1..]].concat()))),
    ("prepend", Is(2), |it| Ok(list([&it.0[1..], it.list(0)?].concat()))),
    ("concat", AtLeast(0), |it| Ok(list((0..it.0.len()).map(|at| it.list(at)).collect::<Outcome<Vec<_>>>()?.concat()))),
    ("reverse", Is(1), |it| Ok(list(it.list(0)?.iter().rev().cloned()))),
    ("uniq", Is(1), |it| {
        let mut seen = BTreeSet::new();
        Ok(list(it.list(0)?.iter().filter(|item| seen.insert(to_json(item).to_string())).cloned()))
    }),
    ("without", AtLeast(1), |it| {
        it.spend(it.list(0)?.len(), it.0.len() * ITEM_BYTES)?;
        Ok(list(it.list(0)?.iter().filter(|item| !it.0[1..].contains(item)).cloned()))
    }),
    ("compact", Is(1), |it| Ok(list(it.list(0)?.iter().filter(|item| item.is_truthy()).cloned()))),
    ("has", Is(2), |it| Ok(Value::Bool(!matches!(it.0[1], Value::Nil) && it.list(1)?.contains(&it.0[0])))),
    ("sortAlpha", Is(1), |it| {
        let mut words = strings(&it.0[0]);
        words.sort();
        Ok(list(words.into_iter().map(text)))
    }),
    ("dict", AtLeast(0), |it| {
        let entry = |pair: &[Value]| (pair[0].to_string().into(), pair.get(1).cloned().unwrap_or(text("")));
        Ok(map(it.0.chunks(2).map(entry).collect()))
    }),
    ("get", Is(2), |it| Ok(it.map(0)?.get(it.text(1)?).cloned().unwrap_or(text("")))),
    ("hasKey", Is(2), |it| Ok(Value::Bool(it.map(0)?.contains_key(it.text(1)?)))),
    ("keys", AtLeast(0), |it| Ok(list(maps(it, 0)?.into_iter().flat_map(Map::keys).cloned().map(text)))),
    ("values", Is(1), |it| Ok(list(it.map(0)?.values().cloned()))),
    ("pluck", AtLeast(1), |it| {
        let key = it.text(0)?;
        Ok(list(maps(it, 1)?.into_iter().filter_map(|entries| entries.get(key).cloned())))
    }),
    ("pick", AtLeast(1), |it| select(it, true)),
    ("omit", AtLeast(1), |it| select(it, false)),
    ("unset", Is(2), |it| select(it, false)),
    ("set", Is(3), |it| {
        Ok(map(it.map(0)?.clone().into_iter().chain([(it.text(1)?.into(), it.0[2].clone())]).collect()))
    }),
    ("merge", AtLeast(1), |it| Ok(map(maps(it, 0)?.into_iter().fold(Map::new(), |all, next| merge(all, next, false))))),
    ("mergeOverwrite", AtLeast(1), |it| {
        Ok(map(maps(it, 0)?.into_iter().fold(Map::new(), |all, next| merge(all, next, true))))
    }),
    ("dig", AtLeast(3), |it| {
        let last = it.0.len() - 1;
        let keys = (0..last - 1).map(|place| it.text(place)).collect::<Outcome<Vec<_>>>()?;
        Ok(keys.into_iter().try_fold(&it.0[last], Value::field).unwrap_or(&it.0[last - 1]).clone())
    }),
];

fn or_nil(value: Option<&Value>) -> Value {
    value.cloned().unwrap_or(Value::Nil)
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Nil => "invalid",
        Value::Bool(_) => "bool",
        Value::Int(_) | Value::Uint(_) => "int",
        Value::Float(_) => "float64",
        Value::String(_) => "string",
        Value::List(_) => "slice",
        Value::Map(_) => "map",
        Value::Function(_) => "func",
    }
}

fn maps(arguments: Arguments<'_>, from: usize) -> Outcome<Vec<&Map>> {
    (from..arguments.0.len()).map(|place| arguments.map(place)).collect()
}

fn select(arguments: Arguments<'_>, keep_named: bool) -> Outcome {
    let mut entries = arguments.map(0)?.clone();
    let named = BTreeSet::from_iter(arguments.0[1..].iter().filter_map(Value::as_str));
    entries.retain(|key, _| named.contains(&**key) == keep_named);
    Ok(map(entries))
}

/// Without `overwrite`, only what is missing or empty is filled in.
fn merge(mut all: Map, next: &Map, overwrite: bool) -> Map {
    for (key, new) in next {
        let merged = match (all.remove(key), new) {
            (Some(Value::Map(old)), Value::Map(new)) => map(merge(Arc::unwrap_or_clone(old), new, overwrite)),
            (Some(old), _) if old.is_truthy() && !overwrite => old,
            _ => new.clone(),
        };
        all.insert(key.clone(), merged);
    }
    all
}
