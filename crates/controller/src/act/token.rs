//! ServiceAccount tokens, and the short-lived ones with which an agent starts.

use crypto_box::aead::OsRng;
use drover_api::join_request::{Grant, JoinRequest, JoinRequestStatus};
use drover_api::names::HOSTS_NAMESPACE;
use drover_api::secret::Secret;
use drover_api::status::{Reason, Time};
use drover_planner::action::Status;
use drover_planner::object::Id;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{self as core, ServiceAccount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Api, Client};

use super::access::existing_account;
use super::internal_error;
use super::write::{create_in, only_if_uid, post_params, set_status};
use crate::call::{Halt, call, unless_stale};
use crate::resource::{owned, owner};

/// The shortest life that the API server grants.
pub(super) const SHORTEST_LIFE_SECONDS: i64 = 600;

pub(super) struct Token {
    pub(super) secret: Secret,
    pub(super) expires_at: Timestamp,
}

/// A token for the API server. With an `anchor`, it ends when that Secret is deleted.
pub(super) async fn request(
    accounts: &Api<ServiceAccount>,
    account: &Id,
    life_seconds: i64,
    anchor: Option<&Id>,
) -> Result<Token, Halt> {
    let bound_object_ref = anchor.map(|anchor| BoundObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Secret".into()),
        name: Some(anchor.name.clone()),
        uid: Some(anchor.uid.clone()),
    });
    let request = TokenRequest {
        metadata: ObjectMeta { uid: Some(account.uid.clone()), ..ObjectMeta::default() },
        spec: TokenRequestSpec { bound_object_ref, expiration_seconds: Some(life_seconds), ..Default::default() },
        status: None,
    };
    let step = format!("get a token for ServiceAccount {}", account.name);
    let answer = call(&step, accounts.create_token_request(&account.name, &post_params(), &request)).await?;
    let status = answer.status.ok_or_else(|| internal_error("the API server granted no token"))?;
    Ok(Token { secret: Secret::new(status.token), expires_at: status.expiration_timestamp.0 })
}

/// An empty Secret to which starting tokens are bound, because deleting it is the only way to revoke them.
pub(super) struct Anchor {
    client: Client,
    id: Id,
}

impl Anchor {
    /// Named after its owner, so that a repeated attempt finds it again and leaves no second one behind.
    pub(super) async fn ensure(client: &Client, owner: OwnerReference) -> Result<Self, Halt> {
        let (secrets, name) = (Api::namespaced(client.clone(), HOSTS_NAMESPACE), format!("token-{}", owner.uid));
        let metadata = ObjectMeta { owner_references: Some(vec![owner]), ..owned(&name, []) };
        let secret = match unless_stale(create_in(&secrets, &core::Secret { metadata, ..Default::default() }).await)? {
            Some(created) => created,
            None => call(&format!("read Secret {name}"), secrets.get(&name)).await?,
        };
        Ok(Self { client: client.clone(), id: Id::from(&secret.metadata) })
    }

    pub(super) async fn issue(&self, account: &Id) -> Result<Secret, Halt> {
        let accounts = Api::namespaced(self.client.clone(), HOSTS_NAMESPACE);
        Ok(request(&accounts, account, SHORTEST_LIFE_SECONDS, Some(&self.id)).await?.secret)
    }

    pub(super) async fn revoke(self) -> Result<(), Halt> {
        let secrets = Api::<core::Secret>::namespaced(self.client, HOSTS_NAMESPACE);
        call("revoke a join token", secrets.delete(&self.id.name, &only_if_uid(&self.id.uid))).await.map(drop)
    }
}

pub(super) async fn grant_join(
    client: &Client,
    request: &Id,
    node: &str,
    join_id: &str,
    public_key: &str,
    replaces: Option<Time>,
) -> Result<(), Halt> {
    let account = existing_account(client, node, join_id).await?;
    let anchor = Anchor::ensure(client, owner::<JoinRequest>(&request.name, &request.uid)).await?;
    let sealed_token = seal(&anchor.issue(&account.id).await?, public_key).map_err(Halt::Failed)?;
    let grant = Some(Grant { join_id: join_id.into(), sealed_token, replaces });
    set_status(client, request, &Status::JoinRequest(JoinRequestStatus { grant, refusal: None })).await
}

fn seal(token: &Secret, public_key: &str) -> Result<String, Reason> {
    let key = hex::decode(public_key).ok().and_then(|bytes| crypto_box::PublicKey::from_slice(&bytes).ok());
    let sealed = key.and_then(|key| key.seal(&mut OsRng, token.expose().as_bytes()).ok());
    sealed.map(hex::encode).ok_or_else(|| {
        Reason::new("InvalidPublicKey", "the request's public key is not an X25519 key; run the join script again")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_holder_of_the_key_reads_a_sealed_token() {
        let key = crypto_box::SecretKey::generate(&mut OsRng);
        let sealed = seal(&Secret::new("token"), &hex::encode(key.public_key().as_bytes())).unwrap();
        let sealed = hex::decode(sealed).unwrap();
        assert_eq!(key.unseal(&sealed).unwrap(), b"token");
        assert!(crypto_box::SecretKey::generate(&mut OsRng).unseal(&sealed).is_err());
        assert_eq!(seal(&Secret::new("token"), "abcd").unwrap_err().code, "InvalidPublicKey");
    }
}
