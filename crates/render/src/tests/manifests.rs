//! Scripts, users and policies.

use super::*;

type Object = (&'static str, &'static str, Value);

fn script(name: &'static str, weight: i32, content: &str) -> Object {
    ("script", name, json!({"content": content, "nodeGroups": ["*"], "bundles": ["*"], "weight": weight}))
}

fn policy(name: &'static str, group: &str, mut spec: Value) -> Object {
    spec["nodeGroups"] = json!([group]);
    ("policy", name, spec)
}

fn rendered(spec: Value, objects: &[Object]) -> Bundle {
    render_with(spec, &settings(), objects).unwrap().bundle
}

fn faults(spec: Value, objects: &[Object]) -> Vec<Fault> {
    render_with(spec, &settings(), objects).unwrap_err()
}

fn kubelet_settings(spec: Value, objects: &[Object]) -> Value {
    serde_saphyr::from_str(&files(&rendered(spec, objects))["/etc/drover/kubelet.yaml"].1).unwrap()
}

fn script_texts(bundle: &Bundle) -> Vec<&str> {
    bundle
        .actions()
        .filter_map(|it| if let Action::Script { content, .. } = it { Some(content.expose()) } else { None })
        .collect()
}

fn everything(is_reversed: bool) -> Vec<Object> {
    let list = |mut items: Vec<&str>| {
        items.sort_by(|a, b| if is_reversed { b.cmp(a) } else { a.cmp(b) });
        json!(items)
    };
    let user = |uid| json!({"uid": uid, "sshPublicKeys": list(vec!["ssh-a 1", "ssh-b 2"]), "extraGroups": list(vec!["x", "y"])});
    let mut objects = vec![
        script("a.sh", 100, "echo {{ range .nodeUsers }}{{ .name }} {{ end }}{{ toJson .nodeGroup }}"),
        ("script", "b.sh", json!({"content": "", "nodeGroups": ["worker"], "bundles": list(vec!["centos", "debian"])})),
        ("user", "ann", user(1001)),
        ("user", "bob", user(1002)),
        policy("all", "*", json!({"os": {"packages": list(vec!["jq", "socat"]), "modules": list(vec!["a", "b"])}})),
        policy("own", "worker", json!({"kubelet": {"evictionHard": {"memory.available": "1Gi"}}})),
    ];
    if is_reversed {
        objects.reverse();
    }
    objects
}

/// A new value here means that upgrading drover gives groups a new revision.
#[test]
fn the_revision_with_every_kind_is_fixed_whatever_the_order_or_the_group_size() {
    let revision = |count: u32, objects| rendered(json!({"staticInstances": {"count": count}}), objects).revision();
    let (forwards, mut backwards) = (everything(false), everything(true));
    backwards.push(("script", "other.sh", json!({"content": "{{", "nodeGroups": ["other"], "bundles": ["*"]})));
    assert_eq!([revision(1, &forwards), revision(50, &backwards)], ["v1-15eff9e2eb0fb2a0"; 2]);
}

#[test]
fn scripts_take_their_place_among_the_built_in_steps() {
    let bundle = rendered(json!({}), &[script("z.sh", 31, ""), script("b.sh", 100, ""), script("a.sh", 1000, "")]);
    let labels: Vec<_> = bundle.steps.iter().map(Step::label).collect();
    let place = |label: &str| labels.iter().position(|it| it == label).unwrap();
    let order =
        ["031_install-packages", "031_z.sh", "032_configure-containerd", "069_start-kubelet", "100_b.sh", "1000_a.sh"];
    assert!(order.map(place).is_sorted(), "{labels:?}");
}

#[test]
fn the_context_holds_no_secret_and_a_windows_file_reads_as_a_clean_one() {
    let user = ("user", "ann", json!({"uid": 1001, "sshPublicKey": "ssh-a 1", "passwordHash": "$6$hunter2"}));
    let bundle = rendered(json!({}), &[script("a.sh", 1, "\u{feff}{{ .cri }}\r\n{{ toJson . }}"), user]);
    let text = script_texts(&bundle)[0];
    assert!(text.starts_with("Containerd\n{") && text.contains("http://proxy:3128") && text.contains("ann"));
    assert!(!text.contains("hunter2"), "{text}");
}

