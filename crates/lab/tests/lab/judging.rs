//! `drover check` against kubectl and the API server: the same files must get the same verdicts.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use drover_lab::Lab;
use serde_json::{Value, json};

const GROUP: &str = "apiVersion: deckhouse.io/v1\nkind: NodeGroup\nmetadata:\n  name: a\nspec:\n  nodeType: Static\n";
const JSON: &str =
    r#"{"apiVersion":"deckhouse.io/v1","kind":"NodeGroup","metadata":{"name":"b"},"spec":{"nodeType":"Static"}}"#;
const LIST: &str = "apiVersion: v1\nkind: List\nitems:\n";
const VALID: &str = include_str!("../../../cli/tests/manifests/valid.yaml");
/// Values whose type is in doubt when they have no quotes.
const BARE_VALUES: &str = "\
    y N yes No ON Off oFF true tRUE nUll 8:00 22:30 1:2:3 2026-12-25 1.30 1.2.3 1. .5 1e3 12E03 1e999 \
    1.5e inf NaN 1_000 1__0 1_ _1 1_0.5 ._5 +1 -1 +-1 010 089 0_8 0x1F 0X1f -0x1 0x-1 0x 0o17 0b11 0b12 \
    99999999999999999999 0xfffffffffffffffff 25% 500m =";

