//! What the page says, as a function of the objects, the selection and the time.

mod detail;
mod groups;
mod members;
mod notices;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use drover_api::gate::Gate;
use drover_api::operation::{Operation, Phase};
use drover_api::policy::NodePolicy;
use jiff::Timestamp;
use kube::ResourceExt;

pub use self::detail::Detail;
pub use self::groups::{Group, Rollout};
pub use self::members::{Member, State};
pub use self::notices::{Freshness, Notice};
pub use self::timeline::Entry;
use super::{Objects, Selection};
use crate::status::{Problem, Report};

/// Of the Operations that have ended, the latest ones make the timeline and set a rollout's pace.
const ENDED_OPERATIONS_READ: usize = 200;

pub struct Page<'a> {
    pub objects: &'a Objects,
    pub selection: &'a Selection,
    pub freshness: Freshness,
    pub notices: Vec<Notice>,
    /// How many members are in each state, whatever the selection.
    pub census: BTreeMap<State, usize>,
    pub groups: Vec<Group<'a>>,
    /// The open ones: those at work, then those that wait, the oldest first.
    pub operations: Vec<&'a Operation>,
    /// Those that no notice, group or Operation on the page tells already.
    pub problems: Vec<Problem>,
    pub timeline: Vec<Entry<'a>>,
    pub detail: Option<Detail<'a>>,
}

/// How much something matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Busy,
    Warning,
    Bad,
}

impl<'a> Page<'a> {
    pub fn new(objects: &'a Objects, selection: &'a Selection, now: Timestamp) -> Self {
        let (mut open, mut ended): (Vec<_>, Vec<_>) = objects.operations.all().partition(|it| it.phase().is_open());
        open.sort_by_key(|it| (it.phase() == Phase::Waiting, it.creation_timestamp()));
        ended.sort_by_cached_key(|it| Reverse(it.began(it.phase())));
        ended.truncate(ENDED_OPERATIONS_READ);
        let recent = [open.as_slice(), &ended].concat();
        let report = report(objects, &recent, now);

        let members = members::all(objects, &open);
        let mut census = BTreeMap::new();
        for member in &members {
            *census.entry(member.state).or_default() += 1;
        }
        let is_told_elsewhere = |problem: &&Problem| match problem.kind.as_str() {
            "Gate" | "NodeGroup" => true,
            "Operation" => objects.operations.get(&problem.name).is_some_and(|it| it.phase().is_open()),
            _ => false,
        };
        let (freshness, notices) = notices::of(objects, now);
        Self {
            objects,
            selection,
            freshness,
            notices,
            census,
            detail: selection.node.as_deref().map(|node| Detail::new(node, objects, &members, &report.problems)),
            groups: groups::all(objects, members, &report, selection),
            operations: open,
            problems: report.problems.iter().filter(|problem| !is_told_elsewhere(problem)).cloned().collect(),
            timeline: timeline::of_cluster(objects, &recent),
        }
    }
}

/// The problems and rollouts, in the words of `drover status`.
fn report(objects: &Objects, operations: &[&Operation], now: Timestamp) -> Report {
    let mut report = Report {
        node_groups: objects.groups.all().cloned().collect(),
        static_instances: objects.static_instances.all().cloned().collect(),
        instances: objects.instances.all().cloned().collect(),
        hosts: objects.hosts.all().cloned().collect(),
        ..Report::default()
    };
    let gates: Vec<Gate> = objects.gates.all().cloned().collect();
    report.conclude(&Vec::from_iter(operations.iter().copied().cloned()), &gates, now);
    for (name, status) in objects.policies.named().filter_map(|(name, it)| Some((name, it.status.as_ref()?))) {
        report.problems.extend(Problem::of_conditions::<NodePolicy>(name, &status.conditions));
    }
    report
}
