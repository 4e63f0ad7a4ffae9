//! Keeps one copy of each part that many objects have in common.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use drover_api::host::ApiServers;
use drover_placement::Shape;

use crate::object::{Object, PodTraits};

#[derive(Default)]
pub(super) struct Sharing {
    entries: Copies<(String, String)>,
    shapes: Copies<Shape>,
    traits: Copies<PodTraits>,
    api_servers: Copies<ApiServers>,
    grants: Copies<Vec<String>>,
}

impl Sharing {
    /// The object stays equal to what it was.
    pub fn share(&mut self, object: &mut Object) {
        match object {
            Object::Node(node) => {
                let Some(node) = Arc::get_mut(node) else { return };
                node.labels.share(|entry| self.entries.share(entry));
                node.annotations.share(|entry| self.entries.share(entry));
            }
            Object::Pod(pod) => {
                let Some(pod) = Arc::get_mut(pod) else { return };
                if !self.traits.known.contains(&pod.traits) {
                    self.shapes.share(&mut pod.shape);
                }
                self.traits.share(&mut pod.traits);
            }
            Object::Host(host) => {
                let Some(host) = Arc::get_mut(host) else { return };
                host.spec.api_servers.iter_mut().for_each(|servers| self.api_servers.share(servers));
                host.spec.grants.iter_mut().for_each(|grants| self.grants.share(grants));
            }
            _ => {}
        }
    }
}

struct Copies<T> {
    known: HashSet<Arc<T>>,
    /// How many were in use at the last sweep.
    in_use: usize,
}

impl<T> Default for Copies<T> {
    fn default() -> Self {
        Self { known: HashSet::new(), in_use: 0 }
    }
}

impl<T: Eq + Hash> Copies<T> {
    fn share(&mut self, value: &mut Arc<T>) {
        if let Some(known) = self.known.get(value) {
            *value = known.clone();
            return;
        }
        if self.known.len() > 64 + self.in_use + self.in_use / 4 {
            self.known.retain(|known| Arc::strong_count(known) > 1);
            self.in_use = self.known.len();
        }
        self.known.insert(value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_become_one_and_those_that_nobody_holds_are_dropped() {
        let (mut copies, mut kept, mut twin) = (Copies::default(), Arc::new(0), Arc::new(0));
        copies.share(&mut kept);
        (1..10_000).for_each(|passing| copies.share(&mut Arc::new(passing)));
        copies.share(&mut twin);
        assert!(Arc::ptr_eq(&kept, &twin));
        assert!(copies.known.len() < 100);
    }
}
