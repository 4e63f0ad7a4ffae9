mod adopted;
mod manifests;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use drover_api::agent_store::AgentBuild;
use drover_api::secret::Secret;
use drover_api::settings::{ApiAccess, Login, ProxySettings, RegistrySettings};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const VERSION: Version = Version { minor: 34, patch: 3 };

fn settings() -> Settings {
    let login = Login { username: "puller".into(), password: Secret::new("hunter2") };
    let mirrors = vec!["https://z.example.org:5000/cache".into(), "https://a.example.org".into()];
    Settings {
        api: ApiAccess { endpoints: vec!["https://10.0.0.1:6443".into()], certificate_authority: "cluster CA".into() },
        do_endpoints_vary: false,
        dns_servers: vec!["10.96.0.10".parse().unwrap()],
        dns_domain: "cluster.local".into(),
        default_version: VERSION,
        server_version: VERSION,
        mirror: "https://dl.k8s.io/release".into(),
        checksums: BTreeMap::from([("v1.34.3/amd64".into(), "AB".repeat(32))]),
        proxy: Some(ProxySettings {
            http: None,
            https: Some(Secret::new("http://user:hunter2@proxy:3128")),
            no_proxy: vec!["localhost".into()],
        }),
        certificate_authorities: vec!["extra CA".into()],
        registries: vec![RegistrySettings { name: "docker.io".into(), mirrors, login: Some(login) }],
        sandbox_image: Some("registry.k8s.io/pause:3.10".into()),
        node_networks: vec![],
        cluster_networks: vec![],
        restrict_oom_score_adjust: false,
    }
}

/// Each of `objects` is a kind, a name and a spec.
fn render_with(mut spec: Value, settings: &Settings, objects: &[(&str, &str, Value)]) -> Result<Output, Vec<Fault>> {
    fn of_kind<T: serde::de::DeserializeOwned>(objects: &[(&str, &str, Value)], kind: &str) -> Vec<T> {
        let object = |(_, name, spec): &(&str, &str, Value)| json!({"metadata": {"name": name}, "spec": spec});
        objects.iter().filter(|it| it.0 == kind).map(|it| serde_json::from_value(object(it)).unwrap()).collect()
    }
    spec["nodeType"] = "Static".into();
    let (scripts, users, policies) = (of_kind(objects, "script"), of_kind(objects, "user"), of_kind(objects, "policy"));
    bundle(Inputs {
        group: "worker",
        spec: &serde_json::from_value(spec).unwrap(),
        version: VERSION,
        settings,
        scripts: &Vec::from_iter(&scripts),
        users: &Vec::from_iter(&users),
        policies: &Vec::from_iter(&policies),
        provider: None,
    })
}

fn render(spec: Value, settings: &Settings) -> Result<Bundle, Reason> {
    render_with(spec, settings, &[]).map(|output| output.bundle).map_err(|faults| faults[0].reason.clone())
}

fn containerd_settings(bundle: &Bundle) -> toml::Value {
    let base = bundle.actions().find_map(|it| if let Action::Containerd { base } = it { Some(base) } else { None });
    base.unwrap().expose().parse::<toml::Table>().unwrap()["plugins"]["io.containerd.grpc.v1.cri"].clone()
}

fn files(bundle: &Bundle) -> BTreeMap<&str, (u32, String)> {
    let files = bundle.actions().filter_map(|action| match action {
        Action::File { path, mode, content } => Some((path.as_str(), (*mode, content.fill(|_| "FACT".into())))),
        _ => None,
    });
    files.collect()
}

