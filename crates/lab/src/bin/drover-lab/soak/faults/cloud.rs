//! Faults of the cloud, most of them while pods ask for one more machine.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use drover_api::cloud::Owner;
use drover_lab::CloudOperation::{self, Create};
use drover_lab::{CloudFault, condition};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::hosts::ready_nodes;
use super::{Lane, await_proof};
use crate::soak::audit::{items, text};
use crate::soak::diary::{Effect, Kind};
use crate::soak::dice::Dice;
use crate::soak::stage::{ELASTIC, MOST_MACHINES, Stage};

pub const LANE: Lane = Lane {
    kinds: &[
        (Kind::CloudThrottles, |stage, dice| grow(stage, dice, None, CloudFault::Throttled, Some(429))),
        (Kind::CloudFails, |stage, dice| grow(stage, dice, None, CloudFault::Fails, Some(500))),
        (Kind::ReplyLost, |stage, dice| grow(stage, dice, Some(Create), CloudFault::LosesReply, None)),
        (Kind::CreationLate, |stage, dice| grow(stage, dice, Some(Create), CloudFault::LandsLate(LATE), None)),
        (Kind::NoCapacity, |stage, dice| grow(stage, dice, Some(Create), SOLD_OUT, Some(409))),
        (Kind::MachineLost, lose_machine),
        (Kind::Orphan, plant_orphan),
    ],
    pause_seconds: 45..=100,
};
const LATE: Duration = Duration::from_secs(20);
const SOLD_OUT: CloudFault = CloudFault::NoCapacity { zone: None, machine_type: None };

fn grow(
    stage: &Stage<'_>,
    dice: &mut Dice,
    operation: Option<CloudOperation>,
    fault: CloudFault,
    refusal: Option<u16>,
) -> Result<Effect> {
    stage.cloud.fault(operation, fault)?;
    let began = Timestamp::now();
    let machines = stage.cloud.machines()?.iter().filter(|machine| machine.name.starts_with(ELASTIC)).count();
    scale(stage, (machines as u64 + 1).min(MOST_MACHINES.into()))?;
    let proof = await_proof(70, || {
        let mut calls = stage.cloud.calls()?;
        calls.retain(|call| call.at > began && operation.is_none_or(|it| it == call.operation));
        let struck = calls.iter().find(|call| call.status.is_some() && (refusal.is_none() || call.status == refusal));
        Ok(struck.map(|call| match refusal {
            Some(code) => format!("a {:?} got {code}", call.operation),
            None => format!("{} was made, and its request cut off", call.target),
        }))
    })?;
    sleep(dice.seconds(0..=10));
    stage.cloud.heal()?;
    sleep(dice.seconds(10..=30));
    scale(stage, dice.among(1..=2))?;
    Ok(Effect::shown_by(proof))
}

/// Chaos keeps its slot for up to ten minutes until as many pods run as before, so a lower number waits for it.
fn scale(stage: &Stage<'_>, replicas: u64) -> Result<()> {
    let is_chaos = |slot: &Value| text(&slot["operation"]).starts_with("chaos-elastic");
    let is_calm = || Ok((!items(&stage.get("gate default")?["spec"]["slots"]).iter().any(is_chaos)).then(String::new));
    if stage.get("deployment batch")?["spec"]["replicas"].as_u64() > Some(replicas) {
        await_proof(120, is_calm)?;
    }
    stage.patch("deployment batch", &json!({"spec": {"replicas": replicas}}))
}

fn lose_machine(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    let Some((target, _)) = ready_nodes(stage, dice, &[ELASTIC])?.pop() else { return Ok(Effect::default()) };
    let machine = stage.cloud.machines()?.into_iter().find(|machine| machine.name == target);
    let is_lost = machine.is_some_and(|machine| stage.cloud.destroy(&machine.id).is_ok());
    Ok(Effect { proof: is_lost.then(|| format!("the machine of node {target} was destroyed")), target })
}

fn plant_orphan(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    let cluster = text(&stage.get("namespace kube-system")?["metadata"]["uid"]).into();
    let name = format!("orphan-{}", dice.among(100_000..=999_999));
    let target = stage.cloud.plant(&Owner { cluster, instance: name.clone(), serial: 1 }.tags())?.id;
    let proof = await_proof(90, || {
        let provider = stage.get(&format!("cloudprovider {}", stage.cloud.name()))?;
        let is_named = condition(&provider, "Orphans").is_some_and(|it| text(&it["message"]).contains(&name));
        Ok(is_named.then(|| format!("the CloudProvider named {name}")))
    })?;
    Ok(Effect { target, proof })
}
