//! The metrics, the rules and the Grafana dashboard, on real promtool and Prometheus.

use std::collections::BTreeSet;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use drover_lab::manifests::{cloud_group, policy, script, static_group, static_instance};
use drover_lab::monitoring::{Prometheus, number, promtool, shipped};
use drover_lab::{CloudKind, IMAGE, Lab, Machines, test_with_hosts};
use serde_json::{Value, json};

use crate::rollouts::{require_approval, wait_until_settled};
use crate::support::{join_workers, text};

const STANDBY: &str = "controller-2";
const MANUAL: &str = "../docs/monitoring.md";
const PROMETHEUS_RULE_HEAD: &str = "\
# Made from rules.yaml, by `UPDATE_SNAPSHOTS=1 ./dev test the_prometheus_rule`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: drover
  namespace: drover-system
  labels: {app.kubernetes.io/name: drover-controller}
spec:
";

fn read(file: &str) -> Result<String> {
    fs::read_to_string(shipped(file)).with_context(|| format!("cannot read {file}"))
}

#[test]
fn the_prometheus_rule_holds_the_plain_rules() -> Result<()> {
    let indented = |line: &str| format!("{}\n", format!("  {line}").trim_end());
    let wanted = PROMETHEUS_RULE_HEAD.to_owned() + &read("rules.yaml")?.lines().map(indented).collect::<String>();
    if env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(shipped("prometheus-rule.yaml"), &wanted)?;
    }
    ensure!(read("prometheus-rule.yaml")? == wanted, "prometheus-rule.yaml differs; run this with UPDATE_SNAPSHOTS=1");
    Ok(())
}

#[test]
fn every_alert_fires_and_rests_under_promtool_and_has_a_runbook() -> Result<()> {
    promtool(&["check", "rules", "--lint-fatal", "rules.yaml"])?;
    promtool(&["test", "rules", "rules.test.yaml"])?;
    let (rules, tests, manual) = (read("rules.yaml")?, read("rules.test.yaml")?, read(MANUAL)?);
    let alerts = Vec::from_iter(rules.split("- alert: ").skip(1).filter_map(|rule| rule.split_once('\n')));
    for (alert, rule) in &alerts {
        ensure!(tests.contains(&format!("alertname: {alert}\n")), "no test has {alert} fire");
        ensure!(tests.contains(&format!("alertname: {alert}, exp_alerts: []")), "no test has {alert} rest");
        let link = format!("runbook: docs/monitoring.md#{}\n", alert.to_lowercase());
        ensure!(rule.contains(&link), "{alert} lacks {link}");
    }
    let runbooks = Vec::from_iter(manual.lines().filter_map(|line| line.strip_prefix("### ")));
    assert_eq!(runbooks, Vec::from_iter(alerts.iter().map(|(alert, _)| *alert)));
    Ok(())
}

#[test]
fn prometheus_follows_a_cluster_through_its_troubles_and_fills_every_panel() -> Result<()> {
    test_with_hosts(2, |lab| {
        lab.install_drover()?;
        // The standby is not to take over before the alert for a missing leader has been seen.
        lab.controller().start(&["--lease-seconds", "600"])?;
        let prometheus = &start(lab)?;
        check_node_resources(lab, prometheus)?;
        check_rollouts(lab, prometheus)?;
        check_drains(lab, prometheus)?;
        check_supply(lab, prometheus)?;
        check_storm(lab, prometheus)?;
        check_exposition(lab, prometheus)?;
        check_change_of_leader(lab, prometheus)?;
        check_rules(prometheus)?;
        check_dashboard(prometheus)
    })
}

