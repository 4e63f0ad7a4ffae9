//! Faults of the controller, the API server and etcd. They never overlap each other.

use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use drover_lab::Controller;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Lane, await_proof};
use crate::soak::audit::{Request, text};
use crate::soak::diary::{Effect, Fault, Kind};
use crate::soak::dice::Dice;
use crate::soak::stage::{Stage, persist};

pub const LANE: Lane = Lane {
    kinds: &[
        (Kind::ControllerKilled, kill),
        (Kind::ControllerFrozen, freeze),
        (Kind::ApiRestart, |stage, dice| restart_api(stage, dice.seconds(0..=10))),
        (Kind::LongOutage, |stage, _| restart_api(stage, Duration::from_secs(LONG_OUTAGE_SECONDS.into()))),
        (Kind::EtcdRestart, restart_etcd),
        (Kind::WatchesExpire, expire_watches),
        (Kind::ApiThrottles, throttle),
    ],
    pause_seconds: 25..=75,
};
/// Past the 40 s after which drover freezes its automatic work.
pub const LONG_OUTAGE_SECONDS: u32 = 45;
const WATCHED: [&str; 3] = ["gates", "hosts", "operations"];

fn leader(stage: &Stage<'_>) -> Result<Value> {
    Ok(stage.get("gate default")?["spec"]["leader"].take())
}

fn is(controller: &Controller, leader: &Value) -> bool {
    controller.log().contains(&format!("campaigning as {} ", text(&leader["identity"])))
}

fn await_successor(stage: &Stage<'_>, old: &Value) -> Result<Option<String>> {
    await_proof(60, || {
        let new = leader(stage)?;
        Ok((new["identity"] != old["identity"]).then(|| format!("the standby took over, in epoch {}", new["epoch"])))
    })
}

fn freeze(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    let old = leader(stage)?;
    let controller = if is(&stage.mortal, &old) { &stage.mortal } else { &stage.survivor };
    controller.check_running()?;
    controller.freeze()?;
    let proof = await_successor(stage, &old);
    sleep(dice.seconds(0..=15));
    controller.thaw()?;
    proof.map(Effect::shown_by)
}

fn kill(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    if !is(&stage.mortal, &leader(stage)?) {
        let (from, effect) = (Timestamp::now(), freeze(stage, dice)?);
        let fault = Fault { kind: Kind::ControllerFrozen, from, to: Timestamp::now(), effect };
        stage.diary().faults.push(fault);
        sleep(dice.seconds(2..=15));
    }
    let old = leader(stage)?;
    stage.mortal.check_running()?;
    stage.mortal.kill()?;
    let proof = if is(&stage.mortal, &old) { await_successor(stage, &old)? } else { None };
    stage.mortal.start(&[])?;
    Ok(Effect::shown_by(proof))
}

fn restart_api(stage: &Stage<'_>, pause: Duration) -> Result<Effect> {
    let server = stage.lab.api_server(1);
    outage(stage, || server.stop(), pause, || server.start())
}

fn restart_etcd(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    outage(stage, || stage.lab.stop_etcd(), dice.seconds(0..=15), || stage.lab.start_etcd())
}

fn outage(
    stage: &Stage<'_>,
    stop: impl Fn() -> Result<()>,
    pause: Duration,
    start: impl Fn() -> Result<()>,
) -> Result<Effect> {
    let began = Instant::now();
    stop()?;
    let read = stage.lab.kubectl().run(&["get", "--raw=/api/v1/namespaces/default", "--request-timeout=2s"]);
    sleep(pause);
    start()?;
    Ok(Effect::shown_by(read.is_err().then(|| format!("a read failed, and it was back after {:.0?}", began.elapsed()))))
}

