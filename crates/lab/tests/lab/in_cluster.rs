//! drover as pods of the cluster that it manages, from its image: by Helm, by plain manifests and by `drover install`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::Command;
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use drover_lab::manifests::{fleet_config, registry_login, script, ssh_credentials, static_group, static_instance};
use drover_lab::{Account, IMAGE, Lab, Mode, helm, is_ready, test_with_bare_cluster, test_with_hosts};
use serde_json::{Value, json};

use crate::rollouts::{roll_out, wait_on, wait_until_settled};
use crate::support::{text, wait_until_serving};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/drover");
const CONTROLLERS: &str = "--namespace=drover-system pods --selector=app.kubernetes.io/name=drover-controller";
const TAKE_OVER: [&str; 3] = ["install", "--take-ownership", "--server-side=false"];
/// Its second run keeps the update open until the test has killed the leader.
const REBOOTS_ONCE: &str = "
    if [[ -e /root/patched ]]; then until [[ -e /root/go ]]; do sleep 0.2; done; fi
    [[ -e /root/patched ]] || { touch /root/patched; bb-flag-set reboot; }";

#[test]
fn helm_installs_a_controller_that_drains_its_own_node_survives_a_kill_and_leaves_no_mark() -> Result<()> {
    test_without_drover(2, |lab| {
        let image = with_first_node(lab, || check_chart_yields_to_deckhouse(lab))?;
        install_chart(lab, &image, &["install", "--namespace=drover-system", "--create-namespace"])?;
        check_refuses_drover_install(lab, "helm upgrade --namespace drover-system drover")?;
        join_worker(lab)?;
        check_audiences(lab)?;
        move_controllers_to_worker(lab)?;
        check_rollout_with_killed_leader(lab)?;
        check_uninstall_during_drain(lab)?;
        check_rights(lab)
    })
}

/// As [`test_with_hosts`], in a cluster that has never seen drover.
pub fn test_without_drover(hosts: u8, test: impl FnOnce(&Lab) -> Result<()>) -> Result<()> {
    match Mode::available() {
        Mode::Isolated => test_with_bare_cluster(|lab| lab.add_hosts(hosts).and_then(|_| test(lab))),
        // It says that hosts need root.
        Mode::Loopback => test_with_hosts(hosts, test),
    }
}

/// Makes host-1 the only node, tainted as a control plane's is, while `meanwhile` runs. Returns drover's image.
fn with_first_node(lab: &Lab, meanwhile: impl FnOnce() -> Result<()>) -> Result<String> {
    let (image, joined) = thread::scope(|scope| {
        let join = scope.spawn(|| lab.host(1).join_plain());
        (meanwhile().and_then(|()| lab.publish_drover_image()), join.join().expect("the join does not panic"))
    });
    joined?;
    let role = "node-role.kubernetes.io/control-plane";
    let taints = json!([{"key": role, "effect": "NoSchedule"}]);
    lab.kubectl().patch("node host-1", &json!({"metadata": {"labels": {role: ""}}, "spec": {"taints": taints}}))?;
    image
}

/// Returns standard output. The error of a failed call holds Helm's message.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn run_helm(lab: &Lab, arguments: &[&str]) -> Result<String> {
    let mut command = lab.command(helm()?);
    output_of(command.env("HOME", lab.path("helm")).args(arguments).arg("--timeout=120s"))
}

fn install_chart(lab: &Lab, image: &str, command: &[&str]) -> Result<()> {
    let (repository, tag) = image.split_once(':').context("the image has no tag")?;
    let image = format!("--set-string=image.repository={repository},image.tag={tag}");
    run_helm(lab, &[command, &["drover", CHART, &image]].concat()).map(drop)
}

fn check_chart_yields_to_deckhouse(lab: &Lab) -> Result<()> {
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"kind": "NodeUser", "plural": "nodeusers"});
    lab.kubectl().apply_all(&[json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "nodeusers.deckhouse.io", "labels": {"heritage": "deckhouse"}},
        "spec": {"group": "deckhouse.io", "scope": "Cluster", "names": names, "versions": [version]},
    })])?;
    let refusal = install_chart(lab, IMAGE, &["install"]).expect_err("Deckhouse owns a CRD").to_string();
    assert!(refusal.contains("Deckhouse manages this cluster's nodes (it owns nodeusers.deckhouse.io)"), "{refusal}");
    assert_eq!(lab.kubectl().find("namespace drover-hosts")?, None);
    lab.kubectl().run(&["delete", "crd", "nodeusers.deckhouse.io"]).map(drop)
}

