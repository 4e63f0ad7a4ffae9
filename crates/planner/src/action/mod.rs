//! What the planner asks for, with its preconditions as data, and how an attempt ended.
//!
//! Every action may be repeated, lost or late. Whoever carries one out makes one attempt and decides nothing.

mod cloud;
mod outcome;
mod ssh;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use drover_api::agent_store::AgentIndex;
use drover_api::bundle::Bundle;
use drover_api::cloud::{ClassStatus, CloudKind, InstanceSpec, InstanceStatus};
use drover_api::deckhouse::node_group::NodeGroupStatus;
use drover_api::deckhouse::node_user::NodeUserStatus;
use drover_api::fleet::FleetStatus;
use drover_api::gate::GateSpec;
use drover_api::host::HostSpec;
use drover_api::join_request::JoinRequestStatus;
use drover_api::operation::{OperationSpec, OperationStatus};
use drover_api::repair::{Bmc, Hardware, PowerCommand};
use drover_api::settings::ApiAccess;
use drover_api::static_instance::StaticInstanceStatus;
use drover_api::status::{ConditionsStatus, Reason, Time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;

pub use self::cloud::{CloudAccess, CloudAnswer, CloudTask, CloudWork, Creation};
pub use self::outcome::{EvictionRefusal, Outcome};
pub use self::ssh::{SshReport, SshTask, SshWork};
use crate::object::{Id, Kind, Pod, Source, Uid};

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub effect: Effect,
    /// Checked in order by fresh reads just before the effect. If one fails, the outcome is [`Outcome::Stale`].
    pub guards: Vec<Guard>,
    /// Published as Events once the effect is done.
    pub notices: Vec<Notice>,
}

/// What no resourceVersion can protect, because it concerns another object.
#[derive(Clone, Debug, PartialEq)]
pub enum Guard {
    /// The Gate still names this planner's leader.
    Leading,
    /// So it does, and it gives this Operation the node's slot.
    HasSlot { node: String, operation: String },
    /// So it does, and neither a pause nor a hold is in the way.
    MayWorkOn { node: String, operation: String },
    /// The Node of this name has this UID, or is absent.
    NodeIs { name: String, uid: Option<String> },
    /// The Node is absent, or its [`drover_api::names::CORDON_ANNOTATION`] does not name this Operation.
    NotCordonedBy { node: String, operation: String },
    /// The Host is absent, or has no unanswered order from this Operation.
    NotAtWorkFor { node: String, operation: String },
    /// No pod on the node but these is one that a drain must move ([`Pod::to_drain`]).
    NoPodsBut { node: String, uids: Vec<Uid> },
    /// So it names this leader, and has neither a pause nor a freeze.
    Unhindered,
    /// The StaticInstance is at this very version.
    InstanceIs(Id),
    /// The Instance of this name is at this very version, or is absent.
    MachineIs { name: String, version: Option<String> },
    /// The object exists, and is not being deleted.
    Exists(Kind, String),
    /// The same, and it was created before that time.
    Predates(Kind, String, Timestamp),
    /// No Operation that can be decoded has this name.
    NoOperation(String),
    /// No StaticInstance but this one has a deletion time in the range.
    DeletedAlone { instance: String, during: RangeInclusive<Timestamp> },
}

