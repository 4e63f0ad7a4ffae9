//! The program behind `./dev`, and the body of the lab's own background processes.

mod bench;
mod demo;
mod kubelets;
mod soak;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, ValueEnum};
use drover_lab::{Host, Lab, Mode};

/// A real Kubernetes cluster and real Linux hosts on one machine.
#[derive(Parser)]
#[command(bin_name = "./dev")]
struct Arguments {
    /// Which lab; several can run side by side
    #[arg(long, env = "DROVER_LAB", default_value = "demo")]
    lab: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Start the lab and drover, join three hosts and run pods on them
    Demo,
    /// Start the control plane and bare hosts, without drover
    Up {
        #[arg(default_value_t = 4)]
        hosts: u8,
    },
    /// Remove the lab, and any that a crashed test left
    Down,
    /// Run the benchmarks
    Bench {
        /// The default is all
        parts: Vec<bench::Part>,
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=10))]
        repetitions: u8,
    },
    /// Run stages of the scale benchmark in this lab, which `up 0` has started
    Fleet {
        #[arg(value_parser = clap::value_parser!(u32).range(50..=5000))]
        nodes: u32,
        stages: Vec<bench::scale::Stage>,
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=10))]
        repetitions: u8,
    },
    /// Run all features under all faults, and check the rules
    Soak(soak::Arguments),
    /// Run kubectl as the administrator
    #[command(disable_help_flag = true)]
    Kubectl(PassedOn),
    /// Run drover as the administrator
    #[command(disable_help_flag = true)]
    Drover(PassedOn),
    /// Run any program in the lab's network, with KUBECONFIG set
    Exec {
        program: OsString,
        #[command(flatten)]
        passed: PassedOn,
    },
    /// Run a command as root on a host, or a shell
    Ssh {
        host: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Break or mend a host
    Fault { host: String, fault: Fault },
    /// Install drover and start its controller, in place of a running one
    Controller {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        flags: Vec<String>,
    },
    /// Join a host with a plain script, without drover
    JoinPlain { host: String },
    /// Add simulated nodes to a group
    Simulate {
        group: String,
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        count: u32,
    },
    /// Join a host with kubeadm, without drover
    JoinKubeadm { host: String },
    /// Serve the dashboard on this machine's loopback
    Dashboard,
    /// Print the controller's log, the hosts' journals and the Operations
    Report,
    /// Fetch and build all that labs need, so that no test has to
    Prepare,
    #[command(hide = true)]
    Power { host: String },
    #[command(hide = true)]
    PowerState {
        host: String,
        #[arg(value_parser = ["on", "off"])]
        wanted: Option<String>,
    },
    #[command(hide = true)]
    CloudHost { hostname: String },
    #[command(hide = true)]
    RemoveHost { host: String },
    #[command(hide = true)]
    Mirror,
    #[command(hide = true)]
    TimeDrain { drainer: bench::drains::Drainer },
    #[command(hide = true)]
    Kubelets { group: String, count: u32 },
}

#[derive(clap::Args)]
struct PassedOn {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Fault {
    Poweroff,
    Poweron,
    Hang,
    Partition,
    Heal,
    Reinstall,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    match run(&arguments.lab, arguments.action) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(name: &str, action: Action) -> Result<()> {
    let (lab, running) = (Lab::named(name)?, || Lab::open(name));
    match action {
        Action::Demo => demo::run(&lab),
        Action::Up { hosts } => demo::start_lab(&lab, hosts),
        Action::Down => down(&lab),
        Action::Bench { parts, repetitions } => bench::run(&parts, repetitions),
        Action::Fleet { nodes, stages, repetitions } => {
            bench::scale::run_stages(&running()?, nodes, &stages, repetitions)
        }
        Action::Soak(arguments) => soak::run(arguments),
        Action::TimeDrain { drainer } => bench::drains::time(drainer),
        Action::Kubectl(passed) => replace_with(running()?.kubectl().command()?.args(passed.arguments)),
        // Some of drover's commands need no cluster.
        Action::Drover(passed) => replace_with(lab.drover_command()?.args(passed.arguments)),
        Action::Exec { program, passed } => replace_with(running()?.command(program).args(passed.arguments)),
        Action::Ssh { host, command } => enter(&find(&running()?, &host)?, &command),
        Action::Fault { host, fault } => inflict(&find(&running()?, &host)?, fault),
        Action::Controller { flags } => {
            demo::start_drover(&running()?, &flags.iter().map(String::as_str).collect::<Vec<_>>())
        }
        Action::JoinPlain { host } => find(&running()?, &host)?.join_plain(),
        Action::Simulate { group, count } => running()?.simulate_nodes(&group, count),
        Action::Dashboard => {
            let dashboard = drover_lab::browser::Dashboard::start(&running()?, &[])?;
            println!("{}", dashboard.relay()?);
            dashboard.wait()
        }
        Action::JoinKubeadm { host } => find(&running()?, &host)?.join_with_kubeadm(),
        Action::Report => running().map(|lab| print!("{}", lab.report())),
        Action::Prepare => drover_lab::prepare_assets(Mode::available()),
        Action::Power { host } => find(&lab, &host)?.supply_power(),
        Action::PowerState { host, wanted } => power_state(&find(&lab, &host)?, wanted.as_deref()),
        Action::CloudHost { hostname } => {
            let host = lab.add_cloud_host(&hostname, &std::io::read_to_string(std::io::stdin())?)?;
            println!("{}", serde_json::json!([host.number(), host.address()]));
            Ok(())
        }
        Action::RemoveHost { host } => find(&lab, &host)?.remove(),
        Action::Mirror => lab.mirror().serve(),
        Action::Kubelets { group, count } => kubelets::run(&group, count),
    }
}

fn down(lab: &Lab) -> Result<()> {
    lab.destroy()?;
    for name in Lab::destroy_abandoned()? {
        eprintln!("Removed {name}, which a crashed test left.");
    }
    eprintln!("The lab {:?} is down.", lab.name());
    Ok(())
}

fn enter(host: &Host, words: &[String]) -> Result<()> {
    host.check_running()?;
    // As with ssh, the words are joined and given to a shell.
    replace_with(&mut if words.is_empty() { host.shell() } else { host.command(&words.join(" ")) })
}

fn inflict(host: &Host, fault: Fault) -> Result<()> {
    match fault {
        Fault::Poweroff => host.power_off(),
        Fault::Poweron => host.power_on(),
        Fault::Hang => host.hang(),
        Fault::Partition => host.partition(),
        Fault::Heal => host.heal(),
        Fault::Reinstall => host.reinstall(),
    }
}

fn power_state(host: &Host, wanted: Option<&str>) -> Result<()> {
    wanted.map_or(Ok(()), |wanted| if wanted == "on" { host.start() } else { host.power_off() })?;
    println!("{}", if host.is_on() { "On" } else { "Off" });
    Ok(())
}

fn find(lab: &Lab, name: &str) -> Result<Host> {
    let hosts = lab.hosts();
    hosts.iter().find(|host| host.name() == name).cloned().with_context(|| {
        let names: Vec<_> = hosts.iter().map(Host::name).collect();
        format!("the lab has no host {name:?}; its hosts are [{}]", names.join(", "))
    })
}

fn replace_with(command: &mut Command) -> Result<()> {
    Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}
