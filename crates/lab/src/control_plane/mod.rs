//! etcd and the three Kubernetes servers, set up as kubeadm leaves them, but approving no certificate by themselves.

mod etcd;
mod kubeadm;

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::network::{CONTROL_ADDRESS, SECOND_API_ADDRESS, SERVICE_NETWORK};
use crate::process::Run;
use crate::{Kubectl, Lab, Mode, PATIENCE, assets, wait_until};

const AUDIT_POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, verbs: [create, update, patch, delete, deletecollection]}]
";

/// In the folder of a lab that has been through [`Lab::make_room_for_a_fleet`].
const LARGE: &str = "large";

/// What a stopped control plane starts again from, in the lab's folder.
pub(crate) const STATE: [&str; 5] = ["etcd", "pki", "admin.conf", "controller-manager.conf", "scheduler.conf"];

/// One of two that share etcd. Only the first runs unless a test starts the other, and all but the hosts use the first.
#[derive(Clone, Debug)]
pub struct ApiServer {
    lab: Lab,
    is_first: bool,
}

impl ApiServer {
    /// The second's is not in the certificate, as is usual behind a balancer.
    pub fn address(&self) -> &'static str {
        if self.is_first { CONTROL_ADDRESS } else { SECOND_API_ADDRESS }
    }

    fn name(&self) -> &'static str {
        if self.is_first { "kube-apiserver" } else { "kube-apiserver-2" }
    }

    pub fn start(&self) -> Result<()> {
        self.lab.command("ip").args(["address", "replace", &format!("{}/24", self.address()), "dev", "lab0"]).run()?;
        let mut flags = api_server_flags(self.lab.mode(), self.address(), 6443);
        if self.lab.path(LARGE).exists() {
            // Only the controller manager would take that taint off a new node.
            flags += " --disable-admission-plugins=TaintNodesByCondition";
        }
        spawn(&self.lab, self.name(), &assets::kubernetes()?.join("kube-apiserver"), &flags)?;
        let kubectl = self.kubectl()?;
        wait_until(&format!("{} to be ready", self.name()), PATIENCE, || {
            self.lab.daemon(self.name()).check()?;
            Ok(kubectl.run(&["get", "--raw=/readyz"]).is_ok())
        })
    }

    /// With SIGKILL, so it stays in the cluster's list for a while.
    pub fn stop(&self) -> Result<()> {
        self.lab.daemon(self.name()).kill()
    }

    /// Replaces the controller manager with one that uses this server, as a standby would take over.
    pub fn take_over_controllers(&self) -> Result<()> {
        let (name, own) = ("kube-controller-manager", format!("{}.conf", self.name()));
        self.lab.daemon(name).kill()?;
        let flags = CONTROLLER_MANAGER_FLAGS.replace("controller-manager.conf", &own);
        self.kubectl().and_then(|_| spawn(&self.lab, name, &assets::kubernetes()?.join(name), &flags))
    }

    /// As the administrator.
    pub fn kubectl(&self) -> Result<Kubectl> {
        let mut config: Value = serde_json::from_str(&self.lab.read("admin.conf")?)?;
        let cluster = &mut config["clusters"][0]["cluster"];
        (cluster["server"], cluster["tls-server-name"]) =
            (format!("https://{}:6443", self.address()).into(), "kubernetes".into());
        let path = self.lab.path(format!("{}.conf", self.name()));
        fs::write(&path, config.to_string())?;
        Ok(self.lab.kubectl_with(path))
    }
}

impl Lab {
    /// Number 1 or 2, in a lab with hosts.
    pub fn api_server(&self, number: u8) -> ApiServer {
        ApiServer { lab: self.clone(), is_first: number == 1 }
    }

    /// Restarts the controller manager with Kubernetes' own grace period and rates.
    pub fn use_default_timings(&self) -> Result<()> {
        let is_tuning = |flag: &&str| flag.starts_with("--node-monitor") || flag.starts_with("--kube-api");
        let flags =
            Vec::from_iter(CONTROLLER_MANAGER_FLAGS.split_whitespace().filter(|flag| !is_tuning(flag))).join(" ");
        let name = "kube-controller-manager";
        self.daemon(name).kill()?;
        spawn(self, name, &assets::kubernetes()?.join(name), &flags)
    }

    /// Leaves the cores to etcd and the API server, lets that hold gigabytes, and has it audit only drover's controller.
    pub fn make_room_for_a_fleet(&self) -> Result<()> {
        ["kube-scheduler", "kube-controller-manager"].into_iter().try_for_each(|name| self.daemon(name).kill())?;
        let only_drover = format!("level: Metadata, users: [{:?}]", crate::Controller::USER);
        fs::write(self.path("audit-policy.yaml"), AUDIT_POLICY.replace("level: Metadata", &only_drover))?;
        fs::write(self.path(LARGE), "")?;
        self.api_server(1).stop().and_then(|()| self.api_server(1).start())
    }

