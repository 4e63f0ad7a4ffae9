//! Updates that drain and reboot nodes, and the commands that steer them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use drover_lab::manifests::{deployment, policy, script, static_group, static_instance};
use drover_lab::{IMAGE, Lab, PATIENCE, is_ready, test_with_hosts, wait_until};
use serde_json::{Value, json};

use crate::evidence::wait_until_told;
use crate::rollouts::{require_approval, roll_out, service_starts, target, wait_on, wait_until_settled};
use crate::support::{check_clean, pod_identities, start_controller, start_drover, text, wait_until_serving};

const OLD_RELEASE: &str = "v1.33.4";
const REBOOTS_ONCE: &str = "[[ -e /root/patched ]] || { touch /root/patched; bb-flag-set reboot; }";

#[test]
fn disruptive_updates_lose_no_request_wait_for_approval_and_undo_themselves() -> Result<()> {
    test_with_hosts(2, |lab| {
        start(lab)?;
        check_plan(lab)?;
        check_upgrade(lab)?;
        check_failed_surge(lab)?;
        check_approval_and_blocked_drain(lab)?;
        check_rollback(lab)?;
        check_commands(lab)?;
        check_patching_between_hooks(lab)?;
        lab.kubectl().run(&["label", "staticinstance", "host-1", "node.deckhouse.io/allow-bootstrap=false"])?;
        lab.drover(&["retire", "host-1", "--yes"])?;
        check_clean(&lab.host(1))
    })
}

fn start(lab: &Lab) -> Result<()> {
    lab.mirror().add_release(OLD_RELEASE)?;
    start_drover(lab)?;
    let (mut group, mut web) = (static_group("worker", 2), deployment("web", 1));
    group["spec"]["kubernetesVersion"] = OLD_RELEASE[1..].into();
    let pod = &mut web["spec"]["template"]["spec"];
    pod["terminationGracePeriodSeconds"] = 6.into();
    pod["containers"][0]["command"] =
        json!(["/bin/sh", "-c", "mkdir /www; echo up >/www/index.html; httpd -f -p 80 -h /www"]);
    pod["containers"][0]["readinessProbe"] =
        json!({"tcpSocket": {"port": 80}, "periodSeconds": 1, "failureThreshold": 30});
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"},
        "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]},
    });
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 1},
    });
    let mut manifests = vec![policy("pace", &json!({"drain": {"surge": true}})), group, web, service, budget];
    manifests.extend(lab.hosts().iter().map(static_instance));
    lab.kubectl().apply_all(&manifests)?;
    lab.hosts().iter().try_for_each(|host| wait_until_serving(lab, host).map(drop))?;
    wait_until_settled(lab, "worker")?;
    wait_until("the Service to answer", PATIENCE, || Ok(request(lab).is_ok()))
}

/// The lab has no kube-proxy, so this does its part: it sends the request to an endpoint that is ready.
fn request(lab: &Lab) -> Result<()> {
    let slices = lab.kubectl().list("endpointslices --selector=kubernetes.io/service-name=web")?;
    let mut endpoints = slices.iter().filter_map(|slice| slice["endpoints"].as_array()).flatten();
    let endpoint = endpoints.find(|it| it["conditions"]["ready"] == true).context("the Service has no endpoint")?;
    let host = lab.hosts().into_iter().find(|host| endpoint["nodeName"] == host.name()).context("it is on no host")?;
    let address = text(&endpoint["addresses"][0]);
    let page = host.run(&format!("exec 3<>/dev/tcp/{address}/80; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"))?;
    ensure!(page.ends_with("up\n"), "the answer is {page:?}");
    Ok(())
}

pub fn cordoned(lab: &Lab) -> Result<Vec<String>> {
    let nodes = lab.kubectl().list("nodes")?;
    Ok(nodes.iter().filter(|it| it["spec"]["unschedulable"] == true).map(|it| text(&it["metadata"]["name"])).collect())
}

/// Returns how many requests it made.
fn be_a_client(lab: &Lab, is_over: &AtomicBool) -> Result<usize> {
    let mut requests = 0;
    while !is_over.load(Ordering::Relaxed) {
        request(lab).context("a request was lost")?;
        let nodes = lab.kubectl().list("nodes")?;
        ensure!(nodes.iter().any(|it| is_ready(it) && it["spec"]["unschedulable"] != true), "both nodes are out");
        requests += 1;
        thread::sleep(Duration::from_millis(200));
    }
    Ok(requests)
}

