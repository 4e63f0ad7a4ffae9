//! `drover pause`, `resume`, `hold`, `release` and `excuse`: a person's marks in the Gate.

use anyhow::{Context, Result, ensure};
use drover_api::gate::{Gate, Mark};
use drover_api::names::{CORDON_ANNOTATION, DRAINED_ANNOTATION, DRAINING_ANNOTATION, REBOOT_ANNOTATION, SINGLETON};
use drover_api::operation::{Operation, Phase};
use drover_api::repair::Freeze;
use drover_api::status::time;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::machine::Machine;
use super::operation;
use super::selection::Selection;
use crate::cluster::{self, Connection, call, call_if_present, call_unless};
use crate::status;
use crate::terminal::{self, Consent};

const LONGEST_REASON: usize = 200;
const NO_GATE: &str = "there is no Gate, because no controller has run yet; start one, and run this again";
/// The controller seldom writes a Gate that is paused or frozen.
const MOST_CONFLICTS: usize = 10;
/// etcd takes 1.5 MiB, and a Gate with no room left for a slot or a new leader would stop all work.
const GATE_LIMIT_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Note {
    /// Why, for whoever finds it
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    _yes: NoQuestion,
}

#[derive(clap::Args)]
pub struct NoQuestion {
    /// Accepted as by every command that acts; this one destroys nothing, and does not ask
    #[arg(short, long = "yes")]
    _yes: bool,
}

#[derive(clap::Args)]
pub struct OnNodes<T: clap::Args> {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    rest: T,
}

impl Note {
    async fn mark(&self, client: &Client) -> Result<Mark> {
        ensure!(self.reason.chars().count() <= LONGEST_REASON, "--reason may have {LONGEST_REASON} characters at most");
        Ok(Mark { by: operation::user_name(client).await?, at: time(Timestamp::now()), reason: self.reason.clone() })
    }
}

async fn patch_gate(client: &Client, spec: Value) -> Result<Gate> {
    patch_gate_with(client, &spec, &PatchParams::default()).await
}

/// Holds and excuses are the one part of the Gate whose size people choose.
async fn add_marks(client: &Client, spec: Value) -> Result<()> {
    check_room(&patch_gate_with(client, &spec, &PatchParams::default().dry_run()).await?)?;
    patch_gate(client, spec).await.map(drop)
}

fn check_room(gate: &Gate) -> Result<()> {
    let (bytes, marks) = (serde_json::to_vec(gate)?.len(), gate.spec.holds.len() + gate.spec.excused.len());
    ensure!(
        bytes <= GATE_LIMIT_BYTES,
        "with {marks} holds and excuses the Gate would have {bytes} bytes, and the limit is {GATE_LIMIT_BYTES}; \
         release some nodes, shorten --reason, or stop everything with `drover pause`"
    );
    Ok(())
}

async fn patch_gate_with(client: &Client, spec: &Value, parameters: &PatchParams) -> Result<Gate> {
    let (gates, patch) = (Api::<Gate>::all(client.clone()), Patch::Merge(json!({"spec": spec})));
    let stored = call_if_present("write the Gate", gates.patch(SINGLETON, parameters, &patch)).await?;
    stored.context(NO_GATE)
}

fn for_each(machines: &[Machine], value: &Value) -> Value {
    machines.iter().map(|machine| (machine.name.clone(), value.clone())).collect()
}

/// A merge would keep the reason of an earlier mark.
fn whole(mark: &Mark) -> Value {
    json!({"by": mark.by, "at": mark.at, "reason": mark.reason})
}

pub async fn pause(note: Note, connection: &Connection) -> Result<()> {
    let (client, _) = connection.open().await?;
    let gate = patch_gate(&client, json!({"pause": whole(&note.mark(&client).await?)})).await?;
    let begun: Vec<_> = gate.spec.slots.into_iter().map(|slot| slot.node).collect();
    if !begun.is_empty() {
        terminal::warning(format_args!("work has begun on {}: drains stop, and steps finish", terminal::names(&begun)));
    }
    terminal::result("drover is paused until `drover resume`")
}