    pub fn api_url(&self) -> Result<String> {
        self.read("api-url")
    }
}

pub(crate) fn start(lab: &Lab) -> Result<()> {
    let (programs, etcd) = (assets::kubernetes()?, assets::etcd()?);
    let (address, port) = match lab.mode() {
        Mode::Isolated => (CONTROL_ADDRESS, 6443),
        Mode::Loopback => ("127.0.0.1", TcpListener::bind("127.0.0.1:0")?.local_addr()?.port()),
    };
    fs::write(lab.path("api-url"), format!("https://{address}:{port}"))?;
    fs::write(lab.path("audit-policy.yaml"), AUDIT_POLICY)?;
    let is_new = !lab.path("etcd").exists();
    if is_new {
        kubeadm::write_credentials(lab, address)?;
    }

    spawn(lab, "etcd", &etcd, &etcd::flags())?;
    wait_until("etcd to listen", PATIENCE, || lab.daemon("etcd").check().map(|()| lab.path("etcd:2379").exists()))?;
    let spawn_server = |name: &str, flags: &str| spawn(lab, name, &programs.join(name), flags);
    spawn_server("kube-apiserver", &api_server_flags(lab.mode(), address, port))?;
    wait_for(lab, "kube-apiserver", &["get", "--raw=/readyz"])?;
    spawn_server("kube-controller-manager", CONTROLLER_MANAGER_FLAGS)?;
    spawn_server("kube-scheduler", "--kubeconfig=scheduler.conf --leader-elect=false --secure-port=0")?;
    if !is_new {
        return Ok(());
    }
    lab.kubectl().apply_all(&kubeadm::objects(lab)?)?;
    // No pod is admitted before this exists.
    wait_for(lab, "kube-controller-manager", &["get", "serviceaccount", "default"])
}

/// etcd goes last, when nothing writes to it.
pub(crate) fn stop(lab: &Lab) -> Result<()> {
    let servers = ["kube-scheduler", "kube-controller-manager", "kube-apiserver"];
    servers.into_iter().try_for_each(|name| lab.daemon(name).kill())?;
    lab.daemon("etcd").end()
}

fn spawn(lab: &Lab, name: &str, program: &Path, flags: &str) -> Result<()> {
    let mut command = lab.command(program);
    // Cores are scarcer than memory.
    match lab.path(LARGE).exists() {
        true => command.envs([("GOGC", "200"), ("GOMEMLIMIT", "16GiB")]),
        false => command.envs([("GOGC", "500"), ("GOMEMLIMIT", "900MiB")]),
    };
    lab.daemon(name).start(command.args(flags.split_whitespace()).current_dir(lab.path("")))
}

fn wait_for(lab: &Lab, daemon: &str, probe: &[&str]) -> Result<()> {
    wait_until(&format!("{daemon} to be ready"), PATIENCE, || {
        lab.daemon(daemon).check()?;
        Ok(lab.kubectl().run(probe).is_ok())
    })
}

fn api_server_flags(mode: Mode, address: &str, port: u16) -> String {
    // Kubernetes refuses a loopback address as an endpoint.
    let reconciler = if mode == Mode::Isolated { "lease" } else { "none" };
    let etcd = etcd::ETCD_URL;
    format!(
        "--etcd-servers={etcd} --bind-address={address} --advertise-address={address} --secure-port={port}
         --endpoint-reconciler-type={reconciler} --service-cluster-ip-range={SERVICE_NETWORK} --allow-privileged
         --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth
         --client-ca-file=pki/ca.crt --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key
         --kubelet-certificate-authority=pki/ca.crt --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
         --kubelet-client-certificate=pki/apiserver-kubelet-client.crt
         --kubelet-client-key=pki/apiserver-kubelet-client.key
         --service-account-issuer=https://kubernetes.default.svc.cluster.local
         --service-account-key-file=pki/sa.pub --service-account-signing-key-file=pki/sa.key
         --audit-policy-file=audit-policy.yaml --audit-log-path=audit.log --audit-log-maxsize=10000"
    )
}

/// The grace period is two of the kubelet's 10 s Lease renewals: any shorter, and a busy machine's nodes would flap.
const CONTROLLER_MANAGER_FLAGS: &str = "
    --kubeconfig=controller-manager.conf --leader-elect=false --secure-port=0
    --controllers=*,bootstrapsigner,tokencleaner --kube-api-qps=200 --kube-api-burst=400
    --cluster-signing-cert-file=pki/ca.crt --cluster-signing-key-file=pki/ca.key --root-ca-file=pki/ca.crt
    --service-account-private-key-file=pki/sa.key --flex-volume-plugin-dir=volume-plugins
    --node-monitor-period=1s --node-monitor-grace-period=20s";
