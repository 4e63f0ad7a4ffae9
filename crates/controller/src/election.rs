//! Who leads. The Lease only keeps controllers out of each other's way; the Gate is what stops a deposed one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::anyhow;
use drover_api::names;
use drover_api::status::Reason;
use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use ring::rand::{SystemRandom, generate};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::backoff::{Backoff, FailureLog};
use crate::call::{Halt, call, timed_out};
use crate::doubt::Doubt;
use crate::lease_history::History;
use crate::resource::owned;

/// Shutdown must not hang on an API server that is away; the Lease then simply runs out.
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);
/// With a long Lease, one failed try would otherwise leave the cluster unattended for minutes.
const LONGEST_CAMPAIGN_PERIOD: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Election {
    leases: Api<Lease>,
    identity: String,
    timing: Timing,
    history: Arc<Mutex<History>>,
}

/// In the proportions of Kubernetes' own controllers: 15, 10 and 2 seconds.
#[derive(Clone, Copy)]
struct Timing {
    lease: Duration,
}

impl Timing {
    /// The leader stops this long after its last renewal, well before a standby may start.
    fn renew_deadline(self) -> Duration {
        self.lease * 2 / 3
    }

    fn retry_period(self) -> Duration {
        self.lease * 2 / 15
    }

    /// A request on a dead connection must leave time for another.
    fn try_deadline(self) -> Duration {
        self.lease / 3
    }

    fn advertised_seconds(self) -> i32 {
        i32::try_from(self.lease.as_millis().div_ceil(1000)).unwrap_or(i32::MAX)
    }
}

/// When the Lease was last seen to change. Its own timestamps come from another machine's clock, and are ignored.
#[derive(Default)]
struct Sighting(Option<(LeaseSpec, Instant)>);

impl Sighting {
    fn has_expired(&mut self, spec: &LeaseSpec, now: Instant) -> bool {
        self.0.take_if(|(seen, _)| seen != spec);
        self.0.get_or_insert_with(|| (spec.clone(), now));
        self.time_left(now).is_none()
    }

    fn time_left(&self, now: Instant) -> Option<Duration> {
        let (spec, since) = self.0.as_ref()?;
        let term = Duration::from_secs(u64::try_from(spec.lease_duration_seconds?).ok()?);
        term.checked_sub(now - *since).filter(|left| !left.is_zero())
    }
}

enum Standing {
    Holding,
    HeldBy(String),
}

impl Election {
    pub(crate) fn new(client: Client, lease: Duration) -> anyhow::Result<Self> {
        // Two processes on one machine, or one restarted, must not pass for each other.
        let suffix: [u8; 4] = generate(&SystemRandom::new()).map_err(|_| anyhow!("no random numbers"))?.expose();
        let identity = format!("{}_{}", rustix::system::uname().nodename().to_string_lossy(), hex::encode(suffix));
        let leases = Api::namespaced(client, names::SYSTEM_NAMESPACE);
        Ok(Self { leases, identity, timing: Timing { lease }, history: Arc::default() })
    }