fn check_refuses_drover_install(lab: &Lab, advice: &str) -> Result<()> {
    let refusal = lab.drover(&["install", "--skip-controller"]).expect_err("Helm owns the install").to_string();
    assert!(refusal.contains(advice), "{refusal}");
    Ok(())
}

fn join_worker(lab: &Lab) -> Result<()> {
    let settings = [registry_login(), fleet_config(lab)?, ssh_credentials(lab, Account::Key)?];
    lab.kubectl().apply_all(&[&settings[..], &[static_instance(&lab.host(2)), static_group("worker", 1)]].concat())?;
    wait_until_serving(lab, &lab.host(2))?;
    wait_until_settled(lab, "worker")
}

/// The join has shown that the API server's own audience passes.
fn check_audiences(lab: &Lab) -> Result<()> {
    let agent = "--as=system:serviceaccount:drover-hosts:agent-host-2";
    let request = ["create", "token", "--namespace=drover-hosts", "agent-host-2", "--audience=vault", agent];
    let refusal = lab.kubectl().run(&request).expect_err("the audience is not the API server's").to_string();
    assert!(refusal.contains("only for the API server's audiences"), "{refusal}");
    Ok(())
}

/// Both, so that the leader is there whichever it is, and the disruption budget has work to do.
fn move_controllers_to_worker(lab: &Lab) -> Result<()> {
    lab.kubectl().run(&["cordon", "host-1"])?;
    lab.kubectl().delete(CONTROLLERS)?;
    wait_for_leader_on(lab, "host-2")?;
    lab.kubectl().run(&["uncordon", "host-1"]).map(drop)
}

/// Waits until both controllers are ready on this node and one of them leads, and returns its pod.
fn wait_for_leader_on(lab: &Lab, node: &str) -> Result<Value> {
    let is_there = |pod: &Value| pod["spec"]["nodeName"] == node && is_ready(pod);
    let pods = lab.kubectl().wait_for_list(CONTROLLERS, |pods| pods.len() == 2 && pods.iter().all(is_there))?;
    let leader_in = |gate: &Value| {
        let identity = text(&gate["spec"]["leader"]["identity"]);
        pods.iter().find(|pod| identity.starts_with(&text(&pod["metadata"]["name"]))).cloned()
    };
    leader_in(&lab.kubectl().wait_for("gate default", |gate| leader_in(gate).is_some())?).context("nobody leads")
}

fn check_rollout_with_killed_leader(lab: &Lab) -> Result<()> {
    let (kubectl, boot) = (lab.kubectl(), lab.host(2).boot_id()?);
    let mut interrupted = String::new();
    roll_out(lab, || {
        kubectl.apply_all(&[script("patch.sh", 100, REBOOTS_ONCE)])?;
        let leader = wait_for_leader_on(lab, "host-1")?;
        let epoch = kubectl.get("gate default")?["spec"]["leader"]["epoch"].take();
        let container = text(&leader["status"]["containerStatuses"][0]["containerID"]).replace("containerd://", "");
        let killed_at = Instant::now();
        lab.host(1).run(&format!("ctr --namespace k8s.io tasks kill --signal SIGKILL {container}"))?;

        let operations = kubectl.list("operations")?;
        let is_under_way = |it: &&Value| it["spec"]["disrupts"] == true && it["status"]["phase"] != "Succeeded";
        interrupted = text(&operations.iter().find(is_under_way).context("no update is open")?["metadata"]["name"]);
        kubectl.wait_for("gate default", |gate| gate["spec"]["leader"]["epoch"] != epoch)?;
        // Not eprintln!, whose output the test harness hides for a test that passes.
        writeln!(io::stderr(), "The killed leader was replaced after {:.1?}", killed_at.elapsed())?;
        wait_on(&lab.host(2), "touch /root/go")
    })?;

    kubectl.wait_for(&format!("operation {interrupted}"), |it| it["status"]["phase"] == "Succeeded")?;
    assert_eq!(kubectl.list("operations")?.iter().filter(|it| it["spec"]["disrupts"] == true).count(), 1);
    assert_ne!(lab.host(2).boot_id()?, boot);
    let exit_code = |pod: &Value| pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["exitCode"].clone();
    assert!(kubectl.list(CONTROLLERS)?.iter().any(|pod| exit_code(pod) == 137), "no controller died of SIGKILL");
    kubectl.wait_for("node host-2", |node| is_ready(node) && node["spec"]["unschedulable"].is_null()).map(drop)
}

