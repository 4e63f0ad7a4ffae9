//! One machine, and the objects that stand for it. They are matched by join ID or UID, never by name alone.

use std::cmp::Reverse;

use drover_api::cloud::{Instance, InstancePhase};
use drover_api::host::{Host, HostStatus};
use drover_api::operation::{Operation, OperationSpec, OperationType};
use drover_api::static_instance::{Claim, ClaimStep, StaticInstance};
use jiff::Timestamp;

use crate::index::Index;
use crate::object::{Node, Volume, created, name};
use crate::view::View;

#[derive(Clone, Copy)]
pub(super) struct Machine<'a> {
    /// Its node name. Until it has one, the name of its StaticInstance.
    pub name: &'a str,
    pub join_id: Option<&'a str>,
    pub node: Option<&'a Node>,
    pub host: Option<&'a Host>,
    pub instance: Option<&'a StaticInstance>,
    pub cloud: Option<&'a Instance>,
}

impl<'a> Machine<'a> {
    pub fn of_host(view: &View<'a>, host: &'a Host) -> Self {
        let (name, identity) = (name(&host.metadata), &host.spec.identity);
        let node = view.node(name).filter(|node| node.belongs_to(identity));
        Self {
            name,
            join_id: Some(&identity.join_id),
            node,
            host: Some(host),
            instance: view.instance_of_join(&identity.join_id),
            cloud: match (&identity.machine, &identity.provider_id) {
                (Some(_), _) => view.machine(name).filter(|instance| !instance.spec.foreign),
                (None, None) => foreign(view, name, node),
                (None, Some(_)) => None,
            },
        }
    }

    /// Of an Instance that drover made.
    pub fn of_cloud(view: &View<'a>, instance: &'a Instance) -> Self {
        let name = name(&instance.metadata);
        if let Some(host) = view.host(name).filter(|host| host.spec.identity.join_id == name) {
            return Self::of_host(view, host);
        }
        let node =
            view.node(name).filter(|node| node.stored_join_id().map_or(node.is_uninitialized(), |it| it == name));
        Self { name, join_id: Some(name), node, host: None, instance: None, cloud: Some(instance) }
    }

    /// By the claim that is stored.
    pub fn of_instance(view: &View<'a>, instance: &'a StaticInstance) -> Option<Self> {
        let join_id = instance.claim()?.join_id.as_str();
        if let Some(host) = view.host_of_join(join_id) {
            return Some(Self { instance: Some(instance), ..Self::of_host(view, host) });
        }
        let status = instance.status.as_ref()?;
        let node_name = status.node_ref.as_ref().map(|node| node.name.as_str());
        let node = node_name.and_then(|name| view.node(name)).filter(|node| match node.stored_identity() {
            Some(stored) => stored.join_id == join_id,
            None => {
                node.is_uninitialized()
                    && status.facts.as_ref().is_some_and(|facts| facts.machine_id == node.machine_id)
            }
        });
        let name = node_name.unwrap_or(name(&instance.metadata));
        Some(Self { name, join_id: Some(join_id), node, host: None, instance: Some(instance), cloud: None })
    }

    pub fn of_node(view: &View<'a>, node: &'a Node) -> Self {
        match view.host(&node.id.name).filter(|host| node.belongs_to(&host.spec.identity)) {
            Some(host) => Self::of_host(view, host),
            None => {
                let (name, node) = (node.id.name.as_str(), Some(node));
                Self { name, join_id: None, node, host: None, instance: None, cloud: foreign(view, name, node) }
            }
        }
    }

    /// `None` once nothing is left of the machine that the Operation names.
    pub fn of_operation(view: &View<'a>, spec: &'a OperationSpec) -> Option<Self> {
        let Some(join_id) = spec.join_id.as_deref() else {
            let node = view.node(&spec.node).filter(|node| Some(&node.id.uid) == spec.node_uid.as_ref())?;
            return Some(Self::of_node(view, node));
        };
        let by_host = || view.host_of_join(join_id).map(|host| Self::of_host(view, host));
        let by_instance = || Self::of_instance(view, view.instance_of_join(join_id)?);
        let by_node = || {
            let node = view
                .node(&spec.node)
                .filter(|node| node.stored_identity().is_some_and(|stored| stored.join_id == join_id))?;
            let (name, join_id) = (spec.node.as_str(), Some(join_id));
            Some(Self { name, join_id, node: Some(node), host: None, instance: None, cloud: None })
        };
        let by_cloud = || {
            let machine = Self::of_cloud(view, view.machine(join_id).filter(|instance| !instance.spec.foreign)?);
            (machine.node.is_some() || !machine.is_lost()).then_some(machine)
        };
        by_host().or_else(by_instance).or_else(by_cloud).or_else(by_node).filter(|machine| machine.name == spec.node)
    }

