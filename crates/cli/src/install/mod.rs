//! `drover install`: all that can refuse does so before the first write, and a second run changes nothing.

mod agent;
pub(crate) mod chart_hook;
mod dry_run;
mod export;
mod finish;
pub mod hand_back;
pub mod manifests;
mod marks;
pub mod uninstall;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use drover_api::names::{CONTROLLER, MANAGED_BY, MANAGED_BY_LABEL, PIN_CONFIG_MAP, PIN_KEY, SYSTEM_NAMESPACE};
use drover_api::settings::Version;
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::{DynamicObject, PostParams};
use kube::{Api, Client, ResourceExt};

use self::manifests::{Manifest, helm_release, is_ours};
use crate::cluster::{Connection, POLL_INTERVAL, call, call_if_present};
use crate::terminal;

const OLDEST_MINOR: u16 = 32;
pub(crate) const NEWEST_MINOR: u16 = 34;
/// With several API servers, a CRD is established after five seconds.
const ESTABLISH_DEADLINE: Duration = Duration::from_secs(60);
/// The shortest that the API server grants.
const PROBE_TOKEN_SECONDS: i64 = 600;

#[derive(clap::Args)]
pub struct Arguments {
    /// Leave out the controller's Deployment, to run `drover controller` yourself
    #[arg(long, conflicts_with_all = ["image", "image_pull_secret"])]
    skip_controller: bool,
    /// The image for the controller's Deployment, from `./dev image`
    #[arg(long, value_parser = one_word)]
    image: Option<String>,
    /// A Secret in drover-system with which to pull the image; may be repeated
    #[arg(long, value_name = "NAME", value_parser = one_word)]
    image_pull_secret: Vec<String>,
    /// The agent for hosts; repeat it for each architecture [default: drover-agent beside this program]
    #[arg(long, value_name = "FILE")]
    agent: Vec<PathBuf>,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run, print the manifests instead. This needs no cluster
    #[arg(short, long, value_name = "FORMAT", value_parser = ["yaml"], requires = "dry_run", conflicts_with = "agent")]
    output: Option<String>,
    /// Do only what manifests cannot: store the agent, pin the version, and give hosts their rights
    #[arg(long, conflicts_with_all = ["skip_controller", "image", "image_pull_secret", "dry_run"])]
    finish: bool,
}

fn one_word(text: &str) -> Result<String> {
    ensure!(!text.is_empty() && text.chars().all(|it| it.is_ascii_graphic()), "it must be one word of plain letters");
    Ok(text.into())
}

pub(crate) async fn run(arguments: Arguments, connection: &Connection) -> Result<()> {
    if arguments.finish {
        return finish::run(&agent::read(&arguments.agent)?, connection).await;
    }
    ensure!(
        arguments.skip_controller || arguments.image.is_some(),
        "no controller image is published: pass --image with one that you built with `./dev image`, \
         or pass --skip-controller and run `drover controller` yourself"
    );
    if arguments.output.is_some() {
        return export::print(arguments.image.as_deref(), &arguments.image_pull_secret);
    }
    let agents = agent::read(&arguments.agent)?;
    let (client, address) = connection.open().await?;
    let crds = manifests::crds()?;
    refuse_foreign_crds(&client, &crds).await?;
    refuse_helm_release(&client).await?;
    let version = refuse_old_server(&client).await?;
    let namespaces = namespaces_to_apply(&client).await?;
    let workloads = match &arguments.image {
        Some(image) => manifests::workloads(image, &arguments.image_pull_secret)?,
        None => Vec::new(),
    };
    if arguments.dry_run {
        return dry_run::report(&client, &address, namespaces, workloads, &agents).await;
    }

    let mut changed = apply(&client, &namespaces).await?;
    changed |= pin_version(&client, version).await?;
    changed |= apply(&client, &crds).await?;
    wait_until_established(&client, &crds).await?;
    changed |= apply(&client, &manifests::controller_rights()?).await?;
    changed |= apply(&client, &manifests::policies(&default_audiences(&client, CONTROLLER).await?)?).await?;
    changed |= agent::store(&client, &agents).await?;
    changed |= apply(&client, &manifests::host_rights()?).await?;
    changed |= apply(&client, &workloads).await?;

    let state = if changed { "installed" } else { "already up to date" };
    let next = if arguments.skip_controller { "drover controller" } else { "drover status" };
    terminal::result(format_args!("drover is {state} at {address}. Next: `{next}`"))
}

async fn apply(client: &Client, manifests: &[Manifest]) -> Result<bool> {
    let mut changed = false;
    for manifest in manifests {
        changed |= manifest.apply(client).await?;
    }
    Ok(changed)
}

async fn refuse_foreign_crds(client: &Client, crds: &[Manifest]) -> Result<()> {
    let mut foreign = Vec::new();
    let mut is_deckhouse = false;
    for crd in crds {
        let Some(stored) = crd.stored(client).await? else { continue };
        refuse_terminating(crd, &stored)?;
        let has_heritage = stored.labels().get("heritage").is_some_and(|heritage| heritage == "deckhouse");
        if has_heritage || !is_ours(&stored) {
            is_deckhouse |= has_heritage;
            foreign.push(stored.name_any());
        }
    }
    let names = terminal::names(&foreign);
    ensure!(
        !is_deckhouse,
        "nothing was changed: Deckhouse manages this cluster's nodes (it owns {names}), \
         and two managers would fight over them; use a cluster without Deckhouse"
    );
    ensure!(
        foreign.is_empty(),
        "nothing was changed: these CRDs exist and are not drover's: {names}; \
         remove the program that owns them, and then the CRDs"
    );
    Ok(())
}

