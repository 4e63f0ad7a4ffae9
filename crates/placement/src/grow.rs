//! Places pods, first fit and the biggest first, and buys a larger or another machine when none has room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use crate::exchange::{Exchange, Ladders, freed};
use crate::filters::Filters;
use crate::market::Market;
use crate::node::{Node, Resident, alias};
use crate::resources::BYTES_PER_CPU_THOUSANDTH;
use crate::{Model, NodeId, Offer, Shape};

/// Pods that wait for each other in a longer chain than this are placed once the first of them run.
const MAX_PASSES: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// On a node that was added before.
    Fits(NodeId),
    /// The index in [`Growth::machines`].
    Grows(usize),
    Stuck,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Growth {
    /// One for each pod, in the caller's order.
    pub verdicts: Vec<Verdict>,
    /// The index of each one's offer, and its node in the model.
    pub machines: Vec<(usize, NodeId)>,
    /// The indexes of the pods that were placed, in an order in which the scheduler would allow each placement.
    pub order: Vec<usize>,
    /// How the machines came to their offers, oldest first.
    pub exchanges: Vec<Exchange>,
}

/// The pods of one shape that have no place yet.
struct Batch<'a> {
    resident: Resident<'a>,
    waiting: VecDeque<usize>,
}

/// Where the search for one shape stands. Nodes only fill up meanwhile, so most refusals are final.
#[derive(Default)]
struct Search {
    last: Option<usize>,
    seen: usize,
    /// Refused for a reason that may pass.
    deferred: VecDeque<usize>,
}

impl<'a> Model<'a> {
    /// Places the pods on the nodes that there are, and else on new machines. The placements stay in the model.
    ///
    /// A machine comes from the offer with the highest priority that takes the pod; then from the one that the waiting
    /// pods of that shape would leave least of unused; then from that group's smallest zone. But first, one that is already
    /// chosen is exchanged for a larger one, if that costs no more than the smallest machine for the pod.
    pub fn grow(&mut self, pods: &[&'a Shape], offers: &[Offer<'a>]) -> Growth {
        let mut growth = Growth { verdicts: vec![Verdict::Stuck; pods.len()], ..Growth::default() };
        let mut batches = self.batches(pods);
        let mut market = Market::new(offers, self);
        let mut ladders = Ladders::default();
        if offers.len() > 1 {
            let filters = Vec::from_iter(batches.iter().map(|batch| self.filters(batch.resident.shape)));
            ladders = Ladders::of(&market, self, &filters);
        }
        for _ in 0..MAX_PASSES {
            let (placed, exchanged) = (growth.order.len(), growth.exchanges.len());
            batches.iter_mut().for_each(|batch| self.place(batch, &mut market, &mut ladders, &mut growth));
            // An exchange leaves room on its machine, and in the offer that was given back.
            let may_fit =
                |batch: &Batch| batch.resident.shape.depends_on_others() || growth.exchanges.len() > exchanged;
            batches.retain(|batch| !batch.waiting.is_empty() && may_fit(batch));
            if growth.order.len() == placed {
                break;
            }
        }
        growth
    }

    fn batches(&mut self, pods: &[&'a Shape]) -> Vec<Batch<'a>> {
        let mut by_kind = BTreeMap::new();
        for (index, shape) in pods.iter().enumerate().filter(|(_, shape)| shape.unsupported().is_none()) {
            let resident = self.census.resident(shape, true);
            let batch = by_kind.entry(resident.kind).or_insert_with(|| Batch { resident, waiting: VecDeque::new() });
            batch.waiting.push_back(index);
        }
        let mut batches = Vec::from_iter(by_kind.into_values());
        batches.sort_by_key(|batch| (turn(batch.resident.shape), batch.waiting.front().copied()));
        batches
    }

    fn place(
        &mut self,
        batch: &mut Batch<'a>,
        market: &mut Market<'_, 'a>,
        ladders: &mut Ladders,
        growth: &mut Growth,
    ) {
        let filters = self.filters(batch.resident.shape);
        let first_machine = self.nodes.len() - growth.machines.len();
        let (mut search, mut shopping) = (Search::default(), None);
        while let Some(&pod) = batch.waiting.front() {
            let found = search.resume(self, &filters).or_else(|| {
                let waiting = batch.waiting.len();
                let (least, candidates, at_first) = shopping.get_or_insert_with(|| {
                    let candidates = market.candidates(&filters);
                    (market.least(&candidates), candidates, waiting)
                });
                let (Reverse(priority), limit) = (*least)?;
                let larger = ladders.find(self, market, growth, &filters, limit);
                if let Some((machine, offer)) = larger.filter(|(_, offer)| market.priority(*offer) >= priority) {
                    let (given_back, id) = growth.machines[machine];
                    let node = &mut self.nodes[id.0];
                    node.free = freed(node, market.draft(given_back), market.draft(offer))?;
                    (node.site, growth.machines[machine].0) = (market.draft(offer).site.clone(), offer);
                    market.exchange(given_back, offer);
                    growth.exchanges.push(Exchange { pod, machine, given_back });
                    search.last = Some(id.0);
                    return Some(id);
                }
                // A small machine for the last few would cap what a spread lets the big ones take.
                let demand = if filters.shape.spreads.is_empty() { waiting } else { *at_first };
                let (offer, mut machine) = market.buy(candidates, demand, &filters, &self.census)?;
                machine.alias = Some(alias(self.nodes.len()));
                let node = self.insert(machine);
                growth.machines.push((offer, node));
                Some(node)
            });
            let Some(node) = found else { return };
            self.admit(node, batch.resident);
            growth.verdicts[pod] = node.0.checked_sub(first_machine).map_or(Verdict::Fits(node), Verdict::Grows);
            growth.order.push(pod);
            batch.waiting.pop_front();
        }
    }
}

/// Lower goes first. Pods that spread go late, when the domains that the others' machines open are known. Those that keep
/// apart go early, since they decide how many machines there are.
fn turn(shape: &Shape) -> (Reverse<i32>, bool, bool, bool, Reverse<u64>) {
    let asked = shape.requests();
    let size = asked.cpu_thousandths.max(asked.memory_bytes / BYTES_PER_CPU_THOUSANDTH);
    let is_sociable = shape.anti_affinity.is_empty() && shape.ports.is_empty();
    (Reverse(shape.priority()), !shape.spreads.is_empty(), asked.extended.is_empty(), is_sociable, Reverse(size))
}

impl Search {
    /// Tries the last node again, then new ones, and then each deferred one in turn, so that a spread goes round.
    fn resume<'a>(&mut self, model: &Model<'a>, filters: &Filters<'a>) -> Option<NodeId> {
        let mut revisits = 0..self.deferred.len();
        loop {
            let index = self.last.take().or_else(|| self.next_unseen(model, filters));
            let index = index.or_else(|| revisits.next().and_then(|_| self.deferred.pop_front()))?;
            let node = &model.nodes[index];
            match filters.check_room(node).and_then(|()| filters.check_company(node, &model.census)) {
                Ok(()) => return Some(NodeId(*self.last.insert(index))),
                Err(refusal) if refusal.may_pass() => self.deferred.push_back(index),
                Err(_) => {}
            }
        }
    }

    fn next_unseen(&mut self, model: &Model, filters: &Filters) -> Option<usize> {
        // The cheapest filter first.
        let may_fit =
            |node: &Node| filters.check_room(node).is_ok() && node.is_open() && filters.check_site(node).is_ok();
        let found = (self.seen..model.nodes.len()).find(|index| may_fit(&model.nodes[*index]));
        self.seen = found.map_or(model.nodes.len(), |index| index + 1);
        found
    }
}
