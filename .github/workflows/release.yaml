# Builds and tests the packages on each platform, builds the container image, and attaches them with
# their checksums to a draft release. It publishes to no registry.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  packages:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      # The Windows runner has no NASM, which the TLS library would otherwise need.
      AWS_LC_SYS_PREBUILT_NASM: 1
      PYTHONUTF8: 1
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build
        run: deploy/packages.sh dist
      - name: Install and test without Rust
        run: PACKAGES=dist python -m unittest --verbose tests.packages.test_packages
      # Every runner builds the middleware's tarball, which is the same everywhere. One copy is kept.
      - name: Leave out the shared tarball
        if: matrix.runner != 'ubuntu-24.04'
        run: rm dist/uptake-tap-[0-9]*.tgz
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.runner }}
          path: |
            dist/*.whl
            dist/*gz
          if-no-files-found: error

  # These are Linux images, which Docker also runs on macOS and Windows.
  image:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, architecture: amd64 }
          - { runner: ubuntu-24.04-arm, architecture: arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: |
          docker build --tag uptake .
          version=$(docker run --rm uptake --version | cut -d' ' -f2)
          docker tag uptake "uptake:$version"
          docker save "uptake:$version" | gzip >"uptake-image-$version-linux-$ARCHITECTURE.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: uptake-image-*.tar.gz
          if-no-files-found: error

  release:
    needs: [packages, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Write the checksums
        run: sha256sum uptake* | tee SHA256SUMS
      - name: Draft the release
        if: github.ref_type == 'tag'
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "" uptake* SHA256SUMS
