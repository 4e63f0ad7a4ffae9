//! An SSH task: what it needs from the cluster (credentials, the agent, a token), and the order of its steps.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use drover_api::agent_store::{AgentBuild, AgentIndex, CHUNK_KEY};
use drover_api::names::{HOSTS_NAMESPACE, SYSTEM_NAMESPACE};
use drover_api::remote::{Reply, Request};
use drover_api::ssh_credentials::{SshCredentials, SshCredentialsSpec};
use drover_api::status::Reason;
use drover_planner::action::{SshReport, SshTask, SshWork};
use flate2::read::MultiGzDecoder;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::{Api, Client};
use ring::digest::{Context, SHA256};
use tokio::sync::{Mutex, OnceCell};
use tokio::task::spawn_blocking;
use tracing::warn;

use super::access::existing_account;
use super::internal_error;
use super::token::Anchor;
use super::waiting_shells::WaitingShells;
use crate::call::{Halt, call};
use crate::resource::owner;
use crate::ssh::{AcceptedKeys, Endpoint, Login, Role, RootShell, Route};

/// Whose fault it is. Only a host's goes into its report; trouble with the API server is not held against it.
enum Failure {
    Host(Reason),
    Cluster(Halt),
}

impl From<Reason> for Failure {
    fn from(reason: Reason) -> Self {
        Self::Host(reason)
    }
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        Self::Cluster(halt)
    }
}

#[derive(Default)]
pub(super) struct Remote {
    pub waiting: WaitingShells<RootShell>,
}

impl Remote {
    pub(super) async fn run(&self, client: &Client, task: &SshTask) -> Result<SshReport, Halt> {
        let mut keys = AcceptedKeys::default();
        let response = match self.visit(client, task, &mut keys).await {
            Ok(reply) => Ok(reply),
            Err(Failure::Host(reason)) => Err(reason),
            Err(Failure::Cluster(halt)) => return Err(halt),
        };
        Ok(SshReport { host_key: keys.host, jump_host_key: keys.jump_host, response })
    }

    async fn visit(&self, client: &Client, task: &SshTask, keys: &mut AcceptedKeys) -> Result<Reply, Failure> {
        let mut shell = match self.waiting.take_for(task) {
            Some((shell, accepted)) => {
                *keys = accepted;
                shell
            }
            None => RootShell::open(&route(client, task).await?, keys).await?,
        };
        let reply = self.ask(client, task, &mut shell).await;
        match reply {
            Ok(Reply::Inspected(_)) => self.waiting.keep(task, keys, shell, RootShell::close),
            _ => shell.close().await,
        }
        reply
    }

    async fn ask(&self, client: &Client, task: &SshTask, shell: &mut RootShell) -> Result<Reply, Failure> {
        let build = shell.choose(&task.agents)?;
        let upload = if shell.has(build) { Bytes::new() } else { AGENTS.get(client, &task.agents, build).await? };
        let mut send = async |request| shell.run(&request, build, &upload).await.map_err(Failure::Host);
        match task.work.clone() {
            SshWork::Inspect { api } => send(Request::Inspect { api }).await,
            SshWork::Clean { join_id } => send(Request::Clean { join_id }).await,
            SshWork::Examine { join_id } => send(Request::Examine { join_id }).await,
            SshWork::Reboot { join_id, boot_id } => send(Request::Reboot { join_id, boot_id }).await,
            // The token is made last, so that a host that cannot be reached costs the API server no writes.
            SshWork::Join { api, node_name, join_id } => {
                let account = existing_account(client, &node_name, &join_id).await?.id;
                let anchor = Anchor::ensure(client, owner::<ServiceAccount>(&account.name, &account.uid)).await?;
                let reply = match anchor.issue(&account).await {
                    Ok(token) => send(Request::Join { api, node_name, join_id, token }).await,
                    Err(halt) => Err(halt.into()),
                };
                if let Err(Halt::Failed(failure)) = anchor.revoke().await {
                    warn!("the token for {} will run out by itself: {}", task.instance, failure.message);
                }
                reply
            }
        }
    }
}

async fn route(client: &Client, task: &SshTask) -> Result<Route, Failure> {
    let (spec, login) = read_login(client, &task.credentials).await?;
    let mut jump_host = None;
    if let Some(jump) = spec.jump_host {
        let login = match &jump.credentials_ref {
            Some(other) => read_login(client, &other.name).await?.1,
            None => login.clone(),
        };
        let pin = task.jump_host_key.clone();
        jump_host = Some(Endpoint { role: Role::JumpHost, address: jump.address, port: jump.port, pin, login });
    }
    let (address, pin) = (task.address.clone(), task.host_key.clone());
    let host = Endpoint { role: Role::Host, address, port: spec.ssh_port, pin, login };
    Ok(Route { instance: task.instance.clone(), host, jump_host })
}

