//! A day made up from a seed: a user and the faults do their worst, then all is healed and must come to rest.

pub mod cloud;
mod moves;

use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::host::Host;
use drover_api::names;
use drover_api::operation::Operation;
use drover_api::static_instance::{ClaimStep, InstancePhase};
use drover_planner::object::{Kind, Node, Source};
use serde_json::json;

use self::moves::{harm, make_a_move, run_cleanup_script, run_join_script};
use crate::check::{self, Rule, Verdict};
use crate::cluster::{Bmc, Cluster, Server, ZONE_KEY};
use crate::{Faults, Sim};

const GROUPS: [&str; 2] = ["blue", "green"];
const POOL: [&str; 5] = ["host-1", "host-2", "host-3", "host-4", "host-5"];
/// Joins by the manual script; was joined by other means; runs the control plane.
const MANUAL: &str = "manual";
const LEGACY: &str = "legacy";
const CONTROL: &str = "control";
const USERS: [&str; 2] = ["ann", "bob"];
const DEADLOCK: &str = "KernelDeadlock";
const MOVES: usize = 16;
/// Longer than the join time-out and the longest back-off together.
const HEALING_SECONDS: i64 = 26 * 60;
/// Together longer than the default repair ladder, which takes two hours to give a dead node up and remove it.
const HEALING_ROUNDS: usize = 8;
const REST_SECONDS: i64 = 2 * 3600;

pub fn begin(seed: u64) -> Sim {
    let mut sim = Sim::new(seed, Cluster::new());
    let (cluster, rng) = (&mut sim.cluster, &mut sim.rng);
    for (number, name) in POOL.into_iter().enumerate() {
        let server = cluster.add_server(name);
        (server.zone, server.bmc) = (Some(number % 2), (number != 2).then_some(Bmc::Works));
        cluster.apply_instance(name);
    }
    cluster.add_local_volume(POOL[1]);
    cluster.add_server(MANUAL);
    cluster.add_server(LEGACY).join_by_other_means();
    cluster.add_server(CONTROL).join_by_other_means();
    cluster.add_server(CONTROL).is_control_plane = true;
    cluster.set_count(GROUPS[0], 2 + rng.below(3) as u32);
    cluster.set_count(GROUPS[1], rng.below(3) as u32);
    cluster.set_budget(GROUPS[0], 1 + rng.below(2) as i32);
    let domains = rng.percent(30).then(|| json!({"oneAtATimeBy": ZONE_KEY}));
    cluster.amend_policy(json!({"drain": {"surge": rng.percent(60)}, "budget": domains}));
    // Short, so that a story gets to the top of the ladder.
    let hasty = json!({"after": "20s", "rebootTimeout": "30s", "removeAfter": "40s", "coolDown": "30s", "flaps": 2,
        "conditions": [{"type": DEADLOCK, "status": "True", "after": "20s"}], "fence": rng.percent(70)});
    cluster.amend_policy(json!({"repair": rng.percent(70).then_some(hasty)}));
    cluster.node_grace = jiff::SignedDuration::from_secs(rng.pick([0, 45]).unwrap_or_default());
    sim.faults = Faults::random(rng);
    sim
}

pub fn play(sim: &mut Sim) -> Verdict {
    let warm_up = sim.rng.below(90) as i64;
    sim.run(warm_up)?;
    (sim.cluster.workload.replicas, sim.cluster.workload.stateful) = (6, 2);
    sim.cluster.workload.min_available = 4 + sim.rng.below(2);
    sim.cluster.deployment.replicas = 1 + sim.rng.below(2);
    sim.cluster.backup = Some(sim.cluster.back_up());
    for _ in 0..MOVES {
        let (what, subject) = make_a_move(sim);
        sim.note(|| format!("MOVE {what}, with {subject}"));
        // Most moves come while the last one is still being dealt with.
        let longest = sim.rng.pick([2, 5, 5, 15, 15, 60, 60, 400]).unwrap_or_default();
        let pause = sim.rng.below(longest) as i64;
        sim.run(pause)?;
    }
    heal(sim)?;
    stay_quiet(sim)
}

