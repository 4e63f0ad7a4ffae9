//! The HTTP side: who may ask, and what the browser may do with the answer.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::request::Parts;
use http::uri::Authority;
use http::{Method, StatusCode, header};
use jiff::Timestamp;
use rustls::crypto::CryptoProvider;
use tokio::net::TcpListener;

use super::watch::Store;
use super::{Page, Selection};

const TOKEN_BYTES: usize = 24;

/// Name, type and content.
const ASSETS: [(&str, &str, &str); 3] = [
    ("page.css", "text/css; charset=utf-8", include_str!("assets/page.css")),
    ("page.js", "text/javascript; charset=utf-8", include_str!("assets/page.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

const SAFEGUARDS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

struct Site {
    /// The first part of every path. In a cookie, it would also go to other users' servers on this machine.
    token: String,
    store: Store,
}

pub fn new_token() -> Result<String> {
    let mut bytes = [0; TOKEN_BYTES];
    let filled = CryptoProvider::get_default().and_then(|provider| provider.secure_random.fill(&mut bytes).ok());
    filled.map(|()| BASE64_URL_SAFE_NO_PAD.encode(bytes)).ok_or_else(|| anyhow!("the system gives no random numbers"))
}

pub async fn serve(listener: TcpListener, token: String, store: Store) -> std::io::Result<()> {
    axum::serve(listener, Router::new().fallback(answer).with_state(Arc::new(Site { token, store }))).await
}

async fn answer(State(site): State<Arc<Site>>, request: Request) -> Response {
    (SAFEGUARDS, site.route(&request.into_parts().0)).into_response()
}

impl Site {
    fn route(&self, request: &Parts) -> Response {
        if !names_loopback(request) {
            return (StatusCode::FORBIDDEN, "The dashboard answers to localhost and loopback addresses only.\n")
                .into_response();
        }
        let mut parts = request.uri.path().splitn(3, '/').skip(1);
        if !parts.next().is_some_and(|token| is_same_secret(token, &self.token)) {
            return (StatusCode::FORBIDDEN, "Open the whole address that `drover dashboard` printed.\n")
                .into_response();
        }
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            let allowed = [(header::ALLOW, "GET, HEAD")];
            return (StatusCode::METHOD_NOT_ALLOWED, allowed, "The dashboard changes nothing.\n").into_response();
        }
        match parts.next() {
            // The page's links are relative, and need the slash.
            None => (StatusCode::SEE_OTHER, [(header::LOCATION, format!("/{}/", self.token))]).into_response(),
            Some("") => tokio::task::block_in_place(|| self.page(request)),
            Some(name) => match ASSETS.into_iter().find(|asset| asset.0 == name) {
                Some((_, type_, content)) => ([(header::CONTENT_TYPE, type_)], content).into_response(),
                None => (StatusCode::NOT_FOUND, "There is no such page.\n").into_response(),
            },
        }
    }

    fn page(&self, request: &Parts) -> Response {
        let selection = Selection::parse(request.uri.query().unwrap_or_default());
        let html = Page::new(&self.store.borrow(), &selection, Timestamp::now()).html();
        let mut digest = DefaultHasher::new();
        html.hash(&mut digest);
        let tag = format!("\"{:016x}\"", digest.finish());
        if request.headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
            return (StatusCode::NOT_MODIFIED, [(header::ETAG, tag)]).into_response();
        }
        ([(header::ETAG, tag)], axum::response::Html(html)).into_response()
    }
}

/// A site that points its own name at this machine still sends that name. The port is free, as a tunnel may change it.
fn names_loopback(request: &Parts) -> bool {
    let authority = request.headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host();
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// Takes as long for a near miss as for a far one.
fn is_same_secret(given: &str, wanted: &str) -> bool {
    let difference = given.bytes().zip(wanted.bytes()).fold(0, |sum, (a, b)| std::hint::black_box(sum | (a ^ b)));
    given.len() == wanted.len() && difference == 0
}
