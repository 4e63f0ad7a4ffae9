//! Takes each setting from FleetConfig or else from the cluster, and notes which.

use super::FROM_SPEC;
use super::discover::{Cluster, Found};
use super::version;
use crate::object::{Kind, UserSecret};
use crate::why::Why;
use drover_api::fleet::{FleetConfigSpec, Proxy, Registry, SourcedSetting};
use drover_api::host::ApiServers;
use drover_api::names;
use drover_api::secret::Secret;
use drover_api::settings::{ApiAccess, Login, ProxySettings, RegistrySettings, Settings, Version, without_login};
use drover_api::status::Reason;
use ipnet::IpNet;
use std::net::IpAddr;
use x509_parser::prelude::Pem;

pub(super) struct Resolver<'a> {
    pub spec: &'a FleetConfigSpec,
    pub cluster: Cluster<'a>,
    pub shown: Vec<SourcedSetting>,
    pub api_servers: Option<ApiServers>,
}

impl Resolver<'_> {
    pub fn settings(&mut self, pinned_version: Option<Version>) -> Result<Settings, Why> {
        let (spec, cluster) = (self.spec, self.cluster);
        let (api, dns) = (spec.api_server.clone().unwrap_or_default(), spec.dns.clone().unwrap_or_default());
        let downloads = spec.downloads.clone().unwrap_or_default();
        let listed_servers = cluster.api_servers().filter(|_| api.endpoints.is_empty());
        // Each is looked for, and shown, before a missing one ends the search.
        let endpoints =
            self.pick("apiServer.endpoints", non_empty(api.endpoints), cluster.endpoints(), |urls| urls.join(", "));
        let endpoints =
            endpoints.map(|urls| Vec::from_iter(urls.iter().map(|url| url.trim_end_matches('/').to_owned())));
        self.api_servers = endpoints.clone().ok().map(|endpoints| {
            let api = ApiAccess { endpoints, certificate_authority: String::new() };
            listed_servers.as_ref().map_or_else(|| ApiServers::at(&api), |servers| ApiServers::behind(&api, servers))
        });
        let authority =
            self.pick("apiServer.certificateAuthority", api.certificate_authority, cluster.authority(), |pem| {
                subjects(pem)
            });
        let dns_servers =
            self.pick("dns.servers", non_empty(dns.servers), cluster.dns_servers(), |servers| servers.join(", "));
        let dns_domain = self.pick("dns.domain", dns.domain, cluster.dns_domain(), String::clone);
        let mirror =
            self.pick("downloads.mirror", downloads.mirror, Some((DEFAULT_MIRROR.into(), "default".into())), |url| {
                without_login(url, "…@")
            });
        let (server_version, default_version) = self.versions(pinned_version)?;

        let endpoints = endpoints?;
        let authority = match authority {
            Err(_) if cluster.0.is_offline => String::new(),
            found => certificates(&found?, "apiServer.certificateAuthority")?.concat(),
        };
        let api = ApiAccess { endpoints, certificate_authority: authority };
        let authorities = spec.certificate_authorities.iter().map(|pem| certificates(pem, "certificateAuthorities"));
        let mut settings = Settings {
            do_endpoints_vary: listed_servers.is_some() && !cluster.publishes_an_endpoint(),
            api,
            dns_servers: parse_all::<IpAddr>(&dns_servers?, "dns.servers")?,
            dns_domain: dns_domain?,
            default_version,
            server_version,
            mirror: mirror?.trim_end_matches('/').into(),
            checksums: downloads
                .checksums
                .into_iter()
                .map(|(key, digest)| (key, digest.to_ascii_lowercase()))
                .collect(),
            proxy: None,
            certificate_authorities: authorities.collect::<Result<Vec<_>, _>>()?.concat(),
            registries: spec.registries.iter().map(|registry| self.registry(registry)).collect::<Result<_, _>>()?,
            sandbox_image: spec.sandbox_image.clone(),
            node_networks: parse_all::<IpNet>(&spec.node_networks, "nodeNetworks")?,
            cluster_networks: cluster.networks(),
            restrict_oom_score_adjust: spec.restrict_oom_score_adjust,
        };
        settings.proxy = spec.proxy.as_ref().and_then(|proxy| self.proxy(proxy, &settings));
        Ok(settings)
    }

    /// The API server's, and the default for groups.
    fn versions(&mut self, pinned_version: Option<Version>) -> Result<(Version, Version), Why> {
        let (spec, cluster) = (self.spec, self.cluster);
        let (server_version, pinned_version) = (cluster.server_version().zip(pinned_version)).ok_or(Why::Reported(
            Reason::new("ServerVersionUnknown", "the API server's /version gives no 1.x.y release"),
        ))?;
        // Whether it is complete and within the skew policy matters only to the groups that use it.
        let named = spec.kubernetes_version.as_ref();
        let read =
            named.and_then(|it| version::read(it, FROM_SPEC, server_version, &[pinned_version, server_version]).ok());
        let default_version = read.as_ref().map_or(pinned_version, |choice| choice.version);
        let source =
            if spec.kubernetes_version.is_some() { FROM_SPEC } else { "the API server when drover was installed" };
        self.show(
            "kubernetesVersion",
            named.filter(|_| read.is_none()).cloned().unwrap_or(default_version.to_string()),
            source,
        );
        Ok((server_version, default_version))
    }

    fn pick<T>(
        &mut self,
        field: &'static str,
        set: Option<T>,
        found: Found<T>,
        show: impl Fn(&T) -> String,
    ) -> Result<T, Why> {
        let (value, source) =
            set.map(|value| (value, FROM_SPEC.into())).or(found).ok_or(Why::SettingMissing { field })?;
        self.show(field, show(&value), &source);
        Ok(value)
    }

    fn show(&mut self, field: &str, value: String, source: &str) {
        self.shown.push(SourcedSetting { name: field.into(), value, source: source.into() });
    }

    fn registry(&self, registry: &Registry) -> Result<RegistrySettings, Why> {
        let login = registry.secret_ref.as_ref().map(|reference| {
            let secret = self.cluster.0.get::<UserSecret>(Kind::UserSecret, &reference.name);
            let login = secret.and_then(|secret| {
                Some(Login { username: secret.username.clone()?, password: secret.password.clone()? })
            });
            let stand_in = || Login { username: "USERNAME".into(), password: Secret::new("PASSWORD") };
            login.or(self.cluster.0.is_offline.then(stand_in)).ok_or_else(|| Why::SettingInvalid {
                field: "registries",
                problem: format!(
                    "create Secret {}/{} with the keys username and password",
                    names::SYSTEM_NAMESPACE,
                    reference.name
                ),
            })
        });
        Ok(RegistrySettings {
            name: registry.name.clone(),
            mirrors: registry.mirrors.clone(),
            login: login.transpose()?,
        })
    }

    fn proxy(&mut self, proxy: &Proxy, settings: &Settings) -> Option<ProxySettings> {
        proxy.http_proxy.as_ref().or(proxy.https_proxy.as_ref())?;
        let fixed = ["localhost", "127.0.0.1", "::1", ".svc"].map(String::from);
        let networks =
            settings.cluster_networks.iter().chain(&settings.node_networks).map(|network| network.trunc().to_string());
        let mut no_proxy = Vec::new();
        for entry in
            proxy.no_proxy.iter().cloned().chain(fixed).chain([format!(".{}", settings.dns_domain)]).chain(networks)
        {
            if !no_proxy.contains(&entry) {
                no_proxy.push(entry);
            }
        }
        self.show("proxy.noProxy", no_proxy.join(","), "computed; each host adds the API server and itself");
        Some(ProxySettings {
            http: proxy.http_proxy.as_ref().map(Secret::new),
            https: proxy.https_proxy.as_ref().map(Secret::new),
            no_proxy,
        })
    }
}

