//! When each host was really switched on, switched off or rebooted, whoever asked for it.

use std::fs::File;
use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Host, Lab};

const FILE: &str = "power.jsonl";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Power {
    On,
    Off,
    Reboot,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PowerEvent {
    pub at: Timestamp,
    pub number: u8,
    pub hostname: String,
    pub power: Power,
}

impl Host {
    pub(crate) fn note_power(&self, power: Power) -> Result<()> {
        let event = PowerEvent { at: Timestamp::now(), number: self.number, hostname: self.hostname()?, power };
        // In one write, since many processes share the file.
        let line = serde_json::to_string(&event)? + "\n";
        Ok(File::options().create(true).append(true).open(self.lab.path(FILE))?.write_all(line.as_bytes())?)
    }
}

impl Lab {
    /// Oldest first.
    pub fn power_log(&self) -> Result<Vec<PowerEvent>> {
        self.read(FILE)?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }
}
