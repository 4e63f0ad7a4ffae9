//! The person on duty, who measures memory, marks nodes, and does what drover's reasons ask for and no more.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use drover_lab::Host;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::audit::{items, name, text};
use super::diary::Memory;
use super::stage::Stage;

const ROUND: Duration = Duration::from_secs(15);
/// Before the same thing is asked of drover again.
const PATIENCE: Duration = Duration::from_secs(60);
const FOREIGN_KEY: &str = "example.com/owner";

struct Keeper<'a> {
    stage: &'a Stage<'a>,
    /// By host or group.
    asked: BTreeMap<String, Instant>,
    /// The joins whose remains have been looked at.
    inspected: BTreeSet<String>,
}

/// Until the sender is dropped. What a fault makes fail is done in a later round.
pub fn run(stage: &Stage<'_>, end: Receiver<()>) {
    let mut keeper = Keeper { stage, asked: BTreeMap::new(), inspected: BTreeSet::new() };
    while end.recv_timeout(ROUND) == Err(RecvTimeoutError::Timeout) {
        let controller = stage.survivor.pid().and_then(|pid| fs::read_to_string(format!("/proc/{pid}/status")).ok());
        let samples =
            [("controller", controller.as_deref().and_then(memory)), ("agent", agent_memory(&stage.lab.host(1)))];
        for (process, sample) in samples {
            stage.diary().memory.entry(process.into()).or_default().extend(sample);
        }
        let objects = stage.lab.kubectl().list("nodes,nodegroups,staticinstances --request-timeout=10s");
        for object in objects.unwrap_or_default() {
            drop(match text(&object["kind"]) {
                "Node" => keeper.mark(&object),
                "NodeGroup" => keeper.retry(&object),
                _ => keeper.tend(&object),
            });
        }
    }
}

pub fn agent_memory(host: &Host) -> Option<Memory> {
    memory(&host.run("cat /proc/$(systemctl show --value --property MainPID drover-agent)/status").ok()?)
}

fn memory(status: &str) -> Option<Memory> {
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok();
    let pid = u32::try_from(field("Pid:")?).ok()?;
    Some(Memory { at: Timestamp::now(), pid, resident_kib: field("VmRSS:")?, anonymous_kib: field("RssAnon:")? })
}

impl Keeper<'_> {
    /// With a label and a taint that drover must leave alone.
    fn mark(&self, node: &Value) -> Result<()> {
        if node["metadata"]["labels"][FOREIGN_KEY].is_string() {
            return Ok(());
        }
        let taint = json!({"key": FOREIGN_KEY, "effect": "PreferNoSchedule"});
        let metadata =
            json!({"resourceVersion": node["metadata"]["resourceVersion"], "labels": {FOREIGN_KEY: "other"}});
        let taints = [items(&node["spec"]["taints"]), &[taint]].concat();
        let patch = json!({"metadata": metadata, "spec": {"taints": taints}});
        self.stage.lab.kubectl().patch(&format!("node {}", name(node)), &patch)
    }

    fn retry(&mut self, group: &Value) -> Result<()> {
        let halt = &group["status"]["halt"];
        if halt.is_null() || self.stage.victims().contains(text(&halt["node"])) {
            return Ok(());
        }
        self.ask(name(group), &["retry", "--group", name(group)], &halt["reason"])
    }

    fn tend(&mut self, instance: &Value) -> Result<()> {
        let (name, status) = (name(instance), &instance["status"]);
        let phase = text(&status["currentStatus"]["phase"]);
        if !["Pending", "Error"].contains(&phase) || self.stage.victims().contains(name) {
            return Ok(());
        }
        let host = self.stage.host_of(name).context("the lab has no such host")?;
        if !host.is_on() {
            host.power_on()?;
        }
        if phase == "Pending" {
            return Ok(());
        }
        let has_data = host.has_path("/var/lib/kubelet/pki")?;
        let is_new = self.inspected.insert(text(&status["leftover"]["joinID"]).into());
        if is_new && text(&status["reason"]["message"]).contains("could not be repaired") {
            self.stage.diary().given_up.push((name.into(), has_data));
        }
        self.ask(name, &["reuse", name, "--yes", "--timeout=1s"], &status["reason"])
    }

    fn ask(&mut self, subject: &str, command: &[&str], reason: &Value) -> Result<()> {
        if self.asked.get(subject).is_some_and(|at| at.elapsed() < PATIENCE) {
            return Ok(());
        }
        self.asked.insert(subject.into(), Instant::now());
        let note = format!("drover {} {subject}, after {}", command[0], text(&reason["code"]));
        eprintln!("{}  {note}: {}", Timestamp::now().strftime("%T"), text(&reason["message"]));
        self.stage.diary().interventions.push(note);
        self.stage.lab.drover(command).map(drop)
    }
}
