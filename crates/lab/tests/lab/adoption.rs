//! A node that the real kubeadm joined: observed, made active, taken over, and handed back.

use anyhow::{Context, Result, ensure};
use drover_lab::manifests::script;
use drover_lab::{
    Controller, Host, IMAGE, KUBERNETES_VERSION, Lab, PATIENCE, condition, is_ready, test_with_hosts, wait_until,
};
use serde_json::{Value, json};

use crate::rollouts::{target, wait_on};
use crate::support::{pod_identities, run_web, start_drover, text, wait_for_metric};
use crate::users::{as_ann, new_key, user};

const KUBEADMS_FILES: &str =
    "cat /var/lib/kubelet/{config.yaml,kubeadm-flags.env} /etc/kubernetes/{kubelet.conf,manifests/*}";
const BUILT_IN_STEPS: &str =
    "ls -d /etc/drover /opt/drover/bin/kubelet /etc/sysctl.d/*drover* /etc/apt/apt.conf.d/*drover* 2>/dev/null || true";

#[test]
fn a_kubeadm_node_is_observed_then_managed_then_upgraded_and_then_handed_back() -> Result<()> {
    test_with_hosts(1, |lab| {
        let host = lab.host(1);
        let image = lab.publish_drover_image()?;
        host.join_with_kubeadm()?;
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "fixed", "namespace": "kube-system"},
            "spec": {"containers": [{"name": "fixed", "image": IMAGE}]}});
        host.run_with_input("cat >/etc/kubernetes/manifests/fixed.yaml", pod.to_string())?;
        run_web(lab, 1)?;
        let kubeadms_files = host.run(KUBEADMS_FILES)?;
        start_drover(lab)?;

        observe(lab, &host, &image)?;
        activate(lab, &host)?;
        check_installers_rights(lab)?;
        reboot(lab, &host)?;
        take_over_kubelet(lab, &host)?;
        fail_halfway_through_giving_back(lab, &host)?;
        take_over_the_rest(lab, &host)?;
        assert_eq!(host.run(KUBEADMS_FILES)?, kubeadms_files);
        hand_back(lab, &host)
    })
}

/// Its bytes as the API server has them, but for what the kubelet's own reports change.
fn metadata_and_spec(lab: &Lab) -> Result<String> {
    let mut node: Value = serde_json::from_str(&lab.kubectl().run(&["get", "--raw=/api/v1/nodes/host-1"])?)?;
    node["metadata"]["resourceVersion"].take();
    node["metadata"]["managedFields"].as_array_mut().context("no managers")?.retain(|it| it["subresource"] != "status");
    Ok(json!([node["metadata"], node["spec"]]).to_string())
}

fn observe(lab: &Lab, host: &Host, image: &str) -> Result<()> {
    let (kubectl, before) = (lab.kubectl(), metadata_and_spec(lab)?);
    let output = lab.drover_output(&["adopt", "--agent-image", image, "--yes"])?;
    let told = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "{told}");
    for words in ["VersionSkew: these have a kubelet of 1.33", "Deployment default/web", "worker observes host-1"] {
        assert!(told.contains(words), "{told}");
    }
    let ann = user("ann", 2001, json!({"sshPublicKeys": [new_key(lab, "key")?]}));
    kubectl.apply_all(&[script("greet", 100, "echo hello >/etc/greeting"), ann])?;
    kubectl.patch("nodegroup worker", &json!({"spec": {"nodeTemplate": {"labels": {"tier": "web"}}}}))?;
    let group = kubectl.wait_for("nodegroup worker", |group| {
        condition(group, "Observing").is_some_and(|it| text(&it["message"]).contains("label tier=web"))
    })?;
    assert_eq!((&group["status"]["nodes"], &group["status"]["ready"]), (&json!(1), &json!(1)));
    let explained = lab.drover(&["explain", "node", "host-1"])?;
    assert!(explained.contains("only observes it") && explained.contains("because it is only observed"), "{explained}");
    wait_for_metric(lab, "d8_node_group_ready{node_group_name=\"worker\"} 1")?;
    assert_eq!(lab.drover(&["adopt", "--yes"])?, "");

    assert_eq!(metadata_and_spec(lab)?, before);
    let writes = lab.audited_writes()?;
    assert!(!writes.iter().any(|it| it.user == Controller::USER && it.resource.starts_with("nodes")));
    assert!(kubectl.list("-n drover-installer pods")?.is_empty() && !host.has_path("/opt/drover")?);
    Ok(())
}

