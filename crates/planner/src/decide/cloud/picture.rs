//! The cluster as the scheduler will see it once the machines on their way are nodes.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use drover_api::cloud::InstancePhase;
use drover_placement::{Model, NodeId, Offer, Resources, Site};
use jiff::SignedDuration;

use super::growth::Holding;
use super::pool::Pool;
use super::zone::Seat;
use crate::index::Index;
use crate::object::{DaemonSet, Kind, Namespace, Node, Pod, PodRole, Readiness, Volume};
use crate::view::View;

/// A network plug-in or a device's driver may take this long to start on a new node.
const WARM_UP: SignedDuration = SignedDuration::from_mins(10);
const KUBELET_START: SignedDuration = SignedDuration::from_mins(1);
/// A pod that is ending leaves its room to others, unless it is this late.
const END_WITHIN: SignedDuration = SignedDuration::from_secs(30);
/// Some ten times what a node or a pod costs here.
const REST_PER_OBJECT: SignedDuration = SignedDuration::from_micros(20);

pub(super) struct Picture<'a> {
    pub model: Model<'a>,
    pub nodes: HashMap<&'a str, NodeId>,
    /// Those that take no pods yet, each with its name and its group.
    pub coming: BTreeMap<NodeId, (&'a str, &'a str)>,
    /// How long to rest, so that pictures take a small share of a CPU.
    pub cost: SignedDuration,
}

impl<'a> Picture<'a> {
    pub fn of(view: &View<'a>, holdings: &[Holding<'a>]) -> Self {
        let mut model = Model::with_room_for(view.nodes().count());
        view.all::<Namespace>(Kind::Namespace).for_each(|it| model.add_namespace(&it.name, &it.labels));
        view.all::<DaemonSet>(Kind::DaemonSet).for_each(|set| model.add_daemon_set(&set.shape));
        for volume in view.all::<Volume>(Kind::Volume) {
            volume.terms.iter().for_each(|terms| model.tie_claim(&volume.claim, terms));
        }
        let mut picture = Self { model, nodes: HashMap::new(), coming: BTreeMap::new(), cost: SignedDuration::ZERO };
        let seats = || {
            holdings.iter().flat_map(|(pool, zones)| zones.iter().flat_map(|it| &it.seats).map(move |it| (pool, it)))
        };
        let warming: HashMap<&str, (&Pool<'a>, Site<'a>)> = seats()
            .filter_map(|(pool, seat)| Some((seat.machine.name, (pool, warm_site(view, pool, seat)?))))
            .collect();
        // Pods go to the first node with room, so those that there are come first.
        for node in view.nodes().filter(|node| !node.is_uninitialized() && !warming.contains_key(node.id.name.as_str()))
        {
            picture.nodes.insert(&node.id.name, picture.model.add_node(site(node)));
        }
        for (pool, seat) in seats() {
            let id = match warming.get(seat.machine.name) {
                Some((_, site)) => {
                    *picture.nodes.entry(seat.machine.name).or_insert(picture.model.add_node(site.clone()))
                }
                None if seat.is_coming()
                    && let Some(site) = pool.site(view, &seat.instance.spec.zone) =>
                {
                    picture.model.add_coming(site)
                }
                None => continue,
            };
            picture.coming.insert(id, (seat.machine.name, pool.group));
        }
        for order in view.orders().iter().filter(|it| view.machine(&it.name).is_none()) {
            let pool = holdings.iter().map(|(pool, _)| pool).find(|pool| pool.group == order.spec.group);
            if let Some(site) = pool.and_then(|pool| pool.site(view, &order.spec.zone)) {
                picture.coming.insert(picture.model.add_coming(site), (&order.name, &order.spec.group));
            }
        }
        picture.add_pods(view);
        picture
    }

    fn add_pods(&mut self, view: &View<'a>) {
        let mut objects = self.nodes.len();
        let takes_room =
            |pod: &&Pod| !pod.has_finished && pod.ends_at.is_none_or(|end| view.has_passed(END_WITHIN, end));
        for pod in view.all::<Pod>(Kind::Pod).filter(takes_room) {
            self.nodes.get(&*pod.node).into_iter().for_each(|node| self.model.add_pod(*node, &pod.shape));
            objects += 1;
        }
        self.cost = REST_PER_OBJECT * objects.try_into().unwrap_or(0);
    }
}

