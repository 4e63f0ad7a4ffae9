//! Regular expressions. A search takes up to the pattern's size times the text's, and is paid for before it runs.

use gotmpl::Value;
use regex::{NoExpand, Regex, RegexBuilder};
use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};

use self::Wanted::{Every, First};
use super::Arity::Is;
use super::{Arguments, Function, Outcome, fits};
use crate::meter::TOO_MANY_ITEMS;
use crate::value::{list, text};

const LONGEST_PATTERN_BYTES: usize = 16 << 10;
const COMPILED_LIMIT_BYTES: usize = 256 << 10;
/// A pattern is compiled at each use.
const COMPILING_WORK: usize = 64 << 10;
const PATTERN_BYTE_WORK: usize = 64;

pub(super) const ALL: &[Function] = &[
    ("regexMatch", Is(2), |it| Ok(Value::Bool(pattern(it, First)?.is_match(it.text(1)?)))),
    ("regexFind", Is(2), |it| Ok(text(pattern(it, First)?.find(it.text(1)?).map_or("", |found| found.as_str())))),
    ("regexFindAll", Is(3), |it| {
        Ok(list(pattern(it, Every)?.find_iter(it.text(1)?).take(most(it)?).map(|found| text(found.as_str()))))
    }),
    ("regexSplit", Is(3), |it| Ok(list(pattern(it, Every)?.splitn(it.text(1)?, most(it)?).map(text)))),
    ("regexReplaceAll", Is(3), |it| Ok(text(replacing(it)?.replace_all(it.text(1)?, it.text(2)?)))),
    ("regexReplaceAllLiteral", Is(3), |it| Ok(text(replacing(it)?.replace_all(it.text(1)?, NoExpand(it.text(2)?))))),
];

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    First,
    Every,
}

/// The first argument, compiled, with the search in the second paid for.
fn pattern(arguments: Arguments<'_>, wanted: Wanted) -> Outcome<Regex> {
    let (source, whole) = (arguments.text(0)?, arguments.text(1)?);
    if source.len() > LONGEST_PATTERN_BYTES {
        return Err(format!("the pattern is longer than {LONGEST_PATTERN_BYTES} bytes; split it"));
    }
    arguments.spend(1 + folded_classes(source), COMPILING_WORK)?;
    arguments.spend(source.len(), PATTERN_BYTE_WORK)?;
    let source = with_ascii_classes(source);
    let built = RegexBuilder::new(&source).size_limit(COMPILED_LIMIT_BYTES).build();
    let pattern = built.map_err(|error| error.to_string().lines().last().unwrap_or_default().to_owned())?;

    let settings = DFA::config().skip_cache_capacity_check(true).unicode_word_boundary(true);
    let automaton = DFA::builder().configure(settings).build(&source).map_err(|error| error.to_string())?;
    let byte_work = automaton.get_nfa().states().len().div_ceil(2) * pattern.captures_len().div_ceil(8);
    arguments.spend(whole.len(), byte_work)?;
    // To know that a match has ended, a search may read far past it, and the next one reads all that again.
    let (mut cache, mut start) = (automaton.create_cache(), 0);
    while wanted == Every
        && let Some((end, read_to)) = search(&automaton, &mut cache, whole, start)
    {
        arguments.spend(read_to - end, byte_work)?;
        start = end.max(start + 1);
    }
    Ok(pattern)
}

/// Where the first match from `start` on ends, and how far the search for it has read. `None` if it is the last.
fn search(automaton: &DFA, cache: &mut Cache, whole: &str, start: usize) -> Option<(usize, usize)> {
    let (rest, worst_case) = (whole.as_bytes().get(start..)?, Some((start, whole.len())));
    let Ok(mut state) = automaton.start_state_forward(cache, &Input::new(whole).range(start..)) else {
        return worst_case;
    };
    let mut end = None;
    for (at, byte) in (start..).zip(rest) {
        state = match automaton.next_state(cache, state, *byte) {
            Ok(next) if next.is_dead() => return Some((end?, at)),
            Ok(next) if !next.is_quit() => next,
            _ => return worst_case,
        };
        end = state.is_match().then_some(at).or(end);
    }
    let ends_with_text = automaton.next_eoi_state(cache, state).is_ok_and(|last| last.is_match());
    Some((end.filter(|_| !ends_with_text)?, whole.len()))
}

/// Where case is ignored, compiling a class may go through all of Unicode.
fn folded_classes(pattern: &str) -> usize {
    let has_flag = |group: &str| group.chars().take_while(char::is_ascii_alphabetic).any(|flag| flag == 'i');
    let is_folded = pattern.split("(?").skip(1).any(has_flag);
    if is_folded { ["[", "\\p", "\\P"].iter().map(|opening| pattern.matches(opening).count()).sum() } else { 0 }
}

/// In Go they are, and that also keeps the compiled pattern small.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut rewritten, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some(class @ ('w' | 'd' | 's' | 'W' | 'D' | 'S')) => {
                let name = [('w', "word"), ('d', "digit")].into_iter().find(|it| it.0 == class.to_ascii_lowercase());
                let negation = if class.is_ascii_uppercase() { "^" } else { "" };
                rewritten += &format!("[[:{negation}{}:]]", name.map_or("space", |it| it.1));
            }
            Some(edge @ ('b' | 'B')) => rewritten += &format!("(?-u:\\{edge})"),
            escaped => rewritten.extend([character].into_iter().chain(escaped)),
        }
    }
    rewritten
}

fn replacing(arguments: Arguments<'_>) -> Outcome<Regex> {
    let (pattern, whole, replacement) = (pattern(arguments, Every)?, arguments.text(1)?, arguments.text(2)?);
    fits(pattern.find_iter(whole).count(), replacement.len())?;
    fits(replacement.matches('$').count() / 8, whole.len())?;
    Ok(pattern)
}

/// A negative limit is none.
fn most(arguments: Arguments<'_>) -> Outcome<usize> {
    Ok(arguments.integer(2)?.try_into().unwrap_or(usize::MAX).min(TOO_MANY_ITEMS))
}
