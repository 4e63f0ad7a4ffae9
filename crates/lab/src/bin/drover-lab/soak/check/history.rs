//! Every version of each Gate, Operation, Node, Host and Instance, rebuilt from the audit log.
//!
//! The log does not say when exactly a write was stored, and can lack one. So a version has an earliest and a latest
//! moment, and a rule can ask what may have held during a span, or what surely did.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use crate::soak::audit::{Request, items, name, text};

const RESOURCES: [&str; 5] = ["gates", "operations", "nodes", "hosts", "instances"];

pub type Span = (Timestamp, Timestamp);

pub struct History<'a>(BTreeMap<&'a str, Vec<Life<'a>>>);

/// Of one UID. It has at least one version.
pub struct Life<'a> {
    pub versions: Vec<Version<'a>>,
    end: Option<Span>,
}

pub struct Version<'a> {
    pub object: Value,
    pub earliest: Timestamp,
    pub latest: Timestamp,
    /// `None` if only a read has shown it.
    pub write: Option<&'a Request>,
}

/// By resource version.
type Sightings<'a> = BTreeMap<u64, Vec<(&'a Request, &'a Value)>>;

impl<'a> History<'a> {
    /// `survivors` are the objects that exist at the end.
    pub fn new(requests: &'a [Request], survivors: &[Value]) -> Self {
        let (mut sightings, mut deletions) = (BTreeMap::<_, Sightings<'a>>::new(), BTreeMap::new());
        for request in requests.iter().filter(|request| request.has_succeeded()) {
            let (resource, answer) = (request.resource.trim_end_matches("/status"), &request.answer);
            if !RESOURCES.contains(&resource) {
                continue;
            }
            if request.verb == "delete" {
                let uid = answer["details"]["uid"].as_str().unwrap_or(uid(answer));
                deletions.insert(uid, (request.received, request.completed));
                continue;
            }
            let objects = if request.verb == "list" { items(&answer["items"]) } else { std::slice::from_ref(answer) };
            for object in objects.iter().filter(|object| request.is_write() || object["spec"].is_object()) {
                let Ok(number) = text(&object["metadata"]["resourceVersion"]).parse() else { continue };
                sightings
                    .entry((resource, uid(object)))
                    .or_default()
                    .entry(number)
                    .or_default()
                    .push((request, object));
            }
        }
        let (survivors, mut lives) = (BTreeSet::from_iter(survivors.iter().map(uid)), BTreeMap::<_, Vec<_>>::new());
        for ((resource, uid), sightings) in sightings {
            let versions = versions(sightings);
            let unlogged = versions.last().filter(|_| !survivors.contains(uid)).map(|it| (it.earliest, Timestamp::MAX));
            lives.entry(resource).or_default().push(Life { end: deletions.get(uid).copied().or(unlogged), versions });
        }
        Self(lives)
    }

    pub fn lives(&self, resource: &str) -> impl Iterator<Item = &Life<'a>> + use<'_, 'a> {
        self.0.get(resource).into_iter().flatten()
    }

    pub fn named<'s>(&'s self, resource: &str, wanted: &'s str) -> impl Iterator<Item = &'s Life<'a>> + use<'s, 'a> {
        self.lives(resource).filter(move |life| name(life.last()) == wanted)
    }

    /// The versions that may have been current at some time in the span.
    pub fn possible(&self, resource: &str, span: Span) -> impl Iterator<Item = &Value> + use<'_, 'a> {
        self.lives(resource).flat_map(move |life| life.possible(span))
    }

    /// Each version, after the one before it, which for the first is null.
    pub fn changes(&self, resource: &str) -> impl Iterator<Item = (&Value, &Version<'a>)> + use<'_, 'a> {
        static NULL: Value = Value::Null;
        self.lives(resource).flat_map(|life| {
            [&NULL].into_iter().chain(life.versions.iter().map(|version| &version.object)).zip(&life.versions)
        })
    }
}

impl<'a> Life<'a> {
    pub fn last(&self) -> &Value {
        &self.versions[self.versions.len() - 1].object
    }

    pub fn possible(&self, (from, to): Span) -> impl Iterator<Item = &Value> + use<'_, 'a> {
        let ends = self.versions[1..].iter().map(|next| next.latest);
        let ends = ends.chain([self.end.map_or(Timestamp::MAX, |(_, latest)| latest)]);
        self.versions
            .iter()
            .zip(ends)
            .filter(move |(it, end)| it.earliest <= to && from <= *end)
            .map(|(it, _)| &it.object)
    }

    /// Whether it surely existed for the whole span, and was so all the time.
    pub fn always(&self, span: Span, holds: impl Fn(&Value) -> bool) -> bool {
        self.versions[0].latest <= span.0
            && self.end.is_none_or(|(earliest, _)| span.1 < earliest)
            && self.possible(span).all(holds)
    }
}

impl<'a> Version<'a> {
    pub fn controller_write(&self) -> Option<&'a Request> {
        self.write.filter(|write| write.is_by_controller())
    }
}

fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

fn versions(sightings: Sightings<'_>) -> Vec<Version<'_>> {
    let mut versions: Vec<Version<'_>> = Vec::new();
    for seen in sightings.into_values() {
        // A later write that changes nothing is answered with the same version.
        let write = seen.iter().map(|(request, _)| *request).filter(|it| it.is_write()).min_by_key(|it| it.completed);
        let before = versions.last();
        let object = match seen.iter().find(|(_, object)| object["spec"].is_object()) {
            Some((_, whole)) => (*whole).clone(),
            None => patched(before.map(|it| &it.object), seen[0].0),
        };
        let earliest = write.map(|it| it.received).or(before.map(|it| it.earliest)).unwrap_or(Timestamp::MIN);
        let latest = seen.iter().map(|(request, _)| request.completed).min().unwrap_or(Timestamp::MAX);
        versions.push(Version { object, earliest, latest, write });
    }
    versions
}

/// The controller's patch of a Node is answered with the metadata alone.
fn patched(before: Option<&Value>, patch: &Request) -> Value {
    let mut object = before.cloned().unwrap_or_default();
    object["metadata"] = patch.answer["metadata"].clone();
    for (field, value) in patch.sent["spec"].as_object().into_iter().flatten() {
        object["spec"][field] = value.clone();
    }
    object
}
