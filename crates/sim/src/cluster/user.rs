//! What a person does with kubectl and drover's commands.

use drover_api::deckhouse::node_group::{
    IntOrString, NodeGroup, NodeGroupSpec, NodeTemplate, StaticInstances, Taint, TaintEffect, Update,
};
use drover_api::deckhouse::node_group_configuration::{NodeGroupConfiguration, NodeGroupConfigurationSpec};
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::fleet::FleetConfig;
use drover_api::gate::{Gate, GateSpec, Mark};
use drover_api::host::Host;
use drover_api::names;
use drover_api::operation::{Cause, Operation, OperationSpec, OperationType};
use drover_api::policy::{NodePolicy, NodePolicySpec};
use drover_api::ssh_credentials::{SshCredentials, SshCredentialsSpec};
use drover_api::static_instance::{CredentialsReference, StaticInstance, StaticInstanceSpec};
use drover_api::status::time;
use drover_planner::object::{Condition, Credentials, Id, Kind, Node, Volume};
use k8s_openapi::api::core::v1 as core;

use super::{Cluster, Server};

/// The label and taint that every template has, and those that someone else puts on nodes.
pub const TEMPLATE_KEY: &str = "example.org/template";
pub const FOREIGN_KEY: &str = "example.org/foreign";
pub const ZONE_KEY: &str = "example.org/zone";
const CREDENTIALS: &str = "root";

/// Not the node's name, so that mixing the two up shows.
pub fn instance_name(server: &str) -> String {
    format!("ssh-{server}")
}

pub(super) fn uid(user: &str) -> u32 {
    1000 + user.bytes().map(u32::from).sum::<u32>()
}

impl Cluster {
    /// A bare server, with no StaticInstance yet.
    pub fn add_server(&mut self, name: &str) -> &mut Server {
        let number = self.servers.len();
        let address = format!("10.0.{}.{}", 1 + number / 250, 1 + number % 250);
        self.servers.entry(name.into()).or_insert(Server::new(name, &address))
    }

    pub fn add_local_volume(&mut self, name: &str) {
        self.servers.entry(name.into()).and_modify(|server| server.has_local_volume = true);
        let (claim, ties) = (format!("default/{name}"), vec![format!("topolvm.io/node={name}")]);
        self.store.put(Volume { name: name.into(), claim, terms: None, ties });
    }

    pub fn delete_local_volume(&mut self, name: &str) {
        self.servers.entry(name.into()).and_modify(|server| server.has_local_volume = false);
        self.store.delete(Kind::Volume, name);
    }

    /// Changes a group's manifest, which is new if need be, and applies it.
    pub fn edit_group(&mut self, name: &str, change: impl FnOnce(&mut NodeGroupSpec)) {
        let fresh = || NodeGroupSpec { node_template: Some(template(0)), ..NodeGroupSpec::default() };
        let spec = self.groups.entry(name.into()).or_insert_with(fresh);
        change(spec);
        self.store.create(NodeGroup::new(name, spec.clone()));
        self.store.edit(name, |group: &mut NodeGroup| group.spec = spec.clone());
    }

    pub fn set_count(&mut self, group: &str, count: u32) {
        self.edit_group(group, |spec| spec.static_instances = Some(StaticInstances { count, label_selector: None }));
    }

    pub fn set_budget(&mut self, group: &str, nodes: i32) {
        self.edit_group(group, |spec| spec.update = Some(Update { max_concurrent: IntOrString::Int(nodes) }));
    }

    pub fn set_template(&mut self, group: &str, edition: usize) {
        self.edit_group(group, |spec| spec.node_template = Some(template(edition)));
    }

    /// The group's one script, which has the group's name.
    pub fn set_script(&mut self, group: &str, content: &str) {
        let (node_groups, bundles) = (vec![group.into()], vec!["*".into()]);
        let spec = NodeGroupConfigurationSpec { content: content.into(), node_groups, bundles, weight: 100 };
        self.store.create(NodeGroupConfiguration::new(group, spec.clone()));
        self.store.edit(group, |script: &mut NodeGroupConfiguration| script.spec = spec);
    }

