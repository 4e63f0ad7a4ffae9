//! Keeps the shell that has inspected a host open for the join that follows, which saves a login and an upload.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use drover_planner::action::{SshTask, SshWork};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ssh::AcceptedKeys;

/// Admitting a host takes a few writes. One that takes longer is logged in to again.
const WAIT: Duration = Duration::from_secs(3);

pub(super) struct WaitingShells<S>(Arc<Mutex<HashMap<String, Waiting<S>>>>);

struct Waiting<S> {
    inspection: Arc<SshTask>,
    keys: AcceptedKeys,
    shell: S,
    /// Its place among the open connections, unless a task has borrowed that.
    turn: Option<OwnedSemaphorePermit>,
}

impl<S> Default for WaitingShells<S> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<S: Send + 'static> WaitingShells<S> {
    /// A task whose host has a shell waiting takes that one's turn, and so queues behind no other host.
    pub(super) async fn turn_for(&self, task: &SshTask, turns: &Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
        let held = self.lock().get_mut(&task.instance).and_then(|waiting| waiting.turn.take());
        if held.is_some() { held } else { turns.clone().acquire_owned().await.ok() }
    }

    /// Ends the turn, unless the task has left a shell waiting.
    pub(super) fn pass_on(&self, task: &SshTask, turn: Option<OwnedSemaphorePermit>) {
        if let Some(waiting) = self.lock().get_mut(&task.instance) {
            waiting.turn = turn;
        }
    }

    pub(super) fn keep<F>(&self, inspection: &SshTask, keys: &AcceptedKeys, shell: S, close: fn(S) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (inspection, all) = (Arc::new(inspection.clone()), Self(self.0.clone()));
        let waiting = Waiting { inspection: inspection.clone(), keys: keys.clone(), shell, turn: None };
        self.lock().insert(inspection.instance.clone(), waiting);
        tokio::spawn(async move {
            tokio::time::sleep(WAIT).await;
            let unused = all.lock().extract_if(|_, it| Arc::ptr_eq(&it.inspection, &inspection)).next();
            if let Some((_, unused)) = unused {
                close(unused.shell).await;
            }
        });
    }

    /// The shell, if `task` is a join that would log in the same way and accept the same host keys.
    pub(super) fn take_for(&self, task: &SshTask) -> Option<(S, AcceptedKeys)> {
        let Waiting { inspection, keys, shell, .. } = self.lock().remove(&task.instance)?;
        let accepts = |pin: &Option<String>, earlier, key| pin.is_some() && pin == earlier || pin == key;
        let is_same_login = (&task.address, &task.credentials, &task.agents)
            == (&inspection.address, &inspection.credentials, &inspection.agents)
            && accepts(&task.host_key, &inspection.host_key, &keys.host)
            && accepts(&task.jump_host_key, &inspection.jump_host_key, &keys.jump_host);
        (is_same_login && matches!(task.work, SshWork::Join { .. })).then_some((shell, keys))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Waiting<S>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use drover_api::settings::ApiAccess;
    use futures::FutureExt;

    use super::*;

    fn api() -> ApiAccess {
        ApiAccess { endpoints: vec![], certificate_authority: String::new() }
    }

    fn inspection() -> SshTask {
        SshTask {
            instance: "a".into(),
            attempt: "1".into(),
            address: "192.0.2.1".into(),
            credentials: "c".into(),
            host_key: None,
            jump_host_key: None,
            agents: Default::default(),
            work: SshWork::Inspect { api: api() },
        }
    }

    #[tokio::test]
    async fn a_waiting_shell_counts_as_a_connection_and_its_own_host_need_not_queue() {
        let (shells, turns, task) = (WaitingShells::default(), Arc::new(Semaphore::new(1)), inspection());
        let turn = shells.turn_for(&task, &turns).await;
        shells.keep(&task, &AcceptedKeys::default(), (), std::future::ready);
        shells.pass_on(&task, turn);
        assert!(shells.turn_for(&SshTask { instance: "b".into(), ..inspection() }, &turns).now_or_never().is_none());

        let turn = shells.turn_for(&task, &turns).now_or_never().unwrap();
        shells.take_for(&task);
        assert_eq!(turns.available_permits(), 0);
        shells.pass_on(&task, turn);
        assert_eq!(turns.available_permits(), 1);
    }

    #[tokio::test]
    async fn only_a_join_with_the_same_login_and_host_key_gets_the_shell() {
        let inspection = inspection();
        let work = SshWork::Join { api: api(), node_name: "n".into(), join_id: "j".into() };
        let join = SshTask { work, host_key: Some("key".into()), ..inspection.clone() };
        let gets_shell = |task: SshTask| {
            let shells = WaitingShells::default();
            shells.keep(
                &inspection,
                &AcceptedKeys { host: Some("key".into()), jump_host: None },
                (),
                std::future::ready,
            );
            shells.take_for(&task).is_some()
        };
        assert!(gets_shell(join.clone()));
        assert!(!gets_shell(SshTask { host_key: Some("another".into()), ..join.clone() }));
        assert!(!gets_shell(SshTask { jump_host_key: Some("key".into()), ..join.clone() }));
        assert!(!gets_shell(SshTask { address: "192.0.2.2".into(), ..join.clone() }));
        assert!(!gets_shell(SshTask { credentials: "d".into(), ..join.clone() }));
        assert!(!gets_shell(SshTask { work: SshWork::Clean { join_id: "j".into() }, ..join }));
    }
}
