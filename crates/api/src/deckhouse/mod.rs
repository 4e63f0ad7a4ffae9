//! Kinds that keep the schema of Deckhouse.
//!
//! A nested struct has no doc comment, because that would replace the description of the field that holds it.

pub mod instance_class;
pub mod node_group;
pub mod node_group_configuration;
pub mod node_user;
pub mod syntax;
