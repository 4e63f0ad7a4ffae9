//! A host's disk: the shared image, and over it the files that make this host itself.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use crate::process::Run;
use crate::{Account, Host, HostSpec, assets};

pub(crate) const CNI_CONFIG: &str = "etc/cni/net.d/10-lab.conflist";

pub(crate) fn format(host: &Host, spec: &HostSpec) -> Result<()> {
    let (disk, image) = (host.path("disk"), assets::host_image()?.join("root"));
    assets::remove_tree(&disk)?;
    let write = |path: &str, content: &str| -> Result<()> {
        let path = disk.join("upper").join(path);
        fs::create_dir_all(path.parent().context("a file needs a folder")?)?;
        Ok(fs::write(path, content)?)
    };

    let hostname = spec.hostname.clone().unwrap_or_else(|| host.name());
    write("etc/hostname", &format!("{hostname}\n"))?;
    write("etc/hosts", &format!("{}{} {hostname}\n", host.lab.read("etc-hosts")?, host.address()))?;
    write("etc/resolv.conf", &host.lab.read("resolv.conf")?)?;
    write("etc/machine-id", &fs::read_to_string("/proc/sys/kernel/random/uuid")?.replace('-', ""))?;
    for account in [Account::Key, Account::KeyWithSudoPassword, Account::KeyWithoutSudo] {
        write(&format!("etc/ssh/lab-keys/{}", account.user()), &host.lab.read("ssh-key.pub")?)?;
    }
    for algorithm in ["ed25519", "ecdsa"] {
        let key = disk.join(format!("upper/etc/ssh/ssh_host_{algorithm}_key"));
        Command::new("ssh-keygen").args(["-q", "-t", algorithm, "-N", "", "-C", "", "-f"]).arg(key).run()?;
    }
    if !spec.without_cni_config {
        write(CNI_CONFIG, &cni_config(host))?;
    }

    // containerd's overlays cannot lie on another overlay, so all of /var/lib is a real folder.
    Command::new("cp").arg("--archive").arg(image.join("var/lib")).arg(disk.join("var-lib")).run()?;
    symlink(image, disk.join("lower"))?;
    Ok(fs::create_dir(disk.join("root"))?)
}

pub(crate) fn cni_config(host: &Host) -> String {
    let addresses = json!({"type": "host-local", "subnet": host.pod_network(), "dataDir": "/run/cni-addresses"});
    let bridge = json!({"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": addresses});
    json!({"cniVersion": "0.4.0", "name": "lab", "plugins": [bridge]}).to_string()
}