fn kill_controller_in(lab: &Lab, node: &str, phase: &str) -> Result<()> {
    let has_begun = |it: &Value| {
        it["spec"]["node"] == node
            && it["spec"]["disrupts"] == true
            && it["status"]["steps"].to_string().contains(phase)
    };
    lab.kubectl().wait_for_list("operations", |all| all.iter().any(has_begun))?;
    lab.controller().kill()?;
    start_controller(lab)
}

fn patch_group(lab: &Lab, spec: &Value) -> Result<()> {
    lab.kubectl().patch("nodegroup worker", &json!({"spec": spec}))
}

pub fn boots(lab: &Lab) -> Result<Vec<String>> {
    lab.hosts().iter().map(|host| host.boot_id()).collect()
}

fn check_plan(lab: &Lab) -> Result<()> {
    let (file, revision, (busy, _)) = (lab.path("plan.json"), target(lab, "worker")?, busy_and_idle(lab)?);
    let plan = |items: Value| {
        std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())?;
        lab.drover(&["plan", "-f", &file.to_string_lossy()])
    };
    assert_eq!(plan(json!([policy("pace", &json!({}))]))?, "NodeGroup worker: no node is updated\n");
    let shown = plan(json!([static_group("worker", 2), script("patch.sh", 100, REBOOTS_ONCE)]))?;
    for words in [
        "2 nodes to update",
        "Disruptive: the kubelet's minor version changes from 1.33 to 1.34",
        "May be disruptive: step 100_patch.sh",
        &format!(". {busy}, whose drain moves default/web-"),
        "PodDisruptionBudget web allows no eviction",
        &format!("\n+{REBOOTS_ONCE}"),
    ] {
        assert!(shown.contains(words), "{words}: {shown}");
    }
    assert_eq!(target(lab, "worker")?, revision);
    Ok(())
}

fn check_upgrade(lab: &Lab) -> Result<()> {
    let (before, is_over) = (boots(lab)?, AtomicBool::new(false));
    let generation = || Ok::<_, anyhow::Error>(lab.kubectl().get("deployment web")?["metadata"]["generation"].clone());
    let untouched = generation()?;
    let (rolled, requests) = thread::scope(|scope| {
        let client = scope.spawn(|| be_a_client(lab, &is_over));
        let rolled = roll_out(lab, || {
            lab.drover(&["pause", "--reason", "two changes as one"])?;
            patch_group(lab, &json!({"kubernetesVersion": null}))?;
            lab.kubectl().apply_all(&[script("patch.sh", 100, REBOOTS_ONCE)])?;
            wait_until_explained(lab, "host-1", "(two changes as one); run `drover resume`")?;
            lab.drover(&["resume"])?;
            kill_controller_in(lab, "host-1", "Updating")?;
            kill_controller_in(lab, "host-2", "Draining")
        });
        is_over.store(true, Ordering::Relaxed);
        (rolled, client.join().expect("the client does not panic"))
    });
    rolled?;
    assert!(requests? >= 10);
    assert!(boots(lab)?.iter().zip(before).all(|(now, before)| *now != before));
    let is_back = |node: &Value| node["spec"]["taints"].is_null() && node["spec"]["unschedulable"].is_null();
    for node in lab.kubectl().wait_for_list("nodes", |nodes| nodes.iter().all(is_back))? {
        assert!(text(&node["status"]["nodeInfo"]["kubeletVersion"]).starts_with("v1.34"));
    }
    assert_eq!(generation()?, untouched);
    Ok(())
}

pub fn wait_until_explained(lab: &Lab, node: &str, words: &str) -> Result<()> {
    let explains = || Ok(lab.drover(&["explain", "node", node])?.contains(words));
    wait_until(&format!("`drover explain node {node}` to say {words:?}"), PATIENCE, explains)
}

/// The node with the pod, and the other.
fn busy_and_idle(lab: &Lab) -> Result<(String, String)> {
    let pods = lab.kubectl().wait_for_list("pods", |pods| pods.len() == 1 && is_ready(&pods[0]))?;
    let busy = text(&pods[0]["spec"]["nodeName"]);
    Ok((busy.clone(), if busy == "host-1" { "host-2" } else { "host-1" }.into()))
}

