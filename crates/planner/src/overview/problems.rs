//! The nodes and hosts that an alert should name.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::deckhouse::node_group::{NodeGroup, StaticInstances};
use drover_api::operation::OperationType;
use drover_api::repair::Freeze;
use drover_api::static_instance::{ClaimStep, StaticInstance};
use drover_api::status::Reason;
use jiff::Timestamp;

use super::{Member, NodeState, OpenOperation};
use crate::object::{Kind, Node, Readiness, created, name};
use crate::view::View;
use crate::why::{Names, Why};

/// What the SSH client says of a host that gives no session. A refused login or a changed key is an answer.
const NO_SSH: [&str; 3] = ["Unreachable", "TimedOut", "HandshakeFailed"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeProblem {
    /// For a host that is no node, its StaticInstance.
    pub node: String,
    pub group: String,
    pub problem: Problem,
    pub reason: String,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Problem {
    /// Its kubelet reports, and is not Ready.
    NotReady,
    /// Its kubelet, its agent or its SSH server does not answer.
    Unreachable,
    DrainBlocked,
    RepairFrozen,
}

impl Problem {
    pub const ALL: [Self; 4] = [Self::NotReady, Self::Unreachable, Self::DrainBlocked, Self::RepairFrozen];
}

/// The oldest first, and each problem of a node once.
pub(super) fn all(view: &View, members: &BTreeMap<String, Member>, operations: &[OpenOperation]) -> Vec<NodeProblem> {
    let down = members.iter().filter(|(_, member)| member.state == NodeState::NotReady);
    let mut problems =
        Vec::from_iter(down.clone().filter_map(|(node, member)| of_node(view.node(node)?, &member.group)));
    let frozen = down.filter(|(_, member)| member.is_frozen);
    problems.extend(frozen.filter_map(|(node, member)| unopened_repair(view, view.node(node)?, &member.group)));
    problems.extend(of_operations(operations));
    problems.extend(of_static_instances(view));
    problems.sort_by_key(|problem| problem.since);
    let mut told = BTreeSet::new();
    problems.retain(|it| told.insert((it.node.clone(), it.problem)));
    problems
}

fn of_node(node: &Node, group: &str) -> Option<NodeProblem> {
    let name = || node.id.name.clone();
    let (problem, why) = match &node.readiness {
        Readiness::Ready => return None,
        Readiness::NoNetwork => (Problem::NotReady, Why::WaitingForCNI { name: name() }),
        Readiness::NotReady(_) => (Problem::NotReady, Why::NodeNotReady { name: name(), message: String::new() }),
        Readiness::Silent => (Problem::Unreachable, Why::NodeUnreachable { name: name() }),
    };
    let (reason, since) = (why.reason().code, node.readiness_since);
    Some(NodeProblem { node: name(), group: group.into(), problem, reason, since })
}

/// No Repair is opened for a node that fails under a freeze. One that is open gives its own reason.
fn unopened_repair(view: &View, node: &Node, group: &str) -> Option<NodeProblem> {
    let name = &node.id.name;
    let is_exempt = node.repair_exemption(true, view.conduct(group).repair.covers(view.host(name))).is_some()
        || view.is_excused(name)
        || view.hold(name).is_some();
    let is_in_hand = view.open_operations_on(name).any(|open| open.is_repair() || open.repair_record().is_some());
    (node.has_failed() && !is_exempt && !is_in_hand).then(|| NodeProblem {
        node: name.clone(),
        group: group.into(),
        problem: Problem::RepairFrozen,
        reason: frozen_code(),
        since: node.readiness_since,
    })
}

fn frozen_code() -> String {
    Freeze::of_cluster(Reason::new("", "")).explained().code
}

fn of_operations(operations: &[OpenOperation]) -> impl Iterator<Item = NodeProblem> {
    // The codes come from the values that make them, so that a new name cannot silence an alert.
    let (text, pods) = (String::new, Names::default);
    let blockers = [
        Why::DrainBlocked { pod: text(), cause: text() },
        Why::EvictionRefused { pod: text(), cause: text() },
        Why::PodOptsOut { pod: text(), key: "" },
        Why::PodCameBack { pod: text() },
        Why::SurgeFailed { pods: pods() },
        Why::DrainTimedOut { pods: pods() },
    ]
    .map(|why| why.reason().code);
    let silent = Why::AgentSilent { name: text() }.reason().code;
    let frozen = frozen_code();
    operations.iter().filter_map(move |it| {
        let problem = match &it.reason {
            reason if blockers.contains(reason) => Problem::DrainBlocked,
            reason if *reason == silent => Problem::Unreachable,
            reason if *reason == frozen && it.type_ == OperationType::Repair => Problem::RepairFrozen,
            _ => return None,
        };
        let (node, group, reason) = (it.node.clone(), it.group.clone(), it.reason.clone());
        Some(NodeProblem { node, group, problem, reason, since: it.phase_began })
    })
}

/// A host that fails its checks is claimed only for a moment each time, so it counts for a group that it could fill.
/// One that no group needs is not tried again, and its last failure says nothing about the present.
fn of_static_instances(view: &View) -> Vec<NodeProblem> {
    let is_short = |group: &&NodeGroup| group.status.as_ref().is_some_and(|it| it.instances < it.desired);
    let short: Vec<(&str, &StaticInstances)> = (view.groups().filter(is_short))
        .filter_map(|group| Some((name(&group.metadata), group.spec.static_instances.as_ref()?)))
        .collect();
    let problem = |instance: &StaticInstance| {
        let (status, metadata) = (instance.status.as_ref()?, &instance.metadata);
        let reason =
            status.retry.as_ref().map(|retry| &retry.failure.code).filter(|it| NO_SSH.contains(&it.as_str()))?;
        let labels = metadata.labels.clone().unwrap_or_default();
        let owner = instance.claim().filter(|claim| claim.step > ClaimStep::Inspect).map(|claim| claim.group.as_str());
        let group = owner.or_else(|| Some(short.iter().find(|(_, wanted)| wanted.selects(&labels))?.0))?;
        let error = status.conditions.iter().find(|condition| condition.type_ == "Error");
        Some(NodeProblem {
            node: status.node_ref.as_ref().map_or(name(metadata), |node| &node.name).into(),
            group: group.into(),
            problem: Problem::Unreachable,
            reason: reason.clone(),
            since: error.map_or(created(metadata), |error| error.last_transition_time.0),
        })
    };
    view.all(Kind::StaticInstance).filter_map(problem).collect()
}
