//! `drover explain`: the reasons that bear on one node, group or pod.

use anyhow::{Context, Result, ensure};
use drover_api::cloud::Instance;
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::names::{GROUP_LABEL, is_dns_name};
use drover_api::status::Reason;
use drover_planner::Planner;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{Problem, Report, forecast};
use crate::cluster::{Connection, NO_CONTROLLER, call_if_present};
use crate::terminal::{self, Output};

#[derive(clap::Args)]
pub struct Arguments {
    subject: Subject,
    /// Its name; for a pod, NAME or NAMESPACE/NAME
    name: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    Node,
    Group,
    Pod,
}

pub async fn run(Arguments { subject, name, output }: Arguments, connection: &Connection) -> Result<()> {
    ensure!(name.splitn(2, '/').all(is_dns_name), "{name:?} is not a name; give it in lower case, as kubectl shows it");
    let (client, _) = connection.open().await?;
    let report = super::read(&client, Timestamp::now()).await?;
    let (reasons, if_node_dies) = match subject {
        Subject::Node => {
            (of_node(&client, &report, &name).await?, forecast::read(&client, &report, &name, None).await?)
        }
        Subject::Group => (of_group(&report, &name)?, None),
        Subject::Pod => {
            let pod = find_pod(&client, &name).await?;
            match pod.spec.as_ref().and_then(|spec| spec.node_name.clone()) {
                Some(node) => {
                    (of_node(&client, &report, &node).await?, forecast::read(&client, &report, &node, Some(pod)).await?)
                }
                None => (of_pending_pod(&mut connection.planner(&client).await?, &pod), None),
            }
        }
    };
    if report.controller.is_none() {
        terminal::warning(format_args!("this may be out of date, because {NO_CONTROLLER}"));
    }
    if output.is_json() {
        return terminal::json(&json!({"reasons": reasons, "ifNodeDies": if_node_dies}));
    }
    if reasons.is_empty() {
        terminal::result(format_args!("{name} waits for nothing, and no work is due on it."))?;
    }
    reasons.iter().try_for_each(|it| terminal::result(format_args!("{} {}: {}", it.kind, it.name, it.reason)))?;
    if_node_dies.iter().flat_map(forecast::Forecast::lines).try_for_each(terminal::result)
}

async fn find_pod(client: &Client, pod: &str) -> Result<Pod> {
    let (namespace, name) = pod.split_once('/').unwrap_or((client.default_namespace(), pod));
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let found = call_if_present(format!("read pod {pod}"), pods.get(name)).await?;
    found.with_context(|| format!("there is no pod {name} in namespace {namespace}; give NAMESPACE/NAME"))
}

/// These are not stored, since that would take a write for each pod.
fn of_pending_pod(planner: &mut Planner, pod: &Pod) -> Vec<Problem> {
    let name = format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
    let (verdict, groups) = planner.explain_pod(&name, Timestamp::now()).unwrap_or_else(|| {
        let message = "no machine is added for it: the scheduler has not found it unschedulable, or has chosen pods to \
            preempt for it, or it is ending or a DaemonSet's; see `kubectl describe pod`";
        (Reason::new("NotConsidered", message), Vec::new())
    });
    let groups = groups.into_iter().map(|(group, reason)| Problem::new::<NodeGroup>(&group, reason));
    [Problem::new::<Pod>(&name, verdict)].into_iter().chain(groups).collect()
}

fn concerns(report: &Report, problem: &Problem, node: &str) -> bool {
    match problem.kind.as_str() {
        "Operation" => report.operations.iter().any(|it| it.name_any() == problem.name && it.spec.node == node),
        "StaticInstance" => report.hosts.iter().any(|host| {
            host.name_any() == node && host.spec.identity.instance.as_ref().is_some_and(|it| it.name == problem.name)
        }),
        "Host" | "Node" | "Instance" => problem.name == node,
        kind => kind == "Gate",
    }
}

async fn of_node(client: &Client, report: &Report, name: &str) -> Result<Vec<Problem>> {
    let node =
        call_if_present(format!("read Node {name}"), Api::<Node>::all(client.clone()).get_metadata(name)).await?;
    let host = report.hosts.iter().find(|host| host.name_any() == name);
    let instance = report.instances.iter().find(|instance| instance.name_any() == name);
    ensure!(
        node.is_some() || host.is_some() || instance.is_some(),
        "there is no node named {name}; `drover status` lists them"
    );
    let group = node.as_ref().and_then(|node| node.labels().get(GROUP_LABEL)).or(host.map(|host| &host.spec.group));
    let group = group.or(instance.filter(|_| node.is_none()).map(|instance| &instance.spec.group));
    let observer = report.observed_nodes.get(name).filter(|_| group.is_none());
    if let Some(group) = observer {
        let message = format!(
            "NodeGroup {group} only observes it, so nothing on it is changed; set spec.mode to Active in the NodePolicy that adopts it"
        );
        return Ok(vec![Problem::new::<Node>(name, Reason::new("OnlyObserved", message))]);
    }
    let status =
        report.node_groups.iter().find(|it| it.metadata.name.as_ref() == group).and_then(|it| it.status.as_ref());
    let Some((group, status)) = group.zip(status) else {
        let cure = format!("it is in no NodeGroup that exists, so drover leaves it alone; see its label {GROUP_LABEL}");
        return Ok(vec![Problem::new::<Node>(name, Reason::new("Unmanaged", cure))]);
    };
    let applied = host.and_then(|host| host.status.as_ref());
    let is_behind = applied.is_some_and(|it| {
        let lacks_round =
            status.halt.as_ref().is_some_and(|halt| halt.patch_round.is_some() && halt.patch_round != it.patch_round);
        it.applied_revision != status.target_revision || it.partial_revision.is_some() || lacks_round
    });
    let names_it = |problem: &Problem| problem.reason.message.split([' ', ',', ';', ':']).any(|word| word == name);
    let bears_on_it = |it: &&Problem| {
        concerns(report, it, name) || (it.kind == "NodeGroup" && it.name == *group && (is_behind || names_it(it)))
    };
    let unneeded = instance.and_then(Instance::unneeded_since).map(|since| {
        let message = format!(
            "since {} its pods fit on other nodes, so it is given back once the NodePolicy's scaleDown times have passed; \
             `drover hold {name}` keeps it",
            since.0
        );
        Problem::new::<Instance>(name, Reason::new("Unneeded", message))
    });
    Ok(report.problems.iter().filter(bears_on_it).cloned().chain(unneeded).collect())
}

fn of_group(report: &Report, name: &str) -> Result<Vec<Problem>> {
    let group = report.node_groups.iter().find(|group| group.name_any() == name);
    let group = group.with_context(|| format!("there is no NodeGroup {name}; `drover status` lists the groups"))?;
    let class = group.spec.cloud_instances.as_ref().map(|wanted| &wanted.class_reference);
    let hosts = report.hosts.iter().filter(|it| it.spec.group == name).map(ResourceExt::name_any);
    let machines = report.instances.iter().filter(|it| it.spec.group == name).map(ResourceExt::name_any);
    let members: Vec<_> = hosts.chain(machines).collect();
    let bears_on_it = |it: &&Problem| match it.kind.as_str() {
        "NodeGroup" => it.name == name,
        "Gate" | "FleetConfig" => true,
        kind if class.is_some_and(|class| class.kind == kind && class.name == it.name) => true,
        _ => members.iter().any(|member| concerns(report, it, member)),
    };
    Ok(report.problems.iter().filter(bears_on_it).cloned().collect())
}
