//! What differs between a restored etcd and the hosts and clouds, for `drover status` and `drover resume`.

use drover_api::cloud::CloudProvider;
use drover_api::deckhouse::node_user::NodeUser;
use drover_api::gate::{Gate, GateSpec};
use drover_api::host::Host;
use drover_api::names::SINGLETON;
use drover_api::restore::ETCD_RESTORED;
use drover_api::status::Reason;
use kube::ResourceExt;

use super::Problem;
use crate::terminal;

/// Users and machines are named in full, since a resume covers each of them.
pub fn differences(gate: &GateSpec, hosts: &[Host]) -> Vec<Problem> {
    let of_gate = |code, text: &str| Problem::new::<Gate>(SINGLETON, Reason::new(code, text));
    let restore = gate.open_restore();
    let headline = "etcd seems to have been restored; apply your current manifests, and then run `drover resume`";
    let mut problems = Vec::from_iter(restore.map(|_| of_gate(ETCD_RESTORED, headline)));

    let ahead = Vec::from_iter(hosts.iter().filter_map(|host| Some((host.name_any(), host.ahead()?.keeps_more))));
    let mut list = |code, names: Vec<String>, text| {
        problems.extend((!names.is_empty()).then(|| of_gate(code, &format!("{text}: {}", terminal::names(&names)))));
    };
    let (held, free) = ahead.iter().map(|(name, _)| name.clone()).partition(|name| gate.holds.contains_key(name));
    list("HostsAhead", free, "these hosts are ahead of the API, and take no orders and no new users until the resume");
    list("HeldHostsAhead", held, "these hosts say that they are ahead of the API, which counts once they are released");
    list(
        "AccessWouldEnd",
        ahead.iter().filter(|(_, keeps_more)| *keeps_more).map(|(name, _)| name.clone()).collect(),
        "the resume takes users or keys that are newer than the API off these hosts, unless you apply their NodeUsers",
    );

    for user in restore.iter().flat_map(|restore| &restore.users) {
        let text = format!(
            "the resume gives this user access that hosts no longer have; edit it, or `kubectl delete nodeuser {user}`"
        );
        problems.push(Problem::new::<NodeUser>(user, Reason::new("UserWouldReturn", text)));
    }
    for (provider, machines) in restore.iter().flat_map(|restore| &restore.machines) {
        problems.extend(machines.iter().map(|machine| {
            let text = format!(
                "machine {machine} has no Instance; after the resume it is deleted, unless it has a Node or you remove its tags"
            );
            Problem::new::<CloudProvider>(provider, Reason::new("MachineUnrecorded", text))
        }));
    }
    problems
}
