#!/bin/bash
# Runs on a host after plain-install.sh: configures containerd, and gives the kubelet the units of kubeadm's packages.
set -euo pipefail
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
