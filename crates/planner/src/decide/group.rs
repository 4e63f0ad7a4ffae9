//! One NodeGroup: its bundles, its join script, its rollout, and the hosts that it has too many.

use std::collections::BTreeSet;

use drover_api::bundle;
use drover_api::deckhouse::node_group::{NodeGroup, NodeType};
use drover_api::host::Host;
use drover_api::names;
use drover_api::operation::{Cause, Operation, Phase};
use drover_api::status::Reason;
use jiff::SignedDuration;

use super::agents::Upgrade;
use super::machine::Machine;
use super::membership::{self, Surplus};
use super::rollout::Rollout;
use super::{chaos, cloud, group_status, instance, operation, retirement};
use crate::action::{Action, Effect};
use crate::attempts::later;
use crate::index::Index;
use crate::object::{GroupRole, JoinScript, Kind, Node, Published};
use crate::snapshot::GroupTerms;
use crate::view::View;
use crate::why::Why;

/// A copy of the join script is good for at least three hours.
const SCRIPT_LIFE: SignedDuration = SignedDuration::from_hours(4);
const SCRIPT_RENEWAL: SignedDuration = SignedDuration::from_hours(1);
/// A plan reads every member. With this, a rollout takes as many plans in a large group as in a small one.
const REST_PER_HUNDRED_NODES: SignedDuration = SignedDuration::from_millis(40);

pub(super) fn plan<'a>(view: &View<'a>, name: &str) -> Vec<Action> {
    let group = view.get::<NodeGroup>(Kind::Group, name);
    let Some((group, terms)) = group.zip(group.and_then(GroupTerms::of)) else { return withdraw(view, name) };
    let (name, mut actions) = (crate::object::name(&group.metadata), Vec::new());
    let target = publish_bundles(view, name, terms, &mut actions);
    actions.extend(publish_script(view, name, terms));
    let surplus = membership::surplus(view, name);
    actions.extend(shrink(view, name, &surplus));
    // Only this scope calls a retirement off when the count is raised again, and that must come before its clean-up.
    if surplus.chosen.is_empty() && cancellable(view, name).next().is_none() {
        view.rest(REST_PER_HUNDRED_NODES * (view.count(Index::NodesByGroup, name) / 100).try_into().unwrap_or(0));
    }
    // Other scopes go by the stored target, so nothing is rolled out until that is the newest.
    let rollout = Rollout::of(view, name).filter(|it| Some(it.target) == target);
    actions.extend(rollout.iter().flat_map(|rollout| rollout.plan(view)));
    actions.extend(cloud::turnover::plan(view, name));
    actions.extend(chaos::plan(view, name, terms));
    let upgrade = Upgrade::of(view, name);
    actions.extend(upgrade.plan(view, name));
    actions.extend(group_status::plan(view, group, target, &surplus, rollout.as_ref(), &upgrade));
    actions
}

/// Why the newest bundle must not become the target. A host that joins later checks for itself.
pub(super) fn shortfall(view: &View<'_>, group: &str) -> Option<Reason> {
    let target = view.group(group)?.target_revision;
    let newest = view.rendered(group)?.as_ref().ok().filter(|newest| Some(newest.revision.as_str()) != target)?;
    let reservation = newest.bundle.actions().find_map(|action| match action {
        bundle::Action::Room { reservation, .. } => Some(reservation),
        _ => None,
    })?;
    let is_configured = |node: &&Node| view.host(&node.id.name).is_some_and(|host| !host.spec.identity.keeps_kubelet);
    view.nodes_in(group).filter(is_configured).find_map(|node| {
        let shortfall = reservation.shortfall(node.capacity)?;
        Some(Why::NothingAllocatable { group: group.into(), name: node.id.name.clone(), shortfall }.reason())
    })
}

