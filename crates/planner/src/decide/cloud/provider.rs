//! One CloudProvider: whether it can be used, and the machines in it that nothing accounts for.

use std::collections::BTreeSet;

use drover_api::cloud::{CloudMachine, CloudProvider, Instance, InstancePhase, Owner};
use drover_api::gate::{Gate, GateSpec};
use drover_api::status::{Condition, ConditionsStatus, Reason};
use jiff::SignedDuration;

use super::link::{self, Link};
use crate::action::{Action, CloudWork, Guard, Status};
use crate::decide::restore;
use crate::object::{Id, Kind, Node};
use crate::snapshot::Survey;
use crate::view::View;
use crate::why::{CloudWhy, Names, Why};

const AT_REST: SignedDuration = SignedDuration::from_mins(1);
/// For how long this leader must have seen an orphan listed.
const ORPHAN_AGE: SignedDuration = SignedDuration::from_mins(5);
/// With [`AT_REST`], the most that a mistake can delete in a minute.
const ORPHANS_AT_ONCE: usize = 3;

pub fn plan(view: &View<'_>, name: &str) -> Vec<Action> {
    let Some((provider, gate)) = view.get::<CloudProvider>(Kind::Provider, name).zip(view.gate()) else {
        return Vec::new();
    };
    let link = match Link::to(view, name) {
        Ok(link) => link,
        Err(why) => return Vec::from_iter(describe(view, provider, Some(why), None)),
    };
    let mut actions = Vec::from_iter(link.resurvey(view, AT_REST));
    let Some(survey) = link.survey(view) else { return actions };
    if survey.machines.is_err() {
        let failure = link::lasting_failure(survey).map(|error| Why::Reported(error.reason()));
        actions.extend(failure.and_then(|failure| describe(view, provider, Some(failure), None)));
        return actions;
    }
    let mut orphans = orphans(view, gate, survey);
    let names: Names = orphans.iter().map(|(_, owner)| &owner.instance).collect();
    let unlisted = (!link.is_credible(view)).then_some(CloudWhy::MachinesUnlisted.into());
    actions.extend(describe(view, provider, unlisted, (!names.is_empty()).then_some(names)));

    if let Some(update) = list_for_restore(view, gate, name, survey, &orphans) {
        actions.push(update);
    } else if gate.spec.pause.is_none() && gate.spec.freezes.is_empty() {
        // Those that the cloud refuses to delete must not use every turn up.
        orphans.sort_by_key(|(_, owner)| link.fault(view, &owner.instance, "Delete").is_some());
        let due = orphans
            .into_iter()
            .filter(|(machine, owner)| is_old(survey, machine) && view.node(&owner.instance).is_none());
        actions.extend(due.take(ORPHANS_AT_ONCE).filter_map(|(machine, owner)| collect(view, &link, machine, owner)));
    }
    actions
}

/// An order would hide the sign of a restore, so a list comes first. If every list fails, an order may still work.
pub(super) fn takes_orders<'a>(view: &View<'a>, link: &Link<'a>) -> bool {
    link.survey(view).is_some_and(|survey| survey.has_listed || link::lasting_failure(survey).is_some())
}

/// Those of which this leader has had no list.
pub(super) fn unlisted<'a>(view: &View<'a>) -> impl Iterator<Item = &'a str> {
    let all = view.all::<CloudProvider>(Kind::Provider).map(|provider| crate::object::name(&provider.metadata));
    all.filter(|provider| !view.survey(provider).is_some_and(|survey| survey.has_listed))
}

pub(super) fn shows_restore<'a>(view: &View<'a>, gate: &Gate, link: &Link<'a>) -> bool {
    link.survey(view).is_some_and(|survey| unknown_order(gate, link.name, &orphans(view, gate, survey)).is_some())
}

fn orphans<'a>(view: &View<'a>, gate: &Gate, survey: &'a Survey) -> Vec<(&'a CloudMachine, &'a Owner)> {
    let is_known = |name: &String| {
        view.machine(name).is_some_and(|instance| instance.phase() < InstancePhase::Gone)
            || view.host(name).is_some()
            // Its Host and its Instance are being restored from it.
            || view.node(name).and_then(Node::stored_join_id).is_some_and(|join_id| join_id == **name)
            || gate.spec.orders.iter().any(|order| order.name == *name)
    };
    let unknown = survey.machines.iter().flatten().filter(|(name, _)| !is_known(name)).flat_map(|(_, listed)| listed);
    unknown.filter_map(|it| Some((it, it.owner.as_ref()?))).collect()
}

fn unknown_order(gate: &Gate, provider: &str, orphans: &[(&CloudMachine, &Owner)]) -> Option<i64> {
    let last_known = gate.spec.unlisted_after.get(provider).unwrap_or(&gate.spec.last_order);
    orphans.iter().map(|(_, owner)| owner.serial).max().filter(|newest| newest > last_known)
}