/// The replacement has nowhere to go. The pod is given back at the time-out, and when the drain is withdrawn.
fn check_failed_surge(lab: &Lab) -> Result<()> {
    let ((busy, idle), pods) = (busy_and_idle(lab)?, pod_identities(lab)?);
    lab.kubectl().run(&["taint", "node", &idle, "full:NoSchedule"])?;
    for (timeout, words) in [(600, "waiting for the replacements"), (4, "no replacement")] {
        patch_group(lab, &json!({"nodeDrainTimeoutSecond": timeout}))?;
        lab.kubectl().run(&["annotate", "node", &busy, "update.node.deckhouse.io/draining=user"])?;
        lab.kubectl().wait_for_list("pods", |pods| pods.len() == 2 || timeout == 4)?;
        wait_until_explained(lab, &busy, words)?;
        if timeout == 4 {
            wait_until("the surge to be undone", PATIENCE, || Ok(pod_identities(lab)? == pods))?;
        }
        lab.drover(&["release", &busy])?;
        wait_until("all to be as before", PATIENCE, || Ok(pod_identities(lab)? == pods && cordoned(lab)?.is_empty()))?;
    }
    patch_group(lab, &json!({"nodeDrainTimeoutSecond": 600}))?;
    lab.kubectl().run(&["taint", "node", &idle, "full-"]).map(drop)
}

