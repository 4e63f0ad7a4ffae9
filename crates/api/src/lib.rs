//! Resource types, the bundle format and well-known names. No I/O.
//!
//! Doc comments on resource fields become the text of `kubectl explain`.

#![expect(clippy::duplicated_attributes, reason = "printer columns of one type are not duplicates")]

pub mod adoption;
pub mod agent_life;
pub mod agent_store;
pub mod bundle;
pub mod cloud;
pub mod crds;
pub mod deckhouse;
pub mod fleet;
pub mod gate;
pub mod hash;
pub mod host;
pub mod join_request;
pub mod labels;
pub mod names;
pub mod operation;
pub mod policy;
pub mod remote;
pub mod repair;
pub mod restore;
pub mod run_log;
pub mod secret;
pub mod settings;
pub mod ssh_credentials;
pub mod static_instance;
pub mod status;
pub mod text_map;
pub mod units;
