//! What is stored about a restore of etcd: each host's report, and the list that a person resumes from.

mod bookmark;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::bookmark::Bookmark;
use crate::gate::{GateSpec, Mark};
use crate::host::Host;
use crate::names;
use crate::status::{Time, time};

/// The code of the Event, and of the problem in `drover status`.
pub const ETCD_RESTORED: &str = "EtcdRestored";

/// The differences that a restore has left. It stays for a while after the resume, for hosts and clouds that answer late.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    /// NodeUsers with access that hosts refuse until the resume.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub users: BTreeSet<String>,
    /// By CloudProvider, the machines that have no record. No other is deleted as an orphan.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub machines: BTreeMap<String, BTreeSet<String>>,
    /// When the controller saw that the pause had ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ahead {
    /// Names this report.
    #[schemars(length(max = 16))]
    pub id: String,
    /// Grants in the spec that the host does not have. A full list may have left some out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 16)))]
    pub refused: Vec<String>,
    /// The host keeps access that the spec lacks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_more: bool,
}

impl Ahead {
    pub const MOST_REFUSED: usize = 64;
}

impl Host {
    /// The agent's report that it is ahead of this object, until that is accepted.
    pub fn ahead(&self) -> Option<&Ahead> {
        self.status.as_ref()?.ahead.as_deref().filter(|ahead| self.spec.resumed.as_deref() != Some(&ahead.id))
    }
}

impl GateSpec {
    /// The restore that waits for `drover resume`.
    pub fn open_restore(&self) -> Option<&Restore> {
        self.restore.as_deref().filter(|restore| restore.resumed_at.is_none())
    }

    /// `sign` says what showed the restore. A person's own pause keeps its words.
    pub fn pause_for_restore(&mut self, sign: &str, now: Timestamp) -> &mut Restore {
        let reason = format!("{sign:.160}, as after a restore of etcd");
        self.pause.get_or_insert(Mark { by: names::CONTROLLER.into(), at: time(now), reason });
        let restore = self.restore.get_or_insert_default();
        restore.resumed_at = None;
        restore
    }
}
