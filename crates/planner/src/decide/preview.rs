//! What a group's rollout would be if its newest bundle became the target now.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use drover_api::bundle::{Action, Bundle, KUBELET_MINOR, Step};
use drover_api::deckhouse::node_group::Halt;
use drover_api::status::Reason;

use super::machine::Machine;
use super::rollout::{self, Member};
use super::{adoption, approval, budget, cloud, group};
use crate::settings::Rendered;
use crate::view::View;
use crate::why::Why;

pub struct Preview {
    pub group: String,
    /// What the stored manifests give, if they render.
    pub before: Option<Arc<Bundle>>,
    pub after: Result<Rendered, Reason>,
    /// The changes that are known to disturb pods.
    pub disruptions: Vec<String>,
    /// What only a host can judge.
    pub doubts: Vec<String>,
    /// Whether a disruption would drain its node.
    pub drains: bool,
    pub at_once: usize,
    /// Those that would be updated, in order.
    pub nodes: Vec<PreviewedNode>,
    pub machines: cloud::MachinePreview,
    /// The nodes that would be taken in, each with what it would get.
    pub adopted: Vec<(String, Vec<String>)>,
}

pub struct PreviewedNode {
    pub name: String,
    /// What it would wait for, as things stand.
    pub wait: Option<Reason>,
    /// What a disruption of it would wait for.
    pub approval: Option<Reason>,
    /// The pods that a drain would move, each with its opt-out.
    pub pods: Vec<(String, Option<&'static str>)>,
}

pub(crate) fn of<'a>(view: &View<'a>, name: &'a str, before: Option<Rendered>) -> Option<Preview> {
    let (terms, rendered) = (view.group(name)?, view.rendered(name)?.clone());
    let after = rendered
        .map_err(|faults| faults.into_iter().map(|fault| fault.reason).next())
        .map_or_else(|fault| fault.map(Err), |rendered| Some(group::shortfall(view, name).map_or(Ok(rendered), Err)))?;
    let members = view.hosts_in(name).filter_map(|host| Member::of(view, Machine::of_host(view, host)));
    let mut members: Vec<_> = members.filter(|it| after.as_ref().is_ok_and(|new| !it.has(&new.revision))).collect();
    members.sort_by_cached_key(|member| (Reverse(rollout::precedence(view, member)), member.machine.name));
    let down = budget::down(view, name);
    let is_about_it = |it: &&Halt| after.as_ref().is_ok_and(|new| new.revision == it.revision);
    let halt = terms.halt.filter(is_about_it);
    let halted =
        halt.map(|it| Why::Halted { group: name.into(), name: it.node.clone(), cause: it.reason.message.clone() });
    let describe = |member: &Member<'a>| {
        let node = member.machine.name;
        let others: crate::why::Names = down.iter().copied().filter(|down| *down != node).collect();
        let out = format!("these are down or cordoned: {others}");
        let unavailable =
            (!others.is_empty()).then(|| Why::OthersUnavailable { among: format!("NodeGroup {name}"), out });
        PreviewedNode {
            name: node.into(),
            wait: budget::stop(view, node).or(halted.clone()).or(unavailable).map(|why| why.reason()),
            approval: approval::unapproved(view, member, terms, &Reason::new("", "this change"))
                .map(|why| why.reason()),
            pods: view.pods_on(node).map(|pod| (pod.name.clone(), pod.opt_out)).collect(),
        }
    };
    let both = before.as_ref().zip(after.as_ref().ok()).map(|(old, new)| (&*old.bundle, &*new.bundle));
    let is_behind = |it: &&Member<'a>| before.as_ref().is_none_or(|old| !it.has(&old.revision));
    let behind: crate::why::Names = members.iter().filter(is_behind).map(|it| it.machine.name).collect();
    let earlier = (!behind.is_empty()).then(|| format!("earlier changes, which have not reached {behind}"));
    let found = terms.disruption.filter(is_about_it).map(|it| it.reason.message.clone());
    let kinds = BTreeSet::from_iter(members.iter().map(|member| member.host.spec.identity.keeps_kubelet));
    let kinds = if kinds.is_empty() { [false].into() } else { kinds };
    let for_each_kind = |find: fn((&Bundle, &Bundle), bool) -> Vec<String>| {
        BTreeSet::from_iter(both.iter().flat_map(|both| kinds.iter().flat_map(|it| find(*both, *it))))
    };
    let adopted = view.nodes_claimed_by(name).filter(|node| adoption::adopter(node).is_some());
    Some(Preview {
        adopted: adopted.map(|node| (node.id.name.clone(), adoption::changes(view, name, node))).collect(),
        group: name.into(),
        disruptions: for_each_kind(disruptions).into_iter().chain(found).collect(),
        doubts: for_each_kind(doubts).into_iter().chain(earlier).collect(),
        drains: !approval::skips_drain(terms),
        at_once: budget::limit(view, name),
        nodes: members.iter().map(describe).collect(),
        machines: cloud::preview(view, name),
        before: before.map(|old| old.bundle),
        after,
    })
}

fn disruptions((old, new): (&Bundle, &Bundle), is_adopted: bool) -> Vec<String> {
    let [old, new] =
        [old, new].map(|bundle| if is_adopted { bundle.adopted_footing() } else { bundle.footing.clone() });
    let change = |(name, to): (&String, &String)| {
        old.get(name).filter(|from| *from != to).map(|from| format!("{name} changes from {from} to {to}"))
    };
    new.iter().filter_map(change).collect()
}

fn doubts((old, new): (&Bundle, &Bundle), is_adopted: bool) -> Vec<String> {
    let depends_on_host = |action: &Action| match action {
        Action::Packages(packages) => packages.iter().any(|package| package.version.is_some()),
        other => matches!(other, Action::Script { .. } | Action::Swap { .. }),
    };
    let is_new =
        |step: &&Step| old.steps_for(is_adopted).all(|it| (&it.name, &it.actions) != (&step.name, &step.actions));
    let changed = new.steps_for(is_adopted).filter(is_new).filter(|step| step.actions.iter().any(depends_on_host));
    let mut doubts = Vec::from_iter(changed.map(|step| format!("step {}", step.label())));
    let has_kubelet = |bundle: &Bundle| bundle.adopted_footing().contains_key(KUBELET_MINOR);
    if is_adopted && has_kubelet(old) != has_kubelet(new) {
        doubts.push("the change of the kubelet's program, where that changes its minor version".into());
    }
    doubts
}
