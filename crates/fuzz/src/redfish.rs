//! A BMC's answers. A wrong reading switches off another machine, or fences one that runs.

use std::sync::{Arc, LazyLock};

use drover_api::repair::{Bmc, Hardware, PowerCommand, PowerState};
use drover_api::secret::Secret;
use drover_api::status::{MESSAGE_LIMIT, NameReference};
use drover_providers::{Power, Redfish};
use serde_json::Value;

use crate::server::{Server, answer};

const SERIAL: &str = "ab1234";
/// The UUID in both byte orders.
const UUIDS: [&str; 2] = ["4c4c4544004235108057b4c04f303433", "44454c4c420010358057b4c04f303433"];

static BMC: LazyLock<(Arc<Server>, Redfish)> = LazyLock::new(|| {
    let server = Server::start(true).expect("loopback is there");
    let (address, secret_ref) = (server.url.clone(), NameReference { name: "bmc".into() });
    let bmc = Bmc { address, secret_ref, certificate_authority: None, insecure_skip_verify: true };
    let hardware = Hardware { uuid: Some(UUIDS[0].into()), serial: Some(SERIAL.into()) };
    (server, Redfish::new(&bmc, "user", &Secret::new("password"), hardware).expect("there is no CA to read"))
});

/// Each line of the input is one answer.
pub fn power(input: &[u8]) -> bool {
    let (server, bmc) = &*BMC;
    let answers = Vec::from_iter(input.split(|byte| *byte == b'\n').filter_map(answer));
    let (outcome, requests) = server.during(&answers, || bmc.command(PowerCommand::SwitchOff));

    let reads = requests.iter().filter(|request| request.starts_with("GET ")).count();
    let systems = answers.iter().take(reads).skip(1).filter(|(status, _)| *status == 200);
    let ours = Vec::from_iter(systems.filter_map(|(_, body)| serde_json::from_slice(body).ok()).filter(names_the_host));
    let resets = requests.len() - reads;
    assert!(resets <= ours.len().min(1), "a reset needs a system that is the host's");
    match &outcome {
        Ok(PowerState::Off) => assert!(resets == 0 && ours.iter().any(|system| system["PowerState"] == "Off")),
        Ok(state) => assert!(*state == PowerState::Changing && resets == 1 && answers[reads].0 == 200),
        Err(reason) => assert!(reason.message.len() <= MESSAGE_LIMIT && !reason.message.contains(char::is_control)),
    }
    outcome.is_ok()
}

fn names_the_host(system: &Value) -> bool {
    let plain = |field: &str| {
        let letters = system[field].as_str().unwrap_or_default().chars().take(64).filter(char::is_ascii_alphanumeric);
        String::from_iter(letters).to_lowercase()
    };
    UUIDS.contains(&plain("UUID").as_str()) || plain("SerialNumber") == SERIAL
}
