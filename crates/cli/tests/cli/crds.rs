use std::fs;
use std::path::Path;

use kube::ResourceExt;

/// A change to a Rust type is a change to the API, and must show as one in review.
#[test]
fn the_crds_match_their_snapshots() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/crds");
    let crds = drover_api::crds::all();
    for mut crd in crds.clone() {
        let stored = crd.spec.versions[0].clone();
        for older in &mut crd.spec.versions[1..] {
            assert_eq!(older.schema.take(), stored.schema, "{} has no conversion", crd.spec.names.kind);
            older.additional_printer_columns = None;
        }
        let (path, yaml) = (folder.join(crd.name_any() + ".yaml"), serde_saphyr::to_string(&crd).unwrap());
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&path, &yaml).unwrap();
        }
        let is_same = fs::read_to_string(&path).is_ok_and(|snapshot| snapshot == yaml);
        assert!(is_same, "{} differs; run this test with UPDATE_SNAPSHOTS=1 and read the diff", path.display());
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), crds.len(), "a snapshot has no CRD");
}
