//! The reasons that concern clouds, their machines and autoscaling.

use drover_api::status::Reason;

use super::Names;

#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub(crate) enum CloudWhy {
    // Settings.
    #[error("CloudProvider {name} does not exist; apply it. Its machines keep running")]
    ProviderMissing { name: String },
    #[error("there is no CloudProvider for {kind}; apply one")]
    NoProvider { kind: &'static str },
    #[error("it could use any of the CloudProviders {names}; name one in the group's annotation drover.dev/provider")]
    ProviderAmbiguous { names: Names },
    #[error("CloudProvider {name} is not for {kind}; correct the annotation drover.dev/provider, or the class")]
    ProviderOfOtherKind { name: String, kind: &'static str },
    #[error("the namespace kube-system, whose UID marks this cluster's machines, cannot be read; run `drover install`")]
    ClusterUnknown,
    #[error("drover cannot make machines of {kind}; use an AWS, OpenStack or External instance class")]
    CloudUnsupported { kind: String },
    #[error("{kind} {name} does not exist; apply it, or correct spec.cloudInstances.classReference")]
    ClassMissing { kind: &'static str, name: String },
    #[error("CloudProvider {provider} has no zone {zone}; add it there, or correct spec.cloudInstances.zones")]
    ZoneUnknown { provider: String, zone: String },
    #[error("{platform} lets no node join that it did not make, so no machine is made; use its own node pools")]
    ClusterTakesNoJoins { platform: &'static str },
    #[error("the group has no bundle yet, so a machine could not join")]
    NoBundle,
    #[error("{nodes} keep running unmanaged, because spec.cloudInstances is gone; restore it, or `drover retire` them")]
    MachinesUnmanaged { nodes: Names },
    #[error(
        "CloudProvider {provider} has no one machine with the address and provider ID of {nodes}; name another in the annotation drover.dev/provider, or move them to a Static group"
    )]
    MachinesNotFound { provider: String, nodes: Names },
    #[error("asking the cloud")]
    AskingCloud,
    #[error("no NodeGroup that has a CloudProvider names it")]
    ClassUnused,
    #[error("its capacity cannot be read; give cpu and memory above zero, such as 4 and 16Gi")]
    CapacityInvalid,
    #[error("the size of {class} is not known: {cause}")]
    SizeUnknown { class: String, cause: String },
    #[error("the cloud lists none of this cluster's machines, though their nodes run; check the account and region")]
    MachinesUnlisted,
    #[error(
        "the machines of {names} have no Instance; each is deleted after five minutes. If one has a Node, delete both by hand"
    )]
    Orphans { names: Names },
    #[error("the last machine for zone {zone} failed, and none is ordered there before {until}: {cause}")]
    ZoneBackingOff { zone: String, until: String, cause: String },
    #[error(
        "{nodes} should go, and hold local volumes or the control plane, or are labelled for another group; remove them with `drover retire` or `drover replace`"
    )]
    MachinesKept { nodes: Names },

    // One machine.
    #[error("asking the cloud for the machine")]
    Creating,
    #[error("the machine may have been asked for already; waiting to see whether the cloud lists it")]
    CreationInDoubt,
    #[error("the machine exists; waiting for it to boot and run its user data, which its console shows")]
    Booting,
    #[error("its Node is gone; unless its kubelet registers again, the machine is replaced")]
    NodeDeleted,
    #[error("the machine did not become a node in time. It last waited for this: {last}")]
    NeverJoined { last: String },
    #[error(
        "the machine is no node, and stays for its local volume; mend it, or delete the claim {claim} and PersistentVolume {volume} to have it replaced. It waits for this: {last}"
    )]
    KeptForVolumes { volume: String, claim: String, last: String },
    #[error("there is no Instance {name} of NodeGroup {group} that waits for this machine")]
    NotOrdered { name: String, group: String },
    #[error("waiting for the cloud to delete the machine")]
    DeletingMachine,
    #[error("the cloud no longer has the machine")]
    MachineGone,
    #[error("the node is out of the cluster, and its machine is deleted")]
    MachineDeleted,
    #[error("the machine is deleted; waiting for its group and its workloads to be whole again")]
    Recovering,
    #[error("node {name} holds local volumes, so its machine is not deleted; mend it, or run `drover retire {name}`")]
    HoldsData { name: String },

    // Operations.
    #[error("waiting for the node that takes its place; `drover explain group {group}` says how that stands")]
    AwaitingStandIn { group: String },
    #[error(
        "nothing can take the place of node {name}: its group has neither staticInstances nor cloudInstances for it"
    )]
    NoStandIn { name: String },
    #[error("node {name} gets the change by being replaced, as approvalMode RollingUpdate asks")]
    AwaitingReplacement { name: String },
    #[error("its pods fit on no other node, so a machine is added first")]
    NeedsRoom,
    #[error("its pods have all the room that they can get")]
    RoomSettled,
    #[error("{what}, so the node stays")]
    NodeKept { what: String },

    // Pending pods.
    #[error(
        "its PersistentVolumeClaim is missing or unbound, which no new node would mend; see `kubectl describe pod`"
    )]
    VolumeMissing,
    #[error(
        "by drover's model it fits on node {node}, so no machine is added; `kubectl describe pod` has the scheduler's reason"
    )]
    FitsAlready { node: String },
    #[error("it gets a place on {node}, which is on its way")]
    MachineComing { node: String },
    #[error("it gets a new machine of NodeGroup {group}, in zone {zone}")]
    GetsMachine { group: String, zone: String },
    #[error("it fits on no node, and no group can add one that takes it")]
    NoGroupFits,
    #[error("it does not autoscale; give it cloudInstances with maxPerZone above minPerZone")]
    FixedSize,
    #[error("a new machine in zone {zone} would take it")]
    WouldFit { zone: String },
    #[error("{misfits}")]
    WouldNotFit { misfits: String },
}

impl CloudWhy {
    pub const KEPT_FOR_VOLUMES: &str = "KeptForVolumes";

    pub fn is_fault(&self) -> bool {
        !matches!(
            self,
            Self::AskingCloud
                | Self::ClassUnused
                | Self::Creating
                | Self::CreationInDoubt
                | Self::Booting
                | Self::DeletingMachine
                | Self::MachineDeleted
                | Self::Recovering
                | Self::AwaitingStandIn { .. }
                | Self::AwaitingReplacement { .. }
                | Self::NeedsRoom
                | Self::RoomSettled
                | Self::NodeKept { .. }
        )
    }

    pub fn reason(&self) -> Reason {
        Reason::new(self.into(), self)
    }
}
