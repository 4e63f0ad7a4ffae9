//! Shows what the controller asks of a host over SSH, and holds it back, to stop a join at a known step.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Host, PATIENCE, wait_until};

const FOLDER: &str = "/var/tmp/ssh-tap";

/// Requests are named as in the agent's protocol: `inspect`, `join` and `clean`.
#[derive(Clone, Debug)]
pub struct SshTap {
    host: Host,
}

impl Host {
    /// Taps every later SSH session, also after a reboot. It suits only accounts whose sudo needs no password.
    pub fn tap_ssh(&self) -> Result<SshTap> {
        let script = format!(
            "install -d -m 777 {FOLDER}; install -m 666 /dev/null {FOLDER}/requests; install /dev/stdin {FOLDER}/run
             echo 'ForceCommand {FOLDER}/run' >/etc/ssh/sshd_config.d/tap.conf; systemctl restart ssh"
        );
        self.run_with_input(&script, include_str!("../scripts/ssh-tap.sh"))?;
        Ok(SshTap { host: self.clone() })
    }
}

impl SshTap {
    /// Keeps requests of this kind from the agent until [`Self::release`].
    pub fn hold(&self, kind: &str) -> Result<()> {
        self.host.run(&format!("touch {FOLDER}/hold-{kind}")).map(drop)
    }

    pub fn release(&self, kind: &str) -> Result<()> {
        self.host.run(&format!("rm {FOLDER}/hold-{kind}")).map(drop)
    }

    /// The fields of each request of this kind that has arrived, oldest first.
    pub fn requests(&self, kind: &str) -> Result<Vec<Value>> {
        let log = self.host.run(&format!("cat {FOLDER}/requests"))?;
        let complete = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let requests: Vec<Value> = complete.map(serde_json::from_str).collect::<Result<_, _>>()?;
        Ok(requests.iter().filter_map(|request| request.get(kind)).cloned().collect())
    }

    /// Waits until `count` requests of this kind have arrived, and returns the latest.
    pub fn wait_for(&self, kind: &str, count: usize) -> Result<Value> {
        wait_until(&format!("{kind} request number {count}"), PATIENCE, || Ok(self.requests(kind)?.len() >= count))?;
        self.requests(kind)?.pop().context("no request has arrived")
    }

    /// Ends the connection of the latest request. What that started on the host keeps running.
    pub fn cut(&self) -> Result<()> {
        self.host.run(&format!("kill -KILL $(<{FOLDER}/session)")).map(drop)
    }
}
