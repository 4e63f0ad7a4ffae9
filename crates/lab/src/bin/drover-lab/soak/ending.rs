//! After the last fault: waits until the cluster is at rest, and takes stock.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use drover_lab::{CloudOperation, Host};
use jiff::Timestamp;
use serde_json::json;

use super::check;
use super::diary::HostState;
use super::keeper::agent_memory;
use super::stage::{MARK_FILE, Stage, persist};

/// A zone's back-off or an orphan's five minutes, and then a rollout.
const SETTLING: Duration = Duration::from_mins(20);
/// Longer than the minute between two lists of a cloud.
const REST: Duration = Duration::from_secs(90);
const KINDS: &str = "nodes,nodegroups,staticinstances,hosts.drover.dev,instances.deckhouse.io,operations,gates,\
    joinrequests,deployments,statefulsets,serviceaccounts --all-namespaces";
const LIST_TRACES: &str = "
    ls -d /opt/drover /etc/drover /var/lib/drover /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki 2>/dev/null || true
    grep -hE '^(kubelet|drover-agent|containerd-shim)' /proc/[0-9]*/comm 2>/dev/null || true";

/// A timer may still run out in a settled cluster, so a rest that a write disturbs is tried again.
pub fn settle(stage: &Stage<'_>) -> Result<()> {
    stage.set_chaos(false)?;
    let (began, mut last_told) = (Instant::now(), Vec::new());
    while began.elapsed() < SETTLING {
        look_at_cluster(stage)?;
        let open = check::unsettled(&stage.diary().ending);
        if !open.is_empty() {
            if open != last_told {
                eprintln!("{}  Waiting: {}", Timestamp::now().strftime("%T"), open.join("; "));
            }
            last_told = open;
            sleep(Duration::from_secs(20));
            continue;
        }
        let (requests, from) = (stage.follow_requests()?, Timestamp::now());
        eprintln!("{}  Settled; listening for {REST:?}", from.strftime("%T"));
        sleep(REST);
        stage.diary().ending.rest = Some((from, Timestamp::now()));
        let Some(write) = requests()?.into_iter().find(|request| request.breaks_rest()) else { break };
        eprintln!("Not at rest yet: {write}");
    }
    Ok(())
}

/// Whatever became of the run, so that the checker can be asked about it.
pub fn take_stock(stage: &Stage<'_>) -> Result<()> {
    let (power, calls) = (stage.lab.power_log()?, stage.cloud.calls()?);
    let asked = |to| calls.iter().filter(|call| call.operation == to).map(|it| (it.at, it.target.clone())).collect();
    let writers = stage.lab.hosts().iter().skip(1).find_map(|host| host.run("uniq /var/lib/writes").ok());
    let mut diary = stage.diary();
    diary.power = power;
    diary.creations = asked(CloudOperation::Create);
    diary.deletions = asked(CloudOperation::Delete);
    let ending = &mut diary.ending;
    ending.writers = writers.unwrap_or_default().lines().map(String::from).collect();
    ending.logs.insert("controller-survivor".into(), stage.survivor.log());
    ending.logs.insert("controller-mortal".into(), stage.mortal.log());
    for host in stage.lab.hosts() {
        let state = look_at_host(&host).unwrap_or_else(|error| HostState {
            name: host.hostname().unwrap_or_default(),
            traces: vec![format!("{error:#}")],
            ..HostState::default()
        });
        let journal = host.run("journalctl --no-pager --all --unit drover-agent").unwrap_or_default();
        ending.logs.insert(state.name.clone(), journal);
        ending.hosts.push(state);
    }
    drop(diary);
    look_at_cluster(stage)?;
    stage.survivor.check_running().and(stage.mortal.check_running())
}

fn look_at_cluster(stage: &Stage<'_>) -> Result<()> {
    let kubectl = stage.lab.kubectl();
    let mut objects = persist(|| kubectl.list(KINDS))?;
    let secrets = persist(|| kubectl.run(&["get", "secrets", "--namespace=drover-hosts", "--output=name"]))?;
    let names = secrets.lines().filter_map(|line| line.strip_prefix("secret/"));
    objects.extend(names.map(|name| json!({"kind": "Secret", "metadata": {"name": name}})));
    let (machines, mark) = (stage.cloud.machines()?.into_iter().map(|machine| machine.name).collect(), stage.mark());
    let ending = &mut stage.diary().ending;
    (ending.objects, ending.machines, ending.mark) = (objects, machines, mark);
    Ok(())
}

fn look_at_host(host: &Host) -> Result<HostState> {
    Ok(HostState {
        name: host.hostname()?,
        mark: host.run(&format!("cat {MARK_FILE} || true"))?.trim().into(),
        traces: host.run(LIST_TRACES)?.lines().map(String::from).collect(),
        agent: agent_memory(host),
    })
}
