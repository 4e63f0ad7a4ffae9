//! Leaves the node able to run without drover, and removes the agent. No pod is disturbed.
//!
//! The state and the ledgers stay, and nothing depends on them: with them a later install picks the host up again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_api::agent_life::{HandBackAnswer, HandBackOrder};
use drover_api::bundle::{
    AUTOMATIC_UPDATES_STEP, Action, BALANCER_CONFIGURATION_PATH, BALANCER_UNIT, BOOTSTRAP_KUBECONFIG_PATH,
    KUBELET_CONFIGURATION_PATH, KUBELET_DROP_IN_PATH, KUBELET_PROGRAM_PATH, KUBELET_UNIT, MASTER_KUBECONFIG_PATH,
    Trigger, UPSTREAMS_PATH,
};
use drover_api::host::{ApiServers, HostStatus};
use serde_json::Value;
use tracing::info;

use crate::apply::adopted::{self, BALANCER_FLAG};
use crate::apply::stored::{self, Stored};
use crate::balancer::Known;
use crate::client::{self, Client};
use crate::failure::{Failure, Result};
use crate::ledger::{self, Ledger, WantedFile};
use crate::state::{self, BUNDLE_LEDGER_PATH, State, TOKEN_PATH};
use crate::system::{files, packages, systemd};
use crate::token::Token;
use crate::{clean, join, users};

const FIXED_UPSTREAMS_PATH: &str = "/etc/drover/api-servers.conf";
const KUBELET_WATCH: Duration = Duration::from_secs(3);

/// It can be repeated. After a failure the agent is still there, and the kubelet runs as it did.
pub fn hand_back(state: &State, order: &HandBackOrder) -> Result<HandBackAnswer> {
    let _lock = state::lock()?;
    let mut node = Node { state, ledger: Ledger::open(BUNDLE_LEDGER_PATH)?, edits: Vec::new(), notes: Vec::new() };
    let keeps_balancer = node.find_own_way(order)?;
    node.loosen_configuration(order.self_signed)?;
    node.restart_kubelet()?;
    if keeps_balancer {
        node.freeze_balancer()?
    } else {
        node.remove_balancer()?
    }
    node.resume_os_updates()?;
    if node.owns(KUBELET_PROGRAM_PATH) {
        node.notes.push(format!("no package upgrades the kubelet, which is {KUBELET_PROGRAM_PATH}"));
    }
    let answer = HandBackAnswer { id: order.id.clone(), failure: None, users: users::names()?, notes: node.notes };
    join::remove_agent()?;
    files::remove(Path::new(TOKEN_PATH))?;
    Ok(answer)
}

/// For a host that `drover uninstall` did not reach, or that leaves alone.
pub fn by_hand(order: &HandBackOrder) -> Result<()> {
    let state = State::load()?.ok_or_else(crate::not_joined)?;
    let mut client = Client::new(&state.api);
    client.follow_balancer();
    let token = Token::load().map(|token| client.set_token(&token.secret));
    clean::stop_agent()?;
    let answer = hand_back(&state, order).inspect_err(|_| drop(systemd::restart(join::AGENT_UNIT)))?;
    answer.notes.iter().for_each(|note| info!("{note}"));
    answer.users.iter().for_each(|user| info!("the account {user} stays"));
    info!("the agent is removed, and this node runs by itself");
    if let Err(failure) = token.and_then(|()| report(&client, &state, &answer)) {
        info!("the cluster was not told, which is right if drover is uninstalled: {}", failure.reason.message);
    }
    Ok(())
}

/// Says on the Host, if there still is one, that its agent is gone.
pub fn report(client: &Client, state: &State, answer: &HandBackAnswer) -> Result<()> {
    let host = client.observe_host(&state.node_name)?.host.filter(|host| host.spec.identity.join_id == state.join_id);
    host.map_or(Ok(()), |mut host| {
        let status = HostStatus { hand_back: Some(answer.clone().into()), ..host.status.clone().unwrap_or_default() };
        client.replace_status(&mut host, status)
    })
}

