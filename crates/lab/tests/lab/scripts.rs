//! NodeGroupConfigurations, and the rollouts that they start and halt.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_lab::manifests::{policy, script};
use drover_lab::{Lab, PATIENCE, test_with_hosts, wait_until};
use serde_json::{Value, json};

use crate::evidence::wait_until_told;
use crate::rollouts::{force_run, last_run, roll_out, target, wait_on, wait_until_settled};
use crate::support::{check_clean, join_workers, start_drover, text, wait_for_status_to_show};

/// Each of these says that it ran in /root/ran.
fn noting(name: &str, weight: i32, rest: &str) -> Value {
    script(name, weight, &format!("echo {name} >>/root/ran\n{rest}"))
}

fn set_main(lab: &Lab, content: &str) -> Result<()> {
    lab.kubectl().apply_all(&[noting("main.sh", 100, content)])
}

fn runs(lab: &Lab, number: u8) -> Result<usize> {
    Ok(lab.host(number).run("cat /root/ran")?.matches("main.sh").count())
}

#[test]
fn scripts_run_in_order_one_node_at_a_time_and_a_bad_one_stops_at_the_first() -> Result<()> {
    test_with_hosts(2, |lab| {
        start_drover(lab)?;
        join_with_scripts(lab)?;
        check_familiar_places(lab)?;
        check_refused_templates(lab)?;
        check_failures(lab)?;
        check_disruptions(lab)?;
        check_power_loss(lab)?;
        check_reruns(lab)?;
        lab.kubectl().run(&["label", "staticinstance", "host-1", "node.deckhouse.io/allow-bootstrap=false"])?;
        lab.drover(&["retire", "host-1", "--yes"])?;
        check_clean(&lab.host(1))?;
        lab.kubectl().wait_until_gone("-n drover-hosts secret logs-host-1")
    })
}

fn join_with_scripts(lab: &Lab) -> Result<()> {
    let (mut other_system, mut other_group) = (noting("centos.sh", 50, ""), noting("other.sh", 50, ""));
    (other_system["spec"]["bundles"], other_group["spec"]["nodeGroups"]) = (json!(["centos"]), json!(["other"]));
    let reboots_once =
        "[[ $D8_NODE_HOSTNAME == host-1 || -e /root/rebooted ]] || { touch /root/rebooted; bb-flag-set reboot; }";
    lab.kubectl().apply_all(&[
        noting(
            "main.sh",
            100,
            "systemctl is-active kubelet; echo '{{ .nodeGroup.name }} {{ .kubernetesVersion }} {{ .cri }}'",
        ),
        noting("early.sh", 30, "[[ $FIRST_BASHIBLE_RUN == no || -e /root/rebooted ]] || ! command -v containerd"),
        noting("reboot.sh", 90, reboots_once),
        other_system,
        other_group,
    ])?;
    let boots = [lab.host(1).boot_id()?, lab.host(2).boot_id()?];
    join_workers(lab, 1)?;
    crate::support::set_count(lab, "worker", 2)?;
    lab.kubectl().wait_for("nodegroup worker", |group| group["status"]["desired"] == 2)?;
    wait_until_settled(lab, "worker")?;
    assert_eq!(lab.host(1).run("cat /root/ran")?, "early.sh\nreboot.sh\nmain.sh\n");
    assert!(lab.host(1).boot_id()? == boots[0] && lab.host(2).boot_id()? != boots[1]);
    wait_until_told(lab, "NodeGroupConfiguration", "other.sh", "NoGroupMatches", "spec.nodeGroups")
}

