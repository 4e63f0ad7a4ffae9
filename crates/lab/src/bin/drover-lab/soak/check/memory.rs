//! The controller and the agent that no fault ends must last, and must not grow.

use super::{Case, Verdict};
use crate::soak::diary::Memory;

/// What each may gain whatever its size, in KiB. The controller keeps up to 200 Operations, and an arena for each thread.
const ALLOWANCES: [(&str, u64); 2] = [("controller", 4096), ("agent", 512)];
const ALLOWED_PERCENT: u64 = 25;

pub fn is_flat(case: &Case<'_>, verdict: &mut Verdict) {
    for (process, allowance) in ALLOWANCES {
        let samples = case.diary.memory.get(process).map_or(&[][..], Vec::as_slice);
        let Some((early, late)) = early_and_late(samples) else {
            verdict.require(false, || format!("the {process} was hardly measured"));
            continue;
        };
        let restart = samples.iter().find(|sample| sample.pid != samples[0].pid).map(|sample| sample.at);
        verdict.require(restart.is_none(), || format!("the {process} was started anew by {restart:?}"));
        let (early, late) = (early.anonymous_kib, late.anonymous_kib);
        let limit = early + allowance.max(early * ALLOWED_PERCENT / 100);
        verdict.require(late <= limit, || format!("the {process} grew from {early} to {late} KiB, past {limit}"));
    }
    for (owner, log) in &case.diary.ending.logs {
        let crash = log.lines().find(|line| line.contains("panicked at") || line.contains("InternalError"));
        verdict.require(crash.is_none(), || format!("{owner} logged: {}", crash.unwrap_or_default()));
    }
}

/// The peak of the first third, and the median of the last.
pub fn early_and_late(samples: &[Memory]) -> Option<(&Memory, &Memory)> {
    let third = samples.len() / 3;
    let mut last = Vec::from_iter(&samples[samples.len() - third..]);
    last.sort_by_key(|sample| sample.anonymous_kib);
    Some((samples[..third].iter().max_by_key(|sample| sample.anonymous_kib)?, last.get(third / 2)?))
}
