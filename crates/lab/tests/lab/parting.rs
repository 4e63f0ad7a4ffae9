//! Upgrading drover's agents, and leaving the nodes that it joined to run without it.

use std::fs;
use std::path::Path;

use anyhow::Result;
use drover_lab::{Host, Lab, PATIENCE, condition, is_ready, test_with_hosts, wait_until};
use serde_json::{Value, json};

use crate::rollouts::{service_starts, target, wait_on, wait_until_settled};
use crate::support::{join_workers, pod_identities, run_web, start_controller, start_drover, text};

const AGENT: &str = "/opt/drover/bin/drover-agent";
const TIMER: &str = "apt-daily-upgrade.timer";
const CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

#[test]
fn agents_replace_themselves_and_after_an_uninstall_their_nodes_live_on() -> Result<()> {
    test_with_hosts(2, |lab| {
        lab.host(1).run(&format!("systemctl unmask {TIMER}; systemctl enable --now {TIMER}"))?;
        start_drover(lab)?;
        join_workers(lab, 2)?;
        run_web(lab, 2)?;
        wait_until_settled(lab, "worker")?;
        let before = undisturbed(lab)?;
        fall_back_from_a_broken_agent(lab)?;
        upgrade_in_waves(lab)?;
        assert_eq!(undisturbed(lab)?, before);
        assert!(lab.kubectl().list("operations")?.is_empty());

        uninstall(lab)?;
        live_on(lab, &lab.host(1))?;
        come_back(lab, &lab.host(2))?;
        leave_by_hand(lab, &lab.host(2))
    })
}

fn undisturbed(lab: &Lab) -> Result<Value> {
    let starts = [service_starts(&lab.host(1))?, service_starts(&lab.host(2))?];
    Ok(json!([pod_identities(lab)?, starts, target(lab, "worker")?]))
}

fn installed_digest(host: &Host) -> Result<String> {
    Ok(host.run(&format!("sha256sum {AGENT}"))?[..64].into())
}

fn store(lab: &Lab, agent: &Path) -> Result<()> {
    lab.drover(&["install", "--skip-controller", "--agent", &agent.to_string_lossy()]).map(drop)
}

fn wait_for_error(lab: &Lab, words: &str) -> Result<()> {
    lab.kubectl().wait_for("nodegroup worker", |group| text(&group["status"]["error"]).contains(words)).map(drop)
}

fn fall_back_from_a_broken_agent(lab: &Lab) -> Result<()> {
    let (kubectl, first) = (lab.kubectl(), installed_digest(&lab.host(1))?);
    store(lab, Path::new("/usr/bin/true"))?;
    wait_for_error(lab, "On node host-1: the new program ended without doing an agent's work")?;

    let mut build: Value =
        serde_json::from_str(&text(&kubectl.get("-n drover-hosts configmap agent")?["data"][architecture()]))?;
    build["sha256"] = "0".repeat(64).into();
    kubectl.patch("-n drover-hosts configmap agent", &json!({"data": {architecture(): build.to_string()}}))?;
    wait_for_error(lab, "On node host-1: the stored agent does not match its SHA-256")?;
    assert!(kubectl.get("host host-2")?["spec"]["upgrade"].is_null());
    assert_eq!(installed_digest(&lab.host(1))?, first);
    assert_eq!(lab.host(1).run("ls -A /opt/drover/bin")?, "drover-agent\nkubelet\n");
    Ok(())
}

fn architecture() -> &'static str {
    if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }
}

/// Bytes after its end make another build of the same program.
fn upgrade_in_waves(lab: &Lab) -> Result<()> {
    let (next, first) = (lab.path("next-agent"), installed_digest(&lab.host(1))?);
    let program = lab.drover_program()?.with_file_name("drover-agent");
    fs::write(&next, [fs::read(program)?, b"next".to_vec()].concat())?;
    let hosts = lab.record("/apis/drover.dev/v1alpha1/hosts")?;
    store(lab, &next)?;
    let is_new = |host: &Value| host["status"]["agent"]["sha256"] != first;
    lab.kubectl().wait_for_list("hosts", |hosts| hosts.iter().all(is_new))?;
    lab.kubectl().wait_for("nodegroup worker", |group| condition(group, "AgentsBehind").is_none())?;
    for host in lab.hosts() {
        let running = host.run("tail -c 4 /proc/$(systemctl show --value --property=MainPID drover-agent)/exe")?;
        assert!(installed_digest(&host)? != first && running == "next");
    }
    let versions = hosts.versions()?;
    let first_done = versions.iter().position(|host| host["metadata"]["name"] == "host-1" && is_new(host));
    let second_told =
        versions.iter().position(|it| it["metadata"]["name"] == "host-2" && it["spec"]["upgrade"].is_object());
    assert!(first_done.is_some() && first_done < second_told, "{first_done:?} {second_told:?}");
    Ok(())
}

