//! What a regular update costs for each of many simulated hosts.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use drover_lab::{Lab, manifests, test_with_hosts};
use serde_json::json;

use super::fleet::Fleet;
use super::usage::cpu_seconds;

const SIZES: [u32; 3] = [100, 1000, 3000];
/// For the last writes before and after the rollout.
const SETTLING: Duration = Duration::from_secs(8);

pub fn run() -> Result<()> {
    println!("\nA changed script, rolled over one group a tenth at a time");
    SIZES.into_iter().try_for_each(|nodes| test_with_hosts(0, |lab| roll(lab, nodes)))
}

fn roll(lab: &Lab, nodes: u32) -> Result<()> {
    let fleet = Fleet { lab, nodes, groups: 1 };
    fleet.create()?;
    fleet.join()?;
    lab.kubectl().apply_all(&[manifests::policy("tenth", &json!({"budget": {"maxUnavailable": "10%"}}))])?;
    thread::sleep(SETTLING);
    let old = lab.kubectl().get("nodegroup group-0")?["status"]["lastGoodRevision"].take();
    let (earlier, cpu, started) = (lab.audited_writes()?.len(), cpu_seconds(lab)?, Instant::now());
    lab.kubectl().apply_all(&[manifests::script("change.sh", 100, "true")])?;
    fleet.run_agents_until(|status| status.last_good_revision.as_deref().is_some_and(|good| old != good))?;
    let seconds = started.elapsed().as_secs_f64();
    thread::sleep(SETTLING);

    let (each, cpu) = (|total: f64| total / f64::from(nodes), cpu_seconds(lab)? - cpu);
    let mut writes = BTreeMap::<String, f64>::new();
    for write in &lab.audited_writes()?[earlier..] {
        let refusal = if write.status_code < 300 { "" } else { " (refused)" };
        *writes.entry(format!("{} {}{refusal}", write.verb, write.resource)).or_default() += 1.0;
    }
    let (milliseconds, total) = (each(cpu * 1000.0), each(writes.values().sum()));
    println!(
        "{nodes} hosts: {seconds:.1} s; for each, {milliseconds:.1} ms of the controller's CPU and {total:.2} writes"
    );
    writes.iter().for_each(|(what, count)| println!("  {:.2} {what}", each(*count)));
    Ok(())
}
