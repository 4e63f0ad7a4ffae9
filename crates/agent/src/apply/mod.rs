//! Makes the host match a bundle.

mod certificate;
mod download;
mod facts;
pub mod process;
mod proxy;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_api::bundle::{Action, BOOTSTRAP_KUBECONFIG_PATH, Bundle, CLUSTER_CA_PATH, KUBECONFIG_PATH, OsFamily, Step};
use drover_api::hash::sha256_hex;
use serde_json::{Value, json};
use tracing::info;

use self::download::{Download, Fetched};
use self::facts::HostFacts;
use self::process::Job;
use self::proxy::Proxy;
use crate::failure::{Failure, Result};
use crate::ledger::{Ledger, WantedFile};
use crate::state::{BUNDLE_LEDGER_PATH, State, TOKEN_PATH};
use crate::system::kubelet::KubeletSetup;
use crate::system::{command, files, kernel, occupancy, packages, platform};

/// A download that ends within this is not worth a status write.
const QUIET_WAIT: Duration = Duration::from_secs(1);

struct Run<'a> {
    bundle: &'a Bundle,
    /// Those for this host's family.
    steps: Vec<&'a Step>,
    state: State,
    endpoint: &'a str,
    family: OsFamily,
    facts: HostFacts,
    proxy: Proxy,
    ledger: Ledger,
    downloads: BTreeMap<&'a str, Receiver<Result<Fetched>>>,
    announce: &'a dyn Fn(String),
}

fn apply(job: &Job, announce: &dyn Fn(String)) -> Result<()> {
    // What is not base64 is no bundle either, and is refused as such.
    let bundle = Bundle::from_json(&STANDARD.decode(job.bundle.expose()).unwrap_or_default(), &job.revision)?;
    let state = State::load_for(&job.identity.join_id)?.ok_or_else(crate::not_joined)?;
    let family = platform::operating_system()?.family;
    let facts = HostFacts::gather(&state, &job.identity)?;
    let mut run = Run {
        bundle: &bundle,
        steps: bundle.steps.iter().filter(|step| step.family.is_none_or(|only| only == family)).collect(),
        state,
        endpoint: &job.endpoint,
        family,
        proxy: bundle.proxy.as_ref().map(|proxy| Proxy::new(proxy, &facts)).unwrap_or_default(),
        facts,
        ledger: Ledger::open(BUNDLE_LEDGER_PATH)?,
        downloads: BTreeMap::new(),
        announce,
    };

    run.ledger.update(|record| record.unfinished = true)?;
    run.ledger.release_all_but(&paths(&run.steps))?;
    for step in run.steps.clone() {
        info!("step {}", step.label());
        run.step(step).map_err(|failure| Failure { step: Some(step.label()), ..failure })?;
    }
    // Programs that no step needed, such as the slow refresh of the trust store, run once the node is in service.
    run.ledger.settle_services()?;
    run.ledger.update(|record| {
        record.applied_revision = Some(job.revision.clone());
        record.unfinished = false;
    })
}

/// The files that `steps` own.
fn paths<'a>(steps: &[&'a Step]) -> BTreeSet<&'a Path> {
    let owned = steps.iter().flat_map(|step| &step.actions).flat_map(|action| match action {
        Action::File { path, .. } | Action::Byproduct { path } | Action::Download { path, .. } => vec![path.as_str()],
        Action::KubeletAccess(_) => vec![CLUSTER_CA_PATH, BOOTSTRAP_KUBECONFIG_PATH],
        _ => Vec::new(),
    });
    owned.map(Path::new).collect()
}

impl<'a> Run<'a> {
    fn step(&mut self, step: &'a Step) -> Result<()> {
        // Neighbouring files share one write of the ledger.
        let mut files = Vec::new();
        for action in &step.actions {
            if !matches!(action, Action::File { .. } | Action::KubeletAccess(_)) {
                self.ledger.write_files(&std::mem::take(&mut files), &step.triggers)?;
            }
            match action {
                Action::File { path, mode, content } => {
                    files.push(WantedFile::new(path, *mode, self.facts.fill(content)))
                }
                Action::KubeletAccess(layout) => {
                    if self.ledger.record().kubelets.iter().all(|known| known.root_dir != layout.root_dir) {
                        occupancy::refuse_used_root(Path::new(&layout.root_dir))?;
                    }
                    self.ledger.update(|record| record.kubelets.extend([layout.clone()]))?;
                    files.extend(self.kubelet_access()?);
                    if let Err(failure) = certificate::obtain_first(&self.state, &KubeletSetup::managed(layout)) {
                        info!("the kubelet will ask for its certificate itself: {}", failure.reason.message);
                    }
                }
                Action::Replaceable { path, .. } if self.ledger.record().files.contains_key(Path::new(path)) => {}
                Action::Replaceable { path, expected } => occupancy::refuse_other_settings(Path::new(path), expected)?,
                Action::Directory { path } => self.ledger.create_directory(Path::new(path))?,
                Action::Byproduct { path } => self.ledger.claim(&[Path::new(path)], &[])?,
                Action::Package { name, program } => self.install_package(step, name, program)?,
                Action::Download { path, url, .. } => self.install_download(step, path, &self.facts.fill(url))?,
                Action::Module { name } => kernel::load_module(name)?,
                Action::Sysctl { key, value } => kernel::set_sysctl(key, value)?,
                Action::Service { unit } => self.ledger.ensure_service(unit)?,
            }
        }
        self.ledger.write_files(&files, &step.triggers)
    }

