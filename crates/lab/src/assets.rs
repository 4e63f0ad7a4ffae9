//! Programs and images that all labs share, installed on first use and cached between runs.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anyhow::{Context, Result, ensure};

use crate::network::MIRROR_ADDRESS;
use crate::process::{Run, tail};
use crate::{Mode, PASSWORD};

pub const KUBERNETES_VERSION: &str = "v1.34.3";
const HELM_VERSION: &str = "4.2.0";

const PROGRESS_PERIOD: Duration = Duration::from_secs(15);

const FETCH_KUBERNETES: &str = include_str!("../scripts/fetch-kubernetes.sh");
const FETCH_HELM: &str = include_str!("../scripts/fetch-helm.sh");
const FETCH_CONTAINERD: &str = include_str!("../scripts/fetch-containerd.sh");
const FETCH_OPENSTACK: &str = include_str!("../scripts/fetch-openstack.sh");
pub(crate) const UNPACK_PACKAGE: &str = include_str!("../scripts/unpack-package.sh");
const INSTALL_PYTHON_PACKAGES: &str = include_str!("../scripts/install-python-packages.sh");
const BUILD_HOST_IMAGE: &str = include_str!("../scripts/build-host-image.sh");

/// What real hosts need of the machine, as (program, package). None of these packages starts a service.
const MACHINE_TOOLS: [(&str, &str); 9] = [
    ("apt-ftparchive", "apt-utils"),
    ("buildah", "buildah"),
    ("curl", "curl"),
    ("ip", "iproute2"),
    ("iptables", "iptables"),
    ("mmdebstrap", "mmdebstrap"),
    ("runc", "runc"),
    ("ssh-keygen", "openssh-client"),
    ("xz", "xz-utils"),
];

/// Installs now whatever a lab of this mode would install on first use.
pub fn prepare_assets(mode: Mode) -> Result<()> {
    if mode == Mode::Isolated {
        install_machine_tools()?;
        host_image()?;
        tinyproxy()?;
        crate::browser::install_chromium()?;
    }
    kubernetes().and_then(|_| etcd()).and_then(|_| moto_python()).map(drop)
}

/// The folder with the control plane's programs, kubectl and the kubelet.
pub(crate) fn kubernetes() -> Result<PathBuf> {
    let arguments =
        [KUBERNETES_VERSION, "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kubelet"];
    cached(&format!("kubernetes-{KUBERNETES_VERSION}"), FETCH_KUBERNETES, &arguments)
}

/// A folder with one release's `kubelet` and `kubelet.sha256`, and for an older one its `kubeadm`.
pub(crate) fn kubelet(version: &str) -> Result<PathBuf> {
    if version == KUBERNETES_VERSION {
        return kubernetes();
    }
    cached(&format!("kubelet-{version}"), FETCH_KUBERNETES, &[version, "kubelet", "kubeadm"])
}

pub fn helm() -> Result<PathBuf> {
    Ok(cached("helm", FETCH_HELM, &[HELM_VERSION])?.join("helm"))
}

/// An apt repository with the containerd of a Debian release.
pub(crate) fn containerd(suite: &str) -> Result<PathBuf> {
    cached(&format!("containerd-{suite}"), FETCH_CONTAINERD, &[suite])
}

pub(crate) fn etcd() -> Result<PathBuf> {
    Ok(cached("etcd", UNPACK_PACKAGE, &["etcd-server"])?.join("usr/bin/etcd"))
}

pub(crate) fn prometheus() -> Result<PathBuf> {
    Ok(cached("prometheus", UNPACK_PACKAGE, &["prometheus"])?.join("usr/bin/prometheus"))
}

/// A Python that has sushy-tools.
pub(crate) fn bmc_python() -> Result<PathBuf> {
    Ok(cached("sushy-tools", INSTALL_PYTHON_PACKAGES, &["sushy-tools==2.2.0"])?.join("bin/python"))
}

/// A Python that has moto. EC2 and IAM need none of its extras.
pub(crate) fn moto_python() -> Result<PathBuf> {
    Ok(cached("moto", INSTALL_PYTHON_PACKAGES, &["moto==5.2.7"])?.join("bin/python"))
}

/// A Python that has the official `openstack` client.
pub fn openstack_python() -> Result<PathBuf> {
    Ok(cached("openstack-client", INSTALL_PYTHON_PACKAGES, &["python-openstackclient==10.5.0"])?.join("bin/python"))
}

