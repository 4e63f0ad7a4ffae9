use std::fmt;

use uuid::Uuid;

/// A pod's UID, in a third of the memory that its text takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uid(Form);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Usual(Uuid),
    /// A UID is opaque, so any other spelling is kept as it is.
    Other(Box<str>),
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        let is_same = |uuid: &Uuid| uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text;
        Self(Uuid::try_parse(text).ok().filter(is_same).map_or_else(|| Form::Other(text.into()), Form::Usual))
    }
}

impl Default for Uid {
    fn default() -> Self {
        "".into()
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Usual(uuid) => uuid.fmt(formatter),
            Form::Other(text) => text.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_comes_back_as_it_was() {
        let usual = "0b5e7a52-93c1-4d0e-8f6a-2c9d41e7b380";
        assert!(matches!(Uid::from(usual).0, Form::Usual(_)));
        for text in [usual, &usual.to_uppercase(), &usual.replace('-', ""), "pod-1", ""] {
            assert_eq!(Uid::from(text).to_string(), text);
        }
    }
}
