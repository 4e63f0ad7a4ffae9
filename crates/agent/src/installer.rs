//! What the installer's pod runs on an adopted node: it enters the host, and enrols it with the pod's own token.
//!
//! The agent is then a service of the host like any other, and outlives the pod, the kubelet and the runtime.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::Path;

use drover_api::remote::Enrolment;
use drover_api::secret::Secret;
use drover_api::settings::ApiAccess;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tracing::info;

use crate::failure::{Failure, FileContext, Result};
use crate::state::{KEY_PATH, State};
use crate::system::kubelet;
use crate::{enrol, inspect, join};

const ACCOUNT_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const HOST_MOUNTS: &str = "/proc/1/ns/mnt";

/// Returns only on failure, which Kubernetes shows and retries.
pub fn run(node_name: String) -> Result<()> {
    let read = |name: &str| {
        let path = Path::new(ACCOUNT_FOLDER).join(name);
        fs::read_to_string(&path).cannot("read", path)
    };
    let (token, certificate_authority) = (Secret::new(read("token")?.trim()), read("ca.crt")?);
    enter_host()?;
    if needs_enrolment()? {
        let api = ApiAccess { endpoints: endpoints()?, certificate_authority };
        let facts = inspect::inspect_as(&api, Some(node_name), true)?;
        enrol::enrol_with(Enrolment { group: String::new(), instance: None, api, token }, facts)?;
    }
    info!("this host has its agent; see journalctl -u drover-agent there");
    loop {
        // A DaemonSet's pod that ends is started again.
        std::thread::park();
    }
}

fn enter_host() -> Result<()> {
    let refused = |cause: &dyn std::fmt::Display| {
        let cure = "its pod needs hostPID and the securityContext that `drover adopt` gives it";
        Failure::new("NotOnHost", format!("the installer cannot enter the host ({cause}); {cure}"))
    };
    if fs::read_link(HOST_MOUNTS).map_err(|it| refused(&it))? == fs::read_link("/proc/self/ns/mnt").unwrap_or_default()
    {
        return Err(refused(&"process 1 is in its own container"));
    }
    let mounts = File::open(HOST_MOUNTS).map_err(|it| refused(&it))?;
    move_into_link_name_space(mounts.as_fd(), Some(LinkNameSpaceType::Mount)).map_err(|it| refused(&it))
}

/// A host that got its agent over SSH gets its new tokens that way too.
fn needs_enrolment() -> Result<bool> {
    let Some(state) = State::load()? else { return Ok(true) };
    Ok(Path::new(KEY_PATH).exists() && !(Path::new(join::PROGRAM_PATH).exists() && join::has_working_token(&state)?))
}

/// The kubelet's comes first: the Service's address works only while kube-proxy does.
fn endpoints() -> Result<Vec<String>> {
    let kubeconfig = kubelet::find()?.and_then(|found| found.setup.kubeconfig()).unwrap_or_default();
    let own = kubeconfig["clusters"][0]["cluster"]["server"].as_str().filter(|url| url.starts_with("https://"));
    let [host, port] = ["HOST", "PORT"].map(|part| std::env::var(format!("KUBERNETES_SERVICE_{part}")).ok());
    let service = host.zip(port).map(|(host, port)| match host.contains(':') {
        true => format!("https://[{host}]:{port}"),
        false => format!("https://{host}:{port}"),
    });
    Ok(own.map(|url| url.trim_end_matches('/').into()).into_iter().chain(service).collect())
}
