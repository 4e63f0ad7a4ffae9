//! The objects of a simulated machine and its pods, as large as real ones: a Node has 7 KB, and a pod 4 KB.

use drover_api::hash::{sha256_hex, short_id};
use drover_api::names::UNINITIALIZED_TAINT;
use drover_lab::KUBERNETES_VERSION;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

pub const NODES: &str = "/api/v1/nodes";
pub const HOSTS: &str = "/apis/drover.dev/v1alpha1/hosts";
pub const INSTANCES: &str = "/apis/deckhouse.io/v1alpha1/instances";
pub const NAMESPACES: u32 = 50;
/// Of each ReplicaSet.
const REPLICAS: u32 = 50;

pub fn uuid(purpose: &str, name: &str) -> String {
    let hex = sha256_hex(format!("{purpose} {name}").as_bytes());
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-")
}

fn now() -> Time {
    Time(jiff::Timestamp::now())
}

pub struct Machine {
    pub name: String,
    pub group: String,
    pub serial: u32,
    pub id: String,
    pub address: String,
    pub provider: String,
    pub template: String,
}

impl Machine {
    fn cloud_id(&self) -> Value {
        json!({"id": self.id, "providerID": format!("external://{}", self.id), "zone": "a"})
    }

    fn machine_id(&self) -> String {
        uuid("machine", &self.name).replace('-', "")
    }

    pub fn instance(&self) -> Value {
        json!({"apiVersion": "deckhouse.io/v1alpha1", "kind": "Instance", "metadata": {"name": self.name}, "spec": {
            "group": self.group, "provider": self.provider, "zone": "a", "type": "small", "template": self.template,
            "classReference": {"kind": "ExternalInstanceClass", "name": "small"}, "serial": self.serial,
            "cause": "for pod team-7/service-107-5d9c7b7f84-x2x9k", "machine": self.cloud_id(),
        }})
    }

    pub fn host(&self) -> Value {
        json!({"apiVersion": "drover.dev/v1alpha1", "kind": "Host", "metadata": {"name": self.name}, "spec": {
            "group": self.group,
            "identity": {
                "joinID": self.name, "machineID": self.machine_id(), "addresses": [self.address],
                "providerID": self.cloud_id()["providerID"], "publicKey": sha256_hex(self.name.as_bytes()),
                "machine": {"provider": self.provider, "machine": self.cloud_id(), "type": "small",
                    "template": self.template, "serial": self.serial},
            },
        }})
    }

    /// As its kubelet registers it.
    pub fn node(&self) -> Value {
        let resources = json!({"cpu": "4", "memory": "16Gi", "ephemeral-storage": "100Gi", "pods": "110"});
        let image = |number: u32| {
            let name = format!("registry.example.org/team/service-{number}");
            let names = [format!("{name}@sha256:{}", sha256_hex(name.as_bytes())), format!("{name}:1.{number}.0")];
            json!({"names": names, "sizeBytes": 50_000_000 + number})
        };
        json!({
            "metadata": {
                "name": self.name,
                "labels": {"kubernetes.io/hostname": self.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
                    "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64"},
                "annotations": {"node.alpha.kubernetes.io/ttl": "0", "volumes.kubernetes.io/controller-managed-attach-detach": "true"},
            },
            "spec": {"providerID": self.cloud_id()["providerID"], "taints": [{"key": UNINITIALIZED_TAINT, "effect": "NoSchedule"}]},
            "status": {
                "capacity": resources, "allocatable": resources, "conditions": conditions("True"),
                "addresses": [{"type": "InternalIP", "address": self.address}, {"type": "Hostname", "address": self.name}],
                "images": Vec::from_iter((0..30).map(image)),
                "nodeInfo": {"machineID": self.machine_id(), "systemUUID": uuid("system", &self.name),
                    "bootID": uuid("boot", &self.name), "kubeletVersion": KUBERNETES_VERSION, "operatingSystem": "linux",
                    "architecture": "amd64", "osImage": "simulated", "kernelVersion": "6.1.0-37-cloud-amd64"},
            },
        })
    }
}

pub fn conditions(ready: &str) -> Value {
    let all = [("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False"), ("Ready", ready)];
    json!(all.map(|(type_, status)| json!({"type": type_, "status": status, "reason": format!("Kubelet{type_}"),
        "message": "the kubelet is posting its status", "lastHeartbeatTime": now(), "lastTransitionTime": now()})))
}

/// The path of its namespace's pods, and the pod. Without a node it is yet to be scheduled.
pub fn pod(number: u32, node: &str, cpu: &str) -> (String, Value) {
    let set = number / REPLICAS;
    let (app, hash) = (format!("service-{set}"), format!("{:.10}", short_id(&[&set.to_string()])));
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-{hash}"),
        "uid": uuid("set", &app), "controller": true, "blockOwnerDeletion": true});
    let pod = json!({
        "metadata": {"name": format!("{app}-{hash}-{:05}", number % REPLICAS), "generateName": format!("{app}-{hash}-"),
            "labels": {"app": app, "pod-template-hash": hash}, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"name": "main", "image": format!("registry.example.org/team/{app}:1.0.0"),
            "ports": [{"containerPort": 8080}], "resources": {"requests": {"cpu": cpu, "memory": "256Mi"}}}]},
    });
    (format!("/api/v1/namespaces/team-{}/pods", set % NAMESPACES), pod)
}

pub fn running() -> Value {
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    json!({"status": {
        "phase": "Running", "startTime": now(), "podIP": "10.244.0.9", "hostIP": "10.80.0.1",
        "conditions": conditions.map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": now()})),
        "containerStatuses": [{"name": "main", "image": "registry.example.org/team/service:1.0.0", "ready": true,
            "imageID": format!("registry.example.org/team/service@sha256:{}", sha256_hex(b"")), "started": true,
            "containerID": format!("containerd://{}", sha256_hex(b"")), "restartCount": 0,
            "state": {"running": {"startedAt": now()}}}],
    }})
}

pub fn user(number: u32) -> Value {
    let key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    json!({"apiVersion": "deckhouse.io/v1", "kind": "NodeUser", "metadata": {"name": format!("user-{number}")},
        "spec": {"uid": 2000 + number, "sshPublicKeys": [key], "isSudoer": true}})
}
