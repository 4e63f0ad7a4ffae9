//! A scope's only window on the snapshot and the time. It records every read.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_api::cloud::{Instance, MachineOrder};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::fleet::FleetConfig;
use drover_api::gate::{Gate, GateSpec, Mark, Slot};
use drover_api::host::Host;
use drover_api::names;
use drover_api::operation::Operation;
use drover_api::repair::{Freeze, Switches};
use drover_api::static_instance::StaticInstance;
use drover_api::status::Reason;
use drover_render::{Conduct, Fault};
use jiff::{SignedDuration, Timestamp};

use crate::action::{PodRequest, SshReport, Target};
use crate::attempts::{Attempts, later};
use crate::index::Index;
use crate::object::{Account, Credentials, Kind, Node, Pod, Record, Source, SourceData};
use crate::scope::Reads;
use crate::settings::{Rendered, Resolved};
use crate::snapshot::{Answer, Call, Dealings, GatePart, GroupTerms, Key, PowerReading, Round, Snapshot, Survey};

/// Deleting a folder of manifests, or applying it again, passes through states that nobody wants acted on.
pub(crate) const MANIFESTS_SETTLING: SignedDuration = SignedDuration::from_secs(5);

const USUAL_READS: usize = 128;

pub(crate) struct View<'a> {
    snapshot: &'a Snapshot,
    attempts: &'a Attempts,
    wanted_updates: &'a BTreeSet<String>,
    now: Timestamp,
    reads: RefCell<Reads>,
}

