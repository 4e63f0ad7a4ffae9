mod references;

use std::fs;
use std::path::Path;

use crate::{Outcome, command, drover};

const GROUP: &str = "apiVersion: deckhouse.io/v1\nkind: NodeGroup\nmetadata: {name: a}\nspec: {nodeType: Static}\n";

fn check(input: impl AsRef<[u8]>) -> Outcome {
    drover(&["check", "-f", "-"], input)
}

fn instance(name: &str, address: &str) -> String {
    format!(
        "---\napiVersion: deckhouse.io/v1alpha2\nkind: StaticInstance\nmetadata: {{name: {name}}}\n\
         spec: {{address: '{address}', credentialsRef: {{name: login}}}}\n"
    )
}

fn group(name: &str, count: u32) -> String {
    let spec = format!("Static, staticInstances: {{count: {count}}}");
    format!("---\n{}", GROUP.replace("name: a", &format!("name: {name}")).replace("Static", &spec))
}

#[test]
fn each_invalid_manifest_is_refused_for_its_own_cause_at_its_own_line() {
    let outcome = drover(&["check", "-f", "tests/manifests/invalid.yaml"], "");
    outcome.assert(1, &[]);
    assert!(!outcome.text.contains("hunter2"), "{}", outcome.text);
    let lines = include_str!("../manifests/invalid.yaml").lines().enumerate();
    let cases: Vec<_> =
        lines.filter_map(|(index, line)| Some((index + 2, line.trim().strip_prefix("# says: ")?))).collect();
    assert!(cases.len() > 50);
    for (line, says) in cases {
        let place = format!("invalid.yaml:{line}: error: ");
        let is_said = outcome.text.lines().any(|finding| finding.contains(&place) && finding.contains(says));
        assert!(is_said, "{place}{says} is not in:\n{}", outcome.text);
    }
}

#[test]
fn valid_manifests_pass_and_fields_without_effect_are_named() {
    let outcome = drover(&["check", "-f", "tests/manifests/valid.yaml"], "");
    outcome.assert(0, &["12 objects valid", "warning: NodeGroup cloud: spec.fencing:"]);
    for acted_on in ["InstanceClass", "CloudProvider", "spec.chaos", "spec.cloudInstances:", "approvalMode"] {
        let is_warned_of = outcome.text.lines().any(|line| line.contains(": warning: ") && line.contains(acted_on));
        assert!(!is_warned_of, "{}", outcome.text);
    }
    assert!(!outcome.text.contains("NodeGroup metal: spec.kubelet"), "{}", outcome.text);
}

#[test]
fn public_deckhouse_manifests_pass() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/manifests");
    if !folder.is_dir() {
        return eprintln!("SKIPPED: {} is absent", folder.display());
    }
    drover(&["check", "-f", folder.to_str().unwrap()], "").assert(0, &["objects valid"]);
}

#[test]
fn encodings_and_containers_of_one_manifest_read_alike() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{GROUP}").encode_utf16().flat_map(unit).collect();
    let json = serde_saphyr::from_str::<serde_json::Value>(GROUP).unwrap().to_string();
    let forms: [Vec<u8>; 6] = [
        format!("\u{feff}---\n{GROUP}--- # end\n").replace('\n', "\r\n").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        json.clone().into(),
        format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{json}]}}"#).into(),
        format!(r#"{json} {{"apiVersion": "v1", "kind": "Secret"}}"#).into(),
    ];
    for form in forms {
        check(form).assert(0, &["1 object valid, 0 warnings"]);
    }
}

#[test]
fn unreadable_input_gives_a_cause() {
    check("").assert(1, &["holds no objects"]);
    check(b"a: b\nc: \xe9\n").assert(1, &["line 2 is not UTF-8"]);
    check(b"\xff\xfea").assert(1, &["broken UTF-16"]);
    check(GROUP.replace('\n', "\r")).assert(1, &["CR alone"]);
    check(GROUP.replace("kind: ", "kind:\u{a0}").replace("metadata: ", "metadata:\u{a0}")).assert(1, &["no-break"]);
    check(GROUP.replace("apiVersion: ", "apiVersion:\u{a0}")).assert(1, &["input:1: error", "no-break"]);
    check(format!("```yaml\n{GROUP}```\n")).assert(1, &["input:1: error", "remove the ``` lines"]);
    check("// A comment.\n{\"kind\": \"List\"}").assert(1, &["input:1: error", "remove the // comment"]);
    check(GROUP.repeat(2)).assert(1, &["standard input:5:", "put a --- line between"]);
    check("[".repeat(100_000)).assert(1, &["not valid YAML"]);
    check(vec![b' '; (16 << 20) + 1]).assert(1, &["more than 16 MiB"]);
    drover(&["check", "-f", "absent.yaml"], "").assert(1, &["absent.yaml: error: cannot open it"]);
}

