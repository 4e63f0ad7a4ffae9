//! Lets the deletion of the StaticInstance CRD finish.
//!
//! The planner would drop its finalizers too, but the Gate's CRD usually goes at the same time, and without the Gate
//! there is no planner. Nothing is to be decided: the nodes are left running whatever their state.

use std::convert::Infallible;
use std::pin::pin;

use drover_api::names::INSTANCE_FINALIZER;
use drover_api::static_instance::StaticInstance;
use drover_planner::object::{Id, Kind};
use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ListParams, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, CustomResourceExt, ResourceExt};

use crate::act::set_field;
use crate::backoff::Backoff;
use crate::call::{Halt, call, unless_stale};

pub(crate) async fn release_instances_when_deleted(client: Client) -> Infallible {
    let definitions = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(client.clone());
    let by_name = format!("metadata.name={}", StaticInstance::crd_name());
    let changes = watcher(definitions.clone(), watcher::Config::default().fields(&by_name));
    let mut changes = pin!(changes.default_backoff().applied_objects());
    let mut backoff = Backoff::default();
    loop {
        // The term's own watch of this object reports any failure.
        let Some(Ok(mut definition)) = changes.next().await else { continue };
        // The API server marks the instances one by one, so this goes on until the definition is gone.
        while definition.metadata.deletion_timestamp.is_some() {
            if let Err(Halt::Failed(failure)) = release_deleted(&client).await {
                backoff.wait_after(&failure).await;
            } else {
                backoff.wait().await;
            }
            let Ok(found) = call("read the CRD", definitions.list(&ListParams::default().fields(&by_name))).await
            else {
                continue;
            };
            let Some(current) = found.into_iter().next() else { break };
            definition = current;
        }
    }
}

async fn release_deleted(client: &Client) -> Result<(), Halt> {
    let instances = Api::<StaticInstance>::all(client.clone());
    for instance in call("list StaticInstances", instances.list_metadata(&ListParams::default())).await? {
        let others: Vec<_> = instance.finalizers().iter().filter(|name| *name != INSTANCE_FINALIZER).collect();
        if instance.metadata.deletion_timestamp.is_some() && others.len() < instance.finalizers().len() {
            let id = Id::from(&instance.metadata);
            unless_stale(set_field(client, Kind::StaticInstance, &id, "/metadata/finalizers", &others).await)?;
        }
    }
    Ok(())
}
