//! Has the agents leave their nodes able to run alone, and remove themselves. The controller has stopped by then.
//!
//! That restarts kubelets, so one node goes first, the others follow in waves, and a failure ends it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use drover_api::agent_life::{HandBackAnswer, HandBackOrder};
use drover_api::host::Host;
use drover_api::names::{HOSTS_NAMESPACE, agent_account};
use drover_planner::object::Node as Record;
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ServiceAccount};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::manifests::Manifest;
use crate::cluster::{self, POLL_INTERVAL, call_if_present, list_if_served};
use crate::terminal;

const RENEWAL_ROLE: &str = "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient";
const LARGEST_WAVE: usize = 50;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Where kubelets are to reach the API server afterwards [default: the address that the cluster publishes]
    #[arg(long, value_name = "URL", value_parser = https_url, conflicts_with = "keep_agents")]
    api_endpoint: Option<String>,
    /// Have kubelets sign their own serving certificates, as with kubeadm. Otherwise someone must approve each renewal
    #[arg(long, conflicts_with = "keep_agents")]
    self_signed_kubelets: bool,
    /// How long to wait for each agent
    #[arg(long, value_name = "N", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    agent_seconds: u64,
}

fn https_url(text: &str) -> Result<String, &'static str> {
    let is_fit =
        text.parse::<http::Uri>().is_ok_and(|url| url.scheme_str() == Some("https") && !text.contains(['@', '?']));
    is_fit.then(|| text.trim_end_matches('/').into()).ok_or("write it as https://api.example.org:6443")
}

/// The hosts that have an agent, or have just lost it to an uninstall that was cut short.
pub(super) async fn hosts(client: &Client) -> Result<Vec<Host>> {
    let all = list_if_served(&Api::<Host>::all(client.clone()), ListParams::default()).await?;
    Ok(all.into_iter().flatten().filter(|host| host.status.as_ref().is_some_and(|status| !status.cleaned)).collect())
}

pub(super) fn farewell(host: &Host) -> Option<&HandBackAnswer> {
    host.status.as_ref()?.hand_back.as_deref().filter(|answer| answer.failure.is_none())
}

pub(super) fn plan(hosts: &[Host]) -> Option<String> {
    let names = Vec::from_iter(hosts.iter().filter(|host| farewell(host).is_none()).map(ResourceExt::name_any));
    (!names.is_empty()).then(|| {
        format!(
            "  These nodes get back their own way to the API server, certificate renewal and automatic updates, \
             and lose their agents. A kubelet that drover set up restarts, and no pod does: {}.",
            terminal::names(&names)
        )
    })
}

/// Returns the lines that say what is left behind.
pub(super) async fn run(client: &Client, arguments: &Arguments) -> Result<Vec<String>> {
    let hosts = hosts(client).await?;
    let has_joined_nodes = hosts.iter().any(|host| !host.spec.identity.keeps_kubelet);
    if has_joined_nodes {
        allow_renewals(client).await?;
    }
    let order = HandBackOrder {
        id: Timestamp::now().to_string(),
        api_endpoint: arguments.api_endpoint.clone(),
        self_signed: arguments.self_signed_kubelets,
    };
    let nodes = Vec::from_iter(cluster::list::<Node>(client).await?.into_iter().map(Record::from));
    let those =
        |holds: fn(&Record) -> bool| BTreeSet::from_iter(nodes.iter().filter(|it| holds(it)).map(|it| &it.id.name));
    let (down, control_plane) = (those(Record::has_failed), those(Record::is_control_plane));
    let (mut answers, mut missed, mut waiting) = (BTreeMap::new(), Vec::new(), Vec::new());
    for (host, name) in hosts.iter().map(|host| (host, host.name_any())) {
        match farewell(host) {
            Some(answer) => drop(answers.insert(name, answer.clone())),
            None if down.contains(&name) => missed.push(name),
            None => waiting.push((control_plane.contains(&name), host.spec.identity.keeps_kubelet, name)),
        }
    }
    let patience = Duration::from_secs(arguments.agent_seconds);
    for wave in waves(waiting) {
        let outcomes = try_join_all(wave.iter().map(|name| ask(client, name, &order, patience))).await?;
        for (name, outcome) in wave.into_iter().zip(outcomes) {
            match outcome {
                Some(HandBackAnswer { failure: Some(failure), .. }) => bail!(
                    "node {name} keeps its agent, and no further node is handed back: {}. The controller is gone. \
                     Mend that and run this again, or pass --keep-agents, or go back by upgrading drover as you installed it",
                    failure.message
                ),
                Some(answer) => drop(answers.insert(name, answer)),
                None => missed.push(name),
            }
        }
    }
    Ok(report(&answers, &missed, has_joined_nodes && !order.self_signed))
}

