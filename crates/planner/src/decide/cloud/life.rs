//! One machine that drover makes, from its order to its deletion. A phase is stored before its work is asked for.

use drover_api::cloud::{CloudError, Instance, InstanceFailure, InstancePhase, InstanceStatus, MachineId, PhaseStatus};
use drover_api::join_request::JoinRequest;
use drover_api::operation::{Cause, Operation, Phase};
use drover_api::status::{NameReference, Reason, time};
use jiff::{SignedDuration, Timestamp};

use super::link::{CONSISTENCY, Link, WHILE_BUSY};
use super::pool::Pool;
use super::{foreign, growth, record};
use crate::action::{Action, CloudAnswer, CloudWork, Creation, Effect, Guard, Status, Target};
use crate::attempts::later;
use crate::decide::machine::Machine;
use crate::decide::{health, repair, restore, retirement};
use crate::index::Index;
use crate::object::{Id, Kind, created};
use crate::view::View;
use crate::why::{CloudWhy, Why};

/// About half a minute of a cloud that throttles or does not answer. Then other zones and groups get their turn.
const MOST_TRIES: u32 = 6;
/// How long a request to create that nobody answered may still make its machine appear.
const DOUBT: SignedDuration = SignedDuration::from_secs(45);
const WHILE_BOOTING: SignedDuration = SignedDuration::from_secs(5);
const WHILE_DELETING: SignedDuration = SignedDuration::from_secs(30);
/// For a cloud that is slow to build the machine.
const TOKEN_MARGIN: SignedDuration = SignedDuration::from_mins(10);

pub fn plan(view: &View<'_>, name: &str) -> Vec<Action> {
    let Some(instance) = view.machine(name) else { return Vec::new() };
    if instance.spec.foreign {
        return foreign::plan(view, instance);
    }
    let machine = Machine::of_cloud(view, instance);
    let mut actions = Vec::from_iter(retirement::open_if_due(view, &machine));
    if instance.phase() >= InstancePhase::Gone {
        actions.extend(record::discard(view, instance, &machine));
        return actions;
    }
    let status = instance.status.clone().unwrap_or_default();
    let mut turn = Turn { view, instance, machine, status, work: Vec::new() };
    let (phase, why) = turn.advance().unwrap_or_else(|why| (instance.phase(), Some(why)));
    match write(view, instance, turn.status, phase, why.as_ref()) {
        Some(write) => actions.push(write),
        None => actions.extend(turn.work),
    }
    actions
}

/// `None` if the status already says so.
pub(super) fn write(
    view: &View<'_>,
    instance: &Instance,
    mut status: InstanceStatus,
    phase: InstancePhase,
    why: Option<&Why>,
) -> Option<Action> {
    if status.current_status.as_ref().is_none_or(|current| current.phase != phase) {
        status.current_status = Some(PhaseStatus { phase, last_update_time: time(view.stamp()) });
        // The next leader may never see the machine, and would take its absence for the cloud being late.
        let known = view.dealings(crate::object::name(&instance.metadata)).filter(|_| phase == InstancePhase::Deleting);
        status.seen_with = known.and_then(|known| known.seen_with.as_deref().map(String::from)).or(status.seen_with);
    }
    status.reason = why.map(Why::reason);
    status.unneeded_since.take_if(|_| phase != InstancePhase::Running);
    if Some(&status) == instance.status.as_ref() {
        return None;
    }
    let failure = status.failure.clone().filter(|_| instance.failure().is_none());
    let (id, ends_join) =
        (Id::from(&instance.metadata), instance.phase() < InstancePhase::Running && phase >= InstancePhase::Running);
    let action = match ends_join {
        true => Action::new(Effect::EndJoin(id.clone(), Box::new(status))),
        false => Action::set_status(id.clone(), Status::Machine(Box::new(status))),
    };
    Some(match failure {
        Some(failure) => action.noting(Kind::CloudInstance, id, true, failure.reason),
        None if phase == instance.phase() => action,
        None => action.noting(
            Kind::CloudInstance,
            id,
            false,
            Reason::new(&format!("{phase:?}"), format!("was {:?}", instance.phase())),
        ),
    })
}

/// The phase to be in, and what it waits for there. An error leaves the phase as it is.
type Step = Result<(InstancePhase, Option<Why>), Why>;

