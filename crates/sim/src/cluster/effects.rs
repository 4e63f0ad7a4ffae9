//! Guards and effects, as the planner's `action` module documents them.

use std::collections::BTreeMap;

use drover_api::cloud::{CloudProvider, Instance, MachineOrder};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::deckhouse::node_group_configuration::NodeGroupConfiguration;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::fleet::{FleetConfig, FleetConfigSpec};
use drover_api::gate::{Gate, GateSpec, Leader, Pool, Slot};
use drover_api::host::Host;
use drover_api::join_request::{Grant, JoinRequest, JoinRequestStatus};
use drover_api::names;
use drover_api::operation::Operation;
use drover_api::policy::NodePolicy;
use drover_api::static_instance::StaticInstance;
use drover_api::status::Reason;
use drover_planner::Outcome;
use drover_planner::action::{CloudWork, Effect, Guard, NodePatch, Probe, Status};
use drover_planner::object::{
    Account, Credentials, GroupRole, Id, InstanceClass, JoinScript, Kind, Node, Object, Pod, Published, Source,
    SourceData,
};

use super::runs::Behaviour;
use super::{Cluster, named};
use crate::Sabotage;

impl Cluster {
    pub(crate) fn holds(&self, guard: &Guard, leader: &Leader) -> bool {
        let node = |name| self.store.get::<Node>(name);
        match guard {
            Guard::Leading => self.gate().is_some_and(|gate| gate.leader == *leader),
            Guard::HasSlot { node, operation } => {
                self.gate().is_some_and(|gate| gate.leader == *leader && gate.has_slot(node, operation))
            }
            Guard::MayWorkOn { node, operation } => {
                self.gate().is_some_and(|gate| gate.leader == *leader && gate.lets_work(node, operation))
            }
            Guard::NodeIs { name, uid } => node(name).map(|node| &node.id.uid) == uid.as_ref(),
            Guard::NotCordonedBy { node: name, operation } => node(name).and_then(Node::cordoned_by) != Some(operation),
            Guard::NotAtWorkFor { node, operation } => {
                !self.store.get::<Host>(node).is_some_and(|it| it.is_at_work_for(operation))
            }
            Guard::NoPodsBut { node, uids } => self.pods_on(node).all(|pod| uids.contains(&pod.uid)),
            Guard::InstanceIs(id) => self.store.id(Kind::StaticInstance, &id.name).as_ref() == Some(id),
            Guard::MachineIs { name, version } => {
                self.store.id(Kind::CloudInstance, name).map(|id| id.version) == *version
            }
            Guard::Unhindered => self
                .gate()
                .is_some_and(|gate| gate.leader == *leader && gate.pause.is_none() && gate.freezes.is_empty()),
            Guard::Exists(kind, name) => self.store.has(*kind, name),
            Guard::NoOperation(name) => !self.store.has(Kind::Operation, name),
            Guard::Predates(kind, name, moment) => self.store.created(*kind, name).is_some_and(|at| at < *moment),
            Guard::DeletedAlone { instance, during } => (self.store.all::<StaticInstance>().map(|it| &it.metadata))
                .filter(|other| other.name.as_ref() != Some(instance))
                .all(|other| other.deletion_timestamp.as_ref().is_none_or(|deleted| !during.contains(&deleted.0))),
        }
    }

    pub(crate) fn carry_out(&mut self, effect: &Effect) -> Outcome {
        let store = &mut self.store;
        let is_done = match effect.clone() {
            Effect::PatchNode(patch) => store.swap(&patch.id.clone(), |node| patch_node(node, patch)),
            Effect::SetStatus(id, status) => self.set_status(&id, *status),
            Effect::SetInstanceFinalizers(id, finalizers) => {
                store.swap(&id, |it: &mut StaticInstance| it.metadata.finalizers = Some(finalizers))
            }
            Effect::CreateFleet => store.create(FleetConfig::new(names::SINGLETON, FleetConfigSpec::default())),
            Effect::CreateHost { name, spec } => store.create(Host::new(&name, *spec)),
            Effect::UpdateHost(id, spec) => store.swap(&id, |host: &mut Host| host.spec = *spec),
            Effect::CreateOperation { name, spec } => store.create(Operation::new(&name, spec)),
            Effect::UpdateGate(id, spec) => store.swap(&id, |gate: &mut Gate| gate.spec = spec),
            Effect::CreateMachine { name, spec } => store.create(Instance::new(&name, *spec)),
            Effect::EndJoin(id, status) => {
                self.join_tokens.remove(&id.name);
                self.set_status(&id, Status::Machine(status))
            }
            Effect::Cloud(task) => return Outcome::Cloud(Box::new(self.call_cloud(&task))),
            Effect::Delete { kind, name, uid } => {
                store.id(kind, &name).filter(|id| id.uid == uid).map(|_| store.delete(kind, &name)).is_some()
            }
            Effect::GrantAccess { node, join_id, group } => {
                let name = names::agent_account(&node);
                store.create(Account { id: named(&name), node: node.clone(), join_id: join_id.clone(), group: None });
                store.account(&node, &join_id).is_some() && store.edit(&name, |it: &mut Account| it.group = Some(group))
            }
            Effect::PublishBundle { group, revision, bundle } => {
                self.behaviours.entry(revision.clone()).or_insert(Behaviour::of(&bundle));
                store.create(Published { id: named(names::bundle_secret(&group, &revision)), group, revision })
            }
            Effect::PublishChecksums(files) => {
                self.overwrite(SourceData { source: Source::Checksums, files, values: vec![] })
            }
            Effect::SetGroupRole { group, secrets } => {
                self.overwrite(GroupRole { id: named(names::group_role(&group)), group, secrets })
            }
            Effect::PublishScript { group, inputs, renew_at, .. } => {
                self.overwrite(JoinScript { id: named(names::join_script_secret(&group)), group, inputs, renew_at })
            }
            Effect::GrantJoin { request, node, join_id, replaces, .. } => {
                let has_account = store.account(&node, &join_id).is_some();
                let grant = Some(Grant { join_id, sealed_token: String::new(), replaces });
                has_account
                    && self.set_status(&request, Status::JoinRequest(JoinRequestStatus { grant, refusal: None }))
            }
            Effect::DecideCsr { csr, approve, reason } => {
                let is_pending = store.id(Kind::Csr, &csr.name).as_ref() == Some(&csr);
                if is_pending {
                    store.delete(Kind::Csr, &csr.name);
                    self.verdicts.insert(csr.name, if approve { Ok(()) } else { Err(reason) });
                }
                is_pending
            }
            Effect::Evict { pods, how, .. } => {
                return Outcome::Evicted(pods.iter().filter_map(|pod| self.ask(pod, how).err()).collect());
            }
            Effect::Probe { probe, .. } => return Outcome::Probed(self.probe(probe)),
            Effect::Power(task) => return Outcome::Power(self.power(&task)),
            Effect::Ssh(task) => return Outcome::Ssh(Box::new(self.ssh(&task))),
        };
        if is_done { Outcome::Done } else { Outcome::Stale }
    }

