//! Which members of a group are updated next, and when none may be.
//!
//! A halt is read from the Hosts as well as from the group's status. So no node starts between a failure and its
//! record, and the record outlasts the Host that failed. The same goes for a revision that turns out to disturb pods.

mod halt;
mod member;

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use drover_api::deckhouse::node_group::Halt;
use drover_api::hash::short_id;
use drover_api::host::{DISRUPTION_REQUIRED, RunKind};
use drover_api::operation::{Cause, Operation, OperationSpec, OperationType, Phase};
use drover_api::status::Reason;

pub(super) use self::halt::{is_to_blame, revision_for_joins};
pub(super) use self::member::{Member, has};
use super::machine::Machine;
use super::rerun::{self, Rerun};
use super::{approval, budget, operation, patching, retirement};
use crate::action::Action;
use crate::index::Index;
use crate::object::name;
use crate::snapshot::GroupTerms;
use crate::view::{MANIFESTS_SETTLING, View};
use crate::why::Why;

/// Each has an Operation that keeps asking whether its drain could go ahead.
const MOST_BLOCKED: usize = 50;

pub(super) struct Rollout<'a> {
    pub group: &'a str,
    pub terms: GroupTerms<'a>,
    pub target: &'a str,
    pub members: Vec<Member<'a>>,
    pub halt: Option<Halt>,
    /// The first member to find that the target disturbs pods.
    pub disruption: Option<Halt>,
    patch_round: Option<String>,
}

/// One member's update.
struct Turn<'a> {
    member: Member<'a>,
    cause: Cause,
    disruption: Option<Reason>,
}

impl<'a> Rollout<'a> {
    pub fn of(view: &View<'a>, group: &'a str) -> Option<Self> {
        let terms = view.group(group)?;
        let target = terms.target_revision?;
        let members: Vec<_> =
            view.hosts_in(group).filter_map(|host| Member::of(view, Machine::of_host(view, host))).collect();
        let (refusals, failures): (Vec<_>, Vec<_>) = (terms.halt.into_iter().chain(terms.disruption).cloned())
            .chain(view.hosts_in(group).filter_map(|host| halt::reported(view, group, terms, host)))
            .filter(|halt| halt.revision == target)
            .partition(|halt| halt.reason.code == DISRUPTION_REQUIRED);
        let patch_round = patching::round(view, group).map(|order| order.round);
        let holds = |halt: &Halt| {
            halt.retry == terms.retry
                && halt.until.as_ref().is_none_or(|it| !view.reached(it.0))
                && (halt.patch_round.is_none() || halt.patch_round == patch_round)
        };
        // A member that had the target already speaks for itself only.
        let disruption = refusals
            .into_iter()
            .find(|it| it.until.is_none() && it.patch_round.is_none() && !members.iter().all(|it| it.has(target)));
        let halt = failures.into_iter().find(holds);
        Some(Self { group, terms, target, members, halt, disruption, patch_round })
    }

    fn disruption_of(&self, view: &View<'a>, member: &Member<'a>) -> Option<Reason> {
        approval::need(view, member, self.target, self.disruption.as_ref())
    }

    /// Why the first member that needs a disruption does not get it.
    pub fn unapproved(&self, view: &View<'a>) -> Option<Why> {
        let waits =
            self.members.iter().filter_map(|it| approval::wait(view, it, self.terms, &self.disruption_of(view, it)?));
        waits.into_iter().find(approval::is_for_a_person)
    }

