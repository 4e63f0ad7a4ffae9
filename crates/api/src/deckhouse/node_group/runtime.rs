//! A group's container runtime.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::deckhouse::syntax::ABSOLUTE_PATH;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.type) || self.type != 'Docker'",
    "message": "the kubelet cannot use Docker; set type to Containerd or NotManaged"
}]))]
pub struct Cri {
    /// Containerd (the default) is installed and configured by drover; with NotManaged the host brings its own runtime.
    /// ContainerdV2 also demands containerd 2.x. Docker is refused.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_: Option<CriType>,
    /// Settings for the type Containerd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub containerd: Option<Containerd>,
    /// Settings for the type ContainerdV2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub containerd_v2: Option<Containerd>,
    /// Settings for the type Docker. Stored, but without effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub docker: Option<Docker>,
    /// Settings for the type NotManaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_managed: Option<NotManaged>,
}

impl Cri {
    pub(super) fn unmet_requests(&self) -> [(&'static str, bool); 4] {
        let type_ = self.type_.unwrap_or(CriType::Containerd);
        [
            ("spec.cri.containerd", self.containerd.is_some() && type_ != CriType::Containerd),
            ("spec.cri.containerdV2", self.containerd_v2.is_some() && type_ != CriType::ContainerdV2),
            ("spec.cri.docker", self.docker.is_some()),
            ("spec.cri.notManaged", self.not_managed.is_some() && type_ != CriType::NotManaged),
        ]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CriType {
    Docker,
    Containerd,
    ContainerdV2,
    NotManaged,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Containerd {
    /// How many layers of one image are downloaded at once.
    #[schemars(range(min = 1, max = 1000))]
    pub max_concurrent_downloads: u32,
}

impl Default for Containerd {
    fn default() -> Self {
        Self { max_concurrent_downloads: 3 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Docker {
    /// How many layers of one image are downloaded at once.
    #[schemars(range(min = 1, max = 1000))]
    pub max_concurrent_downloads: u32,
    /// Whether Docker is installed and configured. Use the type NotManaged instead of false.
    pub manage: bool,
}

impl Default for Docker {
    fn default() -> Self {
        Self { max_concurrent_downloads: 3, manage: true }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NotManaged {
    /// The path of the runtime's socket.
    #[schemars(length(max = 107), regex(pattern = ABSOLUTE_PATH))]
    pub cri_socket_path: String,
}

impl Default for NotManaged {
    fn default() -> Self {
        Self { cri_socket_path: "/run/containerd/containerd.sock".into() }
    }
}
