//! What a host applies: ordered steps of a few generic actions, named by a hash of their JSON.
//!
//! The JSON is the revision, so a field added later must be left out while it has its default.

mod reservation;
mod step;
mod text;
mod user;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::reservation::{Capacity, Reservation, automatic_memory};
pub use self::step::{Action, Hosts, KubeletLayout, OsFamily, Package, Step, Trigger};
pub use self::text::{Fact, Text};
pub use self::user::{User, grants_id};
use crate::hash::sha256_hex;
use crate::secret::Secret;
use crate::status::Reason;

/// The format that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 1;
/// Names the way revisions are computed, so that another way can be told from another bundle.
const REVISION_SCHEME: &str = "v1";

pub const KUBELET_UNIT: &str = "kubelet.service";
pub const CONTAINERD_UNIT: &str = "containerd.service";
pub const BALANCER_UNIT: &str = "drover-api-balancer.service";
pub const BALANCER_PORT: u16 = 6445;
/// The `server` lines of the balancer. The agent keeps them, outside any revision.
pub const UPSTREAMS_PATH: &str = "/var/lib/drover/upstreams.conf";
/// The proxy variables, in a syntax that both systemd and a shell read.
pub const PROXY_PATH: &str = "/etc/drover/proxy.env";
/// The two entries of a bundle's footing that a host can change without a reboot.
pub const KUBELET_MINOR: &str = "the kubelet's minor version";
pub const PINNING: &str = "the CPU and memory manager policy";
pub const RUNTIME_MANAGER: &str = "the runtime's manager";
/// Made by [`Action::Swap`]. systemd names a swap unit after its path, so this has no character to escape.
pub const SWAP_PATH: &str = "/var/lib/drover.swapfile";
pub const SWAP_UNIT: &str = "var-lib-drover.swapfile.swap";
pub const DEFAULT_KUBELET_ROOT: &str = "/var/lib/kubelet";
pub const DEFAULT_CRI_SOCKET: &str = "/run/containerd/containerd.sock";
/// Written by [`Action::Containerd`].
pub const CONTAINERD_CONFIGURATION_PATH: &str = "/etc/containerd/config.toml";
pub const STATIC_PODS_PATH: &str = "/etc/kubernetes/manifests";
pub const KUBELET_PROGRAM_PATH: &str = "/opt/drover/bin/kubelet";
pub const KUBELET_CONFIGURATION_PATH: &str = "/etc/drover/kubelet.yaml";
/// Drop-ins override the unit and apply in name order, so only this one beats a 10-kubeadm.conf.
pub const KUBELET_DROP_IN_PATH: &str = "/etc/systemd/system/kubelet.service.d/zz-drover.conf";
pub const BALANCER_CONFIGURATION_PATH: &str = "/etc/drover/api-balancer.conf";
/// The step whose files and masks a host gets back when drover is uninstalled.
pub const AUTOMATIC_UPDATES_STEP: &str = "disable-automatic-updates";
/// Written by [`Action::KubeletAccess`].
pub const CLUSTER_CA_PATH: &str = "/etc/drover/cluster-ca.crt";
/// Written by [`Action::KubeletAccess`].
pub const BOOTSTRAP_KUBECONFIG_PATH: &str = "/etc/drover/bootstrap-kubelet.conf";
/// Written by [`Action::KubeletAccess`], and copied to [`KUBECONFIG_PATH`] at each start of the kubelet.
pub const MASTER_KUBECONFIG_PATH: &str = "/etc/drover/kubelet.conf";
/// A kubelet that has to ask for a certificate rewrites it, and leaves out the API server's name.
pub const KUBECONFIG_PATH: &str = "/etc/kubernetes/kubelet.conf";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Bundle {
    pub format: u32,
    /// For the agent's own downloads and package installs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// PEM certificates that the agent's downloads trust besides the host's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub certificate_authorities: Vec<String>,
    /// What running pods depend on, by a name for people. Changing any of it on a node is a disruption.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub footing: BTreeMap<String, String>,
    /// In the order in which they run: by weight, then by name.
    pub steps: Vec<Step>,
}

impl Bundle {
    /// Such as `v1-0123456789abcdef`: fit for a label value and for part of an object's name.
    pub fn revision(&self) -> String {
        revision_of(&self.to_json())
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.steps.iter().flat_map(|step| &step.actions)
    }

    /// The steps for a node that drover joined, or for one that it adopted.
    pub fn steps_for(&self, is_adopted: bool) -> impl Iterator<Item = &Step> {
        let excluded = if is_adopted { Hosts::Joined } else { Hosts::Adopted };
        self.steps.iter().filter(move |step| step.hosts() != excluded)
    }

