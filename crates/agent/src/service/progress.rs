//! Keeps the agent's bookmark on disk, so that a restore of etcd shows also after a reboot.

use std::path::Path;

use drover_api::host::{Host, HostSpec};
use drover_api::restore::Bookmark;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::{API_RETRY, Pacing};
use crate::state::{FORMAT, read_versioned, write_json};

const RECORD_PATH: &str = "/var/lib/drover/bookmark.json";

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    #[serde(flatten)]
    bookmark: Bookmark,
}

pub struct Progress {
    pub bookmark: Bookmark,
    saved: Bookmark,
    saves: Pacing,
}

impl Progress {
    /// Neither a damaged file nor a full disk may hold a revocation up.
    pub fn load() -> Self {
        let record = read_versioned::<Record>(Path::new(RECORD_PATH)).inspect_err(|it| warn!("{}", it.reason));
        let bookmark = record.ok().flatten().map(|record| record.bookmark).unwrap_or_default();
        Self { saved: bookmark.clone(), bookmark, saves: Pacing::new(API_RETRY) }
    }

    pub fn follow(&mut self, host: &Host) -> HostSpec {
        let was_ahead = self.bookmark.is_ahead();
        let spec = self.bookmark.follow(host, Timestamp::now());
        match (was_ahead, self.bookmark.is_ahead()) {
            (false, true) => warn!("the Host has gone back, as after a restore of etcd; waiting for `drover resume`"),
            (true, false) => info!("following the restored Host"),
            _ => {}
        }
        spec
    }

    pub fn save(&mut self) {
        let write = || write_json(Path::new(RECORD_PATH), &Record { format: FORMAT, bookmark: self.bookmark.clone() });
        if self.bookmark != self.saved && self.saves.attempt(write).is_some() {
            self.saved = self.bookmark.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_read_and_written_unchanged() {
        let json = r#"{"format":1,"uid":"u","created":"2030-01-01T00:00:00Z","generation":3,"reported":2,"grants":["a"],"standoff":{"id":"i","offered":["b"]}}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Record>(json).unwrap()).unwrap(), json);
    }
}
