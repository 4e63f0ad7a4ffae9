//! What scopes depend on.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use drover_api::gate::GateSpec;
use foldhash::quality::FixedState;

use crate::action::Target;
use crate::index::Index;
use crate::object::Kind;

/// Something that a scope can read. It is a hash, so a collision costs a needless plan and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u32);

/// Less than the Gate, which changes with every slot.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum GatePart<'a> {
    /// A node's hold and excuse.
    Marks(&'a str),
    /// An Operation's.
    Slot(&'a str),
    Orders,
    Pause,
    Freezes,
}

impl<'a> GatePart<'a> {
    pub fn changed(old: &'a GateSpec, new: &'a GateSpec) -> impl Iterator<Item = Self> {
        let only_in = |one: &'a GateSpec, other: &'a GateSpec| {
            let holds = one.holds.iter().filter(|(node, mark)| other.holds.get(*node) != Some(mark));
            let excused = one.excused.iter().filter(|(node, mark)| other.excused.get(*node) != Some(mark));
            let kept = BTreeMap::from_iter(other.slots.iter().map(|slot| (&slot.operation, slot)));
            let slots = one.slots.iter().filter(move |slot| kept.get(&slot.operation) != Some(slot));
            holds.chain(excused).map(|(node, _)| Self::Marks(node)).chain(slots.map(|it| Self::Slot(&it.operation)))
        };
        let wholes = [
            (old.orders != new.orders).then_some(Self::Orders),
            (old.pause != new.pause).then_some(Self::Pause),
            (old.freezes != new.freezes).then_some(Self::Freezes),
        ];
        only_in(old, new).chain(only_in(new, old)).chain(wholes.into_iter().flatten())
    }
}

impl Key {
    fn of(value: impl Hash) -> Self {
        Self(FixedState::default().hash_one(value) as u32)
    }

    pub fn object(kind: Kind, name: &str) -> Self {
        Self::of((0u8, kind, name))
    }

    pub fn all(kind: Kind) -> Self {
        Self::of((1u8, kind))
    }

    pub fn bucket(index: Index, bucket: &str) -> Self {
        Self::of((2u8, index, bucket))
    }

    /// The progress and result of the actions on a target.
    pub fn attempt(target: &Target) -> Self {
        Self::of((3u8, target))
    }

    /// What a group's members read of it: less than the object, whose counts change all the time.
    pub fn group_terms(name: &str) -> Self {
        Self::of((4u8, name))
    }

    pub fn settings() -> Self {
        Self::of(5u8)
    }

    /// Of one group, or without a name, of all.
    pub fn rendered(group: Option<&str>) -> Self {
        Self::of((6u8, group))
    }

    pub fn last_deletion() -> Self {
        Self::of(8u8)
    }

    pub fn grants(group: &str) -> Self {
        Self::of((7u8, group))
    }

    /// Whether an action on the target is under way. Unlike its result, that also changes when one starts.
    pub fn running(target: &Target) -> Self {
        Self::of((10u8, target))
    }

    pub fn conduct(group: &str) -> Self {
        Self::of((9u8, group))
    }

    pub fn gate(part: GatePart<'_>) -> Self {
        Self::of((11u8, part))
    }

    /// Whether its rollout still wants this Update.
    pub fn wanted(update: &str) -> Self {
        Self::of((12u8, update))
    }

    pub fn many_silent() -> Self {
        Self::of(13u8)
    }
}
