name: loadproof conformance
description: Proves that images loaded into a kind, k3d or minikube cluster are the images that run. For Linux runners.

inputs:
  kind:
    description: The candidate kind, as a path or a version.
  k3d:
    description: The candidate k3d, as a path or a version.
  minikube:
    description: The candidate minikube, as a path or a version.
  node-image:
    description: The candidate node image. Without it, the provider's own default is used, never the lab's.
  provider:
    description: kind, k3d or minikube. Without it, those for which a candidate is given, or else kind and k3d.
  runtime:
    description: docker or podman.
    default: docker
  rootless:
    description: Whether the runtime runs without root.
    default: "false"
  scenarios:
    description: The scenarios to run, with spaces between them.
  profile:
    description: seeds, quick or full.
  shard:
    description: The part to run, as I/N.
  cell-name:
    description: The cell's name in the policy, if it is not PROVIDER-RUNTIME.
  known-faults:
    description: The project's own list of known faults.
  loader:
    description: A loader to test in place of the provider's, as for `--loader`.
  upgrade-controller:
    description: The image of a system-upgrade-controller to test.
  strict:
    description: Whether known faults fail the step too.
    default: "false"
  policy:
    description: A policy by which to gate this one run. For a matrix, run `loadproof gate` in a later job.
  run:
    description: With "false", the action only puts loadproof on the PATH.
    default: "true"
  out:
    description: The folder for the report.
    default: loadproof-report
  artifact:
    description: The name under which the report is uploaded. Each job needs its own. Empty uploads nothing.
    default: loadproof-report
  archives:
    description: A folder with the output of `cargo xtask dist`, to install in place of this commit's release or build.

runs:
  using: composite
  steps:
    - name: Install loadproof
      id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/install.sh"'
      env:
        ACTION_REPOSITORY: ${{ github.action_repository || github.repository }}
        ACTION_REF: ${{ github.action_ref }}
        INPUT_ARCHIVES: ${{ inputs.archives }}

    - name: Restore an earlier build of this commit
      id: restore
      if: steps.install.outputs.source != ''
      uses: actions/cache/restore@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
      with:
        path: ${{ runner.temp }}/loadproof-built
        key: loadproof-${{ runner.os }}-${{ runner.arch }}-${{ steps.install.outputs.source }}

    - name: Build loadproof
      if: steps.install.outputs.source != ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/build.sh"'
      env:
        BUILT: ${{ runner.temp }}/loadproof-built

    # At once, as a job whose checks fail would save nothing at its end.
    - name: Keep the build
      if: steps.install.outputs.source != '' && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
      with:
        path: ${{ runner.temp }}/loadproof-built
        key: ${{ steps.restore.outputs.cache-primary-key }}

    - name: Prepare the runner
      if: inputs.run == 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/prepare.sh"'
      env:
        INPUT_RUNTIME: ${{ inputs.runtime }}
        INPUT_ROOTLESS: ${{ inputs.rootless }}

    - name: Run the checks
      if: inputs.run == 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run.sh"'
      env:
        INPUT_KIND: ${{ inputs.kind }}
        INPUT_K3D: ${{ inputs.k3d }}
        INPUT_MINIKUBE: ${{ inputs.minikube }}
        INPUT_NODE_IMAGE: ${{ inputs.node-image }}
        INPUT_PROVIDER: ${{ inputs.provider }}
        INPUT_RUNTIME: ${{ inputs.runtime }}
        INPUT_ROOTLESS: ${{ inputs.rootless }}
        INPUT_SCENARIOS: ${{ inputs.scenarios }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_CELL_NAME: ${{ inputs.cell-name }}
        INPUT_KNOWN_FAULTS: ${{ inputs.known-faults }}
        INPUT_LOADER: ${{ inputs.loader }}
        INPUT_UPGRADE_CONTROLLER: ${{ inputs.upgrade-controller }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_OUT: ${{ inputs.out }}

    - name: Upload the report
      if: always() && inputs.run == 'true' && inputs.artifact != ''
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.out }}
        overwrite: true
