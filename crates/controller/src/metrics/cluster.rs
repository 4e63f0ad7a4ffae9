//! The gauges of how the cluster stands, made anew for each scrape.

use drover_api::deckhouse::node_group::NodeGroupStatus;
use drover_api::gate::Pool;
use drover_api::operation::OperationType;
use drover_api::status::Condition;
use drover_planner::Overview;
use drover_planner::overview::{NodeState, Problem};
use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{GROUP, word};

/// For each group and problem. An outage must not also flood the monitoring with series.
const MOST_NAMED: i64 = 10;

type GroupGauge = (&'static str, &'static str, fn(&NodeGroupStatus) -> u32);
const GROUP_GAUGES: [GroupGauge; 9] = [
    ("ready", "Members of the group that are Ready", |group| group.ready),
    ("nodes", "Members of the group", |group| group.nodes),
    ("instances", "Hosts and machines that the group holds", |group| group.instances),
    ("desired", "Hosts and machines that the group should hold", |group| group.desired),
    ("min", "The fewest that the group may hold", |group| group.min),
    ("max", "The most that the group may hold", |group| group.max),
    ("up_to_date", "Members that run the group's target revision", |group| group.up_to_date),
    ("standby", "Spare nodes of the group", |group| group.standby),
    ("has_errors", "1 while the group's status reports an error", |group| u32::from(!group.error.is_empty())),
];

