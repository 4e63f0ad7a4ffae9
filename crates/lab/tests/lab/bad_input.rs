//! Hosts that cannot join: each says why, holds up no other, and joins once it is mended.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use drover_lab::manifests::{ssh_credentials, static_group, static_instance};
use drover_lab::network::CONTROL_ADDRESS;
use drover_lab::{Account, Host, Lab, PASSWORD, PATIENCE, Recording, test_with_hosts, wait_until};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::evidence::{
    INSTANCES_PATH, check_nothing_leaked, controller_writes, tokens_made, wait_for_cause, wait_until_told,
};
use crate::support::{check_clean, set_count, start_drover, text, wait_for_phase, wait_until_serving};

/// In the lab's own network, and above every host's.
const UNUSED_ADDRESS: &str = "10.77.0.200";
/// The reservation, the claim, the reservation's end, the failure, the group's status twice, and room for conflicts.
const MOST_WRITES_PER_TRY: usize = 12;

/// All its faults are there from the start, so each cause can only appear once the one before it has healed.
#[test]
fn a_host_with_many_faults_names_each_in_turn_and_stays_unchanged_until_it_can_join() -> Result<()> {
    test_with_hosts(2, |lab| {
        let (kubectl, good, bad) = (lab.kubectl(), lab.host(1), lab.host(2));
        let wrong_key = good.run("ssh-keygen -q -t ed25519 -N '' -f /root/key; cat /root/key")?;
        bad.run("mkdir /var/lib/containerd")?;
        let untouched = files(&bad)?;
        break_in_every_way(&bad, &good.name())?;

        start_drover(lab)?;
        let (mut credentials, mut instance) = (ssh_credentials(lab, Account::KeyWithoutSudo)?, static_instance(&bad));
        credentials["metadata"]["name"] = "tried".into();
        credentials["spec"]["privateSSHKey"] = wrong_key.as_str().into();
        instance["spec"]["credentialsRef"]["name"] = "tried".into();
        kubectl.apply_all(&[credentials, instance, static_instance(&good), static_group("worker", 2)])?;
        wait_for_cause(lab, "host-2", "AuthenticationFailed", "authorized_keys")?;
        let node = wait_until_serving(lab, &good)?;
        wait_until_told(lab, "NodeGroup", "worker", "TooFewHosts", "wants 2 hosts and has 1")?;
        let (identity, tokens) = (kubectl.get("hosts.drover.dev host-1")?["spec"].take(), tokens_made(lab)?);

        mend_the_login(lab)?;
        mend_all_but_the_name(lab, &bad)?;
        wait_for_cause(lab, "host-2", "NameTaken", "another machine is node host-1")?;
        assert_eq!(tokens_made(lab)?, tokens);
        assert_eq!(kubectl.get("hosts.drover.dev host-1")?["spec"], identity);
        assert_eq!(machine_behind(&kubectl.get("node host-1")?), machine_behind(&node));
        wait_until_unchanged(&bad, &untouched)?;

        bad.run("hostname host-2")?;
        wait_until_serving(lab, &bad)?;
        wait_until("the group's complaint to end", PATIENCE, || Ok(!lab.drover(&["status"])?.contains("TooFewHosts")))?;
        check_nothing_leaked(lab, &[&wrong_key])
    })
}

fn break_in_every_way(host: &Host, taken_name: &str) -> Result<()> {
    host.mount_small_filesystem("/opt", 1)?;
    host.mount_small_filesystem("/var/lib/containerd", 1)?;
    host.run(&format!(
        "echo ID=alpine >/run/os-release; mount --bind /run/os-release /etc/os-release
         ip rule add to {CONTROL_ADDRESS} dport 6443 prohibit
         mkdir /etc/kubernetes; echo 'clusters: [{{cluster: {{}}}}]' >/etc/kubernetes/kubelet.conf
         hostname {taken_name}"
    ))
    .map(drop)
}

fn mend_the_login(lab: &Lab) -> Result<()> {
    let edit = |spec: Value| lab.kubectl().patch("sshcredentials tried", &json!({"spec": spec}));
    edit(json!({"privateSSHKey": lab.ssh_private_key()?}))?;
    wait_for_cause(lab, "host-2", "SudoRefused", "user guest may not use sudo")?;
    edit(json!({"user": Account::KeyWithSudoPassword.user(), "sudoPassword": format!("not-{PASSWORD}")}))?;
    wait_for_cause(lab, "host-2", "SudoPasswordWrong", "SSHCredentials tried")?;
    edit(json!({"sudoPassword": PASSWORD}))
}

fn mend_all_but_the_name(lab: &Lab, host: &Host) -> Result<()> {
    // Lazily, since a retry may be using what is unmounted.
    let faults = [
        ("DiskFull", "/opt", "umount --lazy /opt"),
        ("UnsupportedOS", "alpine", "umount --lazy /etc/os-release"),
        ("DiskFull", "/var/lib/containerd", "umount --lazy /var/lib/containerd"),
        ("ApiUnreachable", ":6443", "ip rule delete dport 6443 prohibit"),
        ("InAnotherCluster", "kubeadm reset", "rm -r /etc/kubernetes"),
    ];
    for (number, (code, words, cure)) in faults.into_iter().enumerate() {
        wait_for_cause(lab, &host.name(), code, words)?;
        host.run(cure)?;
        // Any edit makes the next try due at once. Without one, the back-off would add up to minutes.
        let edit = json!({"spec": {"timeouts": {"join": format!("{}m", 30 + number)}}});
        lab.kubectl().patch("fleetconfig default", &edit)?;
    }
    Ok(())
}

