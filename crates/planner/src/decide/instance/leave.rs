//! From an Operation's order to clean, to a host that is free or set aside.

use drover_api::host::Host;
use drover_api::operation::{Cause, Operation};
use drover_api::static_instance::{ClaimStep, Leftover, Retry};
use drover_api::status::{NameReference, Reason, time};

use super::Turn;
use super::ssh::{self, Attempt, LONGEST_RETRY};
use crate::action::SshWork;
use crate::attempts::later;
use crate::decide::cleanup::kept_as_it_is;
use crate::decide::machine::Machine;
use crate::decide::operation::{has_slot, phase_began};
use crate::decide::{health, restore};
use crate::why::Why;

impl<'a> Turn<'_, 'a> {
    /// `order` is `None` if someone deleted the Operation; another is opened, and the host waits for it.
    pub(super) fn leave(&mut self, machine: &Machine<'a>, order: Option<&Operation>) -> Option<Why> {
        if let Some(why) = restore::standstill(self.view) {
            return Some(why);
        }
        self.status.abandoned = false;
        if self.step() < Some(ClaimStep::Clean) {
            self.status.node_ref = Some(NameReference { name: machine.name.into() });
            self.go_to(ClaimStep::Clean);
        }
        if self.step() == Some(ClaimStep::Clean) {
            let why = order.map_or(Some(Why::Cleaning), |order| self.clean(machine, order));
            if self.step() == Some(ClaimStep::Clean) {
                return why;
            }
        }
        if machine.node.is_some() || machine.host.is_some() {
            return Some(Why::Removing);
        }
        self.status.claim = None;
        self.status.released_at = Some(time(self.view.stamp()));
        if let Some(order) = order.filter(|order| order.spec.cause == Cause::JoinTimedOut) {
            // It would most likely fail again, so a spare goes first.
            let failure = Why::JoinTimedOut { last: order.spec.evidence.clone().unwrap_or_default() }.reason();
            let at = Some(time(later(self.view.stamp(), LONGEST_RETRY)));
            self.status.retry = Some(Retry { failures: 1, failure, at, inputs: ssh::inputs(self.view, self.instance) });
        }
        self.tend_free()
    }

    fn clean(&mut self, machine: &Machine<'a>, order: &Operation) -> Option<Why> {
        if let Some(why) = kept_as_it_is(order) {
            return self.set_aside(why.reason());
        }
        let is_overdue = self.view.has_passed(self.view.resolved().cleanup_timeout, phase_began(order));
        if let Some(retry) = self.status.retry.clone().filter(|retry| retry.at.is_none() || is_overdue) {
            return self.set_aside(retry.failure);
        }
        let join_id = self.status.claim.as_ref()?.join_id.clone();
        // A join from an earlier leader may land after the clean-up, and only its Host can turn it away.
        // None is still on its way at the time-out, so a mark that cannot be stored holds the clean-up no longer.
        let attempt = match is_overdue || machine.host.is_none_or(Host::refuses_joins) {
            true => self.ssh("clean", SshWork::Clean { join_id }),
            false => health::failed_write(self.view, machine.name).map_or(Attempt::Pending, Attempt::Blocked),
        };
        self.work = self.work.take().map(|task| task.guarded(has_slot(order)));
        match attempt {
            Attempt::Pending => self.last_failure().or(Some(Why::Cleaning)),
            Attempt::Blocked(why) if is_overdue => self.set_aside(why.reason()),
            Attempt::Blocked(why) => Some(why),
            Attempt::Failed(reason) => Some(self.fail(reason)),
            Attempt::Succeeded(_) => {
                self.go_to(ClaimStep::Release);
                None
            }
        }
    }

    fn set_aside(&mut self, cause: Reason) -> Option<Why> {
        let join_id = self.status.claim.as_ref()?.join_id.clone();
        self.status.leftover = Some(Leftover { join_id, set_aside: Some(cause) });
        self.go_to(ClaimStep::Release);
        None
    }
}
