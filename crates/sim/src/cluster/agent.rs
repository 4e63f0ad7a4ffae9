//! drover's agent on a server, and the scripts that a person runs there.

use std::collections::BTreeMap;
use std::rc::Rc;

use drover_api::agent_life::{AgentProgram, RefusedUpgrade};
use drover_api::agent_store::read_index;
use drover_api::host::{Credentials, Host, HostStatus, RunKind};
use drover_api::join_request::{JoinRequest, JoinRequestSpec};
use drover_api::names;
use drover_api::restore::Bookmark;
use drover_api::status::{Reason, time};
use drover_planner::object::{
    Account, CLIENT_SIGNER, CertificateRequest, Csr, GroupRole, Kind, Object, Published, SERVING_SIGNER, Source,
};
use jiff::{SignedDuration, Timestamp};

use super::runs::Run;
use super::server::Kubelet;
use super::{Server, Store, named};

/// Short, so that a server that is off for a while outlives its token.
const TOKEN_LIFE: SignedDuration = SignedDuration::from_mins(30);
const RENEW_WITH_LEFT: SignedDuration = SignedDuration::from_mins(5);
const RETRY: SignedDuration = SignedDuration::from_secs(30);
/// The digest of the one agent that fails its trial.
pub const BROKEN_AGENT: &str = "bad";

#[derive(Default)]
pub(super) struct Agent {
    pub join_id: String,
    pub status: HostStatus,
    pub run: Option<Run>,
    /// A restore has taken its join out of the API, so no controller can know better than to bring another.
    pub is_forgotten: bool,
    bookmark: Bookmark,
    last_read: Option<Rc<Host>>,
    grants: Vec<String>,
    /// The name of its latest request for the kubelet's certificate, and when it was made.
    asked: Option<(String, Timestamp)>,
}

/// The manual script, waiting for the answer to this JoinRequest.
pub(super) struct ScriptRun(String);

/// What a machine that drover made runs when it has booted: the script, again and again.
pub(super) struct UserData {
    group: String,
    next_try: Timestamp,
    tries_left: usize,
}

impl UserData {
    const PAUSE: SignedDuration = SignedDuration::from_secs(10);

    pub fn new(group: &str, booted_at: Timestamp) -> Self {
        Self { group: group.into(), next_try: booted_at, tries_left: 60 }
    }
}

impl Store {
    pub fn account(&self, node: &str, join_id: &str) -> Option<&Account> {
        self.get::<Account>(&names::agent_account(node)).filter(|account| account.join_id == join_id)
    }

    /// The digest of the agent that is installed in the cluster.
    pub fn stored_agent(&self) -> String {
        let index = self
            .of_kind(Kind::Source(Source::AgentIndex))
            .find_map(|it| if let Object::Source(index) = it { Some(index) } else { None });
        index.and_then(|it| read_index(&it.files).remove("amd64")).map(|build| build.sha256).unwrap_or_default()
    }

    fn host(&self, node: &str, join_id: &str) -> Option<&Host> {
        self.get::<Host>(node).filter(|host| host.spec.identity.join_id == join_id)
    }

    pub(super) fn lets_read(&self, account: &Account, secret: &String) -> bool {
        let role = account.group.as_ref().and_then(|group| self.get::<GroupRole>(&names::group_role(group)));
        role.is_some_and(|role| role.secrets.contains(secret)) && self.get::<Published>(secret).is_some()
    }
}

impl Server {
    pub fn run_join_script(&mut self, store: &mut Store, group: &str) {
        self.ask_to_join(store, group, None);
    }

    /// Returns whether it will try again.
    pub(super) fn run_user_data(&mut self, store: &mut Store, tokens: &BTreeMap<String, String>) -> bool {
        self.user_data.take_if(|data| self.agent.is_some() || data.tries_left == 0);
        if self.user_data.is_none() || !self.responds() {
            return false;
        }
        let request = self.script.as_ref().and_then(|run| store.get::<JoinRequest>(&run.0));
        if request.is_some_and(|request| request.status.as_ref().is_none_or(|status| status.refusal.is_none())) {
            return false;
        }
        let name = self.name().to_owned();
        let has_token = store.id(Kind::CloudInstance, &name).is_some_and(|id| tokens.get(&name) == Some(&id.uid));
        if let Some(data) = self.user_data.as_mut().filter(|data| data.next_try <= store.now) {
            (data.next_try, data.tries_left) = (store.now + UserData::PAUSE, data.tries_left - 1);
            let group = data.group.clone();
            if has_token {
                self.ask_to_join(store, &group, Some(name));
            }
        }
        has_token
    }

