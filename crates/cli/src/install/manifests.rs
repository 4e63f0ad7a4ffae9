//! The objects that `drover install` applies and `drover uninstall` removes. The Helm chart reads the same files.

use anyhow::{Context, Result};
use drover_api::names::{MANAGED_BY, MANAGED_BY_LABEL};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::{call, call_if_present};
use crate::terminal;

/// Helm puts its own name in [`MANAGED_BY_LABEL`], and leaves this one.
const PART_OF_LABEL: &str = "app.kubernetes.io/part-of";
const AUDIENCE_POLICY: &str = "drover-agent-audiences";

/// One object, and where the API server keeps it.
pub struct Manifest {
    resource: ApiResource,
    pub object: DynamicObject,
}

/// The objects in one of the chart's plain files.
macro_rules! from_chart {
    ($file:literal) => {
        parse(include_str!(concat!("../../../../charts/drover/manifests/", $file)))
    };
}

pub fn namespaces() -> Result<Vec<Manifest>> {
    from_chart!("namespaces.yaml")
}

pub fn crds() -> Result<Vec<Manifest>> {
    drover_api::crds::all().iter().map(Manifest::new).collect()
}

pub fn controller_rights() -> Result<Vec<Manifest>> {
    from_chart!("controller-rights.yaml")
}

/// What agents and join scripts may do. It is safe only behind the [`policies`].
pub fn host_rights() -> Result<Vec<Manifest>> {
    from_chart!("host-rights.yaml")
}

/// The admission policies before the audiences are known. They refuse agents every token.
pub fn unfinished_policies() -> Result<Vec<Manifest>> {
    from_chart!("policies.yaml")
}

/// The admission policies, for an API server whose tokens have these `audiences`.
pub fn policies(audiences: &[String]) -> Result<Vec<Manifest>> {
    let mut policies = unfinished_policies()?;
    let conditions = policies
        .iter_mut()
        .find(|policy| policy.is_audience_policy())
        .and_then(|policy| policy.object.data.pointer_mut("/spec/matchConditions")?.as_array_mut());
    conditions.context("the policies have no place for the audiences")?.push(audience_condition(audiences));
    Ok(policies)
}

/// Keeps the audience policy from refusing a token that is for these `audiences` only.
pub(super) fn audience_condition(audiences: &[String]) -> Value {
    // A list of strings in JSON is one in CEL too.
    let expression =
        format!("has(object.spec.audiences) && !object.spec.audiences.all(it, it in {})", json!(audiences));
    json!({"name": "for-another-audience", "expression": expression})
}

/// The controller's Deployment.
pub fn controller(image: &str) -> Result<Manifest> {
    let deployment = workloads(image, &[])?.into_iter().find(|manifest| manifest.kind() == "Deployment");
    deployment.context("the chart has no Deployment")
}

/// The controller's Deployment, with its quota, Service and disruption budget.
pub fn workloads(image: &str, pull_secrets: &[String]) -> Result<Vec<Manifest>> {
    Ok(with_image(from_chart!("controller.yaml")?, image, pull_secrets))
}

/// The Job that runs `drover install --finish`, and its rights.
pub fn setup(image: &str, pull_secrets: &[String]) -> Result<Vec<Manifest>> {
    Ok(with_image(from_chart!("setup.yaml")?, image, pull_secrets))
}

/// What else an install of any kind, or a hook that failed, may have left: all but the Deployment and the Jobs.
pub fn accessories() -> Result<Vec<Manifest>> {
    let all = workloads("", &[])?.into_iter().chain(setup("", &[])?).chain(from_chart!("teardown.yaml")?);
    Ok(all.filter(|manifest| !["Deployment", "Job"].contains(&manifest.kind())).collect())
}

fn with_image(mut manifests: Vec<Manifest>, image: &str, pull_secrets: &[String]) -> Vec<Manifest> {
    for pod in manifests.iter_mut().filter_map(|manifest| manifest.object.data.pointer_mut("/spec/template/spec")) {
        pod["containers"][0]["image"] = image.into();
        if !pull_secrets.is_empty() {
            pod["imagePullSecrets"] = pull_secrets.iter().map(|name| json!({"name": name})).collect();
        }
    }
    manifests
}

