//! A cloud's answers. A wrong reading deletes another's machine, or takes one that runs for gone or off.

use std::sync::{Arc, LazyLock};

use drover_api::cloud::{CloudError, CloudMachine, Owner};
use drover_api::repair::PowerState;
use drover_providers::{Cloud, connect};
use serde_json::{Value, json};

use crate::server::{Server, answer};

const ID: &str = "m-1";
const SECRET: &str = "s3cret";

struct Subject {
    server: Arc<Server>,
    cloud: Box<dyn Cloud>,
}

/// What an answer says, as read without the driver. It may allow more than the driver does.
struct Evidence {
    is_gone: bool,
    is_off: bool,
    is_ours: bool,
}

pub fn ec2(input: &[u8]) -> bool {
    static EC2: LazyLock<Subject> = LazyLock::new(|| Subject::new(|url| json!({"aws": {"endpoint": url}})));
    let Some((status, body)) = answer(input) else { return false };
    let text = String::from_utf8_lossy(body);
    check_escapes(&EC2, &text);
    // A client that is throttled sleeps.
    if text.contains("Throttl") || text.contains("RequestLimitExceeded") {
        return false;
    }
    // A reference, a comment or a child element may stand inside a word.
    let says = |word: &str| {
        let mut letters = text.chars();
        text.contains("&#") || word.chars().all(|wanted| letters.any(|letter| letter == wanted))
    };
    let is_gone = if status == 200 { text.contains("reservationSet") } else { says("InvalidInstanceID.NotFound") };
    let evidence = Evidence { is_gone, is_off: says(">stopped<"), is_ours: says("drover-instance") && says(">web-1<") };
    EC2.check(status, body, &evidence)
}

/// Any text comes out of XML as it went in.
fn check_escapes(subject: &Subject, text: &str) {
    let escape = |character: char| match character {
        '<' => "&lt;".into(),
        '&' => "&amp;".into(),
        '>' => "<![CDATA[>]]>".into(),
        '\u{a0}'.. => format!("&#{};", u32::from(character)),
        _ => String::from(character),
    };
    let text = format!("{text:.100}.");
    let document = format!(
        "<DescribeInstancesResponse><reservationSet><item><instancesSet><item><instanceId>{ID}</instanceId>\
         <instanceState><name>running</name></instanceState><dnsName>{}</dnsName></item></instancesSet></item>\
         </reservationSet></DescribeInstancesResponse>",
        String::from_iter(text.chars().map(escape))
    );
    let (machine, _) = subject.server.during(&[(200, document.as_bytes())], || subject.cloud.get(ID));
    assert_eq!(machine.map(|it| it.aliases), Ok([text].into()));
}

pub fn openstack(input: &[u8]) -> bool {
    static NOVA: LazyLock<Subject> =
        LazyLock::new(|| Subject::new(|url| json!({"openStack": {"authURL": url, "project": "p"}})));
    let Some((status, body, tree)) = json_answer(input) else { return false };
    let (server, words) = (&tree["server"], tree["itemNotFound"]["message"].as_str().unwrap_or_default());
    let is_deleted = status == 200 && (server["status"] == "DELETED" || server["status"] == "SOFT_DELETED");
    let evidence = Evidence {
        is_gone: (is_deleted && server["id"] == ID) || (status == 404 && words.contains(ID)),
        is_off: server["status"] == "SHUTOFF" && server["OS-EXT-STS:task_state"].is_null(),
        is_ours: names_the_owner(&server["metadata"]),
    };
    NOVA.check(status, body, &evidence)
}

pub fn plugin(input: &[u8]) -> bool {
    static PLUGIN: LazyLock<Subject> = LazyLock::new(|| Subject::new(|url| json!({"external": {"url": url}})));
    let Some((status, body, tree)) = json_answer(input).filter(|it| it.2["code"] != "Throttled") else { return false };
    let is_gone = status == 404 && tree["code"] == "Gone" && tree["id"] == ID;
    let evidence = Evidence { is_gone, is_off: tree["power"] == "Off", is_ours: names_the_owner(&tree["tags"]) };
    PLUGIN.check(status, body, &evidence)
}

