//! One leader's planner, and the watches that feed it.

use std::collections::{BTreeMap, VecDeque};

use drover_api::gate::Leader;
use drover_planner::object::Kind;
use drover_planner::{Action, Event, Planner};
use jiff::Timestamp;

use crate::check::{Rule, Violation};
use crate::cluster::Store;

/// More plans than this at one moment mean that the planner wakes itself for ever.
const MOST_PLANS_AT_ONCE: usize = 20;

pub(crate) struct Term {
    pub leader: Leader,
    pub planner: Planner,
    /// Another has taken the Gate, and this one's watch never tells it.
    pub is_unaware: bool,
    /// An event waits for those before it, so each kind stays in order.
    watches: BTreeMap<Kind, VecDeque<(Timestamp, Event)>>,
}

impl Term {
    pub fn new(leader: Leader) -> Self {
        Self { planner: Planner::new(leader.clone()), leader, is_unaware: false, watches: BTreeMap::new() }
    }

    pub fn send(&mut self, kind: Kind, event: Event, due: Timestamp) {
        if !(self.is_unaware && kind == Kind::Gate) {
            self.watches.entry(kind).or_default().push_back((due, event));
        }
    }

    /// Events that were still on their way are lost, as when a watch breaks.
    pub fn list(&mut self, store: &Store, kind: Kind, due: Timestamp) {
        self.watches.remove(&kind);
        self.send(kind, Event::Listing(kind), store.now);
        store.of_kind(kind).for_each(|object| self.send(kind, Event::Seen(object.clone()), due));
        self.send(kind, Event::Listed(kind), due);
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        let events = self.watches.values().filter_map(|queue| Some(queue.front()?.0));
        events.chain(self.planner.next_wake()).min()
    }

    /// Takes in what has arrived, and plans until nothing more is due.
    pub fn turn(&mut self, now: Timestamp) -> Result<Vec<Action>, Violation> {
        self.watches.retain(|_, queue| {
            while let Some((_, event)) = queue.pop_front_if(|(due, _)| *due <= now) {
                self.planner.observe(event, now);
            }
            !queue.is_empty()
        });
        let mut actions = Vec::new();
        for _ in 0..MOST_PLANS_AT_ONCE {
            if !self.planner.is_due(now) {
                return Ok(actions);
            }
            actions.extend(self.planner.plan(now));
        }
        Err(Rule::Quiet.broken("the planner keeps waking itself"))
    }

    pub fn compare_with_full_plan(&self, now: Timestamp) -> Result<(), Violation> {
        let missed = self.planner.full_plan(now);
        Rule::IncrementalEqualsFull.require(missed.is_empty(), || format!("only a full plan finds {missed:?}"))
    }
}
