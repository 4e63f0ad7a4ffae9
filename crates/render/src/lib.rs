//! Turns manifests into the bundle that a host applies, and into the script that joins a host by hand. No I/O.
//!
//! Any change to what is rendered changes every group's revision. The golden test is there to make that deliberate.

mod adopted;
mod balancer;
mod cloud;
mod conduct;
mod containerd;
mod join_script;
mod kubelet;
mod policy;
mod repair;
mod resources;
mod scripts;
mod system;
#[cfg(test)]
mod tests;
mod trust;
mod users;

use std::collections::BTreeMap;
use std::time::Duration;

pub use cloud::PROVIDER_UNKNOWN;
pub use conduct::{Conduct, ScaleDown};
use drover_api::bundle::{
    Action, Bundle, DEFAULT_CRI_SOCKET, FORMAT, Hosts, KUBELET_MINOR, PINNING, RUNTIME_MANAGER, Step, Text, Trigger,
    revision_of, runtime_manager,
};
use drover_api::cloud::CloudProviderSpec;
use drover_api::deckhouse::node_group::{CriType, NodeGroupSpec};
use drover_api::deckhouse::node_group_configuration::NodeGroupConfiguration;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::policy::NodePolicy;
use drover_api::settings::{Settings, Version};
use drover_api::status::Reason;
pub use join_script::{JoinScript, join_script, user_data};
pub use kubelet::DEFAULT_MAX_PODS;
pub use repair::{Alarm, RepairRules};
pub use scripts::check_script;
pub use users::{Account, account, grants};

/// A Secret holds 1 MiB, and its metadata needs room too.
pub const BUNDLE_LIMIT_BYTES: usize = 900 * 1024;

const PUBLIC: u32 = 0o644;
const PRIVATE: u32 = 0o600;

/// What one group's bundle is made from. The lists may hold objects for other groups, in any order.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub group: &'a str,
    pub spec: &'a NodeGroupSpec,
    pub version: Version,
    pub settings: &'a Settings,
    pub scripts: &'a [&'a NodeGroupConfiguration],
    pub users: &'a [&'a NodeUser],
    pub policies: &'a [&'a NodePolicy],
    /// `None` if the group has none, or could mean several.
    pub provider: Option<&'a CloudProviderSpec>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub bundle: Bundle,
    pub revision: String,
    /// `None` if there are no scripts, or they are never run again.
    pub rerun_every: Option<Duration>,
}

/// Why there is no bundle, and which object is to be corrected.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub culprit: Culprit,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Culprit {
    Group,
    Script(String),
    Policy(String),
}

/// Whether an object with these `nodeGroups` is for `group`.
pub fn selects(node_groups: &[String], group: &str) -> bool {
    node_groups.iter().any(|named| named == "*" || named == group)
}