enum Verdict {
    /// Both take this many objects from the file.
    Accepted(usize),
    /// Both refuse it. These words are drover's.
    Refused(&'static str),
    /// kubectl takes it, and some of it is lost without a word.
    RefusedByDroverAlone(&'static str),
}

/// drover must be installed. Nothing is left in the cluster.
pub fn check_same_verdicts(lab: &Lab) -> Result<()> {
    let mut wrong = Vec::new();
    for (text, verdict) in accepted().into_iter().chain(refused()) {
        let (kubectl, drover) = judge(lab, &text)?;
        if !verdict.is_given_by(&kubectl, &drover) {
            wrong.push(format!("{:.400}\n{kubectl:?}\n{drover:?}", text.escape_debug().to_string()));
        }
    }
    ensure!(wrong.is_empty(), "these got another verdict:\n{}", wrong.join("\n\n"));
    check_same_types(lab)?;
    check_same_values(lab)?;
    check_exports(lab)
}

fn accepted() -> Vec<(String, Verdict)> {
    let other = GROUP.replace("name: a", "name: b");
    let with_metadata = |lines: &str| GROUP.replace("  name: a\n", &format!("  name: a\n{lines}"));
    let forms = [
        (format!("\u{feff}---\n{GROUP}--- # more\n\u{feff}{other}...\n---\n").replace('\n', "\r\n"), 2),
        (format!("\u{feff}{}", JSON.replace('/', "\\/").replace(',', ",\n\t")), 1),
        (format!("{JSON}{}", JSON.replace("\"b\"", "\"c\"")), 2),
        (format!("{JSON}\n---\n{GROUP}"), 2),
        (format!("{LIST}- {JSON}\n- {}\n---\n{LIST}  []\n", GROUP.replace('\n', "\n  ")), 2),
        (
            GROUP.replace(
                "NodeGroup\nmetadata:\n  name: a\nspec:\n",
                "NodeGroupList\nitems:\n- metadata: {name: a}\n  spec:\n  ",
            ),
            1,
        ),
        (format!("{GROUP}  disruptions:\n    automatic:\n      windows:\n      - from: 8:00\n        to: 22:30\n"), 1),
        (
            with_metadata("  namespace: a\n  creationTimestamp: null\n  annotations: {Example.ORG/a: b}\n")
                + "status:\n",
            1,
        ),
        (with_metadata("  annotations: {\na: \"b\nc\"}\n") + "status: {ready: many}\n", 1),
    ];
    forms.into_iter().map(|(text, objects)| (text, Verdict::Accepted(objects))).collect()
}

/// Those that need more than a clean document can show. tests/manifests/invalid.yaml of the CLI has the others.
fn refused() -> Vec<(String, Verdict)> {
    let annotated = |entry: &str| GROUP.replace("  name: a\n", &format!("  name: a\n  annotations: {{{entry}}}\n"));
    let by_both = [
        (GROUP.replace("  ", "\t"), ":4: error: this is not valid YAML"),
        (format!("{GROUP}\t\n"), ":7: error: kubectl takes no line that begins with a tab"),
        (format!("{GROUP}--- {JSON}\n"), ":7: error: kubectl takes nothing but a comment after ---"),
        (format!("%YAML 1.1\n---\n{GROUP}"), "kubectl takes no %YAML line"),
        (format!("{GROUP}\u{feff}---\n{GROUP}"), ":7: error: this is not valid YAML or JSON (a BOM"),
        (
            GROUP.replace("name: a", "name: {{ .Values.name }}"),
            ":4: error: a key here is a map or a list; if the file is",
        ),
        (GROUP.replace("name: a", "name: a\n  finalizers: [*]"), "as in ['*']"),
        (annotated("a: http://example.org/?b"), ":5: error: between brackets, kubectl ends a value at a '?'"),
        (annotated("a: .inf"), ":5: error: kubectl reads this as a number"),
        (annotated("null: a"), ":5: error: YAML reads this key as null"),
        (
            annotated(&format!("a: {}", "b".repeat(256 << 10))),
            ":5: error: NodeGroup a: metadata.annotations: they have more",
        ),
        (format!("[{JSON}]"), "make them the items of a List"),
        (format!("items:\n- {JSON}\n"), "this list needs"),
        (LIST.into(), ":3: error: items: it must be a list"),
        (format!("{LIST}-\n- {JSON}\n"), ":4: error: this is not a Kubernetes object"),
        (
            format!("{LIST}- {{apiVersion: v1, kind: List, items: [{JSON}]}}\n"),
            ":4: error: kubectl takes no list within",
        ),
    ];
    let by_drover = [
        (format!("{GROUP}  nodeType: CloudStatic\n"), ":7: error: this key is on line 6 too"),
        (JSON.replace(r#""name""#, r#""name":"a","name""#), "kubectl keeps only the last"),
        (format!("{GROUP}...\n{JSON}\n"), ":8: error: kubectl would silently drop"),
        (format!("{GROUP}---\n{JSON}\n").replace('\n', "\r"), "CR alone"),
        (format!("{GROUP}  kubelet:\n  maxPods:\n"), ":8: error: NodeGroup a: spec.maxPods: unknown field"),
    ];
    let by_both = by_both.into_iter().map(|(text, words)| (text, Verdict::Refused(words)));
    by_both.chain(by_drover.into_iter().map(|(text, words)| (text, Verdict::RefusedByDroverAlone(words)))).collect()
}

impl Verdict {
    fn is_given_by(&self, kubectl: &Said, drover: &Said) -> bool {
        match *self {
            Self::Accepted(count) => {
                let summary = format!("{count} object{} valid, 0 warnings\n", if count == 1 { "" } else { "s" });
                kubectl.is_success
                    && kubectl.text.matches("nodegroup.deckhouse.io/").count() == count
                    && drover.text == summary
            }
            Self::Refused(words) => !kubectl.is_success && !drover.is_success && drover.text.contains(words),
            Self::RefusedByDroverAlone(words) => {
                let has_one = kubectl.text.matches("nodegroup.deckhouse.io/").count() == 1;
                kubectl.is_success && has_one && !drover.is_success && drover.text.contains(words)
            }
        }
    }
}

/// Each value is put where a string must be, and both must refuse the same ones.
fn check_same_types(lab: &Lab) -> Result<()> {
    let values = Vec::from_iter(BARE_VALUES.split_whitespace());
    let entries =
        String::from_iter(values.iter().enumerate().map(|(index, value)| format!("      key{index}x: {value}\n")));
    let (kubectl, drover) = judge(lab, &format!("{GROUP}  nodeTemplate:\n    annotations:\n{entries}"))?;
    let refused_by = |said: &Said| {
        let refused = values.iter().enumerate().filter(|(index, _)| said.text.contains(&format!("key{index}x")));
        BTreeSet::from_iter(refused.map(|(_, value)| *value))
    };
    assert_eq!(refused_by(&drover), refused_by(&kubectl));
    assert!(refused_by(&kubectl).contains("Off") && !refused_by(&kubectl).contains("8:00"), "{kubectl:?}");
    Ok(())
}

/// A script prints the group as drover read it, which must be what the API server would store.
fn check_same_values(lab: &Lab) -> Result<()> {
    let group = format!(
        "{GROUP}  nodeDrainTimeoutSecond: 0100
  nodeTemplate:
    labels: &labels {{on: a, 1.30: b, 010: c, 0x1F: d, 1_000: e, f: !!str 5, g: !!binary YQ==, h: }}
    annotations:
      f: overridden
      <<: [*labels, {{g: ignored, i: j}}]
      i: k
      folded: >-
        l
        m
      literal: |
        n\u{e9}
"
    );
    let script = json!({
        "apiVersion": "deckhouse.io/v1alpha1", "kind": "NodeGroupConfiguration", "metadata": {"name": "a"},
        "spec": {"bundles": ["*"], "nodeGroups": ["a"], "content": "GROUP={{ toJson .nodeGroup }}"},
    });
    let stored =
        lab.kubectl().run_with_input(&["apply", "--dry-run=server", "--output=json", "--filename=-"], &group)?;
    let stored: Value = serde_json::from_str(&stored)?;
    let file = write(lab, &format!("{group}---\n{script}"))?;
    let rendered = lab.drover(&["render", "--group=a", &file])?;
    let read: Value =
        serde_json::from_str(rendered.lines().find_map(|it| Some(it.split_once("GROUP=")?.1)).context("no script")?)?;
    for field in ["nodeDrainTimeoutSecond", "nodeTemplate"] {
        assert_eq!(read[field], stored["spec"][field]);
    }
    assert_eq!(read["nodeDrainTimeoutSecond"], 64);
    Ok(())
}

/// What `kubectl get` prints of some manifests passes as they do, and renders the same.
fn check_exports(lab: &Lab) -> Result<()> {
    let (kubectl, written) = (lab.kubectl(), lab.path("written.yaml"));
    // The lab has a FleetConfig of its own, which is the last.
    fs::write(&written, VALID.rsplit_once("\n---\n").context("valid.yaml has one document")?.0)?;
    let written = format!("--filename={}", written.display());
    kubectl.run(&["apply", &written])?;
    let status = json!({"status": {"ready": 1, "nodes": 2, "kubernetesVersion": "1.32.1"}});
    kubectl.patch("nodegroup metal --subresource=status", &status)?;

    let render = |file: &str| lab.drover(&["render", "--group=metal", file]);
    let (objects, steps) = (lab.drover(&["check", &written])?, render(&written)?);
    let count = |text: &str| text.lines().last().and_then(|summary| summary.split(',').next()).map(String::from);
    for format in ["--output=yaml", "--output=json"] {
        let export = kubectl.run(&["get", &written, "--show-managed-fields", format])?;
        assert!(export.contains("managedFields") && export.contains("1.32.1"), "{export}");
        let file = write(lab, &export)?;
        assert_eq!(count(&lab.drover(&["check", &file])?), count(&objects));
        assert_eq!(render(&file)?, steps);
    }
    kubectl.run(&["delete", "--wait=false", &written]).map(drop)
}

#[derive(Debug)]
struct Said {
    is_success: bool,
    /// Standard output, then standard error.
    text: String,
}

/// What kubectl and drover say of one file.
fn judge(lab: &Lab, content: &str) -> Result<(Said, Said)> {
    let file = write(lab, content)?;
    let run = |command: &mut Command| -> Result<Said> {
        let Output { status, stdout, stderr } = command.arg(&file).output()?;
        Ok(Said { is_success: status.success(), text: String::from_utf8([stdout, stderr].concat())? })
    };
    let kubectl = run(lab.kubectl().command()?.args(["apply", "--dry-run=server", "--output=name"]))?;
    Ok((kubectl, run(lab.drover_command()?.arg("check"))?))
}

/// Returns the flag that names the file.
fn write(lab: &Lab, content: &str) -> Result<String> {
    let path = lab.path("judged.yaml");
    fs::write(&path, content)?;
    Ok(format!("--filename={}", path.display()))
}
