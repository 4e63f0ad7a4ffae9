//! NodeGroupConfigurations, as steps. The context holds no secret and no group size.

use std::time::Duration;

use drover_api::bundle::{Action, BALANCER_PORT, Step};
use drover_api::deckhouse::node_group::CriType;
use drover_api::deckhouse::node_group_configuration::NodeGroupConfiguration;
use drover_api::secret::Secret;
use drover_api::settings::without_login;
use drover_api::status::Reason;
use serde_json::{Value, json};

use crate::{Culprit, Fault, Inputs, Invalid, cloud, selects, step};

/// With its weight, and a suffix while it is written, it must fit a file name.
const LONGEST_NAME: usize = 200;
/// For one group. The work of each is bounded, and this bounds the sum.
const MOST_SCRIPTS: usize = 256;

/// Finds what is wrong with a script for any group.
pub fn check_script(script: &NodeGroupConfiguration) -> Result<(), Reason> {
    if name(script).len() > LONGEST_NAME {
        let message =
            format!("a NodeGroupConfiguration's name may have {LONGEST_NAME} characters; shorten {}", name(script));
        return Err(Reason::new("InvalidConfiguration", message));
    }
    drover_template::check(&source(script)).map_err(|error| template_error(script, &error, ""))
}

pub fn steps(inputs: Inputs<'_>, limit: Duration) -> Result<Vec<Step>, Vec<Fault>> {
    let scripts = Vec::from_iter(inputs.scripts.iter().filter(|it| selects(&it.spec.node_groups, inputs.group)));
    if scripts.len() > MOST_SCRIPTS {
        let problem = format!("{} NodeGroupConfigurations are for it, and the limit is {MOST_SCRIPTS}", scripts.len());
        return Err(Invalid(format!("{problem}; combine some")).of_group(inputs));
    }
    let context = context(inputs);
    let (mut steps, mut faults) = (Vec::new(), Vec::new());
    for script in scripts {
        let for_group = |error| template_error(script, &error, &format!(", for NodeGroup {}", inputs.group));
        let checked = check_script(script).and_then(|()| cloud::check(inputs, name(script), &script.spec.content));
        match checked.and_then(|()| drover_template::render(&source(script), &context).map_err(for_group)) {
            Ok(content) => {
                let is_for_all = script.spec.bundles.iter().any(|system| system == "*");
                let mut systems = if is_for_all { Vec::new() } else { script.spec.bundles.clone() };
                systems.sort();
                systems.dedup();
                let action = Action::Script { content: Secret::new(content), systems, limit_seconds: limit.as_secs() };
                steps.push(step(script.spec.weight, name(script), vec![action]));
            }
            Err(reason) => faults.push(Fault { culprit: Culprit::Script(name(script).into()), reason }),
        }
    }
    if faults.is_empty() { Ok(steps) } else { Err(faults) }
}

pub fn mentions_kubectl(step: &Step) -> bool {
    step.actions.iter().any(|it| matches!(it, Action::Script { content, .. } if content.expose().contains("kubectl")))
}

fn name(script: &NodeGroupConfiguration) -> &str {
    script.metadata.name.as_deref().unwrap_or_default()
}

/// Bash takes an editor's byte order mark or carriage return for part of a command.
fn source(script: &NodeGroupConfiguration) -> String {
    script.spec.content.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn template_error(script: &NodeGroupConfiguration, error: &drover_template::Error, scope: &str) -> Reason {
    let (name, line) = (name(script), error.line);
    Reason::new(
        "TemplateError",
        format!("NodeGroupConfiguration {name}, line {line} of its content{scope}: {}", error.message),
    )
}

fn context(inputs: Inputs<'_>) -> Value {
    let Inputs { spec, settings, .. } = inputs;
    let version = format!("1.{}", inputs.version.minor);
    let cri = spec.cri.as_ref().and_then(|cri| cri.type_).unwrap_or(CriType::Containerd);
    let mut group = json!(spec);
    for (parent, fields) in [
        ("staticInstances", &["count"][..]),
        ("cloudInstances", &["zones", "minPerZone", "maxPerZone", "maxSurgePerZone", "maxUnavailablePerZone"]),
    ] {
        if let Some(parent) = group.get_mut(parent).and_then(Value::as_object_mut) {
            parent.retain(|field, _| !fields.contains(&field.as_str()));
        }
    }
    group["name"] = inputs.group.into();
    group["kubernetesVersion"] = version.as_str().into();
    group["kubelet"] = json!(spec.kubelet.clone().unwrap_or_default());
    group["cri"]["type"] = json!(cri);
    for (path, default) in
        [(&["disruptions", "approvalMode"][..], "Automatic"), (&["kubelet", "resourceReservation", "mode"], "Auto")]
    {
        let field = path.iter().fold(&mut group, |parent, key| &mut parent[key]);
        if field.is_null() {
            *field = default.into();
        }
    }
    // Constant, or a script that prints them would be a new revision at each rerun.
    (group["updateEpoch"], group["manualRolloutID"]) = ("0".into(), "".into());

    let mut users: Vec<_> = inputs.users.iter().filter(|user| selects(&user.spec.node_groups, inputs.group)).collect();
    users.sort_by_key(|user| &user.metadata.name);
    let users = users.into_iter().map(|user| {
        let spec = drover_api::deckhouse::node_user::NodeUserSpec { password_hash: None, ..user.spec.clone() };
        json!({"name": user.metadata.name, "spec": spec})
    });
    let url = |url: &Option<Secret>| url.as_ref().map(|url| without_login(url.expose(), ""));
    // A server that restarts must not make a revision.
    let endpoints = match settings.do_endpoints_vary {
        true => vec![format!("127.0.0.1:{BALANCER_PORT}")],
        false => settings.api.endpoints.iter().map(|url| url.replace("https://", "")).collect(),
    };
    let mut context = json!({
        "cri": cri,
        "kubernetesVersion": version,
        "nodeGroup": group,
        "nodeUsers": users.collect::<Vec<_>>(),
        "normal": {
            "apiserverEndpoints": endpoints,
            "clusterDNSAddress": settings.dns_servers.first(),
            "clusterDomain": settings.dns_domain,
            "kubernetesCA": settings.api.certificate_authority,
        },
        "runType": "Normal",
    });
    if let Some(proxy) = &settings.proxy {
        context["proxy"] =
            json!({"httpProxy": url(&proxy.http), "httpsProxy": url(&proxy.https), "noProxy": proxy.no_proxy});
    }
    if let Some(provider) = cloud::context(inputs) {
        context[cloud::FIELD] = provider;
    }
    context
}
