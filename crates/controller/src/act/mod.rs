//! One attempt at one action: wait for a turn, check the guards, bring about the effect.

mod access;
mod cloud;
mod evict;
mod guard;
mod notice;
mod power;
mod probe;
mod publish;
mod remote;
mod shared_read;
mod surge;
mod token;
mod waiting_shells;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use drover_api::cloud::{CloudError, Instance};
use drover_api::fleet::FleetConfig;
use drover_api::gate::{GateSpec, Leader};
use drover_api::host::Host;
use drover_api::names;
use drover_api::operation::{Operation, OperationType};
use drover_api::repair::PowerCommand;
use drover_api::status::Reason;
use drover_planner::action::{CloudWork, Effect, PodRequest, PowerSwitch, SshWork, Status, Target};
use drover_planner::object::Kind;
use drover_planner::{Action, Outcome};
use kube::Client;
use tokio::sync::{Mutex, Semaphore};

use crate::call::Halt;
use crate::doubt::Doubt;
use crate::resource::owned;
pub(crate) use notice::Notices;
use shared_read::SharedRead;
pub(crate) use write::set_field;

/// About the share of an API server that its default fairness rules give to one client.
const CONCURRENT_WRITES: usize = 32;
/// Beside those, so that a repair does not queue behind a label for 5,000 nodes.
const CONCURRENT_URGENT_WRITES: usize = 8;
/// Nodes whose pods are being evicted at one moment. Each sends many requests, and a webhook can make them slow.
const CONCURRENT_EVICTIONS: usize = 4;
/// Hosts that are connected to, or about to be. A connection mostly waits. With this many,
/// a rack of dead addresses does not hold up the live hosts.
const CONCURRENT_SSH: usize = 128;
/// Each takes a thread, for up to half a minute if its BMC is dead.
const CONCURRENT_BMCS: usize = 64;
/// To each cloud, so that a dead one holds up no other. More would only be throttled.
const CONCURRENT_CLOUD_CALLS: usize = 16;

