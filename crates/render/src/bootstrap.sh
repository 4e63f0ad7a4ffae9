#!/bin/bash
# Joins this host to a NodeGroup. Run it as root: `bash bootstrap.sh`, or pipe it to `sudo bash`.
# It holds a token that lasts four hours. It is safe to run again, also to renew a host's expired credentials.
set -euo pipefail

declare group source token authority enrolment namespace chunk_key endpoints builds

fail() {
    echo "drover: $*" >&2
    exit 1
}

# Sets `digest` and `chunks` to those of the agent for this machine.
choose_build() {
    local architecture build fields
    architecture=$(uname -m)
    case $architecture in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) fail "this host is $architecture; drover supports amd64 and arm64" ;;
    esac
    for build in "${builds[@]}"; do
        read -ra fields <<<"$build"
        if [[ ${fields[0]} == "$architecture" ]]; then
            digest=${fields[1]}
            chunks=("${fields[@]:2}")
            return
        fi
    done
    fail "the cluster has no agent for $architecture; add one with 'drover install --agent FILE' and get this script again"
}

# Saves a URL in $work/body and prints the HTTP status. The token goes in a file, since anyone can read arguments.
get() {
    if command -v curl >/dev/null; then
        printf 'header = "Authorization: Bearer %s"\n' "$token" >"$work/options"
        curl --disable --config "$work/options" --silent --show-error --globoff --noproxy '*' --cacert "$work/ca.crt" \
            --connect-timeout 5 --max-time 120 --output "$work/body" --write-out '%{http_code}' "$1" 2>"$work/errors"
    else
        printf 'header = Authorization: Bearer %s\n' "$token" >"$work/options"
        local outcome=0 status
        wget --config="$work/options" --no-verbose --server-response --no-proxy --no-hsts --max-redirect=0 --tries=1 \
            --ca-certificate="$work/ca.crt" --connect-timeout=5 --read-timeout=120 --output-document="$work/body" \
            "$1" 2>"$work/errors" || outcome=$?
        status=$(sed -n 's|^ *HTTP/[0-9.]* \([0-9]*\).*|\1|p' "$work/errors")
        [[ $status != 200 || $outcome == 0 ]] && echo "$status"
    fi
}

# Prints the bytes of one chunk, from the first endpoint that answers.
fetch_chunk() {
    local endpoint status problem=
    for endpoint in "${endpoints[@]}"; do
        status=$(get "$endpoint/api/v1/namespaces/$namespace/configmaps/$1") || status=
        case $status in
        200)
            grep -o "\"$chunk_key\": *\"[^\"]*\"" "$work/body" | cut -d '"' -f 4 | base64 -d
            return
            ;;
        401) fail "this script's token has expired (it lasts four hours) or was revoked; get the script again from Secret $source" ;;
        403 | 404) fail "this script is out of date (HTTP $status for the agent); get it again from Secret $source" ;;
        '') problem+=" $endpoint: $(grep -v '^$' "$work/errors" | head -n 1)" ;;
        *) problem+=" $endpoint: HTTP $status" ;;
        esac
    done
    fail "cannot reach the API server; check this host's route, firewall and clock.$problem"
}

main() {
    ((EUID == 0)) || fail "run this script as root, for example with sudo"
    command -v curl >/dev/null || command -v wget >/dev/null || fail "this script needs curl or wget; install one"
    choose_build

    # /tmp is often mounted noexec.
    mkdir -p /opt
    umask 077
    work=$(mktemp -d /opt/drover-join.XXXXXX)
    trap 'rm -rf "$work"' EXIT
    printf '%s\n' "$authority" >"$work/ca.crt"

    echo "drover: fetching the agent for NodeGroup $group" >&2
    for chunk in "${chunks[@]}"; do fetch_chunk "$chunk"; done >"$work/agent.gz"
    gzip -d "$work/agent.gz" || fail "cannot unpack the agent; check that /opt has free space"
    [[ $(sha256sum <"$work/agent") == "$digest "* ]] || fail "the agent does not match its SHA-256; run 'drover install' again"
    chmod 700 "$work/agent"
    printf '%s\n' "$enrolment" | "$work/agent" enrol
}

# Nothing runs before this line has arrived, so a script that was cut short does nothing.
main