    /// For all groups, with the one key of this number.
    pub fn set_user(&mut self, name: &str, key: usize) {
        let spec =
            serde_json::json!({"uid": uid(name), "nodeGroups": ["*"], "sshPublicKeys": [format!("ssh-a {key}")]});
        let wanted = NodeUser::new(name, serde_json::from_value(spec).expect("the fields are a NodeUser's"));
        self.store.create(wanted.clone());
        self.store.edit(name, |user: &mut NodeUser| user.spec = wanted.spec);
    }

    /// As a node problem detector does.
    pub fn set_condition(&mut self, node: &str, type_: Option<&str>) {
        let since = self.store.now;
        let condition = type_.map(|it| Condition { type_: it.into(), status: "True".into(), since });
        self.store.edit(node, |node: &mut Node| node.conditions = Vec::from_iter(condition));
    }

    /// Sets some sections of the one NodePolicy, which is for all groups. A null takes a section out.
    pub fn amend_policy(&mut self, sections: serde_json::Value) {
        let old = self.store.get::<NodePolicy>(names::SINGLETON).map(|policy| &policy.spec);
        let mut spec = old.map_or_else(|| serde_json::json!({"nodeGroups": ["*"]}), |spec| serde_json::json!(spec));
        sections.as_object().into_iter().flatten().for_each(|(section, value)| spec[section] = value.clone());
        let spec: NodePolicySpec = serde_json::from_value(spec).expect("the sections are a NodePolicy's");
        self.store.create(NodePolicy::new(names::SINGLETON, spec.clone()));
        self.store.edit(names::SINGLETON, |policy: &mut NodePolicy| policy.spec = spec);
    }

    /// A policy of the group's name, which adopts the nodes with that label, or all.
    pub fn adopt(&mut self, group: &str, label: Option<&str>, mode: &str) {
        let selector = serde_json::json!({"matchExpressions": Vec::from_iter(label.map(|key| serde_json::json!({"key": key, "operator": "Exists"})))});
        let spec = serde_json::json!({"nodeGroups": [group], "mode": mode, "adopt": selector});
        let spec: NodePolicySpec = serde_json::from_value(spec).expect("the mode is one of the two");
        self.store.create(NodePolicy::new(group, spec.clone()));
        self.store.edit(group, |policy: &mut NodePolicy| policy.spec = spec);
    }

    pub fn set_cluster_budget(&mut self, nodes: Option<usize>) {
        let budget = nodes.and_then(|nodes| serde_json::from_value(serde_json::json!({"maxUnavailable": nodes})).ok());
        self.store.edit(names::SINGLETON, |fleet: &mut FleetConfig| fleet.spec.budget = budget);
    }

    pub fn set_chaos(&mut self, group: &str, period: &str) {
        let chaos = serde_json::json!({"mode": "DrainAndReboot", "period": period});
        self.edit_group(group, |spec| spec.chaos = serde_json::from_value(chaos).ok());
    }

    /// Like the command, it refuses a node that is in service.
    pub fn excuse(&mut self, name: &str) {
        if self.store.get::<Node>(name).is_some_and(|node| !node.is_in_service()) {
            self.mark_gate(|gate, mark| drop(gate.excused.insert(name.into(), mark)));
        }
    }

    pub fn retry(&mut self, group: &str) {
        let request = self.store.version().to_string();
        self.store.edit(group, |group: &mut NodeGroup| {
            group.metadata.annotations.get_or_insert_default().insert(names::RETRY_ANNOTATION.into(), request);
        });
    }

