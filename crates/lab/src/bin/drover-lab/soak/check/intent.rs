//! Rule 3: intent is stored before it is acted on, by one leader at a time.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Case, RECOVERY, Verdict, is_open};
use crate::soak::audit::{name, text};

pub fn leaders_take_turns(case: &Case<'_>, verdict: &mut Verdict) {
    let epoch = |gate: &Value| gate["spec"]["leader"]["epoch"].as_i64();
    let mut terms = Vec::new();
    for (before, after) in case.history.changes("gates") {
        let (old, new) = (epoch(before), epoch(&after.object));
        verdict.require(new >= old, || format!("the epoch goes from {old:?} back to {new:?} at {}", after.latest));
        if new != old {
            terms.push(after);
        } else if let Some((write, first)) = after.controller_write().zip(terms.last().and_then(|term| term.write)) {
            verdict.require(write.credential == first.credential, || format!("{write} is in another's epoch"));
        }
    }
    for write in case.controller_writes() {
        // What was under way at the change of leaders may still land.
        let Some(term) = terms.iter().rfind(|term| term.earliest <= write.completed) else { continue };
        if let Some(first) = term.write.filter(|_| term.latest + RECOVERY < case.decided_at(write.received)) {
            verdict.require(write.credential == first.credential, || format!("{write} comes from a deposed leader"));
        }
    }
}

pub fn machines_come_once(case: &Case<'_>, verdict: &mut Verdict) {
    for (at, machine) in &case.diary.creations {
        let is_recorded = case.history.named("instances", machine).any(|life| life.versions[0].earliest < *at);
        verdict.require(is_recorded, || format!("the cloud is asked for {machine} at {at}, before it has an Instance"));
    }
    let mut hosts = BTreeMap::<_, BTreeSet<_>>::new();
    case.diary.power.iter().for_each(|event| _ = hosts.entry(&event.hostname).or_default().insert(event.number));
    for (machine, numbers) in hosts {
        verdict.require(numbers.len() == 1, || format!("{machine} was made {} times", numbers.len()));
    }
    for life in case.history.lives("hosts") {
        let (first, node) = (&life.versions[0], name(life.last()));
        let identity = &first.object["spec"]["identity"];
        let keeps_join = life.versions.iter().all(|it| it.object["spec"]["identity"]["joinID"] == identity["joinID"]);
        let is_twin =
            |other: &Value| other["spec"]["identity"]["machineID"] == identity["machineID"] && name(other) != node;
        let has_twin = case.history.lives("hosts").any(|other| other.always((first.latest, first.latest), is_twin));
        verdict.require(keeps_join && !has_twin, || format!("{node} is joined twice"));
    }
    for (before, after) in case.history.changes("operations").filter(|(before, _)| !is_open(before)) {
        let (old, new) = (text(&before["status"]["phase"]), text(&after.object["status"]["phase"]));
        verdict.require(old == new, || format!("Operation {} goes from {old} to {new}", name(before)));
    }
}
