//! The ways in which objects are looked up other than by name.

use std::borrow::Cow;

use drover_api::host::Host;
use drover_api::operation::{Operation, Phase};
use drover_api::static_instance::{StaticInstance, normal_address};

use crate::object::{Node, Object, Pod, PodRole};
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
    /// Under `key=value`, and under the value alone.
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
    RevocableUpdates,
    OperationsAwaitingRoom,
    /// Those that drover made.
    MachinesByGroup,
    MachinesByProvider,
    JoinRequestsByMachine,
}

type Buckets<'a> = Vec<(Index, Cow<'a, str>)>;

impl Index {
    /// The buckets that hold `object`.
    pub fn buckets(object: &Object) -> Buckets<'_> {
        let mut buckets = Buckets::new();
        match object {
            Object::Node(node) => Self::of_node(node, &mut buckets),
            Object::Pod(pod) => Self::of_pod(pod, &mut buckets),
            Object::CloudInstance(instance) if !instance.spec.foreign => {
                buckets.push((Self::MachinesByGroup, instance.spec.group.as_str().into()));
                buckets.push((Self::MachinesByProvider, instance.spec.provider.as_str().into()));
            }
            Object::JoinRequest(request) => buckets
                .extend(request.spec.instance.iter().map(|instance| (Self::JoinRequestsByMachine, instance.into()))),
            Object::Volume(volume) => {
                let values = volume.ties.iter().filter_map(|tie| Some(tie.split_once('=')?.1));
                let ties = volume.ties.iter().map(String::as_str).chain(values);
                buckets.extend(ties.map(|tie| (Self::VolumesByTie, tie.into())))
            }
            Object::StaticInstance(instance) => Self::of_instance(instance, &mut buckets),
            Object::Host(host) => Self::of_host(host, &mut buckets),
            Object::Operation(operation) => Self::of_operation(operation, &mut buckets),
            Object::Bundle(bundle) => buckets.push((Self::BundlesByGroup, bundle.group.as_str().into())),
            _ => {}
        }
        buckets
    }

    fn of_node<'a>(node: &'a Node, buckets: &mut Buckets<'a>) {
        buckets.extend(node.is_control_plane().then(|| (Self::ControlPlaneNodes, "".into())));
        buckets.extend(node.has_failed().then(|| (Self::FailedNodes, "".into())));
        buckets.extend(
            (!node.system_uuid.is_empty()).then(|| (Self::NodesBySystemUuid, node.system_uuid.as_str().into())),
        );
        buckets.extend(node.group().map(|group| (Self::NodesByGroup, group.into())));
        let claimants = node.claim.iter().flat_map(|claim| claim.claimants());
        buckets.extend(claimants.map(|group| (Self::NodesByClaimant, group.as_str().into())));
        buckets.extend(node.addresses.iter().map(|address| (Self::NodesByAddress, normal_address(address).into())));
    }

    fn of_pod<'a>(pod: &'a Pod, buckets: &mut Buckets<'a>) {
        match pod.role {
            PodRole::UnreadyDaemon { .. } => buckets.push((Self::UnreadyDaemonsByNode, pod.node.as_str().into())),
            PodRole::ControlPlane(component) => buckets.push((Self::ControlPlanePodsByComponent, component.into())),
            PodRole::Unschedulable { .. } => buckets.push((Self::UnschedulablePods, "".into())),
            PodRole::Fixed => {}
            _ => {
                buckets.push((Self::PodsByNode, pod.node.as_str().into()));
                match (pod.ends_at, pod.surge(), &pod.owner) {
                    (None, Some(_), _) => buckets.push((Self::SurgedPodsByNode, pod.node.as_str().into())),
                    (None, None, Some(owner)) if pod.is_ready => {
                        buckets.push((Self::ReadyPodsByOwner, owner.as_str().into()))
                    }
                    _ => {}
                }
            }
        }
    }

    fn of_instance<'a>(instance: &'a StaticInstance, buckets: &mut Buckets<'a>) {
        buckets.push((Self::InstancesByAddress, normal_address(&instance.spec.address).into()));
        if let Some(claim) = instance.claim() {
            buckets.push((Self::InstancesByGroup, claim.group.as_str().into()));
            buckets.push((Self::InstancesByJoin, claim.join_id.as_str().into()));
        }
        if instance.metadata.deletion_timestamp.is_some() {
            buckets.push((Self::DeletedInstances, "".into()));
            if !instance.status.as_ref().is_some_and(|status| status.abandoned) {
                buckets.push((Self::UnabandonedDeletions, "".into()));
            }
        }
    }

    fn of_host<'a>(host: &'a Host, buckets: &mut Buckets<'a>) {
        let identity = &host.spec.identity;
        buckets.push((Self::HostsByGroup, host.spec.group.as_str().into()));
        buckets.push((Self::HostsByJoin, identity.join_id.as_str().into()));
        buckets.extend(identity.addresses.iter().map(|address| (Self::HostsByAddress, normal_address(address).into())));
        buckets.extend(identity.instance.iter().map(|link| (Self::HostsByInstance, link.name.as_str().into())));
        buckets.extend(host.ahead().map(|_| (Self::HostsAhead, "".into())));
        let failed_users = host.status.iter().flat_map(|status| status.user_errors.keys());
        buckets.extend(failed_users.map(|user| (Self::HostsByFailedUser, user.as_str().into())));
    }

    fn of_operation<'a>(operation: &'a Operation, buckets: &mut Buckets<'a>) {
        let node = || operation.spec.node.as_str().into();
        buckets.extend(operation.phase().is_open().then(|| (Self::OpenOperationsByNode, node())));
        buckets.extend(operation.is_repair().then(|| (Self::RepairsByNode, node())));
        let replaces = operation.spec.replace && operation.is_retirement() && operation.phase().is_open();
        buckets.extend(replaces.then(|| (Self::OpenReplacements, "".into())));
        let is_undecided = operation.is_update() && operation.phase() <= Phase::Draining;
        buckets.extend(is_undecided.then(|| (Self::RevocableUpdates, "".into())));
        let awaits_room = operation.waits_for(Why::NEEDS_ROOM);
        buckets.extend(awaits_room.then(|| (Self::OperationsAwaitingRoom, "".into())));
    }
}
