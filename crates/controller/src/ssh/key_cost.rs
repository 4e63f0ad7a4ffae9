//! An encrypted key says itself how much work it takes to open, and that work cannot be cancelled once it has begun.

use pkcs8::EncryptedPrivateKeyInfoRef;
use pkcs8::pkcs5::pbes2;
use russh::keys::PrivateKey;
use russh::keys::ssh_key::Kdf;

/// ssh-keygen takes 16 to 32, and guides advise 100.
const MOST_BCRYPT_ROUNDS: u64 = 500;
/// OpenSSL takes 2,048, and guides advise up to 1,300,000.
const MOST_PBKDF2_ITERATIONS: u64 = 2_000_000;
/// Which is 128 MiB. OpenSSL takes an eighth.
const MOST_SCRYPT_BLOCKS: u64 = 1 << 20;
/// PuTTYgen takes 8 MiB, and some dozens of passes.
const MOST_ARGON2_KIB: u64 = 128 << 10;
const MOST_ARGON2_KIB_IN_ALL_PASSES: u64 = 4 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{asked} {unit}, and the limit is {limit}")]
pub(super) struct Excess {
    asked: u64,
    unit: &'static str,
    limit: u64,
}

/// For what is between the PEM lines of an OpenSSH or PKCS #8 key. Any other has no cost to state.
pub(super) fn check_binary(key: &[u8]) -> Result<(), Excess> {
    if let Ok(Kdf::Bcrypt { rounds, .. }) = PrivateKey::from_bytes(key).as_ref().map(PrivateKey::kdf) {
        return check((*rounds).into(), "rounds of bcrypt", MOST_BCRYPT_ROUNDS);
    }
    let Ok(info) = EncryptedPrivateKeyInfoRef::try_from(key) else { return Ok(()) };
    match info.encryption_algorithm.pbes2().map(|parameters| &parameters.kdf) {
        Some(pbes2::Kdf::Pbkdf2(it)) => {
            check(it.iteration_count.into(), "iterations of PBKDF2", MOST_PBKDF2_ITERATIONS)
        }
        Some(pbes2::Kdf::Scrypt(it)) => {
            let blocks = it.cost_parameter.saturating_mul(u64::from(it.block_size) * u64::from(it.parallelization));
            check(blocks, "blocks of scrypt", MOST_SCRYPT_BLOCKS)
        }
        _ => Ok(()),
    }
}

pub(super) fn check_putty(key: &str) -> Result<(), Excess> {
    let field = |name: &str| {
        key.lines().filter_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok()).max().unwrap_or(0)
    };
    let (memory, passes) = (field("Argon2-Memory:"), field("Argon2-Passes:"));
    check(memory, "KiB for Argon2", MOST_ARGON2_KIB)?;
    check(memory.saturating_mul(passes), "KiB in all passes of Argon2", MOST_ARGON2_KIB_IN_ALL_PASSES)
}

fn check(asked: u64, unit: &'static str, limit: u64) -> Result<(), Excess> {
    if asked > limit { Err(Excess { asked, unit, limit }) } else { Ok(()) }
}
