//! The agent's ServiceAccount token. Its claims say all there is to know of it, so one file holds it.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use drover_api::host::Credentials;
use drover_api::secret::Secret;
use drover_api::status::Time;
use jiff::Timestamp;
use serde_json::Value;

use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::state::TOKEN_PATH;
use crate::system::files;

/// How long a host may stay off and still come back by itself is two thirds of this. The API server may grant less.
const WANTED_LIFE_SECONDS: i64 = 30 * 24 * 3600;

pub struct Token {
    pub secret: Secret,
    pub credentials: Credentials,
    /// When a third of its life is over.
    pub renew_at: Timestamp,
}

impl Token {
    pub fn load() -> Result<Self> {
        let text = files::read(Path::new(TOKEN_PATH))?.and_then(|bytes| String::from_utf8(bytes).ok());
        text.and_then(|text| Self::parse(Secret::new(text.trim()))).ok_or_else(|| {
            Failure::new("CredentialsMissing", format!("{TOKEN_PATH} holds no token; join this host again"))
        })
    }

    /// Asks for a new token with the one that `client` has, and stores it.
    pub fn obtain(client: &Client, node_name: &str) -> Result<Self> {
        let token = Self::parse(client.request_token(node_name, WANTED_LIFE_SECONDS)?)
            .ok_or_else(|| Failure::new("ApiError", "the API server issued a token that is not a ServiceAccount's"))?;
        files::replace(Path::new(TOKEN_PATH), token.secret.expose().as_bytes(), files::PRIVATE)?;
        Ok(token)
    }

    /// The signature is the API server's to check.
    fn parse(secret: Secret) -> Option<Self> {
        let payload = URL_SAFE_NO_PAD.decode(secret.expose().split('.').nth(1)?).ok()?;
        let claims: Value = serde_json::from_slice(&payload).ok()?;
        let moment = |claim: &str| Timestamp::from_second(claims.get(claim)?.as_i64()?).ok();
        let (issued, expires) = (moment("iat")?, moment("exp")?);
        let account_uid = claims.pointer("/kubernetes.io/serviceaccount/uid")?.as_str()?.into();
        let renew_at = issued.checked_add(expires.duration_since(issued) / 3).ok()?;
        Some(Self { secret, credentials: Credentials { account_uid, expires_at: Time(expires) }, renew_at })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(claims: &str) -> Option<Token> {
        Token::parse(Secret::new(format!("h.{}.s", URL_SAFE_NO_PAD.encode(claims))))
    }

    #[test]
    fn renewal_is_due_at_a_third_of_the_life_that_was_granted() {
        let token = parse(r#"{"iat":1000,"exp":1900,"kubernetes.io":{"serviceaccount":{"uid":"u"}}}"#).unwrap();
        assert_eq!((token.renew_at.as_second(), token.credentials.expires_at.0.as_second()), (1300, 1900));
        assert_eq!(token.credentials.account_uid, "u");
    }

    #[test]
    fn other_text_is_no_token() {
        for claims in ["", "[]", r#"{"iat":1,"exp":2}"#, r#"{"iat":-9223372036854775808,"exp":9223372036854775807}"#] {
            assert!(parse(claims).is_none(), "{claims}");
        }
    }
}
