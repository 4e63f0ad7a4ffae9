//! Where each of the planner's kinds lives in the API, and how drover marks what it creates.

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
use drover_api::ssh_credentials::SshCredentials;
use drover_api::static_instance::StaticInstance;
use drover_planner::object::{Kind, Source};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::Role;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, Resource};

pub(crate) struct Location {
    pub(crate) resource: ApiResource,
    pub(crate) namespace: Option<&'static str>,
}

impl Location {
    /// `None` for what no action addresses by kind.
    pub(crate) fn of(kind: Kind) -> Option<Self> {
        Some(match kind {
            Kind::Node => Self::new::<Node>(None),
            Kind::Volume => Self::new::<PersistentVolume>(None),
            Kind::Csr => Self::new::<CertificateSigningRequest>(None),
            Kind::Group => Self::new::<NodeGroup>(None),
            Kind::Script => Self::new::<NodeGroupConfiguration>(None),
            Kind::User => Self::new::<NodeUser>(None),
            Kind::Policy => Self::new::<NodePolicy>(None),
            Kind::StaticInstance => Self::new::<StaticInstance>(None),
            Kind::Credentials => Self::new::<SshCredentials>(None),
            Kind::Fleet => Self::new::<FleetConfig>(None),
            Kind::Gate => Self::new::<Gate>(None),
            Kind::Host => Self::new::<Host>(None),
            Kind::Operation => Self::new::<Operation>(None),
            Kind::JoinRequest => Self::new::<JoinRequest>(None),
            Kind::Account => Self::new::<ServiceAccount>(Some(HOSTS_NAMESPACE)),
            Kind::Bundle => Self::new::<Secret>(Some(HOSTS_NAMESPACE)),
            Kind::GroupRole => Self::new::<Role>(Some(HOSTS_NAMESPACE)),
            Kind::JoinScript | Kind::Source(Source::Checksums) => Self::new::<Secret>(Some(SCRIPTS_NAMESPACE)),
            Kind::UserSecret => Self::new::<Secret>(Some(SYSTEM_NAMESPACE)),
            Kind::CloudInstance => Self::new::<Instance>(None),
            Kind::Provider => Self::new::<CloudProvider>(None),
            Kind::Class(CloudKind::Aws) => Self::new::<AwsInstanceClass>(None),
            Kind::Class(CloudKind::OpenStack) => Self::new::<OpenStackInstanceClass>(None),
            Kind::Class(CloudKind::External) => Self::new::<ExternalInstanceClass>(None),
            Kind::Pod | Kind::DaemonSet | Kind::Namespace | Kind::Silence | Kind::Source(_) => return None,
        })
    }

    fn new<K: Resource<DynamicType = ()>>(namespace: Option<&'static str>) -> Self {
        Self { resource: ApiResource::erase::<K>(&()), namespace }
    }

    pub(crate) fn api(&self, client: &Client) -> Api<DynamicObject> {
        match self.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }
}

/// The metadata of an object that drover creates.
pub(crate) fn owned<const N: usize>(name: &str, labels: [(&str, &str); N]) -> ObjectMeta {
    let labels = labels.into_iter().chain([(names::MANAGED_BY_LABEL, names::MANAGED_BY)]);
    let labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
    ObjectMeta { name: Some(name.into()), labels: Some(labels), ..ObjectMeta::default() }
}

/// Has the garbage collector delete an object along with this one.
pub(crate) fn owner<K: Resource<DynamicType = ()>>(name: &str, uid: &str) -> OwnerReference {
    let (api_version, kind) = (K::api_version(&()).into(), K::kind(&()).into());
    OwnerReference { api_version, kind, name: name.into(), uid: uid.into(), ..OwnerReference::default() }
}
