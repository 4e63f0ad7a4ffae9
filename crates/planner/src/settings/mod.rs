//! FleetConfig and the cluster's own description, made into the settings in force and each group's bundle.

mod discover;
mod offline;
mod resolver;
mod version;

use std::sync::Arc;
use std::time::Duration;

use drover_api::agent_store::{self, AgentIndex};
use drover_api::bundle::Bundle;
use drover_api::cloud::{CloudKind, CloudProvider, CloudProviderSpec};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::fleet::{FleetConfig, SourcedSetting};
use drover_api::hash::short_id;
use drover_api::host::ApiServers;
use drover_api::names;
use drover_api::settings::{Settings, Version};
use drover_render::{Culprit, Fault, Inputs};
use jiff::SignedDuration;

use self::discover::Cluster;
pub use self::offline::render_offline;
use self::resolver::Resolver;
use self::version::Choice;
use crate::object::{Kind, Source};
use crate::snapshot::{GroupTerms, Snapshot};
use crate::why::Why;

const DEFAULT_JOIN_TIMEOUT: SignedDuration = SignedDuration::from_mins(20);
const DEFAULT_CLEANUP_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);
const PINNED: &str = "the fleet's default, pinned when drover was installed";
const FROM_SPEC: &str = "FleetConfig default";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resolved {
    /// The first thing that keeps hosts from joining, if any.
    pub settings: Result<Settings, Why>,
    pub shown: Vec<SourcedSetting>,
    pub pinned_version: Option<Version>,
    /// The FleetConfig's field.
    fleet_version: Option<String>,
    /// Known whatever else is wrong with the settings, since hosts must follow the API servers all the same.
    pub api_servers: Option<Arc<ApiServers>>,
    pub agents: AgentIndex,
    /// A digest of what join scripts are made from.
    pub script_inputs: String,
    pub join_timeout: SignedDuration,
    pub cleanup_timeout: SignedDuration,
}

impl Default for Resolved {
    fn default() -> Self {
        Self {
            settings: Err(Why::SettingMissing { field: "apiServer.endpoints" }),
            shown: Vec::new(),
            pinned_version: None,
            fleet_version: None,
            api_servers: None,
            agents: AgentIndex::new(),
            script_inputs: String::new(),
            join_timeout: DEFAULT_JOIN_TIMEOUT,
            cleanup_timeout: DEFAULT_CLEANUP_TIMEOUT,
        }
    }
}

/// A group's bundle.
#[derive(Clone, Debug, PartialEq)]
pub struct Rendered {
    pub bundle: Arc<Bundle>,
    pub revision: String,
    pub version: Version,
    pub version_reason: String,
    pub rerun_every: Option<Duration>,
}

pub(crate) fn render(group: &str, terms: GroupTerms<'_>, snapshot: &Snapshot) -> Result<Rendered, Vec<Fault>> {
    let (spec, provider) = (terms.spec, provider(terms, snapshot));
    let fault = |why: &Why| vec![Fault { culprit: Culprit::Group, reason: why.reason() }];
    let settings = snapshot.resolved.settings.as_ref().map_err(fault)?;
    let (default, server) = (settings.default_version, settings.server_version);
    let status = snapshot.get::<NodeGroup>(Kind::Group, group).and_then(|group| group.status.as_ref());
    let last = status.and_then(|status| Version::parse(status.kubelet_version.as_ref()?));
    let known = Vec::from_iter([default, server].into_iter().chain(last));
    let choice = match (&spec.kubernetes_version, &snapshot.resolved.fleet_version) {
        (Some(wanted), _) => version::read(wanted, &format!("NodeGroup {group}"), server, &known),
        (None, Some(wanted)) => version::read(wanted, FROM_SPEC, server, &known),
        (None, None) => Ok(Choice { version: default, reason: PINNED.into() }.capped(server)),
    };
    let Choice { version, reason } = choice.and_then(|it| it.within_skew(server)).map_err(|why| fault(&why))?;
    let (scripts, users, policies) =
        (&snapshot.records(Kind::Script), &snapshot.records(Kind::User), &snapshot.records(Kind::Policy));
    let output = drover_render::bundle(Inputs { group, spec, version, settings, scripts, users, policies, provider })?;
    Ok(Rendered {
        revision: output.revision,
        bundle: Arc::new(output.bundle),
        version,
        version_reason: format!("{version}: {reason}"),
        rerun_every: output.rerun_every,
    })
}

fn provider<'a>(terms: GroupTerms<'_>, snapshot: &'a Snapshot) -> Option<&'a CloudProviderSpec> {
    let kind = terms.spec.cloud_instances.as_ref().and_then(|it| CloudKind::of_class(&it.class_reference.kind));
    let mut meant = snapshot.records::<CloudProvider>(Kind::Provider);
    meant.retain(|provider| provider.is_meant(terms.provider, kind));
    let [only] = meant[..] else { return None };
    only.is_meant(None, kind).then_some(&only.spec)
}

pub(crate) fn resolve(snapshot: &Snapshot) -> Resolved {
    let fleet = snapshot.get::<FleetConfig>(Kind::Fleet, names::SINGLETON);
    let spec = fleet.map(|fleet| fleet.spec.clone()).unwrap_or_default();
    let cluster = Cluster(snapshot);
    let stored_pin = fleet.and_then(|fleet| Version::parse(fleet.status.as_ref()?.pinned_kubernetes_version.as_ref()?));
    // Either copy outlasts the deletion of the other.
    let pinned_version = cluster.pinned_version().or(stored_pin).or(cluster.server_version());
    let agents =
        cluster.source(Source::AgentIndex).map(|index| agent_store::read_index(&index.files)).unwrap_or_default();

    let mut resolver = Resolver { spec: &spec, cluster, shown: Vec::new(), api_servers: None };
    let settings = resolver
        .settings(pinned_version)
        .and_then(|found| if agents.is_empty() && !snapshot.is_offline { Err(Why::AgentMissing) } else { Ok(found) });
    let timeouts = spec.timeouts.clone().unwrap_or_default();
    let timeout = |text: Option<String>, field, default| match text {
        None => Ok(default),
        Some(text) => text.parse::<SignedDuration>().ok().filter(SignedDuration::is_positive).ok_or_else(|| {
            Why::SettingInvalid { field, problem: format!("{text:?} is not a time above zero, such as 90s or 1h30m") }
        }),
    };
    let join = timeout(timeouts.join, "timeouts.join", DEFAULT_JOIN_TIMEOUT);
    let cleanup = timeout(timeouts.cleanup, "timeouts.cleanup", DEFAULT_CLEANUP_TIMEOUT);
    let api = settings.as_ref().ok().map(|settings| &settings.api);
    let script_inputs = serde_json::to_string(&(api, &agents)).unwrap_or_default();
    Resolved {
        script_inputs: short_id(&[env!("CARGO_PKG_VERSION"), &script_inputs]),
        settings: join.clone().and(cleanup.clone()).and(settings),
        shown: resolver.shown,
        fleet_version: spec.kubernetes_version.clone(),
        api_servers: resolver.api_servers.map(Arc::new),
        pinned_version,
        agents,
        join_timeout: join.unwrap_or(DEFAULT_JOIN_TIMEOUT),
        cleanup_timeout: cleanup.unwrap_or(DEFAULT_CLEANUP_TIMEOUT),
    }
}
