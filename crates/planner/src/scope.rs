//! The units of planning, and which of them an event or the time makes due.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use drover_api::cloud::CloudKind;
use jiff::Timestamp;
use smol_str::SmolStr;

use crate::object::{Kind, Object};
use crate::snapshot::{Key, Snapshot};
use crate::why::Why;

/// Due scopes are planned in this order. Of two that want one target, the first gets it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// Which Updates their rollouts still want. Other scopes read its result, so it is planned before they are chosen.
    Turns,
    Fleet,
    Group(SmolStr),
    Gate,
    /// Which machines to order, and which to give back.
    Growth,
    Shrink,
    Operation(SmolStr),
    CloudInstance(SmolStr),
    StaticInstance(SmolStr),
    /// A node's name: its Node, its Host and its agent's account.
    Node(SmolStr),
    Csr(SmolStr),
    JoinRequest(SmolStr),
    Credentials(SmolStr),
    Script(SmolStr),
    User(SmolStr),
    Policy(SmolStr),
    Checksums,
    Provider(SmolStr),
    Class(CloudKind, SmolStr),
    History,
}

impl Scope {
    /// The scopes that exist because this object does.
    pub fn of(object: &Object) -> Vec<Self> {
        let name = || object.name().into();
        match object {
            Object::Gate(_) => vec![Self::Turns, Self::Fleet, Self::Gate, Self::Checksums, Self::History],
            Object::Group(_) => vec![Self::Group(name())],
            Object::Bundle(bundle) => vec![Self::Group(bundle.group.as_str().into())],
            Object::GroupRole(role) => vec![Self::Group(role.group.as_str().into())],
            Object::JoinScript(script) => vec![Self::Group(script.group.as_str().into())],
            // Its wait must end also if every CloudProvider is deleted.
            Object::Operation(it) if it.waits_for(Why::NEEDS_ROOM) => vec![Self::Operation(name()), Self::Growth],
            Object::Operation(_) => vec![Self::Operation(name())],
            Object::StaticInstance(_) => vec![Self::StaticInstance(name())],
            Object::Node(_) | Object::Host(_) => vec![Self::Node(name())],
            Object::Account(account) => vec![Self::Node(account.node.as_str().into())],
            Object::Csr(_) => vec![Self::Csr(name())],
            Object::JoinRequest(_) => vec![Self::JoinRequest(name())],
            Object::Credentials(_) => vec![Self::Credentials(name())],
            Object::Script(_) => vec![Self::Script(name())],
            Object::User(_) => vec![Self::User(name())],
            Object::Policy(_) => vec![Self::Policy(name())],
            Object::CloudInstance(_) => vec![Self::CloudInstance(name())],
            Object::Provider(_) => vec![Self::Provider(name()), Self::Growth, Self::Shrink],
            Object::Class(class) => vec![Self::Class(class.class.kind(), name())],
            Object::Pod(_)
            | Object::Silence(_)
            | Object::Volume(_)
            | Object::DaemonSet(_)
            | Object::Namespace(_)
            | Object::Fleet(_)
            | Object::UserSecret(_)
            | Object::Source(_) => {
                vec![]
            }
        }
    }

    pub fn all(snapshot: &Snapshot) -> BTreeSet<Self> {
        Kind::all().flat_map(|kind| snapshot.all(kind)).flat_map(Self::of).collect()
    }
}

/// What one plan of a scope depended on.
#[derive(Default)]
pub(crate) struct Reads {
    pub keys: Vec<Key>,
    pub wake_at: Option<Timestamp>,
    /// The plan was costly, so whatever happens it is not made again in this time. A clock that goes back leaves it.
    pub rest: Option<Box<Range<Timestamp>>>,
}

impl Reads {
    pub fn wake_by(&mut self, moment: Option<Timestamp>) {
        self.wake_at = self.wake_at.into_iter().chain(moment).min();
    }

    fn rests_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.rest.as_ref().filter(|rest| rest.contains(&now)).map(|rest| rest.end)
    }
}

/// Where a scope is kept. A large cluster has several hundred thousand readings, and each names one.
pub(crate) type Place = u32;

#[derive(Default)]
pub(crate) struct Scopes {
    places: BTreeMap<Scope, Place>,
    entries: Vec<Entry>,
    vacant: Vec<Place>,
    readers: BTreeSet<(Key, Place)>,
    timers: BTreeSet<(Timestamp, Place)>,
    dirty: BTreeSet<Place>,
    changed: BTreeSet<Key>,
    gathered_at: Timestamp,
}

struct Entry {
    scope: Scope,
    /// How many objects it exists for. With none, it is planned once more.
    anchors: u32,
    reads: Reads,
}

impl Scopes {
    pub fn anchor(&mut self, object: &Object) {
        for scope in Scope::of(object) {
            let place = self.places.get(&scope).copied().unwrap_or_else(|| self.admit(scope));
            self.entries[place as usize].anchors += 1;
            self.dirty.insert(place);
        }
    }