/// Ends the pause, unless a restore has put something on the list that the person has not seen.
async fn end_pause(client: &Client, consent: &Consent) -> Result<Gate> {
    let gates = Api::<Gate>::all(client.clone());
    let read = async || call_if_present("read the Gate", gates.get(SINGLETON)).await?.context(NO_GATE);
    let shown = read().await?.spec;
    if shown.open_restore().is_some() && shown.pause.is_some() {
        let hosts = status::readable(client, &mut Vec::new()).await?;
        let differences = status::restore::differences(&shown, &hosts);
        consent.ask(&Vec::from_iter(differences.iter().map(|it| format!("{} {}: {}", it.kind, it.name, it.reason))))?;
    }
    for _ in 0..MOST_CONFLICTS {
        let gate = read().await?;
        let is_shown = gate.spec.open_restore().is_none_or(|restore| Some(restore) == shown.open_restore());
        ensure!(is_shown, "nothing was changed: the list of differences has moved on; run `drover resume` again");
        if gate.spec.pause.is_none() {
            return Ok(gate);
        }
        let patch = json!({"metadata": {"resourceVersion": gate.resource_version()}, "spec": {"pause": null}});
        let (patch, parameters) = (Patch::Merge(patch), PatchParams::default());
        if let Some(gate) = call_unless(&[409], "write the Gate", gates.patch(SINGLETON, &parameters, &patch)).await? {
            return Ok(gate);
        }
    }
    anyhow::bail!("nothing was changed: the Gate keeps changing; run `drover resume` again")
}

/// Returns the freezes that stay, since their cause still holds.
async fn end_cool_down(client: &Client, mut gate: Gate) -> Result<Vec<Freeze>> {
    let gates = Api::<Gate>::all(client.clone());
    for _ in 0..MOST_CONFLICTS {
        let (holding, cooling): (Vec<_>, Vec<_>) = gate.spec.freezes.into_iter().partition(|it| it.until.is_none());
        let patch =
            json!({"metadata": {"resourceVersion": gate.metadata.resource_version}, "spec": {"freezes": holding}});
        let (patch, parameters) = (Patch::Merge(patch), PatchParams::default());
        let write = gates.patch(SINGLETON, &parameters, &patch);
        if cooling.is_empty() || call_unless(&[409], "end the cool-down", write).await?.is_some() {
            return Ok(holding);
        }
        gate = call_if_present("read the Gate", gates.get(SINGLETON)).await?.context(NO_GATE)?;
    }
    anyhow::bail!("drover is not paused, but the cool-down goes on: the Gate keeps changing; run `drover resume` again")
}

pub async fn resume(consent: &Consent, connection: &Connection) -> Result<()> {
    let (client, _) = connection.open().await?;
    let gate = end_pause(&client, consent).await?;
    end_cool_down(&client, gate).await?.iter().for_each(|freeze| terminal::warning(freeze.explained().message));
    terminal::result("drover is not paused")
}

pub async fn hold(arguments: OnNodes<Note>, connection: &Connection) -> Result<()> {
    let (client, _) = connection.open().await?;
    let machines = arguments.selection.machines(&client, "hold").await?;
    add_marks(&client, json!({"holds": for_each(&machines, &whole(&arguments.rest.mark(&client).await?))})).await?;
    machines.iter().try_for_each(|it| terminal::result(format_args!("{0} is held until `drover release {0}`", it.name)))
}

pub async fn excuse(arguments: OnNodes<Note>, connection: &Connection) -> Result<()> {
    let (client, _) = connection.open().await?;
    let mut machines = arguments.selection.machines(&client, "excuse").await?;
    let serves = |it: &Machine| {
        let is_cordoned = it.node.as_ref().and_then(|node| node.spec.as_ref()?.unschedulable) == Some(true);
        it.is_ready() && !is_cordoned && !it.host.as_ref().is_some_and(|host| host.is_at_work())
    };
    if let Some(well) = machines.iter().find(|it| serves(it)).filter(|_| !arguments.selection.is_group()) {
        anyhow::bail!("{0} is in service, so it needs no excuse; `drover hold {0}` keeps drover off it", well.name);
    }
    machines.retain(|machine| !serves(machine));
    ensure!(!machines.is_empty(), "all nodes of that group are in service, so none needs an excuse");
    add_marks(&client, json!({"excused": for_each(&machines, &whole(&arguments.rest.mark(&client).await?))})).await?;
    machines
        .iter()
        .try_for_each(|it| terminal::result(format_args!("{} counts against no budget until it is back", it.name)))
}

