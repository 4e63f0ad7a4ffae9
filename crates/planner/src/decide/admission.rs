//! Whether a host may have the name and addresses that it claims. What it says of itself is not trusted.

use std::net::IpAddr;

use drover_api::deckhouse::node_group::NodeType;
use drover_api::hash::sha256_hex;
use drover_api::host::{Host, HostSpec, Identity};
use drover_api::names;
use drover_api::remote::{Facts, ForeignKubelet};
use drover_api::settings::Settings;
use drover_api::static_instance::normal_address;

use super::{cloud, host};
use crate::action::{Action, Effect, Guard};
use crate::index::Index;
use crate::object::{Kind, Node, Source, SourceData, name};
use crate::view::View;
use crate::why::Why;

/// The identity of a bare host.
pub(super) fn admit_bare(view: &View<'_>, settings: &Settings, facts: &Facts, join_id: &str) -> Result<Identity, Why> {
    let name = facts.node_name.clone();
    match (&facts.join_id, facts.foreign_kubelet) {
        (Some(_), _) => return Err(Why::AlreadyJoined { name }),
        (_, Some(ForeignKubelet::ThisCluster)) => return Err(Why::AlreadyInCluster { name }),
        (_, Some(ForeignKubelet::OtherCluster)) => return Err(Why::InAnotherCluster),
        (None, None) => {}
    }
    if !is_fit_name(settings, &name) {
        return Err(Why::InvalidNodeName { name });
    }
    let is_ordered = view.machine(&name).is_some_and(|instance| !instance.spec.foreign && join_id != name);
    if view.node(&name).is_some() || view.host(&name).is_some() || is_ordered {
        return Err(Why::NameTaken { name });
    }
    let addresses = node_addresses(settings, facts)?;
    for address in &addresses {
        if let Some(owner) = owner_of(view, settings, *address, &name) {
            return Err(Why::AddressTaken { address: address.to_string(), owner });
        }
    }
    Ok(identity(facts, join_id, &addresses))
}

/// The identity of a host that something else joined to this cluster.
pub(super) fn admit_joined(
    view: &View<'_>,
    settings: &Settings,
    facts: &Facts,
    join_id: &str,
) -> Result<Identity, Why> {
    let name = facts.node_name.clone();
    if facts.foreign_kubelet == Some(ForeignKubelet::OtherCluster) {
        return Err(Why::InAnotherCluster);
    }
    let node = view.node(&name).filter(|_| facts.foreign_kubelet.is_some()).ok_or(Why::NotJoined { name })?;
    admit_node(view, settings, node, facts, join_id)
}

/// The identity of a host that is known to be this node.
pub(super) fn admit_node(
    view: &View<'_>,
    settings: &Settings,
    node: &Node,
    facts: &Facts,
    join_id: &str,
) -> Result<Identity, Why> {
    let name = node.id.name.clone();
    if node.machine_id != facts.machine_id || node.stored_identity().is_some() || view.host(&name).is_some() {
        return Err(Why::NameTaken { name });
    }
    if !names::is_node_name(&name) {
        return Err(Why::InvalidNodeName { name });
    }
    // A kubelet writes its own addresses, so those that are also someone else's get no certificate.
    let addresses = parse(&node.addresses).filter(|address| owner_of(view, settings, *address, &name).is_none());
    Ok(Identity { keeps_kubelet: true, ..identity(facts, join_id, &addresses.collect::<Vec<_>>()) })
}

/// Gives a bare host what its group's type says of clouds. `seed` is what Deckhouse makes its provider ID from.
pub(super) fn place(view: &View<'_>, group: &str, seed: &str, identity: Identity) -> Identity {
    let is_static = view.group(group).is_none_or(|terms| terms.spec.node_type == NodeType::Static);
    // This form tells a cloud-controller-manager that the node is none of its own.
    let provider_id = is_static.then(|| format!("static:///{}", sha256_hex(seed.as_bytes())));
    Identity { provider_id, external_cloud: cloud::foreign::has_manager(view, group), ..identity }
}

