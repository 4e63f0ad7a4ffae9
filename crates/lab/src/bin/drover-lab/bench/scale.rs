//! The controller at Kubernetes' limit of 5,000 nodes, and at a tenth of that.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use drover_api::operation::{Operation, Phase};
use drover_lab::{Lab, PATIENCE, manifests, test_with_hosts, wait_until};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;

use super::fleet::client::{Client, for_each};
use super::fleet::objects::{self, HOSTS, INSTANCES, NODES};
use super::fleet::{Fleet, add_pod};
use super::usage::{cpu_seconds, peak_megabytes};
use super::{summarise, verdict};

const SIZES: [u32; 2] = [500, 5000];
const GROUPS: u32 = 50;
const PODS_PER_NODE: u32 = 10;
const PODS_PER_CROWDED_NODE: u32 = 30;
/// Long enough to hold a list of the cloud's machines, and two renewals of every watch.
const AT_REST: Duration = Duration::from_secs(120);
const RENEWING: Duration = Duration::from_secs(60);
const RENEWAL_PERIOD: Duration = Duration::from_secs(10);
/// By then the controller has noticed that the renewals have stopped.
const SILENCE: Duration = Duration::from_secs(25);
const REPAIR_AFTER: SignedDuration = SignedDuration::from_secs(3);
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/// Filling a cluster takes long, so `./dev fleet` runs these one at a time, in a lab that stays.
#[derive(Clone, Copy, ValueEnum)]
pub enum Stage {
    Fill,
    Start,
    Rest,
    Repair,
    Relist,
    Renewals,
    Crowd,
}

pub fn run(repetitions: u8) -> Result<()> {
    let all = |nodes| test_with_hosts(0, |lab| run_stages(lab, nodes, Stage::value_variants(), repetitions));
    SIZES.into_iter().try_for_each(all)
}

pub fn run_stages(lab: &Lab, nodes: u32, stages: &[Stage], repetitions: u8) -> Result<()> {
    let (fleet, pods) = (&Fleet { lab, nodes, groups: GROUPS }, nodes * PODS_PER_NODE);
    let memory = |after: &str, target| {
        peak_megabytes(lab).map(|peak| println!("Peak memory, {after}: {peak:.1} MB  {}", verdict(peak, target)))
    };
    println!("\n{nodes} nodes, {pods} pods, {GROUPS} groups");
    stages.iter().try_for_each(|stage| match stage {
        Stage::Fill => {
            fleet.create()?;
            // They fill seven eighths of each node, so none is given back.
            fleet.add_pods(0..pods, "350m")?;
            fleet.join()?;
            peak_megabytes(lab).map(|peak| println!("Peak memory while all nodes join at once: {peak:.1} MB"))
        }
        Stage::Start => start(fleet, repetitions).and_then(|()| memory("after the start", 100.0)),
        Stage::Rest => rest(lab),
        Stage::Repair => repair(fleet, repetitions),
        Stage::Relist => relist(fleet, pods).and_then(|()| memory("through a pending pod and a relist", 100.0)),
        Stage::Renewals => renewals(fleet).and_then(|()| memory("through renewals and their end", 100.0)),
        Stage::Crowd => {
            let crowd = nodes * PODS_PER_CROWDED_NODE;
            lab.controller().kill()?;
            fleet.add_pods(pods..crowd, "10m")?;
            time_start(fleet)?;
            relist(fleet, crowd).and_then(|()| memory(&format!("with {crowd} pods, through a relist"), 200.0))
        }
    })
}

fn start(fleet: &Fleet<'_>, repetitions: u8) -> Result<()> {
    let turn = |_| Ok((time_bare_list(fleet.lab)?, time_start(fleet)?));
    let (bare, ours) = (0..repetitions).map(turn).collect::<Result<(Vec<_>, Vec<_>)>>()?;
    let ((bare, bare_text), (ours, text)) = (summarise(bare), summarise(ours));
    let ratio = ours / bare;
    println!(
        "Start to the first plan: {text} s; a bare list: {bare_text} s; ratio {ratio:.2}  {}",
        verdict(ratio, 1.5)
    );
    Ok(())
}

/// The five large kinds at once, as the controller reads them.
fn time_bare_list(lab: &Lab) -> Result<f64> {
    lab.controller().kill()?;
    Client::run(lab, async |client| {
        let lists = ["/api/v1/pods", NODES, HOSTS, INSTANCES].map(|path| (path, "application/json"));
        let accounts = "/api/v1/namespaces/drover-hosts/serviceaccounts";
        let lists =
            lists.into_iter().chain([(accounts, "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")]);
        let started = Instant::now();
        try_join_all(lists.map(|(path, accept)| client.list_bare(path, accept))).await?;
        Ok(started.elapsed().as_secs_f64())
    })
}

/// By the controller's own log, from its first line.
fn time_start(fleet: &Fleet<'_>) -> Result<f64> {
    let controller = fleet.lab.controller();
    controller.kill()?;
    let earlier = controller.log().len();
    fleet.restart_controller()?;
    let logged = |words: &str| -> Option<Timestamp> {
        controller.log()[earlier..].lines().find(|line| line.contains(words))?.split(' ').next()?.parse().ok()
    };
    let planned = || logged("has been read and planned");
    wait_until("the first plan", PATIENCE * 3, || Ok(planned().is_some()))?;
    let (first, planned) = logged("").zip(planned()).context("the log has no times")?;
    // Its first list of the cloud follows.
    thread::sleep(Duration::from_secs(3));
    Ok(planned.duration_since(first).as_secs_f64())
}

fn percent_of_a_core(lab: &Lab, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let (before, started) = (cpu_seconds(lab)?, Instant::now());
    work()?;
    Ok(100.0 * (cpu_seconds(lab)? - before) / started.elapsed().as_secs_f64())
}

