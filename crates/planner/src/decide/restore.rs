//! After a restore of etcd: pause, list what differs, and let a resume cover that list and no more.

use std::collections::BTreeSet;

use drover_api::cloud::CloudProvider;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::gate::{Gate, GateSpec};
use drover_api::host::{Host, HostSpec, RunKind};
use drover_api::restore::{Ahead, ETCD_RESTORED, Restore};
use drover_api::status::{Reason, time};
use jiff::SignedDuration;

use super::budget;
use crate::action::{Action, Effect};
use crate::index::Index;
use crate::object::{Id, Kind, name};
use crate::view::View;
use crate::why::Why;

/// For how long a resume also covers hosts that report nothing new. A later report may be of another restore.
const LATECOMERS: SignedDuration = SignedDuration::from_mins(10);

/// For the Gate's scope, which grants nothing in a pass that has this write.
pub(super) fn tend(view: &View<'_>, gate: &Gate) -> Option<Action> {
    // A hold is the way past a host that lies.
    let reports = view.find::<Host>(Index::HostsAhead, "");
    let ahead = Vec::from_iter(reports.filter(|host| !gate.spec.holds.contains_key(name(&host.metadata))));
    if ahead.is_empty() && gate.spec.restore.is_none() {
        return None;
    }
    let (mut spec, users) = (gate.spec.clone(), refused_users(view, &ahead));
    let is_shown = |restore: &Restore| users.is_subset(&restore.users);
    let is_covered = match gate.spec.restore.as_deref() {
        Some(restore) if restore.resumed_at.is_none() => spec.pause.is_none() && is_shown(restore),
        Some(restore) => ahead.is_empty() || (is_just_resumed(view, restore) && is_shown(restore)),
        None => false,
    };
    if is_covered {
        if let Some(restore) = &mut spec.restore {
            restore.resumed_at.get_or_insert(time(view.stamp()));
        }
        spec.restore.take_if(|restore| is_over(view, restore));
    } else {
        let first = ahead.first().map_or("", |host| name(&host.metadata));
        spec.pause_for_restore(&format!("host {first:.63} is ahead of its Host"), view.stamp()).users = users;
    }
    write(gate, spec)
}

/// A pause stops no work that has passed its drain. This one does, since a restored order may be one that was taken back.
pub(super) fn standstill(view: &View<'_>) -> Option<Why> {
    budget::pause(view).filter(|_| view.gate().is_some_and(|gate| gate.spec.open_restore().is_some()))
}

/// With an Event, if this is what freezes drover.
pub(super) fn write(gate: &Gate, spec: GateSpec) -> Option<Action> {
    let (id, is_news) = (Id::from(&gate.metadata), gate.spec.open_restore().is_none() && spec.open_restore().is_some());
    let update = (spec != gate.spec).then(|| Action::new(Effect::UpdateGate(id.clone(), spec)))?;
    let news =
        Reason::new(ETCD_RESTORED, "etcd seems restored, so drover is paused; `drover status` lists what differs");
    Some(if is_news { update.noting(Kind::Gate, id, true, news) } else { update })
}

pub(super) fn is_just_resumed(view: &View<'_>, restore: &Restore) -> bool {
    restore.resumed_at.as_ref().is_some_and(|at| !view.has_passed(LATECOMERS, at.0))
}

/// A cloud that has not been listed yet may have machines that nobody was shown.
fn is_over(view: &View<'_>, restore: &Restore) -> bool {
    let is_clear = |provider: &str| {
        restore
            .machines
            .get(provider)
            .map_or_else(|| view.survey(provider).is_some_and(|it| it.machines.is_ok()), BTreeSet::is_empty)
    };
    !is_just_resumed(view, restore)
        && view.all::<CloudProvider>(Kind::Provider).all(|provider| is_clear(name(&provider.metadata)))
}

/// Hosts report digests, so all that one can put on the list is the name of a real NodeUser.
fn refused_users(view: &View<'_>, hosts: &[&Host]) -> BTreeSet<String> {
    let (mut refused, mut overflowing) = (BTreeSet::new(), BTreeSet::new());
    for (host, ahead) in hosts.iter().filter_map(|host| Some((host, host.ahead()?))) {
        refused.extend(&ahead.refused);
        overflowing.extend((ahead.refused.len() >= Ahead::MOST_REFUSED).then_some(&host.spec.group));
    }
    let is_refused = |user: &&NodeUser| {
        let account = drover_render::account(user).user;
        account.is_some_and(|account| account.grants().any(|grant| refused.contains(&grant)))
            || overflowing.iter().any(|group| drover_render::selects(&user.spec.node_groups, group))
    };
    let users = view.all::<NodeUser>(Kind::User).filter(|user| user.metadata.deletion_timestamp.is_none());
    users.filter(is_refused).map(|user| name(&user.metadata).into()).collect()
}

/// Lets a host that is ahead follow its Host again, once a person has resumed. The restored orders were met long ago,
/// and meeting them again would pass no gate. An Operation that is still open repeats its own.
pub(super) fn release(view: &View<'_>, host: &Host, spec: &mut HostSpec) {
    let Some(status) = &host.status else { return };
    spec.resumed.take_if(|_| status.ahead.is_none());
    let Some(ahead) = host.ahead() else { return };
    let restore = view.gate().and_then(|gate| gate.spec.restore.as_deref());
    if restore.is_some_and(|it| is_just_resumed(view, it) && refused_users(view, &[host]).is_subset(&it.users)) {
        (spec.resumed, spec.upgrade) = (Some(ahead.id.as_str().into()), None);
        // A reboot names the boot that it ended. Its Operation would order it anew, for the present one.
        spec.run.take_if(|order| order.kind != RunKind::Reboot);
        spec.revision = status.applied_revision.clone().or(spec.revision.take());
    }
}

/// The agent of a new Host has nothing to compare it with, so it could not refuse a user who has come back.
pub(super) fn withholds_grants(view: &View<'_>, spec: &HostSpec) -> bool {
    spec.grants.is_none() && view.gate().is_some_and(|gate| gate.spec.open_restore().is_some())
}
