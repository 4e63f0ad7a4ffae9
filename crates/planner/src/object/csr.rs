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
