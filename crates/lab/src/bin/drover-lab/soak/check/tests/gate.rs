//! The rules about what happens while there are faults.

use super::super::{budgets, data, freezes, intent, slots, trust};
use super::*;

fn fence() -> Value {
    json!({"taints": [{"key": "node.kubernetes.io/out-of-service"}]})
}

#[test]
fn each_disruption_needs_the_slot_of_its_own_node_at_that_time() {
    let deeds: [fn(&mut Story) -> &mut Story; 10] = [
        |it| it.patch_node("a1", json!({"unschedulable": true})),
        |it| it.patch_node("a1", fence()),
        |it| it.host("a1", json!({"run": {"id": "1", "kind": "Update"}})),
        |it| it.host("a1", json!({"rescue": {"bootID": "1"}})),
        |it| it.host("a1", json!({"clean": {}})),
        |it| it.request("create", "pods/eviction", "web"),
        |it| it.request("delete", "pods", "web"),
        |it| it.request("delete", "nodes", "a1"),
        |it| it.power("a1", Power::Reboot),
        |it| it.power("a1", Power::Off),
    ];
    let rule = slots::disruptions_hold_a_slot;
    for deed in deeds {
        deed(Story::new().grant(&[slot("a1", "Budget")]).at(200)).keeps(rule);
        deed(Story::new().grant(&[slot("a2", "Budget")]).at(200)).breaks(rule, "no slot");
        deed(Story::new().grant(&[slot("a1", "Budget")]).at(150).grant(&[]).at(200)).breaks(rule, "no slot");
    }
}

#[test]
fn a_grant_that_only_a_read_shows_counts() {
    let mut story = Story::new();
    let gate = story.stamp("gates", "default", json!({"spec": {"slots": [slot("a1", "Budget")]}}));
    story.send(Controller::USER, "get", "gates", "default", Value::Null, gate);
    story.at(101).request("create", "pods/eviction", "web").keeps(slots::disruptions_hold_a_slot);
}

#[test]
fn a_frozen_leader_may_land_a_write_late_and_the_soak_may_pull_a_plug_once() {
    let (mut story, rule) = (Story::new(), slots::disruptions_hold_a_slot);
    story.grant(&[slot("a1", "Budget")]).fault(Kind::ControllerFrozen, "", 101, 140).at(120).grant(&[]);
    story.at(140).request("create", "pods/eviction", "web").keeps(rule);
    story.fault(Kind::PowerLoss, "a2", 200, 230).at(201).power("a2", Power::Off).keeps(rule);
    story.at(220).power("a2", Power::On).power("a2", Power::Off).breaks(rule, "a2 has no slot");
}

#[test]
fn slots_and_nodes_that_are_down_count_against_each_budget() {
    let rule = budgets::slots_fit;
    let [a1, a2, b1, c1] = ["a1", "a2", "b1", "c1"].map(|node| slot(node, "Budget"));
    Story::new().grant(&[a1.clone(), a1.clone()]).breaks(rule, "which has one");
    Story::new().grant(&[a1.clone(), a2]).breaks(rule, "are out");
    Story::new().grant(&[a1.clone(), b1.clone()]).keeps(rule).grant(&[a1.clone(), b1, c1]).breaks(rule, "on c1");
    let a1 = [a1];
    Story::new().node("a2", false).at(110).grant(&a1).keeps(rule);
    Story::new().node("a2", false).at(130).grant(&a1).breaks(rule, "a2");
    Story::new().patch_node("a2", json!({"unschedulable": true})).at(130).grant(&a1).breaks(rule, "a2");
    Story::new().node("a2", false).fault(Kind::ApiThrottles, "", 99, 140).at(130).grant(&a1).keeps(rule);
}

#[test]
fn a_node_whose_deletion_the_log_lacks_is_not_down_for_ever() {
    let mut story = Story::new();
    story.node("a2", false).diary.ending.objects.retain(|object| object["metadata"]["name"] != "a2");
    story.at(500).grant(&[slot("a1", "Budget")]).keeps(budgets::slots_fit);
}

#[test]
fn the_repair_limit_is_for_two_nodes_that_are_down() {
    let (rule, repairs) = (budgets::slots_fit, ["a1", "a2", "a3"].map(|node| slot(node, "Repair")));
    Story::new().grant(&repairs[..1]).breaks(rule, "as if it were down");
    let mut story = Story::new();
    story.node("a1", false).node("a2", false).power("a3", Power::Off).at(101).grant(&repairs[..2]).keeps(rule);
    story.grant(&repairs).breaks(rule, "beside 2 repairs");
    story.operation("a1", "Repair", "NotReady", json!({"steps": [{"phase": "Replacing"}]})).keeps(rule);
}

#[test]
fn a_deposed_leader_must_leave_the_gate_alone_and_soon_stop() {
    let (rule, deposed) = (intent::leaders_take_turns, || {
        let mut story = Story::new();
        story.credential = "second";
        story.gate(json!({"epoch": 2})).at(101).credential = "first";
        story
    });
    deposed().host("a1", json!({})).keeps(rule).at(130).host("a1", json!({})).breaks(rule, "deposed leader");
    deposed().gate(json!({"epoch": 2})).breaks(rule, "another's epoch");
    deposed().gate(json!({"epoch": 1})).breaks(rule, "back to");
}