/// Every path that an installation could touch, with each file's size and time.
fn files(host: &Host) -> Result<BTreeSet<String>> {
    let listing = host.run(
        "find /etc /opt /root /usr /var/lib -ignore_readdir_race -path /var/lib/systemd -prune \
              -o -path /var/lib/sudo -prune -o -type d -print -o -printf '%p %s %T@\\n'",
    )?;
    Ok(listing.lines().map(String::from).collect())
}

/// Waits, because a retry keeps a copy of the agent on the host while it runs.
fn wait_until_unchanged(host: &Host, before: &BTreeSet<String>) -> Result<()> {
    let mut changed = Vec::new();
    let waited = wait_until("the host to be as it was", PATIENCE, || {
        changed = files(host)?.symmetric_difference(before).cloned().collect();
        Ok(changed.is_empty())
    });
    waited.with_context(|| format!("changed: {changed:#?}"))
}

fn machine_behind(node: &Value) -> [Option<&Value>; 4] {
    ["/metadata/uid", "/spec/providerID", "/status/addresses", "/status/nodeInfo/machineID"].map(|it| node.pointer(it))
}

#[test]
fn a_duplicate_address_and_a_host_that_is_a_node_already_are_refused_until_corrected() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (kubectl, host) = (lab.kubectl(), lab.host(1));
        host.join_plain()?;
        start_drover(lab)?;
        let mut instance = static_instance(&host);
        instance["spec"]["address"] = UNUSED_ADDRESS.into();
        kubectl.apply_all(&[dead_instance(lab), instance])?;
        wait_for_cause(lab, "host-1", "DuplicateAddress", "StaticInstance dead has the same address")?;

        kubectl.delete("staticinstance dead")?;
        kubectl.apply_all(&[static_instance(&host), static_group("worker", 1)])?;
        wait_for_cause(lab, "host-1", "AlreadyInCluster", "skip-bootstrap-phase")?;
        assert!(!host.has_path("/opt/drover")? && !host.has_path("/var/lib/drover")?);
        assert_eq!(tokens_made(lab)?, 0);

        kubectl.run(&["annotate", "staticinstance", "host-1", "static.node.deckhouse.io/skip-bootstrap-phase="])?;
        wait_until_serving(lab, &host).map(drop)
    })
}

#[test]
fn a_dead_address_is_retried_quietly_and_a_join_with_a_bad_checksum_times_out() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (kubectl, mirror, host) = (lab.kubectl(), lab.mirror(), lab.host(1));
        start_drover(lab)?;
        let recording = lab.record(INSTANCES_PATH)?;
        kubectl.apply_all(&[dead_instance(lab), static_group("worker", 1)])?;
        check_backs_off(lab, &recording)?;
        wait_for_cause(lab, "dead", "Unreachable", UNUSED_ADDRESS)?;

        mirror.corrupt(&mirror.kubelet_path())?;
        set_count(lab, "worker", 2)?;
        kubectl.apply_all(&[static_instance(&host)])?;
        wait_for_cause(lab, "host-1", "ChecksumMismatch", &mirror.kubelet_path())?;
        assert!(!host.has_path("/opt/drover/bin/kubelet")?);

        let limit_joins = |limit| kubectl.patch("fleetconfig default", &json!({"spec": {"timeouts": {"join": limit}}}));
        limit_joins("1s")?;
        wait_for_cause(lab, "host-1", "JoinTimedOut", &mirror.kubelet_path())?;
        assert!(wait_for_phase(lab, "host-1", "Pending")?["status"]["claim"].is_null());
        assert_eq!(kubectl.find("hosts.drover.dev host-1")?, None);
        check_clean(&host)?;

        limit_joins("20m")?;
        wait_for_cause(lab, "host-1", "ChecksumMismatch", &mirror.kubelet_path())?;
        mirror.mend(&mirror.kubelet_path())?;
        wait_until_serving(lab, &host)?;
        assert!(host.has_path("/opt/drover/bin/kubelet")?);
        Ok(())
    })
}

fn dead_instance(lab: &Lab) -> Value {
    let mut instance = static_instance(&lab.host(1));
    instance["metadata"]["name"] = "dead".into();
    instance["spec"]["address"] = UNUSED_ADDRESS.into();
    instance
}

fn check_backs_off(lab: &Lab, recording: &Recording) -> Result<()> {
    let failures = |instance: &Value| instance["status"]["retry"]["failures"].as_u64().unwrap_or_default();
    lab.kubectl().wait_for("staticinstance dead", |instance| failures(instance) >= 1)?;
    let earlier_writes = controller_writes(lab)?.len();
    lab.kubectl().wait_for("staticinstance dead", |instance| failures(instance) >= 3)?;
    let writes = controller_writes(lab)?.split_off(earlier_writes);

    let mut due = Vec::new();
    for version in recording.versions()?.iter().filter(|version| failures(version) > 0) {
        due.push(text(&version["status"]["retry"]["at"]).parse::<Timestamp>()?.as_second());
    }
    due.dedup();
    // Lower bounds on stored times: a slow machine only widens the gaps.
    assert!(due[1] - due[0] >= 10 && due[2] - due[1] >= 20, "tries were due at {due:?}");
    assert!(writes.len() <= MOST_WRITES_PER_TRY * (due.len() - 1), "{writes:#?}");
    Ok(())
}