#[test]
fn the_line_of_a_field_is_right_in_every_container() {
    let fault = GROUP.replace("{nodeType: Static}", "\n  # A comment.\n\n  nodeType: Metal");
    let json = format!("{:#}", serde_saphyr::from_str::<serde_json::Value>(&fault).unwrap());
    let list = format!("apiVersion: v1\nkind: List\nitems:\n- {}", fault.replace('\n', "\n  "));
    let forms = [
        format!("\u{feff}# Zoë's\n---\n{GROUP}---\n\n{fault}").replace('\n', "\r\n"),
        format!("\n{}\n\n{json}", json.replace("Metal", "Static")).replace("  ", "\t"),
        format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{json}]}}"#),
        list,
    ];
    for form in forms {
        let line = form.lines().position(|line| line.contains("Metal")).unwrap() + 1;
        check(form)
            .assert(1, &[&format!("standard input:{line}: error: NodeGroup a: spec.nodeType: it must be one of")]);
    }
}

#[test]
fn what_the_controller_would_refuse_has_its_line_too() {
    let input = "\
apiVersion: deckhouse.io/v1alpha1
kind: NodeGroupConfiguration
metadata: {name: a}
spec:
  content: |

    true
    {{ nonesuch }}
  bundles: ['*']
  nodeGroups: ['*']
---
apiVersion: drover.dev/v1alpha1
kind: NodePolicy
metadata: {name: a}
spec:
  nodeGroups: ['*']
  rollout:
    timeZone: Europe/Atlantis
---
apiVersion: deckhouse.io/v1
kind: NodeUser
metadata: {name: ada}
spec:
  uid: 2000
  sshPublicKeys:
    - ssh-ed25519 AAAA
    - AAAA
";
    check(input)
        .assert(1, &[":8: error: NodeGroupConfiguration a", ":18: error: NodePolicy a", ":27: warning: NodeUser"]);
}

#[test]
fn a_fault_in_what_a_cluster_configuration_becomes_points_into_that_file() {
    let file =
        include_str!("../manifests/aws-cluster.yaml").replace("NoExecute", "Never").replace("NoSchedule", "Never");
    let line = file.lines().position(|line| line.contains("Never")).unwrap() + 1;
    check(file).assert(1, &[&format!("standard input:{line}: error: ")]);
}

#[test]
fn an_old_group_is_told_that_its_kubernetes_version_would_take_effect() {
    let old = GROUP.replace("/v1", "/v1alpha1").replace("Static", "Static, kubernetesVersion: '1.21'");
    check(old).assert(1, &[":1: error: NodeGroup a: apiVersion", ":4: warning: NodeGroup a: spec.kubernetesVersion"]);
}

#[test]
fn an_exported_group_renders_as_the_one_that_was_written() {
    let set_by_server = "name: a, uid: b, resourceVersion: '7', generation: 2, creationTimestamp: null, \
        deletionTimestamp: 2026-01-02T03:04:05Z, managedFields: [{manager: c, fieldsV1: {'f:spec': {.: {}}}}]";
    let exported = GROUP.replace("name: a", set_by_server) + "status: {ready: 1, kubernetesVersion: 1.32.1}\n";
    assert_eq!(check(&exported).text, "1 object valid, 0 warnings\n");
    let render = |input: &str| drover(&["render", "--group", "a", "-f", "-"], input);
    render(&exported).assert(0, &[&render(GROUP).text]);
}

#[test]
fn what_kubectl_would_change_without_a_word_is_warned_of() {
    let with_labels = |labels: &str| check(GROUP.replace("name: a", &format!("name: a, labels: {{{labels}}}")));
    with_labels("on: a").assert(0, &["input:3: warning: kubectl takes a key here for a boolean"]);
    with_labels("1.30: a").assert(0, &["and respells it"]);
    with_labels("a: b, <<: {a: c}").assert(0, &["<< overrides the keys above it"]);
    with_labels("<<: {a: c}, a: b, 7: d, 'on': e").assert(0, &["0 warnings"]);
}