    /// A server that is already a node by other means is handed over.
    pub fn apply_instance(&mut self, name: &str) {
        let Some(server) = self.servers.get(name) else { return };
        let credentials_ref = CredentialsReference { name: CREDENTIALS.into(), ..CredentialsReference::default() };
        let bmc = server.bmc.map(
            |_| serde_json::json!({"address": format!("https://{}", server.address), "secretRef": {"name": "bmc"}}),
        );
        let bmc = bmc.and_then(|bmc| serde_json::from_value(bmc).ok());
        let spec = StaticInstanceSpec { address: server.address.clone(), credentials_ref, host_key: None, bmc };
        self.pool.insert(name.into());
        let login = SshCredentialsSpec { ssh_port: 22, ..SshCredentialsSpec::default() };
        self.store.create(Credentials::from(SshCredentials::new(CREDENTIALS, login)));
        self.store.create(StaticInstance::new(&instance_name(name), spec.clone()));
        self.store.edit(&instance_name(name), |instance: &mut StaticInstance| {
            instance.spec.bmc = spec.bmc;
            let annotations = instance.metadata.annotations.get_or_insert_default();
            annotations.remove(names::SKIP_BOOTSTRAP_ANNOTATION);
            if server.facts.foreign_kubelet.is_some() {
                annotations.insert(names::SKIP_BOOTSTRAP_ANNOTATION.into(), String::new());
            }
        });
    }

    pub fn apply_manifests(&mut self) {
        self.groups.clone().keys().for_each(|group| self.edit_group(group, |_| {}));
        self.pool.clone().iter().for_each(|server| self.apply_instance(server));
        self.apply_cloud_manifests();
    }

    pub fn delete_instance(&mut self, server: &str) {
        let claim = self.instance(server).and_then(StaticInstance::claim);
        self.deleted_alone.extend(claim.map(|claim| claim.join_id.clone()));
        self.store.delete(Kind::StaticInstance, &instance_name(server));
    }

    pub fn delete_manifests(&mut self) {
        self.delete_all(&[Kind::StaticInstance, Kind::Group, Kind::Credentials]);
        self.delete_cloud_manifests();
    }

    /// As deleting the CRDs does: the manifests, and all that drover stores in its own kinds.
    pub fn delete_custom_resources(&mut self) {
        self.delete_manifests();
        self.delete_all(&[
            Kind::Fleet,
            Kind::Gate,
            Kind::Host,
            Kind::Operation,
            Kind::JoinRequest,
            Kind::CloudInstance,
        ]);
    }

    pub(super) fn delete_all(&mut self, kinds: &[Kind]) {
        for kind in kinds {
            self.store.names(*kind).iter().for_each(|name| self.store.delete(*kind, name));
        }
    }

    pub fn retire(&mut self, node: &str) {
        self.request_retirement(node, false);
    }

    /// As `drover retire --force` does.
    pub fn force(&mut self, node: &str) {
        self.retire(node);
        let open = self.open_operations().find(|open| open.is_retirement() && open.spec.node == node);
        if let Some(name) = open.and_then(|open| open.metadata.name.clone()) {
            self.store.edit(&name, |open: &mut Operation| open.spec.force = true);
        }
    }

    /// The first half of `drover forget`, which then deletes the StaticInstance.
    pub fn forget(&mut self, node: &str) {
        self.forgotten.insert(node.into());
        self.request_retirement(node, true);
    }

    fn request_retirement(&mut self, node: &str, skip_cleanup: bool) {
        let join_id = self.store.get::<Host>(node).map(|host| host.spec.identity.join_id.clone());
        let node_uid = self.store.id(Kind::Node, node).map(|id| id.uid).filter(|_| join_id.is_none());
        let open = self
            .open_operations()
            .find(|open| open.is_retirement() && open.spec.node == node && open.spec.join_id == join_id);
        if let Some(id) = open.map(|open| Id::from(&open.metadata)) {
            self.store.edit(&id.name, |open: &mut Operation| {
                open.spec.cause = Cause::Manual;
                open.spec.skip_cleanup |= skip_cleanup;
            });
        } else if join_id.is_some() || node_uid.is_some() {
            let plain = OperationSpec::new(node, OperationType::Retire, Cause::Manual, "user");
            let spec = OperationSpec { join_id, node_uid, skip_cleanup, ..plain };
            self.store.create(Operation::new(&format!("retire-{node}-{}", self.store.version()), spec));
        }
    }

