//! Reads private keys in the forms in which people paste them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use drover_api::status::Reason;
use russh::keys::{self, PrivateKey, PublicKey, decode_secret_key};

use super::key_cost::{self, Excess};

/// An RSA key of 16,384 bits, as the base64 of its file, has about a quarter of this.
const LONGEST_KEY_BYTES: usize = 64 << 10;
const PEM_DASHES: &str = "-----";
const PUTTY_HEADER: &str = "PuTTY-User-Key-File-";

/// Whether `text` is a private key that drover can use. An encrypted one passes, since its passphrase is not at hand.
///
/// # Errors
///
/// `InvalidCredentials`, with a message that quotes nothing of `text`.
pub fn check_private_key(text: &str) -> Result<(), Reason> {
    let checked = normalize(text).and_then(|text| read_plain(&text));
    checked.map(drop).map_err(|problem| Reason::new("InvalidCredentials", problem))
}

/// Why a key cannot be used. The parser's own errors are left out, because they may quote it.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Problem {
    #[error("the private key is in neither OpenSSH nor PEM form, nor is it the base64 of one; give the whole key file")]
    NotAKey,
    #[error("the private key is a public key; give the file whose name does not end in .pub")]
    PublicKey,
    #[error("the private key is damaged or of an unsupported type; give a whole Ed25519, ECDSA or RSA key")]
    Unreadable,
    #[error("the private key is encrypted; put its passphrase in the Secret that secretRef names, under `passphrase`")]
    NoPassphrase,
    #[error("the passphrase does not open the private key; correct it, or convert an old key with `ssh-keygen -p`")]
    WrongPassphrase,
    #[error("the private key has more than {LONGEST_KEY_BYTES} bytes; give one key file and nothing else")]
    TooLong,
    #[error("opening the private key would take {0}; encrypt it anew, as with `ssh-keygen -p -a 100`")]
    TooCostly(#[from] Excess),
}

pub(super) fn read(text: &str, passphrase: Option<&str>) -> Result<PrivateKey, Problem> {
    let text = normalize(text)?;
    match (read_plain(&text)?, passphrase) {
        (Some(key), _) => Ok(key),
        (None, None) => Err(Problem::NoPassphrase),
        (None, passphrase) => decode_secret_key(&text, passphrase).map_err(|_| Problem::WrongPassphrase),
    }
}

/// `None` if the key is encrypted.
fn read_plain(text: &str) -> Result<Option<PrivateKey>, Problem> {
    check_cost(text)?;
    if ["BEGIN ENCRYPTED ", "Proc-Type: 4,ENCRYPTED", "Encryption: aes"].iter().any(|mark| text.contains(mark)) {
        return Ok(None);
    }
    match decode_secret_key(text, None) {
        Ok(key) if can_sign(&key) => Ok(Some(key)),
        Err(keys::Error::KeyIsEncrypted) => Ok(None),
        _ => Err(Problem::Unreadable),
    }
}

fn check_cost(text: &str) -> Result<(), Problem> {
    if text.starts_with(PUTTY_HEADER) {
        return Ok(key_cost::check_putty(text)?);
    }
    // The lines that the parser reads.
    let is_base64 = |line: &&str| line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    let body = decode_base64(&text.lines().filter(is_base64).collect::<String>()).ok_or(Problem::Unreadable)?;
    Ok(key_cost::check_binary(&body)?)
}

/// DSA keys and those of hardware tokens can be read, but not used.
fn can_sign(key: &PrivateKey) -> bool {
    let algorithm = key.algorithm();
    algorithm.clone().is_ed25519() || algorithm.clone().is_ecdsa() || algorithm.is_rsa()
}