fn check_uninstall_during_drain(lab: &Lab) -> Result<()> {
    let kubectl = lab.kubectl();
    // As a container's first process, sleep ignores SIGTERM.
    let container = json!({"name": "slow", "image": IMAGE, "command": ["sleep", "3600"]});
    kubectl.apply_all(&[json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "slow"},
        "spec": {"nodeName": "host-2", "terminationGracePeriodSeconds": 3600, "containers": [container]},
    })])?;
    kubectl.wait_for("pod slow", is_ready)?;
    kubectl.patch("nodegroup worker", &json!({"spec": {"kubelet": {"topologyManager": {"enabled": true}}}}))?;
    let is_marked = |node: &Value| {
        node["spec"]["unschedulable"] == true && node["spec"]["taints"].to_string().contains("drover.dev/outdated")
    };
    kubectl.wait_for("node host-2", is_marked)?;
    assert_eq!(kubectl.get("staticinstance host-2")?["metadata"]["finalizers"], json!(["drover.dev/host"]));
    // Someone else's cordon, which also leaves the hook no node that is open.
    kubectl.run(&["cordon", "host-1"])?;
    lab.drover(&["adopt", "--agent-image", IMAGE, "--yes"])?;
    let unknown_to_helm = ["clusterrolebinding drover-installer", "-n drover-hosts rolebinding agent-host-2"];
    unknown_to_helm.iter().try_for_each(|object| kubectl.get(object).map(drop))?;

    run_helm(lab, &["uninstall", "--namespace=drover-system", "drover"])?;
    let node = kubectl.get("node host-2")?;
    assert!(is_ready(&node) && node["spec"]["unschedulable"].is_null(), "{node}");
    assert!(!node["spec"].to_string().contains("drover.dev/"), "{node}");
    assert!(node["metadata"]["annotations"]["drover.dev/cordoned-by"].is_null(), "{node}");
    assert_eq!(kubectl.get("node host-1")?["spec"]["unschedulable"], true);
    assert!(kubectl.get("staticinstance host-2")?["metadata"]["finalizers"].is_null());
    kubectl.wait_for_list(CONTROLLERS, <[Value]>::is_empty)?;
    unknown_to_helm.iter().try_for_each(|object| kubectl.wait_until_gone(object))?;
    kubectl.wait_for_list("-n drover-installer daemonsets", <[Value]>::is_empty)?;

    let kinds = "namespaces,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,deployments,jobs,\
        services,validatingadmissionpolicies,validatingadmissionpolicybindings";
    let left = kubectl.list(&format!("{kinds} --all-namespaces --selector=app.kubernetes.io/part-of=drover"))?;
    let left = Vec::from_iter(left.iter().map(|object| text(&object["metadata"]["name"])));
    assert_eq!(left, ["d8-cloud-instance-manager", "drover-hosts"]);
    Ok(())
}

/// drover's accounts were refused no write, and hosts had their rights only while all policies were in place.
fn check_rights(lab: &Lab) -> Result<()> {
    let writes = lab.audited_writes()?;
    let positions = |verb: &str, resource: &str| -> Vec<usize> {
        let is_for_hosts = |name: &str| name.starts_with("drover-agent") || name.starts_with("drover-join");
        let found = writes.iter().enumerate().filter(|(_, it)| it.verb == verb && it.resource.ends_with(resource));
        found.filter(|(_, it)| is_for_hosts(&it.name)).map(|(position, _)| position).collect()
    };
    let is_setup = |position: &usize| writes[*position].user.ends_with(":drover-setup");
    let granted = positions("patch", "rolebindings").into_iter().find(is_setup).context("nothing was granted")?;
    let guarded = positions("patch", "policybindings").pop().context("no policy was bound")?;
    let revoked = positions("delete", "rolebindings").pop().context("nothing was revoked")?;
    let unguarded = [positions("delete", "policies"), positions("delete", "policybindings")].concat();
    assert!(guarded < granted && !unguarded.is_empty() && unguarded.iter().all(|position| revoked < *position));

    let stopped = writes.iter().position(|write| write.user.ends_with(":drover-teardown")).context("no hook ran")?;
    let is_ours = |user: &str| user.starts_with("system:serviceaccount:d");
    let refused = Vec::from_iter(writes[..stopped].iter().filter(|it| it.status_code == 403 && is_ours(&it.user)));
    assert!(refused.is_empty(), "{refused:#?}");
    Ok(())
}

