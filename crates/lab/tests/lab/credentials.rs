//! The life of a host's credentials: delivered late, revoked, rotated, expired.

use anyhow::Result;
use drover_lab::manifests::{deployment, static_group, static_instance};
use drover_lab::{Caller, Host, Lab, PATIENCE, is_ready, test_with_hosts, wait_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::evidence::{AGENT_TOKEN_FILE, KUBELET_CERTIFICATE_FILE, check_nothing_leaked, tokens_made, wait_for_cause};
use crate::support::{join_workers, start_drover, text, wait_until_serving};

const OWN_HOST: &str = "/apis/drover.dev/v1alpha1/hosts/host-1";
const OWN_NODE: &str = "/api/v1/nodes/host-1";
const ACCOUNT: &str = "-n drover-hosts serviceaccount agent-host-1";
const UNAUTHORIZED: u16 = 401;

#[test]
fn a_token_is_made_when_the_host_answers_ends_with_the_join_and_goes_only_to_the_pinned_host() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (kubectl, host) = (lab.kubectl(), lab.host(1));
        let tap = host.tap_ssh()?;
        tap.hold("join")?;
        host.power_off()?;
        start_drover(lab)?;
        kubectl.apply_all(&[static_instance(&host), static_group("worker", 1)])?;
        wait_for_cause(lab, "host-1", "Unreachable", "that the host is up")?;
        assert_eq!(tokens_made(lab)?, 0);

        host.power_on()?;
        let delivered = lab.caller_with_token(&text(&tap.wait_for("join", 1)?["token"]));
        delivered.get(OWN_HOST)?.allowed()?;
        tap.release("join")?;
        wait_until_serving(lab, &host)?;
        wait_until_refused(&delivered)?;

        let first = agent(lab, &host)?;
        first.get(OWN_HOST)?.allowed()?;
        kubectl.delete(ACCOUNT)?;
        wait_until_refused(&first)?;
        wait_for_working_token(lab, &host)?;

        check_a_changed_host_key_stops_renewal(lab, &host)?;
        check_nothing_leaked(lab, &[])
    })
}

fn check_a_changed_host_key_stops_renewal(lab: &Lab, host: &Host) -> Result<()> {
    let kubectl = lab.kubectl();
    let logins = || host.run("journalctl --unit ssh | grep --count Accepted");
    host.run("rm /etc/ssh/ssh_host_*; ssh-keygen -q -t ed25519 -N '' -C '' -f /etc/ssh/ssh_host_ed25519_key")?;
    host.run("systemctl restart ssh")?;
    let before = (logins()?, tokens_made(lab)?);

    kubectl.delete(ACCOUNT)?;
    wait_for_cause(lab, "host-1", "HostKeyChanged", "set spec.hostKey")?;
    let retry = kubectl.get("staticinstance host-1")?["status"]["retry"].take();
    assert!(retry.is_object() && retry["at"].is_null(), "no further try may be due: {retry}");
    assert_eq!((logins()?, tokens_made(lab)?), before);

    kubectl.patch("staticinstance host-1", &json!({"spec": {"hostKey": host.ssh_host_key()?}}))?;
    wait_for_working_token(lab, host)
}

#[test]
fn a_host_that_was_off_until_its_credentials_expired_comes_back_as_the_same_node_with_its_data() -> Result<()> {
    test_with_hosts(1, |lab| {
        let (kubectl, host) = (lab.kubectl(), lab.host(1));
        let in_pod = |script: &str| kubectl.run(&["exec", "deploy/web", "--", "sh", "-c", script]);
        start_drover(lab)?;
        join_workers(lab, 1)?;
        kubectl.apply_all(&[deployment_with_a_volume()])?;
        wait_until("the pod to store data", PATIENCE, || Ok(in_pod("echo precious >/data/file").is_ok()))?;
        let before = kubectl.get("node host-1")?;

        let expiry = Timestamp::from_second(Timestamp::now().as_second() - 3600)?;
        expire_credentials(lab, &host, expiry)?;
        host.power_off()?;
        let status = json!({"status": {"credentials": {"expiresAt": expiry.to_string()}}});
        kubectl.patch("--subresource=status hosts.drover.dev host-1", &status)?;
        wait_for_cause(lab, "host-1", "CredentialsExpired", &expiry.to_string())?;

        host.power_on()?;
        wait_for_working_token(lab, &host)?;
        let boot_id = host.boot_id()?;
        let is_back = |node: &Value| is_ready(node) && node["status"]["nodeInfo"]["bootID"] == boot_id;
        assert_eq!(kubectl.wait_for("node host-1", is_back)?["metadata"]["uid"], before["metadata"]["uid"]);
        wait_until("the pod to run again", PATIENCE, || Ok(in_pod("true").is_ok()))?;
        assert_eq!(in_pod("cat /data/file")?, "precious\n");
        Ok(())
    })
}

fn deployment_with_a_volume() -> Value {
    let mut web = deployment("web", 1);
    let pod = &mut web["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    web
}

/// Each has a twin that differs only in its dates and is accepted, so its age is all that is wrong with it.
fn expire_credentials(lab: &Lab, host: &Host, expiry: Timestamp) -> Result<()> {
    host.run("systemctl stop drover-agent kubelet")?;
    let token = host.run(&format!("cat {AGENT_TOKEN_FILE}"))?;
    let valid = lab.redate_token(&token, expiry + SignedDuration::from_hours(24))?;
    lab.caller_with_token(&valid).get(OWN_HOST)?.allowed()?;
    let expired = lab.redate_token(&token, expiry)?;
    assert_eq!(lab.caller_with_token(&expired).get(OWN_HOST)?.code, UNAUTHORIZED);
    host.run_with_input(&format!("cat >{AGENT_TOKEN_FILE}"), expired)?;

    let valid = lab.kubelet_certificate(&host.name(), 3000)?;
    lab.caller_with_certificate("valid", &valid)?.get(OWN_NODE)?.allowed()?;
    let expired = lab.kubelet_certificate(&host.name(), 2021)?;
    assert_eq!(lab.caller_with_certificate("expired", &expired)?.get(OWN_NODE)?.code, UNAUTHORIZED);
    host.run_with_input(&format!("cat >{KUBELET_CERTIFICATE_FILE}"), expired).map(drop)
}

fn agent(lab: &Lab, host: &Host) -> Result<Caller> {
    Ok(lab.caller_with_token(&host.run(&format!("cat {AGENT_TOKEN_FILE}"))?))
}

/// The API server remembers a good token for some seconds.
fn wait_until_refused(caller: &Caller) -> Result<()> {
    wait_until("the token to be refused", PATIENCE, || Ok(caller.get(OWN_HOST)?.code == UNAUTHORIZED))
}

fn wait_for_working_token(lab: &Lab, host: &Host) -> Result<()> {
    let kubectl = lab.kubectl();
    let account = kubectl.wait_for(ACCOUNT, |_| true)?["metadata"]["uid"].take();
    kubectl.wait_for("hosts.drover.dev host-1", |host| host["status"]["credentials"]["accountUID"] == account)?;
    kubectl
        .wait_for("staticinstance host-1", |instance| is_ready(instance) && instance["status"]["reason"].is_null())?;
    agent(lab, host)?.get(OWN_HOST)?.allowed().map(drop)
}