pub(crate) struct Actor {
    client: Client,
    leader: Leader,
    doubt: Doubt,
    /// Nearly every attempt reads the Gate, which grows with a rollout's slots.
    gate_reads: SharedRead<GateSpec>,
    remote: remote::Remote,
    writes: Semaphore,
    urgent_writes: Semaphore,
    /// A freeze or a slot waits for no other write.
    gate: Semaphore,
    evictions: Semaphore,
    connections: Arc<Semaphore>,
    bmcs: Semaphore,
    clouds: cloud::Connections,
    /// By provider.
    cloud_calls: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Actor {
    pub(crate) fn new(client: Client, leader: Leader, doubt: Doubt) -> Self {
        Self {
            client,
            leader,
            doubt,
            gate_reads: SharedRead::new(),
            remote: remote::Remote::default(),
            writes: Semaphore::new(CONCURRENT_WRITES),
            urgent_writes: Semaphore::new(CONCURRENT_URGENT_WRITES),
            gate: Semaphore::new(1),
            evictions: Semaphore::new(CONCURRENT_EVICTIONS),
            connections: Semaphore::new(CONCURRENT_SSH).into(),
            bmcs: Semaphore::new(CONCURRENT_BMCS),
            clouds: cloud::Connections::default(),
            cloud_calls: Mutex::default(),
        }
    }

    pub(crate) async fn attempt(self: Arc<Self>, action: Arc<Action>) -> Outcome {
        let of_cloud;
        let turns = match &action.effect {
            Effect::Cloud(task) => {
                let mut all = self.cloud_calls.lock().await;
                let turns = all.entry(task.access.provider.clone());
                of_cloud = turns.or_insert_with(|| Semaphore::new(CONCURRENT_CLOUD_CALLS).into()).clone();
                &*of_cloud
            }
            Effect::Ssh(task) => {
                let turn = self.remote.waiting.turn_for(task, &self.connections).await;
                let outcome = Box::pin(self.check_and_act(&action)).await;
                self.remote.waiting.pass_on(task, turn);
                return outcome;
            }
            Effect::Power(_) => &self.bmcs,
            Effect::Evict { .. } | Effect::Probe { .. } => &self.evictions,
            Effect::UpdateGate(..) => &self.gate,
            Effect::CreateOperation { spec, .. } if spec.type_ != OperationType::Update => &self.urgent_writes,
            _ => &self.writes,
        };
        // The wait may be long, so the guards come after it.
        let _turn = turns.acquire().await;
        // Thousands may be waiting, and need not each hold the room that this takes.
        Box::pin(self.check_and_act(&action)).await
    }

    async fn check_and_act(&self, action: &Action) -> Outcome {
        self.doubt.until_settled().await;
        for guard in &action.guards {
            match guard::check(&self.client, &self.leader, &self.gate_reads, guard).await {
                Err(halt @ Halt::Failed(_)) if matches!(action.effect, Effect::Cloud(_)) => {
                    return Outcome::Cloud(Box::new(Err(cloud::not_asked(halt))));
                }
                Err(halt) => return halt.into(),
                Ok(()) => {}
            }
        }
        self.bring_about(&action.effect).await.unwrap_or_else(Outcome::from)
    }

    async fn bring_about(&self, effect: &Effect) -> Result<Outcome, Halt> {
        let client = &self.client;
        match effect {
            Effect::PatchNode(patch) => write::patch_node(client, patch).await?,
            Effect::SetStatus(id, status) => write::set_status(client, id, status).await?,
            Effect::SetInstanceFinalizers(id, finalizers) => {
                set_field(client, Kind::StaticInstance, id, "/metadata/finalizers", finalizers).await?;
            }
            Effect::CreateFleet => {
                let metadata = owned(names::SINGLETON, []);
                write::create(client, &FleetConfig { metadata, spec: Default::default(), status: None }).await?;
            }
            Effect::CreateHost { name, spec } => {
                write::create(client, &Host { metadata: owned(name, []), spec: (**spec).clone(), status: None })
                    .await?;
            }
            Effect::UpdateHost(id, spec) => set_field(client, Kind::Host, id, "/spec", spec).await?,
            Effect::CreateOperation { name, spec } => {
                write::create(client, &Operation { metadata: owned(name, []), spec: spec.clone(), status: None })
                    .await?;
            }
            Effect::UpdateGate(id, spec) => set_field(client, Kind::Gate, id, "/spec", spec).await?,
            Effect::CreateMachine { name, spec } => {
                let metadata = owned(name, [(names::GROUP_LABEL, &spec.group)]);
                write::create(client, &Instance { metadata, spec: (**spec).clone(), status: None }).await?;
            }
            Effect::EndJoin(id, status) => {
                cloud::revoke_user_data(client, &id.name).await?;
                write::set_status(client, id, &Status::Machine(status.clone())).await?;
            }
            Effect::Cloud(task) => return self.clouds.run(client, task).await.map(Box::new).map(Outcome::Cloud),
            Effect::Delete { kind: Kind::JoinScript, name, uid } => publish::withdraw_script(client, name, uid).await?,
            Effect::Delete { kind, name, uid } => write::delete(client, *kind, name, uid).await?,
            Effect::GrantAccess { node, join_id, group } => access::grant(client, node, join_id, group).await?,
            Effect::PublishBundle { group, revision, bundle } => {
                publish::bundle(client, group, revision, bundle).await?
            }
            Effect::PublishChecksums(checksums) => publish::checksums(client, checksums).await?,
            Effect::SetGroupRole { group, secrets } => access::set_group_role(client, group, secrets).await?,
            Effect::PublishScript { group, api, agents, inputs, renew_at, expires_at } => {
                let life = publish::TokenLife { renew_at: *renew_at, expires_at: *expires_at };
                publish::script(client, group, api, agents, inputs, life).await?;
            }
            Effect::GrantJoin { request, node, join_id, public_key, replaces } => {
                token::grant_join(client, request, node, join_id, public_key, replaces.clone()).await?;
            }
            Effect::DecideCsr { csr, approve, reason } => write::decide_csr(client, csr, *approve, reason).await?,
            Effect::Evict { pods, how, .. } => return evict::pods(client, pods, *how).await.map(Outcome::Evicted),
            Effect::Probe { probe, .. } => return Ok(Outcome::Probed(probe::ask(client, probe).await.err())),
            Effect::Power(task) => {
                return Ok(Outcome::Power(match &task.switch {
                    PowerSwitch::Bmc(bmc, hardware) => power::run(client, bmc, hardware, task.command).await?,
                    PowerSwitch::Cloud(access, id) => {
                        self.clouds.switch(client, access, id.clone(), task.command).await?.map_err(|it| it.reason())
                    }
                }));
            }
            Effect::Ssh(task) => return self.remote.run(client, task).await.map(Box::new).map(Outcome::Ssh),
        }
        Ok(Outcome::Done)
    }
}

/// For logs, metrics and events.
pub(crate) fn effect_name(effect: &Effect) -> &'static str {
    match effect {
        Effect::PatchNode(_) => "PatchNode",
        Effect::SetStatus(..) => "SetStatus",
        Effect::SetInstanceFinalizers(..) => "SetFinalizers",
        Effect::CreateFleet => "CreateFleet",
        Effect::CreateHost { .. } => "CreateHost",
        Effect::UpdateHost(..) => "UpdateHost",
        Effect::CreateOperation { .. } => "CreateOperation",
        Effect::UpdateGate(..) => "UpdateGate",
        Effect::CreateMachine { .. } => "CreateInstance",
        Effect::EndJoin(..) => "EndJoin",
        Effect::Cloud(task) => match task.work {
            CloudWork::Survey { .. } => "ListMachines",
            CloudWork::Size { .. } => "AskSize",
            CloudWork::Create(_) => "CreateMachine",
            CloudWork::Get { .. } => "AskMachine",
            CloudWork::Find { .. } => "FindMachine",
            CloudWork::Delete { .. } => "DeleteMachine",
        },
        Effect::Delete { .. } => "Delete",
        Effect::GrantAccess { .. } => "GrantAccess",
        Effect::PublishBundle { .. } => "PublishBundle",
        Effect::PublishChecksums(_) => "PublishChecksums",
        Effect::SetGroupRole { .. } => "SetGroupRole",
        Effect::PublishScript { .. } => "PublishScript",
        Effect::GrantJoin { .. } => "GrantJoin",
        Effect::DecideCsr { approve: true, .. } => "ApproveCertificate",
        Effect::DecideCsr { approve: false, .. } => "DenyCertificate",
        Effect::Evict { how, .. } => match how {
            PodRequest::Trial => "TryEviction",
            PodRequest::Surge => "Surge",
            PodRequest::Unsurge => "UndoSurge",
            PodRequest::Evict => "Evict",
            PodRequest::Delete => "DeletePods",
            PodRequest::Purge => "PurgePods",
        },
        Effect::Probe { .. } => "Probe",
        Effect::Ssh(task) => match task.work {
            SshWork::Inspect { .. } => "InspectHost",
            SshWork::Join { .. } => "JoinHost",
            SshWork::Clean { .. } => "CleanHost",
            SshWork::Examine { .. } => "ExamineHost",
            SshWork::Reboot { .. } => "RebootHost",
        },
        Effect::Power(task) => match task.command {
            PowerCommand::Ask => "AskPower",
            PowerCommand::SwitchOff => "PowerOff",
            PowerCommand::SwitchOn => "PowerOn",
        },
    }
}

