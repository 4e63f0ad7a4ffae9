//! Runs the real planner against a modelled cluster, on virtual time. A seed decides everything.
//!
//! - [`cluster`] is the truth: the API store, the servers, the pods, and what a user can do to them.
//! - [`Sim`] stands where the controller does. It feeds planners through watches that lag, carries out their
//!   actions late and out of order, and injects [`Faults`].
//! - [`check`] judges every write by the truth alone. It shares no decision with the planner.
//! - [`story`] makes up a user's day from a seed, heals every fault, and expects the cluster to come to rest.
//!
//! `DROVER_SEED=7 cargo test -p drover-sim seeds -- --nocapture` replays one seed and prints each step.
//! `./dev seeds 0..100000` runs many.
//!
//! A new feature adds its effect to `cluster/effects.rs`, its rule to `check`, and its user's move to `story/moves.rs`.

// Only its own tests run it, and a second, optimised build would cost a minute.
#![cfg(test)]

pub mod check;
pub mod cluster;
pub mod story;

mod faults;
mod rng;
mod sim;
mod term;
mod tests;

pub use faults::{Faults, Sabotage};
pub use sim::Sim;

/// The system's takes a fifth of a story's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
