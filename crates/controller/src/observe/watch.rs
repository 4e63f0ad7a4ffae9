//! Keeps one list-and-watch going through outages, expired versions and definitions that come and go.
//!
//! kube's own watcher holds each page three times over, as bytes, text and objects: more than the whole snapshot.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use drover_planner::Event;
use drover_planner::object::{Kind, Object};
use futures::AsyncBufRead;
use futures::future::try_join;
use http::header::{CONNECTION, HeaderValue};
use kube::Client;
use kube::api::{ListParams, WatchParams};
use kube::core::{Request, Status};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tracing::warn;

use super::stream::{JsonStream, malformed};
use super::wire::{Header, Position};
use crate::backoff::Backoff;
use crate::call::{explain, timed_out};
use crate::doubt::Doubt;

const PAGE_SIZE: u32 = 500;
/// The API server gives up on a request after a minute.
const PAGE_DEADLINE: Duration = Duration::from_secs(65);
/// The server ends a watch after this long, and it is resumed. One that outlasts it is taken for dead.
const WATCH_SECONDS: u32 = 45;
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);

/// The term is over, and nobody reads the events.
pub(super) struct Closed;

type Answer = JsonStream<Pin<Box<dyn AsyncBufRead + Send>>>;
/// From an object's text to its record, if it is of interest.
pub(super) type Decode = Box<dyn Fn(&Position, &str) -> serde_json::Result<Option<Object>> + Send + Sync>;

/// Where one kind's events go, and which of its objects are meant.
pub(super) struct Watch {
    pub(super) kind: Kind,
    fields: Option<String>,
    labels: Option<String>,
    gathering: Duration,
    events: mpsc::Sender<Event>,
    pub(super) doubt: Doubt,
    /// Since the last answer.
    has_broken: AtomicBool,
}

/// Where they come from.
pub(super) struct Feed {
    pub client: Client,
    pub request: Request,
    pub is_metadata_only: bool,
    pub decode: Decode,
}

enum Break {
    Closed,
    TimedOut,
    Failed(kube::Error),
}

impl From<Closed> for Break {
    fn from(_: Closed) -> Self {
        Self::Closed
    }
}

impl From<kube::Error> for Break {
    fn from(error: kube::Error) -> Self {
        Self::Failed(error)
    }
}

impl Watch {
    pub(super) fn new(kind: Kind, events: mpsc::Sender<Event>, doubt: Doubt) -> Self {
        Self { kind, fields: None, labels: None, gathering: Duration::ZERO, events, doubt, has_broken: false.into() }
    }

    pub(super) fn fields(self, selector: String) -> Self {
        Self { fields: Some(selector), ..self }
    }

    pub(super) fn labels(self, selector: String) -> Self {
        Self { labels: Some(selector), ..self }
    }

    /// For news that may be this late.
    pub(super) fn gathering(self, gathering: Duration) -> Self {
        Self { gathering, ..self }
    }

    pub(super) async fn send(&self, event: Event) -> Result<(), Closed> {
        self.events.send(event).await.map_err(|_| Closed)
    }

    pub(super) async fn run(self, feed: Feed) -> Closed {
        let step = match self.kind {
            Kind::Source(source) => format!("watch {source}"),
            _ => format!("watch {}", feed.request.url_path),
        };
        let (mut backoff, mut version) = (Backoff::default(), None);
        loop {
            let outcome = match &mut version {
                None => self.list(&feed).await.map(|listed| version = Some(listed)),
                Some(version) => {
                    timeout(WATCH_DEADLINE, self.follow(&feed, version)).await.unwrap_or(Err(Break::TimedOut))
                }
            };
            if outcome.is_err() {
                self.has_broken.store(true, Ordering::Relaxed);
                self.doubt.raise();
            }
            match outcome {
                Ok(()) => {}
                Err(Break::Closed) => return Closed,
                Err(Break::TimedOut) => backoff.wait_after(&timed_out(&step)).await,
                Err(Break::Failed(error)) => {
                    version.take_if(|_| !can_resume(&error));
                    match &error {
                        kube::Error::Api(status) if status.code == 410 => backoff.wait().await,
                        _ => backoff.wait_after(&explain(&step, &error)).await,
                    }
                }
            }
        }
    }

    /// Returns the version to watch from. It names none, since a lagging cache could miss what the last leader wrote.
    async fn list(&self, feed: &Feed) -> Result<String, Break> {
        self.send(Event::Listing(self.kind)).await?;
        let mut page = timeout(PAGE_DEADLINE, self.open_page(feed, None)).await.map_err(|_| Break::TimedOut)??;
        loop {
            // Built-in kinds name the next page before their items, so the server makes it while this one is decoded.
            let (announce, next_page) = oneshot::channel();
            let next = async {
                let Ok(token) = next_page.await else { return Ok(None) };
                Ok(Some(self.open_page(feed, Some(token)).await?))
            };
            let both = try_join(self.read_page(&feed.decode, &mut page, announce), next);
            let (version, next) = timeout(PAGE_DEADLINE, both).await.map_err(|_| Break::TimedOut)??;
            let Some(next) = next else {
                self.send(Event::Listed(self.kind)).await?;
                return Ok(version);
            };
            page = next;
        }
    }

