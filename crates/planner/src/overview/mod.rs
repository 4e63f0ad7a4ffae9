//! What the metrics show. It is read from stored statuses, so its reasons are those of `drover status`.

mod problems;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use drover_api::cloud::{self, CloudProvider, Instance};
use drover_api::deckhouse::node_group::NodeGroupStatus;
use drover_api::gate::{GateSpec, Pool};
use drover_api::host::Host;
use drover_api::names::DRAINED_ANNOTATION;
use drover_api::operation::{Cause, Operation, OperationType, Phase};
use drover_api::static_instance::{self, StaticInstance};
use drover_api::status::Condition;
use jiff::Timestamp;

pub use self::problems::{NodeProblem, Problem};
use crate::decide;
use crate::object::{Kind, Node, created, name};
use crate::view::View;

#[derive(Clone, Debug, Default)]
pub struct Overview {
    pub groups: BTreeMap<String, NodeGroupStatus>,
    /// By node name.
    pub members: BTreeMap<String, Member>,
    /// Nodes in no group, or in one that is gone.
    pub unmanaged_nodes: Vec<String>,
    pub operations: Vec<OpenOperation>,
    /// The oldest first.
    pub problems: Vec<NodeProblem>,
    pub gate: GateSpec,
    pub freezes: usize,
    /// How many Hosts there are of each group and agent version.
    pub agents: BTreeMap<(String, String), u32>,
    pub static_instances: Vec<static_instance::InstancePhase>,
    /// Each cloud machine's provider, group and phase.
    pub machines: Vec<(String, String, cloud::InstancePhase)>,
    pub providers: BTreeMap<String, Vec<Condition>>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub group: String,
    pub state: NodeState,
    /// A freeze covers it.
    pub is_frozen: bool,
    /// Its first IP, or empty.
    pub address: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    InService,
    /// Ready, and cordoned by someone else or for a repair.
    Cordoned,
    /// Cordoned or not Ready, for work that took it out of service within the budget, or since it was drained.
    Maintenance,
    NotReady,
}

#[derive(Clone, Debug)]
pub struct OpenOperation {
    pub node: String,
    /// Empty if the node is in none.
    pub group: String,
    pub type_: OperationType,
    pub cause: Cause,
    pub phase: Phase,
    pub phase_began: Timestamp,
    /// The code of what it waits for, or empty.
    pub reason: String,
    /// The code of what a repair has found, or empty.
    pub diagnosis: String,
}

impl NodeState {
    pub const ALL: [Self; 4] = [Self::InService, Self::Cordoned, Self::Maintenance, Self::NotReady];

    fn of(node: &Node, is_planned: bool) -> Self {
        // A drain's Operation ends once the node is empty, and its owner may then switch it off.
        let is_drained = node.unschedulable && node.annotations.contains_key(DRAINED_ANNOTATION);
        match () {
            () if node.is_in_service() => Self::InService,
            () if is_planned || is_drained => Self::Maintenance,
            () if node.is_ready() => Self::Cordoned,
            () => Self::NotReady,
        }
    }
}

impl Overview {
    pub(crate) fn of(view: &View) -> Self {
        let groups: BTreeMap<_, _> = view
            .groups()
            .map(|group| (name(&group.metadata).to_owned(), group.status.clone().unwrap_or_default()))
            .collect();
        let gate = view.gate().map(|gate| gate.spec.clone()).unwrap_or_default();
        let members = members(view, &groups, &gate);
        let open = view.all::<Operation>(Kind::Operation).filter(|operation| operation.phase().is_open());
        let operations = Vec::from_iter(open.map(|operation| OpenOperation::of(view, operation, &members)));
        let unmanaged = view.nodes().map(|node| &node.id.name).filter(|node| !members.contains_key(*node));
        let machine = |it: &Instance| (it.spec.provider.clone(), it.spec.group.clone(), it.phase());
        let provider =
            |it: &CloudProvider| (name(&it.metadata).into(), it.status.clone().unwrap_or_default().conditions);
        Self {
            unmanaged_nodes: unmanaged.cloned().collect(),
            problems: problems::all(view, &members, &operations),
            freezes: gate.freezes.len(),
            agents: agents(view),
            static_instances: view.all(Kind::StaticInstance).map(StaticInstance::phase).collect(),
            machines: view.all(Kind::CloudInstance).map(machine).collect(),
            providers: view.all(Kind::Provider).map(provider).collect(),
            groups,
            members,
            operations,
            gate,
        }
    }
}

impl OpenOperation {
    fn of(view: &View, operation: &Operation, members: &BTreeMap<String, Member>) -> Self {
        let (spec, status) = (&operation.spec, operation.status.as_ref());
        let member_of = members.get(&spec.node).map(|member| &member.group);
        let step = status.and_then(|status| status.steps.last());
        let diagnosis = operation.repair_record().and_then(|record| record.diagnosis.as_ref());
        Self {
            node: spec.node.clone(),
            group: member_of.or_else(|| Some(&view.host(&spec.node)?.spec.group)).cloned().unwrap_or_default(),
            type_: spec.type_,
            cause: spec.cause,
            phase: operation.phase(),
            phase_began: step.map_or(created(&operation.metadata), |step| step.started_at.0),
            reason: status.and_then(|status| Some(status.reason.as_ref()?.code.clone())).unwrap_or_default(),
            diagnosis: diagnosis.map(|diagnosis| diagnosis.code.clone()).unwrap_or_default(),
        }
    }
}

fn members(view: &View, groups: &BTreeMap<String, NodeGroupStatus>, gate: &GateSpec) -> BTreeMap<String, Member> {
    // An update that disturbs no pod explains no failure.
    let is_planned = |it: &Operation| it.phase().is_open() && !it.is_repair() && (it.spec.disrupts || !it.is_update());
    let slots = gate.slots.iter().filter(|slot| slot.pool == Pool::Budget);
    let slots = slots.filter(|slot| view.get(Kind::Operation, &slot.operation).is_some_and(is_planned));
    let planned: BTreeSet<&String> = slots.map(|slot| &slot.node).collect();
    let member = |group: &String, node: &Node| {
        let state = NodeState::of(node, planned.contains(&node.id.name));
        let address = node.addresses.first().cloned().unwrap_or_default();
        let is_frozen =
            gate.freezes.iter().any(|freeze| node.group().is_some() && decide::freeze::covers(freeze, node));
        (node.id.name.clone(), Member { group: group.clone(), state, is_frozen, address })
    };
    groups.keys().flat_map(|group| view.nodes_shown_in(group).map(move |node| member(group, node))).collect()
}

fn agents(view: &View) -> BTreeMap<(String, String), u32> {
    let mut agents = BTreeMap::new();
    for host in view.all::<Host>(Kind::Host) {
        if let Some(version) = host.status.as_ref().and_then(|status| status.agent_version.as_ref()) {
            *agents.entry((host.spec.group.clone(), version.clone())).or_default() += 1;
        }
    }
    agents
}