fn uninstall(lab: &Lab) -> Result<()> {
    let pods = pod_identities(lab)?;
    lab.controller().kill()?;
    let refused = lab.drover_output(&["uninstall", "--yes", "--api-endpoint=https://10.77.0.1:1"])?;
    let told = String::from_utf8(refused.stderr)?;
    assert!(!refused.status.success() && told.contains("node host-1 keeps its agent"), "{told}");
    lab.hosts()
        .iter()
        .try_for_each(|host| host.run("systemctl is-active drover-agent drover-api-balancer").map(drop))?;

    let left = lab.drover(&["uninstall", "--yes"])?;
    assert!(left.contains("On host-1, host-2: the kubelet reaches the API server at https://10.77.0.1:6443"), "{left}");
    for host in lab.hosts() {
        wait_on(&host, &format!("! systemctl is-active drover-agent drover-api-balancer && test ! -e {AGENT}"))?;
        assert_eq!(host.run("apt-mark showhold; ls /etc/apt/apt.conf.d | grep drover || true")?, "");
    }
    lab.host(1).run(&format!("systemctl is-active {TIMER}"))?;
    assert_eq!(pod_identities(lab)?, pods);
    Ok(())
}

/// Without drover's state, and with a certificate that is near its end.
fn live_on(lab: &Lab, host: &Host) -> Result<()> {
    let year = i32::from(jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).year());
    let old = lab.kubelet_certificate("host-1", year + 2)?;
    host.run_with_input(&format!("rm -r /var/lib/drover; cat >{CERTIFICATE}"), &old)?;
    host.reboot()?;
    let boot = host.boot_id()?;
    wait_until("the kubelet to renew its certificate", PATIENCE, || {
        Ok(host.run(&format!("cat {CERTIFICATE}"))? != old)
    })?;
    lab.kubectl()
        .wait_for("node host-1", |node| is_ready(node) && node["status"]["nodeInfo"]["bootID"] == boot.trim())?;
    let is_new_here = |pod: &Value| {
        is_ready(pod)
            && pod["spec"]["nodeName"] == "host-1"
            && pod["metadata"]["annotations"].to_string().contains("restartedAt")
    };
    lab.kubectl().run(&["cordon", "host-2"])?;
    lab.kubectl().run(&["rollout", "restart", "deployment/web"])?;
    lab.kubectl().wait_for_list("pods", |pods| pods.iter().any(is_new_here))?;
    lab.kubectl().run(&["uncordon", "host-2"]).map(drop)
}

/// The host that has kept its state gets its agent again, and then its balancer.
fn come_back(lab: &Lab, host: &Host) -> Result<()> {
    lab.drover(&["install", "--skip-controller"])?;
    lab.kubectl().delete("--namespace=drover-system leases --all")?;
    start_controller(lab)?;
    wait_on(host, "systemctl is-active drover-agent && ss -Htnp dst 127.0.0.1:6445 | grep kubelet")
}

/// With two API servers, and no address in front of them.
fn leave_by_hand(lab: &Lab, host: &Host) -> Result<()> {
    lab.api_server(2).start()?;
    wait_on(host, "grep 10.77.0.2:6443 /var/lib/drover/upstreams.conf")?;
    lab.controller().kill()?;
    let told = host.run(&format!("{AGENT} hand-back --self-signed-kubelet 2>&1"))?;
    assert!(told.contains("nginx stays"), "{told}");
    assert!(lab.kubectl().get("host host-2")?["status"]["handBack"].is_object());
    host.run("rm -r /var/lib/drover; systemctl restart drover-api-balancer kubelet")?;
    wait_on(host, "ss -Htnp dst 127.0.0.1:6445 | grep kubelet && test -e /var/lib/kubelet/pki/kubelet.crt")?;
    host.run("curl --silent --insecure https://127.0.0.1:6445/version").map(drop)
}
