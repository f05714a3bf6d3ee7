# It needs only the provider, the runtime and kubectl, and makes and removes a cluster of its own.
# Exit status: 1 while the fault exists, 0 when all is well, 3 when it could not check.
# shellcheck shell=sh disable=SC2154,SC2317,SC2329
set -u
started_in=$PWD
cd "$(dirname "$0")" || exit 3
export KUBECONFIG="$PWD/kubeconfig"
faults=0
refused=no

cannot_tell() {
  echo "could not check: $*" >&2
  exit 3
}

fault() {
  echo "FAULT: $*" >&2
  faults=$((faults + 1))
}

# find_program CHOSEN RECORDED NAME: the program that you chose, else the one that the run used, else the one on PATH.
find_program() {
  case $1 in
    '') command -v "$2" || command -v "$3" || cannot_tell "$3 is not on PATH" ;;
    [!/]*/*) command -v "$started_in/$1" || cannot_tell "there is no program $1" ;;
    *) command -v "$1" || cannot_tell "there is no program $1" ;;
  esac
}

# shim NAME: a folder with the runtime under that name. It is made anew, as a zip file keeps no run bits.
shim() {
  export LOADPROOF_SHIMMED="$runtime"
  run mkdir -p "only-$1"
  printf '%s\n' '#!/bin/sh' "exec \"\$LOADPROOF_SHIMMED\" \"\$@\"" >"only-$1/$1"
  run chmod +x "only-$1/$1"
}

run() {
  "$@" || cannot_tell "this failed: $*"
}

await_nodes() {
  tries=0
  until kubectl wait --for=condition=Ready nodes --all --timeout=10s && kubectl get serviceaccount default; do
    [ $((tries += 1)) -lt 60 ] || cannot_tell "the nodes did not become Ready"
    sleep 2
  done >/dev/null 2>&1
}

# load loads|may-refuse|must-refuse SECONDS COMMAND...
load() {
  promise=$1
  limit=$2
  shift 2
  ! command -v timeout >/dev/null || set -- timeout "$limit" "$@"
  "$@"
  case $? in
    0) refused=no ;;
    124) fault "the loader did not end within $limit s" && exit 1 ;;
    *) refused=yes ;;
  esac
  case $promise/$refused in
    loads/yes) fault "the loader exited non-zero on valid input" ;;
    must-refuse/no) fault "the loader exited 0 for a load that cannot have worked" ;;
  esac
}

# expect arrives|stays|absent IMAGE NODE MARKER POD MANIFEST: runs the image on the node.
expect() {
  echo "$6" | kubectl create -f - >/dev/null || cannot_tell "no pod could be created"
  tries=0
  seen=
  while [ -z "$seen" ]; do
    state=$(kubectl get pod "$5" -o 'jsonpath={.status.containerStatuses[0].state}')
    case $state in
      *ErrImage* | *ImagePull* | *InvalidImageName* | *CreateContainerError*) seen="no container: $state" ;;
      *terminated* | *running*) seen=$(kubectl logs "$5" | head -n 1) ;;
    esac
    [ $((tries += 1)) -lt 120 ] || cannot_tell "the pod $5 did not start: $state"
    [ -n "$seen" ] || sleep 1
  done
  kubectl delete pod "$5" --wait=false >/dev/null
  case $1/$refused/$seen in
    absent/*/*ErrImageNeverPull*) echo "ok: $2 is not on $3" ;;
    absent/*) fault "$2 is on $3" ;;
    arrives/yes/"$4") fault "$2 is on $3, although the loader exited non-zero" ;;
    arrives/yes/*) echo "refused: $2 is not on $3" ;;
    */*/"$4") echo "ok: $2 runs on $3" ;;
    *) fault "$2 on $3 should print $4, but gave: $seen" ;;
  esac
}

# The image names hold the cluster's name.
remove_everything() {
  remove_cluster
  "$runtime" images --format '{{.Repository}}:{{.Tag}}' | grep -F "$cluster" | while read -r image; do "$runtime" rmi "$image"; done
  "$runtime" network rm "$cluster"
  rm -f "$KUBECONFIG"
} >/dev/null 2>&1
