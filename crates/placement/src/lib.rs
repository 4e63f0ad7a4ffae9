//! Where the scheduler would let pods run, and which machines they need: a model of kube-scheduler's filters.
//!
//! A [`Shape`] is all that the filters read of a pod, and a [`Site`] all that they read of a node. A [`Model`] borrows
//! both for the length of one decision: [`Model::grow`] finds machines for pending pods, and [`Model::try_remove`] finds
//! other nodes for the pods of one. Scores and preemption are not modelled, so the scheduler may choose another of the
//! nodes that it allows.

mod census;
mod exchange;
mod filters;
mod grow;
mod market;
mod misfit;
mod model;
mod node;
mod node_rules;
mod pod_rules;
mod requests;
mod resources;
mod selector;
mod shape;
mod shrink;
mod tally;
#[cfg(test)]
mod tests;

pub use exchange::Exchange;
pub use grow::{Growth, Verdict};
pub use market::Offer;
pub use misfit::Misfit;
pub use model::Model;
pub use node::{NodeId, Site};
pub use node_rules::NodeTerms;
pub use resources::Resources;
pub use shape::Shape;
