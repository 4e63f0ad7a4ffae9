//! `drover install --dry-run -o yaml`: the manifests for a GitOps repository, made without a cluster.

use anyhow::Result;
use drover_api::hash::sha256_hex;
use kube::ResourceExt;

use super::manifests::{self, Manifest};
use crate::terminal;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Pruning a CRD or a namespace would take the user's objects and Secrets with it.
const NEVER_PRUNED: [(&str, &str); 2] = [
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
];

pub(super) fn print(image: Option<&str>, pull_secrets: &[String]) -> Result<()> {
    let mut objects = manifests::namespaces()?;
    objects.extend(manifests::crds()?);
    for kept in &mut objects {
        kept.object.annotations_mut().extend(NEVER_PRUNED.map(|(key, value)| (key.into(), value.into())));
    }
    objects.extend(manifests::controller_rights()?);
    // Before the policies, so that `kubectl delete` takes them first.
    objects.extend(manifests::host_rights()?.into_iter().map(binding_nobody));
    objects.extend(manifests::unfinished_policies()?);
    if let Some(image) = image {
        objects.extend(manifests::workloads(image, pull_secrets)?);
        objects.extend(manifests::setup(image, pull_secrets)?.into_iter().map(named_for_its_job));
    }

    let finisher = if image.is_some() { "the Job at the end has" } else { "you have" };
    terminal::result(format_args!(
        "# drover {VERSION}. No host can join until {finisher} run `drover install --finish`."
    ))?;
    for manifest in objects {
        terminal::result("---")?;
        serde_saphyr::to_string(&manifest.object)?.lines().try_for_each(terminal::file_line)?;
    }
    Ok(())
}

/// [`super::finish`] fills the subjects in.
fn binding_nobody(mut right: Manifest) -> Manifest {
    right.object.data.as_object_mut().and_then(|fields| fields.remove("subjects"));
    right
}

/// A Job cannot be changed, and runs once. Each upgrade needs another.
fn named_for_its_job(mut manifest: Manifest) -> Manifest {
    if manifest.kind() == "Job" {
        let digest = sha256_hex(format!("{VERSION} {}", manifest.object.data).as_bytes());
        manifest.object.metadata.name = Some(format!("{}-{digest:.8}", manifest.object.name_any()));
    }
    manifest
}
