//! Credentials signed with a lab's own keys. Hosts share the machine's clock, so this is how theirs come to expire.

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, date_time_ymd};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::Value;

use crate::Lab;

const TOKEN_LIFE: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Lab {
    /// A ServiceAccount token like `token`, but for a month that ends at `expiry`.
    pub fn redate_token(&self, token: &str, expiry: Timestamp) -> Result<String> {
        let mut parts = token.split('.');
        let (header, claims) = parts.next().zip(parts.next()).context("this is not a ServiceAccount's token")?;
        let mut claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims)?)?;
        for (claim, moment) in [("iat", expiry - TOKEN_LIFE), ("nbf", expiry - TOKEN_LIFE), ("exp", expiry)] {
            claims[claim] = moment.as_second().into();
        }
        let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));

        let (random, key) = (SystemRandom::new(), KeyPair::from_pem(&self.read("pki/sa.key")?)?);
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.serialized_der(), &random)
            .map_err(|error| anyhow!("cannot use sa.key: {error}"))?;
        let signature = key.sign(&random, signed.as_bytes()).map_err(|_| anyhow!("cannot sign with sa.key"))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }

    /// A kubelet's client certificate and key, valid from 1980 until `last_year` begins.
    pub fn kubelet_certificate(&self, node: &str, last_year: i32) -> Result<String> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "kubernetes");
        let issuer = Issuer::new(authority, KeyPair::from_pem(&self.read("pki/ca.key")?)?);
        let mut params = node_params(node, &[])?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        (params.not_before, params.not_after) = (date_time_ymd(1980, 1, 1), date_time_ymd(last_year, 1, 1));
        let key = KeyPair::generate()?;
        Ok(params.signed_by(&key, &issuer)?.pem() + &key.serialize_pem())
    }
}

/// A PEM request for a node's certificate, with these DNS names and addresses.
pub fn certificate_request(node: &str, names: &[&str]) -> Result<String> {
    Ok(node_params(node, names)?.serialize_request(&KeyPair::generate()?)?.pem()?)
}

fn node_params(node: &str, names: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    Ok(params)
}
