#!/bin/bash
# The benchmark's baseline: the claims of the reported failures' stories, as one would script them for kind on Docker.
# One check follows another, and each scenario has a fresh cluster. To be fair to scripts, one pod serves all images
# of a check, and the node status is awaited once for each scenario.
#
# It runs in a folder of fixtures: N.tar holds $PREFIX/fixture:N, which prints N and has the ID in N.id.
set -euo pipefail
: "${PREFIX:?}" "${NODE_IMAGE:?}" "${REGISTRY_IMAGE:?}" "${PROXY_IMAGE:?}"

a=$PREFIX-a b=$PREFIX-b registry=$PREFIX-registry proxy=$PREFIX-proxy
repository=example.test/$PREFIX
reported=$PREFIX/bbbb/ccccccccccccccccc/dddddddddddddddddd/eeeeeeeeee/master:981a1f90cfcad63ea864957f996cde9b2e99e587
export KUBECONFIG=$PWD/kubeconfig KIND_EXPERIMENTAL_DOCKER_NETWORK=$PREFIX
declare -A content
used=0 pods=0 proved=()

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

k() { kubectl --context "kind-$1" "${@:2}"; }

# create CLUSTER ROLES
create() {
  echo "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4, nodes: [$2]}" |
    kind create cluster --quiet --name "$1" --image "$NODE_IMAGE" --config -
  k "$1" wait --for=condition=Ready nodes --all --timeout=300s
  until k "$1" get serviceaccount default; do sleep 1; done
}

# build NAME...: gives each name content that no node has.
build() {
  for name; do
    content[$name]=$((used += 1))
    docker load --quiet -i "$used.tar"
    docker tag "$PREFIX/fixture:$used" "$name"
  done
}

load() { kind load docker-image --quiet --name "$1" "${@:2}"; }

load_archive() {
  docker save -o images.tar "${@:2}"
  kind load image-archive --quiet --name "$1" images.tar
}

# submit CLUSTER API KIND NAME SPEC: creates an object and prints its UID.
submit() {
  printf 'apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: %s\n' "${@:2}" |
    k "$1" create -f - -o 'jsonpath={.metadata.uid}'
}

# pod_spec NODE POLICY NAME...
pod_spec() {
  local containers='' index=0 name
  for name in "${@:3}"; do containers+="{name: c$((index++)), image: '$name', imagePullPolicy: $2},"; done
  echo "{nodeName: $1, restartPolicy: Never, hostNetwork: true, containers: [$containers]}"
}

# check_markers CLUSTER POD NAME...
check_markers() {
  local index=0 name
  for name in "${@:3}"; do
    [ "$(k "$1" logs "$2" -c "c$index")" = "${content[$name]}" ] || fail "$name prints another marker"
    index=$((index + 1))
  done
}

# prove CLUSTER NAME...: on every node, each name has its ID and prints its marker.
prove() {
  local node name
  for node in $(kind get nodes --name "$1"); do
    pods=$((pods + 1))
    submit "$1" v1 Pod "p$pods" "$(pod_spec "$node" "${policy:-Never}" "${@:2}")"
    k "$1" wait "--for=jsonpath={.status.phase}=Succeeded" "pod/p$pods" --timeout=120s
    check_markers "$1" "p$pods" "${@:2}"
    for name in "${@:2}"; do
      [[ $(docker exec "$node" crictl --timeout 60s inspecti "$name") == *"$(<"${content[$name]}.id")"* ]] || fail "$name has another ID"
    done
  done
  proved=("${@:2}")
}

# through_a_job NAME...: each name stays whole in the Job and its pod, and the Job keeps its UID.
through_a_job() {
  local job=j$((++pods)) uid name
  uid=$(submit "$a" batch/v1 Job "$job" "{template: {spec: $(pod_spec "$a-worker" Never "$@")}}")
  k "$a" wait --for=condition=Complete "job/$job" --timeout=120s
  [ "$(k "$a" get job "$job" -o 'jsonpath={.metadata.uid}')" = "$uid" ] || fail "the Job was made again"
  for name; do
    [ "$(k "$a" get jobs,pods -l "job-name=$job" -o yaml | grep -cF "$name")" -ge 3 ] || fail "$name was cut"
  done
  check_markers "$a" "job/$job" "$@"
}

# Waits until the status of every node shows the last images, judges its names, and deletes the cluster.
finish() {
  local node status
  for node in $(kind get nodes --name "$a"); do
    until status=$(k "$a" get node "$node" -o 'jsonpath={.status.images}') && [[ $status == *"${proved[-1]}"* ]]; do sleep 1; done
    [[ $status != *'<none>'* ]] || fail "a malformed name on $node"
  done
  kind delete cluster --quiet --name "$a"
}