fn restore(sim: &mut Sim, number: usize) {
    if let Some(backup) = sim.cluster.backup.clone() {
        sim.restore(backup, number < 2);
    }
}

/// Ends the faults, and then does only what drover's reasons ask of a person.
fn heal(sim: &mut Sim) -> Verdict {
    sim.note(|| "HEAL".into());
    sim.faults = Faults { sabotage: sim.faults.sabotage, ..Faults::default() };
    (sim.cluster.workload.min_available, sim.cluster.deployment.is_broken) = (0, false);
    sim.cluster.failing_probes.clear();
    GROUPS.iter().for_each(|group| sim.cluster.edit_group(group, |spec| (spec.chaos, spec.disruptions) = (None, None)));
    GROUPS.iter().chain([&names::SINGLETON]).for_each(|name| sim.cluster.store.delete(Kind::Policy, name));
    if sim.cluster.store.stored_agent() == crate::cluster::BROKEN_AGENT {
        sim.cluster.install_agent("03");
    }
    let names: Vec<String> = sim.cluster.servers.keys().cloned().collect();
    for server in sim.cluster.servers.values_mut() {
        server.power_on();
        (server.has_full_disk, server.ailment, server.ignores_reboots) = (false, None, false);
        server.bmc = server.bmc.map(|_| Bmc::Works);
    }
    names.iter().for_each(|name| sim.cluster.uncordon(name));
    names.iter().for_each(|name| sim.cluster.set_condition(name, None));
    sim.cluster.mark_gate(|gate, _| gate.pause = None);
    // Scripts would rerun, and the rest is to be quiet.
    GROUPS.iter().for_each(|group| sim.cluster.store.delete(Kind::Script, group));
    sim.run(60)?;
    for _ in 0..HEALING_ROUNDS {
        sim.cluster.apply_manifests();
        names.iter().for_each(|name| sim.cluster.release(name));
        sim.run(60)?;
        // A host that was off may only now have told of a restore.
        sim.cluster.mark_gate(|gate, _| gate.pause = None);
        retry_halted(&mut sim.cluster, GROUPS);
        drop_replacements_without_a_spare(&mut sim.cluster);
        if sim.cluster.open_operations().any(|open| says(open, "SwitchedOff")) {
            sim.cluster.store.delete(Kind::Source(Source::RepairSwitches), "");
        }
        names.iter().for_each(|name| mend(&mut sim.cluster, name));
        sim.run(HEALING_SECONDS)?;
        if check::at_rest(&sim.cluster).is_ok() {
            break;
        }
    }
    check::at_rest(&sim.cluster)
}

fn retry_halted(cluster: &mut Cluster, groups: [&str; 2]) {
    let is_halted = |it: &NodeGroup| it.status.as_ref().is_some_and(|status| status.halt.is_some());
    for group in groups {
        if cluster.store.get(group).is_some_and(is_halted) {
            cluster.retry(group);
        }
    }
}

fn drop_replacements_without_a_spare(cluster: &mut Cluster) {
    let is_short = |node: &str| {
        cluster.instance(node).and_then(|it| it.claim()).is_some_and(|claim| check::has_no_spare(cluster, &claim.group))
    };
    let stuck = cluster.open_operations().filter(|open| open.waits_for("AwaitingStandIn") && is_short(&open.spec.node));
    for name in Vec::from_iter(stuck.filter_map(|open| open.metadata.name.clone())) {
        cluster.store.delete(Kind::Operation, &name);
    }
}

fn says(operation: &Operation, code: &str) -> bool {
    operation.status.as_ref().and_then(|status| status.reason.as_ref()).is_some_and(|reason| reason.code == code)
}

