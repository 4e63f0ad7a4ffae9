//! The kubelet's way to the API server: its kubeconfigs, and its first client certificate.
//!
//! A kubelet without a certificate asks for it in the background, and meanwhile calls the API server anonymously. It is refused,
//! loses its first Events, and backs off for a second or more. If this fails, that is all that happens.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_api::bundle::{
    Action, BALANCER_PORT, BOOTSTRAP_KUBECONFIG_PATH, CLUSTER_CA_PATH, KUBELET_UNIT, KubeletLayout,
    MASTER_KUBECONFIG_PATH,
};
use drover_api::host::ApiServers;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::json;
use tracing::info;

use super::{Mode, Run};
use crate::backoff::Backoff;
use crate::balancer::Known;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::ledger::WantedFile;
use crate::state::{State, TOKEN_PATH};
use crate::system::kubelet::KubeletSetup;
use crate::system::{cri, files, occupancy, systemd};
use crate::token::Token;

/// A running controller needs a tenth of a second.
const WAIT: Duration = Duration::from_secs(2);
/// Long enough for one API server to restart.
const BALANCER_WAIT: Duration = Duration::from_secs(60);
const POLL: Backoff = Backoff::new(Duration::from_millis(15), Duration::from_millis(500));

pub const PATHS: [&str; 3] = [CLUSTER_CA_PATH, BOOTSTRAP_KUBECONFIG_PATH, MASTER_KUBECONFIG_PATH];

impl Run<'_> {
    /// A script can break a node and exit with 0, and the Node would say Ready until long after the next is updated.
    pub(super) fn check_node(&self) -> Result<()> {
        let broken =
            |what: String| Failure::new("NodeBroken", format!("after the last step, {what}; look at the scripts"));
        if self.is_adopted() && systemd::show(KUBELET_UNIT).map(|unit| unit.exists && unit.stopped)? {
            return Err(broken(format!("{KUBELET_UNIT} is stopped")));
        }
        for action in self.actions() {
            match action {
                Action::Service { unit } if systemd::show(unit)?.stopped => {
                    return Err(broken(format!("{unit} is stopped")));
                }
                Action::KubeletAccess(layout) if !cri::comes_up(Path::new(&layout.cri_socket)) => {
                    return Err(broken(format!("no runtime answers at {}", layout.cri_socket)));
                }
                _ => {}
            }
        }
        let mut client = Client::new(&self.state.api);
        client.follow_balancer();
        let (deadline, mut poll) = (Instant::now() + BALANCER_WAIT, POLL);
        while self.has_balancer() && !client.balancer_answers() {
            if Instant::now() > deadline {
                return Err(broken("no API server answers through the balancer".into()));
            }
            sleep(poll.next_wait());
        }
        Ok(())
    }

    /// The kubelet asks for its certificate with the agent's token, and so can again after that has expired.
    pub(super) fn kubelet_access(&mut self, layout: &KubeletLayout) -> Result<[WantedFile; 3]> {
        let kubelet = KubeletSetup::managed(layout);
        if self.ledger.record().kubelets.iter().all(|known| known.root_dir != layout.root_dir) {
            occupancy::refuse_used_root(Path::new(&layout.root_dir))?;
        }
        if self.mode != Mode::Plan {
            self.ledger.update(|record| record.kubelets.extend([layout.clone()]))?;
        }
        if self.mode == Mode::Join
            && let Err(failure) = obtain_first(&self.state, &kubelet)
        {
            info!("the kubelet will ask for its certificate itself: {}", failure.reason.message);
        }

        let (server, name) = balancer_address(&self.state)?;
        let cluster = json!({"certificate-authority": CLUSTER_CA_PATH, "server": server, "tls-server-name": name});
        let kubeconfig = |path, user| {
            let document = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "cluster", "cluster": cluster}],
                "users": [{"name": "node", "user": user}],
                "contexts": [{"name": "node", "context": {"cluster": "cluster", "user": "node"}}],
                "current-context": "node",
            });
            WantedFile::new(path, files::PRIVATE, format!("{document:#}\n"))
        };
        let certificate = kubelet.client_certificate_path();
        Ok([
            WantedFile::new(CLUSTER_CA_PATH, files::PUBLIC, self.state.api.certificate_authority.as_str()),
            kubeconfig(BOOTSTRAP_KUBECONFIG_PATH, json!({"tokenFile": TOKEN_PATH})),
            kubeconfig(MASTER_KUBECONFIG_PATH, json!({"client-certificate": certificate, "client-key": certificate})),
        ])
    }
}

/// Its URL, and the name that the API servers behind it have.
pub(super) fn balancer_address(state: &State) -> Result<(String, String)> {
    let servers = Known::load()?.map_or_else(|| ApiServers::at(&state.api), |known| known.servers);
    Ok((format!("https://127.0.0.1:{BALANCER_PORT}"), servers.server_name))
}

fn obtain_first(state: &State, kubelet: &KubeletSetup) -> Result<()> {
    if !kubelet.credentials()?.is_empty() {
        return Ok(());
    }
    let (key, request) = signing_request(&state.node_name).map_err(|error| failed(&error.to_string()))?;
    let client = Client::with_token(&state.api, &Token::load()?.secret);
    let name = client.request_kubelet_certificate(&state.node_name, &request)?;
    let (deadline, mut poll) = (Instant::now() + WAIT, POLL);
    while Instant::now() < deadline {
        sleep(poll.next_wait());
        if let Some(certificate) = client.issued_certificate(&name)? {
            return kubelet.store_client_certificate(&[certificate, key.serialize_pem().into_bytes()].concat());
        }
    }
    Err(failed(&format!("CertificateSigningRequest {name} is not signed yet")))
}

fn signing_request(node_name: &str) -> std::result::Result<(KeyPair, String), rcgen::Error> {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    parameters.distinguished_name.push(DnType::CommonName, format!("system:node:{node_name}"));
    let key = KeyPair::generate()?;
    let request = parameters.serialize_request(&key)?.pem()?;
    Ok((key, request))
}

fn failed(cause: &str) -> Failure {
    Failure::new("NoCertificate", cause)
}