async fn read_login(client: &Client, name: &str) -> Result<(SshCredentialsSpec, Arc<Login>), Failure> {
    let missing = |what: String| Reason::new("CredentialsMissing", format!("{what} does not exist; create it"));
    let all = Api::<SshCredentials>::all(client.clone());
    let found = call(&format!("read SSHCredentials {name}"), all.get_opt(name)).await?;
    let spec = found.ok_or_else(|| missing(format!("SSHCredentials {name}")))?.spec;
    let mut data = Default::default();
    if let Some(secret) = spec.secret_ref.as_ref().map(|secret| &secret.name) {
        let secrets = Api::<Secret>::namespaced(client.clone(), SYSTEM_NAMESPACE);
        let found = call(&format!("read Secret {secret}"), secrets.get_opt(secret)).await?;
        let what = format!("Secret {SYSTEM_NAMESPACE}/{secret}, which SSHCredentials {name} names,");
        data = found.ok_or_else(|| missing(what))?.data.unwrap_or_default();
    }
    // Opening an encrypted key is slow on purpose.
    let name = name.to_owned();
    let opened = spawn_blocking(move || Login::new(&name, &spec, &data).map(|login| (spec, Arc::new(login))));
    Ok(opened.await.map_err(internal_error)??)
}

/// It outlives a term, which is safe for what a digest names. The allocator would keep each term's copy resident.
static AGENTS: LazyLock<AgentCache> = LazyLock::new(AgentCache::default);

/// Gzipped agents by digest, each fetched once however many hosts wait for it.
#[derive(Default)]
struct AgentCache(Mutex<HashMap<String, Arc<OnceCell<Bytes>>>>);

impl AgentCache {
    async fn get(&self, client: &Client, index: &AgentIndex, build: &AgentBuild) -> Result<Bytes, Failure> {
        let cell = {
            let mut cells = self.0.lock().await;
            cells.retain(|digest, _| index.values().any(|build| build.sha256 == *digest));
            cells.entry(build.sha256.clone()).or_default().clone()
        };
        cell.get_or_try_init(|| fetch(client, build)).await.cloned()
    }
}

async fn fetch(client: &Client, build: &AgentBuild) -> Result<Bytes, Failure> {
    let damaged = |what: &str| {
        Reason::new("AgentDamaged", format!("the agent that is stored in the cluster {what}; run `drover install`"))
    };
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), HOSTS_NAMESPACE);
    let mut gzipped = Vec::new();
    for name in &build.chunks {
        let found = call(&format!("read ConfigMap {name}"), config_maps.get_opt(name)).await?;
        let chunk = found.and_then(|found| found.binary_data?.remove(CHUNK_KEY));
        gzipped.extend(chunk.ok_or_else(|| damaged(&format!("lacks ConfigMap {name}")))?.0);
    }
    let build = build.clone();
    let verified = spawn_blocking(move || is_build(&gzipped, &build).then(|| gzipped.into_boxed_slice().into()));
    Ok(verified.await.map_err(internal_error)?.ok_or_else(|| damaged("does not match its checksum"))?)
}

fn is_build(gzipped: &[u8], build: &AgentBuild) -> bool {
    let mut program = MultiGzDecoder::new(gzipped).take(build.size.saturating_add(1));
    let (mut digest, mut piece) = (Context::new(&SHA256), [0; 16 * 1024]);
    loop {
        match program.read(&mut piece) {
            Ok(0) => return hex::encode(digest.finish()) == build.sha256,
            Ok(length) => digest.update(&piece[..length]),
            Err(_) => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_api::hash::sha256_hex;

    use super::*;

    #[test]
    fn a_stored_agent_must_be_whole_and_match_its_digest() {
        let mut gzipped = Vec::new();
        flate2::read::GzEncoder::new(&b"program"[..], Default::default()).read_to_end(&mut gzipped).unwrap();
        let build = |program: &[u8]| AgentBuild { sha256: sha256_hex(program), size: 7, chunks: vec![] };
        assert!(is_build(&gzipped, &build(b"program")));
        assert!(!is_build(&gzipped, &build(b"another")));
        assert!(!is_build(&gzipped[..gzipped.len() - 4], &build(b"program")));
    }
}
