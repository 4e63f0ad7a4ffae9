//! What `kubeadm init` leaves beside the servers: keys, kubeconfigs and the objects that describe the cluster.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::Lab;
use crate::assets::KUBERNETES_VERSION;
use crate::network::{CLUSTER_DNS, POD_NETWORK, SERVICE_NETWORK};
use crate::pki::Authority;

impl Lab {
    /// A file named as in kubeadm's `pki` folder: `ca.crt`, `ca.key`, `sa.key`. All keys are ECDSA, in PKCS #8.
    pub fn pki_file(&self, name: &str) -> PathBuf {
        self.path("pki").join(name)
    }

    /// Writes `<name>.conf` in the lab's folder, for a kubeconfig `user` entry such as `{"token": …}`.
    pub fn write_kubeconfig(&self, name: &str, user: &Value) -> Result<PathBuf> {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": name}}],
            "clusters": [{"name": "lab", "cluster": self.cluster_entry()?}],
            "users": [{"name": name, "user": user}],
        });
        let path = self.path(format!("{name}.conf"));
        fs::write(&path, config.to_string())?;
        Ok(path)
    }

    fn cluster_entry(&self) -> Result<Value> {
        let authority = BASE64_STANDARD.encode(self.read("pki/ca.crt")?);
        Ok(json!({"server": self.api_url()?, "certificate-authority-data": authority}))
    }
}

pub(super) fn write_credentials(lab: &Lab, address: &str) -> Result<()> {
    let authority = Authority::create(&lab.path("pki"), "ca", "kubernetes")?;
    authority.issue_server("apiserver", &[address, "10.96.0.1", "kubernetes", "kubernetes.default.svc"])?;
    authority.issue_superuser("apiserver-kubelet-client", "kube-apiserver-kubelet-client")?;
    for (name, user) in [
        ("admin", "kubernetes-admin"),
        ("controller-manager", "system:kube-controller-manager"),
        ("scheduler", "system:kube-scheduler"),
    ] {
        authority.issue_superuser(name, user)?;
        let encoded = |extension| lab.read(&format!("pki/{name}.{extension}")).map(|pem| BASE64_STANDARD.encode(pem));
        let user = json!({"client-certificate-data": encoded("crt")?, "client-key-data": encoded("key")?});
        lab.write_kubeconfig(name, &user)?;
    }
    let signing_key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    fs::write(lab.pki_file("sa.key"), signing_key.serialize_pem())?;
    Ok(fs::write(lab.pki_file("sa.pub"), signing_key.public_key_pem())?)
}

/// What `kubeadm init` publishes about a cluster.
pub(super) fn objects(lab: &Lab) -> Result<Vec<Value>> {
    let (url, authority) = (lab.api_url()?, BASE64_STANDARD.encode(lab.read("pki/ca.crt")?));
    let kubeconfig = format!(
        "apiVersion: v1\nclusters:\n- cluster:\n    certificate-authority-data: {authority}\n    server: {url}\n  \
         name: \"\"\ncontexts: null\ncurrent-context: \"\"\nkind: Config\nusers: null\n"
    );
    let configuration = format!(
        "apiVersion: kubeadm.k8s.io/v1beta4\nclusterName: kubernetes\nkind: ClusterConfiguration\n\
         kubernetesVersion: {KUBERNETES_VERSION}\nnetworking:\n  dnsDomain: cluster.local\n  \
         podSubnet: {POD_NETWORK}\n  serviceSubnet: {SERVICE_NETWORK}\n"
    );
    let reader = json!({"namespace": "kube-public", "name": "kubeadm:bootstrap-signer-clusterinfo"});
    Ok(vec![
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"kubeconfig": kubeconfig},
            "metadata": {"namespace": "kube-public", "name": "cluster-info"}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"ClusterConfiguration": configuration},
            "metadata": {"namespace": "kube-system", "name": "kubeadm-config"}}),
        json!({"apiVersion": "v1", "kind": "Service",
            "metadata": {"namespace": "kube-system", "name": "kube-dns", "labels": {"k8s-app": "kube-dns"}},
            "spec": {"clusterIP": CLUSTER_DNS, "selector": {"k8s-app": "kube-dns"},
                "ports": [{"name": "dns", "port": 53, "protocol": "UDP"}]}}),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": reader,
            "rules": [{"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["cluster-info"],
                "verbs": ["get"]}]}),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": reader,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": reader["name"]},
            "subjects": [{"kind": "User", "name": "system:anonymous"}]}),
    ])
}