#[test]
fn a_machine_is_recorded_first_and_made_and_joined_once() {
    let (mut story, rule) = (Story::new(), intent::machines_come_once);
    story
        .write(Controller::USER, "instances", "m", json!({"spec": {}}))
        .diary
        .creations
        .push((moment(101), "m".into()));
    story.keeps(rule).diary.creations.push((moment(99), "m".into()));
    story.breaks(rule, "before it has an Instance");
    story.power("m", Power::On).power("m", Power::On).diary.power[1].number = 2;
    story.breaks(rule, "made 2 times");
    Story::new().host("d1", json!({"identity": {"machineID": "a1"}})).breaks(rule, "d1 is joined twice");
    Story::new().host("a1", json!({"identity": {"joinID": "other"}})).breaks(rule, "a1 is joined twice");
    let mut story = Story::new();
    story.operation("a1", "Update", "Drift", json!({"phase": "Failed"}));
    story.operation("a1", "Update", "Drift", json!({"phase": "Updating"})).breaks(rule, "from Failed to Updating");
}

#[test]
fn others_taints_and_machines_must_stay() {
    let (mut story, rule) = (Story::new(), data::others_things_stay);
    story.patch_node("a1", json!({"unschedulable": true})).keeps(rule);
    story.patch_node("a1", fence()).breaks(rule, "another's label or taint");
    story.diary.ending.machines.clear();
    story.breaks(rule, "is gone");
}

#[test]
fn chaos_must_not_start_under_a_freeze_or_after_an_outage() {
    let (rule, slots) = (freezes::doubt_stops_work, [slot("a1", "Budget")]);
    let chaos = || {
        let mut story = Story::new();
        story.operation("a1", "Reboot", "Chaos", Value::Null).at(200);
        story
    };
    chaos().gate(json!({"slots": slots, "freezes": [{"group": "b"}]})).keeps(rule);
    chaos().gate(json!({"slots": slots, "freezes": [{}]})).breaks(rule, "under a freeze");
    chaos().fault(Kind::LongOutage, "", 50, 100).grant(&slots).keeps(rule);
    chaos().fault(Kind::LongOutage, "", 100, 150).grant(&slots).breaks(rule, "after an outage");
}

#[test]
fn no_host_that_is_on_may_be_rebooted_in_a_storm() {
    let reboot = |story: &mut Story| {
        story.at(140).operation("a1", "Repair", "NotReady", json!({"repair": {"reboots": [{}]}}));
    };
    let (mut two, mut three, rule) = (Story::new(), Story::new(), freezes::doubt_stops_work);
    reboot(two.node("a1", false).node("a2", false));
    two.keeps(rule);
    reboot(three.node("a1", false).node("a2", false).node("a3", false));
    three.breaks(rule, "orders a reboot");
    three.at(130).power("a1", Power::Off).keeps(rule);
}

#[test]
fn a_fence_or_a_deleted_pod_needs_a_host_that_is_off() {
    let rule = data::fences_follow_power;
    let deeds: [fn(&mut Story) -> &mut Story; 2] =
        [|it| it.patch_node("a1", fence()), |it| it.request("delete", "pods", "web")];
    for deed in deeds {
        deed(Story::new().power("a1", Power::Off).at(200)).keeps(rule);
        deed(Story::new().power("a1", Power::Off).at(110).power("a1", Power::On).at(200)).breaks(rule, "it is on");
    }
}

#[test]
fn a_reboot_or_a_clean_up_needs_a_drain_that_was_not_refused() {
    let rule = data::drains_come_first;
    let deeds: [fn(&mut Story) -> &mut Story; 2] = [
        |it| it.host("a1", json!({"run": {"id": "1", "kind": "Reboot", "operation": "on-a1"}})),
        |it| it.operation("a1", "Retire", "Manual", json!({"phase": "Cleaning"})),
    ];
    for deed in deeds {
        let mut story = Story::new();
        deed(story.grant(&[slot("a1", "Budget")]).request("create", "pods/eviction", "web").at(110)).keeps(rule);
        story.requests.iter_mut().filter(|it| it.resource == "pods/eviction").for_each(|it| it.code = 429);
        story.breaks(rule, r#"under {"web"}"#);
    }
}

#[test]
fn wiped_hosts_two_writers_and_a_hasty_deletion_lose_data() {
    let (mut story, rule) = (Story::new(), data::data_stays);
    story.diary.given_up.push(("a1".into(), true));
    story.diary.ending.writers = vec!["old".into(), "new".into()];
    story.fault(Kind::Orphan, "id", 100, 110).diary.deletions.push((moment(401), "id".into()));
    story.keeps(rule).diary.given_up.push(("a2".into(), false));
    story.breaks(rule, "wiped a2");
    story.diary.ending.writers.push("old".into());
    story.breaks(rule, "after its successor");
    story.diary.deletions.push((moment(399), "id".into()));
    story.breaks(rule, "five minutes");
}

#[test]
fn an_agent_must_keep_to_its_own_and_no_token_may_show() {
    let (agent, rule) = ("system:serviceaccount:drover-hosts:agent-a1", trust::hosts_and_secrets);
    let mut story = Story::new();
    story.write(agent, "hosts/status", "a1", json!({})).keeps(rule);
    story.write(agent, "hosts/status", "a2", json!({})).breaks(rule, "not of its own");
    story.send(Controller::USER, "create", "events", "e", json!({"note": "eyJhbGciOiJ"}), Value::Null);
    story.breaks(rule, "events e at");
    story.diary.ending.logs.insert("controller".into(), drover_lab::PASSWORD.into());
    story.breaks(rule, "the log of controller");
}

#[test]
fn an_open_operation_needs_a_reason() {
    let (mut story, rule) = (Story::new(), trust::waits_have_reasons);
    story.operation("a1", "Update", "Drift", json!({"reason": {"code": "Paused", "message": "resume it"}})).keeps(rule);
    story.operation("a1", "Update", "Drift", json!({"phase": "Draining"})).breaks(rule, "for no reason");
}