/// What `drover plan` says of this change to the policy, which is then made.
fn amend_policy(lab: &Lab, spec: &Value) -> Result<String> {
    let patch = format!("--patch={}", json!({"spec": spec}));
    let changed =
        lab.kubectl().run(&["patch", "nodepolicy", "worker", "--type=merge", &patch, "--dry-run=server", "-oyaml"])?;
    std::fs::write(lab.path("policy.yaml"), changed)?;
    let plan = lab.drover(&["plan", "-f", &lab.path("policy.yaml").to_string_lossy()])?;
    lab.kubectl().patch("nodepolicy worker", &json!({"spec": spec})).map(|()| plan)
}

fn wait_for_revision_after(lab: &Lab, before: &str) -> Result<()> {
    let is_done = |group: &Value| {
        let status = &group["status"];
        status["targetRevision"] != before && status["lastGoodRevision"] == status["targetRevision"]
    };
    lab.kubectl().wait_for("nodegroup worker", is_done).map(drop)
}

fn approve(lab: &Lab) -> Result<()> {
    let asks =
        |node: &Value| node["metadata"]["annotations"]["update.node.deckhouse.io/disruption-required"].is_string();
    lab.kubectl().wait_for("node host-1", asks)?;
    lab.drover(&["approve", "host-1", "--yes"]).map(drop)
}

fn services(host: &Host) -> Result<String> {
    host.run("systemctl show --property=InvocationID kubelet containerd")
}

fn activate(lab: &Lab, host: &Host) -> Result<()> {
    let before = (pod_identities(lab)?, services(host)?);
    host.run("mkdir /var/lib/node_labels; echo rack=7 >/var/lib/node_labels/place")?;
    let plan = amend_policy(lab, &json!({"mode": "Active"}))?;
    assert!(plan.contains("Adopts host-1, with") && plan.contains("label tier=web"), "{plan}");
    wait_for_revision_after(lab, "")?;
    let labels = lab.kubectl().wait_for("node host-1", |node| node["metadata"]["labels"]["rack"] == "7")?;
    assert_eq!(labels["metadata"]["labels"]["tier"], "web");
    assert_eq!(host.run("cat /etc/greeting")?.trim(), "hello");
    assert_eq!(as_ann(lab, host, "key", "id -u")?.as_deref(), Some("2001\n"));
    assert_eq!((pod_identities(lab)?, services(host)?), before);
    assert_eq!(host.run(BUILT_IN_STEPS)?, "");
    Ok(())
}

fn check_installers_rights(lab: &Lab) -> Result<()> {
    let pods = lab.kubectl().list("-n drover-installer pods")?;
    let bound = format!("--bound-object-name={}", text(&pods[0]["metadata"]["name"]));
    let token = ["create", "token", "-n", "drover-installer", "installer", "--bound-object-kind=Pod", &bound];
    let installer = lab.caller_with_token(lab.kubectl().run(&token)?.trim());
    let ask = |node: &str, group: Option<&str>| {
        let facts = json!({"nodeName": node, "machineID": "m", "operatingSystem": "", "architecture": "amd64",
            "addresses": [], "routeAddress": ""});
        let request = json!({"apiVersion": "drover.dev/v1alpha1", "kind": "JoinRequest", "metadata": {"name": "trial"},
            "spec": {"group": group, "publicKey": "0".repeat(64), "facts": facts}});
        installer.post("/apis/drover.dev/v1alpha1/joinrequests?dryRun=All", &request)
    };
    ask("host-1", None)?.allowed()?;
    ask("host-2", None)?.forbidden("only for the node that its pod runs on")?;
    ask("host-1", Some("worker"))?.forbidden("may name no group")
}

fn wait_for_pods(lab: &Lab) -> Result<()> {
    lab.kubectl().wait_for("-n kube-system pod fixed-host-1", is_ready)?;
    lab.kubectl().wait_for_list("pods", |pods| pods.len() == 1 && is_ready(&pods[0])).map(drop)
}

fn reboot(lab: &Lab, host: &Host) -> Result<()> {
    let (boot, pods) = (host.boot_id()?, pod_identities(lab)?);
    lab.drover(&["reboot", "host-1", "--yes"])?;
    wait_for_pods(lab)?;
    assert!(host.boot_id()? != boot && pod_identities(lab)?[0][0] != pods[0][0]);
    Ok(())
}