    fn admit(&mut self, scope: Scope) -> Place {
        let entry = Entry { scope: scope.clone(), anchors: 0, reads: Reads::default() };
        let place = self.vacant.pop().unwrap_or(self.entries.len() as Place);
        match self.entries.get_mut(place as usize) {
            Some(vacant) => *vacant = entry,
            None => self.entries.push(entry),
        }
        self.places.insert(scope, place);
        place
    }

    pub fn unanchor(&mut self, object: &Object) {
        for place in Scope::of(object).iter().filter_map(|scope| self.places.get(scope)) {
            self.entries[*place as usize].anchors -= 1;
            self.dirty.insert(*place);
        }
    }

    pub fn invalidate(&mut self, key: Key) {
        if self.readers.range((key, 0)..=(key, Place::MAX)).next().is_some() {
            self.changed.insert(key);
        }
    }

    fn gather_due(&mut self, now: Timestamp) {
        // What a rest has put off would otherwise wait until the clock has caught up.
        if now < std::mem::replace(&mut self.gathered_at, now) {
            let places = self.timers.iter().map(|(_, place)| *place);
            self.dirty.extend(places.filter(|place| self.entries[*place as usize].reads.rest.is_some()));
        }
        for key in std::mem::take(&mut self.changed) {
            self.dirty.extend(self.readers.range((key, 0)..=(key, Place::MAX)).map(|(_, place)| place));
        }
        self.dirty.extend(self.timers.iter().take_while(|(moment, _)| *moment <= now).map(|(_, place)| place));
    }

    /// Takes just this scope, if it is due. It must then be recorded.
    pub fn take(&mut self, scope: &Scope, now: Timestamp) -> Option<Place> {
        self.gather_due(now);
        self.dirty.take(self.places.get(scope)?)
    }

    /// In the order of planning. Each must be recorded.
    pub fn take_due(&mut self, now: Timestamp) -> Vec<Place> {
        self.gather_due(now);
        let mut due = Vec::from_iter(std::mem::take(&mut self.dirty));
        due.retain(|place| {
            let reads = &mut self.entries[*place as usize].reads;
            let Some(until) = reads.rests_until(now) else { return true };
            if let Some(moment) = reads.wake_at.replace(until) {
                self.timers.remove(&(moment, *place));
            }
            self.timers.insert((until, *place));
            false
        });
        due.sort_unstable_by_key(|place| self.at(*place));
        due
    }

    pub fn at(&self, place: Place) -> &Scope {
        &self.entries[place as usize].scope
    }

    pub fn is_resting(&self, scope: &Scope, now: Timestamp) -> bool {
        self.places.get(scope).is_some_and(|place| self.entries[*place as usize].reads.rests_until(now).is_some())
    }

    /// Replaces what the scope depends on, touching only the difference: a large group's reads seldom change.
    pub fn record(&mut self, place: Place, mut reads: Reads) {
        let entry = &mut self.entries[place as usize];
        if entry.anchors == 0 {
            reads = Reads::default();
            self.places.remove(&entry.scope);
            self.vacant.push(place);
        }
        reads.keys.sort_unstable();
        reads.keys.dedup();
        let old = &mut entry.reads;
        if old.keys != reads.keys {
            for key in old.keys.iter().filter(|key| reads.keys.binary_search(key).is_err()) {
                self.readers.remove(&(*key, place));
            }
            for key in reads.keys.iter().filter(|key| old.keys.binary_search(key).is_err()) {
                self.readers.insert((*key, place));
            }
            // A copy has no spare capacity, and leaves no hole behind it.
            old.keys = reads.keys.clone();
        }
        if let Some(moment) = old.wake_at {
            self.timers.remove(&(moment, place));
        }
        self.timers.extend(reads.wake_at.map(|moment| (moment, place)));
        (old.wake_at, old.rest) = (reads.wake_at, reads.rest);
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.next_wake().is_some_and(|wake| wake <= now || now < self.gathered_at)
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        if self.dirty.is_empty() && self.changed.is_empty() {
            self.timers.first().map(|(moment, _)| *moment)
        } else {
            Some(Timestamp::UNIX_EPOCH)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_goes_back_does_not_prolong_a_rest() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (second, wakes, is_due) in [(9, true, true), (10, true, false), (11, false, false), (12, true, true)] {
            let mut scopes = Scopes::default();
            let place = scopes.admit(Scope::Turns);
            scopes.entries[place as usize].anchors = 1;
            scopes.record(place, Reads { rest: Some((at(10)..at(12)).into()), ..Reads::default() });
            scopes.dirty.insert(place);
            assert!(scopes.take_due(at(11)).is_empty());
            assert_eq!(scopes.is_due(at(second)), wakes, "at second {second}");
            assert_eq!(scopes.take_due(at(second)) == [place], is_due, "at second {second}");
        }
    }
}
