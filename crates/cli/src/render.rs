//! `drover render`: a group's steps as its hosts would get them, from manifests alone.

use anyhow::{Context, Result, bail};
use drover_api::bundle::{Action, Bundle, CONTAINERD_CONFIGURATION_PATH, Fact, Hosts, Package, Step, Trigger, User};
use drover_api::settings::{Version, without_login};
use serde::Serialize;

use crate::check;
use crate::terminal::{self, Output};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The NodeGroup, which must be among the manifests
    #[arg(long)]
    group: String,
    #[command(flatten)]
    files: check::Arguments,
    /// The API server's version, such as 1.34.3 [default: the one that the manifests name, or the newest supported]
    #[arg(long, value_name = "VERSION", value_parser = |text: &str| Version::parse(text).ok_or("write it as 1.34.3"))]
    server_version: Option<Version>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct ShownStep {
    name: String,
    /// Which hosts run it, unless all do.
    only: Option<String>,
    /// It is a built-in step, and adopted nodes run it too.
    #[serde(rename = "alsoOnAdopted")]
    also_on_adopted: bool,
    restarts: Vec<String>,
    actions: Vec<ShownAction>,
}

#[derive(Serialize)]
struct ShownAction {
    action: String,
    content: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let group = &arguments.group;
    let rendered = check::with_valid_inputs(&arguments.files, |inputs| inputs.render(group, arguments.server_version))?;
    let rendered = match rendered
        .with_context(|| format!("there is no NodeGroup {group} among the manifests; add it with -f"))?
    {
        Ok(rendered) => rendered,
        Err(faults) => bail!(faults.iter().map(|fault| fault.reason.message.as_str()).collect::<Vec<_>>().join("; ")),
    };
    let steps: Vec<_> = rendered.bundle.steps.iter().map(show).collect();
    if arguments.output.is_json() {
        return terminal::json(
            &serde_json::json!({"group": group, "kubelet": rendered.version.to_string(), "steps": steps}),
        );
    }
    terminal::result(format_args!(
        "# NodeGroup {group}, kubelet {}. A host fills in <NAMES> like this one.",
        rendered.version
    ))?;
    lines(&rendered.bundle).iter().try_for_each(|line| terminal::file_line(line))
}

/// With no login and no password hash.
pub fn lines(bundle: &Bundle) -> Vec<String> {
    let mut lines = Vec::new();
    for step in bundle.steps.iter().map(show) {
        let only = step.only.map(|only| format!(", only on {only}")).unwrap_or_default();
        let restarts: String = step.restarts.iter().map(|unit| format!(", a change restarts {unit}")).collect();
        let also = if step.also_on_adopted { ", also on adopted nodes" } else { "" };
        lines.extend([String::new(), format!("### {}{only}{also}{restarts}", step.name)]);
        for ShownAction { action, content } in step.actions {
            lines.push(format!("# {action}"));
            lines.extend(content.iter().flat_map(|content| content.lines()).map(String::from));
        }
    }
    lines
}

fn show(step: &Step) -> ShownStep {
    let only = match &step.actions[..] {
        [Action::Script { systems, .. }] => Some(systems.join(", ")).filter(|listed| !listed.is_empty()),
        _ => step.family.map(|family| format!("the {family:?} family")),
    };
    let only = match (only, step.hosts) {
        (Some(only), Some(Hosts::Adopted)) => Some(format!("adopted nodes of {only}")),
        (None, Some(Hosts::Adopted)) => Some("adopted nodes".into()),
        (only, _) => only,
    };
    let restarts =
        step.triggers.iter().filter_map(|it| if let Trigger::Restart(unit) = it { Some(unit.clone()) } else { None });
    ShownStep {
        name: step.label(),
        only,
        also_on_adopted: step.hosts == Some(Hosts::All),
        restarts: restarts.collect(),
        actions: step.actions.iter().flat_map(actions).collect(),
    }
}

