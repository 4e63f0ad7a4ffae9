//! What a failed run says against its revision.

use super::member::{Member, has};
use crate::attempts::later;
use crate::decide::machine::Machine;
use crate::decide::rerun;
use crate::object::{Kind, name};
use crate::snapshot::GroupTerms;
use crate::view::View;
use drover_api::deckhouse::node_group::Halt;
use drover_api::host::{Host, REBOOT_LOOP, RunKind};
use drover_api::operation::Operation;
use drover_api::status::{Reason, time};
use jiff::SignedDuration;

/// How long a failure of a revision that had run well halts a group whose time between reruns is not known.
const REST_WITHOUT_EPOCH: SignedDuration = SignedDuration::from_hours(4);

/// What the host's last run, or its node afterwards, says against the revision that it was given.
pub(super) fn failure<'a>(view: &View<'a>, host: &'a Host) -> Option<&'a Reason> {
    let (order, answer) = host.order().filter(|(order, _)| order.kind != RunKind::Reboot)?;
    answer.and_then(|answer| answer.failure.as_ref()).or_else(|| {
        let operation = view.get::<Operation>(Kind::Operation, order.operation.as_ref()?)?;
        operation.failure().filter(|_| operation.metadata.uid.as_ref() == Some(&order.id))
    })
}

pub(super) fn reported<'a>(view: &View<'a>, group: &str, terms: GroupTerms<'_>, host: &'a Host) -> Option<Halt> {
    let (reason, (order, answer), revision) =
        (failure(view, host)?.clone(), host.order()?, host.spec.revision.clone()?);
    let patch_round = order.patch.as_ref().map(|patch| patch.round.clone());
    let had_run_well = answer.is_some_and(|answer| answer.failure.is_some())
        && patch_round.is_none()
        && reason.code != REBOOT_LOOP
        && has(host.status.as_ref()?, &revision);
    let next_epoch = || rerun::epoch(view, group, terms, order.ordered_at.0).map(|epoch| epoch.end);
    Some(Halt {
        reason,
        until: had_run_well.then(|| time(next_epoch().unwrap_or(later(order.ordered_at.0, REST_WITHOUT_EPOCH)))),
        revision,
        patch_round,
        retry: order.retry.clone(),
        node: name(&host.metadata).into(),
    })
}

/// Whether the machine was last given a revision that failed on it, and that no other node runs well. On a failed disk,
/// any revision fails.
pub fn is_to_blame<'a>(view: &View<'a>, machine: &Machine<'a>) -> bool {
    let (Some(host), Some(terms)) = (machine.host, view.group(machine.group())) else { return false };
    let has_disk = machine.report().is_none_or(|report| report.disk_failure.is_none());
    let has_failed =
        has_disk && (failure(view, host).is_some() || terms.halt.is_some_and(|halt| halt.node == machine.name));
    let Some(revision) = host.spec.revision.as_deref().filter(|it| has_failed && Some(*it) != terms.last_good_revision)
    else {
        return false;
    };
    let mut members = view.hosts_in(machine.group()).filter_map(|host| Member::of(view, Machine::of_host(view, host)));
    !members.any(|it| it.machine.name != machine.name && it.has(revision) && !it.has_failed && it.node.is_ready())
}

/// What a host that joins is given: not a revision that has failed.
pub fn revision_for_joins(terms: GroupTerms<'_>) -> Option<&str> {
    let has_failed = terms.halt.is_some_and(|halt| Some(&*halt.revision) == terms.target_revision);
    terms.last_good_revision.filter(|_| has_failed).or(terms.target_revision)
}
