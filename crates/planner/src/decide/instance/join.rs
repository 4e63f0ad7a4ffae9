//! From the claim to a serving node: inspect, admit, deliver the agent, wait for the kubelet.

use std::net::IpAddr;

use drover_api::host::{Host, Identity, InstanceLink};
use drover_api::remote::{Facts, ForeignKubelet, Reply};
use drover_api::static_instance::{ClaimStep, normal_address};
use drover_api::status::{NameReference, Reason};

use super::Turn;
use super::ssh::Attempt;
use crate::action::{Action, Effect, SshWork};
use crate::decide::machine::Machine;
use crate::decide::{admission, adoption, health};
use crate::object::{Id, Node};
use crate::why::Why;

impl<'a> Turn<'_, 'a> {
    pub(super) fn join(&mut self, machine: &Machine<'a>) -> Option<Why> {
        loop {
            let step = self.step()?;
            let why = match step {
                ClaimStep::Inspect => self.inspect(),
                ClaimStep::Admit => self.admit(machine),
                ClaimStep::Deliver => self.deliver(machine),
                _ => self.serve(machine),
            };
            // Steps only go forward, so this ends.
            if self.step().is_none_or(|next| next == step) {
                return why;
            }
        }
    }

    /// Gives the claim up, so that a spare can take its place while this host waits for its next try.
    fn refuse(&mut self, reason: Reason) -> Option<Why> {
        self.status.claim = None;
        Some(self.fail(reason))
    }

    fn inspect(&mut self) -> Option<Why> {
        let api = match &self.view.resolved().settings {
            Ok(settings) => settings.api.clone(),
            Err(why) => return Some(why.clone()),
        };
        match self.ssh("inspect", SshWork::Inspect { api }) {
            Attempt::Pending => self.last_failure().or(Some(Why::Inspecting)),
            Attempt::Blocked(why) => self.refuse(why.reason()),
            Attempt::Failed(reason) => self.refuse(reason),
            Attempt::Succeeded(Reply::Inspected(facts)) => {
                self.status.facts = Some(bounded(facts));
                // The count of failures stays, since admission may refuse as it did before.
                self.status.claim.as_mut()?.step = ClaimStep::Admit;
                None
            }
            Attempt::Succeeded(_) => {
                self.refuse(Reason::new("AgentCannotRun", "the agent gave no facts; run `drover install` again"))
            }
        }
    }

    fn admit(&mut self, machine: &Machine<'a>) -> Option<Why> {
        let (view, claim) = (self.view, self.status.claim.clone()?);
        let pinned = self.pinned();
        let link =
            Box::new(InstanceLink { name: self.name().into(), address: pinned.address, host_key: pinned.host_key });
        if let Some(host) = machine.host {
            return self.link_host(host, machine.name, link);
        }
        let (facts, settings) = match (self.status.facts.clone(), &view.resolved().settings) {
            (Some(facts), Ok(settings)) => (facts, settings),
            (_, Err(why)) => return Some(why.clone()),
            (None, _) => return self.refuse(Why::Inspecting.reason()),
        };
        let is_bare = facts.join_id.is_none() && facts.foreign_kubelet.is_none();
        // Once drover has cleaned the host the annotation has served, and the host joins like any other.
        let is_handed_over = super::is_handed_over(self.instance) && !(is_bare && self.status.released_at.is_some());
        let other_group = view.node(&facts.node_name).and_then(Node::group).filter(|group| *group != claim.group);
        if let Some(group) = other_group.filter(|_| is_handed_over && !is_bare) {
            return self.refuse(Why::NodeInOtherGroup { name: facts.node_name, group: group.into() }.reason());
        }
        if is_handed_over && !is_bare && view.node(&facts.node_name).is_some_and(adoption::is_spared) {
            return self.refuse(Why::NotAdopted { name: facts.node_name }.reason());
        }
        let is_ours = facts.join_id.is_some() || facts.foreign_kubelet == Some(ForeignKubelet::ThisCluster);
        if is_handed_over && is_ours && !self.names_node(&facts.node_name, &link.address) {
            return self.refuse(Why::NodeUnconfirmed { name: facts.node_name }.reason());
        }
        if let Some(host) = self.host_to_take_over(&facts, &link, is_handed_over) {
            self.status.claim.as_mut()?.join_id.clone_from(&host.spec.identity.join_id);
            return Some(Why::Enrolling);
        }
        let admitted = if is_handed_over && facts.join_id.is_none() {
            admission::admit_joined(view, settings, &facts, &claim.join_id)
        } else {
            admission::admit_bare(view, settings, &facts, &claim.join_id)
                .map(|identity| admission::place(view, &claim.group, self.name(), identity))
        };
        match admitted {
            Ok(identity) => {
                let identity = Identity { instance: Some(link), ..identity };
                self.work = Some(admission::create_host(view, &facts.node_name, &claim.group, identity));
                health::failed_write(view, &facts.node_name).or(Some(Why::Enrolling))
            }
            Err(why) => self.refuse(why.reason()),
        }
    }

    /// Whether the user's own words lead to that node. All that a host says of itself, it could have read of another.
    fn names_node(&self, node: &str, address: &str) -> bool {
        let known = self.view.node(node).into_iter().flat_map(|node| &node.addresses);
        let first_label = |name: &str| name.split('.').next().map(str::to_owned);
        self.name() == node
            || match address.parse::<IpAddr>() {
                Ok(_) => known.map(|known| normal_address(known)).any(|known| known == address),
                Err(_) => first_label(address) == first_label(node),
            }
    }

    /// The Host of a machine that drover joined earlier. Its word is not enough: the user must vouch for it by the
    /// annotation, or it must present the host key that the Host was joined with.
    fn host_to_take_over(&self, facts: &Facts, link: &InstanceLink, is_handed_over: bool) -> Option<&'a Host> {
        let host = self.view.host(&facts.node_name)?;
        let (identity, machine) = (&host.spec.identity, Machine::of_host(self.view, host));
        let is_same_machine =
            facts.join_id.as_ref() == Some(&identity.join_id) && facts.machine_id == identity.machine_id;
        let has_same_key =
            identity.instance.as_ref().is_some_and(|old| old.host_key.is_some() && old.host_key == link.host_key);
        let is_free = machine.instance.is_none() && machine.retirement(self.view).is_none();
        (is_same_machine && is_free && (is_handed_over || has_same_key)).then_some(host)
    }

    fn link_host(&mut self, host: &Host, node: &str, link: Box<InstanceLink>) -> Option<Why> {
        if host
            .spec
            .identity
            .instance
            .as_ref()
            .is_some_and(|old| (&old.name, &old.address) == (&link.name, &link.address))
        {
            self.status.node_ref = Some(NameReference { name: node.into() });
            self.go_to(ClaimStep::Deliver);
        } else {
            let mut spec = host.spec.clone();
            spec.identity.instance = Some(link);
            self.work = Some(Action::new(Effect::UpdateHost(Id::from(&host.metadata), Box::new(spec))));
        }
        health::failed_write(self.view, node).or(Some(Why::Enrolling))
    }

    fn deliver(&mut self, machine: &Machine<'a>) -> Option<Why> {
        match self.send_token(machine, "deliver") {
            Attempt::Pending => self.last_failure().or(Some(Why::InstallingAgent)),
            Attempt::Blocked(why) => Some(why),
            Attempt::Failed(reason) => Some(self.fail(reason)),
            Attempt::Succeeded(_) => {
                self.go_to(ClaimStep::Register);
                None
            }
        }
    }

    fn send_token(&mut self, machine: &Machine<'a>, purpose: &str) -> Attempt {
        let api = match &self.view.resolved().settings {
            Ok(settings) => settings.api.clone(),
            Err(why) => return Attempt::Blocked(why.clone()),
        };
        let account = self
            .view
            .account(machine.name)
            .filter(|account| account.group.is_some() && Some(account.join_id.as_str()) == machine.join_id);
        let Some((account, host)) = account.zip(machine.host) else {
            return health::failed_write(self.view, machine.name).map_or(Attempt::Pending, Attempt::Blocked);
        };
        let purpose = format!("{purpose} {} {:?}", account.id.uid, host.metadata.uid);
        self.ssh(&purpose, SshWork::Join { api, node_name: machine.name.into(), join_id: account.join_id.clone() })
    }

    fn serve(&mut self, machine: &Machine<'a>) -> Option<Why> {
        if self.step() == Some(ClaimStep::Register)
            && machine.serving_node().is_some_and(|node| node.stored_join_id().is_some())
        {
            self.go_to(ClaimStep::Serve);
        }
        if let Some(dead) = health::dead_credentials(self.view, machine) {
            return Some(self.renew(machine, dead));
        }
        self.status.retry = None;
        let group = machine.group();
        let unmanaged =
            (!group.is_empty() && self.view.group(group).is_none()).then(|| Why::GroupMissing { group: group.into() });
        unmanaged.or_else(|| health::trouble(self.view, machine))
    }

    /// The pinned host key proves that it is the same machine, so it gets a new token and keeps its data.
    fn renew(&mut self, machine: &Machine<'a>, dead: Why) -> Why {
        let (reason, held) = (dead.reason(), machine.report().and_then(|report| report.credentials.as_ref()));
        let with_cause =
            |cause: &Reason| Reason::new(&reason.code, format!("{}. The last try: {}", reason.message, cause.message));
        match self.send_token(machine, &format!("renew {held:?}")) {
            Attempt::Pending => self.last_failure().unwrap_or(dead),
            Attempt::Blocked(why) => Why::Reported(with_cause(&why.reason())),
            Attempt::Failed(cause) if cause.code == crate::action::SshReport::HOST_KEY_CHANGED => self.fail(cause),
            Attempt::Failed(cause) => self.fail(with_cause(&cause)),
            // Until the agent's report is seen, this paces the next try.
            Attempt::Succeeded(_) => self.fail(reason),
        }
    }
}

/// Within the schema's limits, so that a strange host cannot make its status unwritable.
fn bounded(facts: Facts) -> Facts {
    let cut = |text: String, limit: usize| text.chars().filter(|c| !c.is_control()).take(limit).collect::<String>();
    Facts {
        node_name: cut(facts.node_name, 253),
        machine_id: cut(facts.machine_id, 64),
        operating_system: cut(facts.operating_system, 200),
        architecture: cut(facts.architecture, 16),
        addresses: facts.addresses.into_iter().take(64).map(|address| cut(address, 45)).collect(),
        route_address: cut(facts.route_address, 45),
        join_id: facts.join_id.map(|id| cut(id, 64)),
        foreign_kubelet: facts.foreign_kubelet,
    }
}
