//! The CustomResourceDefinitions: what `drover install` applies and `drover check` validates against.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion, JSONSchemaProps, JSONSchemaPropsOrArray,
    JSONSchemaPropsOrBool,
};
use kube::{CustomResourceExt, ResourceExt};

use crate::cloud::{CloudProvider, ExternalInstanceClass, Instance};
use crate::deckhouse::instance_class::{AwsInstanceClass, OpenStackInstanceClass};
use crate::deckhouse::node_group::NodeGroup;
use crate::deckhouse::node_group_configuration::NodeGroupConfiguration;
use crate::deckhouse::node_user::NodeUser;
use crate::fleet::FleetConfig;
use crate::gate::Gate;
use crate::host::Host;
use crate::join_request::JoinRequest;
use crate::names::{MANAGED_BY, MANAGED_BY_LABEL};
use crate::operation::Operation;
use crate::policy::NodePolicy;
use crate::ssh_credentials::SshCredentials;
use crate::static_instance::StaticInstance;

/// Every kind. The first version of each is the one that is stored.
pub fn all() -> Vec<CustomResourceDefinition> {
    vec![
        definition::<NodeGroup>(&[]),
        definition::<StaticInstance>(&["v1alpha1"]),
        definition::<SshCredentials>(&["v1alpha1"]),
        definition::<NodeUser>(&["v1alpha1"]),
        definition::<NodeGroupConfiguration>(&[]),
        definition::<AwsInstanceClass>(&["v1alpha1"]),
        definition::<OpenStackInstanceClass>(&["v1alpha1"]),
        definition::<Instance>(&[]),
        definition::<CloudProvider>(&[]),
        definition::<ExternalInstanceClass>(&[]),
        definition::<FleetConfig>(&[]),
        definition::<NodePolicy>(&[]),
        definition::<Host>(&[]),
        definition::<Gate>(&[]),
        definition::<Operation>(&[]),
        definition::<JoinRequest>(&[]),
    ]
}

/// Older versions share the stored one's schema, so no conversion webhook has to be running.
fn definition<Kind: CustomResourceExt>(older_versions: &[&str]) -> CustomResourceDefinition {
    let mut crd = Kind::crd();
    crd.labels_mut().insert(MANAGED_BY_LABEL.into(), MANAGED_BY.into());
    for mut stored in std::mem::take(&mut crd.spec.versions) {
        if let Some(schema) = stored.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
            tidy(schema);
            let status = schema.properties.as_mut().and_then(|fields| fields.get_mut("status"));
            status.filter(|_| crd.spec.group == "deckhouse.io").into_iter().for_each(admit_strangers);
        }
        crd.spec.versions.push(stored.clone());
        crd.spec.versions.extend(older_versions.iter().map(|name| CustomResourceDefinitionVersion {
            name: name.to_string(),
            storage: false,
            ..stored.clone()
        }));
    }
    crd
}

/// An object that was exported from Deckhouse has that one's status, and kubectl refuses any unknown field.
fn admit_strangers(schema: &mut JSONSchemaProps) {
    if let Some(properties) = &mut schema.properties {
        schema.x_kubernetes_preserve_unknown_fields = Some(true);
        properties.values_mut().for_each(admit_strangers);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        admit_strangers(items);
    }
}

/// Turns what schemars derives from Rust into what the API server expects.
fn tidy(schema: &mut JSONSchemaProps) {
    // The API server knows no unsigned formats, and warns of each.
    match schema.format.as_deref() {
        Some("uint8" | "uint16" | "uint32") => schema.format = Some("int32".into()),
        Some("uint" | "uint64") => schema.format = Some("int64".into()),
        _ => {}
    }
    // It does not enforce a format's range either, and a number beyond that could not be read back.
    if schema.format.as_deref() == Some("int32") {
        schema.minimum.get_or_insert(i32::MIN.into());
        schema.maximum.get_or_insert(i32::MAX.into());
    }
    // A stored null would pass a rule's `has()`. Without `nullable`, the API server drops it instead.
    schema.nullable = None;
    if let Some(choices) = &mut schema.enum_ {
        choices.retain(|choice| !choice.0.is_null());
    }
    // `kubectl explain` wraps lines itself.
    if let Some(description) = &mut schema.description {
        *description = description.replace('\n', " ");
    }
    schema.properties.iter_mut().flat_map(|properties| properties.values_mut()).for_each(tidy);
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        tidy(items);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        tidy(values);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn undescribed_fields(path: &str, schema: &Value, found: &mut Vec<String>) {
        let properties = schema.get("items").unwrap_or(schema).get("properties").and_then(Value::as_object);
        for (name, field) in properties.into_iter().flatten() {
            let path = format!("{path}.{name}");
            if field.get("description").is_none() {
                found.push(path.clone());
            }
            undescribed_fields(&path, field, found);
        }
    }

    #[test]
    fn every_field_has_a_description() {
        let mut found = Vec::new();
        for crd in all() {
            let validation = serde_json::to_value(&crd.spec.versions[0].schema).unwrap();
            undescribed_fields(&crd.spec.names.kind, &validation["openAPIV3Schema"], &mut found);
        }
        assert_eq!(found, [""; 0]);
    }
}