    /// An Operation is opened for each of these, and one that waits for another member is cancelled.
    fn turns(&self, view: &View<'a>) -> Vec<Turn<'a>> {
        if self.halt.is_some() {
            return Vec::new();
        }
        let mut turns: Vec<_> = self.members.iter().filter_map(|member| self.turn(view, member)).collect();
        if let Rerun::NeedsCanary(due) = rerun::state(view, self) {
            let is_idle = |it: &Member<'a>| it.node.is_ready() && self.turn(view, it).is_none();
            turns.extend(due.into_iter().filter(is_idle).map(|member| Turn {
                member,
                cause: Cause::Rerun,
                disruption: None,
            }));
        }
        turns.retain(|Turn { member, disruption, .. }| {
            member.may_get(self.target, self.terms)
                && member.machine.update(view).is_none_or(|open| open.phase() == Phase::Waiting)
                && member.machine.retirement(view).is_none()
                && (member.machine.repair(view).is_none() || (member.is_touched() && !member.host.is_at_work()))
                && retirement::cause(view, &member.machine).is_none()
                && budget::hold(view, member.machine.name).is_none()
                && ((member.node.is_ready() && !member.host.is_at_work()) || !view.is_excused(member.machine.name))
                && disruption.as_ref().is_none_or(|cause| approval::wait(view, member, self.terms, cause).is_none())
        });
        turns.sort_by_cached_key(|Turn { member, cause, .. }| {
            // A round that the next one overtakes must not leave out the same nodes each time.
            let round =
                self.patch_round.as_ref().filter(|_| *cause == Cause::Patch && member.report.patch_round.is_some());
            let lot = round.map(|round| short_id(&[round, member.machine.name]));
            (Reverse(precedence(view, member)), lot, member.machine.name)
        });

        let is_proven = self.has_passed_canary(view) && turns.iter().all(|turn| turn.cause != Cause::Rerun);
        let at_work =
            self.members.iter().filter_map(|it| it.machine.update(view)).filter(|it| it.phase() > Phase::Waiting);
        let limit = if is_proven { budget::limit(view, self.group) } else { 1 };
        let (mut room, mut room_for_blocked) = (limit.saturating_sub(at_work.count()), MOST_BLOCKED);
        turns.retain(|turn| {
            let open = turn.member.machine.update(view).filter(|open| view.slot_of(name(&open.metadata)).is_none());
            let room = if open.is_some_and(is_blocked) { &mut room_for_blocked } else { &mut room };
            room.checked_sub(1).map(|left| *room = left).is_some()
        });
        turns
    }

    fn turn(&self, view: &View<'a>, member: &Member<'a>) -> Option<Turn<'a>> {
        let mut disruption = self.disruption_of(view, member);
        let cause = self.need(member).or(disruption.as_ref().map(|_| Cause::DisruptionDue))?;
        // A reboot that waits for leave holds up no later round.
        let is_patchable = cause == Cause::Patch && !member.has_failed;
        disruption.take_if(|reason| is_patchable && approval::wait(view, member, self.terms, reason).is_some());
        Some(Turn { member: *member, cause, disruption })
    }

