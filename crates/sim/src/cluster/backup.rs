//! A snapshot of etcd: the store, and what the model keeps beside it that a real cluster keeps in it.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::remote::Facts;
use drover_planner::object::Object;

use super::{Cluster, Server};

#[derive(Clone)]
pub struct Backup {
    objects: Vec<Object>,
    join_tokens: BTreeMap<String, String>,
    cordoned_by_user: BTreeSet<String>,
    /// A Node whose machine has gone since needs what is left of a server, to fall silent.
    servers: Vec<Facts>,
    /// How many machines the cloud had made.
    pub machines: usize,
}

impl Cluster {
    pub fn back_up(&self) -> Backup {
        let (join_tokens, cordoned_by_user) = (self.join_tokens.clone(), self.cordoned_by_user.clone());
        let servers = self.servers.values().map(|server| server.facts.clone()).collect();
        Backup {
            objects: self.store.back_up(),
            join_tokens,
            cordoned_by_user,
            servers,
            machines: self.cloud.made.len(),
        }
    }

    pub(crate) fn restore(&mut self, backup: Backup) {
        self.store.restore(backup.objects);
        (self.join_tokens, self.cordoned_by_user) = (backup.join_tokens, backup.cordoned_by_user);
        for facts in backup.servers {
            self.servers.entry(facts.node_name.clone()).or_insert_with(|| {
                let mut gone = Server::new(&facts.node_name, "");
                gone.facts = facts;
                gone.destroy();
                gone
            });
        }
        for (name, agent) in self.servers.iter_mut().filter_map(|(name, it)| Some((name, it.agent.as_mut()?))) {
            agent.is_forgotten = self.store.account(name, &agent.join_id).is_none();
        }
    }
}
