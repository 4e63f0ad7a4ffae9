//! A NodeGroup's counts and conditions.

use drover_api::deckhouse::node_group::{ConditionSummary, NodeGroup, NodeGroupStatus};
use drover_api::names;
use drover_api::operation::Phase;
use drover_api::static_instance::StaticInstance;
use drover_api::status::{Condition, Reason};

use super::agents::Upgrade;
use super::machine::Machine;
use super::membership::{self, Surplus};
use super::rollout::{self, Rollout};
use super::{adoption, cloud, fleet, group, health, instance, maintenance, member_conditions};
use crate::action::{Action, Status, Target};
use crate::object::{Id, Kind, name};
use crate::view::View;
use crate::why::{Names, Why};

pub(super) fn plan<'a>(
    view: &View<'a>,
    group: &'a NodeGroup,
    target: Option<&str>,
    surplus: &Surplus<'a>,
    rollout: Option<&Rollout<'a>>,
    upgrade: &Upgrade<'a>,
) -> Option<Action> {
    let (name, old) = (name(&group.metadata), group.status.clone().unwrap_or_default());
    let serving: Vec<Machine<'a>> = view.nodes_in(name).map(|node| Machine::of_node(view, node)).collect();
    let shown = Vec::from_iter(view.nodes_shown_in(name));
    let without_node = view
        .hosts_in(name)
        .map(|host| Machine::of_host(view, host))
        .filter(|machine| machine.node.is_none_or(|node| node.group().is_none()));
    let machines: Vec<Machine<'a>> = serving.iter().copied().chain(without_node).collect();
    let in_cloud = cloud::status::standing(view, name, &old.last_machine_failures);
    let is_behind = |it: &&Machine<'a>| !is_up_to_date(it, target) || in_cloud.outdated.contains(it.name);
    let out_of_date: Vec<&str> = serving.iter().filter(is_behind).map(|machine| machine.name).collect();
    let newest = view.rendered(name).and_then(|it| it.as_ref().ok()).filter(|it| Some(it.revision.as_str()) == target);
    let halt = rollout.and_then(|rollout| rollout.halt.as_ref());
    let halted = halt.map(|halt| {
        Why::Halted { group: name.into(), name: halt.node.clone(), cause: halt.reason.message.clone() }.reason()
    });

    let mut status = NodeGroupStatus {
        nodes: count(shown.len()),
        ready: count(shown.iter().filter(|node| node.is_ready()).count()),
        up_to_date: count(shown.len() - out_of_date.len()),
        target_revision: target.map(String::from),
        observed_generation: group.metadata.generation,
        kubernetes_version: newest.map(|it| format!("1.{}", it.version.minor)).or(old.kubernetes_version.clone()),
        kubelet_version: newest.map(|it| it.version.to_string()).or(old.kubelet_version.clone()),
        kubernetes_version_reason: newest.map(|it| it.version_reason.clone()).or(old.kubernetes_version_reason.clone()),
        last_good_revision: rollout.and_then(|it| it.proven(view)).map(String::from).or(old.last_good_revision.clone()),
        halt: halt.cloned(),
        unpatched: rollout.and_then(Rollout::unpatched).map(count),
        disruption: rollout.and_then(|rollout| rollout.disruption.clone()),
        ..sizes(view, group, &in_cloud)
    };
    let troubles: Vec<(&str, Why)> =
        machines.iter().filter_map(|machine| Some((machine.name, trouble(view, machine)?))).collect();
    let node_fault = || troubles.iter().find(|(_, why)| why.is_fault()).map(about_node);
    let error = (configuration_error(view, name).or(halted).or(in_cloud.error))
        .or_else(|| adoption::contest(view, name).or(upgrade.failure(name)).map(|why| why.reason()))
        .or_else(|| size_error(view, group, surplus).filter(|_| !view.is_observed(name)))
        .or_else(node_fault);
    let not_ready = not_ready(&status, &troubles);

    status.error = error.as_ref().map(|error| error.message.clone()).unwrap_or_default();
    status.condition_summary = Some(ConditionSummary {
        ready: if error.is_none() && not_ready.is_none() { "True" } else { "False" }.into(),
        status_message: error.as_ref().or(not_ready.as_ref()).map(|reason| reason.code.clone()).unwrap_or_default(),
    });
    let condition = |type_, holds_if_well: bool, problem: Option<Reason>| {
        let holds = problem.is_none() == holds_if_well;
        Condition::new(type_, holds, problem.unwrap_or(Reason::new("AsDeclared", "")), &old.conditions, view.stamp())
    };
    status.conditions = vec![
        condition("Ready", true, not_ready),
        condition("Error", false, error.clone()),
        condition("Scaling", false, scaling(group, &status)),
        condition("UpToDate", true, lag(out_of_date, halt.is_some())),
    ];
    let passing = member_conditions::all(view, name, &serving, rollout, upgrade).into_iter();
    status.conditions.extend(passing.map(|(type_, reason)| condition(type_, false, Some(reason))));
    status.conditions.extend(fleet::fields_without_effect(view, &group.spec.fields_without_effect(), &old.conditions));

    let (id, is_news) = (Id::from(&group.metadata), status.error != old.error);
    let action = (Some(&status) != group.status.as_ref())
        .then(|| Action::set_status(id.clone(), Status::Group(Box::new(status))))?;
    Some(match error.filter(|_| is_news) {
        Some(error) => action.noting(Kind::Group, id, true, error),
        None => action,
    })
}

