//! Who logs in, and with what.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_api::secret::Secret;
use drover_api::ssh_credentials::{PASSPHRASE_KEY, PASSWORD_KEY, PRIVATE_KEY_KEY, SshCredentialsSpec};
use drover_api::status::Reason;
use k8s_openapi::ByteString;
use russh::MethodKind;
use russh::client::{AuthResult, Handle, Handler, KeyboardInteractiveAuthResponse as Dialogue};
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg};

use super::private_key;

/// PAM sends empty rounds around the one that asks for the password.
const MOST_DIALOGUE_ROUNDS: usize = 5;

pub(crate) struct Login {
    /// The SSHCredentials.
    pub(super) credentials: String,
    pub(super) user: String,
    pub(super) password: Option<Secret>,
    key: Option<Arc<PrivateKey>>,
}

/// What a server made of a login.
#[derive(Debug, PartialEq)]
pub(super) enum Admission {
    Admitted,
    KeyRefused,
    PasswordRefused,
    TakesNoPasswords,
    WantsMore,
}

impl Login {
    /// `secret` is the data of the Secret that `spec` names. Inline values win.
    pub(crate) fn new(
        name: &str,
        spec: &SshCredentialsSpec,
        secret: &BTreeMap<String, ByteString>,
    ) -> Result<Self, Reason> {
        let invalid = |problem: &str| Reason::new("InvalidCredentials", format!("SSHCredentials {name}: {problem}"));
        let stored = |key: &str| {
            let text = secret.get(key).map(|bytes| as_line(&bytes.0));
            text.map(|text| text.ok_or_else(|| invalid(&format!("`{key}` in its Secret is not text")))).transpose()
        };
        let inline = |value: &Option<Secret>| value.clone().filter(is_set);

        let password = match (inline(&spec.sudo_password), inline(&spec.sudo_password_encoded)) {
            // A YAML block ends with a line break too.
            (Some(plain), _) => as_line(plain.expose().as_bytes()),
            (None, Some(encoded)) => {
                let decoded = private_key::decode_base64(encoded.expose()).and_then(|bytes| as_line(&bytes));
                Some(decoded.ok_or_else(|| invalid("sudoPasswordEncoded is not the base64 of a text; encode it"))?)
            }
            (None, None) => stored(PASSWORD_KEY)?,
        };
        let password = password.filter(is_set);
        // sudo would take the first line for the password, and hand on the rest.
        if password.as_ref().is_some_and(|password| password.expose().contains(['\n', '\r', '\0'])) {
            return Err(invalid("the password has more than one line; correct it"));
        }

        let key = inline(&spec.private_ssh_key).map_or_else(|| stored(PRIVATE_KEY_KEY), |key| Ok(Some(key)))?;
        let passphrase = stored(PASSPHRASE_KEY)?;
        let key =
            key.filter(is_set).map(|key| private_key::read(key.expose(), passphrase.as_ref().map(Secret::expose)));
        let key = key.transpose().map_err(|problem| invalid(&problem.to_string()))?.map(Arc::new);
        if key.is_none() && password.is_none() {
            return Err(invalid(&format!(
                "there is neither a key nor a password; set one, inline or as `{PRIVATE_KEY_KEY}` or `{PASSWORD_KEY}` in its Secret"
            )));
        }
        Ok(Self { credentials: name.into(), user: spec.user.clone(), password, key })
    }

