//! Simulated nodes: they register, renew their Leases, and start and end the pods bound to them, running nothing.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use drover_lab::KUBERNETES_VERSION;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

/// As the kubelet's.
const RENEWAL_PERIOD: Duration = Duration::from_secs(10);
const CONCURRENT_REQUESTS: usize = 32;
const FIELD_MANAGER: &str = "simulated-kubelet";
const SIMULATED_LABEL: &str = "lab.drover.dev/simulated";

#[tokio::main(flavor = "current_thread")]
pub async fn run(group: &str, count: u32) -> Result<()> {
    let client = &Client::try_default().await?;
    let names: Vec<_> = (1..=count).map(|number| format!("sim-{number}")).collect();
    let registrations = stream::iter(&names).map(|name| register(client, name, group));
    let registered = registrations.buffered(CONCURRENT_REQUESTS).try_collect::<()>();
    let own: HashSet<_> = names.iter().cloned().collect();
    let serving =
        async { Ok(tokio::join!(renew_leases(client, &names), keep_ready(client, &own), run_pods(client, &own))) };
    tokio::try_join!(registered, serving).map(drop)
}

async fn register(client: &Client, name: &str, group: &str) -> Result<()> {
    let resources = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    let node = serde_json::from_value(json!({
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux",
            "node.deckhouse.io/group": group, SIMULATED_LABEL: "true",
        }},
        "status": {"capacity": resources, "allocatable": resources, "conditions": [ready_condition()],
            "nodeInfo": {"kubeletVersion": KUBERNETES_VERSION, "operatingSystem": "linux", "osImage": "simulated"}},
    }))?;
    match Api::<Node>::all(client.clone()).create(&Default::default(), &node).await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        created => Ok(created.map(drop)?),
    }
}

/// Spreads the renewals evenly over the period, as real nodes' are.
async fn renew_leases(client: &Client, names: &[String]) {
    let leases = &Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
    let pace = tokio::time::interval(RENEWAL_PERIOD.div_f64(names.len() as f64));
    let ticks = stream::unfold(pace, |mut pace| async move { Some((pace.tick().await, pace)) });
    let renew = |(_, name): (_, &String)| {
        let name = name.clone();
        async move {
            let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name},
                "spec": {"holderIdentity": name, "leaseDurationSeconds": 40,
                    "renewTime": MicroTime(jiff::Timestamp::now())}});
            report(&name, leases.patch(&name, &PatchParams::apply(FIELD_MANAGER), &Patch::Apply(lease)).await);
        }
    };
    ticks.zip(stream::iter(names.iter().cycle())).for_each_concurrent(CONCURRENT_REQUESTS, renew).await;
}

/// A node that missed its renewals on a busy machine is marked Unknown, and only its kubelet can take that back.
async fn keep_ready(client: &Client, own: &HashSet<String>) {
    let api = &Api::<Node>::all(client.clone());
    let nodes = watcher(api.clone(), watcher::Config::default().labels(SIMULATED_LABEL));
    let mend = |node: Node| async move {
        let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let name = node.name_any();
        if own.contains(&name) && !conditions.any(|it| it.type_ == "Ready" && it.status == "True") {
            let status = Patch::Merge(json!({"status": {"conditions": [ready_condition()]}}));
            report(&name, api.patch_status(&name, &PatchParams::default(), &status).await);
        }
    };
    let nodes = nodes.default_backoff().applied_objects().filter_map(async |node| node.ok());
    nodes.for_each_concurrent(CONCURRENT_REQUESTS, mend).await;
}

async fn run_pods(client: &Client, own: &HashSet<String>) {
    let pods = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default().fields("spec.nodeName!="));
    let pods = pods.default_backoff().applied_objects().filter_map(async |pod| pod.ok());
    let advance = |pod: Pod| async move {
        if pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()).is_some_and(|node| own.contains(node)) {
            report(&pod.name_any(), advance_pod(client, &pod).await);
        }
    };
    pods.for_each_concurrent(CONCURRENT_REQUESTS, advance).await;
}

async fn advance_pod(client: &Client, pod: &Pod) -> kube::Result<()> {
    let (api, name) = (Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default()), pod.name_any());
    if pod.metadata.deletion_timestamp.is_some() {
        let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
        return api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(same_pod)).await.map(drop);
    }
    if pod.status.as_ref().and_then(|status| status.phase.as_deref()) != Some("Pending") {
        return Ok(());
    }
    let now = Time(jiff::Timestamp::now());
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
        json!({"name": container.name, "image": container.image, "imageID": "", "ready": true, "started": true,
            "restartCount": 0, "state": {"running": {"startedAt": now}}})
    });
    let conditions = ["Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    let status = json!({"status": {"phase": "Running", "startTime": now, "conditions": conditions,
        "containerStatuses": containers.collect::<Vec<_>>()}});
    api.patch_status(&name, &PatchParams::default(), &Patch::Strategic(status)).await.map(drop)
}

fn ready_condition() -> Value {
    let now = Time(jiff::Timestamp::now());
    json!({"type": "Ready", "status": "True", "reason": "KubeletReady",
        "lastHeartbeatTime": now, "lastTransitionTime": now})
}

fn report<T>(name: &str, result: kube::Result<T>) {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => {}
        Err(error) => eprintln!("{name}: {error}"),
        Ok(_) => {}
    }
}
