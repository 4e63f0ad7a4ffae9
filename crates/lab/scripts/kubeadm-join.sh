#!/bin/bash
# Runs on a host after plain-setup.sh: has the real kubeadm join it.
set -euo pipefail
: "${API_URL:?}" "${TOKEN:?}" "${KUBEADM_URL:?}"

curl --fail --silent --show-error --output /usr/bin/kubeadm "$KUBEADM_URL"
chmod 755 /usr/bin/kubeadm
echo 1 >/proc/sys/net/ipv4/ip_forward
systemctl enable kubelet
# A lab host cannot read the configuration of the kernel that it shares.
kubeadm join "${API_URL#https://}" --token "$TOKEN" --discovery-token-unsafe-skip-ca-verification \
    --ignore-preflight-errors=SystemVerification </dev/null
