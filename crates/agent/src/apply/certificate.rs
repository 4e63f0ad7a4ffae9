//! Gets the kubelet its first client certificate before it starts.
//!
//! A kubelet without one asks for it in the background, and meanwhile calls the API server anonymously. It is refused,
//! loses its first Events, and backs off for a second or more. If this fails, that is all that happens.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

use crate::backoff::Backoff;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::state::State;
use crate::system::kubelet::KubeletSetup;
use crate::token::Token;

/// A running controller needs a tenth of a second.
const WAIT: Duration = Duration::from_secs(2);
const POLL: Backoff = Backoff::new(Duration::from_millis(15), Duration::from_millis(500));

pub fn obtain_first(state: &State, kubelet: &KubeletSetup) -> Result<()> {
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