/// Creating the Host is what takes the name.
pub(super) fn create_host(view: &View<'_>, name: &str, group: &str, identity: Identity) -> Action {
    let mut spec = HostSpec::new(group, identity);
    host::order_join(view, &mut spec);
    host::keep_current(view, &mut spec);
    Action::new(Effect::CreateHost { name: name.into(), spec: Box::new(spec) }).guarded(node_as_seen(view, name))
}

/// For a decision that rests on which Node, if any, has a name.
pub(super) fn node_as_seen(view: &View<'_>, name: &str) -> Guard {
    Guard::NodeIs { name: name.into(), uid: view.node(name).map(|node| node.id.uid.clone()) }
}

fn identity(facts: &Facts, join_id: &str, addresses: &[IpAddr]) -> Identity {
    Identity {
        join_id: join_id.into(),
        machine_id: facts.machine_id.clone(),
        addresses: addresses.iter().map(ToString::to_string).collect(),
        provider_id: None,
        public_key: None,
        keeps_kubelet: false,
        instance: None,
        machine: None,
        external_cloud: false,
    }
}

/// The cluster's CA signs a node's name, so a name under which clients trust that CA is not to be had.
pub(super) fn is_fit_name(settings: &Settings, name: &str) -> bool {
    let is_a_service = name.ends_with(".svc") || name.ends_with(&format!(".svc.{}", settings.dns_domain));
    let is_reserved = ["localhost", "localhost.localdomain", "kubernetes", "kubernetes.default"].contains(&name)
        || settings.api.hosts().any(|host| normal_address(host) == name);
    names::is_node_name(name) && name.parse::<IpAddr>().is_err() && !is_a_service && !is_reserved
}

fn parse(addresses: &[String]) -> impl Iterator<Item = IpAddr> {
    addresses.iter().filter_map(|address| address.parse::<IpAddr>().ok()).map(|address| address.to_canonical())
}

/// At most one address per IP family, the preferred one first.
fn node_addresses(settings: &Settings, facts: &Facts) -> Result<Vec<IpAddr>, Why> {
    let routed = parse(std::slice::from_ref(&facts.route_address)).next();
    let own: Vec<IpAddr> = routed
        .into_iter()
        .chain(parse(&facts.addresses))
        .filter(|ip| !ip.is_loopback() && !ip.is_unspecified())
        .collect();
    let mut chosen: Vec<IpAddr> =
        routed.filter(|address| settings.node_networks.is_empty() && own.contains(address)).into_iter().collect();
    for network in &settings.node_networks {
        let is_new_family = |address: &&IpAddr| chosen.iter().all(|other| other.is_ipv4() != address.is_ipv4());
        chosen.extend(own.iter().filter(is_new_family).find(|address| network.contains(*address)).copied());
    }
    if chosen.is_empty() { Err(Why::NoAddressInNetworks { addresses: facts.addresses.join(", ") }) } else { Ok(chosen) }
}

fn owner_of(view: &View<'_>, settings: &Settings, address: IpAddr, claimant: &str) -> Option<String> {
    let text = address.to_string();
    let nodes = view.find::<Node>(Index::NodesByAddress, &text).map(|node| node.id.name.as_str());
    let hosts = view.find::<Host>(Index::HostsByAddress, &text).map(|host| name(&host.metadata));
    if let Some(other) = nodes.chain(hosts).find(|other| *other != claimant) {
        return Some(format!("node {other}"));
    }
    let behind_balancer = view.get::<SourceData>(Kind::Source(Source::ApiEndpoints), "").map(|slice| &slice.values);
    let mut api = settings.api.clone();
    api.endpoints.extend(behind_balancer.into_iter().flatten().cloned());
    let is_api_server = api.hosts().any(|host| normal_address(host) == text);
    if is_api_server && !view.node(claimant).is_some_and(Node::is_control_plane) {
        return Some("the API server".into());
    }
    let network = settings.cluster_networks.iter().find(|network| network.contains(&address))?;
    Some(format!("the cluster's Service or pod network {network}"))
}
