//! A file's content, with places for what only its host knows.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Text with gaps for host facts. The gaps are structure and not syntax, so no literal can open one.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Text(Vec<Part>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Part {
    Literal(String),
    Gap { fact: Fact },
}

/// What only the host knows. A value holds no quote or other character that would need escaping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fact {
    NodeName,
    /// At most one of each IP family, separated by a comma.
    NodeAddresses,
    /// Empty if there is none.
    ProviderId,
    /// The kubelet's flag for a cloud-controller-manager, with a space before it, or nothing.
    CloudFlag,
    /// `amd64` or `arm64`.
    Architecture,
    /// The API server's names and addresses, separated by commas.
    ApiHosts,
    /// The resolver file whose servers pods can reach, which systemd-resolved's stub is not.
    ResolvConf,
    /// [`automatic_memory`] and this much more, in bytes.
    AutomaticMemory(u64),
}

impl Text {
    pub fn new(literal: impl Into<String>) -> Self {
        Self::default().literal(literal)
    }

    pub fn literal(mut self, literal: impl Into<String>) -> Self {
        self.0.push(Part::Literal(literal.into()));
        self
    }

    pub fn fact(mut self, fact: Fact) -> Self {
        self.0.push(Part::Gap { fact });
        self
    }

    pub fn append(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Escapes the literals for the syntax that will surround them.
    pub fn map_literals(&self, escape: impl Fn(&str) -> String) -> Self {
        let map = |part: &Part| match part {
            Part::Literal(literal) => Part::Literal(escape(literal)),
            Part::Gap { .. } => part.clone(),
        };
        Self(self.0.iter().map(map).collect())
    }

    pub fn fill(&self, value: impl Fn(Fact) -> String) -> String {
        let text = |part: &Part| match part {
            Part::Literal(literal) => literal.clone(),
            Part::Gap { fact } => value(*fact),
        };
        self.0.iter().map(text).collect()
    }
}

// Files and URLs may hold logins.
impl fmt::Debug for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<text>")
    }
}
