//! The parts of a Linux host that the agent reads and changes, one module each.

pub mod command;
pub mod cri;
pub mod files;
pub mod journal;
pub mod kernel;
pub mod kubelet;
pub mod kubelet_unit;
pub mod occupancy;
pub mod packages;
pub mod platform;
pub mod resolver;
pub mod swap;
pub mod systemd;
