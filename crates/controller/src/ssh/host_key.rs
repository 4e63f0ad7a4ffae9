//! Which key a server must present, and which types to ask it for.

use russh::keys::ssh_key::Fingerprint;
use russh::keys::{Algorithm, HashAlg, PublicKey};

/// A pinned key. Keys are compared by their SHA-256 fingerprint, whichever form was given.
pub(super) struct Pin {
    pub(super) fingerprint: Fingerprint,
    /// A fingerprint does not tell the type.
    pub(super) algorithm: Option<Algorithm>,
}

impl Pin {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let first = words.next()?;
        if first.starts_with("SHA256:") {
            return Some(Self { fingerprint: first.trim_end_matches('=').parse().ok()?, algorithm: None });
        }
        let key = PublicKey::from_openssh(&format!("{first} {}", words.next()?)).ok()?;
        Some(Self { fingerprint: fingerprint(&key), algorithm: Some(key.algorithm()) })
    }
}

pub(super) fn fingerprint(key: &PublicKey) -> Fingerprint {
    key.fingerprint(HashAlg::Sha256)
}

/// The pinned type comes first. The others stay, so that a host that has lost it shows what it has instead.
pub(super) fn algorithms_for(pin: Option<&Pin>) -> Vec<Algorithm> {
    let mut algorithms = russh::Preferred::DEFAULT.key.to_vec();
    // RSA without a named hash signs with SHA-1.
    algorithms.retain(|algorithm| *algorithm != Algorithm::Rsa { hash: None });
    if let Some(pinned) = pin.and_then(|pin| pin.algorithm.as_ref()) {
        algorithms.sort_by_key(|algorithm| !same_key_type(algorithm, pinned));
    }
    algorithms
}

pub(super) fn same_key_type(one: &Algorithm, other: &Algorithm) -> bool {
    one == other || matches!((one, other), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ssh::private_key::tests::generate;

    #[test]
    fn a_key_and_its_fingerprint_pin_the_same_key() {
        let (_, public) = generate(&["-t", "ecdsa"], "");
        let by_key = Pin::parse(&format!(" {}", public.replacen(' ', "  ", 1))).unwrap();
        let by_fingerprint = Pin::parse(&format!("{}=\n", by_key.fingerprint)).unwrap();
        assert_eq!(by_key.fingerprint, by_fingerprint.fingerprint);
        for text in ["", "SHA256:short", "ssh-ed25519", "ssh-ed25519 AAAA"] {
            assert!(Pin::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_pinned_rsa_key_is_asked_for_first_and_never_with_sha1() {
        let algorithms = algorithms_for(Pin::parse(&generate(&["-t", "rsa", "-b", "2048"], "").1).as_ref());
        let names: Vec<_> = algorithms.iter().map(Algorithm::as_str).collect();
        assert_eq!(names[..3], ["rsa-sha2-512", "rsa-sha2-256", "ssh-ed25519"]);
        assert!(!names.contains(&"ssh-rsa"));
    }
}
