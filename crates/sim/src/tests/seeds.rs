//! Random stories, and proof that the checker can fail.

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::check::{Rule, Verdict};
use crate::{Sabotage, Sim, story};

const SEEDS: Range<u64> = 0..1000;
/// Each has broken a rule once. A new move changes what they play, so a fault of drover's also has a test in `rare.rs`.
const ONCE_FAILED: &[u64] = &[
    1271, 1681, 1794, 2750, 5762, 8863, 10181, 10797, 11303, 14225, 16887, 18769, 20372, 30075, 30694, 34879, 35556,
    37431, 54651, 55555, 73660, 75934, 79712, 80979, 82811, 87607, 91002, 103506, 105078, 106293, 111109, 111900,
    113801, 122208, 122868, 146771, 158169, 162889, 168957, 170158, 170182, 178020, 183645, 186309, 187010, 187836,
    192958, 195701, 197517, 201764, 207313, 207610, 208846, 209842, 211526, 212346, 218032, 224708, 224793, 233988,
    238874, 239384, 242948, 244296, 248467, 254277, 258117, 262060, 275019, 275382, 291796, 292528, 293919, 296750,
    301006, 303405, 304844, 317070, 330979, 333886, 336412, 338768, 339485, 339543, 340762, 341313, 341491, 344096,
    345175, 348862, 356461, 358082, 364401, 365504, 374166, 377932, 381790, 387324, 458800, 566859, 588610, 633313,
    639441, 658814, 671287, 893757, 956391,
];

/// `DROVER_SEED` holds one seed, or a range such as `0..5000`.
fn chosen_seeds() -> Range<u64> {
    let Ok(text) = std::env::var("DROVER_SEED") else { return SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("DROVER_SEED is a number, or a range such as 0..5000");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Plays the seed's story, once `prepare` has had its say.
fn play(seed: u64, prepare: impl FnOnce(&mut Sim)) -> (Verdict, Sim) {
    let is_in_cloud = seed % 4 == 3;
    let mut sim = if is_in_cloud { story::cloud::begin(seed) } else { story::begin(seed) };
    prepare(&mut sim);
    (if is_in_cloud { story::cloud::play(&mut sim) } else { story::play(&mut sim) }, sim)
}

#[test]
fn random_seeds_break_no_rule() {
    let seeds = chosen_seeds();
    let failure = |seed| {
        let played = catch_unwind(|| play(seed, |sim| sim.prints_steps = seeds.end - seeds.start == 1).0);
        let fault = played.map_or(Some("a panic".into()), |verdict| verdict.err().map(|it| it.to_string()));
        if seed % 10_000 == 0 {
            eprintln!("At seed {seed}");
        }
        fault.map(|fault| format!("DROVER_SEED={seed}: {fault}")).inspect(|failure| eprintln!("{failure}"))
    };
    let next = AtomicU64::new(seeds.start);
    let failures: Vec<String> = std::thread::scope(|scope| {
        let unplayed =
            || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|it| *it < seeds.end);
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let workers =
            Vec::from_iter((0..threads).map(|_| scope.spawn(move || Vec::from_iter(unplayed().filter_map(failure)))));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn seeds_that_once_failed_break_no_rule() {
    for seed in ONCE_FAILED {
        play(*seed, |_| {}).0.unwrap_or_else(|violation| panic!("DROVER_SEED={seed}: {violation}"));
    }
}

#[test]
fn a_story_replays_exactly() {
    let ending = |seed| {
        let (verdict, sim) = play(seed, |_| {});
        verdict.unwrap();
        let objects = drover_planner::object::Kind::all().flat_map(|kind| sim.cluster.store.of_kind(kind));
        (sim.actions, objects.cloned().collect::<Vec<_>>())
    };
    assert_eq!([1, 3].map(ending), [1, 3].map(ending));
}

fn is_caught(sabotage: Sabotage, rules: &[Rule]) -> bool {
    SEEDS.into_iter().any(|seed| {
        let (verdict, _) = play(seed, |sim| sim.faults.sabotage = Some(sabotage));
        verdict.is_err_and(|violation| rules.contains(&violation.rule))
    })
}

#[test]
fn a_store_that_ignores_versions_is_caught() {
    assert!(is_caught(Sabotage::IgnoreVersions, &[Rule::OneOwner, Rule::WithinCount, Rule::OthersChangesStay]));
}

#[test]
fn a_controller_that_ignores_guards_is_caught() {
    assert!(is_caught(Sabotage::IgnoreGuards, &[Rule::ThroughTheGate, Rule::DrainedFirst, Rule::OneOwner]));
}

#[test]
fn a_gate_without_a_budget_is_caught() {
    assert!(is_caught(Sabotage::GrantEverySlot, &[Rule::WithinBudget]));
}

#[test]
fn a_fence_without_a_power_off_is_caught() {
    assert!(is_caught(Sabotage::ReadEveryHostAsOff, &[Rule::FencedOnlyWhenOff]));
}

#[test]
fn a_doubled_a_leaked_and_a_wrongly_deleted_machine_are_caught() {
    assert!(is_caught(Sabotage::CreateEveryTime, &[Rule::OneMachineEach]));
    assert!(is_caught(Sabotage::OrderTwice, &[Rule::WithinSurge]));
    assert!(is_caught(Sabotage::ReadEveryMachineAsGone, &[Rule::LeaksNothing]));
    assert!(is_caught(Sabotage::DeleteAnyMachine, &[Rule::ThroughTheGate, Rule::StopsWhenTold]));
}
