//! Well-known namespaces, labels, annotations and object names.

/// Holds the controller, its Lease and the Secrets that users give it.
pub const SYSTEM_NAMESPACE: &str = "drover-system";
/// Holds what hosts may read (bundles, the agent) and their ServiceAccounts.
pub const HOSTS_NAMESPACE: &str = "drover-hosts";
/// Holds the manual join scripts, where Deckhouse's users look for them.
pub const SCRIPTS_NAMESPACE: &str = "d8-cloud-instance-manager";

/// The controller's ServiceAccount, Lease and Deployment.
pub const CONTROLLER: &str = "drover-controller";
/// The one FleetConfig and the one Gate.
pub const SINGLETON: &str = "default";

pub const GROUP_LABEL: &str = "node.deckhouse.io/group";
pub const TYPE_LABEL: &str = "node.deckhouse.io/type";
pub const ROLE_LABEL_PREFIX: &str = "node-role.kubernetes.io/";
pub const CONTROL_PLANE_LABELS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
/// The only role of a dedicated etcd server in k3s and RKE2.
pub const ETCD_LABEL: &str = "node-role.kubernetes.io/etcd";
/// Kubernetes moves the pods and volumes of a node with this taint without waiting for its kubelet. drover's has the
/// value [`MANAGED_BY`].
pub const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";
pub const SKIP_REPAIR_ANNOTATION: &str = "cluster.x-k8s.io/skip-remediation";
pub const LEASE_NAMESPACE: &str = "kube-node-lease";
pub const ALLOW_BOOTSTRAP_LABEL: &str = "node.deckhouse.io/allow-bootstrap";
/// On a StaticInstance that `drover adopt` made: the group that its node, of the same name, must be in first.
pub const ADOPTED_INTO_LABEL: &str = "drover.dev/adopted-into";
/// With the value [`MANAGED_BY`], marks all that drover installs or creates.
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const MANAGED_BY: &str = "drover";
/// On a bundle's Secret: the revision that it holds.
pub const REVISION_LABEL: &str = "drover.dev/revision";

/// A kubelet registers with this taint; it goes in the write that puts the template on.
pub const UNINITIALIZED_TAINT: &str = "node.deckhouse.io/uninitialized";

pub const LAST_TEMPLATE_ANNOTATION: &str = "node-manager.deckhouse.io/last-applied-node-template";
pub const LAST_LOCAL_LABELS_ANNOTATION: &str = "node.deckhouse.io/last-applied-local-labels";
/// On a Node: the revision that its host has.
pub const CHECKSUM_ANNOTATION: &str = "node.deckhouse.io/configuration-checksum";
/// On a NodeGroup: each new value is one request to go on with a halted rollout.
pub const RETRY_ANNOTATION: &str = "drover.dev/retry";
/// On a NodeGroup: a new value replaces all its cloud machines.
pub const ROLLOUT_ANNOTATION: &str = "manual-rollout-id";
/// On a NodeGroup: its CloudProvider, where there are several.
pub const PROVIDER_ANNOTATION: &str = "drover.dev/provider";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
pub const MACHINE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
pub const SKIP_BOOTSTRAP_ANNOTATION: &str = "static.node.deckhouse.io/skip-bootstrap-phase";
/// On a Node: a copy of its Host's identity, from which the Host is restored if the CRDs are deleted.
pub const HOST_ANNOTATION: &str = "drover.dev/host";
/// On a Node: the Operation that cordoned it. A cordon without it is someone else's.
pub const CORDON_ANNOTATION: &str = "drover.dev/cordoned-by";
/// On a Node: a person allows one disruptive update. Its value is the revision; the controller fills in an empty one.
pub const APPROVED_ANNOTATION: &str = "update.node.deckhouse.io/disruption-approved";
/// On a Node: it waits for that approval.
pub const APPROVAL_WANTED_ANNOTATION: &str = "update.node.deckhouse.io/disruption-required";
/// On a Node: a request to drain it. When that is done, [`DRAINED_ANNOTATION`] replaces it.
pub const DRAINING_ANNOTATION: &str = "update.node.deckhouse.io/draining";
/// On a Node: it was drained for a person, whose cordon it now has.
pub const DRAINED_ANNOTATION: &str = "update.node.deckhouse.io/drained";
/// On a Node: a request to reboot it. It goes when the work starts.
pub const REBOOT_ANNOTATION: &str = "update.node.deckhouse.io/reboot";
/// On a pod that was taken from its ReplicaSet, so that a replacement starts: how to put it back.
pub const SURGE_ANNOTATION: &str = "drover.dev/surge";
/// With the effect PreferNoSchedule, on a node that a rollout is yet to drain.
pub const OUTDATED_TAINT: &str = "drover.dev/outdated";
/// On a StaticInstance: each new value is one request to put the host back in the pool.
pub const REUSE_ANNOTATION: &str = "drover.dev/reuse";
/// On a join script's Secret: a digest of what it was made from, and when its token is due for renewal.
pub const SCRIPT_INPUTS_ANNOTATION: &str = "drover.dev/inputs";
pub const SCRIPT_RENEWAL_ANNOTATION: &str = "drover.dev/renew-at";

