//! The squares of the grids: nodes, and the hosts and machines that are to become nodes.

use std::collections::BTreeMap;

use drover_api::adoption::Adoptions;
use drover_api::cloud::InstancePhase;
use drover_api::names::APPROVAL_WANTED_ANNOTATION;
use drover_api::operation::{Operation, Phase};
use drover_api::static_instance::ClaimStep;
use drover_planner::object::Readiness;

use crate::dashboard::{Node, Objects};

const PRESSURES: [&str; 3] = ["MemoryPressure", "DiskPressure", "PIDPressure"];

pub struct Member<'a> {
    pub name: &'a str,
    pub group: Option<&'a str>,
    pub state: State,
    /// The state more closely, in a word or two.
    pub note: String,
    pub node: Option<&'a Node>,
    /// Its open Operation.
    pub operation: Option<&'a Operation>,
}

/// In the order of the legend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Ready,
    Outdated,
    Working,
    Waiting,
    Joining,
    Cordoned,
    Held,
    Pressure,
    Repairing,
    Failed,
    Down,
    Unknown,
}

impl State {
    pub const ALL: [Self; 12] = {
        use State::*;
        [Ready, Outdated, Working, Waiting, Joining, Cordoned, Held, Pressure, Repairing, Failed, Down, Unknown]
    };

    /// Its name in links and in the style sheet.
    pub fn key(self) -> &'static str {
        self.words().0
    }

    /// Most states are Ready in the sense of Kubernetes, so the legend does not use that word for one of them.
    pub fn label(self) -> String {
        if self == Self::Ready { "OK".into() } else { format!("{self:?}") }
    }

    pub fn meaning(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Ready => ("ready", "Ready, with nothing to do"),
            Self::Outdated => ("outdated", "Ready, but not on its group's target revision"),
            Self::Working => ("working", "An Operation is at work on it"),
            Self::Waiting => ("waiting", "It waits for a slot, an approval or a window"),
            Self::Joining => ("joining", "It is on its way to become a node"),
            Self::Cordoned => ("cordoned", "It takes no new pods"),
            Self::Held => ("held", "Someone keeps drover off it"),
            Self::Pressure => ("pressure", "It is short of memory, disk or process IDs"),
            Self::Repairing => ("repairing", "Its repair has begun"),
            Self::Failed => ("failed", "Its latest run or its join failed"),
            Self::Down => ("down", "It is not Ready, or its Node is gone"),
            Self::Unknown => ("unknown", "Nodes cannot be read"),
        }
    }
}

/// The one place that decides which group a node is in. A Host names it before the Node has its label.
fn group_of<'a>(node: &'a Node, objects: &'a Objects, adoptions: &Adoptions) -> Option<&'a str> {
    let observer = || objects.groups.get(&adoptions.group_of(&node.record.labels)?)?.metadata.name.as_deref();
    node.record.group().or_else(|| Some(&objects.hosts.get(&node.record.id.name)?.spec.group)).or_else(observer)
}

