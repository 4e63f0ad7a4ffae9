//! What one group asks of its cloud, and what its machines would be like.

use std::borrow::Cow;
use std::collections::BTreeSet;

use drover_api::bundle::{self, Capacity};
use drover_api::cloud::{CloudKind, MachineSize};
use drover_api::deckhouse::node_group::CloudInstances;
use drover_api::hash::short_id;
use drover_api::names;
use drover_api::status::Reason;
use drover_api::text_map::TextMap;
use drover_placement::{Resources, Site};
use k8s_openapi::api::core::v1::Taint;

use super::link::Link;
use crate::decide::{budget, template};
use crate::object::{InstanceClass, Kind, Source, SourceData};
use crate::snapshot::GroupTerms;
use crate::view::View;
use crate::why::{CloudWhy, Why};

/// Their API servers' versions give them away. They sign no kubelet's certificate, or take only their own agents.
const CLOSED_PLATFORMS: [(&str, &str); 4] = [("-eks", "EKS"), ("-gke", "GKE"), ("+k3s", "k3s"), ("+rke2", "RKE2")];

pub(super) struct Pool<'a> {
    pub group: &'a str,
    pub terms: GroupTerms<'a>,
    pub wanted: &'a CloudInstances,
    pub link: Link<'a>,
    pub class: &'a InstanceClass,
    /// A machine that was made from another is replaced.
    pub template: String,
    /// A failure that came about with others says nothing of the next try.
    pub inputs: String,
    pub zones: BTreeSet<&'a str>,
}

impl<'a> Pool<'a> {
    /// `None` for a group that is gone or asks for no machines.
    pub fn of(view: &View<'a>, group: &'a str) -> Option<Result<Self, Why>> {
        let terms = view.group(group)?;
        terms.spec.cloud_instances.as_ref().map(|wanted| Self::read(view, group, terms, wanted))
    }

    /// Those whose manifests are in order.
    pub fn all(view: &View<'a>) -> Vec<Self> {
        view.all_rendered().filter_map(|(group, _)| Self::of(view, group)?.ok()).collect()
    }

    fn read(view: &View<'a>, group: &'a str, terms: GroupTerms<'a>, wanted: &'a CloudInstances) -> Result<Self, Why> {
        let named = &wanted.class_reference;
        let kind =
            CloudKind::of_class(&named.kind).ok_or_else(|| CloudWhy::CloudUnsupported { kind: named.kind.clone() })?;
        let link = Link::of_group(view, terms, Some(kind))?;
        let class = view.get::<InstanceClass>(Kind::Class(kind), &named.name);
        let class =
            class.ok_or_else(|| CloudWhy::ClassMissing { kind: kind.class_kind(), name: named.name.clone() })?;
        let offered = &link.provider.spec.zones;
        if let Some(zone) = wanted.zones.iter().find(|zone| !offered.contains(zone)) {
            return Err(CloudWhy::ZoneUnknown { provider: link.name.into(), zone: zone.clone() }.into());
        }
        let zones = if wanted.zones.is_empty() { offered } else { &wanted.zones }.iter().map(String::as_str).collect();
        let template = short_id(&[link.name, &class.digest, terms.rollout_id]);
        let inputs = short_id(&[&link.digest, &template, terms.target_revision.unwrap_or_default(), terms.retry]);
        Ok(Self { group, terms, wanted, link, class, template, inputs, zones })
    }

    /// Why a machine of it could not join.
    pub fn obstacle(&self, view: &View<'a>) -> Option<Why> {
        let server = view.get::<SourceData>(Kind::Source(Source::ServerVersion), "").and_then(|it| it.values.first());
        let closed = CLOSED_PLATFORMS.into_iter().find(|(mark, _)| server.is_some_and(|server| server.contains(mark)));
        budget::observing(view, self.group)
            .or(closed.map(|(_, platform)| CloudWhy::ClusterTakesNoJoins { platform }.into()))
            .or_else(|| view.resolved().settings.as_ref().err().cloned())
            .or(self.terms.target_revision.is_none().then_some(CloudWhy::NoBundle.into()))
    }

    /// The group's own status says why it has no bundle.
    pub fn lasting_obstacle(&self, view: &View<'a>) -> Option<Reason> {
        self.obstacle(view).filter(|why| *why != Why::from(CloudWhy::NoBundle)).map(|why| why.reason())
    }

    /// What [`drover_api::cloud::ClassStatus::size_of`] must be.
    pub fn size_digest(&self) -> String {
        short_id(&[&self.class.digest, &serde_json::json!(self.class.class.capacity()).to_string()])
    }

    pub fn size(&self) -> Option<&'a MachineSize> {
        self.class.status.size.as_ref().filter(|_| self.class.status.size_of == self.size_digest())
    }

    pub fn taints(&self) -> Vec<Taint> {
        let declared = self.terms.spec.node_template.iter().flat_map(|template| &template.taints);
        declared.filter(|taint| taint.key != names::UNINITIALIZED_TAINT).map(template::on_node).collect()
    }

    /// A new node in the zone. `None` while its size is not known.
    pub fn site(&self, view: &View<'a>, zone: &str) -> Option<Site<'a>> {
        let (size, bundle) = (self.size()?, &view.rendered(self.group)?.as_ref().ok()?.bundle);
        let reservation = bundle.actions().find_map(|action| match action {
            bundle::Action::Room { reservation, .. } => Some(reservation),
            _ => None,
        })?;
        let MachineSize { cpu_thousandths, memory_bytes, storage_bytes, .. } = *size;
        let left = reservation.allocatable(Capacity { cpu_thousandths, memory_bytes, storage_bytes });
        let most_pods = self.terms.spec.kubelet.as_ref().and_then(|kubelet| kubelet.max_pods);
        let allocatable = Resources {
            cpu_thousandths: left.cpu_thousandths,
            memory_bytes: left.memory_bytes,
            // The first machine is measured.
            storage_bytes: if storage_bytes == 0 { u64::MAX } else { left.storage_bytes },
            pods: most_pods.unwrap_or(drover_render::DEFAULT_MAX_PODS).into(),
            extended: size.resources.clone(),
        };
        Some(Site {
            name: Cow::Borrowed(self.group),
            labels: Cow::Owned(self.labels(zone, size)),
            taints: Cow::Owned(self.taints()),
            allocatable: Cow::Owned(allocatable),
            takes_pods: true,
        })
    }

    fn labels(&self, zone: &str, size: &MachineSize) -> TextMap {
        let spec = &self.link.provider.spec;
        // Its volumes name their zone by the label that their driver gives each node.
        let of_driver = match spec.kind() {
            CloudKind::Aws => "topology.ebs.csi.aws.com/zone",
            CloudKind::OpenStack => "topology.cinder.csi.openstack.org/zone",
            CloudKind::External => names::ZONE_LABEL,
        };
        let known = [
            (names::GROUP_LABEL, self.group),
            (names::ZONE_LABEL, zone),
            (of_driver, zone),
            (names::REGION_LABEL, &spec.region),
            (names::MACHINE_TYPE_LABEL, self.class.class.machine_type()),
            ("kubernetes.io/os", "linux"),
            ("beta.kubernetes.io/os", "linux"),
            ("kubernetes.io/arch", &size.architecture),
            ("beta.kubernetes.io/arch", &size.architecture),
        ];
        let known = known.into_iter().map(|(key, value)| (key.into(), value.into()));
        known.chain(template::wanted(self.group, self.terms.spec, true).labels).collect()
    }
}
