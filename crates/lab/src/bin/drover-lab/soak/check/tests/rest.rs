//! The rules about the end.

use super::super::{memory, rest};
use super::*;
use crate::soak::diary::{HostState, Memory};

/// One node on a cloud machine, and a spare host.
fn settled() -> Story {
    let mut story = Story::new();
    let ending = &mut story.diary.ending;
    let objects = [
        ("Gate", "default", json!({"spec": {}})),
        ("NodeGroup", "a", json!({"status": {"targetRevision": "v2"}})),
        ("Deployment", "batch", json!({"spec": {"replicas": 1}, "status": {"readyReplicas": 1}})),
        ("Operation", "done", json!({"status": {"phase": "Succeeded"}})),
        ("Host", "m", json!({"spec": {"group": "a"}, "status": {"appliedRevision": "v2"}})),
        ("Instance", "m", json!({"status": {"currentStatus": {"phase": "Running"}}})),
        ("StaticInstance", "spare", json!({"status": {"currentStatus": {"phase": "Pending"}}})),
        ("ServiceAccount", "agent-m", json!({})),
        ("Secret", "bundle-a-v2", json!({})),
        (
            "Node",
            "m",
            json!({
                "metadata": {"labels": {"node.deckhouse.io/group": "a"}},
                "status": {"conditions": [{"type": "Ready", "status": "True"}]},
            }),
        ),
    ];
    let complete = |(kind, name, mut object): (&str, &str, Value)| {
        (object["kind"], object["metadata"]["name"]) = (kind.into(), name.into());
        object
    };
    ending.objects = objects.into_iter().map(complete).collect();
    ending.machines.push("m".into());
    ending.mark = "7".into();
    ending.hosts =
        ["m", "spare"].map(|name| HostState { name: name.into(), mark: "7".into(), ..HostState::default() }).into();
    story.keeps(rest::converges).keeps(rest::leaks_nothing);
    story
}

fn spoilt(kind: &str, path: &str, value: Value) -> Story {
    let mut story = settled();
    let object = story.diary.ending.objects.iter_mut().find(|object| object["kind"] == kind).unwrap();
    *path.split('/').fold(object, |part, field| &mut part[field]) = value;
    story
}

#[test]
fn whatever_is_not_as_declared_has_not_converged() {
    for (kind, path, value, words) in [
        ("Operation", "status/phase", json!("Draining"), "is open"),
        ("Node", "spec/unschedulable", json!(true), "out of service"),
        ("Deployment", "status/readyReplicas", json!(0), "lacks pods"),
        ("NodeGroup", "spec/staticInstances/count", json!(2), "1 nodes, not 2"),
        ("NodeGroup", "status/halt", json!({}), "halted"),
        ("Host", "status/appliedRevision", json!("v1"), "lacks its revision"),
    ] {
        spoilt(kind, path, value).breaks(rest::converges, words);
    }
    let mut story = settled();
    story.diary.ending.mark = "8".into();
    story.breaks(rest::converges, "has run script");
}

#[test]
fn whatever_is_left_behind_is_a_leak() {
    for (kind, path, value, words) in [
        ("Gate", "spec/slots", json!([{}]), "slots"),
        ("Host", "metadata/name", json!("gone"), "without the other"),
        ("Operation", "kind", json!("JoinRequest"), "JoinRequests"),
        ("Node", "spec/taints", json!([{"key": "drover.dev/outdated"}]), "marks"),
        ("StaticInstance", "status/currentStatus/phase", json!("Cleaning"), "in between"),
        ("Instance", "status/currentStatus/phase", json!("Failed"), "machines that are no nodes"),
        ("Instance", "metadata/name", json!("gone"), "without a machine"),
        ("ServiceAccount", "metadata/name", json!("agent-gone"), "without an owner"),
        ("ServiceAccount", "metadata/name", json!("machine-m"), "without an owner"),
        ("Secret", "metadata/name", json!("bundle-a-v1"), "old bundles"),
    ] {
        spoilt(kind, path, value).breaks(rest::leaks_nothing, words);
    }
    let mut story = settled();
    story.diary.ending.hosts[1].traces.push("kubelet".into());
    story.breaks(rest::leaks_nothing, "spare is no node");
}

#[test]
fn only_tokens_may_be_written_at_rest() {
    let mut story = Story::new();
    story.breaks(rest::is_quiet, "never came to rest");
    story.diary.ending.rest = Some((moment(100), moment(190)));
    story.request("create", "serviceaccounts/token", "agent-a1").node("a1", true).keeps(rest::is_quiet);
    story.request("patch", "nodegroups/status", "a").breaks(rest::is_quiet, "disturbs the rest");
}

#[test]
fn growth_a_restart_or_a_panic_is_not_flat() {
    let measured = |kib: fn(u64) -> u64| {
        let mut story = Story::new();
        let sample = |round| Memory { at: moment(0), pid: 1, resident_kib: 0, anonymous_kib: kib(round) };
        story.diary.memory = ["controller", "agent"].map(|it| (it.into(), (0..120).map(sample).collect())).into();
        story
    };
    Story::new().breaks(memory::is_flat, "hardly measured");
    measured(|round| 1500 + round * 20).breaks(memory::is_flat, "the agent grew");
    measured(|round| 15_000 + round * 100).breaks(memory::is_flat, "the controller grew");
    let mut story = measured(|round| if round == 100 { 90_000 } else { 1500 + round.min(20) * 100 });
    story.keeps(memory::is_flat).diary.memory.get_mut("agent").unwrap()[50].pid = 2;
    story.breaks(memory::is_flat, "started anew");
    story.diary.ending.logs.insert("host-1".into(), "thread 'main' panicked at a.rs".into());
    story.breaks(memory::is_flat, "host-1 logged");
}
