//! Takes off what a controller that has stopped left on other people's objects.

use anyhow::{Context, Result, bail};
use drover_api::names::{
    CORDON_ANNOTATION, INSTANCE_FINALIZER, MANAGED_BY, OUT_OF_SERVICE_TAINT, OUTDATED_TAINT, SURGE_ANNOTATION,
    UNINITIALIZED_TAINT,
};
use drover_api::static_instance::StaticInstance;
use drover_planner::object::Surge;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::api::{ListParams, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::cluster::{call_if_present, call_unless, list_if_served};
use crate::terminal;

/// A kubelet's status write can get between a read and a patch, but hardly five times running.
const PATCH_TRIES: usize = 5;

/// Finalizers, cordons, taints and surges. A controller that still ran would put them back.
pub async fn lift(client: &Client) -> Result<()> {
    patch_all(Api::all(client.clone()), "released", without_finalizer).await?;
    patch_all(Api::all(client.clone()), "uncordoned", without_cordon).await?;
    patch_all(Api::all(client.clone()), "untainted", without_taint).await?;
    give_back_surged_pods(client).await
}

/// Otherwise they would run for ever, with no owner.
async fn give_back_surged_pods(client: &Client) -> Result<()> {
    let unowned = ListParams::default().labels(&format!("!{}", Surge::HASH_LABEL));
    for pod in list_if_served(&Api::<PartialObjectMeta<Pod>>::all(client.clone()), unowned).await?.unwrap_or_default() {
        let Some(surge) = pod.annotations().get(SURGE_ANNOTATION).and_then(|text| Surge::parse(text)) else { continue };
        let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
        let metadata = json!({"uid": pod.uid(), "labels": {Surge::HASH_LABEL: surge.hash}, "annotations": {SURGE_ANNOTATION: null}});
        let (pods, patch) =
            (Api::<Pod>::namespaced(client.clone(), &namespace), Patch::Merge(json!({"metadata": metadata})));
        call_if_present(
            format!("patch Pod {namespace}/{name}"),
            pods.patch_metadata(&name, &PatchParams::default(), &patch),
        )
        .await?;
        terminal::progress(format_args!("Pod {namespace}/{name} given back to its ReplicaSet"));
    }
    Ok(())
}

fn without_finalizer(instance: &PartialObjectMeta<StaticInstance>) -> Option<Value> {
    let others: Vec<_> = instance.finalizers().iter().filter(|name| *name != INSTANCE_FINALIZER).collect();
    (others.len() < instance.finalizers().len()).then(|| json!({"metadata": {"finalizers": others}}))
}

pub fn without_cordon(node: &PartialObjectMeta<Node>) -> Option<Value> {
    let patch = json!({"metadata": {"annotations": {CORDON_ANNOTATION: null}}, "spec": {"unschedulable": null}});
    node.annotations().contains_key(CORDON_ANNOTATION).then_some(patch)
}

fn without_taint(node: &Node) -> Option<Value> {
    let taints = node.spec.as_ref()?.taints.as_ref()?;
    let is_ours = |taint: &Taint| {
        [OUTDATED_TAINT, UNINITIALIZED_TAINT].contains(&taint.key.as_str())
            || (taint.key == OUT_OF_SERVICE_TAINT && taint.value.as_deref() == Some(MANAGED_BY))
    };
    let others: Vec<_> = taints.iter().filter(|taint| !is_ours(taint)).collect();
    (others.len() < taints.len()).then(|| json!({"spec": {"taints": others}}))
}

/// Gives each object the patch that `change` makes for it, on the version that `change` saw.
pub async fn patch_all<K>(api: Api<K>, outcome: &str, change: fn(&K) -> Option<Value>) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + serde::de::DeserializeOwned,
{
    for _ in 0..PATCH_TRIES {
        let mut is_done = true;
        for object in list_if_served(&api, ListParams::default()).await?.unwrap_or_default() {
            let Some(mut patch) = change(&object) else { continue };
            patch["metadata"]["resourceVersion"] = object.resource_version().context("a list has no versions")?.into();
            let (kind, name, parameters) = (K::kind(&()), object.name_any(), PatchParams::default());
            let patch = Patch::Merge(patch);
            match call_unless(&[404, 409], format!("patch {kind} {name}"), api.patch(&name, &parameters, &patch))
                .await?
            {
                Some(_) => terminal::progress(format_args!("{kind} {name} {outcome}")),
                None => is_done = false,
            }
        }
        if is_done {
            return Ok(());
        }
    }
    bail!("{} keep changing; stop the controller and run this again", K::plural(&()))
}
