//! Waiting between the tries of something that the controller cannot do without.

use std::time::Duration;

use drover_api::status::Reason;
use tokio::time::{Instant, sleep};
use tracing::warn;

const FIRST_DELAY: Duration = Duration::from_millis(100);
/// Also how long the controller may lag behind an API server that has come back.
const LONGEST_DELAY: Duration = Duration::from_secs(3);
/// A failure after this much quiet begins a new series, and a lasting one is logged this often.
const QUIET_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Backoff {
    last: Option<(Instant, Duration)>,
    log: FailureLog,
}

impl Backoff {
    pub(crate) async fn wait_after(&mut self, failure: &Reason) {
        self.log.note(failure);
        self.wait().await;
    }

    pub(crate) async fn wait(&mut self) {
        sleep(self.next_delay(Instant::now())).await;
    }

    fn next_delay(&mut self, now: Instant) -> Duration {
        let delay = match self.last {
            Some((failed_at, delay)) if now - failed_at < QUIET_PERIOD => (delay * 2).min(LONGEST_DELAY),
            _ => FIRST_DELAY,
        };
        self.last = Some((now, delay));
        delay
    }
}

/// Logs a failure when it is new, and then only now and again.
#[derive(Default)]
pub(crate) struct FailureLog(Option<(Instant, Reason)>);

impl FailureLog {
    pub(crate) fn note(&mut self, failure: &Reason) {
        if !self.0.as_ref().is_some_and(|(at, logged)| logged == failure && at.elapsed() < QUIET_PERIOD) {
            warn!("{}", failure.message);
            self.0 = Some((Instant::now(), failure.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_limit_and_start_over_after_quiet() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        let delays: Vec<_> = (0..7).map(|_| backoff.next_delay(now).as_millis()).collect();
        assert_eq!(delays, [100, 200, 400, 800, 1600, 3000, 3000]);
        assert_eq!(backoff.next_delay(now + QUIET_PERIOD), FIRST_DELAY);
    }
}
