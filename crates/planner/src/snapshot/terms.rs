use drover_api::deckhouse::node_group::{Halt, NodeGroup, NodeGroupSpec};
use drover_api::names;
use jiff::Timestamp;

use crate::object::{annotation, created};

/// What a group asks of its members.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct GroupTerms<'a> {
    pub spec: &'a NodeGroupSpec,
    pub target_revision: Option<&'a str>,
    pub last_good_revision: Option<&'a str>,
    pub halt: Option<&'a Halt>,
    pub disruption: Option<&'a Halt>,
    pub retry: &'a str,
    pub rollout_id: &'a str,
    pub provider: Option<&'a str>,
    pub created: Timestamp,
}

impl<'a> GroupTerms<'a> {
    /// A group that is being deleted is as good as gone.
    pub fn of(group: &'a NodeGroup) -> Option<Self> {
        let status = group.status.as_ref();
        group.metadata.deletion_timestamp.is_none().then_some(Self {
            spec: &group.spec,
            target_revision: status.and_then(|status| status.target_revision.as_deref()),
            last_good_revision: status.and_then(|status| status.last_good_revision.as_deref()),
            halt: status.and_then(|status| status.halt.as_ref()),
            disruption: status.and_then(|status| status.disruption.as_ref()),
            retry: annotation(&group.metadata, names::RETRY_ANNOTATION).unwrap_or_default(),
            rollout_id: annotation(&group.metadata, names::ROLLOUT_ANNOTATION).unwrap_or_default(),
            provider: annotation(&group.metadata, names::PROVIDER_ANNOTATION),
            created: created(&group.metadata),
        })
    }

    /// How many StaticInstances it wants, if it takes any.
    pub fn count(self) -> Option<usize> {
        self.spec.static_instances.as_ref().map(|instances| instances.count as usize)
    }
}
