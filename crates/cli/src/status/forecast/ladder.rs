//! The steps that repair would take on a node that stays dead.

use anyhow::Result;
use drover_api::deckhouse::node_group::NodeGroupSpec;
use drover_api::gate::Gate;
use drover_api::policy::NodePolicy;
use drover_api::repair::Switches;
use drover_planner::object::Node;
use drover_render::{Conduct, RepairRules};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{self as core, ConfigMap};
use kube::{Api, Client, ResourceExt};

use super::{Moment, at};
use crate::cluster::{self, call_if_present};
use crate::status::Report;
use crate::terminal;

pub struct Ladder {
    /// Why drover would do nothing.
    exemption: Option<String>,
    rules: RepairRules,
    group: Option<NodeGroupSpec>,
    switches: Switches,
    /// A BMC, or the cloud of a machine that drover made.
    has_switch: bool,
    is_made_by_drover: bool,
    /// Its cloud is asked whether it still exists, whatever the repair settings say.
    is_looked_for: bool,
    reboot_timeout: SignedDuration,
}

impl Ladder {
    pub async fn read(client: &Client, report: &Report, node: &core::Node) -> Result<Self> {
        let (name, node) = (node.name_any(), Node::from(node.clone()));
        let group = report.node_groups.iter().find(|group| group.metadata.name.as_deref() == node.group());
        let policies = cluster::list::<NodePolicy>(client).await?;
        let conduct = Conduct::of(node.group().unwrap_or_default(), &Vec::from_iter(&policies));
        let host = report.hosts.iter().find(|host| host.name_any() == name);
        let link = host.and_then(|host| host.spec.identity.instance.as_ref());
        let instance = report.static_instances.iter().find(|it| link.is_some_and(|link| link.name == it.name_any()));
        let control = instance.and_then(|instance| instance.status.as_ref()?.power_control.as_ref());
        let maps = Api::<ConfigMap>::namespaced(client.clone(), "kube-system");
        let switches = call_if_present("read the repair switches", maps.get(Switches::CONFIG_MAP)).await;
        let switches = switches.inspect_err(|error| terminal::warning(error)).ok().flatten();
        let gate = cluster::list::<Gate>(client).await?.pop().map(|gate| gate.spec).unwrap_or_default();
        let is_marked = gate.pause.is_some() || gate.holds.contains_key(&name) || gate.excused.contains_key(&name);
        let observed =
            (node.group().is_none() && report.observed_nodes.contains_key(&name)).then_some("it is only observed");
        let exemption = observed.or(node.repair_exemption(group.is_some(), conduct.repair.covers(host)));
        let exemption = exemption.or(is_marked.then_some("it is paused, held or excused")).map(String::from);
        let is_made_by_drover = host.is_some_and(|host| host.spec.identity.machine.is_some());
        let is_in_cloud =
            is_made_by_drover || (group.is_some() && report.instances.iter().any(|it| it.name_any() == name));
        Ok(Self {
            is_made_by_drover,
            is_looked_for: is_in_cloud && !is_marked && !node.is_control_plane(),
            reboot_timeout: conduct.repair.reboot_timeout(host),
            exemption: exemption.or(conduct.fault.map(|fault| fault.message)),
            rules: conduct.repair,
            group: group.map(|group| group.spec.clone()),
            switches: Switches::read(&switches.and_then(|map| map.data).unwrap_or_default()),
            has_switch: is_made_by_drover || control.is_some_and(|control| control.failure.is_none()),
        })
    }

    /// When its pods are deleted if the host is off, and if it is hung or cut off.
    pub fn fence_seconds(&self, grace: i64) -> Option<(i64, Option<i64>)> {
        let if_on = self.switches.reboots.then(|| grace + self.rules.after.as_secs());
        (self.exemption.is_none() && self.rules.fence && self.has_switch)
            .then_some((self.rules.ask_power_after.as_secs(), if_on))
    }

    /// Whether a node that stays dead ends with its machine deleted.
    pub fn deletes_machine(&self) -> bool {
        self.is_made_by_drover && self.exemption.is_none() && self.switches.replaces
    }

    pub fn moments(&self, grace: i64) -> Vec<Moment> {
        let (rules, switches) = (&self.rules, &self.switches);
        let asked_at = rules.ask_power_after.as_secs();
        let lost = self.is_looked_for.then(|| {
            at(asked_at, "the cloud is asked; if the machine is gone, its pods and its Node are deleted at once")
        });
        let mut moments = Vec::from_iter(lost);
        if let Some(cause) = &self.exemption {
            moments.push(match self.is_looked_for {
                true => at(asked_at, format!("otherwise nothing, because {cause}")),
                false => at(0, format!("nothing, because {cause}")),
            });
            return moments;
        }
        let mut clock = grace + rules.after.as_secs();
        let reboots = if switches.reboots && self.has_switch { rules.max_reboots } else { 0 };
        let steps = [(rules.fence, "fenced"), (reboots > 0, "switched on")].into_iter().filter(|step| step.0);
        let steps = Vec::from_iter(steps.map(|step| step.1)).join(" and ");
        if self.has_switch && !steps.is_empty() {
            let finding = if self.is_made_by_drover { "a machine" } else { "the BMC is asked; a host" };
            moments.push(at(asked_at, format!("{finding} that is off is {steps} at once")));
        }
        if !switches.reboots && !switches.replaces {
            moments.push(at(clock, "nothing more, because both switches in auto-repair-configmap are off"));
            return moments;
        }
        if switches.reboots && !self.has_switch {
            moments.push(at(clock, "it is rebooted if its agent or SSH answers; with no BMC, a dead host cannot be"));
        }
        for number in 1..=reboots {
            let fence = if rules.fence && number == 1 { ", fenced," } else { "" };
            moments.push(at(
                clock,
                format!("reboot {number}: a host that is hung or cut off is switched off{fence} and on"),
            ));
            clock += self.reboot_timeout.as_secs();
        }
        if switches.replaces {
            let (relief, removal) = match self.is_made_by_drover {
                true => (
                    "it is drained, and a new machine is made if the group's minimum or its pods need one",
                    "its machine is deleted, unless it holds local volumes",
                ),
                false => (
                    "it is drained, and a spare joins if there is one",
                    "it leaves the cluster with its data, unless a stateful pod may still run on it",
                ),
            };
            moments.push(at(clock, relief));
            moments.push(at(clock + rules.remove_after(self.group.as_ref()).as_secs(), removal));
        } else {
            moments.push(at(clock, format!("it is drained, and stays, because {} is off", Switches::REPLACING)));
        }
        moments
    }
}
