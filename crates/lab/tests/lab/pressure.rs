//! `drover pressure` against the order in which real kubelets evict.

use std::thread;

use anyhow::{Context, Result};
use drover_lab::manifests::{policy, static_group, static_instance};
use drover_lab::{IMAGE, Lab, PATIENCE, test_with_hosts, wait_until};
use serde_json::{Value, json};

use crate::support::{start_drover, text, wait_for_metric, wait_for_status_to_show, wait_until_serving};

/// Name, priority, and in Mi: request, limit and use. Neither name, class, priority nor use alone gives their order.
const PODS: [(&str, i32, u32, u32, u32); 7] = [
    ("a", 0, 60, 0, 10),
    ("b", 100, 0, 0, 45),
    ("c", 0, 0, 0, 15),
    ("d", 0, 70, 70, 40),
    ("e", 0, 10, 0, 45),
    ("f", -10, 30, 0, 5),
    ("g", 100, 30, 90, 50),
];

/// A shortage, its signal and soft threshold, and the command that takes a host past it for good. The kubelet must
/// keep running meanwhile: one that starts under pressure may refuse its own pods, in no order.
const SHORTAGES: [(&str, &str, &str, &str); 2] = [
    ("memory", "memory.available", "1200Mi", "fallocate --length=900M /dev/shm/ballast"),
    ("disk", "nodefs.available", "4Gi", "mount --options=remount,size=3G /var/lib"),
];
/// Other hosts share the real one.
const MAKE_OWN_DISK: &str =
    "cp -a /var/lib /run/lib && mount -t tmpfs -o size=16G,mode=755 tmpfs /var/lib && cp -a /run/lib/. /var/lib";

#[test]
fn the_forecast_is_the_order_in_which_the_kubelet_evicts() -> Result<()> {
    test_with_hosts(2, |lab| {
        start_drover(lab)?;
        let class = |value: i32| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": format!("p{value}")}, "value": value});
        let mut all = Vec::from([0, 100, -10].map(class));
        lab.host(2).run(MAKE_OWN_DISK)?;
        for (host, (shortage, signal, threshold, _)) in lab.hosts().iter().zip(SHORTAGES) {
            let kubelet = json!({"evictionSoft": {signal: threshold}, "evictionSoftGracePeriod": {signal: "1s"}});
            let mut thresholds = policy(shortage, &json!({"kubelet": kubelet}));
            let (mut group, mut instance) = (static_group(shortage, 1), static_instance(host));
            thresholds["spec"]["nodeGroups"] = json!([shortage]);
            instance["metadata"]["labels"] = json!({"lacks": shortage});
            group["spec"]["staticInstances"]["labelSelector"] = json!({"matchLabels": {"lacks": shortage}});
            all.extend([thresholds, group, instance]);
        }
        lab.kubectl().apply_all(&all)?;
        thread::scope(|scope| {
            let checks = [1, 2].map(|number| scope.spawn(move || check_order(lab, number)));
            checks.into_iter().try_for_each(|check| check.join().expect("the forecast is right"))
        })?;
        wait_for_status_to_show(lab, "see `drover pressure NODE`")?;
        check_classes(lab)
    })
}

fn forecast(lab: &Lab, node: &str, shortage: &str) -> Result<Vec<Value>> {
    let pressure: Value = serde_json::from_str(&lab.drover(&["pressure", node, "--by", shortage, "--output=json"])?)?;
    pressure["pods"].as_array().cloned().context("the forecast has no pods")
}

fn pod(node: &str, shortage: &str, (name, priority, request, limit, used): (&str, i32, u32, u32, u32)) -> Value {
    let (resource, medium) = if shortage == "memory" { ("memory", "Memory") } else { ("ephemeral-storage", "") };
    let amounts = |size| if size > 0 { json!({resource: format!("{size}Mi"), "cpu": "100m"}) } else { json!({}) };
    // The kubelet measures a volume on disk only once a minute, and a container's own files every few seconds.
    let file = if shortage == "memory" { "/scratch/fill" } else { "/fill" };
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("{shortage}-{name}")}, "spec": {
        "nodeName": node, "priorityClassName": format!("p{priority}"), "terminationGracePeriodSeconds": 1,
        "volumes": [{"name": "scratch", "emptyDir": {"medium": medium}}],
        "containers": [{
            "name": "fill", "image": IMAGE, "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
            "command": ["/bin/sh", "-c", format!("dd if=/dev/zero of={file} bs=64k count={}; exec sleep 9999", used * 16)],
            "resources": {"requests": amounts(request), "limits": amounts(limit)},
        }],
    }})
}