/// In the order in which people count: host-9 before host-10.
pub fn all<'a>(objects: &'a Objects, open: &[&'a Operation]) -> Vec<Member<'a>> {
    // Later entries win, and the Operations at work come first.
    let operations: BTreeMap<_, _> = open.iter().rev().map(|it| (it.spec.node.as_str(), *it)).collect();
    let adoptions = Adoptions::of(&Vec::from_iter(objects.policies.named().map(|(_, policy)| policy)));
    let nodes = objects.nodes.named().map(|(name, node)| {
        let operation = operations.get(name).copied();
        let group = group_of(node, objects, &adoptions);
        let (state, note) = at_work(operation).unwrap_or_else(|| of_node(node, group, operation, objects));
        Member { name, group, state, note, node: Some(node), operation }
    });
    let others = without_node(objects).into_iter().map(|(name, (group, state, note))| {
        let operation = operations.get(name).copied();
        let resting = if objects.nodes.is_known() { (state, note) } else { (State::Unknown, "Unknown") };
        let (state, note) = at_work(operation).unwrap_or_else(|| (resting.0, resting.1.into()));
        Member { name, group: Some(group), state, note, node: None, operation }
    });
    let mut members: Vec<_> = nodes.chain(others).collect();
    members.sort_by_cached_key(|member| {
        let stem = member.name.trim_end_matches(|it: char| it.is_ascii_digit());
        (stem, member.name.len(), member.name)
    });
    members
}

fn at_work(operation: Option<&Operation>) -> Option<(State, String)> {
    let operation = operation.filter(|it| ![Phase::Waiting, Phase::Drained].contains(&it.phase()))?;
    Some((if operation.is_repair() { State::Repairing } else { State::Working }, format!("{:?}", operation.phase())))
}

/// The state that matters most.
fn of_node(node: &Node, group: Option<&str>, operation: Option<&Operation>, objects: &Objects) -> (State, String) {
    let (record, name) = (&node.record, &node.record.id.name);
    let host = objects.hosts.get(name);
    let report = host.and_then(|host| host.status.as_ref());
    let target = group.and_then(|group| objects.groups.get(group)?.status.as_ref()?.target_revision.as_ref());
    let has_target = report.is_some_and(|it| it.applied_revision.as_ref() == target && it.partial_revision.is_none());
    let is_outdated = host.is_some() && target.is_some() && !has_target;
    let phase = operation.map(Operation::phase);
    let is_pressed = record.conditions.iter().any(|it| it.status == "True" && PRESSURES.contains(&it.type_.as_str()));
    let states = [
        (record.readiness == Readiness::Silent, State::Down, "Does not report"),
        (record.has_failed(), State::Down, "Not Ready"),
        (report.is_some_and(|it| it.failure.is_some()), State::Failed, "Run failed"),
        (record.readiness == Readiness::NoNetwork, State::Joining, "No pod network"),
        (record.is_uninitialized(), State::Joining, "Joining"),
        (is_pressed, State::Pressure, "Under pressure"),
        (phase == Some(Phase::Drained), State::Cordoned, "Drained"),
        (objects.gate().is_some_and(|gate| gate.holds.contains_key(name)), State::Held, "Held"),
        (record.annotations.contains_key(APPROVAL_WANTED_ANNOTATION), State::Waiting, "Needs approval"),
        (phase == Some(Phase::Waiting), State::Waiting, "Waiting"),
        (record.unschedulable, State::Cordoned, "Cordoned"),
        (report.is_some_and(|it| it.pending_disruption.is_some()), State::Waiting, "Disruption due"),
        (is_outdated, State::Outdated, "Outdated"),
    ];
    let (_, state, note) = states.into_iter().find(|it| it.0).unwrap_or((true, State::Ready, "Ready"));
    (state, note.into())
}

/// By name: group, state and note. A machine may have several of these records, and is one member.
fn without_node(objects: &Objects) -> BTreeMap<&str, (&str, State, &'static str)> {
    let joining = |has_served, has_failed| match (has_served, has_failed) {
        (true, _) => (State::Down, "Node is gone"),
        (false, true) => (State::Failed, "Join failed"),
        (false, false) => (State::Joining, "Joining"),
    };
    let claimed = objects.static_instances.named().filter_map(|(name, instance)| {
        let (status, claim) = (instance.status.as_ref()?, instance.claim()?);
        let name = status.node_ref.as_ref().map_or(name, |node| &node.name);
        Some((name, &claim.group, joining(claim.step >= ClaimStep::Serve, status.retry.is_some())))
    });
    let machines = objects.instances.named().filter_map(|(name, machine)| {
        let state = match machine.phase() {
            InstancePhase::Gone => return None,
            InstancePhase::Deleting => (State::Working, "Deleting"),
            phase => joining(machine.has_served(), phase == InstancePhase::Failed),
        };
        let node = machine.status.as_ref().and_then(|status| status.node_ref.as_ref());
        Some((node.map_or(name, |node| &node.name), &machine.spec.group, state))
    });
    let hosts = objects.hosts.named().map(|(name, host)| {
        (name, &host.spec.group, joining(false, host.status.as_ref().is_some_and(|it| it.failure.is_some())))
    });
    let mut found = BTreeMap::new();
    for (name, group, (state, note)) in claimed.chain(machines).chain(hosts) {
        let is_news = found.get(name).is_none_or(|(_, known, _)| *known == State::Joining);
        if is_news && objects.nodes.get(name).is_none() {
            found.insert(name, (group.as_str(), state, note));
        }
    }
    found
}