/// One metric, with `N` labels.
struct Gauges<const N: usize> {
    labels: [&'static str; N],
    family: Family<[(&'static str, String); N], Gauge>,
}

impl<const N: usize> Gauges<N> {
    fn new(registry: &mut Registry, name: &str, help: &str, labels: [&'static str; N]) -> Self {
        let family = Family::default();
        registry.register(name, help, family.clone());
        Self { labels, family }
    }

    /// It starts at 0.
    fn at(&self, values: [&str; N]) -> Gauge {
        self.family.get_or_create(&std::array::from_fn(|index| (self.labels[index], values[index].into()))).clone()
    }
}

impl Gauges<2> {
    /// Gives each group a series for each value of the second label, so that a count of none is 0 and not a gap.
    fn start_at_zero<const M: usize>(&self, overview: &Overview, values: [String; M]) {
        for group in overview.groups.keys() {
            for value in &values {
                self.at([group, value]);
            }
        }
    }
}

pub(super) fn register(registry: &mut Registry, overview: &Overview, now: Timestamp) {
    groups(registry, overview);
    rollouts(registry, overview);
    nodes(registry, overview);
    problems(registry, overview, now);
    operations(registry, overview, now);
    gate(registry, overview);
    supply(registry, overview);
}

fn groups(registry: &mut Registry, overview: &Overview) {
    for (name, help, read) in GROUP_GAUGES {
        let gauges = Gauges::new(registry, &format!("d8_node_group_{name}"), help, [GROUP]);
        for (group, status) in &overview.groups {
            gauges.at([group]).set(read(status).into());
        }
    }
    let of_groups = overview.groups.iter().map(|(group, status)| (group, &status.conditions));
    conditions(registry, "drover_node_group_condition", GROUP, of_groups);
}

fn conditions<'a>(
    registry: &mut Registry,
    name: &str,
    label: &'static str,
    objects: impl IntoIterator<Item = (&'a String, &'a Vec<Condition>)>,
) {
    let gauges = Gauges::new(registry, name, "1 while the condition is True", [label, "condition", "reason"]);
    for (object, conditions) in objects {
        for condition in conditions {
            gauges.at([object, &condition.type_, &condition.reason]).set(condition.holds().into());
        }
    }
}

fn rollouts(registry: &mut Registry, overview: &Overview) {
    let labels = [GROUP, "target_revision", "last_good_revision", "kubelet_version"];
    let info = Gauges::new(registry, "drover_rollout_info", "What the group's members should run", labels);
    let unpatched =
        Gauges::new(registry, "drover_unpatched_nodes", "Members that lack this round of patching", [GROUP]);
    let help = "1 while a failure on this node stops the group's rollout";
    let halted = Gauges::new(registry, "drover_rollout_halted", help, [GROUP, "node", "reason"]);
    for (group, status) in &overview.groups {
        let texts = [&status.target_revision, &status.last_good_revision, &status.kubelet_version];
        let [target, last_good, kubelet] = texts.map(|text| text.as_deref().unwrap_or_default());
        info.at([group, target, last_good, kubelet]).set(1);
        unpatched.at([group]).set(status.unpatched.unwrap_or_default().into());
        if let Some(halt) = &status.halt {
            halted.at([group, &halt.node, &halt.reason.code]).set(1);
        }
    }
    let agents = Gauges::new(registry, "drover_agents", "Hosts, by the version of their agent", [GROUP, "version"]);
    for ((group, version), count) in &overview.agents {
        agents.at([group, version]).set((*count).into());
    }
}

fn nodes(registry: &mut Registry, overview: &Overview) {
    let states = Gauges::new(registry, "drover_nodes", "Members, by whether they take pods", [GROUP, "state"]);
    let help = "1 for each member, to join other metrics of a node to its group";
    let info = Gauges::new(registry, "drover_node_info", help, [GROUP, "node", "address"]);
    let frozen = Gauges::new(registry, "drover_frozen_nodes", "Members that a freeze covers", [GROUP]);
    states.start_at_zero(overview, NodeState::ALL.map(word));
    for group in overview.groups.keys() {
        frozen.at([group]);
    }
    for (node, member) in &overview.members {
        states.at([&member.group, &word(member.state)]).inc();
        frozen.at([&member.group]).inc_by(member.is_frozen.into());
        info.at([&member.group, node, &member.address]).set(1);
    }
    let help = "1 for each node that is in no NodeGroup";
    let unmanaged = Gauges::new(registry, "d8_unmanaged_nodes_on_cluster", help, ["node"]);
    for node in &overview.unmanaged_nodes {
        unmanaged.at([node]).set(1);
    }
}

fn problems(registry: &mut Registry, overview: &Overview, now: Timestamp) {
    let counts = Gauges::new(registry, "drover_node_problems", "Nodes that have the problem", [GROUP, "problem"]);
    let (help, labels) = ("Age of each of the oldest problems", [GROUP, "problem", "node", "reason"]);
    let ages = Gauges::new(registry, "drover_node_problem_age_seconds", help, labels);
    counts.start_at_zero(overview, Problem::ALL.map(word));
    for found in &overview.problems {
        let problem = word(found.problem);
        let older = counts.at([&found.group, &problem]).inc();
        if older < MOST_NAMED {
            ages.at([&found.group, &problem, &found.node, &found.reason]).set(age(found.since, now));
        }
    }
}

fn operations(registry: &mut Registry, overview: &Overview, now: Timestamp) {
    let labels = [GROUP, "type", "phase", "reason"];
    let counts = Gauges::new(registry, "drover_open_operations", "Open Operations, by what they wait for", labels);
    let help = "The longest that any of them has been in its phase";
    let ages = Gauges::new(registry, "drover_operation_phase_age_seconds", help, labels);
    let help = "Open repairs, by their symptom and what was found";
    let repairs = Gauges::new(registry, "drover_open_repairs", help, [GROUP, "cause", "diagnosis"]);
    for open in &overview.operations {
        let (type_, phase) = (word(open.type_), word(open.phase));
        let values = [&*open.group, &type_, &phase, &open.reason];
        counts.at(values).inc();
        let longest = ages.at(values);
        longest.set(longest.get().max(age(open.phase_began, now)));
        if open.type_ == OperationType::Repair {
            repairs.at([&open.group, &word(open.cause), &open.diagnosis]).inc();
        }
    }
}

fn gate(registry: &mut Registry, overview: &Overview) {
    let gate = &overview.gate;
    registry.register("drover_paused", "1 while all work is paused", super::flag(gate.pause.is_some()));
    let slots = Gauges::new(registry, "drover_slots", "Slots in use, by the limit that they draw on", [GROUP, "pool"]);
    let marked = Gauges::new(registry, "drover_marked_nodes", "Nodes that are held or excused", [GROUP, "mark"]);
    let marks = [("Held", &gate.holds), ("Excused", &gate.excused)];
    slots.start_at_zero(overview, [Pool::Budget, Pool::Repair].map(word));
    marked.start_at_zero(overview, marks.map(|(mark, _)| mark.into()));
    for slot in &gate.slots {
        slots.at([&slot.group, &word(slot.pool)]).inc();
    }
    for (mark, nodes) in marks {
        for node in nodes.keys() {
            marked.at([overview.members.get(node).map_or("", |member| &member.group), mark]).inc();
        }
    }
    let help = "1 for each place that a freeze covers";
    let freezes = Gauges::new(registry, "drover_freeze_info", help, [GROUP, "domain", "reason"]);
    for freeze in &gate.freezes {
        let [group, domain] = [&freeze.group, &freeze.domain].map(|place| place.as_deref().unwrap_or_default());
        freezes.at([group, domain, &freeze.reason.code]).set(1);
    }
}

fn supply(registry: &mut Registry, overview: &Overview) {
    let hosts = Gauges::new(registry, "drover_static_instances", "StaticInstances, by phase", ["phase"]);
    for phase in &overview.static_instances {
        hosts.at([&word(phase)]).inc();
    }
    let machines = Gauges::new(registry, "drover_cloud_machines", "Instances, by phase", ["provider", GROUP, "phase"]);
    for (provider, group, phase) in &overview.machines {
        machines.at([provider, group, &word(phase)]).inc();
    }
    conditions(registry, "drover_provider_condition", "provider", &overview.providers);
}

/// The moment may come from another machine's clock.
fn age(since: Timestamp, now: Timestamp) -> i64 {
    now.duration_since(since).as_secs().max(0)
}