/// The output ends up in reviews, so it has no login and no password hash.
fn actions(action: &Action) -> Vec<ShownAction> {
    let one = |action: String, content: Option<String>| vec![ShownAction { action, content }];
    let each = |lines: Vec<String>| lines.into_iter().map(|action| ShownAction { action, content: None }).collect();
    let hidden = |text: String| text.lines().map(|line| without_login(line, "<LOGIN>@") + "\n").collect::<String>();
    match action {
        Action::File { path, mode, content } => {
            one(format!("file {path}, mode {mode:04o}"), Some(hidden(content.fill(gap))))
        }
        Action::Script { content, limit_seconds, .. } => {
            one(format!("script, for at most {limit_seconds} s"), Some(content.expose().into()))
        }
        Action::Containerd { base } => one(
            format!("file {CONTAINERD_CONFIGURATION_PATH}, before conf.d is merged in and mirrors move to certs.d"),
            Some(hidden(base.expose().into())),
        ),
        Action::Download { path, url, .. } => {
            one(format!("program {path}, from {}", without_login(&url.fill(gap), "<LOGIN>@")), None)
        }
        Action::Packages(packages) => each(packages.iter().map(package).collect()),
        Action::Users(users) => users.iter().map(user).collect(),
        Action::Directory { path } => one(format!("directory {path}"), None),
        Action::Masked { unit } => one(format!("masked unit {unit}"), None),
        Action::Swap { bytes: 0 } => one("no swap".into(), None),
        Action::Swap { bytes } => one(format!("a swap file of {} GiB, and no other swap", bytes >> 30), None),
        Action::Module { name } => one(format!("module {name}"), None),
        Action::Sysctl { key, value, .. } => one(format!("sysctl {key} = {value}"), None),
        Action::KubeletAccess(_) => one("the cluster's CA and the kubelet's kubeconfigs".into(), None),
        Action::KubeletCommand { program, settings, is_balanced } => {
            let parts = [
                program.as_ref().map(|path| format!(", with the program {path}")),
                settings.as_ref().map(|path| format!(", with the settings in {path}")),
                is_balanced.then(|| ", by way of the balancer".into()),
            ];
            one(format!("the kubelet's own command{}", String::from_iter(parts.into_iter().flatten())), None)
        }
        Action::Service { unit } => one(format!("running unit {unit}"), None),
        Action::Replaceable { .. } | Action::Byproduct { .. } | Action::Room { .. } => Vec::new(),
    }
}

fn package(package: &Package) -> String {
    let version = package.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    format!("package {}{version}{}", package.name, if package.is_held { ", held" } else { "" })
}

fn user(user: &User) -> ShownAction {
    let rights = [user.is_sudoer.then(|| "sudo".into()), user.password_hash.as_ref().map(|_| "a password".into())];
    let all = rights.into_iter().flatten().chain(user.groups.iter().map(|group| format!("group {group}")));
    let action =
        format!("user {}, uid {}{}", user.name, user.uid, all.map(|it: String| format!(", {it}")).collect::<String>());
    ShownAction { action, content: Some(user.keys.join("\n")) }
}

fn gap(fact: Fact) -> String {
    match fact {
        Fact::NodeName => "<NODE_NAME>".into(),
        Fact::NodeAddresses => "<NODE_ADDRESSES>".into(),
        Fact::ProviderId => "<PROVIDER_ID>".into(),
        Fact::CloudFlag => " <CLOUD_FLAG>".into(),
        Fact::Architecture => "<ARCHITECTURE>".into(),
        Fact::ApiHosts => "<API_HOSTS>".into(),
        Fact::ResolvConf => "<RESOLV_CONF>".into(),
        Fact::AutomaticMemory(0) => "<AUTOMATIC_MEMORY>".into(),
        Fact::AutomaticMemory(more) => format!("<AUTOMATIC_MEMORY + {more}>"),
    }
}
