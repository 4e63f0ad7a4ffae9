//! Each host has one owner and is joined once, whatever is slow, killed or cut.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use drover_lab::manifests::{static_group, static_instance};
use drover_lab::{Host, Lab, PATIENCE, SshTap, test_with_hosts, wait_until};
use serde_json::{Value, json};

use crate::evidence::{AGENT_TOKEN_FILE, INSTANCES_PATH, wait_for_cause};
use crate::support::{start_controller, start_drover, text, wait_for_reason, wait_until_serving};

const LOCK_FILE: &str = "/run/drover.lock";

#[test]
fn groups_that_compete_for_hung_hosts_never_share_one_or_exceed_their_count() -> Result<()> {
    test_with_hosts(3, |lab| {
        let (kubectl, hosts) = (lab.kubectl(), lab.hosts());
        start_drover(lab)?;
        let recording = lab.record(INSTANCES_PATH)?;
        hosts.iter().try_for_each(Host::hang)?;
        let mut manifests = vec![static_group("red", 2), static_group("blue", 2)];
        manifests.extend(hosts.iter().map(static_instance));
        kubectl.apply_all(&manifests)?;
        for host in &hosts {
            wait_for_reason(lab, &format!("staticinstance {}", host.name()), "TimedOut")?;
        }
        hosts.iter().try_for_each(Host::heal)?;

        for host in &hosts {
            let node = wait_until_serving(lab, host)?;
            let claim = kubectl.get(&format!("staticinstance {}", host.name()))?["status"]["claim"].take();
            assert_eq!(node["metadata"]["labels"]["node.deckhouse.io/group"], claim["group"]);
        }
        check_claims(&recording.versions()?, 2);
        assert_eq!(created(lab, "hosts")?, 3);
        Ok(())
    })
}

/// Replays the StaticInstances' history, and checks each moment of it.
fn check_claims(versions: &[Value], count: usize) {
    let mut latest = BTreeMap::<String, &Value>::new();
    for version in versions {
        let (name, status) = (text(&version["metadata"]["name"]), &version["status"]);
        let before = latest.insert(name.clone(), status).unwrap_or(&Value::Null);
        let (old, new) = (&before["claim"], &status["claim"]);
        if old.is_null() {
            let learnt = |status: &Value| ["pinned", "facts", "retry"].map(|field| status[field].clone());
            assert_eq!(learnt(status), learnt(before), "{name} was contacted before it was claimed");
        } else if !new.is_null() {
            assert_eq!([&new["group"], &new["joinID"]], [&old["group"], &old["joinID"]], "{name} was taken over");
        }
        let held = latest.values().filter(|other| !new.is_null() && other["claim"]["group"] == new["group"]).count();
        assert!(held <= count, "NodeGroup {} held {held} hosts", new["group"]);
    }
}

#[test]
fn a_join_is_completed_without_a_wipe_after_killed_controllers_a_cut_connection_and_a_busy_host() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (kubectl, mirror, host) = (lab.kubectl(), lab.mirror(), lab.host(1));
        let replace_controller = || lab.controller().kill().and_then(|()| start_controller(lab));
        let tap = host.tap_ssh()?;
        tap.hold("inspect")?;
        tap.hold("join")?;
        mirror.hold(&mirror.kubelet_path())?;
        start_drover(lab)?;
        let recording = lab.record(INSTANCES_PATH)?;
        kubectl.apply_all(&[static_instance(&host), static_group("worker", 1)])?;

        tap.wait_for("inspect", 1)?;
        let join_id = text(&kubectl.get("staticinstance host-1")?["status"]["claim"]["joinID"]);
        assert_ne!(join_id, "", "the host was contacted before it was claimed");
        replace_controller()?;
        tap.release("inspect")?;

        tap.wait_for("join", 1)?;
        replace_controller()?;
        tap.wait_for("join", 2)?;
        cut_and_lock_out(lab, &host, &tap)?;

        // The agent goes on alone, as far as the kubelet's request for a certificate.
        kubectl.wait_for("staticinstance host-1", |instance| instance["status"]["claim"]["step"] == "Register")?;
        lab.controller().kill()?;
        mirror.mend(&mirror.kubelet_path())?;
        kubectl.wait_for_list("csr", |requests| !requests.is_empty())?;
        start_controller(lab)?;
        wait_until_serving(lab, &host)?;

        let versions = recording.versions()?;
        let claims = versions.iter().map(|version| text(&version["status"]["claim"]["joinID"]));
        assert_eq!(claims.skip_while(String::is_empty).collect::<BTreeSet<_>>(), [join_id].into());
        assert_eq!([created(lab, "hosts")?, created(lab, "nodes")?, created(lab, "operations")?], [1, 1, 0]);
        assert_eq!(tap.requests("clean")?.len(), 0);
        assert_eq!(host.run("find /opt -maxdepth 1 -name '.drover-run.*'")?, "");
        check_a_late_join_is_refused(lab, &host, &tap)
    })
}

/// From before the clean-up arrives, so that no join can land after it.
fn check_a_late_join_is_refused(lab: &Lab, host: &Host, tap: &SshTap) -> Result<()> {
    let mut join = tap.wait_for("join", 1)?;
    join["token"] = host.run(&format!("cat {AGENT_TOKEN_FILE}"))?.into();
    let replay = || host.run_with_input("/opt/drover/bin/drover-agent remote", json!({"join": join}).to_string());
    tap.hold("clean")?;
    lab.drover(&["retire", "host-1", "--yes", "--no-wait"])?;
    tap.wait_for("clean", 1)?;
    let response = replay()?;
    assert!(response.contains("JoinWithdrawn"), "{response}");
    Ok(())
}

/// Holds the host's lock as another run would, cuts off the agent that waits for it, and lets the retry be refused.
fn cut_and_lock_out(lab: &Lab, host: &Host, tap: &SshTap) -> Result<()> {
    host.run(&format!("systemd-run --unit other-run flock {LOCK_FILE} sleep infinity"))?;
    wait_until("the lock to be held", PATIENCE, || {
        Ok(host.run(&format!("flock --nonblock {LOCK_FILE} true")).is_err())
    })?;
    tap.release("join")?;
    let agent_waits = format!("for pid in $(pidof drover-agent); do readlink /proc/$pid/fd/*; done | grep {LOCK_FILE}");
    wait_until("the agent to wait for the lock", PATIENCE, || Ok(host.output(&agent_waits)?.status.success()))?;
    tap.cut()?;
    wait_for_reason(lab, "staticinstance host-1", "ConnectionLost")?;

    wait_for_cause(lab, "host-1", "HostBusy", "let it finish")?;
    assert!(!host.has_path("/var/lib/drover")? && !host.has_path("/opt/drover")?);
    host.run("systemctl stop other-run").map(drop)
}

fn created(lab: &Lab, resource: &str) -> Result<usize> {
    Ok(lab.audited_writes()?.iter().filter(|write| write.resource == resource && write.status_code == 201).count())
}
