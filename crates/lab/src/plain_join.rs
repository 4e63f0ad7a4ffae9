//! Joining a host by hand, without drover: the benchmark's baseline, and the node that an adoption starts from.

use anyhow::Result;
use serde_json::{Value, json};

use crate::mirror::{registry_authorization, release_path};
use crate::network::{CLUSTER_DNS, MIRROR_ADDRESS};
use crate::{Host, IMAGE, KUBERNETES_VERSION, Lab, PATIENCE, is_ready, wait_until};

/// A minor release behind the control plane, so that there is something to upgrade.
const KUBEADM_VERSION: &str = "v1.33.4";
const TOKEN_ID: &str = "byhand";
const TOKEN_SECRET: &str = "0123456789abcdef";
/// Only this group's certificates are approved automatically, so drover's own tokens gain nothing from it.
const TOKEN_GROUP: &str = "system:bootstrappers:by-hand";

impl Lab {
    /// Creates the bootstrap token that [`Host::run_plain_script`] uses.
    pub fn allow_plain_joins(&self) -> Result<()> {
        let binding = |role: &str| {
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
                "metadata": {"name": format!("by-hand:{role}")},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "Group", "name": TOKEN_GROUP}]})
        };
        self.kubectl().apply_all(&[
            json!({"apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
                "metadata": {"namespace": "kube-system", "name": format!("bootstrap-token-{TOKEN_ID}")},
                "stringData": {"token-id": TOKEN_ID, "token-secret": TOKEN_SECRET, "auth-extra-groups": TOKEN_GROUP,
                    "usage-bootstrap-authentication": "true", "usage-bootstrap-signing": "true"}}),
            binding("system:node-bootstrapper"),
            binding("system:certificates.k8s.io:certificatesigningrequests:nodeclient"),
        ])
    }

    /// What `kubeadm init` leaves for `kubeadm join` to read, besides what the lab always has.
    fn allow_kubeadm_joins(&self) -> Result<()> {
        let configuration = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "cgroupDriver": "systemd", "clusterDNS": [CLUSTER_DNS], "clusterDomain": "cluster.local", "maxPods": 77,
            "evictionHard": {"memory.available": "100Mi"}, "oomScoreAdj": 0, "serverTLSBootstrap": true,
        });
        let (rbac, name) = ("rbac.authorization.k8s.io", json!({"name": "by-hand:kubeadm"}));
        self.allow_plain_joins()?;
        self.kubectl().apply_all(&[
            json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"kubelet": configuration.to_string()},
                "metadata": {"namespace": "kube-system", "name": "kubelet-config"}}),
            json!({"apiVersion": format!("{rbac}/v1"), "kind": "ClusterRole", "metadata": name,
                "rules": [{"apiGroups": [""], "resources": ["nodes", "configmaps"], "verbs": ["get"]}]}),
            json!({"apiVersion": format!("{rbac}/v1"), "kind": "ClusterRoleBinding", "metadata": name,
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name["name"]},
                "subjects": [{"kind": "Group", "name": TOKEN_GROUP}]}),
        ])?;
        let is_signed = |info: &Value| info["data"][format!("jws-kubeconfig-{TOKEN_ID}")].is_string();
        self.kubectl().wait_for("-n kube-public configmap cluster-info", is_signed).map(drop)
    }
}

impl Host {
    /// Makes the host a Ready node in kubeadm's layout, on which `kubectl logs` and `exec` work.
    pub fn join_plain(&self) -> Result<()> {
        self.lab.allow_plain_joins()?;
        self.run_plain_script()?;
        self.lab.kubectl().wait_for(&format!("node {}", self.hostname()?), is_ready)?;
        self.approve_serving_certificate()
    }

    /// The same with the real `kubeadm join`, and a kubelet of [`KUBEADM_VERSION`].
    pub fn join_with_kubeadm(&self) -> Result<()> {
        if !self.lab.path(format!("www{}", release_path(KUBEADM_VERSION))).exists() {
            self.lab.mirror().add_release(KUBEADM_VERSION)?;
        }
        self.lab.allow_kubeadm_joins()?;
        self.set_up_and(KUBEADM_VERSION, include_str!("../scripts/kubeadm-join.sh"))?;
        self.lab.kubectl().wait_for(&format!("node {}", self.hostname()?), is_ready)?;
        self.approve_serving_certificate()
    }

    /// Installs containerd and `/usr/bin/kubelet`, and joins nothing.
    pub fn install_packages(&self) -> Result<()> {
        self.run_with_input("bash -s", install_script(KUBERNETES_VERSION)).map(drop)
    }

    /// Installs what is missing and starts the kubelet, without waiting for it.
    pub fn run_plain_script(&self) -> Result<()> {
        self.set_up_and(KUBERNETES_VERSION, include_str!("../scripts/plain-join.sh"))
    }

    fn set_up_and(&self, version: &str, join: &str) -> Result<()> {
        let (lab, mirror) = (&self.lab, self.lab.mirror());
        let settings = [
            ("API_URL", lab.api_url()?),
            ("KUBEADM_URL", format!("http://{MIRROR_ADDRESS}{}/kubeadm", release_path(version))),
            ("CLUSTER_CA", lab.read("pki/ca.crt")?),
            ("TOKEN", format!("{TOKEN_ID}.{TOKEN_SECRET}")),
            ("CLUSTER_DNS", CLUSTER_DNS.to_owned()),
            ("NODE_IP", self.address().to_string()),
            ("IMAGE", IMAGE.to_owned()),
            ("REGISTRY_URL", mirror.registry_url()),
            ("REGISTRY_CA", mirror.authority()?),
            ("REGISTRY_AUTH", registry_authorization()),
        ];
        let settings = settings.map(|(name, value)| format!("{name}='{value}'\n")).concat();
        let script = [&install_script(version), &settings, include_str!("../scripts/plain-setup.sh"), join].concat();
        self.run_with_input("bash -s", script).map(drop)
    }

    fn approve_serving_certificate(&self) -> Result<()> {
        let (kubectl, user) = (self.lab.kubectl(), format!("system:node:{}", self.hostname()?));
        let is_own = |request: &&Value| request["spec"]["username"] == user;
        wait_until("the kubelet's serving certificate", PATIENCE, || {
            let requests = kubectl.list("csr --field-selector=spec.signerName=kubernetes.io/kubelet-serving")?;
            let pending = requests.iter().filter(is_own).filter(|request| request["status"]["conditions"].is_null());
            for name in pending.filter_map(|request| request["metadata"]["name"].as_str()) {
                kubectl.run(&["certificate", "approve", name])?;
            }
            self.has_path("/var/lib/kubelet/pki/kubelet-server-current.pem")
        })
    }
}

fn install_script(version: &str) -> String {
    let url = format!("http://{MIRROR_ADDRESS}{}/kubelet", release_path(version));
    // The braces make bash read it all before apt can take any of it as input.
    format!("set -- {url}\n{{\n{}}} </dev/null\n", include_str!("../scripts/plain-install.sh"))
}
