//! Cloud groups, against the instance classes and CloudProviders among the inputs.

use std::collections::BTreeMap;

use drover_api::cloud::{Class, CloudKind, CloudProvider, ExternalInstanceClass};
use drover_api::deckhouse::instance_class::{AwsInstanceClass, OpenStackInstanceClass};
use drover_api::deckhouse::node_group::{CloudInstances, NodeGroup};
use drover_api::names::PROVIDER_ANNOTATION;
use drover_api::units;
use drover_planner::object::InstanceClass;
use kube::ResourceExt;

use super::kinds::Object;
use super::meaning::{Typed, typed};
use super::origin::Origin;
use super::{Findings, Severity, nearest};
use crate::converge::CONTROL_PLANE_GROUP;

type Finding = (Severity, String);

pub struct Clouds<'a> {
    pub providers: Vec<(&'a Origin, CloudProvider)>,
    pub classes: Vec<(&'a Origin, InstanceClass)>,
}

impl<'a> Clouds<'a> {
    pub(super) fn new(objects: &[&'a Object], findings: &mut Findings) -> Self {
        fn of_any_kind<K: Into<InstanceClass>>((origin, class): (&Origin, K)) -> (&Origin, InstanceClass) {
            (origin, class.into())
        }
        let mut classes = Vec::from_iter(typed::<AwsInstanceClass>(objects, findings).into_iter().map(of_any_kind));
        classes.extend(typed::<OpenStackInstanceClass>(objects, findings).into_iter().map(of_any_kind));
        classes.extend(typed::<ExternalInstanceClass>(objects, findings).into_iter().map(of_any_kind));
        Self { providers: typed(objects, findings), classes }
    }

    pub(super) fn check(&self, groups: &Typed<NodeGroup>, findings: &mut Findings) {
        for (origin, provider) in &self.providers {
            let tags = unfit_tags(provider.spec.kind(), "tags", &provider.spec.tags);
            subnet_gaps(provider)
                .into_iter()
                .chain(tags)
                .for_each(|(severity, text)| findings.add(severity, origin, text));
        }
        for (origin, class) in &self.classes {
            let tags = match &class.class {
                Class::Aws(own) => unfit_tags(CloudKind::Aws, "additionalTags", &own.additional_tags),
                Class::OpenStack(own) => unfit_tags(CloudKind::OpenStack, "additionalTags", &own.additional_tags),
                Class::External(_) => Vec::new(),
            };
            tags.into_iter().for_each(|(severity, text)| findings.add(severity, origin, text));
            let mut amounts = class.class.capacity().into_iter().flat_map(|it| [&it.cpu, &it.memory]);
            if amounts.any(|amount| units::thousandths(&amount.0).is_none_or(|amount| amount == 0)) {
                findings.add(
                    Severity::Error,
                    origin,
                    "spec.capacity: give cpu and memory above zero, such as 4 and 16Gi",
                );
            }
        }
        for (origin, group) in groups {
            let Some(wanted) = &group.spec.cloud_instances else { continue };
            let idle = idle_fields(wanted).map(|text| (Severity::Warning, format!("spec.cloudInstances.{text}")));
            for (severity, text) in idle.chain(self.check_group(group, wanted)) {
                findings.add(severity, origin, text);
            }
        }
    }

    fn check_group(&self, group: &NodeGroup, wanted: &CloudInstances) -> Vec<Finding> {
        // A kind that drover has no cloud for is a field without effect, and reported as such.
        let Some(kind) = CloudKind::of_class(&wanted.class_reference.kind) else { return Vec::new() };
        let (class, provider) = (self.class(kind, &wanted.class_reference.name), self.provider(group, kind));
        let mut found = Vec::new();
        if group.name_any() == CONTROL_PLANE_GROUP {
            let text = "spec.cloudInstances: this group's nodes are labelled as the control plane, which drover does not \
                install; rename the group";
            found.push((Severity::Warning, text.into()));
        }
        if let Ok(provider) = provider {
            let (name, offered) = (provider.name_any(), &provider.spec.zones);
            found.extend(wanted.zones.iter().filter(|zone| !offered.contains(zone)).map(|zone| {
                let text = format!(
                    "spec.cloudInstances.zones: CloudProvider {name} has no zone {zone}; add it there, or use {}",
                    offered.join(", ")
                );
                (Severity::Error, text)
            }));
            found.extend(class.as_ref().ok().and_then(|class| missing_setting(class, provider)));
        }
        found.extend(class.err().into_iter().chain(provider.err()));
        found
    }

    fn class(&self, kind: CloudKind, name: &str) -> Result<&InstanceClass, Finding> {
        let mut named = self.classes.iter().map(|(_, class)| class).filter(|class| class.id.name == name);
        named.clone().find(|class| class.class.kind() == kind).ok_or_else(|| {
            let of_kind = self.classes.iter().filter(|(_, class)| class.class.kind() == kind);
            let slip = || nearest(name, of_kind.map(|(_, class)| class.id.name.as_str())).map(String::from);
            let cure = cure_for_absence(named.next().map(InstanceClass::title).or_else(slip));
            let kind = kind.class_kind();
            (
                Severity::Warning,
                format!("spec.cloudInstances.classReference: no valid {kind} {name} is among the inputs; {cure}"),
            )
        })
    }

    fn provider(&self, group: &NodeGroup, kind: CloudKind) -> Result<&CloudProvider, Finding> {
        let (named, class) = (group.annotations().get(PROVIDER_ANNOTATION).map(|name| name.trim()), kind.class_kind());
        let is_meant = |it: &&CloudProvider| it.is_meant(named, Some(kind));
        let field = match named {
            Some(_) => format!("metadata.annotations[{PROVIDER_ANNOTATION}]"),
            None => "spec.cloudInstances.classReference".into(),
        };
        let providers = || self.providers.iter().map(|(_, provider)| provider);
        let (severity, text) = match Vec::from_iter(providers().filter(is_meant))[..] {
            [only] if only.spec.kind() == kind => return Ok(only),
            [] => {
                let which = named.map_or(format!("for {class}"), |name| format!("{name:.253}"));
                let slip =
                    named.and_then(|name| nearest(name, providers().filter_map(|it| it.metadata.name.as_deref())));
                let cure = cure_for_absence(slip.map(String::from));
                (Severity::Warning, format!("no valid CloudProvider {which} is among the inputs; {cure}"))
            }
            [other] => {
                let name = other.name_any();
                (
                    Severity::Error,
                    format!("CloudProvider {name} is not for {class}; correct the annotation, or the class"),
                )
            }
            ref all => {
                let names = Vec::from_iter(all.iter().map(|it| it.name_any())).join(", ");
                let cure = format!("name one in the annotation {PROVIDER_ANNOTATION}");
                (Severity::Error, format!("it could use any of the CloudProviders {names}; {cure}"))
            }
        };
        Err((severity, format!("{field}: {text}")))
    }
}

fn cure_for_absence(guess: Option<String>) -> String {
    guess.map_or("the cluster must have it".into(), |guess| format!("did you mean {guess}?"))
}

fn idle_fields(wanted: &CloudInstances) -> impl Iterator<Item = &'static str> {
    let is_fixed = !wanted.autoscales();
    let fields = [
        (
            wanted.replicas.is_some() && wanted.max_per_zone > 0,
            "replicas: it beats minPerZone and maxPerZone; set those to 0, or remove it",
        ),
        (
            is_fixed && wanted.standby.is_some(),
            "standby: a group of fixed size keeps no spare nodes; raise maxPerZone, or remove it",
        ),
    ];
    fields.into_iter().filter_map(|(is_idle, text)| is_idle.then_some(text))
}

fn subnet_gaps(provider: &CloudProvider) -> Vec<Finding> {
    let zones = &provider.spec.zones;
    let Some(subnets) = provider.spec.aws.as_ref().map(|aws| &aws.subnets).filter(|it| !it.is_empty()) else {
        return Vec::new();
    };
    let unused = subnets.keys().filter(|zone| !zones.contains(zone));
    let unused = unused.map(|zone| format!("{zone} is not in spec.zones, so its subnet is not used; add it there"));
    let lacking = zones.iter().filter(|zone| !subnets.contains_key(*zone));
    let lacking = lacking.map(|zone| format!("{zone} has none, so its machines go into the default VPC; add one"));
    unused.chain(lacking).map(|text| (Severity::Warning, format!("spec.aws.subnets: {text}"))).collect()
}

fn unfit_tags(cloud: CloudKind, field: &str, tags: &BTreeMap<String, String>) -> Vec<Finding> {
    let finding = |key: &String| match cloud {
        CloudKind::Aws if key == "Name" => {
            Some((Severity::Warning, format!("spec.{field}[Name]: Name is always the Instance's name; remove it")))
        }
        CloudKind::OpenStack if key.contains('/') => Some((
            Severity::Error,
            format!("spec.{field}[{key:.255}]: Nova takes no key with a slash; rename {key:.255}"),
        )),
        _ => None,
    };
    tags.keys().filter_map(finding).collect()
}

fn missing_setting(class: &InstanceClass, provider: &CloudProvider) -> Option<Finding> {
    let spec = &provider.spec;
    let (what, field) = match (&class.class, &spec.aws, &spec.open_stack) {
        (Class::Aws(own), Some(aws), _) if own.ami.is_none() && aws.ami.is_none() => ("image", "ami"),
        (Class::OpenStack(own), _, Some(nova)) if own.image_name.is_none() && nova.image_name.is_none() => {
            ("image", "imageName")
        }
        (Class::OpenStack(own), _, Some(nova))
            if !own.additional_networks.is_empty() && own.main_network.is_none() && nova.main_network.is_none() =>
        {
            ("main network", "mainNetwork")
        }
        _ => return None,
    };
    let (class, provider) = (class.title(), provider.name_any());
    let cure = format!("set {field} in {class} or in CloudProvider {provider}");
    Some((Severity::Error, format!("spec.cloudInstances.classReference: its machines have no {what}; {cure}")))
}
