#!/bin/bash
# Usage: build-drover-image.sh BUILD_SCRIPT_TEXT CONTAINERFILE_TEXT PROGRAMS TAG
# Builds drover's image as `./dev image` does, and lays it out in the current folder as a registry's URLs.
set -euo pipefail
tag=$4

# A store of its own leaves nothing in the machine's.
export CONTAINERS_STORAGE_CONF=$PWD/work/storage.conf
mkdir work blobs manifests
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s"\nrunroot = "%s"\n' "$PWD"/work/{graph,run} \
    >"$CONTAINERS_STORAGE_CONF"
echo "$2" >work/Containerfile
bash -c "$1" build-image.sh "$PWD/work/Containerfile" "$3" localhost/drover
buildah push --disable-compression --format=oci localhost/drover dir:work/image

cp work/image/manifest.json "manifests/$tag"
mv work/image/manifest.json "manifests/sha256:$(sha256sum "manifests/$tag" | head -c 64)"
rm work/image/version
for blob in work/image/*; do mv "$blob" "blobs/sha256:${blob##*/}"; done
rm -rf work

# Each build of the programs makes another. Labs have their own copies.
find .. -maxdepth 1 -name 'drover-image-*' -mmin +60 -exec rm -rf {} +