/// What is no JSON is null. `None` for JSON that a driver can skip over and a tree cannot hold, such as 1e999.
fn json_answer(input: &[u8]) -> Option<(u16, &[u8], Value)> {
    let (status, body) = answer(input)?;
    let tree = serde_json::from_slice(body).ok();
    let is_skippable = serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok();
    tree.or((!is_skippable).then_some(Value::Null)).map(|tree| (status, body, tree))
}

fn owner() -> Owner {
    Owner { cluster: "prod".into(), instance: "web-1".into(), serial: 7 }
}

fn names_the_owner(tags: &Value) -> bool {
    let serial = tags[Owner::SERIAL_TAG].as_str().and_then(|text| text.parse().ok());
    tags[Owner::CLUSTER_TAG] == "prod" && tags[Owner::INSTANCE_TAG] == "web-1" && serial == Some(7)
}

impl Subject {
    fn new(spec: fn(&str) -> Value) -> Self {
        let server = Server::start(false).expect("loopback is there");
        let mut spec = spec(&server.url);
        (spec["region"], spec["zones"]) = (json!("here"), json!(["a"]));
        // With keys, the EC2 driver looks for no others.
        let keys = ["accessKeyID", "secretAccessKey", "username", "password", "token"];
        let secret = keys.map(|key| (key.into(), SECRET.into())).into();
        let cloud = connect(&serde_json::from_value(spec).expect("it is a spec"), &secret).expect("it is whole");
        Self { server, cloud }
    }

    fn check(&self, status: u16, body: &[u8], evidence: &Evidence) -> bool {
        let answers = [(status, body)];
        let (found, _) = self.server.during(&answers, || self.cloud.get(ID));
        match &found {
            Ok(machine) => {
                check_machine(machine);
                assert!(status == 200 && machine.id.id == ID);
                assert!(machine.power != PowerState::Off || evidence.is_off, "it is taken to be off");
                assert!(machine.owner != Some(owner()) || evidence.is_ours, "it is taken to be ours");

                let (_, requests) = self.server.during(&answers, || self.cloud.delete(ID, &owner()));
                assert_eq!(requests.len() > 1, machine.owner == Some(owner()), "only our own is deleted");
                let cut = [(status, &body[..body.iter().position(|byte| b">}".contains(byte)).unwrap_or(0)])];
                let (outcome, _) = self.server.during(&cut, || self.cloud.get(ID));
                assert!(matches!(outcome, Err(CloudError::Unsure(_))), "a part of it reads as {outcome:?}");
            }
            Err(CloudError::Gone) => assert!(evidence.is_gone, "it is taken to be gone"),
            Err(error) => check_words(error),
        }
        let (listed, requests) = self.server.during(&answers, || self.cloud.list("prod"));
        match &listed {
            Ok(machines) => {
                assert!(status == 200 && requests.len() == 1, "a list with a failed page is no list");
                assert!(machines.iter().all(|it| it.owner.as_ref().is_some_and(|owner| owner.cluster == "prod")));
                machines.iter().for_each(check_machine);
            }
            Err(error) => check_words(error),
        }
        matches!(found, Ok(_) | Err(CloudError::Gone)) || listed.is_ok()
    }
}

fn check_machine(machine: &CloudMachine) {
    assert!(!machine.id.id.is_empty(), "a machine without an ID cannot be asked about");
    assert!([&machine.id.id, &machine.id.provider_id, &machine.id.zone].iter().all(|name| name.len() <= 512));
    machine.fault.iter().for_each(check_words);
}

fn check_words(error: &CloudError) {
    assert_ne!(*error, CloudError::Gone, "only an answer about one machine can say so");
    assert!(!format!("{error:?}").contains(SECRET), "{error:?}");
}
