//! What a run did and saw. With the audit log, it is all that the checker gets.

use std::collections::BTreeMap;

use drover_lab::PowerEvent;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A cloud machine that drover did not make.
pub const STRANGER: &str = "planted";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Diary {
    pub seed: u64,
    pub minutes: u16,
    pub faults: Vec<Fault>,
    /// What drover's reasons asked of a person, who then did it.
    pub interventions: Vec<String>,
    /// Each host that repair gave up, and whether its data was still there.
    pub given_up: Vec<(String, bool)>,
    pub power: Vec<PowerEvent>,
    /// When the cloud was asked for a machine of each name.
    pub creations: Vec<(Timestamp, String)>,
    /// When it was asked to delete the machine with each ID.
    pub deletions: Vec<(Timestamp, String)>,
    /// By process.
    pub memory: BTreeMap<String, Vec<Memory>>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    ControllerKilled,
    ControllerFrozen,
    ApiRestart,
    LongOutage,
    EtcdRestart,
    WatchesExpire,
    ApiThrottles,
    PowerLoss,
    Partition,
    Hang,
    DiskReadOnly,
    Storm,
    CloudThrottles,
    CloudFails,
    ReplyLost,
    CreationLate,
    NoCapacity,
    MachineLost,
    Orphan,
    NewScript,
    NewKubeletSettings,
    NewScriptWithReboot,
    NewHostCount,
    NewMachines,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Fault {
    pub kind: Kind,
    pub from: Timestamp,
    pub to: Timestamp,
    pub effect: Effect,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Effect {
    /// The node that it struck, or an orphan's ID.
    pub target: String,
    /// What shows that it took effect.
    pub proof: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Memory {
    pub at: Timestamp,
    pub pid: u32,
    pub resident_kib: u64,
    /// The part that no file backs. The rest is the program, and grows as its code is first used.
    pub anonymous_kib: u64,
}

/// How things stood at the end.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ending {
    /// Secrets have only their kind and name.
    pub objects: Vec<Value>,
    /// The names of the cloud's machines.
    pub machines: Vec<String>,
    /// What the last script writes on each host.
    pub mark: String,
    pub hosts: Vec<HostState>,
    /// The last span in which drover had nothing to do.
    pub rest: Option<(Timestamp, Timestamp)>,
    /// The UIDs in the database's shared file, without direct repeats.
    pub writers: Vec<String>,
    /// By controller or host.
    pub logs: BTreeMap<String, String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HostState {
    pub name: String,
    pub mark: String,
    /// The files and processes of a node that it has.
    pub traces: Vec<String>,
    pub agent: Option<Memory>,
}

impl Kind {
    /// Whether the controller's picture of the cluster may fall behind meanwhile.
    pub fn blinds(self) -> bool {
        (Self::ControllerKilled..=Self::ApiThrottles).contains(&self)
    }
}

impl Diary {
    pub fn has_proven(&self, kind: Kind) -> bool {
        self.faults.iter().any(|fault| fault.kind == kind && fault.effect.proof.is_some())
    }
}

impl Effect {
    pub fn shown_by(proof: Option<String>) -> Self {
        Self { target: String::new(), proof }
    }
}
