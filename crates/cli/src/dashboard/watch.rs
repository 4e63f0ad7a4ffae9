//! Keeps [`Objects`] current with one watch for each kind, and records when it cannot.

use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use drover_api::names::{CONTROLLER, SYSTEM_NAMESPACE};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::objects::{Contact, Controller, Objects, Reading, Watched};
use crate::cluster;

const PROBE_PERIOD: Duration = Duration::from_secs(2);
/// Every kind is listed again after a failed probe, which an API server that is merely slow should be spared.
const PROBE_DEADLINE: Duration = Duration::from_secs(20);
/// The API server gives up on a request after a minute.
const PAGE_DEADLINE: Duration = Duration::from_secs(65);
/// The server ends a watch after this long, and it is resumed. That bounds the life of one whose connection is dead.
const WATCH_SECONDS: u32 = 30;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

pub type Store = tokio::sync::watch::Sender<Objects>;

/// Watches while the API server answers. After a gap it starts afresh, as the old connections may be dead.
pub async fn follow(client: &Client, store: &Store) -> Infallible {
    loop {
        if probe(client, store).await {
            tokio::select! {
                () = watch_all(client, store) => {}
                () = probe_until_lost(client, store) => {}
            }
        }
        sleep(FIRST_PAUSE).await;
    }
}

async fn probe_until_lost(client: &Client, store: &Store) {
    loop {
        let before = Timestamp::now();
        sleep(PROBE_PERIOD).await;
        // Timers stand still while a laptop sleeps, and the wall clock does not.
        let has_slept = Timestamp::now().duration_since(before).unsigned_abs() > PROBE_DEADLINE;
        if has_slept || !probe(client, store).await {
            return;
        }
    }
}

/// Reads the controller's Lease, which also shows that the API server and its etcd answer.
async fn probe(client: &Client, store: &Store) -> bool {
    let answer = timeout(PROBE_DEADLINE, controller(client)).await.unwrap_or_else(|_| Err(silent(PROBE_DEADLINE)));
    let has_answered = answer.is_ok();
    store.send_modify(|objects| match answer {
        Ok(controller) => objects.contact = Contact { answered_at: Some(Timestamp::now()), failure: None, controller },
        Err(cause) => objects.contact.failure = Some(cause),
    });
    has_answered
}

async fn controller(client: &Client) -> Result<Controller, String> {
    if let Ok(leader) = cluster::leader(client).await {
        return Ok(leader.map_or(Controller::Absent, Controller::Leader));
    }
    // A refusal is an answer too.
    match Api::<Lease>::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(CONTROLLER).await {
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(Controller::Unknown),
        answer => answer.map(|_| Controller::Unknown).map_err(explain),
    }
}

async fn watch_all(client: &Client, store: &Store) {
    tokio::join!(
        Watch { store, place: |it| &mut it.nodes }.run::<core::Node>(client),
        Watch { store, place: |it| &mut it.groups }.run_plain(client),
        Watch { store, place: |it| &mut it.policies }.run_plain(client),
        Watch { store, place: |it| &mut it.hosts }.run_plain(client),
        Watch { store, place: |it| &mut it.operations }.run_plain(client),
        Watch { store, place: |it| &mut it.gates }.run_plain(client),
        Watch { store, place: |it| &mut it.static_instances }.run_plain(client),
        Watch { store, place: |it| &mut it.instances }.run_plain(client),
    );
}

trait Kind: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static> Kind for K {}

/// One kind's watch. Its objects count as current only while it exists.
struct Watch<'a, T> {
    store: &'a Store,
    place: fn(&mut Objects) -> &mut Watched<T>,
}

impl<T> Drop for Watch<'_, T> {
    fn drop(&mut self) {
        self.interrupt(READ_AGAIN.into());
    }
}

const READ_AGAIN: &str = "they are being read again";

