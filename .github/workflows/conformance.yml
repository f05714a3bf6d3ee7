name: Conformance

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: conformance-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: sudo apt-get update && sudo apt-get install --yes musl-tools && rustup target add "$(uname -m)-unknown-linux-musl"
      - run: cargo xtask dist --out dist
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: dist-${{ matrix.runner }}
          path: dist
          overwrite: true

  plan:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: { pattern: dist-ubuntu-*, path: dist, merge-multiple: true }
      - uses: ./.github/actions/conformance
        with: { archives: dist, run: "false" }
      - id: plan
        run: |
          matrix=$(loadproof matrix --policy .github/policy.toml)
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"

  cell:
    name: ${{ matrix.cell-name }} ${{ matrix.shard }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ matrix.on-trial == 'true' }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: { pattern: dist-ubuntu-*, path: dist, merge-multiple: true }
      - uses: ./.github/actions/conformance
        with:
          archives: dist
          artifact: ${{ matrix.artifact }}
          cell-name: ${{ matrix.cell-name }}
          provider: ${{ matrix.provider }}
          runtime: ${{ matrix.runtime }}
          rootless: ${{ matrix.rootless }}
          kind: ${{ matrix.kind }}
          k3d: ${{ matrix.k3d }}
          minikube: ${{ matrix.minikube }}
          node-image: ${{ matrix.node-image }}
          loader: ${{ matrix.loader }}
          upgrade-controller: ${{ matrix.upgrade-controller }}
          profile: ${{ matrix.profile }}
          scenarios: ${{ matrix.scenarios }}
          shard: ${{ matrix.shard }}

  gate:
    needs: cell
    # GitHub counts a required check that was skipped as passed.
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: { pattern: dist-ubuntu-*, path: dist, merge-multiple: true }
      - uses: ./.github/actions/conformance
        with: { archives: dist, run: "false" }
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: { pattern: report-*, path: reports }
      - run: loadproof gate reports --policy .github/policy.toml --out reports
      - if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: gate
          path: reports
          overwrite: true
