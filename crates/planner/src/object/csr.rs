use std::net::IpAddr;

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest, parse_x509_pem};

use super::Id;

pub const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

/// An undecided request for a kubelet's certificate.
#[derive(Clone, Debug, PartialEq)]
pub struct Csr {
    pub id: Id,
    pub signer: String,
    /// Who asked, as the API server saw it.
    pub requester: String,
    pub usages: Vec<String>,
    /// `None` if it cannot be read or is not signed by its key.
    pub request: Option<CertificateRequest>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CertificateRequest {
    pub common_names: Vec<String>,
    pub organizations: Vec<String>,
    pub dns_names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    /// It asks for e-mail addresses, URIs or the like.
    pub has_other_names: bool,
}

impl Csr {
    /// `None` once it is decided, or if it is not for a kubelet.
    pub fn pending(csr: CertificateSigningRequest) -> Option<Self> {
        let is_decided =
            csr.status.and_then(|status| status.conditions).is_some_and(|conditions| !conditions.is_empty());
        if is_decided || ![CLIENT_SIGNER, SERVING_SIGNER].contains(&csr.spec.signer_name.as_str()) {
            return None;
        }
        Some(Self {
            id: Id::from(&csr.metadata),
            request: CertificateRequest::parse(&csr.spec.request.0),
            signer: csr.spec.signer_name,
            requester: csr.spec.username?,
            usages: csr.spec.usages.unwrap_or_default(),
        })
    }
}

impl CertificateRequest {
    pub(crate) fn parse(pem: &[u8]) -> Option<Self> {
        // The signer must read the same block as we do, so there may be only one, with nothing before it.
        let (rest, block) = parse_x509_pem(pem).ok()?;
        let block_count = pem.windows(b"-----BEGIN".len()).filter(|window| window == b"-----BEGIN").count();
        if block_count != 1 || !rest.trim_ascii().is_empty() {
            return None;
        }
        let (_, csr) = X509CertificationRequest::from_der(&block.contents).ok()?;
        csr.verify_signature().ok()?;
        let info = &csr.certification_request_info;
        // The parser shows the extensions of one attribute; the signer would merge those of several.
        if info.attributes().len() > 1 {
            return None;
        }
        let text = |value: &x509_parser::x509::AttributeTypeAndValue<'_>| value.as_str().ok().map(String::from);
        let mut request = Self {
            common_names: info.subject.iter_common_name().map(text).collect::<Option<_>>()?,
            organizations: info.subject.iter_organization().map(text).collect::<Option<_>>()?,
            ..Self::default()
        };
        for extension in csr.requested_extensions().into_iter().flatten() {
            match extension {
                ParsedExtension::SubjectAlternativeName(names) => {
                    names.general_names.iter().for_each(|name| request.add(name))
                }
                ParsedExtension::ParseError { .. } => return None,
                _ => {}
            }
        }
        Some(request)
    }

    fn add(&mut self, name: &GeneralName<'_>) {
        match *name {
            GeneralName::DNSName(name) => self.dns_names.push(name.into()),
            GeneralName::IPAddress(bytes) => match (<[u8; 4]>::try_from(bytes), <[u8; 16]>::try_from(bytes)) {
                (Ok(v4), _) => self.addresses.push(v4.into()),
                (_, Ok(v6)) => self.addresses.push(v6.into()),
                _ => self.has_other_names = true,
            },
            _ => self.has_other_names = true,
        }
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SanType};

    use super::*;

    fn request(names: Vec<SanType>) -> rcgen::CertificateSigningRequest {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
        params.distinguished_name.push(DnType::CommonName, "system:node:a");
        params.subject_alt_names = names;
        params.serialize_request(&KeyPair::generate().unwrap()).unwrap()
    }

    fn parsed(names: Vec<SanType>) -> CertificateRequest {
        CertificateRequest::parse(request(names).pem().unwrap().as_bytes()).unwrap()
    }

    #[test]
    fn the_subject_and_every_alternative_name_are_read() {
        let addresses: Vec<IpAddr> = vec!["10.0.0.5".parse().unwrap(), "fd00::5".parse().unwrap()];
        let names = addresses.iter().copied().map(SanType::IpAddress);
        let expected = CertificateRequest {
            common_names: vec!["system:node:a".into()],
            organizations: vec!["system:nodes".into()],
            dns_names: vec!["a".into()],
            addresses: addresses.clone(),
            has_other_names: false,
        };
        assert_eq!(parsed(names.chain([SanType::DnsName("a".try_into().unwrap())]).collect()), expected);
        assert!(parsed(vec![SanType::URI("spiffe://a".try_into().unwrap())]).has_other_names);
    }

    #[test]
    fn a_request_that_was_altered_or_comes_with_another_is_not_read() {
        use base64::Engine;
        let parse = |der: &[u8], copies| {
            let encoded = base64::engine::general_purpose::STANDARD.encode(der);
            let pem = format!("-----BEGIN CERTIFICATE REQUEST-----\n{encoded}\n-----END CERTIFICATE REQUEST-----\n");
            CertificateRequest::parse(pem.repeat(copies).as_bytes())
        };
        let mut der = request(Vec::new()).der().to_vec();
        assert!(parse(&der, 1).is_some());
        assert_eq!(parse(&der, 2), None);
        let name = der.windows(6).position(|window| window == b"node:a").unwrap();
        der[name + 5] = b'b';
        assert_eq!(parse(&der, 1), None);
    }
}
