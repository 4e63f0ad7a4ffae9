#!/bin/bash
# Runs on a host after plain-install.sh: configures and starts containerd and the kubelet in kubeadm's layout.
set -euo pipefail
: "${API_URL:?}" "${CLUSTER_CA:?}" "${TOKEN:?}" "${CLUSTER_DNS:?}" "${NODE_IP:?}"
: "${IMAGE:?}" "${REGISTRY_URL:?}" "${REGISTRY_CA:?}" "${REGISTRY_AUTH:?}"

registry=/etc/containerd/certs.d/${IMAGE%%/*}
mkdir -p "$registry" /etc/kubernetes/{pki,manifests} /var/lib/kubelet /etc/systemd/system/kubelet.service.d

echo "$REGISTRY_CA" >"$registry/ca.crt"
cat >"$registry/hosts.toml" <<END
server = "$REGISTRY_URL"
ca = "$registry/ca.crt"
[header]
authorization = "$REGISTRY_AUTH"
[host."$REGISTRY_URL"]
ca = "$registry/ca.crt"
[host."$REGISTRY_URL".header]
authorization = "$REGISTRY_AUTH"
END
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$IMAGE"
restrict_oom_score_adj = true
cni.bin_dir = "/opt/cni/bin"
registry.config_path = "/etc/containerd/certs.d"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
END

echo "$CLUSTER_CA" >/etc/kubernetes/pki/ca.crt
install -m 600 /dev/stdin /etc/kubernetes/bootstrap-kubelet.conf <<END
apiVersion: v1
kind: Config
current-context: bootstrap
contexts: [{name: bootstrap, context: {cluster: kubernetes, user: bootstrap}}]
clusters: [{name: kubernetes, cluster: {server: "$API_URL", certificate-authority: /etc/kubernetes/pki/ca.crt}}]
users: [{name: bootstrap, user: {token: "$TOKEN"}}]
END
cat >/var/lib/kubelet/config.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: /etc/kubernetes/pki/ca.crt
cgroupDriver: systemd
clusterDNS:
- $CLUSTER_DNS
clusterDomain: cluster.local
evictionHard:
  memory.available: 100Mi
oomScoreAdj: 0
rotateCertificates: true
serverTLSBootstrap: true
staticPodPath: /etc/kubernetes/manifests
END
echo "KUBELET_KUBEADM_ARGS=\"--node-ip=$NODE_IP\"" >/var/lib/kubelet/kubeadm-flags.env
cat >/etc/systemd/system/kubelet.service <<'END'
[Unit]
Description=kubelet: The Kubernetes Node Agent
After=containerd.service

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
END
cat >/etc/systemd/system/kubelet.service.d/10-kubeadm.conf <<'END'
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS
END

systemctl restart containerd
systemctl enable --now kubelet
