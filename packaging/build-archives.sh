#!/bin/bash
# Usage: build-archives.sh PROGRAMS OUTPUT
# Packs the drover and drover-agent in the folder PROGRAMS, and the Helm chart. Prints the files that it made in OUTPUT.
set -euo pipefail
umask 022
root=$(dirname "$(realpath "$0")")/..
programs=$1
output=$2

version=$("$programs/drover" --version)
version=${version#drover }
case $(uname --machine) in
x86_64) name=drover-$version-linux-amd64 ;;
aarch64) name=drover-$version-linux-arm64 ;;
*) echo "error: drover runs on amd64 and arm64 only" >&2 && exit 1 ;;
esac

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
install -D --target-directory="$work/$name" "$programs"/{drover,drover-agent}
ln -s drover "$work/$name/kubectl-drover"
cp -r "$root"/{LICENSE,README.md,ARCHITECTURE.md,docs,examples,monitoring} "$work/$name"
mkdir "$work/$name/completions"
"$programs/drover" completions bash >"$work/$name/completions/drover.bash"
"$programs/drover" completions fish >"$work/$name/completions/drover.fish"
"$programs/drover" completions zsh >"$work/$name/completions/_drover"

# The same files give the same bytes, whoever packs them and whenever.
pack() {
    tar --create --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX \
        --mtime="@${SOURCE_DATE_EPOCH:-0}" --directory="$1" "$2" | gzip --no-name
}

mkdir -p "$output"
pack "$work" "$name" >"$output/$name.tar.gz"
pack "$root/charts" drover >"$output/drover-$version.tgz"
(cd "$output" && sha256sum "$name.tar.gz" "drover-$version.tgz" >SHA256SUMS)
printf '%s\n' "$output"/{"$name.tar.gz","drover-$version.tgz",SHA256SUMS}
