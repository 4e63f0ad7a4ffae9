//! Who is where. A tally is made when a pod first needs it, and kept up to date from then on.
//!
//! The hash maps are only looked into, never walked, so their order decides nothing.

use std::collections::{HashMap, HashSet};

use crate::Shape;
use crate::node::{Node, Resident, Standing};
use crate::pod_rules::{Namespaces, PodTerm};
use crate::selector::Labels;
use crate::tally::{Change, Question, Tally};

#[derive(Clone, Debug, Default)]
pub(crate) struct Census<'a> {
    pub namespaces: Namespaces<'a>,
    /// The distinct terms of anti-affinity of all kinds.
    pub aversions: Vec<&'a PodTerm>,
    known_aversions: HashSet<&'a PodTerm>,
    kinds: Vec<Kind<'a>>,
    kind_by_shape: HashMap<&'a Shape, usize>,
    /// Spares hashing a shape that many pods share.
    kind_by_address: HashMap<usize, usize>,
    tallies: Vec<Tally<'a>>,
    tally_by_question: HashMap<Question<'a>, usize>,
    topologies: Vec<Topology<'a>>,
}

#[derive(Clone, Debug)]
struct Kind<'a> {
    shape: &'a Shape,
    /// Those that count it, in ascending order.
    tallies: Vec<usize>,
}

/// Numbers the values of one label.
#[derive(Clone, Debug, Default)]
struct Topology<'a> {
    key: &'a str,
    domain_by_value: HashMap<String, usize>,
    domain_by_node: Vec<Option<usize>>,
}

/// A tally, as it is with one node in the cluster.
pub(crate) struct View<'c, 'a> {
    pub tally: &'c Tally<'a>,
    /// The node's.
    pub domain: usize,
    /// The pods that come with a node which is not counted yet.
    pub brought: usize,
}

impl View<'_, '_> {
    pub fn nearby(&self) -> usize {
        self.tally.pods_in(self.domain) + self.brought
    }
}

impl<'a> Census<'a> {
    pub fn add_namespace(&mut self, name: &'a str, labels: &'a Labels) {
        self.namespaces.insert(name, labels);
        if !self.tallies.is_empty() {
            self.tallies.clear();
            self.tally_by_question.clear();
            self.kinds.iter_mut().for_each(|kind| kind.tallies.clear());
        }
    }

    pub fn resident(&mut self, shape: &'a Shape, is_planned: bool) -> Resident<'a> {
        let address = std::ptr::from_ref(shape).addr();
        let kind = self.kind_by_address.get(&address).copied().unwrap_or_else(|| {
            let kind = *self.kind_by_shape.entry(shape).or_insert(self.kinds.len());
            if kind == self.kinds.len() {
                self.add_kind(shape);
            }
            self.kind_by_address.insert(address, kind);
            kind
        });
        Resident { shape, kind, is_planned }
    }

    fn add_kind(&mut self, shape: &'a Shape) {
        let counting = self.tallies.iter().enumerate().filter(|(_, it)| it.question.counts(shape, &self.namespaces));
        self.kinds.push(Kind { shape, tallies: counting.map(|(index, _)| index).collect() });
        self.aversions.extend(shape.anti_affinity.iter().filter(|term| self.known_aversions.insert(term)));
    }

    /// The number of the tally that answers the question.
    pub fn ask(&mut self, question: Question<'a>, nodes: &[Node]) -> usize {
        let number = *self.tally_by_question.entry(question).or_insert(self.tallies.len());
        if number < self.tallies.len() {
            return number;
        }
        let mut tally = Tally::new(question, self.topology(question.topology_key(), nodes));
        let is_counted = Vec::from_iter(self.kinds.iter().map(|kind| question.counts(kind.shape, &self.namespaces)));
        self.kinds.iter_mut().zip(&is_counted).filter(|(_, is)| **is).for_each(|(kind, _)| kind.tallies.push(number));
        for node in nodes {
            if let Some(domain) = counted_domain(&self.topologies, &tally, node) {
                tally.count_node(domain, Change::Add);
                let counted = node.residents.iter().filter(|resident| is_counted[resident.kind]);
                counted.for_each(|_| tally.count_pod(domain, Change::Add));
            }
        }
        self.tallies.push(tally);
        number
    }

    fn topology(&mut self, key: &'a str, nodes: &[Node]) -> usize {
        self.topologies.iter().position(|topology| topology.key == key).unwrap_or_else(|| {
            let mut topology = Topology { key, ..Topology::default() };
            nodes.iter().for_each(|node| topology.number(node));
            self.topologies.push(topology);
            self.topologies.len() - 1
        })
    }

    /// Its domains, and the tallies that leave it out. Nodes that agree in these are counted alike.
    pub fn standing_of<'n>(&self, node: &'n Node) -> (Vec<Option<&'n str>>, Vec<usize>) {
        let uncounted = (0..self.tallies.len()).filter(|number| !self.tallies[*number].question.covers(node));
        (self.topologies.iter().map(|topology| node.label(topology.key)).collect(), uncounted.collect())
    }

    /// Once for each node, in the order of their indexes.
    pub fn number(&mut self, node: &Node) {
        self.topologies.iter_mut().for_each(|topology| topology.number(node));
    }

    /// With its pods.
    pub fn count_node(&mut self, node: &Node, change: Change) {
        for tally in &mut self.tallies {
            if let Some(domain) = counted_domain(&self.topologies, tally, node) {
                tally.count_node(domain, change);
            }
        }
        node.residents.iter().for_each(|resident| self.count_pod(node, resident.kind, change));
    }

    pub fn count_pod(&mut self, node: &Node, kind: usize, change: Change) {
        for number in &self.kinds[kind].tallies {
            let tally = &mut self.tallies[*number];
            if let Some(domain) = counted_domain(&self.topologies, tally, node) {
                tally.count_pod(domain, change);
            }
        }
    }

    /// `None` if the node lacks the topology's label.
    #[inline]
    pub fn view(&self, number: usize, node: &Node) -> Option<View<'_, 'a>> {
        let tally = &self.tallies[number];
        let topology = &self.topologies[tally.topology];
        if let Standing::Present(index) = node.standing {
            return Some(View { tally, domain: topology.domain_by_node[index]?, brought: 0 });
        }
        let known = topology.domain_by_value.get(node.label(topology.key)?).copied();
        let brought = node.residents.iter().filter(|it| self.kinds[it.kind].tallies.binary_search(&number).is_ok());
        Some(View { tally, domain: known.unwrap_or(topology.domain_by_value.len()), brought: brought.count() })
    }
}

impl Topology<'_> {
    fn number(&mut self, node: &Node) {
        let next = self.domain_by_value.len();
        let domain = node.label(self.key).map(|value| *self.domain_by_value.entry(value.into()).or_insert(next));
        self.domain_by_node.push(domain);
    }
}

fn counted_domain(topologies: &[Topology], tally: &Tally, node: &Node) -> Option<usize> {
    let Standing::Present(index) = node.standing else { return None };
    topologies[tally.topology].domain_by_node[index].filter(|_| tally.question.covers(node))
}
