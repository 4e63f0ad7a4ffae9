//! Makes one request for each pod of a node.

use drover_api::status::Reason;
use drover_planner::action::{EvictionRefusal, PodRequest};
use drover_planner::object::Pod;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, EvictParams, PostParams};
use kube::core::Status;
use kube::{Api, Client};

use super::surge;
use super::write::only_if_uid;
use crate::call::{Halt, call, is_stale};

/// A full node takes a few rounds of these.
const CONCURRENT_PODS: usize = 16;

/// The refusals, in the order of `pods`.
pub(super) async fn pods(client: &Client, pods: &[Pod], how: PodRequest) -> Result<Vec<EvictionRefusal>, Halt> {
    let evictions: Vec<_> = pods.iter().map(|pod| ask(client, pod, how)).collect();
    let answers: Vec<_> = stream::iter(evictions).buffered(CONCURRENT_PODS).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

async fn ask(client: &Client, pod: &Pod, how: PodRequest) -> Result<Option<EvictionRefusal>, Halt> {
    let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
    let api = Api::<core::Pod>::namespaced(client.clone(), namespace);
    let delete_options = DeleteParams { propagation_policy: None, ..only_if_uid(&pod.uid.to_string()) };
    let post_options = PostParams { dry_run: how == PodRequest::Trial, ..PostParams::default() };
    let request = async {
        let answer = match how {
            PodRequest::Trial | PodRequest::Evict => {
                api.evict(name, &EvictParams { delete_options: Some(delete_options), post_options }).await.map(|_| None)
            }
            PodRequest::Delete => api.delete(name, &delete_options).await.map(|_| None),
            PodRequest::Purge => api.delete(name, &delete_options.grace_period(0)).await.map(|_| None),
            PodRequest::Surge => return surge::begin(client, pod).await,
            PodRequest::Unsurge => return surge::undo(client, pod).await.map(|()| None),
        };
        answer.or_else(|error| if let kube::Error::Api(status) = &error { Ok(refusal(status)) } else { Err(error) })
    };
    let cause = call("evict pods", request).await?;
    Ok(cause.map(|cause| EvictionRefusal { pod: pod.name.clone(), cause }))
}

/// `None` if the pod is gone, or another has its name.
fn refusal(status: &Status) -> Option<String> {
    // A conflict can also be over the budget's status, when many of its pods are evicted at once.
    let is_about_budget = status.details.as_ref().is_some_and(|about| about.kind.starts_with("poddisruptionbudget"));
    if status.code == 404 || (is_stale(status) && !is_about_budget) {
        return None;
    }
    // Only the causes name the budget.
    let causes = status.details.iter().flat_map(|details| &details.causes).map(|cause| cause.message.as_str());
    let causes = causes.collect::<Vec<_>>().join(" ");
    Some(Reason::new("", if causes.trim().is_empty() { &status.message } else { &causes }).message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refusal_names_the_budget_and_a_pod_that_is_gone_is_none() {
        let answer = |status| refusal(&serde_json::from_value(status).unwrap());
        let causes = json!({"causes": [{"reason": "DisruptionBudget", "message": "The budget web needs 2"}]});
        let refused = answer(json!({"code": 429, "message": "Cannot evict pod", "details": causes}));
        assert_eq!(refused.as_deref(), Some("The budget web needs 2"));
        assert_eq!(answer(json!({"code": 500, "message": "two budgets"})).as_deref(), Some("two budgets"));
        assert_eq!(answer(json!({"code": 404})), None);
        assert_eq!(answer(json!({"code": 409, "details": {"name": "web-1", "kind": "Pod"}})), None);
        assert!(answer(json!({"code": 409, "details": {"name": "web", "kind": "poddisruptionbudgets"}})).is_some());
    }
}
