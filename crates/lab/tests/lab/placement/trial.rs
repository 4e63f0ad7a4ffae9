//! One case, played out. No check depends on which of the nodes that it allows the scheduler prefers.

use std::borrow::Cow;
use std::cell::RefCell;

use anyhow::{Context, Result, bail, ensure};
use drover_placement::{Growth, Model, Offer, Resources, Shape, Site, Verdict};
use serde_json::{Value, from_value, json};

use super::case::{Case, Resident};
use super::cluster::{Cluster, name, shape};
use super::fixtures::{Fixtures, container};
use super::pods::HOSTNAME;

#[derive(Debug, Default)]
pub struct Figures {
    cases: usize,
    pods: usize,
    stuck: usize,
    machines: usize,
    /// Machines that the scheduler left empty, when it was free to choose, while a pod that they were for got no node.
    idle_machines: usize,
    /// Rounds that bought machines, in all and in one case.
    rounds: usize,
    most_rounds: usize,
    answers_compared: usize,
}

pub struct Trial<'a> {
    cluster: &'a Cluster,
    fixtures: &'a Fixtures,
    case: &'a Case,
    figures: &'a RefCell<Figures>,
    /// These two are by workload.
    shapes: Vec<Shape>,
    waiting: Vec<usize>,
    /// By pool.
    bought: Vec<usize>,
    /// In the model's order.
    nodes: Vec<Node>,
}

struct Node {
    object: Value,
    site: Site<'static>,
    /// The daemons first.
    pods: Vec<Shape>,
    daemons: usize,
    /// A workload.
    bought_for: Option<usize>,
}

impl<'a> Trial<'a> {
    pub fn new(cluster: &'a Cluster, fixtures: &'a Fixtures, case: &'a Case, figures: &'a RefCell<Figures>) -> Self {
        let (waiting, bought) = (case.workloads.iter().map(|it| it.1).collect(), vec![0; case.pools.len()]);
        Self { cluster, fixtures, case, figures, shapes: Vec::new(), waiting, bought, nodes: Vec::new() }
    }

    pub async fn run(mut self) -> Result<()> {
        self.set_up().await?;
        let (pods, mut rounds) = (self.waiting.iter().sum::<usize>(), 0);
        // A round that plans anything buys a machine or ends with a pod more on a node.
        for _ in 0..=pods + self.case.pools.iter().map(|pool| pool.room).sum::<usize>() {
            let pending = Vec::from_iter(self.waiting.iter().enumerate().flat_map(|(it, count)| vec![it; *count]));
            let shapes = Vec::from_iter(pending.iter().map(|workload| &self.shapes[*workload]));
            let growth = self.model(None).grow(&shapes, &self.offers()?);
            if growth.order.is_empty() {
                self.record(pods, rounds);
                return self.tempt_the_stuck().await;
            }
            rounds += usize::from(!growth.machines.is_empty());
            self.rehearse(&growth, &pending).await?;
            self.schedule_freely().await?;
        }
        bail!("the model keeps finding places that the scheduler does not use")
    }

    async fn set_up(&mut self) -> Result<()> {
        for (pod, _) in &self.case.workloads {
            self.shapes.push(self.cluster.admitted(pod).await?);
        }
        for (index, (template, residents)) in self.case.nodes.iter().enumerate() {
            let mut node = self.boot(template, &format!("node-{index}")).await?;
            for Resident { pod, is_ending } in residents {
                let mut pod = self.cluster.named(pod);
                pod["spec"]["nodeName"] = name(&node.object).into();
                // It is there whether it fits or not, and must not be evicted.
                pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
                let stored = self.cluster.create(&pod).await?;
                node.pods.push(shape(&if *is_ending { self.cluster.delete(&pod, 3600).await? } else { stored })?);
            }
            self.nodes.push(node);
        }
        self.cluster.settle().await
    }

