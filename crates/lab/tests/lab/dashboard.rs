//! `drover dashboard` in a real browser. One tab stays open while the cluster changes under it.

use std::process::Command;

use anyhow::Result;
use drover_lab::browser::{Browser, Dashboard};
use drover_lab::manifests::{deployment, policy, script};
use drover_lab::{Lab, test_with_hosts};
use serde_json::{Value, json};

use crate::rollouts::wait_until_settled;
use crate::support::{join_workers, start_controller, start_drover};

const MARKUP: &str = r#""><img src=x id=planted onerror="document.title='run'"><b>&amp;"#;

#[test]
fn the_dashboard_follows_a_cluster_without_a_reload_and_says_when_it_cannot() -> Result<()> {
    test_with_hosts(1, |lab| {
        lab.install_drover()?;
        let dashboard = Dashboard::start(lab, &[])?;
        let mut browser = Browser::start(lab)?;
        let page = &mut browser;
        page.open(dashboard.url())?;
        page.evaluate("window.isFirstLoad = true")?;
        page.wait_for_text(".notice", "no controller is running")?;
        page.wait_for_text(".groups", "There is no NodeGroup")?;

        start_controller(lab)?;
        lab.kubectl().apply_all(&[plain_group("batch"), no_disk_thresholds()])?;
        lab.simulate_nodes("batch", 3)?;
        join_workers(lab, 1)?;
        page.wait_for_text("[data-group=worker] .tile.ready", "host-1")?;
        page.wait_for_text("[data-group=batch]", "3 of 3 Ready")?;
        page.wait_for("document.querySelector('[data-freshness=live]') && !document.querySelector('#page .notice')")?;
        check_rollout(lab, page)?;
        check_markup_stays_text(lab, page)?;
        check_finding_a_node(page)?;
        check_views_list_nothing(lab, &dashboard)?;
        check_colours_and_policy(page)?;
        check_outage(lab, page)?;
        assert_eq!(page.evaluate("window.isFirstLoad")?, true);

        drop(dashboard);
        page.wait_for_text("#lost", "does not answer")?;
        assert!(is_grey(page)?);
        check_few_rights_and_no_drover(lab, page)
    })
}

fn check_rollout(lab: &Lab, page: &mut Browser) -> Result<()> {
    lab.kubectl().apply_all(&[script("slow.sh", 100, "until [[ -e /root/go ]]; do sleep 0.2; done")])?;
    page.wait_for_text("[data-group=worker] .rollout", "0 of 1 done")?;
    page.wait_for_text(".tile.working", "host-1\nUpdating")?;
    page.wait_for_text("#operations", "drover logs host-1")?;
    lab.host(1).run("touch /root/go")?;
    page.wait_for_text("#timeline", "host-1 Update succeeded")?;
    page.wait_for_text(".tile.ready", "host-1")?;
    page.wait_for("!document.querySelector('.rollout, #operations li')")
}

fn check_markup_stays_text(lab: &Lab, page: &mut Browser) -> Result<()> {
    lab.drover(&["pause", "--reason", MARKUP])?;
    lab.drover(&["hold", "sim-2", "--reason", MARKUP])?;
    lab.drover(&["drain", "sim-3", "--yes", "--no-wait"])?;
    let condition = json!({"type": "Ready", "status": "False", "message": MARKUP});
    let status = json!({"conditions": [condition]});
    let stray = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "stray"}, "status": status});
    lab.kubectl().apply_all(&[stray])?;
    for place in [".notice", "#problems", "#timeline", "#operations"] {
        page.wait_for_text(place, MARKUP)?;
    }
    page.wait_for_text("#operations code", "drover resume")?;
    page.wait_for_text(".tile.held", "sim-2")?;
    page.wait_for_text(".tile.down", "stray")?;
    page.click(".tile.down")?;
    page.wait_for_text("#detail", &format!("Not Ready: {MARKUP}"))?;
    assert_eq!(page.evaluate("document.querySelectorAll('#planted').length")?, 0);
    page.click("#close")?;
    page.wait_for("!document.querySelector('#detail')")
}

fn check_finding_a_node(page: &mut Browser) -> Result<()> {
    let shows =
        |names: &str| format!("[...document.querySelectorAll('.tile b')].map(it => it.innerText).join() == '{names}'");
    page.click(".legend .held")?;
    page.wait_for(&shows("sim-2"))?;
    page.evaluate("history.back()")?;
    page.wait_for(&shows("sim-1,sim-2,sim-3,host-1,stray"))?;
    page.click("input")?;
    page.type_text("SIM")?;
    page.wait_for(&shows("sim-1,sim-2,sim-3"))?;
    // The field must have kept its focus and its text through that change.
    page.type_text("-1")?;
    page.wait_for(&shows("sim-1"))?;
    page.evaluate("document.querySelector('input').select()")?;
    page.type_text(" ")?;
    page.wait_for(&shows("sim-1,sim-2,sim-3,host-1,stray"))
}

