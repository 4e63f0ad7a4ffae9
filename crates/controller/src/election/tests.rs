use std::sync::atomic::{AtomicU64, Ordering};

use kube::client::Body;
use serde_json::json;

use super::*;

fn renewed_at(second: i64) -> LeaseSpec {
    let renew_time = Some(MicroTime(Timestamp::from_second(second).unwrap()));
    LeaseSpec { renew_time, lease_duration_seconds: Some(15), ..LeaseSpec::default() }
}

#[test]
fn a_lease_expires_by_the_local_clock_whatever_its_own_time_says() {
    for claimed in [0, 9_000_000_000] {
        let (mut sighting, start) = (Sighting::default(), Instant::now());
        assert!(!sighting.has_expired(&renewed_at(claimed), start));
        assert!(!sighting.has_expired(&renewed_at(claimed), start + Duration::from_secs(14)));
        assert_eq!(sighting.time_left(start + Duration::from_secs(14)), Some(Duration::from_secs(1)));
        assert!(sighting.has_expired(&renewed_at(claimed), start + Duration::from_secs(15)));
    }
}

#[test]
fn a_renewal_starts_the_wait_again() {
    let (mut sighting, start) = (Sighting::default(), Instant::now());
    sighting.has_expired(&renewed_at(1), start);
    assert!(!sighting.has_expired(&renewed_at(2), start + Duration::from_secs(20)));
    assert!(sighting.has_expired(&renewed_at(2), start + Duration::from_secs(35)));
}

#[test]
fn a_leader_outlasts_one_hung_renewal_and_stops_before_a_standby_starts() {
    for milliseconds in [1000, 1999, 15_000, 3_600_000] {
        let timing = Timing { lease: Duration::from_millis(milliseconds) };
        assert!(timing.retry_period() * 2 + timing.try_deadline() < timing.renew_deadline());
        assert!(timing.renew_deadline().as_secs_f64() < f64::from(timing.advertised_seconds()));
    }
}

/// The leader of a Lease that is not due for eight minutes. Each write raises `version`.
async fn leader(version: &Arc<AtomicU64>) -> (Election, Instant) {
    let version = version.clone();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let step = u64::from(request.method() == http::Method::PUT);
        let version = (version.fetch_add(step, Ordering::Relaxed) + step).to_string();
        async move {
            let mut lease =
                serde_json::from_slice(&request.into_body().collect_bytes().await?).unwrap_or(json!({"spec": {}}));
            lease["metadata"] = json!({"resourceVersion": version});
            Ok::<_, kube::Error>(http::Response::new(Body::from(lease.to_string().into_bytes())))
        }
    });
    let election = Election::new(Client::new(server, "default"), Duration::from_secs(3600)).unwrap();
    let (won_at, _) = election.clone().win().await;
    (election, won_at)
}

#[tokio::test]
async fn a_doubt_is_settled_by_an_early_renewal_but_never_on_a_restored_etcd() {
    let (version, doubt) = (Arc::new(AtomicU64::new(10)), Doubt::default());
    let (election, won_at) = leader(&version).await;
    let term = tokio::spawn(election.clone().keep(won_at, doubt.clone()));
    doubt.raise();
    timeout(Duration::from_secs(60), doubt.until_settled()).await.unwrap();
    assert_eq!((version.load(Ordering::Relaxed), election.has_seen_restore()), (12, false));

    // Only the last renewal is undone.
    version.store(11, Ordering::Relaxed);
    doubt.raise();
    let cause = timeout(Duration::from_secs(60), term).await.unwrap().unwrap();
    assert!(cause.contains("gone back") && election.has_seen_restore(), "{cause}");
    assert!(doubt.until_settled().now_or_never().is_none());
}
