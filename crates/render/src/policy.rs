//! The NodePolicies of one group, made into one.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_api::adoption::TakeOver;
use drover_api::policy::{ContainerdPolicy, KubeletPolicy, NodePolicy, NodePolicySpec, SystemPolicy};
use drover_api::status::Reason;
use drover_api::units;
use serde_json::{Value, json};

use crate::{Conduct, Culprit, Fault, Invalid, selects};

const DEFAULT_SCRIPT_LIMIT: Duration = Duration::from_mins(10);
const DEFAULT_RERUN: Duration = Duration::from_hours(4);
const LONGEST_SCRIPT_LIMIT: Duration = Duration::from_hours(24);
/// Each rerun leaves an Operation, and costs each host three writes.
const SHORTEST_RERUN: Duration = Duration::from_secs(10);

/// By the path of each field that is set: its value, and the policy that set it. A list is one field.
type Fields<'a> = BTreeMap<Vec<String>, (Value, &'a str)>;

pub struct Policy<'a> {
    pub kubelet: KubeletPolicy,
    pub os: SystemPolicy,
    pub containerd: ContainerdPolicy,
    pub take_over: TakeOver,
    pub script_limit: Duration,
    pub rerun_every: Option<Duration>,
    pub conduct: Conduct,
    group: &'a str,
    fields: Fields<'a>,
}

impl<'a> Policy<'a> {
    pub fn of(group: &'a str, all: &[&'a NodePolicy]) -> Result<Self, Vec<Fault>> {
        let mut matching: Vec<_> = all.iter().copied().filter(|it| selects(&it.spec.node_groups, group)).collect();
        matching.sort_by_key(|policy| &policy.metadata.name);
        let (named, general): (Vec<_>, Vec<_>) =
            matching.into_iter().partition(|policy| policy.spec.node_groups.iter().any(|it| it == group));
        let mut fields = agree(group, &named, &Fields::new())?;
        fields.extend(agree(group, &general, &fields)?);

        let mut merged = json!({"nodeGroups": []});
        for (path, (value, _)) in &fields {
            *path.iter().fold(&mut merged, |parent, key| &mut parent[key]) = value.clone();
        }
        let spec: NodePolicySpec = serde_json::from_value(merged).expect("it is made of the fields of such specs");
        let conduct = Conduct::read(&spec);
        let scripts = spec.scripts.unwrap_or_default();
        let mut policy = Self {
            kubelet: spec.kubelet.unwrap_or_default(),
            os: spec.os.unwrap_or_default(),
            containerd: spec.containerd.unwrap_or_default(),
            take_over: spec.take_over.unwrap_or_default(),
            script_limit: DEFAULT_SCRIPT_LIMIT,
            rerun_every: Some(DEFAULT_RERUN),
            conduct: Conduct::default(),
            group,
            fields,
        };
        policy.conduct = conduct.map_err(|invalid| policy.blame(invalid, "rollout"))?;
        let refuse = |policy: &Self, text: &str| policy.blame(Invalid(format!("spec.scripts.{text}")), "scripts");
        if let Some(text) = scripts.timeout {
            let limit = units::duration(&text).filter(|it| it.as_secs() > 0 && *it <= LONGEST_SCRIPT_LIMIT);
            policy.script_limit = limit.ok_or_else(|| refuse(&policy, "timeout must be between 1s and 24h"))?;
        }
        if let Some(text) = scripts.rerun_every {
            let period = units::duration(&text).filter(|it| it.is_zero() || *it >= SHORTEST_RERUN);
            let period = period.ok_or_else(|| refuse(&policy, "rerunEvery must be at least 10s, or 0s for never"))?;
            policy.rerun_every = Some(period).filter(|period| !period.is_zero());
        }
        Ok(policy)
    }

    /// Those policies are at fault that set the field that the message names, or else anything in `section`.
    pub fn blame(&self, Invalid(problem): Invalid, section: &str) -> Vec<Fault> {
        let setters = |is_meant: &dyn Fn(&Vec<String>) -> bool| {
            let mut names: Vec<_> = self.fields.iter().filter(|(path, _)| is_meant(path)).map(|(_, it)| it.1).collect();
            names.sort_unstable();
            names.dedup();
            names
        };
        let mut names = setters(&|path| problem.contains(&path.join(".")));
        if names.is_empty() {
            names = setters(&|path| path[0] == section);
        }
        let fault = |culprit, object: String| Fault {
            culprit,
            reason: Reason::new(Invalid::CODE, format!("{object}: {problem}")),
        };
        if names.is_empty() {
            return vec![fault(Culprit::Group, format!("NodeGroup {}", self.group))];
        }
        names.into_iter().map(|name| fault(Culprit::Policy(name.into()), format!("NodePolicy {name}"))).collect()
    }
}

/// The fields of policies of one rank, but for those that a higher rank has `settled`.
fn agree<'a>(group: &str, policies: &[&'a NodePolicy], settled: &Fields<'a>) -> Result<Fields<'a>, Vec<Fault>> {
    let mut fields = Fields::new();
    for policy in policies {
        let name = policy.metadata.name.as_deref().unwrap_or_default();
        let mut own = Vec::new();
        leaves(Vec::new(), json!(policy.spec), &mut own);
        // These say what the policy is about, and are no settings.
        own.retain(|(path, _)| path[0] != "nodeGroups" && path[0] != "adopt");
        for (path, value) in own.into_iter().filter(|(path, _)| !settled.contains_key(path)) {
            let field = path.join(".");
            let (agreed, other) = fields.entry(path).or_insert((value.clone(), name));
            if *agreed != value {
                let message = format!(
                    "NodePolicy {other} and NodePolicy {name} differ on spec.{field} for NodeGroup {group}; \
                     remove it from one of them"
                );
                let reason = Reason::new("PolicyConflict", message);
                let fault = |name: &str| Fault { culprit: Culprit::Policy(name.into()), reason: reason.clone() };
                return Err(vec![fault(other), fault(name)]);
            }
        }
    }
    Ok(fields)
}

fn leaves(path: Vec<String>, value: Value, found: &mut Vec<(Vec<String>, Value)>) {
    match value {
        Value::Object(fields) => {
            fields.into_iter().for_each(|(key, inner)| leaves([&path[..], &[key]].concat(), inner, found));
        }
        leaf => found.push((path, leaf)),
    }
}