/// Each node is given by whether it is of the control plane, whether it was adopted, and its name. Joined and adopted
/// nodes do different things, so each kind has a canary. The control plane goes last, a node at a time.
pub fn waves(mut nodes: Vec<(bool, bool, String)>) -> Vec<Vec<String>> {
    nodes.sort();
    let mut waves = Vec::new();
    for kind in nodes.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let mut done = 0;
        while let Some((is_control_plane, ..)) = kind.get(done) {
            let size = if *is_control_plane { 1 } else { done.clamp(1, LARGEST_WAVE) };
            waves.push(kind[done..].iter().take(size).map(|(.., name)| name.clone()).collect());
            done += size;
        }
    }
    waves
}

/// `None` if the agent does not answer.
async fn ask(client: &Client, name: &str, order: &HandBackOrder, patience: Duration) -> Result<Option<HandBackAnswer>> {
    let (hosts, started) = (Api::<Host>::all(client.clone()), Instant::now());
    let set_order = async |order: Value| {
        let patch = Patch::Merge(json!({"spec": {"handBack": order}}));
        call_if_present(format!("patch Host {name}"), hosts.patch(name, &PatchParams::default(), &patch)).await
    };
    let answer = loop {
        let Some(host) = call_if_present(format!("read Host {name}"), hosts.get(name)).await? else { break None };
        let answer = host.status.and_then(|status| Some(*status.hand_back?)).filter(|answer| answer.id == order.id);
        if answer.is_some() || started.elapsed() > patience {
            break answer;
        }
        // A controller takes the order back for as long as it runs.
        if host.spec.hand_back.as_deref() != Some(order) {
            set_order(json!({"id": order.id, "apiEndpoint": order.api_endpoint, "selfSigned": order.self_signed}))
                .await?;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    };
    set_order(Value::Null).await?;
    if answer.as_ref().is_some_and(|answer| answer.failure.is_none()) {
        // That ends its tokens, and tells a later controller to install the agent again.
        let (accounts, account) =
            (Api::<ServiceAccount>::namespaced(client.clone(), HOSTS_NAMESPACE), agent_account(name));
        call_if_present(
            format!("delete ServiceAccount {account}"),
            accounts.delete(&account, &DeleteParams::default()),
        )
        .await?;
        terminal::progress(format_args!("Node {name} handed back"));
    }
    Ok(answer)
}

/// The controller approved these until now. Kubernetes does so itself for nodes that have this role, as kubeadm's do.
async fn allow_renewals(client: &Client) -> Result<()> {
    let has_it = |binding: &ClusterRoleBinding| {
        let mut subjects = binding.subjects.iter().flatten();
        binding.role_ref.name == RENEWAL_ROLE && subjects.any(|it| it.kind == "Group" && it.name == "system:nodes")
    };
    if cluster::list(client).await?.iter().any(has_it) {
        return Ok(());
    }
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
        "metadata": {"name": "node-certificate-renewal"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": RENEWAL_ROLE},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "system:nodes"}],
    });
    Manifest::unlabelled(&binding)?.apply(client).await.map(drop)
}

fn report(answers: &BTreeMap<String, HandBackAnswer>, missed: &[String], needs_approver: bool) -> Vec<String> {
    let by_text = |texts: fn(&HandBackAnswer) -> &Vec<String>| {
        let mut nodes = BTreeMap::<&String, Vec<String>>::new();
        for (name, answer) in answers {
            texts(answer).iter().for_each(|text| nodes.entry(text).or_default().push(name.clone()));
        }
        nodes.into_iter().map(|(text, nodes)| (text, terminal::names(&nodes)))
    };
    let users =
        by_text(|it| &it.users).map(|(user, nodes)| format!("User {user} stays, and can still log in, on {nodes}."));
    let notes = by_text(|it| &it.notes).map(|(note, nodes)| format!("On {nodes}: {note}."));
    let serving = needs_approver.then(|| {
        "Nobody approves the kubelets' next serving certificates, which `kubectl logs` and `exec` need; \
         use `kubectl certificate approve`, or run an approver."
            .into()
    });
    let missed = missed.iter().map(|name| {
        format!("Node {name} was not reached, and keeps its agent and users; run `/opt/drover/bin/drover-agent hand-back` there.")
    });
    users.chain(notes).chain(serving).chain(missed).collect()
}
