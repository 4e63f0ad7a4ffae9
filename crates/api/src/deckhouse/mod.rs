//! Kinds that keep the schema of Deckhouse.
//!
//! A nested struct has no doc comment, because that would replace the description of the field that holds it.

pub mod node_group;
mod syntax;