    fn ask_to_join(&mut self, store: &mut Store, group: &str, instance: Option<String>) {
        let name = format!("request-{}", store.version());
        let spec = JoinRequestSpec { group: group.into(), public_key: self.key(), instance, facts: self.inspect() };
        store.create(JoinRequest::new(&name, spec));
        self.script = Some(ScriptRun(name));
    }

    pub fn run_cleanup_script(&mut self, store: &mut Store) {
        if self.own_host(store).is_some() {
            store.edit(self.name(), |host: &mut Host| host.status.get_or_insert_default().cleaned = true);
        }
        self.wipe();
    }

    /// `drover-agent hand-back`: the kubelet runs on.
    pub fn hand_back(&mut self) {
        self.agent = None;
    }

    /// Its Host, if its token lets it read that.
    pub fn own_host<'a>(&self, store: &'a Store) -> Option<&'a Host> {
        let agent = self.agent.as_ref().filter(|_| self.responds())?;
        let token = agent.status.credentials.as_ref().filter(|token| store.now < token.expires_at.0)?;
        store.account(self.name(), &agent.join_id).filter(|account| account.id.uid == token.account_uid)?;
        store.host(self.name(), &agent.join_id)
    }

    /// Its Host, with as much of the spec as the agent obeys.
    pub(super) fn read_host(&mut self, store: &Store) -> Option<Rc<Host>> {
        let (host, agent) = (self.own_host(store)?, self.agent.as_mut()?);
        if agent.last_read.as_ref().is_none_or(|last| last.metadata != host.metadata) {
            let spec = agent.bookmark.follow(host, store.now);
            agent.status.grants_id = spec.grants.as_ref().map(|it| drover_api::bundle::grants_id(it));
            spec.grants.iter().for_each(|grants| agent.grants.clone_from(grants));
            agent.last_read = Some(Host { metadata: host.metadata.clone(), spec, status: host.status.clone() }.into());
        }
        agent.last_read.clone()
    }

    pub fn grants(&self) -> &[String] {
        self.agent.as_ref().map_or(&[], |agent| &agent.grants)
    }

    /// Whether it would let in one that [`super::Cluster::set_user`] made.
    pub fn has_user(&self, name: &str) -> bool {
        let account = drover_api::bundle::User { name: name.into(), uid: super::user::uid(name), ..Default::default() };
        account.within(self.grants()).is_some()
    }

    pub(super) fn join(&mut self, store: &mut Store, node: &str, join_id: &str) -> Result<(), Reason> {
        let is_wanted = store.host(node, join_id).is_some_and(|host| !host.refuses_joins());
        let Some(account) = store.account(node, join_id).filter(|_| is_wanted) else {
            return Err(Reason::new("JoinWithdrawn", "the Host no longer wants this join"));
        };
        if self.agent.as_ref().is_some_and(|agent| agent.is_forgotten && agent.join_id != join_id) {
            return Err(Reason::new("JoinMismatch", "this host is a node under another join ID"));
        }
        self.was_joined_twice |= self.join_id().is_some_and(|held| held != join_id);
        let fresh = || Agent { join_id: join_id.into(), ..Agent::default() };
        let agent = self.agent.get_or_insert_with(fresh);
        let expires_at = time(store.now + TOKEN_LIFE);
        agent.status.credentials = Some(Credentials { account_uid: account.id.uid.clone(), expires_at });
        agent.status.agent =
            Some(AgentProgram { architecture: "amd64".into(), sha256: store.stored_agent(), refused: None });
        store.edit(node, |host: &mut Host| {
            let HostStatus { observed_generation, ahead, .. } = host.status.take().unwrap_or_default();
            host.status = Some(HostStatus { observed_generation, ahead, ..agent.status.clone() });
        });
        Ok(())
    }

    /// Does one piece of work. Returns whether it waits for an answer.
    pub(super) fn run_agent(&mut self, store: &mut Store, verdicts: &BTreeMap<String, Result<(), Reason>>) -> bool {
        let (name, now) = (self.name().to_owned(), store.now);
        let request = self.script.as_ref().filter(|_| self.responds()).and_then(|run| store.get::<JoinRequest>(&run.0));
        if let Some(grant) = request.and_then(|request| request.status.clone()?.grant) {
            self.script = None;
            return self.join(store, &name, &grant.join_id).is_ok();
        }
        let Some(host) = self.read_host(store) else { return false };
        self.follow_rescue(&host);
        let disk_failure = self.disk_failure();
        let Some(agent) = &mut self.agent else { return false };
        if host.spec.clean.is_some() {
            self.run_cleanup_script(store);
            return false;
        }
        if let Some(token) = agent.status.credentials.as_mut().filter(|it| it.expires_at.0 - RENEW_WITH_LEFT < now) {
            token.expires_at = time(now + TOKEN_LIFE);
        }
        (agent.status.boot_id, agent.status.disk_failure) = (Some(self.boot_id.to_string()), disk_failure);
        match host.spec.upgrade.clone().zip(agent.status.agent.as_mut()) {
            Some((order, program)) if order.sha256 == BROKEN_AGENT => {
                program.refused = Some(
                    RefusedUpgrade { id: order.id, reason: Reason::new("AgentUpgradeFailed", "it crashed") }.into(),
                );
            }
            Some((order, program)) => program.sha256 = order.sha256,
            None => {}
        }
        let is_joining = host.spec.run.as_ref().is_some_and(|order| order.kind == RunKind::Join);
        let wanted =
            host.spec.revision.as_ref().filter(|it| is_joining && agent.status.applied_revision.as_ref() != Some(it));
        let is_readable = wanted.zip(store.account(&name, &agent.join_id)).is_some_and(|(revision, account)| {
            store.lets_read(account, &names::bundle_secret(&host.spec.group, revision))
        });
        agent.status.failure = (wanted.is_some() && self.has_full_disk).then(|| Reason::new("DiskFull", "no space"));
        if is_readable && !self.has_full_disk {
            match agent.asked.as_ref().map(|(request, at)| (verdicts.get(request), *at)) {
                Some((Some(Ok(())), _)) => {
                    let addresses = host.spec.identity.addresses.clone();
                    self.kubelet.get_or_insert(Kubelet { addresses, has_registered: false });
                    agent.status.applied_revision = wanted.cloned();
                }
                Some((None, _)) if agent.asked.as_ref().is_some_and(|(request, _)| store.has(Kind::Csr, request)) => {}
                Some((Some(Err(_)), at)) if now < at + RETRY => {}
                _ => {
                    let request = format!("client-{}", store.version());
                    store.create(certificate_request(request.clone(), &name, &[]));
                    agent.asked = Some((request, now));
                }
            }
        }
        let status = agent.bookmark.describe(&host, agent.status.clone());
        agent.bookmark.note_reported(&status);
        host.status.as_ref() != Some(&status) && store.edit(&name, |host: &mut Host| host.status = Some(status))
    }
}

/// With addresses, a kubelet's for its serving certificate. Without, an agent's for the kubelet's client certificate.
pub fn certificate_request(name: String, node: &str, addresses: &[String]) -> Csr {
    let (is_client, user) = (addresses.is_empty(), format!("system:node:{node}"));
    Csr {
        id: named(name),
        signer: if is_client { CLIENT_SIGNER } else { SERVING_SIGNER }.into(),
        requester: if is_client { names::agent_user(node) } else { user.clone() },
        usages: vec!["digital signature".into(), if is_client { "client auth" } else { "server auth" }.into()],
        request: Some(CertificateRequest {
            common_names: vec![user],
            organizations: vec!["system:nodes".into()],
            dns_names: if is_client { Vec::new() } else { vec![node.into()] },
            addresses: addresses.iter().filter_map(|address| address.parse().ok()).collect(),
            has_other_names: false,
        }),
    }
}