/// The namespace and name of the Helm release that drover belongs to. The CRDs outlast a release, and the controller's
/// account goes first in an uninstall that may be given up, so the agents' role tells.
async fn installed_release(client: &Client) -> Result<Option<(String, String)>> {
    let roles = Api::<ClusterRole>::all(client.clone());
    let role = call_if_present("read ClusterRole drover-agent", roles.get("drover-agent")).await?;
    Ok(role.as_ref().and_then(helm_release).map(|(namespace, name)| (namespace.into(), name.into())))
}

/// Each would undo the other's upgrades.
async fn refuse_helm_release(client: &Client) -> Result<()> {
    match installed_release(client).await? {
        Some((namespace, name)) => bail!(
            "nothing was changed: Helm installed drover here; use `helm upgrade --namespace {namespace} {name}`, \
             or run `helm uninstall` first, which leaves the nodes running"
        ),
        None => Ok(()),
    }
}

async fn controller_account(client: &Client) -> Result<Option<ServiceAccount>> {
    let accounts = Api::namespaced(client.clone(), SYSTEM_NAMESPACE);
    call_if_present(format!("read ServiceAccount {CONTROLLER}"), accounts.get(CONTROLLER)).await
}

/// Once, so that neither a later install nor a new FleetConfig moves the nodes to an upgraded control plane's version.
async fn pin_version(client: &Client, version: String) -> Result<bool> {
    let pins = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    if call_if_present(format!("read ConfigMap {PIN_CONFIG_MAP}"), pins.get(PIN_CONFIG_MAP)).await?.is_some() {
        return Ok(false);
    }
    let mut pin = ConfigMap { data: Some([(PIN_KEY.into(), version)].into()), ..ConfigMap::default() };
    pin.metadata.name = Some(PIN_CONFIG_MAP.into());
    pin.labels_mut().insert(MANAGED_BY_LABEL.into(), MANAGED_BY.into());
    call(format!("create ConfigMap {PIN_CONFIG_MAP}"), pins.create(&PostParams::default(), &pin)).await.map(|_| true)
}

/// Returns its version.
async fn refuse_old_server(client: &Client) -> Result<String> {
    let text = call("read the cluster's version", client.apiserver_version()).await?.git_version;
    match Version::parse(&text) {
        Some(version) if version.minor < OLDEST_MINOR => {
            bail!("nothing was changed: the cluster runs Kubernetes {text}; upgrade it to 1.{OLDEST_MINOR} or later")
        }
        Some(version) if version.minor <= NEWEST_MINOR => {}
        _ => terminal::warning(format_args!(
            "the cluster runs Kubernetes {text}; drover is made for 1.{OLDEST_MINOR} to 1.{NEWEST_MINOR}"
        )),
    }
    Ok(text)
}

/// A namespace that someone else made is used but not labelled, so that `uninstall --purge` leaves it.
async fn namespaces_to_apply(client: &Client) -> Result<Vec<Manifest>> {
    let mut wanted = Vec::new();
    for namespace in manifests::namespaces()? {
        let stored = namespace.stored(client).await?;
        stored.iter().try_for_each(|stored| refuse_terminating(&namespace, stored))?;
        if stored.as_ref().is_none_or(is_ours) {
            wanted.push(namespace);
        }
    }
    Ok(wanted)
}

fn refuse_terminating(manifest: &Manifest, stored: &DynamicObject) -> Result<()> {
    ensure!(
        stored.metadata.deletion_timestamp.is_none(),
        "nothing was changed: {manifest} is being deleted; wait until it is gone, or run `drover uninstall` if it stays"
    );
    Ok(())
}

async fn wait_until_established(client: &Client, crds: &[Manifest]) -> Result<()> {
    let started = Instant::now();
    for crd in crds {
        loop {
            let stored = crd.stored(client).await?.with_context(|| format!("{crd} was deleted meanwhile"))?;
            let conditions = || stored.data["status"]["conditions"].as_array().into_iter().flatten();
            if conditions().any(|condition| condition["type"] == "Established" && condition["status"] == "True") {
                break;
            }
            if started.elapsed() > ESTABLISH_DEADLINE {
                let causes: Vec<_> = conditions().filter_map(|condition| condition["message"].as_str()).collect();
                bail!("{crd} is not served after {ESTABLISH_DEADLINE:?}: {}", causes.join("; "));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
    Ok(())
}

/// The API server tells its audiences only by filling them into a request for a token. The token is dropped.
async fn default_audiences(client: &Client, account: &str) -> Result<Vec<String>> {
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let spec = TokenRequestSpec { expiration_seconds: Some(PROBE_TOKEN_SECONDS), ..TokenRequestSpec::default() };
    let request = TokenRequest { spec, ..TokenRequest::default() };
    let parameters = PostParams::default();
    let answer = accounts.create_token_request(account, &parameters, &request);
    Ok(call("learn the API server's token audiences", answer).await?.spec.audiences)
}
