//! A real Prometheus that scrapes a lab's controllers and hosts, and evaluates the rules that drover ships.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::network::CONTROL_ADDRESS;
use crate::process::Run;
use crate::{Host, Lab, PATIENCE, assets, wait_until};

/// Between scrapes, between evaluations, and between the points of a range.
const PERIOD: &str = "500ms";
/// Shorter, so that a range query steps over no sample.
const STEP: &str = "200ms";
const PROMETHEUS_PORT: u16 = 9091;
const EXPORTER_PORT: u16 = 9100;

/// A file of the repository's `monitoring` folder.
pub fn shipped(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../monitoring").join(file)
}

/// Runs promtool in that folder. The error of a failed run holds its output.
pub fn promtool(arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(assets::prometheus()?.with_file_name("promtool"));
    command.current_dir(shipped("")).args(arguments).run()
}

impl Host {
    /// Runs Debian's node_exporter until the next boot. It counts the overlay, since a lab in memory has no other disk.
    pub fn start_node_exporter(&self) -> Result<()> {
        let package = assets::cached("node-exporter", assets::UNPACK_PACKAGE, &["prometheus-node-exporter"])?;
        let script = format!(
            "install -D /dev/stdin /var/lib/exporter/node_exporter
             systemd-run --unit=node-exporter /var/lib/exporter/node_exporter --web.listen-address=:{EXPORTER_PORT} \
                 --collector.disable-defaults --collector.{{cpu,filesystem,meminfo,uname}} \
                 --collector.filesystem.fs-types-exclude='^tmpfs$'"
        );
        self.run_with_input(&script, fs::read(package.join("usr/bin/prometheus-node-exporter"))?).map(drop)
    }
}

pub struct Prometheus {
    lab: Lab,
    started_at: Timestamp,
}

impl Lab {
    /// Scrapes every host, and the controllers of these names at the addresses that they have now.
    pub fn start_monitoring(&self, controllers: &[&str]) -> Result<Prometheus> {
        let controllers = controllers.iter().map(|name| self.read(&format!("{name}.metrics-address")));
        let hosts = Vec::from_iter(self.hosts().iter().map(|host| format!("{}:{EXPORTER_PORT}", host.address())));
        let job = |name, targets: Vec<String>| json!({"job_name": name, "static_configs": [{"targets": targets}]});
        let configuration = json!({
            "global": {"scrape_interval": PERIOD, "evaluation_interval": PERIOD},
            "rule_files": [shipped("rules.yaml")],
            "scrape_configs": [job("drover", controllers.collect::<Result<_>>()?), job("node", hosts)],
        });
        fs::write(self.path("monitoring.yaml"), configuration.to_string())?;
        let flags = [
            format!("--config.file={}", self.path("monitoring.yaml").display()),
            format!("--storage.tsdb.path={}", self.path("monitoring").display()),
            format!("--web.listen-address={CONTROL_ADDRESS}:{PROMETHEUS_PORT}"),
        ];
        let (daemon, started_at) = (self.daemon("monitoring"), Timestamp::now());
        daemon.start(self.command(assets::prometheus()?).args(flags))?;
        wait_until("Prometheus to listen", PATIENCE, || {
            daemon.check()?;
            Ok(daemon.log().contains("ready to receive web requests"))
        })?;
        Ok(Prometheus { lab: self.clone(), started_at })
    }
}

impl Prometheus {
    /// The `data` of a call to its HTTP API, such as `rules`.
    pub fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Value> {
        let mut curl = self.lab.command("curl");
        curl.args(["--silent", "--show-error", "--max-time", "30", "--get"]);
        for (name, value) in parameters {
            curl.arg("--data-urlencode").arg(format!("{name}={value}"));
        }
        let answer = curl.arg(format!("http://{CONTROL_ADDRESS}:{PROMETHEUS_PORT}/api/v1/{path}")).run()?;
        let mut answer: Value = serde_json::from_str(&answer)?;
        ensure!(answer["status"] == "success", "Prometheus refuses {path} {parameters:?}: {}", answer["error"]);
        Ok(answer["data"].take())
    }

    /// The value of each series now. One slow scrape hides all of a target's series until the next.
    pub fn values(&self, query: &str) -> Result<Vec<f64>> {
        let data = self.get("query", &[("query", query)])?;
        data["result"].as_array().into_iter().flatten().map(|series| number(&series["value"])).collect()
    }

    /// The result of a query over all the time since it started, as a panel would get it.
    pub fn history(&self, query: &str) -> Result<Vec<Value>> {
        // Ending now, its last step could come before the newest sample.
        let (start, end) = (self.started_at.to_string(), (Timestamp::now() + SignedDuration::from_secs(1)).to_string());
        let mut data =
            self.get("query_range", &[("query", query), ("start", &start), ("end", &end), ("step", STEP)])?;
        Ok(serde_json::from_value(data["result"].take())?)
    }

    /// Also those of rules that have recovered since.
    pub fn failed_evaluations(&self) -> Vec<String> {
        let log = self.lab.daemon("monitoring").log();
        log.lines().filter(|line| line.contains("Evaluating rule failed")).map(String::from).collect()
    }

    /// Waits until the query gives one series, with this value.
    pub fn wait_for(&self, query: &str, value: f64) -> Result<()> {
        let mut last = Vec::new();
        let waited = wait_until(&format!("{query} to be {value}"), PATIENCE, || {
            last = self.values(query)?;
            Ok(last == [value])
        });
        waited.with_context(|| format!("it is {last:?}"))
    }
}

/// The value of a sample, which is a time and a text.
pub fn number(sample: &Value) -> Result<f64> {
    sample[1].as_str().and_then(|text| text.parse().ok()).with_context(|| format!("{sample} is no sample"))
}
