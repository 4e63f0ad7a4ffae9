//! What came of the actions that ask something. It is in memory only: after a restart they ask again.

use drover_api::repair::{PowerCommand, PowerState};
use drover_api::status::Reason;
use jiff::Timestamp;

use super::Snapshot;
use crate::action::{EvictionRefusal, PodRequest, PowerTask, Probe, SshReport, SshTask};
use crate::object::{Kind, Uid};

pub(crate) struct Answer {
    pub at: Timestamp,
    pub probe: Probe,
    pub objection: Option<Reason>,
}

/// One request of a kind to some pods of a node, and how it went.
pub(crate) struct Round {
    pub at: Timestamp,
    /// The pods' UIDs.
    pub asked: Vec<Uid>,
    pub refusals: Vec<EvictionRefusal>,
}

pub(crate) struct PowerReading {
    pub at: Timestamp,
    pub inputs: String,
    pub state: Result<PowerState, Reason>,
    /// The last request that was no mere question.
    pub switched: Option<(PowerCommand, Timestamp)>,
}

impl Snapshot {
    pub fn note_ssh(&mut self, task: &SshTask, report: SshReport) {
        if self.object(Kind::StaticInstance, &task.instance).is_some() {
            self.ssh_reports.insert(task.instance.clone(), (task.attempt.clone(), report));
        }
    }

    pub fn note_answer(&mut self, operation: &str, answer: Answer) {
        if self.object(Kind::Operation, operation).is_some() {
            self.answers.insert(operation.into(), answer);
        }
    }

    pub fn note_round(&mut self, node: &str, how: PodRequest, round: Round) {
        if self.object(Kind::Node, node).is_some() {
            self.rounds.entry(node.into()).or_default().insert(how, round);
        }
    }

    pub fn note_power(&mut self, task: &PowerTask, state: Result<PowerState, Reason>, at: Timestamp) {
        let earlier = self.power.remove(&task.node).and_then(|reading| reading.switched);
        let switched = (task.command != PowerCommand::Ask).then_some((task.command, at)).or(earlier);
        if self.object(Kind::Node, &task.node).is_some() {
            self.power.insert(task.node.clone(), PowerReading { at, inputs: task.inputs.clone(), state, switched });
        }
    }
}
