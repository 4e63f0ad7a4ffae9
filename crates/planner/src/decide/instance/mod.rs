//! One StaticInstance: free, joining, serving or leaving.
//!
//! A turn works out the status that should be stored. Work on the host is asked for only by a turn that finds that
//! status stored already, so intent is always stored before it is acted on.

mod free;
mod join;
mod leave;
mod ssh;

use drover_api::gate::Reservation;
use drover_api::names;
use drover_api::operation::Phase;
use drover_api::static_instance::{
    Claim, ClaimStep, CurrentStatus, InstancePhase, StaticInstance, StaticInstanceStatus,
};
use drover_api::status::{Condition, Reason, time};

pub(super) use self::free::{fault, is_claimable};
use super::deletion::{self, Deletion};
use super::machine::Machine;
use super::{repair, retirement};
use crate::action::{Action, Effect, SshWork, Status};
use crate::object::{Id, Kind, annotation, name};
use crate::view::View;
use crate::why::Why;

pub(super) fn plan(view: &View<'_>, name: &str) -> Vec<Action> {
    let Some(instance) = view.get::<StaticInstance>(Kind::StaticInstance, name) else { return Vec::new() };
    let mut turn = Turn::new(view, instance);
    turn.take_reuse_request();
    let why = turn.advance();
    if let Some(write) = turn.write_status(why.as_ref()) {
        return vec![write];
    }
    if let Some(write) = turn.write_finalizer() {
        return vec![write];
    }
    let opening = turn.machine.and_then(|machine| retirement::open_if_due(view, &machine));
    opening.into_iter().chain(turn.work).collect()
}

/// The write that makes a reservation the instance's own claim.
pub(super) fn claim<'a>(view: &View<'a>, instance: &'a StaticInstance, reservation: &Reservation) -> Action {
    let mut turn = Turn::new(view, instance);
    let (group, join_id) = (reservation.group.clone(), reservation.join_id.clone());
    turn.status.claim =
        Some(Claim { group, join_id, step: ClaimStep::Inspect, since: time(view.stamp()), reuse: false });
    let why = turn.last_failure().unwrap_or(Why::Inspecting);
    turn.describe(Some(&why));
    turn.status_action(Some(&why))
}

/// The write that drops the claim on a host that is untouched.
pub(super) fn release<'a>(view: &View<'a>, instance: &'a StaticInstance) -> Option<Action> {
    let mut turn = Turn::new(view, instance);
    turn.status.claim = None;
    let why = turn.last_failure();
    turn.write_status(why.as_ref())
}

/// An SSH task on behalf of an Operation, which reads the report itself.
pub(super) fn ssh_action<'a>(view: &View<'a>, instance: &'a StaticInstance, attempt: String, work: SshWork) -> Action {
    Turn::new(view, instance).task(attempt, work)
}

/// The user says that the host is a node already.
pub(super) fn is_handed_over(instance: &StaticInstance) -> bool {
    annotation(&instance.metadata, names::SKIP_BOOTSTRAP_ANNOTATION).is_some()
}

/// It is claimed only to see whether what failed last time still does.
pub(super) fn is_on_retrial(instance: &StaticInstance) -> bool {
    instance.claim().is_some_and(|claim| claim.step == ClaimStep::Inspect)
        && instance.status.as_ref().is_some_and(|status| status.retry.is_some())
}

struct Turn<'v, 'a> {
    view: &'v View<'a>,
    instance: &'a StaticInstance,
    /// By the stored claim.
    machine: Option<Machine<'a>>,
    status: StaticInstanceStatus,
    work: Option<Action>,
}

impl<'v, 'a> Turn<'v, 'a> {
    fn new(view: &'v View<'a>, instance: &'a StaticInstance) -> Self {
        let status = instance.status.clone().unwrap_or_default();
        Self { view, instance, machine: Machine::of_instance(view, instance), status, work: None }
    }

