#!/bin/bash
# Usage: build-image.sh CONTAINERFILE PROGRAMS NAME [BUILDAH FLAGS...]
# Builds the image NAME from the drover and drover-agent in the folder PROGRAMS. It pulls and runs nothing.
set -euo pipefail
umask 022
containerfile=$1
programs=$2
name=$3
authorities=/etc/ssl/certs/ca-certificates.crt

[[ -s $authorities ]] || { echo "error: $authorities is missing: install the package ca-certificates" >&2 && exit 1; }
context=$(mktemp --directory)
trap 'rm -rf "$context"' EXIT

# ldd fails on a static program, which needs none.
libraries() {
    { ldd "$1" 2>/dev/null || true; } | sed -nE 's|^[^/]*(/.*) \(0x.*|\1|p'
}

install -D --mode=644 "$authorities" "$context/system$authorities"
for program in drover drover-agent; do
    cp "$programs/$program" "$context"
    libraries "$programs/$program" | while read -r library; do install -D "$library" "$context/system$library"; done
done
buildah build --file "$containerfile" --tag "$name" "${@:4}" "$context"