fn take_over_kubelet(lab: &Lab, host: &Host) -> Result<()> {
    let (pods, revision) = (pod_identities(lab)?, target(lab, "worker")?);
    let eviction = json!({"evictionHard": {"memory.available": "123Mi"}});
    let plan = amend_policy(lab, &json!({"takeOver": {"kubelet": true, "apiBalancer": true}, "kubelet": eviction}))?;
    assert!(plan.contains("+### 064_take-over-kubelet, only on adopted nodes"), "{plan}");
    wait_for_revision_after(lab, &revision)?;
    assert_eq!(pod_identities(lab)?, pods);
    wait_on(host, "ss -Htnp dst 127.0.0.1:6445 | grep kubelet")?;

    let revision = target(lab, "worker")?;
    lab.kubectl().patch("nodegroup worker", &json!({"spec": {"kubernetesVersion": KUBERNETES_VERSION}}))?;
    approve(lab)?;
    wait_for_revision_after(lab, &revision)?;
    lab.kubectl().wait_for("node host-1", |node| node["status"]["nodeInfo"]["kubeletVersion"] == KUBERNETES_VERSION)?;
    let live: Value = serde_json::from_str(&lab.kubectl().run(&["get", "--raw=/api/v1/nodes/host-1/proxy/configz"])?)?;
    assert_eq!(live["kubeletconfig"]["evictionHard"], eviction["evictionHard"]);
    assert_eq!(live["kubeletconfig"]["maxPods"], 77);
    wait_for_pods(lab)
}

/// A script fails before the kubelet's command is rewritten. That command must still start, and reach the API server.
fn fail_halfway_through_giving_back(lab: &Lab, host: &Host) -> Result<()> {
    let kubectl = lab.kubectl();
    lab.drover(&["pause"])?;
    kubectl.apply_all(&[script("early", 10, "exit 3")])?;
    amend_policy(lab, &json!({"takeOver": {"apiBalancer": false}}))?;
    lab.drover(&["resume"])?;
    kubectl.wait_for("nodegroup worker", |group| group["status"]["halt"].is_object())?;
    host.run("systemctl daemon-reload; systemctl restart kubelet drover-api-balancer")?;
    wait_on(host, "ss -Htnp dst 127.0.0.1:6445 | grep kubelet")?;
    let revision = target(lab, "worker")?;
    kubectl.delete("nodegroupconfiguration early")?;
    wait_for_revision_after(lab, &revision)?;
    host.run("test ! -e /etc/drover/kubelet.conf && ! systemctl is-active drover-api-balancer").map(drop)
}

fn take_over_the_rest(lab: &Lab, host: &Host) -> Result<()> {
    // After the reboot, the agent is up before the runtime and the kubelet.
    let folder = "/etc/systemd/system/containerd.service.d";
    host.run(&format!("mkdir -p {folder} && printf '[Service]\\nExecStartPre=/bin/sleep 2\\n' >{folder}/slow.conf"))?;
    let (boot, revision) = (host.boot_id()?, target(lab, "worker")?);
    let plan = amend_policy(lab, &json!({"takeOver": {"os": true, "runtime": true, "apiBalancer": true}}))?;
    assert!(plan.contains("Disruptive: the runtime's manager changes from the host to drover"), "{plan}");
    approve(lab)?;
    wait_for_revision_after(lab, &revision)?;
    assert_ne!(host.boot_id()?, boot);
    host.run("test -e /etc/sysctl.d/99-zz-drover.conf -a -e /etc/containerd/.config.toml.before-drover")?;
    wait_for_pods(lab)
}

fn hand_back(lab: &Lab, host: &Host) -> Result<()> {
    let before = pod_identities(lab)?;
    lab.controller().kill()?;
    let left = lab.drover(&["uninstall", "--yes"])?;
    assert!(left.contains("User ann stays, and can still log in, on host-1"), "{left}");
    wait_on(host, "! systemctl is-active drover-agent && test ! -e /opt/drover/bin/drover-agent")?;
    assert!(!host.has_path("/etc/apt/apt.conf.d/zz-drover")? && !host.has_path("/var/lib/drover/token")?);
    lab.kubectl().wait_until_gone("-n drover-installer daemonset worker")?;
    wait_on(host, "ss -Htnp dst 10.77.0.1:6443 | grep kubelet && ! systemctl is-active drover-api-balancer")?;
    wait_for_pods(lab)?;
    assert_eq!(pod_identities(lab)?, before);
    lab.kubectl().wait_for("node host-1", |node| {
        is_ready(node) && node["spec"]["taints"].is_null() && node["spec"]["unschedulable"].is_null()
    })?;
    let exec = || Ok(lab.kubectl().run(&["exec", "deployment/web", "--", "true"]).is_ok());
    wait_until("kubectl exec to work", PATIENCE, exec)
}