fn rest(lab: &Lab) -> Result<()> {
    let percent = percent_of_a_core(lab, || {
        thread::sleep(AT_REST);
        Ok(())
    })?;
    println!("CPU at rest: {percent:.2}% of a core  {}", verdict(percent, 0.5));
    Ok(())
}

fn renewals(fleet: &Fleet<'_>) -> Result<()> {
    let (lab, names) = (fleet.lab, Vec::from_iter((0..fleet.nodes).map(|number| fleet.node(number))));
    let spec = |name: &str| json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": MicroTime(Timestamp::now())});
    let renew = |rounds: usize| {
        Client::run(lab, async |client| {
            let pace = tokio::time::interval(RENEWAL_PERIOD / fleet.nodes);
            let ticks = stream::unfold(pace, async |mut pace| Some((pace.tick().await, pace)));
            let due = ticks.zip(stream::iter(names.iter().cycle().take(rounds * names.len())));
            let send = async |(_, name): (_, &String)| {
                client.patch(&format!("{LEASES}/{name}"), &json!({"spec": spec(name)})).await
            };
            due.map(send).buffer_unordered(64).try_collect::<()>().await
        })
    };
    Client::run(lab, async |client| {
        for_each(&names, async |name| {
            client.create(LEASES, &json!({"metadata": {"name": name}, "spec": spec(name)})).await
        })
        .await
    })?;
    renew(1)?;
    let (rounds, started) = (RENEWING.div_duration_f64(RENEWAL_PERIOD) as usize, Instant::now());
    let percent = percent_of_a_core(lab, || renew(rounds))?;
    let rate = (rounds * names.len()) as f64 / started.elapsed().as_secs_f64();
    println!("CPU with {rate:.0} Lease renewals a second: {percent:.2}% of a core  {}", verdict(percent, 3.0));
    thread::sleep(SILENCE);
    lab.kubectl().run(&["delete", "--raw", LEASES]).map(drop)
}

/// drover opens the Operation at the first symptom, and its timer runs within it, so there are two delays.
fn repair(fleet: &Fleet<'_>, repetitions: u8) -> Result<()> {
    let policy = json!({"repair": {"after": format!("{REPAIR_AFTER:#}"), "flaps": 0}});
    fleet.lab.kubectl().apply_all(&[manifests::policy("repair", &policy)])?;
    let fail = |number: u8| {
        thread::sleep(Duration::from_secs(5));
        Client::run(fleet.lab, async |client| fail(client, &fleet.node(number.into())).await)
    };
    let (opened, begun) = (0..repetitions).map(fail).collect::<Result<(Vec<_>, Vec<_>)>>()?;
    for (title, times) in [("A node fails, to its Operation", opened), ("The timer expires, to the repair", begun)] {
        let verdict = verdict(times.iter().copied().fold(0.0, f64::max), 0.25);
        println!("{title}: {} s  {verdict}", summarise(times).1);
    }
    Ok(())
}

async fn fail(client: &Client, node: &str) -> Result<(f64, f64)> {
    let operations = watcher(Api::<Operation>::all(client.0.clone()), Default::default()).applied_objects();
    let mut repairs =
        Box::pin(operations.try_filter(|it| std::future::ready(it.spec.node == node && it.phase().is_open())));
    // Lets the watch begin.
    ensure!(tokio::time::timeout(Duration::from_secs(1), repairs.next()).await.is_err(), "{node} has an Operation");
    let (path, conditions) = (format!("{NODES}/{node}/status"), objects::conditions("Unknown"));
    let since: Timestamp = serde_json::from_value(conditions[3]["lastTransitionTime"].clone())?;
    let mut next = async || tokio::time::timeout(PATIENCE, repairs.try_next()).await??.context("the watch ended");
    let started = Instant::now();
    client.patch(&path, &json!({"status": {"conditions": conditions}})).await?;
    next().await?;
    let opened = started.elapsed().as_secs_f64();
    while next().await?.phase() == Phase::Waiting {}
    let begun = Timestamp::now().duration_since(since + REPAIR_AFTER).as_secs_f64();
    client.patch(&path, &json!({"status": {"conditions": objects::conditions("True")}})).await?;
    Ok((opened, begun))
}

/// A pod that fits nowhere makes the planner model the whole cluster. A new API server knows no old version to watch from.
fn relist(fleet: &Fleet<'_>, pods: u32) -> Result<()> {
    let (lab, controller) = (fleet.lab, fleet.lab.controller());
    let refused =
        json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
    let pending = Client::run(lab, async |client| add_pod(client, pods, "", "64", &refused).await)?;
    let events = || -> Result<f64> {
        let metrics = controller.metrics()?;
        Ok(metrics.lines().find_map(|line| line.strip_prefix("drover_events_total ")).context("no events")?.parse()?)
    };
    let (before, terms) = (events()?, || controller.log().matches("leading, in epoch").count());
    let term = terms();
    // A watch that had seen etcd's very last write could go on.
    lab.kubectl().run(&[
        "annotate",
        "--overwrite",
        "namespace",
        "default",
        &format!("relisted={}", Timestamp::now()),
    ])?;
    lab.api_server(1).stop()?;
    lab.api_server(1).start()?;
    let all = f64::from(pods + 4 * fleet.nodes);
    wait_until("all to be listed again", PATIENCE * 3, || Ok(events().is_ok_and(|now| now >= before + all)))?;
    thread::sleep(Duration::from_secs(5));
    ensure!(terms() == term, "the term ended, so this was a new start and no relist");
    lab.kubectl().run(&["delete", "--raw", &pending]).map(drop)
}
