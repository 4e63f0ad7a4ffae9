//! What a node needs of its operating system.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::bundle::{
    AUTOMATIC_UPDATES_STEP, Action, CONTAINERD_UNIT, Fact, OsFamily, PROXY_PATH, Package, Proxy, SWAP_PATH, SWAP_UNIT,
    Step, Text,
};
use drover_api::deckhouse::node_group::{Kubelet, SwapBehavior};
use drover_api::policy::SystemPolicy;
use drover_api::settings::ProxySettings;
use drover_api::units;

use crate::{Invalid, PRIVATE, PUBLIC, file, step, step_for};

const MODULES: [&str; 2] = ["overlay", "br_netfilter"];
/// IPv6 forwarding is left to the CNI: it makes a host ignore the router advertisements that it may depend on.
const SYSCTLS: [(&str, &str); 3] = [
    ("net.bridge.bridge-nf-call-ip6tables", "1"),
    ("net.bridge.bridge-nf-call-iptables", "1"),
    ("net.ipv4.ip_forward", "1"),
];

const APT_PERIODIC: &str = "\
APT::Periodic::Enable \"0\";
APT::Periodic::Update-Package-Lists \"0\";
APT::Periodic::Unattended-Upgrade \"0\";
";
/// Otherwise networkd flushes the CNI's routes and rules when it restarts, or reconfigures a link.
const NETWORKD: &str = "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n";
const JOURNALD: &str = "[Journal]\nSystemMaxUse=500M\nRuntimeMaxUse=100M\nMaxFileSec=1day\n";

pub fn steps(
    policy: &SystemPolicy,
    kubelet: &Kubelet,
    proxy: Option<&Proxy>,
    is_containerd_managed: bool,
) -> Result<Vec<Step>, Invalid> {
    let limited = kubelet.memory_swap.as_ref().filter(|it| it.swap_behavior == Some(SwapBehavior::LimitedSwap));
    let swap_bytes = match limited.and_then(|it| it.limited_swap.as_ref()) {
        Some(file) => (units::whole_units(&format!("{}i", file.size)).filter(|bytes| *bytes > 0))
            .ok_or(Invalid("spec.kubelet.memorySwap.limitedSwap.size must be at least 1G".into()))?,
        None => 0,
    };
    // 50 lets an administrator's own file win.
    let journald = file("/etc/systemd/journald.conf.d/50-drover.conf", PUBLIC, Text::new(JOURNALD));
    let networkd = file("/etc/systemd/networkd.conf.d/zz-drover.conf", PUBLIC, Text::new(NETWORKD));
    let mut steps = vec![
        step_for("systemd-networkd.service", 1, "configure-networkd", vec![networkd]),
        step_for("systemd-journald.service", 4, "configure-journald", vec![journald]),
        swap(swap_bytes),
        modules(policy),
        sysctls(policy, limited.map(|it| it.swappiness)),
    ];
    steps.extend(automatic_updates());
    steps.extend(proxy.map(|proxy| proxy_files(proxy, is_containerd_managed)));
    Ok(steps)
}

/// One step for each family, since the package manager is slow to start. Of two packages of a name, the first counts.
pub fn install(lists: impl Fn(OsFamily) -> [Vec<Package>; 4]) -> [Step; 2] {
    [OsFamily::Debian, OsFamily::RedHat].map(|family| {
        let (mut packages, mut names) = (lists(family).concat(), BTreeSet::new());
        packages.retain(|package| names.insert(package.name.clone()));
        Step { family: Some(family), ..step(31, "install-packages", vec![Action::Packages(packages)]) }
    })
}

pub fn tools(needs_sudo: bool) -> Vec<Package> {
    let programs = ["iptables", "logrotate"].into_iter().chain(needs_sudo.then_some("sudo"));
    programs.map(|name| Package { name: name.into(), program: Some(name.into()), ..Package::default() }).collect()
}

pub fn declared(policy: &SystemPolicy) -> Vec<Package> {
    let names = BTreeSet::from_iter(policy.packages.iter().flatten());
    names.into_iter().map(|name| Package { name: name.clone(), ..Package::default() }).collect()
}

pub fn proxy(settings: &ProxySettings) -> Proxy {
    let listed: String = settings.no_proxy.iter().map(|entry| format!("{entry},")).collect();
    let no_proxy =
        Text::new(listed).fact(Fact::ApiHosts).literal(",").fact(Fact::NodeAddresses).literal(",").fact(Fact::NodeName);
    Proxy { http: settings.http.clone(), https: settings.https.clone(), no_proxy }
}

