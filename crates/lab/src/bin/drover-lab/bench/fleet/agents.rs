//! Simulated agents. Each answers its Host's order at once, with all that a real one reports.

use std::collections::HashMap;

use anyhow::Result;
use drover_api::bundle::grants_id;
use drover_api::host::Host;
use drover_api::names::{AGENT_ACCOUNT_PREFIX, HOSTS_NAMESPACE};
use futures::{StreamExt, TryStreamExt, future, stream};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::client::Client;
use super::objects::{HOSTS, uuid};

const CONCURRENT_REPORTS: usize = 32;

enum News {
    Host(Box<Host>),
    Account { node: String, uid: String },
}

#[derive(Default)]
struct Agent {
    host: Option<Box<Host>>,
    account: Option<String>,
    reported: Value,
}

/// Ends only with an error. `build` is the digest of the agent that the cluster holds.
pub async fn run(client: &Client, build: &str) -> Result<()> {
    let hosts = watcher(Api::<Host>::all(client.0.clone()), Default::default()).default_backoff().applied_objects();
    let accounts = watcher(Api::<ServiceAccount>::namespaced(client.0.clone(), HOSTS_NAMESPACE), Default::default());
    let accounts = accounts.default_backoff().applied_objects().map_ok(|account| News::Account {
        node: account.name_any().trim_start_matches(AGENT_ACCOUNT_PREFIX).into(),
        uid: account.uid().unwrap_or_default(),
    });
    let mut agents = HashMap::<String, Agent>::new();
    let reports = stream::select(hosts.map_ok(|host| News::Host(host.into())), accounts).filter_map(|news| {
        future::ready(news.ok().and_then(|news| {
            let node = match &news {
                News::Host(host) => host.name_any(),
                News::Account { node, .. } => node.clone(),
            };
            let agent = agents.entry(node.clone()).or_default();
            match news {
                News::Host(host) => agent.host = Some(host),
                News::Account { uid, .. } => agent.account = Some(uid),
            }
            let status = status(agent.host.as_deref()?, agent.account.as_deref()?, build)?;
            (std::mem::replace(&mut agent.reported, status.clone()) != status).then_some((node, status))
        }))
    });
    let report = async |(node, status): (String, Value)| client.patch(&format!("{HOSTS}/{node}/status"), &status).await;
    reports.map(report).buffer_unordered(CONCURRENT_REPORTS).try_collect().await
}

fn status(host: &Host, account: &str, build: &str) -> Option<Value> {
    Some(json!({"status": {
        "appliedRevision": host.spec.revision.as_ref()?, "run": {"id": host.spec.run.as_ref()?.id},
        "grantsID": host.spec.grants.as_ref().map(|grants| grants_id(grants)),
        "credentials": {"accountUID": account, "expiresAt": "2099-01-01T00:00:00Z"},
        "agent": {"architecture": "amd64", "sha256": build}, "agentVersion": "0.1.0",
        "kernel": "6.1.0-37-cloud-amd64", "serial": uuid("serial", &host.name_any()), "bootID": uuid("boot", &host.name_any()),
    }}))
}
