//! The API server's audit log.

use crate::Lab;
use anyhow::Result;
use serde_json::Value;
use std::fs;

/// One write request that the API server answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditedWrite {
    pub user: String,
    pub verb: String,
    /// The plural, with any subresource: `nodes/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub status_code: u64,
}

impl Lab {
    /// Restarts the API server, with another audit policy and an empty `audit.log`.
    pub fn audit_with(&self, policy: &Value) -> Result<()> {
        self.api_server(1).stop()?;
        fs::write(self.path("audit-policy.yaml"), policy.to_string())?;
        fs::remove_file(self.path("audit.log"))?;
        self.api_server(1).start()
    }

    /// Every write since the lab started, oldest first, refused ones included.
    pub fn audited_writes(&self) -> Result<Vec<AuditedWrite>> {
        let log = self.read("audit.log")?;
        // The API server may be in the middle of the last line.
        let complete = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        complete.map(|line| Ok(audited_write(&serde_json::from_str(line)?))).collect()
    }
}

fn audited_write(event: &Value) -> AuditedWrite {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &event["objectRef"];
    let subresource = object["subresource"].as_str().map(|name| format!("/{name}")).unwrap_or_default();
    AuditedWrite {
        user: text(&event["user"]["username"]),
        verb: text(&event["verb"]),
        resource: text(&object["resource"]) + &subresource,
        namespace: text(&object["namespace"]),
        name: text(&object["name"]),
        status_code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
    }
}
