//! A real test cluster on one machine.
