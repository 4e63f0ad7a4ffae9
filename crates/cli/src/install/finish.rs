//! `drover install --finish`: what manifests cannot hold, for a cluster where Helm or a GitOps tool applied them.
//!
//! Those tools keep no order that we could rely on. So their bindings for hosts bind nobody, and are filled in here,
//! once the policies are seen to be in place.

use anyhow::{Result, ensure};
use kube::Client;
use serde_json::json;

use super::agent::{self, Agents};
use super::manifests::{self, Manifest};
use super::{default_audiences, pin_version, refuse_foreign_crds, refuse_old_server};
use crate::cluster::Connection;
use crate::terminal;

const FIELD_MANAGER: &str = "drover-setup";
/// Every namespace has it, and it has no rights.
const POWERLESS_ACCOUNT: &str = "default";

pub(super) async fn run(agents: &Agents, connection: &Connection) -> Result<()> {
    let (client, address) = connection.open().await?;
    refuse_foreign_crds(&client, &manifests::crds()?).await?;
    let version = refuse_old_server(&client).await?;
    let policies = manifests::unfinished_policies()?;
    let mut bindings = manifests::host_rights()?;
    bindings.retain(|right| right.object.data.get("subjects").is_some());
    require(&client, policies.iter().chain(&bindings)).await?;
    let condition = manifests::audience_condition(&default_audiences(&client, POWERLESS_ACCOUNT).await?);

    let mut changed = pin_version(&client, version).await?;
    for policy in policies.iter().filter(|policy| policy.is_audience_policy()) {
        let part = policy.part(json!({"spec": {"matchConditions": [condition]}}));
        changed |= part.apply_as(&client, FIELD_MANAGER).await?;
    }
    // Before the agent, whose arrival starts the joins that have waited for it.
    for binding in &bindings {
        let part = binding.part(json!({"subjects": binding.object.data["subjects"]}));
        changed |= part.apply_as(&client, FIELD_MANAGER).await?;
    }
    changed |= agent::store(&client, agents).await?;

    let state = if changed { "installed" } else { "already up to date" };
    terminal::result(format_args!("drover is {state} at {address}. Next: `drover status`"))
}

async fn require(client: &Client, manifests: impl Iterator<Item = &Manifest>) -> Result<()> {
    for manifest in manifests {
        ensure!(
            manifest.stored(client).await?.is_some(),
            "nothing was changed: {manifest} is missing; first apply the chart of this version, \
             or what `drover install --dry-run -o yaml` prints"
        );
    }
    Ok(())
}
