//! Runs the agent as root on a host, over SSH. The only module that knows russh, and it reads nothing from the cluster.
//!
//! Every failure is a `Reason` that names the host, the cause and the cure, and reads the same on each retry.

mod connect;
mod host_key;
mod key_cost;
mod login;
mod private_key;
mod process;
mod shell;

use std::fmt;
use std::sync::Arc;

pub(crate) use login::Login;
pub use private_key::check_private_key;
pub(crate) use shell::RootShell;

/// The way to one host.
pub(crate) struct Route {
    /// The StaticInstance.
    pub(crate) instance: String,
    pub(crate) host: Endpoint,
    pub(crate) jump_host: Option<Endpoint>,
}

pub(crate) struct Endpoint {
    pub(crate) role: Role,
    pub(crate) address: String,
    pub(crate) port: u16,
    /// The public key or fingerprint that it must present.
    pub(crate) pin: Option<String>,
    pub(crate) login: Arc<Login>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Host,
    JumpHost,
}

/// The host keys that were presented and accepted, as `TYPE BASE64`.
#[derive(Clone, Default)]
pub(crate) struct AcceptedKeys {
    pub(crate) host: Option<String>,
    pub(crate) jump_host: Option<String>,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = if self.role == Role::JumpHost { "jump host " } else { "" };
        let Self { address, port, .. } = self;
        if address.contains(':') {
            write!(formatter, "{role}[{address}]:{port}")
        } else {
            write!(formatter, "{role}{address}:{port}")
        }
    }
}