fn collect<'a>(view: &View<'a>, link: &Link<'a>, machine: &CloudMachine, owner: &Owner) -> Option<Action> {
    let name = &owner.instance;
    let deletion =
        link.ask(view, name, AT_REST, CloudWork::Delete { id: machine.id.id.clone(), owner: owner.clone() })?;
    let version = view.machine(name).map(|ended| Id::from(&ended.metadata).version);
    let news = Reason::new("OrphanDeleted", format!("machine {} had no Instance {name}, Host or Node", machine.id.id));
    let guards = [
        Guard::Unhindered,
        Guard::MachineIs { name: name.clone(), version },
        Guard::NodeIs { name: name.clone(), uid: None },
    ];
    Some(guards.into_iter().fold(deletion, Action::guarded).noting(
        Kind::Provider,
        Id::from(&link.provider.metadata),
        true,
        news,
    ))
}

/// Pauses at a sign of a restore, and keeps the Gate's list of this cloud's orphans.
fn list_for_restore(
    view: &View<'_>,
    gate: &Gate,
    provider: &str,
    survey: &Survey,
    orphans: &[(&CloudMachine, &Owner)],
) -> Option<Action> {
    let restore = gate.spec.restore.as_deref();
    let shown = restore.and_then(|restore| restore.machines.get(provider));
    let is_shown = |owner: &Owner| shown.is_some_and(|shown| shown.contains(&owner.instance));
    // An order that went out while this cloud's lists left the machine out has hidden the first sign, by taking the same number.
    let has_twin = |owner: &Owner| {
        let mut others =
            view.all::<Instance>(Kind::CloudInstance).filter(|it| crate::object::name(&it.metadata) != owner.instance);
        others.any(|other| !other.spec.foreign && other.spec.serial == owner.serial)
    };
    // An empty list marks a cloud as settled, so that another one that cannot be listed holds up none of its orphans.
    let is_watched = restore.is_some() && shown.is_none_or(|shown| !shown.is_empty());
    let is_surprise = |(machine, owner): &(&CloudMachine, &Owner)| {
        !is_shown(owner) && ((is_watched && is_old(survey, machine)) || has_twin(owner))
    };
    let newest = unknown_order(gate, provider, orphans);
    let is_news = newest.is_some() || orphans.iter().any(is_surprise);
    if !is_news && restore.is_none() && !gate.spec.unlisted_after.contains_key(provider) {
        return None;
    }
    // Taking the number over lets a resume last.
    let mut spec =
        GateSpec { last_order: newest.into_iter().fold(gate.spec.last_order, i64::max), ..gate.spec.clone() };
    spec.unlisted_after.remove(provider);
    if is_news {
        let sign = format!("CloudProvider {provider:.63} has machines that are newer than the Gate");
        spec.pause_for_restore(&sign, view.stamp());
    }
    let is_open = spec.pause.is_some() && spec.open_restore().is_some();
    let listed = orphans.iter().filter(|(_, owner)| is_open || is_shown(owner));
    let listed = BTreeSet::from_iter(listed.map(|(_, owner)| owner.instance.clone()));
    let Some(record) = spec.restore.as_mut() else { return restore::write(gate, spec) };
    let is_past = record.resumed_at.is_some() && !restore::is_just_resumed(view, record);
    match !listed.is_empty() || (is_past && (orphans.is_empty() || !is_watched)) {
        true => record.machines.insert(provider.into(), listed),
        false => record.machines.remove(provider),
    };
    restore::write(gate, spec)
}

fn is_old(survey: &Survey, machine: &CloudMachine) -> bool {
    survey.unwanted_since.get(&machine.id.id).is_some_and(|at| survey.asked_at.duration_since(*at) >= ORPHAN_AGE)
}

fn describe(view: &View<'_>, provider: &CloudProvider, fault: Option<Why>, orphans: Option<Names>) -> Option<Action> {
    let old = provider.status.clone().unwrap_or_default().conditions;
    let condition = |type_, holds, reason| Condition::new(type_, holds, reason, &old, view.stamp());
    let ready = match fault {
        Some(why) => condition("Ready", false, why.reason()),
        None => condition("Ready", true, Reason::new("Listed", "the cloud lists this cluster's machines")),
    };
    let orphans = orphans.map(|names| condition("Orphans", true, CloudWhy::Orphans { names }.reason()));
    let conditions = Vec::from_iter([ready].into_iter().chain(orphans));
    (conditions != old)
        .then(|| Action::set_status(Id::from(&provider.metadata), Status::Provider(ConditionsStatus { conditions })))
}
