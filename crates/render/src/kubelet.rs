//! The kubelet: its program, configuration and unit.

use drover_api::bundle::{
    Action, BALANCER_UNIT, BOOTSTRAP_KUBECONFIG_PATH, CLUSTER_CA_PATH, Fact, KUBECONFIG_PATH,
    KUBELET_CONFIGURATION_PATH as CONFIGURATION_PATH, KUBELET_DROP_IN_PATH, KUBELET_PROGRAM_PATH as PROGRAM_PATH,
    KUBELET_UNIT, KubeletLayout, MASTER_KUBECONFIG_PATH, STATIC_PODS_PATH, Step, Text,
};
use drover_api::deckhouse::node_group::{Kubelet, SwapBehavior};
use drover_api::names::UNINITIALIZED_TAINT;
use drover_api::settings::{Settings, Version};
use serde_json::json;

use crate::resources::Resources;
use crate::{Invalid, PUBLIC, file, oom_shield, step, step_for};

/// What Deckhouse allows on a node with a /24 for its pods.
pub const DEFAULT_MAX_PODS: u32 = 120;

pub fn layout(options: &Kubelet, cri_socket: &str) -> Result<KubeletLayout, Invalid> {
    // The schema admits these, as Deckhouse's does, and the kubelet then refuses to start.
    if options.container_log_max_files < 2 {
        return Err(Invalid("spec.kubelet.containerLogMaxFiles must be at least 2".into()));
    }
    if drover_api::units::whole_units(&options.container_log_max_size).is_none_or(|bytes| bytes == 0) {
        return Err(Invalid("spec.kubelet.containerLogMaxSize must be a size above zero, such as 50Mi".into()));
    }
    Ok(KubeletLayout {
        root_dir: plain_path("spec.kubelet.rootDir", &options.root_dir)?,
        cri_socket: plain_path("spec.cri.notManaged.criSocketPath", cri_socket.trim_start_matches("unix://"))?,
    })
}

pub fn steps(
    options: &Kubelet,
    layout: KubeletLayout,
    resources: Resources,
    version: Version,
    settings: &Settings,
) -> [Step; 3] {
    let is_pinning = options.topology_manager.as_ref().is_some_and(|it| it.enabled);
    let mut start = Vec::from_iter(is_pinning.then(|| fresh_checkpoints(&layout)));
    start.push(Action::Service { unit: KUBELET_UNIT.into() });
    let inputs = vec![
        Action::Room { reservation: resources.reservation, root_dir: layout.root_dir.clone() },
        Action::Directory { path: STATIC_PODS_PATH.into() },
        file(CONFIGURATION_PATH, PUBLIC, configuration(options, &layout, settings).append(resources.lines)),
        file("/etc/systemd/system/kubelet.service", PUBLIC, unit(settings)),
        file(KUBELET_DROP_IN_PATH, PUBLIC, command(&layout)),
        Action::KubeletAccess(layout),
    ];
    [
        install(version, settings),
        step_for(KUBELET_UNIT, 64, "configure-kubelet", inputs),
        step(69, "start-kubelet", start),
    ]
}

pub fn install(version: Version, settings: &Settings) -> Step {
    step_for(KUBELET_UNIT, 62, "install-kubelet", vec![download(version, settings)])
}

/// The memory manager refuses its checkpoint if a boot finds a few pages more or fewer. No pod outlives a boot.
fn fresh_checkpoints(layout: &KubeletLayout) -> Action {
    let lines = ["cpu", "memory"].map(|manager| format!("r! {}/{manager}_manager_state\n", layout.root_dir));
    file("/etc/tmpfiles.d/drover-kubelet.conf", PUBLIC, Text::new(lines.concat()))
}

/// For scripts, where Deckhouse has it.
pub fn kubectl(version: Version, settings: &Settings) -> Step {
    let (path, url) = ("/opt/deckhouse/bin/kubectl".into(), url("kubectl", version, settings));
    step(3, "install-kubectl", vec![Action::Download { path, url, sha256: Default::default() }])
}

