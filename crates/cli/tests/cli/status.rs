use drover::status::Report;
use drover_api::static_instance::StaticInstance;
use jiff::Timestamp;
use serde_json::{Value, json};

const NOON: &str = "2026-01-01T12:00:00Z";

fn instance(name: &str, mut status: Value, cause: &Value) -> StaticInstance {
    let condition = |type_, status| json!({"type": type_, "status": status, "reason": cause["code"], "message": cause["message"], "lastTransitionTime": NOON});
    status["currentStatus"] = json!({"phase": "Pending", "lastUpdateTime": NOON});
    status["conditions"] = json!([condition("Ready", "False"), condition("Error", "False")]);
    let spec = json!({"address": "192.0.2.1", "credentialsRef": {"name": "login"}});
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec, "status": status})).unwrap()
}

#[test]
fn a_cause_is_told_once_in_full_and_a_spare_host_is_no_problem() {
    let cause = json!({"code": "SudoRefused", "message": "sudo wants a password; set sudoPassword"});
    let retry = json!({"failures": 2, "failure": cause, "at": "2026-01-01T12:05:30Z", "inputs": ""});
    let static_instances = vec![
        instance("bad", json!({"reason": cause, "retry": retry}), &cause),
        instance("spare", json!({}), &json!({"code": "Pending", "message": ""})),
    ];
    let mut report = Report { controller: Some("one".into()), static_instances, ..Report::default() };
    report.problems = report.stored_problems();
    let expected = "\
Controller: one

There is no NodeGroup.

STATIC INSTANCE   ADDRESS     PHASE     FOR   GROUP   NODE   REASON        NEXT TRY
bad               192.0.2.1   Pending   5m    -       -      SudoRefused   in 30s
spare             192.0.2.1   Pending   5m    -       -      -             -

Waiting or failing:
  StaticInstance bad: SudoRefused: sudo wants a password; set sudoPassword";
    assert_eq!(report.lines("2026-01-01T12:05:00Z".parse().unwrap()).join("\n"), expected);
}

#[test]
fn a_missing_controller_is_the_first_thing_said() {
    assert!(Report::default().lines(Timestamp::UNIX_EPOCH)[0].contains("no controller is running"));
}