fn parse(yaml: &str) -> Result<Vec<Manifest>> {
    serde_saphyr::from_multiple::<Value>(yaml)?.iter().map(Manifest::new).collect()
}

/// Whether drover or its chart made the object.
pub fn is_ours(object: &impl ResourceExt) -> bool {
    has_label(object, MANAGED_BY_LABEL, MANAGED_BY)
        || (has_label(object, MANAGED_BY_LABEL, "Helm") && has_label(object, PART_OF_LABEL, MANAGED_BY))
}

/// The namespace and name of the Helm release that holds the object. What Argo CD renders from the chart has none.
pub fn helm_release(object: &impl ResourceExt) -> Option<(&str, &str)> {
    let annotation = |key: &str| object.annotations().get(key).map(String::as_str);
    let release = annotation("meta.helm.sh/release-namespace").zip(annotation("meta.helm.sh/release-name"));
    release.filter(|_| has_label(object, MANAGED_BY_LABEL, "Helm"))
}

fn has_label(object: &impl ResourceExt, key: &str, value: &str) -> bool {
    object.labels().get(key).is_some_and(|found| found == value)
}

impl Manifest {
    pub fn new(object: &impl Serialize) -> Result<Self> {
        let mut manifest = Self::unlabelled(object)?;
        manifest
            .object
            .labels_mut()
            .extend([MANAGED_BY_LABEL, PART_OF_LABEL].map(|key| (key.into(), MANAGED_BY.into())));
        Ok(manifest)
    }

    /// For an object that is no part of drover's installation.
    pub fn unlabelled(object: &impl Serialize) -> Result<Self> {
        let object: DynamicObject = serde_json::from_value(serde_json::to_value(object)?)?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("a manifest has no kind")?)?;
        Ok(Self { resource: ApiResource::from_gvk(&kind), object })
    }

    pub fn kind(&self) -> &str {
        &self.resource.kind
    }

    pub(super) fn is_audience_policy(&self) -> bool {
        self.kind() == "ValidatingAdmissionPolicy" && self.object.name_any() == AUDIENCE_POLICY
    }

    /// The same object with only these `fields`, to be applied beside those that someone else applies.
    pub(super) fn part(&self, fields: Value) -> Self {
        let mut object = DynamicObject::new(&self.object.name_any(), &self.resource).data(fields);
        object.metadata.namespace = self.object.namespace();
        Self { resource: self.resource.clone(), object }
    }

    fn api(&self, client: &Client) -> Api<DynamicObject> {
        match &self.object.metadata.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }

    /// What the cluster holds under this name.
    pub async fn stored(&self, client: &Client) -> Result<Option<DynamicObject>> {
        call_if_present(format!("read {self}"), self.api(client).get(&self.object.name_any())).await
    }

    /// Applies the object, says so if that changed anything, and returns whether it did.
    pub async fn apply(&self, client: &Client) -> Result<bool> {
        self.apply_as(client, MANAGED_BY).await
    }

    /// The same under another field `manager`, whose fields outlast the applies of others.
    pub(super) async fn apply_as(&self, client: &Client, manager: &str) -> Result<bool> {
        let before = self.stored(client).await?;
        let after = self.send(client, PatchParams::apply(manager)).await?;
        match before {
            None => terminal::progress(format_args!("{self} created")),
            Some(before) if before.resource_version() == after.resource_version() => return Ok(false),
            Some(_) => terminal::progress(format_args!("{self} configured")),
        }
        Ok(true)
    }

    /// Applies the object on the server, and returns what that makes of it.
    pub async fn send(&self, client: &Client, parameters: PatchParams) -> Result<DynamicObject> {
        let (api, name, patch) = (self.api(client), self.object.name_any(), Patch::Apply(&self.object));
        call(format!("apply {self}"), api.patch(&name, &parameters.force().validation_strict(), &patch)).await
    }

    pub async fn delete(&self, client: &Client) -> Result<()> {
        let (api, name) = (self.api(client), self.object.name_any());
        if call_if_present(format!("delete {self}"), api.delete(&name, &DeleteParams::background())).await?.is_some() {
            terminal::progress(format_args!("{self} deleted"));
        }
        Ok(())
    }
}

impl std::fmt::Display for Manifest {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let namespace = self.object.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(formatter, "{} {namespace}{}", self.resource.kind, self.object.name_any())
    }
}
