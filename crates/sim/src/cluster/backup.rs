//! A snapshot of etcd: the store, and what the model keeps beside it that a real cluster keeps in it.

use std::collections::{BTreeMap, BTreeSet};

use drover_planner::object::Object;

use super::Cluster;

#[derive(Clone)]
pub struct Backup {
    objects: Vec<Object>,
    join_tokens: BTreeMap<String, String>,
    cordoned_by_user: BTreeSet<String>,
}

impl Cluster {
    pub fn back_up(&self) -> Backup {
        let (join_tokens, cordoned_by_user) = (self.join_tokens.clone(), self.cordoned_by_user.clone());
        Backup { objects: self.store.back_up(), join_tokens, cordoned_by_user }
    }

    pub(crate) fn restore(&mut self, backup: Backup) {
        self.store.restore(backup.objects);
        (self.join_tokens, self.cordoned_by_user) = (backup.join_tokens, backup.cordoned_by_user);
    }
}