    pub fn has_passed_canary(&self, view: &View<'a>) -> bool {
        let has_passed = |it: &Member<'a>| {
            let is_updated = it.host.order().is_some_and(|(order, _)| order.kind != RunKind::Join);
            is_updated
                && it.has(self.target)
                && !it.has_failed
                && it.node.is_ready()
                && it.machine.update(view).is_none()
        };
        let passed = || self.members.iter().filter(|it| has_passed(it));
        let patched = || passed().filter(|it| !self.lacks_patch(it));
        // A new kernel is tried by the reboot, and not by its installation.
        let awaits_disruption = |it: &Member<'a>| it.has(self.target) && it.report.pending_disruption.is_some();
        let was_disrupted = |it: &Member<'a>| it.host.order().is_some_and(|(order, _)| order.may_disrupt);
        (self.terms.last_good_revision == Some(self.target) || passed().next().is_some())
            && (!self.members.iter().any(|it| self.lacks_patch(it)) || patched().next().is_some())
            && (!self.members.iter().any(awaits_disruption)
                || patched().any(|it| was_disrupted(it) && !awaits_disruption(it)))
    }

    fn lacks_patch(&self, member: &Member<'a>) -> bool {
        self.patch_round.is_some() && member.report.patch_round != self.patch_round
    }

    pub fn unpatched(&self) -> Option<usize> {
        self.patch_round.as_ref().map(|_| self.members.iter().filter(|member| self.lacks_patch(member)).count())
    }

    fn need(&self, member: &Member<'a>) -> Option<Cause> {
        if !member.has(self.target) {
            Some(Cause::NewRevision)
        } else if self.lacks_patch(member) && member.node.is_ready() {
            Some(Cause::Patch)
        } else if member.has_failed && member.host.spec.revision.as_deref() == Some(self.target) {
            Some(Cause::Rerun)
        } else {
            (!member.report.pending_restarts.is_empty()).then_some(Cause::Drift)
        }
    }

    /// The target, once every member runs it well.
    pub fn proven(&self, view: &View<'a>) -> Option<&'a str> {
        let is_well = |it: &Member<'a>| {
            it.has(self.target) && !it.has_failed && it.node.is_ready() && it.machine.update(view).is_none()
        };
        (self.halt.is_none() && !self.members.is_empty() && self.members.iter().all(is_well)).then_some(self.target)
    }

    pub fn plan(&self, view: &View<'a>) -> Vec<Action> {
        let turns = self.turns(view).into_iter().filter(|_| !is_settling(view, self.group));
        let openings = turns.filter_map(|turn| self.open(view, &turn));
        openings.chain(rerun::order_followers(view, self)).collect()
    }

    fn open(&self, view: &View<'a>, Turn { member, cause, disruption }: &Turn<'a>) -> Option<Action> {
        let evidence = match (disruption, cause) {
            (Some(reason), _) => reason.message.clone(),
            (_, Cause::Drift) => {
                format!("the files of {:.800} were put back", member.report.pending_restarts.join(", "))
            }
            (_, Cause::Patch) => "a round of os.updates is due".into(),
            (_, Cause::Rerun) => "the scripts are due to run again, on this node first".into(),
            _ => match &member.report.applied_revision {
                Some(applied) => format!("the host has revision {applied}"),
                None => "the node was adopted, and has no revision yet".into(),
            },
        };
        let spec = OperationSpec {
            revision: Some(self.target.into()),
            disrupts: disruption.is_some(),
            skip_drain: disruption.is_some() && approval::skips_drain(self.terms),
            ..operation::spec(&member.machine, OperationType::Update, *cause, Some(evidence))?
        };
        operation::create(view, spec).filter(|_| member.machine.update(view).is_none())
    }

    /// Those of `updates` that are to go on. A drain that has begun does so when its window closes.
    fn wanted(&self, view: &View<'a>, mut updates: Vec<&'a Operation>) -> Vec<&'a Operation> {
        let turns =
            LazyCell::new(|| BTreeMap::from_iter(self.turns(view).into_iter().map(|it| (it.member.machine.name, it))));
        updates.retain(|update| {
            let spec = &update.spec;
            let is_the_same = |turn: &Turn<'a>| {
                let disrupts = turn.disruption.is_some();
                (disrupts, disrupts && approval::skips_drain(self.terms)) == (spec.disrupts, spec.skip_drain)
            };
            spec.revision.as_deref() == Some(self.target)
                && match update.phase() {
                    Phase::Waiting => turns.get(spec.node.as_str()).is_some_and(is_the_same),
                    _ => self.halt.is_none(),
                }
        });
        updates
    }
}

/// Of the Updates whose agents have no order yet, those that their rollouts still want.
pub(crate) fn wanted_updates(view: &View<'_>) -> BTreeSet<String> {
    let mut by_group = BTreeMap::<&str, Vec<&Operation>>::new();
    for update in view.find::<Operation>(Index::RevocableUpdates, "") {
        if let Some(machine) = Machine::of_operation(view, &update.spec) {
            by_group.entry(machine.group()).or_default().push(update);
        }
    }
    let wanted = by_group.into_iter().filter_map(|(group, all)| Some(Rollout::of(view, group)?.wanted(view, all)));
    wanted.flatten().map(|update| name(&update.metadata).into()).collect()
}

pub(super) fn is_settling(view: &View<'_>, group: &str) -> bool {
    let upheaval = view.group(group).map(|terms| terms.created.max(view.last_deletion()));
    upheaval.is_some_and(|since| !view.has_passed(MANIFESTS_SETTLING, since))
}

pub(super) fn precedence(view: &View<'_>, member: &Member<'_>) -> [bool; 6] {
    let open = member.machine.update(view);
    let (is_down, is_touched) = (!member.node.is_ready(), member.is_touched());
    [
        open.is_some_and(|open| view.slot_of(name(&open.metadata)).is_some()),
        // A node that is down or cordoned keeps the others waiting.
        is_down && is_touched,
        is_down,
        is_touched,
        member.node.unschedulable,
        open.is_some(),
    ]
}

/// Its drain would be refused, so it leaves its turn to another.
pub(super) fn is_blocked(operation: &Operation) -> bool {
    let reason = operation.status.as_ref().and_then(|status| status.reason.as_ref());
    reason.is_some_and(|reason| reason.code == Why::DRAIN_BLOCKED)
}