    fn install_package(&mut self, step: &Step, name: &str, program: &str) -> Result<()> {
        self.start_downloads()?;
        if command::is_installed(program) && self.ledger.record().installing.as_deref() != Some(name) {
            return Ok(());
        }
        (self.announce)(step.label());
        self.ledger.run_due_programs()?;
        self.ledger.update(|record| record.installing = Some(name.into()))?;
        let installed = packages::install(self.family, name, &self.proxy.environment());
        // After a failure that left nothing behind, a copy that someone installs by hand is theirs to keep.
        if installed.is_ok() || !command::is_installed(program) {
            self.ledger.update(|record| record.installing = None)?;
        }
        installed
    }

    /// Downloads begin with the first action that may use the network, and run beside the steps that follow it.
    fn start_downloads(&mut self) -> Result<()> {
        for action in self.steps.iter().flat_map(|step| &step.actions) {
            let Action::Download { path, url, sha256 } = action else { continue };
            if self.downloads.contains_key(path.as_str()) {
                continue;
            }
            self.ledger.claim(&[Path::new(path)], &[])?;
            let url = self.facts.fill(url);
            let download = Download {
                path: path.into(),
                pinned_digest: sha256.get(self.facts.architecture).cloned(),
                known_digest: self.ledger.record().published_digests.get(&sha256_hex(url.as_bytes())).cloned(),
                url,
                proxy: self.proxy.clone(),
                authorities: self.bundle.certificate_authorities.clone(),
            };
            let (sender, receiver) = mpsc::channel();
            // Never joined: if a step fails first, the process ends and takes the thread with it.
            thread::spawn(move || sender.send(download.fetch()));
            self.downloads.insert(path, receiver);
        }
        Ok(())
    }

    fn install_download(&mut self, step: &Step, path: &str, url: &str) -> Result<()> {
        self.start_downloads()?;
        let outcome = self.downloads.get(path).and_then(|receiver| {
            receiver.recv_timeout(QUIET_WAIT).ok().or_else(|| {
                (self.announce)(step.label());
                receiver.recv().ok()
            })
        });
        let fetched =
            outcome.ok_or_else(|| Failure::new("DownloadFailed", format!("the download of {path} broke off")))??;
        if fetched.is_staged {
            self.ledger.claim(&[Path::new(path)], &step.triggers)?;
            files::commit(Path::new(path))?;
        }
        self.ledger.update(|record| record.published_digests.extend([(sha256_hex(url.as_bytes()), fetched.digest)]))
    }

    /// The kubelet asks for its certificate with the agent's token, and so can again after that has expired.
    fn kubelet_access(&self) -> Result<[WantedFile; 2]> {
        // Keeping the endpoint that the kubelet has, while it is still listed, spares it a restart.
        let current = files::read(Path::new(BOOTSTRAP_KUBECONFIG_PATH))?.unwrap_or_default();
        let current: Value = serde_json::from_slice(&current).unwrap_or_default();
        let kept = self.state.api.endpoints.iter().find(|it| current["clusters"][0]["cluster"]["server"] == **it);
        if kept.is_none() && self.ledger.record().files.contains_key(Path::new(BOOTSTRAP_KUBECONFIG_PATH)) {
            // The kubelet copied the old endpoint into this file. It writes it again, and keeps its certificate.
            files::remove(Path::new(KUBECONFIG_PATH))?;
        }
        let cluster =
            json!({"certificate-authority": CLUSTER_CA_PATH, "server": kept.map_or(self.endpoint, String::as_str)});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "cluster", "cluster": cluster}],
            "users": [{"name": "agent", "user": {"tokenFile": TOKEN_PATH}}],
            "contexts": [{"name": "bootstrap", "context": {"cluster": "cluster", "user": "agent"}}],
            "current-context": "bootstrap",
        });
        Ok([
            WantedFile::new(CLUSTER_CA_PATH, files::PUBLIC, self.state.api.certificate_authority.as_str()),
            WantedFile::new(BOOTSTRAP_KUBECONFIG_PATH, files::PRIVATE, format!("{kubeconfig:#}\n")),
        ])
    }
}