impl<'a> View<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        attempts: &'a Attempts,
        wanted_updates: &'a BTreeSet<String>,
        now: Timestamp,
    ) -> Self {
        let reads = Reads { keys: Vec::with_capacity(USUAL_READS), ..Reads::default() };
        Self { snapshot, attempts, wanted_updates, now, reads: reads.into() }
    }

    pub fn into_reads(self) -> Reads {
        self.reads.into_inner()
    }

    fn read(&self, key: Key) {
        self.reads.borrow_mut().keys.push(key);
    }

    /// For stamping what is written. A decision asks [`Self::reached`], which also sets the timer.
    pub fn stamp(&self) -> Timestamp {
        self.now
    }

    pub fn reached(&self, moment: Timestamp) -> bool {
        if self.now < moment {
            self.reads.borrow_mut().wake_by(Some(moment));
        }
        self.now >= moment
    }

    pub fn has_passed(&self, duration: SignedDuration, since: Timestamp) -> bool {
        self.reached(later(since, duration))
    }

    /// Puts the scope's next plan off, whatever happens meanwhile.
    pub fn rest(&self, duration: SignedDuration) {
        let mut reads = self.reads.borrow_mut();
        let rest = reads.rest.get_or_insert_with(|| (self.now..self.now).into());
        rest.end = rest.end.max(later(self.now, duration));
    }

    pub fn get<T: Record>(&self, kind: Kind, name: &str) -> Option<&'a T> {
        self.read(Key::object(kind, name));
        self.snapshot.get(kind, name)
    }

    pub fn all<T: Record + 'a>(&self, kind: Kind) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.read(Key::all(kind));
        self.snapshot.all(kind).filter_map(T::of)
    }

    pub fn find<T: Record + 'a>(&self, index: Index, bucket: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.read(Key::bucket(index, bucket));
        self.snapshot.bucket(index, bucket).filter_map(T::of)
    }

    pub fn count(&self, index: Index, bucket: &str) -> usize {
        self.read(Key::bucket(index, bucket));
        self.snapshot.bucket(index, bucket).len()
    }

    pub fn resolved(&self) -> &'a Resolved {
        self.read(Key::settings());
        &self.snapshot.resolved
    }

    pub fn group(&self, name: &str) -> Option<GroupTerms<'a>> {
        self.read(Key::group_terms(name));
        self.snapshot.get(Kind::Group, name).and_then(GroupTerms::of)
    }

    pub fn rendered(&self, group: &str) -> Option<&'a Result<Rendered, Vec<Fault>>> {
        self.read(Key::rendered(Some(group)));
        self.snapshot.rendered.get(group)
    }

    /// One entry for each group that exists.
    pub fn all_rendered(&self) -> impl Iterator<Item = (&'a str, &'a Result<Rendered, Vec<Fault>>)> + use<'a> {
        self.read(Key::rendered(None));
        self.snapshot.rendered.iter().map(|(group, rendered)| (group.as_str(), rendered))
    }

    /// It is known only of the newest revision, so no other reruns.
    pub fn rerun_every(&self, group: &str, revision: &str) -> Option<Duration> {
        self.rendered(group)?.as_ref().ok().filter(|newest| newest.revision == revision)?.rerun_every
    }

    pub fn grants(&self, group: &str) -> Option<&'a Arc<Vec<String>>> {
        self.read(Key::grants(group));
        self.snapshot.grants.get(group)
    }

    pub fn conduct(&self, group: &str) -> &'a Conduct {
        self.read(Key::conduct(group));
        self.snapshot.conducts.get(group).unwrap_or(&self.snapshot.default_conduct)
    }

    /// Deleting a file of manifests removes the policy a moment before its group, and must not start work in between.
    pub fn is_observed(&self, group: &str) -> bool {
        let deleted = self.snapshot.observed_until.get(group);
        self.conduct(group).is_observed || deleted.is_some_and(|at| !self.has_passed(MANIFESTS_SETTLING, *at))
    }

    pub fn control_plane(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.find(Index::ControlPlaneNodes, "")
    }

    pub fn groups(&self) -> impl Iterator<Item = &'a NodeGroup> + use<'a> {
        self.all::<NodeGroup>(Kind::Group).filter(|group| group.metadata.deletion_timestamp.is_none())
    }

    pub fn fleet(&self) -> Option<&'a FleetConfig> {
        self.get(Kind::Fleet, names::SINGLETON)
    }

    pub fn gate(&self) -> Option<&'a Gate> {
        self.get(Kind::Gate, names::SINGLETON)
    }

    fn gate_for(&self, part: GatePart<'_>) -> Option<&'a GateSpec> {
        self.read(Key::gate(part));
        self.snapshot.gate().map(|gate| &gate.spec)
    }

    pub fn hold(&self, node: &str) -> Option<&'a Mark> {
        self.gate_for(GatePart::Marks(node))?.holds.get(node)
    }

    pub fn is_excused(&self, node: &str) -> bool {
        self.gate_for(GatePart::Marks(node)).is_some_and(|gate| gate.excused.contains_key(node))
    }

    pub fn pause(&self) -> Option<&'a Mark> {
        self.gate_for(GatePart::Pause)?.pause.as_ref()
    }

    pub fn freezes(&self) -> &'a [Freeze] {
        self.gate_for(GatePart::Freezes).map_or(&[], |gate| &gate.freezes)
    }

    pub fn orders(&self) -> &'a [MachineOrder] {
        self.gate_for(GatePart::Orders).map_or(&[], |gate| &gate.orders)
    }

    /// For one whose agent has no order yet. Finding that out takes the whole group, so it is done once for all.
    pub fn is_wanted_update(&self, operation: &str) -> bool {
        self.read(Key::wanted(operation));
        self.wanted_updates.contains(operation)
    }

    pub fn are_many_silent(&self) -> bool {
        self.read(Key::many_silent());
        self.snapshot.are_many_silent()
    }

    pub fn switches(&self) -> Switches {
        let stored = self.get::<SourceData>(Kind::Source(Source::RepairSwitches), "");
        Switches::read(stored.map_or(&Default::default(), |stored| &stored.files))
    }

    pub fn slot_of(&self, operation: &str) -> Option<&'a Slot> {
        self.gate_for(GatePart::Slot(operation))?.slots.iter().find(|slot| slot.operation == operation)
    }

    /// The slot of a deleted Operation must not pass for that of a new one.
    pub fn is_operation_name_free(&self, name: &str) -> bool {
        self.get::<Operation>(Kind::Operation, name).is_none()
            && self.slot_of(name).is_none()
            && !self.snapshot.aborted.contains(name)
    }

    pub fn node(&self, name: &str) -> Option<&'a Node> {
        self.get(Kind::Node, name)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.all(Kind::Node)
    }

    pub fn nodes_in(&self, group: &str) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.find(Index::NodesByGroup, group)
    }

    /// The nodes in no group that a NodePolicy of this one selects.
    pub fn nodes_claimed_by(&self, group: &str) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.find(Index::NodesByClaimant, group)
    }

    /// Its members, and the nodes that it only observes.
    pub fn nodes_shown_in(&self, group: &str) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.nodes_in(group).chain(self.nodes_claimed_by(group).filter(|node| node.shown_group().is_some()))
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.find(Index::PodsByNode, node)
    }

    pub fn host(&self, name: &str) -> Option<&'a Host> {
        self.get(Kind::Host, name)
    }

    pub fn host_of_join(&self, join_id: &str) -> Option<&'a Host> {
        self.find(Index::HostsByJoin, join_id).next()
    }

    pub fn hosts_in(&self, group: &str) -> impl Iterator<Item = &'a Host> + use<'a> {
        self.find(Index::HostsByGroup, group)
    }

    pub fn account(&self, node: &str) -> Option<&'a Account> {
        self.get(Kind::Account, &names::agent_account(node))
    }

    pub fn instance_of_join(&self, join_id: &str) -> Option<&'a StaticInstance> {
        self.find(Index::InstancesByJoin, join_id).next()
    }

    pub fn instances_in(&self, group: &str) -> impl Iterator<Item = &'a StaticInstance> + use<'a> {
        self.find(Index::InstancesByGroup, group)
    }

    pub fn machine(&self, name: &str) -> Option<&'a Instance> {
        self.get(Kind::CloudInstance, name)
    }

    /// Those that drover made.
    pub fn machines_in(&self, group: &str) -> impl Iterator<Item = &'a Instance> + use<'a> {
        self.find(Index::MachinesByGroup, group)
    }

    pub fn survey(&self, provider: &str) -> Option<&'a Survey> {
        self.read(Key::attempt(&Target::SurveyOf(provider.into())));
        self.snapshot.clouds.surveys.get(provider)
    }

    /// The last call on a class or a machine.
    pub fn call(&self, target: &Target) -> Option<&'a Call> {
        self.read(Key::attempt(target));
        self.snapshot.clouds.calls.get(target)
    }

    /// Surveys add to it, so whoever reads this reads the survey too.
    pub fn dealings(&self, machine: &str) -> Option<&'a Dealings> {
        self.read(Key::attempt(&Target::MachineOf(machine.into())));
        self.snapshot.clouds.dealings.get(machine)
    }

    /// When this planner's term began.
    pub fn since(&self) -> Timestamp {
        self.snapshot.first_event.unwrap_or(self.now)
    }

    pub fn credentials(&self, name: &str) -> Option<&'a Credentials> {
        self.get(Kind::Credentials, name)
    }

    pub fn open_operations_on(&self, node: &str) -> impl Iterator<Item = &'a Operation> + use<'a> {
        self.find(Index::OpenOperationsByNode, node)
    }

    pub fn ssh_report(&self, instance: &str, attempt: &str) -> Option<&'a SshReport> {
        self.read(Key::attempt(&Target::Ssh(instance.into())));
        self.snapshot.ssh_reports.get(instance).filter(|(reported, _)| reported == attempt).map(|(_, report)| report)
    }

    pub fn round(&self, node: &str, how: PodRequest) -> Option<&'a Round> {
        self.read(Key::attempt(&Target::PodsOn(node.into())));
        self.snapshot.rounds.get(node)?.get(&how)
    }

    pub fn answer(&self, operation: &str) -> Option<&'a Answer> {
        self.read(Key::attempt(&Target::ProbeOf(operation.into())));
        self.snapshot.answers.get(operation)
    }

    pub fn power(&self, node: &str) -> Option<&'a PowerReading> {
        self.read(Key::attempt(&Target::PowerOf(node.into())));
        self.snapshot.power.get(node)
    }

    pub fn deletion_seen(&self, instance: &str) -> Option<Timestamp> {
        self.read(Key::object(Kind::StaticInstance, instance));
        self.snapshot.deletions_seen.get(instance).copied()
    }

    pub fn last_deletion(&self) -> Timestamp {
        self.read(Key::last_deletion());
        self.snapshot.last_deletion
    }

    pub fn is_running(&self, target: &Target) -> bool {
        self.read(Key::running(target));
        self.attempts.is_running(target)
    }

    /// Why the last action on the target failed, while it is being retried.
    pub fn failure(&self, target: &Target) -> Option<&'a Reason> {
        self.read(Key::attempt(target));
        let (reason, retry_at) = self.attempts.failure(target)?;
        // If nobody wants the action by then, the failure is forgotten at the end of that plan.
        self.reads.borrow_mut().wake_by(retry_at.filter(|moment| *moment > self.now));
        Some(reason)
    }
}
