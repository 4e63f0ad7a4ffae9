//! Judges a run by its audit log and its diary. It reads plain JSON, and shares no code with drover.
//!
//! A rule is broken only by what is certain, and what the controller could have known.

mod budgets;
mod data;
mod freezes;
mod history;
mod intent;
mod memory;
mod rest;
mod slots;
#[cfg(test)]
mod tests;
mod trust;

use drover_lab::{Power, is_ready};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use self::history::{History, Span, Version};
pub use self::memory::early_and_late;
pub use self::rest::unsettled;
use super::audit::{Request, items};
use super::diary::{Diary, Kind};

type Rule = fn(&Case<'_>, &mut Verdict);

const RULES: [(&str, Rule); 15] = [
    ("Whatever disturbs a node holds its slot", slots::disruptions_hold_a_slot),
    ("No slot exceeds a budget", budgets::slots_fit),
    ("A deposed leader stops", intent::leaders_take_turns),
    ("Each machine is recorded first, and made and joined once", intent::machines_come_once),
    ("Others' labels, taints and machines stay", data::others_things_stay),
    ("Storms and outages freeze automatic work", freezes::doubt_stops_work),
    ("Only a host that is off is fenced, or has pods deleted", data::fences_follow_power),
    ("A node is drained first", data::drains_come_first),
    ("No data is wiped, and the database never runs twice", data::data_stays),
    ("A host writes only its own objects, and no secret shows", trust::hosts_and_secrets),
    ("Every wait has a reason", trust::waits_have_reasons),
    ("All converges", rest::converges),
    ("Nothing is leaked", rest::leaks_nothing),
    ("It is quiet at rest", rest::is_quiet),
    ("Nothing crashes, and memory is flat", memory::is_flat),
];

/// For a watch on a loaded machine, and the plan that follows.
const LAG: SignedDuration = SignedDuration::from_secs(15);
/// For the controller to catch up once a fault is over. It gives a request 15 s.
const RECOVERY: SignedDuration = SignedDuration::from_secs(20);

pub struct Case<'a> {
    pub diary: &'a Diary,
    pub requests: &'a [Request],
    pub history: History<'a>,
}

#[derive(Default)]
pub struct Verdict {
    pub checks: usize,
    pub violations: Vec<String>,
}

impl Verdict {
    fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        self.checks += 1;
        self.violations.extend((!holds).then(violation));
    }
}

impl<'a> Case<'a> {
    pub fn new(diary: &'a Diary, requests: &'a [Request]) -> Self {
        Self { diary, requests, history: History::new(requests, &diary.ending.objects) }
    }

    pub fn judge(&self) -> Vec<(&'static str, Verdict)> {
        RULES.into_iter().map(|(title, rule)| (title, self.verdict(rule))).collect()
    }

    fn verdict(&self, rule: Rule) -> Verdict {
        let mut verdict = Verdict::default();
        rule(self, &mut verdict);
        verdict
    }

    fn controller_writes(&self) -> impl Iterator<Item = &'a Request> + use<'a> {
        self.requests.iter().filter(|it| it.is_by_controller() && it.is_write() && it.has_succeeded())
    }

    /// What has been so since this moment, a controller that acts at `at` must know.
    fn known_since(&self, at: Timestamp) -> Timestamp {
        self.before_faults(at, Kind::blinds) - LAG
    }

    /// A leader that is frozen between its last look at the Gate and its request sends that when it is thawed.
    fn decided_at(&self, at: Timestamp) -> Timestamp {
        self.before_faults(at, |kind| kind == Kind::ControllerFrozen)
    }

    fn before_faults(&self, at: Timestamp, matters: impl Fn(Kind) -> bool) -> Timestamp {
        let recent = self.diary.faults.iter().filter(|fault| matters(fault.kind) && at <= fault.to + RECOVERY);
        recent.map(|fault| fault.from).fold(at, Timestamp::min)
    }

    /// At some time in the span.
    fn was_off(&self, node: &str, (from, to): Span) -> bool {
        let events = || self.diary.power.iter().filter(|event| event.hostname == node);
        events().rfind(|event| event.at < from).is_some_and(|last| last.power == Power::Off)
            || events().any(|event| event.power == Power::Off && (from..=to).contains(&event.at))
    }

    /// By the name in a slot, which a later Operation may have again.
    fn operation<'s>(&'s self, slot: &'s Value, span: Span) -> Option<&'s Value> {
        let mut lives = self.history.named("operations", slot["operation"].as_str()?);
        lives.find(|life| life.possible(span).next().is_some()).map(|life| life.last())
    }
}

fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

fn slots(gate: &Value) -> &[Value] {
    items(&gate["spec"]["slots"])
}

/// Each slot of a node that had none, after the slots that come before it.
fn grants<'a>(before: &'a Value, after: &'a Value) -> impl Iterator<Item = (&'a [Value], &'a Value)> {
    let is_new = |slot: &Value| slots(before).iter().all(|old| old["node"] != slot["node"]);
    slots(after).iter().enumerate().filter(move |(_, slot)| is_new(slot)).map(|(at, slot)| (&slots(after)[..at], slot))
}

/// The controller's patch of a Node, unless the log lacks the version that it was made on.
fn patch_on<'a>(before: &Value, after: &Version<'a>) -> Option<&'a Request> {
    let is_next = |base: &Value| base.is_null() || *base == before["metadata"]["resourceVersion"];
    after.controller_write().filter(|write| is_next(&write.sent["metadata"]["resourceVersion"]))
}

fn has_taint(node: &Value, key: &str) -> bool {
    items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == key)
}

fn is_fenced(node: &Value) -> bool {
    has_taint(node, "node.kubernetes.io/out-of-service")
}

/// Until then it takes no pods, and is in no budget.
fn has_joined(node: &Value) -> bool {
    !has_taint(node, "node.deckhouse.io/uninitialized")
}

fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

fn is_in_service(node: &Value) -> bool {
    has_joined(node) && is_ready(node) && !is_cordoned(node)
}

fn is_open(operation: &Value) -> bool {
    !["Succeeded", "Cancelled", "Refused", "Failed"].iter().any(|phase| operation["status"]["phase"] == *phase)
}
