//! The cluster as the scheduler sees it.

use std::collections::{BTreeMap, HashMap};

use crate::census::Census;
use crate::node::{HOSTNAME_LABEL, Node, Resident, Standing, alias};
use crate::node_rules::untolerated;
use crate::tally::Change;
use crate::{Misfit, NodeId, NodeTerms, Offer, Resources, Shape, Site};

/// A [`NodeId`] that it did not give out is taken for a node that has nothing and is gone.
#[derive(Clone, Debug, Default)]
pub struct Model<'a> {
    pub(crate) nodes: Vec<Node<'a>>,
    pub(crate) census: Census<'a>,
    pub(crate) claims: HashMap<&'a str, &'a NodeTerms>,
    daemons: Vec<Resident<'a>>,
}

impl<'a> Model<'a> {
    /// Growing step by step would take twice the memory.
    pub fn with_room_for(nodes: usize) -> Self {
        Self { nodes: Vec::with_capacity(nodes), ..Self::default() }
    }

    pub fn add_namespace(&mut self, name: &'a str, labels: &'a BTreeMap<String, String>) {
        self.census.add_namespace(name, labels);
    }

    /// `claim` is `namespace/name`. An untied claim constrains nothing; see [`NodeTerms::nowhere`].
    pub fn tie_claim(&mut self, claim: &'a str, terms: &'a NodeTerms) {
        self.claims.insert(claim, terms);
    }

    /// For the machines that are added or bought after this.
    pub fn add_daemon_set(&mut self, shape: &'a Shape) {
        self.daemons.push(self.census.resident(shape, false));
    }

    pub fn add_node(&mut self, site: Site<'a>) -> NodeId {
        self.insert(Node::new(site, None))
    }

    /// A machine that is ordered and not Ready yet. It gets the DaemonSets' pods, and a hostname if it has none.
    pub fn add_coming(&mut self, site: Site<'a>) -> NodeId {
        let alias = (!site.labels.contains_key(HOSTNAME_LABEL)).then(|| alias(self.nodes.len()));
        self.insert(self.with_daemons(Node::new(site, alias)))
    }

    /// As a fact, unchecked.
    pub fn add_pod(&mut self, node: NodeId, shape: &'a Shape) {
        let resident = self.census.resident(shape, false);
        self.admit(node, resident);
    }

    /// A node about to be drained: it is cordoned, and the pods that are `leaving` no longer count.
    pub fn close(&mut self, node: NodeId, leaving: &[&'a Shape]) {
        for shape in leaving {
            let kind = self.census.resident(shape, false).kind;
            self.dismiss(node, |resident| resident.kind == kind && !resident.is_planned);
        }
        if let Some(node) = self.nodes.get_mut(node.0) {
            // The taint decides whether some spreads count the node.
            self.census.count_node(node, Change::Remove);
            node.cordon();
            self.census.count_node(node, Change::Add);
        }
    }

    pub fn free(&self, node: NodeId) -> Resources {
        self.nodes.get(node.0).map(|node| node.free.clone()).unwrap_or_default()
    }

    /// Why a new machine of this offer would not take the pod. Changes no later answer.
    ///
    /// The offer's `room` is taken as it is: lower it by what [`Model::grow`] bought.
    pub fn misfit(&mut self, shape: &'a Shape, offer: &Offer<'a>) -> Option<Misfit> {
        if let Some(why) = shape.unsupported() {
            return Some(Misfit::Unsupported(why));
        }
        let (filters, draft) = (self.filters(shape), self.draft(offer));
        match filters.check(&draft, &self.census) {
            Err(refusal) => Some(Misfit::of(refusal, shape, &draft)),
            Ok(()) if !offer.site.takes_pods => Some(Misfit::NoNode),
            Ok(()) => (offer.room == 0).then_some(Misfit::ZoneAtMaximum),
        }
    }

    /// A machine of the offer, as it would be before any pending pod came.
    pub(crate) fn draft(&self, offer: &Offer<'a>) -> Node<'a> {
        self.with_daemons(Node::new(offer.site.clone(), Some(alias(usize::MAX))))
    }

    fn with_daemons(&self, mut node: Node<'a>) -> Node<'a> {
        for daemon in &self.daemons {
            let shape = daemon.shape;
            let is_wanted = shape.node_choice.allows(&node) && untolerated(&shape.tolerations, &node).is_none();
            if is_wanted && node.free.lacks(shape.requests()).is_none() && node.taken_port(shape).is_none() {
                node.admit(*daemon);
            }
        }
        node
    }

    pub(crate) fn insert(&mut self, mut node: Node<'a>) -> NodeId {
        let index = self.nodes.len();
        node.standing = Standing::Present(index);
        self.census.number(&node);
        self.census.count_node(&node, Change::Add);
        self.nodes.push(node);
        NodeId(index)
    }

    pub(crate) fn admit(&mut self, node: NodeId, resident: Resident<'a>) {
        if let Some(node) = self.nodes.get_mut(node.0) {
            node.admit(resident);
            self.census.count_pod(node, resident.kind, Change::Add);
        }
    }

    pub(crate) fn dismiss(&mut self, node: NodeId, chosen: impl Fn(&Resident) -> bool) {
        if let Some(node) = self.nodes.get_mut(node.0)
            && let Some(gone) = node.dismiss(chosen)
        {
            self.census.count_pod(node, gone.kind, Change::Remove);
        }
    }
}