struct Node<'a> {
    state: &'a State,
    ledger: Ledger,
    /// The kubelet's files as they are, and as they are to be.
    edits: Vec<(WantedFile, WantedFile)>,
    notes: Vec<String>,
}

impl Node<'_> {
    fn owns(&self, path: &str) -> bool {
        self.ledger.record().files.contains_key(Path::new(path))
    }

    fn text(&self, path: &str) -> Result<Option<String>> {
        let bytes = files::read(Path::new(path))?.filter(|_| self.owns(path));
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn edit(&mut self, path: &str, mode: u32, change: impl FnOnce(&str) -> String) -> Result<()> {
        if let Some((new, old)) = self.text(path)?.map(|old| (change(&old), old)).filter(|(new, old)| new != old) {
            self.edits.push((WantedFile::new(path, mode, old), WantedFile::new(path, mode, new)));
        }
        Ok(())
    }

    /// Leads the kubelet past the balancer, whose list nobody will keep. Returns whether it needs it all the same.
    fn find_own_way(&mut self, order: &HandBackOrder) -> Result<bool> {
        if !self.owns(MASTER_KUBECONFIG_PATH) {
            return Ok(false);
        }
        let is_adopted = self.state.kept_kubelet.is_some();
        if is_adopted && order.api_endpoint.is_none() && adopted::try_own_endpoint(self.state).is_ok() {
            self.edit(KUBELET_DROP_IN_PATH, files::PUBLIC, |text| text.replace(BALANCER_FLAG, ""))?;
            return Ok(false);
        }
        let probe = |url: &String| client::try_endpoint(&self.state.api, url);
        let servers = Known::load()?.map_or_else(|| ApiServers::at(&self.state.api), |known| known.servers);
        let endpoint = match &order.api_endpoint {
            Some(url) => probe(url).map(|()| Some(url)).map_err(|it| it.during("--api-endpoint is of no use"))?,
            None => lasting_endpoint(&servers).filter(|url| probe(url).is_ok()),
        };
        let Some(url) = endpoint else {
            self.notes.push(format!(
                "the cluster has no one address that this host reaches, so nginx stays; keep {FIXED_UPSTREAMS_PATH} up to date"
            ));
            return Ok(true);
        };
        self.edit(MASTER_KUBECONFIG_PATH, files::PRIVATE, |text| with_server(text, url))?;
        self.notes.push(format!("the kubelet reaches the API server at {url}"));
        Ok(false)
    }

    /// Nobody will lift the taint of a Node that registers again.
    fn loosen_configuration(&mut self, is_self_signed: bool) -> Result<()> {
        let is_dropped = |line: &str| {
            line.starts_with("registerWithTaints:") || (is_self_signed && line.starts_with("serverTLSBootstrap:"))
        };
        let kept = |text: &str| text.split_inclusive('\n').filter(|line| !is_dropped(line)).collect();
        self.edit(KUBELET_CONFIGURATION_PATH, files::PUBLIC, kept)
    }

    fn restart_kubelet(&mut self) -> Result<()> {
        let (old, new): (Vec<_>, Vec<_>) = std::mem::take(&mut self.edits).into_iter().unzip();
        let was_running = !systemd::show(KUBELET_UNIT)?.stopped;
        let restart = |ledger: &mut Ledger, files: &[WantedFile]| {
            ledger.write_files(files, &[Trigger::Restart(KUBELET_UNIT.into())])?;
            ledger.reload_if_due()?;
            // A run that was cut here has left the restart due.
            if was_running && ledger.is_due(KUBELET_UNIT) {
                ledger.ensure_service(KUBELET_UNIT)?;
                systemd::stays_up(KUBELET_UNIT, KUBELET_WATCH)?;
            }
            Ok(())
        };
        if self.ledger.record().partial_revision.is_some() {
            self.notes.push("its last update had not finished".into());
        }
        restart(&mut self.ledger, &new).or_else(|failure: Failure| {
            restart(&mut self.ledger, &old).and(Err(failure.during("its files were put back")))
        })?;
        // It names the agent's token.
        self.ledger.release(|path| path == Path::new(BOOTSTRAP_KUBECONFIG_PATH))
    }

    fn freeze_balancer(&mut self) -> Result<()> {
        let Some(configuration) = self.text(BALANCER_CONFIGURATION_PATH)? else { return Ok(()) };
        let list = files::read(Path::new(UPSTREAMS_PATH))?.unwrap_or_default();
        let configuration = configuration.replace(UPSTREAMS_PATH, FIXED_UPSTREAMS_PATH);
        let wanted = [(FIXED_UPSTREAMS_PATH, list), (BALANCER_CONFIGURATION_PATH, configuration.into_bytes())];
        self.ledger.write_files(&wanted.map(|(path, content)| WantedFile::new(path, files::PUBLIC, content)), &[])?;
        systemd::reload_unless_stopped(BALANCER_UNIT)
    }

    fn remove_balancer(&mut self) -> Result<()> {
        let paths = [PathBuf::from(BALANCER_CONFIGURATION_PATH), ledger::unit_path(BALANCER_UNIT)];
        if self.ledger.record().services.contains_key(BALANCER_UNIT) {
            self.ledger.release(|path| paths.iter().any(|own| own == path))?;
            self.ledger.drop_service(BALANCER_UNIT)?;
        }
        self.ledger.reload_if_due()
    }

    fn resume_os_updates(&mut self) -> Result<()> {
        if !Path::new(stored::PATH).exists() {
            return Ok(());
        }
        let bundle = Stored::load()?.bundle.decode()?;
        let steps = bundle.steps.iter().filter(|step| step.name == AUTOMATIC_UPDATES_STEP && step.family.is_some());
        let (mut paths, mut timers) = (Vec::new(), Vec::new());
        for action in steps.flat_map(|step| &step.actions) {
            match action {
                Action::File { path, .. } => paths.push(PathBuf::from(path)),
                Action::Masked { unit } if self.ledger.record().files.contains_key(&ledger::unit_path(unit)) => {
                    paths.push(ledger::unit_path(unit));
                    timers.push(unit);
                }
                _ => {}
            }
        }
        self.ledger.release(|path| paths.iter().any(|own| own == path))?;
        self.ledger.reload_if_due()?;
        for timer in timers {
            if systemd::show(timer).map(|found| found.exists && found.enabled)? {
                systemd::restart(timer)?;
            }
        }
        packages::set_held(&self.ledger.record().held, false)?;
        self.ledger.update(|record| record.held.clear())
    }
}

