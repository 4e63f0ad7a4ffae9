//! What became of Operations. It is counted from the watch, which also shows a write whose answer was lost.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use drover_api::operation::{Operation, OperationType, Phase};
use drover_api::repair::Means;
use drover_planner::object::{Kind, Object};
use drover_planner::{Event, Overview};
use jiff::Timestamp;
use kube::ResourceExt;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::{GROUP, Histograms, word};

/// From a script to a repair that waits for a day.
const SECONDS: [f64; 11] = [2.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0];
const TYPES: [OperationType; 5] =
    [OperationType::Retire, OperationType::Update, OperationType::Drain, OperationType::Reboot, OperationType::Repair];
const OUTCOMES: [Phase; 4] = [Phase::Succeeded, Phase::Cancelled, Phase::Refused, Phase::Failed];
const MEANS: [Means; 4] = [Means::Agent, Means::Ssh, Means::Bmc, Means::Cloud];

/// Every series starts at 0 before it is needed, since `increase` does not see the first value of a series.
pub(super) struct OperationTotals {
    groups: Mutex<BTreeMap<String, GroupTotals>>,
    wait_seconds: Histograms,
    work_seconds: Histograms,
    drain_seconds: Histogram,
}

#[derive(Default)]
struct GroupTotals {
    /// By type and outcome.
    ended: BTreeMap<(String, Phase), u64>,
    /// By means.
    reboots: BTreeMap<String, u64>,
}

impl Default for OperationTotals {
    fn default() -> Self {
        let by_type = || {
            let histograms = Histograms::new_with_constructor(|| Histogram::new(SECONDS));
            TYPES.into_iter().for_each(|type_| drop(histograms.get_or_create(&[("type", word(type_))])));
            histograms
        };
        let (wait_seconds, work_seconds) = (by_type(), by_type());
        Self { groups: Mutex::default(), wait_seconds, work_seconds, drain_seconds: Histogram::new(SECONDS) }
    }
}

impl OperationTotals {
    /// The totals of a group come and go with it. Those of nodes in no group stay.
    pub(super) fn keep_groups(&self, overview: &Overview) {
        let mut groups = self.groups();
        groups.retain(|group, _| group.is_empty() || overview.groups.contains_key(group));
        for group in overview.groups.keys() {
            groups.entry(group.clone()).or_default();
        }
    }

    pub(super) fn register(&self, registry: &mut Registry) {
        let (ended, reboots) = (Family::<_, Counter>::default(), Family::<_, Counter>::default());
        for (group, totals) in self.groups().iter() {
            for (type_, outcome) in TYPES.iter().flat_map(|type_| OUTCOMES.map(|outcome| (word(type_), outcome))) {
                let count = totals.ended.get(&(type_.clone(), outcome)).copied().unwrap_or_default();
                ended
                    .get_or_create(&[(GROUP, group.clone()), ("type", type_), ("outcome", word(outcome))])
                    .inc_by(count);
            }
            for means in MEANS.map(stored_name) {
                let count = totals.reboots.get(&means).copied().unwrap_or_default();
                reboots.get_or_create(&[(GROUP, group.clone()), ("means", means)]).inc_by(count);
            }
        }
        registry.register("drover_operations", "Operations that ended", ended);
        registry.register("drover_repair_reboots", "Reboots of sick nodes that were ordered", reboots);
        let (waits, works) = (self.wait_seconds.clone(), self.work_seconds.clone());
        registry.register("drover_operation_wait_seconds", "Time from its creation to its start", waits);
        registry.register("drover_operation_duration_seconds", "Time from its start to its success", works);
        registry.register("drover_drain_duration_seconds", "Time to empty a node", self.drain_seconds.clone());
    }

    fn groups(&self) -> MutexGuard<'_, BTreeMap<String, GroupTotals>> {
        self.groups.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn count_end(&self, open: &Followed, outcome: Phase) {
        *self.groups().entry(open.group.clone()).or_default().ended.entry((word(open.type_), outcome)).or_default() +=
            1;
    }

    /// Times what ended with step number `index`. The times are stored, so they span a change of leader.
    fn time_step(&self, operation: &Operation, index: usize) {
        let steps = operation.status.as_ref().map_or(&[][..], |status| &status.steps);
        let (step, earlier) = (&steps[index], &steps[..index]);
        let seconds = |since: Timestamp| step.started_at.0.duration_since(since).as_secs_f64().max(0.0);
        let of_type = [("type", word(operation.spec.type_))];
        let start = earlier.iter().find(|it| it.phase > Phase::Waiting);
        match (start, operation.creation_timestamp()) {
            (None, Some(created)) if step.phase > Phase::Waiting && step.phase.is_open() => {
                self.wait_seconds.get_or_create(&of_type).observe(seconds(created.0));
            }
            (Some(start), _) if step.phase == Phase::Succeeded => {
                self.work_seconds.get_or_create(&of_type).observe(seconds(start.started_at.0));
            }
            _ => {}
        }
        // A drain that is given up goes on to Concluding or to its outcome.
        let is_drained = step.phase > Phase::Draining && step.phase != Phase::Concluding && step.phase.is_open();
        if let Some(drain) = earlier.last().filter(|last| is_drained && last.phase == Phase::Draining) {
            self.drain_seconds.observe(seconds(drain.started_at.0));
        }
    }
}

fn stored_name(means: Means) -> String {
    serde_json::json!(means).as_str().unwrap_or_default().into()
}

/// Counts what happens within one term. What an Operation shows when it is first seen was for an earlier leader to count.
pub(crate) struct OperationFollower<'a> {
    totals: &'a OperationTotals,
    /// By name.
    open: HashMap<String, Followed>,
}

struct Followed {
    uid: Option<String>,
    type_: OperationType,
    /// Remembered, since a retirement outlasts its Node.
    group: String,
    steps: usize,
    reboots: usize,
}

impl<'a> OperationFollower<'a> {
    pub(super) fn new(totals: &'a OperationTotals) -> Self {
        Self { totals, open: HashMap::new() }
    }

    pub(crate) fn observe<'p>(&mut self, event: &Event, group_of: impl FnOnce(&str) -> Option<&'p str>) {
        match event {
            Event::Seen(Object::Operation(operation)) => self.see(operation, group_of(&operation.spec.node)),
            // Deleting an Operation cancels it.
            Event::Gone(Kind::Operation, name) => {
                if let Some(open) = self.open.remove(name) {
                    self.totals.count_end(&open, Phase::Cancelled);
                }
            }
            _ => {}
        }
    }

    fn see(&mut self, operation: &Operation, group: Option<&str>) {
        let before = self.open.remove(&operation.name_any()).filter(|before| before.uid == operation.metadata.uid);
        let reboots = operation.repair_record().map_or(&[][..], |record| &record.reboots);
        let now = Followed {
            uid: operation.uid(),
            type_: operation.spec.type_,
            group: group.or(before.as_ref().map(|before| before.group.as_str())).unwrap_or_default().into(),
            steps: operation.status.as_ref().map_or(0, |status| status.steps.len()),
            reboots: reboots.len(),
        };
        if let Some(before) = before {
            (before.steps..now.steps).for_each(|index| self.totals.time_step(operation, index));
            for reboot in reboots.iter().skip(before.reboots) {
                let mut groups = self.totals.groups();
                *groups.entry(now.group.clone()).or_default().reboots.entry(stored_name(reboot.means)).or_default() +=
                    1;
            }
            if !operation.phase().is_open() {
                self.totals.count_end(&now, operation.phase());
            }
        }
        if operation.phase().is_open() {
            self.open.insert(operation.name_any(), now);
        }
    }
}
