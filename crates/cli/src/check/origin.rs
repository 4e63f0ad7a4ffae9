//! Where a finding points: the file, the object, and the line of each of its fields.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

/// That of a label, which is the longest that a manifest may have.
const LONGEST_KEY: usize = 317;
/// What may follow a key in a path, or a path in a sentence.
const KEY_ENDS: [char; 7] = ['.', '[', ']', ' ', ':', ',', ';'];

#[derive(Clone)]
pub struct Origin {
    pub file: String,
    pub object: Option<String>,
    /// `None` stands for the whole file.
    pub place: Option<Place>,
}

/// Where a value is written. That of a map's entry is the line of its key.
#[derive(Clone, Default)]
pub struct Place {
    pub line: usize,
    /// It is a `|` block, whose lines follow its key's one for one.
    pub is_literal: bool,
    /// By key, or by index.
    pub parts: Rc<BTreeMap<String, Place>>,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.file)?;
        self.line().map_or(Ok(()), |line| write!(formatter, ":{line}"))
    }
}

impl Origin {
    pub fn line(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.line)
    }

    pub fn at(&self, line: usize) -> Self {
        Self { place: Some(Place::at(line)), ..self.clone() }
    }

    /// The field at `path`, such as `spec.taints[0].key`, or as much of that path as is written.
    pub fn within(&self, path: &str) -> Self {
        self.with(|place| place.follow(path).unwrap_or(place).clone())
    }

    /// The same, and no text can narrow it further.
    pub fn exactly(&self, path: &str) -> Self {
        self.with(|place| Place::at(place.follow(path).unwrap_or(place).line))
    }

    /// The first field that `text` names. The messages of the CRDs' rules and of the renderer carry no other pointer.
    pub fn named_in(&self, text: &str) -> Self {
        let mut words = std::iter::once(0).chain(text.match_indices(' ').map(|(index, _)| index + 1));
        self.with(|place| Place::at(words.find_map(|at| place.follow(&text[at..])).unwrap_or(place).line))
    }

    /// Line `number` of the text at `path`. Only a `|` block keeps its lines, so any other has that of its key.
    pub fn in_text(&self, path: &str, number: usize) -> Self {
        self.with(|place| {
            let text = place.follow(path).unwrap_or(place);
            Place::at(if text.is_literal { text.line + number } else { text.line })
        })
    }

    /// For an object whose `spec` was made of this value.
    pub fn as_spec(&self) -> Self {
        self.with(|place| Place { parts: Rc::new([("spec".into(), place.clone())].into()), ..Place::at(place.line) })
    }

    fn with(&self, moved: impl FnOnce(&Place) -> Place) -> Self {
        Self { place: self.place.as_ref().map(moved), ..self.clone() }
    }
}

impl Place {
    pub fn at(line: usize) -> Self {
        Self { line, ..Self::default() }
    }

    /// The deepest part on the path that `text` begins with. Keys may hold dots, so the longest that fits is taken.
    fn follow(&self, text: &str) -> Option<&Self> {
        let ends = text.match_indices(KEY_ENDS).map(|(index, _)| index).chain([text.len()]);
        let parts =
            ends.take_while(|end| *end <= LONGEST_KEY).filter_map(|end| Some((end, self.parts.get(&text[..end])?)));
        let (end, part) = parts.last()?;
        let rest = text[end..].trim_start_matches(']').strip_prefix(['.', '[']);
        Some(rest.and_then(|rest| part.follow(rest)).unwrap_or(part))
    }
}
