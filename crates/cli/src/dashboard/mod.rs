//! `drover dashboard`: a read-only page on loopback.
//!
//! Watches keep [`Objects`] current. Each request turns them into a [`Page`] and that into HTML, without I/O. The
//! browser's script only asks again, and puts in what has changed.

mod html;
mod objects;
mod selection;
mod server;
mod view;
mod watch;

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::TcpListener;

pub use self::objects::{Contact, Controller, Node, Objects, Reading, Watched};
pub use self::selection::Selection;
pub use self::view::{Freshness, Page, State};
use crate::cluster::Connection;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The loopback address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", value_parser = loopback_address)]
    address: IpAddr,
    /// The port to listen on [default: a free one]
    #[arg(short, long)]
    port: Option<u16>,
}

fn loopback_address(text: &str) -> Result<IpAddr, &'static str> {
    let address: IpAddr = text.parse().map_err(|_| "give an IP address without a port, such as 127.0.0.1 or ::1")?;
    let refusal = "the page has no TLS and reads with your credentials, so it listens on loopback only; \
        from another machine, forward its port with `ssh -L`";
    address.is_loopback().then_some(address).ok_or(refusal)
}

pub(crate) async fn run(arguments: Arguments, connection: &Connection) -> Result<()> {
    let (client, url) = connection.open().await?;
    let address = SocketAddr::new(arguments.address, arguments.port.unwrap_or(0));
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address} (leave --port out for a free one)"))?;
    let store = watch::Store::new(Objects { server: without_login(&url), ..Objects::default() });
    let token = server::new_token()?;
    terminal::result(format_args!("http://{}/{token}/", listener.local_addr()?))?;
    terminal::progress("Open that address in a browser, and keep it to yourself. Ctrl-C ends the dashboard.");
    tokio::select! {
        served = server::serve(listener, token, store.clone()) => served.context("cannot serve the page"),
        never = watch::follow(&client, &store) => match never {},
    }
}

/// The host and port, since the rest of a kubeconfig's URL may hold a password.
fn without_login(url: &str) -> String {
    let authority = url.parse::<http::Uri>().ok().and_then(|uri| uri.into_parts().authority);
    authority.and_then(|it| it.as_str().rsplit('@').next().map(String::from)).unwrap_or_default()
}
