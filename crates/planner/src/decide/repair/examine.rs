//! Finds out what is wrong with a host, from who answers, and so by which means it can be rebooted.

use drover_api::operation::Operation;
use drover_api::remote::Reply;
use drover_api::repair::{Finding, Means, PowerState, RepairRecord, RescueAnswer};
use drover_api::status::{Reason, time};
use jiff::SignedDuration;

use super::{Turn, power};
use crate::action::{Action, SshReport, SshWork};
use crate::decide::instance;
use crate::object::Readiness;

/// An agent that lives answers within a second or two.
const AGENT_FIRST: SignedDuration = SignedDuration::from_secs(2);
const AGENT_WITHIN: SignedDuration = SignedDuration::from_secs(10);
/// One that is older was interrupted, and what was heard in it is out of date.
const LONGEST: SignedDuration = SignedDuration::from_mins(2);
pub(super) const DISK_FAILED: &str = "DiskFailed";

pub(super) struct Examination {
    pub diagnosis: Reason,
    /// The gentlest first.
    pub means: Vec<Means>,
    pub boot_id: String,
}

pub(super) fn powered_off() -> Reason {
    Reason::new("PoweredOff", "the host is off")
}

/// Names an examination, and the reboot that follows from it.
pub(super) fn round(operation: &Operation, record: &RepairRecord) -> String {
    let number = record.reboots.len() + usize::from(record.examined_since.is_some());
    format!("{}-{number}", operation.metadata.uid.as_deref().unwrap_or_default())
}

impl<'a> Turn<'_, 'a> {
    pub(super) fn agent_answer(&self) -> Option<&'a RescueAnswer> {
        self.machine.report()?.rescue.as_deref().filter(|answer| answer.id == round(self.operation, &self.record))
    }

    /// Returns the report, or else the task.
    pub(super) fn ssh(
        &self,
        purpose: &str,
        work: impl FnOnce(String) -> SshWork,
    ) -> Option<Result<&'a SshReport, Action>> {
        let (instance, join_id) = (self.machine.instance?, self.machine.join_id?);
        let attempt = format!("{purpose} {}", round(self.operation, &self.record));
        let report = self.view.ssh_report(crate::object::name(&instance.metadata), &attempt);
        Some(report.ok_or_else(|| instance::ssh_action(self.view, instance, attempt, work(join_id.into()))))
    }

    /// `None` while an answer may still come.
    pub(super) fn examine(&mut self) -> Option<Examination> {
        let (view, machine) = (self.view, self.machine);
        let by_power = power::means(machine);
        let last_boot = &self.node.boot_id;
        let conclude = |diagnosis, means: &[Option<Means>], finding: Option<&Finding>| {
            let boot_id = finding.map_or(last_boot, |finding| &finding.boot_id);
            Some(Examination {
                diagnosis,
                means: means.iter().flatten().copied().collect(),
                boot_id: format!("{boot_id:.63}"),
            })
        };
        if power::is_off(view, machine) && power::is_confirmed(view, machine, PowerState::Off) {
            return conclude(powered_off(), &[by_power], None);
        }
        self.record.examined_since.take_if(|since| view.has_passed(LONGEST, since.0));
        let since = self.record.examined_since.get_or_insert(time(view.stamp())).0;
        if let Some(RescueAnswer { finding, .. }) = self.agent_answer() {
            let means = [Some(Means::Agent), machine.instance.map(|_| Means::Ssh), by_power];
            return conclude(self.of_live_host(finding, true), &means, Some(finding));
        }
        let ssh = self.ssh(&format!("examine {since}"), |join_id| SshWork::Examine { join_id });
        let state = power::reading(view, machine).filter(|reading| reading.at >= since).map(|reading| &reading.state);
        let is_awaited = matches!(ssh, Some(Err(_))) || (by_power.is_some() && state.is_none());
        let (report, task) = ssh.map_or((None, None), |ssh| (ssh.clone().ok(), ssh.err()));
        if is_awaited || (machine.host.is_some() && !view.has_passed(AGENT_WITHIN, since)) {
            let task = task.filter(|_| view.has_passed(AGENT_FIRST, since));
            self.work.extend(task.into_iter().chain(power::ask(view, machine, power::WHILE_AT_WORK)));
            return None;
        }
        match report.map(|report| &report.response) {
            // Only a power-off lets the pods of a host that is cut off start elsewhere.
            Some(Ok(Reply::Examined(finding))) => {
                let prefers_power =
                    self.rules.fence && self.node.readiness == Readiness::Silent && finding.kubelet_answers;
                let means = if prefers_power { [by_power, Some(Means::Ssh)] } else { [Some(Means::Ssh), by_power] };
                conclude(self.of_live_host(finding, false), &means, Some(finding))
            }
            response => {
                let failure = response.and_then(|response| response.as_ref().err());
                conclude(of_mute_host(failure, state == Some(&Ok(PowerState::On))), &[by_power], None)
            }
        }
    }

    fn of_live_host(&self, finding: &Finding, reaches_api: bool) -> Reason {
        let (code, text) = match (&finding.disk_failure, finding.kubelet_answers) {
            (Some(failure), _) => return Reason::new(DISK_FAILED, format!("the disk has failed: {failure}")),
            (None, false) => ("KubeletDown", "the host runs, and its kubelet does not"),
            (None, true) if reaches_api => ("Unhealthy", "the host and its kubelet run, and the node is not well"),
            (None, true) => ("Partitioned", "the host answers over SSH, and nothing on it reaches the API server"),
        };
        Reason::new(code, text)
    }
}

fn of_mute_host(ssh_failure: Option<&Reason>, is_on: bool) -> Reason {
    match ssh_failure.map(|failure| (failure.code.as_str(), &failure.message)) {
        Some(("TimedOut", _)) => Reason::new("Hung", "the host takes connections, and nothing on it answers"),
        Some(("Unreachable", _)) if is_on => Reason::new(
            "Partitioned",
            "the host is on and not on the network: it is cut off, or its kernel has stopped",
        ),
        Some((_, cause)) => Reason::new("Unreachable", format!("no agent answers, and {cause}")),
        None => Reason::new("Unreachable", "no agent answers, and SSH cannot be tried"),
    }
}
