//! NodeUsers, on the two joined hosts of another test's lab.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::Result;
use drover_lab::manifests::script;
use drover_lab::{Host, Lab, PATIENCE, wait_until};
use serde_json::{Value, json};

use crate::evidence::wait_until_told;
use crate::rollouts::{roll_out, target, wait_on, wait_until_settled};
use crate::support::wait_for_status_to_show;

/// Of the password "open sesame".
const HASH: &str = "$6$labsalt$dU4fNAxtR01LTiNngG/Fpq8pZGPnPaHeQSihuF4w89pv1hJ2reoIbzYF6kCPzsqaa6gy2fvOJ9AaNEggmKYO21";
const SUDO: &str = "echo 'open sesame' | sudo --stdin --reset-timestamp";
const ODD_COMMENT: &str = "it's \"ann\" $(touch /tmp/injected) `id`";

pub fn user(name: &str, uid: u32, spec: Value) -> Value {
    let mut user =
        json!({"apiVersion": "deckhouse.io/v1", "kind": "NodeUser", "metadata": {"name": name}, "spec": spec});
    user["spec"]["uid"] = uid.into();
    user
}

pub fn new_key(lab: &Lab, name: &str) -> Result<String> {
    Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-C", ODD_COMMENT, "-f"])
        .arg(lab.path(name))
        .status()?;
    Ok(fs::read_to_string(lab.path(format!("{name}.pub")))?)
}

fn ssh(lab: &Lab, host: &Host, key: &str, line: &str) -> Command {
    let mut ssh = lab.command("ssh");
    ssh.args([
        "-F",
        "none",
        "-oBatchMode=yes",
        "-oIdentitiesOnly=yes",
        "-oStrictHostKeyChecking=no",
        "-oUserKnownHostsFile=/dev/null",
    ]);
    ssh.arg("-i").arg(lab.path(key)).arg(format!("ann@{}", host.address())).arg(line).stdin(Stdio::null());
    ssh
}

/// What the command printed, or `None` if it or the login failed.
pub fn as_ann(lab: &Lab, host: &Host, key: &str, line: &str) -> Result<Option<String>> {
    let output = ssh(lab, host, key, line).output()?;
    Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned()))
}

pub fn check_all(lab: &Lab) -> Result<()> {
    let (host, other) = (lab.host(1), lab.host(2));
    let (first, second) = (new_key(lab, "first-key")?, new_key(lab, "second-key")?);
    let ann = |keys: &[&String], is_sudoer: bool| {
        user(
            "ann",
            1100,
            json!({"sshPublicKeys": keys, "passwordHash": HASH, "isSudoer": is_sudoer, "extraGroups": ["adm"]}),
        )
    };
    let theirs = "grep -hE '^(guest|ops):' /etc/passwd /etc/shadow; ls -A ~guest";
    let before = host.run(theirs)?;
    let everyone = [
        ann(&[&first, &second], true),
        user("guest", 1101, json!({"sshPublicKeys": [first], "isSudoer": true})),
        user("twin", 1001, json!({"sshPublicKeys": [first]})),
        user("elsewhere", 1102, json!({"sshPublicKeys": [first], "nodeGroups": ["other"]})),
    ];
    lab.kubectl().apply_all(&everyone)?;
    wait_until_told(lab, "NodeUser", "guest", "AccountFailed", "already has the account guest with uid 1003")?;
    lab.kubectl().wait_for("nodeuser twin", |user| {
        user["status"]["errors"]["host-2"].to_string().contains("guarded with uid 1001")
    })?;
    wait_until_settled(lab, "worker")?;
    assert_eq!(host.run(theirs)?, before);
    host.run("test ! -e /tmp/injected; ! grep -E '^(elsewhere|twin):' /etc/passwd")?;
    let shown = as_ann(lab, &host, "first-key", &format!("id -u; groups; touch kept; {SUDO} id -un"))?;
    assert_eq!(shown.as_deref(), Some("1100\nusers adm nodeadmin\nroot\n"));
    assert_eq!(as_ann(lab, &host, "first-key", "sudo --non-interactive true")?, None);
    let with_both_keys = target(lab, "worker")?;

    // One key and sudo go, while a script hangs on the host and holds the group's one slot.
    lab.kubectl().apply_all(&[script(
        "hang.sh",
        100,
        "touch /root/hanging; until [[ -e /root/go ]]; do sleep 0.2; done; exit 1",
    )])?;
    wait_on(&host, "test -e /root/hanging")?;
    let mut login = ssh(lab, &host, "first-key", &format!("{SUDO} sleep 987")).stderr(Stdio::null()).spawn()?;
    wait_on(&host, "pgrep -xf 'sleep 987'")?;
    host.run("cd ~ann/.ssh; cp -p authorized_keys authorized_keys2")?;
    lab.kubectl().apply_all(&[ann(&[&second], false)])?;
    wait_until("the login to end", PATIENCE, || Ok(login.try_wait()?.is_some()))?;
    wait_on(&host, "! pgrep -xf 'sleep 987'")?;
    assert_eq!(as_ann(lab, &host, "first-key", "true")?, None);
    assert_eq!(as_ann(lab, &host, "second-key", &format!("{SUDO} true || groups"))?.as_deref(), Some("users adm\n"));

    // The whole user goes, while the rollout is halted and one host's agent is away.
    host.run("touch /root/go")?;
    lab.kubectl().wait_for("nodegroup worker", |group| {
        group["status"]["halt"]["revision"] == group["status"]["targetRevision"]
    })?;
    other.run("systemctl stop drover-agent")?;
    lab.kubectl().delete("nodeuser ann")?;
    wait_on(&host, "! id ann && [[ $(stat --format=%U /home/deckhouse/ann) == root ]]")?;
    assert_eq!(as_ann(lab, &host, "second-key", "true")?, None);
    wait_until_told(lab, "NodeGroup", "worker", "AccessUnconfirmed", "not confirmed by host-2, so")?;
    wait_for_status_to_show(lab, "Host host-2: AccessUnconfirmed")?;

    // That host runs the revision that has the user, as after a rollback.
    other.run("rm /var/lib/bashible/configuration_checksum; systemctl start drover-agent")?;
    wait_on(&other, &format!("grep {with_both_keys} /var/lib/bashible/configuration_checksum"))?;
    other.run("! id ann")?;
    assert_eq!(as_ann(lab, &other, "second-key", "true")?, None);

    roll_out(lab, || lab.kubectl().apply_all(&[script("hang.sh", 100, ""), ann(&[&second], true)]))?;
    wait_on(&other, "id ann")?;
    assert_eq!(as_ann(lab, &host, "second-key", "ls")?.as_deref(), Some("kept\n"));
    Ok(())
}
