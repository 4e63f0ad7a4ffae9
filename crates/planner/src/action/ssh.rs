//! Work on a host over SSH, and its report.

use drover_api::agent_store::AgentIndex;
use drover_api::remote::Response;
use drover_api::settings::ApiAccess;

/// One request to the agent's program on a host, over SSH.
#[derive(Clone, Debug, PartialEq)]
pub struct SshTask {
    pub instance: String,
    /// Names this try, so that its report is not taken for another's.
    pub attempt: String,
    pub address: String,
    /// The SSHCredentials.
    pub credentials: String,
    /// A public key or fingerprint that the host must present. `None` accepts the first that it does.
    pub host_key: Option<String>,
    pub jump_host_key: Option<String>,
    pub agents: AgentIndex,
    pub work: SshWork,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SshWork {
    Inspect {
        api: ApiAccess,
    },
    /// Takes along a short-lived token of the node's agent, which is revoked when the task ends.
    Join {
        api: ApiAccess,
        node_name: String,
        join_id: String,
    },
    Clean {
        join_id: String,
    },
    Examine {
        join_id: String,
    },
    Reboot {
        join_id: String,
        boot_id: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct SshReport {
    /// The keys that were presented and accepted, as `TYPE BASE64`, also if the login then failed.
    pub host_key: Option<String>,
    pub jump_host_key: Option<String>,
    pub response: Response,
}

impl SshReport {
    /// The code of a failure that no retry mends: the host or the jump host presented another key.
    pub const HOST_KEY_CHANGED: &str = "HostKeyChanged";
}
