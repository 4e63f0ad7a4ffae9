//! Hosts that speak SSH and drover's protocol, and run nothing. Each is an address on the lab's loopback.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use drover_api::hash::short_id;
use drover_api::remote::{Facts, RESPONSE_MARKER, Reply, Request, Response};
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy, sink};
use tokio::net::{TcpListener, TcpStream};

/// About what a real agent takes to check a host, and to install itself.
const WORK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Tally {
    open: usize,
    pub most_open: usize,
    pub joined: BTreeSet<IpAddr>,
    pub last_join: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct StandIns(Arc<Mutex<Tally>>);

impl StandIns {
    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A dead host takes the connection and says nothing, which holds a client for longer than any other fault.
    pub async fn serve(&self, listener: TcpListener, key: &str, dead: &[IpAddr]) -> Result<()> {
        let keys = vec![russh::keys::decode_secret_key(key, None)?];
        let config = Arc::new(Config { keys, nodelay: true, ..Config::default() });
        loop {
            let (stream, _) = listener.accept().await?;
            let (all, config, address) = (self.clone(), config.clone(), stream.local_addr()?);
            let is_dead = dead.contains(&address.ip());
            tokio::spawn(async move {
                all.count(1);
                // The controller may hang up at any point.
                let _ = all.talk(stream, config, address, is_dead).await;
                all.count(-1);
            });
        }
    }

    fn count(&self, change: isize) {
        let mut tally = self.tally();
        tally.open = tally.open.saturating_add_signed(change);
        tally.most_open = tally.most_open.max(tally.open);
    }

    async fn talk(&self, mut stream: TcpStream, config: Arc<Config>, at: SocketAddr, is_dead: bool) -> Result<()> {
        if is_dead {
            return Ok(copy(&mut stream, &mut sink()).await.map(drop)?);
        }
        stream.set_nodelay(true)?;
        let login = Login { all: self.clone(), address: at.ip(), channel: None };
        russh::server::run_stream(config, stream, login).await?.await
    }

    async fn play_script(self, channel: Channel<Msg>, address: IpAddr) -> Result<()> {
        let (mut stream, mut line) = (BufReader::new(channel.into_stream()), String::new());
        stream.write_all(b"drover-host: Linux x86_64\n").await?;
        stream.read_line(&mut line).await?;
        let mut upload: u64 = line.split_whitespace().nth(1).context("no size")?.parse()?;
        loop {
            line.clear();
            stream.read_line(&mut line).await?;
            copy(&mut (&mut stream).take(std::mem::take(&mut upload)), &mut sink()).await?;
            let request = serde_json::from_str(&line)?;
            tokio::time::sleep(WORK).await;
            let response: Response = Ok(match request {
                Request::Inspect { .. } => Reply::Inspected(facts(address)),
                Request::Join { .. } => Reply::Joined,
                other => bail!("a stand-in was asked {other:?}"),
            });
            stream.write_all(format!("{RESPONSE_MARKER} {}\n", serde_json::to_string(&response)?).as_bytes()).await?;
            if response == Ok(Reply::Joined) && self.tally().joined.insert(address) {
                self.tally().last_join = Some(Instant::now());
            }
        }
    }
}

fn facts(address: IpAddr) -> Facts {
    let address = address.to_string();
    Facts {
        node_name: format!("host-{}", address.replace('.', "-")),
        machine_id: short_id(&[&address]).repeat(2),
        operating_system: "stand-in".into(),
        architecture: "amd64".into(),
        addresses: vec![address.clone()],
        route_address: address,
        ..Facts::default()
    }
}

struct Login {
    all: StandIns,
    address: IpAddr,
    channel: Option<Channel<Msg>>,
}

impl Handler for Login {
    type Error = anyhow::Error;

    async fn auth_publickey(&mut self, _: &str, _: VerifiedPublicKey<'_>) -> Result<Auth> {
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<()> {
        self.channel = Some(channel);
        reply.accept().await;
        Ok(())
    }

    async fn exec_request(&mut self, id: ChannelId, _: &[u8], session: &mut Session) -> Result<()> {
        let channel = self.channel.take().context("no channel is open")?;
        tokio::spawn(self.all.clone().play_script(channel, self.address));
        Ok(session.channel_success(id)?)
    }
}
