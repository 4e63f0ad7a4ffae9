//! What holds once every fault is healed and the cluster has had its time.

use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::host::Host;
use drover_api::join_request::JoinRequest;
use drover_api::static_instance::{InstancePhase, StaticInstance};
use drover_planner::object::{Account, Id, Kind, Node, Pod};

use super::{Rule, Verdict, cloud_rest};
use crate::cluster::{Cluster, TEMPLATE_KEY, is_fenced};

pub fn at_rest(cluster: &Cluster) -> Verdict {
    let store = &cluster.store;
    none(Rule::Converges, cluster.open_operations().map(|open| (&open.spec, &open.status)))?;
    none(
        Rule::LeaksNothing,
        cluster.gate().filter(|gate| {
            !(gate.slots.is_empty()
                && gate.reservations.is_empty()
                && gate.orders.is_empty()
                && gate.unlisted_after.is_empty()
                && gate.freezes.is_empty()
                && gate.restore.is_none())
        }),
    )?;
    cloud_rest::at_rest(cluster)?;
    none(Rule::LeaksNothing, store.all::<JoinRequest>())?;
    none(Rule::LeaksNothing, store.all::<Pod>().filter(|pod| pod.surge().is_some()))?;
    let has_host = |account: &Account| {
        store.get::<Host>(&account.node).is_some_and(|host| host.spec.identity.join_id == account.join_id)
    };
    none(Rule::LeaksNothing, store.all::<Account>().filter(|account| !has_host(account)))?;
    store.all::<StaticInstance>().try_for_each(instance)?;
    for host in store.all::<Host>() {
        let name = Id::from(&host.metadata).name;
        let has_agent = cluster.servers.get(&name).and_then(|server| server.own_host(store)).is_some();
        let has_node = store.get::<Node>(&name).is_some_and(|node| node.group() == Some(&host.spec.group));
        Rule::LeaksNothing
            .require(has_agent && has_node && host.spec.given_up.is_none() && host.spec.rescue.is_none(), || {
                format!("Host {name}: {:?}", (&host.spec, &host.status))
            })?;
        let target = store.get::<NodeGroup>(&host.spec.group).and_then(|it| it.status.clone()?.target_revision);
        let is_as_declared = host.status.as_ref().is_some_and(|it| {
            it.applied_revision == target
                && it.partial_revision.is_none()
                && it.ahead.is_none()
                && it.pending_restarts.is_empty()
                && it.pending_disruption.is_none()
                && it.agent.as_ref().is_some_and(|program| program.sha256 == store.stored_agent())
        });
        // Each has an account and one key.
        let (server, users) = (&cluster.servers[&name], store.names(Kind::User));
        let has_users = users.iter().all(|user| server.has_user(user)) && server.grants().len() == 2 * users.len();
        Rule::Converges.require(has_users, || format!("{name} has other users"))?;
        Rule::Converges.require(is_as_declared, || format!("{name} lacks {target:?}: {host:?}"))?;
    }
    store.all::<Node>().try_for_each(|it| node(cluster, it))?;
    store.all::<NodeGroup>().try_for_each(|it| group(cluster, it))
}

fn none(rule: Rule, found: impl IntoIterator<Item = impl std::fmt::Debug>) -> Verdict {
    found.into_iter().next().map_or(Ok(()), |first| Err(rule.broken(format!("{first:?} is left"))))
}

fn instance(instance: &StaticInstance) -> Verdict {
    let (metadata, is_claimed) = (&instance.metadata, instance.claim().is_some());
    let evidence = || format!("{:?}: {:?}", metadata.name, instance.status.as_ref().map(|it| (&it.claim, &it.reason)));
    let phase = if is_claimed { InstancePhase::Running } else { InstancePhase::Pending };
    Rule::Converges.require(instance.phase() == phase && metadata.deletion_timestamp.is_none(), evidence)?;
    Rule::LeaksNothing.require(metadata.finalizers.iter().flatten().count() == usize::from(is_claimed), evidence)
}

fn node(cluster: &Cluster, node: &Node) -> Verdict {
    let is_cordoned = node.unschedulable && !cluster.cordoned_by_user.contains(&node.id.uid);
    Rule::LeaksNothing.require(!is_cordoned && node.cordoned_by().is_none(), || format!("a cordon on {node:?}"))?;
    let is_steered = node.taints.iter().any(|taint| taint.key == drover_api::names::OUTDATED_TAINT);
    Rule::LeaksNothing.require(!is_steered && !is_fenced(node), || format!("a taint on {node:?}"))?;
    let template = node.group().and_then(|group| cluster.groups.get(group)?.node_template.clone()).unwrap_or_default();
    let labels = node.labels.iter().filter(|(key, _)| key.starts_with(TEMPLATE_KEY));
    let taints = node.taints.iter().filter(|taint| taint.key == TEMPLATE_KEY).map(|taint| &taint.value);
    let matches = labels.eq(&template.labels) && taints.eq(template.taints.iter().map(|taint| &taint.value));
    Rule::Converges.require(matches && node.is_ready() && !node.is_uninitialized(), || format!("{node:?}"))
}

fn group(cluster: &Cluster, group: &NodeGroup) -> Verdict {
    let name = Id::from(&group.metadata).name;
    let count = group.spec.static_instances.as_ref().map_or(0, |instances| instances.count as usize);
    let instances = cluster.store.all::<StaticInstance>();
    let held: Vec<_> = instances.filter(|it| it.claim().is_some_and(|claim| claim.group == name)).collect();
    let is_protected = |instance: &&StaticInstance| {
        cluster.server_at(&instance.spec.address).is_some_and(|it| it.is_control_plane || it.has_local_volume)
    };
    let is_settled = match held.len().cmp(&count) {
        std::cmp::Ordering::Less => has_no_spare(cluster, &name),
        std::cmp::Ordering::Equal => true,
        std::cmp::Ordering::Greater => held.iter().all(is_protected),
    };
    let error = group.status.as_ref().map(|status| &status.error);
    Rule::Converges.require(is_settled, || format!("{name} wants {count} and has {}: {error:?}", held.len()))
}

pub fn has_no_spare(cluster: &Cluster, group: &str) -> bool {
    let is_anothers = |instance: &StaticInstance| {
        let node = cluster.server_at(&instance.spec.address).and_then(|it| cluster.store.get::<Node>(it.name()));
        node.and_then(Node::group).is_some_and(|other| other != group)
    };
    cluster.store.all::<StaticInstance>().all(|instance| instance.claim().is_some() || is_anothers(instance))
}