fn bash(script: &str) -> String {
    let mut child = Command::new("bash").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

/// A new value here means that upgrading drover gives every group a new revision.
#[test]
fn the_revision_is_fixed() {
    assert_eq!(render(json!({}), &settings()).unwrap().revision(), "v1-32cd5a309c89357d");
}

#[test]
fn what_hosts_do_not_act_on_changes_no_revision() {
    let mut other = settings();
    other.api = ApiAccess { endpoints: vec!["https://other".into()], certificate_authority: "other".into() };
    other.server_version.minor += 1;
    other.checksums.insert("v1.35.0/amd64".into(), "0".repeat(64));
    let spec = json!({
        "staticInstances": {"count": 9},
        "nodeTemplate": {"labels": {"a": "b"}},
        "kubelet": {"resourceReservation": {}, "memorySwap": {}, "topologyManager": {}},
        "cri": {"type": "Containerd", "containerd": {}},
    });
    assert_eq!(render(spec, &other), render(json!({}), &settings()));
}

#[test]
fn the_groups_fields_reach_their_files() {
    let spec = json!({
        "cri": {"containerd": {"maxConcurrentDownloads": 7}},
        "kubelet": {"maxPods": 33, "rootDir": "/data/kubelet/", "containerLogMaxSize": "9Mi", "containerLogMaxFiles": 2},
    });
    let bundle = render(spec, &settings()).unwrap();
    let files = files(&bundle);
    assert_eq!(containerd_settings(&bundle)["max_concurrent_downloads"].as_integer(), Some(7));
    for (path, line) in [
        ("/etc/drover/kubelet.yaml", "maxPods: 33\n"),
        ("/etc/drover/kubelet.yaml", "containerLogMaxFiles: 2\ncontainerLogMaxSize: \"9Mi\"\n"),
        ("/etc/systemd/system/kubelet.service.d/zz-drover.conf", " --root-dir=/data/kubelet "),
    ] {
        assert!(files[path].1.contains(line), "{path} lacks {line}");
    }
}

#[test]
fn an_unmanaged_runtime_is_left_alone() {
    let spec = json!({"cri": {"type": "NotManaged", "notManaged": {"criSocketPath": "/run/crio/crio.sock"}}});
    let bundle = render(spec, &settings()).unwrap();
    assert!(!bundle.steps.iter().any(|step| step.name.contains("containerd")));
    assert!(files(&bundle)["/etc/drover/kubelet.yaml"].1.contains("\"unix:///run/crio/crio.sock\""));
}

#[test]
fn only_root_reads_a_login() {
    let bundle = render(json!({}), &settings()).unwrap();
    let modes: Vec<_> =
        files(&bundle).into_values().filter(|(_, text)| text.contains("hunter2")).map(|it| it.0).collect();
    assert_eq!(modes, [0o600]);
    assert!(!format!("{bundle:?}").contains("hunter2"));
}

#[test]
fn a_path_that_would_be_unit_syntax_is_refused() {
    for path in ["/", "data", "/a b", "/a\nExecStartPre=/bin/id", "/%h", "/$HOME", "/a/../etc"] {
        let refusal = render(json!({"kubelet": {"rootDir": path}}), &settings()).unwrap_err();
        assert_eq!(refusal.code, "InvalidConfiguration", "{path}");
    }
}

#[test]
fn a_setting_that_would_stop_the_kubelet_is_refused() {
    let refusal = render(json!({"kubelet": {"containerLogMaxFiles": 1}}), &settings()).unwrap_err();
    assert!(refusal.message.contains("containerLogMaxFiles"));
}

#[test]
fn a_bundle_that_no_secret_could_hold_is_refused() {
    let settings = Settings { certificate_authorities: vec!["x".repeat(32768); 16], ..settings() };
    assert_eq!(render(json!({}), &settings).unwrap_err().code, "BundleTooLarge");
}

#[test]
fn the_join_script_gets_all_its_values() {
    let build = AgentBuild { sha256: "ab".into(), size: 1, chunks: vec!["c-0".into(), "c-1".into()] };
    let script =
        join_script("worker", &settings().api, &[("amd64".into(), build)].into(), &Secret::new("t'$(id)")).script;
    let definitions = script.strip_suffix("main\n").unwrap();
    let probe = r#"printf '%s|' "$group" "$token" "$authority" "${endpoints[@]}" "${builds[@]}""#;
    let values = bash(&format!("{definitions}{probe}"));
    assert_eq!(values, "worker|t'$(id)|cluster CA|https://10.0.0.1:6443|amd64 ab c-0 c-1|");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, ..ProptestConfig::default() })]

    #[test]
    fn a_password_stays_text(password in r#"[a-c"'\\\n\r\t\x00\x7f\[\]=#é]{0,20}"#) {
        let mut settings = settings();
        settings.registries[0].login = Some(Login { username: "u".into(), password: Secret::new(&password) });
        let bundle = render(json!({}), &settings).unwrap();
        let logins = &containerd_settings(&bundle)["registry"]["configs"];
        prop_assert_eq!(logins["z.example.org:5000"]["auth"]["password"].as_str(), Some(password.as_str()));
    }

    /// systemd documents its double quotes as the shell's, so bash can judge both kinds.
    #[test]
    fn quoted_text_stays_text(text in r#"[qz"'\\\n $`(){};*#é]{0,20}"#) {
        let script = format!("printf %s {} \"{}\"", join_script::quote(&text), system::escape(&text));
        prop_assert_eq!(bash(&script), text.repeat(2));
    }
}