# publish NAME MIRRORED: pushes an image's path to the registry, and makes that the mirror of MIRRORED.
publish() {
  local node pushed=$registry:5000/${1#"$registry:5000/"} images=(docker exec -i "$a-worker" ctr -n push images)
  docker tag "$1" "$pushed"
  docker save "$pushed" | "${images[@]}" import --no-unpack -
  "${images[@]}" push --plain-http "$pushed"
  digest=$("${images[@]}" ls "name==$pushed" | awk 'NR == 2 { print $3 }')
  "${images[@]}" rm --sync "$pushed"
  for node in $(kind get nodes --name "$a"); do
    docker exec "$node" mkdir -p "/etc/containerd/certs.d/$2"
    echo "[host.\"http://$registry:5000\"]" | docker exec -i "$node" tee "/etc/containerd/certs.d/$2/hosts.toml"
  done
}

deep() {
  local name
  name=$1/$PREFIX/$(printf 'deeper/%.0s' {1..40})
  echo "${name:0:$(($2 - 1))}x"
}

multi_image_merge() {
  create "$a" "$two_nodes"
  for loader in load load_archive; do
    for roles in "app app-worker" "web-worker web" "a a-worker db queue ui" "base base-worker"; do
      names=()
      for role in $roles; do names+=("$repository/$loader/$role:v1"); done
      build "${names[@]}"
      $loader "$a" "${names[@]}"
      prove "$a" "${names[@]}"
    done
    names=("$repository/$loader/one:v1" "$repository/$loader/one-worker:v1")
    build "${names[@]}"
    for name in "${names[@]}"; do $loader "$a" "$name"; done
    prove "$a" "${names[@]}"
    names=("$repository/$loader/tags:v1" "$repository/$loader/tags:stable")
    build "${names[0]}"
    docker tag "${names[@]}"
    content[${names[1]}]=$used
    $loader "$a" "${names[@]}"
    prove "$a" "${names[@]}"
  done
  finish
}

cross_cluster_removal() {
  create "$a" "$two_nodes"
  create "$b" "{role: control-plane}"
  for story in one-then-other same-name removed-from-other both-at-once removed-from-host other-deleted; do
    app=$repository/$story:v1
    build "$app"
    own=$used
    if [ $story = both-at-once ]; then
      load "$b" "$app" &
      load "$a" "$app"
      wait $!
    else
      load "$a" "$app"
      prove "$a" "$app"
    fi
    case $story in
      one-then-other) load "$b" "$app"; prove "$b" "$app" ;;
      same-name) build "$app"; load "$b" "$app"; prove "$b" "$app" ;;
      removed-from-other) load "$b" "$app"; docker exec "$b-control-plane" crictl --timeout 60s rmi "$app" ;;
      both-at-once) prove "$b" "$app" ;;
      removed-from-host) docker rmi "$app" "$PREFIX/fixture:$own" ;;
      other-deleted) load "$b" "$app"; kind delete cluster --quiet --name "$b" ;;
    esac
    content[$app]=$own
    prove "$a" "$app"
  done
  finish
}

preloaded_under_proxy() {
  printf '%s\n' 'http_port 3128' 'http_access deny all' 'access_log stdio:/var/log/squid/requests' \
    'cache_effective_user proxy' 'dns_nameservers 127.0.0.1' 'pinger_enable off' 'max_filedescriptors 1024' >squid.conf
  docker run -d --name "$proxy" --network "$PREFIX" -v "$PWD/squid.conf:/squid.conf" --entrypoint /usr/sbin/squid \
    "$PROXY_IMAGE" -N -f /squid.conf
  HTTP_PROXY=http://$proxy:3128 HTTPS_PROXY=http://$proxy:3128 create "$a" "{role: control-plane}"
  node=$a-control-plane
  k "$a" wait --for=condition=Ready pods --all --all-namespaces --timeout=300s
  for name in $(docker exec "$node" grep -rh 'image:' /kind/manifests /etc/kubernetes/manifests | awk '{ print $NF }'); do
    docker exec "$node" crictl --timeout 60s inspecti --quiet "$name"
  done
  [ -z "$(docker exec "$proxy" cat /var/log/squid/requests)" ] || fail "the proxy saw a pull"
  docker exec "$node" crictl --timeout 60s pull "$repository/absent:v1" && fail "an absent image was pulled"
  docker exec "$proxy" grep example.test /var/log/squid/requests
  build "$repository/proxied:v1"
  load "$a" "$repository/proxied:v1"
  prove "$a" "$repository/proxied:v1"
  finish
}

deep_path_truncation() {
  create "$a" "$two_nodes"
  build "$reported-pulled"
  publish "$reported-pulled" docker.io
  policy=Always prove "$a" "$reported-pulled"
  through_a_job "$reported-pulled"
  start=$(deep example.test 64)
  lengths=$(for length in 60 61 62 125 252; do echo -n "$(deep example.test $length):v1 "; done)
  for check in "$reported" "$lengths" "$start:$(printf '0123456789abcdef%.0s' {1..8})" \
    "$(deep example.test:5000 100):v1" "${start}a:v1 ${start}b:v1"; do
    read -ra names <<<"$check"
    build "${names[@]}"
    for name in "${names[@]}"; do load "$a" "$name"; done
    prove "$a" "${names[@]}"
    through_a_job "${names[@]}"
  done
  finish
}

malformed_status_names() {
  create "$a" "$two_nodes"
  for _ in older newer; do
    build "$repository/lost:v1"
    load "$a" "$repository/lost:v1"
  done
  prove "$a" "$repository/lost:v1"
  app=$registry:5000/$PREFIX/app
  build "$app:v1"
  publish "$app:v1" "$registry:5000"
  policy=Always prove "$a" "$app:v1"
  build "$app:v1"
  load "$a" "$app:v1"
  prove "$a" "$app:v1"
  build "$app:untagged"
  publish "$app:untagged" "$registry:5000"
  content[$app@$digest]=$used
  policy=Always prove "$a" "$app@$digest"
  finish
}

remove_everything() {
  kind delete clusters --quiet "$a" "$b" || true
  docker rm --force --volumes "$registry" "$proxy" || true
  docker network rm "$PREFIX" || true
  docker images --format '{{.Repository}}:{{.Tag}}' | grep -F "$PREFIX/" | xargs -r docker rmi
}

two_nodes='{role: control-plane}, {role: worker}'
trap remove_everything EXIT
docker network create "$PREFIX"
docker run -d --name "$registry" --network "$PREFIX" "$REGISTRY_IMAGE"
multi_image_merge
cross_cluster_removal
preloaded_under_proxy
deep_path_truncation
malformed_status_names
