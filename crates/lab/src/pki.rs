//! The lab's certificate authorities.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

/// Writes what it issues into one folder, as `NAME.crt` and `NAME.key`.
pub(crate) struct Authority {
    folder: PathBuf,
    issuer: CertifiedIssuer<'static, KeyPair>,
}

impl Authority {
    pub fn create(folder: &Path, name: &str, common_name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let authority =
            Self { folder: folder.to_owned(), issuer: CertifiedIssuer::self_signed(params, KeyPair::generate()?)? };
        authority.write(name, &authority.issuer.pem(), authority.issuer.key())?;
        Ok(authority)
    }

    pub fn issue_server(&self, name: &str, addresses: &[&str]) -> Result<()> {
        let mut params = CertificateParams::new(addresses.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        self.issue(name, &params)
    }

    /// A client certificate with every right, under a user name that tells its writes apart in the audit log.
    pub fn issue_superuser(&self, name: &str, user: &str) -> Result<()> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.issue(name, &params)
    }

    fn issue(&self, name: &str, params: &CertificateParams) -> Result<()> {
        let key = KeyPair::generate()?;
        self.write(name, &params.signed_by(&key, &self.issuer)?.pem(), &key)
    }

    fn write(&self, name: &str, certificate: &str, key: &KeyPair) -> Result<()> {
        fs::create_dir_all(&self.folder)?;
        fs::write(self.folder.join(format!("{name}.crt")), certificate)?;
        Ok(fs::write(self.folder.join(format!("{name}.key")), key.serialize_pem())?)
    }
}
