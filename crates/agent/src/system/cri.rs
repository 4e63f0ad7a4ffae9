//! The Container Runtime Interface: whether it answers, and removing pods so that their networks are freed too.
//!
//! Hosts have no crictl, and five unary calls do not need a gRPC framework.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use bytes::Bytes;
use prost::Message;
use tokio::net::UnixStream;

use crate::failure::{Failure, Result};
use crate::rescue::{PULSE_DEADLINE, Pulse};

/// The kubelet's own limit for a call to the runtime.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// containerd reports that it is up before it has recovered its pods.
const START_WAIT: Duration = Duration::from_secs(30);
const START_POLL: Duration = Duration::from_millis(100);
/// Set by the kubelet, and so not on sandboxes that someone made with crictl.
const POD_NAME_LABEL: &str = "io.kubernetes.pod.name";
const NODE_NAMESPACE: i32 = 2;
/// A flag for compression, and the length.
const FRAME_HEADER_BYTES: usize = 5;
/// The kubelet's own limit for an answer.
const ANSWER_LIMIT_BYTES: usize = 16 << 20;

#[derive(Message)]
struct SandboxList {
    #[prost(message, repeated, tag = "1")]
    items: Vec<Sandbox>,
}

#[derive(Message)]
struct Sandbox {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(btree_map = "string, string", tag = "5")]
    labels: BTreeMap<String, String>,
}

#[derive(Message)]
struct SandboxRequest {
    #[prost(string, tag = "1")]
    id: String,
}

/// The messages on the way from a sandbox's status to its network namespace, each with the one field that leads on.
macro_rules! wrappers {
    ($($name:ident { $field:ident: $inner:ident = $tag:literal })*) => {$(
        #[derive(Message)]
        struct $name {
            #[prost(message, optional, tag = $tag)]
            $field: Option<$inner>,
        }
    )*};
}

wrappers! {
    StatusResponse { status: SandboxStatus = "1" }
    SandboxStatus { linux: LinuxStatus = "6" }
    LinuxStatus { namespaces: Namespaces = "1" }
    Namespaces { options: NamespaceOptions = "2" }
}

#[derive(Message)]
struct NamespaceOptions {
    #[prost(int32, tag = "1")]
    network: i32,
}

/// Stops and removes every Kubernetes pod, with its containers, and verifies that none is left.
pub fn remove_pods(socket: &Path) -> Result<()> {
    let (on_host_network, others): (Vec<_>, Vec<_>) =
        pods(socket)?.into_iter().partition(|sandbox| uses_host_network(socket, sandbox));
    // Releasing a pod's address may need the CNI's own pod, so that one stays until the others are gone.
    for sandboxes in [others, on_host_network] {
        let outcomes: Vec<_> = sandboxes.iter().map(|sandbox| remove_pod(socket, sandbox)).collect();
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    match pods(socket)?.len() {
        0 => Ok(()),
        left => Err(Failure::new("CleanupIncomplete", format!("{left} pods are back; stop what is starting them"))),
    }
}

fn remove_pod(socket: &Path, sandbox: &Sandbox) -> Result<()> {
    let request = SandboxRequest { id: sandbox.id.clone() };
    let outcome = ["StopPodSandbox", "RemovePodSandbox"].iter().try_for_each(|method| call(socket, method, &request));
    outcome.map_err(|failure| failure.during(format!("pod {}", sandbox.labels[POD_NAME_LABEL])))
}

fn uses_host_network(socket: &Path, sandbox: &Sandbox) -> bool {
    let response = call::<StatusResponse>(socket, "PodSandboxStatus", &SandboxRequest { id: sandbox.id.clone() });
    response
        .ok()
        .and_then(|it| it.status?.linux?.namespaces?.options)
        .is_some_and(|options| options.network == NODE_NAMESPACE)
}

/// Whether a runtime at `socket` answers for pods. Docker's containerd, for one, has that switched off.
pub fn answers(socket: &Path) -> bool {
    pods(socket).is_ok()
}

pub fn pulse(socket: &Path) -> Pulse {
    match within::<()>(PULSE_DEADLINE, socket, "Version", &()) {
        Ok(()) => Pulse::Answers,
        Err(error) if error.is::<tokio::time::error::Elapsed>() => Pulse::Mute,
        Err(_) => Pulse::Refuses,
    }
}

/// Whether a runtime that has just been started answers in time.
pub fn comes_up(socket: &Path) -> bool {
    let deadline = Instant::now() + START_WAIT;
    while !answers(socket) {
        if Instant::now() > deadline {
            return false;
        }
        sleep(START_POLL);
    }
    true
}

fn pods(socket: &Path) -> Result<Vec<Sandbox>> {
    let SandboxList { mut items } = call(socket, "ListPodSandbox", &())?;
    items.retain(|sandbox| sandbox.labels.contains_key(POD_NAME_LABEL));
    Ok(items)
}

fn call<T: Message + Default>(socket: &Path, method: &str, request: &impl Message) -> Result<T> {
    within(CALL_TIMEOUT, socket, method, request).map_err(|error| {
        let message = format!("{method} at {} failed: {error}; repair the runtime and clean again", socket.display());
        Failure::new("RuntimeFailed", message)
    })
}

fn within<T: Message + Default>(
    limit: Duration,
    socket: &Path,
    method: &str,
    request: &impl Message,
) -> std::result::Result<T, Box<dyn Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { tokio::time::timeout(limit, exchange(socket, method, request)).await? })
}