fn not_ready(status: &NodeGroupStatus, troubles: &[(&str, Why)]) -> Option<Reason> {
    (status.ready < status.nodes.max(status.desired)).then(|| {
        let summary = Reason::new(
            "NodesNotReady",
            format!("{} of {} nodes are Ready", status.ready, status.nodes.max(status.desired)),
        );
        troubles.first().filter(|(_, why)| matches!(why, Why::WaitingForCNI { .. })).map_or(summary, about_node)
    })
}

fn scaling(group: &NodeGroup, status: &NodeGroupStatus) -> Option<Reason> {
    ((group.spec.static_instances.is_some() || group.spec.cloud_instances.is_some())
        && status.instances != status.desired)
        .then(|| Reason::new("CountDiffers", format!("has {} hosts and wants {}", status.instances, status.desired)))
}

fn lag(out_of_date: Vec<&str>, is_halted: bool) -> Option<Reason> {
    let progress = match is_halted {
        true => "the rollout has stopped",
        false => "they take turns, and a node that is down or held waits until it is back",
    };
    (!out_of_date.is_empty()).then(|| Why::OutOfDate { nodes: out_of_date.into_iter().collect(), progress }.reason())
}

fn count(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

fn sizes(view: &View<'_>, group: &NodeGroup, in_cloud: &cloud::status::Standing) -> NodeGroupStatus {
    let name = name(&group.metadata);
    let hosts = group.spec.static_instances.as_ref().map_or(0, |instances| instances.count as usize);
    // A host that keeps failing its checks is claimed only for a moment each time, and is not worth a write.
    let held = membership::members(view, name).len() - on_retrial(view, name).count();
    NodeGroupStatus {
        instances: count(held + in_cloud.instances),
        desired: count(hosts + in_cloud.desired),
        min: count(hosts + in_cloud.min),
        max: count(hosts + in_cloud.max),
        standby: count(in_cloud.standby),
        last_machine_failures: in_cloud.failures.clone(),
        ..NodeGroupStatus::default()
    }
}

fn on_retrial<'a>(view: &View<'a>, group: &str) -> impl Iterator<Item = &'a StaticInstance> {
    view.instances_in(group).filter(|instance| instance::is_on_retrial(instance))
}

/// A node without an agent has nothing to catch up with.
fn is_up_to_date(machine: &Machine<'_>, target: Option<&str>) -> bool {
    machine.host.is_none() || machine.report().zip(target).is_some_and(|(report, target)| rollout::has(report, target))
}

fn trouble<'a>(view: &View<'a>, machine: &Machine<'a>) -> Option<Why> {
    if let Some(operation) = machine.retirement(view).filter(|operation| operation.phase() > Phase::Waiting) {
        return Some(Why::Retiring { operation: name(&operation.metadata).into() });
    }
    if machine.operations(view).any(|open| open.phase() > Phase::Waiting && (open.spec.disrupts || !open.is_update())) {
        return maintenance::silence(view, machine).or(Some(Why::ComingBack { name: machine.name.into() }));
    }
    let link =
        machine.host.and_then(|host| host.spec.identity.instance.as_ref()).filter(|_| machine.instance.is_none());
    let ssh_failure = machine
        .instance
        .and_then(|instance| instance.status.as_ref()?.retry.as_ref())
        .filter(|_| machine.node.is_none());
    (link.map(|link| Why::InstanceMissing { name: machine.name.into(), instance: link.name.clone() }))
        .or(ssh_failure.map(|retry| Why::Reported(retry.failure.clone())))
        .or_else(|| maintenance::silence(view, machine))
        .or_else(|| health::trouble(view, machine))
}

fn about_node((node, why): &(&str, Why)) -> Reason {
    let reason = why.reason();
    if matches!(why, Why::Reported(_)) {
        Reason::new(&reason.code, format!("node {node}: {}", reason.message))
    } else {
        reason
    }
}

fn configuration_error(view: &View<'_>, group: &str) -> Option<Reason> {
    let rendered = match view.rendered(group)? {
        Ok(rendered) => rendered,
        Err(faults) => return faults.first().map(|fault| fault.reason.clone()),
    };
    let published = [
        (Kind::Bundle, names::bundle_secret(group, &rendered.revision)),
        (Kind::GroupRole, names::group_role(group)),
        (Kind::JoinScript, names::join_script_secret(group)),
    ];
    let refused = || published.into_iter().find_map(|(kind, name)| view.failure(&Target::Object(kind, name))).cloned();
    group::shortfall(view, group).or_else(refused)
}

fn size_error<'a>(view: &View<'a>, group: &'a NodeGroup, surplus: &Surplus<'a>) -> Option<Reason> {
    let (group, wanted) = (name(&group.metadata), group.spec.static_instances.as_ref()?);
    if surplus.left_over > 0 {
        return Some(Why::NoSafeHostToRetire { excess: surplus.left_over, nodes: surplus.protected.clone() }.reason());
    }
    let (count, held) =
        (wanted.count as usize, membership::members(view, group).len() - on_retrial(view, group).count());
    if held >= count {
        return None;
    }
    let mut failing = Vec::new();
    let mut usable = 0;
    for candidate in membership::selected(view, wanted).chain(on_retrial(view, group)) {
        match instance::fault(view, candidate) {
            Some(why) => failing.push(format!("{} ({})", name(&candidate.metadata), why.reason().code)),
            None => usable += 1,
        }
    }
    failing.sort();
    let failing: Names = failing.into_iter().collect();
    let failing = if failing.is_empty() { String::new() } else { format!(" and well: see {failing}") };
    (held + usable < count).then(|| Why::TooFewHosts { count, held, failing }.reason())
}
