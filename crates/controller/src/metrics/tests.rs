use drover_api::deckhouse::node_group::NodeGroupStatus;
use drover_api::operation::Operation;
use drover_planner::Event;
use drover_planner::object::Kind;
use drover_planner::overview::{Member, NodeProblem, NodeState, Problem};
use serde_json::{Value, json};

use super::*;

async fn scrape_leader(metrics: &Metrics, overview: Option<Overview>) -> String {
    let (mut questions, _) = metrics.begin_term();
    let answer = async {
        let Some(Question::Overview(asker)) = questions.recv().await else { panic!("no overview was asked for") };
        asker.send(overview).unwrap();
    };
    tokio::join!(metrics.render(), answer).0.unwrap()
}

#[track_caller]
fn assert_has(text: &str, lines: &[&str]) {
    for line in lines {
        assert!(text.lines().any(|found| found == *line), "{line} is not in {text}");
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// An Operation that was created at second 0, and has taken these steps.
fn seen(name: &str, type_: &str, steps: &[(&str, i64)], repair: &Value) -> Event {
    let operation = json!({
        "metadata": {"name": name, "uid": name, "creationTimestamp": at(0)},
        "spec": {"node": "a", "type": type_, "cause": "Manual", "requestedBy": "ann"},
        "status": {
            "phase": steps.last().map_or("Waiting", |step| step.0),
            "steps": Vec::from_iter(steps.iter().map(|step| json!({"phase": step.0, "startedAt": at(step.1)}))),
            "repair": repair,
        },
    });
    Event::Seen(serde_json::from_value::<Operation>(operation).unwrap().into())
}

#[tokio::test]
async fn group_gauges_come_and_go_with_the_term() {
    let metrics = Metrics::default();
    metrics.count_action("PatchNode", "done", Duration::ZERO);
    let text = scrape_leader(&metrics, None).await;
    assert_has(&text, &["drover_leader 1", "drover_synced 0"]);

    let status = NodeGroupStatus { ready: 2, error: "too few hosts".into(), ..NodeGroupStatus::default() };
    let groups = [("worker".into(), status)].into();
    let overview = Overview { groups, unmanaged_nodes: vec!["stray".into()], ..Overview::default() };
    let lines = [
        "drover_synced 1",
        r#"drover_actions_total{effect="PatchNode",outcome="done"} 1"#,
        r#"d8_node_group_ready{node_group_name="worker"} 2"#,
        r#"d8_node_group_has_errors{node_group_name="worker"} 1"#,
        r#"d8_unmanaged_nodes_on_cluster{node="stray"} 1"#,
        r#"drover_operations_total{node_group_name="worker",type="Update",outcome="Failed"} 0"#,
    ];
    assert_has(&scrape_leader(&metrics, Some(overview)).await, &lines);

    let text = metrics.render().await.unwrap();
    assert_has(&text, &["drover_leader 0", "drover_synced 0", "drover_freezes 0"]);
    assert!(text.lines().all(|line| !line.contains("worker") || line.contains("_total{")), "{text}");
    assert!(!scrape_leader(&metrics, Some(Overview::default())).await.contains("worker"));
}

#[tokio::test]
async fn an_outage_of_five_thousand_nodes_names_only_the_ten_oldest() {
    let mut overview =
        Overview { groups: [("worker".into(), NodeGroupStatus::default())].into(), ..Default::default() };
    for number in 0..5000 {
        let (node, group, reason) = (format!("node-{number}"), String::from("worker"), "NodeUnreachable".into());
        let member =
            Member { group: group.clone(), state: NodeState::NotReady, is_frozen: true, address: String::new() };
        overview.members.insert(node.clone(), member);
        overview.problems.push(NodeProblem { node, group, problem: Problem::Unreachable, reason, since: at(number) });
    }
    let text = scrape_leader(&Metrics::default(), Some(overview)).await;
    assert_has(&text, &[r#"drover_node_problems{node_group_name="worker",problem="Unreachable"} 5000"#]);
    let with = |words: &str| text.lines().filter(|line| line.contains(words)).count();
    assert_eq!([with("node=\"node-"), with("node=\"node-9\""), with("node=\"node-10\"")], [5010, 2, 1]);
}

#[tokio::test]
async fn an_operation_is_counted_and_timed_once_by_the_leader_that_sees_it_go_on() {
    let metrics = Metrics::default();
    let steps = [("Waiting", 1), ("Draining", 10), ("Cleaning", 50), ("Succeeded", 110)];
    for (known, last) in [(0, 2), (2, 4), (4, 4)] {
        let (_, mut follower) = metrics.begin_term();
        for count in (known..=last).chain([last]) {
            // The Node is gone before the retirement ends.
            let group = (count < steps.len()).then_some("worker");
            follower.observe(&seen("retire", "Retire", &steps[..count], &Value::Null), |_| group);
        }
    }
    let lines = [
        r#"drover_operations_total{node_group_name="worker",type="Retire",outcome="Succeeded"} 1"#,
        r#"drover_operation_wait_seconds_sum{type="Retire"} 10.0"#,
        r#"drover_operation_duration_seconds_sum{type="Retire"} 100.0"#,
        "drover_drain_duration_seconds_sum 40.0",
    ];
    assert_has(&metrics.render().await.unwrap(), &lines);
}

#[tokio::test]
async fn reboots_and_deletions_count_and_a_cancelled_drain_is_not_timed() {
    let metrics = Metrics::default();
    let (_, mut follower) = metrics.begin_term();
    let trigger = json!({"code": "Hung", "message": ""});
    let reboot = |means| json!({"means": means, "at": at(1), "trigger": trigger, "bootID": "", "nodeBootID": ""});
    for event in [
        seen("repair", "Repair", &[("Rebooting", 1)], &json!({"reboots": [reboot("Agent")]})),
        seen("repair", "Repair", &[("Rebooting", 1)], &json!({"reboots": [reboot("Agent"), reboot("BMC")]})),
        Event::Gone(Kind::Operation, "repair".into()),
        seen("drain", "Drain", &[("Draining", 1)], &Value::Null),
        seen("drain", "Drain", &[("Draining", 1), ("Cancelled", 9)], &Value::Null),
        Event::Gone(Kind::Operation, "drain".into()),
    ] {
        follower.observe(&event, |_| Some("worker"));
    }
    let lines = [
        r#"drover_repair_reboots_total{node_group_name="worker",means="Agent"} 0"#,
        r#"drover_repair_reboots_total{node_group_name="worker",means="BMC"} 1"#,
        r#"drover_operations_total{node_group_name="worker",type="Repair",outcome="Cancelled"} 1"#,
        r#"drover_operations_total{node_group_name="worker",type="Drain",outcome="Cancelled"} 1"#,
        "drover_drain_duration_seconds_count 0",
    ];
    assert_has(&metrics.render().await.unwrap(), &lines);
}
