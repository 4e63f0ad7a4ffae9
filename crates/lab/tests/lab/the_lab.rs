//! The lab itself, without drover: what the other tests take for granted.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use drover_lab::{
    Account, Host, HostSpec, Lab, PASSWORD, PATIENCE, is_ready, manifests, test_with_control_plane, test_with_hosts,
    wait_until,
};

#[test]
fn a_host_joined_by_plain_script_runs_pods_and_survives_a_reboot() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (host, kubectl) = (lab.host(1), lab.kubectl());
        assert!(!host.has_path("/usr/bin/containerd")? && !host.has_path("/var/lib/kubelet")?);
        host.join_plain()?;
        kubectl.apply_all(&[manifests::deployment("web", 1)])?;
        kubectl.wait_for("deployment web", |web| web["status"]["readyReplicas"] == 1)?;
        kubectl.run(&["exec", "deploy/web", "--", "sh", "-c", "echo hello >/proc/1/fd/1"])?;
        wait_until("the pod's log", PATIENCE, || Ok(kubectl.run(&["logs", "deploy/web"])? == "hello\n"))?;

        host.reboot()?;
        let boot_id = host.boot_id()?;
        kubectl.wait_for("node host-1", |node| is_ready(node) && node["status"]["nodeInfo"]["bootID"] == boot_id)?;

        let by_kubelet = |write: &drover_lab::AuditedWrite| write.user == "system:node:host-1";
        assert!(lab.audited_writes()?.iter().any(|write| by_kubelet(write) && write.resource == "nodes/status"));
        Ok(())
    })
}

#[test]
fn hosts_are_distinct_and_can_be_broken_mended_and_reinstalled() -> Result<()> {
    test_with_hosts(2, |lab| {
        let host = lab.host(1);
        let identity = |host: &Host| -> Result<HashSet<String>> {
            Ok([host.boot_id()?, host.ssh_host_key()?, host.run("cat /etc/machine-id")?].into())
        };
        let first = identity(&host)?;
        assert!(first.is_disjoint(&identity(&lab.host(2))?));
        let answers = || ssh(lab, Account::Key, &host.dns_name(), "true").is_ok();
        host.run("touch /root/kept")?;

        for fault in [Host::hang, Host::partition] {
            fault(&host)?;
            assert!(!answers());
            host.heal()?;
            wait_until("the healed host", PATIENCE, || Ok(answers()))?;
        }
        host.hang()?;
        host.power_off()?;
        assert!(!answers());
        host.power_on()?;
        wait_until("the restarted host", PATIENCE, || Ok(answers()))?;
        assert!(host.has_path("/root/kept")?);

        host.reinstall()?;
        assert!(!host.has_path("/root/kept")? && first.is_disjoint(&identity(&host)?));
        Ok(())
    })
}

#[test]
fn a_host_s_accounts_networks_kernel_settings_and_mirror_are_as_specified() -> Result<()> {
    test_with_hosts(1, |lab| {
        check_kernel_settings(lab)?;
        check_accounts_and_networks(lab)?;
        check_the_mirror(lab)
    })
}

fn check_accounts_and_networks(lab: &Lab) -> Result<()> {
    let plain = lab.host(1);
    let (address, with_password) = (plain.ipv6_address().to_string(), format!("echo {PASSWORD} | sudo -S id -u"));
    assert_eq!(ssh(lab, Account::Key, &address, "sudo -n id -u")?, "0\n");
    assert!(ssh(lab, Account::KeyWithSudoPassword, &address, "sudo -n true").is_err());
    assert_eq!(ssh(lab, Account::KeyWithSudoPassword, &address, &with_password)?, "0\n");
    ssh(lab, Account::KeyWithoutSudo, &address, "! sudo -n true")?;
    assert!(ssh(lab, Account::Password, &address, "true").is_err());
    plain.run_with_input("install /dev/stdin /root/askpass", format!("#!/bin/sh\necho {PASSWORD}\n"))?;
    plain.run("SSH_ASKPASS=/root/askpass SSH_ASKPASS_REQUIRE=force ssh -o StrictHostKeyChecking=no typist@::1 true")?;

    let spec = HostSpec {
        hostname: Some("far-away".into()),
        second_network: true,
        without_cni_config: true,
        ssh_only_by_jump_host: true,
        mirror_only_by_proxy: true,
    };
    let remote = lab.add_host(2, &spec)?;
    assert_eq!(remote.run("hostname")?, "far-away\n");
    assert!(remote.run("ip address show eth1")?.contains(&remote.second_address().to_string()));
    assert!(!remote.has_path("/etc/cni")?);
    remote.install_cni_config()?;
    assert!(remote.has_path("/etc/cni/net.d/10-lab.conflist")?);
    assert!(ssh(lab, Account::Key, &remote.dns_name(), "true").is_err());
    assert_eq!(plain.run(&format!("head -c 4 </dev/tcp/{}/22", remote.dns_name()))?, "SSH-");

    let (proxy, url) = (lab.mirror().start_proxy()?, format!("{}/v1.34.3/", lab.mirror().release_url()));
    assert!(remote.run(&format!("curl {url}")).is_err());
    remote.run(&format!("http_proxy={proxy} apt-get update --error-on=any"))?;
    wait_until("the proxy's log", PATIENCE, || Ok(lab.mirror().proxy_log()?.contains("/apt/")))
}

