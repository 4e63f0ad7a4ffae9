//! Tells the planner of the node Leases that are overdue. Their 500 renewals a second, in a full cluster, stop here.

use std::collections::HashMap;
use std::time::Duration;

use drover_api::names::LEASE_NAMESPACE;
use drover_planner::Event;
use drover_planner::object::{Kind, Object, Silence};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use tokio::sync::mpsc;

use super::feed;
use super::watch::{Closed, Decode, Watch};

/// A kubelet renews every 10 s. Silence is measured by this machine's clock, since a node's may be wrong.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_secs(12);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const GATHERING: Duration = Duration::from_millis(250);
const QUEUE: usize = 256;

pub(super) async fn observe(client: Client, planner: Watch) -> Result<(), Closed> {
    let (sender, mut renewals) = mpsc::channel(QUEUE);
    let seen: Decode =
        Box::new(|lease, _| Ok(Some(Silence { node: lease.name.clone(), since: Timestamp::now() }.into())));
    let leases = feed(Api::<Lease>::namespaced(client, LEASE_NAMESPACE), true, seen);
    let relay = async {
        // Planning does not wait for this kind: no silence is known until it has lasted.
        planner.send(Event::Listing(Kind::Silence)).await?;
        planner.send(Event::Listed(Kind::Silence)).await?;
        let (mut heard, mut looks) = (Heard::default(), tokio::time::interval(LOOK_EVERY));
        loop {
            let news = tokio::select! {
                biased;
                Some(event) = renewals.recv() => Vec::from_iter(heard.note(event)),
                _ = looks.tick() => heard.newly_overdue(Timestamp::now()),
            };
            for event in news {
                planner.send(event).await?;
            }
        }
    };
    tokio::select! {
        closed = Watch::new(Kind::Silence, sender, planner.doubt.clone()).gathering(GATHERING).run(leases) => Err(closed),
        closed = relay => closed,
    }
}

/// By node: its last renewal, and whether the planner has been told that this is overdue.
#[derive(Default)]
struct Heard(HashMap<String, (Timestamp, bool)>);

impl Heard {
    fn note(&mut self, event: Event) -> Option<Event> {
        let (before, node) = match event {
            Event::Seen(Object::Silence(renewal)) => {
                let Silence { node, since } = std::sync::Arc::unwrap_or_clone(renewal);
                (self.0.insert(node.clone(), (since, false)), node)
            }
            Event::Gone(_, node) => (self.0.remove(&node), node),
            _ => return None,
        };
        before.filter(|(_, is_told)| *is_told).map(|_| Event::Gone(Kind::Silence, node))
    }

    fn newly_overdue(&mut self, now: Timestamp) -> Vec<Event> {
        let overdue =
            self.0.iter_mut().filter(|(_, (since, is_told))| !*is_told && now.duration_since(*since) >= OVERDUE_AFTER);
        let tell = |(node, (since, is_told)): (&String, &mut (Timestamp, bool))| {
            *is_told = true;
            Event::Seen(Silence { node: node.clone(), since: *since }.into())
        };
        overdue.map(tell).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_and_the_end_of_a_silence_are_told() {
        let (mut heard, at) = (Heard::default(), |second| Timestamp::from_second(second).unwrap());
        let renewal = |second| Event::Seen(Silence { node: "a".into(), since: at(second) }.into());
        assert!(heard.note(renewal(0)).is_none() && heard.note(renewal(10)).is_none());
        assert_eq!([21, 22, 23].map(|second| heard.newly_overdue(at(second)).len()), [0, 1, 0]);
        assert!(matches!(heard.note(renewal(30)), Some(Event::Gone(Kind::Silence, node)) if node == "a"));
    }
}