/// A proxy's URL may hold a login, so only root's shells get the variables.
pub fn proxy_files(proxy: &Proxy, is_containerd_managed: bool) -> Step {
    let urls = [("HTTP_PROXY", &proxy.http), ("HTTPS_PROXY", &proxy.https)].into_iter();
    let urls = urls.filter_map(|(name, url)| Some((name, Text::new(url.as_ref()?.expose()))));
    let mut variables = Text::default();
    for (name, value) in urls.chain([("NO_PROXY", proxy.no_proxy.clone())]) {
        for name in [name.into(), name.to_lowercase()] {
            variables = variables.literal(format!("{name}=\"")).append(value.map_literals(escape)).literal("\"\n");
        }
    }
    let profile = Text::new(format!("if [ -r {PROXY_PATH} ]; then set -a; . {PROXY_PATH}; set +a; fi\n"));
    let files = vec![file(PROXY_PATH, PRIVATE, variables), file("/etc/profile.d/drover-proxy.sh", PUBLIC, profile)];
    match is_containerd_managed {
        true => step_for(CONTAINERD_UNIT, 1, "configure-proxy", files),
        false => step(1, "configure-proxy", files),
    }
}

/// For use between double quotes, in a shell or in systemd's EnvironmentFile, where only these four are special.
pub(crate) fn escape(text: &str) -> String {
    ['\\', '"', '$', '`']
        .iter()
        .fold(text.into(), |text: String, special| text.replace(*special, &format!("\\{special}")))
}

/// An updater that patches every host in the same hour goes round the gate.
fn automatic_updates() -> [Step; 2] {
    let masked = |unit: &str| Action::Masked { unit: unit.into() };
    // People and dpkg-reconfigure look at the first file. apt reads the second last.
    let files = ["20auto-upgrades", "zz-drover"]
        .map(|it| file(format!("/etc/apt/apt.conf.d/{it}"), PUBLIC, Text::new(APT_PERIODIC)));
    let apt = files.into_iter().chain(["apt-daily.timer", "apt-daily-upgrade.timer"].map(masked)).collect();
    let dnf = ["dnf-automatic.timer", "dnf-automatic-install.timer", "dnf5-automatic.timer"].map(masked).into();
    [(OsFamily::Debian, apt), (OsFamily::RedHat, dnf)]
        .map(|(family, actions)| Step { family: Some(family), ..step(1, AUTOMATIC_UPDATES_STEP, actions) })
}

fn swap(bytes: u64) -> Step {
    // Without swap.target, what /etc/fstab lists stays off at the next boot, and that file stays as it is.
    let mut actions = vec![Action::Masked { unit: "swap.target".into() }, Action::Swap { bytes }];
    if bytes > 0 {
        let unit = format!(
            "[Unit]\nDescription=Swap for pods, managed by drover\nDefaultDependencies=no\nBefore=kubelet.service\n\n\
             [Swap]\nWhat={SWAP_PATH}\n\n[Install]\nWantedBy=multi-user.target\n"
        );
        actions.push(file(format!("/etc/systemd/system/{SWAP_UNIT}"), PUBLIC, Text::new(unit)));
        actions.push(Action::Service { unit: SWAP_UNIT.into() });
    }
    step(4, "configure-swap", actions)
}

fn modules(policy: &SystemPolicy) -> Step {
    let names: BTreeSet<_> = MODULES.into_iter().chain(policy.modules.iter().flatten().map(String::as_str)).collect();
    let list: String = names.iter().map(|name| format!("{name}\n")).collect();
    let mut actions = vec![file("/etc/modules-load.d/drover.conf", PUBLIC, Text::new(list))];
    actions.extend(names.into_iter().map(|name| Action::Module { name: name.into() }));
    step(5, "load-modules", actions)
}

fn sysctls(policy: &SystemPolicy, swappiness: Option<u32>) -> Step {
    let mut values = BTreeMap::from(SYSCTLS.map(|(key, value)| (key, value.to_owned())));
    values.extend(swappiness.map(|value| ("vm.swappiness", value.to_string())));
    values.extend(policy.sysctls.iter().map(|(key, value)| (key.as_str(), value.0.clone())));
    let list: String = values.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
    // The name sorts after 99-sysctl.conf, where hardening guides switch forwarding off.
    let mut actions = vec![file("/etc/sysctl.d/99-zz-drover.conf", PUBLIC, Text::new(list))];
    let set = |(key, value): (&str, _)| Action::Sysctl {
        key: key.into(),
        value,
        is_optional: !policy.sysctls.contains_key(key),
    };
    actions.extend(values.into_iter().map(set));
    step(41, "set-sysctls", actions)
}
