//! Which StaticInstances a group takes, and which it gives up, to match its count.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use drover_api::deckhouse::node_group::StaticInstances;
use drover_api::gate::Reservation;
use drover_api::hash::short_id;
use drover_api::host::Host;
use drover_api::names;
use drover_api::operation::{Cause, Operation, Phase};
use drover_api::static_instance::StaticInstance;
use jiff::Timestamp;

use super::machine::Machine;
use super::{adoption, instance, retirement};
use crate::index::Index;
use crate::object::{Id, Kind, Node, annotation, created, label, name};
use crate::snapshot::GroupTerms;
use crate::view::View;
use crate::why::{CloudWhy, Names, Why};

/// Keeps the Gate small. A reservation lasts for one write, so this limits no join.
const MOST_RESERVATIONS: usize = 64;

/// The join IDs that count towards the group's size. A node whose StaticInstance is gone still does, so that
/// manifests that are applied again, in any order, bring in no spare.
pub(super) fn members<'a>(view: &View<'a>, group: &str) -> BTreeSet<&'a str> {
    let claimed = view.instances_in(group).filter_map(|instance| instance.claim()).map(|claim| claim.join_id.as_str());
    let linked = view.hosts_in(group).map(|host| &host.spec.identity).filter(|identity| identity.instance.is_some());
    let mut members: BTreeSet<_> = claimed.chain(linked.map(|identity| identity.join_id.as_str())).collect();
    for given_up in view.hosts_in(group).filter(|host| host.is_given_up()) {
        members.remove(given_up.spec.identity.join_id.as_str());
    }
    replaced(view, group)
        .and_then(|operation| operation.spec.join_id.as_deref())
        .map(|join_id| members.remove(join_id));
    members
}

/// Hosts are replaced one at a time, so that each needs one spare.
fn replaced<'a>(view: &View<'a>, group: &str) -> Option<&'a Operation> {
    let is_member = |operation: &&Operation| {
        let instance = operation.spec.join_id.as_ref().and_then(|join_id| view.instance_of_join(join_id));
        instance.and_then(StaticInstance::claim).is_some_and(|claim| claim.group == group)
    };
    let open = view.find::<Operation>(Index::OpenReplacements, "").filter(is_member);
    open.min_by_key(|operation| (Reverse(operation.phase()), created(&operation.metadata)))
}

/// Why a host that is to be replaced does not go yet.
pub(super) fn stand_in_wait<'a>(view: &View<'a>, operation: &Operation, machine: &Machine<'a>) -> Option<Why> {
    let group = machine.claim().filter(|_| operation.spec.replace).map(|claim| &claim.group)?;
    let first = replaced(view, group)?;
    if first.metadata.name != operation.metadata.name {
        return Some(Why::AfterOperation { operation: name(&first.metadata).into() });
    }
    let others =
        view.instances_in(group).filter_map(|it| Machine::of_instance(view, it)).filter(|it| it.name != machine.name);
    let joined = others.filter(|it| it.serving_node().is_some_and(Node::is_ready)).count();
    (joined < view.group(group)?.count()?).then(|| CloudWhy::AwaitingStandIn { group: group.clone() }.into())
}

/// Whether the group has a host too many that joined since then.
pub(super) fn has_stand_in(view: &View<'_>, group: &str, since: Timestamp) -> bool {
    let count = view.group(group).and_then(GroupTerms::count);
    count.is_some_and(|count| members(view, group).len() > count)
        && view.instances_in(group).filter_map(StaticInstance::claim).any(|claim| claim.since.0 >= since)
}

/// The unclaimed instances that the group's selector matches, whether or not they can be used now.
pub(super) fn selected<'a>(view: &View<'a>, wanted: &StaticInstances) -> impl Iterator<Item = &'a StaticInstance> {
    view.all::<StaticInstance>(Kind::StaticInstance).filter(move |instance| {
        instance.claim().is_none() && wanted.selects(instance.metadata.labels.as_ref().unwrap_or(&Default::default()))
    })
}

/// Adds a reservation for each host that a group lacks and can have.
pub(super) fn reserve(view: &View<'_>, reservations: &mut Vec<Reservation>) {
    let mut groups: Vec<_> = view
        .groups()
        .filter(|group| GroupTerms::of(group).is_some_and(|terms| terms.target_revision.is_some()))
        .filter_map(|group| Some((name(&group.metadata), group.spec.static_instances.as_ref()?)))
        .filter(|(group, _)| view.resolved().settings.is_ok() && !view.is_observed(group))
        .collect();
    // A group that takes any host must not take those that another has asked for.
    groups.sort_by_key(|(_, wanted)| wanted.selects(&Default::default()));
    for (group, wanted) in groups {
        let promised = reservations.iter().filter(|reservation| reservation.group == group).count();
        let lacking = (wanted.count as usize).saturating_sub(members(view, group).len() + promised);
        let room = lacking.min(MOST_RESERVATIONS.saturating_sub(reservations.len()));
        if room == 0 || has_uncounted_node(view, group) {
            continue;
        }
        let mut candidates: Vec<_> = selected(view, wanted)
            .filter(|candidate| {
                reservations.iter().all(|reservation| reservation.instance != name(&candidate.metadata))
            })
            .filter(|candidate| instance::is_claimable(view, candidate) && fits_group(view, candidate, group))
            .collect();
        // The sort is stable, so equals stay in name order.
        candidates.sort_by_key(|candidate| {
            let status = candidate.status.as_ref();
            let failures = status.and_then(|status| status.retry.as_ref()).map_or(0, |retry| retry.failures);
            (
                failures,
                !instance::is_handed_over(candidate),
                status.and_then(|status| Some(status.released_at.as_ref()?.0)),
            )
        });
        reservations.extend(candidates.into_iter().take(room).map(|candidate| {
            let Id { name, uid, version } = Id::from(&candidate.metadata);
            Reservation {
                join_id: short_id(&[&uid, &version]),
                instance: name,
                instance_version: version,
                group: group.into(),
            }
        }));
    }
}

