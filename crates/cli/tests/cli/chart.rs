//! The chart's files. The lab's tests render and install it with Helm.

use std::fs;
use std::path::{Path, PathBuf};

use drover::install::manifests;
use kube::ResourceExt;
use serde_json::Value;

fn in_chart(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../charts/drover").join(path)
}

/// A change to a Rust type is a change to the API, and must show as one in review.
#[test]
fn the_chart_has_the_crds_that_the_types_make() {
    let (folder, crds) = (in_chart("definitions"), drover_api::crds::all());
    for mut crd in crds.clone() {
        // The chart's template puts back what the older versions share.
        let stored = crd.spec.versions[0].clone();
        for older in &mut crd.spec.versions[1..] {
            assert_eq!(older.schema.take(), stored.schema, "{} has no conversion", crd.spec.names.kind);
            assert_eq!(older.additional_printer_columns.take(), stored.additional_printer_columns);
        }
        let (path, yaml) = (folder.join(crd.name_any() + ".yaml"), serde_saphyr::to_string(&crd).unwrap());
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&path, &yaml).unwrap();
        }
        let is_same = fs::read_to_string(&path).is_ok_and(|committed| committed == yaml);
        assert!(is_same, "{} is stale; run this test with UPDATE_SNAPSHOTS=1 and read the diff", path.display());
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), crds.len(), "a file in definitions/ has no CRD");
}

#[test]
fn the_chart_has_the_version_of_the_programs() {
    let chart: Value = serde_saphyr::from_str(&fs::read_to_string(in_chart("Chart.yaml")).unwrap()).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
fn the_setup_job_may_fill_in_every_binding_for_hosts() {
    let setup = manifests::setup("drover", &[]).unwrap();
    let may = |verb: &str, kind: &str, name: &Value, namespace: &Option<String>| {
        let has = |list: &Value, item: &Value| list.as_array().is_some_and(|list| list.contains(item));
        let resource = format!("{}s", kind.to_lowercase()).into();
        let roles = setup.iter().filter(|role| role.object.metadata.namespace == *namespace);
        let mut rules = roles.filter_map(|role| role.object.data["rules"].as_array()).flatten();
        rules.any(|it| {
            has(&it["verbs"], &verb.into()) && has(&it["resources"], &resource) && has(&it["resourceNames"], name)
        })
    };
    let rights = manifests::host_rights().unwrap();
    let bindings = Vec::from_iter(rights.iter().filter(|right| right.kind().ends_with("Binding")));
    assert!(!bindings.is_empty());
    for binding in bindings {
        let (role, namespace) = (&binding.object.data["roleRef"], binding.object.namespace());
        assert!(may("patch", binding.kind(), &binding.object.name_any().into(), &namespace), "{binding}");
        assert!(may("bind", role["kind"].as_str().unwrap(), &role["name"], &namespace), "{binding}");
    }
}
