//! How an agent tells that its Host has gone back in time, and what it obeys from then on.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Ahead;
use crate::hash::short_id;
use crate::host::{Host, HostSpec, HostStatus};
use crate::status::Time;

/// How far an agent has followed its Host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bookmark {
    uid: Option<String>,
    created: Option<Time>,
    generation: i64,
    /// The `observedGeneration` that the API server has confirmed. The controller may write a restored spec past
    /// `generation` before the agent looks, but it never writes the status.
    reported: i64,
    grants: Option<Vec<String>>,
    standoff: Option<Standoff>,
}

/// Lasts from a restore until the spec accepts the report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Standoff {
    id: String,
    /// The restored spec's grants, as last seen. What leaves them is revoked.
    offered: Vec<String>,
}

impl Bookmark {
    /// Whether following `host` would report a restore. A copy that is merely stale looks the same, so read it again.
    pub fn doubts(&self, host: &Host) -> bool {
        let is_older = if host.metadata.uid == self.uid {
            // An agent that does not know the field leaves it out.
            let is_lost = |status: &HostStatus| (1..self.reported).contains(&status.observed_generation);
            generation(host) < self.generation || host.status.as_ref().is_some_and(is_lost)
        } else {
            host.metadata.creation_timestamp < self.created
        };
        is_older && self.standoff.is_none()
    }

    /// Returns the part of the spec that may be acted on.
    pub fn follow(&mut self, host: &Host, now: Timestamp) -> HostSpec {
        let spec = &host.spec;
        if self.doubts(host) {
            let id = short_id(&[&spec.identity.join_id, &now.to_string()]);
            self.standoff = Some(Standoff { id, offered: Vec::new() });
        }
        let is_resumed = self.standoff.take_if(|it| spec.resumed.as_deref() == Some(&it.id)).is_some();
        let Some(standoff) = &mut self.standoff else {
            if is_resumed || host.metadata.uid != self.uid {
                (self.uid, self.created) = (host.metadata.uid.clone(), host.metadata.creation_timestamp.clone());
                self.reported = 0;
            }
            self.generation = generation(host);
            self.grants = spec.grants.as_deref().cloned().or(self.grants.take());
            return spec.clone();
        };
        if let Some((offered, kept)) = spec.grants.as_ref().zip(self.grants.as_mut()) {
            kept.retain(|grant| offered.contains(grant) || !standoff.offered.contains(grant));
            standoff.offered.clone_from(offered);
        }
        HostSpec {
            grants: self.grants.clone().map(Into::into),
            restart_after_seconds: spec.restart_after_seconds,
            ..HostSpec::new(&spec.group, spec.identity.clone())
        }
    }

    pub fn is_ahead(&self) -> bool {
        self.standoff.is_some()
    }

    /// Completes the status for `host`. The generation only goes along with other news, so it costs no write.
    pub fn describe(&self, host: &Host, status: HostStatus) -> HostStatus {
        let kept = self.grants.as_deref().unwrap_or_default();
        let ahead = self.standoff.as_ref().map(|Standoff { id, offered }| {
            let refused = offered.iter().filter(|grant| !kept.contains(grant)).take(Ahead::MOST_REFUSED);
            let keeps_more = kept.iter().any(|grant| !offered.contains(grant));
            Box::new(Ahead { id: id.clone(), refused: refused.cloned().collect(), keeps_more })
        });
        let observed_generation = host.status.as_ref().map_or(0, |stored| stored.observed_generation);
        let mut status = HostStatus { ahead, observed_generation, ..status };
        if !self.is_ahead() && host.status.as_ref() != Some(&status) {
            status.observed_generation = generation(host);
        }
        status
    }

    /// For a status that the API server is known to have.
    pub fn note_reported(&mut self, status: &HostStatus) {
        if !self.is_ahead() {
            self.reported = status.observed_generation;
        }
    }
}

fn generation(host: &Host) -> i64 {
    host.metadata.generation.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    /// Its agent has reported on this generation. Each letter is a grant.
    fn host(generation: i64, grants: &str) -> Host {
        let metadata = json!({"uid": "u", "creationTimestamp": "2030-01-02T00:00:00Z", "generation": generation});
        let spec = json!({
            "group": "g", "identity": {"joinID": "j", "machineID": "m", "addresses": []},
            "grants": Vec::from_iter(grants.chars()), "clean": {"operation": "o"},
        });
        let status = json!({"observedGeneration": generation});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    fn after(host: &Host) -> Bookmark {
        let mut bookmark = Bookmark::default();
        assert_eq!(bookmark.follow(host, NOW), host.spec);
        bookmark.note_reported(host.status.as_ref().unwrap());
        bookmark
    }

    #[test]
    fn an_older_spec_status_or_object_is_doubted_and_a_host_made_anew_is_not() {
        let doubts = |change: &dyn Fn(&mut Host)| {
            let mut seen = host(5, "");
            change(&mut seen);
            after(&host(5, "")).doubts(&seen)
        };
        let made_on = |host: &mut Host, day: &str| {
            (host.metadata.uid, host.metadata.generation) = (Some("other".into()), Some(1));
            host.metadata.creation_timestamp = Some(Time(format!("2030-01-{day}T00:00:00Z").parse().unwrap()));
        };
        assert!(doubts(&|it| it.metadata.generation = Some(4)));
        assert!(doubts(&|it| (it.metadata.generation, it.status) = (Some(9), host(4, "").status)));
        assert!(doubts(&|it| made_on(it, "01")));
        assert!(!doubts(&|it| made_on(it, "03")));
        assert!(!doubts(&|it| it.status = Some(HostStatus::default())));
        assert!(!doubts(&|it| it.metadata.generation = Some(6)));
    }

    #[test]
    fn a_host_that_is_ahead_takes_only_revocations_until_its_own_report_is_accepted() {
        let mut bookmark = after(&host(5, "bcd"));
        let obeyed = bookmark.follow(&host(3, "abc"), NOW);
        assert_eq!((obeyed.grants.unwrap().concat(), obeyed.clean), ("bcd".into(), None));
        let mut later = host(8, "ab");
        later.spec.resumed = Some("another".into());
        assert_eq!(bookmark.follow(&later, NOW).grants.unwrap().concat(), "bd");
        let ahead = bookmark.describe(&later, HostStatus::default()).ahead.unwrap();
        assert_eq!((ahead.refused.concat(), ahead.keeps_more), ("a".into(), true));

        later = host(4, "ab");
        later.spec.resumed = Some(ahead.id.into());
        assert_eq!(bookmark.follow(&later, NOW), later.spec);
        assert!(!bookmark.doubts(&later) && bookmark.describe(&later, HostStatus::default()).ahead.is_none());
    }

    #[test]
    fn a_new_generation_alone_is_no_news() {
        let mut seen = host(5, "");
        seen.metadata.generation = Some(6);
        let generation = |status| after(&seen).describe(&seen, status).observed_generation;
        assert_eq!(generation(HostStatus::default()), 5);
        assert_eq!(generation(HostStatus { step: Some("a".into()), ..HostStatus::default() }), 6);
    }
}