fn site(node: &Node) -> Site<'_> {
    Site {
        name: Cow::Borrowed(&node.id.name),
        labels: Cow::Borrowed(&node.labels),
        taints: Cow::Borrowed(&node.taints),
        allocatable: Cow::Borrowed(&node.allocatable),
        takes_pods: node.is_in_service(),
    }
}

/// What a node that has only just joined will be. Without this, its pods would get another machine.
fn warm_site<'a>(view: &View<'a>, pool: &Pool<'a>, seat: &Seat<'a>) -> Option<Site<'a>> {
    let node = seat.machine.serving_node().filter(|node| !node.unschedulable && seat.retirement.is_none())?;
    let since =
        if seat.instance.phase() == InstancePhase::Running { seat.instance.phase_began() } else { view.stamp() };
    if seat.is_coming() || view.has_passed(WARM_UP, since) {
        return seat.is_coming().then(|| warmed(pool, node));
    }
    let warm = warmed(pool, node);
    let is_starting = match node.readiness {
        Readiness::NoNetwork => true,
        Readiness::NotReady(_) => !view.has_passed(KUBELET_START, since),
        Readiness::Silent => return None,
        Readiness::Ready => {
            let is_passing = |it: &&_| !warm.taints.contains(it);
            node.taints.iter().filter(is_passing).any(|it| it.effect != "PreferNoSchedule")
                || *warm.allocatable != node.allocatable
        }
    };
    is_starting.then_some(warm)
}

fn warmed<'a>(pool: &Pool<'a>, node: &'a Node) -> Site<'a> {
    let devices = pool.size().map(|size| size.resources.clone()).unwrap_or_default();
    let extended = devices.into_iter().chain(node.allocatable.extended.clone()).collect();
    Site {
        taints: Cow::Owned(pool.taints()),
        allocatable: Cow::Owned(Resources { extended, ..node.allocatable.clone() }),
        takes_pods: true,
        ..site(node)
    }
}

/// The pods that a new node could help.
pub(super) fn pending<'a>(view: &View<'a>) -> Vec<&'a Pod> {
    let pods = view.find::<Pod>(Index::UnschedulablePods, "");
    pods.filter(|pod| pod.role == PodRole::Unschedulable { lacks_volume: false }).collect()
}

/// With the place of each one's holding and zone.
pub(super) fn offers<'a>(
    view: &View<'a>,
    holdings: &[Holding<'a>],
    open: &[bool],
) -> (Vec<Offer<'a>>, Vec<(usize, usize)>) {
    let mut offers = Vec::new();
    for (place, (pool, zones)) in
        holdings.iter().enumerate().filter(|(place, it)| open[*place] && it.0.wanted.autoscales())
    {
        for (number, zone) in zones.iter().enumerate().filter(|(_, zone)| zone.max > 0) {
            let priority = if zone.fails_slowly() { i32::MIN } else { pool.wanted.priority.unwrap_or(0) };
            let offer = |site| Offer { site, group: pool.group, priority, room: zone.room(view), size: zone.size() };
            offers.extend(pool.site(view, zone.name).map(|site| (offer(site), (place, number))));
        }
    }
    offers.into_iter().unzip()
}

/// The share of the node, in percent, that these pods ask for: of its CPU or its memory, whichever is greater.
pub(super) fn load<'a>(allocatable: &Resources, pods: impl Iterator<Item = &'a Pod>) -> u64 {
    let (mut cpu, mut memory) = (0u64, 0u64);
    for asked in pods.filter(|pod| pod.ends_at.is_none()).map(|pod| pod.shape.requests()) {
        (cpu, memory) = (cpu.saturating_add(asked.cpu_thousandths), memory.saturating_add(asked.memory_bytes));
    }
    let share = |asked: u64, has: u64| asked.saturating_mul(100).div_ceil(has.max(1));
    share(cpu, allocatable.cpu_thousandths).max(share(memory, allocatable.memory_bytes))
}

/// Whether a node with this load is one of the group's spare ones.
pub(super) fn is_spare(pool: &Pool<'_>, load: u64) -> bool {
    load.saturating_add(pool.wanted.spare_percent()) <= 100
}

pub(super) fn spares_wanted((pool, zones): &Holding<'_>) -> usize {
    pool.wanted.spares(zones.iter().map(|zone| zone.max).sum())
}
