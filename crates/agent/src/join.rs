//! Installs the agent on a host and gives it a token of its own. Safe to repeat, and to cut at any point.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_api::bundle::{KUBELET_UNIT, Trigger};
use drover_api::host::{Host, HostStatus};
use drover_api::names::is_node_name;
use drover_api::secret::Secret;
use drover_api::settings::ApiAccess;

use crate::backoff::Backoff;
use crate::client::{ACCESS_DENIED, Client};
use crate::failure::{Failure, FileContext, Result};
use crate::ledger::{Ledger, WantedFile};
use crate::state::{self, AGENT_LEDGER_PATH, BUNDLE_LEDGER_PATH, FORMAT, State};
use crate::system::files::{self, EXECUTABLE, PUBLIC};
use crate::system::kubelet::{self, KubeletSetup};
use crate::system::{kernel, occupancy, systemd};
use crate::token::Token;

pub const AGENT_UNIT: &str = "drover-agent.service";
pub const CLEANUP_SCRIPT_PATH: &str = "/var/lib/bashible/cleanup_static_node.sh";
pub const PROGRAM_PATH: &str = "/opt/drover/bin/drover-agent";
const UNIT_PATH: &str = "/etc/systemd/system/drover-agent.service";

/// An API server learns of a new ServiceAccount or RoleBinding through a watch, which may lag.
const ACCESS_WAIT: Duration = Duration::from_secs(10);
const ACCESS_RETRY: Backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(1));

pub fn join(api: &ApiAccess, node_name: &str, join_id: &str, token: &Secret) -> Result<()> {
    let _lock = state::lock()?;
    let previous = State::load_for(join_id)?;
    let mut client = Client::with_token(api, token);
    let mut host = once_permitted(|| own_host(&client, node_name, join_id))?;
    let state = State {
        format: FORMAT,
        join_id: join_id.into(),
        node_name: node_name.into(),
        api: api.clone(),
        kept_kubelet: kept_kubelet(&host, previous.as_ref())?,
        cleaning: false,
    };

    let mut ledger = Ledger::open(AGENT_LEDGER_PATH)?;
    let restart = Trigger::Restart(AGENT_UNIT.into());
    if previous.as_ref() != Some(&state) {
        if previous.is_some() {
            ledger.make_due(restart.clone())?;
        }
        state.save()?;
    }
    if previous.is_some() && !has_working_token(&state)? {
        restart_what_was_refused(&mut ledger)?;
    }
    let token = once_permitted(|| Token::obtain(&client, node_name))?;
    client.set_token(&token.secret);

    let program = fs::read("/proc/self/exe").cannot("read", "the agent's own program")?;
    let files = Vec::from_iter([WantedFile::new(PROGRAM_PATH, EXECUTABLE, program)].into_iter().chain(companions()));
    ledger.write_files(&files, &[restart])?;
    ledger.ensure_service(AGENT_UNIT)?;
    ledger.settle()?;

    let status = HostStatus {
        credentials: Some(token.credentials),
        agent_version: Some(crate::VERSION.into()),
        boot_id: Some(kernel::boot_id()?),
        hand_back: None,
        ..host.status.clone().unwrap_or_default()
    };
    once_permitted(|| client.report(&mut host, status.clone()))
}

fn companions() -> [WantedFile; 2] {
    [
        WantedFile::new(CLEANUP_SCRIPT_PATH, EXECUTABLE, include_str!("cleanup_static_node.sh")),
        WantedFile::new(UNIT_PATH, PUBLIC, include_str!("drover-agent.service")),
    ]
}

/// An agent that has replaced another brings its own unit and script.
pub fn renew_companions() -> Result<()> {
    if companions().iter().all(|file| files::holds(&file.path, &file.content, file.mode)) {
        return Ok(());
    }
    let (_lock, mut ledger) = (state::lock()?, Ledger::open(AGENT_LEDGER_PATH)?);
    ledger.write_files(&companions(), &[])?;
    ledger.reload_if_due()
}

/// Its process, if it runs, ends by itself.
pub fn remove_agent() -> Result<()> {
    systemd::disable(AGENT_UNIT)?;
    crate::upgrade::discard_successor()?;
    Ledger::open(AGENT_LEDGER_PATH)?.undo()
}

/// A request that arrives late, after its Host has gone or is on its way out, must change nothing.
fn own_host(client: &Client, node_name: &str, join_id: &str) -> Result<Host> {
    if !is_node_name(node_name) {
        return Err(Failure::new("InvalidNodeName", format!("{node_name:?} cannot name a node")));
    }
    let host = client.observe_host(node_name)?.host.filter(|host| host.spec.identity.join_id == join_id);
    host.filter(|host| !host.refuses_joins()).ok_or_else(|| {
        let message = format!("Host {node_name} no longer wants join {join_id}; join again once that Host is gone");
        Failure::new("JoinWithdrawn", message)
    })
}

fn kept_kubelet(host: &Host, previous: Option<&State>) -> Result<Option<KubeletSetup>> {
    if let Some(previous) = previous {
        return Ok(previous.kept_kubelet.clone());
    }
    match (kubelet::find()?, host.spec.identity.keeps_kubelet) {
        // Clean-up would later delete that kubelet's pods and credentials as drover's own.
        (Some(_), false) => {
            let message =
                "this host has a kubelet that drover did not set up; reset it, or hand the node over as it is";
            Err(Failure::new("AlreadyInCluster", message))
        }
        (Some(found), true) => Ok(Some(found.setup)),
        // Such as k3s, which has its kubelet inside.
        (None, true) => Ok(None),
        (None, false) => occupancy::refuse_hidden_kubelet().map(|()| None),
    }
}

pub fn has_working_token(state: &State) -> Result<bool> {
    let Ok(token) = Token::load() else { return Ok(false) };
    match Client::with_token(&state.api, &token.secret).observe_host(&state.node_name) {
        Err(failure) if failure.reason.code == ACCESS_DENIED => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// Both would find the new token by themselves, but only after their back-off.
fn restart_what_was_refused(ledger: &mut Ledger) -> Result<()> {
    let layouts = Ledger::open(BUNDLE_LEDGER_PATH)?.record().kubelets.clone();
    if layouts.iter().any(|layout| !KubeletSetup::managed(layout).has_valid_certificate()) {
        ledger.make_due(Trigger::Restart(KUBELET_UNIT.into()))?;
    }
    ledger.make_due(Trigger::Restart(AGENT_UNIT.into()))
}

fn once_permitted<T>(mut request: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + ACCESS_WAIT;
    let mut backoff = ACCESS_RETRY;
    loop {
        match request() {
            Err(failure) if failure.reason.code == ACCESS_DENIED && Instant::now() < deadline => {
                sleep(backoff.next_wait())
            }
            outcome => return outcome,
        }
    }
}
