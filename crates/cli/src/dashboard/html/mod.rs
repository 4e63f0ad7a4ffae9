//! The page as HTML. maud escapes every value, and nothing here opts out of that.

mod groups;
mod work;

use drover_api::operation::Phase;
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, html};

use super::view::{Notice, Tone};
use super::{Controller, Freshness, Page, State};

impl Page<'_> {
    pub fn html(&self) -> String {
        let (key, word) = match self.freshness {
            Freshness::Live => ("live", "Live"),
            Freshness::Partial => ("partial", "Incomplete"),
            Freshness::Loading => ("loading", "Loading"),
            Freshness::Stale => ("stale", "Not live"),
        };
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "drover · " (self.objects.server) }
                    link rel="icon" href="icon.svg";
                    link rel="stylesheet" href="page.css";
                    script type="module" src="page.js" {}
                }
                body {
                    noscript {
                        p.notice.warning { strong { "Not live" } span { "without JavaScript, reload to see changes" } }
                    }
                    p #lost .notice.bad role="alert" hidden {
                        strong { "Not live" }
                        span { (prose("`drover dashboard` does not answer; start it again, and open the new address")) }
                    }
                    div #page data-freshness=(key) {
                        (top(self, word))
                        // The script matches elements by their place, so each part is there even when it is empty.
                        div.notices { @for it in &self.notices { (notice(it)) } }
                        main {
                            (summary(self))
                            (groups::filters(self))
                            (groups::cards(self))
                            div.side { (work::operations(self)) (work::problems(self)) (work::timeline(self)) }
                        }
                        div { @if let Some(detail) = &self.detail { (work::detail(detail, self.selection)) } }
                    }
                }
            }
        };
        // These would make a name or a command read differently from what is copied.
        document.into_string().replace(|it| matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'), " ")
    }
}

fn top(page: &Page<'_>, freshness: &str) -> Markup {
    html! {
        header.top {
            h1 { img src="icon.svg" alt=""; "drover" }
            span.server { (page.objects.server) }
            span.controller {
                @match &page.objects.contact.controller {
                    Controller::Leader(name) => span title=(name) { "Controller " (name) },
                    Controller::Absent => "No controller",
                    Controller::Unknown => "The controller's Lease cannot be read",
                }
            }
            span.freshness role="status" { (freshness) }
        }
    }
}

fn notice(notice: &Notice) -> Markup {
    html! {
        p.notice.(notice.tone.key()) {
            strong { (notice.title) }
            span {
                (prose(&notice.text))
                @if let Some(at) = notice.known_until { ". What follows was last confirmed " (moment(at)) "." }
            }
        }
    }
}

/// A figure that rests on a kind that cannot be read is a dash, and not a zero.
fn summary(page: &Page<'_>) -> Markup {
    let objects = page.objects;
    let ready = objects.nodes.all().filter(|node| node.record.is_ready()).count();
    let statuses = || objects.groups.all().filter_map(|group| group.status.as_ref());
    let up_to_date: u64 = statuses().map(|it| u64::from(it.up_to_date)).sum();
    let managed: u64 = statuses().map(|it| u64::from(it.nodes)).sum();
    let waiting = page.operations.iter().filter(|it| it.phase() == Phase::Waiting).count();
    let count = |state| page.census.get(&state).copied().unwrap_or(0);
    let sick = count(State::Down) + count(State::Failed) + count(State::Repairing);
    let figures = [
        (
            "Nodes Ready",
            objects.nodes.is_known(),
            ready.to_string(),
            format!("of {}", objects.nodes.objects.len()),
            false,
        ),
        ("Up to date", objects.groups.is_known(), up_to_date.to_string(), format!("of {managed} in groups"), false),
        (
            "Open Operations",
            objects.operations.is_known(),
            page.operations.len().to_string(),
            if waiting > 0 { format!("of which {waiting} waiting") } else { String::new() },
            false,
        ),
        (
            "Down, failed or in repair",
            objects.nodes.is_known() && objects.hosts.is_known(),
            sick.to_string(),
            String::new(),
            sick > 0,
        ),
    ];
    html! {
        dl.summary {
            @for (what, is_known, figure, rest, is_bad) in figures {
                div.card.bad[is_known && is_bad] {
                    dt { (what) }
                    dd { @if is_known { b { (figure) } " " (rest) } @else { b { "–" } } }
                }
            }
        }
    }
}

impl Tone {
    fn key(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Warning => "warning",
            Self::Bad => "bad",
        }
    }
}

/// A message, with what it has between backticks set as a command.
fn prose(text: &str) -> Markup {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (index, part) in text.split('`').enumerate() {
                @if index.is_multiple_of(2) { (part) } @else { code { (part) } }
            }
        } @else { (text) }
    }
}

/// The script shows it as an age. So the HTML of a settled cluster stays the same, and need not be sent again.
fn moment(at: Timestamp) -> Markup {
    let text = at.strftime("%F %T UTC").to_string();
    html! { time datetime=(format!("{at:.0}")) title=(text) { (text) } }
}
