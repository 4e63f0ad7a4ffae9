//! Events in, actions out.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_api::cloud::CloudError;
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::gate::Leader;
use drover_api::status::Reason;
use jiff::Timestamp;

use crate::action::{Action, Effect, Outcome};
use crate::attempts::Attempts;
use crate::decide::{self, preview::Preview};
use crate::object::{Event, Kind, Node, Object, name};
use crate::overview::Overview;
use crate::scope::{Scope, Scopes};
use crate::snapshot::{Answer, Key, Round, Snapshot};
use crate::view::View;

/// Plans for one term of one leader. That leader must be in the Gate before the first event is read from the API
/// server: then this snapshot holds all that an earlier leader knew, and the earlier leader's guards fail.
pub struct Planner {
    leader: Leader,
    snapshot: Snapshot,
    scopes: Scopes,
    attempts: Attempts,
    /// The result of [`Scope::Turns`].
    wanted_updates: BTreeSet<String>,
}

impl Planner {
    pub fn new(leader: Leader) -> Self {
        let (snapshot, scopes, attempts, wanted_updates) = Default::default();
        Self { leader, snapshot, scopes, attempts, wanted_updates }
    }

    fn view(&self, now: Timestamp) -> View<'_> {
        View::new(&self.snapshot, &self.attempts, &self.wanted_updates, now)
    }

    pub fn observe(&mut self, event: Event, now: Timestamp) {
        self.snapshot.observe(event, now, &mut self.scopes);
    }

    /// The actions that are due. Each must be answered with one call of [`Self::finish`].
    pub fn plan(&mut self, now: Timestamp) -> Vec<Action> {
        if !self.is_synced() || self.is_deposed() {
            return Vec::new();
        }
        self.snapshot.refresh(&mut self.scopes);
        self.take_turns(now);
        let mut due = Vec::new();
        for place in self.scopes.take_due(now) {
            let view = self.view(now);
            let wanted = decide::plan(self.scopes.at(place), &view);
            let (mut reads, mut started) = (view.into_reads(), Vec::new());
            for action in wanted {
                let target = action.effect.target();
                reads.keys.push(Key::attempt(&target));
                match self.attempts.admit(&action.effect, now) {
                    Ok(()) => {
                        started.push(Key::running(&target));
                        self.attempts.start(target);
                        due.push(action);
                    }
                    Err(retry_at) => reads.wake_by(retry_at),
                }
            }
            self.scopes.record(place, reads);
            // Only now, since the scope itself may have read that they were not running.
            started.into_iter().for_each(|key| self.scopes.invalidate(key));
        }
        for target in self.attempts.expire(now) {
            self.scopes.invalidate(Key::attempt(&target));
        }
        due
    }

    fn take_turns(&mut self, now: Timestamp) {
        let Some(place) = self.scopes.take(&Scope::Turns, now) else { return };
        let view = self.view(now);
        let (wanted, reads) = (decide::wanted_updates(&view), view.into_reads());
        self.scopes.record(place, reads);
        wanted.symmetric_difference(&self.wanted_updates).for_each(|it| self.scopes.invalidate(Key::wanted(it)));
        self.wanted_updates = wanted;
    }

    pub fn finish(&mut self, action: &Action, outcome: Outcome, now: Timestamp) {
        self.attempts.finish(&action.effect, &outcome, now);
        self.scopes.invalidate(Key::attempt(&action.effect.target()));
        self.scopes.invalidate(Key::running(&action.effect.target()));
        match (&action.effect, outcome) {
            (Effect::Ssh(task), Outcome::Ssh(report)) => self.snapshot.note_ssh(task, *report),
            (Effect::Evict { node, how, pods }, Outcome::Evicted(refusals)) => {
                let asked = pods.iter().map(|pod| pod.uid.clone()).collect();
                self.snapshot.note_round(node, *how, Round { at: now, asked, refusals });
            }
            (Effect::Probe { operation, probe }, Outcome::Probed(objection)) => {
                self.snapshot.note_answer(operation, Answer { at: now, probe: probe.clone(), objection });
            }
            (Effect::Power(task), Outcome::Power(state)) => self.snapshot.note_power(task, state, now),
            (Effect::Cloud(task), Outcome::Cloud(answer)) => self.snapshot.note_cloud(task, *answer, now),
            // The call may have gone out.
            (Effect::Cloud(task), Outcome::Failed(reason)) => {
                self.snapshot.note_cloud(task, Err(CloudError::Unsure(reason.message)), now);
            }
            _ => {}
        }
    }

    /// When [`Self::plan`] has work though nothing happens. It may lie in the past.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let wake = self.snapshot.is_stale().then_some(Timestamp::UNIX_EPOCH).or(self.scopes.next_wake());
        wake.filter(|_| self.is_synced() && !self.is_deposed())
    }

    /// Whether to call [`Self::plan`] now: [`Self::next_wake`] has come, or the clock has gone back.
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.next_wake().is_some_and(|wake| wake <= now || self.scopes.is_due(now))
    }

    /// Whether every kind has been listed in full.
    pub fn is_synced(&self) -> bool {
        self.snapshot.is_synced()
    }

    /// Whether the Gate is gone or names another leader. The term is then over, and this planner does no more.
    pub fn is_deposed(&self) -> bool {
        self.snapshot.is_listed(Kind::Gate) && self.snapshot.gate().is_none_or(|gate| gate.spec.leader != self.leader)
    }

    pub fn group_of(&self, node: &str) -> Option<&str> {
        self.snapshot.get::<Node>(Kind::Node, node)?.shown_group()
    }

    pub fn overview(&self) -> Overview {
        Overview::of(&self.view(Timestamp::UNIX_EPOCH))
    }

    /// Each group's rollout, if `manifests` were applied to what has been observed. It ends this planner.
    pub fn preview(mut self, manifests: Vec<Object>, now: Timestamp) -> Vec<Preview> {
        self.snapshot.refresh(&mut self.scopes);
        let before = self.snapshot.rendered.clone();
        for mut manifest in manifests {
            if let Object::Group(new) = &mut manifest
                && let Some(old) = self.snapshot.get::<NodeGroup>(Kind::Group, name(&new.metadata))
            {
                let new = Arc::make_mut(new);
                let annotations = new.metadata.annotations.take();
                *new = NodeGroup { spec: new.spec.clone(), ..old.clone() };
                new.metadata.annotations.get_or_insert_default().extend(annotations.into_iter().flatten());
            }
            self.observe(Event::Seen(manifest), now);
        }
        self.snapshot.refresh(&mut self.scopes);
        self.take_turns(now);
        let view = self.view(now);
        let bundle = |group: &str| before.get(group)?.clone().ok();
        self.snapshot.rendered.keys().filter_map(|group| decide::preview::of(&view, group, bundle(group))).collect()
    }

    /// Whether a pod, given as `namespace/name`, gets a node: first in all, and then group by group. `None` unless the
    /// scheduler has found no node for it.
    pub fn explain_pod(&mut self, pod: &str, now: Timestamp) -> Option<(Reason, Vec<(String, Reason)>)> {
        self.snapshot.refresh(&mut self.scopes);
        decide::cloud::explain_pod(&self.view(now), pod)
    }

    /// What a plan of the whole cluster would start now. Empty right after [`Self::plan`], unless [`Self::next_wake`]
    /// is due: the simulator checks that.
    pub fn full_plan(&self, now: Timestamp) -> Vec<Action> {
        if !self.is_synced() || self.is_deposed() {
            return Vec::new();
        }
        let wanted_updates = decide::wanted_updates(&self.view(now));
        let view = View::new(&self.snapshot, &self.attempts, &wanted_updates, now);
        let awake = Scope::all(&self.snapshot).into_iter().filter(|scope| !self.scopes.is_resting(scope, now));
        let wanted = awake.flat_map(|scope| decide::plan(&scope, &view));
        wanted.filter(|action| self.attempts.admit(&action.effect, now).is_ok()).collect()
    }
}
