//! Which machine to buy for a pod.

use std::cmp::Reverse;

use crate::census::Census;
use crate::filters::Filters;
use crate::node::Node;
use crate::{Model, Resources, Site};

/// Machines that one group could make in one zone.
#[derive(Clone, Debug)]
pub struct Offer<'a> {
    /// A would-be node. The model gives each machine its own name and `kubernetes.io/hostname`.
    pub site: Site<'a>,
    pub group: &'a str,
    pub priority: i32,
    /// How many more may be made.
    pub room: usize,
    /// How many the group has in this zone.
    pub size: usize,
}

pub(crate) struct Market<'o, 'a> {
    stalls: Vec<Stall<'o, 'a>>,
}

struct Stall<'o, 'a> {
    offer: &'o Offer<'a>,
    draft: Node<'a>,
    cost: u64,
    sold: usize,
}

/// An offer whose machine has what one shape needs, other pods aside.
pub(crate) struct Candidate {
    index: usize,
    /// How many such pods it holds.
    capacity: u64,
}

impl<'o, 'a> Market<'o, 'a> {
    pub fn new(offers: &'o [Offer<'a>], model: &Model<'a>) -> Self {
        let stall = |offer: &'o Offer<'a>| Stall {
            offer,
            draft: model.draft(offer),
            cost: offer.site.allocatable.cost(),
            sold: 0,
        };
        Self { stalls: offers.iter().map(stall).collect() }
    }

    pub fn len(&self) -> usize {
        self.stalls.len()
    }

    pub fn draft(&self, offer: usize) -> &Node<'a> {
        &self.stalls[offer].draft
    }

    pub fn cost(&self, offer: usize) -> u64 {
        self.stalls[offer].cost
    }

    pub fn priority(&self, offer: usize) -> i32 {
        self.stalls[offer].offer.priority
    }

    pub fn is_open(&self, offer: usize) -> bool {
        self.stalls[offer].is_open()
    }

    pub fn exchange(&mut self, given_back: usize, taken: usize) {
        self.stalls[given_back].sold -= 1;
        self.stalls[taken].sold += 1;
    }

    /// The highest priority among them, and the cost of its smallest machine.
    pub fn least(&self, candidates: &[Candidate]) -> Option<(Reverse<i32>, u64)> {
        candidates.iter().map(|it| (Reverse(self.priority(it.index)), self.cost(it.index))).min()
    }

    pub fn candidates(&self, filters: &Filters) -> Vec<Candidate> {
        let suitable = self.stalls.iter().enumerate().filter(|(_, stall)| {
            stall.is_open() && filters.check_room(&stall.draft).is_ok() && filters.check_site(&stall.draft).is_ok()
        });
        suitable.map(|(index, stall)| Candidate { index, capacity: filters.capacity(&stall.draft) }).collect()
    }

    /// The offer's index and its machine, for the first of `waiting` pods of one shape.
    pub fn buy(
        &mut self,
        candidates: &[Candidate],
        waiting: usize,
        filters: &Filters<'a>,
        census: &Census<'a>,
    ) -> Option<(usize, Node<'a>)> {
        let takes = |stall: &Stall| stall.is_open() && filters.check_company(&stall.draft, census).is_ok();
        let mut best = None;
        for candidate in candidates {
            let stall = &self.stalls[candidate.index];
            let rank = (stall.rank(filters.shape.requests(), candidate.capacity.min(waiting as u64)), candidate.index);
            if best.as_ref().is_none_or(|best| rank < *best) && takes(stall) {
                best = Some(rank);
            }
        }
        let chosen = self.stalls[best?.1].offer;
        let zones = candidates.iter().map(|candidate| (candidate.index, &self.stalls[candidate.index]));
        let zones = zones.filter(|(_, stall)| stall.offer.is_like(chosen) && takes(stall));
        let (index, _) = zones.min_by_key(|(_, stall)| stall.size())?;
        self.stalls[index].sold += 1;
        Some((index, self.stalls[index].draft.clone()))
    }
}

impl Offer<'_> {
    fn is_like(&self, other: &Self) -> bool {
        self.site.allocatable == other.site.allocatable && self.priority == other.priority && self.group == other.group
    }
}

impl Stall<'_, '_> {
    fn is_open(&self) -> bool {
        self.offer.site.takes_pods && self.sold < self.offer.room
    }

    fn size(&self) -> usize {
        self.offer.size.saturating_add(self.sold)
    }

    /// Lower is better. At equal waste, fewer machines win, and then smaller ones.
    fn rank(&self, each: &Resources, pods: u64) -> (Reverse<i32>, u64, Reverse<u64>, u64, u64, usize) {
        let has = self.offer.site.allocatable.as_ref();
        let waste = waste(has, each, pods);
        (Reverse(self.offer.priority), waste, Reverse(pods), has.cpu_thousandths, has.memory_bytes, self.size())
    }
}

/// The shares of CPU, memory and each device that these pods would not use, in thousandths, added up.
fn waste(has: &Resources, each: &Resources, pods: u64) -> u64 {
    let unused = |has: u64, each: u64| {
        has.saturating_sub(each.saturating_mul(pods)).saturating_mul(1000).checked_div(has).unwrap_or(0)
    };
    let devices = has.extended.iter().map(|(name, amount)| unused(*amount, each.get(name)));
    unused(has.cpu_thousandths, each.cpu_thousandths)
        + unused(has.memory_bytes, each.memory_bytes)
        + devices.sum::<u64>()
}
