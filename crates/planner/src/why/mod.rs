//! Every reason for which something waits or is refused. One value feeds the status, the condition and the Event.

mod cloud;
mod names;

use drover_api::repair::Means;
use drover_api::status::Reason;

pub(crate) use self::cloud::CloudWhy;
pub(crate) use self::names::Names;

/// The variant's name is the reason's code. The text names the blocker and the way out.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub(crate) enum Why {
    /// A fault as a host, the SSH client or the API server put it.
    #[error("{}", .0.message)]
    Reported(Reason),

    // Settings and groups.
    #[error("{field} cannot be discovered from this cluster; set spec.{field} in FleetConfig default")]
    SettingMissing { field: &'static str },
    #[error("FleetConfig default, spec.{field}: {problem}")]
    SettingInvalid { field: &'static str, problem: String },
    #[error("no agent is stored in the cluster; run `drover install`")]
    AgentMissing,
    #[error("kubernetesVersion {wanted} names no patch release and none is known; give it in full, such as {wanted}.1")]
    VersionIncomplete { wanted: String },
    #[error(
        "kubernetesVersion {wanted} is too old for API server {server}; name a release that is at most three minor releases behind it"
    )]
    VersionSkew { wanted: String, server: String },
    #[error(
        "wants {count} hosts and has {held}, and no other StaticInstance that it selects is free{failing}; add or mend one, or lower spec.staticInstances.count"
    )]
    TooFewHosts { count: usize, held: usize, failing: String },
    #[error(
        "has {excess} more hosts than it wants, but {nodes} hold local volumes or the control plane, or are labelled for another group; name the host to remove with `drover retire NODE`, or raise spec.staticInstances.count"
    )]
    NoSafeHostToRetire { excess: usize, nodes: Names },
    #[error("the target revision has not reached {nodes}; {progress}")]
    OutOfDate { nodes: Names, progress: &'static str },
    #[error(
        "no other node is updated; correct the manifest, or run `drover retry --group {group}`. On node {name}: {cause}"
    )]
    Halted { group: String, name: String, cause: String },
    #[error("node {name} waits for approval; run `drover approve {name}`, or revert the change. The cause: {cause}")]
    DisruptionRequired { name: String, cause: String },
    #[error(
        "node {name} waits for a window of spec.disruptions, at {opens}; `drover approve {name}` lets it go now. The cause: {cause}"
    )]
    OutsideWindow { name: String, opens: String, cause: String },
    #[error("NodeGroup {group}, node {name}: {shortfall}")]
    NothingAllocatable { group: String, name: String, shortfall: String },
    #[error(
        "the latest change to users is not confirmed by {nodes}, so access that was revoked may still work there; `drover status` lists each host"
    )]
    AccessUnconfirmed { nodes: Names },
    #[error("node {name}: {refusal}")]
    LabelRefused { name: String, refusal: String },
    #[error("the account is not as declared on {nodes}: {first}")]
    AccountFailed { nodes: Names, first: String },
    #[error("spec.nodeGroups names no NodeGroup that exists; correct it, or apply the group")]
    NoGroupMatches,
    #[error("drover does not act on {fields}; remove what you do not need")]
    FieldsWithoutEffect { fields: String },
    #[error("{nodes} keep running unmanaged, because their NodeGroup is gone; apply it again to manage them")]
    GroupsMissing { nodes: Names },

    // Adoption, and the agents.
    #[error("NodeGroup {group} is only observed; set spec.mode to Active in its NodePolicy")]
    Observing { group: String },
    #[error(
        "{nodes} are only observed, and nothing on them is changed. With spec.mode Active in the NodePolicy they get: {changes}"
    )]
    OnlyObserved { nodes: Names, changes: String },
    #[error("the NodePolicies of {groups} all adopt node {name}, so none gets it; narrow spec.adopt of all but one")]
    AdoptionContested { name: String, groups: Names },
    #[error("this host is no adopted node {name}; have a NodePolicy whose spec.mode is Active adopt it")]
    NotAdopted { name: String },
    #[error(
        "{nodes} run another agent than the one that is installed. They replace it in waves, while they are Ready and not held{wave}"
    )]
    AgentsBehind { nodes: Names, wave: String },
    #[error(
        "no other agent is replaced, and the old ones go on; install another, or run `drover retry --group {group}`. On node {name}: {cause}"
    )]
    AgentUpgradeFailed { group: String, name: String, cause: String },

    // Free hosts.
    #[error("SSHCredentials {name} do not exist; create them, or correct the reference")]
    CredentialsMissing { name: String },
    #[error("StaticInstance {other} has the same address, {address}; correct or delete one of the two")]
    DuplicateAddress { address: String, other: String },
    #[error("the label node.deckhouse.io/allow-bootstrap=false keeps it out of every group")]
    NotAllowed,
    #[error(
        "set aside uncleaned; run `drover reuse {instance}` when the host is back or reinstalled, or `drover forget {instance}`. The cause: {cause}"
    )]
    SetAside { instance: String, cause: String },
    #[error(
        "the host has come back by itself as Ready node {name}; run `drover retire node/{name}` first, so that it is drained"
    )]
    NodeIsBack { name: String },
    #[error("it was removed from the cluster without a clean-up, as asked")]
    CleanupSkipped,

    // Admission.
    #[error(
        "the host name {name:?} cannot name a node; give the host a DNS name of at most 63 characters that is not the API server's"
    )]
    InvalidNodeName { name: String },
    #[error(
        "another machine is node {name}; rename this host, or run `drover forget {name}` if the other is gone for good"
    )]
    NameTaken { name: String },
    #[error(
        "the host was joined by drover as {name}, here or to another cluster; hand it over with the annotation static.node.deckhouse.io/skip-bootstrap-phase, or run /var/lib/bashible/cleanup_static_node.sh on it"
    )]
    AlreadyJoined { name: String },
    #[error(
        "the host is already node {name} of this cluster; hand it over with a StaticInstance annotated static.node.deckhouse.io/skip-bootstrap-phase"
    )]
    AlreadyInCluster { name: String },
    #[error("the host has a kubelet of another cluster; take it out of that one first, such as with `kubeadm reset`")]
    InAnotherCluster,
    #[error(
        "the annotation static.node.deckhouse.io/skip-bootstrap-phase is set, but the host is not node {name} of this cluster; join it, or remove the annotation"
    )]
    NotJoined { name: String },
    #[error(
        "the host says that it is node {name}, and nothing else does; give the StaticInstance that name, or one of the node's addresses"
    )]
    NodeUnconfirmed { name: String },
    #[error("node {name} is in NodeGroup {group}; only that group can take it")]
    NodeInOtherGroup { name: String, group: String },
    #[error(
        "none of the host's addresses ({addresses}) is in spec.nodeNetworks of FleetConfig default; add its network there"
    )]
    NoAddressInNetworks { addresses: String },
    #[error(
        "the host's address {address} belongs to {owner}; give the host another, or choose its network with spec.nodeNetworks of FleetConfig default"
    )]
    AddressTaken { address: String, owner: String },

    // Joining.
    #[error("checking the host over SSH")]
    Inspecting,
    #[error("giving the host its name and account")]
    Enrolling,
    #[error("installing the agent over SSH")]
    InstallingAgent,
    #[error("the agent is installing the runtime and the kubelet; `kubectl get host {name}` shows the step")]
    Configuring { name: String },
    #[error(
        "the kubelet is installed and has no Node; if this lasts, restart it and read `journalctl -u kubelet` on the host"
    )]
    WaitingForKubelet,
    #[error("the host did not become a node in time, and was cleaned. It last waited for this: {last}")]
    JoinTimedOut { last: String },

    // Nodes.
    #[error("node {name} has joined and only waits for a network plug-in; install the cluster's CNI")]
    WaitingForCNI { name: String },
    #[error("the kubelet of node {name} says: {message}")]
    NodeNotReady { name: String, message: String },
    #[error("the kubelet of node {name} does not report; check the host, or remove it with `drover retire {name}`")]
    NodeUnreachable { name: String },
    #[error("Node {name} was deleted; restart the kubelet on the host, or remove it with `drover retire {name}`")]
    NodeMissing { name: String },
    #[error("the credentials of node {name} expired at {at}; {cure}")]
    CredentialsExpired { name: String, at: String, cure: &'static str },
    #[error("the agent of node {name} has no token for its ServiceAccount; {cure}")]
    CredentialsRevoked { name: String, cure: &'static str },
    #[error("NodeGroup {group} does not exist; apply it. Nodes that were in it keep running unmanaged")]
    GroupMissing { group: String },
    #[error(
        "node {name} keeps running unmanaged, because StaticInstance {instance} is gone; apply it again, or run `drover retire {name}`"
    )]
    InstanceMissing { name: String, instance: String },
    #[error("deleted; waiting a moment to see whether other manifests go too")]
    DeletionSettling,
    #[error(
        "{doubt}, so its node is left running; apply the manifest again to manage it, or run `drover retire {name}`"
    )]
    Abandoned { name: String, doubt: &'static str },

    // Operations.
    #[error("Operation {operation} is taking the host out of the cluster")]
    Retiring { operation: String },
    #[error(
        "NodeGroup {group} may have {limit} of its nodes out of service, and {out}; wait, mend, uncordon, retire or `drover excuse` those nodes, or raise spec.update.maxConcurrent"
    )]
    BudgetInUse { group: String, limit: usize, out: String },
    #[error(
        "all groups together may have {limit} nodes out of service, and {nodes} are; wait, or raise spec.budget of FleetConfig default"
    )]
    ClusterBudgetInUse { limit: usize, nodes: Names },
    #[error(
        "nodes are out of service for one value of {key} at a time, and {nodes} have another; wait, or mend or `drover excuse` them"
    )]
    OtherDomainOut { key: String, nodes: Names },
    #[error("drover was paused {mark}; run `drover resume`")]
    Paused { mark: String },
    #[error("node {name} is held {mark}; run `drover release {name}`")]
    Held { name: String, mark: String },
    #[error("waiting for the NodePolicy's checks or hooks")]
    Probing,
    #[error("another node tries this revision first")]
    AwaitingCanary,
    #[error("asking whether the node's pods may be evicted")]
    TryingDrain,
    #[error("the node is not cordoned, and others go first, because pod {pod} cannot be evicted: {cause}")]
    DrainBlocked { pod: String, cause: String },
    #[error("pod {pod} asks with {key} not to be evicted; wait for it to end, or take that off")]
    PodOptsOut { pod: String, key: &'static str },
    #[error("stateful pod {pod} tolerates the cordon and was put back; scale it down, or narrow its tolerations")]
    PodCameBack { pod: String },
    #[error("waiting for the replacements of {pods} to be Ready")]
    Surging { pods: Names },
    #[error(
        "no replacement for {pods} was Ready within nodeDrainTimeoutSecond, so they stay; make room and delete this Operation to try again, or delete them"
    )]
    SurgeFailed { pods: Names },
    #[error("the node is empty and cordoned; `drover release {name}` puts it back")]
    Drained { name: String },
    #[error(
        "waiting for host {name} to reboot; if this lasts, check the host and its agent, or retire or `drover excuse` it"
    )]
    Rebooting { name: String },
    #[error("the node has rebooted and is back")]
    Rebooted,
    #[error("node {name} is not Ready after its reboot; read `journalctl -u kubelet` on the host")]
    NotReadyAfterReboot { name: String },
    #[error("waiting for node {name} to be Ready")]
    ComingBack { name: String },
    #[error("DaemonSet pods {pods} have not been Ready since the work began; look at them, or revert the change")]
    DaemonPodsNotBack { pods: Names },
    #[error("the node is back in service, and must stay Ready until {until}")]
    Soaking { until: String },
    #[error("the node is back in service; waiting for the workloads that left it to have their pods again")]
    WorkloadsRecovering,
    #[error("node {name} has no agent, so drover cannot reboot it; run `drover drain {name}`, and reboot it yourself")]
    CannotReboot { name: String },
    #[error("node {name} is the whole control plane, which is never drained")]
    LoneControlPlane { name: String },
    #[error("node {name} was excused, so the group goes on without it")]
    Excused { name: String },
    #[error("the request was withdrawn")]
    Withdrawn,
    #[error(
        "{limit} nodes of NodeGroup {group} that are down are already being worked on; this one follows, or raise the NodePolicy's repair.maxConcurrent"
    )]
    RepairLimitInUse { group: String, limit: usize },
    #[error(
        "this starts only while all other nodes of {among} are available, and {out}; wait, or mend, uncordon, retire or `drover excuse` those nodes"
    )]
    OthersUnavailable { among: String, out: String },
    #[error(
        "{component} would have no majority without this node, since it has no Ready pod on {nodes}; mend that first. If only some control-plane nodes run etcd, label those node-role.kubernetes.io/etcd"
    )]
    NoMajority { component: &'static str, nodes: Names },
    #[error("a manifest was just deleted, or the group is new; waiting a moment to see whether more changes follow")]
    ManifestsSettling,
    #[error("Operation {operation} is open")]
    UpdateOpen { operation: String },
    #[error("waiting for the agent to run the steps; see `kubectl get host {name}` and `drover logs {name}`")]
    Applying { name: String },
    #[error("the steps ran, but node {name} is not Ready; mend it, or revert the change")]
    NotReadyAfterUpdate { name: String },
    #[error(
        "the agent of node {name} does not answer its order, and keeps the group's slot; start drover-agent there, or retire or `drover excuse` the node"
    )]
    AgentSilent { name: String },
    #[error("the steps ran")]
    Updated,
    #[error("the count was lowered; waiting a moment to see whether the same change deletes a StaticInstance")]
    CountSettling,
    #[error("cordoning the node and evicting its pods")]
    Evicting,
    #[error(
        "pod {pod} cannot be evicted: {cause} Make room for it elsewhere or change its PodDisruptionBudget; drover keeps trying"
    )]
    EvictionRefused { pod: String, cause: String },
    #[error(
        "{pods} are still there after nodeDrainTimeoutSecond; look at their finalizers and grace periods; drover keeps waiting"
    )]
    DrainTimedOut { pods: Names },
    #[error(
        "the pods are gone; waiting, until nodeDrainTimeoutSecond at most, for the kubelet to release their volumes"
    )]
    ReleasingVolumes,
    #[error("cleaning the host")]
    Cleaning,
    #[error("the agent did not confirm the clean-up; run /var/lib/bashible/cleanup_static_node.sh on the host")]
    CleanupUnconfirmed,
    #[error("drover has no agent on the node to clean it; stop its kubelet yourself")]
    NoAgent,
    #[error(
        "the host is not cleaned, so {pods} may still run there, and a second copy could corrupt their data; bring the host back, or power it off and run `drover forget {name}`"
    )]
    PodsUnconfirmed { name: String, pods: Names },
    #[error("deleting the Node and revoking the host's account")]
    Removing,
    #[error("the node is out of the cluster and its host is clean")]
    Retired,
    #[error("the node is out of the cluster, but its host is not cleaned: {cause}")]
    RetiredUncleaned { cause: String },
    #[error("what led to it no longer holds")]
    NoLongerNeeded,
    #[error("the node that it names is gone")]
    NodeGone,
    #[error("Operation {operation} is already open for this node")]
    AnotherOperation { operation: String },
    #[error("hosts are replaced one at a time, and Operation {operation} goes first")]
    AfterOperation { operation: String },
    #[error(
        "node {name} is part of the control plane, which drover never cleans; remove it with the tool that set it up"
    )]
    ControlPlane { name: String },

    // Repair.
    #[error("{evidence}; unless it recovers, its repair starts at {at}. `drover hold {name}` keeps drover off it")]
    RepairDue { name: String, evidence: String, at: String },
    #[error("drover leaves the node alone, because {cause}")]
    NotRepaired { cause: &'static str },
    #[error("asking the host's agent, its SSH server and its BMC or cloud what is wrong")]
    Examining,
    #[error(
        "reboot {number} is ordered through {means}, and the node has until {until} to be well. The cause: {cause}"
    )]
    RepairRebooting { number: usize, means: Means, until: String, cause: String },
    #[error("waiting for the BMC or the cloud to confirm that the host is {state}")]
    AwaitingPower { state: &'static str },
    #[error("the BMC or the cloud took the order, and the host is not {state}; check it")]
    PowerUnchanged { state: &'static str },
    #[error("the host is off; marking the node out of service, and deleting its pods")]
    Fencing,
    #[error("the reboot was ordered, and no new boot ID was seen")]
    BootUnchanged,
    #[error("the host has rebooted, and the node is not well")]
    StillSick,
    #[error("neither its agent nor SSH answers, and it has no BMC; reboot it yourself. The diagnosis: {cause}")]
    NoWayToReboot { cause: String },
    #[error("the node is given up; unless it recovers, it leaves the cluster at {at}. The diagnosis: {cause}")]
    RemovalDue { at: String, cause: String },
    #[error(
        "node {name} fell sick with a revision that no other node runs well, so it is not replaced; revert the change"
    )]
    BrokenByRevision { name: String },
    #[error("the node could not be repaired, and Operation {operation} takes it out of the cluster")]
    GivenUp { operation: String },
    #[error("it could not be repaired, and its data is untouched: {evidence}")]
    Unrepairable { evidence: String },
    #[error("the node is well again")]
    Recovered,
    #[error("the node recovered by itself")]
    RecoveredByItself,
    #[error("another repair takes its place, because {cause}")]
    StartsAnew { cause: &'static str },
    #[error("it gave way to Operation {operation}")]
    GaveWay { operation: String },
    #[error("node {name} went down during this work and has not come back, so it is handed to repair")]
    NeverReturned { name: String },
    #[error(
        "{nodes} are short of memory, disk or process IDs, and the kubelet evicts pods; see `drover pressure NODE`"
    )]
    UnderPressure { nodes: Names },

    /// The reason's code is the inner variant's name.
    #[error(transparent)]
    Cloud(#[from] CloudWhy),
}

