//! Machines for many pending pods, in the mix of Karpenter's own benchmark: a fifth each of plain pods, zone spread,
//! hostname spread, zone affinity and hostname anti-affinity.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use drover_api::hash::short_id;
use drover_api::names::ZONE_LABEL;
use drover_placement::{Model, Offer, Resources, Shape, Site};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::{summarise, verdict};

const SIZES: [usize; 2] = [1000, 10_000];
const TYPES: u64 = 400;
const ZONES: [&str; 3] = ["a", "b", "c"];
const HOSTNAME: &str = "kubernetes.io/hostname";
const BYTES_PER_CPU: u64 = 2 << 30;
/// As many as the Gate holds. The controller then plans again, with those on their way.
const ORDERS_AT_ONCE: usize = 64;

pub fn run(repetitions: u8) -> Result<()> {
    println!("\nPending pods in an empty cluster, with {TYPES} machine types in {} zones", ZONES.len());
    let offers = Vec::from_iter((1..=TYPES).flat_map(|cpus| ZONES.map(|zone| offer(cpus, zone))));
    for count in SIZES {
        let all = (0..count).map(shape).collect::<Result<Vec<_>>>()?;
        // The snapshot keeps one for pods that are alike.
        let distinct: HashSet<&Shape> = all.iter().collect();
        let pods = Vec::from_iter(all.iter().filter_map(|shape| distinct.get(shape).copied()));
        let time = |_| {
            let started = Instant::now();
            let growth = Model::default().grow(&pods, &offers);
            ensure!(growth.order.len() == count, "only {} pods were placed", growth.order.len());
            Ok(started.elapsed().as_secs_f64())
        };
        let (median, text) = summarise((0..repetitions).map(time).collect::<Result<_>>()?);
        println!("{count} pods: {text} s  {}", verdict(median, 0.5));
        for (title, at_once) in [("in one plan", usize::MAX), ("as the controller orders them", ORDERS_AT_ONCE)] {
            let bought = buy(&pods, &offers, at_once);
            let cpus: u64 = bought.iter().map(|offer| offer.site.allocatable.cpu_thousandths / 1000).sum();
            let verdict = verdict(bought.len() as f64, (count / 5) as f64);
            println!(
                "  {title}: {} nodes  {verdict}, {cpus} vCPUs; none can do with under {}",
                bought.len(),
                bound(&pods)
            );
        }
    }
    Ok(())
}

fn buy<'o>(pods: &[&'o Shape], offers: &'o [Offer<'o>], at_once: usize) -> Vec<&'o Offer<'o>> {
    let mut bought: Vec<&Offer<'_>> = Vec::new();
    loop {
        let mut model = Model::default();
        for offer in &bought {
            model.add_coming(offer.site.clone());
        }
        let machines = model.grow(pods, offers).machines;
        bought.extend(machines.iter().take(at_once).map(|(offer, _)| &offers[*offer]));
        if machines.len() <= at_once {
            return bought;
        }
    }
}

/// What the pods ask for in all. Every type has the same memory for each CPU.
fn bound(pods: &[&Shape]) -> u64 {
    let total = |of: fn(&Resources) -> u64| pods.iter().map(|pod| of(pod.requests())).sum::<u64>();
    total(|it| it.cpu_thousandths).div_ceil(1000).max(total(|it| it.memory_bytes).div_ceil(BYTES_PER_CPU))
}

fn offer(cpus: u64, zone: &str) -> Offer<'static> {
    let allocatable = Resources {
        cpu_thousandths: cpus * 1000,
        memory_bytes: cpus * BYTES_PER_CPU,
        pods: cpus * 10,
        ..Default::default()
    };
    let labels = Cow::Owned([(ZONE_LABEL.into(), zone.into())].into_iter().collect());
    let site = Site {
        name: "".into(),
        labels,
        taints: Cow::default(),
        allocatable: Cow::Owned(allocatable),
        takes_pods: true,
    };
    Offer { site, group: "any", priority: 0, room: usize::MAX, size: 0 }
}

fn shape(number: usize) -> Result<Shape> {
    let pick = |purpose: &str, choices: &[&'static str]| {
        let lot = usize::from_str_radix(&short_id(&[purpose, &number.to_string()])[..8], 16).unwrap_or_default();
        choices[lot % choices.len()]
    };
    let value = |purpose| pick(purpose, &["a", "b", "c", "d", "e", "f", "g"]);
    let requests = json!({"cpu": pick("cpu", &["100m", "250m", "500m", "1000m", "1500m"]),
        "memory": pick("memory", &["100Mi", "256Mi", "512Mi", "1024Mi", "2048Mi", "4096Mi"])});
    let mut spec = json!({"containers": [{"name": "main", "resources": {"requests": requests}}]});
    let labels = [json!({"kind": value("label")}), json!({"near": value("label")}), json!({"app": "loner"})];
    let labels = &labels[(number % 5).saturating_sub(2)];
    let required = |key| json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": key, "labelSelector": {"matchLabels": labels}}]});
    let spread = |key| {
        json!([{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"kind": value("selector")}}}])
    };
    match number % 5 {
        0 => {}
        1 => spec["topologySpreadConstraints"] = spread(ZONE_LABEL),
        2 => spec["topologySpreadConstraints"] = spread(HOSTNAME),
        3 => spec["affinity"] = json!({"podAffinity": required(ZONE_LABEL)}),
        _ => spec["affinity"] = json!({"podAntiAffinity": required(HOSTNAME)}),
    }
    let pod: Pod = serde_json::from_value(json!({"metadata": {"labels": labels}, "spec": spec}))?;
    Ok(Shape::of(&pod.metadata, &pod.spec.unwrap_or_default()))
}