/// The address that the cluster publishes in front of its API servers, or else that of its only one.
fn lasting_endpoint(servers: &ApiServers) -> Option<&String> {
    match (&servers.fallbacks[..], &servers.endpoints[..]) {
        ([published], _) | ([], [published]) => Some(published),
        _ => None,
    }
}

fn with_server(kubeconfig: &str, url: &str) -> String {
    let mut document: Value = serde_json::from_str(kubeconfig).unwrap_or_default();
    let Some(cluster) = document.pointer_mut("/clusters/0/cluster").and_then(Value::as_object_mut) else {
        return kubeconfig.into();
    };
    cluster.remove("tls-server-name");
    cluster.insert("server".into(), url.into());
    format!("{document:#}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_of_several_api_servers_is_no_lasting_endpoint() {
        let lasting = |endpoints: &[&str], fallbacks: &[&str]| {
            let [endpoints, fallbacks] =
                [endpoints, fallbacks].map(|urls| urls.iter().map(|it| it.to_string()).collect());
            lasting_endpoint(&ApiServers { endpoints, fallbacks, ..ApiServers::default() }).cloned()
        };
        assert_eq!(lasting(&["a", "b"], &["front"]).as_deref(), Some("front"));
        assert_eq!(lasting(&["a"], &[]).as_deref(), Some("a"));
        assert_eq!(lasting(&["a", "b"], &[]), None);
    }
}
