//! Gathers the stored causes of waits and failures.

use std::collections::BTreeMap;

use drover_api::cloud::Instance;
use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::fleet::FleetConfig;
use drover_api::gate::Gate;
use drover_api::host::Host;
use drover_api::names::SINGLETON;
use drover_api::operation::{Operation, Phase};
use drover_api::static_instance::StaticInstance;
use drover_api::status::{Condition, Reason};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};
use serde::Serialize;

use super::{Report, restore, rollouts};

/// Conditions that are good when True. Every other one is news when it is True.
const GOOD_WHEN_TRUE: [&str; 3] = ["Ready", "UpToDate", "Effective"];
/// How long drift, or an Operation that ended badly, is shown. Its record stays longer.
const ENDED_SHOWN_FOR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Serialize)]
pub struct Problem {
    pub kind: String,
    pub name: String,
    #[serde(flatten)]
    pub reason: Reason,
}

impl Problem {
    pub fn new<K: Resource<DynamicType = ()>>(name: &str, reason: Reason) -> Self {
        Self { kind: K::kind(&()).into(), name: name.into(), reason }
    }

    pub fn of_conditions<K: Resource<DynamicType = ()>>(name: &str, conditions: &[Condition]) -> Vec<Self> {
        of::<K>(name, [], conditions)
    }
}

/// One object's reasons and failing conditions. A cause that is stored in several fields is told once.
pub fn of<'a, K: Resource<DynamicType = ()>>(
    name: &str,
    reasons: impl IntoIterator<Item = Option<&'a Reason>>,
    conditions: &[Condition],
) -> Vec<Problem> {
    let failing = conditions.iter().filter(|it| it.holds() != GOOD_WHEN_TRUE.contains(&it.type_.as_str()));
    // A condition without a message names no cause: a spare host is not Ready, and nothing is wrong with that.
    let failing = failing
        .filter(|it| !it.message.is_empty())
        .map(|it| Reason { code: it.reason.clone(), message: it.message.clone() });
    let mut problems: Vec<Problem> = Vec::new();
    for reason in reasons.into_iter().flatten().cloned().chain(failing) {
        if !problems.iter().any(|told| told.reason.message.contains(&reason.message)) {
            problems.push(Problem::new::<K>(name, reason));
        }
    }
    problems
}

impl Report {
    /// Adds the open Operations, the rollouts and the problems to a report that has its groups, hosts and machines.
    pub fn conclude(&mut self, operations: &[Operation], gates: &[Gate], now: Timestamp) {
        self.operations = operations.iter().filter(|operation| operation.phase().is_open()).cloned().collect();
        self.rollouts = self.node_groups.iter().filter_map(|it| rollouts::of(it, &self.hosts, operations)).collect();
        self.problems = self.stored_problems();
        self.problems.extend(gates.iter().flat_map(of_gate));
        self.problems.extend(gates.iter().flat_map(|gate| restore::differences(&gate.spec, &self.hosts)));
        self.problems.extend(of_ended_operations(operations, now));
        self.problems.extend(self.hosts.iter().filter_map(|host| recent_drift(host, now)));
        self.problems.extend(self.hosts.iter().filter_map(|host| recent_restart(host, now)));
    }