#[test]
#[ignore = "takes two minutes"]
fn an_install_passes_from_gitops_to_drover_to_helm_and_back() -> Result<()> {
    test_without_drover(2, |lab| {
        let (kubectl, image) = (lab.kubectl(), with_first_node(lab, || Ok(()))?);
        let install = ["install", "--image", &image];
        let dry_run = || lab.drover(&[&install[..], &["--dry-run"]].concat());
        let plan = dry_run()?;
        assert!(plan.contains("Deployment drover-system/drover-controller would be created"), "{plan}");
        assert_eq!(kubectl.find("namespace drover-system")?, None);
        let refusal = lab.drover(&["install", "--finish"]).expect_err("there are no policies").to_string();
        assert!(refusal.contains("drover-agent-audiences is missing"), "{refusal}");

        let manifests = lab.drover(&[&install[..], &["--dry-run", "--output=yaml"]].concat())?;
        kubectl.apply(&manifests)?;
        join_worker(lab)?;
        kubectl.apply(&manifests)?;
        kubectl.run_with_input(&["apply", "--server-side", "--filename=-"], &manifests)?;
        assert!(lab.drover(&["install", "--finish"])?.contains("already up to date"));

        lab.drover(&install)?;
        assert!(dry_run()?.contains("is already up to date"));
        let refusal = install_chart(lab, &image, &["install"]).expect_err("Helm does not own it").to_string();
        assert!(refusal.contains("cannot be imported"), "{refusal}");
        install_chart(lab, &image, &TAKE_OVER)?;
        check_refuses_drover_install(lab, "helm upgrade --namespace default drover")?;
        check_helm_upgrade(lab, &image)?;

        run_helm(lab, &["uninstall", "drover"])?;
        lab.drover(&install)?;
        roll_out(lab, || kubectl.apply_all(&[script("again.sh", 100, "true")]))?;

        install_chart(lab, &image, &TAKE_OVER)?;
        lab.drover(&["uninstall", "--purge", "--yes"])?;
        assert_eq!(kubectl.find("--namespace=drover-system deployment drover-controller")?, None);
        run_helm(lab, &["uninstall", "drover", "--no-hooks"]).map(drop)
    })
}

/// No pod can run here, so the hooks are left out and the test does their part.
#[test]
#[ignore = "takes half a minute"]
fn helm_upgrades_the_crds_keeps_what_the_job_added_and_installs_again_over_what_it_kept() -> Result<()> {
    test_with_bare_cluster(|lab| {
        let (kubectl, older) = (lab.kubectl(), lab.path("older-chart"));
        output_of(Command::new("cp").args(["--recursive", CHART]).arg(&older))?;
        let definition = older.join("definitions/nodegroups.deckhouse.io.yaml");
        fs::write(&definition, fs::read_to_string(&definition)?.replace("nodeDrainTimeoutSecond", "olderField"))?;
        let has_older_field =
            || anyhow::Ok(kubectl.get("crd nodegroups.deckhouse.io")?.to_string().contains("olderField"));

        // As for a pull secret.
        kubectl.run(&["create", "namespace", "drover-system"])?;
        run_helm(lab, &["install", "drover", &older.to_string_lossy(), "--set=image.repository=drover", "--no-hooks"])?;
        assert!(has_older_field()? && kubectl.get("clusterrolebinding drover-agent")?["subjects"].is_null());
        assert!(lab.drover(&["install", "--finish"])?.contains("is installed"));
        install_chart(lab, IMAGE, &["upgrade", "--no-hooks"])?;
        assert!(!has_older_field()? && lab.drover(&["install", "--finish"])?.contains("already up to date"));

        kubectl.apply_all(&[static_group("worker", 1)])?;
        run_helm(lab, &["uninstall", "drover", "--no-hooks"])?;
        install_chart(lab, IMAGE, &["install", "--no-hooks"])?;
        kubectl.get("nodegroup worker").map(drop)
    })
}

fn check_helm_upgrade(lab: &Lab, image: &str) -> Result<()> {
    let kubectl = lab.kubectl();
    kubectl.delete("--namespace=drover-hosts configmap agent")?;
    install_chart(lab, image, &["upgrade", "--set=replicas=3", "--wait"])?;
    kubectl.get("--namespace=drover-hosts configmap agent")?;
    assert_eq!(kubectl.get("--namespace=drover-system deployment drover-controller")?["status"]["readyReplicas"], 3);
    roll_out(lab, || kubectl.apply_all(&[script("upgraded.sh", 100, "true")]))
}

