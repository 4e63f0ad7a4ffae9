//! Steps and checks that several tests share.

use anyhow::{Result, ensure};
use drover_lab::manifests::{deployment, static_group, static_instance};
use drover_lab::{Host, Lab, PATIENCE, is_ready, wait_until};
use serde_json::{Value, json};

/// Installs drover and starts its controller, with a Lease short enough that a killed one is soon replaced.
pub fn start_drover(lab: &Lab) -> Result<()> {
    lab.install_drover()?;
    start_controller(lab)
}

pub fn start_controller(lab: &Lab) -> Result<()> {
    lab.controller().start(&["--lease-seconds", "8"])
}

/// Kills it, and starts one that need not wait for the Lease.
pub fn restart_controller(lab: &Lab) -> Result<()> {
    lab.controller().kill()?;
    lab.kubectl().delete("--namespace=drover-system leases --all")?;
    start_controller(lab)
}

/// Offers every host of the lab to group `worker`, and waits until the first `count` are its Ready nodes.
pub fn join_workers(lab: &Lab, count: u8) -> Result<()> {
    let mut manifests: Vec<Value> = lab.hosts().iter().map(static_instance).collect();
    manifests.push(static_group("worker", count.into()));
    lab.kubectl().apply_all(&manifests)?;
    (1..=count).try_for_each(|number| wait_until_serving(lab, &lab.host(number)).map(drop))
}

/// Waits until the host's StaticInstance is Running and its Node is Ready, and returns the Node.
pub fn wait_until_serving(lab: &Lab, host: &Host) -> Result<Value> {
    wait_for_phase(lab, &host.name(), "Running")?;
    lab.kubectl().wait_for(&format!("node {}", host.hostname()?), is_ready)
}

pub fn wait_for_phase(lab: &Lab, instance: &str, phase: &str) -> Result<Value> {
    lab.kubectl().wait_for(&format!("staticinstance {instance}"), |instance| {
        instance["status"]["currentStatus"]["phase"] == phase
    })
}

/// Waits until a StaticInstance or Operation gives this reason, and returns its message.
pub fn wait_for_reason(lab: &Lab, object: &str, code: &str) -> Result<String> {
    let object = lab.kubectl().wait_for(object, |object| object["status"]["reason"]["code"] == code)?;
    Ok(text(&object["status"]["reason"]["message"]))
}

/// Waits until `drover status` shows `words`.
pub fn wait_for_status_to_show(lab: &Lab, words: &str) -> Result<()> {
    wait_until(&format!("`drover status` to show {words:?}"), PATIENCE, || Ok(lab.drover(&["status"])?.contains(words)))
}

pub fn set_count(lab: &Lab, group: &str, count: u32) -> Result<()> {
    lab.kubectl().patch(&format!("nodegroup {group}"), &json!({"spec": {"staticInstances": {"count": count}}}))
}

pub fn wait_for_metric(lab: &Lab, sample: &str) -> Result<()> {
    wait_until(sample, PATIENCE, || Ok(lab.controller().metrics()?.contains(sample)))
}

/// Runs Deployment `web` until all its pods are ready.
pub fn run_web(lab: &Lab, replicas: u32) -> Result<()> {
    lab.kubectl().apply_all(&[deployment("web", replicas)])?;
    lab.kubectl().wait_for("deployment web", |web| web["status"]["readyReplicas"] == replicas).map(drop)
}

/// Each pod's UID, node and containers: equal before and after means that none was disturbed.
pub fn pod_identities(lab: &Lab) -> Result<Vec<Value>> {
    let identity = |pod: &Value| {
        let container = &pod["status"]["containerStatuses"][0];
        json!([
            pod["metadata"]["uid"],
            pod["metadata"]["deletionTimestamp"],
            pod["spec"]["nodeName"],
            container["containerID"]
        ])
    };
    Ok(lab.kubectl().list("pods")?.iter().map(identity).collect())
}

/// Fails if the host has anything of a node: drover's files, a kubelet, credentials, pods or their mounts.
pub fn check_clean(host: &Host) -> Result<()> {
    let found = host.run(
        "ls -d /opt/drover /etc/drover /var/lib/drover /var/lib/bashible /etc/kubernetes/kubelet.conf \
               /var/lib/kubelet/pki /var/lib/kubelet/pods 2>/dev/null || true
         grep -hE '^(kubelet|drover-agent|containerd-shim)' /proc/[0-9]*/comm 2>/dev/null || true
         grep -E ' /var/lib/kubelet/' /proc/mounts || true",
    )?;
    ensure!(found.is_empty(), "{} is not clean:\n{found}", host.name());
    Ok(())
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
