//! What a node needs of its operating system: trust, a proxy, modules and sysctls.

use drover_api::bundle::{Action, Fact, OsFamily, Proxy, Step, Text, Trigger};
use drover_api::settings::{ProxySettings, Settings};

use crate::{PUBLIC, file, step};

const MODULES: [&str; 2] = ["overlay", "br_netfilter"];
/// IPv6 forwarding is left to the CNI: it makes a host ignore the router advertisements that it may depend on.
const SYSCTLS: [(&str, &str); 3] = [
    ("net.bridge.bridge-nf-call-ip6tables", "1"),
    ("net.bridge.bridge-nf-call-iptables", "1"),
    ("net.ipv4.ip_forward", "1"),
];

struct TrustStore {
    family: OsFamily,
    anchors: &'static str,
    refresh: &'static str,
    /// Go programs read every file here, so containerd need not wait the second that `refresh` takes.
    certificates: &'static str,
}

const TRUST_STORES: [TrustStore; 2] = [
    TrustStore {
        family: OsFamily::Debian,
        anchors: "/usr/local/share/ca-certificates",
        refresh: "update-ca-certificates",
        certificates: "/etc/ssl/certs",
    },
    TrustStore {
        family: OsFamily::RedHat,
        anchors: "/etc/pki/ca-trust/source/anchors",
        refresh: "update-ca-trust",
        certificates: "/etc/pki/tls/certs",
    },
];

pub fn steps(settings: &Settings) -> Vec<Step> {
    let mut steps = vec![modules(), sysctls()];
    if !settings.certificate_authorities.is_empty() {
        steps.extend(TRUST_STORES.iter().map(|store| trust(store, &settings.certificate_authorities)));
    }
    steps
}

pub fn proxy(settings: &ProxySettings) -> Proxy {
    let listed: String = settings.no_proxy.iter().map(|entry| format!("{entry},")).collect();
    let no_proxy =
        Text::new(listed).fact(Fact::ApiHosts).literal(",").fact(Fact::NodeAddresses).literal(",").fact(Fact::NodeName);
    Proxy { http: settings.http.clone(), https: settings.https.clone(), no_proxy }
}

/// The file that gives containerd the extra CAs, once for each OS family.
pub fn trust_for_go(authorities: &[String]) -> impl Iterator<Item = (OsFamily, Action)> {
    let all: String = authorities.iter().map(|pem| format!("{}\n", pem.trim())).collect();
    let stores = TRUST_STORES.iter().filter(|_| !authorities.is_empty());
    stores.map(move |store| {
        (store.family, file(format!("{}/drover.bundle", store.certificates), PUBLIC, Text::new(&all)))
    })
}

fn trust(store: &TrustStore, authorities: &[String]) -> Step {
    let mut actions = Vec::new();
    for (index, pem) in authorities.iter().enumerate() {
        let content = Text::new(format!("{}\n", pem.trim()));
        actions.push(file(format!("{}/drover-{index}.crt", store.anchors), PUBLIC, content));
        if store.family == OsFamily::Debian {
            actions.push(Action::Byproduct { path: format!("{}/drover-{index}.pem", store.certificates) });
        }
    }
    let triggers = vec![Trigger::Run(store.refresh.into())];
    Step { family: Some(store.family), triggers, ..step(2, "trust-certificates", actions) }
}

fn modules() -> Step {
    let list: String = MODULES.map(|name| format!("{name}\n")).concat();
    let mut actions = vec![file("/etc/modules-load.d/drover.conf", PUBLIC, Text::new(list))];
    actions.extend(MODULES.map(|name| Action::Module { name: name.into() }));
    step(5, "load-modules", actions)
}

fn sysctls() -> Step {
    let list: String = SYSCTLS.map(|(key, value)| format!("{key} = {value}\n")).concat();
    // The name sorts after 99-sysctl.conf, where hardening guides switch forwarding off.
    let mut actions = vec![file("/etc/sysctl.d/99-zz-drover.conf", PUBLIC, Text::new(list))];
    actions.extend(SYSCTLS.map(|(key, value)| Action::Sysctl { key: key.into(), value: value.into() }));
    step(41, "set-sysctls", actions)
}