fn check_order(lab: &Lab, number: u8) -> Result<()> {
    let (host, (shortage, _, _, squeeze)) = (lab.host(number), SHORTAGES[usize::from(number) - 1]);
    wait_until_serving(lab, &host)?;
    lab.kubectl().apply_all(&PODS.map(|figures| pod(&host.name(), shortage, figures)))?;
    let has_filled = |pod: &Value| {
        let figures = PODS.iter().find(|figures| pod["name"] == format!("default/{shortage}-{}", figures.0));
        figures.is_some_and(|figures| pod["used"].as_u64() >= Some(u64::from(figures.4) << 20))
    };
    let mut ranked = Vec::new();
    wait_until("the kubelet to measure every pod", PATIENCE, || {
        // Its serving certificate may be yet to come.
        ranked = forecast(lab, &host.name(), shortage).unwrap_or_default();
        Ok(ranked.iter().filter(|pod| has_filled(pod)).count() == PODS.len())
    })?;

    host.run(squeeze)?;
    let counted = format!(
        "drover_kubelet_evictions_total{{node_group_name=\"{shortage}\",signal=\"{shortage}\"}} {}",
        PODS.len()
    );
    let mut evicted = Vec::new();
    wait_until("every pod to be evicted", PATIENCE * 2, || {
        let journal = host.run("journalctl --unit kubelet --output cat")?;
        let lines = journal.lines().filter(|line| line.contains("pod is evicted successfully"));
        evicted = lines.filter_map(|line| line.rsplit('"').nth(1)).map(String::from).collect();
        Ok(evicted.len() == PODS.len())
    })?;
    assert_eq!(Vec::from_iter(ranked.iter().map(|pod| text(&pod["name"]))), evicted);
    wait_for_metric(lab, &counted)?;
    assert!(lab.drover(&["pressure", &host.name(), "--containers"])?.contains("past soft"));
    Ok(())
}

/// A kubelet under pressure would refuse these pods, so they are ranked on a node that is only a name for host-1's.
fn check_classes(lab: &Lab) -> Result<()> {
    let status = lab.kubectl().get("node host-1")?["status"].take();
    let twin = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "twin"}, "status": status});
    lab.kubectl().run_with_input(&["create", "--filename=-"], &twin.to_string())?;
    let (both, memory, none) = (json!({"cpu": "1", "memory": "1Gi"}), json!({"memory": "1Gi"}), json!({"cpu": "0"}));
    let kinds = [
        json!({}),
        json!({"limits": both}),
        json!({"requests": both}),
        json!({"limits": memory}),
        json!({"requests": none}),
    ];
    let container =
        |name: &str, kind: usize| json!({"name": name, "image": IMAGE, "resources": kinds[kind % kinds.len()]});
    let pods = Vec::from_iter((0..kinds.len() * kinds.len()).map(|number| {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("made-{number}")}, "spec": {
            "nodeName": "twin", "containers": [container("main", number)], "initContainers": [container("first", number / kinds.len())],
        }})
    }));
    lab.kubectl().apply_all(&pods)?;
    let stored = lab.kubectl().list("pods --field-selector=spec.nodeName=twin")?;
    let mut expected = Vec::from_iter(
        stored.iter().map(|it| (format!("default/{}", text(&it["metadata"]["name"])), text(&it["status"]["qosClass"]))),
    );
    let mut shown =
        Vec::from_iter(forecast(lab, "twin", "memory")?.iter().map(|it| (text(&it["name"]), text(&it["qosClass"]))));
    [&mut expected, &mut shown].into_iter().for_each(|classes| classes.sort());
    assert!(["Guaranteed", "Burstable", "BestEffort"].iter().all(|class| expected.iter().any(|it| it.1 == *class)));
    assert_eq!(shown, expected);
    Ok(())
}