fn check_the_mirror(lab: &Lab) -> Result<()> {
    let (host, mirror) = (lab.host(1), lab.mirror());
    let path = format!("{}.sha256", mirror.kubelet_path());
    let url = mirror.https_release_url().replace("/release", &path);
    host.run_with_input("cat >/root/ca.crt", mirror.authority()?)?;
    let fetch_within = |seconds: u8, url: &str| {
        host.run(&format!("curl --silent --fail --max-time {seconds} --cacert /root/ca.crt {url}"))
    };
    let fetch = |url: &str| fetch_within(60, url);
    let genuine = fetch(&url)?;

    mirror.corrupt(&path)?;
    assert_ne!(fetch(&url)?, genuine);
    mirror.hold(&path)?;
    assert!(fetch_within(3, &url).is_err());
    mirror.mend(&path)?;
    assert_eq!(fetch(&url)?, genuine);
    assert!(fetch(&format!("{}/v2/busybox/manifests/1", mirror.registry_url())).is_err());
    Ok(())
}

/// Inspects the guards rather than testing them by force, which would harm the machine if one were missing.
fn check_kernel_settings(lab: &Lab) -> Result<()> {
    let host = lab.host(1);
    host.run("test ! -w /proc/sys/vm/swappiness; test ! -w /proc/sysrq-trigger; test ! -w /sys/kernel")?;
    assert_eq!(host.run("find /dev -type b")?, "");
    assert!(host.run("cat /proc/1/status")?.contains("Seccomp:\t2"));
    let privileges = host.run("setpriv --dump")?;
    assert!(privileges.contains("sys_admin"));
    assert!(["sys_module", "sys_time", "sys_rawio"].iter().all(|withheld| !privileges.contains(withheld)));
    assert_eq!(host.run("stat --file-system --format %T /proc/sys/kernel/panic")?, "tmpfs\n");

    host.mount_small_filesystem("/srv", 1)?;
    assert!(!host.output("head -c 2M /dev/zero >/srv/filler")?.status.success());

    let forwarding = "/proc/sys/net/ipv4/ip_forward";
    let own_namespace = fs::read_link("/proc/self/ns/net")?;
    assert_ne!(host.run("readlink /proc/self/ns/net")?.trim(), own_namespace.to_string_lossy());
    host.run(&format!("echo 1 >{forwarding}"))?;
    assert_eq!(stdout(lab.command("ip").args(["route", "show", "default"]))?, "");
    Ok(())
}

#[test]
fn simulated_nodes_start_and_end_pods() -> Result<()> {
    test_with_control_plane(|lab| {
        let kubectl = lab.kubectl();
        lab.simulate_nodes("worker", 3)?;
        kubectl.apply_all(&[manifests::deployment("web", 6)])?;
        kubectl.wait_for("deployment web", |web| web["status"]["readyReplicas"] == 6)?;
        assert_eq!(kubectl.list("nodes -l node.deckhouse.io/group=worker")?.len(), 3);
        kubectl.wait_for("-n kube-node-lease lease sim-1", |lease| lease["spec"]["renewTime"].is_string())?;
        kubectl.delete("deployment web")?;
        kubectl.wait_for_list("pods", <[_]>::is_empty).map(drop)
    })
}

fn ssh(lab: &Lab, account: Account, address: &str, command: &str) -> Result<String> {
    let options = ["BatchMode=yes", "ConnectTimeout=10", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"];
    let mut ssh = lab.command("ssh");
    ssh.args(["-F", "none", "-l", account.user(), "-i"]).arg(lab.path("ssh-key")).env_remove("SSH_AUTH_SOCK");
    stdout(ssh.args(options.map(|option| format!("-o{option}"))).args([address, command]))
}

fn stdout(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
