//! What `drover install` puts in a cluster, judged by the API server alone. No controller runs.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover_lab::manifests::{static_group, static_instance};
use drover_lab::{Lab, PATIENCE, test_with_bare_cluster, wait_until};
use serde_json::{Value, json};

const INSTALL: [&str; 2] = ["install", "--skip-controller"];
/// The API server's words, and then kubectl's for a document that it cannot even send.
const REFUSALS: [&str; 5] =
    ["is invalid", "BadRequest", "no matches for kind", "unable to decode", "apiVersion not set"];
const INSTALLED: &str = "crds,namespaces,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,\
    configmaps,validatingadmissionpolicies,validatingadmissionpolicybindings \
    --all-namespaces --show-managed-fields --selector=app.kubernetes.io/managed-by=drover";

#[test]
fn the_api_server_accepts_good_manifests_refuses_bad_ones_and_explains_them() -> Result<()> {
    test_with_bare_cluster(|lab| {
        lab.drover(&INSTALL)?;
        check_bad_manifests(lab)?;
        crate::judging::check_same_verdicts(lab)?;
        check_columns_and_descriptions(lab)?;
        check_published_manifests(lab)
    })
}

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn check_bad_manifests(lab: &Lab) -> Result<()> {
    let try_out = |text: &str| lab.kubectl().run_with_input(&["create", "--dry-run=server", "--filename=-"], text);
    try_out(&fs::read_to_string(in_checkout("crates/cli/tests/manifests/valid.yaml"))?)?;
    let table = fs::read_to_string(in_checkout("crates/cli/tests/manifests/invalid.yaml"))?;
    let documents: Vec<_> = table.split("\n---\n").skip(1).collect();
    assert!(!documents.is_empty());
    let mut wrong = Vec::new();
    for document in documents {
        let outcome = try_out(document).unwrap_or_else(|error| error.to_string());
        if !REFUSALS.iter().any(|words| outcome.contains(words)) {
            wrong.push(format!("{document}\n{outcome}"));
        }
    }
    ensure!(wrong.is_empty(), "these were not refused as invalid:\n{}", wrong.join("\n"));
    Ok(())
}

fn check_columns_and_descriptions(lab: &Lab) -> Result<()> {
    let kubectl = lab.kubectl();
    kubectl.apply_all(&[static_group("shown", 3)])?;
    let table = kubectl.run(&["get", "ng", "shown"])?;
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert!(rows[0].starts_with(&["NAME", "TYPE", "READY", "NODES", "UPTODATE", "INSTANCES", "DESIRED"]), "{table}");
    assert!(rows[1].starts_with(&["shown", "Static"]), "{table}");

    for kind in ["nodegroup", "staticinstance", "sshcredentials", "fleetconfig"] {
        let explain = || kubectl.run(&["explain", &format!("{kind}.spec")]);
        wait_until(&format!("the schema of {kind} to be published"), PATIENCE, || Ok(explain().is_ok()))?;
        let text = explain()?;
        assert!(text.contains("FIELDS:") && !text.contains("<no description>"), "{text}");
    }
    Ok(())
}

/// Manifests that people wrote for Deckhouse. They are kept beside the checkout, since they are not ours to ship.
fn check_published_manifests(lab: &Lab) -> Result<()> {
    let Ok(folder) = fs::read_dir(in_checkout("../shared/manifests")) else {
        return Ok(writeln!(io::stderr(), "SKIPPED the published manifests: ../shared/manifests is absent")?);
    };
    let mut files = folder.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    assert!(!files.is_empty());
    for file in files {
        let text = fs::read_to_string(&file)?;
        lab.kubectl().apply(&text).with_context(|| file.display().to_string())?;
        // Several files describe a group of the same name.
        lab.kubectl().run_with_input(&["delete", "--filename=-"], &text)?;
    }
    Ok(())
}

#[test]
fn install_yields_to_deckhouse_changes_nothing_twice_and_is_undone_without_a_controller() -> Result<()> {
    test_with_bare_cluster(|lab| {
        let kubectl = lab.kubectl();
        check_yields_to_deckhouse(lab)?;

        lab.drover(&INSTALL)?;
        let first = installed(lab)?;
        assert!(first.iter().any(|object| object["metadata"]["name"] == "nodegroups.deckhouse.io"));
        assert!(lab.drover(&INSTALL)?.contains("already up to date"));
        let second = installed(lab)?;
        assert!(
            first == second,
            "changed: {:?}",
            second.iter().find(|it| !first.contains(it)).map(|it| &it["metadata"])
        );

        // With no controller to take it off, this finalizer would hold its CRD for ever.
        let mut instance = static_instance(&lab.host(1));
        instance["metadata"]["finalizers"] = json!(["drover.dev/host"]);
        kubectl.apply_all(&[instance, static_group("worker", 1)])?;
        lab.drover(&["uninstall", "--purge", "--yes"])?;
        assert_eq!(installed(lab)?, [Value::Null; 0]);
        Ok(())
    })
}

fn check_yields_to_deckhouse(lab: &Lab) -> Result<()> {
    lab.kubectl().apply_all(&[json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "nodeusers.deckhouse.io", "labels": {"heritage": "deckhouse"}},
        "spec": {
            "group": "deckhouse.io", "scope": "Cluster", "names": {"kind": "NodeUser", "plural": "nodeusers"},
            "versions": [
                {"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}},
            ],
        },
    })])?;
    let output = lab.drover_output(&INSTALL)?;
    let complaint = String::from_utf8(output.stderr)?;
    assert!(!output.status.success() && complaint.contains("Deckhouse manages"), "{complaint}");

    let writes = lab.audited_writes()?;
    let last = writes.iter().rfind(|write| write.user == "kubernetes-admin").context("no write was audited")?;
    assert_eq!((last.verb.as_str(), last.name.as_str()), ("create", "nodeusers.deckhouse.io"));
    lab.kubectl().run(&["delete", "crd", "nodeusers.deckhouse.io"]).map(drop)
}

/// Without what Kubernetes itself fills in afterwards.
fn installed(lab: &Lab) -> Result<Vec<Value>> {
    let mut objects = lab.kubectl().list(INSTALLED)?;
    for object in &mut objects {
        object["status"].take();
        object["metadata"]["resourceVersion"].take();
        if let Some(managers) = object["metadata"]["managedFields"].as_array_mut() {
            managers.retain(|manager| manager["subresource"].is_null());
        }
    }
    Ok(objects)
}
