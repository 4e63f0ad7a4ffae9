//! What came of one attempt.

use super::{CloudAnswer, SshReport};
use drover_api::cloud::CloudError;
use drover_api::repair::PowerState;
use drover_api::status::Reason;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// A precondition failed: a guard, a conflict, an object that already exists or is gone.
    Stale,
    /// It failed, or nobody knows. It is tried again with back-off.
    Failed(Reason),
    /// An [`Effect::Evict`] was tried. These pods were refused; a pod that is gone is not among them.
    Evicted(Vec<EvictionRefusal>),
    /// An [`Effect::Ssh`] was tried, whatever came of it.
    Ssh(Box<SshReport>),
    /// An [`Effect::Probe`] was tried. The answer is yes, unless there is a reason.
    Probed(Option<Reason>),
    /// An [`Effect::Power`] was tried.
    Power(Result<PowerState, Reason>),
    /// An [`Effect::Cloud`] was tried.
    Cloud(Box<Result<CloudAnswer, CloudError>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct EvictionRefusal {
    /// `namespace/name`.
    pub pod: String,
    /// The API server's words, which name the PodDisruptionBudget.
    pub cause: String,
}