/// They come from the machine's own loopback, as those of a person who tries the demo.
fn check_views_list_nothing(lab: &Lab, dashboard: &Dashboard) -> Result<()> {
    const VIEWS: usize = 10;
    let (url, before) = (dashboard.relay()?, lists_of_nodes(lab)?);
    let pages = Command::new("curl").args(["--noproxy", "*", "--max-time", "60"]).args([&url; VIEWS]).output()?;
    assert_eq!(String::from_utf8(pages.stdout)?.matches(r#"title="host-1: Ready""#).count(), VIEWS);
    // The control plane may list them too.
    assert!(before > 0 && lists_of_nodes(lab)? < before + VIEWS);
    Ok(())
}

fn check_colours_and_policy(page: &mut Browser) -> Result<()> {
    for (scheme, is_dark) in [("dark", true), ("light", false)] {
        page.prefer_colours(scheme)?;
        assert_eq!(page.evaluate(r"getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128")?, is_dark);
    }
    let shapes = "[...document.querySelectorAll('.legend .mark')].map(it => getComputedStyle(it))
        .map(it => it.backgroundImage + it.borderStyle)";
    assert_eq!(page.evaluate(&format!("new Set({shapes}).size"))?, 11, "each state has a shape of its own");
    assert_eq!(page.take_complaints()?, [""; 0]);

    page.evaluate("document.head.append(Object.assign(document.createElement('script'), {text: 'hasRun = true'}))")?;
    assert_eq!(page.evaluate("window.hasRun")?, Value::Null);
    assert!(page.take_complaints()?.concat().contains("Content Security Policy"));
    Ok(())
}

fn check_outage(lab: &Lab, page: &mut Browser) -> Result<()> {
    assert!(!is_grey(page)?);
    lab.api_server(1).stop()?;
    page.wait_for_text(".notice", "the API server is out of reach")?;
    page.wait_for_text(".freshness", "Not live")?;
    page.wait_for_text(".tile", "host-1")?;
    assert!(is_grey(page)?);

    lab.api_server(1).start()?;
    lab.kubectl().delete("node stray")?;
    page.wait_for("document.querySelector('[data-freshness=live]') && !document.querySelector('.tile[href$=stray]')")
}

fn check_few_rights_and_no_drover(lab: &Lab, page: &mut Browser) -> Result<()> {
    let kubectl = lab.kubectl();
    kubectl.run(&["create", "clusterrole", "looker", "--verb=list,watch", "--resource=nodes,nodegroups"])?;
    kubectl.run(&["create", "clusterrolebinding", "looker", "--clusterrole=looker", "--user=looker"])?;
    let (looker, administrator) = (Dashboard::start(lab, &["--as=looker"])?, Dashboard::start(lab, &[])?);
    page.open(looker.url())?;
    page.wait_for_text(".notice", "you may not list and watch NodePolicies, Hosts, Operations")?;
    page.wait_for_text(".freshness", "Incomplete")?;
    page.wait_for_text("[data-group=worker]", "host-1")?;
    page.wait_for_text("#operations", "have not been read")?;

    page.open(administrator.url())?;
    page.wait_for_text(".freshness", "Live")?;
    lab.controller().kill()?;
    kubectl.delete("crd nodegroups.deckhouse.io")?;
    page.wait_for_text(".notice", "drover is not installed")
}

fn is_grey(page: &mut Browser) -> Result<bool> {
    Ok(page.evaluate("getComputedStyle(document.querySelector('main')).filter")? == "grayscale(1)")
}

fn lists_of_nodes(lab: &Lab) -> Result<usize> {
    let metrics = lab.kubectl().run(&["get", "--raw=/metrics"])?;
    let parts = ["apiserver_request_total{", r#"resource="nodes""#, r#"verb="LIST""#];
    let series = metrics.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
    series.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<usize>()?)).sum()
}

fn plain_group(name: &str) -> Value {
    let spec = json!({"nodeType": "Static"});
    json!({"apiVersion": "deckhouse.io/v1", "kind": "NodeGroup", "metadata": {"name": name}, "spec": spec})
}

/// Hosts share this machine's disk, and would be under pressure if that is fairly full.
fn no_disk_thresholds() -> Value {
    policy("disk", &json!({"kubelet": {"evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"}}}))
}

#[test]
#[ignore = "writes docs/dashboard.png"]
fn take_the_dashboards_screenshot() -> Result<()> {
    test_with_hosts(6, |lab| {
        let kubectl = lab.kubectl();
        start_drover(lab)?;
        kubectl.apply_all(&[plain_group("simulated"), no_disk_thresholds()])?;
        lab.simulate_nodes("simulated", 240)?;
        join_workers(lab, 6)?;
        wait_until_settled(lab, "worker")?;
        let (dashboard, mut page) = (Dashboard::start(lab, &[])?, Browser::start(lab)?);
        page.open(dashboard.url())?;

        let mut ledger = deployment("ledger", 1);
        ledger["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": "sim-78"});
        kubectl.apply_all(&[ledger])?;
        kubectl.run(&["create", "pdb", "ledger", "--selector=app=ledger", "--min-available=1"])?;
        kubectl.wait_for("deployment ledger", |it| it["status"]["readyReplicas"] == 1)?;
        lab.drover(&["drain", "sim-78", "--yes", "--no-wait"])?;
        lab.drover(&["hold", "sim-166", "--reason", "a long job runs here"])?;
        page.wait_for_text("#operations", "DrainBlocked")?;

        kubectl.apply_all(&[script("tune.sh", 100, "sleep 10")])?;
        page.wait_for_text(".rollout", "3 of 6 done")?;
        page.wait_for_text(".tile.working", "host-4\nUpdating")?;
        page.prefer_colours("light")?;
        Ok(std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/dashboard.png"), page.screenshot()?)?)
    })
}
