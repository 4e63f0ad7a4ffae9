//! The agent's side of an Update, a Rerun or a Reboot. A run takes a few seconds, so that faults can fall into it.

use std::collections::BTreeMap;

use drover_api::bundle::{Action, Bundle};
use drover_api::host::{DISRUPTION_REQUIRED, LocalLabels, RunAnswer, RunKind};
use drover_api::names;
use drover_api::status::Reason;
use jiff::{SignedDuration, Timestamp};

use super::{Cluster, Server, Store};

/// Scripts that the model knows.
pub const FAILS: &str = "exit 1";
pub const ASKS_APPROVAL: &str = "bb-deckhouse-get-disruptive-update-approval";
const RUN_TIME: SignedDuration = SignedDuration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Behaviour {
    Works,
    Fails,
    /// Without approval it is refused before anything is changed. With it, the host reboots.
    Disrupts,
}

impl Behaviour {
    pub fn of(bundle: &Bundle) -> Self {
        let has =
            |text| bundle.actions().any(|it| matches!(it, Action::Script { content, .. } if content.expose() == text));
        [(FAILS, Self::Fails), (ASKS_APPROVAL, Self::Disrupts)]
            .into_iter()
            .find(|it| has(it.0))
            .map_or(Self::Works, |it| it.1)
    }
}

pub(super) struct Run {
    id: String,
    kind: RunKind,
    may_disrupt: bool,
    patch_round: Option<String>,
    revision: String,
    ends_at: Timestamp,
}

impl Cluster {
    /// As when a site that the scripts download from goes away, or comes back.
    pub fn spoil_revisions(&mut self, is_spoilt: bool) {
        self.behaviours.values_mut().for_each(|it| *it = if is_spoilt { Behaviour::Fails } else { Behaviour::Works });
    }
}

impl Server {
    pub fn drift(&mut self) {
        let configured = self
            .agent
            .as_mut()
            .filter(|it| it.status.applied_revision.is_some() && it.status.partial_revision.is_none());
        configured.into_iter().for_each(|agent| agent.status.pending_restarts = vec!["kubelet.service".into()]);
    }

    /// As after a new kernel was installed.
    pub fn ask_for_reboot(&mut self) {
        let configured = self.agent.iter_mut().filter(|it| it.status.applied_revision.is_some());
        configured.for_each(|it| it.status.pending_disruption = Some(Reason::new(DISRUPTION_REQUIRED, "a new kernel")));
    }

    pub fn report_labels(&mut self, labels: LocalLabels) {
        self.agent.iter_mut().for_each(|agent| agent.status.local_labels = Some(labels.clone()));
    }

    pub(super) fn is_running_steps(&self) -> bool {
        self.responds() && !self.is_stuck && self.agent.as_ref().is_some_and(|agent| agent.run.is_some())
    }

    pub(super) fn follow_order(&mut self, store: &Store, behaviours: &BTreeMap<String, Behaviour>) {
        let (host, name, is_running) = (self.read_host(store), self.name().to_owned(), self.is_running_steps());
        let Some(agent) = &mut self.agent else { return };
        let status = &mut agent.status;
        if let Some(run) = agent.run.take_if(|run| is_running && run.ends_at <= store.now) {
            if run.kind == RunKind::Reboot || run.may_disrupt {
                (self.boots, self.boot_id) = (self.boots + 1, self.boot_id + 1);
                status.pending_disruption = None;
            }
            if run.kind == RunKind::Reboot {
                status.run = Some(RunAnswer { id: run.id, failure: None });
                return;
            }
            self.runs += 1;
            status.patch_round = run.patch_round.or(status.patch_round.take());
            let behaviour = if self.has_full_disk { Behaviour::Fails } else { behaviours[&run.revision] };
            let is_new = status.applied_revision.as_ref() != Some(&run.revision) || status.partial_revision.is_some();
            let failure = match behaviour {
                Behaviour::Disrupts if !run.may_disrupt => Some(Reason::new(DISRUPTION_REQUIRED, "a script asks")),
                Behaviour::Works | Behaviour::Disrupts => {
                    status.pending_restarts.retain(|_| run.kind == RunKind::Rerun);
                    (status.applied_revision, status.partial_revision) = (Some(run.revision), None);
                    None
                }
                Behaviour::Fails => {
                    status.partial_revision = is_new.then_some(run.revision);
                    Some(Reason::new("ScriptFailed", "exit code 1"))
                }
            };
            status.run = Some(RunAnswer { id: run.id, failure });
        }
        let Some((host, order)) = host.as_ref().and_then(|host| Some((host, host.spec.run.as_ref()?))) else { return };
        let is_open = order.kind != RunKind::Join && status.run.as_ref().is_none_or(|answer| answer.id != order.id);
        let revision = host.spec.revision.clone().or((order.kind == RunKind::Reboot).then(String::new));
        let Some(revision) = revision.filter(|_| is_open && agent.run.is_none()) else { return };
        let secret = names::bundle_secret(&host.spec.group, &revision);
        if order.kind != RunKind::Update
            || store.account(&name, &agent.join_id).is_some_and(|it| store.lets_read(it, &secret))
        {
            agent.run = Some(Run {
                id: order.id.clone(),
                kind: order.kind,
                may_disrupt: order.may_disrupt,
                patch_round: order.patch.as_ref().map(|patch| patch.round.clone()),
                revision,
                ends_at: store.now + RUN_TIME,
            });
        } else if order.ordered_at.0 + SignedDuration::from_mins(1) < store.now {
            status.run =
                Some(RunAnswer { id: order.id.clone(), failure: Some(Reason::new("BundleUnavailable", secret)) });
        }
    }
}
