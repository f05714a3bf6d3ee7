name: Nightly

on:
  schedule:
    - cron: "43 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  live:
    name: ${{ matrix.task }}
    strategy:
      fail-fast: false
      matrix:
        task:
          - test --long
          - selftest --provider kind --runtime docker
          - selftest --provider kind --runtime podman
          - selftest --provider k3d --runtime docker
          - selftest --provider k3d --runtime podman
          - selftest --provider minikube --runtime docker
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - name: Install micromamba and the linters
        run: |
          "$CONDA/bin/conda" create --yes --quiet --prefix "$RUNNER_TEMP/tools" --override-channels --channel conda-forge micromamba actionlint shellcheck
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"
      - run: sudo sysctl fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=524288
      - name: Run it as root, which the lab's runtimes need
        run: |
          read -ra task <<<"$TASK"
          sudo --preserve-env=HOME,CARGO_HOME,RUSTUP_HOME,CI,GITHUB_ACTIONS,GITHUB_STEP_SUMMARY \
            env "PATH=$PATH" cargo xtask "${task[@]}" --nodes lab --runtime-from lab
        env:
          TASK: ${{ matrix.task }}
