//! The built-in steps for nodes that drover did not join: those that a NodePolicy's `takeOver` names, and no others.

use drover_api::bundle::{Action, Hosts, KUBELET_PROGRAM_PATH, KUBELET_UNIT, Package, Step, Text};
use serde_json::json;

use crate::policy::Policy;
use crate::{Fault, Inputs, PUBLIC, balancer, containerd, file, kubelet, step, step_for, system, trust};

const SETTINGS_FOLDER: &str = "/etc/drover/kubelet.conf.d";

/// `steps` are those of joined hosts. `runtime` is containerd's package, unless the group leaves the runtime alone.
pub fn add_steps(
    steps: &mut Vec<Step>,
    inputs: Inputs<'_>,
    policy: &Policy<'_>,
    runtime: &[Package],
    needs_sudo: bool,
) -> Result<(), Vec<Fault>> {
    for wanted in taken_over(inputs, policy, runtime, needs_sudo)? {
        match steps.iter_mut().find(|joined| **joined == wanted) {
            Some(shared) => shared.hosts = Some(Hosts::All),
            None => steps.push(Step { hosts: Some(Hosts::Adopted), ..wanted }),
        }
    }
    Ok(())
}

fn taken_over(
    inputs: Inputs<'_>,
    policy: &Policy<'_>,
    runtime: &[Package],
    needs_sudo: bool,
) -> Result<Vec<Step>, Vec<Fault>> {
    let (Inputs { spec, settings, .. }, parts) = (inputs, policy.take_over);
    let [os, has_balancer, has_kubelet] = [parts.os, parts.api_balancer, parts.kubelet].map(|it| it == Some(true));
    let has_runtime = parts.runtime == Some(true) && !runtime.is_empty();
    let proxy = settings.proxy.as_ref().map(system::proxy);
    let mut steps = Vec::new();
    if os {
        // With no swap file: a kubelet that keeps its own configuration would refuse to start beside one.
        let basics = system::steps(&policy.os, &Default::default(), proxy.as_ref(), has_runtime);
        steps.extend(basics.map_err(|invalid| invalid.of_group(inputs))?);
    } else if has_runtime {
        steps.extend(proxy.as_ref().map(|proxy| system::proxy_files(proxy, true)));
    }
    if os || has_runtime {
        steps.extend(trust::steps(&settings.certificate_authorities, has_runtime));
    }
    if os || has_runtime || has_balancer {
        let only_if = |is_wanted, packages| if is_wanted { packages } else { Vec::new() };
        steps.extend(system::install(|family| {
            [
                only_if(has_runtime, runtime.to_vec()),
                only_if(os, system::tools(needs_sudo)),
                only_if(has_balancer, balancer::packages(family).into()),
                only_if(os, system::declared(&policy.os)),
            ]
        }));
    }
    if has_runtime {
        steps.extend(containerd::steps(&spec.cri.clone().unwrap_or_default(), settings, proxy.is_some()));
    }
    steps.extend(has_balancer.then(|| balancer::step(settings)));
    steps.extend(has_kubelet.then(|| kubelet::install(inputs.version, settings)));
    if has_kubelet || has_balancer {
        let overlay = settings_file(inputs, policy).filter(|_| has_kubelet);
        steps.extend(kubelet_steps(has_kubelet, overlay, has_balancer));
    }
    Ok(steps)
}

fn kubelet_steps(has_program: bool, overlay: Option<Action>, is_balanced: bool) -> [Step; 2] {
    let program = has_program.then(|| KUBELET_PROGRAM_PATH.into());
    let settings = overlay.is_some().then(|| SETTINGS_FOLDER.into());
    let mut inputs = Vec::from_iter(overlay);
    inputs.push(Action::KubeletCommand { program, settings, is_balanced });
    [
        step_for(KUBELET_UNIT, 64, "take-over-kubelet", inputs),
        step(69, "start-kubelet", vec![Action::Service { unit: KUBELET_UNIT.into() }]),
    ]
}

/// Only what someone has declared. A default of drover's must not replace what the node was set up with.
fn settings_file(inputs: Inputs<'_>, policy: &Policy<'_>) -> Option<Action> {
    let mut settings = json!(policy.kubelet);
    if let Some(most) = inputs.spec.kubelet.as_ref().and_then(|options| options.max_pods) {
        settings["maxPods"] = most.into();
    }
    settings.as_object().filter(|fields| !fields.is_empty())?;
    (settings["apiVersion"], settings["kind"]) =
        ("kubelet.config.k8s.io/v1beta1".into(), "KubeletConfiguration".into());
    Some(file(format!("{SETTINGS_FOLDER}/50-drover.conf"), PUBLIC, Text::new(format!("{settings:#}\n"))))
}
