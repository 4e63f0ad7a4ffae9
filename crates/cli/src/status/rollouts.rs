//! How much of a rollout is left, by the pace of the nodes that have had their turn.

use std::collections::BTreeSet;

use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::host::Host;
use drover_api::operation::{Cause, Operation, Phase};
use kube::ResourceExt;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub group: String,
    pub nodes_left: u32,
    /// Unknown until a node is done, and while the group is halted. Waits for windows and approvals are not in it.
    pub seconds_left: Option<i64>,
}

pub fn of(group: &NodeGroup, hosts: &[Host], operations: &[Operation]) -> Option<Rollout> {
    let (name, status) = (group.name_any(), group.status.as_ref()?);
    let reports = hosts.iter().filter(|host| host.spec.group == name).filter_map(|host| host.status.as_ref());
    let to_disrupt = reports.filter(|report| report.pending_disruption.is_some()).count();
    let stages = [
        (status.nodes.saturating_sub(status.up_to_date), Cause::NewRevision),
        (status.unpatched.unwrap_or(0), Cause::Patch),
        (u32::try_from(to_disrupt).unwrap_or(u32::MAX), Cause::DisruptionDue),
    ];
    let (nodes_left, cause) = stages.into_iter().find(|(nodes, _)| *nodes > 0)?;
    let members = BTreeSet::from_iter(hosts.iter().filter(|host| host.spec.group == name).map(ResourceExt::name_any));
    let is_member = |node: &str| members.contains(node);
    let alike = operations.iter().filter(|it| it.spec.cause == cause && it.spec.revision == status.target_revision);
    let took = |operation: &Operation| {
        let began = operation.status.as_ref()?.steps.iter().find(|step| step.phase > Phase::Waiting)?;
        Some(operation.began(Phase::Succeeded)?.duration_since(began.started_at.0).as_secs())
    };
    let times: Vec<i64> = alike.filter(|it| is_member(&it.spec.node)).filter_map(took).collect();
    let is_at_work = |it: &&Operation| it.is_update() && it.phase().is_open() && it.phase() > Phase::Waiting;
    let at_once = operations.iter().filter(is_at_work).filter(|it| is_member(&it.spec.node)).count().max(1);
    let work = times.iter().sum::<i64>().saturating_mul(nodes_left.into());
    let seconds_left = i64::try_from(times.len() * at_once).ok().and_then(|divisor| work.checked_div(divisor));
    Some(Rollout { group: name, nodes_left, seconds_left: seconds_left.filter(|_| status.halt.is_none()) })
}