    /// Buys the machines, and has the scheduler confirm each placement by steering a pod to it. Then deletes those pods.
    async fn rehearse(&mut self, growth: &Growth, pending: &[usize]) -> Result<()> {
        let (mut stand_ins, expected_nodes) = (Vec::new(), self.nodes.len() + growth.machines.len());
        for &index in &growth.order {
            let workload = pending[index];
            let node = match growth.verdicts[index] {
                Verdict::Stuck => bail!("a stuck pod has a place in {growth:?}"),
                Verdict::Fits(node) => node.0,
                Verdict::Grows(machine) => {
                    let (pool, node) = growth.machines[machine];
                    if node.0 == self.nodes.len() {
                        self.buy(pool, workload).await?;
                    }
                    node.0
                }
            };
            let node = name(&self.nodes[node].object);
            let mut pod = self.cluster.named(&self.case.workloads[workload].0);
            let steering = container("steering", &json!({"limits": {beacon(node): "1"}}));
            pod["spec"]["containers"].as_array_mut().context("a pod has no containers")?.push(steering);
            if let Err(reason) = self.ask(&pod).await? {
                bail!("the scheduler refuses workload {workload} on {node}, in {growth:?} of {pending:?}: {reason}");
            }
            stand_ins.push(pod);
        }
        ensure!(self.nodes.len() == expected_nodes, "a machine has no pod in {growth:?}");
        futures::future::try_join_all(stand_ins.iter().map(|pod| self.cluster.delete(pod, 0))).await?;
        self.cluster.settle().await
    }

    async fn buy(&mut self, pool: usize, workload: usize) -> Result<()> {
        self.bought[pool] += 1;
        ensure!(self.bought[pool] <= self.case.pools[pool].room, "offer {pool} is overdrawn");
        let node = self.boot(&self.case.pools[pool].node, &format!("machine-{}", self.nodes.len())).await?;
        self.nodes.push(Node { bought_for: Some(workload), ..node });
        self.cluster.settle().await
    }

    /// Lets the scheduler place the pods in its own way. The model must foresee each refusal, and allow each choice.
    async fn schedule_freely(&mut self) -> Result<()> {
        for (workload, (pod, _)) in self.case.workloads.iter().enumerate() {
            while self.waiting[workload] > 0 {
                let answer = self.ask(&self.cluster.named(pod)).await?;
                let verdicts = self.model(answer.as_deref().ok()).grow(&[&self.shapes[workload]], &[]).verdicts;
                match (&answer, &verdicts[0]) {
                    (Ok(_), Verdict::Fits(node)) => self.nodes[node.0].pods.push(self.shapes[workload].clone()),
                    (Err(_), Verdict::Stuck) => break,
                    (_, verdict) => {
                        bail!("of workload {workload} the scheduler says {answer:?}, the model {verdict:?}")
                    }
                }
                self.waiting[workload] -= 1;
            }
        }
        Ok(())
    }

    /// The pods that are left must be refused as things are, and with a machine of any offer that has room.
    ///
    /// The machines come one at a time, because one in a new domain can keep a spread from another.
    async fn tempt_the_stuck(&self) -> Result<()> {
        self.check_refusals("no new machine").await?;
        for (index, pool) in self.case.pools.iter().enumerate() {
            if self.bought[index] < pool.room && self.waiting.iter().any(|count| *count > 0) {
                let bait = self.boot(&pool.node, &format!("bait-{index}")).await?;
                self.cluster.settle().await?;
                self.check_refusals(&format!("a machine of offer {index}")).await?;
                self.cluster.delete(&bait.object, 0).await?;
            }
        }
        for Node { object, daemons, .. } in &self.nodes {
            let found = self.cluster.daemons(name(object), 0).await?.len();
            ensure!(found == *daemons, "{} has {found} daemons, and {daemons} in the model", name(object));
        }
        Ok(())
    }

