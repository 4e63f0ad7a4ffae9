//! Headless Chromium in a lab's network, driven by the DevTools protocol over a pair of pipes.

mod dashboard;

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};

pub use self::dashboard::Dashboard;
use crate::process::{Run, tail};
use crate::{Lab, PATIENCE, assets, wait_until};

const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
];

/// Installs Debian's Chromium, unless there is one on the PATH. It needs too many libraries to be only unpacked.
pub fn install_chromium() -> Result<()> {
    // The lock of all that run apt.
    let _lock = assets::lock(&assets::own_folder("/var/cache", ".cache")?.join("machine-tools.lock"))?;
    if env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join("chromium").exists()) {
        return Ok(());
    }
    eprintln!("Installing chromium with apt");
    let script = "apt-get update; apt-get install --yes --no-install-recommends chromium";
    let installed = Command::new("sh").args(["-c", script]).env("DEBIAN_FRONTEND", "noninteractive").run();
    installed.map(drop).context("the dashboard's test needs `chromium` on the PATH; install it and try again")
}

/// One tab.
pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    last_id: u64,
    session: Option<String>,
    complaints: Vec<String>,
}

impl Browser {
    /// With a window of 1280 by 800.
    pub fn start(lab: &Lab) -> Result<Self> {
        install_chromium()?;
        let mut command = lab.command("sh");
        // Chromium reads commands from descriptor 3, and answers on 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"]).args(FLAGS);
        command.arg(format!("--user-data-dir={}", lab.path("chromium").display()));
        command.args(geteuid().is_root().then_some("--no-sandbox")).env("XDG_CONFIG_HOME", lab.path("chromium"));
        let log = lab.path("chromium.log");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(fs::File::create(&log)?);
        let mut process = command.process_group(0).spawn()?;
        let output = BufReader::new(process.stdout.take().context("Chromium has no output")?);
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let mut decoded = output.split(0).map_while(|message| serde_json::from_slice(&message.ok()?).ok());
            decoded.try_for_each(|message| sender.send(message))
        });
        let mut browser = Self { process, messages, last_id: 0, session: None, complaints: Vec::new() };
        let log = || format!("Chromium's log ends:\n{}", tail(&fs::read_to_string(&log).unwrap_or_default(), 10));
        browser.open_tab().with_context(log)?;
        Ok(browser)
    }

    fn open_tab(&mut self) -> Result<()> {
        let tab = self.call("Target.createTarget", json!({"url": "about:blank"}))?;
        let attached = self.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}))?;
        self.session = attached["sessionId"].as_str().map(String::from);
        self.call("Log.enable", json!({}))?;
        self.call("Runtime.enable", json!({}))?;
        let window = json!({"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", window).map(drop)
    }

    pub fn open(&mut self, url: &str) -> Result<()> {
        let answer = self.call("Page.navigate", json!({"url": url}))?;
        ensure!(answer["errorText"].is_null(), "cannot open {url}: {}", answer["errorText"]);
        self.wait_for(&format!("location.href == {} && document.readyState == 'complete'", json!(url)))
    }

    /// The value of a JavaScript expression in the page.
    pub fn evaluate(&mut self, expression: &str) -> Result<Value> {
        let mut answer = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))?;
        ensure!(answer["exceptionDetails"].is_null(), "{expression} threw {}", answer["result"]["description"]);
        Ok(answer["result"]["value"].take())
    }

    /// Waits until a JavaScript expression is truthy.
    pub fn wait_for(&mut self, expression: &str) -> Result<()> {
        let waited = wait_until(expression, PATIENCE, || Ok(self.evaluate(&format!("!!({expression})"))? == true));
        waited.with_context(|| {
            let text = self.evaluate("document.body.innerText").unwrap_or_default();
            format!("the page reads:\n{}\nIts console has {:?}", text.as_str().unwrap_or_default(), self.complaints)
        })
    }

    /// Waits until an element that matches a CSS selector is displayed with these words.
    pub fn wait_for_text(&mut self, selector: &str, words: &str) -> Result<()> {
        let (selector, words) = (json!(selector), json!(words));
        let shows = format!("it => it.checkVisibility() && it.innerText.includes({words})");
        self.wait_for(&format!("[...document.querySelectorAll({selector})].some({shows})"))
    }

    /// Clicks with the mouse, so an element that is covered does not get the click.
    pub fn click(&mut self, selector: &str) -> Result<()> {
        let element = format!("document.querySelector({})", json!(selector));
        let place = self.evaluate(&format!(
            "{{ {element}.scrollIntoView({{block: 'center'}});
                const box = {element}.getBoundingClientRect();
                [box.x + box.width / 2, box.y + box.height / 2] }}"
        ))?;
        ["mousePressed", "mouseReleased"].into_iter().try_for_each(|type_| {
            let event = json!({"type": type_, "x": place[0], "y": place[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event).map(drop)
        })
    }

    /// Types into the element that has the focus.
    pub fn type_text(&mut self, text: &str) -> Result<()> {
        self.call("Input.insertText", json!({"text": text})).map(drop)
    }

    /// `light` or `dark`.
    pub fn prefer_colours(&mut self, scheme: &str) -> Result<()> {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.call("Emulation.setEmulatedMedia", features).map(drop)
    }

    /// The window, as a PNG.
    pub fn screenshot(&mut self) -> Result<Vec<u8>> {
        let picture = self.call("Page.captureScreenshot", json!({"format": "png"}))?;
        Ok(BASE64_STANDARD.decode(picture["data"].as_str().unwrap_or_default())?)
    }

    /// The uncaught exceptions, failed requests and policy violations since the last call of this.
    pub fn take_complaints(&mut self) -> Result<Vec<String>> {
        self.evaluate("0")?;
        Ok(std::mem::take(&mut self.complaints))
    }

    fn call(&mut self, method: &str, parameters: Value) -> Result<Value> {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            request["sessionId"] = json!(session);
        }
        let input = self.process.stdin.as_mut().context("Chromium has no input")?;
        input.write_all(format!("{request}\0").as_bytes()).context("Chromium has exited")?;
        loop {
            let message = self.messages.recv_timeout(PATIENCE);
            let mut message = message.with_context(|| format!("Chromium does not answer {method}"))?;
            if message["id"] == self.last_id {
                ensure!(message["error"].is_null(), "Chromium refuses {method}: {}", message["error"]);
                return Ok(message["result"].take());
            }
            if message["method"] == "Runtime.exceptionThrown" || message["params"]["entry"]["level"] == "error" {
                self.complaints.push(message["params"].to_string());
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Asked to close, it removes its files under /tmp.
        self.session = None;
        if self.call("Browser.close", json!({})).is_err() {
            let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        }
        let _ = self.process.wait();
    }
}
