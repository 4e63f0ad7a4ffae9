//! The page as a function of the objects, and the server's guards. The lab has the browser.

mod server;

use drover::dashboard::{Contact, Controller, Freshness, Objects, Page, Reading, Selection, State, Watched};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const NOON: &str = "2026-01-01T12:00:00Z";

fn noon() -> Timestamp {
    NOON.parse().unwrap()
}

/// What the watches hold once they have listed these objects.
fn cluster(objects: &[Value]) -> Objects {
    fn watched<K: DeserializeOwned + Into<T>, T>(objects: &[Value], kind: &str) -> Watched<T> {
        let decode = |it: &Value| {
            (it["metadata"]["name"].as_str().unwrap().into(), serde_json::from_value::<K>(it.clone()).unwrap().into())
        };
        let objects = objects.iter().filter(|it| it["kind"] == kind).map(decode).collect();
        Watched { objects, reading: Reading::Current, ..Watched::default() }
    }
    fn plain<K: DeserializeOwned>(objects: &[Value], kind: &str) -> Watched<K> {
        watched::<K, K>(objects, kind)
    }
    Objects {
        server: "api.example:6443".into(),
        contact: Contact { answered_at: Some(noon()), failure: None, controller: Controller::Leader("one".into()) },
        nodes: watched::<Node, _>(objects, "Node"),
        groups: plain(objects, "NodeGroup"),
        policies: plain(objects, "NodePolicy"),
        hosts: plain(objects, "Host"),
        operations: plain(objects, "Operation"),
        gates: plain(objects, "Gate"),
        static_instances: plain(objects, "StaticInstance"),
        instances: plain(objects, "Instance"),
    }
}

