//! Many hosts joined over SSH at once, with and without dead ones among them.

use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use drover_lab::{Lab, PATIENCE, manifests, test_with_hosts};
use serde_json::json;
use tokio::net::TcpListener;

use super::fleet::client::Client;
use super::stand_ins::StandIns;
use super::summarise;
use super::usage::peak_megabytes;

const SIZES: [u8; 2] = [20, 200];
const NETWORK: &str = "10.81.0.0/24";

pub fn run(repetitions: u8) -> Result<()> {
    println!("\nFrom a group's creation until each live stand-in has its agent");
    for hosts in SIZES {
        let (live, mut runs) = (hosts - hosts / 10, [Vec::new(), Vec::new()]);
        for _ in 0..repetitions {
            for (dead, runs) in [0, hosts - live].into_iter().zip(&mut runs) {
                test_with_hosts(0, |lab| join(lab, live, dead).map(|run| runs.push(run)))?;
            }
        }
        for (dead, runs) in [0, hosts - live].into_iter().zip(runs) {
            let connections = runs.iter().map(|run| run.most_connections).max().unwrap_or_default();
            let peak = runs.iter().map(|run| run.megabytes).fold(0.0, f64::max);
            let (_, text) = summarise(runs.iter().map(|run| run.seconds).collect());
            println!("{live} live and {dead} dead: {text} s; at most {connections} connections and {peak:.0} MB");
        }
    }
    Ok(())
}

struct Run {
    seconds: f64,
    most_connections: usize,
    megabytes: f64,
}

fn join(lab: &Lab, live: u8, dead: u8) -> Result<Run> {
    lab.install_drover()?;
    lab.make_room_for_a_fleet()?;
    ensure!(lab.command("ip").args(["route", "add", "local", NETWORK, "dev", "lo"]).status()?.success(), "no route");
    lab.kubectl().patch("fleetconfig default", &json!({"spec": {"nodeNetworks": [NETWORK]}}))?;
    // The dead ones come first by name, and so are tried first.
    let addresses = Vec::from_iter((1..=live + dead).map(|number| IpAddr::from(Ipv4Addr::new(10, 81, 0, number))));
    let instance = |(number, address): (usize, &IpAddr)| {
        let mut instance = manifests::static_instance(&lab.host(1));
        (instance["metadata"]["name"], instance["spec"]["address"]) =
            (json!(format!("host-{number:03}")), json!(address));
        instance
    };
    lab.kubectl().apply_all(&Vec::from_iter(addresses.iter().enumerate().map(instance)))?;
    lab.controller().start(&[])?;
    lab.kubectl().wait_for_list("staticinstances", |all| all.iter().all(|it| !it["status"].is_null()))?;

    let (hosts, key) = (StandIns::default(), lab.ssh_private_key()?);
    let started = Client::run(lab, async |client| {
        let (listener, started) = (TcpListener::bind("0.0.0.0:22").await?, Instant::now());
        let wait = async {
            let group = manifests::static_group("bench", (live + dead).into());
            client.create("/apis/deckhouse.io/v1/nodegroups", &group).await?;
            while hosts.tally().joined.len() < live.into() {
                ensure!(started.elapsed() < PATIENCE * 2, "only {} hosts were joined", hosts.tally().joined.len());
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            Ok(started)
        };
        tokio::select! {
            done = wait => done,
            ended = hosts.serve(listener, &key, &addresses[..dead.into()]) => bail!("the stand-ins ended: {ended:?}"),
        }
    })?;
    let tally = hosts.tally();
    let seconds = tally.last_join.unwrap_or(started).duration_since(started).as_secs_f64();
    Ok(Run { seconds, most_connections: tally.most_open, megabytes: peak_megabytes(lab)? })
}
