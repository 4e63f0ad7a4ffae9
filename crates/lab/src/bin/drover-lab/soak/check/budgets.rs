//! Rule 1: what a write of the Gate may grant.

use std::collections::BTreeSet;

use serde_json::Value;

use super::history::Span;
use super::{Case, Verdict, grants, has_joined, is_in_service, seconds};
use crate::soak::audit::{group, items, name, text};

/// The defaults of a small group, and what the soak's FleetConfig says.
const OF_GROUP: usize = 1;
const OF_REPAIRS: usize = 2;
const OF_CLUSTER: usize = 2;

pub fn slots_fit(case: &Case<'_>, verdict: &mut Verdict) {
    for (before, after) in case.history.changes("gates") {
        for (earlier, slot) in grants(before, &after.object) {
            let (node, at) = (text(&slot["node"]), after.latest);
            let span = (case.known_since(after.write.map_or(at, |write| write.received)), at);
            let counts = |other: &str| other != node && after.object["spec"]["excused"][other].is_null();
            let grant = format!("{} gets a slot on {node} at {at:.3}", text(&slot["operation"]));
            verdict.require(earlier.iter().all(|other| other["node"] != node), || format!("{grant}, which has one"));
            let at_work = earlier.iter().filter(|other| counts(text(&other["node"])));
            if slot["pool"] == "Repair" {
                verdict.require(may_be_down(case, node, span), || format!("{grant} as if it were down"));
                let is_rival = |other: &&Value| other["group"] == slot["group"] && other["pool"] == "Repair";
                let rivals = at_work.filter(is_rival).filter(|other| !is_given_up(case, other, span)).count();
                verdict.require(rivals < OF_REPAIRS, || format!("{grant}, beside {rivals} repairs"));
                continue;
            }
            let is_down = |node: &Value| has_joined(node) && !group(node).is_empty() && !is_in_service(node);
            let down = case.history.lives("nodes").filter(|life| life.always(span, is_down));
            let down = down.map(|life| (group(life.last()), name(life.last()))).filter(|(_, name)| counts(name));
            let out = BTreeSet::from_iter(at_work.map(|it| (text(&it["group"]), text(&it["node"]))).chain(down));
            let in_group = out.iter().filter(|(group, _)| slot["group"] == *group).count();
            verdict
                .require(in_group < OF_GROUP && out.len() < OF_CLUSTER, || format!("{grant}, while {out:?} are out"));
        }
    }
}

/// A Node says Ready for a while after its host went off, and the last word of its BMC is kept for half a minute.
fn may_be_down(case: &Case<'_>, node: &str, span: Span) -> bool {
    case.was_off(node, (span.0 - seconds(30), span.1))
        || !case.history.named("nodes", node).any(|life| life.always(span, is_in_service))
}

/// Such a node waits for its removal, and keeps no other from its repair.
fn is_given_up(case: &Case<'_>, slot: &Value, span: Span) -> bool {
    case.operation(slot, span)
        .is_some_and(|it| items(&it["status"]["steps"]).iter().any(|it| it["phase"] == "Replacing"))
}
