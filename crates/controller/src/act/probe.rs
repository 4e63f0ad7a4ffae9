//! Asks Prometheus whether a query is clear, and the cluster whether etcd is healthy or a hook's Job has completed.

use std::time::Duration;

use drover_api::names::{CONTROLLER, MANAGED_BY, MANAGED_BY_LABEL, SYSTEM_NAMESPACE};
use drover_api::policy::Check;
use drover_api::status::Reason;
use drover_planner::action::Probe;
use drover_providers::tls::native_roots;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::EnvVar;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use serde_json::Value;
use ureq::tls::{RootCerts, TlsConfig};

use crate::call::{Halt, call};

const QUERY_DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_ANSWER_BYTES: u64 = 10 << 20;
const HOOK_RUNNING: &str = "HookRunning";
const JOB_KEPT_SECONDS: i32 = 24 * 3600;

pub(super) async fn ask(client: &Client, probe: &Probe) -> Result<(), Reason> {
    match probe.clone() {
        Probe::Checks { queries, of_etcd } => {
            if of_etcd {
                etcd(client).await?;
            }
            let asking = tokio::task::spawn_blocking(move || queries.iter().try_for_each(query));
            asking.await.unwrap_or_else(|error| Err(Reason::new("CheckFailed", error)))
        }
        Probe::Job { cron_job, name, node, follows } => {
            job(client, &cron_job, &name, &node, follows).await.unwrap_or_else(|halt| {
                let cause = if let Halt::Failed(reason) = halt { reason.message } else { "it does not exist".into() };
                let rights =
                    format!("{SYSTEM_NAMESPACE}/{CONTROLLER} needs to get cronjobs, and to get and create jobs, there");
                Err(Reason::new(
                    "HookFailed",
                    format!("CronJob {cron_job} cannot be run; {rights}. The cause: {cause}"),
                ))
            })
        }
    }
}

/// Every user may read this page, unlike those of its single checks.
async fn etcd(client: &Client) -> Result<(), Reason> {
    let page = match http::Request::get("/readyz?verbose").body(Vec::new()) {
        Ok(request) => call("ask the API server", client.request_text(request)).await.ok(),
        Err(_) => None,
    };
    let advice = "the API server does not report itself and etcd healthy; see `kubectl get --raw '/readyz?verbose'`";
    let is_healthy = page.is_some_and(|page| page.lines().any(|line| line == "[+]etcd ok"));
    is_healthy.then_some(()).ok_or_else(|| Reason::new("EtcdUnhealthy", advice))
}

fn query(check: &Check) -> Result<(), Reason> {
    let roots = if check.url.starts_with("https:") { native_roots() } else { RootCerts::new_with_certs(&[]) };
    let tls = TlsConfig::builder().root_certs(roots).build();
    let settings = ureq::Agent::config_builder().tls_config(tls).proxy(None).max_redirects(0);
    let agent = settings.http_status_as_error(false).timeout_global(Some(QUERY_DEADLINE)).build().new_agent();
    let request = agent.get(format!("{}/api/v1/query", check.url.trim_end_matches('/'))).query("query", &check.query);
    let answer = request
        .call()
        .and_then(|mut response| response.body_mut().with_config().limit(LONGEST_ANSWER_BYTES).read_to_vec());
    judge(check, answer.map_err(|error| error.to_string()))
}

fn judge(Check { url, query }: &Check, answer: Result<Vec<u8>, String>) -> Result<(), Reason> {
    let series = answer.and_then(|body| {
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let series = body["data"]["result"].as_array().filter(|_| body["status"] == "success");
        series
            .map(Vec::len)
            .ok_or_else(|| body["error"].as_str().unwrap_or("the answer is not that of Prometheus").into())
    });
    let (code, finding) = match series {
        Ok(0) => return Ok(()),
        Ok(_) => ("CheckNotClear", "it returns series".to_owned()),
        Err(cause) => ("CheckFailed", format!("it cannot be asked ({cause:.300})")),
    };
    Err(Reason::new(
        code,
        format!("waiting for {query:.300} to be empty at {url}, and {finding}; see the NodePolicy's checks"),
    ))
}

async fn job(
    client: &Client,
    cron_job: &str,
    name: &str,
    node: &str,
    follows: Option<(String, String)>,
) -> Result<Result<(), Reason>, Halt> {
    let (namespace, template) = cron_job.split_once('/').unwrap_or_default();
    let jobs = |namespace: &str| Api::<Job>::namespaced(client.clone(), namespace);
    if let Some(job) = call("read the Job", jobs(namespace).get_opt(name)).await? {
        return Ok(standing(&job));
    }
    if let Some((namespace, name)) = follows
        && let Some(Err(reason)) = call("read the Job", jobs(&namespace).get_opt(&name)).await?.as_ref().map(standing)
        && reason.code == HOOK_RUNNING
    {
        return Ok(Err(reason));
    }
    let template = call("read it", Api::<CronJob>::namespaced(client.clone(), namespace).get(template)).await?;
    let job = instance(template, name, node);
    Ok(standing(&call("create the Job", jobs(namespace).create(&PostParams::default(), &job)).await?))
}

fn standing(job: &Job) -> Result<(), Reason> {
    let conditions = || job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let has = |type_: &str| conditions().any(|condition| condition.type_ == type_ && condition.status == "True");
    let name = format!("{}/{}", job.namespace().unwrap_or_default(), job.name_any());
    let cure = "delete it to run it again, or delete the Operation to give up";
    match (has("Complete"), has("Failed")) {
        (true, _) => Ok(()),
        (_, true) => Err(Reason::new("HookFailed", format!("Job {name} failed; {cure}"))),
        _ => Err(Reason::new(HOOK_RUNNING, format!("waiting for Job {name}"))),
    }
}

fn instance(cron_job: CronJob, name: &str, node: &str) -> Job {
    let template = serde_json::to_value(cron_job).unwrap_or_default()["spec"]["jobTemplate"].take();
    let mut job = Job {
        metadata: serde_json::from_value(template["metadata"].clone()).unwrap_or_default(),
        spec: serde_json::from_value(template["spec"].clone()).ok(),
        status: None,
    };
    job.metadata.name = Some(name.into());
    job.metadata.labels.get_or_insert_default().insert(MANAGED_BY_LABEL.into(), MANAGED_BY.into());
    if let Some(spec) = &mut job.spec {
        // A Job that went before it was seen to complete would run again.
        spec.ttl_seconds_after_finished = Some(JOB_KEPT_SECONDS);
        for container in spec.template.spec.iter_mut().flat_map(|pod| &mut pod.containers) {
            let variable = EnvVar { name: "DROVER_NODE".into(), value: Some(node.into()), ..EnvVar::default() };
            container.env.get_or_insert_default().push(variable);
        }
    }
    job
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_successful_answer_with_no_series_is_clear() {
        let check = Check { url: "u".into(), query: "q".into() };
        let code = |body: &str| judge(&check, Ok(body.into())).err().map(|reason| reason.code);
        assert_eq!(code(r#"{"status":"success","data":{"result":[]}}"#), None);
        assert_eq!(code(r#"{"status":"success","data":{"result":[{}]}}"#).unwrap(), "CheckNotClear");
        for body in [r#"{"status":"error","data":{"result":[]}}"#, r#"{"status":"success"}"#, "[]", "<html>", ""] {
            assert_eq!(code(body).unwrap(), "CheckFailed");
        }
    }
}
