#!/usr/bin/env bash
# Builds the wheels, the npm tarballs and their checksums, in the folder given or in dist/. On Linux it
# also builds the archive of deploy/release.sh, from the binary that is in the wheel.
#
#   deploy/packages.sh [--tap-only] [--target RUST-TARGET] [FOLDER]
#
# Needs Rust, Python 3.11 and Node.js 20. It installs its other tools in .packaging/.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
wheels=(python analytics)
target=$(rustc --print host-tuple)
host=$target
out=$root/dist
while [ $# -gt 0 ]; do
    case $1 in
        --tap-only) wheels=(python) ;;
        --target) target=${2:?--target needs a value} && shift ;;
        -*) echo "usage: $0 [--tap-only] [--target RUST-TARGET] [FOLDER]" >&2 && exit 2 ;;
        *) out=$1 ;;
    esac
    shift
done
mkdir -p "$out"
out=$(cd "$out" && pwd)

# The packages of an earlier run would be installed along with the new ones.
if [ -f "$out/SHA256SUMS" ]; then
    grep -o 'uptake[^/]*$' "$out/SHA256SUMS" | while read -r file; do rm -f "$out/$file"{,.sha256}; done
fi

# The target as npm names it.
case $target in
    x86_64-*) cpu=x64 ;;
    aarch64-*) cpu=arm64 ;;
    *) echo "there are no packages for $target" >&2 && exit 2 ;;
esac
tap=uptake-tap
case $target in
    *-linux-gnu) os=linux ;;
    *-apple-darwin) os=darwin ;;
    *-windows-*) os=win32 tap=uptake-tap.exe ;;
    *) echo "there are no packages for $target" >&2 && exit 2 ;;
esac

# On Windows, Python is `python` and a virtual environment keeps its commands in Scripts.
"$(command -v python3 || command -v python)" -m venv "$root/.packaging"
PATH=$root/.packaging/bin:$root/.packaging/Scripts:$PATH
python -m pip install --quiet --disable-pip-version-check -r "$root/packages/requirements.txt"

# Zig links against glibc 2.17, whatever this machine has. It is also the C compiler for other targets.
flags=(--release --locked --target "$target" --out "$out" --compression-level 9)
if [ "$os" = linux ]; then
    flags+=(--zig --compatibility manylinux2014)
elif [ "$target" != "$host" ]; then
    flags+=(--zig)
fi
for wheel in "${wheels[@]}"; do
    # A wheel takes its licence only from its own folder.
    cp "$root/LICENSE" "$root/packages/$wheel"
    (cd "$root/packages/$wheel" && maturin build "${flags[@]}")
done

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
binaries=${CARGO_TARGET_DIR:-$root/target}/$target/release
version=$(cd "$root" && cargo pkgid | sed 's/.*[#@]//')

# The middleware, which runs anywhere.
(cd "$root" && { [ -d node_modules ] || npm ci --no-audit --no-fund; } && npm run --silent build)
mkdir "$staging/library"
cp -r "$root"/packages/npm/{package.json,README.md,lib} "$root/LICENSE" "$staging/library"

# The command. Its `bin` is the binary itself, so no Node.js process comes between a signal and the tap.
mkdir "$staging/command"
cp "$binaries/$tap" "$root/LICENSE" "$staging/command"
cat >"$staging/command/package.json" <<END
{
  "name": "uptake-tap-$os-$cpu",
  "description": "OpenTelemetry spans for an MCP server: the uptake-tap command",
  "license": "Apache-2.0",
  "os": ["$os"],
  "cpu": ["$cpu"],
  "bin": { "uptake-tap": "$tap" }
}
END

for package in library command; do
    (cd "$staging/$package" && npm pkg set version="$version" && npm pack --silent --pack-destination "$out")
done

if [ "$os" = linux ] && [ "$target" = "$host" ] && [ ${#wheels[@]} = 2 ]; then
    UPTAKE_BINARY=$binaries/uptake "$root/deploy/release.sh" "$out"
fi

cd "$out"
# macOS has only `shasum`, and Git for Windows only `sha256sum`.
if command -v sha256sum >/dev/null; then checksum=(sha256sum); else checksum=(shasum -a 256); fi
"${checksum[@]}" uptake*.whl uptake*gz >SHA256SUMS
ls -l