/// Returns the revision that hosts can be given: the newest that they can read.
fn publish_bundles<'a>(
    view: &View<'a>,
    group: &str,
    terms: GroupTerms<'a>,
    actions: &mut Vec<Action>,
) -> Option<&'a str> {
    let published: Vec<&Published> = view.find(Index::BundlesByGroup, group).collect();
    let is_published = |revision: &str| published.iter().any(|bundle| bundle.revision == revision);
    let rendered =
        view.rendered(group).and_then(|rendered| rendered.as_ref().ok()).filter(|_| shortfall(view, group).is_none());
    let newest = rendered.map(|rendered| rendered.revision.as_str());
    let wanted = view
        .hosts_in(group)
        .filter_map(|host| host.spec.revision.as_deref())
        .chain(terms.target_revision)
        .chain(terms.last_good_revision);
    // Until a restored Host has its revision back, any bundle may be the one that its node runs.
    let is_unknown = |node: &Node| {
        let has_none = |host: &Host| host.status.as_ref().is_some_and(|report| report.applied_revision.is_none());
        let is_known =
            |host: &Host| host.spec.revision.is_some() || (host.spec.identity.keeps_kubelet && has_none(host));
        node.stored_join_id().is_some() && !view.host(&node.id.name).is_some_and(is_known)
    };
    let is_in_doubt = view.nodes_in(group).any(is_unknown);
    let in_use = wanted.chain(published.iter().map(|bundle| bundle.revision.as_str()).filter(|_| is_in_doubt));
    let kept: BTreeSet<&str> = in_use.filter(|revision| is_published(revision)).chain(newest).collect();

    if let Some(rendered) = rendered.filter(|rendered| !is_published(&rendered.revision)) {
        let (revision, bundle) = (rendered.revision.clone(), rendered.bundle.clone());
        actions.push(Action::new(Effect::PublishBundle { group: group.into(), revision, bundle }));
    }
    let unused = published.iter().filter(|bundle| !kept.contains(bundle.revision.as_str()));
    actions.extend(unused.map(|bundle| Action::delete(Kind::Bundle, &bundle.id)));

    let secrets: Vec<String> = kept.iter().map(|revision| names::bundle_secret(group, revision)).collect();
    let readable = view.get::<GroupRole>(Kind::GroupRole, &names::group_role(group)).map(|role| &role.secrets);
    // A Role that names no Secret would read them all.
    if !secrets.is_empty() && readable != Some(&secrets) {
        actions.push(Action::new(Effect::SetGroupRole { group: group.into(), secrets }));
    }
    let is_readable =
        |revision: &&str| readable.is_some_and(|secrets| secrets.contains(&names::bundle_secret(group, revision)));
    newest.filter(|revision| is_published(revision)).filter(is_readable).or(terms.target_revision)
}

fn publish_script(view: &View<'_>, group: &str, terms: GroupTerms<'_>) -> Option<Action> {
    let resolved = view.resolved();
    let api = &resolved.settings.as_ref().ok().filter(|_| terms.spec.node_type != NodeType::CloudEphemeral)?.api;
    let inputs = resolved.script_inputs.clone();
    let script = view.get::<JoinScript>(Kind::JoinScript, &names::join_script_secret(group));
    if script.is_some_and(|script| script.inputs == inputs && !view.reached(script.renew_at)) {
        return None;
    }
    let (renew_at, expires_at) = (later(view.stamp(), SCRIPT_RENEWAL), later(view.stamp(), SCRIPT_LIFE));
    let (api, agents) = (api.clone(), resolved.agents.clone());
    Some(Action::new(Effect::PublishScript { group: group.into(), api, agents, inputs, renew_at, expires_at }))
}

/// Opens an Operation for each surplus host, and cancels those for hosts that are wanted again.
fn shrink<'a>(view: &View<'a>, group: &str, surplus: &Surplus<'a>) -> Vec<Action> {
    let mut actions = Vec::new();
    for machine in &surplus.chosen {
        actions.extend(match machine.instance.filter(|_| machine.is_untouched()) {
            Some(untouched) => instance::release(view, untouched),
            None => {
                let state = if machine.is_down(view) { "it is not in service" } else { "it joined last" };
                retirement::open(
                    view,
                    machine,
                    Cause::CountLowered,
                    Some(format!("NodeGroup {group} has more hosts than its count, and {state}")),
                )
            }
        });
    }
    for (open, machine) in cancellable(view, group) {
        if !surplus.includes(&machine) && retirement::cause(view, &machine).is_none() {
            actions.extend(operation::set_phase(view, open, Phase::Cancelled, &Why::NoLongerNeeded));
        }
    }
    actions
}

fn cancellable<'a>(view: &View<'a>, group: &str) -> impl Iterator<Item = (&'a Operation, Machine<'a>)> {
    view.all::<Operation>(Kind::Operation)
        .filter(|open| open.spec.cause == Cause::CountLowered && open.phase() < Phase::Cleaning)
        .filter_map(|open| Some((open, Machine::of_operation(view, &open.spec)?)))
        .filter(move |(_, machine)| machine.claim().is_some_and(|claim| claim.group == group))
}

/// A deleted group takes no new hosts. What its nodes read stays for as long as they do.
fn withdraw(view: &View<'_>, group: &str) -> Vec<Action> {
    let script = view.get::<JoinScript>(Kind::JoinScript, &names::join_script_secret(group));
    let mut actions = Vec::from_iter(script.map(|script| Action::delete(Kind::JoinScript, &script.id)));
    if view.hosts_in(group).next().is_none() && view.nodes_in(group).next().is_none() {
        actions.extend(
            view.find::<Published>(Index::BundlesByGroup, group).map(|bundle| Action::delete(Kind::Bundle, &bundle.id)),
        );
        let role = view.get::<GroupRole>(Kind::GroupRole, &names::group_role(group));
        actions.extend(role.map(|role| Action::delete(Kind::GroupRole, &role.id)));
    }
    actions
}
