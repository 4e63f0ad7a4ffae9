# shellcheck shell=bash disable=SC1091 # These files are the host's.
# The host and its node.

_bb_release() { (. /etc/os-release && printf %s "${!1:-}"); }

bb-is-bundle() { printf '%s\n' "$BUNDLE"; }
bb-is-distro-like?() { [[ " $(_bb_release ID) $(_bb_release ID_LIKE) " == *" $1 "* ]]; }
bb-is-ubuntu-version?() { [[ $BUNDLE == ubuntu-lts && $(_bb_release VERSION_ID) == "$1" ]]; }
bb-is-debian-version?() { [[ $BUNDLE == debian && $(_bb_release VERSION_ID) == "$1" ]]; }
bb-is-centos-version?() { [[ $BUNDLE == centos && $(_bb_release VERSION_ID). == "$1".* ]]; }
bb-is-altlinux-version?() { [[ $BUNDLE == altlinux && $(_bb_release VERSION_ID). == "$1".* ]]; }

bb-set-proxy() {
    [[ -r /etc/drover/proxy.env ]] || return 0
    . /etc/drover/proxy.env
    export HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy
}

bb-unset-proxy() { unset HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy; }

bb-kubectl() { kubectl --request-timeout=60s --cache-dir="$BB_WORKSPACE/kubectl" "$@"; }
bb-kubectl-exec() {
    local kubeconfig
    # An adopted node has only its kubelet's own.
    for kubeconfig in /etc/drover/kubelet.conf /var/lib/kubelet/kubeconfig /etc/kubernetes/kubelet.conf; do
        [[ -e $kubeconfig ]] && break
    done
    bb-kubectl --kubeconfig="$kubeconfig" "$@"
}

bb-d8-node-name() { printf '%s\n' "$D8_NODE_HOSTNAME"; }
bb-d8-node-ip() { printf '%s\n' "$DROVER_NODE_IP"; }

# Without approval the script ends here, also if a subshell asked.
bb-deckhouse-get-disruptive-update-approval() {
    if [[ $DROVER_DISRUPTION_APPROVED == yes ]]; then
        bb-flag-set disruption
        return
    fi
    bb-log-info "this needs approval to disturb pods, so the run ends here"
    bb-flag-set disruption-required
    [[ $BASHPID == "$$" ]] || kill -KILL 0
    exit 75
}