struct Turn<'v, 'a> {
    view: &'v View<'a>,
    instance: &'a Instance,
    machine: Machine<'a>,
    status: InstanceStatus,
    work: Vec<Action>,
}

impl<'a> Turn<'_, 'a> {
    fn advance(&mut self) -> Step {
        let order = self.machine.retirement(self.view);
        // At once, so that its zone backs off before the machine in its place is ordered.
        if let Some(order) = order.filter(|order| order.spec.cause == Cause::JoinTimedOut)
            && !self.instance.has_served()
            && self.status.failure.is_none()
        {
            self.fail(CloudWhy::NeverJoined { last: order.spec.evidence.clone().unwrap_or_default() }.reason());
        }
        let is_leaving = self.instance.phase() == InstancePhase::Deleting || order.is_some();
        if let Some(why) = is_leaving.then(|| restore::standstill(self.view)).flatten() {
            return Err(why);
        }
        match (self.instance.phase(), order) {
            (InstancePhase::Deleting, _) => self.delete(order),
            (_, Some(order)) if order.phase() >= Phase::Cleaning => Ok(deleting()),
            (InstancePhase::Pending, Some(order)) => Err(Why::Retiring { operation: Id::from(&order.metadata).name }),
            (InstancePhase::Pending, None) => self.create(),
            _ => self.run(),
        }
    }

    fn link(&self) -> Result<Link<'a>, Why> {
        Link::to(self.view, &self.instance.spec.provider)
    }

    fn fail(&mut self, reason: Reason) {
        let inputs = Pool::of(self.view, &self.instance.spec.group).and_then(Result::ok);
        let inputs = inputs.filter(|pool| pool.template == self.instance.spec.template).map(|pool| pool.inputs);
        self.status.failure =
            Some(InstanceFailure { reason, at: time(self.view.stamp()), inputs: inputs.unwrap_or_default() }.into());
    }

    /// Since when a request to create it may be on its way. Only the leader that ordered it knows of none.
    fn doubt(&self) -> Option<Timestamp> {
        // A Gate that was made anew repeats epochs.
        let is_inherited = self.view.gate().is_none_or(|gate| {
            gate.spec.leader.epoch != self.instance.spec.epoch
                || created(&self.instance.metadata) < created(&gate.metadata)
        });
        let own = self.view.dealings(self.machine.name).and_then(|known| known.doubted_at);
        own.max(is_inherited.then(|| self.view.since().max(created(&self.instance.metadata))))
    }

    /// Its machine, by what the cloud has answered or, if the answer may have been lost, by what it lists.
    fn made(&self, link: &Link<'a>) -> Option<MachineId> {
        let (view, name) = (self.view, self.machine.name);
        let listed = || self.doubt().and(link.entry(view, self.instance)).map(|machine| machine.id.clone());
        view.dealings(name).and_then(|known| known.made.as_deref().cloned()).or_else(listed)
    }

    /// While a call is on its way, nothing says that there is no machine.
    fn is_asking(&self) -> bool {
        self.view.is_running(&Target::MachineOf(self.machine.name.into()))
    }

    fn create(&mut self) -> Step {
        let (view, name, link) = (self.view, self.machine.name, self.link()?);
        let (last, doubt) = (link.last(view, name, "Create"), self.doubt());
        if let Some(machine) = self.made(&link) {
            self.status.machine = Some(machine);
            return Ok((InstancePhase::Joining, Some(CloudWhy::Booting.into())));
        }
        if self.is_asking() {
            return Err(self.status.reason.clone().map_or(CloudWhy::Creating.into(), Why::Reported));
        }
        // Its zone is free for another try at once, while the machine that may yet appear is looked out for.
        let given_up = Ok(if doubt.is_some() { deleting() } else { (InstancePhase::Failed, None) });
        let error = last.and_then(|call| Some((call.answer.as_ref().err()?, call.tries)));
        if let Some((error, tries)) = error
            && !matches!(error, CloudError::NotAsked(_))
            && (tries >= MOST_TRIES || !matches!(error, CloudError::Throttled(_) | CloudError::Unsure(_)))
        {
            self.fail(error.reason());
            return given_up;
        }
        if let Some(since) = doubt.filter(|_| !link.provider.spec.kind().creates_once()) {
            self.work.extend(link.resurvey(view, WHILE_BUSY));
            if link.survey(view).is_none_or(|survey| survey.asked_at < later(since, DOUBT)) {
                return Err(CloudWhy::CreationInDoubt.into());
            }
            // A restart is no fault of the zone's, nor is the API server.
            let of_cloud = error.filter(|(error, _)| !matches!(error, CloudError::NotAsked(_)));
            of_cloud.into_iter().for_each(|(error, _)| self.fail(error.reason()));
            return given_up;
        }
        let pool = Pool::of(view, &self.instance.spec.group).and_then(Result::ok);
        let Some(pool) = pool.filter(|pool| pool.template == self.instance.spec.template) else {
            return Ok(if doubt.is_some() { deleting() } else { (InstancePhase::Gone, None) });
        };
        // A write that is on its way may be the one that gives the machine up.
        if growth::is_on_order(view, name) || view.is_running(&Target::Object(Kind::CloudInstance, name.into())) {
            return Err(CloudWhy::Creating.into());
        }
        let (resolved, id) = (view.resolved(), Id::from(&self.instance.metadata));
        let guard = Guard::MachineIs { name: name.into(), version: Some(id.version.clone()) };
        let creation = Creation {
            instance: id,
            owner: link.owner(self.instance),
            group: pool.group.into(),
            zone: self.instance.spec.zone.clone(),
            class: pool.class.class.clone(),
            api: resolved.settings.as_ref().map_err(Why::clone)?.api.clone(),
            agents: resolved.agents.clone(),
            token_seconds: resolved.join_timeout.saturating_add(TOKEN_MARGIN).as_secs(),
        };
        self.work.extend(
            link.ask(view, name, WHILE_BUSY, CloudWork::Create(Box::new(creation))).map(|it| it.guarded(guard)),
        );
        Err(error.map_or(CloudWhy::Creating.into(), |(error, _)| Why::Reported(error.reason())))
    }

    /// While it is Joining or Running. The cloud is not asked about a machine whose kubelet is heard.
    fn run(&mut self) -> Step {
        let (view, machine) = (self.view, self.machine);
        let node = machine.serving_node().filter(|node| node.stored_join_id().is_some());
        if node.is_some() {
            self.status.node_ref = Some(NameReference { name: machine.name.into() });
            self.status.failure = None;
        }
        let phase = if node.is_some() { InstancePhase::Running } else { InstancePhase::Joining };
        if node.is_some() && repair::silent_since(view, &machine).is_none() {
            return Ok((phase, None));
        }
        let link = self.link()?;
        let asked_about = match link.last(view, machine.name, "Get").map(|call| &call.answer) {
            Some(Ok(CloudAnswer::Machine(found))) => found.as_ref(),
            _ => None,
        };
        let fault = link.entry(view, self.instance).or(asked_about).and_then(|it| it.fault.as_ref());
        if let Some(fault) = fault.filter(|_| self.status.node_ref.is_none()) {
            self.fail(fault.reason());
            return Ok(deleting());
        }
        if !machine.is_control_plane() && link.confirms_gone(view, self.instance, "Get") && !self.take_namesake(&link) {
            if self.status.node_ref.is_some() {
                return Ok((InstancePhase::Gone, Some(CloudWhy::MachineGone.into())));
            }
            self.fail(CloudWhy::MachineGone.reason());
            return Ok((InstancePhase::Failed, None));
        }
        self.work.extend(look_for(view, &link, self.instance));
        Ok((phase, node.is_none().then(|| self.hindrance())))
    }

    /// For a machine that is gone. A late request may have made another, and that one may be the node.
    fn take_namesake(&mut self, link: &Link<'a>) -> bool {
        let namesake = link.listed(self.view, self.machine.name).and_then(<[_]>::first);
        namesake.map(|it| self.status.machine = Some(it.id.clone())).is_some()
    }

    /// What keeps it from being a node.
    fn hindrance(&self) -> Why {
        let requests = self.view.find::<JoinRequest>(Index::JoinRequestsByMachine, self.machine.name);
        let latest = requests.filter(|it| it.status.is_some()).max_by_key(|request| created(&request.metadata));
        let refusal = latest.and_then(|request| request.status.as_ref()?.refusal.clone());
        let (view, machine, has_served) = (self.view, &self.machine, self.instance.has_served());
        let awaited = || match machine.host {
            Some(_) => health::trouble(view, machine).unwrap_or(Why::WaitingForKubelet),
            None => refusal.map_or(CloudWhy::Booting.into(), Why::Reported),
        };
        let would_go = (has_served || retirement::is_join_overdue(view, machine)) && machine.retirement(view).is_none();
        if let Some(volume) = would_go.then(|| retirement::keeping_volume(view, machine)).flatten() {
            let (volume, claim) = (volume.name.clone(), volume.claim.clone());
            CloudWhy::KeptForVolumes { volume, claim, last: awaited().reason().message }.into()
        } else if has_served {
            CloudWhy::NodeDeleted.into()
        } else {
            awaited()
        }
    }

    fn delete(&mut self, order: Option<&Operation>) -> Step {
        let (view, name, link) = (self.view, self.machine.name, self.link()?);
        let over =
            Ok((if self.instance.failure().is_some() { InstancePhase::Failed } else { InstancePhase::Gone }, None));
        let listed = link.listed(view, name);
        let Some(machine) = self.instance.machine() else {
            self.status.machine = self.made(&link);
            let is_late =
                link.survey(view).is_some_and(|it| it.asked_at >= later(self.instance.phase_began(), CONSISTENCY));
            let was_never_made = self.doubt().is_none() || (listed.is_some() && is_late);
            if self.status.machine.is_none() && was_never_made && !self.is_asking() {
                return over;
            }
            self.work.extend(link.resurvey(view, WHILE_BOOTING));
            return Err(link.fault(view, name, "Delete").unwrap_or(CloudWhy::CreationInDoubt.into()));
        };
        if link.confirms_gone(view, self.instance, "Delete") {
            return if self.take_namesake(&link) { Ok(deleting()) } else { over };
        }
        // A request to create it that lands after the deletion would make it again, since a cloud may forget the name.
        let own_doubt = view.dealings(name).and_then(|known| known.doubted_at);
        // No earlier leader asked for it after it had come to join.
        let joined_at = self.machine.host.map(|host| created(&host.metadata));
        let doubt = if self.instance.has_served() { own_doubt.max(self.doubt().min(joined_at)) } else { self.doubt() };
        if doubt.is_some_and(|since| !view.has_passed(DOUBT, since)) {
            return Err(CloudWhy::CreationInDoubt.into());
        }
        // If its Operation is deleted, the node may have got pods again, and another one drains it.
        let drained = order.filter(|order| order.phase() >= Phase::Cleaning);
        if drained.is_none() && self.machine.serving_node().is_some() {
            return Err(CloudWhy::DeletingMachine.into());
        }
        let every = if link.lacks(view, self.instance) { WHILE_BUSY } else { WHILE_DELETING };
        let deletion = CloudWork::Delete { id: machine.id.clone(), owner: link.owner(self.instance) };
        let guard = drained.map(|order| Guard::Exists(Kind::Operation, Id::from(&order.metadata).name));
        let deletion = link.ask(view, name, every, deletion).map(|it| guard.into_iter().fold(it, Action::guarded));
        self.work.extend(deletion.into_iter().chain(link.resurvey(view, WHILE_BUSY)));
        Err(link.fault(view, name, "Delete").unwrap_or(CloudWhy::DeletingMachine.into()))
    }
}

fn deleting() -> (InstancePhase, Option<Why>) {
    (InstancePhase::Deleting, Some(CloudWhy::DeletingMachine.into()))
}

/// One list serves all machines. Only one that it lacks is asked about.
pub(super) fn look_for<'a>(view: &View<'a>, link: &Link<'a>, instance: &Instance) -> Vec<Action> {
    let name = crate::object::name(&instance.metadata);
    let unlisted = instance.machine().filter(|_| link.lacks(view, instance));
    let question = unlisted
        .and_then(|it| link.ask(view, name, WHILE_DELETING, CloudWork::Get { name: name.into(), id: it.id.clone() }));
    question.into_iter().chain(link.resurvey(view, WHILE_BOOTING)).collect()
}
