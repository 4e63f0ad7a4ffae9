//! The snapshot and every decision, as pure functions.
