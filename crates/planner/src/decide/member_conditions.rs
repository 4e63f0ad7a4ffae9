//! The conditions of a NodeGroup that are there only while they hold.

use drover_api::host::Host;
use drover_api::labels;
use drover_api::status::Reason;

use super::adoption;
use super::agents::Upgrade;
use super::machine::Machine;
use super::rollout::Rollout;
use crate::object::Condition;
use crate::view::View;
use crate::why::{Names, Why};

const PRESSURES: [&str; 3] = ["MemoryPressure", "DiskPressure", "PIDPressure"];

pub(super) fn all<'a>(
    view: &View<'a>,
    group: &str,
    serving: &[Machine<'a>],
    rollout: Option<&Rollout<'a>>,
    upgrade: &Upgrade<'a>,
) -> Vec<(&'static str, Reason)> {
    let updating = serving.iter().find_map(|machine| machine.update(view));
    let updating = updating.map(|open| Why::UpdateOpen { operation: crate::object::name(&open.metadata).into() });
    let disruption = rollout.and_then(|rollout| rollout.unapproved(view));
    // Also a host whose Node is gone still has its users.
    let has_users = |host: &&Host| host.status.as_ref().is_some_and(|it| it.applied_revision.is_some() && !it.cleaned);
    let unconfirmed = view.hosts_in(group).filter(has_users).filter(|host| !host.has_confirmed_grants());
    let nodes: Names = unconfirmed.map(|host| crate::object::name(&host.metadata)).collect();
    let is_pressure = |it: &Condition| it.status == "True" && PRESSURES.contains(&it.type_.as_str());
    let pressed: Names =
        view.nodes_in(group).filter(|it| it.conditions.iter().any(is_pressure)).map(|it| &it.id.name).collect();
    let conditions = [
        ("UnderPressure", (!pressed.is_empty()).then_some(Why::UnderPressure { nodes: pressed })),
        ("Updating", updating),
        ("WaitingForDisruptiveApproval", disruption),
        ("AccessUnconfirmed", (!nodes.is_empty()).then_some(Why::AccessUnconfirmed { nodes })),
        ("LabelsRefused", serving.iter().find_map(refused_labels)),
        ("Observing", adoption::report(view, group)),
        ("AgentsBehind", upgrade.progress(group)),
    ];
    conditions.into_iter().filter_map(|(type_, why)| Some((type_, why?.reason()))).collect()
}

fn refused_labels(machine: &Machine<'_>) -> Option<Why> {
    let local = machine.report()?.local_labels.as_ref()?;
    let ours = local.labels.iter().find_map(|(key, value)| Some(format!("{key:?} {}", labels::refusal(key, value)?)));
    Some(Why::LabelRefused { name: machine.name.into(), refusal: ours.or(local.refused.first().cloned())? })
}