    /// The problems of the objects in the report.
    pub fn stored_problems(&self) -> Vec<Problem> {
        let mut problems = of::<FleetConfig>(SINGLETON, [], &self.fleet.conditions);
        for (group, status) in self.node_groups.iter().filter_map(|it| Some((it, it.status.as_ref()?))) {
            let mut found = of::<NodeGroup>(&group.name_any(), [], &status.conditions);
            if !status.error.is_empty() && !found.iter().any(|told| told.reason.message.contains(&status.error)) {
                found.push(Problem::new::<NodeGroup>(&group.name_any(), Reason::new("Error", &status.error)));
            }
            problems.extend(found);
        }
        for (instance, status) in self.static_instances.iter().filter_map(|it| Some((it, it.status.as_ref()?))) {
            let reasons = [
                status.reason.as_ref(),
                status.retry.as_ref().map(|retry| &retry.failure),
                status.leftover.as_ref().and_then(|leftover| leftover.set_aside.as_ref()),
                status.power_control.as_ref().and_then(|control| control.failure.as_ref()),
            ];
            problems.extend(of::<StaticInstance>(&instance.name_any(), reasons, &status.conditions));
        }
        for (instance, status) in self.instances.iter().filter_map(|it| Some((it, it.status.as_ref()?))) {
            let reasons = [instance.failure().map(|failure| &failure.reason), status.reason.as_ref()];
            problems.extend(of::<Instance>(&instance.name_any(), reasons, &[]));
        }
        for (host, status) in self.hosts.iter().filter_map(|it| Some((it, it.status.as_ref()?))) {
            let unconfirmed =
                "it has not confirmed the latest change to users, so revoked access may still work; check its agent";
            let unconfirmed = (!host.has_confirmed_grants() && !status.cleaned)
                .then(|| Reason::new("AccessUnconfirmed", unconfirmed));
            let users = status
                .user_errors
                .iter()
                .map(|(name, error)| Reason::new("AccountFailed", format!("user {name}: {error}")));
            let labels =
                status.local_labels.iter().flat_map(|it| &it.refused).map(|it| Reason::new("LabelRefused", it));
            let restarts = Some(status.pending_restarts.join(", ")).filter(|units| !units.is_empty());
            let restarts =
                restarts.map(|it| Reason::new("RestartPending", format!("a restart waits for the gate: {it}")));
            let others: Vec<_> = unconfirmed.into_iter().chain(restarts).chain(users).chain(labels).collect();
            let reasons = [status.failure.as_ref(), status.pending_disruption.as_ref()].into_iter();
            problems.extend(of::<Host>(&host.name_any(), reasons.chain(others.iter().map(Some)), &[]));
        }
        problems.extend(self.operations.iter().flat_map(of_operation));
        problems
    }
}

pub fn of_gate(gate: &Gate) -> Vec<Problem> {
    let paused = gate.spec.pause.iter().map(|mark| {
        Problem::new::<Gate>(SINGLETON, Reason::new("Paused", format!("drover was paused {mark}; run `drover resume`")))
    });
    let marks = [("Held", &gate.spec.holds), ("Excused", &gate.spec.excused)];
    let marks = marks.into_iter().flat_map(|(code, marks)| marks.iter().map(move |(node, mark)| (code, node, mark)));
    let of_nodes = marks.map(|(code, node, mark)| {
        Problem::new::<Node>(node, Reason::new(code, format!("{mark}; `drover release {node}` ends that")))
    });
    let frozen = gate.spec.freezes.iter().map(|freeze| Problem::new::<Gate>(SINGLETON, freeze.explained()));
    paused.chain(frozen).chain(of_nodes).collect()
}

pub fn recent_drift(host: &Host, now: Timestamp) -> Option<Problem> {
    let drift =
        host.status.as_ref()?.drift.as_ref().filter(|it| now.duration_since(it.found_at.0) < ENDED_SHOWN_FOR)?;
    let message = format!(
        "at {} the host was not as declared, so the agent had to: {}",
        drift.found_at.0,
        drift.changes.join("; ")
    );
    Some(Problem::new::<Host>(&host.name_any(), Reason::new("DriftUndone", message)))
}

pub fn recent_restart(host: &Host, now: Timestamp) -> Option<Problem> {
    let restart =
        host.status.as_ref()?.last_restart.as_ref().filter(|it| now.duration_since(it.at.0) < ENDED_SHOWN_FOR)?;
    let message = format!("at {}, {}", restart.at.0, restart.reason.message);
    Some(Problem::new::<Host>(&host.name_any(), Reason::new(&restart.reason.code, message)))
}

fn of_operation(operation: &Operation) -> Vec<Problem> {
    let Some(status) = &operation.status else { return Vec::new() };
    let reason = status.reason.as_ref().filter(|_| status.phase != Phase::Succeeded);
    let uncleaned = status.uncleaned.as_ref().filter(|_| !operation.spec.skip_cleanup);
    of::<Operation>(&operation.name_any(), [reason, uncleaned], &[])
}

/// The problems of each node's latest Operation, if that ended a short while ago.
pub fn of_ended_operations(operations: &[Operation], now: Timestamp) -> Vec<Problem> {
    let mut by_age: Vec<_> = operations.iter().collect();
    by_age.sort_by_key(|operation| operation.creation_timestamp());
    let latest: BTreeMap<_, _> = by_age.into_iter().map(|operation| (&operation.spec.node, operation)).collect();
    let has_just_ended = |operation: &&Operation| {
        let last_step = operation.status.as_ref().and_then(|status| status.steps.last());
        let is_recent = last_step.is_some_and(|step| now.duration_since(step.started_at.0) < ENDED_SHOWN_FOR);
        is_recent && matches!(operation.phase(), Phase::Succeeded | Phase::Refused)
    };
    latest.into_values().filter(has_just_ended).flat_map(of_operation).collect()
}
