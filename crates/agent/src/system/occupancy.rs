//! Refuses to take over what someone else is using. Clean-up would later delete it as drover's own.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use drover_api::bundle::DEFAULT_KUBELET_ROOT;

use super::files;
use crate::failure::{Failure, Result};

/// What a kubelet keeps in its root. Only these are cleaned, since the root may be a disk that holds other things too.
pub const KUBELET_DIRECTORIES: [&str; 7] =
    ["pods", "plugins", "plugins_registry", "device-plugins", "pod-resources", "checkpoints", "image_manager"];
const KUBELET_PORT: u16 = 10250;
/// In /proc/net/tcp.
const LISTENING: &str = "0A";

/// k3s, MicroK8s and the like run a kubelet inside a program of another name, and keep its credentials elsewhere.
pub fn refuse_hidden_kubelet() -> Result<()> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
    if tables.iter().any(|table| has_listener(table, KUBELET_PORT)) {
        let message = format!(
            "a program listens on the kubelet's port, {KUBELET_PORT}; if this host is a node, such as of k3s, take it out of that cluster first"
        );
        return Err(Failure::new("HostInUse", message));
    }
    refuse_used_root(Path::new(DEFAULT_KUBELET_ROOT))
}

/// In the default root, all but pods is a kubelet's litter. Anywhere else it may be anyone's data.
pub fn refuse_used_root(root: &Path) -> Result<()> {
    let names: &[&str] = if root == Path::new(DEFAULT_KUBELET_ROOT) { &["pods"] } else { &KUBELET_DIRECTORIES };
    for directory in names.iter().map(|name| root.join(name)) {
        if files::list(&directory)?.iter().any(|entry| !entry.ends_with("lost+found")) {
            let cure = "a kubelet would take it for its own. Move it away, or set another kubelet.rootDir";
            return Err(Failure::new("HostInUse", format!("{} is not empty, and {cure}", directory.display())));
        }
    }
    Ok(())
}

/// Fails if the TOML file gives one of these dotted keys another value. One that cannot be read starts no program.
pub fn refuse_other_settings(path: &Path, expected: &BTreeMap<String, String>) -> Result<()> {
    let text = String::from_utf8_lossy(&files::read(path)?.unwrap_or_default()).into_owned();
    let document = toml::Value::Table(text.parse().unwrap_or_default());
    for (key, value) in expected {
        let found = key.split('.').try_fold(&document, |table, part| table.get(part)).and_then(toml::Value::as_str);
        if let Some(found) = found.filter(|found| !found.is_empty() && Path::new(found) != Path::new(value)) {
            let message = format!(
                "{} sets {key} to {found:?}, and replacing it would cut off what is there; remove that line, or set the group's cri.type to NotManaged",
                path.display()
            );
            return Err(Failure::new("HostInUse", message));
        }
    }
    Ok(())
}

fn has_listener(table: &str, port: u16) -> bool {
    table.lines().any(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, state, ..] => state == LISTENING && local.ends_with(&format!(":{port:04X}")),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listener_on_the_port_counts() {
        assert!(has_listener("0: 00000000:280A 00000000:0000 0A 0", KUBELET_PORT));
        assert!(!has_listener(
            "0: 0100007F:280A 0100007F:9000 01 0\n1: 00000000:0016 00000000:280A 0A 0",
            KUBELET_PORT
        ));
    }

    #[test]
    fn a_root_with_data_under_a_kubelets_names_is_refused() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["other/data", "checkpoints", "pods/lost+found"] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        refuse_used_root(root.path()).unwrap();
        fs::write(root.path().join("checkpoints/model"), "").unwrap();
        assert!(refuse_used_root(root.path()).unwrap_err().reason.message.contains("checkpoints is not empty"));
    }

    #[test]
    fn a_file_that_keeps_data_elsewhere_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let expected =
            [("root", "/var/lib/a"), ("grpc.address", "/run/a")].map(|(key, value)| (key.into(), value.into())).into();
        let is_refused = |text| {
            fs::write(&file, text).unwrap();
            refuse_other_settings(file.path(), &expected).is_err()
        };
        assert!(is_refused("root = '/data'") && is_refused("[grpc]\naddress = '/run/b'"));
        assert!(!is_refused("root = '/var/lib/a/'\n#state = '/x'\n[other]\nroot = '/data'") && !is_refused(""));
    }
}