/// Type=notify makes a kubelet that cannot start fail its step.
fn unit(settings: &Settings) -> Text {
    Text::new(format!(
        "[Unit]
Description=Kubernetes node agent, managed by drover
Wants=network-online.target {BALANCER_UNIT}
After=network-online.target containerd.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStartPre=/usr/bin/install -m 600 {MASTER_KUBECONFIG_PATH} {KUBECONFIG_PATH}
Restart=always
RestartSec=2
{}
[Install]
WantedBy=multi-user.target
",
        oom_shield(settings)
    ))
}

/// A path that means the same in a unit, a URL and a mount table, without escaping.
fn plain_path(field: &str, path: &str) -> Result<String, Invalid> {
    let path = path.trim_end_matches('/');
    let is_name = |name: &str| {
        !matches!(name, "" | "." | "..") && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
    };
    match path.strip_prefix('/') {
        Some(names) if names.split('/').all(is_name) => Ok(path.into()),
        _ => Err(Invalid(format!("{field} must be an absolute path below /, of letters, digits, '.', '_' and '-'"))),
    }
}

fn download(version: Version, settings: &Settings) -> Action {
    // Only this version's digests, so that pinning the next one changes no revision.
    let prefix = format!("{version}/");
    let pinned = settings.checksums.iter();
    let sha256 = pinned.filter_map(|(key, digest)| Some((key.strip_prefix(&prefix)?.into(), digest.to_lowercase())));
    Action::Download { path: PROGRAM_PATH.into(), url: url("kubelet", version, settings), sha256: sha256.collect() }
}

fn url(program: &str, version: Version, settings: &Settings) -> Text {
    Text::new(format!("{}/{version}/bin/linux/", settings.mirror))
        .fact(Fact::Architecture)
        .literal(format!("/{program}"))
}

/// YAML whose values are JSON, which keeps users' text as text.
fn configuration(options: &Kubelet, layout: &KubeletLayout, settings: &Settings) -> Text {
    let mut fields = vec![
        ("apiVersion", json!("kubelet.config.k8s.io/v1beta1")),
        ("kind", json!("KubeletConfiguration")),
        (
            "authentication",
            json!({"anonymous": {"enabled": false}, "webhook": {"enabled": true}, "x509": {"clientCAFile": CLUSTER_CA_PATH}}),
        ),
        ("authorization", json!({"mode": "Webhook"})),
        ("cgroupDriver", json!("systemd")),
        ("clusterDNS", json!(settings.dns_servers)),
        ("clusterDomain", json!(settings.dns_domain)),
        ("containerLogMaxFiles", json!(options.container_log_max_files)),
        ("containerLogMaxSize", json!(options.container_log_max_size)),
        ("containerRuntimeEndpoint", json!(format!("unix://{}", layout.cri_socket))),
        // Swap that someone switches on must not keep the kubelet from starting.
        ("failSwapOn", json!(false)),
        ("maxPods", json!(options.max_pods.unwrap_or(DEFAULT_MAX_PODS))),
        ("registerWithTaints", json!([{"effect": "NoSchedule", "key": UNINITIALIZED_TAINT}])),
        ("rotateCertificates", json!(true)),
        ("serverTLSBootstrap", json!(true)),
        ("staticPodPath", json!(STATIC_PODS_PATH)),
    ];
    if options.memory_swap.as_ref().is_some_and(|swap| swap.swap_behavior == Some(SwapBehavior::LimitedSwap)) {
        fields.push(("memorySwap", json!({"swapBehavior": "LimitedSwap"})));
    }
    if settings.restrict_oom_score_adjust {
        fields.push(("oomScoreAdj", json!(0)));
    }
    let lines: String = fields.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    Text::new(lines + "providerID: \"")
        .fact(Fact::ProviderId)
        .literal("\"\nresolvConf: \"")
        .fact(Fact::ResolvConf)
        .literal("\"\n")
}

fn command(layout: &KubeletLayout) -> Text {
    let root = &layout.root_dir;
    Text::new(format!(
        "[Service]\nExecStart=\nExecStart={PROGRAM_PATH} --config={CONFIGURATION_PATH} --root-dir={root} \
         --bootstrap-kubeconfig={BOOTSTRAP_KUBECONFIG_PATH} --kubeconfig={KUBECONFIG_PATH} --hostname-override="
    ))
    .fact(Fact::NodeName)
    .literal(" --node-ip=")
    .fact(Fact::NodeAddresses)
    .fact(Fact::CloudFlag)
    .literal("\n")
}