fn check_familiar_places(lab: &Lab) -> Result<()> {
    let (host, revision) = (lab.host(1), target(lab, "worker")?);
    assert_eq!(host.run("ls /var/lib/bashible/bundle_steps")?, "030_early.sh\n090_reboot.sh\n100_main.sh\n");
    assert_eq!(host.run("cat /var/lib/bashible/configuration_checksum")?.trim(), revision);
    let checksums = lab.kubectl().get("-n d8-cloud-instance-manager secret configuration-checksums")?;
    assert_eq!(checksums["data"], json!({"worker": BASE64_STANDARD.encode(&revision)}));
    assert_eq!(
        lab.kubectl().get("node host-1")?["metadata"]["annotations"]["node.deckhouse.io/configuration-checksum"],
        revision
    );
    assert!(host.run("journalctl -u bashible.service")?.contains("worker 1.34 Containerd"));
    assert!(
        lab.drover(&["logs", "host-1"])?.contains("bundle_steps/100_main.sh\n  | active\n  | worker 1.34 Containerd")
    );
    force_run(lab, &host)?;
    assert_eq!(runs(lab, 1)?, 2);

    let helpers =
        format!("[[ $D8_NODE_HOSTNAME == host-1 ]] || exit 0\n{}", include_str!("../../scripts/test-helpers.sh"));
    let rolled = roll_out(lab, || set_main(lab, &helpers));
    assert!(lab.drover(&["logs", "host-1"])?.contains("| all helpers work"), "{}", lab.drover(&["logs", "host-1"])?);
    rolled?;
    // A daemon that keeps the output open must neither hold the run up nor die of its end.
    let daemon = "(while echo tick; do date +%s%N >/root/tick; sleep 0.2; done) & echo $! >/root/daemon";
    let timed = format!("date +%s%N >/root/span; {daemon}\nsleep 0.5; date +%s%N >>/root/span");
    roll_out(lab, || set_main(lab, &timed))?;
    let spans = [1, 2].map(|number| lab.host(number).run("cat /root/span")).into_iter().collect::<Result<String>>()?;
    assert!(spans.lines().is_sorted(), "the nodes were not updated one after the other: {spans}");
    host.run("kill $(</root/daemon)")?;
    lab.host(2).run("kill $(</root/daemon) || true")?;
    roll_out(lab, || set_main(lab, ""))
}

fn check_refused_templates(lab: &Lab) -> Result<()> {
    let (good, before) = (target(lab, "worker")?, runs(lab, 1)?);
    set_main(lab, "\n{{ .cri | uper }}")?;
    let words = "line 3 of its content: function \"uper\" is not defined";
    wait_until_told(lab, "NodeGroupConfiguration", "main.sh", "TemplateError", words)?;
    wait_until_told(lab, "NodeGroup", "worker", "TemplateError", words)?;
    assert_eq!(target(lab, "worker")?, good);
    set_main(lab, "{{ repeat 950000 \"#\" }}")?;
    wait_until_told(lab, "NodeGroupConfiguration", "main.sh", "BundleTooLarge", "the limit is 921600")?;
    assert_eq!(target(lab, "worker")?, good);
    set_main(lab, "")?;
    wait_until_settled(lab, "worker")?;
    assert_eq!(runs(lab, 1)?, before);
    Ok(())
}

fn check_failures(lab: &Lab) -> Result<()> {
    let untouched = runs(lab, 2)?;
    set_main(lab, "seq 99999; echo output-that-may-be-secret >&2; [[ -e /root/mended ]] || exit 7")?;
    let words = "script 100_main.sh failed with exit code 7";
    wait_until_told(lab, "Host", "host-1", "ScriptFailed", words)?;
    wait_until_told(lab, "NodeGroup", "worker", "Halted", words)?;
    let log = lab.drover(&["logs", "host-1"])?;
    assert!(log.contains("bytes are left out]") && log.contains("| 99999\n  | output-that") && log.len() < 200_000);
    let public =
        lab.kubectl().run(&["get", "drover,events", "--output=jsonpath={.items[*].status} {.items[*].message}"])?;
    assert!(
        public.contains(words) && !public.contains("output-that") && !lab.controller().log().contains("output-that")
    );
    assert_eq!(runs(lab, 2)?, untouched);

    // The second node is reached only once a retry has passed the first.
    lab.host(1).run("touch /root/mended")?;
    lab.drover(&["retry", "--group", "worker"])?;
    wait_until_told(lab, "Host", "host-2", "ScriptFailed", words)?;

    // The limit also holds for the scripts that must finish, on a busy machine.
    lab.kubectl().apply_all(&[policy("limits", &json!({"scripts": {"timeout": "10s"}}))])?;
    set_main(lab, "sleep 999 & echo $! >/root/child; echo begun; wait")?;
    wait_until_told(lab, "Host", "host-2", "ScriptTimedOut", "100_main.sh was killed after 10 s")?;
    wait_on(&lab.host(2), "! test -e /proc/$(</root/child)")?;
    assert!(lab.drover(&["logs", "host-2"])?.contains("| begun"));
    set_main(lab, "echo '# mine' >>/etc/drover/kubelet.yaml")?;
    wait_until_told(lab, "Host", "host-2", "ManagedFileEdited", "100_main.sh changed /etc/drover/kubelet.yaml")?;
    set_main(lab, "systemctl stop kubelet")?;
    wait_until_told(lab, "Host", "host-2", "NodeBroken", "kubelet.service is stopped")?;
    roll_out(lab, || set_main(lab, ""))?;
    roll_out(lab, || lab.kubectl().apply_all(&[policy("limits", &json!({}))]))
}

