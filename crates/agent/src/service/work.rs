//! What the agent should do next. Nothing here touches the host.

use drover_api::host::{HostSpec, RunKind};

use crate::apply::Mode;
use crate::ledger::Record;

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Run(Run),
    Clean { operation: String },
    Reboot { order: String },
    ConfirmReboot { order: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub mode: Mode,
    /// For the log.
    pub cause: &'static str,
    /// Unset, the bundle that the host has.
    pub revision: Option<String>,
    /// The ID of an order that gets one attempt and an answer.
    pub order: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Situation<'a> {
    pub is_cleaning: bool,
    pub answered: Option<&'a str>,
    pub boot_id: &'a str,
    pub has_checksum: bool,
    pub is_survey_due: bool,
}

/// In order of urgency. The caller takes the first that is not waiting to be retried.
pub fn wanted(spec: &HostSpec, record: &Record, situation: Situation<'_>) -> Vec<Work> {
    if let Some(command) = &spec.clean {
        return vec![Work::Clean { operation: command.operation.clone() }];
    }
    if situation.is_cleaning {
        return Vec::new();
    }
    let reboot =
        spec.run.as_ref().filter(|order| order.kind == RunKind::Reboot && situation.answered != Some(&order.id));
    if let Some(order) = reboot.filter(|order| order.boot_id.as_deref() == Some(situation.boot_id)) {
        return vec![Work::Reboot { order: order.id.clone() }];
    }
    let confirmation = reboot.map(|order| Work::ConfirmReboot { order: order.id.clone() });
    let run = |mode, cause, revision: Option<&String>, order: Option<&String>| {
        Work::Run(Run { mode, cause, revision: revision.cloned(), order: order.cloned() })
    };
    let is_whole = record.applied_revision.is_some() && record.partial_revision.is_none();
    if let Some((order, revision)) = spec.run.as_ref().zip(spec.revision.as_ref()) {
        let is_open = situation.answered != Some(&order.id);
        match order.kind {
            // An adopted node has pods, which a join may disturb at will.
            RunKind::Join if spec.identity.keeps_kubelet => {}
            RunKind::Join if !is_whole || record.applied_revision.as_ref() != Some(revision) => {
                return vec![run(Mode::Join, "Join", Some(revision), None)];
            }
            RunKind::Update if is_open => return vec![run(Mode::Update, "Update", Some(revision), Some(&order.id))],
            RunKind::Rerun if is_open => return vec![run(Mode::Repeat, "Rerun", None, Some(&order.id))],
            _ => {}
        }
    }
    // A revision that failed is halted, and neither a boot nor a deleted checksum is a slot.
    let may_repeat = is_whole || record.partial_revision == record.rebooted_for;
    let repeat = match record.applied_revision {
        Some(_) if may_repeat && record.boot_of_last_run.as_deref() != Some(situation.boot_id) => Some("Boot"),
        Some(_) if may_repeat && !situation.has_checksum => Some("ChecksumDeleted"),
        _ => None,
    };
    // A survey of half a revision would apply the rest of it, past the step that failed.
    let survey = (is_whole && situation.is_survey_due).then(|| run(Mode::Survey, "Drift", None, None));
    repeat.map(|cause| run(Mode::Repeat, cause, None, None)).into_iter().chain(confirmation).chain(survey).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const AT_REST: Situation<'_> = Situation {
        is_cleaning: false,
        answered: Some("done"),
        boot_id: "boot",
        has_checksum: true,
        is_survey_due: false,
    };

    fn causes(mut spec: Value, mut record: Value, situation: Situation<'_>) -> Vec<&'static str> {
        spec["group"] = "worker".into();
        let keeps_kubelet = spec["keepsKubelet"] == true;
        spec["identity"] = json!({"joinID": "j", "machineID": "m", "addresses": [], "keepsKubelet": keeps_kubelet});
        record["bootOfLastRun"] = "boot".into();
        let work = wanted(&serde_json::from_value(spec).unwrap(), &serde_json::from_value(record).unwrap(), situation);
        let cause = |work| match work {
            Work::Run(run) => run.cause,
            Work::Clean { .. } => "Clean",
            Work::Reboot { .. } => "Reboot",
            Work::ConfirmReboot { .. } => "Confirm",
        };
        work.into_iter().map(cause).collect()
    }

    fn ordering(kind: &str, id: &str) -> Value {
        json!({"revision": "b", "run": {"id": id, "kind": kind, "orderedAt": "2030-01-01T00:00:00Z"}})
    }

    fn on(applied: &str) -> Value {
        json!({"appliedRevision": applied})
    }

    #[test]
    fn a_join_goes_on_until_the_host_has_its_revision() {
        for record in [json!({}), on("a"), json!({"appliedRevision": "b", "partialRevision": "b"})] {
            assert_eq!(causes(ordering("Join", "done"), record, AT_REST), ["Join"]);
        }
        assert_eq!(causes(ordering("Join", "j"), on("b"), AT_REST), [""; 0]);
    }

    #[test]
    fn another_revision_needs_an_order_and_gets_one_attempt() {
        assert_eq!(causes(json!({"revision": "b"}), on("a"), AT_REST), [""; 0]);
        assert_eq!(causes(ordering("Update", "new"), on("a"), AT_REST), ["Update"]);
        assert_eq!(causes(ordering("Update", "done"), on("a"), AT_REST), [""; 0]);
        assert_eq!(causes(ordering("Rerun", "new"), on("b"), AT_REST), ["Rerun"]);
    }

    #[test]
    fn the_host_repeats_what_it_has_by_itself_but_no_revision_that_failed() {
        let restless = Situation { has_checksum: false, is_survey_due: true, ..AT_REST };
        assert_eq!(causes(json!({}), on("a"), restless), ["ChecksumDeleted", "Drift"]);
        let mut half = json!({"appliedRevision": "a", "partialRevision": "b"});
        let booted = Situation { boot_id: "next", is_survey_due: true, ..AT_REST };
        assert_eq!(causes(json!({}), on("a"), booted), ["Boot", "Drift"]);
        assert_eq!(causes(json!({}), half.clone(), booted), [""; 0]);
        half["rebootedFor"] = "b".into();
        assert_eq!(causes(json!({}), half, booted), ["Boot"]);
        assert_eq!(causes(json!({}), json!({}), restless), [""; 0]);
    }

    #[test]
    fn a_reboot_ends_the_boot_that_it_names_and_no_other() {
        let mut order = ordering("Reboot", "new");
        order["run"]["bootID"] = "boot".into();
        assert_eq!(causes(order.clone(), on("b"), AT_REST), ["Reboot"]);
        assert_eq!(causes(order, on("b"), Situation { boot_id: "next", ..AT_REST }), ["Boot", "Confirm"]);
    }

    #[test]
    fn an_adopted_node_is_never_joined_and_nothing_is_applied_during_a_cleanup() {
        let (mut kept, mut cleaning) = (ordering("Join", "j"), ordering("Join", "j"));
        assert_eq!(causes(cleaning.clone(), json!({}), Situation { is_cleaning: true, ..AT_REST }), [""; 0]);
        (kept["keepsKubelet"], cleaning["clean"]) = (true.into(), json!({"operation": "o"}));
        assert_eq!(causes(kept, json!({}), AT_REST), [""; 0]);
        assert_eq!(causes(cleaning, json!({}), AT_REST), ["Clean"]);
    }
}
