//! From an address to a session that is logged in, straight or through a jump host.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use drover_api::status::Reason;
use drover_planner::action::SshReport;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use russh::client::{self, Config, Handle, Handler};
use russh::keys::ssh_key::Fingerprint;
use russh::keys::{Algorithm, PublicKey, PublicKeyOrCertificate};
use russh::{AlgorithmKind, ChannelOpenFailure, Preferred};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::host_key::{Pin, algorithms_for, fingerprint, same_key_type};
use super::login::Admission;
use super::{AcceptedKeys, Endpoint, Role, Route};

/// For the connection, and again for the key exchange.
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// A server may wait for reverse DNS or a directory, and PAM delays a refusal.
const LOGIN_DEADLINE: Duration = Duration::from_secs(30);
/// The head start of each address of a name over the next, as RFC 8305 advises.
const ADDRESS_STAGGER: Duration = Duration::from_millis(250);
/// With these, a host that has died is noticed within half a minute.
const KEEPALIVE_PERIOD: Duration = Duration::from_secs(5);
const MOST_UNANSWERED_KEEPALIVES: usize = 4;
/// Ends russh's own task if a key exchange stalls after we have stopped waiting for it.
const INACTIVITY_DEADLINE: Duration = Duration::from_secs(60);

pub(super) struct Connection {
    pub(super) session: Session,
    /// Carries `session`.
    _jump_host: Option<Session>,
}

pub(super) type Session = Handle<KeyCheck>;

trait Transport: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Transport for T {}

pub(super) async fn open(route: &Route, keys: &mut AcceptedKeys) -> Result<Connection, Reason> {
    let jump_host = match &route.jump_host {
        Some(jump_host) => Some(log_in(&route.instance, jump_host, None, &mut keys.jump_host).await?),
        None => None,
    };
    let session = log_in(&route.instance, &route.host, jump_host.as_ref(), &mut keys.host).await?;
    Ok(Connection { session, _jump_host: jump_host })
}

async fn log_in(
    instance: &str,
    endpoint: &Endpoint,
    through: Option<&Session>,
    accepted_key: &mut Option<String>,
) -> Result<Session, Reason> {
    let (mut session, key) = verify(instance, endpoint, through).await?;
    *accepted_key = key.to_openssh().ok();
    let admission = timeout(LOGIN_DEADLINE, endpoint.login.present(&mut session)).await;
    let admission = admission.map_err(|_| timed_out(endpoint, "finish the login"))?;
    let (user, credentials) = (&endpoint.login.user, &endpoint.login.credentials);
    let (cause, cure) = match admission.map_err(|_| connection_lost(endpoint))? {
        Admission::Admitted => return Ok(session),
        Admission::KeyRefused => ("refused the key", "add its public key to the user's authorized_keys, or correct"),
        Admission::PasswordRefused => ("refused the password", "check that the user may log in, or correct"),
        Admission::TakesNoPasswords => ("takes no password", "put a private key in"),
        Admission::WantsMore => ("wants a second factor or a new password", "use an account that needs neither in"),
    };
    let message = format!("{endpoint} {cause} for user {user}; {cure} SSHCredentials {credentials}");
    Err(Reason::new("AuthenticationFailed", message))
}

/// A session with a server that has proved that it holds the pinned key. Nothing has been told to it yet.
async fn verify(
    instance: &str,
    endpoint: &Endpoint,
    through: Option<&Session>,
) -> Result<(Session, PublicKey), Reason> {
    let pin = endpoint.pin.as_deref().map(|text| Pin::parse(text).ok_or_else(|| invalid_pin(endpoint))).transpose()?;
    let pinned = pin.as_ref().map(|pin| pin.fingerprint);
    let mut algorithms = algorithms_for(pin.as_ref());
    let mut changed = None;
    // A server shows one key per connection, so a fingerprint may take one for each type. Each round drops a type.
    loop {
        let transport = timeout(CONNECT_DEADLINE, dial(endpoint, through)).await;
        let transport = transport.map_err(|_| unreachable(endpoint, "no answer"))??;
        let (presented, mut key) = oneshot::channel();
        let check = KeyCheck { pinned, presented: Some(presented) };
        let exchange = timeout(CONNECT_DEADLINE, client::connect_stream(config(&algorithms), transport, check)).await;
        match (exchange.map_err(|_| timed_out(endpoint, "answer as an SSH server"))?, key.try_recv(), &pin) {
            (Ok(session), Ok(key), _) => return Ok((session, key)),
            (Err(_), Ok(key), Some(pin)) if fingerprint(&key) != pin.fingerprint => {
                let reason = changed.take().unwrap_or_else(|| key_changed(instance, endpoint, pin, &key));
                let before = algorithms.len();
                algorithms.retain(|algorithm| !same_key_type(algorithm, &key.algorithm()));
                if pin.algorithm.is_some() || algorithms.is_empty() || algorithms.len() == before {
                    return Err(reason);
                }
                changed = Some(reason);
            }
            (Err(error), ..) => {
                let has_no_other_key = matches!(error, russh::Error::NoCommonAlgo { kind: AlgorithmKind::Key, .. });
                return Err(changed.filter(|_| has_no_other_key).unwrap_or_else(|| handshake_failed(endpoint, &error)));
            }
            (Ok(_), Err(_), _) => return Err(handshake_failed(endpoint, &russh::Error::UnknownKey)),
        }
    }
}

