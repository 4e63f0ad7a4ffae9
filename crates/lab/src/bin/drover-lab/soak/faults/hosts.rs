//! Faults of hosts. Some end before repair is due, and some outlast it.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use drover_lab::{Host, is_ready};

use super::Lane;
use crate::soak::audit::{Request, group, name};
use crate::soak::diary::{Effect, Kind};
use crate::soak::dice::Dice;
use crate::soak::stage::{ELASTIC, METAL, Stage, persist};

pub const LANE: Lane = Lane {
    kinds: &[
        (Kind::PowerLoss, cut_power),
        (Kind::Partition, |stage, dice| silence(stage, dice, Host::partition)),
        (Kind::Hang, |stage, dice| silence(stage, dice, Host::hang)),
        (Kind::DiskReadOnly, fail_disk),
        (Kind::Storm, storm),
    ],
    pause_seconds: 50..=130,
};

/// A mount of its own, since the filesystem under it is the machine's.
const MAKE_READ_ONLY: &str = "mount --bind /var/lib/drover /var/lib/drover; mount -o remount,bind,ro /var/lib/drover";
const MAKE_WRITABLE: &str = "! mountpoint --quiet /var/lib/drover || umount --lazy /var/lib/drover";

/// In a seeded order.
pub(super) fn ready_nodes(stage: &Stage<'_>, dice: &mut Dice, groups: &[&str]) -> Result<Vec<(String, Host)>> {
    let nodes = persist(|| stage.lab.kubectl().list("nodes"))?;
    let names = nodes.iter().filter(|node| is_ready(node) && groups.contains(&group(node))).map(name);
    Ok(dice.shuffled(names.filter_map(|name| Some((name.to_owned(), stage.host_of(name)?))).collect()))
}

/// Nobody but drover switches it on again.
fn cut_power(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    let Some((target, host)) = ready_nodes(stage, dice, &[METAL, ELASTIC])?.pop() else { return Ok(Effect::default()) };
    let is_off = host.is_on() && host.power_off().is_ok() && !host.is_on();
    sleep(Duration::from_secs(30));
    Ok(Effect { proof: is_off.then(|| format!("no process of {target} was left")), target })
}

fn silence(stage: &Stage<'_>, dice: &mut Dice, harm: fn(&Host) -> Result<()>) -> Result<Effect> {
    let Some(victim) = ready_nodes(stage, dice, &[METAL, ELASTIC])?.pop() else { return Ok(Effect::default()) };
    let target = victim.0.clone();
    let requests = afflict(stage, &[victim], harm, dice.seconds(35..=130), Host::heal)?;
    Ok(Effect { proof: unready(&requests).contains(target.as_str()).then(|| format!("{target} was NotReady")), target })
}

fn storm(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    let victims = ready_nodes(stage, dice, &[METAL])?;
    if victims.len() < 3 {
        sleep(Duration::from_secs(20));
        return Ok(Effect::default());
    }
    let requests = afflict(stage, &victims, Host::partition, dice.seconds(80..=100), Host::heal)?;
    let unready = unready(&requests);
    let lost = victims.iter().filter(|(node, _)| unready.contains(node.as_str())).count();
    Ok(Effect::shown_by((lost >= 3).then(|| format!("{lost} hosts were cut off together, and NotReady"))))
}

/// Half the time, an update meets it.
fn fail_disk(stage: &Stage<'_>, dice: &mut Dice) -> Result<Effect> {
    let Some(victim) = ready_nodes(stage, dice, &[METAL])?.pop() else { return Ok(Effect::default()) };
    let (target, meets_update) = (victim.0.clone(), dice.among(0..=1) == 1);
    let harm = |host: &Host| {
        host.run(MAKE_READ_ONLY)?;
        if meets_update { stage.change_script() } else { Ok(()) }
    };
    let heal = |host: &Host| if host.is_on() { host.run(MAKE_WRITABLE).map(drop) } else { Ok(()) };
    let requests = afflict(stage, &[victim], harm, dice.seconds(30..=120), heal)?;
    let report =
        requests.iter().filter(|it| it.name == target).find_map(|it| it.answer["status"]["diskFailure"].as_str());
    Ok(Effect { proof: report.map(|report| format!("the agent of {target} said: {report}")), target })
}

/// Returns the requests of that time. drover may reboot or delete a host at any moment, which spoils a fault and no more.
fn afflict(
    stage: &Stage<'_>,
    victims: &[(String, Host)],
    harm: impl Fn(&Host) -> Result<()>,
    length: Duration,
    heal: impl Fn(&Host) -> Result<()>,
) -> Result<Vec<Request>> {
    let requests = stage.follow_requests()?;
    stage.victims().extend(victims.iter().map(|(node, _)| node.clone()));
    let is_harmed = victims.iter().all(|(_, host)| harm(host).is_ok());
    sleep(if is_harmed { length } else { Duration::ZERO });
    // Twice, since a host that is booting may miss the first.
    for _ in 0..2 {
        for (node, _) in victims {
            persist(|| stage.host_of(node).as_ref().map_or(Ok(()), &heal))?;
        }
        sleep(Duration::from_secs(2));
    }
    stage.victims().clear();
    if is_harmed { requests() } else { Ok(Vec::new()) }
}

fn unready(requests: &[Request]) -> BTreeSet<&str> {
    let written = requests.iter().filter(|it| it.resource == "nodes/status" && it.has_succeeded());
    written.filter(|it| !is_ready(&it.answer)).map(|it| it.name.as_str()).collect()
}
