//! One call to a cloud, and the account with which a new machine asks to join.

use std::collections::HashMap;
use std::sync::Arc;

use drover_api::cloud::{CloudError, Instance};
use drover_api::names::{self, GROUP_LABEL, SCRIPTS_NAMESPACE, SYSTEM_NAMESPACE};
use drover_api::remote::Enrolment;
use drover_api::repair::{PowerCommand, PowerState};
use drover_api::status::Reason;
use drover_planner::action::{CloudAccess, CloudAnswer, CloudTask, CloudWork, Creation};
use drover_planner::object::Id;
use drover_providers::{Cloud, Launch};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::api::DeleteParams;
use kube::{Api, Client};
use tokio::sync::Mutex;

use super::write::apply;
use super::{access, internal_error, token};
use crate::call::{Halt, call, unless_stale};
use crate::resource::owner;

/// One for each provider, since it holds the login.
#[derive(Default)]
pub(super) struct Connections(Mutex<HashMap<String, Connection>>);

struct Connection {
    digest: String,
    cloud: Arc<dyn Cloud>,
}

impl Connections {
    pub(super) async fn run(&self, client: &Client, task: &CloudTask) -> Result<Result<CloudAnswer, CloudError>, Halt> {
        let request = async { Ok((self.open(client, &task.access).await?, prepare(client, &task.work).await?)) };
        match request.await {
            Ok((cloud, request)) => tokio::task::spawn_blocking(move || request(&*cloud)).await.map_err(internal_error),
            Err(error) => Ok(Err(error)),
        }
    }

    pub(super) async fn switch(
        &self,
        client: &Client,
        access: &CloudAccess,
        id: String,
        command: PowerCommand,
    ) -> Result<Result<PowerState, CloudError>, Halt> {
        match self.open(client, access).await {
            Ok(cloud) => tokio::task::spawn_blocking(move || cloud.switch(&id, command)).await.map_err(internal_error),
            Err(error) => Ok(Err(error)),
        }
    }

    async fn open(&self, client: &Client, access: &CloudAccess) -> Result<Arc<dyn Cloud>, CloudError> {
        let mut connections = self.0.lock().await;
        if let Some(kept) = connections.get(&access.provider).filter(|kept| kept.digest == access.digest) {
            return Ok(kept.cloud.clone());
        }
        let mut keys = Default::default();
        if let Some(name) = access.spec.secret_ref.as_ref().map(|secret| &secret.name) {
            let secrets = Api::<Secret>::namespaced(client.clone(), SYSTEM_NAMESPACE);
            let secret = call(&format!("read Secret {name}"), secrets.get_opt(name)).await.map_err(not_asked)?;
            let missing =
                || CloudError::Denied(format!("spec.secretRef names Secret {SYSTEM_NAMESPACE}/{name}; create it"));
            keys = secret.ok_or_else(missing)?.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect();
        }
        let cloud = Arc::<dyn Cloud>::from(drover_providers::connect(&access.spec, &keys)?);
        connections.insert(access.provider.clone(), Connection { digest: access.digest.clone(), cloud: cloud.clone() });
        Ok(cloud)
    }
}

type Request = Box<dyn FnOnce(&dyn Cloud) -> Result<CloudAnswer, CloudError> + Send>;

async fn prepare(client: &Client, work: &CloudWork) -> Result<Request, CloudError> {
    let found = |machine| CloudAnswer::Machine(Some(machine));
    Ok(match work.clone() {
        CloudWork::Survey { cluster, .. } => Box::new(move |cloud| cloud.list(&cluster).map(CloudAnswer::Machines)),
        CloudWork::Size { class, .. } => Box::new(move |cloud| cloud.size(&class).map(CloudAnswer::Size)),
        CloudWork::Get { id, .. } => Box::new(move |cloud| cloud.get(&id).map(found)),
        CloudWork::Find { address, .. } => Box::new(move |cloud| cloud.find(address).map(CloudAnswer::Machine)),
        CloudWork::Delete { id, owner } => {
            Box::new(move |cloud| cloud.delete(&id, &owner).map(|()| CloudAnswer::Accepted))
        }
        CloudWork::Create(creation) => {
            let launch = launch(client, *creation).await.map_err(not_asked)?;
            Box::new(move |cloud| cloud.create(&launch).map(found))
        }
    })
}

/// A repeated attempt keeps the account, so the token of a machine that an earlier one made stays good.
async fn launch(client: &Client, creation: Creation) -> Result<Launch, Halt> {
    let Creation { instance, group, api, agents, token_seconds, .. } = creation;
    let accounts = Api::namespaced(client.clone(), SCRIPTS_NAMESPACE);
    let mut account = access::account(&names::machine_account(&instance.name), (GROUP_LABEL, &group));
    account.metadata.owner_references = Some(vec![owner::<Instance>(&instance.name, &instance.uid)]);
    let account = Id::from(&apply(&accounts, &account).await?.metadata);
    let token = token::request(&accounts, &account, token_seconds.max(token::SHORTEST_LIFE_SECONDS), None).await?;
    let enrolment = Enrolment { group, api, instance: Some(instance.name), token: token.secret };
    let user_data = drover_render::user_data(&enrolment, &agents);
    Ok(Launch { owner: creation.owner, zone: creation.zone, class: creation.class, user_data })
}

/// Ends the token in the machine's user data, which every pod on the machine may be able to read.
pub(super) async fn revoke_user_data(client: &Client, instance: &str) -> Result<(), Halt> {
    let (accounts, name) =
        (Api::<ServiceAccount>::namespaced(client.clone(), SCRIPTS_NAMESPACE), names::machine_account(instance));
    let step = format!("delete ServiceAccount {name}");
    unless_stale(call(&step, accounts.delete(&name, &DeleteParams::background())).await).map(drop)
}

/// The cloud has not been asked, so no machine is in doubt.
pub(super) fn not_asked(halt: Halt) -> CloudError {
    CloudError::NotAsked(match halt {
        Halt::Stale => Reason::new("ClusterChanged", "the cluster changed just before the cloud was to be asked"),
        Halt::Failed(reason) => reason,
    })
}
