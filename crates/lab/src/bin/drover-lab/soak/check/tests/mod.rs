//! Each rule passes a made-up log, and fails it after one change.

mod gate;
mod rest;

use drover_lab::{Controller, Power, PowerEvent};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Case, Rule};
use crate::soak::audit::Request;
use crate::soak::diary::{Diary, Effect, Fault, Kind, STRANGER};

const KUBELET: &str = "system:node:any";

/// Its requests take a tenth of a second, and all its objects last.
struct Story {
    diary: Diary,
    requests: Vec<Request>,
    now: i64,
    credential: &'static str,
}

fn moment(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn slot(node: &str, pool: &str) -> Value {
    json!({"node": node, "group": node[..1], "operation": format!("on-{node}"), "pool": pool})
}

impl Story {
    /// It is 100 s old, with Ready nodes in the groups `a`, `b` and `c`, and a pod on `a1`.
    fn new() -> Self {
        let mut story = Self { diary: Diary::default(), requests: Vec::new(), now: 0, credential: "first" };
        story.diary.ending.machines.push(STRANGER.into());
        for node in ["a1", "a2", "a3", "b1", "c1"] {
            story.node(node, true).write(
                Controller::USER,
                "hosts",
                node,
                json!({"spec": {"identity": {"machineID": node}}}),
            );
        }
        story.send("scheduler", "create", "pods/binding", "web", json!({"target": {"name": "a1"}}), Value::Null);
        story.gate(json!({})).at(100);
        story
    }

    fn at(&mut self, second: i64) -> &mut Self {
        self.now = second;
        self
    }

    fn send(&mut self, user: &str, verb: &str, resource: &str, name: &str, sent: Value, answer: Value) -> &mut Self {
        let (resource, subresource) = resource.split_once('/').map_or((resource, None), |(it, sub)| (it, Some(sub)));
        self.requests.extend(Request::of(json!({
            "user": {"username": user, "extra": {"authentication.kubernetes.io/credential-id": [self.credential]}},
            "verb": verb, "objectRef": {"resource": resource, "subresource": subresource, "name": name},
            "responseStatus": {"code": 200}, "requestObject": sent, "responseObject": answer,
            "requestReceivedTimestamp": moment(self.now),
            "stageTimestamp": moment(self.now) + jiff::SignedDuration::from_millis(100),
        })));
        self
    }

    fn stamp(&mut self, resource: &str, name: &str, mut object: Value) -> Value {
        let metadata = &mut object["metadata"];
        metadata["name"] = name.into();
        metadata["uid"] = format!("{}-{name}", resource.trim_end_matches("/status")).into();
        metadata["resourceVersion"] = self.requests.len().to_string().into();
        self.diary.ending.objects.push(json!({"metadata": metadata}));
        object
    }

    fn write(&mut self, user: &str, resource: &str, name: &str, object: Value) -> &mut Self {
        let object = self.stamp(resource, name, object);
        self.send(user, "patch", resource, name, Value::Null, object)
    }

    fn node(&mut self, name: &str, is_ready: bool) -> &mut Self {
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "Unknown" }});
        let metadata = json!({"labels": {"node.deckhouse.io/group": name[..1]}});
        let spec = json!({"taints": [{"key": "example.com/owner"}]});
        self.write(
            KUBELET,
            "nodes/status",
            name,
            json!({"metadata": metadata, "spec": spec, "status": {"conditions": [ready]}}),
        )
    }

    /// As the controller does it, which gets only the metadata back.
    fn patch_node(&mut self, name: &str, spec: Value) -> &mut Self {
        let answer = self.stamp("nodes", name, json!({"metadata": {"labels": {"node.deckhouse.io/group": name[..1]}}}));
        self.send(Controller::USER, "patch", "nodes", name, json!({"spec": spec}), answer)
    }

    fn gate(&mut self, mut spec: Value) -> &mut Self {
        spec["leader"] = json!({"epoch": spec["epoch"].as_i64().unwrap_or(1)});
        self.write(Controller::USER, "gates", "default", json!({"spec": spec}))
    }

    fn grant(&mut self, slots: &[Value]) -> &mut Self {
        self.gate(json!({"slots": slots}))
    }

    fn operation(&mut self, node: &str, type_: &str, cause: &str, status: Value) -> &mut Self {
        let operation = json!({"spec": {"node": node, "type": type_, "cause": cause}, "status": status});
        self.write(Controller::USER, "operations/status", &format!("on-{node}"), operation)
    }

    fn host(&mut self, node: &str, spec: Value) -> &mut Self {
        self.write(Controller::USER, "hosts", node, json!({"spec": spec}))
    }

    fn request(&mut self, verb: &str, resource: &str, name: &str) -> &mut Self {
        self.send(Controller::USER, verb, resource, name, Value::Null, Value::Null)
    }

    fn power(&mut self, node: &str, power: Power) -> &mut Self {
        self.diary.power.push(PowerEvent { at: moment(self.now), number: 1, hostname: node.into(), power });
        self
    }

    fn fault(&mut self, kind: Kind, target: &str, from: i64, to: i64) -> &mut Self {
        let effect = Effect { target: target.into(), proof: None };
        self.diary.faults.push(Fault { kind, from: moment(from), to: moment(to), effect });
        self
    }

    #[track_caller]
    fn keeps(&mut self, rule: Rule) -> &mut Self {
        assert_eq!(Case::new(&self.diary, &self.requests).verdict(rule).violations, [""; 0]);
        self
    }

    #[track_caller]
    fn breaks(&mut self, rule: Rule, words: &str) {
        let violations = Case::new(&self.diary, &self.requests).verdict(rule).violations;
        assert!(violations.iter().any(|violation| violation.contains(words)), "{words}: {violations:?}");
    }
}
