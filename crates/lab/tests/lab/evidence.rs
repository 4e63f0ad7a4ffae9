//! What drover tells people, what it must never tell them, and what it wrote.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_lab::{AuditedWrite, Controller, Lab, PASSWORD, PATIENCE, wait_until};
use serde_json::Value;

use crate::support::{text, wait_for_reason};

pub const INSTANCES_PATH: &str = "/apis/deckhouse.io/v1alpha2/staticinstances";
pub const AGENT_TOKEN_FILE: &str = "/var/lib/drover/token";
pub const KUBELET_CERTIFICATE_FILE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

/// Waits until a StaticInstance gives this cause, with `words` in its message, in both places where people look.
pub fn wait_for_cause(lab: &Lab, instance: &str, code: &str, words: &str) -> Result<()> {
    wait_for_reason(lab, &format!("staticinstance {instance}"), code)?;
    wait_until_told(lab, "StaticInstance", instance, code, words)
}

/// Waits until `drover status` and `kubectl describe` both show a cause for an object.
pub fn wait_until_told(lab: &Lab, kind: &str, name: &str, code: &str, words: &str) -> Result<()> {
    let (subject, mut shown) = (format!("{kind} {name}: "), String::new());
    let tells = |text: &str| text.contains(code) && text.contains(words);
    let waited = wait_until(&format!("{subject}{code} with {words:?}"), PATIENCE, || {
        shown = lab.drover(&["status"])?;
        if !shown.lines().any(|line| line.contains(&subject) && tells(line)) {
            return Ok(false);
        }
        // Without Events, which would also show causes that are over.
        shown = lab.kubectl().run(&["describe", "--show-events=false", kind, name])?;
        Ok(tells(&shown))
    });
    waited.with_context(|| format!("last shown:\n{shown}"))
}

/// The controller's writes, without the renewals of its Lease.
pub fn controller_writes(lab: &Lab) -> Result<Vec<AuditedWrite>> {
    let mut writes = lab.audited_writes()?;
    writes.retain(|write| write.user == Controller::USER && write.resource != "leases");
    Ok(writes)
}

/// How many tokens the controller has asked for on behalf of hosts.
pub fn tokens_made(lab: &Lab) -> Result<usize> {
    let is_token = |it: &&AuditedWrite| it.resource == "serviceaccounts/token" && it.namespace == "drover-hosts";
    Ok(controller_writes(lab)?.iter().filter(is_token).count())
}

/// Fails if a log, an Event or a status holds a token, the password, or a line of the lab's key or of `other_keys`.
pub fn check_nothing_leaked(lab: &Lab, other_keys: &[&str]) -> Result<()> {
    let (kubectl, lab_key) = (lab.kubectl(), lab.ssh_private_key()?);
    // Every ServiceAccount token starts with the first of these.
    let mut secrets = vec!["eyJhbGciOi".to_owned(), PASSWORD.into(), BASE64_STANDARD.encode(PASSWORD)];
    for key in other_keys.iter().chain([&lab_key.as_str()]) {
        secrets.extend(key.lines().filter(|line| line.len() > 30).map(String::from));
        secrets.push(BASE64_STANDARD.encode(key));
    }
    let status = |object: &Value| format!("{} {}\n", text(&object["metadata"]["name"]), object["status"]);
    let mut places = vec![
        ("the controller's log".to_owned(), lab.controller().log()),
        ("the Events".into(), kubectl.run(&["get", "events", "--all-namespaces", "--output=json"])?),
        ("a status".into(), kubectl.list("drover,sshcredentials,nodes")?.iter().map(status).collect()),
        ("drover status".into(), lab.drover(&["status", "--output=json"])?),
    ];
    for host in lab.hosts() {
        places.push((format!("the journal of {}", host.name()), host.run("journalctl --no-pager --all")?));
    }
    for (place, content) in places {
        ensure!(content.contains("host-"), "{place} names no host, so searching it proves nothing");
        let leak = content.lines().find(|line| secrets.iter().any(|secret| line.contains(secret)));
        ensure!(leak.is_none(), "{place} holds a secret: {leak:?}");
    }
    Ok(())
}
