//! What the API server accepts but the controller would complain of: fields without effect, and objects at odds.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::names::ALLOW_BOOTSTRAP_LABEL;
use drover_api::ssh_credentials::SshCredentials;
use drover_api::static_instance::{StaticInstance, normal_address};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::kinds::Object;
use super::origin::Origin;
use super::{Findings, Severity};

pub type Typed<'a, K> = [(&'a Origin, K)];

pub fn check(objects: &[&Object], findings: &mut Findings) {
    let groups = typed::<NodeGroup>(objects, findings);
    let instances = typed::<StaticInstance>(objects, findings);
    let logins = typed::<SshCredentials>(objects, findings);

    let idle_in_groups = groups.iter().map(|(origin, group)| (origin, group.spec.fields_without_effect()));
    let idle_in_logins = logins.iter().map(|(origin, login)| (origin, login.spec.fields_without_effect()));
    for (origin, fields) in idle_in_groups.chain(idle_in_logins) {
        for field in fields {
            findings.add(Severity::Warning, origin, format_args!("{field}: drover stores it, but does not act on it"));
        }
    }
    check_secrets(&logins, findings);
    check_addresses(&instances, findings);
    check_counts(&groups, &instances, findings);
}

/// kubectl lets the last definition win. Across files that may be meant; within one file it cannot be.
pub fn last_of_each<'a>(objects: &'a [Object], findings: &mut Findings) -> Vec<&'a Object> {
    let mut last = BTreeMap::new();
    for object in objects {
        if let Some(earlier) = last.insert((&object.kind, &object.name), object) {
            let severity = if earlier.origin.file == object.origin.file { Severity::Error } else { Severity::Warning };
            let text = format!("it replaces the one at {}; rename or remove one of them", earlier.origin);
            findings.add(severity, &object.origin.exactly(""), text);
        }
    }
    last.into_values().collect()
}

pub fn typed<'a, K>(objects: &[&'a Object], findings: &mut Findings) -> Vec<(&'a Origin, K)>
where
    K: Resource<DynamicType = ()> + DeserializeOwned,
{
    let mut typed = Vec::new();
    for object in objects.iter().filter(|object| object.kind == K::kind(&())) {
        match K::deserialize(&object.value) {
            Ok(resource) => typed.push((&object.origin, resource)),
            // The error may quote a value.
            Err(_) => {
                let text = "the controller could not read it; look for a number that is too large";
                findings.add(Severity::Error, &object.origin, text);
            }
        }
    }
    typed
}

/// These are warnings, because manifests in a repository often hold placeholders.
fn check_secrets(logins: &Typed<SshCredentials>, findings: &mut Findings) {
    for (origin, login) in logins {
        let key = login.spec.private_ssh_key.as_ref();
        if let Some(Err(reason)) = key.map(|key| drover_controller::ssh::check_private_key(key.expose())) {
            findings.add(Severity::Warning, origin, format_args!("spec.privateSSHKey: {}", reason.message));
        }
        let encoded = login.spec.sudo_password_encoded.as_ref();
        let packed = encoded.map(|password| password.expose().split_whitespace().collect::<String>());
        if packed.is_some_and(|password| BASE64_STANDARD_NO_PAD.decode(password.trim_end_matches('=')).is_err()) {
            let text = "spec.sudoPasswordEncoded: it is not base64; encode it, or use sudoPassword";
            findings.add(Severity::Warning, origin, text);
        }
    }
}

fn check_addresses(instances: &Typed<StaticInstance>, findings: &mut Findings) {
    let mut owners = BTreeMap::new();
    for (origin, instance) in instances {
        let address = normal_address(&instance.spec.address);
        if let Some((other_origin, other)) = owners.insert(address.clone(), (origin, instance.name_any())) {
            let text = format!("spec.address: StaticInstance {other} at {other_origin} has {address} too; remove one");
            findings.add(Severity::Error, origin, text);
        }
    }
}

fn check_counts(groups: &Typed<NodeGroup>, instances: &Typed<StaticInstance>, findings: &mut Findings) {
    let is_allowed =
        |labels: &&BTreeMap<String, String>| labels.get(ALLOW_BOOTSTRAP_LABEL).is_none_or(|it| it != "false");
    let hosts: Vec<_> = instances.iter().map(|(_, instance)| instance.labels()).filter(is_allowed).collect();
    let demands: Vec<_> = groups
        .iter()
        .filter_map(|(origin, group)| {
            let wanted = group.spec.static_instances.as_ref().filter(|wanted| wanted.count > 0)?;
            let pool: BTreeSet<_> = (0..hosts.len()).filter(|host| wanted.selects(hosts[*host])).collect();
            Some((origin, wanted.count as usize, pool))
        })
        .collect();
    for (origin, count, pool) in &demands {
        // Groups that can take only hosts from this pool have to share it.
        let sharing = demands.iter().filter(|(.., other)| !other.is_empty() && other.is_subset(pool));
        let shared_count: usize = sharing.map(|(_, count, _)| count).sum();
        let demand = match (*count > pool.len(), shared_count > pool.len()) {
            (true, _) => format!("it asks for {count}"),
            (false, true) => format!("it and other groups ask for {shared_count}"),
            (false, false) => continue,
        };
        let text = format!(
            "spec.staticInstances.count: {demand}, but it may take {} of the StaticInstances among the inputs; \
             unless the cluster has more, add some or lower the count",
            pool.len()
        );
        findings.add(Severity::Warning, origin, text);
    }
}