/// The key as its generator wrote it. The parser is strict, and skips a line with stray white space in silence.
fn normalize(text: &str) -> Result<String, Problem> {
    if text.len() > LONGEST_KEY_BYTES {
        return Err(Problem::TooLong);
    }
    let decoded = decode_base64(text).and_then(|bytes| String::from_utf8(bytes).ok());
    let text = trim(decoded.as_deref().unwrap_or(text));
    let tidy_lines = |text: &str| text.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n");
    if text.starts_with(PUTTY_HEADER) {
        return Ok(tidy_lines(text));
    }
    let mut pieces = text.split(PEM_DASHES);
    let label = pieces.find_map(|piece| piece.strip_prefix("BEGIN ").filter(|label| label.ends_with("PRIVATE KEY")));
    let (Some(label), Some(body)) = (label, pieces.next()) else {
        let is_public = text.contains("PUBLIC KEY") || PublicKey::from_openssh(text).is_ok();
        return Err(if is_public { Problem::PublicKey } else { Problem::NotAKey });
    };
    // YAML may have folded the lines into one. Only the headers of an old encrypted key have spaces of their own.
    let body = if body.contains(':') { tidy_lines(body) } else { body.split_whitespace().collect() };
    Ok(format!("{PEM_DASHES}BEGIN {label}{PEM_DASHES}\n{body}\n{PEM_DASHES}END {label}{PEM_DASHES}\n"))
}

/// Reads base64 with or without line breaks and padding.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let compact: String = trim(text).split_whitespace().collect();
    STANDARD_NO_PAD.decode(compact.trim_end_matches('=')).ok()
}

fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}')
}

#[cfg(test)]
pub(super) mod tests {
    use std::process::Command;

    use base64::engine::general_purpose::STANDARD;
    use pkcs8::EncryptedPrivateKeyInfoRef;
    use pkcs8::der::Encode;
    use pkcs8::pkcs5::pbes2::{Kdf, Pbkdf2Params, ScryptParams};

    use super::*;