fn object(kind: &str, name: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"name": name, "creationTimestamp": "2026-01-01T08:00:00Z"});
    json!({"kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn node(name: &str, group: &str, ready: &str) -> Value {
    let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": "2026-01-01T11:00:00Z"});
    let mut node = object("Node", name, json!({}), json!({"conditions": [condition]}));
    node["metadata"]["labels"] = if group.is_empty() { json!({}) } else { json!({"node.deckhouse.io/group": group}) };
    node
}

fn group(name: &str, mut status: Value) -> Value {
    status["targetRevision"] = json!("v1-new");
    object("NodeGroup", name, json!({"nodeType": "Static"}), status)
}

fn host(name: &str, status: Value) -> Value {
    let identity = json!({"joinID": name, "machineID": name, "addresses": []});
    object("Host", name, json!({"group": "worker", "identity": identity}), status)
}

/// Each step is a phase and the minute after eleven at which it began.
fn operation(node: &str, type_: &str, steps: &[(&str, u8)]) -> Value {
    let spec = json!({"node": node, "type": type_, "cause": "NewRevision", "revision": "v1-new", "requestedBy": "ada"});
    let phase = steps.last().unwrap().0;
    let step =
        |(phase, minute): &(&str, u8)| json!({"phase": phase, "startedAt": format!("2026-01-01T11:{minute:02}:00Z")});
    object(
        "Operation",
        &format!("op-{node}"),
        spec,
        json!({"phase": phase, "steps": Vec::from_iter(steps.iter().map(step))}),
    )
}

fn gate(mut spec: Value) -> Value {
    spec["leader"] = json!({"identity": "one", "epoch": 1});
    object("Gate", "default", spec, Value::Null)
}

fn with(mut object: Value, part: &str, field: &str, value: Value) -> Value {
    object[part][field] = value;
    object
}

fn html(objects: &Objects, query: &str) -> String {
    Page::new(objects, &Selection::parse(query), noon()).html()
}

#[track_caller]
fn assert_reads(objects: &Objects, query: &str, present: &[&str], absent: &[&str]) {
    let text = regex::Regex::new("<[^>]*>").unwrap().replace_all(&html(objects, query), "").into_owned();
    for words in present {
        assert!(text.contains(words), "{words:?} is not in:\n{text}");
    }
    for words in absent {
        assert!(!text.contains(words), "{words:?} is in:\n{text}");
    }
}

/// A line for each group: its name, and its members.
fn grids(objects: &Objects, query: &str) -> Vec<String> {
    let selection = Selection::parse(query);
    let groups = Page::new(objects, &selection, noon()).groups.into_iter();
    groups
        .map(|it| it.members.iter().fold(format!("{}:", it.name.unwrap_or("-")), |line, it| line + " " + it.name))
        .collect()
}

#[test]
fn a_member_has_the_state_that_matters_most() {
    let up = || node("a", "worker", "True");
    let (down, cordoned) = (node("a", "worker", "Unknown"), with(up(), "spec", "unschedulable", json!(true)));
    let has = |revision| host("a", json!({"appliedRevision": revision}));
    let failed = host("a", json!({"failure": {"code": "ScriptFailed", "message": "exit 1"}}));
    let unapproved = with(up(), "metadata", "annotations", json!({"update.node.deckhouse.io/disruption-required": ""}));
    let claim = |step| {
        let status = json!({"claim": {"group": "worker", "joinID": "a", "step": step, "since": NOON}});
        object("StaticInstance", "a", json!({"address": "192.0.2.1", "credentialsRef": {"name": "login"}}), status)
    };
    let machine = |phase| {
        object(
            "Instance",
            "a",
            json!({"group": "worker"}),
            json!({"currentStatus": {"phase": phase, "lastUpdateTime": NOON}}),
        )
    };
    let work = |type_, phase| operation("a", type_, &[(phase, 1)]);
    let pressed = json!([{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "True"}]);
    let cases = [
        (vec![up()], State::Ready),
        (vec![up(), has("v1-new"), claim("Serve"), work("Update", "Succeeded")], State::Ready),
        (vec![up(), has("v1-old")], State::Outdated),
        (vec![up(), with(has("v1-new"), "status", "partialRevision", json!("v1-bad"))], State::Outdated),
        (vec![up(), has("v1-old"), work("Update", "Waiting")], State::Waiting),
        (vec![unapproved, has("v1-old")], State::Waiting),
        (vec![down.clone(), work("Reboot", "Rebooting")], State::Working),
        (vec![down.clone(), work("Repair", "Waiting")], State::Down),
        (vec![down.clone(), work("Repair", "Rebooting")], State::Repairing),
        (vec![down, failed.clone()], State::Down),
        (vec![up(), failed.clone()], State::Failed),
        (vec![with(up(), "status", "conditions", pressed), has("v1-old")], State::Pressure),
        (vec![cordoned.clone()], State::Cordoned),
        (vec![cordoned, work("Drain", "Drained")], State::Cordoned),
        (vec![up(), has("v1-old"), gate(json!({"holds": {"a": {"by": "ada", "at": NOON}}}))], State::Held),
        (vec![claim("Inspect")], State::Joining),
        (vec![machine("Joining"), host("a", json!({}))], State::Joining),
        (vec![claim("Register"), failed], State::Failed),
        (vec![machine("Failed")], State::Failed),
        (vec![claim("Serve"), has("v1-new")], State::Down),
    ];
    for (mut objects, state) in cases {
        objects.push(group("worker", json!({})));
        let census = Page::new(&cluster(&objects), &Selection::default(), noon()).census;
        assert_eq!(census, [(state, 1)].into(), "{objects:?}");
    }
}

#[test]
fn nodes_are_grouped_counted_off_and_found() {
    let objects = cluster(&[
        group("worker", json!({})),
        group("empty", json!({})),
        node("w-10", "worker", "True"),
        node("w-9", "worker", "False"),
        node("w-11", "", "True"),
        host("w-11", json!({})),
        node("orphan", "gone", "True"),
        node("stray", "", "False"),
    ]);
    assert_eq!(grids(&objects, ""), ["empty:", "gone: orphan", "worker: w-9 w-10 w-11", "-: stray"]);
    assert_eq!(grids(&objects, "state=down"), ["worker: w-9", "-: stray"]);
    assert_eq!(grids(&objects, "search=+W%2d1"), ["worker: w-10 w-11"]);
    assert_eq!(grids(&objects, "search=work&state=down"), ["worker: w-9"]);
    assert_eq!(grids(&objects, "state=nonsense&&=&node"), grids(&objects, ""));
    assert_reads(&objects, "", &["2 of 3 Ready", "this NodeGroup does not exist", "In no group"], &[]);
    assert_reads(&objects, "search=%ff%", &["Nothing matches"], &[]);
    assert_reads(&objects, "node=a;reboot", &["no node of this name"], &["drover explain"]);
}

#[test]
fn a_link_leads_to_the_selection_that_it_was_made_from() {
    let selection = Selection { search: "a&b=c +%é#".into(), state: Some(State::Held), node: Some("x/../?y".into()) };
    assert_eq!(Selection::parse(selection.link_to_state(selection.state).strip_prefix("./?").unwrap()), selection);
}

#[test]
fn a_rollout_shows_its_progress_and_promises_no_end_while_it_is_stopped() {
    let mut objects = vec![
        group("worker", json!({"nodes": 3, "upToDate": 1})),
        host("a", json!({})),
        operation("a", "Update", &[("Waiting", 0), ("Updating", 1), ("Succeeded", 5)]),
    ];
    assert_reads(&cluster(&objects), "", &["Rolling out v1-new", "1 of 3 done, about 8 min left"], &[]);
    assert!(html(&cluster(&objects), "").contains(r#"<progress value="1" max="3""#));

    let freeze = json!({"reason": {"code": "Storm", "message": "4 nodes failed"}});
    let frozen = [objects.clone(), vec![gate(json!({"freezes": [freeze]}))]].concat();
    assert_reads(&cluster(&frozen), "", &["1 of 3 done"], &["min left"]);
    objects.push(gate(json!({"pause": {"by": "ada", "at": NOON, "reason": "audit"}, "freezes": [freeze]})));
    let banners = ["(audit); run drover resume", "because 4 nodes failed. Mend, drover reboot or drover excuse"];
    assert_reads(&cluster(&objects), "", &[&["Paused v1-new"], &banners[..]].concat(), &["min left"]);

    objects[0]["status"]["halt"] = json!({"revision": "v1-new", "node": "b", "reason": {"code": "X", "message": ""}});
    objects[0]["status"]["error"] = json!("run `drover retry --group worker`");
    assert_reads(&cluster(&objects), "", &["Halted v1-new", "run drover retry --group worker"], &["min left"]);
}

#[test]
fn the_timeline_has_the_newest_first_and_folds_what_is_alike() {
    let reason = json!({"code": "ScriptFailed", "message": "tune.sh ended with 1"});
    let objects = cluster(&[
        node("a", "", "True"),
        node("b", "", "True"),
        node("c", "", "Unknown"),
        with(node("old", "", "True"), "metadata", "creationTimestamp", json!("2026-01-01T07:00:00Z")),
        operation("a", "Update", &[("Updating", 1), ("Succeeded", 5)]),
        operation("b", "Reboot", &[("Waiting", 2), ("Draining", 5), ("Rebooting", 9)]),
        operation("c", "Repair", &[("Waiting", 7)]),
        with(operation("d", "Update", &[("Updating", 2), ("Failed", 3)]), "status", "reason", reason),
    ]);
    let selection = Selection::default();
    let entries = Page::new(&objects, &selection, noon()).timeline.into_iter();
    let lines = entries
        .map(|it| format!("{} {} +{} {}: {}", it.at.strftime("%R"), it.node.unwrap(), it.others, it.what, it.detail));
    let expected = [
        "11:05 b +0 Reboot began: NewRevision, by ada",
        "11:05 a +0 Update succeeded after 4m: ",
        "11:03 d +0 Update failed after 1m: tune.sh ended with 1",
        "11:00 c +0 went down: ",
        "08:00 a +2 registered: ",
        "07:00 old +0 registered: ",
    ];
    assert_eq!(Vec::from_iter(lines), expected);
}

#[test]
fn what_cannot_be_read_is_named_and_is_not_shown_as_nothing() {
    let judge = |change: fn(&mut Objects), freshness, present: &[&str], absent: &[&str]| {
        let mut objects = cluster(&[group("worker", json!({})), node("a", "worker", "True"), host("a", json!({}))]);
        change(&mut objects);
        assert_eq!(Page::new(&objects, &Selection::default(), noon()).freshness, freshness, "{present:?}");
        assert_reads(&objects, "", present, absent);
    };
    fn lost<T>(reading: Reading) -> Watched<T> {
        Watched { reading, ..Watched::default() }
    }
    judge(|_| {}, Freshness::Live, &["Controller one", "Nodes Ready1 of 1"], &["no controller"]);
    judge(|it| it.contact.controller = Controller::Absent, Freshness::Live, &["no controller is running"], &[]);
    judge(|it| *it = Objects::default(), Freshness::Loading, &["Nodes Ready–"], &["There is no NodeGroup", "None."]);
    judge(
        |it| it.nodes = lost(Reading::Forbidden),
        Freshness::Partial,
        &["watch Nodes,", "aUnknown"],
        &["0 of 0 Ready"],
    );
    judge(|it| it.groups = lost(Reading::Forbidden), Freshness::Partial, &["Up to date–"], &["does not exist"]);
    judge(|it| it.groups = lost(Reading::NotServed), Freshness::Partial, &["drover is not installed"], &[]);
    judge(|it| it.gates = lost(Reading::NotServed), Freshness::Partial, &["does not serve Gates"], &[]);
    judge(|it| it.hosts.unreadable = ["b".into()].into(), Freshness::Partial, &["cannot read b (Hosts)"], &[]);
    judge(|it| it.contact.failure = Some("it is away".into()), Freshness::Stale, &["it is away", "1 of 1"], &[]);
    judge(
        |it| it.contact.answered_at = Some(noon() - SignedDuration::from_secs(11)),
        Freshness::Stale,
        &["does not answer. What follows was last confirmed 2026-01-01 11:59:49 UTC"],
        &[],
    );
    judge(
        |it| it.hosts.reading = Reading::Broken { cause: "reset".into(), known_until: Some(noon()) },
        Freshness::Stale,
        &["Hosts: reset"],
        &[],
    );
}

#[test]
fn markup_from_the_cluster_or_the_address_stays_text() {
    let planted = |place: &str| format!("\"'><x-{place}>`<x-code>`\u{202e}");
    let reason = |place| json!({"code": planted("code"), "message": planted(place)});
    let mark = |place| json!({"by": planted("by"), "at": NOON, "reason": planted(place)});
    let mut odd = with(node("a", "worker", "False"), "metadata", "annotations", json!({"token": "hunter2"}));
    odd["metadata"]["labels"][planted("key")] = json!(planted("label"));
    odd["status"]["conditions"][0]["message"] = json!(planted("condition"));
    let mut objects = cluster(&[
        odd,
        node("b", &planted("group"), "True"),
        group("worker", json!({"error": planted("error"), "kubeletVersion": planted("version")})),
        host("a", json!({"failure": reason("failure"), "step": planted("step")})),
        with(operation(&planted("node"), "Drain", &[("Draining", 1)]), "status", "reason", reason("reason")),
        gate(json!({"pause": mark("pause"), "holds": {"a": mark("hold")}, "freezes": [{"reason": reason("freeze")}]})),
    ]);
    objects.contact.controller = Controller::Leader(planted("leader"));
    let html = html(&objects, "node=a&search=") + &html(&objects, "search=%22%3E%3Cx-search%3E&node=%3Cx-chosen%3E");
    let places = "code by key label condition group error version failure step node reason \
        pause hold freeze leader search chosen";
    for place in places.split(' ') {
        assert!(html.contains(&format!("&lt;x-{place}&gt;")), "{place} is not shown");
    }
    for forbidden in ["<x-", "\"'>", "\u{202e}", "hunter2"] {
        assert!(!html.contains(forbidden), "{forbidden} is in {html}");
    }
}

#[test]
fn five_thousand_nodes_each_get_a_square_and_the_lists_stay_short() {
    let mut objects = vec![group("worker", json!({"nodes": 5000, "upToDate": 0}))];
    for number in 0..5000 {
        let name = format!("worker-{number}");
        objects.push(node(&name, "worker", if number < 500 { "Unknown" } else { "True" }));
        objects.extend((number < 500).then(|| operation(&name, "Repair", &[("Waiting", 1)])));
    }
    let objects = cluster(&objects);
    let page = html(&objects, "");
    assert_eq!(page.matches("<a class=\"mark ").count(), 5000);
    assert!(page.contains("450 more") && page.len() < 600_000, "{} bytes", page.len());
    assert_eq!(grids(&objects, "search=worker-4999"), ["worker: worker-4999"]);
    // Or the browser would be sent all of it every second.
    assert!(Page::new(&objects, &Selection::default(), noon() + SignedDuration::from_secs(5)).html() == page);
}
