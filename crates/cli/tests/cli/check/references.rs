use serde_json::{Value, json};

use super::check;

/// An object of each kind that names another, on lines that the tests count on.
const REFERRERS: &str = "\
{apiVersion: drover.dev/v1alpha1, kind: NodePolicy, metadata: {name: a}, spec: {nodeGroups: ['*',
  workers],
  hooks: {beforeDrain: ceph/set-noout,
  afterReturn: ceph/unset-noout}}}
---
{apiVersion: deckhouse.io/v1, kind: NodeUser, metadata: {name: a}, spec: {uid: 2000, sshPublicKey: a b,
  nodeGroups: [workers]}}
---
{apiVersion: deckhouse.io/v1alpha1, kind: NodeGroupConfiguration, metadata: {name: a}, spec: {content: a,
  bundles: ['*'], nodeGroups: [workers]}}
---
{apiVersion: deckhouse.io/v1alpha2, kind: StaticInstance, metadata: {name: a}, spec: {address: 192.0.2.1,
  credentialsRef: {name: operators},
  bmc: {address: 'https://192.0.2.2', secretRef: {name: redfish}}}}
---
{apiVersion: deckhouse.io/v1alpha2, kind: SSHCredentials, metadata: {name: a}, spec: {user: a,
  secretRef: {name: ssh-login},
  jumpHost: {address: 192.0.2.3, credentialsRef: {name: operators}}}}
---
{apiVersion: drover.dev/v1alpha1, kind: FleetConfig, metadata: {name: default}, spec: {registries: [{name: a},
  {name: b, secretRef: {name: puller}}]}}
---
{apiVersion: drover.dev/v1alpha1, kind: CloudProvider, metadata: {name: a}, spec: {region: a, zones: [a], aws: {},
  secretRef: {name: amazon}}}
";

/// The line of each reference, and what it names.
const REFERENCES: [(usize, &str, &str); 11] = [
    (2, "NodeGroup", "workers"),
    (3, "CronJob", "set-noout"),
    (4, "CronJob", "unset-noout"),
    (7, "NodeGroup", "workers"),
    (10, "NodeGroup", "workers"),
    (13, "SSHCredentials", "operators"),
    (14, "Secret", "redfish"),
    (17, "Secret", "ssh-login"),
    (18, "SSHCredentials", "operators"),
    (21, "Secret", "puller"),
    (24, "Secret", "amazon"),
];

fn targets() -> Vec<Value> {
    let object = |api_version: &str, kind: &str, name: &str, namespace: &str, (field, content): (&str, Value)| {
        let metadata = json!({"name": name, "namespace": namespace});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, field: content})
    };
    let secret = |name, keys| object("v1", "Secret", name, "drover-system", ("stringData", keys));
    let cron_job = |name| object("batch/v1", "CronJob", name, "ceph", ("spec", json!({})));
    let login = json!({"username": "a", "password": "hunter2"});
    vec![
        object("deckhouse.io/v1", "NodeGroup", "workers", "", ("spec", json!({"nodeType": "Static"}))),
        object(
            "deckhouse.io/v1alpha2",
            "SSHCredentials",
            "operators",
            "",
            ("spec", json!({"user": "a", "sudoPassword": "b"})),
        ),
        cron_job("set-noout"),
        cron_job("unset-noout"),
        secret("redfish", login.clone()),
        secret("puller", login),
        secret("ssh-login", json!({"ssh-privatekey": "hunter2"})),
        secret("amazon", json!({"accessKeyID": "a", "secretAccessKey": "hunter2"})),
    ]
}

/// What is said of the referrers, beside their targets after `change`.
fn findings(change: impl Fn(&mut Value)) -> Vec<String> {
    let mut targets = targets();
    targets.iter_mut().for_each(change);
    let outcome = check(format!("{REFERRERS}---\n{}", json!({"apiVersion": "v1", "kind": "List", "items": targets})));
    outcome.assert(0, &["objects valid"]);
    assert!(!outcome.text.contains("hunter2"), "{}", outcome.text);
    outcome.text.lines().filter(|line| line.contains(": spec.")).map(String::from).collect()
}

#[track_caller]
fn assert_each(findings: &[String], expected: impl Fn(&str, &str) -> Option<(&'static str, String)>) {
    let expected =
        Vec::from_iter(REFERENCES.iter().filter_map(|(line, kind, name)| Some((line, expected(kind, name)?))));
    assert_eq!(findings.len(), expected.len(), "{findings:#?}");
    for (finding, (line, (severity, words))) in findings.iter().zip(expected) {
        let is_meant = finding.starts_with(&format!("standard input:{line}: {severity}: ")) && finding.contains(&words);
        assert!(is_meant, "{finding}\nis no {severity} of line {line} with {words:?}");
    }
}

#[test]
fn references_that_resolve_get_no_word() {
    assert_eq!(findings(|_| {}), [""; 0]);
}

#[test]
fn every_dangling_reference_is_named_at_its_line() {
    let found = findings(|target| *target = json!({"apiVersion": "v1", "kind": "ConfigMap"}));
    assert_each(&found, |kind, name| {
        let severity = if ["Secret", "CronJob"].contains(&kind) { "note" } else { "warning" };
        Some((severity, format!("no {kind} {name} is among the inputs; the cluster must have it")))
    });
}

#[test]
fn a_misspelt_reference_gets_the_name_that_is_there() {
    let found = findings(|it| it["metadata"]["name"] = format!("{}2", it["metadata"]["name"].as_str().unwrap()).into());
    assert_each(&found, |_, name| Some(("warning", format!("did you mean {name}2?"))));
}

#[test]
fn a_target_in_another_namespace_is_warned_of() {
    assert_each(&findings(|target| target["metadata"]["namespace"] = "default".into()), |kind, name| match kind {
        "Secret" => Some(("warning", format!("looks for Secret {name} in drover-system"))),
        "CronJob" => Some(("warning", format!("looks for CronJob {name} in ceph"))),
        _ => None,
    });
}

#[test]
fn a_secret_without_the_keys_that_are_read_is_warned_of() {
    let found = findings(|it| it.get_mut("stringData").into_iter().for_each(|keys| *keys = json!({"key": "hunter2"})));
    assert_each(&found, |kind, name| {
        (kind == "Secret").then(|| ("warning", format!("Secret {name} at standard input:26 lacks a key")))
    });
}