/// A node whose Host is yet to be restored, or to follow it into the group, may be the one that the group lacks.
fn has_uncounted_node(view: &View<'_>, group: &str) -> bool {
    let counted: BTreeSet<&str> = view.hosts_in(group).map(|host| name(&host.metadata)).collect();
    view.nodes_in(group).filter(|node| !counted.contains(node.id.name.as_str())).any(|node| {
        node.stored_identity().is_some_and(|identity| {
            identity.instance.is_some()
                && match view.host(&node.id.name) {
                    Some(host) => host.spec.identity.join_id == identity.join_id,
                    None => view.host_of_join(&identity.join_id).is_none(),
                }
        })
    })
}

/// A node that is handed over stays in the group that it is in, as far as that is known before the host is asked.
fn fits_group(view: &View<'_>, candidate: &StaticInstance, group: &str) -> bool {
    if annotation(&candidate.metadata, names::SKIP_BOOTSTRAP_ANNOTATION).is_none() {
        return true;
    }
    if label(&candidate.metadata, names::ADOPTED_INTO_LABEL).is_some() {
        return view.node(name(&candidate.metadata)).and_then(Node::group) == Some(group);
    }
    let inspected = candidate.status.as_ref().and_then(|status| view.node(&status.facts.as_ref()?.node_name));
    inspected.is_none_or(|node| !adoption::is_spared(node) && node.group().is_none_or(|current| current == group))
}

/// What a group has beyond its count.
#[derive(Default)]
pub(super) struct Surplus<'a> {
    pub chosen: Vec<Machine<'a>>,
    chosen_joins: BTreeSet<Option<&'a str>>,
    /// How many more should go, and the hosts that were passed over.
    pub left_over: usize,
    pub protected: Names,
}

impl Surplus<'_> {
    pub fn includes(&self, machine: &Machine<'_>) -> bool {
        self.chosen_joins.contains(&machine.join_id)
    }
}

/// Those that hold a slot come first, so the Gate never grants more than the excess, however stale the rest.
pub(super) fn surplus<'a>(view: &View<'a>, group: &str) -> Surplus<'a> {
    let count = view.group(group).and_then(GroupTerms::count);
    let Some(count) = count.filter(|count| view.instances_in(group).count() > *count) else {
        return Surplus::default();
    };
    let staying: Vec<_> = (view.instances_in(group).filter_map(|instance| Machine::of_instance(view, instance)))
        // A node that was moved to another group is that one's, though its claim has yet to follow.
        .filter(|machine| machine.group() == group || view.group(machine.group()).is_none())
        .filter(|machine| !is_leaving_anyway(view, machine) && !machine.has_left_its_group())
        .collect();
    let excess = staying.len().saturating_sub(count);
    let (returned, staying): (Vec<_>, Vec<_>) = staying.into_iter().partition(|it| it.returned_from().is_some());
    let beyond_count = staying.len().saturating_sub(count);
    let is_elsewhere = |machine: &Machine<'a>| {
        machine.serving_node().is_some_and(|node| node.stored_join_id().is_some() && node.group() != Some(group))
    };
    let (protected, mut chosen): (Vec<_>, Vec<_>) = staying.into_iter().partition(|machine| {
        !machine.is_untouched()
            && (machine.is_control_plane() || machine.has_local_volumes(view) || is_elsewhere(machine))
    });
    chosen.sort_by_cached_key(|machine| {
        let operation = machine.retirement(view);
        let has_slot =
            operation.is_some_and(|open| open.phase() > Phase::Waiting || view.slot_of(name(&open.metadata)).is_some());
        // A retirement cancels other work and so lifts its cordon, which therefore must not change a choice that is made.
        let has_our_cordon = machine.node.is_some_and(|node| node.is_ready() && node.cordoned_by().is_some());
        let cheapest_first = [
            has_slot,
            machine.is_untouched(),
            machine.serving_node().is_none(),
            machine.is_down(view) && !has_our_cordon,
            machine.node.is_some_and(|node| node.unschedulable) && !has_our_cordon,
            operation.is_some(),
            has_our_cordon,
        ];
        Reverse((cheapest_first, machine.claim().map(|claim| claim.since.0), machine.name))
    });
    // A node that repair has got back costs its stand-in its place, and no host that was there before.
    let since = returned.iter().filter_map(Machine::returned_from).min();
    let others = chosen.split_off(beyond_count.min(chosen.len()));
    chosen.extend(others.into_iter().filter(|it| since.is_some() && it.claim().map(|claim| claim.since.0) >= since));
    chosen.truncate(excess);
    Surplus {
        left_over: excess - chosen.len(),
        chosen_joins: chosen.iter().map(|machine| machine.join_id).collect(),
        chosen,
        protected: protected.iter().map(|machine| machine.name).collect(),
    }
}

fn is_leaving_anyway<'a>(view: &View<'a>, machine: &Machine<'a>) -> bool {
    machine.instance.is_some_and(|instance| instance.metadata.deletion_timestamp.is_some())
        || machine.is_being_cleaned()
        || machine.host.is_some_and(Host::is_given_up)
        || machine
            .retirement(view)
            .is_some_and(|open| open.spec.cause != Cause::CountLowered || open.phase() >= Phase::Cleaning)
        || retirement::cause(view, machine).is_some()
}
