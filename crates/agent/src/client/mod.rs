//! The few requests that the agent makes of the API server.
//!
//! They are blocking and share the downloader's HTTP library: with one object to watch, an async client would add
//! only size, which every host pays in memory and every SSH request in upload time.

mod transport;

use std::io::{BufRead, BufReader, Read};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_api::host::{Host, HostStatus};
use drover_api::join_request::{JoinRequest, JoinRequestSpec};
use drover_api::names::{BUNDLE_KEY, HOSTS_NAMESPACE, LOG_KEY, agent_account, log_secret};
use drover_api::secret::Secret;
use drover_api::settings::ApiAccess;
use http::Method;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use self::transport::{ANSWER_LIMIT_BYTES, REQUEST_TIMEOUT, accept};
pub use self::transport::{Client, certificates, tls};
use crate::failure::{Failure, Result};

const HOSTS: &str = "/apis/drover.dev/v1alpha1/hosts";
const JOIN_REQUESTS: &str = "/apis/drover.dev/v1alpha1/joinrequests";
const SIGNING_REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

/// The code for a token that the API server does not accept, or that may not do what was asked.
pub const ACCESS_DENIED: &str = "AccessDenied";
pub const NOT_FOUND: &str = "NotFound";

/// A Host, if there is one, and the point from which to watch for changes to it.
pub struct Observation {
    pub host: Option<Host>,
    pub version: String,
}

impl Client {
    /// The API server's clock. Even a refusal carries it, so this needs no token.
    pub fn server_time(&self) -> Result<Option<Timestamp>> {
        let response = self.send(Method::GET, "/version", None, REQUEST_TIMEOUT)?;
        let date = response.headers().get(http::header::DATE);
        Ok(date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date.as_bytes()).ok()))
    }

    pub fn observe_host(&self, name: &str) -> Result<Observation> {
        #[derive(Deserialize)]
        struct List {
            metadata: Version,
            items: Vec<Host>,
        }
        let mut list: List = self.call(Method::GET, &format!("{HOSTS}?fieldSelector=metadata.name%3D{name}"), None)?;
        Ok(Observation { host: list.items.pop(), version: list.metadata.resource_version })
    }

    /// Watches for about `duration`. True if the Host may have changed; else `version` is where to resume.
    pub fn watch_host(&self, name: &str, version: &mut String, duration: Duration) -> Result<bool> {
        let seconds = duration.as_secs() + 1;
        let path = format!(
            "{HOSTS}?fieldSelector=metadata.name%3D{name}&watch=true&allowWatchBookmarks=true\
             &resourceVersion={version}&timeoutSeconds={seconds}"
        );
        let started = Instant::now();
        let body = accept(self.send(Method::GET, &path, None, duration + REQUEST_TIMEOUT)?)?;
        let changed = read_events(BufReader::new(body.into_reader()), version)?;
        // Without this, a balancer that closes every stream at once would be asked again without a pause.
        if !changed && started.elapsed() < duration / 2 {
            return Err(watch_ended("it was closed early"));
        }
        // A server that shut down may come back with a restored etcd, and a watch from its future shows nothing.
        Ok(changed || started.elapsed() < duration)
    }

    /// Sends only what differs from the status that `host` has, and nothing if that is nothing.
    pub fn report(&self, host: &mut Host, status: HostStatus) -> Result<()> {
        let changes = difference(&json!(host.status.clone().unwrap_or_default()), &json!(status));
        if !changes.is_empty() {
            // The UID keeps a late report off another Host of the same name.
            let patch = json!({"metadata": {"uid": host.metadata.uid}, "status": changes});
            let path = format!("{HOSTS}/{}/status", host.metadata.name.as_deref().unwrap_or_default());
            self.call::<Value>(Method::PATCH, &path, Some(patch))?;
            host.status = Some(status);
        }
        Ok(())
    }

    /// Whole, so that no reader sees half of one status and half of another. Sends nothing if `host` has it.
    pub fn replace_status(&self, host: &mut Host, status: HostStatus) -> Result<()> {
        if host.status.as_ref() != Some(&status) {
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": host.metadata.uid},
                {"op": "add", "path": "/status", "value": status},
            ]);
            let path = format!("{HOSTS}/{}/status", host.metadata.name.as_deref().unwrap_or_default());
            self.call::<IgnoredAny>(Method::PATCH, &path, Some(patch))?;
            host.status = Some(status);
        }
        Ok(())
    }

    /// The Secret goes when the host's account does.
    pub fn store_log(&self, node_name: &str, account_uid: &str, log: &[u8]) -> Result<()> {
        let (name, secrets) = (log_secret(node_name), format!("/api/v1/namespaces/{HOSTS_NAMESPACE}/secrets"));
        let owner =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "name": agent_account(node_name), "uid": account_uid});
        let secret =
            || json!({"metadata": {"name": name, "ownerReferences": [owner]}, "data": {LOG_KEY: STANDARD.encode(log)}});
        match self.call::<IgnoredAny>(Method::PUT, &format!("{secrets}/{name}"), Some(secret())) {
            Err(failure) if failure.reason.code == NOT_FOUND => self.call(Method::POST, &secrets, Some(secret())),
            outcome => outcome,
        }
        .map(drop)
    }

    /// The bundle in a Secret, in base64.
    pub fn encoded_bundle(&self, secret: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{HOSTS_NAMESPACE}/secrets/{secret}");
        let secret: Value = self.call(Method::GET, &path, None)?;
        Ok(secret["data"][BUNDLE_KEY].as_str().unwrap_or_default().into())
    }

    /// One of those that hold the agent's program.
    pub fn config_map(&self, name: &str) -> Result<Value> {
        self.call(Method::GET, &format!("/api/v1/namespaces/{HOSTS_NAMESPACE}/configmaps/{name}"), None)
    }

    pub fn request_token(&self, node_name: &str, life_seconds: i64) -> Result<Secret> {
        let path = format!("/api/v1/namespaces/{HOSTS_NAMESPACE}/serviceaccounts/{}/token", agent_account(node_name));
        let spec = json!({"expirationSeconds": life_seconds});
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
        let answer: Value = self.call(Method::POST, &path, Some(request))?;
        Ok(Secret::new(answer["status"]["token"].as_str().unwrap_or_default()))
    }

    /// Returns the request's name.
    pub fn request_kubelet_certificate(&self, node_name: &str, request_pem: &str) -> Result<String> {
        let request = json!({
            "apiVersion": "certificates.k8s.io/v1",
            "kind": "CertificateSigningRequest",
            "metadata": {"generateName": format!("{node_name}-")},
            "spec": {
                "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
                "usages": ["digital signature", "client auth"],
                "request": STANDARD.encode(request_pem),
            },
        });
        let created: Value = self.call(Method::POST, SIGNING_REQUESTS, Some(request))?;
        Ok(created["metadata"]["name"].as_str().unwrap_or_default().into())
    }

    /// In PEM, once the request has been approved and signed.
    pub fn issued_certificate(&self, request: &str) -> Result<Option<Vec<u8>>> {
        let request: Value = self.call(Method::GET, &format!("{SIGNING_REQUESTS}/{request}"), None)?;
        Ok(request["status"]["certificate"].as_str().and_then(|encoded| STANDARD.decode(encoded).ok()))
    }

    /// Returns the request's name.
    pub fn create_join_request(&self, spec: JoinRequestSpec) -> Result<String> {
        let mut request = JoinRequest::new("", spec);
        request.metadata.name = None;
        let stem = if request.spec.group.is_empty() { &request.spec.facts.node_name } else { &request.spec.group };
        request.metadata.generate_name = Some(format!("{stem}-"));
        let created: JoinRequest = self.call(Method::POST, JOIN_REQUESTS, Some(json!(request)))?;
        Ok(created.metadata.name.unwrap_or_default())
    }

    pub fn join_request(&self, name: &str) -> Result<JoinRequest> {
        self.call(Method::GET, &format!("{JOIN_REQUESTS}/{name}"), None)
    }
}

