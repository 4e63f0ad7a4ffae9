//! What hosts download from: an apt repository, a Kubernetes release site, an image registry, and a proxy to them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::assets::{self, KUBERNETES_VERSION};
use crate::network::{CONTROL_ADDRESS, MIRROR_ADDRESS};
use crate::pki::Authority;
use crate::{Lab, PASSWORD, PATIENCE, wait_until};

/// Has `/bin/sh`, sleeps by default and ends on SIGTERM. It is the sandbox image too.
pub const IMAGE: &str = "lab.local/busybox:1";

pub(crate) const REGISTRY_USER: &str = "puller";
pub(crate) const REGISTRY_PORT: u16 = 5000;
pub(crate) const LISTENING: &str = "The mirror is listening.";
const PROXY_PORT: u16 = 3128;

#[derive(Clone, Debug)]
pub struct Mirror {
    pub(crate) lab: Lab,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Corrupt,
    Hold,
}

impl Lab {
    pub fn mirror(&self) -> Mirror {
        Mirror { lab: self.clone() }
    }
}

impl Mirror {
    pub fn release_url(&self) -> String {
        format!("http://{MIRROR_ADDRESS}/release")
    }

    /// The same files, for those who trust [`Self::authority`].
    pub fn https_release_url(&self) -> String {
        format!("https://{MIRROR_ADDRESS}/release")
    }

    /// Needs [`Self::authority`] and a login.
    pub fn registry_url(&self) -> String {
        format!("https://{MIRROR_ADDRESS}:{REGISTRY_PORT}")
    }

    /// The private CA of the mirror and registry, in PEM. It is not the cluster's.
    pub fn authority(&self) -> Result<String> {
        self.lab.read("pki/mirror-ca.crt")
    }

    /// The path in the URL of the kubelet that matches the control plane.
    pub fn kubelet_path(&self) -> String {
        format!("{}/kubelet", release_path(KUBERNETES_VERSION))
    }

    /// Serves the kubelet of one more release, such as `v1.33.4`.
    pub fn add_release(&self, version: &str) -> Result<()> {
        let folder = self.lab.path("www").join(release_folder(version));
        fs::create_dir_all(&folder)?;
        Ok(symlink(assets::kubelet(version)?, folder.join(architecture()))?)
    }

    /// Serves the containerd of a Debian release such as `trixie`, and returns the URL of that apt repository.
    pub fn add_containerd(&self, suite: &str) -> Result<String> {
        symlink(assets::containerd(suite)?, self.lab.path("www").join(suite))?;
        Ok(format!("http://{MIRROR_ADDRESS}/{suite}"))
    }

    /// Serves the file at this URL path with a wrong first byte, until [`Self::mend`].
    pub fn corrupt(&self, path: &str) -> Result<()> {
        Ok(fs::write(self.marker(Fault::Corrupt, path), "")?)
    }

    /// Leaves requests for this URL path unanswered until [`Self::mend`].
    pub fn hold(&self, path: &str) -> Result<()> {
        Ok(fs::write(self.marker(Fault::Hold, path), "")?)
    }

    pub fn mend(&self, path: &str) -> Result<()> {
        let markers = [Fault::Corrupt, Fault::Hold].map(|fault| self.marker(fault, path));
        Ok(markers.iter().filter(|marker| marker.exists()).try_for_each(fs::remove_file)?)
    }

    /// A line for each request as it arrives: `CLIENT-ADDRESS PORT METHOD PATH`.
    pub fn log(&self) -> String {
        self.lab.daemon("mirror").log()
    }

    /// Starts tinyproxy, and returns its URL.
    pub fn start_proxy(&self) -> Result<String> {
        let (config, daemon) = (self.lab.path("tinyproxy.conf"), self.lab.daemon("proxy"));
        let log = self.lab.path("proxy-requests.log");
        let settings = format!("Listen {CONTROL_ADDRESS}\nPort {PROXY_PORT}\nTimeout 600\nLogLevel Info\n");
        fs::write(&config, format!("{settings}LogFile \"{}\"\n", log.display()))?;
        daemon.start(self.lab.command(assets::tinyproxy()?).args(["-d", "-c"]).arg(config))?;
        wait_until("the proxy to listen", PATIENCE, || {
            daemon.check()?;
            Ok(self.proxy_log().is_ok_and(|log| log.contains("Accepting connections")))
        })?;
        Ok(format!("http://{CONTROL_ADDRESS}:{PROXY_PORT}"))
    }

    /// Starts a Prometheus that scrapes nothing, and returns its URL.
    pub fn start_prometheus(&self) -> Result<String> {
        let (address, daemon) = (format!("{CONTROL_ADDRESS}:9090"), self.lab.daemon("prometheus"));
        let storage = format!("--storage.tsdb.path={}", self.lab.path("prometheus").display());
        let flags = ["--config.file=/dev/null", &format!("--web.listen-address={address}"), &storage];
        daemon.start(self.lab.command(assets::prometheus()?).args(flags))?;
        wait_until("Prometheus to listen", PATIENCE, || {
            daemon.check()?;
            Ok(daemon.log().contains("ready to receive web requests"))
        })?;
        Ok(format!("http://{address}"))
    }

    pub fn proxy_log(&self) -> Result<String> {
        self.lab.read("proxy-requests.log")
    }

    pub(crate) fn start(&self) -> Result<()> {
        let (image, www) = (assets::host_image()?, self.lab.path("www"));
        self.add_release(KUBERNETES_VERSION)?;
        symlink(image.join("apt"), www.join("apt"))?;
        fs::create_dir(www.join("v2"))?;
        symlink(image.join("registry/busybox"), www.join("v2/busybox"))?;
        fs::create_dir(self.lab.path("mirror-faults"))?;
        Authority::create(&self.lab.path("pki"), "mirror-ca", "lab mirror CA")?
            .issue_server("mirror", &[MIRROR_ADDRESS])?;
        let daemon = self.lab.daemon("mirror");
        daemon.start(self.lab.own_program()?.arg("mirror"))?;
        wait_until("the mirror to listen", PATIENCE, || daemon.check().map(|()| daemon.log().contains(LISTENING)))
    }

    pub(crate) fn marker(&self, fault: Fault, path: &str) -> PathBuf {
        self.lab.path("mirror-faults").join(format!("{fault:?}{}", path.replace('/', "_")))
    }
}

/// The `Authorization` header that the registry demands.
pub(crate) fn registry_authorization() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{REGISTRY_USER}:{PASSWORD}")))
}

/// The path in the URL of the folder with a release's programs.
pub(crate) fn release_path(version: &str) -> String {
    format!("/{}/{}", release_folder(version), architecture())
}

fn release_folder(version: &str) -> String {
    format!("release/{version}/bin/linux")
}

fn architecture() -> &'static str {
    if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }
}