    fn name(&self) -> &'a str {
        name(&self.instance.metadata)
    }

    fn step(&self) -> Option<ClaimStep> {
        self.status.claim.as_ref().map(|claim| claim.step)
    }

    /// Failures belong to a step, and end with it.
    fn go_to(&mut self, step: ClaimStep) {
        if let Some(claim) = &mut self.status.claim {
            claim.step = step;
        }
        self.status.retry = None;
    }

    fn last_failure(&self) -> Option<Why> {
        self.status.retry.as_ref().map(|retry| Why::Reported(retry.failure.clone()))
    }

    /// Goes as far as the snapshot allows, and returns what stands in the way there.
    fn advance(&mut self) -> Option<Why> {
        let Some(machine) = self.machine else { return self.tend_free() };
        if let Some((claim, host)) =
            self.status.claim.as_mut().zip(machine.host).filter(|(_, host)| !host.spec.group.is_empty())
        {
            claim.group.clone_from(&host.spec.group);
        }
        self.status.power_control = repair::control_status(self.view, &machine, self.status.power_control.take());
        let operation = machine.retirement(self.view);
        let is_ordered = operation.is_some_and(|operation| operation.phase() >= Phase::Cleaning);
        if is_ordered || self.step() >= Some(ClaimStep::Clean) {
            return self.leave(&machine, operation.filter(|_| is_ordered));
        }
        let deletion = deletion::judge(self.view, &machine);
        if machine.is_untouched() && (deletion.is_some() || self.view.group(machine.group()).is_none()) {
            self.status.claim = None;
            return self.tend_free();
        }
        // The doubt must outlast a retirement that a person asks for and takes back.
        self.status.abandoned |= matches!(deletion, Some(Deletion::Doubted(_)));
        match (deletion, operation) {
            (Some(Deletion::Doubted(doubt)), _) => Some(Why::Abandoned { name: machine.name.into(), doubt }),
            (_, Some(operation)) => Some(Why::Retiring { operation: name(&operation.metadata).into() }),
            (Some(_), None) => Some(Why::DeletionSettling),
            (None, None) => self.join(&machine),
        }
    }

    fn phase(&self) -> InstancePhase {
        let is_draining = self
            .machine
            .and_then(|machine| machine.retirement(self.view))
            .is_some_and(|open| open.phase() > Phase::Waiting);
        match (self.step(), &self.status.leftover) {
            (Some(step), _) if is_draining || step >= ClaimStep::Clean => InstancePhase::Cleaning,
            (Some(ClaimStep::Serve), _) => InstancePhase::Running,
            (Some(_), _) => InstancePhase::Bootstrapping,
            (None, Some(leftover)) if leftover.set_aside.is_none() => InstancePhase::Cleaning,
            (None, Some(_)) => InstancePhase::Error,
            (None, None) if self.status.retry.as_ref().is_some_and(|retry| retry.at.is_none()) => InstancePhase::Error,
            (None, None) => InstancePhase::Pending,
        }
    }

    fn describe(&mut self, why: Option<&Why>) {
        let (phase, now) = (self.phase(), self.view.stamp());
        if self.status.current_status.as_ref().is_none_or(|current| current.phase != phase) {
            self.status.current_status = Some(CurrentStatus { phase, last_update_time: time(now) });
        }
        self.status.reason = why.map(Why::reason);
        let is_ready = phase == InstancePhase::Running
            && self.machine.and_then(|machine| machine.serving_node()).is_some_and(|node| node.is_ready());
        let plain = || Reason::new(&format!("{phase:?}"), "");
        let fault = why.filter(|why| why.is_fault()).map(Why::reason);
        let readiness = self.status.reason.clone().filter(|_| !is_ready).unwrap_or_else(plain);
        self.status.conditions = vec![
            Condition::new("Ready", is_ready, readiness, &self.status.conditions, now),
            Condition::new("Error", fault.is_some(), fault.unwrap_or_else(plain), &self.status.conditions, now),
        ];
    }

    fn write_status(&mut self, why: Option<&Why>) -> Option<Action> {
        self.describe(why);
        (Some(&self.status) != self.instance.status.as_ref()).then(|| self.status_action(why))
    }

    fn status_action(&self, why: Option<&Why>) -> Action {
        let id = Id::from(&self.instance.metadata);
        let action = Action::set_status(id.clone(), Status::Instance(Box::new(self.status.clone())));
        let old_code = self.instance.status.as_ref().and_then(|status| Some(&status.reason.as_ref()?.code));
        match why.filter(|why| why.is_fault()).map(Why::reason) {
            Some(fault) if old_code != Some(&fault.code) => action.noting(Kind::StaticInstance, id, true, fault),
            None if self.phase() != self.instance.phase() => {
                let news = Reason::new(&format!("{:?}", self.phase()), format!("was {:?}", self.instance.phase()));
                action.noting(Kind::StaticInstance, id, false, news)
            }
            _ => action,
        }
    }

    /// The finalizer is on from before the host is changed until it is dealt with.
    fn write_finalizer(&self) -> Option<Action> {
        let metadata = &self.instance.metadata;
        let mut finalizers = metadata.finalizers.clone().unwrap_or_default();
        let is_needed = self.step() >= Some(ClaimStep::Admit) && !deletion::may_let_go(self.view, self.instance);
        match finalizers.iter().position(|finalizer| finalizer == names::INSTANCE_FINALIZER) {
            None if is_needed && metadata.deletion_timestamp.is_none() => {
                finalizers.push(names::INSTANCE_FINALIZER.into())
            }
            Some(position) if !is_needed => drop(finalizers.remove(position)),
            _ => return None,
        }
        Some(Action::new(Effect::SetInstanceFinalizers(Id::from(metadata), finalizers)))
    }
}