impl<T> Watch<'_, T> {
    async fn run_plain(self, client: &Client)
    where
        T: Kind,
    {
        self.run::<T>(client).await;
    }

    async fn run<K: Kind + Into<T>>(self, client: &Client) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let failure = self.list_and_watch::<K>(client).await;
            match failure {
                Failure::Refused(reading) => self.change(|kind| *kind = Watched { reading, ..Watched::default() }),
                Failure::Broken(cause) => self.interrupt(cause),
            }
            if began.elapsed() > PAGE_DEADLINE * 2 {
                pause = FIRST_PAUSE;
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn list_and_watch<K: Kind + Into<T>>(&self, client: &Client) -> Failure {
        let api = Api::<DeserializeGuard<K>>::all(client.clone());
        let mut events = pin!(watcher(api, watcher::Config::default().timeout(WATCH_SECONDS)));
        // A list replaces the old objects only once it is whole.
        let mut listed = Some(Watched::default());
        loop {
            let next = match listed {
                Some(_) => timeout(PAGE_DEADLINE, events.next()).await.ok().flatten(),
                None => events.next().await,
            };
            match next {
                None => return Failure::Broken(silent(PAGE_DEADLINE)),
                Some(Err(error)) => return error.into(),
                Some(Ok(Event::Init)) => listed = Some(Watched::default()),
                Some(Ok(Event::InitApply(object))) => put(listed.get_or_insert_default(), object),
                Some(Ok(Event::InitDone)) => {
                    let whole = Watched { reading: Reading::Current, ..listed.take().unwrap_or_default() };
                    self.change(|kind| *kind = whole);
                }
                Some(Ok(Event::Apply(object))) => self.change(|kind| put(kind, object)),
                Some(Ok(Event::Delete(object))) => self.change(|kind| remove(kind, &object.name_any())),
            }
        }
    }

    fn change(&self, change: impl FnOnce(&mut Watched<T>)) {
        self.store.send_modify(|objects| change((self.place)(objects)));
    }

    fn interrupt(&self, cause: String) {
        self.store.send_modify(|objects| {
            let answered_at = objects.contact.answered_at;
            let reading = &mut (self.place)(objects).reading;
            let known_until = match reading {
                Reading::Current => answered_at,
                Reading::Broken { known_until, .. } => *known_until,
                Reading::Pending | Reading::NotServed | Reading::Forbidden => None,
            };
            *reading = Reading::Broken { cause, known_until };
        });
    }
}

fn put<K: Kind + Into<T>, T>(kind: &mut Watched<T>, object: DeserializeGuard<K>) {
    let name = object.name_any();
    remove(kind, &name);
    let Ok(mut object) = object.0 else {
        kind.unreadable.insert(name);
        return;
    };
    object.meta_mut().managed_fields = None;
    object.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");
    kind.objects.insert(name, object.into());
}

fn remove<T>(kind: &mut Watched<T>, name: &str) {
    kind.objects.remove(name);
    kind.unreadable.remove(name);
}

enum Failure {
    /// The kind is gone or forbidden, so what was read of it is dropped.
    Refused(Reading),
    Broken(String),
}

impl From<watcher::Error> for Failure {
    fn from(error: watcher::Error) -> Self {
        use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
        let error = match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error,
            WatchError(status) => kube::Error::Api(status),
            NoResourceVersion => return Self::Broken(READ_AGAIN.into()),
        };
        match error {
            kube::Error::Api(status) if status.code == 403 => Self::Refused(Reading::Forbidden),
            kube::Error::Api(status) if status.code == 404 => Self::Refused(Reading::NotServed),
            kube::Error::Api(status) if status.code == 410 => Self::Broken(READ_AGAIN.into()),
            error => Self::Broken(explain(error)),
        }
    }
}

fn silent(deadline: Duration) -> String {
    format!("the API server did not answer within {deadline:?}")
}

fn explain(error: kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 401 => {
            "the API server refuses your credentials; log in, and start `drover dashboard` again".into()
        }
        kube::Error::Api(status) => format!("the API server says: {}", status.message),
        error => {
            let error = anyhow::Error::from(error);
            // A credential plug-in's error quotes what it printed, which may be a token.
            if error.chain().any(|cause| cause.is::<kube::client::AuthError>()) {
                return "your credentials cannot be renewed; `kubectl get nodes` shows why".into();
            }
            format!("the API server is out of reach: {}", error.root_cause())
        }
    }
}
