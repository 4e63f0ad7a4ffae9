//! The agent's one error type: what a Host's status says when something goes wrong.

use std::fmt::Display;
use std::io;
use std::path::Path;

use drover_api::status::Reason;
use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: Reason,
    pub step: Option<String>,
    pub exit_code: Option<i32>,
}

impl Failure {
    /// Every message passes through here, and loses the logins of its URLs.
    pub fn new(code: &str, message: impl Display) -> Self {
        Reason::new(code, redact(&message.to_string())).into()
    }

    /// Keeps the code, and says what the failure was part of.
    pub fn during(self, work: impl Display) -> Self {
        Self { reason: Self::new(&self.reason.code, format!("{work}: {}", self.reason.message)).reason, ..self }
    }

    /// Whether only numbers differ, as the times and process IDs in a program's output do.
    pub fn repeats(&self, earlier: &Self) -> bool {
        let words =
            |failure: &Self| failure.reason.to_string().replace(|it: char| it.is_ascii_digit() || it == ' ', "");
        self.step == earlier.step && self.exit_code == earlier.exit_code && words(self) == words(earlier)
    }
}

impl From<Reason> for Failure {
    fn from(reason: Reason) -> Self {
        Self { reason, step: None, exit_code: None }
    }
}

pub trait FileContext<T> {
    /// Turns an error into "cannot `verb` `path`".
    fn cannot(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> FileContext<T> for std::result::Result<T, E> {
    fn cannot(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            let error: io::Error = error.into();
            let message = format!("cannot {verb} {}: {error}", path.as_ref().display());
            match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    Failure::new("DiskFull", format!("{message}; free some space there"))
                }
                _ => Failure::new("FileError", message),
            }
        })
    }
}

fn redact(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut redacted = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let word = piece.split(char::is_whitespace).next().unwrap_or_default();
        redacted += "://";
        redacted += word.rfind('@').map_or(piece, |at| &piece[at + 1..]);
    }
    redacted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_are_taken_out_of_urls() {
        let failure = Failure::new("A", "via http://me:p@s/s@proxy:3128 to https://mirror/x, mail a@b");
        assert_eq!(failure.reason.message, "via http://proxy:3128 to https://mirror/x, mail a@b");
    }

    #[test]
    fn a_new_timestamp_is_not_a_new_failure() {
        let first = Failure::new("A", "E1225 10:00:01    99 bad flag");
        assert!(Failure::new("A", "E1225 10:00:09   104 bad flag").repeats(&first));
        assert!(!Failure::new("A", "E1225 10:00:09   104 bad file").repeats(&first));
    }
}
