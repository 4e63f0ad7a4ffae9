//! Renders the groups among the inputs as the controller would, and reports what it would refuse.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::deckhouse::node_group::{NodeGroup, NodeGroupSpec};
use drover_api::deckhouse::node_group_configuration::NodeGroupConfiguration;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::fleet::FleetConfig;
use drover_api::policy::NodePolicy;
use drover_api::settings::Version;
use drover_planner::Rendered;
use drover_planner::object::Object as Manifest;
use drover_render::{Culprit, Fault, PROVIDER_UNKNOWN, selects};
use kube::ResourceExt;

use super::clouds::Clouds;
use super::kinds::Object;
use super::meaning::typed;
use super::origin::Origin;
use super::{Findings, Severity};
use crate::install::NEWEST_MINOR;

/// Stands for the groups that '*' selects and that are not among the inputs. No NodeGroup can have this name.
const ANY_GROUP: &str = "(any)";
/// Only the cluster's API server can settle these.
const VERSION_FAULTS: [&str; 2] = ["VersionIncomplete", "VersionSkew"];

pub struct Inputs<'a> {
    groups: Vec<(&'a Origin, NodeGroup)>,
    fleets: Vec<(&'a Origin, FleetConfig)>,
    scripts: Vec<(&'a Origin, NodeGroupConfiguration)>,
    users: Vec<(&'a Origin, NodeUser)>,
    policies: Vec<(&'a Origin, NodePolicy)>,
    clouds: Clouds<'a>,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(objects: &[&'a Object], findings: &mut Findings) -> Self {
        Self {
            // Their faults are reported with their own checks.
            groups: typed(objects, &mut Findings::default()),
            fleets: typed(objects, findings),
            scripts: typed(objects, findings),
            users: typed(objects, findings),
            policies: typed(objects, findings),
            clouds: Clouds::new(objects, findings),
        }
    }

    pub fn manifests(&self) -> Vec<Manifest> {
        let clouds = [all(&self.clouds.providers), all(&self.clouds.classes)].concat();
        [all(&self.fleets), all(&self.scripts), all(&self.users), all(&self.policies), clouds, all(&self.groups)]
            .concat()
    }

    /// `None` if the group is not among the inputs.
    pub fn render(&self, group: &str, server: Option<Version>) -> Option<Result<Rendered, Vec<Fault>>> {
        let (_, found) = self.groups.iter().find(|(_, it)| it.name_any() == group)?;
        self.render_with(found.clone(), &self.scripts, server)
    }

    /// Without a `server`, the API server is taken to have the version that the manifests name.
    fn render_with(
        &self,
        group: NodeGroup,
        scripts: &[(&Origin, NodeGroupConfiguration)],
        server: Option<Version>,
    ) -> Option<Result<Rendered, Vec<Fault>>> {
        let of_fleet = self.fleets.iter().filter_map(|(_, fleet)| fleet.spec.kubernetes_version.as_ref());
        let mut named = group.spec.kubernetes_version.iter().chain(of_fleet);
        let named = named.find_map(|text| Version::parse(text).or_else(|| Version::parse(&format!("{text}.0"))));
        let server = server.or(named).unwrap_or(Version { minor: NEWEST_MINOR, patch: 0 });
        let name = group.name_any();
        let providers = all(&self.clouds.providers);
        let manifests =
            [all(&self.fleets), all(scripts), all(&self.users), all(&self.policies), providers, vec![group.into()]];
        drover_planner::render_offline(manifests.concat(), server).remove(&name)
    }

    pub(super) fn check(&self, findings: &mut Findings) {
        let mut faults = Vec::new();
        for (origin, script) in &self.scripts {
            faults.extend(drover_render::check_script(script).err().map(|reason| (*origin, reason)));
        }
        let given = self.groups.iter().map(|(origin, group)| (Some(*origin), group.clone(), &self.scripts[..]));
        let named: BTreeSet<_> = self.policies.iter().flat_map(|(_, policy)| &policy.spec.node_groups).collect();
        let absent = named.into_iter().filter(|name| match name.as_str() {
            "*" => self.groups.is_empty(),
            name => self.groups.iter().all(|(_, group)| group.name_any() != name),
        });
        // A script may rely on fields that a stand-in lacks.
        let stand_ins =
            absent.map(|name| (None, NodeGroup::new(&name.replace('*', ANY_GROUP), NodeGroupSpec::default()), &[][..]));
        for (origin, group, scripts) in given.chain(stand_ins) {
            for Fault { culprit, reason } in
                self.render_with(group, scripts, None).and_then(Result::err).unwrap_or_default()
            {
                let origin = match &culprit {
                    Culprit::Script(name) => origin_of(&self.scripts, name),
                    Culprit::Policy(name) => origin_of(&self.policies, name),
                    Culprit::Group if reason.code == "SettingInvalid" => self.fleets.first().map(|it| it.0),
                    Culprit::Group => origin.filter(|_| !VERSION_FAULTS.contains(&reason.code.as_str())),
                };
                faults.extend(origin.map(|origin| (origin, reason)));
            }
        }
        let mut told = BTreeSet::new();
        for (origin, reason) in
            faults.into_iter().filter(|(origin, it)| told.insert((origin.object.clone(), it.code.clone())))
        {
            // Manifests in a repository often hold a placeholder for a certificate, and the cluster may have the provider.
            let is_doubtful = ["SettingInvalid", PROVIDER_UNKNOWN].contains(&reason.code.as_str());
            let severity = if is_doubtful { Severity::Warning } else { Severity::Error };
            let own_name = origin.object.as_deref().unwrap_or_default();
            let text = reason.message.strip_prefix(own_name).and_then(|rest| rest.strip_prefix([',', ':']));
            let text = text.unwrap_or(&reason.message).trim_start();
            match line_of_template(text) {
                Some(line) => findings.add(severity, &origin.in_text("spec.content", line), text),
                None => findings.add(severity, origin, text),
            }
        }
        for (origin, policy) in &self.policies {
            for field in policy.spec.fields_without_effect() {
                findings.add(
                    Severity::Warning,
                    origin,
                    format_args!("{field}: the kubelet uses that of nodefs or imagefs"),
                );
            }
        }
        self.check_users(findings);
        self.clouds.check(&self.groups, findings);
    }

    fn check_users(&self, findings: &mut Findings) {
        let mut by_uid: BTreeMap<i64, Vec<&NodeUser>> = BTreeMap::new();
        for (origin, user) in &self.users {
            let (account, groups) = (drover_render::account(user), &user.spec.node_groups);
            let severity = if account.user.is_some() { Severity::Warning } else { Severity::Error };
            for refusal in &account.refusals {
                findings.add(severity, &of_refused_key(origin, user, refusal).unwrap_or((*origin).clone()), refusal);
            }
            if user.spec.is_sudoer && user.spec.password_hash.is_none() {
                findings.add(
                    Severity::Warning,
                    origin,
                    "spec.isSudoer: sudo asks for a password; set spec.passwordHash",
                );
            }
            let shares_hosts =
                |other: &&&NodeUser| other.spec.node_groups.iter().any(|it| it == "*" || selects(groups, it));
            let same = by_uid.entry(user.spec.uid).or_default();
            if let Some(other) = same.iter().find(shares_hosts) {
                let text =
                    format!("spec.uid: NodeUser {} has it too, on the same hosts; choose another", other.name_any());
                findings.add(Severity::Error, origin, text);
            }
            same.push(user);
        }
    }
}

/// The key that "key 2 is left out: …" means.
fn of_refused_key(origin: &Origin, user: &NodeUser, refusal: &str) -> Option<Origin> {
    let number: usize = refusal.strip_prefix("key ")?.split_once(' ')?.0.parse().ok()?;
    let in_list = format!("spec.sshPublicKeys[{}]", number.checked_sub(1)?);
    Some(origin.exactly(if user.spec.ssh_public_key.is_some() { "spec.sshPublicKey" } else { &in_list }))
}

/// The number in "line 3 of its content: …".
fn line_of_template(message: &str) -> Option<usize> {
    message.strip_prefix("line ")?.split_once(" of its content")?.0.parse().ok()
}

fn all<T: Clone + Into<Manifest>>(typed: &[(&Origin, T)]) -> Vec<Manifest> {
    typed.iter().map(|(_, object)| object.clone().into()).collect()
}

fn origin_of<'a, T: ResourceExt>(typed: &[(&'a Origin, T)], name: &str) -> Option<&'a Origin> {
    typed.iter().find(|(_, object)| object.name_any() == name).map(|(origin, _)| *origin)
}
