//! A node whose host a rollout may update.

use super::halt::failure;
use crate::decide::machine::Machine;
use crate::object::Node;
use crate::snapshot::GroupTerms;
use crate::view::View;
use drover_api::host::{Host, HostStatus};

/// A node in service whose host drover configures.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub machine: Machine<'a>,
    pub node: &'a Node,
    pub host: &'a Host,
    pub report: &'a HostStatus,
    /// Its last update failed, in the steps or after them.
    pub has_failed: bool,
}

impl<'a> Member<'a> {
    pub fn of(view: &View<'a>, machine: Machine<'a>) -> Option<Self> {
        let host = machine.host?;
        let node = machine
            .serving_node()
            .filter(|it| it.stored_join_id().is_some() && it.group() == Some(&host.spec.group))?;
        // An adopted node has pods from the start, so even its first revision is an update.
        let is_member = |report: &&HostStatus| match report.applied_revision {
            Some(_) => host.spec.revision.is_some(),
            None => host.spec.identity.keeps_kubelet,
        };
        let report = machine.report().filter(|report| is_member(report) && !report.cleaned)?;
        (!machine.is_being_cleaned()).then_some(Self {
            machine,
            node,
            host,
            report,
            has_failed: failure(view, host).is_some(),
        })
    }

    pub fn has(&self, revision: &str) -> bool {
        has(self.report, revision)
    }

    /// An update has left it other than it should be.
    pub fn is_touched(&self) -> bool {
        self.has_failed || self.report.partial_revision.is_some()
    }

    /// A node that is down gets only the last good revision, or what may mend the one that broke it.
    pub(super) fn may_get(&self, target: &str, terms: GroupTerms<'_>) -> bool {
        let is_new = self.report.applied_revision.is_none() && !self.is_touched();
        self.node.is_ready()
            || (!is_new && terms.last_good_revision.is_none_or(|good| good == target || !self.has(good)))
    }
}

pub fn has(report: &HostStatus, revision: &str) -> bool {
    report.applied_revision.as_deref() == Some(revision) && report.partial_revision.is_none()
}
