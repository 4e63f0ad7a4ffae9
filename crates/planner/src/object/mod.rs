//! What the planner is told about the cluster. Large kinds keep only the fields that decisions read.

mod class;
mod csr;
mod node;
mod pod;
mod records;
mod uid;
mod volume;

use std::sync::Arc;

use drover_api::cloud::{CloudKind, CloudProvider, Instance};
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::deckhouse::node_group_configuration::NodeGroupConfiguration;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::fleet::FleetConfig;
use drover_api::gate::Gate;
use drover_api::host::Host;
use drover_api::join_request::JoinRequest;
use drover_api::operation::Operation;
use drover_api::policy::NodePolicy;
use drover_api::static_instance::StaticInstance;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use class::InstanceClass;
pub use csr::{CLIENT_SIGNER, CertificateRequest, Csr, SERVING_SIGNER};
pub use node::{Condition, Node, Readiness, Silence};
pub use pod::{Pod, PodRole, PodTraits, Surge};
pub use records::{
    Account, Credentials, DaemonSet, GroupRole, JoinScript, Namespace, Published, SourceData, UserSecret,
};
pub use uid::Uid;
pub use volume::Volume;

/// One watch's news. Within a kind, events arrive in the API server's order.
#[derive(Clone, Debug)]
pub enum Event {
    /// A full list of the kind begins. Nothing is planned until it has ended.
    Listing(Kind),
    Seen(Object),
    /// The object with this [`Object::name`] is deleted, or is of no more interest.
    Gone(Kind, String),
    /// The list is complete: what it did not show is gone.
    Listed(Kind),
}

/// One watch each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Node,
    Silence,
    Pod,
    Volume,
    DaemonSet,
    Namespace,
    Csr,
    Group,
    Script,
    User,
    Policy,
    StaticInstance,
    /// In the API, an Instance.
    CloudInstance,
    Provider,
    Credentials,
    Fleet,
    Gate,
    Host,
    Operation,
    JoinRequest,
    Account,
    Bundle,
    GroupRole,
    JoinScript,
    UserSecret,
    Class(CloudKind),
    Source(Source),
}

/// Single objects that describe the cluster. Any may be absent. The text is what users are shown as a setting's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::VariantArray)]
pub enum Source {
    #[strum(to_string = "ConfigMap kube-public/cluster-info")]
    ClusterInfo,
    #[strum(to_string = "ConfigMap kube-system/kubeadm-config")]
    KubeadmConfig,
    #[strum(to_string = "ConfigMap kube-system/kubelet-config")]
    KubeletConfig,
    #[strum(to_string = "ConfigMap kube-system/coredns")]
    Corefile,
    #[strum(to_string = "ConfigMap drover-system/kube-root-ca.crt")]
    RootCa,
    #[strum(to_string = "ConfigMap drover-hosts/agent")]
    AgentIndex,
    #[strum(to_string = "Service kube-system/kube-dns")]
    KubeDnsService,
    #[strum(to_string = "Service kube-system/coredns")]
    CoreDnsService,
    #[strum(to_string = "Service default/kubernetes")]
    ApiService,
    #[strum(to_string = "EndpointSlice default/kubernetes")]
    ApiEndpoints,
    #[strum(to_string = "the API server's /version")]
    ServerVersion,
    #[strum(to_string = "CustomResourceDefinition staticinstances.deckhouse.io")]
    InstanceDefinition,
    #[strum(to_string = "ConfigMap drover-system/pinned-version")]
    PinnedVersion,
    #[strum(to_string = "Secret d8-cloud-instance-manager/configuration-checksums")]
    Checksums,
    #[strum(to_string = "ConfigMap kube-system/auto-repair-configmap")]
    RepairSwitches,
}

impl Kind {
    /// Every kind. All must be listed before anything is planned.
    pub fn all() -> impl Iterator<Item = Self> {
        use strum::VariantArray;
        let cluster = [Self::Node, Self::Silence, Self::Pod, Self::Volume, Self::DaemonSet, Self::Namespace, Self::Csr];
        let manifests = [Self::Group, Self::StaticInstance, Self::Credentials, Self::Fleet, Self::UserSecret];
        let state = [Self::Gate, Self::Host, Self::Operation, Self::JoinRequest];
        let published = [Self::Account, Self::Bundle, Self::GroupRole, Self::JoinScript];
        let configuration = [Self::Script, Self::User, Self::Policy];
        (cluster.into_iter().chain(manifests).chain(configuration).chain(state).chain(published))
            .chain([Self::CloudInstance, Self::Provider].into_iter().chain(CloudKind::ALL.map(Self::Class)))
            .chain(Source::VARIANTS.iter().copied().map(Self::Source))
    }
}

/// Gets a record back out of an [`Object`].
pub(crate) trait Record {
    fn of(object: &Object) -> Option<&Self>;
}

macro_rules! objects {
    ($($variant:ident($record:ty)),* $(,)?) => {
        /// Any record. Make one with `.into()`. A clone shares it.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object {
            $($variant(Arc<$record>)),*
        }
        $(
            impl From<$record> for Object {
                fn from(record: $record) -> Self {
                    Self::$variant(Arc::new(record))
                }
            }
            impl Record for $record {
                fn of(object: &Object) -> Option<&Self> {
                    if let Object::$variant(record) = object { Some(record) } else { None }
                }
            }
        )*
    };
}

