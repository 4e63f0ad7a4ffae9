//! Deletes the oldest of the Operations that have ended.

use super::operation::phase_began;
use crate::action::Action;
use crate::object::{Id, Kind};
use crate::view::View;
use drover_api::operation::Operation;

/// How many ended Operations are kept.
const HISTORY: usize = 200;

pub(super) fn prune(view: &View<'_>) -> Vec<Action> {
    let mut ended: Vec<_> =
        view.all::<Operation>(Kind::Operation).filter(|operation| !operation.phase().is_open()).collect();
    ended.sort_by_key(|operation| std::cmp::Reverse(phase_began(operation)));
    ended
        .into_iter()
        .skip(HISTORY)
        .map(|operation| Action::delete(Kind::Operation, &Id::from(&operation.metadata)))
        .collect()
}
