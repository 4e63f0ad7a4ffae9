//! Reads settings from the objects in which a cluster describes itself.

use base64::Engine;
use drover_api::names;
use drover_api::settings::Version;
use ipnet::IpNet;
use serde_json::Value;

use super::resolver::non_empty;
use crate::object::{Kind, Source, SourceData};
use crate::snapshot::Snapshot;

/// A value, and where it was read.
pub(super) type Found<T> = Option<(T, String)>;

#[derive(Clone, Copy)]
pub(super) struct Cluster<'a>(pub &'a Snapshot);

impl<'a> Cluster<'a> {
    pub fn source(self, source: Source) -> Option<&'a SourceData> {
        self.0.get(Kind::Source(source), "")
    }

    pub fn server_version(self) -> Option<Version> {
        Version::parse(self.source(Source::ServerVersion)?.values.first()?)
    }

    pub fn pinned_version(self) -> Option<Version> {
        Version::parse(self.file(Source::PinnedVersion, names::PIN_KEY)?.trim())
    }

    pub fn endpoints(self) -> Found<Vec<String>> {
        // kind and k3d publish an address that only their own machine can use.
        let is_usable = |url: &String| {
            let is_url = url
                .strip_prefix("https://")
                .is_some_and(|rest| rest.chars().all(|c| c.is_ascii_alphanumeric() || "-.:[]/".contains(c)));
            is_url
                && !["https://127.", "https://localhost", "https://[::1]", "https://0.0.0.0"]
                    .iter()
                    .any(|local| url.starts_with(local))
        };
        let published = self.text(Source::ClusterInfo, "kubeconfig", "/clusters/0/cluster/server").filter(is_usable);
        found(published.map(|url| vec![url]), Source::ClusterInfo).or_else(|| self.values(Source::ApiEndpoints))
    }

    pub fn publishes_an_endpoint(self) -> bool {
        self.endpoints().is_some_and(|(_, source)| source == Source::ClusterInfo.to_string())
    }

    pub fn api_servers(self) -> Option<Vec<String>> {
        self.values(Source::ApiEndpoints).map(|(urls, _)| urls)
    }

    pub fn authority(self) -> Found<String> {
        let encoded = self.text(Source::ClusterInfo, "kubeconfig", "/clusters/0/cluster/certificate-authority-data");
        let published = encoded
            .and_then(|text| String::from_utf8(base64::engine::general_purpose::STANDARD.decode(text).ok()?).ok());
        found(published, Source::ClusterInfo)
            .or_else(|| found(self.file(Source::RootCa, "ca.crt").map(String::from), Source::RootCa))
    }

    /// The kubelets' own setting comes first, because it may name a node-local cache.
    pub fn dns_servers(self) -> Found<Vec<String>> {
        let configured = self
            .field(Source::KubeletConfig, "kubelet", "/clusterDNS")
            .and_then(|list| serde_json::from_value(list).ok());
        found(configured.and_then(non_empty), Source::KubeletConfig)
            .or_else(|| self.values(Source::KubeDnsService))
            .or_else(|| self.values(Source::CoreDnsService))
    }

    pub fn dns_domain(self) -> Found<String> {
        let valid = |domain: Option<String>, source| {
            found(
                domain
                    .map(|domain| domain.trim_end_matches('.').to_owned())
                    .filter(|domain| names::is_dns_name(domain)),
                source,
            )
        };
        // The line is `kubernetes cluster.local in-addr.arpa ip6.arpa {`.
        let zones = self
            .file(Source::Corefile, "Corefile")
            .and_then(|text| text.lines().find_map(|line| line.trim().strip_prefix("kubernetes ")));
        valid(self.text(Source::KubeletConfig, "kubelet", "/clusterDomain"), Source::KubeletConfig)
            .or_else(|| valid(self.networking("dnsDomain"), Source::KubeadmConfig))
            .or_else(|| {
                valid(
                    zones?.split_whitespace().find(|zone| !zone.contains(".arpa")).map(String::from),
                    Source::Corefile,
                )
            })
    }

    /// Without kubeadm's record, all that is known of the Service network is the API server's address in it.
    pub fn networks(self) -> Vec<IpNet> {
        let subnets =
            ["serviceSubnet", "podSubnet"].into_iter().filter_map(|field| self.networking(field)).collect::<Vec<_>>();
        let mut networks: Vec<IpNet> =
            subnets.iter().flat_map(|list| list.split(',')).filter_map(|cidr| cidr.trim().parse().ok()).collect();
        let service = self.source(Source::ApiService).into_iter().flat_map(|service| &service.values);
        for address in service.filter_map(|address| address.parse::<std::net::IpAddr>().ok()) {
            if !networks.iter().any(|network| network.contains(&address)) {
                networks.push(address.into());
            }
        }
        networks
    }

    fn networking(self, field: &str) -> Option<String> {
        self.text(Source::KubeadmConfig, "ClusterConfiguration", &format!("/networking/{field}"))
    }

    fn values(self, source: Source) -> Found<Vec<String>> {
        // A headless Service has the address "None".
        let values = self.source(source)?.values.iter().filter(|value| *value != "None").cloned().collect();
        found(non_empty(values), source)
    }

    fn file(self, source: Source, file: &str) -> Option<&'a str> {
        self.source(source)?.files.get(file).map(String::as_str)
    }

    fn field(self, source: Source, file: &str, pointer: &str) -> Option<Value> {
        serde_saphyr::from_str::<Value>(self.file(source, file)?).ok()?.pointer_mut(pointer).map(Value::take)
    }

    fn text(self, source: Source, file: &str, pointer: &str) -> Option<String> {
        self.field(source, file, pointer)?.as_str().filter(|text| !text.is_empty()).map(String::from)
    }
}

fn found<T>(value: Option<T>, source: Source) -> Found<T> {
    Some((value?, source.to_string()))
}