#[test]
fn each_bad_template_is_named_with_its_line() {
    let found = faults(
        json!({}),
        &[script("a.sh", 1, "\n{{ nope }}"), script("b.sh", 1, ""), script("c.sh", 1, "{{ fail `x` }}")],
    );
    let culprits: Vec<_> = found.iter().map(|fault| fault.culprit.clone()).collect();
    assert_eq!(culprits, ["a.sh", "c.sh"].map(|name| Culprit::Script(name.into())));
    assert!(found[0].reason.message.contains("a.sh, line 2") && found[1].reason.message.contains("NodeGroup worker"));
}

#[test]
fn a_script_that_overfills_the_bundle_is_named() {
    let found = faults(json!({}), &[script("big.sh", 1, &"#".repeat(BUNDLE_LIMIT_BYTES))]);
    assert_eq!(
        (&found[0].culprit, found[0].reason.code.as_str()),
        (&Culprit::Script("big.sh".into()), "BundleTooLarge")
    );
}

#[test]
fn a_named_policy_beats_a_general_one_field_by_field_and_other_signals_keep_their_defaults() {
    let hard = |signals| json!({"kubelet": {"evictionHard": signals}});
    let policies = [
        policy("a", "*", hard(json!({"memory.available": "1Gi", "pid.available": 100}))),
        policy("b", "*", hard(json!({"memory.available": "2Gi", "pid.available": "100"}))),
        policy("c", "worker", hard(json!({"memory.available": "3Gi"}))),
    ];
    let hard = &kubelet_settings(json!({}), &policies)["evictionHard"];
    assert_eq!([&hard["memory.available"], &hard["pid.available"], &hard["nodefs.available"]], ["3Gi", "100", "10%"]);
    let tie = faults(json!({}), &policies[..2]);
    assert!(tie.len() == 2 && tie[0].reason.message.contains("differ on spec.kubelet.evictionHard.memory.available"));
}

#[test]
fn each_reservation_mode_reaches_the_kubelet() {
    let reserved = |mode: Value, objects: &[Object]| {
        kubelet_settings(json!({"kubelet": {"resourceReservation": mode}}), objects)["systemReserved"].clone()
    };
    assert_eq!(reserved(json!({}), &[]), json!({"cpu": "70m", "ephemeral-storage": "1Gi", "memory": "FACT"}));
    assert_eq!(reserved(json!({"mode": "Off"}), &[]), Value::Null);
    assert_eq!(reserved(json!({"mode": "Static", "static": {"cpu": 1}}), &[]), json!({"cpu": "1"}));
    let own = [policy("a", "*", json!({"kubelet": {"systemReserved": {"memory": "1Gi"}}}))];
    assert_eq!(reserved(json!({}), &own), json!({"cpu": "70m", "ephemeral-storage": "1Gi", "memory": "1Gi"}));
}

#[test]
fn the_memory_manager_gets_the_sum_that_it_demands() {
    let reservation = json!({"mode": "Static", "static": {"cpu": 1, "memory": "900Mi"}});
    let spec = json!({"kubelet": {"topologyManager": {"enabled": true}, "resourceReservation": reservation}});
    let own = [policy("a", "*", json!({"kubelet": {"kubeReserved": {"memory": "24Mi"}}}))];
    assert_eq!(kubelet_settings(spec.clone(), &own)["reservedMemory"][0]["limits"]["memory"], "1073741824");
    let share = [policy("a", "*", json!({"kubelet": {"evictionHard": {"memory.available": "5%"}}}))];
    let fraction = [policy("a", "*", json!({"kubelet": {"kubeReserved": {"memory": "1.2Gi"}}}))];
    assert!(
        [share, fraction].iter().all(|unfit| faults(spec.clone(), unfit)[0].culprit == Culprit::Policy("a".into()))
    );
    assert_ne!(rendered(spec.clone(), &own).footing, rendered(spec, &[]).footing);
}

