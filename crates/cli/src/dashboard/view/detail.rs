//! All that the page knows of one node. Its annotations are left out, since other tools keep secrets there.

use drover_api::operation::Operation;
use drover_api::text_map::TextMap;
use drover_planner::object::Readiness;

use super::{Entry, Member, State, timeline};
use crate::dashboard::{Node, Objects};
use crate::status::Problem;

pub struct Detail<'a> {
    pub name: &'a str,
    /// With its note. `None` if there is no such member, as after a retirement.
    pub state: Option<(State, String)>,
    pub facts: Vec<(&'static str, String)>,
    pub labels: Option<&'a TextMap>,
    pub operation: Option<&'a Operation>,
    pub problems: Vec<Problem>,
    pub timeline: Vec<Entry<'a>>,
}

impl<'a> Detail<'a> {
    pub(super) fn new(name: &'a str, objects: &'a Objects, members: &[Member<'a>], problems: &[Problem]) -> Self {
        let member = members.iter().find(|member| member.name == name);
        let (node, host) = (member.and_then(|member| member.node), objects.hosts.get(name));
        let report = host.and_then(|host| host.status.as_ref());
        let group = member.and_then(|member| member.group);
        let target = group.and_then(|group| objects.groups.get(group)?.status.as_ref()?.target_revision.clone());
        let facts = [
            ("Group", group.map(String::from)),
            ("Condition", node.map(condition)),
            ("Addresses", node.map(|node| node.record.addresses.join(", "))),
            ("Kubelet", node.map(|node| node.kubelet_version.clone())),
            ("Kernel", report.and_then(|it| it.kernel.clone())),
            ("Agent", report.and_then(|it| it.agent_version.clone())),
            ("Revision", report.and_then(|it| it.applied_revision.clone())),
            ("Target", host.and(target)),
            ("Step", report.and_then(|it| it.step.clone())),
        ];
        let instance = host.and_then(|host| host.spec.identity.instance.as_ref()).map_or(name, |link| &link.name);
        let is_own = |problem: &&Problem| match problem.kind.as_str() {
            "Node" | "Host" | "Instance" => problem.name == name,
            "StaticInstance" => problem.name == instance,
            _ => false,
        };
        Self {
            name,
            state: member.map(|member| (member.state, member.note.clone())),
            facts: facts
                .into_iter()
                .filter_map(|(what, value)| Some((what, value.filter(|it| !it.is_empty())?)))
                .collect(),
            labels: node.map(|node| &node.record.labels),
            operation: member.and_then(|member| member.operation),
            problems: problems.iter().filter(is_own).cloned().collect(),
            timeline: timeline::of_node(objects, name),
        }
    }
}

fn condition(node: &Node) -> String {
    let readiness = match &node.record.readiness {
        Readiness::Ready => "Ready".into(),
        Readiness::NoNetwork => "Waits for a network plug-in".into(),
        Readiness::NotReady(message) => format!("Not Ready: {message}"),
        Readiness::Silent => "Its kubelet does not report".into(),
    };
    let others = node.record.conditions.iter().filter(|it| it.status == "True").map(|it| it.type_.to_string());
    let cordon = node.record.unschedulable.then(|| "cordoned".into());
    Vec::from_iter([readiness].into_iter().chain(cordon).chain(others)).join("; ")
}
