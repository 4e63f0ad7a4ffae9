//! What the reader has chosen to look at. It lives in the page's address, so a reload and the Back button keep it.

use super::State;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Part of the name of a node or of its group.
    pub search: String,
    pub state: Option<State>,
    /// The node whose details are open.
    pub node: Option<String>,
}

impl Selection {
    /// Reads a query string. What it does not understand selects nothing.
    pub fn parse(query: &str) -> Self {
        let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let value = |key| pairs.clone().find(|pair| pair.0 == key).map(|pair| decode(pair.1));
        Self {
            search: value("search").unwrap_or_default(),
            node: value("node").filter(|node| !node.is_empty()),
            state: pairs.find_map(|pair| State::ALL.into_iter().find(|state| pair == ("state", state.key()))),
        }
    }

    pub fn is_narrowed(&self) -> bool {
        self.state.is_some() || !self.search.trim().is_empty()
    }

    pub fn link_to_node(&self, node: Option<&str>) -> String {
        link(&self.search, self.state, node)
    }

    pub fn link_to_state(&self, state: Option<State>) -> String {
        link(&self.search, state, self.node.as_deref())
    }
}

fn link(search: &str, state: Option<State>, node: Option<&str>) -> String {
    let pairs = [("search", search), ("state", state.map_or("", State::key)), ("node", node.unwrap_or_default())];
    let mut link = String::from("./");
    for (index, (key, value)) in pairs.into_iter().filter(|pair| !pair.1.is_empty()).enumerate() {
        link.extend([if index == 0 { "?" } else { "&" }, key, "="]);
        for byte in value.bytes() {
            match byte {
                b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'-' | b'.' => link.push(byte.into()),
                _ => link.push_str(&format!("%{byte:02X}")),
            }
        }
    }
    link
}

fn decode(value: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), value.as_bytes());
    while let [first, tail @ ..] = rest {
        let digit = |index: usize| u8::try_from(char::from(*tail.get(index)?).to_digit(16)?).ok();
        let (byte, length) = match (first, digit(0).zip(digit(1))) {
            (b'%', Some((high, low))) => (high * 16 + low, 3),
            (b'+', _) => (b' ', 1),
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
