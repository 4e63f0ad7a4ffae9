//! Watches the cluster for the planner and carries out its actions.