fn check_disruptions(lab: &Lab) -> Result<()> {
    let (boot, untouched) = (lab.host(1).boot_id()?, runs(lab, 2)?);
    crate::rollouts::require_approval(lab, "worker")?;
    for (content, words) in [
        ("echo $(bb-deckhouse-get-disruptive-update-approval); touch /root/disturbed", "asks for approval"),
        ("bb-flag-set reboot", "100_main.sh asks for a reboot"),
    ] {
        set_main(lab, content)?;
        wait_until_told(lab, "NodeGroup", "worker", "DisruptionRequired", words)?;
        lab.kubectl().wait_for("gate default", |gate| gate["spec"]["slots"].is_null())?;
    }
    assert_eq!(
        (lab.host(1).has_path("/root/disturbed")?, lab.host(1).boot_id()?, runs(lab, 2)?),
        (false, boot, untouched)
    );
    Ok(())
}

/// It also gives host-1 the reboot that it asked for.
fn check_power_loss(lab: &Lab) -> Result<()> {
    let (host, untouched) = (lab.host(1), runs(lab, 2)?);
    let waits_once = "[[ -e /root/cut ]] || { echo waiting for the plug; sleep 999; }";
    lab.host(2).run("touch /root/cut")?;
    roll_out(lab, || {
        set_main(lab, waits_once)?;
        wait_until("the running script's output", PATIENCE, || {
            Ok(lab.drover(&["logs", "host-1"])?.contains("| waiting for"))
        })?;
        host.run("touch /root/cut")?;
        host.power_off()?;
        assert_eq!(runs(lab, 2)?, untouched);
        host.power_on()
    })?;
    assert!(host.run("/opt/drover/bin/drover-agent plan")?.starts_with("nothing to change"));
    Ok(())
}

fn check_reruns(lab: &Lab) -> Result<()> {
    roll_out(lab, || set_main(lab, "! test -e /root/gone-bad"))?;
    let (revision, before) = (target(lab, "worker")?, [runs(lab, 1)?, runs(lab, 2)?]);
    lab.hosts().iter().try_for_each(|host| host.run("touch /root/gone-bad").map(drop))?;
    lab.kubectl().apply_all(&[policy("limits", &json!({"scripts": {"rerunEvery": "10s"}}))])?;
    wait_for_status_to_show(lab, "On node host-1: script 100_main.sh failed")?;
    let status = &lab.kubectl().get("nodegroup worker")?["status"];
    assert_eq!((runs(lab, 2)?, text(&status["targetRevision"]), &status["upToDate"]), (before[1], revision, &json!(2)));

    lab.hosts().iter().rev().try_for_each(|host| host.run("rm /root/gone-bad").map(drop))?;
    wait_until("the second node to follow", PATIENCE, || Ok(last_run(lab, &lab.host(2))?["cause"] == "Rerun"))?;
    assert!(runs(lab, 1)? >= before[0] + 2);
    Ok(())
}