pub async fn release(arguments: OnNodes<NoQuestion>, connection: &Connection) -> Result<()> {
    let (client, _) = connection.open().await?;
    let machines = arguments.selection.machines(&client, "release").await?;
    let operations = cluster::list::<Operation>(&client).await?;
    for machine in &machines {
        withdraw_requests(&client, machine, &operations).await?;
    }
    let none = for_each(&machines, &Value::Null);
    patch_gate(&client, json!({"holds": none, "excused": none})).await?;
    machines.iter().try_for_each(|machine| terminal::result(format_args!("{} is released", machine.name)))
}

async fn withdraw_requests(client: &Client, machine: &Machine, operations: &[Operation]) -> Result<()> {
    let (name, parameters) = (&machine.name, PatchParams::default());
    for open in operations.iter().filter(|it| operation::is_open_for(it, machine) && !it.is_update()) {
        if open.is_retirement() || open.phase() > Phase::Draining {
            terminal::warning(format_args!("Operation {} on {name} goes on", open.name_any()));
            continue;
        }
        let (api, patch) = (Api::<Operation>::all(client.clone()), Patch::Merge(json!({"spec": {"cancel": true}})));
        call_if_present(format!("cancel the work on {name}"), api.patch(&open.name_any(), &parameters, &patch)).await?;
    }
    let Some(node) = &machine.node else { return Ok(()) };
    let annotations = json!({DRAINING_ANNOTATION: null, REBOOT_ANNOTATION: null, DRAINED_ANNOTATION: null});
    let mut patch = json!({"metadata": {"uid": node.uid(), "annotations": annotations}});
    // A cordon from kubectl is not drover's to lift.
    if node.annotations().contains_key(DRAINED_ANNOTATION) && !node.annotations().contains_key(CORDON_ANNOTATION) {
        patch["spec"] = json!({"unschedulable": null});
    }
    let (nodes, patch) = (Api::<Node>::all(client.clone()), Patch::Merge(patch));
    call(format!("release Node {name}"), nodes.patch(name, &parameters, &patch)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use drover_api::gate::GateSpec;
    use drover_api::status::Reason;
    use http::StatusCode;

    use super::*;

    #[tokio::test]
    async fn a_cool_down_ends_past_a_write_of_the_controller_whose_new_freeze_stays() {
        let gate = |version: &str, freezes| {
            let mut gate = Gate::new(SINGLETON, GateSpec { freezes, ..GateSpec::default() });
            gate.metadata.resource_version = Some(version.into());
            gate
        };
        let cooling = Freeze::after_outage(Timestamp::UNIX_EPOCH);
        let storm = Freeze::of_cluster(Reason::new("Storm", "nodes are down"));
        let stored = json!(gate("2", vec![cooling.clone(), storm.clone()])).to_string();
        let (accept, accepted) = mpsc::channel();
        let server = axum::Router::new().fallback(async move |body: String| {
            if let Ok(patch) = serde_json::from_str::<Value>(&body) {
                if patch["metadata"]["resourceVersion"] != "2" {
                    return (StatusCode::CONFLICT, json!({"status": "Failure", "code": 409}).to_string());
                }
                accept.send(patch["spec"]["freezes"].clone()).unwrap();
            }
            (StatusCode::OK, stored)
        });
        let staying = end_cool_down(&Client::new(server, "default"), gate("1", vec![cooling])).await.unwrap();
        assert_eq!((json!(staying), Vec::from_iter(accepted.try_iter())), (json!([storm]), vec![json!([storm])]));
    }

    #[test]
    fn marks_that_would_fill_the_gate_are_refused() {
        let holding = |reason: &str| {
            let mark = Mark { by: "kubernetes-admin".into(), at: time(Timestamp::UNIX_EPOCH), reason: reason.into() };
            let holds = (0..5000).map(|number| (format!("worker-{number}"), mark.clone())).collect();
            check_room(&Gate::new(SINGLETON, GateSpec { holds, ..GateSpec::default() }))
        };
        assert!(holding("audit").is_ok());
        assert!(holding(&"x".repeat(LONGEST_REASON)).unwrap_err().to_string().contains("with 5000 holds and excuses"));
    }
}
