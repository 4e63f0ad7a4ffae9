//! Makes room for a pod by buying a larger machine in place of one that this growth has chosen.
//!
//! Pods that each need a node of their own would otherwise get the smallest machines, and all others more machines.

use std::collections::HashMap;

use drover_api::names::ZONE_LABEL;

use crate::filters::Filters;
use crate::market::Market;
use crate::node::Node;
use crate::{Growth, Model, Resources};

/// How many machines are compared for one pod, and how many are looked at to find those. All would take quadratic time.
const COMPARED: usize = 48;
const VISITED: usize = 512;

/// While `pod` was placed, `machine` ceased to be of the offer `given_back`.
#[derive(Clone, Debug, PartialEq)]
pub struct Exchange {
    pub pod: usize,
    pub machine: usize,
    pub given_back: usize,
}

/// Offers that differ in nothing but their size, as far as any pod of this growth can tell.
#[derive(Default)]
pub(crate) struct Ladders {
    /// The offers of each, the smallest first.
    ladders: Vec<Vec<usize>>,
    /// By offer: its ladder, and its place there.
    rungs: Vec<(usize, usize)>,
    /// The machine to look at first, so that all grow evenly.
    next: usize,
}

impl Ladders {
    pub fn of<'a>(market: &Market<'_, 'a>, model: &Model<'a>, pods: &[Filters<'a>]) -> Self {
        let (mut ladders, mut by_likeness) = (Vec::<Vec<usize>>::new(), HashMap::new());
        for offer in 0..market.len() {
            let draft = market.draft(offer);
            let likeness = (
                (market.priority(offer), draft.label(ZONE_LABEL), &draft.site.allocatable.extended),
                Vec::from_iter(draft.site.taints.iter().map(|it| (&it.key, &it.value, &it.effect))),
                Vec::from_iter(draft.residents.iter().map(|daemon| daemon.kind)),
                Vec::from_iter((0..pods.len()).filter(|pod| pods[*pod].check_site(draft).is_err())),
                model.census.standing_of(draft),
            );
            let ladder = *by_likeness.entry(likeness).or_insert(ladders.len());
            ladders.resize_with(ladders.len().max(ladder + 1), Vec::new);
            ladders[ladder].push(offer);
        }
        let mut rungs = vec![(0, 0); market.len()];
        for (number, ladder) in ladders.iter_mut().enumerate() {
            ladder.sort_by_key(|offer| market.cost(*offer));
            ladder.iter().enumerate().for_each(|(rung, offer)| rungs[*offer] = (number, rung));
        }
        Self { ladders, rungs, next: 0 }
    }

    /// The machine and its new offer. That costs at most `limit` more, and of those compared, the least.
    pub fn find<'a>(
        &mut self,
        model: &Model<'a>,
        market: &Market<'_, 'a>,
        growth: &Growth,
        filters: &Filters<'a>,
        limit: u64,
    ) -> Option<(usize, usize)> {
        let (count, asked) = (growth.machines.len(), filters.shape.requests());
        if self.ladders.len() == self.rungs.len() || count == 0 {
            return None;
        }
        let option = |machine: usize| {
            let (old, node) = (growth.machines[machine].0, &model.nodes[growth.machines[machine].1.0]);
            filters.check_company(node, &model.census).ok().filter(|()| node.taken_port(filters.shape).is_none())?;
            let (ladder, rung) = self.rungs[old];
            let larger =
                self.ladders[ladder][rung + 1..].iter().map(|new| (market.cost(*new) - market.cost(old), *new));
            let (more, left, new) = larger.take_while(|(more, _)| *more <= limit).find_map(|(more, new)| {
                let mut free = freed(node, market.draft(old), market.draft(new))?;
                (market.is_open(new) && free.lacks(asked).is_none()).then(|| free.take(asked))?;
                Some((more, free.cost(), new))
            })?;
            filters.check_site(node).is_ok().then_some(((more, left), machine, new))
        };
        let turns = (self.next..self.next + count.min(VISITED)).inspect(|turn| self.next = (turn + 1) % count);
        let best = turns.filter_map(|turn| option(turn % count)).take(COMPARED).min();
        best.map(|(_, machine, new)| (machine, new))
    }
}

/// What `node`, which began as `old`, would have free as `new`. `None` if that does not hold its pods.
pub(crate) fn freed(node: &Node, old: &Node, new: &Node) -> Option<Resources> {
    let (mut used, mut free) = (old.free.clone(), new.free.clone());
    used.take(&node.free);
    free.lacks(&used).is_none().then(|| free.take(&used))?;
    Some(free)
}
