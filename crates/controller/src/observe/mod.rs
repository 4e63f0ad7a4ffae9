//! One watch per kind, turned into the planner's events. Only the slim records are kept.

pub(crate) mod evictions;
mod leases;
mod stream;
mod version;
mod watch;
mod wire;

use drover_api::agent_store;
use drover_api::cloud::{CloudKind, CloudProvider, ExternalInstanceClass, Instance};
use drover_api::deckhouse::instance_class::{AwsInstanceClass, OpenStackInstanceClass};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::deckhouse::node_group_configuration::NodeGroupConfiguration;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::fleet::FleetConfig;
use drover_api::gate::Gate;
use drover_api::host::Host;
use drover_api::join_request::JoinRequest;
use drover_api::names::{self, HOSTS_NAMESPACE, SCRIPTS_NAMESPACE, SYSTEM_NAMESPACE};
use drover_api::operation::Operation;
use drover_api::policy::NodePolicy;
use drover_api::repair::Switches;
use drover_api::ssh_credentials::SshCredentials;
use drover_api::static_instance::StaticInstance;
use drover_planner::Event;
use drover_planner::object::{
    Account, Credentials, Csr, DaemonSet, GroupRole, InstanceClass, JoinScript, Kind, Namespace, Node, Object, Pod,
    Published, Source, SourceData, UserSecret, Volume, trim,
};
use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{self as core, Secret, ServiceAccount};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::Request;
use kube::{Api, Client, Config, CustomResourceExt, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::doubt::Doubt;
use watch::{Decode, Feed, Watch};

/// A planner that has seen the whole cluster once. It writes nothing, and waits for as long as a list fails.
pub async fn read_cluster(client: &Client, config: &Config) -> drover_planner::Planner {
    let mut planner = drover_planner::Planner::new(drover_api::gate::Leader::default());
    let (sender, mut events) = mpsc::channel(64);
    let _watches = start(client, config, &sender, &Doubt::default());
    while !planner.is_synced()
        && let Some(event) = events.recv().await
    {
        planner.observe(event, jiff::Timestamp::now());
    }
    planner
}

/// Runs until the set or the receiver is dropped.
pub(crate) fn start(client: &Client, config: &Config, events: &mpsc::Sender<Event>, doubt: &Doubt) -> JoinSet<()> {
    Kind::all().map(|kind| observe(client.clone(), config, Watch::new(kind, events.clone(), doubt.clone()))).collect()
}

type Task = BoxFuture<'static, ()>;

fn observe(client: Client, config: &Config, watch: Watch) -> Task {
    match watch.kind {
        Kind::Node => watch.lean::<core::Node, wire::Node, _>(Api::all(client), |node| Some(Node::from(node))),
        Kind::Silence => leases::observe(client, watch).map(drop).boxed(),
        Kind::Pod => watch.lean::<core::Pod, wire::Pod, _>(Api::all(client), Pod::kept),
        Kind::Volume => watch.whole(Api::all(client), Volume::tied_down),
        Kind::DaemonSet => watch.whole(Api::all(client), DaemonSet::making_pods),
        Kind::Namespace => watch.metadata::<core::Namespace, _>(Api::all(client), Namespace::from_metadata),
        Kind::Csr => watch.whole(Api::all(client), Csr::pending),
        Kind::Group => watch.whole(Api::all(client), Some::<NodeGroup>),
        Kind::Script => watch.whole(Api::all(client), Some::<NodeGroupConfiguration>),
        Kind::User => watch.whole(Api::all(client), Some::<NodeUser>),
        Kind::Policy => watch.whole(Api::all(client), Some::<NodePolicy>),
        Kind::StaticInstance => watch.whole(Api::all(client), Some::<StaticInstance>),
        Kind::Credentials => watch.whole(Api::all(client), |login: SshCredentials| Some(Credentials::from(login))),
        Kind::Fleet => watch.whole(Api::all(client), Some::<FleetConfig>),
        Kind::Gate => watch.whole(Api::all(client), Some::<Gate>),
        Kind::Host => watch.whole(Api::all(client), unlabelled::<Host>),
        Kind::Operation => watch.whole(Api::all(client), Some::<Operation>),
        Kind::JoinRequest => watch.whole(Api::all(client), Some::<JoinRequest>),
        Kind::Account => watch.metadata::<ServiceAccount, _>(within(client, HOSTS_NAMESPACE), Account::from_metadata),
        Kind::Bundle => watch.ours().metadata::<Secret, _>(within(client, HOSTS_NAMESPACE), Published::from_metadata),
        Kind::GroupRole => watch.ours().whole(within(client, HOSTS_NAMESPACE), GroupRole::from_role),
        Kind::JoinScript => {
            watch.ours().metadata::<Secret, _>(within(client, SCRIPTS_NAMESPACE), JoinScript::from_metadata)
        }
        Kind::UserSecret => {
            watch.whole(within(client, SYSTEM_NAMESPACE), |secret: Secret| Some(UserSecret::from(secret)))
        }
        Kind::CloudInstance => watch.whole(Api::all(client), unlabelled::<Instance>),
        Kind::Provider => watch.whole(Api::all(client), Some::<CloudProvider>),
        Kind::Class(CloudKind::Aws) => watch.whole(Api::all(client), class::<AwsInstanceClass>),
        Kind::Class(CloudKind::OpenStack) => watch.whole(Api::all(client), class::<OpenStackInstanceClass>),
        Kind::Class(CloudKind::External) => watch.whole(Api::all(client), class::<ExternalInstanceClass>),
        Kind::Source(source) => observe_source(client, config, watch, source),
    }
}

/// Each is watched by name, which is all that the controller's role allows.
fn observe_source(client: Client, config: &Config, watch: Watch, source: Source) -> Task {
    let config_map = move |object| Some(SourceData::config_map(source, object));
    let service = move |object| Some(SourceData::service(source, object));
    match source {
        Source::ClusterInfo => watch.named("cluster-info").whole(within(client, "kube-public"), config_map),
        Source::KubeadmConfig => watch.named("kubeadm-config").whole(within(client, "kube-system"), config_map),
        Source::KubeletConfig => watch.named("kubelet-config").whole(within(client, "kube-system"), config_map),
        Source::Corefile => watch.named("coredns").whole(within(client, "kube-system"), config_map),
        Source::RepairSwitches => watch.named(Switches::CONFIG_MAP).whole(within(client, "kube-system"), config_map),
        Source::RootCa => watch.named("kube-root-ca.crt").whole(within(client, SYSTEM_NAMESPACE), config_map),
        Source::PinnedVersion => watch.named(names::PIN_CONFIG_MAP).whole(within(client, SYSTEM_NAMESPACE), config_map),
        Source::AgentIndex => watch.named(agent_store::INDEX).whole(within(client, HOSTS_NAMESPACE), config_map),
        Source::KubeDnsService => watch.named("kube-dns").whole(within(client, "kube-system"), service),
        Source::CoreDnsService => watch.named("coredns").whole(within(client, "kube-system"), service),
        Source::ApiService => watch.named("kubernetes").whole(within(client, "default"), service),
        Source::ApiEndpoints => watch
            .named("kubernetes")
            .whole(within(client, "default"), |slice: EndpointSlice| Some(SourceData::api_endpoints(&slice))),
        Source::InstanceDefinition => {
            watch.named(StaticInstance::crd_name()).metadata::<CustomResourceDefinition, _>(Api::all(client), |crd| {
                Some(SourceData::instance_definition(crd))
            })
        }
        Source::ServerVersion => version::observe(client, config.clone(), watch).map(drop).boxed(),
        Source::Checksums => watch
            .named(names::CHECKSUMS_SECRET)
            .whole(within(client, SCRIPTS_NAMESPACE), move |secret| Some(SourceData::secret(source, secret))),
    }
}

impl Watch {
    fn named(self, name: &str) -> Self {
        self.fields(format!("metadata.name={name}"))
    }

    fn ours(self) -> Self {
        self.labels(format!("{}={}", names::MANAGED_BY_LABEL, names::MANAGED_BY))
    }

    fn whole<K, R>(self, api: Api<K>, record: impl Fn(K) -> Option<R> + Send + Sync + 'static) -> Task
    where
        K: Resource + DeserializeOwned,
        R: Into<Object>,
    {
        self.lean::<K, K, R>(api, record)
    }

    /// Decodes only what `Wire` names.
    fn lean<K, Wire, R>(self, api: Api<K>, record: impl Fn(K) -> Option<R> + Send + Sync + 'static) -> Task
    where
        K: Resource + From<Wire>,
        Wire: DeserializeOwned,
        R: Into<Object>,
    {
        let decode: Decode = Box::new(move |_, text| {
            let mut object = K::from(serde_json::from_str::<Wire>(text)?);
            trim(object.meta_mut());
            Ok(record(object).map(Into::into))
        });
        self.run(feed(api, false, decode)).map(drop).boxed()
    }

    fn metadata<K: Resource, R: Into<Object> + 'static>(
        self,
        api: Api<K>,
        record: fn(&ObjectMeta) -> Option<R>,
    ) -> Task {
        let decode: Decode = Box::new(move |_, text| {
            Ok(record(&serde_json::from_str::<wire::Partial>(text)?.metadata.into()).map(Into::into))
        });
        self.run(feed(api, true, decode)).map(drop).boxed()
    }
}

fn feed<K: Resource>(api: Api<K>, is_metadata_only: bool, decode: Decode) -> Feed {
    Feed { request: Request::new(api.resource_url()), client: api.into_client(), is_metadata_only, decode }
}

/// There is one for each node, and no decision reads its labels.
fn unlabelled<K: Resource>(mut object: K) -> Option<K> {
    object.meta_mut().labels = None;
    Some(object)
}

fn within<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(client: Client, namespace: &str) -> Api<K> {
    Api::namespaced(client, namespace)
}

fn class<K: Into<InstanceClass>>(object: K) -> Option<InstanceClass> {
    Some(object.into())
}
