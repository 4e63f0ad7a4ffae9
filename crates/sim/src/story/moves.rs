//! What the user and the faults can do in a story.

use drover_api::names;
use drover_api::repair::Switches;
use drover_planner::object::{Kind, Node, Source};
use serde_json::json;

use super::{CONTROL, DEADLOCK, GROUPS, LEGACY, MANUAL, POOL, USERS, restore};
use crate::Sim;
use crate::cluster::{ASKS_APPROVAL, Ailment, BROKEN_AGENT, Bmc, Cluster, FAILS, Server, ZONE_KEY};
use crate::rng::Rng;

/// What a move is made with.
struct Props {
    server: &'static str,
    group: &'static str,
    number: usize,
}

/// How often, what it is called, and what it does.
type Move = (usize, &'static str, fn(&mut Sim, &Props));

const REPERTOIRE: &[Move] = &[
    (8, "set a count", |sim, it| sim.cluster.set_count(it.group, it.number as u32)),
    (1, "set a budget", |sim, it| sim.cluster.set_budget(it.group, 1 + it.number as i32 % 2)),
    (2, "change a template", |sim, it| sim.cluster.set_template(it.group, it.number)),
    (7, "change a script", |sim, it| {
        sim.cluster.set_script(it.group, ["a", "b", FAILS, ASKS_APPROVAL, "{{"][it.number])
    }),
    (3, "ask for a disruption", |sim, it| sim.cluster.set_script(it.group, ASKS_APPROVAL)),
    (1, "choose who approves", |sim, it| {
        sim.cluster.set_disruptions(it.group, json!({"approvalMode": (["Manual", "Automatic"][it.number % 2])}))
    }),
    (1, "open a window soon", |sim, it| {
        let window = json!({"from": format!("8:{}", 10 + it.number), "to": "8:20"});
        sim.cluster.set_disruptions(it.group, json!({"automatic": {"windows": [window]}}))
    }),
    (5, "change the policy", |sim, it| change_policy(&mut sim.cluster, it.number)),
    (1, "set the cluster's budget", |sim, it| sim.cluster.set_cluster_budget(Some(1 + it.number % 2))),
    (2, "ask for chaos", |sim, it| sim.cluster.set_chaos(it.group, "2m")),
    (1, "fail a check or hook", |sim, it| {
        sim.cluster.failing_probes = [["sick", "ops/before", "ops/after", "", ""][it.number].into()].into()
    }),
    (1, "break or mend the Deployment", |sim, _| sim.cluster.deployment.is_broken ^= true),
    (2, "excuse", |sim, it| sim.cluster.excuse(it.server)),
    (2, "approve", |sim, it| sim.cluster.annotate(it.server, names::APPROVED_ANNOTATION)),
    (2, "drain", |sim, it| sim.cluster.annotate(it.server, names::DRAINING_ANNOTATION)),
    (3, "reboot", |sim, it| sim.cluster.annotate(POOL[it.number], names::REBOOT_ANNOTATION)),
    (1, "hold", |sim, it| sim.cluster.mark_gate(|gate, mark| drop(gate.holds.insert(it.server.into(), mark)))),
    (2, "release", |sim, it| sim.cluster.release(it.server)),
    (1, "pause or resume", |sim, _| {
        sim.cluster.mark_gate(|gate, mark| gate.pause = gate.pause.is_none().then_some(mark))
    }),
    (1, "retry", |sim, it| sim.cluster.retry(it.group)),
    (2, "let a file drift", |sim, it| harm(&mut sim.cluster, it.server, Server::drift)),
    (1, "install a kernel", |sim, it| harm(&mut sim.cluster, POOL[it.number], Server::ask_for_reboot)),
    (3, "delete an instance", |sim, it| sim.cluster.delete_instance(it.server)),
    (1, "delete the manifests", |sim, _| sim.cluster.delete_manifests()),
    (1, "delete the custom resources", |sim, _| sim.cluster.delete_custom_resources()),
    (5, "apply the manifests", |sim, _| sim.cluster.apply_manifests()),
    (6, "retire", |sim, it| sim.cluster.retire(it.server)),
    (2, "replace", |sim, it| sim.cluster.replace(it.server)),
    (1, "force", |sim, it| sim.cluster.force(it.server)),
    (1, "delete a Node", |sim, it| sim.cluster.store.delete(Kind::Node, POOL[it.number])),
    (2, "forget", |sim, it| forget_if_dead(&mut sim.cluster, it.server)),
    (2, "reuse", |sim, it| sim.cluster.reuse(it.server)),
    (2, "run the join script", |sim, it| run_join_script(&mut sim.cluster, it.group)),
    (1, "run the clean-up script", |sim, it| run_cleanup_script(&mut sim.cluster, it.server)),
    (2, "hand over", |sim, it| sim.cluster.apply_instance([LEGACY, CONTROL][it.number % 2])),
    (2, "adopt or observe", |sim, it| sim.cluster.adopt(it.group, None, ["Active", "Observe"][it.number % 2])),
    (2, "install an agent", |sim, it| sim.cluster.install_agent(["01", "02", BROKEN_AGENT][it.number % 3])),
    (1, "relabel", |sim, it| relabel_member(&mut sim.cluster, it)),
    (2, "label and taint", |sim, it| sim.cluster.mark_as_foreign(it.server)),
    (2, "cordon", |sim, it| sim.cluster.cordon(it.server)),
    (2, "uncordon", |sim, it| sim.cluster.uncordon(it.server)),
    (3, "delete an Operation", |sim, _| delete_any(&mut sim.cluster, &mut sim.rng, Kind::Operation)),
    (2, "delete a pod", |sim, _| delete_any(&mut sim.cluster, &mut sim.rng, Kind::Pod)),
    (3, "power off", |sim, it| harm(&mut sim.cluster, it.server, |server| server.is_on = false)),
    (7, "fall sick", |sim, it| {
        let ailments =
            [Ailment::DeadKubelet, Ailment::Hung, Ailment::BrokenKubelet, Ailment::CutOff, Ailment::FailedDisk];
        sim.cluster
            .servers
            .get_mut(it.server)
            .filter(|it| !it.is_control_plane)
            .into_iter()
            .for_each(|server| server.ailment = Some(ailments[it.number]));
    }),
    (2, "recover", |sim, _| sim.cluster.servers.values_mut().for_each(|server| server.ailment = None)),
    (1, "ignore reboots", |sim, it| harm(&mut sim.cluster, it.server, |server| server.ignores_reboots = true)),
    (1, "spoil a BMC", |sim, it| {
        let bmc = sim.cluster.servers.get_mut(it.server).and_then(|server| server.bmc.as_mut());
        bmc.into_iter().for_each(|bmc| *bmc = [Bmc::Unreachable, Bmc::Lies][it.number % 2]);
    }),
    (1, "flip a switch", |sim, it| {
        sim.cluster.describe_in_file(
            Source::RepairSwitches,
            [Switches::REBOOTING, Switches::REPLACING][it.number % 2],
            "no",
        )
    }),
    (2, "power on", |sim, _| sim.cluster.servers.values_mut().for_each(Server::power_on)),
    (1, "reinstall", |sim, it| harm(&mut sim.cluster, it.server, Server::reinstall)),
    (1, "fill a disk", |sim, it| harm(&mut sim.cluster, it.server, |server| server.has_full_disk = true)),
    (3, "set a user", |sim, it| sim.cluster.set_user(USERS[it.number % 2], it.number / 2)),
    (2, "remove a user", |sim, it| sim.cluster.store.delete(Kind::User, USERS[it.number % 2])),
    (2, "report a condition", |sim, it| {
        sim.cluster
            .set_condition(it.server, [Some(DEADLOCK), Some(DEADLOCK), Some("DiskPressure"), None][it.number % 4])
    }),
    (2, "back up etcd", |sim, _| sim.cluster.backup = Some(sim.cluster.back_up())),
    (2, "restore etcd", |sim, it| restore(sim, it.number)),
    (1, "crash", |sim, _| sim.crash()),
    (3, "depose", |sim, _| sim.depose()),
    (2, "relist", |sim, it| {
        sim.relist([Kind::Node, Kind::StaticInstance, Kind::Host, Kind::Operation, Kind::Pod][it.number])
    }),
];

pub(super) fn make_a_move(sim: &mut Sim) -> (&'static str, String) {
    let props = Props {
        server: sim.rng.pick(POOL.into_iter().chain([MANUAL, LEGACY, CONTROL])).unwrap_or(MANUAL),
        group: GROUPS[sim.rng.below(GROUPS.len())],
        number: sim.rng.below(5),
    };
    let weighted = REPERTOIRE.iter().flat_map(|entry| std::iter::repeat_n(entry, entry.0));
    let (_, what, make) = sim.rng.pick(weighted).unwrap_or(&REPERTOIRE[0]);
    make(sim, &props);
    (what, format!("{} {} {}", props.server, props.group, props.number))
}

pub(super) fn harm(cluster: &mut Cluster, name: &str, harm: fn(&mut Server)) {
    cluster.servers.get_mut(name).filter(|server| !server.is_control_plane).map(harm);
}

fn delete_any(cluster: &mut Cluster, rng: &mut Rng, kind: Kind) {
    if let Some(name) = rng.pick(cluster.store.names(kind)) {
        cluster.store.delete(kind, &name);
    }
}

fn forget_if_dead(cluster: &mut Cluster, name: &str) {
    if cluster.store.get::<Node>(name).is_some_and(|node| !node.is_ready()) {
        cluster.forget(name);
    }
}

fn relabel_member(cluster: &mut Cluster, props: &Props) {
    if cluster.store.get::<Node>(props.server).and_then(Node::group).is_some() {
        cluster.relabel(props.server, props.group);
    }
}

pub(super) fn run_join_script(cluster: &mut Cluster, group: &str) {
    if let Some(server) = cluster.servers.get_mut(MANUAL).filter(|server| server.is_on) {
        server.run_join_script(&mut cluster.store, group);
    }
}

pub(super) fn run_cleanup_script(cluster: &mut Cluster, name: &str) {
    let may_run = |server: &&mut Server| server.is_on && !server.is_control_plane && server.join_id().is_some();
    if let Some(server) = cluster.servers.get_mut(name).filter(may_run) {
        server.run_cleanup_script(&mut cluster.store);
        server.was_cleaned_by_hand = true;
    }
}

fn change_policy(cluster: &mut Cluster, number: usize) {
    let hooks = json!({"beforeDrain": "ops/before", "afterReturn": "ops/after"});
    cluster.amend_policy(match number {
        0 => json!({"rollout": {"soak": "20s"}}),
        1 => json!({"checks": [{"url": "http://prometheus", "query": "sick"}], "hooks": hooks}),
        2 => json!({"os": {"updates": {"request": cluster.store.version().to_string()}}}),
        3 => json!({"budget": {"oneAtATimeBy": ZONE_KEY}}),
        _ => json!({"rollout": null, "hooks": null, "budget": null, "drain": {"onTimeout": "Force"}}),
    });
}
