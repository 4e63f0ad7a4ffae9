//! Whether the API server may have come back with a restored etcd.
//!
//! Watches return one by one, so for a moment the snapshot can hold some kinds from before a restore and others from
//! after it. Only the Lease can tell. So from a break until the Lease has been renewed, a term starts no attempt.

use tokio::sync::watch;

/// Shared by one term's watches, which raise it, its attempts, which wait for it, and the election, which settles it.
#[derive(Clone, Default)]
pub(crate) struct Doubt(watch::Sender<Breaks>);

#[derive(Clone, Copy, Default)]
struct Breaks {
    raised: u64,
    settled: u64,
}

impl Doubt {
    pub(crate) fn raise(&self) {
        self.0.send_modify(|breaks| breaks.raised += 1);
    }

    pub(crate) async fn until_raised(&self) {
        self.until(|breaks| breaks.settled < breaks.raised).await;
    }

    /// Later breaks do not prolong the wait, so that one watch that keeps failing stops no work.
    pub(crate) async fn until_settled(&self) {
        let raised = self.0.borrow().raised;
        self.until(|breaks| breaks.settled >= raised).await;
    }

    /// Call the result once the Lease has shown no restore. It covers only the breaks from before this call.
    pub(crate) fn begin_check(&self) -> impl FnOnce() + '_ {
        let raised = self.0.borrow().raised;
        move || self.0.send_modify(|breaks| breaks.settled = raised)
    }

    async fn until(&self, holds: impl FnMut(&Breaks) -> bool) {
        // It fails only without a sender, and this is one.
        let _ = self.0.subscribe().wait_for(holds).await;
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_check_settles_only_the_breaks_before_it() {
        let doubt = Doubt::default();
        assert!(doubt.until_settled().now_or_never().is_some() && doubt.until_raised().now_or_never().is_none());
        doubt.raise();
        let mut early = pin!(doubt.until_settled());
        assert!(early.as_mut().now_or_never().is_none());

        let settle = doubt.begin_check();
        doubt.raise();
        settle();
        assert!(early.now_or_never().is_some());
        assert!(doubt.until_settled().now_or_never().is_none() && doubt.until_raised().now_or_never().is_some());
        doubt.begin_check()();
        assert!(doubt.until_settled().now_or_never().is_some());
    }
}
