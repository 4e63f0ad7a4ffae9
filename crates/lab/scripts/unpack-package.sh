#!/bin/bash
# Usage: unpack-package.sh PACKAGE
# Unpacks a Debian package in the current folder. Unlike installing it, this needs no root and starts no service.
set -euo pipefail

if ! apt-get download "$1"; then
    # The machine's package lists are missing or stale; private ones can be fetched without root.
    mkdir -p lists/partial
    private=(-o "Dir::State::lists=$PWD/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
    apt-get "${private[@]}" update || echo "Some package sources failed; trying the others."
    apt-get "${private[@]}" download "$1"
fi
dpkg-deb --extract ./*.deb .
rm -rf lists ./*.deb
