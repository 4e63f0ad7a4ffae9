//! Waits that grow, and that differ between hosts so that a fleet does not retry in step.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    pub fn next_wait(&mut self) -> Duration {
        let wait = self.next;
        self.next = (wait * 2).min(self.longest);
        jitter(wait)
    }
}

/// Between three quarters of `wait` and all of it.
pub fn jitter(wait: Duration) -> Duration {
    let thousandths = 750 + RandomState::new().hash_one(()) % 251;
    wait.mul_f64(thousandths as f64 / 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_limit() {
        let mut backoff = Backoff::new(Duration::from_secs(4), Duration::from_secs(20));
        for most in [4, 8, 16, 20, 20].map(Duration::from_secs) {
            assert!((most * 3 / 4..=most).contains(&backoff.next_wait()));
        }
    }
}