/// A write with an [`Id`] is made on that resourceVersion or not at all.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    PatchNode(NodePatch),
    /// Replaces the whole status.
    SetStatus(Id, Box<Status>),
    SetInstanceFinalizers(Id, Vec<String>),
    /// Creates the FleetConfig with an empty spec, so that its status can show what was discovered.
    CreateFleet,
    CreateHost {
        name: String,
        spec: Box<HostSpec>,
    },
    UpdateHost(Id, Box<HostSpec>),
    CreateOperation {
        name: String,
        spec: OperationSpec,
    },
    UpdateGate(Id, GateSpec),
    CreateMachine {
        name: String,
        spec: Box<InstanceSpec>,
    },
    /// Deletes the account whose token is in the machine's user data, and then replaces its Instance's status.
    EndJoin(Id, Box<InstanceStatus>),
    Cloud(Box<CloudTask>),
    /// Deletes the object if it still has this UID. An [`Kind::Account`] takes its RoleBinding with it;
    /// a [`Kind::JoinScript`] goes after the ServiceAccount whose token it holds.
    Delete {
        kind: Kind,
        name: String,
        uid: String,
    },
    /// Creates the agent's ServiceAccount labelled with the join ID, binds it to the group's Role, and only then
    /// labels it with the group. Stale if the account exists for another join.
    GrantAccess {
        node: String,
        join_id: String,
        group: String,
    },
    PublishBundle {
        group: String,
        revision: String,
        bundle: Arc<Bundle>,
    },
    /// Replaces the data of [`Source::Checksums`].
    PublishChecksums(BTreeMap<String, String>),
    /// Lets the group's Role read these Secrets, of which there is at least one, and no others.
    SetGroupRole {
        group: String,
        secrets: Vec<String>,
    },
    /// Writes the group's join script with a new token that lives until `expires_at`.
    PublishScript {
        group: String,
        api: ApiAccess,
        agents: AgentIndex,
        inputs: String,
        renew_at: Timestamp,
        expires_at: Timestamp,
    },
    /// Answers a JoinRequest with a short-lived token of the node's agent, sealed to the key and ending with the request.
    GrantJoin {
        request: Id,
        node: String,
        join_id: String,
        public_key: String,
        replaces: Option<Time>,
    },
    DecideCsr {
        csr: Id,
        approve: bool,
        reason: Reason,
    },
    /// Makes one request for each pod, in parallel, with its UID as the precondition.
    Evict {
        node: String,
        pods: Vec<Pod>,
        how: PodRequest,
    },
    Ssh(Box<SshTask>),
    Power(Box<PowerTask>),
    Probe {
        operation: String,
        probe: Probe,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum PowerSwitch {
    /// The request is refused unless the BMC's system is that hardware.
    Bmc(Bmc, Hardware),
    /// With the machine's ID.
    Cloud(Box<CloudAccess>, String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PowerTask {
    pub node: String,
    pub switch: PowerSwitch,
    /// A digest of the above and of the login, so that no answer is taken for that to other settings.
    pub inputs: String,
    pub command: PowerCommand,
}

/// A question that an Operation asks again until the answer is yes.
#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    /// Whether each query returns no series and, if asked, the API server finds etcd healthy.
    Checks { queries: Vec<drover_api::policy::Check>, of_etcd: bool },
    /// Whether this Job has completed. If it is absent, it is made from the CronJob, which is `namespace/name`.
    /// That waits while the Job `follows`, given as its namespace and name, is running.
    Job { cron_job: String, name: String, node: String, follows: Option<(String, String)> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodRequest {
    /// An eviction that changes nothing, to learn whether a real one would be refused.
    Trial,
    /// Takes the pod from its ReplicaSet, and writes its [`crate::object::Surge`]. Refused unless the ReplicaSet
    /// belongs to a Deployment that may have more pods than its replicas.
    Surge,
    /// Gives the pod back to its ReplicaSet.
    Unsurge,
    Evict,
    /// With the pod's own grace period, and whatever its budget says.
    Delete,
    /// Removes it at once, with no word from its kubelet. Only for a node that is fenced.
    Purge,
}

/// Changes to a Node. A `None` label or annotation is removed; other `None`s are left as they are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePatch {
    pub id: Id,
    pub labels: BTreeMap<String, Option<String>>,
    pub annotations: BTreeMap<String, Option<String>>,
    pub taints: Option<Vec<Taint>>,
    pub unschedulable: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    Group(Box<NodeGroupStatus>),
    Instance(Box<StaticInstanceStatus>),
    Operation(OperationStatus),
    Fleet(FleetStatus),
    JoinRequest(JoinRequestStatus),
    Credentials(ConditionsStatus),
    Script(ConditionsStatus),
    User(NodeUserStatus),
    Policy(ConditionsStatus),
    Machine(Box<InstanceStatus>),
    Provider(ConditionsStatus),
    Class(CloudKind, ClassStatus),
}

impl Status {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Group(_) => Kind::Group,
            Self::Instance(_) => Kind::StaticInstance,
            Self::Operation(_) => Kind::Operation,
            Self::Fleet(_) => Kind::Fleet,
            Self::JoinRequest(_) => Kind::JoinRequest,
            Self::Credentials(_) => Kind::Credentials,
            Self::Script(_) => Kind::Script,
            Self::User(_) => Kind::User,
            Self::Policy(_) => Kind::Policy,
            Self::Machine(_) => Kind::CloudInstance,
            Self::Provider(_) => Kind::Provider,
            Self::Class(kind, _) => Kind::Class(*kind),
        }
    }
}

/// An Event about an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub kind: Kind,
    pub about: Id,
    pub is_warning: bool,
    pub reason: Reason,
}

/// What an action works on. Only one action per target is under way at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Object(Kind, String),
    PodsOn(String),
    Ssh(String),
    ProbeOf(String),
    PowerOf(String),
    /// By the provider.
    SurveyOf(String),
    SizeOf(CloudKind, String),
    /// By the name of its Instance or node.
    MachineOf(String),
}