    pub fn annotate(&mut self, node: &str, key: &str) {
        self.store.edit(node, |node: &mut Node| drop(node.annotations.insert(key.into(), String::new())));
    }

    /// As `drover pause`, `hold` and `excuse` do.
    pub fn mark_gate(&mut self, change: impl FnOnce(&mut GateSpec, Mark)) {
        let mark = Mark { by: "user".into(), at: time(self.store.now), reason: String::new() };
        self.store.edit(names::SINGLETON, |gate: &mut Gate| change(&mut gate.spec, mark));
    }

    pub fn release(&mut self, name: &str) {
        self.mark_gate(|gate, _| drop((gate.holds.remove(name), gate.excused.remove(name))));
        self.store.edit(name, |node: &mut Node| {
            [names::DRAINING_ANNOTATION, names::REBOOT_ANNOTATION]
                .into_iter()
                .for_each(|key| drop(node.annotations.remove(key)));
            if node.cordoned_by().is_none() && node.annotations.remove(names::DRAINED_ANNOTATION).is_some() {
                node.unschedulable = false;
                self.cordoned_by_user.remove(&node.id.uid);
            }
        });
    }

    pub fn set_disruptions(&mut self, group: &str, disruptions: serde_json::Value) {
        self.edit_group(group, |spec| spec.disruptions = serde_json::from_value(disruptions).ok());
    }

    /// Like the command, it refuses a Ready node.
    pub fn reuse(&mut self, server: &str) {
        let (request, node) = (self.store.version().to_string(), self.store.get::<Node>(server));
        if !node.is_some_and(|node| node.is_ready() && !node.is_uninitialized()) {
            self.store.edit(&instance_name(server), |instance: &mut StaticInstance| {
                instance.metadata.annotations.get_or_insert_default().insert(names::REUSE_ANNOTATION.into(), request);
            });
        }
    }

    pub fn relabel(&mut self, node: &str, group: &str) {
        self.relabelled.extend(self.servers.get(node).and_then(Server::join_id).map(String::from));
        self.store.edit(node, |node: &mut Node| drop(node.labels.insert(names::GROUP_LABEL.into(), group.into())));
    }

    pub fn mark_as_foreign(&mut self, node: &str) {
        self.store.edit(node, |node: &mut Node| {
            if node.labels.insert(FOREIGN_KEY.into(), String::new()).is_none() {
                let (key, effect) = (FOREIGN_KEY.into(), "NoSchedule".into());
                node.taints.push(core::Taint { key, effect, ..core::Taint::default() });
            }
        });
    }

    /// Like kubectl, it changes nothing on a node that is cordoned already.
    pub fn cordon(&mut self, node: &str) {
        self.store.edit(node, |node: &mut Node| {
            if !std::mem::replace(&mut node.unschedulable, true) {
                self.cordoned_by_user.insert(node.id.uid.clone());
            }
        });
    }

    /// Lifts the user's own cordon only.
    pub fn uncordon(&mut self, node: &str) {
        self.store.edit(node, |node: &mut Node| node.unschedulable &= !self.cordoned_by_user.remove(&node.id.uid));
    }
}

fn template(edition: usize) -> NodeTemplate {
    let value = edition.to_string();
    NodeTemplate {
        labels: [(TEMPLATE_KEY.into(), value.clone()), (format!("{TEMPLATE_KEY}-{edition}"), String::new())].into(),
        taints: vec![Taint { key: TEMPLATE_KEY.into(), value: Some(value), effect: TaintEffect::NoSchedule }],
        ..NodeTemplate::default()
    }
}