    /// Where there is a key, the password is sent only if the server accepts that key and asks for both.
    pub(super) async fn present<H: Handler>(&self, session: &mut Handle<H>) -> Result<Admission, russh::Error> {
        let first = match &self.key {
            Some(key) => {
                let mut hash = None;
                if key.algorithm().is_rsa() {
                    hash = session.best_supported_rsa_hash().await?.flatten().or(Some(HashAlg::Sha256));
                }
                session.authenticate_publickey(&self.user, PrivateKeyWithHashAlg::new(key.clone(), hash)).await?
            }
            None => session.authenticate_none(&self.user).await?,
        };
        let AuthResult::Failure { remaining_methods: methods, partial_success } = first else {
            return Ok(Admission::Admitted);
        };
        if methods.is_empty() && session.is_closed() {
            return Err(russh::Error::Disconnect);
        }
        if self.key.is_some() && !partial_success {
            return Ok(Admission::KeyRefused);
        }
        // One way only: each failure counts towards locking the account.
        match &self.password {
            Some(password) if methods.contains(&MethodKind::Password) => {
                Ok(match session.authenticate_password(&self.user, password.expose()).await? {
                    AuthResult::Success => Admission::Admitted,
                    AuthResult::Failure { partial_success: true, .. } => Admission::WantsMore,
                    AuthResult::Failure { .. } => Admission::PasswordRefused,
                })
            }
            Some(password) if methods.contains(&MethodKind::KeyboardInteractive) => {
                self.converse(session, password).await
            }
            _ if partial_success => Ok(Admission::WantsMore),
            _ => Ok(Admission::TakesNoPasswords),
        }
    }

    /// Answers one hidden prompt with the password. Any other question is for a person.
    async fn converse<H: Handler>(
        &self,
        session: &mut Handle<H>,
        password: &Secret,
    ) -> Result<Admission, russh::Error> {
        let mut password = Some(password.expose().to_owned());
        let mut dialogue = session.authenticate_keyboard_interactive_start(&self.user, None).await?;
        for _ in 0..MOST_DIALOGUE_ROUNDS {
            let answers = match dialogue {
                Dialogue::Success => return Ok(Admission::Admitted),
                Dialogue::Failure { partial_success: false, .. } => return Ok(Admission::PasswordRefused),
                Dialogue::Failure { .. } => break,
                Dialogue::InfoRequest { prompts, .. } => match prompts.as_slice() {
                    [] => Vec::new(),
                    [prompt] if !prompt.echo && password.is_some() => password.take().into_iter().collect(),
                    _ => break,
                },
            };
            dialogue = session.authenticate_keyboard_interactive_respond(answers).await?;
        }
        Ok(Admission::WantsMore)
    }
}

fn is_set(value: &Secret) -> bool {
    !value.expose().is_empty()
}

/// `echo` and editors end a value with a line break that is no part of it.
fn as_line(bytes: &[u8]) -> Option<Secret> {
    Some(Secret::new(str::from_utf8(bytes).ok()?.trim_end_matches(['\r', '\n'])))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn password(mut spec: Value, stored: Option<&str>) -> Result<String, String> {
        spec["user"] = "admin".into();
        let secret = stored.map(|text| (PASSWORD_KEY.to_owned(), ByteString(text.into()))).into_iter().collect();
        let login = Login::new("lab", &serde_json::from_value(spec).unwrap(), &secret);
        login.map(|login| login.password.unwrap().expose().into()).map_err(|reason| reason.message)
    }

    #[test]
    fn a_password_loses_its_line_break_but_not_its_spaces() {
        assert_eq!(password(json!({}), Some(" a b \r\n")).unwrap(), " a b ");
        assert_eq!(password(json!({"sudoPasswordEncoded": "YWJjCg==\n"}), None).unwrap(), "abc");
    }

    #[test]
    fn an_inline_password_wins_over_the_secret() {
        assert_eq!(password(json!({"sudoPassword": "inline"}), Some("stored")).unwrap(), "inline");
    }

    #[test]
    fn unusable_credentials_are_refused_without_being_quoted() {
        for (spec, stored, cause) in [
            (json!({"sudoPasswordEncoded": "hunter2!"}), None, "not the base64"),
            (json!({}), Some("hunter2\nmore"), "more than one line"),
            (json!({"privateSSHKey": "hunter2"}), None, "neither OpenSSH nor PEM"),
            (json!({}), Some("\n"), "neither a key nor a password"),
        ] {
            let message = password(spec, stored).unwrap_err();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }
}