#[test]
fn aliases_cannot_exhaust_the_memory_or_the_stack() {
    let chain = |value: &str| {
        String::from_iter((1..60).map(|it| format!("a{it}: &a{it} {value}\n").replace('N', &(it - 1).to_string())))
    };
    check(format!("a0: &a0 x\n{}", chain("[*aN, *aN, *aN]"))).assert(1, &["aliases make this document too large"]);
    check(format!("a0: &a0 x\n{}", chain(&format!("{}*aN{}", "[".repeat(60), "]".repeat(60)))))
        .assert(1, &["levels deep"]);
    check("a: &a [*a]").assert(1, &["inside the value that it names"]);
}

#[test]
fn a_broken_document_hides_no_other() {
    let input = format!("{GROUP}---\na: [\n---\n{}", GROUP.replace("Static", "Metal"));
    check(input).assert(1, &["not valid YAML", "standard input:11: error: NodeGroup a: spec.nodeType"]);
}

#[test]
fn a_slip_around_a_secret_does_not_print_it() {
    let slips = [
        "sudoPassword: *hunter2",
        "sudoPassword: !!binary hunter2",
        "sudoPassword: a?hunter2",
        "sudoPassword: {[hunter2]: a}",
        "sudoPassword: a,hunter2",
        "sudoPassword:hunter2",
        "sudoPassword: {hunter2: a, hunter2: b}",
        "sudoPassword: \"hunter2",
        "privateSSHKey: hunter2",
        "sudoPasswordEncoded: hunter2!",
    ];
    for slip in slips {
        let header = "apiVersion: deckhouse.io/v1alpha2\nkind: SSHCredentials\nmetadata: {name: a}";
        let text = check(format!("{header}\nspec: {{user: ops, {slip}}}\n")).text;
        assert!(text.starts_with("standard input:") && !text.contains("hunter2"), "{slip}: {text}");
    }
}

#[test]
fn an_empty_count_is_not_taken_for_zero_silently() {
    check(group("a", 7).replace('7', "")).assert(0, &["staticInstances.count: it has no value, so it counts as 0"]);
}

#[test]
fn two_spellings_of_one_address_clash() {
    let input = instance("a", "2001:db8::1") + &instance("b", "2001:DB8:0::1");
    check(input)
        .assert(1, &["StaticInstance b: spec.address: StaticInstance a at standard input:2", "SSHCredentials login"]);
}

#[test]
fn groups_that_share_too_few_hosts_are_warned() {
    let hosts = instance("a", "192.0.2.1") + &instance("b", "192.0.2.2");
    assert!(!check(group("a", 1) + &group("b", 1) + &hosts).text.contains("staticInstances.count"));
    check(group("a", 3) + &hosts).assert(0, &["it asks for 3, but it may take 2"]);
    check(group("a", 2) + &group("b", 1) + &hosts).assert(0, &["it and other groups ask for 3"]);
}

#[test]
fn a_duplicate_is_an_error_in_one_file_and_a_warning_across_files() {
    check(format!("{GROUP}---\n{GROUP}")).assert(1, &["replaces the one at standard input:1"]);
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("more")).unwrap();
    fs::write(folder.path().join("a.yaml"), GROUP).unwrap();
    fs::write(folder.path().join("more/b.yml"), GROUP).unwrap();
    let path = folder.path().to_str().unwrap();
    drover(&["check", "-f", path, "-f", path], "").assert(0, &["pass -R", "1 object valid, 0 warnings"]);
    drover(&["check", "-R", "-f", path], "").assert(0, &["b.yml:1: warning: NodeGroup a: it replaces"]);
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let outcome = check(GROUP.replace("name: a", r#"name: "a\e[2J\nb""#));
    outcome.assert(1, &["NodeGroup a [2J b:"]);
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    for (file, code) in [("tests/manifests/valid.yaml", 0), ("tests/manifests/invalid.yaml", 1)] {
        let (_, closed) = std::io::pipe().unwrap();
        let status = command(&["check", "-f", file]).stdout(closed.try_clone().unwrap()).stderr(closed).status();
        assert_eq!(status.unwrap().code(), Some(code));
    }
}
