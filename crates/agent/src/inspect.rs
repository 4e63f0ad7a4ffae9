//! The checks that come before a join, and the host's description of itself. Changes nothing.
//!
//! No message holds a measurement, so that a retry repeats it and the status stays as it is.

use std::fs;
use std::net::{IpAddr, UdpSocket};
use std::path::Path;

use drover_api::names::is_node_name;
use drover_api::remote::{Facts, ForeignKubelet};
use drover_api::settings::ApiAccess;
use jiff::{SignedDuration, Timestamp};

use crate::client::Client;
use crate::failure::{Failure, FileContext, Result};
use crate::ledger::Ledger;
use crate::state::{BUNDLE_LEDGER_PATH, STATE_DIR, State};
use crate::system::{kubelet, occupancy, platform, resolver};

/// Certificates are backdated by five minutes. A clock further off than this is not being synchronised.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(60);
/// In MiB: a kubelet and the agent; containerd's packages; a first image; room for small files.
const NEEDED_SPACE: [(&str, u64); 6] = [
    ("/opt/drover/bin", 150),
    ("/usr/bin", 150),
    ("/var/lib/containerd", 50),
    ("/var/lib/kubelet", 1),
    (STATE_DIR, 1),
    ("/etc", 1),
];
/// What the schema of [`Facts`] admits.
const ADDRESS_LIMIT: usize = 64;

pub fn inspect(api: &ApiAccess) -> Result<Facts> {
    inspect_as(api, None, false)
}

/// A machine that drover made takes its Instance's `name`, whatever its cloud has called the host. One that `is_node`
/// already has its Node's.
pub fn inspect_as(api: &ApiAccess, name: Option<String>, is_node: bool) -> Result<Facts> {
    let operating_system = platform::operating_system()?;
    let architecture = platform::architecture()?;
    if !Path::new("/run/systemd/system").is_dir() {
        return Err(Failure::new("UnsupportedOS", "this host was not booted with systemd, which drover needs"));
    }
    let state = State::load()?;
    // A node that only wants new credentials has its programs already.
    if state.is_none() {
        NEEDED_SPACE.iter().try_for_each(|(path, mebibytes)| check_space(Path::new(path), *mebibytes))?;
    }
    let client = Client::new(api);
    check_clock(client.server_time()?, Timestamp::now())?;

    let is_ours = !Ledger::open(BUNDLE_LEDGER_PATH)?.record().kubelets.is_empty();
    let foreign = if is_ours { None } else { kubelet::find()? };
    if state.is_none() && foreign.is_none() && !is_node {
        occupancy::refuse_hidden_kubelet()?;
    }
    let known_name = state.as_ref().map(|state| state.node_name.clone()).or(name);
    let route_address = route_address(client.endpoint())?;
    Ok(Facts {
        node_name: node_name(known_name.or_else(|| foreign.as_ref()?.node_name.clone()))?,
        machine_id: machine_id()?,
        operating_system: operating_system.name,
        architecture: architecture.into(),
        addresses: addresses(route_address)?,
        route_address: route_address.to_string(),
        join_id: state.map(|state| state.join_id),
        foreign_kubelet: foreign.map(|found| match found.setup.trusts(&api.certificate_authority) {
            true => ForeignKubelet::ThisCluster,
            false => ForeignKubelet::OtherCluster,
        }),
    })
}

fn check_space(path: &Path, mebibytes: u64) -> Result<()> {
    let existing = path.ancestors().find(|it| it.exists()).unwrap_or(path);
    let space = rustix::fs::statvfs(existing).cannot("examine", existing)?;
    // A filesystem without a fixed number of inodes reports none.
    let has_inodes = space.f_files == 0 || space.f_favail > 0;
    if has_inodes && space.f_bavail.saturating_mul(space.f_frsize) >= mebibytes << 20 {
        return Ok(());
    }
    let lack = if has_inodes { format!("less than {mebibytes} MiB free") } else { "no free inodes".into() };
    Err(Failure::new("DiskFull", format!("the disk for {} has {lack}; free some space there", path.display())))
}

fn check_clock(server: Option<Timestamp>, now: Timestamp) -> Result<()> {
    let Some(server) = server.filter(|server| now.duration_since(*server).abs() > CLOCK_TOLERANCE) else {
        return Ok(());
    };
    let message = format!(
        "this host's clock is more than {} s {} the API server's; synchronise it, for example with timedatectl set-ntp true",
        CLOCK_TOLERANCE.as_secs(),
        if now > server { "ahead of" } else { "behind" }
    );
    Err(Failure::new("ClockSkew", message))
}

fn node_name(known: Option<String>) -> Result<String> {
    let name = known.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().trim().to_lowercase());
    if is_node_name(&name) && name.split('.').next() != Some("localhost") {
        return Ok(name);
    }
    let cure = "give the host a DNS name of its own, of at most 63 characters, with hostnamectl set-hostname";
    Err(Failure::new("InvalidNodeName", format!("{name:?} cannot name a node; {cure}")))
}

fn machine_id() -> Result<String> {
    let id = fs::read_to_string("/etc/machine-id").unwrap_or_default();
    match hex::decode(id.trim()) {
        Ok(bytes) if bytes.len() == 16 => Ok(id.trim().into()),
        _ => Err(Failure::new("MachineIdMissing", "/etc/machine-id holds no ID; run systemd-machine-id-setup")),
    }
}

/// Connecting a UDP socket asks the routing table and sends nothing.
fn route_address(endpoint: &str) -> Result<IpAddr> {
    let source = || {
        resolver::sockets(&endpoint.parse().ok()?).into_iter().find_map(|target| {
            let socket = UdpSocket::bind(if target.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
            socket.connect(target).and_then(|()| socket.local_addr()).ok()
        })
    };
    let missing = || Failure::new("ApiUnreachable", format!("this host has no route to {endpoint}; add one"));
    source().map(|address| address.ip()).ok_or_else(missing)
}

/// The route's address comes first, so that the limit never cuts it off.
fn addresses(route_address: IpAddr) -> Result<Vec<String>> {
    let interfaces = if_addrs::get_if_addrs().cannot("list", "the network interfaces")?;
    // In IPVS mode kube-proxy puts every Service's address on this interface.
    let own = interfaces.iter().filter(|it| !it.is_loopback() && !it.is_link_local() && it.name != "kube-ipvs0");
    let mut addresses: Vec<_> = own.map(if_addrs::Interface::ip).collect();
    addresses.sort_by_key(|address| (*address != route_address, *address));
    addresses.dedup();
    Ok(addresses.iter().take(ADDRESS_LIMIT).map(IpAddr::to_string).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drifting_clock_gives_the_same_message_each_time() {
        let check = |host| check_clock(Some(Timestamp::UNIX_EPOCH), Timestamp::from_second(host).unwrap());
        assert_eq!((check(60), check(-60)), (Ok(()), Ok(())));
        assert_eq!(check(61), check(900));
        assert!(check(61).unwrap_err().reason.message.contains("ahead of"));
        assert!(check(-61).unwrap_err().reason.message.contains("behind"));
    }

    #[test]
    fn names_that_no_node_should_have_are_refused() {
        for name in ["localhost", "localhost.localdomain", "my_host", ""] {
            assert_eq!(node_name(Some(name.into())).unwrap_err().reason.code, "InvalidNodeName");
        }
    }
}