/// Keeps a StaticInstance until its host is dealt with.
pub const INSTANCE_FINALIZER: &str = "drover.dev/host";

pub const AGENT_ACCOUNT_PREFIX: &str = "agent-";
pub const JOIN_ACCOUNT_PREFIX: &str = "join-";
pub const JOIN_SCRIPT_PREFIX: &str = "manual-bootstrap-for-";
/// The key of a bundle's JSON in its Secret.
pub const BUNDLE_KEY: &str = "bundle.json";
/// The key of the [`crate::run_log`] in its Secret.
pub const LOG_KEY: &str = "runs.json";
/// In [`SCRIPTS_NAMESPACE`]: each group's target revision.
pub const CHECKSUMS_SECRET: &str = "configuration-checksums";

/// The ConfigMap in [`SYSTEM_NAMESPACE`] with the API server's version at the first install, and its key.
pub const PIN_CONFIG_MAP: &str = "pinned-version";
pub const PIN_KEY: &str = "kubernetesVersion";

/// The Secret in [`HOSTS_NAMESPACE`] that holds what a host's steps printed.
pub fn log_secret(node: &str) -> String {
    format!("logs-{node}")
}

/// A host's ServiceAccount and RoleBinding in [`HOSTS_NAMESPACE`].
pub fn agent_account(node: &str) -> String {
    [AGENT_ACCOUNT_PREFIX, node].concat()
}

/// The user name that the API server gives a host's agent.
pub fn agent_user(node: &str) -> String {
    format!("system:serviceaccount:{HOSTS_NAMESPACE}:{}", agent_account(node))
}

/// The ServiceAccount in [`SCRIPTS_NAMESPACE`] whose token is in a group's join script.
pub fn join_account(group: &str) -> String {
    format!("{JOIN_ACCOUNT_PREFIX}{group}")
}

/// The ServiceAccount in [`SCRIPTS_NAMESPACE`] whose token is in a cloud machine's user data.
pub fn machine_account(instance: &str) -> String {
    format!("machine-{instance}")
}

/// The Secret in [`SCRIPTS_NAMESPACE`] that holds a group's join script.
pub fn join_script_secret(group: &str) -> String {
    format!("{JOIN_SCRIPT_PREFIX}{group}")
}

/// The Secret in [`HOSTS_NAMESPACE`] that holds a bundle.
pub fn bundle_secret(group: &str, revision: &str) -> String {
    format!("bundle-{group}-{revision}")
}

/// The Role in [`HOSTS_NAMESPACE`] that reads one group's bundles.
pub fn group_role(group: &str) -> String {
    format!("group-{group}")
}

/// Whether `name` can name a Node and be its `kubernetes.io/hostname` label.
pub fn is_node_name(name: &str) -> bool {
    name.len() <= 63 && is_dns_name(name)
}

/// Whether `name` is a lower-case RFC 1123 subdomain.
pub fn is_dns_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn node_names_are_short_lower_case_dns_names() {
        for good in ["a", "host-1", "db-2.example.org", &"a".repeat(63)] {
            assert!(is_node_name(good), "{good}");
        }
        for bad in ["", "Host", "a_b", "-a", "a-", "a..b", "a.", "a b", "$(id)", &"a".repeat(64)] {
            assert!(!is_node_name(bad), "{bad}");
        }
    }
}
