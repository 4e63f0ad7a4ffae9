//! The legend, and each group's card with its grid.

use maud::{Markup, html};

use super::prose;
use crate::dashboard::view::{Group, Member, Rollout};
use crate::dashboard::{Page, Selection, State};

/// Up to this many members are tiles with their names; more are squares.
const MOST_NAMED: usize = 24;
/// Beyond this the squares are small, so that thousands can be seen at once.
const MOST_LARGE: usize = 250;

/// The legend is also the filter.
pub fn filters(page: &Page<'_>) -> Markup {
    let selection = page.selection;
    let states = State::ALL.into_iter().filter(|it| *it != State::Unknown || page.census.contains_key(it));
    html! {
        div.filters {
            form role="search" action="./" {
                input type="search" name="search" value=(selection.search) placeholder="Find a node or group"
                    aria-label="Find a node or group" autocomplete="off" spellcheck="false";
                @if let Some(state) = selection.state { input type="hidden" name="state" value=(state.key()); }
            }
            nav.legend aria-label="States" {
                @for state in states {
                    @let count = page.census.get(&state).copied().unwrap_or(0);
                    @let is_chosen = selection.state == Some(state);
                    a.none[count == 0] href=(selection.link_to_state((!is_chosen).then_some(state)))
                        title=(state.meaning()) aria-current=[is_chosen.then_some("true")] {
                        i.mark.(state.key()) {} (state.label()) " " b { (count) }
                    }
                }
            }
        }
    }
}

pub fn cards(page: &Page<'_>) -> Markup {
    html! {
        div.groups {
            @for group in &page.groups { (card(group, page)) }
            @if page.groups.is_empty() && page.selection.is_narrowed() {
                p.card.empty { "Nothing matches. " a href="./" { "Show all" } }
            } @else if page.objects.groups.is_known() && page.objects.groups.objects.is_empty() {
                p.card.empty { "There is no NodeGroup." }
            }
        }
    }
}

fn card(group: &Group<'_>, page: &Page<'_>) -> Markup {
    let status = group.manifest.and_then(|manifest| manifest.status.as_ref());
    html! {
        section.card.group data-group=[group.name] {
            header {
                h2 { (group.name.unwrap_or("In no group")) }
                span.about {
                    @if let Some(manifest) = group.manifest { span { (manifest.spec.node_type) } }
                    @if let Some(version) = status.and_then(|it| it.kubelet_version.as_ref()) { span { (version) } }
                    @if let Some(it) = status.filter(|it| it.min < it.max) {
                        span { (it.min) " to " (it.max) " machines" }
                    }
                    @if group.name.is_none() { span { "drover does not change these nodes" } }
                }
                span.count { @if page.objects.nodes.is_known() { b { (group.ready) } " of " (group.nodes) " Ready" } }
            }
            div { @if let Some(it) = &group.rollout { (rollout(it)) } }
            ul.reasons {
                @for (tone, reason) in &group.problems {
                    li.(tone.key()) { b { (reason.code) } " " (prose(&reason.message)) }
                }
            }
            (grid(&group.members, page.selection))
        }
    }
}

fn rollout(rollout: &Rollout<'_>) -> Markup {
    html! {
        div.rollout.(rollout.tone.key()) {
            span { b { (rollout.headline) } @if let Some(revision) = rollout.revision { " " code { (revision) } } }
            span {
                (rollout.done) " of " (rollout.total) " done"
                @match rollout.seconds_left {
                    None => {},
                    Some(..60) => ", under a minute left",
                    Some(seconds @ ..7200) => { ", about " ((seconds + 30) / 60) " min left" },
                    Some(seconds) => { ", about " (seconds / 3600) " h left" },
                }
            }
            progress value=(rollout.done) max=(rollout.total) aria-label="Nodes done" {}
        }
    }
}

fn grid(members: &[Member<'_>], selection: &Selection) -> Markup {
    let is_named = members.len() <= MOST_NAMED;
    html! {
        div.grid.named[is_named].small[members.len() > MOST_LARGE] {
            @for member in members {
                @let link = selection.link_to_node(Some(member.name));
                @let title = format!("{}: {}", member.name, member.note);
                @let is_chosen = (selection.node.as_deref() == Some(member.name)).then_some("true");
                @if is_named {
                    a.tile.(member.state.key()) href=(link) title=(title) aria-current=[is_chosen] {
                        i.mark.(member.state.key()) {} b { (member.name) } span { (member.note) }
                    }
                } @else {
                    // The Tab key stops at what is of interest, and the search finds the rest.
                    @let is_passed = matches!(member.state, State::Ready | State::Outdated).then_some(-1);
                    a.mark.(member.state.key()) href=(link) title=(title)
                        tabindex=[is_passed] aria-current=[is_chosen] {}
                }
            }
        }
    }
}
