//! Starting, stopping, backing up and restoring etcd.

use std::fs;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};

use super::{spawn, start, stop, wait_for};
use crate::process::Run;
use crate::{Lab, PATIENCE, assets, wait_until};

/// A socket in the lab's folder, so that no other user of the machine can reach etcd. etcd demands a port in its name.
pub(super) const ETCD_URL: &str = "unix://etcd:2379";
const ETCD_PEER_URL: &str = "unix://etcd:2380";
const ETCD_BACKUP: &str = "etcd-backup";

impl Lab {
    /// Copies etcd's data, while etcd is held still.
    pub fn back_up_etcd(&self) -> Result<()> {
        let etcd =
            self.daemon("etcd").pid().and_then(|pid| Pid::from_raw(pid.cast_signed())).context("no etcd runs")?;
        kill_process_group(etcd, Signal::STOP)?;
        let copied = self.command("cp").arg("--archive").args([self.path("etcd"), self.path(ETCD_BACKUP)]).run();
        kill_process_group(etcd, Signal::CONT)?;
        copied.map(drop)
    }

    /// Stops the control plane, puts that copy in the place of the data, and starts it again.
    pub fn restore_etcd(&self) -> Result<()> {
        self.put_backup_back().and_then(|()| start(self))
    }

    /// The same, with etcd's revision raised, so that every watch must list again. etcd 3.4 has no `--bump-revision`.
    pub fn restore_etcd_with_bump(&self) -> Result<()> {
        self.put_backup_back()?;
        spawn(self, "etcd", &assets::etcd()?, &flags())?;
        wait_until("etcd to take writes", PATIENCE, || {
            let mut curl = self.command("curl");
            curl.current_dir(self.path("")).args(["--fail", "--fail-early", "--silent", "--unix-socket", "etcd:2379"]);
            curl.args(["--data", r#"{"key": "YnVtcA=="}"#, "http://localhost/v3/kv/put?[1-500]"]);
            self.daemon("etcd").check().map(|()| curl.run().is_ok())
        })?;
        self.stop_etcd().and_then(|()| start(self))
    }

    fn put_backup_back(&self) -> Result<()> {
        stop(self)?;
        fs::remove_dir_all(self.path("etcd"))?;
        Ok(fs::rename(self.path(ETCD_BACKUP), self.path("etcd"))?)
    }

    /// With SIGTERM. It runs without fsync, so a kill could lose writes that it has confirmed.
    pub fn stop_etcd(&self) -> Result<()> {
        self.daemon("etcd").end()
    }

    pub fn start_etcd(&self) -> Result<()> {
        spawn(self, "etcd", &assets::etcd()?, &flags())?;
        wait_for(self, "etcd", &["get", "--raw=/readyz"])
    }
}

pub(super) fn flags() -> String {
    format!(
        "--data-dir=etcd --unsafe-no-fsync --heartbeat-interval=50 --election-timeout=250
         --listen-client-urls={ETCD_URL} --advertise-client-urls={ETCD_URL}
         --listen-peer-urls={ETCD_PEER_URL} --initial-advertise-peer-urls={ETCD_PEER_URL}
         --initial-cluster=default={ETCD_PEER_URL}"
    )
}
