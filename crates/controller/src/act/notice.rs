//! Publishes the planner's notices as Events, off the path of the actions.
//!
//! Each is an Event of its own. kube's `Recorder` would merge those with one reason and keep only the first message.

use drover_api::names;
use drover_planner::action::Notice;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::{Api, Client};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::warn;

use super::write::post_params;
use crate::call::{Halt, call};
use crate::resource::{Location, owned};

/// Where the Events of cluster-scoped objects belong.
const NAMESPACE: &str = "default";
/// Room for one about every node of a large cluster. Beyond that they are dropped: the statuses hold the same facts.
const QUEUE: usize = 8192;
const CONCURRENT_WRITES: usize = 4;

pub(crate) struct Notices {
    queue: mpsc::Sender<Event>,
    identity: String,
}

impl Notices {
    pub(crate) fn start(client: &Client, identity: &str, tasks: &mut JoinSet<()>) -> Self {
        let (queue, mut receiver) = mpsc::channel::<Event>(QUEUE);
        let client = client.clone();
        let queued = stream::poll_fn(move |context| receiver.poll_recv(context));
        tasks.spawn(queued.for_each_concurrent(CONCURRENT_WRITES, move |event| create(client.clone(), event)));
        Self { queue, identity: identity.into() }
    }

    pub(crate) fn publish(&self, action: &str, notice: &Notice) {
        let Some(Location { resource, namespace }) = Location::of(notice.kind) else { return };
        let regarding = ObjectReference {
            api_version: Some(resource.api_version),
            kind: Some(resource.kind),
            namespace: namespace.map(String::from),
            name: Some(notice.about.name.clone()),
            uid: Some(notice.about.uid.clone()),
            ..ObjectReference::default()
        };
        let metadata = ObjectMeta {
            name: None,
            generate_name: Some(format!("{}-", names::MANAGED_BY)),
            namespace: Some(namespace.unwrap_or(NAMESPACE).into()),
            ..owned("", [])
        };
        let event = Event {
            metadata,
            regarding: Some(regarding),
            type_: Some(if notice.is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(notice.reason.code.clone()),
            note: Some(notice.reason.message.clone()),
            action: Some(action.into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(names::CONTROLLER.into()),
            reporting_instance: Some(self.identity.clone()),
            ..Event::default()
        };
        if self.queue.try_send(event).is_err() {
            warn!("too many Events are waiting; dropped one about {}: {}", notice.about.name, notice.reason);
        }
    }
}

async fn create(client: Client, event: Event) {
    let events = Api::namespaced(client, event.metadata.namespace.as_deref().unwrap_or(NAMESPACE));
    if let Err(Halt::Failed(failure)) = call("publish an Event", events.create(&post_params(), &event)).await {
        warn!("{}", failure.message);
    }
}
