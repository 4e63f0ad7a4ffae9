//! A network with no direct way out, and the settings that drover discovers or is given.

use anyhow::{Context, Result};
use drover_lab::network::{CLUSTER_DNS, CONTROL_ADDRESS, MIRROR_ADDRESS, POD_NETWORK, SERVICE_NETWORK};
use drover_lab::{Host, HostSpec, Lab, PATIENCE, test_with_hosts, wait_until};
use serde_json::json;

use crate::support::{join_workers, run_web, start_drover};

#[test]
fn a_host_joins_through_a_proxy_with_discovered_and_overridden_settings() -> Result<()> {
    test_with_hosts(0, |lab| {
        let host = lab.add_host(1, &HostSpec { mirror_only_by_proxy: true, ..HostSpec::default() })?;
        let (kubectl, mirror) = (lab.kubectl(), lab.mirror());
        start_drover(lab)?;
        wait_for_setting(lab, "apiServer.endpoints", &lab.api_url()?, "cluster-info")?;
        wait_for_setting(lab, "apiServer.certificateAuthority", "kubernetes", "cluster-info")?;
        wait_for_setting(lab, "dns.servers", CLUSTER_DNS, "kube-dns")?;
        wait_for_setting(lab, "dns.domain", "cluster.local", "kubeadm-config")?;

        let proxy = mirror.start_proxy()?;
        let overrides = json!({
            "proxy": {"httpProxy": proxy, "httpsProxy": proxy, "noProxy": ["intranet.test"]},
            "downloads": {"mirror": mirror.https_release_url()},
            "dns": {"domain": "chosen.test"},
        });
        kubectl.patch("fleetconfig default", &json!({"spec": overrides}))?;
        wait_for_setting(lab, "dns.domain", "chosen.test", "FleetConfig")?;
        join_workers(lab, 1)?;
        run_web(lab, 1)?;

        let log = mirror.proxy_log()?;
        for request in ["GET http://@/apt/", "CONNECT @:443", "CONNECT @:5000"] {
            assert!(log.contains(&request.replace('@', MIRROR_ADDRESS)), "no {request} in:\n{log}");
        }
        assert!(!log.contains(":6443"), "the API server must be reached directly:\n{log}");
        check_no_proxy(&host)?;

        let resolver = || kubectl.run(&["exec", "deploy/web", "--", "cat", "/etc/resolv.conf"]);
        wait_until("exec to work", PATIENCE, || Ok(resolver().is_ok()))?;
        let resolver = resolver()?;
        assert!(resolver.contains(CLUSTER_DNS) && resolver.contains("svc.chosen.test"), "{resolver}");
        Ok(())
    })
}

fn wait_for_setting(lab: &Lab, name: &str, value: &str, source: &str) -> Result<()> {
    let mut status = String::new();
    let waited = wait_until(&format!("{name} to be {value} from {source}"), PATIENCE, || {
        status = lab.drover(&["status"])?;
        Ok(status.lines().any(|line| line.starts_with(name) && line.contains(value) && line.contains(source)))
    });
    waited.context(status)
}

/// Reads what the running containerd was given, not the file that should have given it.
fn check_no_proxy(host: &Host) -> Result<()> {
    let environment =
        host.run("tr '\\0' '\\n' </proc/$(systemctl show --property MainPID --value containerd)/environ")?;
    let list = environment.lines().find_map(|line| line.strip_prefix("NO_PROXY=")).context("NO_PROXY is not set")?;
    let address = host.address().to_string();
    for entry in ["intranet.test", "localhost", CONTROL_ADDRESS, POD_NETWORK, SERVICE_NETWORK, &address, "chosen.test"]
    {
        assert!(list.split(',').any(|listed| listed.trim_start_matches('.') == entry), "no {entry} in {list}");
    }
    Ok(())
}
