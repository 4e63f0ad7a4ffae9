//! What holds of a cloud once every fault is healed.

use drover_api::cloud::{Instance, InstancePhase};
use drover_api::deckhouse::node_group::{CloudInstances, NodeGroup};
use drover_api::names::GROUP_LABEL;
use drover_planner::object::{Id, Kind, Node};

use super::{Rule, Verdict};
use crate::cluster::{CLUSTER_UID, Cluster, Vm, ZONES};

pub(super) fn at_rest(cluster: &Cluster) -> Verdict {
    let (store, cloud) = (&cluster.store, &cluster.cloud);
    for (name, vm) in &cloud.machines {
        let is_ours = vm.owner.as_ref().is_some_and(|owner| owner.cluster == CLUSTER_UID);
        let is_node = store.has(Kind::CloudInstance, name) && store.get::<Node>(name).is_some();
        Rule::LeaksNothing.require(is_node || !is_ours, || format!("machine {name} is no node"))?;
    }
    for instance in store.all::<Instance>().filter(|instance| instance.phase() != InstancePhase::Failed) {
        let Id { name, uid, .. } = Id::from(&instance.metadata);
        // That a namesake of a lost machine has joined in its place shows only when the cloud is next asked.
        let is_its = |vm: &&Vm| instance.machine().is_some_and(|it| it.id == vm.id.id) || cloud.lost.contains(&name);
        let vm = cloud.machines.get(&name).filter(is_its);
        let is_current = vm.is_some_and(|vm| {
            instance.spec.foreign
                || cluster.classes.get(&vm.group) == Some(&vm.type_)
                || cluster.servers[&name].has_local_volume
        });
        let is_settled = instance.phase() == InstancePhase::Running && instance.unneeded_since().is_none();
        Rule::Converges.require(is_current && is_settled, || format!("{instance:?} is left"))?;
        Rule::LeaksNothing.require(cluster.join_tokens.get(&name) != Some(&uid), || format!("{name} has a token"))?;
    }
    let groups =
        store.all::<NodeGroup>().filter_map(|it| Some((Id::from(&it.metadata), it.spec.cloud_instances.as_ref()?)));
    groups.into_iter().try_for_each(|(id, wanted)| group(cluster, &id.name, wanted))
}

fn group(cluster: &Cluster, group: &str, wanted: &CloudInstances) -> Verdict {
    for zone in ZONES {
        let place = wanted.zones.iter().position(|named| named == zone);
        let (min, max) = place.map_or((0, 0), |place| wanted.bounds(place, wanted.zones.len()));
        let held = cluster.cloud.live().filter(|(_, vm)| vm.group == group && vm.id.zone == zone);
        let held = Vec::from_iter(held.map(|(name, _)| name));
        let is_kept = held.iter().all(|name| cluster.servers[*name].has_local_volume);
        let is_within = held.len() >= min && (held.len() <= max || is_kept);
        Rule::Converges.require(is_within, || format!("{group} wants {min} to {max} in {zone}, and has {held:?}"))?;
        let could_help = cluster.pending_pods().find(|pod| {
            let app = pod.owner.as_ref().and_then(|owner| cluster.apps.get(owner));
            app.is_some_and(|app| {
                app.selector.iter().all(|(key, value)| key == GROUP_LABEL && value == group)
                    && app.zone.as_ref().is_none_or(|own| own == zone)
            })
        });
        Rule::Converges.require(held.len() >= max || could_help.is_none(), || {
            format!("{group} has room in {zone} for {could_help:?}")
        })?;
    }
    Ok(())
}