pub(super) fn non_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}

fn parse_all<T: std::str::FromStr>(texts: &[String], field: &'static str) -> Result<Vec<T>, Why> {
    let invalid = |text| Why::SettingInvalid { field, problem: format!("{text:?} cannot be read; correct it") };
    texts.iter().map(|text| text.parse().map_err(|_| invalid(text))).collect()
}

/// Each certificate in `text` as clean PEM, whatever the line ends, indentation and comments around it.
fn certificates(text: &str, field: &'static str) -> Result<Vec<String>, Why> {
    use base64::Engine;
    let invalid = || Why::SettingInvalid { field, problem: "it must hold whole PEM certificates, and no key".into() };
    let text: String = text.trim_start_matches('\u{feff}').lines().flat_map(|line| [line.trim(), "\n"]).collect();
    let clean = |block: Pem| {
        block.parse_x509().ok()?;
        let encoded = base64::engine::general_purpose::STANDARD.encode(&block.contents);
        let lines: Vec<_> = encoded.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        Some(format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n")))
    };
    let found: Option<Vec<String>> = Pem::iter_from_buffer(text.as_bytes()).map(|block| clean(block.ok()?)).collect();
    found.and_then(non_empty).ok_or_else(invalid)
}

fn subjects(text: &str) -> String {
    let clean = certificates(text, "").unwrap_or_default().concat();
    let blocks = Pem::iter_from_buffer(clean.as_bytes()).map_while(Result::ok);
    blocks.filter_map(|block| Some(block.parse_x509().ok()?.subject().to_string())).collect::<Vec<_>>().join("; ")
}

const DEFAULT_MIRROR: &str = "https://dl.k8s.io/release";
