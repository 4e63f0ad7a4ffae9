//! The manual way in: asks for a name with the group's token, joins, and follows the agent until it is done.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crypto_box::SecretKey;
use crypto_box::aead::OsRng;
use drover_api::join_request::{Grant, JoinRequestSpec, JoinRequestStatus};
use drover_api::remote::{Enrolment, Facts};
use drover_api::secret::Secret;
use drover_api::status::Reason;
use tracing::info;

use crate::backoff::Backoff;
use crate::client::{ACCESS_DENIED, Client, NOT_FOUND};
use crate::failure::{Failure, Result};
use crate::service::LONGEST_RETRY;
use crate::state::{self, KEY_PATH, STATE_DIR, State};
use crate::system::files;
use crate::token::Token;

/// Long enough for a controller to be replaced and win the election.
const ANSWER_WAIT: Duration = Duration::from_secs(120);
const POLL: Backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(2));
/// The controller's default limit for a join.
const APPLY_WAIT: Duration = Duration::from_secs(20 * 60);
/// How late a deadline may be noticed.
const WATCH_DURATION: Duration = Duration::from_secs(10);

pub fn enrol(enrolment: Enrolment) -> Result<()> {
    let facts = crate::inspect::inspect_as(&enrolment.api, enrolment.instance.clone(), false)?;
    info!("asking to join NodeGroup {} as {}", enrolment.group, facts.node_name);
    enrol_with(enrolment, facts)
}

pub fn enrol_with(Enrolment { group, instance, api, token }: Enrolment, facts: Facts) -> Result<()> {
    let node_name = facts.node_name.clone();
    let (key, is_new) = load_or_create_key()?;

    let client = Client::with_token(&api, &token);
    let request = JoinRequestSpec { group, instance, public_key: hex::encode(key.public_key()), facts };
    let grant = match ask(&client, request)? {
        Ok(grant) => grant,
        Err(refusal) => {
            // An older key may hold a name from a run that was cut short, and only it can claim that name again.
            if is_new {
                files::remove(Path::new(KEY_PATH))?;
                files::remove_if_empty(Path::new(STATE_DIR))?;
            }
            return Err(refusal.into());
        }
    };
    crate::join::join(&api, &node_name, &grant.join_id, &unseal(&key, &grant)?)?;
    info!("the agent is installed");
    follow(&State::load_for(&grant.join_id)?.ok_or_else(crate::not_joined)?)
}

/// Also says whether the key is new.
fn load_or_create_key() -> Result<(SecretKey, bool)> {
    let _lock = state::lock()?;
    if let Some(bytes) = files::read(Path::new(KEY_PATH))? {
        let damaged =
            |_| Failure::new("StateUnreadable", format!("{KEY_PATH} is damaged; clean this host and join again"));
        return Ok((SecretKey::from_slice(&bytes).map_err(damaged)?, false));
    }
    let key = SecretKey::generate(&mut OsRng);
    state::create_state_dir()?;
    files::replace(Path::new(KEY_PATH), &key.to_bytes(), files::PRIVATE)?;
    Ok((key, true))
}

/// The inner error is a definite refusal. After the outer one, the request may yet be granted.
fn ask(client: &Client, request: JoinRequestSpec) -> Result<std::result::Result<Grant, Reason>> {
    let is_from_script = !request.group.is_empty();
    let name = match client.create_join_request(request) {
        Err(failure) if failure.reason.code == ACCESS_DENIED && is_from_script => {
            return Ok(Err(failure.during("get the script again, as its token lasts four hours").reason));
        }
        outcome => outcome?,
    };
    let deadline = Instant::now() + ANSWER_WAIT;
    let mut backoff = POLL;
    let mut problem =
        Failure::new("NoAnswer", format!("nothing answered JoinRequest {name}; check that the controller runs"));
    while Instant::now() < deadline {
        sleep(backoff.next_wait());
        match client.join_request(&name).map(|request| request.status.unwrap_or_default()) {
            Ok(JoinRequestStatus { grant: Some(grant), .. }) => return Ok(Ok(grant)),
            Ok(JoinRequestStatus { refusal: Some(refusal), .. }) => return Ok(Err(refusal)),
            Ok(_) => {}
            Err(failure) if [ACCESS_DENIED, NOT_FOUND].contains(&failure.reason.code.as_str()) => return Err(failure),
            Err(failure) => problem = failure,
        }
    }
    Err(problem)
}

fn unseal(key: &SecretKey, grant: &Grant) -> Result<Secret> {
    let opened = hex::decode(&grant.sealed_token).ok().and_then(|sealed| key.unseal(&sealed).ok());
    let token = opened.and_then(|bytes| String::from_utf8(bytes).ok()).map(Secret::new);
    token.ok_or_else(|| Failure::new("GrantUnreadable", "the token was not sealed for this host; run the script again"))
}

fn follow(state: &State) -> Result<()> {
    let client = Client::with_token(&state.api, &Token::load()?.secret);
    let started = Instant::now();
    let mut shown_step = None;
    // A failure from before this run counts only once the agent has had time to try again.
    let mut earlier_failure = None;
    while started.elapsed() < APPLY_WAIT {
        let mut seen = client.observe_host(&state.node_name).map_err(|it| it.during("the agent goes on by itself"))?;
        let Some(host) = seen.host.filter(|host| host.spec.identity.join_id == state.join_id) else {
            return Err(Failure::new(
                "JoinWithdrawn",
                format!("Host {} was removed; see kubectl get operations", state.node_name),
            ));
        };
        let status = host.status.unwrap_or_default();
        let is_applied = host.spec.revision.is_some() && status.applied_revision == host.spec.revision;
        if host.spec.identity.keeps_kubelet || (is_applied && status.failure.is_none()) {
            info!("this host is set up as node {}", state.node_name);
            return Ok(());
        }
        let is_earlier = *earlier_failure.get_or_insert_with(|| status.failure.clone()) == status.failure;
        if let Some(reason) = status.failure.filter(|_| !is_earlier || started.elapsed() > LONGEST_RETRY) {
            return Err(Failure::from(reason).during("the agent keeps trying, but so far"));
        }
        if let Some(step) = status.step.filter(|step| shown_step.as_ref() != Some(step)) {
            info!("step {step}");
            shown_step = Some(step);
        }
        if client.watch_host(&state.node_name, &mut seen.version, WATCH_DURATION).is_err() {
            sleep(Duration::from_secs(1));
        }
    }
    Err(Failure::new("JoinTimedOut", "the bundle is not applied yet; see drover status and journalctl -u drover-agent"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_own_key_opens_a_grant() {
        let key = SecretKey::from([1; 32]);
        let sealed_token = hex::encode(key.public_key().seal(&mut OsRng, b"token").unwrap());
        let grant = Grant { join_id: "j".into(), sealed_token, replaces: None };
        assert_eq!(unseal(&key, &grant), Ok(Secret::new("token")));
        assert!(unseal(&SecretKey::from([2; 32]), &grant).is_err());
    }
}
