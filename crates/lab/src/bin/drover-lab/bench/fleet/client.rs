//! The administrator's client, for more requests than kubectl could make.

use anyhow::{Context, Result};
use drover_lab::Lab;
use futures::io::copy_buf;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Request, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

const CONCURRENT_REQUESTS: usize = 32;

#[derive(Clone)]
pub struct Client(pub kube::Client);

impl Client {
    /// Runs `work` in the lab's network.
    pub fn run<T: Send>(lab: &Lab, work: impl AsyncFnOnce(&Self) -> Result<T> + Send) -> Result<T> {
        lab.in_network(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let file = Kubeconfig::read_from(lab.path("admin.conf"))?;
                let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
                config.proxy_url = None;
                work(&Self(config.try_into()?)).await
            })
        })
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<()> {
        self.send(Request::post(path).header(header::CONTENT_TYPE, "application/json"), object).await
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        self.send(Request::patch(path).header(header::CONTENT_TYPE, "application/merge-patch+json"), patch).await
    }

    /// The answer is asked for in the form that is cheapest to make, and dropped.
    async fn send(&self, request: http::request::Builder, body: &Value) -> Result<()> {
        let request = request.header(header::ACCEPT, "application/vnd.kubernetes.protobuf, application/json");
        let request = request.body(serde_json::to_vec(body)?)?;
        let what = format!("cannot {} {}", request.method(), request.uri());
        self.read(request).await.map(drop).context(what)
    }

    async fn read(&self, request: Request<Vec<u8>>) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        // read_to_end would clear its spare room anew at each poll, which takes longer than the list.
        copy_buf(self.0.request_stream(request).await?, &mut body).await?;
        Ok(body)
    }

    /// Reads all pages of a list, and decodes nothing.
    pub async fn list_bare(&self, path: &str, accept: &str) -> Result<()> {
        let mut mark = String::new();
        loop {
            let request = Request::get(format!("{path}?limit=500&continue={mark}")).header(header::ACCEPT, accept);
            let page = self.read(request.body(Vec::new())?).await?;
            // Built-in kinds have it before their items, and custom ones after.
            let ends = [&page[..page.len().min(1000)], &page[page.len().saturating_sub(1000)..]].concat();
            let ends = String::from_utf8_lossy(&ends);
            match ends.split_once(r#""continue":""#).and_then(|(_, rest)| rest.split_once('"')) {
                Some((next, _)) if !next.is_empty() => mark = next.into(),
                _ => return Ok(()),
            }
        }
    }
}

pub async fn for_each<T, Work: Future<Output = Result<()>>>(
    items: impl IntoIterator<Item = T>,
    work: impl FnMut(T) -> Work,
) -> Result<()> {
    stream::iter(items).map(work).buffer_unordered(CONCURRENT_REQUESTS).try_collect().await
}
