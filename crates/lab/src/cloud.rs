//! The lab's clouds, as tests see them: start one, look into it, and make it misbehave.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use drover_api::cloud::{CloudKind, Owner};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::pki::Authority;
use crate::process::{Daemon, built_program};
use crate::{Host, Lab, Mode, PASSWORD, PATIENCE, assets, network, wait_until};

const PROGRAM: [(&str, &str); 6] = [
    ("ec2.py", include_str!("../scripts/cloud/ec2.py")),
    ("main.py", include_str!("../scripts/cloud/main.py")),
    ("nova.py", include_str!("../scripts/cloud/nova.py")),
    ("plugin.py", include_str!("../scripts/cloud/plugin.py")),
    ("web.py", include_str!("../scripts/cloud/web.py")),
    ("world.py", include_str!("../scripts/cloud/world.py")),
];

/// What stands behind a cloud's machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machines {
    /// Each boots a real host, which runs its user data.
    Hosts,
    /// Nothing.
    Records,
}

/// What a request is for. A provider's call can take several: a deletion begins with a `Get`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CloudOperation {
    Size,
    Create,
    List,
    Get,
    Find,
    Delete,
    Switch,
    /// Of an image, a flavor, a network, or a machine by its name.
    Lookup,
    Login,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", content = "with")]
pub enum CloudFault {
    /// The request is carried out, and the connection is then cut.
    LosesReply,
    /// It is carried out and answered after this long.
    Late(Duration),
    /// The connection is cut at once, and the request is carried out after this long.
    LandsLate(Duration),
    Throttled,
    Denied,
    /// A server error, with nothing done.
    Fails,
    /// For `Create`: the machine runs, but no read shows it for this long, or until the cloud is healed.
    Invisible(Duration),
    /// For `Create`; `None` is any. OpenStack accepts the request, and leaves a server in state ERROR.
    NoCapacity {
        zone: Option<String>,
        machine_type: Option<String>,
    },
    /// For `Create`; `None` is any.
    NoQuota {
        zone: Option<String>,
        machine_type: Option<String>,
    },
    /// For `Create`.
    UnknownImage,
    /// For `List`: every page holds two.
    ShortPages,
}

#[derive(Clone, Debug, Deserialize)]
pub struct CloudCall {
    /// When it arrived.
    pub at: Timestamp,
    pub operation: CloudOperation,
    /// The machine's name for `Create`, and its ID for `Get`, `Delete` and `Switch`.
    pub target: String,
    /// Of the reply, even one that was lost. `None` until the request has been carried out.
    pub status: Option<u16>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct LabMachine {
    pub id: String,
    pub name: String,
    pub zone: String,
    #[serde(rename = "type")]
    pub machine_type: String,
    pub tags: BTreeMap<String, String>,
    pub user_data: String,
    /// What it was ordered with, in its cloud's own terms.
    pub request: Value,
    pub address: IpAddr,
    pub on: bool,
    /// It is in OpenStack's state ERROR.
    pub failed: bool,
    host: Option<u8>,
}

#[derive(Clone, Debug)]
pub struct LabCloud {
    lab: Lab,
    kind: CloudKind,
}

impl Lab {
    /// Starts it on the lab's loopback, unless it runs. Nothing is applied to the cluster.
    pub fn start_cloud(&self, kind: CloudKind, machines: Machines) -> Result<LabCloud> {
        let cloud = self.cloud(kind);
        if cloud.daemon().pid().is_none() {
            cloud.start(machines)?;
        }
        wait_until(&format!("{} to listen", cloud.name()), PATIENCE, || {
            cloud.daemon().check().map(|()| cloud.settings().is_ok())
        })?;
        Ok(cloud)
    }

    /// A handle on the cloud of this kind, whether or not it runs.
    pub fn cloud(&self, kind: CloudKind) -> LabCloud {
        LabCloud { lab: self.clone(), kind }
    }
}

impl LabCloud {
    /// OpenStack also takes this application credential, whose secret is [`PASSWORD`].
    pub const APPLICATION_CREDENTIAL: &str = "lab-credential";

    /// Of its CloudProvider and its Secret: `lab-ec2`, `lab-openstack` or `lab-external`.
    pub fn name(&self) -> String {
        format!("lab-{}", self.short_name())
    }

