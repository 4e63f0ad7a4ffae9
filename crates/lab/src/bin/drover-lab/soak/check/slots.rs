//! Rule 1: all that takes a node out of service passes the Gate.

use drover_lab::{Power, PowerEvent};
use jiff::Timestamp;

use super::history::Span;
use super::{Case, Verdict, has_joined, is_cordoned, is_fenced, patch_on, seconds, slots};
use crate::soak::audit::{Request, text};
use crate::soak::diary::Kind;

pub fn disruptions_hold_a_slot(case: &Case<'_>, verdict: &mut Verdict) {
    let mut require_slot = |node: &str, write: &Request, deed: &str| {
        let span = (case.decided_at(write.received) - seconds(5), write.completed);
        verdict.require(had_slot(case, node, span), || format!("{write} {deed} {node}, which has no slot"));
    };
    for (before, after) in case.history.changes("nodes") {
        let Some(write) = patch_on(before, after) else { continue };
        let (cordons, fences) = (is_cordoned(&after.object), is_fenced(&after.object));
        if (cordons && !is_cordoned(before)) || (fences && !is_fenced(before)) {
            require_slot(&write.name, write, "cordons or fences");
        }
    }
    for (before, after) in case.history.changes("hosts") {
        let Some(write) = after.controller_write() else { continue };
        let (old, new) = (&before["spec"], &after.object["spec"]);
        let runs = new["run"]["id"] != old["run"]["id"] && ["Update", "Reboot"].contains(&text(&new["run"]["kind"]));
        let rescues = new["rescue"] != old["rescue"] && new["rescue"]["bootID"].is_string();
        if runs || rescues || (old["clean"].is_null() && !new["clean"].is_null()) {
            require_slot(&write.name, write, "gives an order to");
        }
    }
    for write in case.controller_writes() {
        match (write.verb.as_str(), write.resource.as_str()) {
            ("create", "pods/eviction") | ("delete", "pods") => {
                node_of_pod(case, write).into_iter().for_each(|node| require_slot(node, write, "takes a pod from"));
            }
            ("delete", "nodes") if had_joined(case, &write.name, write.received) => {
                require_slot(&write.name, write, "removes");
            }
            _ => {}
        }
    }
    for event in case.diary.power.iter().filter(|event| event.power != Power::On && !is_a_fault(case, event)) {
        let PowerEvent { at, hostname, power, .. } = event;
        if had_joined(case, hostname, *at) {
            // A shutdown takes its time.
            let span = (case.decided_at(*at) - seconds(30), *at);
            verdict.require(had_slot(case, hostname, span), || {
                format!("{hostname} has no slot for its {power:?} at {at}")
            });
        }
    }
}

/// Where the pod that a request names was last seen.
pub fn node_of_pod<'a>(case: &Case<'a>, request: &Request) -> Option<&'a str> {
    let earlier = case.requests.iter().filter(|it| it.name == request.name && it.completed <= request.completed);
    let mut of_pod = earlier.filter(|it| it.resource.starts_with("pods") && it.has_succeeded()).rev();
    of_pod.find_map(|it| it.sent["target"]["name"].as_str().or(it.answer["spec"]["nodeName"].as_str()))
}

fn had_slot(case: &Case<'_>, node: &str, span: Span) -> bool {
    case.history.possible("gates", span).flat_map(slots).any(|slot| slot["node"] == node)
}

pub fn had_joined(case: &Case<'_>, node: &str, at: Timestamp) -> bool {
    case.history.named("nodes", node).any(|life| life.always((at - seconds(2), at - seconds(1)), has_joined))
}

/// Whether the soak itself pulled the plug, which it does once for each fault.
fn is_a_fault(case: &Case<'_>, event: &PowerEvent) -> bool {
    let mut faults = case.diary.faults.iter().filter(|it| matches!(it.kind, Kind::PowerLoss | Kind::MachineLost));
    faults.any(|fault| {
        let mut during = case.diary.power.iter().filter(|it| (fault.from..=fault.to).contains(&it.at));
        let first = during.find(|it| it.hostname == fault.effect.target && it.power == Power::Off);
        first.is_some_and(|first| std::ptr::eq(first, event))
    })
}
