#!/usr/bin/env bash
# Turns the action's inputs into a run of `loadproof conformance`, and of `loadproof gate` if there is a policy.
set -euo pipefail

command=(loadproof conformance)
flag() { [[ -z $2 ]] || command+=("--$1=$2"); }

flag runtime "$INPUT_RUNTIME"
# A podman that apt has just installed would otherwise count as absent, and the lab's be tested in its place.
flag runtime-from "${LOADPROOF_RUNTIME_FROM:-user}"
flag provider "$INPUT_PROVIDER"
if [[ -z $INPUT_PROVIDER ]]; then
  flag provider "${INPUT_KIND:+kind}"
  flag provider "${INPUT_K3D:+k3d}"
  flag provider "${INPUT_MINIKUBE:+minikube}"
  # GitHub's runners come with a minikube, which nobody has asked for.
  [[ -n $INPUT_KIND$INPUT_K3D$INPUT_MINIKUBE ]] || flag provider kind,k3d
fi
flag kind "$INPUT_KIND"
flag k3d "$INPUT_K3D"
flag minikube "$INPUT_MINIKUBE"
flag node-image "$INPUT_NODE_IMAGE"
[[ -n $INPUT_NODE_IMAGE ]] || flag nodes "${LOADPROOF_NODES:-upstream}"
set -f
for scenario in $INPUT_SCENARIOS; do flag scenario "$scenario"; done
flag profile "$INPUT_PROFILE"
flag shard "$INPUT_SHARD"
flag cell-name "$INPUT_CELL_NAME"
flag known-faults "$INPUT_KNOWN_FAULTS"
flag loader "$INPUT_LOADER"
flag upgrade-controller "$INPUT_UPGRADE_CONTROLLER"
flag out "$INPUT_OUT"
[[ $INPUT_STRICT != true ]] || command+=(--strict)

status=0
if [[ $INPUT_RUNTIME == podman && $INPUT_ROOTLESS != true && $UID != 0 ]]; then
  # podman is rootless for anyone but root, who must keep off the runner's own folders.
  # The sudo of Ubuntu 26.04 keeps only the variables that are named.
  names=$(compgen -e | grep -vxE 'HOME|USER|LOGNAME|SHELL|PATH|SUDO_.*' | paste -sd, -)
  sudo "--preserve-env=$names" --set-home env -u XDG_RUNTIME_DIR -u XDG_CONFIG_HOME "PATH=$PATH" "${command[@]}" || status=$?
  [[ ! -d $INPUT_OUT ]] || sudo chown -R "$UID" -- "$INPUT_OUT"
else
  "${command[@]}" || status=$?
fi

# A shard may hold nothing but skipped and provoked checks. The gate judges the shards together.
[[ -z $INPUT_SHARD || $status != 4 ]] || status=0
[[ -z $INPUT_POLICY ]] || loadproof gate "--policy=$INPUT_POLICY" -- "$INPUT_OUT"
exit "$status"
