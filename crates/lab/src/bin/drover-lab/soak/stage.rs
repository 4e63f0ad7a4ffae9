//! The cluster that a soak runs in, and what its threads share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use drover_api::names::GROUP_LABEL;
use drover_lab::{CloudKind, Controller, Host, Lab, LabCloud, Machines, manifests};
use serde_json::{Value, json};

use super::audit::{self, Request};
use super::diary::Diary;

/// Its one host gets updates and no fault, so that one agent lives through the whole run.
pub const STEADY: &str = "steady";
pub const METAL: &str = "metal";
pub const ELASTIC: &str = "elastic";
pub const MOST_MACHINES: u32 = 4;
pub const MARK_FILE: &str = "/etc/soak-mark";
const HOSTS: u8 = 5;
/// Longer than any outage, with the restart that ends it.
const API_PATIENCE: Duration = Duration::from_secs(300);

pub struct Stage<'a> {
    pub lab: &'a Lab,
    pub cloud: LabCloud,
    /// It is frozen and never killed, so that its memory can be followed.
    pub survivor: Controller,
    pub mortal: Controller,
    diary: Mutex<Diary>,
    /// The nodes whose fault is not over.
    victims: Mutex<BTreeSet<String>>,
    /// How many scripts there have been.
    scripts: Mutex<u32>,
}

impl<'a> Stage<'a> {
    /// Returns once the workloads run.
    pub fn build(lab: &'a Lab, diary: Diary) -> Result<Self> {
        lab.audit_with(&audit::policy())?;
        let hosts = lab.add_hosts(HOSTS)?;
        hosts[2..].iter().try_for_each(|other| hosts[1].share_file("writes", other))?;
        lab.install_drover()?;
        lab.start_bmcs()?;
        let stage = Self {
            lab,
            cloud: lab.start_cloud(CloudKind::External, Machines::Hosts)?,
            survivor: lab.controller_named("controller-survivor"),
            mortal: lab.controller_named("controller-mortal"),
            diary: Mutex::new(diary),
            victims: Mutex::default(),
            scripts: Mutex::default(),
        };
        stage.cloud.plant(&BTreeMap::new())?;
        let kubectl = lab.kubectl().within(API_PATIENCE);
        let limits = json!({"spec": {"budget": {"maxUnavailable": 2}, "timeouts": {"join": "4m"}}});
        kubectl.patch("fleetconfig default", &limits)?;
        stage.change_script()?;
        let instances = hosts.iter().map(instance).collect::<Result<_>>()?;
        kubectl.apply_all(&[stage.cloud.manifests()?, instances, groups(), policies()].concat())?;
        stage.survivor.start(&[])?;
        stage.mortal.start(&[])?;
        for group in [STEADY, METAL] {
            kubectl.wait_for(&format!("nodegroup {group}"), |it| {
                it["status"]["upToDate"] == it["spec"]["staticInstances"]["count"]
            })?;
        }
        kubectl.apply_all(&workloads())?;
        for workload in ["deployment web", "deployment batch", "statefulset db"] {
            kubectl.wait_for(workload, |it| it["status"]["readyReplicas"] == it["spec"]["replicas"])?;
        }
        Ok(stage)
    }

    pub fn diary(&self) -> MutexGuard<'_, Diary> {
        lock(&self.diary)
    }

    pub fn victims(&self) -> MutexGuard<'_, BTreeSet<String>> {
        lock(&self.victims)
    }

    pub fn mark(&self) -> String {
        lock(&self.scripts).to_string()
    }

    pub fn change_script(&self) -> Result<()> {
        let mut scripts = lock(&self.scripts);
        *scripts += 1;
        self.apply(&[manifests::script("mark.sh", 100, &format!("echo {scripts} >{MARK_FILE}"))])
    }

    pub fn set_chaos(&self, is_on: bool) -> Result<()> {
        [(METAL, "DrainAndReboot"), (ELASTIC, "DrainAndDelete")].into_iter().try_for_each(|(group, mode)| {
            let chaos = is_on.then(|| json!({"mode": mode, "period": "2m"}));
            self.patch(&format!("nodegroup {group}"), &json!({"spec": {"chaos": chaos}}))
        })
    }

    pub fn apply(&self, objects: &[Value]) -> Result<()> {
        persist(|| self.lab.kubectl().apply_all(objects))
    }

    pub fn patch(&self, object: &str, patch: &Value) -> Result<()> {
        persist(|| self.lab.kubectl().patch(object, patch))
    }

    pub fn get(&self, object: &str) -> Result<Value> {
        persist(|| self.lab.kubectl().get(object))
    }

    pub fn host_of(&self, node: &str) -> Option<Host> {
        self.lab.hosts().into_iter().find(|host| host.hostname().is_ok_and(|name| name == node))
    }

    /// Each call of the result gives the requests that have ended since this one.
    pub fn follow_requests(&self) -> Result<impl Fn() -> Result<Vec<Request>> + use<>> {
        let log = self.lab.path("audit.log");
        let offset = log.metadata().context("the API server keeps no audit log")?.len();
        Ok(move || audit::read(&log, offset))
    }
}

/// For what another thread's fault may get in the way of.
pub fn persist<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(_) if began.elapsed() < API_PATIENCE => sleep(Duration::from_secs(3)),
            outcome => return outcome,
        }
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn instance(host: &Host) -> Result<Value> {
    let mut instance = host.static_instance_with_bmc()?;
    instance["metadata"]["labels"] = json!({"pool": if host.number() == 1 { STEADY } else { METAL }});
    Ok(instance)
}

fn groups() -> Vec<Value> {
    let of_hosts = |name: &str, count| {
        let mut group = manifests::static_group(name, count);
        group["spec"]["staticInstances"]["labelSelector"] = json!({"matchLabels": {"pool": name}});
        group
    };
    let elastic = manifests::cloud_group(ELASTIC, CloudKind::External, "small", 1..=MOST_MACHINES);
    vec![of_hosts(STEADY, 1), of_hosts(METAL, 3), elastic]
}

/// Times so short that a fault of two minutes climbs the whole ladder.
fn policies() -> Vec<Value> {
    let repair = json!({
        "fence": true, "after": "30s", "maxReboots": 1, "rebootTimeout": "1m", "rebootMemory": "1m",
        "removeAfter": "30s", "coolDown": "20s", "flaps": 0,
    });
    let all = json!({"repair": repair, "scaleDown": {"after": "20s", "afterGrowth": "20s"}});
    let mut steady = manifests::policy(STEADY, &json!({"repair": {"enabled": false}}));
    steady["spec"]["nodeGroups"] = json!([STEADY]);
    vec![manifests::policy("all", &all), steady]
}

fn workloads() -> Vec<Value> {
    let (mut web, mut database) = (manifests::deployment("web", 4), manifests::logging_database());
    database["spec"]["template"]["spec"]["nodeSelector"] = json!({GROUP_LABEL: METAL});
    for workload in [&mut web, &mut database] {
        workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 2.into();
    }
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 3},
    });
    vec![web, budget, database, manifests::loners("batch", 2, (GROUP_LABEL, ELASTIC))]
}