    async fn open_page(&self, feed: &Feed, continue_token: Option<String>) -> Result<Answer, Break> {
        let (field_selector, label_selector, limit) = (self.fields.clone(), self.labels.clone(), Some(PAGE_SIZE));
        let params = ListParams { field_selector, label_selector, limit, continue_token, ..ListParams::default() };
        let mut request = match feed.is_metadata_only {
            true => feed.request.list_metadata(&params),
            false => feed.request.list(&params),
        };
        if let (Ok(request), Some(_)) = (&mut request, &params.continue_token) {
            // A connection that has carried a long list would keep its half-megabyte buffer for as long as it is used.
            request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(self.open(feed, request, Duration::ZERO).await?)
    }

    /// Returns the list's version. If another page follows, its token is announced as soon as it is read.
    async fn read_page(
        &self,
        decode: &Decode,
        page: &mut Answer,
        announce: oneshot::Sender<String>,
    ) -> Result<String, Break> {
        let (mut version, mut has_items, mut announce) = (String::new(), false, Some(announce));
        page.expect(b'{').await?;
        while let Some(key) = page.key().await? {
            has_items |= key == "items";
            match key.as_str() {
                "metadata" => {
                    let Position { resource_version, next_page, .. } = page.value().await?.0;
                    version = resource_version;
                    if let Some(announce) = announce.take_if(|_| !next_page.is_empty()) {
                        announce.send(next_page).map_err(|_| Closed)?;
                    }
                }
                "items" if page.skip(b'[').await? => {
                    while page.has_member(b']').await? {
                        let (Header { metadata }, text) = page.value().await?;
                        self.send(self.seen(decode, &metadata, text)).await?;
                    }
                }
                _ => page.skip_value().await?,
            }
        }
        // Reading to the end frees the connection. Any other answer must not pass for an empty list.
        let is_whole = page.peek().await?.is_none() && has_items && !version.is_empty();
        if is_whole { Ok(version) } else { Err(malformed("it is no list").into()) }
    }

    /// Until the server ends the watch.
    async fn follow(&self, feed: &Feed, version: &mut String) -> Result<(), Break> {
        let (field_selector, label_selector) = (self.fields.clone(), self.labels.clone());
        let params = WatchParams { field_selector, label_selector, ..WatchParams::default().timeout(WATCH_SECONDS) };
        let request = match feed.is_metadata_only {
            true => feed.request.watch_metadata(&params, version),
            false => feed.request.watch(&params, version),
        };
        let least = tokio::time::sleep(Duration::from_millis(100));
        self.read_events(&feed.decode, &mut self.open(feed, request, self.gathering).await?, version).await?;
        // A server that is shutting down ends each watch at once.
        least.await;
        Ok(())
    }

    async fn open(&self, feed: &Feed, request: Built, gathering: Duration) -> kube::Result<Answer> {
        let body = feed.client.request_stream(request.map_err(kube::Error::BuildRequest)?).await?;
        // What settled the break may have been a last answer of the server from before a restore.
        if self.has_broken.swap(false, Ordering::Relaxed) {
            self.doubt.raise();
        }
        Ok(JsonStream::new(Box::pin(body), gathering))
    }

    async fn read_events(&self, decode: &Decode, news: &mut Answer, version: &mut String) -> Result<(), Break> {
        while news.peek().await?.is_some() {
            news.expect(b'{').await?;
            let mut change = String::new();
            while let Some(key) = news.key().await? {
                match (key.as_str(), change.as_str()) {
                    ("type", _) => change = news.value().await?.0,
                    ("object", "ERROR") => return Err(kube::Error::Api(news.value::<Status>().await?.0.boxed()).into()),
                    ("object", _) => {
                        let (Header { metadata }, text) = news.value().await?;
                        match change.as_str() {
                            "ADDED" | "MODIFIED" => self.send(self.seen(decode, &metadata, text)).await?,
                            "DELETED" => self.send(self.gone(&metadata)).await?,
                            "BOOKMARK" => {}
                            _ => return Err(malformed("it is no watch event").into()),
                        }
                        *version = metadata.resource_version;
                    }
                    _ => news.skip_value().await?,
                }
            }
        }
        Ok(())
    }

    /// An object that cannot be decoded counts as gone, so that it does not fail the list for all the others.
    fn seen(&self, decode: &Decode, at: &Position, text: &str) -> Event {
        let (kind, name) = (self.kind, &at.name);
        let decoded = decode(at, text).inspect_err(|invalid| match kind {
            // The error may quote a value.
            Kind::Credentials | Kind::UserSecret | Kind::User => {
                warn!("ignoring {kind:?} {name}, which cannot be decoded")
            }
            _ => warn!("ignoring {kind:?} {name}, which cannot be decoded: {invalid}"),
        });
        decoded.ok().flatten().map_or_else(|| self.gone(at), Event::Seen)
    }

    fn gone(&self, at: &Position) -> Event {
        let name = match self.kind {
            Kind::Pod | Kind::DaemonSet => format!("{}/{}", at.namespace, at.name),
            Kind::Source(_) => String::new(),
            _ => at.name.clone(),
        };
        Event::Gone(self.kind, name)
    }
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// Whether to go on from the last version. One of a deleted definition, or of a restored etcd, must be given up: the kind
/// is then listed again, and planning waits for that.
fn can_resume(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => matches!(status.code, 429 | 502 | 503),
        kube::Error::SerdeError(_) => false,
        _ => true,
    }
}

#[cfg(test)]
mod tests;
