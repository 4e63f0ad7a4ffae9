//! What is different on a node that drover did not join: its kubelet and runtime are someone else's until taken over.

use std::path::{Path, PathBuf};

use drover_api::bundle::{
    Action, BALANCER_CONFIGURATION_PATH, BALANCER_UNIT, CONTAINERD_CONFIGURATION_PATH, CONTAINERD_UNIT,
    DEFAULT_CRI_SOCKET, KUBELET_DROP_IN_PATH, KUBELET_MINOR, KUBELET_PROGRAM_PATH, KUBELET_UNIT,
    MASTER_KUBECONFIG_PATH, RUNTIME_MANAGER, runtime_manager,
};

use super::access::balancer_address;
use super::{Footing, Run};
use crate::client;
use crate::failure::{Failure, Result};
use crate::ledger::{self, WantedFile};
use crate::state::State;
use crate::system::kubelet_unit::{self, NOT_TAKEN_OVER, OwnCommand};
use crate::system::{files, kubelet, packages};

pub const BALANCER_FLAG: &str = " --kubeconfig=/etc/drover/kubelet.conf";

impl Run<'_> {
    pub(super) fn is_adopted(&self) -> bool {
        self.stored.identity.keeps_kubelet
    }

    /// As it is, and as it is to be. An adopted node's owner may have changed it, so the host is asked, not the ledger.
    pub(super) fn footings(&self) -> Result<(Footing, Footing)> {
        let record = self.ledger.record();
        if !self.is_adopted() {
            return Ok((record.footing.clone(), self.bundle.footing.clone()));
        }
        let is_ours = |path: &str| record.files.contains_key(Path::new(path));
        let (mut old, mut new) = (record.footing.clone(), self.bundle.adopted_footing());
        old.insert(RUNTIME_MANAGER.into(), runtime_manager(is_ours(CONTAINERD_CONFIGURATION_PATH)).into());
        let drop_in = files::read(Path::new(KUBELET_DROP_IN_PATH))?.unwrap_or_default();
        let runs_ours = String::from_utf8_lossy(&drop_in).contains(KUBELET_PROGRAM_PATH);
        let own_minor = || kubelet_unit::minor_version(&OwnCommand::find()?.program);
        match (runs_ours, new.contains_key(KUBELET_MINOR)) {
            (false, true) => drop(old.insert(KUBELET_MINOR.into(), own_minor()?)),
            (true, false) => drop(new.insert(KUBELET_MINOR.into(), own_minor()?)),
            _ => {}
        }
        Ok((old, new))
    }

    /// Refuses, before anything is changed, what would leave the node's kubelet unable to work.
    pub(super) fn check_take_over(&self) -> Result<()> {
        let was_balanced = self.ledger.record().files.contains_key(Path::new(MASTER_KUBECONFIG_PATH));
        if self.is_adopted() && was_balanced && !self.has_balancer() {
            let cure = "the balancer is given back only when the server in the kubelet's own kubeconfig answers";
            try_own_endpoint(&self.state).map_err(|failure| failure.during(cure))?;
        }
        for action in self.actions().filter(|_| self.is_adopted()) {
            match action {
                Action::Containerd { .. } => self.check_runtime_fits()?,
                Action::KubeletCommand { program, settings, is_balanced } => {
                    self.kubelet_command(program.as_deref(), settings.as_deref(), *is_balanced)?;
                    self.refuse_older_kubelet()?;
                    let theirs = kubelet::setting("config-dir", "")?;
                    if let Some(theirs) = theirs.filter(|it| settings.as_ref().is_some_and(|ours| ours != it)) {
                        let cure = "put the settings of spec.kubelet and maxPods there with a script";
                        let message = format!("the kubelet reads {theirs}, and can read no second folder; {cure}");
                        return Err(Failure::new(NOT_TAKEN_OVER, message));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The group's version may date from before the node's owner upgraded it.
    fn refuse_older_kubelet(&self) -> Result<()> {
        let Some(wanted) = self.bundle.adopted_footing().remove(KUBELET_MINOR) else { return Ok(()) };
        let own = kubelet_unit::minor_version(&OwnCommand::find()?.program)?;
        if (wanted.len(), &wanted) >= (own.len(), &own) {
            return Ok(());
        }
        let message =
            format!("the node came with a kubelet of {own}, and its group has {wanted}; raise spec.kubernetesVersion");
        Err(Failure::new(NOT_TAKEN_OVER, message))
    }

    fn check_runtime_fits(&self) -> Result<()> {
        // /var/run is a link, and after a boot the socket's folder does not exist until containerd has started.
        let folder = self.state.kept_kubelet.as_ref().and_then(|kept| files::resolve(kept.cri_socket.parent()?));
        let is_containerd = folder.as_deref() == Path::new(DEFAULT_CRI_SOCKET).parent();
        if is_containerd && kubelet::setting("cgroup-driver", "cgroupDriver")?.as_deref() == Some("systemd") {
            return Ok(());
        }
        let message = format!(
            "the kubelet must use containerd at {DEFAULT_CRI_SOCKET}, with cgroupDriver systemd; \
             change that, or switch takeOver.runtime off for its group"
        );
        Err(Failure::new(NOT_TAKEN_OVER, message))
    }

    /// Of a flag that is given twice, the kubelet takes the last.
    pub(super) fn kubelet_command(
        &self,
        program: Option<&str>,
        settings: Option<&str>,
        is_balanced: bool,
    ) -> Result<Vec<WantedFile>> {
        let own = OwnCommand::find()?;
        let mut command = format!("{} {}", program.unwrap_or(&own.program), own.arguments);
        command.extend(settings.map(|folder| format!(" --config-dir={folder}")));
        let mut wanted = Vec::new();
        if is_balanced {
            let unreadable = || {
                let message = "the kubelet's kubeconfig cannot be read; switch takeOver.apiBalancer off for its group";
                Failure::new(NOT_TAKEN_OVER, message)
            };
            let mut document =
                self.state.kept_kubelet.as_ref().and_then(|it| it.kubeconfig()).ok_or_else(unreadable)?;
            let cluster = &mut document["clusters"][0]["cluster"];
            let (server, name) = balancer_address(&self.state)?;
            (cluster["server"], cluster["tls-server-name"]) = (server.into(), name.into());
            wanted.push(WantedFile::new(MASTER_KUBECONFIG_PATH, files::PRIVATE, format!("{document:#}\n")));
            command += BALANCER_FLAG;
        }
        let wants = if is_balanced { format!("[Unit]\nWants={BALANCER_UNIT}\n\n") } else { String::new() };
        let drop_in = format!("{wants}[Service]\nExecStart=\nExecStart={command}\n");
        wanted.push(WantedFile::new(KUBELET_DROP_IN_PATH, files::PUBLIC, drop_in));
        Ok(wanted)
    }

    pub(super) fn has_balancer(&self) -> bool {
        self.actions().any(|action| matches!(action, Action::Service { unit } if unit == BALANCER_UNIT))
    }

    /// What the kubelet's present command may name. A run that fails halfway must leave that command able to start.
    pub(super) fn kubelet_supports(&self) -> Vec<PathBuf> {
        let named = [KUBELET_DROP_IN_PATH, KUBELET_PROGRAM_PATH, MASTER_KUBECONFIG_PATH, BALANCER_CONFIGURATION_PATH];
        let all = named.map(PathBuf::from).into_iter().chain([ledger::unit_path(BALANCER_UNIT)]);
        all.filter(|_| self.is_adopted()).collect()
    }

    pub(super) fn give_back_kubelet_command(&mut self) -> Result<()> {
        let is_unwanted = self.is_adopted() && !self.owned().contains(Path::new(KUBELET_DROP_IN_PATH));
        self.release(|path| is_unwanted && path == Path::new(KUBELET_DROP_IN_PATH))
    }

    /// Last of all, when the kubelet runs without it and no rollback can follow.
    pub(super) fn give_back_the_rest(&mut self) -> Result<()> {
        if !self.is_adopted() || !self.may_restart() {
            return Ok(());
        }
        let (owned, supports) = (self.owned(), self.kubelet_supports());
        self.release(|path| !owned.contains(path) && supports.iter().any(|support| support == path))?;
        self.ledger.forget_restart(KUBELET_UNIT)?;
        if !self.has_balancer() && self.ledger.record().services.contains_key(BALANCER_UNIT) {
            self.log.change(format!("stop {BALANCER_UNIT}"));
            self.ledger.drop_service(BALANCER_UNIT)?;
        }
        if !owned.contains(Path::new(CONTAINERD_CONFIGURATION_PATH)) {
            packages::set_held(&self.ledger.record().held, false)?;
            self.ledger.update(|record| {
                record.held.clear();
                record.services.remove(CONTAINERD_UNIT);
            })?;
        }
        self.ledger.reload_if_due()
    }
}

/// The server in the kubelet's own kubeconfig may have been replaced while the kubelet went by the balancer.
pub fn try_own_endpoint(state: &State) -> Result<()> {
    let kubeconfig = state.kept_kubelet.as_ref().and_then(|kept| kept.kubeconfig()).unwrap_or_default();
    let cluster = &kubeconfig["clusters"][0]["cluster"];
    // One that goes by another name cannot be tried with this client.
    match cluster["server"].as_str().filter(|_| cluster["tls-server-name"].is_null()) {
        Some(url) => client::try_endpoint(&state.api, url),
        None => Ok(()),
    }
}
