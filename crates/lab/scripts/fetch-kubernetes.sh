#!/bin/bash
# Usage: fetch-kubernetes.sh VERSION PROGRAM...
# Puts the programs of one Kubernetes release in the current folder, each with a .sha256 file.
set -euo pipefail
version=$1
shift

from_conda() {
    local conda packages=("kubernetes-node=${version#v}")
    conda=$(command -v micromamba || command -v conda) || return
    [[ $1 == kubelet ]] || packages+=("kubernetes-server=${version#v}" "kubernetes-client=${version#v}")
    "$conda" create --quiet --yes --prefix "$PWD/conda" --override-channels --channel conda-forge "${packages[@]}" || return
    for program; do cp --dereference "conda/bin/$program" . || return; done
    rm -rf conda
}

from_upstream() {
    local release
    release=https://dl.k8s.io/release/$version/bin/linux/$(dpkg --print-architecture)
    for program; do
        curl --fail --silent --show-error --location --retry 3 --output "$program" "$release/$program"
        echo "$(curl --fail --silent --show-error --location --retry 3 "$release/$program.sha256")  $program" | sha256sum --check
    done
}

if [[ -n ${DROVER_LAB_ASSETS:-} ]]; then
    for program; do cp --dereference "$DROVER_LAB_ASSETS/$version/$program" .; done
elif ! from_conda "$@"; then
    rm -rf conda
    from_upstream "$@"
fi
for program; do
    chmod 755 "$program"
    sha256sum "$program" | head -c 64 >"$program.sha256"
done