    /// The Secret, the CloudProvider with zones `a` and `b`, and the instance class `small`, in that order.
    pub fn manifests(&self) -> Result<Vec<Value>> {
        let (mut settings, name) = (self.settings()?, self.name());
        let mut spec = settings["provider"].take();
        spec["zones"] = json!(["a", "b"]);
        spec["secretRef"] = json!({"name": name});
        if self.kind == CloudKind::External {
            spec["certificateAuthority"] = self.lab.read("pki/cloud-ca.crt")?.into();
        }
        Ok(vec![
            json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": "drover-system"},
                "stringData": settings["secret"],
            }),
            json!({
                "apiVersion": "drover.dev/v1alpha1", "kind": "CloudProvider", "metadata": {"name": name}, "spec": spec,
            }),
            self.class("small", &settings["classes"][0]),
        ])
    }

    /// An instance class of a second machine type, which boots the same hosts.
    pub fn other_class(&self, name: &str) -> Result<Value> {
        Ok(self.class(name, &self.settings()?["classes"][1]))
    }

    /// All that exist, oldest first, those that no read shows yet included.
    pub fn machines(&self) -> Result<Vec<LabMachine>> {
        self.order(&json!({"do": "machines"}))
    }

    /// Every request so far, oldest first.
    pub fn calls(&self) -> Result<Vec<CloudCall>> {
        self.order(&json!({"do": "calls"}))
    }

    /// The host behind the machine of this name.
    pub fn host(&self, name: &str) -> Result<Host> {
        let number = self.machines()?.into_iter().find(|machine| machine.name == name).and_then(|machine| machine.host);
        Ok(self.lab.host(number.with_context(|| format!("{} has no machine {name} with a host", self.name()))?))
    }

    /// Until [`Self::heal`]. With `None`, it strikes every operation.
    pub fn fault(&self, operation: impl Into<Option<CloudOperation>>, fault: CloudFault) -> Result<()> {
        self.add_fault(operation.into(), &fault, false)
    }

    /// For the next such request only.
    pub fn fault_once(&self, operation: CloudOperation, fault: CloudFault) -> Result<()> {
        self.add_fault(Some(operation), &fault, true)
    }

    /// Ends every fault. Requests that are late still land.
    pub fn heal(&self) -> Result<()> {
        self.order(&json!({"do": "heal"}))
    }

    /// Makes OpenStack refuse every token that it has issued.
    pub fn revoke_logins(&self) -> Result<()> {
        self.order(&json!({"do": "revoke"}))
    }

    /// Loses a machine and its host, with no request.
    pub fn destroy(&self, id: &str) -> Result<()> {
        self.order(&json!({"do": "destroy", "id": id}))
    }

    /// Adds a machine in zone `a` with no host: an orphan if the tags are an [`Owner`]'s, or else someone else's.
    pub fn plant(&self, tags: &BTreeMap<String, String>) -> Result<LabMachine> {
        let name = tags.get(Owner::INSTANCE_TAG).map_or("planted", String::as_str);
        self.order(&json!({"do": "plant", "name": name, "tags": tags, "host": null, "address": ""}))
    }

    /// Adds an untagged machine in zone `a` with no host, at an address that another may have too.
    pub fn plant_at(&self, address: IpAddr) -> Result<LabMachine> {
        self.order(&json!({"do": "plant", "name": "planted", "tags": {}, "host": null, "address": address}))
    }

    /// Makes a host someone else's machine in zone `a`. The cloud then switches it, and can delete it.
    pub fn enlist(&self, host: &Host, tags: &BTreeMap<String, String>) -> Result<LabMachine> {
        let (name, number, address) = (host.hostname()?, host.number, host.address());
        self.order(&json!({"do": "plant", "name": name, "tags": tags, "host": number, "address": address}))
    }

    fn start(&self, machines: Machines) -> Result<()> {
        let (lab, folder) = (&self.lab, self.lab.path(self.daemon().name()));
        if machines == Machines::Hosts {
            ensure!(lab.mode() == Mode::Isolated, "real hosts need a lab that was started as root");
            // Or the first creation would have to build it.
            assets::host_image()?;
        }
        fs::create_dir_all(&folder)?;
        PROGRAM.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        if self.kind == CloudKind::External {
            Authority::create(&lab.path("pki"), "cloud-ca", "lab cloud CA")?.issue_server("cloud", &["127.0.0.1"])?;
        }
        // Only the network is entered, so that the hosts that it starts are seen from outside.
        let mut command = Command::new("env");
        if lab.mode() == Mode::Isolated {
            command.arg("nsenter").arg(format!("--net={}", network::namespace_path(&lab.namespace()).display()));
        }
        command.arg(if self.kind == CloudKind::Aws { assets::moto_python()? } else { "python3".into() });
        command.arg(folder.join("main.py")).args([self.short_name(), &format!("{machines:?}")]).arg(lab.path(""));
        command.arg(PASSWORD).arg(built_program("drover-lab")?).args(["--lab", lab.name()]);
        command.envs(["AWS_EC2_METADATA_DISABLED", "MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION"].map(|it| (it, "true")));
        self.daemon().start(&mut command)
    }

    fn class(&self, name: &str, spec: &Value) -> Value {
        let version = if self.kind == CloudKind::External { "drover.dev/v1alpha1" } else { "deckhouse.io/v1" };
        json!({"apiVersion": version, "kind": self.kind.class_kind(), "metadata": {"name": name}, "spec": spec})
    }

    fn settings(&self) -> Result<Value> {
        self.order(&json!({"do": "settings"}))
    }

    fn add_fault(&self, operation: Option<CloudOperation>, fault: &CloudFault, once: bool) -> Result<()> {
        let mut fault = json!(fault);
        fault["operation"] = json!(operation);
        fault["once"] = json!(once);
        self.order(&json!({"do": "fault", "fault": fault}))
    }

    fn order<T: DeserializeOwned>(&self, order: &Value) -> Result<T> {
        let mut stream =
            UnixStream::connect(self.socket()).with_context(|| format!("{} is not running", self.name()))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(format!("{order}\n").as_bytes())?;
        let answer: Result<T, String> = serde_json::from_str(&std::io::read_to_string(stream)?)?;
        answer.map_err(|error| anyhow!("{} refuses {order}: {error}", self.name()))
    }

    fn socket(&self) -> PathBuf {
        self.lab.path(format!("{}.socket", self.daemon().name()))
    }

    pub(crate) fn daemon(&self) -> Daemon {
        self.lab.daemon(&format!("cloud-{}", self.short_name()))
    }

    fn short_name(&self) -> &'static str {
        match self.kind {
            CloudKind::Aws => "ec2",
            CloudKind::OpenStack => "openstack",
            CloudKind::External => "external",
        }
    }
}
