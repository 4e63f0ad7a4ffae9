//! Four lanes of faults and changes. Each goes through its kinds in a seeded order, beside the others.

mod changes;
mod cloud;
mod control;
mod hosts;

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::FULL_MINUTES;
use super::diary::{Effect, Fault, Kind};
use super::dice::Dice;
use super::stage::Stage;

pub use control::LONG_OUTAGE_SECONDS;

pub const LANES: [Lane; 4] = [control::LANE, hosts::LANE, cloud::LANE, changes::LANE];
/// How much longer a full run goes on trying the kinds that have had no effect yet.
const OVERTIME: Duration = Duration::from_mins(10);

/// Each ends its own fault before it returns.
type Inflict = fn(&Stage<'_>, &mut Dice) -> Result<Effect>;

pub struct Lane {
    pub kinds: &'static [(Kind, Inflict)],
    /// Between two faults of a full run. A shorter run pauses less.
    pause_seconds: RangeInclusive<u64>,
}

impl Lane {
    pub fn run(&self, stage: &Stage<'_>, mut dice: Dice, minutes: u16) -> Result<()> {
        let (began, length) = (Instant::now(), Duration::from_mins(minutes.into()));
        let pace = f64::from(minutes.min(FULL_MINUTES)) / f64::from(FULL_MINUTES);
        let mut deck = VecDeque::new();
        loop {
            if deck.is_empty() {
                deck.extend(dice.shuffled(self.kinds.to_vec()));
            }
            sleep(dice.seconds(self.pause_seconds.clone()).mul_f64(pace).min(length.saturating_sub(began.elapsed())));
            if began.elapsed() >= length {
                let is_overtime = minutes >= FULL_MINUTES && began.elapsed() < length + OVERTIME;
                deck.retain(|(kind, _)| is_overtime && !stage.diary().has_proven(*kind));
            }
            let Some((kind, inflict)) = deck.pop_front() else { return Ok(()) };
            let from = Timestamp::now();
            let effect = inflict(stage, &mut dice.fork()).with_context(|| format!("cannot bring about {kind:?}"))?;
            let proof = effect.proof.as_deref().unwrap_or("no effect was seen");
            eprintln!("{} to {}  {kind:?}: {proof}", from.strftime("%T"), Timestamp::now().strftime("%T"));
            stage.diary().faults.push(Fault { kind, from, to: Timestamp::now(), effect });
            if !stage.diary().has_proven(kind) {
                deck.push_back((kind, inflict));
            }
        }
    }
}

/// The first thing that `look` finds within this many seconds.
fn await_proof(seconds: u64, mut look: impl FnMut() -> Result<Option<String>>) -> Result<Option<String>> {
    let began = Instant::now();
    loop {
        sleep(Duration::from_secs(4));
        let proof = look()?;
        if proof.is_some() || began.elapsed().as_secs() >= seconds {
            return Ok(proof);
        }
    }
}
