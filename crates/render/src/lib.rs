//! Turns manifests into the bundle that a host applies.
