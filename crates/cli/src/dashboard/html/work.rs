//! The lists beside the grids, and one node's details.

use drover_api::operation::{Operation, Phase};
use kube::ResourceExt;
use maud::{Markup, html};

use super::{moment, prose};
use crate::dashboard::view::{Detail, Entry, Tone};
use crate::dashboard::{Page, Selection};
use crate::history;
use crate::status::Problem;

/// A list counts the rest.
const MOST_LISTED: usize = 50;

pub fn operations(page: &Page<'_>) -> Markup {
    html! {
        section.card #operations {
            (heading("Open Operations", page.operations.len()))
            ul.items { @for it in page.operations.iter().take(MOST_LISTED) { (operation(it, page.selection)) } }
            @if !page.objects.operations.is_known() {
                p.empty { "Operations have not been read." }
            } @else if page.operations.is_empty() {
                p.empty { "None." }
            }
            (rest(page.operations.len()))
        }
    }
}

fn operation(operation: &Operation, selection: &Selection) -> Markup {
    let [_, node, work, cause, by, phase, _, detail] = history::row(operation);
    let tone = if operation.phase() == Phase::Waiting { Tone::Warning } else { Tone::Busy };
    let since = operation.began(operation.phase()).or(operation.creation_timestamp().map(|time| time.0));
    let code = operation.status.as_ref().and_then(|status| status.reason.as_ref()).map(|reason| &reason.code);
    html! {
        li {
            div.line { (node_link(&node, selection)) span { (work) } span.badge.(tone.key()) { (phase) } }
            p { @if let Some(code) = code { b { (code) } " " } (prose(&detail)) }
            div.line.faint { span { (cause) ", by " (by) } @if let Some(since) = since { (moment(since)) } }
        }
    }
}

pub fn problems(page: &Page<'_>) -> Markup {
    html! {
        section.card #problems hidden[page.problems.is_empty()] {
            (heading("Waiting or failing", page.problems.len()))
            ul.items { @for it in page.problems.iter().take(MOST_LISTED) { (problem(it, page.selection)) } }
            (rest(page.problems.len()))
        }
    }
}

fn problem(problem: &Problem, selection: &Selection) -> Markup {
    html! {
        li {
            div.line {
                @if ["Node", "Host", "Instance"].contains(&problem.kind.as_str()) {
                    (node_link(&problem.name, selection))
                } @else { b { (problem.name) } }
                span.faint { (problem.kind) }
            }
            p { b { (problem.reason.code) } " " (prose(&problem.reason.message)) }
        }
    }
}

fn heading(title: &str, total: usize) -> Markup {
    html! { h2 { (title) @if total > 0 { " " span { (total) } } } }
}

fn rest(total: usize) -> Markup {
    html! {
        @if total > MOST_LISTED { p.empty { (total - MOST_LISTED) " more; " code { "drover status" } " lists all." } }
    }
}

pub fn timeline(page: &Page<'_>) -> Markup {
    html! {
        section.card #timeline {
            h2 { "Timeline" }
            (entries(&page.timeline, page.selection))
            @if page.timeline.is_empty() { p.empty { "Nothing to show." } }
        }
    }
}

fn entries(entries: &[Entry<'_>], selection: &Selection) -> Markup {
    html! {
        ol.timeline {
            @for entry in entries {
                li.(entry.tone.key()) {
                    div.line {
                        span {
                            @if let Some(node) = entry.node { (node_link(node, selection)) " " }
                            @if entry.others > 0 { "and " (entry.others) " more " }
                            (entry.what)
                        }
                        (moment(entry.at))
                    }
                    @if !entry.detail.is_empty() { p.faint { (prose(&entry.detail)) } }
                }
            }
        }
    }
}

pub fn detail(detail: &Detail<'_>, selection: &Selection) -> Markup {
    html! {
        aside.card #detail aria-label="Node" tabindex="-1" {
            header {
                h2 { (detail.name) }
                a #close href=(selection.link_to_node(None)) aria-label="Close" { "×" }
            }
            @match &detail.state {
                Some((state, note)) => p.state { i.mark.(state.key()) {} (note) },
                None => p.empty { "The page has no node of this name." },
            }
            dl.facts { @for (what, value) in &detail.facts { dt { (what) } dd { (value) } } }
            ul.items {
                @if let Some(it) = detail.operation { (operation(it, selection)) }
                @for it in &detail.problems { (problem(it, selection)) }
            }
            // The name is from the address bar, and only that of a real member is safe to paste into a shell.
            @if detail.state.is_some() { p.faint { "More: " code { "drover explain node " (detail.name) } } }
            @if !detail.timeline.is_empty() { h3 { "Timeline" } (entries(&detail.timeline, selection)) }
            @if let Some(labels) = detail.labels {
                h3 { "Labels" }
                ul.labels { @for (key, value) in labels.iter() { li { (key) "=" (value) } } }
            }
        }
    }
}

fn node_link(node: &str, selection: &Selection) -> Markup {
    html! { a.node href=(selection.link_to_node(Some(node))) { (node) } }
}
