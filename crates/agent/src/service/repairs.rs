//! The agent's part in repair: the watchdog's duty, and the answers to rescue orders.

use std::time::Duration;

use drover_api::host::{HostSpec, HostStatus};
use drover_api::repair::{RescueAnswer, ServiceRestart};

use super::runs::Runs;
use super::watchdog::{Duty, Watchdog};
use crate::failure::Result;
use crate::rescue;
use crate::state::State;

const SERIAL_PATH: &str = "/sys/class/dmi/id/product_serial";

pub struct Repairs {
    watchdog: Watchdog,
    serial: Option<String>,
    answer: Option<RescueAnswer>,
    /// The ID of the order for which this boot has been told to end.
    rebooted_for: Option<String>,
    pub last_restart: Option<Box<ServiceRestart>>,
}

impl Repairs {
    pub fn new(watchdog: Watchdog) -> Self {
        let serial = std::fs::read_to_string(SERIAL_PATH).ok().map(|text| format!("{:.128}", text.trim()));
        Self {
            watchdog,
            serial: serial.filter(|it| !it.is_empty()),
            answer: None,
            rebooted_for: None,
            last_restart: None,
        }
    }

    pub fn stand_down(&self) {
        self.watchdog.set_duty(None);
    }

    pub fn keep_watch(&self, spec: &HostSpec, state: &State, runs: &Runs) {
        let patience = spec.restart_after_seconds.and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs);
        let is_configured = spec.identity.keeps_kubelet || runs.applied_revision().is_some();
        let patience =
            patience.filter(|_| is_configured && !state.cleaning && spec.clean.is_none() && !runs.is_changing_host());
        self.watchdog.set_duty(patience.map(|patience| Duty { patience, covers_runtime: runs.manages_runtime() }));
    }

    pub fn follow(&mut self, spec: &HostSpec, earlier: Option<&HostStatus>, runs: &Runs) -> Result<()> {
        self.last_restart = self.last_restart.take().or_else(|| earlier?.last_restart.clone());
        self.answer = self.answer.take().or_else(|| earlier?.rescue.as_deref().cloned());
        self.answer.take_if(|answer| spec.rescue.as_ref().is_none_or(|order| order.id != answer.id));
        let Some(order) = &spec.rescue else { return Ok(()) };
        if self.answer.is_none() {
            let finding = rescue::examine(runs.applied_revision().unwrap_or_default())?;
            self.answer = Some(RescueAnswer { id: order.id.clone(), finding, failure: None });
        }
        if let Some((boot_id, answer)) = order.boot_id.as_ref().zip(self.answer.as_mut())
            && self.rebooted_for.replace(order.id.clone()).as_ref() != Some(&order.id)
        {
            answer.failure = rescue::end_boot(boot_id).err().map(|failure| failure.reason);
        }
        Ok(())
    }

    pub fn describe(&self, status: HostStatus) -> HostStatus {
        let (serial, rescue, last_restart) =
            (self.serial.clone(), self.answer.clone().map(Box::new), self.last_restart.clone());
        HostStatus { serial, rescue, last_restart, disk_failure: rescue::disk_failure(), ..status }
    }
}
