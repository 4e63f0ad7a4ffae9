//! Rules 8 and 9: a host is trusted with itself only, no secret shows, and every wait has a reason.

use drover_lab::PASSWORD;

use super::{Case, Verdict, is_open};
use crate::soak::audit::{name, text};

/// Every ServiceAccount token starts with the first.
const SECRETS: [&str; 3] = ["eyJhbGciOi", PASSWORD, "PRIVATE KEY"];

pub fn hosts_and_secrets(case: &Case<'_>, verdict: &mut Verdict) {
    let is_clean = |content: &str| SECRETS.iter().all(|secret| !content.contains(secret));
    for write in case.requests.iter().filter(|request| request.is_by_drover() && request.is_write()) {
        verdict.require(is_clean(&write.sent.to_string()), || format!("{write} holds a secret"));
        let Some(node) = write.agent().filter(|_| write.has_succeeded()) else { continue };
        let is_own = match write.resource.as_str() {
            "hosts/status" => write.name == node,
            "secrets" => write.name == format!("logs-{node}"),
            "serviceaccounts/token" => write.name == format!("agent-{node}"),
            resource => resource == "certificatesigningrequests" && write.verb == "create",
        };
        verdict.require(is_own, || format!("{write} is not of its own object"));
    }
    for (owner, log) in &case.diary.ending.logs {
        verdict.require(is_clean(log), || format!("the log of {owner} holds a secret"));
    }
}

pub fn waits_have_reasons(case: &Case<'_>, verdict: &mut Verdict) {
    for (_, after) in case.history.changes("operations") {
        let (operation, status) = (&after.object, &after.object["status"]);
        if status.is_object() && is_open(operation) {
            let has_reason = ["code", "message"].iter().all(|part| !text(&status["reason"][part]).is_empty());
            verdict
                .require(has_reason, || format!("Operation {} is {} for no reason", name(operation), status["phase"]));
        }
    }
}
