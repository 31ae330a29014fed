#!/usr/bin/env bash
# Builds the release archive for this machine, and its checksum, in the folder given or in dist/.
# It packs the binary at the absolute path in UPTAKE_BINARY, if that is set, and otherwise builds one.
set -euo pipefail
mkdir -p "${1:-$(dirname "$0")/../dist}"
out=$(cd "${1:-$(dirname "$0")/../dist}" && pwd)
cd "$(dirname "$0")/.."

[ -n "${UPTAKE_BINARY:-}" ] || cargo build --release --locked --bin uptake
binary=${UPTAKE_BINARY:-${CARGO_TARGET_DIR:-target}/release/uptake}
name=uptake-$("$binary" --version | cut -d' ' -f2)-$(rustc --print host-tuple)

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
root=$staging/$name
mkdir -p "$root/completions"
cp "$binary" "$root"
strip "$root/uptake"
git ls-files README.md LICENSE docs deploy examples | tar -cT - | tar -xC "$root"
"$binary" completions bash >"$root/completions/uptake.bash"
"$binary" completions zsh >"$root/completions/_uptake"
"$binary" completions fish >"$root/completions/uptake.fish"

tar -czf "$out/$name.tar.gz" -C "$staging" --owner=0 --group=0 "$name"
(cd "$out" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$out/$name.tar.gz"