#[test]
fn a_policy_that_would_stop_the_kubelet_is_refused_by_its_field() {
    for (kubelet, field) in [
        (json!({"evictionHard": {"memory.available": 0}}), "evictionHard.memory.available"),
        (json!({"evictionHard": {"nodefs.available": "101%"}}), "evictionHard.nodefs.available"),
        (json!({"evictionSoft": {"pid.available": "5%"}}), "evictionSoft.pid.available"),
        (json!({"evictionMinimumReclaim": {"nodefs.available": "0%"}}), "evictionMinimumReclaim.nodefs.available"),
        (json!({"evictionSoftGracePeriod": {"pid.available": "9999999h"}}), "evictionSoftGracePeriod.pid.available"),
        (json!({"kubeReserved": {"memory": "99Ei"}}), "kubeReserved.memory"),
        (json!({"nodeStatusUpdateFrequency": "0s"}), "nodeStatusUpdateFrequency"),
    ] {
        let bystander = policy("b", "*", json!({"kubelet": {"evictionMaxPodGracePeriod": 1}}));
        let found = faults(json!({}), &[policy("a", "*", json!({"kubelet": kubelet})), bystander]);
        assert!(
            found.len() == 1 && found[0].reason.message.starts_with(&format!("NodePolicy a: spec.kubelet.{field} ")),
            "{found:?}"
        );
    }
}

#[test]
fn limited_swap_makes_a_file_and_tells_the_kubelet() {
    let spec = json!({"kubelet": {"memorySwap": {"swapBehavior": "LimitedSwap", "swappiness": 7, "limitedSwap": {"size": "2G"}}}});
    let bundle = rendered(spec.clone(), &[]);
    assert!(bundle.actions().any(|action| *action == Action::Swap { bytes: 2 << 30 }));
    assert!(files(&bundle)["/etc/sysctl.d/99-zz-drover.conf"].1.contains("vm.swappiness = 7\n"));
    assert_eq!(kubelet_settings(spec, &[])["memorySwap"]["swapBehavior"], "LimitedSwap");
}

#[test]
fn the_kubelet_and_its_balancer_are_shielded_from_the_oom_killer() {
    let bundle = rendered(json!({}), &[]);
    for unit in ["kubelet", "drover-api-balancer"] {
        let (_, text) = &files(&bundle)[format!("/etc/systemd/system/{unit}.service").as_str()];
        assert!(text.contains("\nOOMScoreAdjust=-999\n") && text.contains("\nRestart=always\n"), "{text}");
    }
}

#[test]
fn a_key_or_hash_that_would_be_more_than_one_entry_is_left_out() {
    let keys = ["ssh-a 1 $(id) \"x\"\r\n", "ssh-b 2\nssh-evil 3", "word"];
    let spec = json!({"uid": 1001, "sshPublicKeys": keys, "passwordHash": "$6$x\nroot:$6$evil"});
    let object = |name: &str| serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
    let Account { user: Some(user), refusals } = account(&object("ann")) else { panic!("no account") };
    assert_eq!((user.keys, user.password_hash, refusals.len()), (vec!["ssh-a 1 $(id) \"x\"".into()], None, 3));
    assert!(!refusals.concat().contains("evil"));
    assert!(["1000", "-a", "$(id)", "a b", &"a".repeat(33)].iter().all(|name| account(&object(name)).user.is_none()));
}

#[test]
fn a_group_with_too_many_scripts_is_refused() {
    let scripts = vec![script("a.sh", 100, "true"); 257];
    assert_eq!(script_texts(&rendered(json!({}), &scripts[1..])).len(), 256);
    assert!(faults(json!({}), &scripts)[0].reason.message.contains("257 NodeGroupConfigurations are for it"));
}
