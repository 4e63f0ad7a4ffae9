//! Preconditions on other objects than the one written, checked against the API server itself.

use drover_api::cloud::Instance;
use drover_api::gate::{Gate, GateSpec, Leader};
use drover_api::host::Host;
use drover_api::names;
use drover_api::operation::Operation;
use drover_api::static_instance::StaticInstance;
use drover_api::status::Time;
use drover_planner::action::Guard;
use drover_planner::object::{Id, Kind, Pod};
use k8s_openapi::api::core::v1 as core;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Client};

use super::shared_read::SharedRead;
use super::write::locate;
use crate::call::{Halt, call};

pub(super) async fn check(
    client: &Client,
    leader: &Leader,
    gate: &SharedRead<GateSpec>,
    guard: &Guard,
) -> Result<(), Halt> {
    let client = client.clone();
    let holds = match guard {
        Guard::Leading => gate.get(read_gate(client)).await?.leader == *leader,
        Guard::HasSlot { node, operation } => {
            let gate = gate.get(read_gate(client)).await?;
            gate.leader == *leader && gate.has_slot(node, operation)
        }
        Guard::MayWorkOn { node, operation } => {
            let gate = gate.get(read_gate(client)).await?;
            gate.leader == *leader && gate.lets_work(node, operation)
        }
        Guard::Unhindered => {
            let gate = gate.get(read_gate(client)).await?;
            gate.leader == *leader && gate.pause.is_none() && gate.freezes.is_empty()
        }
        Guard::MachineIs { name, version } => {
            let instances = Api::<Instance>::all(client);
            let found = call(&format!("read Instance {name}"), instances.get_metadata_opt(name)).await?;
            found.and_then(|instance| instance.metadata.resource_version) == *version
        }
        Guard::NodeIs { name, uid } => read_node(client, name).await?.and_then(|node| node.uid) == *uid,
        Guard::NotCordonedBy { node, operation } => {
            let annotations = read_node(client, node).await?.and_then(|node| node.annotations).unwrap_or_default();
            annotations.get(names::CORDON_ANNOTATION) != Some(operation)
        }
        Guard::NotAtWorkFor { node, operation } => {
            let host = call(&format!("read Host {node}"), Api::<Host>::all(client).get_opt(node)).await?;
            !host.is_some_and(|host| host.is_at_work_for(operation))
        }
        Guard::NoPodsBut { node, uids } => {
            let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
            let pods = call(&format!("list the pods on {node}"), Api::<core::Pod>::all(client).list(&on_node)).await?;
            pods.into_iter().filter_map(Pod::to_drain).all(|pod| uids.contains(&pod.uid))
        }
        Guard::InstanceIs(id) => {
            let instances = Api::<StaticInstance>::all(client);
            let instance = call(&format!("read StaticInstance {}", id.name), instances.get_metadata(&id.name)).await?;
            Id::from(&instance.metadata) == *id
        }
        Guard::NoOperation(name) => {
            let operations = locate(Kind::Operation)?.api(&client);
            let found = call(&format!("read Operation {name}"), operations.get_opt(name)).await?;
            found.is_none_or(|object| object.try_parse::<Operation>().is_err())
        }
        Guard::Exists(kind, name) | Guard::Predates(kind, name, _) => {
            let objects = locate(*kind)?.api(&client);
            let found = call(&format!("read {name}"), objects.get_metadata_opt(name)).await?;
            let is_old = |created: Time| !matches!(guard, Guard::Predates(.., moment) if created.0 >= *moment);
            found.is_some_and(|it| {
                it.metadata.deletion_timestamp.is_none() && it.metadata.creation_timestamp.is_some_and(is_old)
            })
        }
        Guard::DeletedAlone { instance, during } => {
            let instances = Api::<StaticInstance>::all(client);
            let all = call("list StaticInstances", instances.list_metadata(&ListParams::default())).await?;
            let others = all.into_iter().map(|it| it.metadata).filter(|it| it.name.as_ref() != Some(instance));
            others.filter_map(|other| other.deletion_timestamp).all(|deleted| !during.contains(&deleted.0))
        }
    };
    if holds { Ok(()) } else { Err(Halt::Stale) }
}

async fn read_gate(client: Client) -> Result<GateSpec, Halt> {
    call("read the Gate", Api::<Gate>::all(client).get(names::SINGLETON)).await.map(|gate| gate.spec)
}

async fn read_node(client: Client, name: &str) -> Result<Option<ObjectMeta>, Halt> {
    let node = call(&format!("read Node {name}"), Api::<core::Node>::all(client).get_metadata_opt(name)).await?;
    Ok(node.map(|node| node.metadata))
}
