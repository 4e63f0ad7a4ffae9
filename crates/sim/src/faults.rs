//! What goes wrong between the planner and the cluster.

use drover_planner::action::{Effect, Target};
use drover_planner::object::Kind;
use jiff::SignedDuration;

use crate::rng::Rng;

/// No decision lands later than this after the truth that it rests on has changed: a watch's lag and an action's
/// delay together. The checker forgives what no controller could have known within it.
pub const STALENESS: SignedDuration = SignedDuration::from_secs(20);
pub const LATEST_CALL: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_LAG_SECONDS: usize = 12;
const LONGEST_DELAY_SECONDS: usize = 6;

/// The default is none. Chances are in percent.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    pub watch_lag: SignedDuration,
    /// Before an action is carried out, before its reply arrives, and for the work of an SSH task.
    pub action_delay: SignedDuration,
    pub failed_writes: usize,
    /// Every write of the controller to this kind is refused, as by somebody's webhook.
    pub refused_kind: Option<Kind>,
    pub lost_replies: usize,
    pub cut_connections: usize,
    pub throttled_calls: usize,
    /// The API server refuses what must be read or written before a machine is asked for.
    pub hinders_creations: bool,
    /// A call to the cloud times out, and lands all the same, up to [`LATEST_CALL`] later.
    pub late_calls: usize,
    pub crashes: usize,
    /// The controller crashes right after the action with this number.
    pub crash_after: Option<usize>,
    /// Or while the call to the cloud with this number is on its way. Lists do not count.
    pub crash_during_call: Option<usize>,
    pub sabotage: Option<Sabotage>,
}

/// Breaks something that safety rests on, to prove that the checker notices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    IgnoreVersions,
    IgnoreGuards,
    /// Each write of the Gate gives every open Operation a slot.
    GrantEverySlot,
    ReadEveryHostAsOff,
    /// A cloud that promises to create once does not.
    CreateEveryTime,
    /// Each write of the Gate has a twin for each order.
    OrderTwice,
    /// Each deletion names the cloud's first machine.
    DeleteAnyMachine,
    ReadEveryMachineAsGone,
}

impl Faults {
    /// Each kind is left out of some runs, so that the others get far enough to matter.
    pub(crate) fn random(rng: &mut Rng) -> Self {
        let mut up_to = |most: usize| if rng.percent(70) { rng.below(most + 1) } else { 0 };
        Self {
            watch_lag: SignedDuration::from_secs(up_to(LONGEST_LAG_SECONDS) as i64),
            action_delay: SignedDuration::from_secs(up_to(LONGEST_DELAY_SECONDS) as i64),
            failed_writes: up_to(10),
            lost_replies: up_to(10),
            cut_connections: up_to(30),
            crashes: up_to(3),
            throttled_calls: up_to(20),
            late_calls: up_to(15),
            ..Self::default()
        }
    }

    pub(crate) fn refuses(&self, effect: &Effect) -> bool {
        self.refused_kind.is_some_and(|refused| matches!(effect.target(), Target::Object(kind, _) if kind == refused))
    }
}
