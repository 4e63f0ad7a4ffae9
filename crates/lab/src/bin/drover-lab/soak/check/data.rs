//! Rules 4 to 6: what is not drover's stays, and so do pods and data.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::slots::node_of_pod;
use super::{Case, Verdict, is_fenced, patch_on, seconds, slots};
use crate::soak::audit::{Request, items, name, text};
use crate::soak::diary::{Kind, STRANGER};

const FOREIGN_PREFIX: &str = "example.com/";

pub fn others_things_stay(case: &Case<'_>, verdict: &mut Verdict) {
    let foreign = |node: &Value| {
        let labels = node["metadata"]["labels"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let taints = items(&node["spec"]["taints"]).iter().map(|taint| text(&taint["key"]));
        labels.chain(taints).filter(|key| key.starts_with(FOREIGN_PREFIX)).count()
    };
    for (before, after) in case.history.changes("nodes").filter(|(before, _)| foreign(before) > 0) {
        let Some(write) = patch_on(before, after) else { continue };
        verdict
            .require(foreign(&after.object) >= foreign(before), || format!("{write} drops another's label or taint"));
    }
    let is_there = case.diary.ending.machines.iter().any(|machine| machine == STRANGER);
    verdict.require(is_there, || "a machine that drover did not make is gone".into());
}

/// A deletion is the only way past a PodDisruptionBudget.
pub fn fences_follow_power(case: &Case<'_>, verdict: &mut Verdict) {
    let mut require_off = |node: &str, write: &Request| {
        // A BMC's word is believed for 10 s, and has to get there first.
        let span = (case.decided_at(write.received) - seconds(25), write.completed);
        verdict.require(case.was_off(node, span), || format!("{write} treats {node} as off, and it is on"));
    };
    for (before, after) in case.history.changes("nodes").filter(|(old, new)| !is_fenced(old) && is_fenced(&new.object))
    {
        patch_on(before, after).into_iter().for_each(|write| require_off(&write.name, write));
    }
    for write in case.controller_writes().filter(|write| write.verb == "delete" && write.resource == "pods") {
        node_of_pod(case, write).into_iter().for_each(|node| require_off(node, write));
    }
}

pub fn drains_come_first(case: &Case<'_>, verdict: &mut Verdict) {
    let mut require_empty = |node: &str, operation: &str, write: &Request| {
        let has_slot = |gate: &Value| slots(gate).iter().any(|slot| slot["operation"] == operation);
        let granted = case.history.changes("gates").find(|(_, after)| has_slot(&after.object));
        let pods = staying(case, node, granted.map_or(write.received, |(_, after)| after.earliest), write.completed);
        verdict.require(pods.is_empty(), || format!("{write} disrupts {node} under {pods:?}"));
    };
    for (before, after) in case.history.changes("hosts") {
        let order = &after.object["spec"]["run"];
        let disrupts = order["mayDisrupt"] == true || order["kind"] == "Reboot";
        if let Some(write) = after.controller_write().filter(|_| disrupts && order["id"] != before["spec"]["run"]["id"])
        {
            require_empty(&write.name, text(&order["operation"]), write);
        }
    }
    for (before, after) in case.history.changes("operations") {
        let cleans = |operation: &Value| operation["status"]["phase"] == "Cleaning";
        if let Some(write) = after.controller_write().filter(|_| cleans(&after.object) && !cleans(before)) {
            require_empty(text(&after.object["spec"]["node"]), name(&after.object), write);
        }
    }
}

/// The pods that were on the node before `since`, and that nobody had asked to end by `until`. A scheduler that lags may
/// bind later ones in spite of the cordon.
fn staying<'a>(case: &Case<'a>, node: &str, since: Timestamp, until: Timestamp) -> BTreeSet<&'a str> {
    let mut pods = BTreeSet::new();
    for request in case.requests.iter().filter(|it| it.resource.starts_with("pods") && it.received <= until) {
        // One that timed out may have been carried out.
        let is_refused = (400..500).contains(&request.code) || request.uri.contains("dryRun=");
        let has_finished = ["Failed", "Succeeded"].contains(&text(&request.answer["status"]["phase"]));
        if request.resource == "pods/binding" && request.has_succeeded() {
            let is_here = request.sent["target"]["name"] == node && request.completed < since;
            _ = if is_here { pods.insert(request.name.as_str()) } else { pods.remove(request.name.as_str()) };
        } else if has_finished || (!is_refused && (request.verb == "delete" || request.resource == "pods/eviction")) {
            pods.remove(request.name.as_str());
        }
    }
    pods
}

pub fn data_stays(case: &Case<'_>, verdict: &mut Verdict) {
    for (host, has_data) in &case.diary.given_up {
        verdict.require(*has_data, || format!("repair wiped {host}"));
    }
    let (writers, mut seen) = (&case.diary.ending.writers, BTreeSet::new());
    for pod in writers {
        verdict.require(seen.insert(pod), || format!("the database's pod {pod} wrote after its successor did"));
    }
    for orphan in case.diary.faults.iter().filter(|fault| fault.kind == Kind::Orphan) {
        let (machine, due) = (&orphan.effect.target, orphan.from + seconds(300));
        let is_early = case.diary.deletions.iter().any(|(at, id)| *id == *machine && *at < due);
        verdict.require(!is_early, || format!("machine {machine} is deleted before it was an orphan for five minutes"));
    }
}