    async fn check_refusals(&self, with: &str) -> Result<()> {
        for (workload, (pod, _)) in self.case.workloads.iter().enumerate().filter(|it| self.waiting[it.0] > 0) {
            if let Ok(node) = self.ask(&self.cluster.named(pod)).await? {
                bail!("workload {workload} is stuck in the model, but with {with} the scheduler puts it on {node}");
            }
        }
        Ok(())
    }

    async fn ask(&self, pod: &Value) -> Result<Result<String, String>> {
        self.figures.borrow_mut().answers_compared += 1;
        self.cluster.schedule(pod).await
    }

    /// Creates the Node and waits for its daemons, which must leave free what the model foresaw.
    async fn boot(&self, template: &Value, suffix: &str) -> Result<Node> {
        let (mut object, name) = (template.clone(), format!("{}-{suffix}", self.case.name));
        object["metadata"]["name"] = name.as_str().into();
        object["metadata"]["labels"][HOSTNAME] = name.as_str().into();
        let site = site(&object)?;
        object["status"]["allocatable"][beacon(&name)] = "1k".into();
        self.cluster.create(&object).await?;

        let mut model = self.fixtures.model();
        let (coming, real) = (model.add_coming(site.clone()), model.add_node(site.clone()));
        let daemons = usize::try_from(site.allocatable.pods - model.free(coming).pods)?;
        let pods = self.cluster.daemons(&name, daemons).await?;
        pods.iter().for_each(|pod| model.add_pod(real, pod));
        let (foreseen, left) = (model.free(coming), model.free(real));
        ensure!(foreseen == left, "the daemons of {name} leave {left:?}, and in the model {foreseen:?}");
        Ok(Node { object, site, pods, daemons, bought_for: None })
    }

    /// With `only`, no other node takes pods.
    fn model(&self, only: Option<&str>) -> Model<'_> {
        let mut model = self.fixtures.model();
        for Node { site, pods, .. } in &self.nodes {
            let takes_pods = site.takes_pods && only.is_none_or(|name| name == site.name);
            let node = model.add_node(Site { takes_pods, ..site.clone() });
            pods.iter().for_each(|pod| model.add_pod(node, pod));
        }
        model
    }

    fn offers(&self) -> Result<Vec<Offer<'static>>> {
        let pools = self.case.pools.iter().zip(&self.bought);
        let offers = pools.map(|(pool, &size)| {
            Ok(Offer {
                site: site(&pool.node)?,
                group: pool.group,
                priority: pool.priority,
                room: pool.room - size,
                size,
            })
        });
        offers.collect()
    }

    fn record(&self, pods: usize, rounds: usize) {
        let is_idle =
            |node: &&Node| node.pods.len() == node.daemons && node.bought_for.is_some_and(|it| self.waiting[it] > 0);
        let mut figures = self.figures.borrow_mut();
        figures.cases += 1;
        figures.pods += pods;
        figures.stuck += self.waiting.iter().sum::<usize>();
        figures.machines += self.bought.iter().sum::<usize>();
        figures.idle_machines += self.nodes.iter().filter(is_idle).count();
        figures.rounds += rounds;
        figures.most_rounds = figures.most_rounds.max(rounds);
    }
}

/// A resource that only this node has. Node affinity would steer a pod too, but would change what its spreads count.
fn beacon(node: &str) -> String {
    format!("lab.drover.dev/{node}")
}

fn site(node: &Value) -> Result<Site<'static>> {
    Ok(Site {
        name: name(node).to_owned().into(),
        labels: Cow::Owned(from_value::<std::collections::BTreeMap<_, _>>(node["metadata"]["labels"].clone())?.into()),
        taints: Cow::Owned(from_value(node["spec"]["taints"].clone())?),
        allocatable: Cow::Owned(Resources::of(&from_value(node["status"]["allocatable"].clone())?)),
        takes_pods: node["spec"]["unschedulable"] != true,
    })
}