/// A changed definition gets a new watch cache, which knows no earlier version. The leader's term goes on meanwhile.
fn expire_watches(stage: &Stage<'_>, _: &mut Dice) -> Result<Effect> {
    let (requests, began) = (stage.follow_requests()?, Timestamp::now());
    let path = "/spec/versions/0/additionalPrinterColumns/0/description";
    let patch = json!([{"op": "add", "path": path, "value": began}]).to_string();
    for resource in WATCHED {
        let definition = format!("{resource}.drover.dev");
        persist(|| stage.lab.kubectl().run(&["patch", "crd", &definition, "--type=json", "--patch", &patch]))?;
    }
    let look = || {
        let mut requests = requests()?;
        requests.retain(|it| it.is_by_controller() && it.has_succeeded() && it.received > began);
        Ok(WATCHED.into_iter().find_map(|resource| expired_watch(stage, &requests, resource)))
    };
    await_proof(20, look).map(Effect::shown_by)
}

/// The 410 is inside the stream, where the log does not show it. So the watch that the controller gave up is repeated.
fn expired_watch(stage: &Stage<'_>, requests: &[Request], resource: &str) -> Option<String> {
    let asked = |verb: &'static str| requests.iter().filter(move |it| it.verb == verb && it.resource == resource);
    let list = asked("list").next()?;
    let watch = asked("watch").rfind(|watch| watch.received < list.received)?;
    let version = watch.uri.split(['?', '&']).find(|it| it.starts_with("resourceVersion="))?;
    let again = format!("--raw=/apis/drover.dev/v1alpha1/{resource}?watch=true&timeoutSeconds=2&{version}");
    let answer = stage.lab.kubectl().run(&["get", &again]).ok()?;
    answer
        .contains(r#""code":410"#)
        .then(|| format!("the controller's watch of {resource} got 410, and it listed anew"))
}

/// The API server's own flow control gives drover one seat, and a slow upload keeps taking it.
fn throttle(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    stage.apply(&one_seat())?;
    let token = persist(|| stage.lab.kubectl().run(&["create", "token", "hog"]))?;
    let (hog, requests) = (stage.lab.kubectl_with_token("hog", &token)?, stage.follow_requests()?);
    stage.change_script()?;
    for _ in 0..dice.among(4..=7) {
        let mut upload = hog.command()?;
        upload.args(["create", "--raw=/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "--filename=-"]);
        let mut upload = upload.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        sleep(dice.seconds(2..=6));
        // This closes its input.
        upload.wait()?;
        sleep(dice.seconds(0..=2));
    }
    persist(|| stage.lab.kubectl().delete("flowschema soak --ignore-not-found"))?;
    // A PodDisruptionBudget refuses with the same code.
    let mut refused = requests()?;
    refused.retain(|it| it.is_by_drover() && it.code == 429 && it.resource != "pods/eviction");
    let of_controller = refused.iter().filter(|it| it.is_by_controller()).count();
    let proof = format!("the controller got 429 {of_controller} times, and agents {}", refused.len() - of_controller);
    Ok(Effect::shown_by((of_controller > 0).then_some(proof)))
}

/// Leases are left out, so that the term goes on.
fn one_seat() -> [Value; 3] {
    let account =
        |namespace, name| json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": name}});
    let subjects = [account("drover-system", "*"), account("drover-hosts", "*"), account("default", "hog")];
    let groups = ["", "drover.dev", "deckhouse.io", "certificates.k8s.io", "authorization.k8s.io"];
    let rule =
        json!({"verbs": ["*"], "apiGroups": groups, "resources": ["*"], "namespaces": ["*"], "clusterScope": true});
    let limited =
        json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let (version, metadata) = ("flowcontrol.apiserver.k8s.io/v1", json!({"name": "soak"}));
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "hog"}}),
        json!({"apiVersion": version, "kind": "PriorityLevelConfiguration", "metadata": metadata,
            "spec": {"type": "Limited", "limited": limited}}),
        json!({"apiVersion": version, "kind": "FlowSchema", "metadata": metadata, "spec": {
            "matchingPrecedence": 50, "priorityLevelConfiguration": metadata,
            "rules": [{"subjects": subjects, "resourceRules": [rule]}],
        }}),
    ]
}
