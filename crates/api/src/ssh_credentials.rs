//! SSHCredentials: how to log in to static hosts.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secret::Secret;
use crate::static_instance::{ADDRESS_PATTERN, HOST_KEY_PATTERN};
use crate::status::{ConditionsStatus, NameReference};

/// The keys that are read from the Secret named by `secretRef`.
pub const PRIVATE_KEY_KEY: &str = "ssh-privatekey";
pub const PASSPHRASE_KEY: &str = "passphrase";
pub const PASSWORD_KEY: &str = "password";

/// The login. The password serves sudo, and SSH too when there is no key.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "deckhouse.io", version = "v1alpha2", kind = "SSHCredentials", root = "SshCredentials")]
#[kube(singular = "sshcredentials", plural = "sshcredentials", status = "ConditionsStatus", derive = "PartialEq")]
#[kube(doc = "How to log in to the hosts of the StaticInstances that name it.")]
#[kube(printcolumn(name = "User", type_ = "string", json_path = ".spec.user"))]
#[kube(printcolumn(name = "Port", type_ = "integer", json_path = ".spec.sshPort"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.privateSSHKey) || has(self.sudoPassword) || has(self.sudoPasswordEncoded) || has(self.secretRef)",
        "message": "set privateSSHKey, a password or secretRef"
    },
    {"rule": "!(has(self.sudoPassword) && has(self.sudoPasswordEncoded))", "message": "set sudoPassword or sudoPasswordEncoded, not both"}
]))]
pub struct SshCredentialsSpec {
    /// The account: root, or one that may use sudo.
    #[schemars(length(min = 1, max = 256))]
    pub user: String,
    /// A private key in OpenSSH or PEM form, as it is or in base64.
    #[serde(rename = "privateSSHKey", skip_serializing_if = "Option::is_none")]
    pub private_ssh_key: Option<Secret>,
    /// The account's password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sudo_password: Option<Secret>,
    /// The account's password, in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sudo_password_encoded: Option<Secret>,
    /// A Secret in drover-system with any of the keys ssh-privatekey, passphrase and password. Inline values win.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<NameReference>,
    /// The SSH port.
    #[serde(default = "default_port")]
    #[schemars(with = "i32", range(min = 1, max = 65535))]
    pub ssh_port: u16,
    /// A host to connect through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jump_host: Option<JumpHost>,
    /// Has no effect, because drover runs no ssh program. Use sshPort and jumpHost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh_extra_args: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JumpHost {
    /// Its IPv4 address, IPv6 address or DNS name.
    #[schemars(length(max = 253), regex(pattern = ADDRESS_PATTERN))]
    pub address: String,
    /// Its SSH port.
    #[serde(default = "default_port")]
    #[schemars(with = "i32", range(min = 1, max = 65535))]
    pub port: u16,
    /// Other SSHCredentials whose user, key and password log in to it. Unset, these do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_ref: Option<NameReference>,
    /// Its public host key, or that key's SHA256 fingerprint. Unset, the key is pinned at first contact.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096), regex(pattern = HOST_KEY_PATTERN))]
    pub host_key: Option<String>,
}

fn default_port() -> u16 {
    22
}

impl SshCredentialsSpec {
    /// The fields that are set and that drover does not act on.
    pub fn fields_without_effect(&self) -> Vec<&'static str> {
        let has_arguments = self.ssh_extra_args.as_deref().is_some_and(|arguments| !arguments.trim().is_empty());
        has_arguments.then_some("spec.sshExtraArgs").into_iter().collect()
    }
}