/// What the effect works on, as `kind/name`.
pub(crate) fn subject(effect: &Effect) -> String {
    let (kind, name) = match effect.target() {
        Target::Object(kind, name) => (kind, name),
        Target::PodsOn(node) | Target::PowerOf(node) => (Kind::Node, node),
        Target::ProbeOf(operation) => (Kind::Operation, operation),
        Target::Ssh(instance) => (Kind::StaticInstance, instance),
        Target::SurveyOf(provider) => (Kind::Provider, provider),
        Target::SizeOf(kind, class) => (Kind::Class(kind), class),
        Target::MachineOf(instance) => (Kind::CloudInstance, instance),
    };
    let kind = crate::resource::Location::of(kind).map(|location| location.resource.kind.to_lowercase());
    format!("{}/{name}", kind.unwrap_or_default())
}

/// The outcome in a word, and its cause if it is a failure.
pub(crate) fn verdict(outcome: &Outcome) -> (&'static str, Option<Reason>) {
    let failed = |reason: &Reason| ("failed", Some(reason.clone()));
    match outcome {
        Outcome::Done | Outcome::Power(Ok(_)) => ("done", None),
        Outcome::Stale => ("stale", None),
        Outcome::Failed(reason) | Outcome::Power(Err(reason)) => failed(reason),
        Outcome::Evicted(refusals) => (if refusals.is_empty() { "done" } else { "refused" }, None),
        Outcome::Probed(objection) => (if objection.is_none() { "done" } else { "refused" }, None),
        Outcome::Ssh(report) => report.response.as_ref().err().map_or(("done", None), failed),
        Outcome::Cloud(answer) => match &**answer {
            Ok(_) => ("done", None),
            Err(CloudError::Gone) => ("stale", None),
            Err(error) => failed(&error.reason()),
        },
    }
}

/// For what only a fault in drover can cause.
fn internal_error(what: impl std::fmt::Display) -> Halt {
    Halt::Failed(Reason::new("InternalError", format!("{what}; report this with the controller's log")))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::poll;
    use kube::client::Body;

    use super::*;

    #[tokio::test]
    async fn an_attempt_asks_nothing_while_in_doubt() {
        let (asking, mut requests) = tokio::sync::mpsc::unbounded_channel();
        let server = tower::service_fn(move |_: http::Request<Body>| {
            asking.send(()).unwrap();
            std::future::pending::<Result<http::Response<Body>, Infallible>>()
        });
        let (client, doubt) = (Client::new(server, "default"), Doubt::default());
        let actor = Arc::new(Actor::new(client, Leader::default(), doubt.clone()));
        doubt.raise();
        let mut attempt =
            Box::pin(actor.attempt(Action { effect: Effect::CreateFleet, guards: vec![], notices: vec![] }.into()));
        assert!(poll!(&mut attempt).is_pending());
        tokio::task::yield_now().await;
        assert!(requests.is_empty());

        doubt.begin_check()();
        assert!(poll!(&mut attempt).is_pending());
        tokio::task::yield_now().await;
        assert_eq!(requests.try_recv(), Ok(()));
    }
}
