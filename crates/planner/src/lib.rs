//! The snapshot and every decision. No I/O, no clock, nothing async.
//!
//! A [`Planner`] is told [`Event`]s and the time, and answers with [`Action`]s. Planning is split into scopes, such
//! as one node or one group. A scope is a pure function of what it reads from the snapshot; those reads are recorded,
//! so an event replans just the scopes that read what it changed.

pub mod action;
pub mod object;
pub mod overview;

mod attempts;
mod decide;
mod index;
mod planner;
mod scope;
mod settings;
mod snapshot;
mod view;
mod why;

pub use action::{Action, Outcome};
pub use decide::cloud::MachinePreview;
pub use decide::preview::{Preview, PreviewedNode};
pub use decide::window::current_or_next as current_or_next_window;
pub use object::Event;
pub use overview::Overview;
pub use planner::Planner;
pub use settings::{Rendered, render_offline};
