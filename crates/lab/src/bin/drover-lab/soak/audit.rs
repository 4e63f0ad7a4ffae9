//! The API server's audit log: what goes into it, and reading it.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};
use drover_lab::Controller;
use jiff::Timestamp;
use serde_json::{Value, json};

const AGENTS: &str = "system:serviceaccount:drover-hosts:agent-";
const WRITES: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

/// No Secret or token has its body logged. Reads fill the gap that a killed API server leaves, when it has stored a write
/// and not yet logged it.
pub fn policy() -> Value {
    let of = |group: &str, resources: &[&str]| json!({"group": group, "resources": resources});
    let (nodes, gates) = (of("", &["nodes"]), of("drover.dev", &["gates"]));
    let listed = json!([nodes, gates, of("drover.dev", &["operations", "hosts"]), of("deckhouse.io", &["instances"])]);
    let written = [
        of("", &["nodes", "nodes/status", "pods", "pods/*"]),
        of("drover.dev", &["gates", "operations", "hosts", "*/status"]),
        of("deckhouse.io", &["instances", "*/status"]),
    ];
    let (controller, events) = ([Controller::USER], [of("", &["events"]), of("events.k8s.io", &["events"])]);
    json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitManagedFields": true,
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [
            {"level": "None", "resources": [of("coordination.k8s.io", &["leases"])]},
            {"level": "RequestResponse", "verbs": WRITES, "resources": written},
            {"level": "RequestResponse", "verbs": ["get"], "resources": [gates], "users": controller},
            {"level": "RequestResponse", "verbs": ["list"], "resources": listed, "users": controller},
            {"level": "RequestResponse", "verbs": ["list"], "resources": [nodes], "users": ["kubernetes-admin"]},
            {"level": "Request", "verbs": WRITES, "resources": events, "users": controller},
            {"level": "Metadata", "users": controller},
            {"level": "Metadata", "userGroups": ["system:serviceaccounts:drover-hosts"]},
        ],
    })
}

/// If it changed anything, it did so between `received` and `completed`.
pub struct Request {
    pub user: String,
    /// The ID of its token, which tells one controller process from another.
    pub credential: String,
    pub verb: String,
    /// The plural, with any subresource: `nodes/status`.
    pub resource: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
    pub received: Timestamp,
    pub completed: Timestamp,
    pub sent: Value,
    pub answer: Value,
}

/// From a byte on. A line that is being written, or that a kill cut short, is left out.
pub fn read(log: &Path, offset: u64) -> Result<Vec<Request>> {
    let mut file = File::open(log).with_context(|| format!("cannot read {}", log.display()))?;
    file.seek(SeekFrom::Start(offset))?;
    let mut requests = Vec::new();
    for line in BufReader::new(file).split(b'\n') {
        requests.extend(serde_json::from_slice(&line?).ok().and_then(Request::of));
    }
    Ok(requests)
}

impl Request {
    pub fn of(mut event: Value) -> Option<Self> {
        let (sent, answer) = (event.get_mut("requestObject").map(Value::take), event.get_mut("responseObject"));
        let (answer, object) = (answer.map(Value::take), &event["objectRef"]);
        let subresource = object["subresource"].as_str().map(|name| format!("/{name}")).unwrap_or_default();
        Some(Self {
            user: text(&event["user"]["username"]).into(),
            credential: text(&event["user"]["extra"]["authentication.kubernetes.io/credential-id"][0]).into(),
            verb: text(&event["verb"]).into(),
            resource: format!("{}{subresource}", text(&object["resource"])),
            name: text(&object["name"]).into(),
            uri: text(&event["requestURI"]).into(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            received: event["requestReceivedTimestamp"].as_str()?.parse().ok()?,
            completed: event["stageTimestamp"].as_str()?.parse().ok()?,
            sent: sent.unwrap_or_default(),
            answer: answer.unwrap_or_default(),
        })
    }

    pub fn is_write(&self) -> bool {
        WRITES.contains(&self.verb.as_str())
    }

    pub fn has_succeeded(&self) -> bool {
        (200..300).contains(&self.code) && !self.uri.contains("dryRun=")
    }

    pub fn is_by_controller(&self) -> bool {
        self.user == Controller::USER
    }

    /// The node whose agent sent it.
    pub fn agent(&self) -> Option<&str> {
        self.user.strip_prefix(AGENTS)
    }

    pub fn is_by_drover(&self) -> bool {
        self.is_by_controller() || self.agent().is_some()
    }

    /// Leases are not in the log.
    pub fn breaks_rest(&self) -> bool {
        self.is_by_drover() && self.is_write() && self.resource != "serviceaccounts/token"
    }
}

impl std::fmt::Display for Request {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let user = self.user.rsplit(':').next().unwrap_or_default();
        write!(formatter, "{user}'s {} of {} {} at {:.3}", self.verb, self.resource, self.name, self.received)
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn group(node: &Value) -> &str {
    text(&node["metadata"]["labels"]["node.deckhouse.io/group"])
}
