//! `drover reuse`: trusts a host afresh, has it cleaned, and puts it back in the pool.

use anyhow::{Context, Result, ensure};
use drover_api::names::REUSE_ANNOTATION;
use drover_api::static_instance::StaticInstance;
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::follow::{Patience, Progress, step, warn_without_controller};
use super::machine::{Inventory, Machine};
use crate::cluster::{Connection, call, call_if_present};
use crate::terminal::Consent;

#[derive(clap::Args)]
pub struct Arguments {
    /// A StaticInstance that is set aside, has a new host key or was reinstalled
    host: String,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(arguments: Arguments, connection: &Connection) -> Result<()> {
    let (client, address) = connection.open().await?;
    let machine = Inventory::read(&client).await?.find(&arguments.host).await?;
    let node = &machine.name;
    ensure!(!machine.is_ready(), "{node} is a Ready node; `drover retire {node}` drains it and frees its host");
    let instance = machine.instance.as_ref().with_context(|| {
        format!("{node} has no StaticInstance, so drover cannot log in to it; `drover forget {node}` drops it")
    })?;
    arguments.consent.ask(&plan(&address, &machine, instance))?;
    warn_without_controller(&client).await;

    let (api, name) = (Api::<StaticInstance>::all(client), instance.name_any());
    let request = Timestamp::now().to_string();
    let patch = Patch::Merge(json!({"metadata": {"uid": instance.uid(), "annotations": {REUSE_ANNOTATION: request}}}));
    call(format!("annotate StaticInstance {name}"), api.patch(&name, &PatchParams::default(), &patch)).await?;
    let look = async |name: &str| {
        Ok(match call_if_present(format!("read StaticInstance {name}"), api.get(name)).await? {
            Some(instance) => progress(&instance, &request),
            None => Progress::Failed(format!("StaticInstance {name} was deleted")),
        })
    };
    arguments.patience.follow(&[name], look).await
}

fn plan(address: &str, machine: &Machine, instance: &StaticInstance) -> Vec<String> {
    let host = &instance.spec.address;
    let mut lines = vec![format!("Put {} back in the pool of {address}:", instance.name_any())];
    lines.push(match instance.spec.host_key {
        Some(_) => {
            format!("  Its pinned SSH host key is forgotten, but {host} must still show the one in spec.hostKey.")
        }
        None => {
            format!("  Its pinned SSH host key is forgotten: whatever answers at {host} is trusted with the login.")
        }
    });
    if machine.is_in_cluster() {
        lines.push(format!("  Node {} is removed from the cluster, with its pods.", machine.name));
    }
    lines.push("  The host is cleaned of what drover put on it, and may then join a group.".into());
    lines
}

fn progress(instance: &StaticInstance, request: &str) -> Progress {
    let name = instance.name_any();
    let Some(status) = instance.status.as_ref().filter(|it| it.handled_reuse.as_deref() == Some(request)) else {
        return match instance.annotations().get(REUSE_ANNOTATION) {
            Some(stored) if stored == request => Progress::Going(format!("{name}: waiting for the controller")),
            _ => Progress::Failed(format!("{name}: someone replaced or removed the request; see `drover status`")),
        };
    };
    if let Some(reason) = status.leftover.as_ref().and_then(|leftover| leftover.set_aside.as_ref()) {
        return Progress::Failed(format!("{name} is set aside again: {reason}"));
    }
    if status.leftover.is_none() && !status.claim.as_ref().is_some_and(|claim| claim.reuse) {
        return Progress::Done(format!("{name} is back in the pool"));
    }
    Progress::Going(step(&name, format_args!("{:?}", instance.phase()), status.reason.as_ref()))
}
