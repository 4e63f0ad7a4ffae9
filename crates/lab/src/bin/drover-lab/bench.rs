//! `./dev bench`: drover's join against a plain script of the same installs, and the idle agent's memory.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use drover_lab::{Host, HostSpec, Lab, Mode, is_ready, manifests, test_with_hosts};

const TARGET_RATIO: f64 = 1.5;
const TARGET_AGENT_MB: f64 = 10.0;
/// How long after its join an agent counts as idle.
const SETTLING: Duration = Duration::from_secs(10);
const GROUP: &str = "bench";
/// Where the agent looks for a kubelet that it need not download.
const DROVER_PROGRAMS: &str = "/opt/drover/bin";

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Bare,
    PackagesInPlace,
}

#[derive(Clone, Copy, PartialEq)]
enum Joiner {
    PlainScript,
    Drover,
}

pub fn run(repetitions: u8) -> Result<()> {
    ensure!(Mode::available() == Mode::Isolated, "the benchmarks use real hosts: run them as root");
    test_with_hosts(0, |lab| {
        lab.install_drover()?;
        lab.controller().start(&[])?;
        lab.allow_plain_joins()?;
        let mut bench = Bench { lab, hosts_used: 0, drover_joins: 0 };
        let bare = bench.compare("bare host", Start::Bare, repetitions)?;
        let prepared = bench.compare("packages in place", Start::PackagesInPlace, repetitions)?;
        let agent_mb = bench.idle_agent_mb()?;

        println!("\nTime to a Ready node in seconds: median of {repetitions} (fastest to slowest)");
        println!("{:<19}{:<22}{:<22}ratio", "", "plain script", "drover");
        println!("{bare}\n{prepared}");
        println!("\nIdle agent: {agent_mb:.1} MB resident at its peak  {}", verdict(agent_mb, TARGET_AGENT_MB));
        Ok(())
    })
}

struct Bench<'a> {
    lab: &'a Lab,
    hosts_used: u8,
    drover_joins: u32,
}

impl Bench<'_> {
    /// Returns a row of the table.
    fn compare(&mut self, title: &str, start: Start, repetitions: u8) -> Result<String> {
        let (mut plain, mut drover) = (Vec::new(), Vec::new());
        let mut order = [Joiner::PlainScript, Joiner::Drover];
        for _ in 0..repetitions {
            for joiner in order {
                let (host, seconds) = self.join(start, joiner)?;
                // Each join has the machine to itself.
                host.power_off()?;
                let (name, times) =
                    if joiner == Joiner::Drover { ("drover", &mut drover) } else { ("plain script", &mut plain) };
                eprintln!("{title}, {name}: {seconds:.2} s");
                times.push(seconds);
            }
            order.reverse();
        }
        let ((plain_median, plain), (drover_median, drover)) = (summarise(plain), summarise(drover));
        let ratio = drover_median / plain_median;
        Ok(format!("{title:<19}{plain:<22}{drover:<22}{ratio:.2}  {}", verdict(ratio, TARGET_RATIO)))
    }

    /// Times one new host from the first command (the script, or `kubectl create` of its StaticInstance) to Ready.
    fn join(&mut self, start: Start, joiner: Joiner) -> Result<(Host, f64)> {
        self.hosts_used += 1;
        let (host, kubectl) = (self.lab.add_host(self.hosts_used, &HostSpec::default())?, self.lab.kubectl());
        if start == Start::PackagesInPlace {
            host.install_packages()?;
            host.run(&format!("mkdir -p {DROVER_PROGRAMS}; ln /usr/bin/kubelet {DROVER_PROGRAMS}"))?;
        }
        if joiner == Joiner::Drover {
            self.drover_joins += 1;
            kubectl.apply_all(&[manifests::static_group(GROUP, self.drover_joins)])?;
        }
        let started = Instant::now();
        match joiner {
            Joiner::PlainScript => host.run_plain_script()?,
            Joiner::Drover => {
                let instance = manifests::static_instance(&host).to_string();
                kubectl.run_with_input(&["create", "--validate=false", "--filename=-"], &instance)?;
            }
        }
        // Until drover lifts its taint a Ready node takes no pod, so that counts too.
        let is_in_service =
            |node: &serde_json::Value| is_ready(node) && !node["spec"]["taints"].to_string().contains("uninitialized");
        kubectl.wait_for(&format!("node {}", host.name()), is_in_service)?;
        let seconds = started.elapsed().as_secs_f64();
        if joiner == Joiner::Drover {
            let instance = format!("staticinstance {}", host.name());
            kubectl.wait_for(&instance, |it| it["status"]["currentStatus"]["phase"] == "Running")?;
        }
        Ok((host, seconds))
    }

    fn idle_agent_mb(&mut self) -> Result<f64> {
        let (host, _) = self.join(Start::Bare, Joiner::Drover)?;
        thread::sleep(SETTLING);
        let status = host.run("cat /proc/$(systemctl show --value --property MainPID drover-agent.service)/status")?;
        // The peak, because the kernel may have reclaimed the program's pages by now.
        let resident = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("the agent has no VmHWM")?;
        Ok(resident.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
    }
}

/// The median, and its text with the range.
fn summarise(mut seconds: Vec<f64>) -> (f64, String) {
    seconds.sort_by(f64::total_cmp);
    let last = seconds.len() - 1;
    let median = f64::midpoint(seconds[last / 2], seconds[last.div_ceil(2)]);
    (median, format!("{median:.2} ({:.2} to {:.2})", seconds[0], seconds[last]))
}

fn verdict(measured: f64, target: f64) -> String {
    format!("(target: at most {target}, {})", if measured <= target { "met" } else { "MISSED" })
}
