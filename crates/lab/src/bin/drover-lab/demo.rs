//! `./dev demo`: from nothing to pods on three nodes that drover joined.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use drover_lab::{CloudKind, Host, Lab, Machines, Mode, is_ready, manifests, wait_until};
use serde_json::Value;

const NODE_GROUP: &str = include_str!("../../../../../examples/node-group.yaml");
const GROUP: &str = "worker";
const NODES: u32 = 3;
const HOSTS: u8 = 4;
const JOIN_TIMEOUT: Duration = Duration::from_secs(300);

const WITHOUT_HOSTS: &str = "\
Real hosts need root, with the right to create namespaces. This lab has the real control plane and simulated nodes.
Left out: SSH, the agent, containerd, the kubelet, running containers, `./dev ssh` and `./dev fault`.";

const NEXT_WITH_HOSTS: &str = r#"
Try next:
  ./dev drover status
  ./dev dashboard
  ./dev kubectl get nodegroups,staticinstances,nodes
  ./dev kubectl exec deploy/web -- hostname
  ./dev kubectl patch nodegroup worker --type merge -p '{"spec":{"staticInstances":{"count":4}}}'
  ./dev drover retire host-2
  ./dev ssh host-1 journalctl -u drover-agent
  ./dev drover pressure host-1
  ./dev fault host-3 poweroff; sleep 30; ./dev drover history
  ./dev kubectl apply -f examples/elastic.yaml; ./dev kubectl scale deployment batch --replicas 2
  ./dev down"#;

const NEXT_WITHOUT_HOSTS: &str = r#"
Try next:
  ./dev drover status
  ./dev dashboard
  ./dev kubectl patch nodegroup worker --type merge -p '{"spec":{"nodeTemplate":{"labels":{"tier":"gold"}}}}'
  ./dev kubectl get nodes --show-labels
  ./dev down"#;

pub fn run(lab: &Lab) -> Result<()> {
    start_lab(lab, HOSTS)?;
    start_drover(lab, &[])?;
    let kubectl = lab.kubectl();
    kubectl.apply(NODE_GROUP)?;
    if lab.mode() == Mode::Isolated {
        eprintln!("Joining {NODES} hosts over SSH as NodeGroup {GROUP}");
        lab.start_bmcs()?;
        kubectl.apply_all(&lab.start_cloud(CloudKind::External, Machines::Hosts)?.manifests()?)?;
        kubectl.apply_all(&lab.hosts().iter().map(Host::static_instance_with_bmc).collect::<Result<Vec<_>>>()?)?;
    } else {
        kubectl.patch(&format!("nodegroup {GROUP}"), &serde_json::json!({"spec": {"staticInstances": null}}))?;
        lab.simulate_nodes(GROUP, NODES)?;
    }
    follow_joins(lab).context("the nodes did not join; `./dev report` prints the logs")?;

    eprintln!("Starting Deployment web");
    kubectl.apply_all(&[manifests::deployment("web", NODES)])?;
    kubectl.wait_for("deployment web", |web| web["status"]["readyReplicas"] == NODES)?;
    println!("\n{}", kubectl.run(&["get", "nodes"])?);
    print!("{}", kubectl.run(&["get", "pods", "--output=wide"])?);
    match lab.mode() {
        Mode::Isolated => println!("{NEXT_WITH_HOSTS}"),
        Mode::Loopback => println!("\n{WITHOUT_HOSTS}\n{NEXT_WITHOUT_HOSTS}"),
    }
    Ok(())
}

pub fn start_lab(lab: &Lab, hosts: u8) -> Result<()> {
    eprintln!("Starting the control plane of lab {:?}", lab.name());
    lab.up(Mode::available())?;
    if lab.mode() == Mode::Loopback {
        eprintln!("Starting no hosts, because they need root");
        return Ok(());
    }
    for host in lab.add_hosts(hosts)? {
        host.heal()?;
        eprintln!("  {} is up at {}", host.name(), host.address());
    }
    Ok(())
}

pub fn start_drover(lab: &Lab, flags: &[&str]) -> Result<()> {
    eprintln!("Installing drover and starting its controller (log: {})", lab.path("controller.log").display());
    lab.controller().kill()?;
    lab.install_drover()?;
    lab.controller().start(flags)
}

/// Prints each state of a host or node once, until the nodes can take pods.
fn follow_joins(lab: &Lab) -> Result<()> {
    let (started, mut printed) = (Instant::now(), HashSet::new());
    wait_until("the nodes to be Ready", JOIN_TIMEOUT, || {
        lab.controller().check_running()?;
        let objects = lab.kubectl().list("staticinstances,nodes")?;
        for line in objects.iter().filter_map(progress).filter(|line| printed.insert(line.clone())) {
            eprintln!("  {:>3} s  {line}", started.elapsed().as_secs());
        }
        let running = objects.iter().filter(|object| phase(object) == Some("Running")).count();
        let usable = objects.iter().filter(|object| takes_pods(object)).count();
        Ok(usable >= NODES as usize && (lab.mode() == Mode::Loopback || running >= NODES as usize))
    })
}

fn progress(object: &Value) -> Option<String> {
    let name = object["metadata"]["name"].as_str()?;
    if object["kind"] == "Node" {
        return Some(format!("{name}: node {}", if is_ready(object) { "is Ready" } else { "has registered" }));
    }
    let message = object["status"]["reason"]["message"].as_str();
    Some(format!("{name}: {}{}", phase(object)?, message.map(|text| format!(" ({text})")).unwrap_or_default()))
}

fn phase(instance: &Value) -> Option<&str> {
    instance["status"]["currentStatus"]["phase"].as_str()
}

fn takes_pods(object: &Value) -> bool {
    let has_template = object["metadata"]["labels"]["example.com/tier"].is_string();
    object["kind"] == "Node" && is_ready(object) && has_template && object["spec"]["taints"].is_null()
}