    pub(crate) fn identity(&self) -> &str {
        &self.identity
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn has_seen_restore(&self) -> bool {
        self.history().has_gone_back
    }

    pub(crate) fn forget_restore(&self) {
        self.history().has_gone_back = false;
    }

    /// Waits until the Lease is ours, and returns a moment before the write that made it so, and whether it had long
    /// been unattended.
    pub(crate) async fn win(self) -> (Instant, bool) {
        let (mut sighting, mut log, mut last_holder) = (Sighting::default(), FailureLog::default(), String::new());
        loop {
            let started = Instant::now();
            match self.try_to_hold(&mut sighting).await {
                Ok(Standing::Holding) => return (started, self.history().was_just_neglected(Instant::now())),
                Ok(Standing::HeldBy(holder)) if holder != last_holder => {
                    info!("standing by: {holder} holds the Lease");
                    last_holder = holder;
                }
                Ok(Standing::HeldBy(_)) | Err(Halt::Stale) => {}
                Err(Halt::Failed(failure)) => log.note(&failure),
            }
            // A dead leader is replaced when its Lease runs out, and not a period later.
            let period = self.timing.retry_period().min(LONGEST_CAMPAIGN_PERIOD);
            sleep(sighting.time_left(Instant::now()).map_or(period, |left| left.min(period))).await;
        }
    }

    /// Renews the Lease for as long as it can, and then says why it could not. In doubt, it renews ahead of time.
    pub(crate) async fn keep(self, mut renewed_at: Instant, doubt: Doubt) -> String {
        let (mut log, restores) = (FailureLog::default(), self.history().restores);
        // An API server that breaks watches may be overloaded.
        let mut haste = Backoff::default();
        loop {
            let renewal = async {
                let _ = timeout(self.timing.retry_period(), doubt.until_raised().then(|()| haste.wait())).await;
                (Instant::now(), doubt.begin_check(), self.try_to_hold(&mut Sighting::default()).await)
            };
            let outcome = timeout_at(renewed_at + self.timing.renew_deadline(), renewal).await;
            // The term's watches would go on from versions that the restored etcd has not reached, and show nothing.
            if self.history().restores != restores {
                return "the Lease has gone back, as after a restore of etcd".into();
            }
            match outcome {
                Ok((started, settle, Ok(Standing::Holding))) => {
                    renewed_at = started;
                    settle();
                }
                Ok((.., Ok(Standing::HeldBy(holder)))) => return format!("{holder} took the Lease"),
                Ok((.., Err(Halt::Stale))) => {}
                Ok((.., Err(Halt::Failed(failure)))) => log.note(&failure),
                Err(_) => return "the Lease could not be renewed in time".into(),
            }
        }
    }

    /// Lets a standby take over at once, if the Lease is ours.
    pub(crate) async fn release(self) {
        let release = async {
            loop {
                let Some(mut lease) = self.read().await? else { return Ok(()) };
                let holder = &mut lease.spec.get_or_insert_default().holder_identity;
                if holder.take_if(|holder| *holder == self.identity).is_none() {
                    return Ok(());
                }
                match self.replace(&lease).await {
                    // A renewal was still on its way.
                    Err(Halt::Stale) => {}
                    result => return result.inspect(|()| info!("released the Lease")),
                }
            }
        };
        let result = timeout(RELEASE_DEADLINE, release).await;
        if let Err(Halt::Failed(Reason { message, .. })) = result.unwrap_or_else(|_| Err(late("release the Lease"))) {
            warn!("{message}");
        }
    }

    async fn try_to_hold(&self, sighting: &mut Sighting) -> Result<Standing, Halt> {
        let attempt = async {
            let Some(mut lease) = self.read().await? else {
                let lease =
                    Lease { metadata: owned(names::CONTROLLER, []), spec: Some(self.claim(LeaseSpec::default())) };
                self.note(&call("create the Lease", self.leases.create(&PostParams::default(), &lease)).await?);
                return Ok(Standing::Holding);
            };
            let spec = lease.spec.take().unwrap_or_default();
            let rival = spec.holder_identity.as_ref().filter(|holder| !holder.is_empty() && **holder != self.identity);
            if let Some(rival) = rival
                && !sighting.has_expired(&spec, Instant::now())
            {
                return Ok(Standing::HeldBy(rival.clone()));
            }
            lease.spec = Some(self.claim(spec));
            self.replace(&lease).await.map(|()| Standing::Holding)
        };
        timeout(self.timing.try_deadline(), attempt).await.unwrap_or_else(|_| Err(late("reach the Lease")))
    }

    fn claim(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        LeaseSpec { renew_time: now, lease_duration_seconds: Some(self.timing.advertised_seconds()), ..spec }
    }

    async fn read(&self) -> Result<Option<Lease>, Halt> {
        let lease = call("read the Lease", self.leases.get_opt(names::CONTROLLER)).await?;
        Ok(lease.inspect(|lease| self.note(lease)))
    }

    /// `lease` carries the resourceVersion that was read, so of two rivals only one succeeds.
    async fn replace(&self, lease: &Lease) -> Result<(), Halt> {
        let written =
            call("write the Lease", self.leases.replace(names::CONTROLLER, &PostParams::default(), lease)).await;
        written.map(|lease| self.note(&lease))
    }

    fn note(&self, lease: &Lease) {
        self.history().note(lease, &self.identity, Timestamp::now(), Instant::now());
    }
}

fn late(step: &str) -> Halt {
    Halt::Failed(timed_out(step))
}

#[cfg(test)]
mod tests;
