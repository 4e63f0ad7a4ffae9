//! The parts of a Host's spec that pass no gate.

use drover_api::host::{HostSpec, RunKind, RunOrder};
use drover_api::status::time;

use super::machine::Machine;
use super::{restore, rollout};
use crate::view::View;

/// Until it takes pods a host follows its group, so that mending a manifest mends a failing join.
pub(super) fn order_join(view: &View<'_>, spec: &mut HostSpec) {
    let revision = view.group(&spec.group).and_then(rollout::revision_for_joins);
    if let Some(revision) = revision.filter(|_| !spec.identity.keeps_kubelet) {
        spec.revision = Some(revision.into());
        let join_id = spec.identity.join_id.clone();
        spec.run.get_or_insert_with(|| RunOrder::new(join_id, RunKind::Join, time(view.stamp()), ""));
    }
}

/// While the group is gone or the API servers are not known, the host keeps what it was last told.
pub(super) fn keep_current(view: &View<'_>, spec: &mut HostSpec) {
    spec.api_servers = view.resolved().api_servers.clone().or(spec.api_servers.take());
    if let Some(grants) = view.grants(&spec.group).filter(|_| !restore::withholds_grants(view, spec)) {
        spec.grants = Some(grants.clone());
    }
}

/// An order that failed before it changed anything is over when the manifests go back to what the host has.
pub(super) fn withdraw_failed_order<'a>(view: &View<'a>, machine: &Machine<'a>, spec: &mut HostSpec) {
    let has_failed = machine.host.and_then(|host| host.order()?.1?.failure.as_ref()).is_some();
    let target = has_failed.then(|| view.group(&spec.group)?.target_revision).flatten();
    if let Some((target, report)) = target.zip(machine.report())
        && spec.revision.as_deref() != Some(target)
        && rollout::has(report, target)
        && machine.update(view).is_none()
    {
        (spec.revision, spec.run) = (Some(target.into()), None);
    }
}