/// # Errors
/// Every script that does not render, or else the first setting that a host could not use. Never none.
pub fn bundle(inputs: Inputs<'_>) -> Result<Output, Vec<Fault>> {
    let Inputs { spec, version, settings, .. } = inputs;
    let policy = policy::Policy::of(inputs.group, inputs.policies)?;
    let scripts = scripts::steps(inputs, policy.script_limit)?;
    let rerun_every = policy.rerun_every.filter(|_| !scripts.is_empty());
    let (cri, options) = (spec.cri.clone().unwrap_or_default(), spec.kubelet.clone().unwrap_or_default());
    let is_managed = cri.type_ != Some(CriType::NotManaged);
    let proxy = settings.proxy.as_ref().map(system::proxy);
    let accounts = users::accounts(inputs.group, inputs.users);

    let mut steps =
        system::steps(&policy.os, &options, proxy.as_ref(), is_managed).map_err(|it| it.of_group(inputs))?;
    let mut packages = Vec::new();
    let mut socket = cri.not_managed.clone().unwrap_or_default().cri_socket_path;
    if is_managed {
        packages.push(containerd::package(&cri, &policy.containerd).map_err(|it| policy.blame(it, "containerd"))?);
        steps.extend(containerd::steps(&cri, settings, proxy.is_some()));
        socket = DEFAULT_CRI_SOCKET.into();
    }
    let layout = kubelet::layout(&options, &socket).map_err(|it| it.of_group(inputs))?;
    let declared = resources::declared(&options).map_err(|it| it.of_group(inputs))?;
    let resources =
        resources::resolve(declared, &options, &policy.kubelet).map_err(|it| policy.blame(it, "kubelet"))?;
    let footing = [
        (KUBELET_MINOR, format!("1.{}", version.minor)),
        ("the kubelet's root directory", layout.root_dir.clone()),
        (RUNTIME_MANAGER, runtime_manager(is_managed).into()),
        ("the runtime's socket", layout.cri_socket.clone()),
        (PINNING, resources.pinning.clone()),
    ];
    steps.extend(kubelet::steps(&options, layout, resources, version, settings));
    let needs_sudo = accounts.iter().any(|user| user.is_sudoer);
    steps.extend(system::install(|family| {
        [packages.clone(), system::tools(needs_sudo), balancer::packages(family).into(), system::declared(&policy.os)]
    }));
    steps.extend(trust::steps(&settings.certificate_authorities, is_managed));
    steps.extend([balancer::step(settings), step(0, "configure-users", vec![Action::Users(accounts)])]);
    adopted::add_steps(&mut steps, inputs, &policy, &packages, needs_sudo)?;
    if scripts.iter().any(scripts::mentions_kubectl) {
        steps.push(Step { hosts: Some(Hosts::All), ..kubelet::kubectl(version, settings) });
    }
    steps.extend(scripts);
    steps.sort_by(|a, b| (a.weight, &a.name).cmp(&(b.weight, &b.name)));

    let bundle = Bundle {
        format: FORMAT,
        proxy,
        certificate_authorities: settings.certificate_authorities.clone(),
        footing: BTreeMap::from(footing.map(|(name, value)| (name.into(), value))),
        steps,
    };
    let json = bundle.to_json();
    check_size(inputs.group, &bundle, json.len())?;
    Ok(Output { bundle, revision: revision_of(&json), rerun_every })
}

fn check_size(group: &str, bundle: &Bundle, size: usize) -> Result<(), Vec<Fault>> {
    if size <= BUNDLE_LIMIT_BYTES {
        return Ok(());
    }
    let sizes = bundle.steps.iter().map(|step| (serde_json::to_vec(step).map_or(0, |json| json.len()), step));
    let largest = sizes.max_by_key(|(bytes, _)| *bytes);
    let share =
        largest.map(|(bytes, step)| format!(", of which step {} has {bytes}", step.label())).unwrap_or_default();
    let message = format!(
        "the bundle of NodeGroup {group} has {size} bytes{share}, and the limit is {BUNDLE_LIMIT_BYTES}; \
         have scripts download large files, or list fewer certificates"
    );
    let script = largest.map(|(_, step)| step).filter(|step| matches!(step.actions[..], [Action::Script { .. }]));
    let culprit = script.map_or(Culprit::Group, |step| Culprit::Script(step.name.clone()));
    Err(vec![Fault { culprit, reason: Reason::new("BundleTooLarge", message) }])
}

/// A field, and what is wrong with it.
#[derive(Debug)]
struct Invalid(String);

impl Invalid {
    const CODE: &str = "InvalidConfiguration";

    fn of_group(self, inputs: Inputs<'_>) -> Vec<Fault> {
        let reason = Reason::new(Self::CODE, format!("NodeGroup {}: {}", inputs.group, self.0));
        vec![Fault { culprit: Culprit::Group, reason }]
    }
}

fn step(weight: i32, name: &str, actions: Vec<Action>) -> Step {
    Step { weight, name: name.into(), family: None, hosts: None, actions, triggers: Vec::new() }
}

/// A step whose files are inputs of `unit`.
fn step_for(unit: &str, weight: i32, name: &str, actions: Vec<Action>) -> Step {
    Step { triggers: vec![Trigger::Restart(unit.into())], ..step(weight, name, actions) }
}

fn file(path: impl Into<String>, mode: u32, content: Text) -> Action {
    Action::File { path: path.into(), mode, content }
}

/// For a unit that the node cannot do without.
fn oom_shield(settings: &Settings) -> &'static str {
    if settings.restrict_oom_score_adjust { "" } else { "OOMScoreAdjust=-999\n" }
}