/// Whether an API server of this cluster answers at `url`.
pub fn try_endpoint(api: &ApiAccess, url: &str) -> Result<()> {
    Client::new(&ApiAccess { endpoints: vec![url.trim_end_matches('/').into()], ..api.clone() }).server_time().map(drop)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

fn read_events(mut stream: impl BufRead, version: &mut String) -> Result<bool> {
    loop {
        let mut line = Vec::new();
        match (&mut stream).take(ANSWER_LIMIT_BYTES).read_until(b'\n', &mut line).map_err(watch_ended)? as u64 {
            0 => return Ok(false),
            ANSWER_LIMIT_BYTES => return Err(watch_ended(format!("an event has {ANSWER_LIMIT_BYTES} bytes or more"))),
            _ => {}
        }
        let event: Value = serde_json::from_slice(&line).map_err(watch_ended)?;
        match (event["type"].as_str(), Version::deserialize(&event["object"]["metadata"])) {
            (Some("BOOKMARK"), Ok(bookmark)) => *version = bookmark.resource_version,
            (Some("ADDED" | "MODIFIED" | "DELETED"), _) => return Ok(true),
            _ => return Err(watch_ended(&event["object"]["message"])),
        }
    }
}

fn watch_ended(cause: impl std::fmt::Display) -> Failure {
    Failure::new("WatchEnded", format!("the watch of this Host ended: {cause}"))
}

/// The merge patch that turns one status into another. It is for fields whose nested values have no optional parts.
fn difference(old: &Value, new: &Value) -> serde_json::Map<String, Value> {
    let fields = [old, new].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys());
    fields.filter(|field| old[field] != new[field]).map(|field| (field.clone(), new[field].clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_changes_and_clears_what_is_gone() {
        let old = json!({"step": "a", "bootID": "b", "exitCode": 1});
        let new = json!({"step": "c", "bootID": "b", "cleaned": true});
        assert_eq!(json!(difference(&old, &new)), json!({"step": "c", "exitCode": null, "cleaned": true}));
        assert!(difference(&old, &old).is_empty());
    }

    #[test]
    fn an_event_without_end_ends_the_watch() {
        let failure = read_events(BufReader::new(std::io::repeat(b' ')), &mut String::new()).unwrap_err();
        assert!(failure.reason.message.contains("10485760 bytes or more"), "{}", failure.reason);
    }

    #[test]
    fn bookmarks_move_the_version_and_are_no_change() {
        let mut version = "1".to_owned();
        let bookmark = r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}"#;
        assert_eq!(read_events(bookmark.as_bytes(), &mut version), Ok(false));
        assert_eq!(version, "7");
        assert_eq!(read_events(&br#"{"type":"DELETED","object":{}}"#[..], &mut version), Ok(true));
        for broken in [r#"{"type":"ERROR","object":{"code":410}}"#, r#"{"type":"MODI"#, "[]"] {
            assert!(read_events(broken.as_bytes(), &mut version).is_err(), "{broken}");
        }
    }
}
