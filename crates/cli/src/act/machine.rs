//! Finds the objects that stand for the machine that a person named.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use drover_api::cloud::{Instance, InstancePhase};
use drover_api::host::{Host, InstanceLink};
use drover_api::names::{GROUP_LABEL, UNINITIALIZED_TAINT, is_dns_name};
use drover_api::static_instance::{StaticInstance, normal_address};
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};

use crate::cluster::{self, call_if_present, list_if_served};

/// At least one of the four objects exists.
pub struct Machine {
    /// The node's name if it is or was becoming one, else the StaticInstance's.
    pub name: String,
    pub node: Option<Node>,
    pub host: Option<Host>,
    pub instance: Option<StaticInstance>,
    pub cloud: Option<Instance>,
}

impl Machine {
    pub fn is_in_cluster(&self) -> bool {
        self.node.is_some() || self.host.is_some() || self.own().is_some_and(|it| it.phase() < InstancePhase::Gone)
    }

    /// Its Instance, if drover made the machine.
    pub fn own(&self) -> Option<&Instance> {
        self.cloud.as_ref().filter(|instance| !instance.spec.foreign)
    }

    /// Also while its Instance is yet to be restored.
    pub fn is_made_by_drover(&self) -> bool {
        self.own().is_some() || self.host.as_ref().is_some_and(|host| host.spec.identity.machine.is_some())
    }

    /// Whether it is a cloud machine that someone else made.
    pub fn is_foreign(&self) -> bool {
        self.cloud.as_ref().is_some_and(|instance| instance.spec.foreign)
    }

    /// A cloud machine has it before it has a Host.
    pub fn join_id(&self) -> Option<&String> {
        let of_host = self.host.as_ref().map(|host| &host.spec.identity.join_id);
        of_host.or(self.own().map(|_| &self.name))
    }

    pub fn is_ready(&self) -> bool {
        let conditions = self.node.as_ref().and_then(|node| node.status.as_ref()?.conditions.as_ref());
        conditions.into_iter().flatten().any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    /// A Node that never took a pod, such as the one that a set-aside host registers when it comes back.
    fn is_stray(&self) -> bool {
        let taints = self.node.iter().filter_map(|node| node.spec.as_ref()?.taints.as_ref());
        self.host.is_none() && taints.flatten().any(|taint| taint.key == UNINITIALIZED_TAINT)
    }

    pub fn group(&self) -> Option<&String> {
        let labelled = self.node.as_ref().and_then(|node| node.labels().get(GROUP_LABEL));
        labelled.or(self.host.as_ref().map(|host| &host.spec.group)).or(self.own().map(|it| &it.spec.group))
    }
}

pub struct Inventory<'a> {
    client: &'a Client,
    hosts: Vec<Host>,
    instances: Vec<StaticInstance>,
    cloud: Vec<Instance>,
}

impl<'a> Inventory<'a> {
    pub async fn read(client: &'a Client) -> Result<Self> {
        let (hosts, instances) = (cluster::list(client).await?, cluster::list(client).await?);
        Ok(Self { client, hosts, instances, cloud: cluster::list(client).await? })
    }

    /// Finds `NAME`, `node/NAME` or `staticinstance/NAME`.
    pub async fn find(&self, reference: &str) -> Result<Machine> {
        let (kind, name) = reference.split_once('/').map_or((None, reference), |(kind, name)| (Some(kind), name));
        ensure!(
            is_dns_name(name) && matches!(kind, None | Some("node" | "staticinstance")),
            "{reference:?} is not a name; give NAME, node/NAME or staticinstance/NAME, in lower case"
        );
        let by_node = if kind == Some("staticinstance") { None } else { self.by_node(name).await? };
        let instance = self.instances.iter().find(|instance| kind != Some("node") && instance.name_any() == name);
        match (by_node, instance) {
            (Some(machine), Some(instance)) if machine.is_stray() && instance.claim().is_none() => {
                self.by_instance(instance).await
            }
            (Some(machine), Some(instance)) if machine.instance.as_ref() != Some(instance) => bail!(
                "{name} names a node and a StaticInstance that is not that node's; say node/{name} or staticinstance/{name}"
            ),
            (Some(machine), _) => Ok(machine),
            (None, Some(instance)) => self.by_instance(instance).await,
            (None, None) => bail!("there is no node or StaticInstance named {reference}; `drover status` lists them"),
        }
    }

    /// The group's nodes, and the hosts that are on their way to being such.
    pub async fn members(&self, group: &str) -> Result<Vec<Machine>> {
        ensure!(is_dns_name(group), "{group:?} is not a NodeGroup's name");
        let api = Api::<PartialObjectMeta<Node>>::all(self.client.clone());
        let nodes = list_if_served(&api, ListParams::default().labels(&format!("{GROUP_LABEL}={group}"))).await?;
        let hosts = self.hosts.iter().filter(|host| host.spec.group == group).map(ResourceExt::name_any);
        let names: BTreeSet<_> = nodes.iter().flatten().map(ResourceExt::name_any).chain(hosts).collect();
        let mut members = Vec::new();
        for name in names {
            members.extend(self.by_node(&name).await?.filter(|it| it.group().is_some_and(|its| its == group)));
        }
        members.first().with_context(|| format!("no node is in a group named {group}; `drover status` lists them"))?;
        Ok(members)
    }

    async fn by_node(&self, name: &str) -> Result<Option<Machine>> {
        let node =
            call_if_present(format!("read Node {name}"), Api::<Node>::all(self.client.clone()).get(name)).await?;
        let host = self.hosts.iter().find(|host| host.name_any() == name);
        let instance = self.instances.iter().find(|instance| match host {
            Some(host) => belong_together(host, instance),
            None => node_of(instance) == Some(name),
        });
        let is_its = |it: &&Instance| match it.spec.foreign {
            true => node.as_ref().is_none_or(|node| node.metadata.uid == it.spec.node_uid),
            false => host.is_none_or(|host| host.spec.identity.join_id == name),
        };
        let cloud = self.cloud.iter().find(|it| it.name_any() == name).filter(is_its).cloned();
        let machine = Machine { name: name.into(), node, host: host.cloned(), instance: instance.cloned(), cloud };
        Ok(machine.is_in_cluster().then_some(machine))
    }

    async fn by_instance(&self, instance: &StaticInstance) -> Result<Machine> {
        let host = self.hosts.iter().find(|host| belong_together(host, instance)).map(ResourceExt::name_any);
        // The name in an old status may have passed to another machine since.
        if let Some(name) = host.as_deref().or(node_of(instance))
            && let Some(machine) = self.by_node(name).await?
            && machine.instance.as_ref() == Some(instance)
        {
            return Ok(machine);
        }
        Ok(Machine { name: instance.name_any(), node: None, host: None, instance: Some(instance.clone()), cloud: None })
    }
}

fn belong_together(host: &Host, instance: &StaticInstance) -> bool {
    let identity = &host.spec.identity;
    // A name may have passed to another machine, while the Host of the first still has it.
    let is_linked = |link: &InstanceLink| {
        link.name == instance.name_any() && link.address == normal_address(&instance.spec.address)
    };
    instance
        .claim()
        .map_or_else(|| identity.instance.as_deref().is_some_and(is_linked), |claim| claim.join_id == identity.join_id)
}

fn node_of(instance: &StaticInstance) -> Option<&str> {
    Some(&instance.status.as_ref()?.node_ref.as_ref()?.name)
}