impl Why {
    pub const STOPS: [&str; 3] = ["Paused", "Held", "Observing"];
    pub const RECOVERED_BY_ITSELF: &str = "RecoveredByItself";
    pub const REMOVAL_DUE: &str = "RemovalDue";
    pub const EVICTING: &str = "Evicting";
    pub const STILL_SICK: &str = "StillSick";
    pub const DRAIN_BLOCKED: &str = "DrainBlocked";
    pub const NEEDS_ROOM: &str = "NeedsRoom";
    pub const ROOM_SETTLED: &str = "RoomSettled";

    /// Whether a person should look, as opposed to work taking its course.
    pub fn is_fault(&self) -> bool {
        if let Self::Cloud(why) = self {
            return why.is_fault();
        }
        !matches!(
            self,
            Self::NotAllowed
                | Self::Inspecting
                | Self::Enrolling
                | Self::InstallingAgent
                | Self::Configuring { .. }
                | Self::WaitingForKubelet
                | Self::WaitingForCNI { .. }
                | Self::NodeNotReady { .. }
                | Self::DeletionSettling
                | Self::CountSettling
                | Self::Retiring { .. }
                | Self::BudgetInUse { .. }
                | Self::ClusterBudgetInUse { .. }
                | Self::OtherDomainOut { .. }
                | Self::Paused { .. }
                | Self::Held { .. }
                | Self::Observing { .. }
                | Self::TryingDrain
                | Self::Probing
                | Self::AwaitingCanary
                | Self::Surging { .. }
                | Self::Drained { .. }
                | Self::Rebooting { .. }
                | Self::Rebooted
                | Self::ComingBack { .. }
                | Self::Soaking { .. }
                | Self::WorkloadsRecovering
                | Self::Withdrawn
                | Self::RepairLimitInUse { .. }
                | Self::OthersUnavailable { .. }
                | Self::Applying { .. }
                | Self::Updated
                | Self::ManifestsSettling
                | Self::Evicting
                | Self::ReleasingVolumes
                | Self::Cleaning
                | Self::Removing
                | Self::Retired
                | Self::NoLongerNeeded
                | Self::Recovered
                | Self::RecoveredByItself
                | Self::GaveWay { .. }
                | Self::StartsAnew { .. }
                | Self::NotRepaired { .. }
                | Self::Examining
                | Self::AfterOperation { .. }
        )
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::Reported(reason) => Reason::new(&reason.code, &reason.message),
            Self::Cloud(why) => why.reason(),
            _ => Reason::new(self.into(), self),
        }
    }
}
