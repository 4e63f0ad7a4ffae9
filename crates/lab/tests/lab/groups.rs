//! Node groups and the controller itself, on the real control plane with simulated nodes.

use anyhow::Result;
use drover_lab::{Controller, Lab, PATIENCE, condition, test_with_control_plane, wait_until};
use serde_json::{Value, json};

use crate::support::{run_web, start_drover, text, wait_for_reason, wait_for_status_to_show};

fn group(name: &str, template: &Value) -> Value {
    json!({
        "apiVersion": "deckhouse.io/v1", "kind": "NodeGroup", "metadata": {"name": name},
        "spec": {"nodeType": "Static", "nodeTemplate": template},
    })
}

fn taint_keys(node: &Value) -> Vec<String> {
    let mut keys: Vec<_> =
        node["spec"]["taints"].as_array().into_iter().flatten().map(|taint| text(&taint["key"])).collect();
    keys.sort();
    keys
}

#[test]
fn a_template_follows_its_group_and_leaves_what_others_own() -> Result<()> {
    test_with_control_plane(|lab| {
        let kubectl = lab.kubectl();
        start_drover(lab)?;
        lab.simulate_nodes("worker", 3)?;
        kubectl
            .wait_for_list("nodes", |nodes| nodes.len() == 3 && nodes.iter().all(|node| taint_keys(node).is_empty()))?;
        kubectl.run(&["label", "node", "sim-1", "theirs=kept"])?;
        kubectl.run(&["taint", "node", "sim-1", "theirs=kept:PreferNoSchedule"])?;
        kubectl.run(&["label", "node", "sim-3", "node.deckhouse.io/group-"])?;
        let outsider = kubectl.get("node sim-3")?;

        let note = "a \"quoted\"\n$(line)";
        let template = json!({
            "labels": {"tier": "web", "zone": "a"}, "annotations": {"note": note},
            "taints": [{"key": "dedicated", "value": "web", "effect": "NoSchedule"}],
        });
        kubectl.apply_all(&[group("worker", &template), group("system", &json!({"labels": {"tier": "system"}}))])?;
        let node = kubectl.wait_for("node sim-1", |node| node["metadata"]["labels"]["tier"] == "web")?;
        assert_eq!(node["metadata"]["annotations"]["note"], note);
        assert_eq!(node["metadata"]["labels"]["node-role.kubernetes.io/worker"], "");
        assert_eq!(node["metadata"]["labels"]["node.deckhouse.io/type"], "Static");
        assert_eq!(taint_keys(&node), ["dedicated", "theirs"]);

        kubectl.run(&["label", "node", "sim-2", "--overwrite", "tier=edited"])?;
        kubectl.wait_for("node sim-2", |node| node["metadata"]["labels"]["tier"] == "web")?;
        kubectl.patch("nodegroup worker", &json!({"spec": {"nodeTemplate": {"labels": {"zone": null}}}}))?;
        kubectl.wait_for("node sim-2", |node| node["metadata"]["labels"]["zone"].is_null())?;

        kubectl.run(&["label", "node", "sim-1", "--overwrite", "node.deckhouse.io/group=system"])?;
        let moved = kubectl.wait_for("node sim-1", |node| node["metadata"]["labels"]["tier"] == "system")?;
        assert!(moved["metadata"]["labels"]["node-role.kubernetes.io/worker"].is_null());
        assert!(moved["metadata"]["annotations"]["note"].is_null());
        assert_eq!(
            (taint_keys(&moved), &moved["metadata"]["labels"]["theirs"]),
            (vec!["theirs".into()], &json!("kept"))
        );

        kubectl.delete("nodegroup worker")?;
        wait_for_status_to_show(lab, "sim-2 keep running unmanaged")?;
        assert_eq!(taint_keys(&kubectl.get("node sim-2")?), ["dedicated"]);
        let untouched = kubectl.get("node sim-3")?;
        for part in ["/metadata/labels", "/metadata/annotations", "/spec"] {
            assert_eq!(untouched.pointer(part), outsider.pointer(part));
        }
        Ok(())
    })
}

#[test]
fn a_group_reports_in_its_status_its_events_and_nine_metrics() -> Result<()> {
    test_with_control_plane(|lab| {
        let kubectl = lab.kubectl();
        start_drover(lab)?;
        lab.simulate_nodes("worker", 2)?;
        let mut worker = group("worker", &json!({}));
        worker["spec"]["staticInstances"] = json!({"count": 3});
        worker["spec"]["chaos"] = json!({"mode": "DrainAndDelete"});
        kubectl.apply_all(&[worker])?;
        let group = kubectl.wait_for("nodegroup worker", |group| group["status"]["ready"] == 2)?;
        assert!(text(&condition(&group, "Effective").unwrap_or(&Value::Null)["message"]).contains("spec.chaos"));

        // On loopback there is no address that a host could use, which is the error then.
        let error = text(&group["status"]["error"]);
        assert!(error.contains("wants 3 hosts and has 0") || error.contains("apiServer.endpoints"), "{error}");
        wait_until("the group's Event", PATIENCE, || {
            let events = kubectl.list("events --field-selector=involvedObject.name=worker,type=Warning")?;
            Ok(events.iter().any(|event| event["message"] == error))
        })?;

        let gauges = [
            ("ready", 2),
            ("nodes", 2),
            ("instances", 0),
            ("desired", 3),
            ("min", 3),
            ("max", 3),
            ("up_to_date", 2),
            ("standby", 0),
            ("has_errors", 1),
        ];
        wait_until("the nine gauges", PATIENCE, || {
            let metrics = lab.controller().metrics()?;
            let line =
                |(name, value): &(&str, u32)| format!("d8_node_group_{name}{{node_group_name=\"worker\"}} {value}");
            Ok(gauges.iter().map(line).all(|wanted| metrics.lines().any(|line| line == wanted)))
        })?;
        let status: Value = serde_json::from_str(&lab.drover(&["status", "-o", "json"])?)?;
        assert!(status.to_string().contains("spec.chaos"));

        kubectl.delete("nodegroup worker")?;
        wait_until("the gauges to go", PATIENCE, || Ok(!lab.controller().metrics()?.contains("node_group_name")))
    })
}