    /// The part of the footing that is drover's on an adopted node.
    pub fn adopted_footing(&self) -> BTreeMap<String, String> {
        let has = |is_it: fn(&Action) -> bool| self.steps_for(true).flat_map(|step| &step.actions).any(is_it);
        let has_runtime = has(|action| matches!(action, Action::Containerd { .. }));
        let has_kubelet = has(|action| matches!(action, Action::KubeletCommand { program: Some(_), .. }));
        let minor = self.footing.get(KUBELET_MINOR).filter(|_| has_kubelet).map(|minor| (KUBELET_MINOR, &**minor));
        let entries = minor.into_iter().chain([(RUNTIME_MANAGER, runtime_manager(has_runtime))]);
        entries.map(|(name, value)| (name.into(), value.into())).collect()
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a bundle holds only strings, numbers, lists and maps with string keys")
    }

    /// Reads `json` if it is the bundle named `revision`, in a format that this build knows.
    pub fn from_json(json: &[u8], revision: &str) -> Result<Self, Reason> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        // serde's own messages quote the input, which holds logins.
        let corrupt = |fault: &str| {
            Reason::new(
                "BundleCorrupt",
                format!("bundle {revision} {fault}; delete its Secret to have it written again"),
            )
        };
        let Header { format } = serde_json::from_slice(json).map_err(|_| corrupt("is not a bundle"))?;
        if format > FORMAT {
            let message =
                format!("bundle {revision} has format {format} and this agent reads up to {FORMAT}; upgrade the agent");
            return Err(Reason::new("BundleTooNew", message));
        }
        if revision_of(json) != revision {
            return Err(corrupt("does not hash to its name"));
        }
        serde_json::from_slice(json).map_err(|_| {
            Reason::new(
                "BundleTooNew",
                format!("bundle {revision} has parts that this agent does not know; upgrade the agent"),
            )
        })
    }
}

/// The value of [`RUNTIME_MANAGER`].
pub fn runtime_manager(is_drover: bool) -> &'static str {
    if is_drover { "drover" } else { "the host" }
}

/// For a caller that has [`Bundle::to_json`] already.
pub fn revision_of(json: &[u8]) -> String {
    format!("{REVISION_SCHEME}-{:.16}", sha256_hex(json))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Proxy {
    pub http: Option<Secret>,
    pub https: Option<Secret>,
    /// Separated by commas.
    pub no_proxy: Text,
}

#[cfg(test)]
mod tests {
    use super::*;

    const JSON: &str = concat!(
        r#"{"format":1,"steps":[{"weight":5,"name":"greet","actions":[{"file":{"path":"/etc/motd","mode":420,"#,
        r#""content":["hunter2 ",{"fact":"nodeName"}]}}],"triggers":[{"restart":"a.service"}]}]}"#
    );

    fn sample() -> Bundle {
        let content = Text::new("hunter2 ").fact(Fact::NodeName);
        let step = Step {
            weight: 5,
            name: "greet".into(),
            family: None,
            hosts: None,
            actions: vec![Action::File { path: "/etc/motd".into(), mode: 0o644, content }],
            triggers: vec![Trigger::Restart("a.service".into())],
        };
        Bundle { format: 1, proxy: None, certificate_authorities: vec![], footing: BTreeMap::new(), steps: vec![step] }
    }

    #[test]
    fn the_format_and_the_revision_are_fixed() {
        assert_eq!(String::from_utf8(sample().to_json()).unwrap(), JSON);
        assert_eq!(sample().revision(), "v1-5bca0d124306878c");
        assert_eq!(Bundle::from_json(JSON.as_bytes(), &sample().revision()), Ok(sample()));
    }

    #[test]
    fn altered_content_is_refused() {
        for json in [&JSON.replace("motd", "shadow"), "hunter2", ""] {
            assert_eq!(Bundle::from_json(json.as_bytes(), &sample().revision()).unwrap_err().code, "BundleCorrupt");
        }
    }

    #[test]
    fn what_a_newer_controller_wrote_is_refused() {
        for json in [JSON.replace(r#""format":1"#, r#""format":2"#), JSON.replace("triggers", "hooks")] {
            let refusal = Bundle::from_json(json.as_bytes(), &revision_of(json.as_bytes())).unwrap_err();
            assert_eq!(refusal.code, "BundleTooNew");
        }
    }

    #[test]
    fn a_literal_that_looks_like_a_gap_stays_text() {
        let literal = r#"{"fact":"nodeName"}"#;
        let text: Text = serde_json::from_str(&serde_json::to_string(&Text::new(literal)).unwrap()).unwrap();
        assert_eq!(text.fill(|_| "filled".into()), literal);
    }

    #[test]
    fn debug_output_shows_no_content() {
        assert!(!format!("{:?}", sample()).contains("hunter2"));
    }
}
