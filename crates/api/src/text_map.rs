//! Labels or annotations, in a form whose entries many objects can share.

use std::collections::BTreeMap;
use std::sync::Arc;

pub type Entry = Arc<(String, String)>;

/// A small sorted map. A `BTreeMap` of a node's labels takes ten times the memory, and nodes have most of theirs in common.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct TextMap(Vec<Entry>);

impl TextMap {
    fn place(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|entry| entry.0.as_str().cmp(key))
    }

    pub fn get(&self, key: &str) -> Option<&String> {
        // Most keys differ in length, which is quicker to see than their order.
        self.0.iter().find(|entry| entry.0 == key).map(|entry| &entry.1)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn insert(&mut self, key: String, value: String) -> Option<String> {
        let (old, place) = (self.remove(&key), self.place(&key).unwrap_or_else(|free| free));
        self.0.insert(place, Arc::new((key, value)));
        old
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.place(key).ok().map(|place| self.0.remove(place).1.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().map(|entry| (&entry.0, &entry.1))
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// `share` may replace an entry with an equal one.
    pub fn share(&mut self, share: impl FnMut(&mut Entry)) {
        self.0.iter_mut().for_each(share);
    }
}

impl From<BTreeMap<String, String>> for TextMap {
    fn from(map: BTreeMap<String, String>) -> Self {
        Self(map.into_iter().map(Arc::new).collect())
    }
}

impl FromIterator<(String, String)> for TextMap {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(entries: I) -> Self {
        BTreeMap::from_iter(entries).into()
    }
}

impl Extend<(String, String)> for TextMap {
    fn extend<I: IntoIterator<Item = (String, String)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| drop(self.insert(key, value)));
    }
}

impl std::fmt::Debug for TextMap {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn it_behaves_as_a_btree_map(edits in prop::collection::vec(("[a-c]{0,2}", prop::option::of("[xy]")), 0..40)) {
            let (mut ours, mut model) = (TextMap::default(), BTreeMap::new());
            for (key, value) in edits {
                match value {
                    Some(value) => prop_assert_eq!(ours.insert(key.clone(), value.clone()), model.insert(key.clone(), value)),
                    None => prop_assert_eq!(ours.remove(&key), model.remove(&key)),
                }
                prop_assert_eq!(ours.get(&key), model.get(&key));
                prop_assert_eq!(&ours, &TextMap::from(model.clone()));
            }
        }
    }
}
