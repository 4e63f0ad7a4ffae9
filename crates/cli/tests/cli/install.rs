use std::io::Write;
use std::process::Command;

use drover::install::manifests;
use drover_api::names;
use serde_json::Value;

use crate::{command, drover};

#[test]
fn install_refuses_bad_arguments_before_it_looks_for_a_cluster() {
    drover(&["install"], "").assert(1, &["--image", "--skip-controller"]);
    let install = |agents: &[&str]| drover(&[&["install", "--skip-controller"], agents].concat(), "");
    install(&["--agent", "Cargo.toml"]).assert(1, &["Cargo.toml: it is not a whole ELF program"]);
    install(&["--agent", "/bin/sh", "--agent", "/bin/sh"]).assert(1, &["two agents are for"]);
    install(&["--agent", "/bin/sh"]).assert(1, &["cannot find the cluster", "/nonexistent/kubeconfig"]);
}

#[test]
fn flags_that_would_be_ignored_are_refused() {
    drover(&["install", "--image=drover", "--output=yaml"], "").assert(2, &["--dry-run"]);
    drover(&["install", "--image=drover", "--dry-run", "-o", "yaml", "--agent=/bin/sh"], "").assert(2, &["--agent"]);
    drover(&["install", "--finish", "--dry-run"], "").assert(2, &["--finish"]);
    drover(&["install", "--image", "drover\nkind: Secret"], "").assert(2, &["one word"]);
}

fn exported(flags: &[&str]) -> Vec<Value> {
    let outcome = drover(&[&["install", "--dry-run", "-o", "yaml"], flags].concat(), "");
    outcome.assert(0, &[]);
    serde_saphyr::from_multiple(&outcome.text).unwrap()
}

fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found: Vec<_> = objects.iter().filter(|object| object["kind"] == kind).collect();
    assert_eq!(found.len(), 1, "{kind}");
    found[0]
}

#[test]
fn the_export_needs_no_cluster_and_a_new_image_makes_a_new_job() {
    let first = exported(&["--image=registry.test/drover:1", "--image-pull-secret=login"]);
    for kind in ["Deployment", "Job"] {
        let pod = &only(&first, kind)["spec"]["template"]["spec"];
        assert_eq!(pod["containers"][0]["image"], "registry.test/drover:1");
        assert_eq!(pod["imagePullSecrets"][0]["name"], "login");
    }
    assert!(first == exported(&["--image=registry.test/drover:1", "--image-pull-secret=login"]));
    let second = exported(&["--image=registry.test/drover:2", "--image-pull-secret=login"]);
    assert_ne!(only(&first, "Job")["metadata"]["name"], only(&second, "Job")["metadata"]["name"]);
    assert!(exported(&["--skip-controller"]).iter().all(|object| object["spec"]["template"].is_null()));
}

#[test]
fn the_export_gives_hosts_no_rights_in_whatever_order_it_is_applied() {
    let objects = exported(&["--image=drover"]);
    let subjects = Vec::from_iter(objects.iter().filter_map(|object| object["subjects"].as_array()).flatten());
    assert!(!subjects.is_empty());
    assert!(subjects.iter().all(|subject| subject["namespace"] == names::SYSTEM_NAMESPACE), "{subjects:?}");
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = String::from_utf8(command(&["completions", "bash"]).output().unwrap().stdout).unwrap();
    let complete = |words: &[&str]| {
        let ask = r#"COMP_WORDS=(drover "$@"); COMP_CWORD=$#; _drover drover "${!#}" "${COMP_WORDS[$#-1]}"
            echo "${COMPREPLY[@]}""#;
        let mut file = tempfile::NamedTempFile::new().unwrap();
        write!(file, "{script}\n{ask}").unwrap();
        String::from_utf8(Command::new("bash").arg(file.path()).args(words).output().unwrap().stdout).unwrap()
    };
    assert_eq!(complete(&["ch"]), "check\n");
    assert_eq!(complete(&["install", "--sk"]), "--skip-controller\n");
    assert_eq!(complete(&["status", "--kube"]), "--kubeconfig\n");
    drover(&["completions", "zsh"], "").assert(0, &["#compdef drover"]);
    drover(&["completions", "csh"], "").assert(2, &["bash", "fish", "zsh"]);
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let outcome = drover(&["status", "--kubeconfig", "/dev/stdin"], "users: [{user: {token: hunter2");
    outcome.assert(1, &["not well-formed"]);
    assert!(!outcome.text.contains("hunter2"));
}

