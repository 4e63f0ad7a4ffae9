//! Turns manifests into the bundle that a host applies, and into the script that joins a host by hand. No I/O.
//!
//! Any change to what is rendered changes every group's revision. The golden test is there to make that deliberate.

mod containerd;
mod join_script;
mod kubelet;
mod system;
#[cfg(test)]
mod tests;

use drover_api::bundle::{Action, Bundle, DEFAULT_CRI_SOCKET, FORMAT, Step, Text, Trigger};
use drover_api::deckhouse::node_group::{CriType, NodeGroupSpec};
use drover_api::settings::{Settings, Version};
use drover_api::status::Reason;
pub use join_script::{JoinScript, join_script};

/// A Secret holds 1 MiB, and its metadata needs room too.
pub const BUNDLE_LIMIT_BYTES: usize = 900 * 1024;

const PUBLIC: u32 = 0o644;
const PRIVATE: u32 = 0o600;

/// The bundle for the hosts of NodeGroup `group`, whose name appears only in errors.
///
/// # Errors
/// `InvalidConfiguration` for a value that a host could not use, and `BundleTooLarge`.
pub fn bundle(group: &str, spec: &NodeGroupSpec, version: Version, settings: &Settings) -> Result<Bundle, Reason> {
    let invalid = |fault: String| Reason::new("InvalidConfiguration", format!("NodeGroup {group}: {fault}"));
    let proxy = settings.proxy.as_ref().map(system::proxy);
    let mut steps = system::steps(settings);

    let cri = spec.cri.as_ref();
    let cri_socket = if cri.and_then(|cri| cri.type_) == Some(CriType::NotManaged) {
        cri.and_then(|cri| cri.not_managed.clone()).unwrap_or_default().cri_socket_path
    } else {
        let options = cri.and_then(|cri| cri.containerd.clone()).unwrap_or_default();
        steps.extend(containerd::steps(&options, settings, proxy.as_ref()));
        DEFAULT_CRI_SOCKET.into()
    };
    let options = spec.kubelet.clone().unwrap_or_default();
    steps.extend(kubelet::steps(&options, &cri_socket, version, settings).map_err(invalid)?);
    steps.sort_by(|a, b| (a.weight, &a.name).cmp(&(b.weight, &b.name)));

    let certificate_authorities = settings.certificate_authorities.clone();
    let bundle = Bundle { format: FORMAT, proxy, certificate_authorities, steps };
    let size = bundle.to_json().len();
    if size > BUNDLE_LIMIT_BYTES {
        let message = format!(
            "the bundle of NodeGroup {group} has {size} bytes and the limit is {BUNDLE_LIMIT_BYTES}; \
             list fewer certificates or registries in FleetConfig"
        );
        return Err(Reason::new("BundleTooLarge", message));
    }
    Ok(bundle)
}

fn step(weight: u16, name: &str, actions: Vec<Action>) -> Step {
    Step { weight, name: name.into(), family: None, actions, triggers: Vec::new() }
}

/// A step whose files are inputs of `unit`.
fn step_for(unit: &str, weight: u16, name: &str, actions: Vec<Action>) -> Step {
    Step { triggers: vec![Trigger::Restart(unit.into())], ..step(weight, name, actions) }
}

fn file(path: impl Into<String>, mode: u32, content: Text) -> Action {
    Action::File { path: path.into(), mode, content }
}