objects! {
    Node(Node), Pod(Pod), Volume(Volume), Csr(Csr), Group(NodeGroup), StaticInstance(StaticInstance),
    Credentials(Credentials), Fleet(FleetConfig), Gate(Gate), Host(Host), Operation(Operation),
    JoinRequest(JoinRequest), Account(Account), Bundle(Published), GroupRole(GroupRole), JoinScript(JoinScript),
    UserSecret(UserSecret), Class(InstanceClass), Source(SourceData), Script(NodeGroupConfiguration), User(NodeUser),
    Policy(NodePolicy), Silence(Silence), CloudInstance(Instance), Provider(CloudProvider), DaemonSet(DaemonSet),
    Namespace(Namespace),
}

impl Object {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Node(_) => Kind::Node,
            Self::Silence(_) => Kind::Silence,
            Self::Pod(_) => Kind::Pod,
            Self::Volume(_) => Kind::Volume,
            Self::DaemonSet(_) => Kind::DaemonSet,
            Self::Namespace(_) => Kind::Namespace,
            Self::CloudInstance(_) => Kind::CloudInstance,
            Self::Provider(_) => Kind::Provider,
            Self::Csr(_) => Kind::Csr,
            Self::Group(_) => Kind::Group,
            Self::Script(_) => Kind::Script,
            Self::User(_) => Kind::User,
            Self::Policy(_) => Kind::Policy,
            Self::StaticInstance(_) => Kind::StaticInstance,
            Self::Credentials(_) => Kind::Credentials,
            Self::Fleet(_) => Kind::Fleet,
            Self::Gate(_) => Kind::Gate,
            Self::Host(_) => Kind::Host,
            Self::Operation(_) => Kind::Operation,
            Self::JoinRequest(_) => Kind::JoinRequest,
            Self::Account(_) => Kind::Account,
            Self::Bundle(_) => Kind::Bundle,
            Self::GroupRole(_) => Kind::GroupRole,
            Self::JoinScript(_) => Kind::JoinScript,
            Self::UserSecret(_) => Kind::UserSecret,
            Self::Class(class) => Kind::Class(class.class.kind()),
            Self::Source(data) => Kind::Source(data.source),
        }
    }

    /// The object's name in the API; `namespace/name` for a pod or a DaemonSet, and empty for a [`Source`].
    pub fn name(&self) -> &str {
        match self {
            Self::Node(node) => &node.id.name,
            Self::Silence(silence) => &silence.node,
            Self::Pod(pod) => &pod.name,
            Self::Volume(volume) => &volume.name,
            Self::DaemonSet(set) => &set.name,
            Self::Namespace(namespace) => &namespace.name,
            Self::CloudInstance(instance) => name(&instance.metadata),
            Self::Provider(provider) => name(&provider.metadata),
            Self::Csr(csr) => &csr.id.name,
            Self::Group(group) => name(&group.metadata),
            Self::Script(script) => name(&script.metadata),
            Self::User(user) => name(&user.metadata),
            Self::Policy(policy) => name(&policy.metadata),
            Self::StaticInstance(instance) => name(&instance.metadata),
            Self::Credentials(credentials) => &credentials.id.name,
            Self::Fleet(fleet) => name(&fleet.metadata),
            Self::Gate(gate) => name(&gate.metadata),
            Self::Host(host) => name(&host.metadata),
            Self::Operation(operation) => name(&operation.metadata),
            Self::JoinRequest(request) => name(&request.metadata),
            Self::Account(account) => &account.id.name,
            Self::Bundle(bundle) => &bundle.id.name,
            Self::GroupRole(role) => &role.id.name,
            Self::JoinScript(script) => &script.id.name,
            Self::UserSecret(secret) => &secret.id.name,
            Self::Class(class) => &class.id.name,
            Self::Source(_) => "",
        }
    }
}

/// Drops what is bulky and decides nothing.
pub fn trim(metadata: &mut ObjectMeta) {
    metadata.managed_fields = None;
    if let Some(annotations) = &mut metadata.annotations {
        annotations.remove(KUBECTL_ANNOTATION);
    }
    metadata.annotations.take_if(|annotations| annotations.is_empty());
}

/// Holds a copy of the whole manifest.
const KUBECTL_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// One version of one object: the precondition of a write to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Id {
    pub name: String,
    pub uid: String,
    /// Opaque: only ever compared for equality.
    pub version: String,
}

impl From<&ObjectMeta> for Id {
    fn from(metadata: &ObjectMeta) -> Self {
        Self {
            name: name(metadata).into(),
            uid: metadata.uid.clone().unwrap_or_default(),
            version: metadata.resource_version.clone().unwrap_or_default(),
        }
    }
}

pub(crate) fn name(metadata: &ObjectMeta) -> &str {
    metadata.name.as_deref().unwrap_or_default()
}

pub(crate) fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn created(metadata: &ObjectMeta) -> jiff::Timestamp {
    metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
}
