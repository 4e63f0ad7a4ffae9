//! Rule 5: doubt stops destruction.

use drover_lab::is_ready;
use jiff::Timestamp;
use serde_json::Value;

use super::slots::had_joined;
use super::{Case, Verdict, grants, has_joined, is_cordoned, seconds, slots};
use crate::soak::audit::{items, name, text};
use crate::soak::diary::Kind;
use crate::soak::faults::LONG_OUTAGE_SECONDS;

const AUTOMATIC: [&str; 6] = ["Chaos", "CountLowered", "Unneeded", "TooMany", "Outdated", "Unrepairable"];
/// drover's freeze lasts for 90 s from its first write after the outage.
const AFTER_OUTAGE_SECONDS: i64 = 85;

pub fn doubt_stops_work(case: &Case<'_>, verdict: &mut Verdict) {
    for (before, after) in case.history.changes("gates") {
        let Some(write) = after.write else { continue };
        for (_, slot) in grants(before, &after.object) {
            let span = (case.known_since(write.received), write.completed);
            let is_automatic = |it: &Value| AUTOMATIC.contains(&text(&it["spec"]["cause"]));
            let node = text(&slot["node"]);
            let is_at_stake = had_joined(case, node, span.0) && !case.was_off(node, span);
            if !is_at_stake || !case.operation(slot, span).is_some_and(is_automatic) {
                continue;
            }
            let covers = |freeze: &Value| {
                let is_wide = freeze["domain"].is_null() && freeze["lostFrom"].is_null();
                is_wide && (freeze["group"].is_null() || freeze["group"] == slot["group"])
            };
            let is_frozen = items(&after.object["spec"]["freezes"]).iter().any(covers);
            verdict.require(!is_frozen, || format!("{write} starts {} under a freeze", slot["operation"]));
            let is_early = follows_outage(case, write.received);
            verdict.require(!is_early, || format!("{write} starts {} just after an outage", slot["operation"]));
        }
    }
    for (before, after) in case.history.changes("operations") {
        let reboots = |operation: &Value| items(&operation["status"]["repair"]["reboots"]).len();
        let Some(write) = after.write.filter(|_| reboots(&after.object) > reboots(before)) else { continue };
        let (spec, since) = (&after.object["spec"], case.known_since(write.received));
        if spec["type"] == "Repair" && !case.was_off(text(&spec["node"]), (since - seconds(30), write.completed)) {
            // A kubelet that starts has 15 s to become Ready.
            let storm = storm(case, since - seconds(15), write.completed);
            verdict.require(storm.is_none(), || format!("{write} orders a reboot, while {storm:?} have failed"));
        }
    }
}

fn follows_outage(case: &Case<'_>, at: Timestamp) -> bool {
    let ends = case.diary.faults.iter().filter(|fault| fault.kind == Kind::LongOutage);
    let mut ends = ends.map(|outage| outage.from + seconds(LONG_OUTAGE_SECONDS.into()));
    ends.any(|end| (end..end + seconds(AFTER_OUTAGE_SECONDS)).contains(&at))
}

/// The nodes that were down all the time for no planned reason, if they are three or more and over a third of all.
fn storm<'a>(case: &'a Case<'_>, from: Timestamp, to: Timestamp) -> Option<Vec<&'a str>> {
    let lately = (from - seconds(60), to);
    let is_repair = |slot: &Value| case.operation(slot, lately).is_some_and(|it| it["spec"]["type"] == "Repair");
    let planned = Vec::from_iter(case.history.possible("gates", lately).flat_map(slots).filter(|it| !is_repair(it)));
    let has_failed = |node: &Value| has_joined(node) && !is_ready(node) && !is_cordoned(node);
    let failed = case.history.lives("nodes").filter(|life| life.always((from, to), has_failed));
    let mut failed = Vec::from_iter(failed.map(|life| name(life.last())));
    failed.retain(|node| planned.iter().all(|slot| slot["node"] != *node));
    let all = case.history.lives("nodes").filter(|life| life.possible((from, to)).next().is_some()).count();
    (failed.len() >= 3 && failed.len() * 3 > all).then_some(failed)
}
