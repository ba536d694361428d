name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  go:
    strategy:
      fail-fast: false
      matrix:
        step: [test, race, vet]
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-go@v6
        with: {go-version: "1.26"}
      - run: make ${{ matrix.step }}

  tools:
    strategy:
      fail-fast: false
      matrix:
        step: [lint, interop]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container:
      # Debian, for its Chromium. Privileged, since buildah mounts.
      image: golang:1.26-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v6
      - name: Install Debian packages
        run: |
          git config --global --add safe.directory '*'
          apt-get update -q
          apt-get install -qy --no-install-recommends buildah bzip2 chromium nginx-light prometheus redis-server systemd
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: tools
          create-args: nodejs=22 golangci-lint=2.12 actionlint docker-compose kustomize python=3.12 mcp=1.28.1 fastmcp=3.1.0
      - run: PATH=$MAMBA_ROOT_PREFIX/envs/tools/bin:$PATH make ${{ matrix.step }}

  dist:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with: {fetch-depth: 0}
      - uses: actions/setup-go@v6
        with: {go-version: "1.26"}
      - run: make dist
      - uses: actions/upload-artifact@v6
        with: {name: dist, path: dist/}
