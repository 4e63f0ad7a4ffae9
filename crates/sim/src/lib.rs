//! A seeded simulator that runs the planner against a modelled cluster.