fn mend(cluster: &mut Cluster, name: &str) {
    let Some(server) = cluster.servers.get(name) else { return };
    let (host, node) = (cluster.store.get::<Host>(name), cluster.store.get::<Node>(name));
    let instance = cluster.instance(name);
    let status = instance.and_then(|instance| instance.status.clone()).unwrap_or_default();
    let has_lost_agent = host.is_some_and(|host| server.join_id() != Some(&host.spec.identity.join_id));
    let has_new_key = status.retry.is_some_and(|retry| retry.at.is_none());
    let is_unconfirmed = cluster.open_operations().any(|open| open.spec.node == name && says(open, "PodsUnconfirmed"));
    let is_dead_stranger = host.is_none() && node.is_some_and(|node| !server.is_behind(node));
    let was_delivered = status.claim.as_ref().is_some_and(|claim| claim.step > ClaimStep::Deliver);
    let is_frozen = cluster.open_operations().any(|open| open.spec.node == name && open.waits_for("Frozen"));
    let is_bare_in_a_storm = cluster.gate().is_some_and(|gate| !gate.freezes.is_empty())
        && node.is_some_and(Node::has_failed)
        && server.kubelet_is_gone();
    let is_leftover_stale = status.leftover.as_ref().is_some_and(|it| server.join_id() != Some(&it.join_id));
    let has_unknown_join = server.join_id().is_some() && (host.is_none() || has_lost_agent);
    let lacks_node = match instance {
        Some(_) => status.reason.as_ref().is_some_and(|reason| reason.code == "NodeMissing"),
        None => node.is_none() && server.own_host(&cluster.store).is_some(),
    };

    if server.is_control_plane && has_unknown_join {
        cluster.servers.get_mut(name).map(Server::hand_back);
    } else if (has_lost_agent || is_leftover_stale) && server.join_id().is_some() {
        // A restore has brought back the records of its earlier join.
        run_cleanup_script(cluster, name);
    } else if has_lost_agent && is_frozen {
        // The nodes that a restore brings back are a storm.
        cluster.excuse(name);
    } else if is_unconfirmed || is_dead_stranger || (has_lost_agent && status.claim.is_none()) {
        cluster.forget(name);
    } else if instance.is_some_and(|it| it.phase() == InstancePhase::Error) && node.is_some_and(Node::is_ready) {
        // `drover reuse` refuses a Ready node, and this is what `drover forget` does to a host that is set aside.
        cluster.delete_instance(name);
    } else if has_new_key
        || (has_lost_agent && was_delivered)
        || instance.is_some_and(|it| it.phase() == InstancePhase::Error)
    {
        // A fence may have switched it off.
        cluster.servers.get_mut(name).map(Server::power_on);
        cluster.reuse(name);
    } else if host.is_some_and(|host| host.spec.given_up.as_ref().is_some_and(|mark| mark.returned)) {
        // Its stand-in has data by now.
        cluster.retire(name);
    } else if host.is_some() && server.was_cleaned_by_hand && node.is_some_and(|it| !server.is_behind(it)) {
        // Its agent could not say so, or the Host that it said so on is gone.
        cluster.retire(name);
    } else if lacks_node && !server.kubelet_is_gone() {
        cluster.servers.get_mut(name).map(Server::restart_kubelet);
    } else if (lacks_node || is_bare_in_a_storm) && instance.is_some() {
        cluster.retire(name);
    } else if node.is_none() && server.facts.foreign_kubelet.is_some() && server.join_id().is_none() {
        // It was forgotten with its own kubelet still on it.
        harm(cluster, name, Server::reinstall);
    } else if host.is_none() && server.join_id().is_some() && status.leftover.is_none() {
        run_cleanup_script(cluster, name);
    } else if let Some(host) = host.filter(|_| name == MANUAL && server.own_host(&cluster.store).is_none()) {
        let group = host.spec.group.clone();
        run_join_script(cluster, &group);
    }
}

pub fn stay_quiet(sim: &mut Sim) -> Verdict {
    sim.note(|| "REST".into());
    let (actions, renewals, reads) = (sim.actions, sim.script_renewals, sim.cloud_reads);
    sim.run(REST_SECONDS)?;
    let reads = sim.cloud_reads - reads;
    let (actions, renewals) = (sim.actions - actions - reads, sim.script_renewals - renewals);
    Rule::Quiet.require(reads <= (REST_SECONDS / 50) as usize, || format!("{reads} calls to the cloud at rest"))?;
    let hourly = sim.cluster.groups.len() * (REST_SECONDS / 3600) as usize;
    Rule::Quiet.require(actions == renewals && renewals <= hourly, || format!("{actions} actions at rest"))?;
    check::at_rest(&sim.cluster)
}
