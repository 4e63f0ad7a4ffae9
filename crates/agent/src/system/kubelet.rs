//! Finds a kubelet on this host, whoever set it up: where it keeps things, and whom it belongs to.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_api::bundle::{DEFAULT_CRI_SOCKET, DEFAULT_KUBELET_ROOT, KUBECONFIG_PATH, KubeletLayout, STATIC_PODS_PATH};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::files;
use crate::client::certificates;
use crate::failure::{FileContext, Result};

/// Where a kubelet keeps certificates unless told otherwise, whatever its root.
const DEFAULT_CERTIFICATE_DIR: &str = "/var/lib/kubelet/pki";
const CLIENT_CERTIFICATE: &str = "kubelet-client-current.pem";
const FIRST_CERTIFICATE: &str = "kubelet-client-first.pem";
/// Where kubeadm and the clouds' images keep what a stopped kubelet would start from.
const USUAL_KUBECONFIGS: [&str; 3] =
    [KUBECONFIG_PATH, "/etc/kubernetes/bootstrap-kubelet.conf", "/var/lib/kubelet/kubeconfig"];
const USUAL_CONFIGURATION: &str = "/var/lib/kubelet/config.yaml";
const START_WAIT: Duration = Duration::from_secs(30);
const START_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KubeletSetup {
    pub root_dir: PathBuf,
    pub cri_socket: PathBuf,
    pub certificate_dir: PathBuf,
    pub static_pods: PathBuf,
    pub kubeconfigs: Vec<PathBuf>,
}

pub struct Found {
    pub setup: KubeletSetup,
    pub is_running: bool,
    /// If it is not the host name.
    pub node_name: Option<String>,
}

/// The kubelet that is running or has credentials.
pub fn find() -> Result<Option<Found>> {
    let arguments = running()?;
    let flags = Flags(arguments.as_deref().unwrap_or_default());
    let setup = flags.setup();
    // The package's unit starts a kubelet every few seconds, which exits for want of the files that it names.
    let is_standalone = arguments.is_some() && flags.get("kubeconfig").is_none();
    if !is_standalone && setup.credentials()?.is_empty() {
        return Ok(None);
    }
    let certified = setup.client_certificate(|certificate| {
        let name = certificate.subject().iter_common_name().next()?.as_str().ok()?;
        Some(name.strip_prefix("system:node:")?.to_owned())
    });
    let node_name = certified.or_else(|| flags.get("hostname-override").map(str::to_lowercase));
    Ok(Some(Found { setup, is_running: arguments.is_some(), node_name }))
}

/// The arguments of the running kubelet, leaving out those of clusters in containers.
pub fn running() -> Result<Option<Vec<String>>> {
    let own_namespace = fs::read_link("/proc/self/ns/pid").ok();
    let is_kubelet = |process: &PathBuf| {
        fs::read(process.join("comm")).is_ok_and(|name| name == b"kubelet\n")
            && fs::read_link(process.join("ns/pid")).ok() == own_namespace
    };
    let mut kubelets = files::list(Path::new("/proc"))?.into_iter().filter(is_kubelet);
    let line =
        kubelets.find_map(|process| fs::read_to_string(process.join("cmdline")).ok().filter(|it| !it.is_empty()));
    Ok(line.map(|line| line.split('\0').map(String::from).collect()))
}

/// After a boot, the agent may be up first. None if no kubelet starts in time.
fn arguments_once_started() -> Result<Vec<String>> {
    let deadline = Instant::now() + START_WAIT;
    loop {
        match running()? {
            None if Instant::now() < deadline => sleep(START_POLL),
            arguments => return Ok(arguments.unwrap_or_default()),
        }
    }
}

/// What the kubelet was told, by a flag or in its configuration file.
pub fn setting(flag: &str, field: &str) -> Result<Option<String>> {
    let arguments = arguments_once_started()?;
    let flags = Flags(&arguments);
    Ok(flags.get(flag).or(flags.configuration()[field].as_str()).map(String::from))
}

