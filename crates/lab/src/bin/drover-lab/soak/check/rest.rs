//! What holds once the faults are over: all is as declared, nothing is left behind, and nothing more is written.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Case, Verdict, is_in_service, is_open};
use crate::soak::audit::{group, items, name, text};
use crate::soak::diary::{Ending, STRANGER};

/// What is not yet as it should be, as far as the API server and the cloud tell.
pub fn unsettled(ending: &Ending) -> Vec<String> {
    let mut verdict = Verdict::default();
    is_as_declared(ending, &mut verdict);
    has_no_leftovers(ending, &mut verdict);
    verdict.violations
}

pub fn converges(case: &Case<'_>, verdict: &mut Verdict) {
    let ending = &case.diary.ending;
    is_as_declared(ending, verdict);
    for node in names(ending, "Node") {
        let mark = ending.hosts.iter().find(|host| host.name == node).map(|host| &host.mark);
        verdict.require(mark == Some(&ending.mark), || format!("{node} has run script {mark:?}, not {}", ending.mark));
    }
}

pub fn leaks_nothing(case: &Case<'_>, verdict: &mut Verdict) {
    let (ending, nodes) = (&case.diary.ending, names(&case.diary.ending, "Node"));
    has_no_leftovers(ending, verdict);
    for host in ending.hosts.iter().filter(|host| !nodes.contains(host.name.as_str())) {
        verdict.require(host.traces.is_empty(), || format!("{} is no node, and has {:?}", host.name, host.traces));
    }
}

pub fn is_quiet(case: &Case<'_>, verdict: &mut Verdict) {
    let Some((from, to)) = case.diary.ending.rest else {
        return verdict.require(false, || "the cluster never came to rest".into());
    };
    let write = case.requests.iter().find(|request| request.breaks_rest() && (from..=to).contains(&request.completed));
    verdict.require(write.is_none(), || write.map(|write| format!("{write} disturbs the rest")).unwrap_or_default());
}

fn all<'a>(ending: &'a Ending, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    ending.objects.iter().filter(move |object| object["kind"] == kind)
}

fn names<'a>(ending: &'a Ending, kind: &'a str) -> BTreeSet<&'a str> {
    all(ending, kind).map(name).collect()
}

fn phase(instance: &Value) -> &str {
    text(&instance["status"]["currentStatus"]["phase"])
}

fn is_as_declared(ending: &Ending, verdict: &mut Verdict) {
    for operation in all(ending, "Operation") {
        let reason = text(&operation["status"]["reason"]["code"]);
        verdict.require(!is_open(operation), || format!("Operation {} is open ({reason})", name(operation)));
    }
    for node in all(ending, "Node") {
        verdict.require(is_in_service(node), || format!("{} is out of service", name(node)));
    }
    for workload in all(ending, "Deployment").chain(all(ending, "StatefulSet")) {
        let is_whole = workload["status"]["readyReplicas"] == workload["spec"]["replicas"];
        verdict.require(is_whole, || format!("{} lacks pods", name(workload)));
    }
    // Each of its pods needs a machine.
    let machines =
        all(ending, "Deployment").find(|it| name(it) == "batch").and_then(|it| it["spec"]["replicas"].as_u64());
    for declared in all(ending, "NodeGroup") {
        let (title, status) = (name(declared), &declared["status"]);
        let wanted = declared["spec"]["staticInstances"]["count"].as_u64().or(machines).unwrap_or_default();
        let size = all(ending, "Node").filter(|node| group(node) == title).count() as u64;
        verdict.require(size == wanted, || format!("{title} has {size} nodes, not {wanted}"));
        verdict.require(status["halt"].is_null(), || format!("{title} is halted"));
        for host in all(ending, "Host").filter(|host| host["spec"]["group"] == title) {
            let report = &host["status"];
            let is_well = ["partialRevision", "failure", "diskFailure"].iter().all(|field| report[field].is_null());
            let is_current = is_well && report["appliedRevision"] == status["targetRevision"];
            verdict.require(is_current, || format!("{} lacks its revision, or reports a failure", name(host)));
        }
    }
}

fn has_no_leftovers(ending: &Ending, verdict: &mut Verdict) {
    let mut require_none = |what: &str, mut found: Vec<&str>| {
        found.sort_unstable();
        verdict.require(found.is_empty(), || format!("{what}: {}", found.join(", ")));
    };
    let (nodes, hosts) = (names(ending, "Node"), names(ending, "Host"));
    let is_used = |part: &&str| all(ending, "Gate").any(|gate| !gate["spec"][part].is_null());
    let parts = ["slots", "reservations", "orders", "freezes", "excused", "pause"];
    require_none("the Gate has", parts.into_iter().filter(is_used).collect());
    require_none("a Node or a Host without the other", nodes.symmetric_difference(&hosts).copied().collect());
    require_none("JoinRequests", names(ending, "JoinRequest").into_iter().collect());

    let is_marked = |node: &&Value| {
        node["metadata"]["annotations"]["drover.dev/cordoned-by"].is_string()
            || items(&node["spec"]["taints"]).iter().any(|taint| !text(&taint["key"]).starts_with("example.com/"))
    };
    require_none("marks on nodes", all(ending, "Node").filter(is_marked).map(name).collect());
    let is_astray = |it: &&Value| phase(it) != if nodes.contains(name(it)) { "Running" } else { "Pending" };
    require_none("StaticInstances in between", all(ending, "StaticInstance").filter(is_astray).map(name).collect());

    // One that has failed is its zone's record of that, for hours.
    let instances = Vec::from_iter(all(ending, "Instance").filter(|instance| phase(instance) != "Failed"));
    let serves = |machine: &str| {
        nodes.contains(machine) && instances.iter().any(|it| name(it) == machine && phase(it) == "Running")
    };
    let machines = BTreeSet::from_iter(ending.machines.iter().map(String::as_str).filter(|it| *it != STRANGER));
    require_none("machines that are no nodes", machines.iter().copied().filter(|it| !serves(it)).collect());
    let recorded = instances.iter().map(|instance| name(instance));
    require_none("Instances without a machine", recorded.filter(|it| !machines.contains(it)).collect());

    let is_ownerless = |object: &&str| {
        let node = object.strip_prefix("agent-").or(object.strip_prefix("logs-"));
        let has_failed = |machine| all(ending, "Instance").any(|it| name(it) == machine && phase(it) == "Failed");
        node.is_some_and(|node| !nodes.contains(node))
            || object.strip_prefix("machine-").is_some_and(|it| !has_failed(it))
    };
    let belongings = names(ending, "ServiceAccount").into_iter().chain(names(ending, "Secret"));
    require_none("accounts and logs without an owner", belongings.filter(is_ownerless).collect());
    let is_target =
        |bundle: &str| all(ending, "NodeGroup").any(|it| bundle.ends_with(text(&it["status"]["targetRevision"])));
    let bundles = names(ending, "Secret").into_iter().filter(|secret| secret.starts_with("bundle-"));
    require_none("old bundles", bundles.filter(|bundle| !is_target(bundle)).collect());
}
