//! Sprig's version constraints. They are not Cargo's: a bare version is exact, and either side may lack parts.

use std::cmp::Ordering;

use gotmpl::Value;

use super::Arity::Is;
use super::{Function, Outcome};
use crate::meter::ITEM_BYTES;

pub(super) const ALL: &[Function] = &[("semverCompare", Is(2), |it| {
    // Each bound is compared with the whole version.
    it.spend(it.text(0)?.len(), it.text(1)?.len() + ITEM_BYTES)?;
    satisfies(it.text(0)?, it.text(1)?).map(Value::Bool)
})];

const OPERATORS: [&str; 9] = [">=", "<=", "!=", ">", "<", "=", "~", "^", ""];

struct Version<'a> {
    /// As many as were given before any wildcard.
    numbers: Vec<u64>,
    prerelease: Option<&'a str>,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Outcome<Self> {
        let bare = text.trim_start_matches('v').split('+').next().unwrap_or_default();
        let (numbers, prerelease) = bare.split_once('-').map_or((bare, None), |(head, tail)| (head, Some(tail)));
        let given = numbers.split('.').take_while(|part| !["x", "X", "*"].contains(part));
        let numbers = given.map(|part| part.parse().ok()).collect::<Option<Vec<_>>>().filter(|it| it.len() <= 3);
        Ok(Self { numbers: numbers.ok_or_else(|| format!("{text:?} is not a version"))?, prerelease })
    }

    fn first(&self, count: usize) -> Vec<u64> {
        self.numbers.iter().copied().chain([0; 3]).take(count).collect()
    }

    /// A release comes after its prereleases, and numbers in those before words.
    fn order(&self) -> impl Ord {
        let parts =
            self.prerelease.into_iter().flat_map(|it| it.split('.')).map(|it| it.parse::<u64>().map_err(|_| it));
        (self.first(3), self.prerelease.is_none(), parts.collect::<Vec<_>>())
    }
}

fn satisfies(constraint: &str, version: &str) -> Outcome<bool> {
    let version = Version::parse(version)?;
    let mut any = false;
    for alternative in constraint.split("||") {
        let spelt_out = match alternative.split_once(" - ") {
            Some((lowest, highest)) => format!(">={lowest} <={highest}"),
            None => alternative.replace(',', " "),
        };
        let (mut rest, mut all, mut admits_prereleases) = (spelt_out.trim(), true, false);
        loop {
            let operator = OPERATORS.into_iter().find(|it| rest.starts_with(it)).unwrap_or_default();
            let after = rest[operator.len()..].trim_start();
            let (bound, next) = after.split_once(' ').unwrap_or((after, ""));
            let bound = Version::parse(bound)?;
            all &= holds(&version, operator, &bound);
            admits_prereleases |= bound.prerelease.is_some();
            rest = next.trim_start();
            if rest.is_empty() {
                break;
            }
        }
        any |= all && (admits_prereleases || version.prerelease.is_none());
    }
    Ok(any)
}

fn holds(version: &Version<'_>, operator: &str, bound: &Version<'_>) -> bool {
    let (given, exact) = (bound.numbers.len(), version.order().cmp(&bound.order()));
    let agrees_in = |count: usize| version.first(count.min(given)) == bound.first(count.min(given));
    // 1.33 stands for every 1.33.x.
    let loose = if given < 3 && exact.is_gt() && agrees_in(given) { Ordering::Equal } else { exact };
    match operator {
        ">=" => exact.is_ge(),
        "<" => exact.is_lt(),
        ">" => loose.is_gt(),
        "<=" => loose.is_le(),
        "!=" => loose.is_ne(),
        "~" => exact.is_ge() && agrees_in(2),
        "^" => exact.is_ge() && agrees_in(bound.numbers.iter().position(|it| *it > 0).map_or(3, |at| at + 1)),
        _ => loose.is_eq(),
    }
}