impl KubeletSetup {
    /// Its kubeconfig, with paths that mean the same in any folder.
    pub fn kubeconfig(&self) -> Option<Value> {
        let (path, mut document) = self.kubeconfigs.iter().find_map(|path| Some((path, read_yaml(path)?)))?;
        for pointer in [
            "/clusters/0/cluster/certificate-authority",
            "/users/0/user/client-certificate",
            "/users/0/user/client-key",
        ] {
            if let Some(Value::String(file)) = document.pointer_mut(pointer) {
                *file = path.parent()?.join(&file).to_str()?.into();
            }
        }
        document["clusters"][0]["cluster"].is_object().then_some(document)
    }

    /// Of a kubelet that drover set up.
    pub fn managed(layout: &KubeletLayout) -> Self {
        Self {
            root_dir: layout.root_dir.as_str().into(),
            cri_socket: layout.cri_socket.as_str().into(),
            certificate_dir: DEFAULT_CERTIFICATE_DIR.into(),
            static_pods: STATIC_PODS_PATH.into(),
            kubeconfigs: vec![KUBECONFIG_PATH.into()],
        }
    }

    /// The files that let it into a cluster, as far as they exist.
    pub fn credentials(&self) -> Result<Vec<PathBuf>> {
        // The directory may be shared, and a self-signed kubelet.crt admits nobody.
        let is_issued = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            // With a dot, it is one that was being written.
            ["kubelet-client", ".kubelet-client", "kubelet-server"].iter().any(|prefix| name.starts_with(prefix))
        };
        let issued = files::list(&self.certificate_dir)?.into_iter().filter(is_issued);
        Ok(self.kubeconfigs.iter().filter(|path| path.exists()).cloned().chain(issued).collect())
    }

    /// Whether one of its kubeconfigs trusts one of the certificates in `authority`.
    pub fn trusts(&self, authority: &str) -> bool {
        let ours = certificates(authority);
        let theirs = self.kubeconfigs.iter().filter_map(|path| authority_in(path)).flat_map(|pem| certificates(&pem));
        theirs.into_iter().any(|theirs| ours.iter().any(|ours| ours.der() == theirs.der()))
    }

    /// In the kubelet's own layout, a file and a link to it, so that it rotates this certificate as any other.
    pub fn store_client_certificate(&self, certificate_and_key: &[u8]) -> Result<()> {
        let (file, link) = (self.certificate_dir.join(FIRST_CERTIFICATE), self.client_certificate_path());
        fs::create_dir_all(&self.certificate_dir).cannot("create", &self.certificate_dir)?;
        files::replace(&file, certificate_and_key, files::PRIVATE)?;
        std::os::unix::fs::symlink(&file, &link).cannot("create", &link)
    }

    pub fn client_certificate_path(&self) -> PathBuf {
        self.certificate_dir.join(CLIENT_CERTIFICATE)
    }

    pub fn has_valid_certificate(&self) -> bool {
        self.client_certificate(|certificate| Some(certificate.validity().is_valid())) == Some(true)
    }

    fn client_certificate<T>(&self, read: impl FnOnce(&X509Certificate) -> Option<T>) -> Option<T> {
        let chain = certificates(&fs::read_to_string(self.client_certificate_path()).ok()?);
        read(&X509Certificate::from_der(chain.first()?.der()).ok()?.1)
    }
}

struct Flags<'a>(&'a [String]);

