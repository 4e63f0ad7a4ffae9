//! What has happened, from the times that the objects store. So it reaches back before the dashboard was started.

use std::cmp::Reverse;

use drover_api::gate::Mark;
use drover_api::operation::{Operation, Phase};
use jiff::{SignedDuration, Timestamp};

use super::Tone;
use crate::dashboard::Objects;
use crate::history;

const MOST_ENTRIES: usize = 30;
/// Entries that are alike are folded only if one time can stand for them all.
const FOLDED_WITHIN: SignedDuration = SignedDuration::from_mins(2);

#[derive(Debug)]
pub struct Entry<'a> {
    pub at: Timestamp,
    pub node: Option<&'a str>,
    /// How many more nodes had the same happen at about that time.
    pub others: usize,
    pub tone: Tone,
    pub what: String,
    pub detail: String,
}

impl<'a> Entry<'a> {
    fn new(at: Timestamp, node: Option<&'a str>, tone: Tone, what: impl Into<String>) -> Self {
        Self { at, node, others: 0, tone, what: what.into(), detail: String::new() }
    }

    fn with(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }
}

/// The newest first.
pub fn of_cluster<'a>(objects: &'a Objects, operations: &[&'a Operation]) -> Vec<Entry<'a>> {
    newest(of_operations(operations).chain(folded(of_others(objects).collect())).collect())
}

pub fn of_node<'a>(objects: &'a Objects, node: &str) -> Vec<Entry<'a>> {
    let operations: Vec<_> = objects.operations.all().filter(|it| it.spec.node == node).collect();
    newest(of_operations(&operations).chain(of_others(objects).filter(|entry| entry.node == Some(node))).collect())
}

fn newest(mut entries: Vec<Entry<'_>>) -> Vec<Entry<'_>> {
    // Times are whole seconds, and within one the next node's work begins after the last one's has ended.
    entries.sort_by_key(|entry| (Reverse(entry.at), entry.tone != Tone::Busy));
    entries.truncate(MOST_ENTRIES);
    entries
}

/// So that a hundred nodes that register or go down together do not crowd out the rest.
fn folded(mut entries: Vec<Entry<'_>>) -> Vec<Entry<'_>> {
    entries.sort_by_key(|entry| Reverse(entry.at));
    entries.dedup_by(|older, newer| {
        let is_alike = older.node != newer.node
            && newer.at.duration_since(older.at) <= FOLDED_WITHIN
            && (&older.what, &older.detail) == (&newer.what, &newer.detail);
        newer.others += usize::from(is_alike);
        is_alike
    });
    entries
}

/// Each has one entry: its end, or else its start. One that only waits has none.
fn of_operations<'a>(operations: &[&'a Operation]) -> impl Iterator<Item = Entry<'a>> {
    operations.iter().filter_map(|&operation| {
        let [_, _, work, cause, by, phase, took, detail] = history::row(operation);
        let node = Some(operation.spec.node.as_str());
        if operation.phase().is_open() {
            let first = operation.status.as_ref()?.steps.iter().find(|step| step.phase > Phase::Waiting)?;
            return Some(
                Entry::new(first.started_at.0, node, Tone::Busy, format!("{work} began"))
                    .with(format!("{cause}, by {by}")),
            );
        }
        let tone = match operation.phase() {
            Phase::Succeeded => Tone::Good,
            Phase::Failed => Tone::Bad,
            Phase::Refused => Tone::Warning,
            _ => Tone::Plain,
        };
        let took = if ["-", "0s"].contains(&took.as_str()) { String::new() } else { format!(" after {took}") };
        let what = format!("{work} {}{took}", phase.to_lowercase());
        Some(Entry::new(operation.began(operation.phase())?, node, tone, what).with(detail))
    })
}

fn of_others(objects: &Objects) -> impl Iterator<Item = Entry<'_>> {
    let nodes = objects.nodes.named().flat_map(|(name, node)| {
        let (record, name) = (&node.record, Some(name));
        let has_time = record.readiness_since > Timestamp::UNIX_EPOCH;
        let lost =
            (record.has_failed() && has_time).then(|| Entry::new(record.readiness_since, name, Tone::Bad, "went down"));
        lost.into_iter().chain(node.registered_at.map(|at| Entry::new(at, name, Tone::Plain, "registered")))
    });
    let reports = objects.hosts.named().filter_map(|(name, host)| Some((Some(name), host.status.as_ref()?)));
    let hosts = reports.flat_map(|(name, report)| {
        let drift = report.drift.iter().map(move |it| {
            Entry::new(it.found_at.0, name, Tone::Warning, "had drift undone").with(it.changes.join("; "))
        });
        drift.chain(report.last_restart.iter().map(move |it| {
            Entry::new(it.at.0, name, Tone::Warning, "had a service restarted").with(&it.reason.message)
        }))
    });
    let statuses = objects.groups.all().filter_map(|group| group.status.as_ref());
    let machines = statuses
        .flat_map(|status| &status.last_machine_failures)
        .map(|it| Entry::new(it.at.0, Some(&it.name), Tone::Bad, "did not become a node").with(&it.reason.message));
    let marks = objects.gate().into_iter().flat_map(|gate| {
        let paused = gate.pause.iter().map(|mark| of_mark(mark, None, "drover was paused"));
        let held = gate.holds.iter().map(|(node, mark)| of_mark(mark, Some(node), "put on hold"));
        paused.chain(held).chain(gate.excused.iter().map(|(node, mark)| of_mark(mark, Some(node), "excused")))
    });
    marks.chain(machines).chain(hosts).chain(nodes)
}

fn of_mark<'a>(mark: &Mark, node: Option<&'a str>, what: &str) -> Entry<'a> {
    Entry::new(mark.at.0, node, Tone::Warning, format!("{what} by {}", mark.by)).with(&mark.reason)
}