#[test]
fn a_standby_takes_over_from_a_killed_leader() -> Result<()> {
    test_with_control_plane(|lab| {
        let (kubectl, standby) = (lab.kubectl(), lab.controller_named("controller-standby"));
        let leads =
            |controller: &Controller| -> Result<bool> { Ok(controller.metrics()?.contains("\ndrover_leader 1")) };
        start_drover(lab)?;
        wait_until("a leader", PATIENCE, || leads(&lab.controller()))?;
        standby.start(&[])?;
        wait_until("the standby to see the Lease", PATIENCE, || Ok(standby.log().contains("standing by")))?;
        assert!(!leads(&standby)?);
        let first = kubectl.get("gate default")?["spec"]["leader"].take();

        lab.controller().kill()?;
        lab.simulate_nodes("worker", 1)?;
        kubectl.apply_all(&[group("worker", &json!({"labels": {"tier": "web"}}))])?;
        kubectl.wait_for("node sim-1", |node| node["metadata"]["labels"]["tier"] == "web")?;
        let second = kubectl.get("gate default")?["spec"]["leader"].take();
        assert!(leads(&standby)? && second["identity"] != first["identity"]);
        assert!(second["epoch"].as_i64() > first["epoch"].as_i64());
        Ok(())
    })
}

#[test]
fn a_drain_keeps_to_the_budgets_and_is_undone_when_cancelled() -> Result<()> {
    test_with_control_plane(|lab| {
        let kubectl = lab.kubectl();
        start_drover(lab)?;
        lab.simulate_nodes("worker", 3)?;
        kubectl.apply_all(&[group("worker", &json!({}))])?;
        kubectl.wait_for("nodegroup worker", |group| group["status"]["ready"] == 3)?;
        run_web(lab, 6)?;
        kubectl.run(&["create", "poddisruptionbudget", "all-of-web", "--selector=app=web", "--min-available=6"])?;
        kubectl.wait_for("poddisruptionbudget all-of-web", |budget| budget["status"]["currentHealthy"] == 6)?;
        let busy = text(&kubectl.list("pods")?[0]["spec"]["nodeName"]);
        let other = if busy == "sim-1" { "sim-2" } else { "sim-1" };

        let blocked = retire(lab, &busy)?;
        assert!(wait_for_reason(lab, &blocked, "EvictionRefused")?.contains("all-of-web"));
        let queued = retire(lab, other)?;
        assert!(wait_for_reason(lab, &queued, "BudgetInUse")?.contains(&busy));
        assert_eq!(cordoned(lab)?, [busy.as_str()]);
        wait_for_status_to_show(lab, "all-of-web")?;

        kubectl.delete(&blocked)?;
        kubectl.wait_for(&queued, |operation| operation["status"]["phase"] != "Waiting")?;
        assert!(!cordoned(lab)?.contains(&busy));
        kubectl.delete("poddisruptionbudget all-of-web")?;
        kubectl.wait_for(&queued, |operation| operation["status"]["phase"] == "Succeeded")?;
        assert!(kubectl.find(&format!("node {other}"))?.is_none());

        let by_drover: Vec<_> =
            lab.audited_writes()?.into_iter().filter(|write| write.user == Controller::USER).collect();
        assert!(by_drover.iter().any(|write| write.resource == "pods/eviction"));
        assert!(by_drover.iter().all(|write| write.resource != "pods"));
        Ok(())
    })
}

/// Returns the Operation, as kubectl names it.
fn retire(lab: &Lab, node: &str) -> Result<String> {
    lab.drover(&["retire", node, "--yes", "--no-wait"])?;
    let operations = lab.kubectl().list("operations")?;
    let name = operations
        .iter()
        .find(|operation| operation["spec"]["node"] == node)
        .map(|found| text(&found["metadata"]["name"]));
    Ok(format!("operation {}", name.unwrap_or_default()))
}

fn cordoned(lab: &Lab) -> Result<Vec<String>> {
    let nodes = lab.kubectl().list("nodes --field-selector=spec.unschedulable=true")?;
    Ok(nodes.iter().map(|node| text(&node["metadata"]["name"])).collect())
}
