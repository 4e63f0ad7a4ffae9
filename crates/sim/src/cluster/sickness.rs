//! What can be wrong with a server, and what its BMC and its agent's rescue do about it.

use drover_api::cloud::CloudError;
use drover_api::host::Host;
use drover_api::repair::{Finding, PowerCommand, PowerState, RescueAnswer};
use drover_api::status::Reason;
use drover_planner::action::{PowerSwitch, PowerTask};

use super::{Cluster, Server};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ailment {
    /// A reboot cures these two.
    DeadKubelet,
    Hung,
    /// And none of these.
    BrokenKubelet,
    CutOff,
    FailedDisk,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bmc {
    Works,
    Unreachable,
    /// It takes every order, and carries out none.
    Lies,
}

impl Server {
    /// Whether anything on it can be reached.
    pub fn responds(&self) -> bool {
        self.is_on && !matches!(self.ailment, Some(Ailment::Hung | Ailment::CutOff))
    }

    pub(super) fn kubelet_runs(&self) -> bool {
        !matches!(self.ailment, Some(Ailment::DeadKubelet | Ailment::BrokenKubelet))
    }

    pub(super) fn boot(&mut self) {
        self.boot_id += 1;
        self.ailment.take_if(|ailment| matches!(ailment, Ailment::DeadKubelet | Ailment::Hung));
    }

    pub(super) fn disk_failure(&self) -> Option<String> {
        (self.ailment == Some(Ailment::FailedDisk)).then(|| "/var/lib has become read-only".into())
    }

    pub(super) fn finding(&self) -> Finding {
        Finding {
            boot_id: self.boot_id.to_string(),
            kubelet_answers: self.kubelet_runs(),
            disk_failure: self.disk_failure(),
        }
    }

    pub(super) fn end_boot(&mut self, boot_id: &str) {
        if self.boot_id.to_string() == boot_id && !self.ignores_reboots {
            self.boots += 1;
            self.boot();
        }
    }

    pub(super) fn follow_rescue(&mut self, host: &Host) {
        let (order, finding) = (host.spec.rescue.as_ref(), self.finding());
        if let Some(agent) = &mut self.agent {
            let earlier = agent.status.rescue.take().filter(|answer| order.is_some_and(|order| order.id == answer.id));
            agent.status.rescue =
                earlier.or(order.map(|it| RescueAnswer { id: it.id.clone(), finding, failure: None }.into()));
        }
        order.and_then(|order| order.boot_id.as_ref()).into_iter().for_each(|boot_id| self.end_boot(boot_id));
    }
}

impl Cluster {
    fn behind(&mut self, switch: &PowerSwitch) -> Result<&mut Server, Reason> {
        match switch {
            PowerSwitch::Bmc(bmc, hardware) => {
                let server = self.servers.values_mut().find(|it| bmc.address == format!("https://{}", it.address));
                let server = server.filter(|server| server.bmc.is_some_and(|bmc| bmc != Bmc::Unreachable));
                let server = server.ok_or_else(|| Reason::new("BMCUnreachable", "no answer"))?;
                let is_its = hardware.uuid.as_ref() == Some(&server.address);
                is_its.then_some(server).ok_or_else(|| Reason::new("BMCOfAnotherHost", "its UUID differs"))
            }
            PowerSwitch::Cloud(..) if self.cloud.denies => Err(CloudError::Denied("no".into()).reason()),
            PowerSwitch::Cloud(_, id) => {
                let name = self.cloud.name_of(id).filter(|name| self.show(name).is_some());
                name.and_then(|name| self.servers.get_mut(name)).ok_or_else(|| CloudError::Gone.reason())
            }
        }
    }

    pub(super) fn power(&mut self, task: &PowerTask) -> Result<PowerState, Reason> {
        let server = self.behind(&task.switch)?;
        match (task.command, server.is_on) {
            (PowerCommand::SwitchOff, true) | (PowerCommand::SwitchOn, false) if server.bmc == Some(Bmc::Lies) => {}
            (PowerCommand::SwitchOff, true) => server.is_on = false,
            (PowerCommand::SwitchOn, false) => {
                server.boots += 1;
                server.power_on();
            }
            (_, is_on) => return Ok(if is_on { PowerState::On } else { PowerState::Off }),
        }
        Ok(PowerState::Changing)
    }
}
