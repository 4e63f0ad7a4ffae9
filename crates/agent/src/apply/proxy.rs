//! The bundle's proxy, as this host uses it.

use std::net::IpAddr;

use drover_api::secret::Secret;
use http::Uri;
use ipnet::IpNet;

use super::facts::HostFacts;

#[derive(Clone, Default)]
pub struct Proxy {
    http: Option<Secret>,
    https: Option<Secret>,
    no_proxy: String,
}

impl Proxy {
    pub fn new(proxy: &drover_api::bundle::Proxy, facts: &HostFacts) -> Self {
        Self { http: proxy.http.clone(), https: proxy.https.clone(), no_proxy: facts.fill(&proxy.no_proxy) }
    }

    /// For apt and dnf.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let urls = [("http_proxy", &self.http), ("https_proxy", &self.https)].into_iter();
        let set = urls.filter_map(|(name, url)| Some((name, url.as_ref()?.expose().to_owned())));
        set.chain([("no_proxy", self.no_proxy.clone())]).collect()
    }

    /// Decides as Go does, networks included, so that one list means the same to the agent and to containerd.
    pub fn for_url(&self, url: &Uri) -> Option<&Secret> {
        let host = url.host()?.trim_matches(['[', ']']).to_lowercase();
        let is_secure = url.scheme_str() == Some("https");
        let port = url.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        let is_direct = self.no_proxy.to_lowercase().split(',').any(|entry| covers(entry, &host, port));
        if is_secure { &self.https } else { &self.http }.as_ref().filter(|_| !is_direct)
    }
}

fn covers(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    if let Ok(listed) = entry.parse::<IpAddr>() {
        return address == Some(listed);
    }
    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
    let domain = name.trim_start_matches(['*', '.']);
    name == "*" || host == name || (address.is_none() && !domain.is_empty() && host.ends_with(&format!(".{domain}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_names_domains_and_networks_are_reached_directly() {
        let no_proxy = "corp.example,.svc,10.0.0.0/8,fd00::1,mirror:8443,,".into();
        let proxy = Proxy { http: None, https: Some(Secret::new("http://proxy")), no_proxy };
        let is_proxied = |url: &str| proxy.for_url(&url.parse().unwrap()).is_some();
        for direct in ["corp.example", "a.CORP.example", "a.svc", "10.1.2.3:444", "[fd00::1]", "mirror:8443"] {
            assert!(!is_proxied(&format!("https://{direct}/")), "{direct}");
        }
        for other in ["notcorp.example", "svc", "11.0.0.1", "[fd00::2]", "mirror", "dl.k8s.io."] {
            assert!(is_proxied(&format!("https://{other}/")), "{other}");
        }
        assert!(!is_proxied("http://dl.k8s.io/"));
    }
}
