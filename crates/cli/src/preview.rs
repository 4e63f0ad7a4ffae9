//! `drover plan`: shows what the controller's own planner makes of the cluster with some manifests applied.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use drover_api::status::Reason;
use drover_planner::{MachinePreview, Preview, PreviewedNode};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::core::{PartialObjectMeta, Selector};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;

use crate::cluster::{self, Connection};
use crate::terminal::{self, Output};
use crate::{check, render};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    files: check::Arguments,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GroupPlan {
    group: String,
    refusal: Option<Reason>,
    revision: Option<String>,
    disruptions: Vec<String>,
    may_disrupt: Vec<String>,
    at_once: usize,
    nodes: Vec<NodePlan>,
    machines: MachinePreview,
    /// By node that is taken in, what it gets.
    adopted: BTreeMap<String, Vec<String>>,
    diff: String,
}

#[derive(Serialize)]
struct NodePlan {
    name: String,
    waits: Vec<String>,
    /// Those that a disruption would move.
    pods: Vec<String>,
}

pub async fn run(Arguments { files, output }: Arguments, connection: &Connection) -> Result<()> {
    let manifests = check::with_valid_inputs(&files, |inputs| inputs.manifests())?;
    let (client, _) = connection.open().await?;
    let planner = connection.planner(&client).await?;
    let guarded = guarded_pods(&client).await?;
    let previews = planner.preview(manifests, Timestamp::now()).into_iter();
    let plans: Vec<_> = previews.map(|preview| group_plan(preview, &guarded)).collect();
    if output.is_json() {
        terminal::json(&plans)?;
    } else {
        plans.iter().flat_map(lines).try_for_each(|line| terminal::file_line(&line))?;
    }
    let is_accepted = |plan: &GroupPlan| plan.refusal.is_none() && plan.machines.obstacle.is_none();
    ensure!(plans.iter().all(is_accepted), "the controller would refuse some of this");
    Ok(())
}

/// By pod, the PodDisruptionBudget that allows no eviction now.
async fn guarded_pods(client: &Client) -> Result<BTreeMap<String, String>> {
    let budgets =
        cluster::list_if_served(&Api::<PodDisruptionBudget>::all(client.clone()), ListParams::default()).await?;
    let mut guarded = BTreeMap::new();
    for budget in budgets.into_iter().flatten() {
        let is_spent =
            budget.status.as_ref().is_none_or(|status| Option::from(status.disruptions_allowed).unwrap_or(0) == 0);
        let selector = budget.spec.as_ref().and_then(|spec| Selector::try_from(spec.selector.clone()?).ok());
        let Some((namespace, selector)) = budget.namespace().zip(selector).filter(|_| is_spent) else { continue };
        let pods = Api::<PartialObjectMeta<Pod>>::namespaced(client.clone(), &namespace);
        let pods = cluster::list_if_served(&pods, ListParams::default().labels_from(&selector)).await?;
        guarded.extend(pods.iter().flatten().map(|pod| (format!("{namespace}/{}", pod.name_any()), budget.name_any())));
    }
    Ok(guarded)
}

fn group_plan(preview: Preview, guarded: &BTreeMap<String, String>) -> GroupPlan {
    let may_disrupt = !preview.disruptions.is_empty() || !preview.doubts.is_empty();
    let node_plan = |node: PreviewedNode| {
        let pods = if may_disrupt && preview.drains { node.pods } else { Vec::new() };
        let blockers = pods.iter().filter_map(|(pod, opt_out)| match (opt_out, guarded.get(pod)) {
            (Some(key), _) => Some(format!("pod {pod} opts out of eviction with {key}")),
            (None, budget) => Some(format!("PodDisruptionBudget {} allows no eviction of pod {pod}", budget?)),
        });
        let reasons = node.wait.into_iter().chain(node.approval.filter(|_| may_disrupt));
        let waits = reasons.map(|reason| reason.message).chain(blockers).collect();
        NodePlan { name: node.name, waits, pods: pods.into_iter().map(|(pod, _)| pod).collect() }
    };
    let text = |bundle| render::lines(bundle).join("\n") + "\n";
    let old = preview.before.as_deref().map(text).unwrap_or_default();
    let new = preview.after.as_ref().map_or(old.clone(), |after| text(&after.bundle));
    GroupPlan {
        nodes: preview.nodes.into_iter().map(node_plan).collect(),
        machines: preview.machines,
        adopted: preview.adopted.into_iter().collect(),
        group: preview.group,
        revision: preview.after.as_ref().ok().map(|after| after.revision.clone()),
        refusal: preview.after.err(),
        disruptions: preview.disruptions,
        may_disrupt: preview.doubts,
        at_once: preview.at_once,
        diff: similar::TextDiff::from_lines(&old, &new).unified_diff().context_radius(2).to_string(),
    }
}

fn lines(plan: &GroupPlan) -> Vec<String> {
    let heading = match (&plan.refusal, plan.nodes.len()) {
        (Some(refusal), _) => format!("keeps its bundle, because {}", refusal.message),
        (None, 0) => "no node is updated".into(),
        (None, count) => {
            format!("{} to update: a canary, then {} at a time", terminal::count(count, "node"), plan.at_once)
        }
    };
    let mut lines = vec![format!("NodeGroup {}: {heading}", plan.group)];
    lines.extend(plan.disruptions.iter().map(|change| format!("  Disruptive: {change}")));
    lines.extend(plan.may_disrupt.iter().map(|doubt| format!("  May be disruptive: {doubt}")));
    for (place, node) in (1..).zip(&plan.nodes) {
        let pods = (!node.pods.is_empty()).then(|| format!(", whose drain moves {}", terminal::names(&node.pods)));
        lines.push(format!("  {place}. {}{}", node.name, pods.unwrap_or_default()));
        lines.extend(node.waits.iter().map(|wait| format!("     Waits: {wait}")));
    }
    let mut by_changes = BTreeMap::<_, Vec<_>>::new();
    plan.adopted.iter().for_each(|(node, changes)| by_changes.entry(changes).or_default().push(node.clone()));
    for (changes, nodes) in by_changes {
        lines.push(format!("  Adopts {}, with {}.", terminal::names(&nodes), changes.join(", ")));
    }
    lines.extend(machine_lines(&plan.machines));
    lines.extend(plan.diff.lines().map(String::from));
    lines
}

/// Indented. There are none if nothing happens to the group's machines.
pub fn machine_lines(machines: &MachinePreview) -> Vec<String> {
    let mut by_zone = BTreeMap::<&str, usize>::new();
    machines.created.iter().for_each(|zone| *by_zone.entry(zone).or_default() += 1);
    let created = Vec::from_iter(by_zone.iter().map(|(zone, count)| format!("{count} in {zone}")));
    let lists = [
        ("Machines that are made", &created),
        ("Machines that are replaced", &machines.replaced),
        ("Machines that are drained and deleted", &machines.deleted),
        ("Machines that should go, and stay until you retire or replace them", &machines.kept),
    ];
    let filled = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let obstacle =
        machines.obstacle.iter().map(|it| format!("  No machine is made or deleted, because {}", it.message));
    obstacle.chain(filled.map(|(title, names)| format!("  {title}: {}.", terminal::names(names)))).collect()
}
