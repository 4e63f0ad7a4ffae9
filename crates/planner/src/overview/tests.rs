use drover_api::deckhouse::node_group::NodeGroup;
use drover_api::gate::{Gate, Leader};
use drover_api::names::GROUP_LABEL;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::object::{Id, Object, Readiness};
use crate::{Event, Planner};

fn overview(objects: impl IntoIterator<Item = Object>) -> Overview {
    let mut planner = Planner::new(Leader::default());
    objects.into_iter().for_each(|object| planner.observe(Event::Seen(object), Timestamp::UNIX_EPOCH));
    planner.overview()
}

fn object<T: DeserializeOwned + Into<Object>>(name: &str, spec: Value, status: Value) -> Object {
    serde_json::from_value::<T>(json!({"metadata": {"name": name}, "spec": spec, "status": status})).unwrap().into()
}

fn group(instances: u32) -> Object {
    let spec = json!({"nodeType": "Static", "staticInstances": {"count": 2}});
    object::<NodeGroup>("worker", spec, json!({"instances": instances, "desired": 2}))
}

fn node(name: &str, readiness: Readiness, unschedulable: bool) -> Object {
    let (id, labels) =
        (Id { name: name.into(), ..Id::default() }, [(GROUP_LABEL.into(), "worker".into())].into_iter().collect());
    Node { id, labels, readiness, unschedulable, ..Node::default() }.into()
}

fn operation(node: &str, type_: &str, reason: &str) -> Object {
    let spec = json!({"node": node, "type": type_, "cause": "Manual", "requestedBy": "ann"});
    object::<Operation>(node, spec, json!({"phase": "Draining", "reason": {"code": reason, "message": ""}}))
}

fn problems(overview: &Overview) -> Vec<String> {
    overview.problems.iter().map(|it| format!("{}/{} {:?} {}", it.group, it.node, it.problem, it.reason)).collect()
}

#[test]
fn only_a_node_that_was_up_and_is_being_disrupted_is_in_maintenance() {
    let slot = |node, pool| json!({"node": node, "group": "worker", "operation": node, "pool": pool});
    let slots = [slot("rebooting", "Budget"), slot("updating", "Budget"), slot("rescued", "Repair")];
    let Object::Node(mut drained) = node("drained", Readiness::Silent, true) else { unreachable!() };
    std::sync::Arc::make_mut(&mut drained).annotations.insert(DRAINED_ANNOTATION.into(), "ann".into());
    let down = ["rebooting", "updating", "rescued", "waiting"].map(|name| node(name, Readiness::Silent, false));
    let overview = overview(down.into_iter().chain([
        group(2),
        node("well", Readiness::Ready, false),
        node("cordoned", Readiness::Ready, true),
        Object::Node(drained),
        operation("rebooting", "Reboot", "Rebooting"),
        operation("updating", "Update", "Applying"),
        operation("rescued", "Reboot", "Examining"),
        operation("waiting", "Reboot", "Paused"),
        object::<Gate>("default", json!({"leader": {"identity": "", "epoch": 0}, "slots": slots}), Value::Null),
    ]));
    let in_state = |state| Vec::from_iter(overview.members.iter().filter(|it| it.1.state == state).map(|it| &**it.0));
    let expected =
        [vec!["well"], vec!["cordoned"], vec!["drained", "rebooting"], vec!["rescued", "updating", "waiting"]];
    assert_eq!(NodeState::ALL.map(in_state), expected);
    assert_eq!(overview.problems.len(), 3);
}

#[test]
fn a_node_is_named_once_for_each_of_its_problems() {
    let overview = overview([
        group(2),
        node("a", Readiness::Silent, false),
        operation("a", "Update", "AgentSilent"),
        node("b", Readiness::NotReady("PLEG".into()), false),
        operation("b", "Repair", "Frozen"),
        node("c", Readiness::Ready, true),
        operation("c", "Drain", "EvictionRefused"),
        node("d", Readiness::Ready, false),
        operation("d", "Update", "Frozen"),
    ]);
    let expected = [
        "worker/a Unreachable NodeUnreachable",
        "worker/b NotReady NodeNotReady",
        "worker/b RepairFrozen Frozen",
        "worker/c DrainBlocked EvictionRefused",
    ];
    assert_eq!(problems(&overview), expected);
}

#[test]
fn a_freeze_holds_back_the_repair_of_the_failed_nodes_that_it_covers() {
    let mark = json!({"by": "ann", "at": "2026-01-01T00:00:00Z"});
    let frozen = |mut freeze: Value| {
        freeze["reason"] = json!({"code": "Storm", "message": ""});
        let gate = json!({"leader": {"identity": "", "epoch": 0}, "freezes": [freeze], "excused": {"excused": mark}});
        let host = |name| {
            let identity = json!({"joinID": name, "machineID": "", "addresses": []});
            object::<Host>(name, json!({"group": "worker", "identity": identity}), Value::Null)
        };
        let down = ["joined", "excused", "unjoined"].map(|name| node(name, Readiness::Silent, false));
        let others = [group(2), host("joined"), host("excused"), object::<Gate>("default", gate, Value::Null)];
        let found = overview(down.into_iter().chain(others)).problems;
        Vec::from_iter(found.into_iter().filter(|it| it.problem == Problem::RepairFrozen).map(|it| it.node))
    };
    assert_eq!(frozen(json!({"group": "worker"})), ["joined"]);
    assert_eq!(frozen(json!({"domain": format!("{GROUP_LABEL}=worker")})), ["joined"]);
    for elsewhere in
        [json!({"group": "db"}), json!({"domain": "zone=a"}), json!({"lostFrom": mark["at"], "lostUntil": mark["at"]})]
    {
        assert_eq!(frozen(elsewhere), [""; 0]);
    }
}

#[test]
fn a_free_host_that_ssh_does_not_reach_counts_while_a_group_needs_it() {
    let host = |name, code| {
        let retry = json!({"failures": 1, "failure": {"code": code, "message": ""}, "inputs": ""});
        object::<StaticInstance>(
            name,
            json!({"address": name, "credentialsRef": {"name": "ops"}}),
            json!({"retry": retry}),
        )
    };
    let with = |group| overview([group, host("off", "Unreachable"), host("locked", "AuthenticationFailed")]);
    assert_eq!(problems(&with(group(1))), ["worker/off Unreachable Unreachable"]);
    assert_eq!(problems(&with(group(2))), [""; 0]);
}
