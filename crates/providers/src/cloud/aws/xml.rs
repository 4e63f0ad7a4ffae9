//! AWS's XML, as a tree of names and text.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

/// EC2 nests about a dozen levels. Dropping a tree recurses, so there has to be a limit.
const DEEPEST: usize = 64;
/// A page of 500 instances has up to a quarter of this. An element takes far more room in memory than in XML.
const MOST_ELEMENTS: usize = 1_000_000;

#[derive(Debug, Default)]
pub(super) struct Element {
    pub name: String,
    text: String,
    children: Vec<Element>,
}

impl Element {
    /// `None` unless the root element is there to its end, within the limits.
    pub fn parse(document: &[u8]) -> Option<Self> {
        let mut reader = Reader::from_str(str::from_utf8(document).ok()?);
        reader.config_mut().expand_empty_elements = true;
        let (mut open, mut elements) = (Vec::<Self>::new(), 0);
        loop {
            let text = match reader.read_event().ok()? {
                Event::Start(tag) if open.len() < DEEPEST && elements < MOST_ELEMENTS => {
                    elements += 1;
                    open.push(Self { name: tag.local_name().as_ref().into(), ..Self::default() });
                    continue;
                }
                Event::End(_) => {
                    let closed = open.pop()?;
                    let Some(parent) = open.last_mut() else { return Some(closed) };
                    parent.children.push(closed);
                    continue;
                }
                Event::Text(text) => text.into_inner().into_owned(),
                Event::CData(text) => text.into_inner().into_owned(),
                Event::GeneralRef(name) => unescape(&format!("&{};", name.into_inner())).ok()?.into_owned(),
                Event::Start(_) | Event::Eof => return None,
                _ => continue,
            };
            if let Some(element) = open.last_mut() {
                element.text.push_str(&text);
            }
        }
    }

    /// The elements at a path of names, such as `tagSet/item`.
    pub fn all(&self, path: &str) -> Vec<&Self> {
        path.split('/').fold(vec![self], |parents, name| {
            parents.into_iter().flat_map(|parent| &parent.children).filter(|child| child.name == name).collect()
        })
    }

    pub fn texts(&self, path: &str) -> impl Iterator<Item = &str> {
        self.all(path).into_iter().map(|element| element.text.as_str())
    }

    /// `None` also if it is empty.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.texts(path).next().filter(|text| !text.is_empty())
    }

    pub fn number(&self, path: &str) -> Option<u64> {
        self.text(path)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_unescaped_and_a_cut_bottomless_or_crowded_document_is_refused() {
        let document = br#"<?xml version="1.0"?> <a xmlns="x"><b><c>1 &lt; &#50;</c></b><b><c/></b></a>"#;
        assert_eq!(Vec::from_iter(Element::parse(document).unwrap().texts("b/c")), ["1 < 2", ""]);
        let bottomless = "<a>".repeat(100_000) + &"</a>".repeat(100_000);
        let crowded = format!("<a>{}</a>", "<b/>".repeat(MOST_ELEMENTS));
        for unusable in ["", "<a><b></b>", "<a></b>", "<a>&unknown;</a>", &bottomless, &crowded] {
            assert!(Element::parse(unusable.as_bytes()).is_none());
        }
    }
}
