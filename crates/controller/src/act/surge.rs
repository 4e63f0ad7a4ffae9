//! Takes a pod from its ReplicaSet, and gives it back.

use drover_api::names::SURGE_ANNOTATION;
use drover_planner::object::{Pod, Surge};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

/// Returns why the pod cannot have a second copy, if it cannot.
pub(super) async fn begin(client: &Client, pod: &Pod) -> kube::Result<Option<String>> {
    let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
    let pods = Api::<core::Pod>::namespaced(client.clone(), namespace);
    let stored =
        pods.get_metadata_opt(name).await?.map(|it| it.metadata).filter(|it| it.uid == Some(pod.uid.to_string()));
    let hash = stored.as_ref().and_then(|it| it.labels.as_ref()?.get(Surge::HASH_LABEL));
    // It is gone, or was taken a moment ago.
    let Some((stored, hash)) = stored.as_ref().zip(hash) else { return Ok(None) };
    let Some(set) = owning_set(client, namespace, stored).await? else {
        return Ok(Some("it has no Deployment that allows a surge".into()));
    };
    let ready = set.status.and_then(|status| status.ready_replicas).unwrap_or(0).max(1);
    let wanted = set.spec.and_then(|spec| spec.replicas).unwrap_or(1);
    let ready = usize::try_from(ready.min(wanted)).unwrap_or(0);
    let surge = Surge { owner: set.metadata.uid.unwrap_or_default(), hash: hash.clone(), ready };
    relabel(client, pod, None, Some(surge.to_string())).await.map(|()| None)
}

pub(super) async fn undo(client: &Client, pod: &Pod) -> kube::Result<()> {
    match pod.surge() {
        Some(surge) => relabel(client, pod, Some(&surge.hash), None).await,
        None => Ok(()),
    }
}

async fn owning_set(client: &Client, namespace: &str, pod: &ObjectMeta) -> kube::Result<Option<ReplicaSet>> {
    let Some(name) = controller(pod, "ReplicaSet") else { return Ok(None) };
    let Some(set) = Api::<ReplicaSet>::namespaced(client.clone(), namespace).get_opt(name).await? else {
        return Ok(None);
    };
    let Some(name) = controller(&set.metadata, "Deployment") else { return Ok(None) };
    let deployment = Api::<Deployment>::namespaced(client.clone(), namespace).get_opt(name).await?;
    // The API server fills in maxSurge, except under Recreate.
    let most = deployment.and_then(|deployment| deployment.spec?.strategy?.rolling_update?.max_surge);
    let allows = most.is_some_and(|most| most != IntOrString::Int(0) && most != IntOrString::String("0%".into()));
    Ok(allows.then_some(set))
}

fn controller<'a>(metadata: &'a ObjectMeta, kind: &str) -> Option<&'a str> {
    let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
    owner.filter(|owner| owner.kind == kind).map(|owner| owner.name.as_str())
}

/// One write, so that no pod is ever out of its ReplicaSet without the way back.
async fn relabel(client: &Client, pod: &Pod, hash: Option<&str>, surge: Option<String>) -> kube::Result<()> {
    let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
    let metadata = json!({"uid": pod.uid.to_string(), "labels": {Surge::HASH_LABEL: hash}, "annotations": {SURGE_ANNOTATION: surge}});
    let pods = Api::<core::Pod>::namespaced(client.clone(), namespace);
    match pods.patch_metadata(name, &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata}))).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => outcome.map(drop),
    }
}
