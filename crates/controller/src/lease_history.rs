//! What the controller's Lease gives away about the cluster: an outage, or a restore of etcd.

use std::cmp::Ordering;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::Instant;

/// Longer than a hand-over takes, and shorter than it takes Kubernetes to give up on nodes that cannot reach it.
const OUTAGE: SignedDuration = SignedDuration::from_secs(40);

#[derive(Default)]
pub(crate) struct History {
    /// The Lease is written every few seconds and always read fresh, so this falls only if etcd is restored.
    version: u64,
    pub restores: u32,
    /// Until the Gate says so.
    pub has_gone_back: bool,
    /// When it was last found long unattended. Any write of it ends that sign, also one whose answer is lost, or whose
    /// term ends before it has taken the Gate; and an API server that has just come back is slow.
    neglected_at: Option<Instant>,
}

impl History {
    pub fn note(&mut self, lease: &Lease, own_identity: &str, clock: Timestamp, now: Instant) {
        let Some(spec) = &lease.spec else { return };
        if spec.renew_time.as_ref().is_some_and(|renewed| clock.duration_since(renewed.0) > OUTAGE) {
            self.neglected_at = Some(now);
        }
        // A version that is no number tells nothing.
        let Some(version) = lease.metadata.resource_version.as_ref().and_then(|it| it.parse().ok()) else { return };
        match std::mem::replace(&mut self.version, version).cmp(&version) {
            Ordering::Greater => (self.restores, self.has_gone_back) = (self.restores.wrapping_add(1), true),
            // Another leads the restored cluster. By the time that this one does, the news is old.
            Ordering::Less if spec.holder_identity.as_deref() != Some(own_identity) => self.has_gone_back = false,
            _ => {}
        }
    }

    pub fn was_just_neglected(&self, now: Instant) -> bool {
        self.neglected_at.is_some_and(|at| now - at < OUTAGE.unsigned_abs())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    fn clock(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn lease(version: &str, holder: &str, renewed: i64) -> Lease {
        let spec = json!({"holderIdentity": holder, "renewTime": clock(renewed)});
        serde_json::from_value(json!({"metadata": {"resourceVersion": version}, "spec": spec})).unwrap()
    }

    #[test]
    fn only_a_falling_version_is_a_restore_and_a_standby_leaves_it_to_the_leader() {
        let mut history = History::default();
        let mut note = |version: &str, holder: &str| {
            history.note(&lease(version, holder, 0), "me", clock(0), Instant::now());
            history.has_gone_back
        };
        assert!(!note("9", "me") && !note("10", "me") && !note("opaque", "me"));
        assert!(note("7", "other") && note("7", "other") && note("8", "me"));
        assert!(!note("9", "other"));
    }

    #[test]
    fn an_outage_is_remembered_for_a_while_past_the_write_that_hides_it() {
        let (mut history, start) = (History::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        history.note(&lease("1", "me", 0), "me", clock(40), start);
        assert!(!history.was_just_neglected(start));
        history.note(&lease("1", "me", 0), "me", clock(41), start);
        history.note(&lease("2", "me", 41), "me", clock(47), after(6));
        assert!(history.was_just_neglected(after(6)));
        assert!(!history.was_just_neglected(after(40)));
    }
}
