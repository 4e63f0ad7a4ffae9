//! The banners: why the page cannot be believed in full, and what stops work in the whole cluster.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Tone;
use crate::cluster::{NO_CONTROLLER, NOT_INSTALLED};
use crate::dashboard::{Controller, Objects, Reading};
use crate::terminal;

/// The API server is asked every two seconds.
const STALE_AFTER: SignedDuration = SignedDuration::from_secs(10);

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    Live,
    /// All that is shown is current, but something is missing.
    Partial,
    Loading,
    /// Something that is shown may have changed since.
    Stale,
}

#[derive(Debug)]
pub struct Notice {
    pub tone: Tone,
    pub title: &'static str,
    pub text: String,
    /// When what the page shows was last known to hold.
    pub known_until: Option<Timestamp>,
}

impl Notice {
    fn new(tone: Tone, title: &'static str, text: impl Into<String>) -> Self {
        Self { tone, title, text: text.into(), known_until: None }
    }
}

pub fn of(objects: &Objects, now: Timestamp) -> (Freshness, Vec<Notice>) {
    let contact = &objects.contact;
    let is_overdue = contact.answered_at.is_some_and(|at| now.duration_since(at) > STALE_AFTER);
    let failure = contact.failure.as_deref().or(is_overdue.then_some("the API server does not answer"));
    let doubts = match failure {
        Some(cause) => {
            let notice = Notice { known_until: contact.answered_at, ..Notice::new(Tone::Bad, "Not live", cause) };
            vec![(Freshness::Stale, notice)]
        }
        None => doubts(objects),
    };
    let freshness = doubts.iter().map(|doubt| doubt.0).max().unwrap_or(Freshness::Live);
    let mut notices: Vec<_> = doubts.into_iter().map(|doubt| doubt.1).collect();
    if failure.is_none() && objects.groups.is_known() && contact.controller == Controller::Absent {
        notices.push(Notice::new(Tone::Bad, "Nothing is being managed", NO_CONTROLLER));
    }
    if let Some(gate) = objects.gate() {
        let paused = gate.pause.iter().map(|mark| format!("drover was paused {mark}; run `drover resume`"));
        notices.extend(paused.map(|text| Notice::new(Tone::Warning, "Paused", text)));
        notices.extend(gate.freezes.iter().map(|it| Notice::new(Tone::Warning, "Frozen", it.explained().message)));
    }
    (freshness, notices)
}

/// Kinds with the same trouble share a notice.
fn doubts(objects: &Objects) -> Vec<(Freshness, Notice)> {
    let (mut pending, mut not_served, mut forbidden, mut unreadable) = (vec![], vec![], vec![], vec![]);
    let mut broken = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (kind, reading, names) in objects.readings() {
        unreadable.extend(names.iter().map(|name| format!("{name} ({kind})")));
        match reading {
            Reading::Current => {}
            Reading::Pending => pending.push(kind.to_owned()),
            Reading::NotServed => not_served.push(kind.to_owned()),
            Reading::Forbidden => forbidden.push(kind.to_owned()),
            Reading::Broken { cause, known_until } => {
                let (kinds, times) = broken.entry(cause).or_default();
                kinds.push(kind.to_owned());
                times.extend(*known_until);
            }
        }
    }
    let mut doubts = Vec::from_iter(broken.into_iter().map(|(cause, (kinds, times))| {
        let notice = Notice::new(Tone::Bad, "Not live", format!("{}: {cause}", kinds.join(", ")));
        (Freshness::Stale, Notice { known_until: times.into_iter().min(), ..notice })
    }));
    let mut tell = |names: &[String], freshness, title, text: &dyn Fn(String) -> String| {
        let tone = if freshness == Freshness::Loading { Tone::Busy } else { Tone::Warning };
        doubts.extend((!names.is_empty()).then(|| (freshness, Notice::new(tone, title, text(terminal::names(names))))));
    };
    tell(&pending, Freshness::Loading, "Loading", &|kinds| format!("reading {kinds}"));
    tell(&not_served, Freshness::Partial, "Not installed", &|kinds| match objects.groups.reading {
        Reading::NotServed => NOT_INSTALLED.into(),
        _ => format!("the cluster does not serve {kinds}; run `drover install` to upgrade it"),
    });
    tell(&forbidden, Freshness::Partial, "Forbidden", &|kinds| {
        format!("you may not list and watch {kinds}, so what they would show is missing; ask for those rights")
    });
    tell(&unreadable, Freshness::Partial, "Unreadable", &|names| {
        format!("this version of drover cannot read {names}; use the version that is installed")
    });
    doubts
}
