//! Objects in name order.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::{Hash, Hasher};

use foldhash::fast::RandomState;

use crate::object::{Kind, Object};

/// A sorted vector takes half the memory of a tree. Lists arrive in its order, and moving even 150,000 entries for one new
/// pod takes less time than decoding that pod.
#[derive(Default)]
pub(super) struct Shelf(Vec<Object>);

impl Shelf {
    fn place(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|object| object.name().cmp(name))
    }

    pub fn all(&self) -> &[Object] {
        &self.0
    }

    /// Returns its place, and the object that had its name.
    pub fn put(&mut self, object: Object) -> (usize, Option<Object>) {
        match self.place(object.name()) {
            Ok(place) => (place, Some(std::mem::replace(&mut self.0[place], object))),
            Err(place) => {
                // Most shelves hold one object or a node's pods, and doubling would waste a third.
                if self.0.len() == self.0.capacity() {
                    self.0.reserve_exact(1 + self.0.len() / 4);
                }
                self.0.insert(place, object);
                (place, None)
            }
        }
    }

    pub fn take(&mut self, name: &str) -> Option<(usize, Object)> {
        self.place(name).ok().map(|place| (place, self.0.remove(place)))
    }
}

/// All objects of one kind, and how far their list has come.
#[derive(Default)]
pub(super) struct Table {
    shelf: Shelf,
    /// A search of the shelf misses the CPU's cache at each step. Pods are many and seldom looked up, so they are not here.
    by_name: HashSet<Named, RandomState>,
    /// By place: it has not been seen since the latest list began.
    is_unseen: Vec<bool>,
    is_listed: bool,
}

impl Table {
    pub fn all(&self) -> &[Object] {
        self.shelf.all()
    }

    pub fn get(&self, name: &str) -> Option<&Object> {
        match self.by_name.is_empty() {
            true => self.shelf.place(name).ok().map(|place| &self.shelf.0[place]),
            false => self.by_name.get(name).map(|named| &named.0),
        }
    }

    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub fn begin_list(&mut self) {
        self.is_unseen.fill(true);
        self.is_listed = false;
    }

    /// Returns what the list did not show.
    pub fn end_list(&mut self) -> Vec<Object> {
        self.is_listed = true;
        self.shelf.0.iter().zip(&self.is_unseen).filter(|(_, is_unseen)| **is_unseen).map(|it| it.0.clone()).collect()
    }

    /// Whether it holds just this already. The object then counts as seen.
    pub fn confirms(&mut self, object: &Object) -> bool {
        let place = self.shelf.place(object.name()).ok().filter(|place| self.shelf.0[*place] == *object);
        place.map(|place| self.is_unseen[place] = false).is_some()
    }

    pub fn put(&mut self, object: Object) -> Option<Object> {
        if object.kind() != Kind::Pod {
            self.by_name.replace(Named(object.clone()));
        }
        let (place, old) = self.shelf.put(object);
        match old {
            Some(_) => self.is_unseen[place] = false,
            None => self.is_unseen.insert(place, false),
        }
        old
    }

    pub fn take(&mut self, name: &str) -> Option<Object> {
        let (place, object) = self.shelf.take(name)?;
        self.is_unseen.remove(place);
        self.by_name.remove(name);
        Some(object)
    }
}

struct Named(Object);

impl Borrow<str> for Named {
    fn borrow(&self) -> &str {
        self.0.name()
    }
}

impl Hash for Named {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.name().hash(hasher);
    }
}

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        self.0.name() == other.0.name()
    }
}

impl Eq for Named {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Pod;

    #[test]
    fn a_list_ends_with_what_it_did_not_show_whatever_came_and_went_meanwhile() {
        let pod = |name: &str| Object::from(Pod { name: name.into(), ..Pod::default() });
        let mut table = Table::default();
        ["d", "b", "e", "f"].into_iter().for_each(|name| assert!(table.put(pod(name)).is_none()));
        table.begin_list();
        assert!(table.confirms(&pod("e")) && !table.confirms(&pod("a")));
        table.put(pod("a"));
        table.take("b");
        assert_eq!(table.end_list(), [pod("d"), pod("f")]);
        assert_eq!(table.all(), ["a", "d", "e", "f"].map(pod));
    }
}
