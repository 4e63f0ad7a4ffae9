use super::*;

fn with(policy: Value) -> Bundle {
    let script = json!({"content": "true", "nodeGroups": ["*"], "bundles": ["*"]});
    render_with(json!({}), &settings(), &[("policy", "p", policy), ("script", "s", script)]).unwrap().bundle
}

fn taking(parts: &[&str]) -> Bundle {
    with(json!({"nodeGroups": ["*"], "takeOver": BTreeMap::from_iter(parts.iter().map(|part| (part, true)))}))
}

fn names(bundle: &Bundle) -> Vec<&str> {
    let mut names = Vec::from_iter(bundle.steps_for(true).map(|step| step.name.as_str()));
    names.dedup();
    names
}

#[test]
fn an_adopted_node_gets_users_and_scripts_and_each_built_in_step_only_by_name() {
    assert_eq!(names(&taking(&[])), ["configure-users", "s"]);
    assert_eq!(
        names(&taking(&["kubelet"])),
        ["configure-users", "install-kubelet", "take-over-kubelet", "start-kubelet", "s"]
    );
    let restarts = |parts: &[&str], unit: &str| {
        taking(parts).steps_for(true).any(|step| step.triggers.contains(&Trigger::Restart(unit.into())))
    };
    assert!(
        !restarts(&["os", "kubelet", "apiBalancer"], "containerd.service")
            && restarts(&["runtime"], "containerd.service")
    );
    assert!(!restarts(&["os", "runtime"], "kubelet.service") && restarts(&["apiBalancer"], "kubelet.service"));
}

#[test]
fn what_is_taken_over_changes_nothing_for_joined_hosts() {
    let joined = |bundle: Bundle| Vec::from_iter(bundle.steps_for(false).map(|it| Step { hosts: None, ..it.clone() }));
    assert_eq!(joined(taking(&["os", "apiBalancer", "runtime", "kubelet"])), joined(taking(&[])));
    assert_eq!(with(json!({"nodeGroups": ["worker"], "mode": "Active", "adopt": {}})), taking(&[]));
}

#[test]
fn a_kubelet_that_is_taken_over_gets_only_the_settings_that_are_declared() {
    let policy =
        json!({"nodeGroups": ["*"], "takeOver": {"kubelet": true}, "kubelet": {"evictionMaxPodGracePeriod": 7}});
    let files = |bundle: Bundle| {
        let actions = bundle.steps_for(true).flat_map(|step| &step.actions);
        let texts = actions.filter_map(|it| if let Action::File { content, .. } = it { Some(content) } else { None });
        Vec::from_iter(texts.map(|text| serde_json::from_str::<Value>(&text.fill(|_| String::new())).unwrap()))
    };
    let expected = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "evictionMaxPodGracePeriod": 7});
    assert_eq!((files(with(policy)), files(taking(&["kubelet"]))), (vec![expected], vec![]));
}
