//! `./dev bench`. Each part has a lab of its own.

pub mod drains;
mod failures;
mod fleet;
mod growth;
mod hosts;
mod joins;
mod placement;
mod rollout;
pub mod scale;
mod stand_ins;
mod turns;
mod usage;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use drover_lab::Mode;

#[derive(Clone, Copy, ValueEnum)]
pub enum Part {
    Hosts,
    Drains,
    Turns,
    Failures,
    Growth,
    Placement,
    Rollout,
    Joins,
    Scale,
}

pub fn run(parts: &[Part], repetitions: u8) -> Result<()> {
    ensure!(Mode::available() == Mode::Isolated, "the benchmarks use real hosts: run them as root");
    (if parts.is_empty() { Part::value_variants() } else { parts }).iter().try_for_each(|part| match part {
        Part::Hosts => hosts::run(repetitions),
        Part::Drains => drains::run(repetitions),
        Part::Failures => failures::run(repetitions),
        Part::Growth => growth::run(repetitions),
        Part::Placement => placement::run(repetitions),
        Part::Rollout => rollout::run(),
        Part::Joins => joins::run(repetitions),
        Part::Scale => scale::run(repetitions),
        Part::Turns => turns::run(repetitions),
    })
}

/// The median, and its text with the range.
fn summarise(mut seconds: Vec<f64>) -> (f64, String) {
    seconds.sort_by(f64::total_cmp);
    let last = seconds.len() - 1;
    let median = f64::midpoint(seconds[last / 2], seconds[last.div_ceil(2)]);
    (median, format!("{median:.2} ({:.2} to {:.2})", seconds[0], seconds[last]))
}

fn verdict(measured: f64, target: f64) -> String {
    format!("(target: at most {target}, {})", if measured <= target { "met" } else { "MISSED" })
}
