//! What an agent may read: its ServiceAccount, its RoleBinding and its group's Role.

use drover_api::names::{self, GROUP_LABEL, HOSTS_NAMESPACE};
use drover_planner::object::{Account, Id};
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding};
use kube::api::Patch;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::internal_error;
use super::write::{apply, create_in, only_if_uid, patch_params};
use crate::call::{Halt, call, unless_stale};
use crate::resource::{owned, owner};

pub(super) async fn grant(client: &Client, node: &str, join_id: &str, group: &str) -> Result<(), Halt> {
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), HOSTS_NAMESPACE);
    let wanted = account(&names::agent_account(node), (Account::JOIN_ID_LABEL, join_id));
    let (mut id, old_group) = match unless_stale(create_in(&accounts, &wanted).await)? {
        Some(created) => (Id::from(&created.metadata), None),
        None => existing_account(client, node, join_id).await.map(|account| (account.id, account.group))?,
    };
    // The label promises the binding, so it must not outlast it if this attempt stops halfway.
    if old_group.is_some_and(|old| old != group) {
        id = label_with_group(&accounts, &id, None).await?;
    }
    bind(client, &id, group).await?;
    label_with_group(&accounts, &id, Some(group)).await.map(drop)
}

/// No pod runs as such an account, so none gets its token.
pub(super) fn account(name: &str, label: (&str, &str)) -> ServiceAccount {
    let metadata = owned(name, [label]);
    ServiceAccount { metadata, automount_service_account_token: Some(false), ..ServiceAccount::default() }
}

/// The node's account. Stale if there is none for this join.
pub(super) async fn existing_account(client: &Client, node: &str, join_id: &str) -> Result<Account, Halt> {
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), HOSTS_NAMESPACE);
    let name = names::agent_account(node);
    let found = call(&format!("read ServiceAccount {name}"), accounts.get_metadata(&name)).await?;
    Account::from_metadata(&found.metadata).filter(|account| account.join_id == join_id).ok_or(Halt::Stale)
}

async fn label_with_group(accounts: &Api<ServiceAccount>, id: &Id, group: Option<&str>) -> Result<Id, Halt> {
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": id.version, "labels": {GROUP_LABEL: group}}}));
    let step = format!("label ServiceAccount {}", id.name);
    call(&step, accounts.patch(&id.name, &patch_params(), &patch)).await.map(|account| Id::from(&account.metadata))
}

async fn bind(client: &Client, account: &Id, group: &str) -> Result<(), Halt> {
    let (bindings, name) = (Api::<RoleBinding>::namespaced(client.clone(), HOSTS_NAMESPACE), &account.name);
    let mut metadata = owned(name, [(GROUP_LABEL, group)]);
    metadata.owner_references = Some(vec![owner::<ServiceAccount>(name, &account.uid)]);
    let wanted: RoleBinding = serde_json::from_value(json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": names::group_role(group)},
        "subjects": [{"kind": "ServiceAccount", "namespace": HOSTS_NAMESPACE, "name": name}],
    }))
    .map_err(internal_error)?;
    if unless_stale(create_in(&bindings, &wanted).await)?.is_some() {
        return Ok(());
    }
    let found = call(&format!("read RoleBinding {name}"), bindings.get(name)).await?;
    if (&found.role_ref, &found.subjects, found.owner_references())
        == (&wanted.role_ref, &wanted.subjects, wanted.owner_references())
    {
        return Ok(());
    }
    // A roleRef cannot be changed, and the collector may be about to delete an earlier account's binding.
    let params = only_if_uid(&found.uid().unwrap_or_default());
    unless_stale(call(&format!("delete RoleBinding {name}"), bindings.delete(name, &params)).await)?;
    create_in(&bindings, &wanted).await.map(drop)
}

pub(super) async fn set_group_role(client: &Client, group: &str, secrets: &[String]) -> Result<(), Halt> {
    let rule = PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec!["secrets".into()]),
        resource_names: Some(secrets.to_vec()),
        verbs: vec!["get".into()],
        ..PolicyRule::default()
    };
    // A rule that names no Secret would grant them all.
    let rules = if secrets.is_empty() { vec![] } else { vec![rule] };
    let role = Role { metadata: owned(&names::group_role(group), [(GROUP_LABEL, group)]), rules: Some(rules) };
    apply(&Api::namespaced(client.clone(), HOSTS_NAMESPACE), &role).await.map(drop)
}
