//! nginx on loopback, which spreads the host's connections over the API servers. TLS passes through it.

use drover_api::bundle::{
    Action, BALANCER_CONFIGURATION_PATH as CONFIGURATION_PATH, BALANCER_PORT, BALANCER_UNIT, OsFamily, Package, Step,
    Text, UPSTREAMS_PATH,
};
use drover_api::settings::Settings;

use crate::{PUBLIC, file, oom_shield, step_for};

const PID_PATH: &str = "/run/drover-api-balancer.pid";

pub fn packages(family: OsFamily) -> [Package; 2] {
    let module = if family == OsFamily::Debian { "libnginx-mod-stream" } else { "nginx-mod-stream" };
    // The package's own service would take port 80 from an ingress controller.
    let unwanted_unit = Some("nginx.service".into());
    [
        Package { name: "nginx".into(), program: Some("nginx".into()), unwanted_unit, ..Package::default() },
        Package { name: module.into(), ..Package::default() },
    ]
}

pub fn step(settings: &Settings) -> Step {
    // No worker_shutdown_timeout: after a reload, the old worker serves its watches for as long as they last.
    let configuration = format!(
        "include /usr/share/nginx/modules*/mod-stream.conf;
pid {PID_PATH};
error_log stderr warn;
worker_processes 1;
events {{ worker_connections 1024; }}
stream {{
    upstream api_servers {{
        least_conn;
        include {UPSTREAMS_PATH};
    }}
    server {{
        listen 127.0.0.1:{BALANCER_PORT};
        proxy_pass api_servers;
        proxy_connect_timeout 2s;
        proxy_timeout 1h;
        proxy_socket_keepalive on;
    }}
}}
"
    );
    let unit = format!(
        "[Unit]
Description=Balancer for the Kubernetes API servers, managed by drover
Before=kubelet.service
StartLimitIntervalSec=0

[Service]
Type=forking
PIDFile={PID_PATH}
ExecStart=/usr/bin/env nginx -c {CONFIGURATION_PATH}
ExecReload=/usr/bin/env nginx -c {CONFIGURATION_PATH} -s reload
Restart=always
RestartSec=1
{}
[Install]
WantedBy=multi-user.target
",
        oom_shield(settings)
    );
    let actions = vec![
        file(CONFIGURATION_PATH, PUBLIC, Text::new(configuration)),
        file(format!("/etc/systemd/system/{BALANCER_UNIT}"), PUBLIC, Text::new(unit)),
        Action::Service { unit: BALANCER_UNIT.into() },
    ];
    step_for(BALANCER_UNIT, 51, "start-api-balancer", actions)
}
