//! The service's part in its own replacement: it reports its build, and has its successor fetched.

use std::path::Path;
use std::sync::mpsc::Sender;
use std::thread;

use drover_api::agent_life::{AgentProgram, UpgradeOrder};
use drover_api::host::HostSpec;

use super::{API_RETRY, Event, Pacing};
use crate::apply::download::digest_of;
use crate::failure::{FileContext, Result};
use crate::join::PROGRAM_PATH;
use crate::system::platform;
use crate::upgrade;

pub struct Succession {
    /// Whatever replaces the program also restarts the service.
    pub program: AgentProgram,
    is_fetching: bool,
    fetched: Option<UpgradeOrder>,
    retries: Pacing,
}

impl Succession {
    pub fn new() -> Result<Self> {
        let sha256 = digest_of(Path::new(PROGRAM_PATH))?.unwrap_or_default();
        let program = AgentProgram {
            architecture: platform::architecture()?.into(),
            sha256,
            refused: upgrade::refused().map(Box::new),
        };
        Ok(Self { program, is_fetching: false, fetched: None, retries: Pacing::new(API_RETRY) })
    }

    /// The order whose program is ready for its trial, if there is one.
    pub fn follow(&mut self, spec: &HostSpec, events: &Sender<Event>) -> Result<Option<UpgradeOrder>> {
        let is_open = |order: &&UpgradeOrder| {
            order.sha256 != self.program.sha256 && self.program.refused.as_ref().is_none_or(|it| it.id != order.id)
        };
        let Some(order) = spec.upgrade.as_deref().filter(is_open).cloned() else { return Ok(None) };
        if self.fetched.as_ref() == Some(&order) {
            return Ok(Some(order));
        }
        if !self.is_fetching && self.retries.is_due() {
            let events = events.clone();
            // The receiver goes only when the process ends.
            let fetch = move || drop(events.send(Event::Fetched(upgrade::fetch_apart(&order).map(|()| order))));
            thread::Builder::new().spawn(fetch).cannot("start", "a thread")?;
            (self.is_fetching, self.fetched) = (true, None);
        }
        Ok(None)
    }

    pub fn note_fetched(&mut self, outcome: Result<UpgradeOrder>) {
        (self.is_fetching, self.program.refused) = (false, upgrade::refused().map(Box::new));
        self.fetched = self.retries.attempt(|| outcome);
    }
}
