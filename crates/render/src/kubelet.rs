//! The kubelet: its program, configuration and unit.

use drover_api::bundle::{
    Action, BOOTSTRAP_KUBECONFIG_PATH, CLUSTER_CA_PATH, Fact, KUBECONFIG_PATH, KUBELET_UNIT, KubeletLayout,
    STATIC_PODS_PATH, Step, Text,
};
use drover_api::deckhouse::node_group::Kubelet;
use drover_api::names::UNINITIALIZED_TAINT;
use drover_api::settings::{Settings, Version};
use serde_json::json;

use crate::{PUBLIC, file, step, step_for};

const PROGRAM_PATH: &str = "/opt/drover/bin/kubelet";
const CONFIGURATION_PATH: &str = "/etc/drover/kubelet.yaml";
/// What Deckhouse allows on a node with a /24 for its pods.
const DEFAULT_MAX_PODS: u32 = 120;

/// Type=notify makes a kubelet that cannot start fail its step.
const UNIT: &str = "\
[Unit]
Description=Kubernetes node agent, managed by drover
Wants=network-online.target
After=network-online.target containerd.service
StartLimitIntervalSec=0

[Service]
Type=notify
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
";

pub fn steps(options: &Kubelet, cri_socket: &str, version: Version, settings: &Settings) -> Result<Vec<Step>, String> {
    // The schema admits 1, as Deckhouse's does, and the kubelet then refuses to start.
    if options.container_log_max_files < 2 {
        return Err("spec.kubelet.containerLogMaxFiles must be at least 2".into());
    }
    let layout = KubeletLayout {
        root_dir: plain_path("spec.kubelet.rootDir", &options.root_dir)?,
        cri_socket: plain_path("spec.cri.notManaged.criSocketPath", cri_socket.trim_start_matches("unix://"))?,
    };
    let inputs = vec![
        Action::Directory { path: STATIC_PODS_PATH.into() },
        file(CONFIGURATION_PATH, PUBLIC, configuration(options, &layout, settings)),
        file("/etc/systemd/system/kubelet.service", PUBLIC, Text::new(UNIT)),
        // Drop-ins override the unit and apply in name order, so only this one beats a leftover 10-kubeadm.conf.
        file("/etc/systemd/system/kubelet.service.d/zz-drover.conf", PUBLIC, command(&layout)),
        Action::KubeletAccess(layout),
    ];
    Ok(vec![
        step_for(KUBELET_UNIT, 62, "install-kubelet", vec![download(version, settings)]),
        step_for(KUBELET_UNIT, 64, "configure-kubelet", inputs),
        step(69, "start-kubelet", vec![Action::Service { unit: KUBELET_UNIT.into() }]),
    ])
}

/// A path that means the same in a unit, a URL and a mount table, without escaping.
fn plain_path(field: &str, path: &str) -> Result<String, String> {
    let path = path.trim_end_matches('/');
    let is_name = |name: &str| {
        !matches!(name, "" | "." | "..") && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
    };
    match path.strip_prefix('/') {
        Some(names) if names.split('/').all(is_name) => Ok(path.into()),
        _ => Err(format!("{field} must be an absolute path below /, of letters, digits, '.', '_' and '-'")),
    }
}

fn download(version: Version, settings: &Settings) -> Action {
    // Only this version's digests, so that pinning the next one changes no revision.
    let prefix = format!("{version}/");
    let pinned = settings.checksums.iter();
    let sha256 = pinned.filter_map(|(key, digest)| Some((key.strip_prefix(&prefix)?.into(), digest.to_lowercase())));
    let url =
        Text::new(format!("{}/{version}/bin/linux/", settings.mirror)).fact(Fact::Architecture).literal("/kubelet");
    Action::Download { path: PROGRAM_PATH.into(), url, sha256: sha256.collect() }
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
        // The host may swap. Pods do not, by the kubelet's default.
        ("failSwapOn", json!(false)),
        ("maxPods", json!(options.max_pods.unwrap_or(DEFAULT_MAX_PODS))),
        ("registerWithTaints", json!([{"effect": "NoSchedule", "key": UNINITIALIZED_TAINT}])),
        ("rotateCertificates", json!(true)),
        ("serverTLSBootstrap", json!(true)),
        ("staticPodPath", json!(STATIC_PODS_PATH)),
    ];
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
    .literal("\n")
}
