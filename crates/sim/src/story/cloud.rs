//! A day in a cloud: one group of a fixed size, and one that grows from a host of its own.

use drover_api::cloud::{CloudKind, CloudProvider, Instance, InstancePhase};
use drover_api::names;
use drover_planner::object::{Kind, Node, Pod};
use jiff::SignedDuration;
use serde_json::json;

use super::{HEALING_ROUNDS, HEALING_SECONDS, USERS, mend, restore, retry_halted, stay_quiet};
use crate::check::{self, Verdict};
use crate::cluster::{ASKS_APPROVAL, Ailment, Cluster, DOOMED, DUD, LARGE, PROVIDER, SMALL, Server, ZONES};
use crate::{Faults, Sim};

const FIXED: &str = "fixed";
const ELASTIC: &str = "elastic";
const GROUPS: [&str; 2] = [FIXED, ELASTIC];
const HOST: &str = "host-1";
const APP: &str = "app";
const OPT_OUT: &str = "karpenter.sh/do-not-disrupt";
const MOVES: usize = 14;
/// For how long a zone's last failure is kept.
const FAILURE_SECONDS: i64 = 3 * 3600;

/// What a move is made with. The machine's name is empty while there is none.
struct Props {
    machine: String,
    group: &'static str,
    number: usize,
}

