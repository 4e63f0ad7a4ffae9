//! Parts that several statuses share.

use std::fmt;

use jiff::Timestamp;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The longest message that is stored, in bytes. An Event's note may have 1,024.
pub const MESSAGE_LIMIT: usize = 1000;

/// Why something waits or failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    /// The cause, as one CamelCase word.
    #[schemars(length(max = 64))]
    pub code: String,
    /// What is in the way, and what to do about it.
    #[schemars(length(max = 1000))]
    pub message: String,
}

impl Reason {
    /// Makes `message` one bounded line, since parts of it come from hosts and end up on terminals.
    pub fn new(code: &str, message: impl fmt::Display) -> Self {
        let mut code = code.to_owned();
        code.retain(|it| it.is_ascii_alphanumeric());
        code.truncate(64);
        let mut message = message.to_string().trim().replace(char::is_control, " ");
        if message.len() > MESSAGE_LIMIT {
            message.truncate(message.floor_char_boundary(MESSAGE_LIMIT - '…'.len_utf8()));
            message.push('…');
        }
        Self { code: if code.is_empty() { "Unknown".into() } else { code }, message }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Reason {}

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect.
    #[serde(rename = "type")]
    pub type_: String,
    /// True or False.
    pub status: String,
    /// The cause, as one CamelCase word.
    #[serde(default)]
    pub reason: String,
    /// The cause, for people.
    #[serde(default)]
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: Time,
}

impl Condition {
    /// Keeps the transition time of the condition in `previous` while its status stands.
    pub fn new(type_: &str, holds: bool, reason: Reason, previous: &[Condition], now: Timestamp) -> Self {
        let status = if holds { "True" } else { "False" };
        let unchanged = previous.iter().find(|old| old.type_ == type_ && old.status == status);
        Self {
            type_: type_.into(),
            status: status.into(),
            reason: reason.code,
            message: reason.message,
            last_transition_time: unchanged.map_or_else(|| time(now), |old| old.last_transition_time.clone()),
        }
    }

    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

/// `moment` as the API stores it, in whole seconds, so that a status equals itself after a round trip.
pub fn time(moment: Timestamp) -> Time {
    Time(Timestamp::from_second(moment.as_second()).unwrap_or(moment))
}

/// Names an object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NameReference {
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// The status of a kind that has nothing else to report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConditionsStatus {
    /// `Effective` is False while drover does not act on all of the object, and says why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_reason_is_one_bounded_line(code in any::<String>(), text in prop::collection::vec(any::<char>(), 0..1200)) {
            let reason = Reason::new(&code, text.into_iter().collect::<String>());
            prop_assert!(reason.message.len() <= MESSAGE_LIMIT);
            prop_assert!(!reason.message.contains(char::is_control));
            prop_assert!((1..=64).contains(&reason.code.len()));
        }
    }

    #[test]
    fn a_transition_time_moves_only_with_the_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let first = [Condition::new("Ready", false, Reason::new("A", "a"), &[], at(1))];
        assert_eq!(Condition::new("Ready", false, Reason::new("B", "b"), &first, at(2)).last_transition_time.0, at(1));
        assert_eq!(Condition::new("Ready", true, Reason::new("B", "b"), &first, at(2)).last_transition_time.0, at(2));
    }
}