/// The change is one that the kubelet's checkpoints do not survive.
fn check_approval_and_blocked_drain(lab: &Lab) -> Result<()> {
    let ((busy, idle), pods) = (busy_and_idle(lab)?, pod_identities(lab)?);
    lab.kubectl().apply_all(&[policy("pace", &json!({}))])?;
    require_approval(lab, "worker")?;
    patch_group(lab, &json!({"kubelet": {"topologyManager": {"enabled": true}}}))?;
    wait_until_told(lab, "NodeGroup", "worker", "DisruptionRequired", "run `drover approve host-1`")?;
    assert_eq!(lab.kubectl().get("nodegroup worker")?["status"]["upToDate"], 0);

    lab.drover(&["approve", &busy, "--yes"])?;
    wait_until_explained(lab, &busy, "The disruption budget web needs 1")?;
    lab.kubectl().run(&["annotate", "node", &idle, "update.node.deckhouse.io/disruption-approved="])?;
    lab.kubectl().wait_for("nodegroup worker", |group| group["status"]["upToDate"] == 1)?;
    wait_until("the other node's return", PATIENCE, || Ok(cordoned(lab)?.is_empty()))?;
    assert_eq!(pod_identities(lab)?, pods);

    lab.kubectl().delete("poddisruptionbudget web")?;
    wait_until_settled(lab, "worker")?;
    lab.hosts().iter().try_for_each(|host| wait_on(host, r#"grep '"static"' /var/lib/kubelet/cpu_manager_state"#))
}

/// The host is cut off while it finds its kubelet broken.
fn check_rollback(lab: &Lab) -> Result<()> {
    let (host, good, untouched) = (lab.host(1), target(lab, "worker")?, service_starts(&lab.host(2))?);
    let files = "cat /etc/drover/kubelet.yaml /etc/systemd/system/kubelet.service.d/*";
    let before = host.run(files)?;
    patch_group(lab, &json!({"disruptions": null, "kubelet": {"rootDir": "/proc/kubelet"}}))?;
    // The file is there for three seconds, so the host itself looks for it.
    let look = "until grep -q /proc/kubelet /etc/systemd/system/kubelet.service.d/*; do sleep 0.1; done";
    host.run(&format!("timeout {} sh -c '{look}'", PATIENCE.as_secs()))?;
    host.partition()?;
    wait_until("the rollback", PATIENCE, || Ok(host.run(files).is_ok_and(|now| now == before)))?;
    host.heal()?;
    wait_until_told(lab, "NodeGroup", "worker", "Halted", "On node host-1: the host went back to its last good files")?;
    assert_eq!(host.run(&format!("systemctl is-active --quiet kubelet && {files}"))?, before);
    wait_until("the canary to be uncordoned", PATIENCE, || Ok(cordoned(lab)?.is_empty()))?;
    roll_out(lab, || patch_group(lab, &json!({"kubelet": {"rootDir": null}})))?;
    assert_eq!((target(lab, "worker")?, service_starts(&lab.host(2))?), (good, untouched));
    Ok(())
}

fn check_commands(lab: &Lab) -> Result<()> {
    let (busy, idle) = busy_and_idle(lab)?;
    lab.kubectl().run(&["annotate", "pods", "--all", "karpenter.sh/do-not-disrupt=true"])?;
    lab.drover(&["drain", &busy, "--yes", "--no-wait"])?;
    wait_until_explained(lab, &busy, "it opts out with karpenter.sh/do-not-disrupt")?;
    assert!(cordoned(lab)?.is_empty());
    lab.drover(&["drain", &busy, "--yes", "--force"])?;
    assert_eq!((cordoned(lab)?, busy_and_idle(lab)?.0), (vec![busy.clone()], idle.clone()));

    let before = boots(lab)?;
    lab.drover(&["hold", &idle])?;
    lab.drover(&["reboot", &idle, "--yes", "--no-wait"])?;
    wait_until_explained(lab, &idle, &format!("node {idle} is held"))?;
    lab.drover(&["release", &idle, &busy])?;
    lab.drover(&["reboot", &busy, "--yes"])?;
    assert_eq!(boots(lab)?.iter().zip(before).filter(|(now, before)| *now != before).count(), 1);
    let history = lab.drover(&["history"])?;
    for words in ["Update (disruptive)", "Drain (forced)", "the request was withdrawn", "the node has rebooted"] {
        assert!(history.contains(words), "{words}: {history}");
    }
    Ok(())
}

/// Version 1 of two packages on each host, and a source with version 2, which asks for a reboot on host-2.
const OFFER_UPGRADE: &str = r#"
mkdir -p /srv/repo/tree/DEBIAN && cd /srv/repo
printf '#!/bin/sh\n[ -z "$2" ] || [ "$(cat /proc/sys/kernel/hostname)" = host-1 ] || touch /var/run/reboot-required\n' >tree/DEBIAN/postinst
chmod 755 tree/DEBIAN tree/DEBIAN/postinst
for name in sample containerd.sample; do
    for version in 1 2; do
        printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: lab\nDescription: sample\n' $name $version >tree/DEBIAN/control
        dpkg-deb --build tree $name-$version.deb
    done
    dpkg --install $name-1.deb
    cat tree/DEBIAN/control >>Packages
    printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $name-2.deb $(stat -c %s $name-2.deb) $(sha256sum <$name-2.deb | cut -c-64) >>Packages
done
echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list.d/sample.list
"#;

fn check_patching_between_hooks(lab: &Lab) -> Result<()> {
    let (url, before, revision) = (lab.mirror().start_prometheus()?, boots(lab)?, target(lab, "worker")?);
    lab.hosts().iter().try_for_each(|host| host.run(OFFER_UPGRADE).map(drop))?;
    let container = json!({"name": "hook", "image": IMAGE, "command": ["/bin/sh", "-c", "test $DROVER_NODE = host-2"]});
    let pod = json!({"restartPolicy": "Never", "containers": [container]});
    lab.kubectl().apply_all(&[json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "hook"},
        "spec": {"schedule": "@yearly", "suspend": true, "jobTemplate": {"spec": {"template": {"spec": pod}}}},
    })])?;
    let declare = |query: &str| {
        let hooks = json!({"beforeDrain": "default/hook", "afterReturn": "default/hook"});
        let spec =
            json!({"os": {"updates": {"request": "now"}}, "checks": [{"url": url, "query": query}], "hooks": hooks});
        lab.kubectl().apply_all(&[policy("pace", &spec)])
    };
    for (query, words) in [("vector(1) > 0", "it returns series"), ("vector(1) & 2", "parse error")] {
        declare(query)?;
        wait_until_explained(lab, "host-1", words)?;
    }
    let version = "dpkg-query --show --showformat='${Version}' containerd.sample sample";
    assert_eq!(lab.host(1).run(version)?, "11");
    assert!(lab.drover(&["status"])?.contains("ROLLOUT"));
    declare("vector(1) > 2")?;

    wait_until_explained(lab, "host-2", "needs to get cronjobs")?;
    assert!(cordoned(lab)?.is_empty());
    lab.kubectl().run(&["create", "role", "hooks", "--verb=get,create", "--resource=jobs,cronjobs"])?;
    let account = "--serviceaccount=drover-system:drover-controller";
    lab.kubectl().run(&["create", "rolebinding", "hooks", "--role=hooks", account])?;
    lab.kubectl()
        .wait_for_list("jobs", |jobs| jobs.iter().filter(|job| job["status"]["succeeded"] == 1).count() == 2)?;
    wait_until_settled(lab, "worker")?;
    let after = boots(lab)?;
    assert_eq!((after[0] == before[0], after[1] == before[1], target(lab, "worker")?), (true, false, revision));
    assert_eq!([lab.host(1).run(version)?, lab.host(2).run(version)?], ["12", "12"]);
    Ok(())
}
