//! A node, real or would-be, and the pods on it.

use std::borrow::Cow;

use drover_api::text_map::TextMap;
use k8s_openapi::api::core::v1::Taint;

use crate::requests::HostPort;
use crate::{Resources, Shape};

pub(crate) const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// In order of adding, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// All that the filters read of a node.
#[derive(Clone, Debug)]
pub struct Site<'a> {
    pub name: Cow<'a, str>,
    pub labels: Cow<'a, TextMap>,
    pub taints: Cow<'a, [Taint]>,
    pub allocatable: Cow<'a, Resources>,
    /// False if it is cordoned or down: nothing is placed there, but its pods still count for affinity and spread.
    pub takes_pods: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Node<'a> {
    pub site: Site<'a>,
    /// The name and hostname of a machine that has none yet.
    pub alias: Option<String>,
    pub standing: Standing,
    pub free: Resources,
    pub residents: Vec<Resident<'a>>,
    ports: Vec<&'a HostPort>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Standing {
    /// The census counts it, under this index.
    Present(usize),
    /// Not bought yet, or taken out.
    Absent,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Resident<'a> {
    pub shape: &'a Shape,
    /// The census's number for the shape.
    pub kind: usize,
    /// The model chose this node for it; the pod is not really there.
    pub is_planned: bool,
}

impl<'a> Node<'a> {
    pub fn new(site: Site<'a>, alias: Option<String>) -> Self {
        let free = site.allocatable.as_ref().clone();
        Self { site, alias, standing: Standing::Absent, free, residents: Vec::new(), ports: Vec::new() }
    }

    pub fn cordon(&mut self) {
        let taint = Taint { key: CORDON_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() };
        self.site.taints.to_mut().push(taint);
        self.site.takes_pods = false;
    }

    /// This node, cordoned and empty.
    pub fn drained(&self) -> Self {
        let mut node = Self { standing: self.standing, ..Self::new(self.site.clone(), self.alias.clone()) };
        node.cordon();
        node
    }

    pub fn name(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.site.name)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        match &self.alias {
            Some(alias) if key == HOSTNAME_LABEL => Some(alias),
            _ => self.site.labels.get(key).map(String::as_str),
        }
    }

    pub fn is_open(&self) -> bool {
        self.site.takes_pods && self.standing != Standing::Absent
    }

    pub fn taken_port<'s>(&self, shape: &'s Shape) -> Option<&'s HostPort> {
        shape.ports.iter().find(|port| self.ports.iter().any(|taken| taken.clashes_with(port)))
    }

    pub fn admit(&mut self, resident: Resident<'a>) {
        self.free.take(resident.shape.requests());
        self.ports.extend(&resident.shape.ports);
        if self.residents.len() == self.residents.capacity() {
            self.residents.reserve_exact(2 + self.residents.len() / 4);
        }
        self.residents.push(resident);
    }

    /// Takes off the newest resident that is `chosen`.
    pub fn dismiss(&mut self, chosen: impl Fn(&Resident) -> bool) -> Option<Resident<'a>> {
        let gone = self.residents.remove(self.residents.iter().rposition(chosen)?);
        // Adding its requests back would be wrong on an overcommitted node.
        self.free = self.site.allocatable.as_ref().clone();
        self.ports.clear();
        std::mem::take(&mut self.residents).into_iter().for_each(|resident| self.admit(resident));
        Some(gone)
    }
}

/// Differs for each node, and from every valid name.
pub(crate) fn alias(index: usize) -> String {
    format!("new machine {index}")
}
