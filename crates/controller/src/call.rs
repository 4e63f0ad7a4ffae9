//! One request to the API server: its deadline, and what its failure means.

use std::error::Error;
use std::time::Duration;

use drover_api::status::Reason;
use drover_planner::Outcome;
use kube::core::Status;

pub(crate) const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than the ten seconds that an admission webhook gets by default, so that its failure is the one reported.
const CALL_DEADLINE: Duration = Duration::from_secs(15);

/// Why an attempt went no further.
#[derive(Debug, PartialEq)]
pub(crate) enum Halt {
    /// The cluster is not as the attempt assumed.
    Stale,
    Failed(Reason),
}

impl From<Halt> for Outcome {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Stale => Self::Stale,
            Halt::Failed(reason) => Self::Failed(reason),
        }
    }
}

/// Awaits `request`. `step` completes "cannot …".
pub(crate) async fn call<T>(step: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T, Halt> {
    match tokio::time::timeout(CALL_DEADLINE, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) if is_stale(&status) => Err(Halt::Stale),
        Ok(Err(error)) => Err(Halt::Failed(explain(step, &error))),
        Err(_) => Err(Halt::Failed(timed_out(step))),
    }
}

/// For a step that may find its work done: `None` if the object already exists, or is already gone.
pub(crate) fn unless_stale<T>(result: Result<T, Halt>) -> Result<Option<T>, Halt> {
    match result {
        Err(Halt::Stale) => Ok(None),
        other => other.map(Some),
    }
}

/// A 404 for an object is news about the cluster; one for its namespace or its whole kind is a broken installation.
pub(crate) fn is_stale(status: &Status) -> bool {
    let names_object =
        status.details.as_ref().is_some_and(|about| !about.name.is_empty() && about.kind != "namespaces");
    status.code == 409 || (status.code == 404 && names_object)
}

pub(crate) fn timed_out(step: &str) -> Reason {
    Reason::new("APIUnreachable", format!("cannot {step}: the API server did not answer in time; check its health"))
}

/// The cause and the cure, in words that stay the same from one try to the next.
pub(crate) fn explain(step: &str, error: &kube::Error) -> Reason {
    const INSTALL: &str = "run `drover install`";
    let (code, cause, cure) = match error {
        kube::Error::Api(status) => {
            let message = status.message.trim();
            let (code, cure) = match status.code {
                401 => ("APIUnauthorized", "renew the controller's credentials"),
                403 if message.contains("cannot ") || message.contains("RBAC") => ("APIForbidden", INSTALL),
                404 | 405 => ("NotInstalled", INSTALL),
                429 | 500.. => ("APIUnavailable", "check the API server's health"),
                _ => ("APIRefused", "check the cluster's admission rules, and that `drover install` is up to date"),
            };
            (code, message.to_owned(), cure)
        }
        // serde's words may quote a value, and the object may be a Secret.
        kube::Error::SerdeError(_) => ("APIUnreadable", "the answer cannot be decoded".into(), INSTALL),
        _ => ("APIUnreachable", root_cause(error), "check the API server and the network to it"),
    };
    Reason::new(code, format!("cannot {step}: {cause}; {cure}"))
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    async fn answer(status: Value) -> Halt {
        let error = kube::Error::Api(serde_json::from_value(status).unwrap());
        call::<()>("write", async { Err(error) }).await.unwrap_err()
    }

    #[tokio::test]
    async fn conflicts_and_missing_objects_are_stale() {
        assert_eq!(answer(json!({"code": 409, "reason": "Conflict"})).await, Halt::Stale);
        assert_eq!(answer(json!({"code": 409, "reason": "AlreadyExists"})).await, Halt::Stale);
        assert_eq!(answer(json!({"code": 404, "details": {"name": "a", "kind": "nodes"}})).await, Halt::Stale);
    }

    #[tokio::test]
    async fn a_missing_kind_namespace_or_permission_says_to_install() {
        for status in [
            json!({"code": 404, "message": "404 page not found"}),
            json!({"code": 404, "details": {"name": "drover-hosts", "kind": "namespaces"}}),
            json!({"code": 403, "message": "User \"a\" cannot create resource \"hosts\""}),
        ] {
            let halt = answer(status).await;
            assert!(matches!(&halt, Halt::Failed(why) if why.message.ends_with("run `drover install`")), "{halt:?}");
        }
    }

    #[tokio::test]
    async fn a_refusal_by_admission_is_not_blamed_on_permissions() {
        let halt = answer(json!({"code": 403, "message": "admission webhook denied the request"})).await;
        assert!(matches!(halt, Halt::Failed(why) if why.code == "APIRefused" && why.message.contains("webhook")));
    }
}