/// Objects by kind, namespace and name. Helm reads the YAML, as Kubernetes' tools do.
fn parsed(yaml: &str) -> Result<BTreeMap<String, Value>> {
    let chart = tempfile::tempdir()?;
    let template = r#"{{ $all := list }}{{ range .Files.Get "input" | splitList "\n---\n" }}
        {{- $all = append $all (fromYaml .) }}{{ end }}{{ dict "all" $all | toJson }}"#;
    fs::create_dir(chart.path().join("templates"))?;
    let about = "{apiVersion: v2, name: parser, version: 1.0.0}";
    for (name, content) in [("Chart.yaml", about), ("templates/all.yaml", template), ("input", yaml)] {
        fs::write(chart.path().join(name), content)?;
    }
    let output = output_of(Command::new(helm()?).arg("template").arg(chart.path()))?;
    let mut output: Value = serde_json::from_str(output.trim_end().lines().last().context("Helm printed nothing")?)?;
    let objects: Vec<Value> = serde_json::from_value(output["all"].take())?;
    let key = |it: &Value| [&it["kind"], &it["metadata"]["namespace"], &it["metadata"]["name"]].map(text).join("/");
    Ok(objects.into_iter().filter(|it| it["kind"].is_string()).map(|it| (key(&it), it)).collect())
}

fn rendered(values: &Value) -> Result<BTreeMap<String, Value>> {
    let mut file = tempfile::NamedTempFile::new()?;
    write!(file, "{values}")?;
    parsed(&output_of(Command::new(helm()?).args(["template", "drover", CHART, "--values"]).arg(file.path()))?)
}

#[test]
fn the_chart_and_the_export_hold_the_same_objects() -> Result<()> {
    let export = ["install", "--image=drover:1", "--image-pull-secret=login", "--dry-run", "--output=yaml"];
    let exported = parsed(&Lab::named("none")?.drover(&export)?)?;
    let mut chart =
        rendered(&json!({"image": {"repository": "drover", "tag": "1"}, "imagePullSecrets": [{"name": "login"}]}))?;
    chart.retain(|key, _| !key.ends_with("/drover-teardown"));
    assert_eq!(chart.len(), exported.len());
    for ((key, mut ours), (_, mut helms)) in exported.into_iter().zip(chart) {
        for object in [&mut ours, &mut helms] {
            // Each tool has its own marks, and its own way to run a Job again.
            object["metadata"]["annotations"].take();
            object["metadata"]["labels"]["app.kubernetes.io/managed-by"].take();
            if object["kind"] == "Job" {
                object["metadata"]["name"].take();
            }
        }
        assert!(ours == helms, "{key} differs:\n{ours}\n{helms}");
    }
    Ok(())
}

#[test]
fn the_charts_values_reach_its_pods_as_text_and_wrong_ones_are_refused() -> Result<()> {
    let (digest, words) = (format!("sha256:{}", "0".repeat(64)), "a\n---\n{{ fail }}: 'b");
    let (toleration, variable) =
        (json!({"key": "pool", "operator": "Exists"}), json!({"name": "NOTE", "value": words}));
    let objects = rendered(&json!({
        "image": {"repository": "drover", "digest": digest}, "replicas": 3, "resources": {"limits": {"memory": "1Gi"}},
        "nodeSelector": {"pool": "no"}, "tolerations": [toleration], "extraEnv": [variable], "extraArgs": [words],
        "podLabels": {"team": "sre", "app.kubernetes.io/name": "other"}, "serviceAccountAnnotations": {"role": words},
    }))?;
    let spec = |name: &str| &objects[&name.replace('/', "/drover-system/")]["spec"];
    for name in ["Deployment/drover-controller", "Job/drover-setup", "Job/drover-teardown"] {
        let pod = &spec(name)["template"]["spec"];
        assert_eq!(pod["containers"][0]["image"], format!("drover@{digest}"));
        assert_eq!(pod["containers"][0]["env"], json!([variable]));
        assert_eq!(pod["nodeSelector"], json!({"kubernetes.io/os": "linux", "pool": "no"}));
        assert!(pod["tolerations"].as_array().is_some_and(|all| all.len() > 1 && all.contains(&toleration)));
    }
    let deployment = spec("Deployment/drover-controller");
    let container = &deployment["template"]["spec"]["containers"][0];
    assert_eq!(
        json!([deployment["replicas"], container["resources"]["limits"]["memory"], container["args"]]),
        json!([3, "1Gi", [words]])
    );
    let labels = json!({"team": "sre", "app.kubernetes.io/name": "drover-controller"});
    assert_eq!(deployment["template"]["metadata"]["labels"], labels);
    assert_eq!(objects["ServiceAccount/drover-system/drover-controller"]["metadata"]["annotations"]["role"], words);

    let misspelt = json!({"image": {"repository": "drover"}, "replica": 1});
    for (values, complaint) in [(json!({}), "set image.repository"), (misspelt, "'replica' not allowed")] {
        let refusal = rendered(&values).expect_err("the values are wrong").to_string();
        assert!(refusal.contains(complaint), "{refusal}");
    }
    Ok(())
}
