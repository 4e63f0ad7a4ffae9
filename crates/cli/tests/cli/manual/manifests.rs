use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Block, Page, assert_no_page_has, faulty_lines, files_in, root};
use crate::drover;

/// What a fragment of each kind may leave out, and an object may not.
const REQUIRED: [(&str, &str); 12] = [
    ("NodeGroup", "nodeType: Static"),
    ("NodePolicy", "nodeGroups: ['*']"),
    ("StaticInstance", "address: 192.0.2.1"),
    ("StaticInstance", "credentialsRef: {name: login}"),
    ("SSHCredentials", "user: ops"),
    ("SSHCredentials", "secretRef: {name: login}"),
    ("NodeGroupConfiguration", "content: 'true'"),
    ("NodeGroupConfiguration", "bundles: ['*']"),
    ("NodeGroupConfiguration", "nodeGroups: ['*']"),
    ("CloudProvider", "region: a"),
    ("CloudProvider", "zones: [a]"),
    ("CloudProvider", "secretRef: {name: login}"),
];

static OWN_API_VERSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)apiVersion["']?: *["']?(deckhouse\.io|drover\.dev)/\w+ *(["',}#]|$)"#).unwrap());
static HERE_DOCUMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"<<\s*['"]?(\w+)['"]?.*\n"#).unwrap());

#[test]
fn each_example_passes_alone_and_all_pass_together() {
    let examples = files_in(Path::new("examples"));
    assert!(!examples.is_empty());
    for path in examples.into_iter().chain(["examples".into()]) {
        drover(&["check", "-R", "-f", root().join(path).to_str().unwrap()], "").assert(0, &[" valid, "]);
    }
}

#[test]
fn every_manifest_in_the_manual_passes() {
    assert_no_page_has(bad_manifests);
}

#[test]
fn no_bad_manifest_escapes_by_its_form() {
    let group = |node_type: &str| {
        format!(
            "{{apiVersion: deckhouse.io/v1, kind: NodeGroup, metadata: {{name: a}}, spec: {{nodeType: {node_type}}}}}"
        )
    };
    let (good, bad) = (group("Static"), group("Metal"));
    let cases = [
        ("yaml", good.clone(), true),
        ("yaml", bad.clone(), false),
        ("yaml", "spec:\n  chaos: {period: 6h}".into(), true),
        ("yaml", "spec:\n  chaos: {period: 6d}".into(), false),
        ("yaml", "spec:\n  budget: {maxUnavailable: 2}".into(), false),
        ("yaml", "spec:  # of a FleetConfig\n  budget: {maxUnavailable: 2}".into(), true),
        ("yaml", "replicas: 2".into(), false),
        ("yaml foreign", "replicas: 2".into(), true),
        ("yaml foreign", good.clone(), false),
        ("yaml refused", good.clone(), false),
        ("sh", format!("kubectl apply -f - <<'END'\n{good}\nEND"), true),
        ("sh", format!("kubectl apply -f - <<'END'\n{bad}\nEND"), false),
        ("console", good, false),
    ];
    for (label, text, passes) in cases {
        assert_eq!(
            faulty_lines(&format!("```{label}\n{text}\n```"), bad_manifests).is_empty(),
            passes,
            "{label}: {text}"
        );
    }
}

fn bad_manifests(page: &Page) -> Vec<String> {
    let judged = page.blocks.iter().enumerate().map(|(index, block)| (block, judge(block, page.blocks.get(index + 1))));
    judged.filter_map(|(block, verdict)| Some(page.fault(block.line, &verdict.err()?))).collect()
}

fn judge(block: &Block, next: Option<&Block>) -> Result<(), String> {
    let text = &block.text;
    match block.label.as_str() {
        "yaml" | "yml" if text.lines().any(|line| line.starts_with("spec:")) && !text.contains("apiVersion:") => {
            passes(&completed(text)?)
        }
        "yaml" | "yml" => passes(text).map_err(|fault| fault + "If this is no manifest, label it `yaml foreign`."),
        "yaml refused" => is_refused_as_shown(text, next),
        label if label.starts_with("yaml") && label != "yaml foreign" => Err(format!("`{label}` is no known label")),
        _ if !OWN_API_VERSION.is_match(text) => Ok(()),
        "json" => passes(text),
        _ => {
            let documents = here_documents(text);
            let count = |text: &str| OWN_API_VERSION.find_iter(text).count();
            if documents.iter().map(|document| count(document)).sum::<usize>() != count(text) {
                return Err("a manifest here cannot be checked; give it a `yaml` block or a here-document".into());
            }
            documents.into_iter().filter(|document| count(document) > 0).try_for_each(passes)
        }
    }
}

fn passes(manifests: &str) -> Result<(), String> {
    let outcome = drover(&["check", "-f", "-"], manifests);
    if outcome.code == Some(0) { Ok(()) } else { Err(outcome.text) }
}

/// The next block must be the command, and all that it prints.
fn is_refused_as_shown(manifests: &str, next: Option<&Block>) -> Result<(), String> {
    let shown = next.and_then(|block| block.text.strip_prefix("$ drover check -f ")?.split_once('\n'));
    let (file, shown) = shown.ok_or("a console block with `$ drover check -f FILE` must follow")?;
    let outcome = drover(&["check", "-f", "-"], manifests);
    let printed = outcome.text.replace("standard input", file);
    if outcome.code == Some(1) && printed == shown { Ok(()) } else { Err(format!("it prints:\n{printed}")) }
}

/// The object that a fragment is part of: of the one kind that has all its fields, or that a comment says it is "of".
fn completed(fragment: &str) -> Result<String, String> {
    let parsed: Value = serde_saphyr::from_str(fragment).map_err(|error| error.to_string())?;
    let fields = parsed["spec"].as_object().ok_or("the fragment's spec is no map")?;
    let named =
        fragment.split_once("# of a").and_then(|(_, rest)| rest.trim_start_matches('n').split_whitespace().next());
    let mut kinds = drover_api::crds::all();
    kinds.retain(|crd| {
        let schema = serde_json::to_value(&crd.spec.versions[0].schema).unwrap();
        let has = |field: &String| schema["openAPIV3Schema"]["properties"]["spec"]["properties"].get(field).is_some();
        named.map_or_else(|| fields.keys().all(has), |name| name == crd.spec.names.kind)
    });
    let [crd] = &kinds[..] else {
        return Err(format!("the fragment fits {} kinds; write `spec:  # of a KIND`", kinds.len()));
    };
    let (group, version, kind) = (&crd.spec.group, &crd.spec.versions[0].name, &crd.spec.names.kind);
    let is_lacking = |line: &str| line.split_once(':').is_some_and(|(field, _)| !fields.contains_key(field));
    let lacking =
        REQUIRED.iter().filter(|(of, line)| of == kind && is_lacking(line)).map(|(_, line)| format!("  {line}\n"));
    let metadata = if parsed.get("metadata").is_some() { "" } else { "metadata: {name: default}\n" };
    Ok(format!("{fragment}{}apiVersion: {group}/{version}\nkind: {kind}\n{metadata}", String::from_iter(lacking)))
}

fn here_documents(mut script: &str) -> Vec<&str> {
    let mut documents = Vec::new();
    while let Some(opening) = HERE_DOCUMENT.captures(script) {
        let rest = &script[opening.get(0).unwrap().end()..];
        let Some((document, after)) = rest.split_once(&format!("\n{}\n", &opening[1])) else { break };
        documents.push(document);
        script = after;
    }
    documents
}
