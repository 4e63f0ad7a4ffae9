//! A real Kubernetes control plane and real Linux hosts on one machine, for the demo, tests and benchmarks.
//!
//! A [`Lab`] is a folder of state and the processes recorded in it, so any process can open one by name, and take it
//! down after a crash. Each lab has network namespaces of its own with no route out, which is why all labs can use the
//! same addresses. Tests start with [`test_with_hosts`] or [`test_with_control_plane`].

mod assets;
mod audit;
mod bmc;
mod boot;
pub mod browser;
mod caller;
mod cloud;
mod cloud_host;
mod control_plane;
mod disk;
mod drover;
mod file_server;
mod host;
pub mod image;
mod kubectl;
mod lab;
pub mod manifests;
mod mirror;
pub mod monitoring;
pub mod network;
mod openstack;
mod pki;
mod plain_join;
mod power_log;
mod process;
mod recording;
mod seed;
mod signing;
mod ssh_tap;
mod testing;
mod wait;

pub use assets::{KUBERNETES_VERSION, helm, openstack_python, prepare_assets};
pub use audit::AuditedWrite;
pub use bmc::BmcFault;
pub use caller::{Answer, Caller};
pub use cloud::{CloudCall, CloudFault, CloudOperation, LabCloud, LabMachine, Machines};
pub use control_plane::ApiServer;
pub use drover::{Controller, RunningCommand};
pub use drover_api::cloud::CloudKind;
pub use host::{Account, Host, HostSpec, PASSWORD};
pub use kubectl::{Kubectl, condition, is_ready};
pub use lab::{Lab, Mode};
pub use mirror::{IMAGE, Mirror};
pub use power_log::{Power, PowerEvent};
pub use recording::Recording;
pub use signing::certificate_request;
pub use ssh_tap::SshTap;
pub use testing::{test_with_bare_cluster, test_with_control_plane, test_with_hosts, test_without_cluster};
pub use wait::{PATIENCE, wait_until};