/// A root file system with the distribution's OpenStack.
pub(crate) fn openstack_root() -> Result<PathBuf> {
    cached("openstack", FETCH_OPENSTACK, &[])
}

pub(crate) fn tinyproxy() -> Result<PathBuf> {
    Ok(cached("tinyproxy", UNPACK_PACKAGE, &["tinyproxy-bin"])?.join("usr/bin/tinyproxy"))
}

/// The folder with `root`, `apt` and `registry`.
pub(crate) fn host_image() -> Result<PathBuf> {
    cached("host-image", BUILD_HOST_IMAGE, &[&format!("http://{MIRROR_ADDRESS}/apt"), PASSWORD])
}

pub(crate) fn install_machine_tools() -> Result<()> {
    let _lock = lock(&cache_folder()?.join("machine-tools.lock"))?;
    let path = env::var_os("PATH").unwrap_or_default();
    let installed = |program| env::split_paths(&path).any(|folder| folder.join(program).exists());
    let missing: Vec<_> = MACHINE_TOOLS.iter().filter(|tool| !installed(tool.0)).map(|tool| tool.1).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let packages = missing.join(" ");
    eprintln!("Installing {packages} with apt");
    Command::new("sh")
        .args(["-c", &format!("apt-get update; apt-get install --yes --no-install-recommends {packages}")])
        .env("DEBIAN_FRONTEND", "noninteractive")
        .run()
        .with_context(|| format!("the lab needs these packages; install them and try again: {packages}"))?;
    Ok(())
}

/// The folder that `script` fills. It is named for the script's text, so a changed script builds anew.
pub(crate) fn cached(name: &str, script: &str, arguments: &[&str]) -> Result<PathBuf> {
    let mut recipe = DefaultHasher::new();
    (script, arguments).hash(&mut recipe);
    let cache = cache_folder()?;
    let folder = cache.join(format!("{name}-{:016x}", recipe.finish()));
    if folder.exists() {
        return Ok(folder);
    }
    let _lock = lock(&cache.join(format!("{name}.lock")))?;
    if folder.exists() {
        return Ok(folder);
    }

    let (partial, log_path) = (cache.join(format!("{name}.partial")), cache.join(format!("{name}.log")));
    eprintln!("Preparing {name}, once (log: {})", log_path.display());
    let started = Instant::now();
    remove_tree(&partial)?;
    fs::create_dir(&partial)?;
    let log = File::create(&log_path)?;
    let mut shell = Command::new("bash");
    shell.args(["-c", script, name]).args(arguments);
    let child = shell.current_dir(&partial).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
    let status = wait_with_progress(child, &log_path)?;
    ensure!(status.success(), "cannot prepare {name}:\n{}", tail(&fs::read_to_string(&log_path)?, 15));
    fs::rename(&partial, &folder)?;
    eprintln!("Prepared {name} in {} s", started.elapsed().as_secs());
    Ok(folder)
}

fn wait_with_progress(mut child: Child, log: &Path) -> Result<ExitStatus> {
    let (started, (sender, exited)) = (Instant::now(), mpsc::channel());
    thread::spawn(move || sender.send(child.wait()));
    loop {
        match exited.recv_timeout(PROGRESS_PERIOD) {
            Err(RecvTimeoutError::Timeout) => {
                eprintln!("  {:>3} s  {}", started.elapsed().as_secs(), tail(&fs::read_to_string(log)?, 1));
            }
            status => return Ok(status??),
        }
    }
}

fn cache_folder() -> Result<PathBuf> {
    own_folder("/var/cache", ".cache")
}

/// The lab's folder under `system` for root, and under `in_home` for anyone else.
pub(crate) fn own_folder(system: &str, in_home: &str) -> Result<PathBuf> {
    let parent = match rustix::process::geteuid().is_root() {
        true => PathBuf::from(system),
        false => env::home_dir().context("set HOME to a folder that you can write to")?.join(in_home),
    };
    let folder = parent.join("drover-lab");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

pub(crate) fn lock(path: &Path) -> Result<File> {
    let file = File::create(path)?;
    file.lock()?;
    Ok(file)
}

pub(crate) fn remove_tree(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", folder.display())),
    }
}