async fn exchange<T: Message + Default>(
    socket: &Path,
    method: &str,
    request: &impl Message,
) -> std::result::Result<T, Box<dyn Error>> {
    let (sender, connection) = h2::client::handshake(UnixStream::connect(socket).await?).await?;
    tokio::spawn(connection);
    let head = http::Request::post(format!("http://localhost/runtime.v1.RuntimeService/{method}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(())?;
    let (response, mut upload) = sender.ready().await?.send_request(head, false)?;
    let message = request.encode_to_vec();
    let frame = [&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat();
    upload.send_data(Bytes::from(frame), true)?;

    let (head, mut body) = response.await?.into_parts();
    let mut frame = Vec::new();
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        if frame.len() + data.len() > FRAME_HEADER_BYTES + ANSWER_LIMIT_BYTES {
            return Err(format!("the answer is larger than {ANSWER_LIMIT_BYTES} bytes").into());
        }
        frame.extend_from_slice(&data);
    }
    // An error without a body has its status among the headers.
    let verdict = body.trailers().await?.unwrap_or(head.headers);
    if verdict.get("grpc-status").is_none_or(|status| status != "0") {
        return Err(verdict.get("grpc-message").and_then(|it| it.to_str().ok()).unwrap_or("no cause was given").into());
    }
    Ok(T::decode(frame.get(FRAME_HEADER_BYTES..).ok_or("the answer was cut short")?)?)
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, HeaderValue};

    use super::*;

    /// Lists pods at a runtime whose answer has `bytes`.
    fn list(bytes: usize) -> Result<usize> {
        const FRAMING_BYTES: usize = 10;
        let sandbox = Sandbox { id: "a".repeat(bytes - FRAMING_BYTES), labels: BTreeMap::new() };
        let message = SandboxList { items: vec![sandbox] }.encode_to_vec();
        assert_eq!(message.len(), bytes);
        let frame = [&[0][..], &u32::try_from(bytes).unwrap().to_be_bytes(), &message].concat();

        let folder = tempfile::tempdir().unwrap();
        let (socket, runtime) = (folder.path().join("cri.sock"), tokio::runtime::Runtime::new().unwrap());
        let listener = runtime.block_on(async { tokio::net::UnixListener::bind(&socket) }).unwrap();
        runtime.spawn(async move {
            let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
            let (_request, mut responder) = connection.accept().await.unwrap().unwrap();
            let mut body = responder.send_response(http::Response::new(()), false).unwrap();
            body.send_data(Bytes::from(frame), false).unwrap();
            let mut verdict = HeaderMap::new();
            verdict.insert("grpc-status", HeaderValue::from_static("0"));
            body.send_trailers(verdict).unwrap();
            connection.accept().await;
        });
        call::<SandboxList>(&socket, "ListPodSandbox", &()).map(|list| list.items.len())
    }

    #[test]
    fn an_answer_is_read_up_to_the_kubelets_limit_and_no_further() {
        assert_eq!(list(16 << 20), Ok(1));
        assert!(list((16 << 20) + 1).unwrap_err().reason.message.contains("larger than 16777216 bytes"));
    }
}
