//! What the agent keeps up beside its runs, and without any gate: access, the API servers, labels and its log.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use drover_api::bundle::grants_id;
use drover_api::host::{ApiServers, HostSpec, HostStatus, LocalLabels};
use tracing::info;

use super::{API_RETRY, Pacing};
use crate::backoff::Backoff;
use crate::client::Client;
use crate::state::{LOG_PATH, State};
use crate::system::files::{self, Stamp};
use crate::token::Token;
use crate::{balancer, labels, users};

const LOCAL_RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
/// Names among the API servers are looked up again, and a changed upstream file is put back.
const BALANCER_PERIOD: Duration = Duration::from_secs(30);

pub struct Duties {
    enforced: Option<String>,
    followed: Option<(Option<ApiServers>, Instant)>,
    labels: Option<LocalLabels>,
    user_errors: (Option<Stamp>, BTreeMap<String, String>),
    sent_log: Option<Stamp>,
    access: Pacing,
    balancer: Pacing,
    label_files: Pacing,
    log: Pacing,
}

impl Duties {
    pub fn new() -> Self {
        Self {
            enforced: None,
            followed: None,
            labels: None,
            user_errors: Default::default(),
            sent_log: None,
            access: Pacing::new(LOCAL_RETRY),
            balancer: Pacing::new(LOCAL_RETRY),
            label_files: Pacing::new(LOCAL_RETRY),
            log: Pacing::new(API_RETRY),
        }
    }

    pub fn revoke(&mut self, spec: &HostSpec) {
        if let Some(grants) = spec.grants.as_ref().filter(|grants| self.enforced != Some(grants_id(grants))) {
            let log = &mut |change: String| info!("{change}");
            self.enforced = self.access.attempt(|| users::enforce(grants, log)).map(|()| grants_id(grants));
        }
    }

    pub fn attend(&mut self, spec: &HostSpec, state: &State) {
        let is_current = |(servers, at): &(_, Instant)| {
            Option::as_ref(servers) == spec.api_servers.as_deref() && at.elapsed() < BALANCER_PERIOD
        };
        if !self.followed.as_ref().is_some_and(is_current) {
            let followed = self.balancer.attempt(|| balancer::follow(spec.api_servers.as_deref(), state));
            self.followed = followed.map(|()| (spec.api_servers.as_deref().cloned(), Instant::now()));
        }
        // Labels stay as they are while their files cannot be read.
        self.labels = self.label_files.attempt(|| labels::read(Path::new(labels::FOLDER))).or(self.labels.take());
    }

    pub fn describe(&mut self, status: HostStatus) -> HostStatus {
        let stamp = files::stamp(Path::new(users::RECORD_PATH));
        if stamp != self.user_errors.0 {
            self.user_errors = (stamp, users::errors());
        }
        let user_errors = self.user_errors.1.clone();
        HostStatus { grants_id: self.enforced.clone(), user_errors, local_labels: self.labels.clone(), ..status }
    }

    pub fn send_log(&mut self, client: &Client, state: &State, token: &Token) {
        let stamp = files::stamp(Path::new(LOG_PATH));
        let send = || {
            let log = files::read(Path::new(LOG_PATH))?.unwrap_or_default();
            client.store_log(&state.node_name, &token.credentials.account_uid, &log)
        };
        if stamp.is_some() && stamp != self.sent_log && self.log.attempt(send).is_some() {
            self.sent_log = stamp;
        }
    }
}