    fn probe(&mut self, probe: Probe) -> Option<Reason> {
        let asked = match probe {
            Probe::Checks { of_etcd: true, .. } if self.failing_probes.contains(Pod::ETCD) => Pod::ETCD.into(),
            Probe::Checks { queries, .. } => queries.into_iter().map(|check| check.query).collect(),
            Probe::Job { cron_job, name, .. } => self.jobs.entry(name).or_insert(cron_job).clone(),
        };
        self.failing_probes.contains(&asked).then(|| Reason::new("ProbeFailed", asked))
    }

    fn overwrite(&mut self, object: impl Into<Object>) -> bool {
        self.store.put(object);
        true
    }

    fn set_status(&mut self, id: &Id, status: Status) -> bool {
        let store = &mut self.store;
        match status {
            Status::Group(status) => store.swap(id, |it: &mut NodeGroup| it.status = Some(*status)),
            Status::Instance(status) => store.swap(id, |it: &mut StaticInstance| it.status = Some(*status)),
            Status::Operation(status) => store.swap(id, |it: &mut Operation| it.status = Some(status)),
            Status::Fleet(status) => store.swap(id, |it: &mut FleetConfig| it.status = Some(status)),
            Status::JoinRequest(status) => store.swap(id, |it: &mut JoinRequest| it.status = Some(status)),
            Status::Credentials(status) => store.swap(id, |it: &mut Credentials| it.conditions = status.conditions),
            Status::Script(status) => store.swap(id, |it: &mut NodeGroupConfiguration| it.status = Some(status)),
            Status::User(status) => store.swap(id, |it: &mut NodeUser| it.status = Some(status)),
            Status::Policy(status) => store.swap(id, |it: &mut NodePolicy| it.status = Some(status)),
            Status::Machine(status) => store.swap(id, |it: &mut Instance| it.status = Some(*status)),
            Status::Provider(status) => store.swap(id, |it: &mut CloudProvider| it.status = Some(status)),
            Status::Class(kind, status) => {
                let class = store.class(kind, &id.name).filter(|class| class.id == *id).cloned();
                class.is_some_and(|class| self.overwrite(InstanceClass { status, ..class }))
            }
        }
    }

    pub(crate) fn tamper(&self, sabotage: Sabotage, effect: &mut Effect) {
        match (sabotage, effect) {
            (Sabotage::GrantEverySlot, Effect::UpdateGate(_, gate)) => self.grant_every_slot(gate),
            (Sabotage::OrderTwice, Effect::UpdateGate(_, gate)) => {
                let is_new = |order: &&MachineOrder| self.gate().is_some_and(|old| !old.orders.contains(order));
                let twin =
                    |it: &MachineOrder| MachineOrder { name: format!("{}-twin", it.name), spec: it.spec.clone() };
                gate.orders.extend(Vec::from_iter(gate.orders.iter().filter(is_new).map(twin)));
            }
            (Sabotage::DeleteAnyMachine, Effect::Cloud(task)) => {
                if let (CloudWork::Delete { id, .. }, Some((_, first))) = (&mut task.work, self.cloud.live().next()) {
                    id.clone_from(&first.id.id);
                }
            }
            _ => {}
        }
    }

    fn grant_every_slot(&self, gate: &mut GateSpec) {
        for operation in self.open_operations() {
            let node = self.store.get::<Node>(&operation.spec.node);
            if let Some(node) = node.filter(|node| gate.slots.iter().all(|slot| slot.node != node.id.name)) {
                gate.slots.push(Slot {
                    node: node.id.name.clone(),
                    group: node.group().unwrap_or_default().into(),
                    operation: Id::from(&operation.metadata).name,
                    pool: Pool::Budget,
                });
            }
        }
    }
}

fn patch_node(node: &mut Node, patch: NodePatch) {
    merge(&mut node.labels, patch.labels);
    merge(&mut node.annotations, patch.annotations);
    node.unschedulable = patch.unschedulable.unwrap_or(node.unschedulable);
    if let Some(taints) = patch.taints {
        node.taints = taints;
    }
}

fn merge(map: &mut drover_api::text_map::TextMap, changes: BTreeMap<String, Option<String>>) {
    for (key, value) in changes {
        match value {
            Some(value) => map.insert(key, value),
            None => map.remove(&key),
        };
    }
}