    /// A new private key and its public key.
    pub(in crate::ssh) fn generate(arguments: &[&str], passphrase: &str) -> (String, String) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        let mut command = Command::new("ssh-keygen");
        assert!(
            command
                .args(["-q", "-a", "1", "-N", passphrase, "-f"])
                .arg(&path)
                .args(arguments)
                .status()
                .unwrap()
                .success()
        );
        (std::fs::read_to_string(&path).unwrap(), std::fs::read_to_string(path.with_extension("pub")).unwrap())
    }

    fn assert_pair(private: &PrivateKey, public: &str) {
        assert_eq!(private.public_key().key_data(), PublicKey::from_openssh(public).unwrap().key_data());
    }

    #[test]
    fn a_key_survives_every_way_of_pasting_it() {
        let (key, public) = generate(&["-t", "ed25519"], "");
        let windows = format!("\u{feff}{}", key.replace('\n', "\r\n"));
        let encoded = STANDARD.encode(&key);
        let wrapped: Vec<_> = encoded.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()).collect();
        for form in [
            &key,
            &windows,
            &format!("\n  {}", key.replace('\n', " \n\t")),
            &key.replace('\n', " "),
            &encoded,
            &format!(" {}\n", wrapped.join("\r\n")),
            &STANDARD.encode(&windows),
        ] {
            assert_pair(&read(form, None).unwrap(), &public);
        }
    }

    #[test]
    fn every_type_and_format_is_read_with_and_without_a_passphrase() {
        for (kind, format, passphrase) in [
            ("ed25519", "RFC4716", "open sesame"),
            ("ecdsa", "RFC4716", ""),
            ("ecdsa", "PEM", ""),
            ("ecdsa", "PKCS8", ""),
            ("ecdsa", "PKCS8", "open sesame"),
            ("rsa", "RFC4716", ""),
            ("rsa", "PEM", ""),
            ("rsa", "PEM", "open sesame"),
            ("rsa", "PKCS8", ""),
        ] {
            let bits = if kind == "rsa" { "2048" } else { "256" };
            let (key, public) = generate(&["-t", kind, "-b", bits, "-m", format], passphrase);
            assert_eq!(check_private_key(&key), Ok(()), "{kind} {format}");
            // A passphrase that is not needed does no harm.
            assert_pair(&read(&key, Some("open sesame")).unwrap(), &public);
            if !passphrase.is_empty() {
                assert_eq!(read(&key, None).unwrap_err(), Problem::NoPassphrase);
                assert_eq!(read(&key, Some("wrong")).unwrap_err(), Problem::WrongPassphrase);
            }
        }
    }

    fn assert_too_costly(key: &str, words: &str) {
        assert!(check_private_key(key).unwrap_err().message.contains(words), "{words}");
        assert!(matches!(read(key, Some("open sesame")), Err(Problem::TooCostly(_))), "{words}");
    }

    fn armour(label: &str, body: &[u8]) -> String {
        format!("-----BEGIN {label} PRIVATE KEY-----\n{}\n-----END {label} PRIVATE KEY-----", STANDARD.encode(body))
    }

    #[test]
    fn a_key_that_would_take_too_long_to_open_is_refused_unopened() {
        let (key, _) = generate(&["-t", "ed25519"], "open sesame");
        let mut body = decode_base64(key.split(PEM_DASHES).nth(2).unwrap()).unwrap();
        // After the name come the lengths of the options and of the salt, and the salt.
        let at = body.windows(6).position(|name| name == b"bcrypt").unwrap() + 6 + 4 + 4 + 16;
        body[at..at + 4].copy_from_slice(&500u32.to_be_bytes());
        assert_eq!(check_private_key(&armour("OPENSSH", &body)), Ok(()));
        body[at..at + 4].copy_from_slice(&501u32.to_be_bytes());
        assert_too_costly(&armour("OPENSSH", &body), "501 rounds of bcrypt, and the limit is 500");

        let (key, _) = generate(&["-t", "ecdsa", "-m", "PKCS8"], "open sesame");
        let body = decode_base64(key.split(PEM_DASHES).nth(2).unwrap()).unwrap();
        let info = EncryptedPrivateKeyInfoRef::try_from(&body[..]).unwrap();
        let mut parameters = info.encryption_algorithm.pbes2().unwrap().clone();
        let usual = *parameters.kdf.pbkdf2().unwrap();
        let (salt, key_length) = (usual.salt, None);
        let scrypt = ScryptParams { salt, cost_parameter: 1 << 18, block_size: 8, parallelization: 1, key_length };
        for (kdf, words) in [
            (Kdf::Pbkdf2(Pbkdf2Params { iteration_count: 2_000_001, ..usual }), "2000001 iterations"),
            (Kdf::Scrypt(scrypt), "2097152 blocks"),
        ] {
            parameters.kdf = kdf;
            let costly = EncryptedPrivateKeyInfoRef { encryption_algorithm: parameters.clone().into(), ..info.clone() };
            assert_too_costly(&armour("ENCRYPTED", &costly.to_der().unwrap()), words);
        }

        let putty = |memory: u32, passes: u32| {
            format!(
                "{PUTTY_HEADER}3: ssh-ed25519\nEncryption: aes256-cbc\nArgon2-Memory: {memory}\nArgon2-Passes: {passes}"
            )
        };
        assert_eq!(check_private_key(&putty(8192, 55)), Ok(()));
        assert_too_costly(&putty(1 << 20, 1), "1048576 KiB for Argon2");
        assert_too_costly(&putty(8192, 1000), "in all passes");
        assert_eq!(read(&format!("{key}{}", " ".repeat(LONGEST_KEY_BYTES)), None).unwrap_err(), Problem::TooLong);
    }

    #[test]
    fn what_is_not_a_private_key_is_told_apart() {
        let (key, public) = generate(&["-t", "ed25519"], "");
        assert_eq!(read(&public, None).unwrap_err(), Problem::PublicKey);
        assert_eq!(read(&STANDARD.encode(&public), None).unwrap_err(), Problem::PublicKey);
        assert_eq!(read(&key[..key.len() / 2], None).unwrap_err(), Problem::Unreadable);
        for text in ["", "<PRIVATE_KEY>", "aGVsbG8=", "-----"] {
            assert_eq!(read(text, None).unwrap_err(), Problem::NotAKey, "{text}");
        }
    }
}
