//! Has a group's agents replace themselves with the one that `drover install` stored: one first, then in doubling waves.
//!
//! It needs no slot, since nothing but the agent restarts, and an agent whose successor fails goes on itself.

use drover_api::agent_life::UpgradeOrder;
use drover_api::hash::short_id;
use drover_api::host::{Host, HostSpec};

use super::machine::Machine;
use super::{budget, health};
use crate::action::{Action, Effect};
use crate::object::{Id, Node, name};
use crate::view::View;
use crate::why::{Names, Why};

/// Each agent of a wave downloads its successor from the API server.
const LARGEST_WAVE: usize = 50;

#[derive(Default)]
pub(super) struct Upgrade<'a> {
    /// How many hosts have the stored agent.
    current: usize,
    /// The others, each with the order that it should get.
    behind: Vec<(&'a Host, UpgradeOrder)>,
}

impl<'a> Upgrade<'a> {
    pub fn of(view: &View<'a>, group: &str) -> Self {
        let (stored, retry) = (&view.resolved().agents, view.group(group).map_or("", |terms| terms.retry));
        let mut upgrade = Self::default();
        for host in view.hosts_in(group).filter(|host| host.spec.clean.is_none()) {
            let program = host.status.as_ref().and_then(|status| status.agent.as_ref());
            match program.and_then(|program| Some((program, stored.get(&program.architecture)?))) {
                Some((program, build)) if program.sha256 == build.sha256 => upgrade.current += 1,
                Some((_, build)) => {
                    let order = UpgradeOrder { id: short_id(&[&build.sha256, retry]), sha256: build.sha256.clone() };
                    upgrade.behind.push((host, order));
                }
                None => {}
            }
        }
        upgrade
    }

    /// Why no more agents are replaced.
    pub fn failure(&self, group: &str) -> Option<Why> {
        self.behind.iter().find_map(|(host, order)| {
            let refused = host.status.as_ref()?.agent.as_ref()?.refused.as_ref().filter(|it| it.id == order.id)?;
            let (name, cause) = (name(&host.metadata).into(), refused.reason.message.clone());
            Some(Why::AgentUpgradeFailed { group: group.into(), name, cause })
        })
    }

    pub fn progress(&self, group: &str) -> Option<Why> {
        let nodes: Names = self.behind.iter().map(|(host, _)| name(&host.metadata)).collect();
        let told = self.behind.iter().filter(|(host, order)| host.spec.upgrade.as_deref() == Some(order));
        let told: Names = told.map(|(host, _)| name(&host.metadata)).collect();
        let wave = (!told.is_empty()).then(|| {
            format!(". The next wave waits for {told}; if this lasts, start drover-agent there, or `drover hold` them")
        });
        self.failure(group).or((!nodes.is_empty()).then(|| Why::AgentsBehind { nodes, wave: wave.unwrap_or_default() }))
    }

    pub fn plan(&self, view: &View<'a>, group: &str) -> Vec<Action> {
        if self.failure(group).is_some() {
            return Vec::new();
        }
        // An agent that cannot answer must not hold up the others.
        let can_answer = |host: &'a Host| {
            let machine = Machine::of_host(view, host);
            machine.serving_node().is_some_and(Node::is_ready)
                && health::dead_credentials(view, &machine).is_none()
                && budget::stop(view, machine.name).is_none()
                && !view.is_excused(machine.name)
        };
        let (ordered, waiting): (Vec<_>, Vec<_>) = (self.behind.iter().filter(|(host, _)| can_answer(host)))
            .partition(|(host, order)| host.spec.upgrade.as_deref() == Some(order));
        let room = self.current.clamp(1, LARGEST_WAVE).saturating_sub(ordered.len());
        let give = |(host, order): &(&Host, UpgradeOrder)| {
            let spec = HostSpec { upgrade: Some(order.clone().into()), ..host.spec.clone() };
            Action::new(Effect::UpdateHost(Id::from(&host.metadata), Box::new(spec)))
        };
        waiting.into_iter().take(room).map(give).collect()
    }
}
