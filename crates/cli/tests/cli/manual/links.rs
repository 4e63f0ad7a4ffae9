use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{Page, assert_no_page_has, faulty_lines, root};

/// An inline link or image, the definition of a named one, or one in HTML.
static LINK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:\]\(<?|^\s*\[[^\]]+\]:\s+|\b(?:src|href)=")([^\s)">]+)"#).unwrap());
static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new("`[^`]*`").unwrap());
static TARGET: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\]\([^)]*\)").unwrap());

#[test]
fn every_relative_link_and_anchor_resolves() {
    assert_no_page_has(broken_links);
}

#[test]
fn a_broken_link_is_found() {
    let page = "\
# The `one` [title](../README.md), twice
# The one title, twice
[a](#the-one-title-twice) [b](#the-one-title-twice-1) [c](../README.md#limits) [d](https://a.test) `[e](absent)`
[a](absent.md)
![a](../README.md#absent)
[a]: #absent
<img src=\"absent.png\">
[a](../..)
";
    assert_eq!(faulty_lines(page, broken_links), [4, 5, 6, 7, 8]);
}

fn broken_links(page: &Page) -> Vec<String> {
    let mut faults = Vec::new();
    for (number, line) in &page.prose {
        for link in LINK.captures_iter(&CODE.replace_all(line, "")).filter(|link| !link[1].contains(':')) {
            if !resolves(page, &link[1]) {
                faults.push(page.fault(*number, &format!("{} leads nowhere", &link[1])));
            }
        }
    }
    faults
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    if file.is_empty() {
        return anchors(page).contains(anchor);
    }
    let target = root().join(&page.path).with_file_name(file).canonicalize().ok().filter(|it| it.starts_with(root()));
    target.is_some_and(|target| anchor.is_empty() || target.is_file() && anchors(&Page::read(&target)).contains(anchor))
}

/// As GitHub names a page's headings.
fn anchors(page: &Page) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    for title in
        page.prose.iter().filter_map(|(_, line)| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '))
    {
        let title = TARGET.replace_all(title.trim(), "").to_lowercase().replace(' ', "-");
        let name = title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "");
        let mut choices = std::iter::once(name.clone()).chain((1..).map(|count| format!("{name}-{count}")));
        anchors.extend(choices.find(|choice| !anchors.contains(choice)));
    }
    anchors
}