impl Action {
    pub(crate) fn new(effect: Effect) -> Self {
        // A deposed leader may go on describing the cluster for a moment, but must not change it.
        let only_describes = matches!(&effect, Effect::SetStatus(_, status)
            if !matches!(**status, Status::Instance(_) | Status::Machine(_) | Status::Operation(_) | Status::JoinRequest(_)));
        let guards =
            if only_describes || matches!(effect, Effect::UpdateGate(..)) { vec![] } else { vec![Guard::Leading] };
        Self { effect, guards, notices: Vec::new() }
    }

    pub(crate) fn delete(kind: Kind, id: &Id) -> Self {
        Self::new(Effect::Delete { kind, name: id.name.clone(), uid: id.uid.clone() })
    }

    pub(crate) fn set_status(id: Id, status: Status) -> Self {
        Self::new(Effect::SetStatus(id, Box::new(status)))
    }

    pub(crate) fn guarded(mut self, guard: Guard) -> Self {
        // These say more, with the same read of the Gate.
        if matches!(guard, Guard::HasSlot { .. } | Guard::MayWorkOn { .. } | Guard::Unhindered) {
            self.guards.retain(|other| *other != Guard::Leading);
        }
        self.guards.push(guard);
        self
    }

    pub(crate) fn noting(mut self, kind: Kind, about: Id, is_warning: bool, reason: Reason) -> Self {
        self.notices.push(Notice { kind, about, is_warning, reason });
        self
    }
}

impl Effect {
    pub fn target(&self) -> Target {
        use drover_api::names;
        let (kind, name) = match self {
            Self::PatchNode(patch) => (Kind::Node, patch.id.name.clone()),
            Self::SetStatus(id, status) => (status.kind(), id.name.clone()),
            Self::SetInstanceFinalizers(id, _) => (Kind::StaticInstance, id.name.clone()),
            Self::CreateFleet => (Kind::Fleet, names::SINGLETON.into()),
            Self::CreateHost { name, .. } => (Kind::Host, name.clone()),
            Self::UpdateHost(id, _) => (Kind::Host, id.name.clone()),
            Self::CreateOperation { name, .. } => (Kind::Operation, name.clone()),
            Self::UpdateGate(id, _) => (Kind::Gate, id.name.clone()),
            Self::CreateMachine { name, .. } => (Kind::CloudInstance, name.clone()),
            Self::EndJoin(id, _) => (Kind::CloudInstance, id.name.clone()),
            Self::Cloud(task) => return task.target(),
            Self::Delete { kind, name, .. } => (*kind, name.clone()),
            Self::GrantAccess { node, .. } => (Kind::Account, names::agent_account(node)),
            Self::PublishBundle { group, revision, .. } => (Kind::Bundle, names::bundle_secret(group, revision)),
            Self::PublishChecksums(_) => (Kind::Source(Source::Checksums), names::CHECKSUMS_SECRET.into()),
            Self::SetGroupRole { group, .. } => (Kind::GroupRole, names::group_role(group)),
            Self::PublishScript { group, .. } => (Kind::JoinScript, names::join_script_secret(group)),
            Self::GrantJoin { request, .. } => (Kind::JoinRequest, request.name.clone()),
            Self::DecideCsr { csr, .. } => (Kind::Csr, csr.name.clone()),
            Self::Evict { node, .. } => return Target::PodsOn(node.clone()),
            Self::Probe { operation, .. } => return Target::ProbeOf(operation.clone()),
            Self::Power(task) => return Target::PowerOf(task.node.clone()),
            Self::Ssh(task) => return Target::Ssh(task.instance.clone()),
        };
        Target::Object(kind, name)
    }

    /// The state of the target that the effect was planned on. It is the same until the snapshot shows the result.
    pub(crate) fn basis(&self) -> String {
        match self {
            Self::PatchNode(NodePatch { id, .. })
            | Self::SetStatus(id, _)
            | Self::SetInstanceFinalizers(id, _)
            | Self::UpdateHost(id, _)
            | Self::UpdateGate(id, _)
            | Self::EndJoin(id, _)
            | Self::GrantJoin { request: id, .. }
            | Self::DecideCsr { csr: id, .. } => id.version.clone(),
            Self::Delete { uid, .. } => uid.clone(),
            Self::CreateHost { spec, .. } => spec.identity.join_id.clone(),
            Self::GrantAccess { join_id, group, .. } => format!("{join_id}/{group}"),
            Self::PublishChecksums(checksums) => format!("{checksums:?}"),
            Self::SetGroupRole { secrets, .. } => secrets.join(","),
            Self::PublishScript { inputs, .. } => inputs.clone(),
            Self::Ssh(task) => task.attempt.clone(),
            Self::CreateFleet
            | Self::Probe { .. }
            | Self::Power(_)
            | Self::Cloud(_)
            | Self::CreateMachine { .. }
            | Self::CreateOperation { .. }
            | Self::PublishBundle { .. }
            | Self::Evict { .. } => String::new(),
        }
    }
}