#[test]
fn every_policy_is_bound_fails_closed_and_matches_one_group() {
    let objects = manifests::policies(&["https://issuer.example.org".into()]).unwrap();
    for pair in objects.chunks(2) {
        let (policy, binding) = (&pair[0].object, &pair[1].object);
        assert_eq!(binding.data["spec"]["policyName"].as_str(), policy.metadata.name.as_deref());
        assert_eq!(binding.data["spec"]["validationActions"][0], "Deny");
        assert_eq!(policy.data["spec"]["failurePolicy"], "Fail");
        let condition = policy.data["spec"]["matchConditions"][0]["expression"].as_str().unwrap();
        assert!(condition.contains("' in request.userInfo"), "{condition}");
    }
}

#[test]
fn the_policies_spell_the_names_that_the_code_uses() {
    let policies = manifests::policies(&["issuer".into()]).unwrap();
    let text: String = policies.iter().map(|policy| policy.object.data.to_string()).collect();
    let joiners = format!("system:serviceaccount:{}:", names::SCRIPTS_NAMESPACE);
    let accounts = [names::agent_user(""), joiners, names::join_account(""), names::machine_account("")];
    for name in accounts.iter().map(String::as_str).chain([names::CORDON_ANNOTATION]) {
        assert!(text.contains(&format!("'{name}'")), "{name}");
    }
    assert!(text.contains(r#"[\"issuer\"]"#));
}

#[test]
fn the_controller_may_watch_every_kind_and_no_secret_outside_its_namespaces() {
    let rights = manifests::controller_rights().unwrap();
    let namespaces_with = |verb: &str, resource: &str| -> Vec<Option<&str>> {
        let has = |list: &Value, item: &str| list.as_array().unwrap().contains(&item.into());
        let grants = |rule: &Value| has(&rule["verbs"], verb) && has(&rule["resources"], resource);
        let roles =
            rights.iter().filter(|it| it.object.data["rules"].as_array().is_some_and(|it| it.iter().any(grants)));
        roles.map(|role| role.object.metadata.namespace.as_deref()).collect()
    };
    for crd in drover_api::crds::all() {
        assert_eq!(namespaces_with("watch", &crd.spec.names.plural), [None], "{}", crd.spec.names.plural);
    }
    let own = [names::SYSTEM_NAMESPACE, names::HOSTS_NAMESPACE, names::SCRIPTS_NAMESPACE];
    assert_eq!(namespaces_with("get", "secrets"), own.map(Some));
}

#[test]
fn an_uninstall_has_a_canary_of_each_kind_and_takes_the_control_plane_last_and_singly() {
    let kind = |is_control_plane, is_adopted, stem: &'static str, count| {
        (0..count).map(move |number| (is_control_plane, is_adopted, format!("{stem}{number}")))
    };
    let nodes = kind(true, true, "c", 3).chain(kind(false, true, "a", 4)).chain(kind(false, false, "j", 200));
    let waves = drover::install::hand_back::waves(nodes.collect());
    let shapes = Vec::from_iter(waves.iter().map(|wave| format!("{:.1}{}", wave[0], wave.len())));
    assert_eq!(shapes.join(" "), "j1 j1 j2 j4 j8 j16 j32 j50 j50 j36 a1 a1 a2 c1 c1 c1");
}