impl Flags<'_> {
    /// The last of `--name=value` and `--name value`.
    fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.iter().enumerate().rev().find_map(|(index, argument)| {
            match argument.strip_prefix("--")?.strip_prefix(name)? {
                "" => self.0.get(index + 1).map(String::as_str),
                rest => rest.strip_prefix('='),
            }
        });
        value.filter(|value| !value.is_empty())
    }

    fn configuration(&self) -> Value {
        read_yaml(Path::new(self.get("config").unwrap_or(USUAL_CONFIGURATION))).unwrap_or_default()
    }

    fn setup(&self) -> KubeletSetup {
        let configuration = self.configuration();
        let setting = |flag, field: &str| self.get(flag).or(configuration[field].as_str().filter(|it| !it.is_empty()));
        let socket = setting("container-runtime-endpoint", "containerRuntimeEndpoint").unwrap_or(DEFAULT_CRI_SOCKET);
        let named = ["kubeconfig", "bootstrap-kubeconfig"].map(|flag| self.get(flag));
        let kubeconfigs =
            if named[0].is_some() { named.into_iter().flatten().collect() } else { USUAL_KUBECONFIGS.to_vec() };
        // A service's working directory is /.
        let absolute = |path: &str| Path::new("/").join(path);
        KubeletSetup {
            root_dir: absolute(self.get("root-dir").unwrap_or(DEFAULT_KUBELET_ROOT)),
            cri_socket: absolute(socket.trim_start_matches("unix://")),
            certificate_dir: absolute(self.get("cert-dir").unwrap_or(DEFAULT_CERTIFICATE_DIR)),
            static_pods: absolute(setting("pod-manifest-path", "staticPodPath").unwrap_or(STATIC_PODS_PATH)),
            kubeconfigs: kubeconfigs.into_iter().map(absolute).collect(),
        }
    }
}

fn authority_in(kubeconfig: &Path) -> Option<String> {
    let document = read_yaml(kubeconfig)?;
    let cluster = &document["clusters"][0]["cluster"];
    match cluster["certificate-authority-data"].as_str() {
        Some(data) => String::from_utf8(STANDARD.decode(data).ok()?).ok(),
        None => fs::read_to_string(kubeconfig.parent()?.join(cluster["certificate-authority"].as_str()?)).ok(),
    }
}

fn read_yaml(path: &Path) -> Option<Value> {
    serde_saphyr::from_str(&fs::read_to_string(path).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pem(body: &str) -> String {
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(body))
    }

    #[test]
    fn flags_beat_the_configuration_file_and_both_spellings_are_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "staticPodPath: /pods\ncontainerRuntimeEndpoint: unix:///unused\n").unwrap();
        let line = format!(
            "kubelet --root-dir=/old --root-dir /data --root-directory=/no --kubeconfig=/k --config {} \
             --container-runtime-endpoint=unix:///run/crio.sock",
            file.path().display()
        );
        let expected = KubeletSetup {
            root_dir: "/data".into(),
            cri_socket: "/run/crio.sock".into(),
            certificate_dir: DEFAULT_CERTIFICATE_DIR.into(),
            static_pods: "/pods".into(),
            kubeconfigs: vec!["/k".into()],
        };
        assert_eq!(Flags(&line.split(' ').map(String::from).collect::<Vec<_>>()).setup(), expected);
    }

    #[test]
    fn a_cluster_is_known_by_any_of_its_authorities_inline_or_in_a_file() {
        let directory = tempfile::tempdir().unwrap();
        let kubeconfig = directory.path().join("kubelet.conf");
        fs::write(directory.path().join("ca.crt"), pem("ours")).unwrap();
        let layout = KubeletLayout { root_dir: "/r".into(), cri_socket: "/s".into() };
        let setup = KubeletSetup { kubeconfigs: vec![kubeconfig.clone()], ..KubeletSetup::managed(&layout) };
        let inline = format!("certificate-authority-data: {}", STANDARD.encode(pem("ours")));
        for field in ["certificate-authority: ca.crt", &inline] {
            fs::write(&kubeconfig, format!("clusters:\n- cluster:\n    {field}\n")).unwrap();
            assert!(setup.trusts(&(pem("next") + &pem("ours"))));
            assert!(!setup.trusts(&pem("other")));
        }
    }
}
