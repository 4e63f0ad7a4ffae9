#!/bin/bash
# Runs on a host after plain-setup.sh: configures and starts the kubelet in kubeadm's layout.
set -euo pipefail
: "${API_URL:?}" "${CLUSTER_CA:?}" "${TOKEN:?}" "${CLUSTER_DNS:?}" "${NODE_IP:?}"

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
systemctl enable --now kubelet
