//! The ways to reach a host and become root on it, and the node that results.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_lab::manifests::{deployment, static_group, static_instance};
use drover_lab::network::{NODE_NETWORK, SECOND_NETWORK};
use drover_lab::{Account, Host, HostSpec, Lab, PASSWORD, PATIENCE, is_ready, test_with_hosts, wait_until};
use serde_json::{Value, json};

use crate::evidence::{check_nothing_leaked, wait_for_cause};
use crate::support::{start_drover, wait_until_serving};

#[test]
fn every_kind_of_login_leads_to_a_working_node() -> Result<()> {
    test_with_hosts(1, |lab| {
        let two_networks = lab.add_host(2, &HostSpec { second_network: true, ..HostSpec::default() })?;
        let without_cni = lab.add_host(3, &HostSpec { without_cni_config: true, ..HostSpec::default() })?;
        let hidden = lab.add_host(4, &HostSpec { ssh_only_by_jump_host: true, ..HostSpec::default() })?;
        let rsa_key = admit_only_a_new_rsa_key(&[&two_networks, &hidden])?;
        start_drover(lab)?;
        let kubectl = lab.kubectl();
        kubectl.patch("fleetconfig default", &json!({"spec": {"nodeNetworks": [SECOND_NETWORK, NODE_NETWORK]}}))?;
        kubectl.apply_all(&by_dns_name_with_a_known_host_key(&lab.host(1))?)?;
        kubectl.apply_all(&by_ipv6_with_a_fingerprint_and_base64(&two_networks, &rsa_key)?)?;
        kubectl.apply_all(&by_password_on_another_port(&without_cni)?)?;
        kubectl.apply_all(&by_jump_host_with_a_secret(&hidden, &lab.host(1), &rsa_key))?;
        kubectl.apply_all(&[static_group("worker", 4)])?;

        wait_for_cause(lab, "host-3", "WaitingForCNI", "install the cluster's CNI")?;
        assert!(!is_ready(&kubectl.get("node host-3")?));
        without_cni.install_cni_config()?;
        for host in lab.hosts() {
            let node = wait_until_serving(lab, &host)?;
            let address = if host.name() == two_networks.name() { host.second_address() } else { host.address() };
            assert_eq!(node["status"]["addresses"][0], json!({"type": "InternalIP", "address": address}));
        }

        check_logs_and_exec(lab, &two_networks)?;
        check_survives_a_reboot(lab, &two_networks)?;
        check_nothing_leaked(lab, &[&rsa_key])
    })
}

/// Returns the private key, in PEM form. It replaces the lab's key for the account that gives sudo a password.
fn admit_only_a_new_rsa_key(hosts: &[&Host]) -> Result<String> {
    let key = hosts[0].run("ssh-keygen -q -t rsa -b 2048 -m PEM -N '' -f /root/key; cat /root/key")?;
    assert!(key.contains("BEGIN RSA PRIVATE KEY"));
    let (public, user) = (hosts[0].run("cat /root/key.pub")?, Account::KeyWithSudoPassword.user());
    for host in hosts {
        host.run_with_input(&format!("cat >/etc/ssh/lab-keys/{user}"), &public)?;
    }
    Ok(key)
}

/// The lab's usual credentials: a key in OpenSSH form, and sudo without a password.
fn by_dns_name_with_a_known_host_key(host: &Host) -> Result<Vec<Value>> {
    let mut instance = static_instance(host);
    instance["spec"]["address"] = host.dns_name().into();
    instance["spec"]["hostKey"] = host.ssh_host_key()?.into();
    Ok(vec![instance])
}

fn by_ipv6_with_a_fingerprint_and_base64(host: &Host, key: &str) -> Result<Vec<Value>> {
    let login = json!({
        "user": Account::KeyWithSudoPassword.user(),
        "privateSSHKey": BASE64_STANDARD.encode(key),
        "sudoPasswordEncoded": BASE64_STANDARD.encode(PASSWORD),
    });
    let [credentials, mut instance] = with_own_credentials(host, &login);
    instance["spec"]["address"] = json!(host.ipv6_address());
    // A fingerprint does not tell its key's type, and this is not the one that the host shows first.
    let fingerprint = host.run("ssh-keygen -l -f /etc/ssh/ssh_host_ecdsa_key.pub | cut -d ' ' -f 2")?;
    instance["spec"]["hostKey"] = fingerprint.trim().into();
    Ok(vec![credentials, instance])
}

fn by_password_on_another_port(host: &Host) -> Result<[Value; 2]> {
    host.run("echo 'Port 2222' >/etc/ssh/sshd_config.d/port.conf; systemctl daemon-reload; systemctl restart ssh")?;
    let login = json!({"user": Account::Password.user(), "sudoPassword": PASSWORD, "sshPort": 2222});
    Ok(with_own_credentials(host, &login))
}

fn by_jump_host_with_a_secret(host: &Host, jump_host: &Host, key: &str) -> [Value; 3] {
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "drover-system", "name": "login"},
        "stringData": {"ssh-privatekey": key, "password": PASSWORD},
    });
    let login = json!({
        "user": Account::KeyWithSudoPassword.user(),
        "secretRef": {"name": "login"},
        "jumpHost": {"address": jump_host.address(), "credentialsRef": {"name": Account::Key.user()}},
    });
    let [credentials, instance] = with_own_credentials(host, &login);
    [secret, credentials, instance]
}

fn with_own_credentials(host: &Host, login: &Value) -> [Value; 2] {
    let credentials = json!({
        "apiVersion": "deckhouse.io/v1alpha2", "kind": "SSHCredentials", "metadata": {"name": host.name()},
        "spec": login,
    });
    let mut instance = static_instance(host);
    instance["spec"]["credentialsRef"]["name"] = host.name().into();
    [credentials, instance]
}

/// The lab's API server verifies each kubelet's certificate against the node's IP.
fn check_logs_and_exec(lab: &Lab, host: &Host) -> Result<()> {
    let (kubectl, mut web) = (lab.kubectl(), deployment("web", 1));
    web["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": host.name()});
    kubectl.apply_all(&[web])?;
    kubectl.wait_for("deployment web", |web| web["status"]["readyReplicas"] == 1)?;
    wait_until("exec to work", PATIENCE, || Ok(say_in_pod(lab, "hello").is_ok()))?;
    wait_until("the pod's log", PATIENCE, || Ok(kubectl.run(&["logs", "deploy/web"])?.contains("hello\n")))
}

fn check_survives_a_reboot(lab: &Lab, host: &Host) -> Result<()> {
    let (kubectl, name) = (lab.kubectl(), host.name());
    let before = kubectl.get(&format!("node {name}"))?;
    host.reboot()?;
    let boot_id = host.boot_id()?;
    kubectl.wait_for(&format!("hosts.drover.dev {name}"), |host| host["status"]["bootID"] == boot_id)?;
    let is_back = |node: &Value| is_ready(node) && node["status"]["nodeInfo"]["bootID"] == boot_id;
    assert_eq!(kubectl.wait_for(&format!("node {name}"), is_back)?["metadata"]["uid"], before["metadata"]["uid"]);
    wait_until("the pod to run again", PATIENCE, || Ok(say_in_pod(lab, "again").is_ok()))
}

fn say_in_pod(lab: &Lab, word: &str) -> Result<String> {
    lab.kubectl().run(&["exec", "deploy/web", "--", "sh", "-c", &format!("echo {word} >/proc/1/fd/1")])
}
