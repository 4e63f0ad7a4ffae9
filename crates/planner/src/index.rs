//! The ways in which objects are looked up other than by name.

use drover_api::static_instance::normal_address;

use crate::object::{Kind, Object, PodRole};
use crate::why::Why;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Index {
    NodesByGroup,
    /// Those in no group, by each group that would adopt them.
    NodesByClaimant,
    NodesByAddress,
    NodesBySystemUuid,
    /// Has one bucket, with the empty name.
    FailedNodes,
    /// Those that a drain must move.
    PodsByNode,
    SurgedPodsByNode,
    UnreadyDaemonsByNode,
    ReadyPodsByOwner,
    ControlPlanePodsByComponent,
    /// Has one bucket, with the empty name.
    ControlPlaneNodes,
    VolumesByTie,
    InstancesByGroup,
    InstancesByJoin,
    InstancesByAddress,
    /// Has one bucket, with the empty name.
    DeletedInstances,
    /// Those of them that are not marked as abandoned; one bucket too.
    UnabandonedDeletions,
    HostsByGroup,
    HostsByJoin,
    HostsByAddress,
    HostsByInstance,
    HostsByFailedUser,
    /// Has one bucket, with the empty name.
    HostsAhead,
    OpenOperationsByNode,
    /// Also those that have ended.
    RepairsByNode,
    BundlesByGroup,
    /// These have one bucket each, with the empty name.
    UnschedulablePods,
    OpenReplacements,
    OperationsAwaitingRoom,
    /// Those that drover made.
    MachinesByGroup,
    MachinesByProvider,
    JoinRequestsByMachine,
}

impl Index {
    pub fn kind(self) -> Kind {
        match self {
            Self::NodesByGroup
            | Self::NodesByClaimant
            | Self::NodesByAddress
            | Self::NodesBySystemUuid
            | Self::FailedNodes
            | Self::ControlPlaneNodes => Kind::Node,
            Self::PodsByNode
            | Self::SurgedPodsByNode
            | Self::UnreadyDaemonsByNode
            | Self::ReadyPodsByOwner
            | Self::UnschedulablePods
            | Self::ControlPlanePodsByComponent => Kind::Pod,
            Self::VolumesByTie => Kind::Volume,
            Self::MachinesByGroup | Self::MachinesByProvider => Kind::Machine,
            Self::JoinRequestsByMachine => Kind::JoinRequest,
            Self::InstancesByGroup
            | Self::InstancesByJoin
            | Self::InstancesByAddress
            | Self::DeletedInstances
            | Self::UnabandonedDeletions => Kind::Instance,
            Self::HostsByGroup
            | Self::HostsByJoin
            | Self::HostsByAddress
            | Self::HostsByInstance
            | Self::HostsAhead
            | Self::HostsByFailedUser => Kind::Host,
            Self::OpenOperationsByNode
            | Self::RepairsByNode
            | Self::OpenReplacements
            | Self::OperationsAwaitingRoom => Kind::Operation,
            Self::BundlesByGroup => Kind::Bundle,
        }
    }

    /// The buckets that hold `object`.
    pub fn buckets(object: &Object) -> Vec<(Self, String)> {
        let mut buckets = Vec::new();
        match object {
            Object::Node(node) => {
                buckets.extend(node.is_control_plane().then(|| (Self::ControlPlaneNodes, String::new())));
                buckets.extend(node.has_failed().then(|| (Self::FailedNodes, String::new())));
                buckets.extend(
                    (!node.system_uuid.is_empty()).then(|| (Self::NodesBySystemUuid, node.system_uuid.clone())),
                );
                buckets.extend(node.group().map(|group| (Self::NodesByGroup, group.into())));
                let claimants = node.claim.iter().flat_map(|claim| claim.claimants());
                buckets.extend(claimants.map(|group| (Self::NodesByClaimant, group.clone())));
                buckets.extend(node.addresses.iter().map(|address| (Self::NodesByAddress, normal_address(address))));
            }
            Object::Pod(pod) => match pod.role {
                PodRole::UnreadyDaemon { .. } => buckets.push((Self::UnreadyDaemonsByNode, pod.node.clone())),
                PodRole::ControlPlane(component) => buckets.push((Self::ControlPlanePodsByComponent, component.into())),
                PodRole::Unschedulable { .. } => buckets.push((Self::UnschedulablePods, String::new())),
                PodRole::Fixed => {}
                _ => {
                    buckets.push((Self::PodsByNode, pod.node.clone()));
                    match (pod.ends_at, pod.surge(), &pod.owner) {
                        (None, Some(_), _) => buckets.push((Self::SurgedPodsByNode, pod.node.clone())),
                        (None, None, Some(owner)) if pod.is_ready => {
                            buckets.push((Self::ReadyPodsByOwner, owner.clone()))
                        }
                        _ => {}
                    }
                }
            },
            Object::Machine(instance) if !instance.spec.foreign => {
                buckets.push((Self::MachinesByGroup, instance.spec.group.clone()));
                buckets.push((Self::MachinesByProvider, instance.spec.provider.clone()));
            }
            Object::JoinRequest(request) => {
                buckets.extend(request.spec.instance.clone().map(|instance| (Self::JoinRequestsByMachine, instance)))
            }
            Object::Volume(volume) => buckets.extend(volume.ties.iter().map(|tie| (Self::VolumesByTie, tie.clone()))),
            Object::Instance(instance) => {
                buckets.push((Self::InstancesByAddress, normal_address(&instance.spec.address)));
                if let Some(claim) = instance.claim() {
                    buckets.push((Self::InstancesByGroup, claim.group.clone()));
                    buckets.push((Self::InstancesByJoin, claim.join_id.clone()));
                }
                if instance.metadata.deletion_timestamp.is_some() {
                    buckets.push((Self::DeletedInstances, String::new()));
                    if !instance.status.as_ref().is_some_and(|status| status.abandoned) {
                        buckets.push((Self::UnabandonedDeletions, String::new()));
                    }
                }
            }
            Object::Host(host) => {
                let identity = &host.spec.identity;
                buckets.push((Self::HostsByGroup, host.spec.group.clone()));
                buckets.push((Self::HostsByJoin, identity.join_id.clone()));
                buckets
                    .extend(identity.addresses.iter().map(|address| (Self::HostsByAddress, normal_address(address))));
                buckets.extend(identity.instance.iter().map(|link| (Self::HostsByInstance, link.name.clone())));
                buckets.extend(host.ahead().map(|_| (Self::HostsAhead, String::new())));
                let failed_users = host.status.iter().flat_map(|status| status.user_errors.keys());
                buckets.extend(failed_users.map(|user| (Self::HostsByFailedUser, user.clone())));
            }
            Object::Operation(operation) => {
                let node = || operation.spec.node.clone();
                buckets.extend(operation.phase().is_open().then(|| (Self::OpenOperationsByNode, node())));
                buckets.extend(operation.is_repair().then(|| (Self::RepairsByNode, node())));
                let replaces = operation.spec.replace && operation.is_retirement() && operation.phase().is_open();
                buckets.extend(replaces.then(|| (Self::OpenReplacements, String::new())));
                let awaits_room = operation.waits_for(Why::NEEDS_ROOM);
                buckets.extend(awaits_room.then(|| (Self::OperationsAwaitingRoom, String::new())));
            }
            Object::Bundle(bundle) => buckets.push((Self::BundlesByGroup, bundle.group.clone())),
            _ => {}
        }
        buckets
    }
}
