//! One card for each group: its counts, its rollout, its problems and its members.

use std::collections::BTreeMap;

use drover_api::deckhouse::node_group::{NodeGroup, NodeGroupStatus};
use drover_api::status::Reason;

use super::{Member, Tone};
use crate::dashboard::{Controller, Objects, Selection};
use crate::status::Report;

/// The rollout's bar and the list of Operations say the same.
const SHOWN_AS_PROGRESS: [&str; 2] = ["OutOfDate", "UpdateOpen"];

pub struct Group<'a> {
    /// `None` for the nodes that are in no group.
    pub name: Option<&'a str>,
    pub manifest: Option<&'a NodeGroup>,
    /// Counted from the Nodes, so they hold while no controller runs.
    pub nodes: usize,
    pub ready: usize,
    pub rollout: Option<Rollout<'a>>,
    pub problems: Vec<(Tone, Reason)>,
    /// Those that the selection shows.
    pub members: Vec<Member<'a>>,
}

#[derive(Debug, PartialEq)]
pub struct Rollout<'a> {
    pub headline: &'static str,
    pub tone: Tone,
    pub revision: Option<&'a str>,
    pub done: u32,
    pub total: u32,
    pub seconds_left: Option<i64>,
}

/// By name, and the nodes in no group last. A narrowed page has only the groups with a member to show.
pub fn all<'a>(
    objects: &'a Objects,
    members: Vec<Member<'a>>,
    report: &Report,
    selection: &Selection,
) -> Vec<Group<'a>> {
    let mut by_group: BTreeMap<_, _> = objects.groups.named().map(|(name, _)| (Some(name), Vec::new())).collect();
    for member in members {
        by_group.entry(member.group).or_default().push(member);
    }
    let search = selection.search.trim().to_lowercase();
    let mut groups = Vec::new();
    for (name, mut members) in by_group {
        let nodes = members.iter().filter_map(|member| member.node);
        let (nodes, ready) = (nodes.clone().count(), nodes.filter(|node| node.record.is_ready()).count());
        let is_found = name.is_some_and(|name| name.contains(&search));
        members.retain(|it| {
            (is_found || it.name.contains(&search)) && selection.state.is_none_or(|only| only == it.state)
        });
        if members.is_empty() && (selection.state.is_some() || !is_found) {
            continue;
        }
        let manifest = name.and_then(|name| objects.groups.get(name));
        let status = name.zip(manifest.and_then(|group| group.status.as_ref()));
        let rollout = status.and_then(|(name, status)| rollout(name, status, objects, report));
        let problems = name.map(|name| problems(name, objects, report)).unwrap_or_default();
        groups.push(Group { name, manifest, nodes, ready, rollout, problems, members });
    }
    groups.sort_by_key(|group| group.name.is_none());
    groups
}

fn rollout<'a>(name: &str, status: &'a NodeGroupStatus, objects: &Objects, report: &Report) -> Option<Rollout<'a>> {
    let left = report.rollouts.iter().find(|rollout| rollout.group == name)?;
    let holds = |type_| status.conditions.iter().any(|it| it.type_ == type_ && it.holds());
    let mut freezes = objects.gate().into_iter().flat_map(|gate| &gate.freezes);
    // It may cover only some of the nodes, and a revert goes on regardless.
    let may_be_frozen = freezes.any(|freeze| freeze.group.as_ref().is_none_or(|group| group == name));
    let may_stand_still = may_be_frozen || objects.contact.controller == Controller::Absent;
    let stages = [
        (status.halt.is_some(), "Halted", Tone::Bad),
        (objects.gate().is_some_and(|gate| gate.pause.is_some()), "Paused", Tone::Warning),
        (holds("WaitingForDisruptiveApproval") && !holds("Updating"), "Waiting to disrupt", Tone::Warning),
        (status.up_to_date < status.nodes, "Rolling out", Tone::Busy),
        (status.unpatched.is_some_and(|nodes| nodes > 0), "Patching", Tone::Busy),
    ];
    let (_, headline, tone) = stages.into_iter().find(|it| it.0).unwrap_or((true, "Disrupting in turn", Tone::Busy));
    Some(Rollout {
        headline,
        tone,
        revision: status.target_revision.as_deref(),
        done: status.nodes.saturating_sub(left.nodes_left),
        total: status.nodes,
        seconds_left: left.seconds_left.filter(|_| tone == Tone::Busy && !may_stand_still),
    })
}

fn problems(name: &str, objects: &Objects, report: &Report) -> Vec<(Tone, Reason)> {
    let Some(group) = objects.groups.get(name) else {
        let is_gone = objects.groups.is_known() && !objects.groups.unreadable.contains(name);
        let gone = Reason::new("GroupMissing", "this NodeGroup does not exist, so its nodes run unmanaged; apply it");
        return Vec::from_iter(is_gone.then_some((Tone::Warning, gone)));
    };
    let error = group.status.as_ref().map(|status| &status.error);
    let own = report.problems.iter().filter(|it| it.kind == "NodeGroup" && it.name == name).map(|it| &it.reason);
    own.filter(|reason| !SHOWN_AS_PROGRESS.contains(&reason.code.as_str()))
        .map(|reason| (if Some(&reason.message) == error { Tone::Bad } else { Tone::Warning }, reason.clone()))
        .collect()
}