fn config(algorithms: &[Algorithm]) -> Arc<Config> {
    Arc::new(Config {
        preferred: Preferred { key: algorithms.to_vec().into(), ..Preferred::DEFAULT },
        keepalive_interval: Some(KEEPALIVE_PERIOD),
        keepalive_max: MOST_UNANSWERED_KEEPALIVES,
        inactivity_timeout: Some(INACTIVITY_DEADLINE),
        ..Config::default()
    })
}

pub(super) struct KeyCheck {
    pinned: Option<Fingerprint>,
    presented: Option<oneshot::Sender<PublicKey>>,
}

impl Handler for KeyCheck {
    type Error = russh::Error;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = presented else { return Ok(false) };
        if let Some(sender) = self.presented.take() {
            // Nobody listens once the deadline has passed.
            let _ = sender.send(key.clone());
        }
        Ok(*self.pinned.get_or_insert_with(|| fingerprint(key)) == fingerprint(key))
    }
}

async fn dial(endpoint: &Endpoint, through: Option<&Session>) -> Result<Box<dyn Transport>, Reason> {
    let Some(jump_host) = through else { return Ok(Box::new(dial_directly(endpoint).await?)) };
    match jump_host.channel_open_direct_tcpip(&endpoint.address, endpoint.port.into(), "127.0.0.1", 0).await {
        Ok(channel) => Ok(Box::new(channel.into_stream())),
        Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)) => Err(Reason::new(
            "ForwardingRefused",
            format!(
                "the jump host refuses to forward to {endpoint}; check AllowTcpForwarding and PermitOpen in its sshd_config"
            ),
        )),
        Err(_) => Err(unreachable(endpoint, "the jump host gets no connection")),
    }
}

async fn dial_directly(endpoint: &Endpoint) -> Result<TcpStream, Reason> {
    let addresses = lookup_host((endpoint.address.as_str(), endpoint.port)).await;
    let addresses = addresses.map_err(|_| unreachable(endpoint, "the name does not resolve"))?;
    let attempt = async |(address, place)| {
        if place > 0 {
            sleep(ADDRESS_STAGGER * place).await;
        }
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        io::Result::Ok(stream)
    };
    let mut attempts: FuturesUnordered<_> = addresses.zip(0..).map(attempt).collect();
    // Sorted, so that the message does not follow the order of a DNS answer.
    let mut causes = BTreeSet::new();
    while let Some(result) = attempts.next().await {
        match result {
            Ok(stream) => return Ok(stream),
            // A dead neighbour shows as either, depending on the state of the ARP cache.
            Err(error) if matches!(error.kind(), io::ErrorKind::HostUnreachable | io::ErrorKind::TimedOut) => {
                causes.insert("no answer".to_owned())
            }
            Err(error) => causes.insert(error.kind().to_string()),
        };
    }
    Err(unreachable(endpoint, &Vec::from_iter(causes).join(", ")))
}

fn unreachable(endpoint: &Endpoint, cause: &str) -> Reason {
    let cure = "check the address and port, that the host is up, and that no firewall is in the way";
    Reason::new("Unreachable", format!("cannot connect to {endpoint}: {cause}; {cure}"))
}

pub(super) fn timed_out(endpoint: &impl std::fmt::Display, step: &str) -> Reason {
    Reason::new("TimedOut", format!("{endpoint} did not {step} in time; check that the host is not hung or overloaded"))
}

pub(super) fn connection_lost(endpoint: &impl std::fmt::Display) -> Reason {
    Reason::new(
        "ConnectionLost",
        format!("the connection to {endpoint} broke off; check the network and the log of its sshd"),
    )
}

fn handshake_failed(endpoint: &Endpoint, error: &russh::Error) -> Reason {
    let cause = match error {
        russh::Error::NoCommonAlgo { theirs, .. } => {
            format!("it offers only {}; enable a current algorithm in its sshd_config", theirs.join(", "))
        }
        _ => "check that this port is sshd's, and look in its log".into(),
    };
    Reason::new("HandshakeFailed", format!("no SSH session came about with {endpoint}: {cause}"))
}

fn invalid_pin(endpoint: &Endpoint) -> Reason {
    let cure = "set hostKey to a line of one of its /etc/ssh/ssh_host_*_key.pub, or to that key's SHA256 fingerprint";
    Reason::new("InvalidHostKey", format!("the host key given for {endpoint} cannot be read; {cure}"))
}

fn key_changed(instance: &str, endpoint: &Endpoint, pin: &Pin, presented: &PublicKey) -> Reason {
    let cure = match endpoint.role {
        Role::Host => format!("If the host was reinstalled, run `drover reuse {instance}`; or set spec.hostKey"),
        Role::JumpHost => "If its key was replaced, set spec.jumpHost.hostKey in the SSHCredentials".into(),
    };
    let (pinned, presented) = (pin.fingerprint, fingerprint(presented));
    let message = format!(
        "{endpoint} presented host key {presented}, not {pinned}, so it may be another machine and was sent nothing. {cure}"
    );
    Reason::new(SshReport::HOST_KEY_CHANGED, message)
}
