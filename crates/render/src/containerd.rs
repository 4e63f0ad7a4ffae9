//! containerd: its package, configuration, registries and proxy.

use drover_api::bundle::{Action, CONTAINERD_UNIT, DEFAULT_CRI_SOCKET, Proxy, Step, Text};
use drover_api::deckhouse::node_group::Containerd;
use drover_api::settings::{RegistrySettings, Settings};
use toml::{Table, Value, toml};

use crate::{PRIVATE, PUBLIC, file, step, step_for, system};

const CONFIGURATION_PATH: &str = "/etc/containerd/config.toml";
const REGISTRIES_PATH: &str = "/etc/containerd/certs.d";
const PROXY_PATH: &str = "/etc/drover/proxy.env";

pub fn steps(options: &Containerd, settings: &Settings, proxy: Option<&Proxy>) -> Vec<Step> {
    // Docker may use this containerd too, and would lose its images and containers if these moved.
    let locations =
        [("root", "/var/lib/containerd"), ("state", "/run/containerd"), ("grpc.address", DEFAULT_CRI_SOCKET)];
    let expected = locations.map(|(key, value)| (key.into(), value.into())).into();
    let mut inputs = vec![
        Action::Replaceable { path: CONFIGURATION_PATH.into(), expected },
        file(CONFIGURATION_PATH, PRIVATE, Text::new(configuration(options, settings))),
    ];
    if let Some(proxy) = proxy {
        // Any user can read a unit's Environment=, and a proxy's URL may hold a login.
        let drop_in = Text::new(format!("[Service]\nEnvironmentFile={PROXY_PATH}\n"));
        inputs.push(file(PROXY_PATH, PRIVATE, environment(proxy)));
        inputs.push(file("/etc/systemd/system/containerd.service.d/zz-drover.conf", PUBLIC, drop_in));
    }
    let mut steps = vec![
        step(
            31,
            "install-containerd",
            vec![Action::Package { name: "containerd".into(), program: "containerd".into() }],
        ),
        step_for(CONTAINERD_UNIT, 32, "configure-containerd", inputs),
        step(33, "start-containerd", vec![Action::Service { unit: CONTAINERD_UNIT.into() }]),
    ];
    steps.extend(system::trust_for_go(&settings.certificate_authorities).map(|(family, action)| Step {
        family: Some(family),
        ..step_for(CONTAINERD_UNIT, 32, "configure-containerd-trust", vec![action])
    }));
    // containerd reads these at each pull, so they restart nothing.
    let mirrors: Vec<_> = settings.registries.iter().filter(|it| !it.mirrors.is_empty()).map(mirrors).collect();
    if !mirrors.is_empty() {
        steps.push(step(32, "configure-mirrors", mirrors));
    }
    steps
}

/// Version 2, which containerd 1.6 to 2.x all read.
fn configuration(options: &Containerd, settings: &Settings) -> String {
    let downloads = options.max_concurrent_downloads;
    let restrict_oom_score = settings.restrict_oom_score_adjust;
    let logins: Table = settings.registries.iter().flat_map(logins).collect();
    let mut cri = toml! {
        max_concurrent_downloads = downloads
        restrict_oom_score_adj = restrict_oom_score
        [cni]
        bin_dir = "/opt/cni/bin"
        conf_dir = "/etc/cni/net.d"
        [containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options = { SystemdCgroup = true }
    };
    let mut registry = toml! { config_path = REGISTRIES_PATH };
    if !logins.is_empty() {
        registry.insert("configs".into(), logins.into());
    }
    cri.insert("registry".into(), registry.into());
    if let Some(image) = &settings.sandbox_image {
        cri.insert("sandbox_image".into(), image.as_str().into());
    }
    let root = toml! {
        version = 2
        [plugins]
        "io.containerd.grpc.v1.cri" = cri
    };
    root.to_string()
}

/// containerd looks a login up by the server that it is talking to, which is not the name in the image.
fn logins(registry: &RegistrySettings) -> Vec<(String, Value)> {
    let Some(login) = &registry.login else { return Vec::new() };
    let (username, password) = (login.username.as_str(), login.password.expose());
    let entry = toml! {
        [auth]
        username = username
        password = password
    };
    let servers = match (registry.mirrors.as_slice(), registry.name.as_str()) {
        ([], "docker.io") => vec!["registry-1.docker.io"],
        ([], name) => vec![name],
        (mirrors, _) => mirrors.iter().map(|url| server_of(url)).collect(),
    };
    servers.into_iter().map(|server| (server.into(), entry.clone().into())).collect()
}

fn server_of(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split_once('/').map_or(rest, |(authority, _)| authority);
    authority.rsplit_once('@').map_or(authority, |(_, server)| server)
}

/// Mirrors are tried in the order of the file and a TOML table sorts its keys, so each is rendered on its own.
fn mirrors(registry: &RegistrySettings) -> Action {
    let section = |url: &String| {
        let host = Table::from_iter([(url.clone(), toml! { capabilities = ["pull", "resolve"] }.into())]);
        toml! { host = host }.to_string()
    };
    let content: String = registry.mirrors.iter().map(section).collect();
    file(format!("{REGISTRIES_PATH}/{}/hosts.toml", registry.name), PRIVATE, Text::new(content))
}

fn environment(proxy: &Proxy) -> Text {
    let mut lines = String::new();
    for (name, url) in [("HTTP_PROXY", &proxy.http), ("HTTPS_PROXY", &proxy.https)] {
        if let Some(url) = url {
            lines += &format!("{name}=\"{}\"\n", escape(url.expose()));
        }
    }
    Text::new(lines + "NO_PROXY=\"").append(proxy.no_proxy.map_literals(escape)).literal("\"\n")
}

/// For use between double quotes in systemd's EnvironmentFile, where only these four are special.
pub(crate) fn escape(text: &str) -> String {
    ['\\', '"', '$', '`']
        .iter()
        .fold(text.into(), |text: String, special| text.replace(*special, &format!("\\{special}")))
}
