//! What the cluster's owner changes meanwhile.

use anyhow::Result;
use drover_lab::manifests::script;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Lane;
use crate::soak::diary::{Effect, Kind};
use crate::soak::dice::Dice;
use crate::soak::stage::{ELASTIC, METAL, Stage};

pub const LANE: Lane = Lane {
    kinds: &[
        (Kind::NewScript, |stage, _| stage.change_script().map(|()| applied("a script for all groups"))),
        (Kind::NewKubeletSettings, change_kubelet),
        (Kind::NewScriptWithReboot, ask_for_reboots),
        (Kind::NewHostCount, resize),
        (Kind::NewMachines, replace_machines),
    ],
    pause_seconds: 70..=150,
};

fn applied(what: &str) -> Effect {
    Effect::shown_by(Some(format!("applied {what}")))
}

fn patch(stage: &Stage<'_>, group: &str, patch: Value) -> Result<Effect> {
    stage.patch(&format!("nodegroup {group}"), &patch).map(|()| applied(&format!("to {group}: {patch}")))
}

fn change_kubelet(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    patch(stage, METAL, json!({"spec": {"kubelet": {"containerLogMaxSize": format!("{}Mi", dice.among(51..=99))}}}))
}

fn ask_for_reboots(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    let once = format!("/root/rebooted-{}", dice.among(0..=999_999));
    let mut script = script("reboot.sh", 101, &format!("[[ -e {once} ]] || {{ touch {once}; bb-flag-set reboot; }}"));
    script["spec"]["nodeGroups"] = json!([METAL]);
    stage.apply(&[script]).map(|()| applied("a script that reboots each host once"))
}

fn resize(stage: &Stage<'_>, _: &mut Dice) -> Result<Effect> {
    let has_three = stage.get(&format!("nodegroup {METAL}"))?["spec"]["staticInstances"]["count"] == 3;
    patch(stage, METAL, json!({"spec": {"staticInstances": {"count": if has_three { 4 } else { 3 }}}}))
}

fn replace_machines(stage: &Stage<'_>, _: &mut Dice) -> Result<Effect> {
    let id = Timestamp::now().as_second().to_string();
    patch(stage, ELASTIC, json!({"metadata": {"annotations": {"manual-rollout-id": id}}}))
}