    pub fn retirement(&self, view: &View<'a>) -> Option<&'a Operation> {
        self.operation(view, OperationType::Retire)
    }

    /// A retirement cancels it.
    pub fn update(&self, view: &View<'a>) -> Option<&'a Operation> {
        self.operation(view, OperationType::Update)
    }

    pub fn repair(&self, view: &View<'a>) -> Option<&'a Operation> {
        self.operation(view, OperationType::Repair)
    }

    /// When repair gave it up, if it has come back since.
    pub fn returned_from(&self) -> Option<Timestamp> {
        self.host?.spec.given_up.as_ref().filter(|mark| mark.returned).map(|mark| mark.since.0)
    }

    /// Of several that are open, the one that is furthest on counts, and the others are refused.
    pub fn operation(&self, view: &View<'a>, type_: OperationType) -> Option<&'a Operation> {
        self.operations(view).filter(|open| open.spec.type_ == type_).min_by_key(|operation| {
            let name = name(&operation.metadata);
            (Reverse(operation.phase()), view.slot_of(name).is_none(), created(&operation.metadata), name)
        })
    }

    /// The open ones.
    pub fn operations(&self, view: &View<'a>) -> impl Iterator<Item = &'a Operation> {
        view.open_operations_on(self.name).filter(|operation| {
            Self::of_operation(view, &operation.spec).is_some_and(|other| match (self.join_id, other.join_id) {
                (Some(ours), Some(theirs)) => ours == theirs,
                _ => self.node.zip(other.node).is_some(),
            })
        })
    }

    pub fn claim(&self) -> Option<&'a Claim> {
        self.instance?.claim()
    }

    pub fn report(&self) -> Option<&'a HostStatus> {
        self.host?.status.as_ref()
    }

    /// Empty for a node in no group.
    pub fn group(&self) -> &'a str {
        let labelled = self.node.and_then(Node::group);
        labelled
            .or(self.host.map(|host| host.spec.group.as_str()))
            .or(self.claim().map(|claim| claim.group.as_str()))
            .or(self.cloud.map(|instance| instance.spec.group.as_str()))
            .unwrap_or_default()
    }

    /// A person has taken the group's label off its Node.
    pub fn has_left_its_group(&self) -> bool {
        self.serving_node().is_some_and(|node| node.stored_join_id().is_some() && node.group().is_none())
    }

    /// Nothing has been done to it or made for it, so its claim can simply be dropped.
    pub fn is_untouched(&self) -> bool {
        self.host.is_none() && self.claim().is_some_and(|claim| claim.step <= ClaimStep::Admit)
    }

    /// Its Node, once that may take pods.
    pub fn serving_node(&self) -> Option<&'a Node> {
        self.node.filter(|node| !node.is_uninitialized())
    }

    /// Taking it out of service costs the cluster nothing.
    pub fn is_down(&self, view: &View<'a>) -> bool {
        self.serving_node()
            .filter(|_| !self.is_lost())
            .is_none_or(|node| !node.is_ready() || (node.unschedulable && view.pods_on(self.name).next().is_none()))
    }

    pub fn is_cleaned_over_ssh(&self) -> bool {
        self.claim().is_some_and(|claim| claim.step >= ClaimStep::Clean)
    }

    /// Its clean-up has been ordered, and there is no way back.
    pub fn is_being_cleaned(&self) -> bool {
        self.is_cleaned_over_ssh()
            || self.host.is_some_and(|host| host.spec.clean.is_some())
            || self.cloud.is_some_and(|instance| instance.phase() >= InstancePhase::Deleting)
    }

    /// Its Instance, if drover made the machine.
    pub fn own(&self) -> Option<&'a Instance> {
        self.cloud.filter(|instance| !instance.spec.foreign)
    }

    /// Also while its Instance is yet to be restored.
    pub fn is_made_by_drover(&self) -> bool {
        self.own().is_some() || self.host.is_some_and(|host| host.spec.identity.machine.is_some())
    }

    /// Its cloud has confirmed that the machine no longer exists.
    pub fn is_lost(&self) -> bool {
        self.cloud.is_some_and(|instance| instance.phase() >= InstancePhase::Gone)
    }

    pub fn reports_cleaned(&self) -> bool {
        self.report().is_some_and(|report| report.cleaned)
    }

    pub fn is_control_plane(&self) -> bool {
        self.node.is_some_and(Node::is_control_plane)
    }

    pub fn has_local_volumes(&self, view: &View<'a>) -> bool {
        self.local_volume(view).is_some()
    }

    pub fn local_volume(&self, view: &View<'a>) -> Option<&'a Volume> {
        let labels =
            self.node.into_iter().flat_map(|node| node.labels.iter()).map(|(key, value)| format!("{key}={value}"));
        // The data is there also while the Node and its labels are not, and each storage driver has its own key.
        labels.chain([self.name.into()]).find_map(|tie| view.find(Index::VolumesByTie, &tie).next())
    }
}

/// It outlasts its Node, which a cloud-controller-manager may delete first, and passes to no other.
fn foreign<'a>(view: &View<'a>, name: &str, node: Option<&Node>) -> Option<&'a Instance> {
    let is_its =
        |it: &&Instance| it.spec.foreign && node.is_none_or(|node| it.spec.node_uid.as_ref() == Some(&node.id.uid));
    view.machine(name).filter(is_its)
}