fn start(lab: &Lab) -> Result<Prometheus> {
    lab.kubectl().wait_for("gate default", |gate| gate["spec"]["leader"]["epoch"].as_i64() > Some(0))?;
    lab.controller_named(STANDBY).start(&["--lease-seconds", "8"])?;
    let prometheus = lab.start_monitoring(&["controller", STANDBY])?;
    lab.hosts().iter().try_for_each(|host| host.start_node_exporter())?;
    let mut cloud = lab.start_cloud(CloudKind::External, Machines::Records)?.manifests()?;
    cloud.push(cloud_group("elastic", CloudKind::External, "small", 1..=1));
    lab.kubectl().apply_all(&cloud)?;
    join_workers(lab, 2)?;
    prometheus.wait_for(r#"node_group_state:drover_nodes:max{node_group_name="worker", state="InService"}"#, 2.0)?;
    prometheus.wait_for("count(drover_leader == 0) * count(drover_leader == 1)", 1.0)?;
    Ok(prometheus)
}

/// Minutes would pass before it fired, and promtool has tested those.
fn wait_until_pending(prometheus: &Prometheus, alert: &str, labels: &str) -> Result<()> {
    prometheus.wait_for(&format!(r#"ALERTS{{alertname="{alert}", {labels}}}"#), 1.0)
}

fn check_node_resources(lab: &Lab, prometheus: &Prometheus) -> Result<()> {
    // A lab host's /proc/meminfo is this file, so each can be given figures of its own.
    for (host, quarters) in lab.hosts().iter().zip([3, 1]) {
        host.run(&format!(
            r#"total=$(awk '/^MemTotal:/ {{print $2}}' /proc/meminfo)
               sed "s/^MemAvailable:.*/MemAvailable: $((total * {quarters} / 4)) kB/" /proc/meminfo >/run/meminfo
               cat /run/meminfo >/run/lab/meminfo"#
        ))?;
    }
    let percent = |query: &str| format!("round(100 * {query})");
    prometheus.wait_for(&percent(r#"node:drover_memory_used:ratio{node="host-2"}"#), 75.0)?;
    prometheus.wait_for(&percent(&panel_query("Memory used")?), 50.0)?;

    let sizes = lab.host(1).run("df --output=avail,size /var/lib | tail -n 1")?;
    let sizes = sizes.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let used = 1.0 - sizes[0] / sizes[1];
    // Other tests write to the same disk meanwhile.
    prometheus.wait_for(&format!("abs(({}) - {used}) < bool 0.02", panel_query("Disk used")?), 1.0)
}

fn check_rollouts(lab: &Lab, prometheus: &Prometheus) -> Result<()> {
    let (worker, apply) =
        (r#"node_group_name="worker""#, |content| lab.kubectl().apply_all(&[script("tune.sh", 100, content)]));
    lab.drover(&["hold", "host-2"])?;
    apply("touch /root/tuned")?;
    prometheus.wait_for(&panel_query("Share up to date")?, 0.5)?;
    prometheus.wait_for(&format!(r#"drover_marked_nodes{{{worker}, mark="Held"}}"#), 1.0)?;
    lab.drover(&["release", "host-2"])?;
    wait_until_settled(lab, "worker")?;
    prometheus.wait_for(&format!(r#"drover_operations_total{{{worker}, type="Update", outcome="Succeeded"}}"#), 2.0)?;

    require_approval(lab, "worker")?;
    apply("bb-deckhouse-get-disruptive-update-approval")?;
    wait_until_pending(prometheus, "DroverApprovalNeeded", worker)?;
    apply("exit 3")?;
    wait_until_pending(prometheus, "DroverRolloutHalted", &format!(r#"{worker}, node="host-1""#))?;
    prometheus.wait_for(&format!(r#"drover_operations_total{{{worker}, type="Update", outcome="Failed"}}"#), 1.0)
}

fn check_drains(lab: &Lab, prometheus: &Prometheus) -> Result<()> {
    lab.kubectl().apply_all(&[json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "batch", "annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        "spec": {"nodeName": "host-2", "containers": [{"name": "batch", "image": IMAGE}]},
    })])?;
    lab.kubectl().run(&["annotate", "node", "host-2", "update.node.deckhouse.io/draining=ann"])?;
    prometheus.wait_for(r#"count(drover_node_problem_age_seconds{node="host-2", problem="DrainBlocked"})"#, 1.0)?;
    prometheus.wait_for(r#"drover_open_operations{type="Drain", phase="Waiting", reason="DrainBlocked"}"#, 1.0)?;
    lab.drover(&["drain", "host-1", "--yes"])?;
    prometheus.wait_for(&panel_query("In maintenance")?, 1.0)?;
    prometheus.wait_for("sum(drover_drain_duration_seconds_count)", 1.0)?;
    assert_eq!(prometheus.values(&panel_query("Not Ready")?)?, [0.0]);
    Ok(())
}

fn check_supply(lab: &Lab, prometheus: &Prometheus) -> Result<()> {
    prometheus.wait_for(r#"drover_cloud_machines{node_group_name="elastic", phase="Joining"}"#, 1.0)?;
    let manifests = lab.cloud(CloudKind::External).manifests()?;
    let mut broken = manifests.into_iter().find(|it| it["kind"] == "CloudProvider").context("it has no provider")?;
    broken["metadata"]["name"] = "broken".into();
    broken["spec"]["secretRef"]["name"] = "missing".into();
    // No host of the lab has this one's address.
    lab.kubectl().apply_all(&[broken, static_instance(&lab.host(9)), static_group("edge", 1)])?;
    wait_until_pending(prometheus, "DroverProviderFailing", r#"provider="broken""#)?;
    wait_until_pending(prometheus, "DroverNodeGroupError", r#"node_group_name="elastic", reason="ProviderAmbiguous""#)?;
    wait_until_pending(prometheus, "DroverNodeGroupShort", r#"node_group_name="edge""#)
}

/// Four nodes whose kubelets fell silent long ago, and one in no group.
fn check_storm(lab: &Lab, prometheus: &Prometheus) -> Result<()> {
    let node = |name: &str, group: &str| {
        let labels = json!({"node.deckhouse.io/group": group, "topology.kubernetes.io/zone": "a"});
        let silent = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
            "status": {"conditions": [silent]},
        })
    };
    let (mut rack, mut repair) = (static_group("rack", 0), policy("rack", &json!({})));
    rack["spec"] = json!({"nodeType": "Static"});
    repair["spec"] = json!({"nodeGroups": ["rack"], "repair": {"enabled": true}});
    // The first has its Repair before the storm begins, and the last gets none. For the two between, it is a race.
    lab.kubectl().apply_all(&[rack, repair, node("rack-1", "rack"), node("stray", "gone")])?;
    prometheus.wait_for(r#"drover_open_repairs{node_group_name="rack", cause="NotReady"}"#, 1.0)?;
    lab.kubectl().apply_all(&[node("rack-2", "rack"), node("rack-3", "rack")])?;
    prometheus.wait_for(r#"drover_freeze_info{node_group_name="rack", reason="Storm"}"#, 1.0)?;
    lab.kubectl().apply_all(&[node("rack-4", "rack")])?;
    for alert in ["DroverNodesUnavailable", "DroverNodeShareUnavailable", "DroverHostUnreachable", "DroverRepairFrozen"]
    {
        wait_until_pending(prometheus, alert, r#"node_group_name="rack""#)?;
    }
    prometheus.wait_for(r#"drover_frozen_nodes{node_group_name="rack"}"#, 4.0)?;
    prometheus.wait_for(r#"drover_node_problems{node_group_name="edge", problem="Unreachable"}"#, 1.0)?;
    // The panel reads a recording rule, which is a step behind the scrape.
    prometheus.wait_for(&panel_query("Not Ready")?, 4.0)
}

/// By now the leader has a series of each metric, and the manual must list just those.
fn check_exposition(lab: &Lab, prometheus: &Prometheus) -> Result<()> {
    let (exposition, manual) = (lab.controller().metrics()?, read(MANUAL)?);
    let name = |line: &str| match line.strip_prefix("# TYPE ")?.split_once(' ')? {
        (name, "counter") => Some(format!("{name}_total")),
        (name, "info") => Some(format!("{name}_info")),
        (name, _) => Some(name.to_owned()),
    };
    let first_cells = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split(" |").next());
    let listed = first_cells.flat_map(|cell| cell.split('`').step_by(2));
    let is_metric = |name: &&str| ["d8_", "drover_", "process_"].iter().any(|prefix| name.starts_with(prefix));
    let mut exported = BTreeSet::from_iter(exposition.lines().filter_map(name));
    // The test of node pressure has a kubelet evict a pod.
    exported.insert("drover_kubelet_evictions_total".into());
    let listed = BTreeSet::from_iter(listed.filter(is_metric).map(String::from));
    let odd = Vec::from_iter(exported.symmetric_difference(&listed));
    ensure!(odd.is_empty(), "the controller and the manual differ in {odd:?}");

    let pid = lab.controller().pid().context("the controller does not run")?;
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
    let kibibytes = rollup.split_whitespace().skip_while(|word| *word != "Rss:").nth(1).context("it has no Rss")?;
    let bytes = kibibytes.parse::<f64>()? * 1024.0;
    let shown = "process_resident_memory_bytes and drover_leader == 1";
    prometheus.wait_for(&format!("abs(({shown}) / {bytes} - 1) < bool 0.25"), 1.0)
}

fn check_change_of_leader(lab: &Lab, prometheus: &Prometheus) -> Result<()> {
    let pending_since = r#"ALERTS_FOR_STATE{alertname="DroverNodesUnavailable"}"#;
    let since = prometheus.values(pending_since)?;
    ensure!(since.len() == 1, "there are these alerts: {since:?}");
    lab.controller().kill()?;
    wait_until_pending(prometheus, "DroverNoLeader", "")?;
    // It spares the standby the rest of its wait.
    lab.kubectl().delete("--namespace=drover-system leases --all")?;
    lab.drover(&["pause"])?;
    wait_until_pending(prometheus, "DroverPaused", "")?;
    assert_eq!(prometheus.values(pending_since)?, since);
    // What the first leader saw end is not counted again.
    prometheus.wait_for("sum(drover_operations_total{type='Update'})", 0.0)?;
    lab.controller_named(STANDBY).kill()?;
    wait_until_pending(prometheus, "DroverControllerAbsent", "")
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn check_rules(prometheus: &Prometheus) -> Result<()> {
    assert_eq!(prometheus.failed_evaluations(), [""; 0]);
    let (loaded, mut idle) = (prometheus.get("rules", &[])?, Vec::new());
    for rule in list(&loaded["groups"]).flat_map(|group| list(&group["rules"])) {
        ensure!(rule["health"] == "ok", "{rule}");
        if prometheus.history(&text(&rule["query"]))?.is_empty() {
            idle.push(text(&rule["name"]));
        }
    }
    // These wait for an age of minutes or hours.
    assert_eq!(idle, ["DroverDrainBlocked", "DroverOperationStuck"]);
    Ok(())
}

fn dashboard() -> Result<Value> {
    Ok(serde_json::from_str(&read("grafana.json")?)?)
}

/// As Grafana sends it, with all groups chosen.
fn interpolated(target: &Value) -> String {
    text(&target["expr"]).replace("$group", ".*").replace("$__rate_interval", "1m")
}

/// A panel's first query.
fn panel_query(title: &str) -> Result<String> {
    let dashboard = dashboard()?;
    let panel = list(&dashboard["panels"]).find(|panel| panel["title"] == title);
    Ok(interpolated(&panel.with_context(|| format!("there is no panel {title}"))?["targets"][0]))
}

fn check_dashboard(prometheus: &Prometheus) -> Result<()> {
    let dashboard = dashboard()?;
    for panel in list(&dashboard["panels"]).filter(|panel| panel["type"] != "row") {
        let title = &panel["title"];
        ensure!(list(&panel["targets"]).next().is_some(), "panel {title} has no query");
        for target in list(&panel["targets"]) {
            let found = prometheus.history(&interpolated(target))?;
            let mut samples = found.iter().flat_map(|series| list(&series["values"]));
            ensure!(samples.any(|it| number(it).is_ok_and(f64::is_finite)), "panel {title} gets nothing from {target}");
            let legend = text(&target["legendFormat"]);
            let in_legend = legend.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
            let columns = panel["transformations"][0]["options"]["renameByName"].as_object().into_iter().flatten();
            for label in in_legend.chain(columns.map(|(label, _)| label.as_str()).filter(|it| *it != "Value")) {
                let is_there = found.iter().any(|series| series["metric"][label].is_string());
                ensure!(is_there, "panel {title} shows the label {label}, which no series has");
            }
        }
    }
    let chooser = text(&dashboard["templating"]["list"][1]["query"]);
    let arguments = chooser.strip_prefix("label_values(").and_then(|it| it.strip_suffix(')')?.split_once(", "));
    let (metric, label) = arguments.context("the second variable does not list a label's values")?;
    let groups = prometheus.get(&format!("label/{label}/values"), &[("match[]", metric)])?;
    assert_eq!(groups, json!(["edge", "elastic", "rack", "worker"]));
    Ok(())
}
