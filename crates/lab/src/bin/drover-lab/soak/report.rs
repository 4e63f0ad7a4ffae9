//! What a run had, and what the checker made of it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::audit::text;
use super::check::{Case, Verdict, early_and_late};
use super::diary::{Kind, Memory};
use super::faults::LANES;

const SHOWN_VIOLATIONS: usize = 8;
/// A full run must see each of these succeed, by its type or its cause.
const WORK: [&str; 4] = ["Update", "Repair", "Chaos", "Retire"];

pub fn print(case: &Case<'_>, verdicts: &[(&str, Verdict)]) {
    let diary = case.diary;
    println!("\nSeed {}, {} minutes of faults, {} audited requests", diary.seed, diary.minutes, case.requests.len());
    println!("\n{:<20} {:>5} {:>6}  Last proof", "Fault or change", "Tried", "Proven");
    for kind in kinds() {
        let faults = Vec::from_iter(diary.faults.iter().filter(|fault| fault.kind == kind));
        let proofs = Vec::from_iter(faults.iter().filter_map(|fault| fault.effect.proof.as_deref()));
        println!(
            "{:<20} {:>5} {:>6}  {}",
            format!("{kind:?}"),
            faults.len(),
            proofs.len(),
            proofs.last().unwrap_or(&"")
        );
    }
    let mut outcomes = BTreeMap::<_, Vec<_>>::new();
    for operation in operations(case) {
        let work = format!("{} ({})", text(&operation["spec"]["type"]), text(&operation["spec"]["cause"]));
        outcomes.entry(work).or_default().push(operation["status"]["phase"].as_str().unwrap_or("Waiting"));
    }
    println!("\nOperations");
    outcomes.into_iter().for_each(|(work, phases)| println!("{work:<28} {}", tally(phases)));
    println!("\nBy hand: {}", tally(diary.interventions.iter().map(String::as_str)));
    print_memory(case);
    println!("\n{:<58} {:>6}  Verdict", "Rule", "Checks");
    for (rule, Verdict { checks, violations }) in verdicts {
        let verdict = match (checks, violations.len()) {
            (0, _) => "untested".into(),
            (_, 0) => "holds".into(),
            (_, count) => format!("BROKEN {count} times"),
        };
        println!("{rule:<58} {checks:>6}  {verdict}");
        violations.iter().take(SHOWN_VIOLATIONS).for_each(|violation| println!("    {violation:.400}"));
    }
    let gaps = gaps(case, verdicts);
    if !gaps.is_empty() {
        println!("\nThe run had no {}.", gaps.join(", "));
    }
}

/// What a full run must have, and this one lacks.
pub fn gaps(case: &Case<'_>, verdicts: &[(&str, Verdict)]) -> Vec<String> {
    let has_succeeded = |work: &str| {
        let is_it = |it: &Value| it["spec"]["type"] == work || it["spec"]["cause"] == work;
        operations(case).any(|it| is_it(it) && it["status"]["phase"] == "Succeeded")
    };
    let faults = kinds().filter(|kind| !case.diary.has_proven(*kind)).map(|kind| format!("{kind:?}"));
    let work = WORK.into_iter().filter(|work| !has_succeeded(work)).map(|work| format!("{work} that succeeded"));
    let rules = verdicts.iter().filter(|(_, verdict)| verdict.checks == 0).map(|(rule, _)| format!("test of {rule:?}"));
    faults.chain(work).chain(rules).collect()
}

fn print_memory(case: &Case<'_>) {
    let show =
        |it: &Memory| format!("{:.1} ({:.1})", it.resident_kib as f64 / 1024.0, it.anonymous_kib as f64 / 1024.0);
    println!("\nResident MiB (anonymous)");
    for (process, samples) in &case.diary.memory {
        let Some((early, late)) = early_and_late(samples) else { continue };
        println!("{process:<28} early {}, late {}", show(early), show(late));
    }
    let agents = case.diary.ending.hosts.iter().filter_map(|host| host.agent.as_ref());
    println!("{:<28} {}", "all agents, at the end", Vec::from_iter(agents.map(show)).join(", "));
}

fn kinds() -> impl Iterator<Item = Kind> {
    LANES.into_iter().flat_map(|lane| lane.kinds).map(|(kind, _)| *kind)
}

fn operations<'a>(case: &'a Case<'_>) -> impl Iterator<Item = &'a Value> {
    case.history.lives("operations").map(|life| life.last())
}

fn tally<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    words.into_iter().for_each(|word| *counts.entry(word).or_default() += 1);
    let counts = Vec::from_iter(counts.into_iter().map(|(word, count)| format!("{count} × {word}")));
    if counts.is_empty() { "nothing".into() } else { counts.join("; ") }
}
