//! Undoes a join, from whatever state it reached. Every part can be repeated, and the state goes last.

mod mounts;
mod node;

use std::collections::BTreeSet;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_api::bundle::KUBELET_UNIT;
use drover_api::host::HostStatus;
use tracing::{info, warn};

use crate::apply::{rollback, workspace};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::join::{self, AGENT_UNIT};
use crate::ledger::Ledger;
use crate::state::{self, BUNDLE_LEDGER_PATH, STATE_DIR, STATE_PATH, State};
use crate::system::kubelet::{self, KubeletSetup};
use crate::system::{files, packages, swap, systemd};
use crate::token::Token;
use crate::users;

/// Enough to unpack containerd. An install that takes longer is waiting for a lock or a mirror, and is safe to cut.
const INSTALL_WAIT: Duration = Duration::from_secs(30);
const INSTALL_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    /// The agent's service, which cannot stop itself and ends afterwards.
    Service,
    Outside,
}

/// A host without state is clean, whatever else is on it.
pub fn clean(join_id: &str, caller: Caller) -> Result<()> {
    let _lock = state::lock()?;
    let Some(mut state) = State::load_for(join_id)? else { return remove_unfinished_state() };
    if let Some(kept) = &mut state.kept_kubelet
        && let Some(found) = kubelet::find()?.filter(|found| found.is_running)
    {
        // Behind the balancer it runs with a copy of its kubeconfig.
        let kubeconfigs = BTreeSet::from_iter(kept.kubeconfigs.drain(..).chain(found.setup.kubeconfigs));
        *kept = KubeletSetup { kubeconfigs: kubeconfigs.into_iter().collect(), ..found.setup };
    }
    kubelets(&state, &Ledger::open(BUNDLE_LEDGER_PATH)?).iter().try_for_each(node::refuse_control_plane)?;

    state.cleaning = true;
    state.save()?;
    if caller == Caller::Outside {
        stop_agent()?;
    }
    // Opened again, since the agent may have been applying a bundle until now.
    undo_bundles(&state, Ledger::open(BUNDLE_LEDGER_PATH)?)?;
    join::remove_agent()?;

    let others = files::list(Path::new(STATE_DIR))?.into_iter().filter(|path| path != Path::new(STATE_PATH));
    others.filter(|path| !path.is_dir()).try_for_each(|path| files::remove(&path))?;
    files::remove(Path::new(STATE_PATH))?;
    remove_unfinished_state()
}

/// What `cleanup_static_node.sh` runs.
pub fn by_hand() -> Result<()> {
    let Some(state) = State::load()? else {
        info!("drover has nothing on this host");
        return Ok(());
    };
    let mut client = Client::new(&state.api);
    client.follow_balancer();
    let token = Token::load().map(|token| client.set_token(&token.secret));
    clean(&state.join_id, Caller::Outside)?;
    info!("this host is clean; packages that drover installed stay");
    if let Err(failure) = token.and_then(|()| report(&client, &state)) {
        warn!("the cluster was not told ({}); run 'drover forget {}'", failure.reason, state.node_name);
    }
    Ok(())
}

/// Says on the Host, if there still is one, that its machine is clean.
pub fn report(client: &Client, state: &State) -> Result<()> {
    let host = client.observe_host(&state.node_name)?.host.filter(|host| host.spec.identity.join_id == state.join_id);
    host.map_or(Ok(()), |mut host| {
        let credentials = host.status.as_ref().and_then(|status| status.credentials.clone());
        client.replace_status(&mut host, HostStatus { cleaned: true, credentials, ..HostStatus::default() })
    })
}

/// Stopping it kills its package manager too, which would leave a package half unpacked.
pub fn stop_agent() -> Result<()> {
    let deadline = Instant::now() + INSTALL_WAIT;
    while !Ledger::open(BUNDLE_LEDGER_PATH)?.record().installing.is_empty()
        && systemd::show(AGENT_UNIT)?.active
        && Instant::now() < deadline
    {
        sleep(INSTALL_POLL);
    }
    systemd::stop(AGENT_UNIT)
}

fn kubelets(state: &State, ledger: &Ledger) -> Vec<KubeletSetup> {
    ledger.record().kubelets.iter().map(KubeletSetup::managed).chain(state.kept_kubelet.clone()).collect()
}

fn undo_bundles(state: &State, mut ledger: Ledger) -> Result<()> {
    ledger.update(|record| {
        record.partial_revision = record.partial_revision.take().or(record.applied_revision.clone())
    })?;
    // Stopping the agent may still have cut an install short. Packages stay anyway, so a failure here holds nothing up.
    if !ledger.record().installing.is_empty()
        && let Err(failure) = packages::finish_interrupted()
    {
        warn!("{}", failure.reason);
    }
    let services = ledger.record().services.clone();
    let kubelets = kubelets(state, &ledger);
    if !kubelets.is_empty() {
        if state.kept_kubelet.is_some() || services.get(KUBELET_UNIT).is_some_and(|before| !before.enabled) {
            systemd::disable(KUBELET_UNIT)?;
        }
        systemd::stop(KUBELET_UNIT)?;
        if kubelet::running()?.is_some() {
            let message = format!("a kubelet is running that is not {KUBELET_UNIT}; stop it and clean again");
            return Err(Failure::new("CleanupIncomplete", message));
        }
    }
    for setup in &kubelets {
        node::remove(setup)?;
        if let Some(left) = setup.credentials()?.first() {
            let message = format!("{} is back; stop what is writing it and clean again", left.display());
            return Err(Failure::new("CleanupIncomplete", message));
        }
    }
    for (unit, before) in &services {
        if !before.enabled {
            systemd::disable(unit)?;
        }
        if !before.active {
            systemd::stop(unit)?;
        }
    }
    users::declare(&[], None, false, &mut |change| info!("{change}"))?;
    swap::remove_own()?;
    rollback::forget()?;
    // Like the packages, a hold that cannot be lifted may stay.
    if let Err(failure) = packages::set_held(&ledger.record().held, false) {
        warn!("{}", failure.reason);
    }
    mounts::remove_tree(Path::new(workspace::PRIVATE_FOLDER))?;
    ledger.undo()
}

/// What is left by a join that was killed while it stored its state, or by a clean-up just after it removed it.
fn remove_unfinished_state() -> Result<()> {
    files::remove(&files::staged(Path::new(STATE_PATH)))?;
    files::remove_if_empty(Path::new(STATE_DIR))
}