/// How often, what it is called, and what it does.
type Move = (usize, &'static str, fn(&mut Sim, &Props));

const REPERTOIRE: &[Move] = &[
    (12, "scale the application", |sim, it| sim.cluster.edit_app(APP, |app| app.replicas = 2 * it.number)),
    (5, "set the fixed size", |sim, it| sim.cluster.set_machines(FIXED, json!({"replicas": it.number % 4}))),
    (3, "set the limits", |sim, it| {
        sim.cluster.set_machines(ELASTIC, json!({"minPerZone": it.number / 3, "maxPerZone": 1 + it.number % 2}))
    }),
    (2, "set the zones", |sim, it| {
        let zones = [&ZONES[..1], &ZONES[1..], &ZONES[..]][it.number % 3];
        sim.cluster.set_machines(it.group, json!({"zones": zones}))
    }),
    (2, "set the pace", |sim, it| {
        let pace = json!({"maxSurgePerZone": it.number % 3, "maxUnavailablePerZone": it.number % 2});
        sim.cluster.set_machines(it.group, pace)
    }),
    (1, "keep spares", |sim, it| sim.cluster.set_machines(ELASTIC, json!({"standby": it.number % 2}))),
    (1, "set a budget", |sim, it| sim.cluster.set_budget(it.group, 1 + it.number as i32 % 2)),
    (6, "change a class", |sim, it| sim.cluster.set_class(it.group, [SMALL, LARGE, DUD, DOOMED, "unknown"][it.number])),
    (3, "roll", |sim, it| sim.cluster.set_rollout_id(it.group)),
    (2, "roll a disruption out", |sim, it| {
        sim.cluster.set_disruptions(FIXED, json!({"approvalMode": (["Automatic", "RollingUpdate"][it.number % 2])}));
        sim.cluster.set_script(FIXED, ASKS_APPROVAL);
    }),
    (1, "ask for chaos", |sim, _| {
        let chaos = json!({"mode": "DrainAndDelete", "period": "2m"});
        sim.cluster.edit_group(FIXED, |spec| spec.chaos = serde_json::from_value(chaos).ok());
    }),
    (1, "opt out", |sim, _| {
        sim.cluster.edit_app(APP, |app| drop(app.annotations.insert(OPT_OUT.into(), "true".into())))
    }),
    (2, "set a disruption budget", |sim, it| sim.cluster.workload.min_available = it.number),
    (3, "retire", |sim, it| sim.cluster.retire(&it.machine)),
    (3, "replace", |sim, it| sim.cluster.replace(&it.machine)),
    (1, "drain", |sim, it| sim.cluster.annotate(&it.machine, names::DRAINING_ANNOTATION)),
    (1, "hold", |sim, it| sim.cluster.mark_gate(|gate, mark| drop(gate.holds.insert(it.machine.clone(), mark)))),
    (1, "pause or resume", |sim, _| {
        sim.cluster.mark_gate(|gate, mark| gate.pause = gate.pause.is_none().then_some(mark))
    }),
    (5, "lose a machine", |sim, it| sim.cluster.lose_machine(&it.machine)),
    (2, "stop a machine", |sim, it| harm(sim, it, |server| server.is_on = false)),
    (3, "fall sick", |sim, it| {
        let ailments =
            [Ailment::DeadKubelet, Ailment::Hung, Ailment::BrokenKubelet, Ailment::CutOff, Ailment::FailedDisk];
        harm(sim, it, |server| server.ailment = Some(ailments[it.number]));
    }),
    (2, "sell out", |sim, it| sim.cluster.cloud.sold_out = [["a", "b", SMALL, LARGE, ""][it.number].into()].into()),
    (1, "set a quota", |sim, it| sim.cluster.cloud.quota = Some(it.number + 1)),
    (1, "revoke or restore the credentials", |sim, _| sim.cluster.cloud.denies ^= true),
    (2, "rotate the credentials", |sim, _| sim.cluster.rotate_credentials()),
    (1, "break or mend lists", |sim, _| sim.cluster.cloud.fails_lists ^= true),
    (1, "leave a machine out of lists", |sim, it| drop(sim.cluster.cloud.unlisted.replace(it.machine.clone()))),
    (2, "delete an Instance", |sim, it| sim.cluster.store.delete(Kind::CloudInstance, &it.machine)),
    (1, "delete a Node", |sim, it| sim.cluster.store.delete(Kind::Node, &it.machine)),
    (3, "delete an Operation", |sim, _| {
        let open = sim.rng.pick(sim.cluster.open_operations().filter_map(|open| open.metadata.name.clone()));
        sim.cluster.store.delete(Kind::Operation, &open.unwrap_or_default());
    }),
    (1, "delete a group", |sim, it| sim.cluster.store.delete(Kind::Group, it.group)),
    (1, "delete the provider", |sim, _| sim.cluster.store.delete(Kind::Provider, PROVIDER)),
    (1, "delete the manifests", |sim, _| sim.cluster.delete_manifests()),
    (1, "delete the custom resources", |sim, _| sim.cluster.delete_custom_resources()),
    (6, "apply the manifests", |sim, _| sim.cluster.apply_manifests()),
    (2, "set a user", |sim, it| sim.cluster.set_user(USERS[it.number % 2], it.number / 2)),
    (1, "remove a user", |sim, it| sim.cluster.store.delete(Kind::User, USERS[it.number % 2])),
    (2, "back up etcd", |sim, _| sim.cluster.backup = Some(sim.cluster.back_up())),
    (3, "restore etcd", |sim, it| restore(sim, it.number)),
    (1, "crash", |sim, _| sim.crash()),
    (3, "depose", |sim, _| sim.depose()),
    (2, "relist", |sim, it| {
        sim.relist([Kind::Node, Kind::CloudInstance, Kind::Host, Kind::Operation, Kind::Pod][it.number])
    }),
];

fn harm(sim: &mut Sim, props: &Props, harm: impl FnOnce(&mut Server)) {
    sim.cluster.servers.get_mut(&props.machine).map(harm);
}

pub fn begin(seed: u64) -> Sim {
    let mut sim = Sim::new(seed, Cluster::new());
    let (cluster, rng) = (&mut sim.cluster, &mut sim.rng);
    cluster.apply_provider(if rng.percent(50) { CloudKind::OpenStack } else { CloudKind::External });
    cluster.cloud.lateness = SignedDuration::from_secs(rng.pick([0, 0, 10, 90]).unwrap_or_default());
    cluster.cloud.reuses_addresses = rng.percent(30);
    cluster.cloud.forgets_deleted = rng.percent(30) && cluster.cloud_kind == Some(CloudKind::External);
    if rng.percent(30) {
        cluster.add_server(HOST).cpu_thousandths = 4000;
        cluster.apply_instance(HOST);
        cluster.set_count(ELASTIC, 1);
    }
    GROUPS.iter().for_each(|group| cluster.set_class(group, SMALL));
    cluster.set_machines(FIXED, json!({"replicas": 1 + rng.below(2), "zones": ZONES}));
    cluster.set_machines(ELASTIC, json!({"maxPerZone": 2, "zones": ZONES}));
    // Short, so that a story gets to scale down, and to the top of the ladder.
    let hasty =
        json!({"after": "20s", "rebootTimeout": "30s", "removeAfter": "40s", "coolDown": "30s", "maxReboots": 1});
    cluster.amend_policy(json!({"repair": hasty, "scaleDown": {"after": "20s", "afterGrowth": "1m"}}));
    cluster.node_grace = SignedDuration::from_secs(rng.pick([0, 45]).unwrap_or_default());
    sim.faults = Faults::random(rng);
    sim
}

pub fn play(sim: &mut Sim) -> Verdict {
    let warm_up = sim.rng.below(120) as i64;
    sim.run(warm_up)?;
    if let Some(name) = sim.rng.pick(sim.cluster.cloud.machines.keys().cloned()).filter(|_| sim.rng.percent(15)) {
        // No cache is so stale that it misses the volume.
        sim.cluster.add_local_volume(&name);
        sim.run(20)?;
    }
    sim.cluster.backup = Some(sim.cluster.back_up());
    for _ in 0..MOVES {
        let machine = sim.rng.pick(sim.cluster.cloud.machines.keys().cloned()).unwrap_or_default();
        let props = Props { machine, group: GROUPS[sim.rng.below(GROUPS.len())], number: sim.rng.below(5) };
        let weighted = REPERTOIRE.iter().flat_map(|entry| std::iter::repeat_n(entry, entry.0));
        let (_, what, make) = sim.rng.pick(weighted).unwrap_or(&REPERTOIRE[0]);
        make(sim, &props);
        sim.note(|| format!("MOVE {what}, with {} {} {}", props.machine, props.group, props.number));
        let longest = sim.rng.pick([2, 5, 5, 15, 15, 60, 60, 400]).unwrap_or_default();
        let pause = sim.rng.below(longest) as i64;
        sim.run(pause)?;
    }
    heal(sim)?;
    stay_quiet(sim)
}

/// Ends the faults, and then does only what drover's reasons ask of a person.
fn heal(sim: &mut Sim) -> Verdict {
    sim.note(|| "HEAL".into());
    sim.faults = Faults { sabotage: sim.faults.sabotage, ..Faults::default() };
    let Cluster { cloud, classes, servers, workload, .. } = &mut sim.cluster;
    (cloud.denies, cloud.fails_lists, cloud.quota, workload.min_available) = (false, false, None, 0);
    (cloud.sold_out, cloud.unlisted) = Default::default();
    classes.values_mut().filter(|type_| *type_ != LARGE).for_each(|type_| *type_ = SMALL.into());
    for server in servers.values_mut() {
        server.power_on();
        server.ailment = None;
    }
    sim.cluster.edit_group(FIXED, |spec| (spec.chaos, spec.disruptions) = (None, None));
    sim.cluster.edit_app(APP, |app| app.annotations.clear());
    sim.cluster.store.delete(Kind::Script, FIXED);
    for _ in 0..HEALING_ROUNDS {
        sim.cluster.apply_manifests();
        sim.run(60)?;
        sim.cluster.mark_gate(|gate, _| (gate.pause, gate.holds) = Default::default());
        sim.cluster.store.names(Kind::Node).iter().for_each(|name| sim.cluster.release(name));
        sim.cluster.store.names(Kind::Pod).iter().for_each(|name| delete_if_opted_out(&mut sim.cluster, name));
        sim.cluster.store.names(Kind::Host).iter().for_each(|name| mend_machine(&mut sim.cluster, name));
        delete_volumes_of_absent_nodes(&mut sim.cluster);
        mend(&mut sim.cluster, HOST);
        retry_halted(&mut sim.cluster, GROUPS);
        remove_orphans_with_nodes(&mut sim.cluster);
        sim.run(HEALING_SECONDS)?;
        if check::at_rest(&sim.cluster).is_ok() {
            break;
        }
    }
    if sim.cluster.store.all::<Instance>().any(|instance| instance.phase() == InstancePhase::Failed) {
        sim.run(FAILURE_SECONDS)?;
    }
    check::at_rest(&sim.cluster)
}

fn delete_if_opted_out(cluster: &mut Cluster, name: &str) {
    if cluster.store.get::<Pod>(name).is_some_and(|pod| pod.opt_out.is_some()) {
        cluster.store.delete(Kind::Pod, name);
    }
}

/// Their records went between the Node's registration and drover's first write to it.
fn remove_orphans_with_nodes(cluster: &mut Cluster) {
    let told = cluster.store.get::<CloudProvider>(PROVIDER).and_then(|provider| provider.status.clone());
    let told = told.unwrap_or_default().conditions.into_iter().find(|condition| condition.type_ == "Orphans");
    for name in cluster.store.names(Kind::Node) {
        // If its machine has gone too, it is a dead node in no group, which drover never changes.
        let is_husk = cluster.servers.get(&name).is_some_and(|server| server.is_destroyed)
            && cluster.store.get::<Node>(&name).is_some_and(|node| node.group().is_none())
            && !cluster.store.has(Kind::Host, &name)
            && !cluster.store.has(Kind::CloudInstance, &name);
        if is_husk || told.as_ref().is_some_and(|told| told.message.contains(&name)) {
            cluster.lose_machine(&name);
            cluster.store.delete(Kind::Node, &name);
        }
    }
}

fn delete_volumes_of_absent_nodes(cluster: &mut Cluster) {
    for name in cluster.store.names(Kind::CloudInstance) {
        let reason = cluster.store.get::<Instance>(&name).and_then(|it| it.status.as_ref()?.reason.as_ref());
        if reason.is_some_and(|reason| reason.code == "KeptForVolumes") {
            cluster.delete_local_volume(&name);
        }
    }
}

fn mend_machine(cluster: &mut Cluster, name: &str) {
    let Some(server) = cluster.servers.get(name).filter(|_| name != HOST) else { return };
    // Its agent's token has run out while it was off.
    if cluster.store.has(Kind::Node, name) && server.own_host(&cluster.store).is_none() {
        cluster.replace(name);
    }
}
