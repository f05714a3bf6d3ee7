#!/usr/bin/env bash
# Changes the settings of a throw-away Ubuntu runner so that it can hold several clusters. Not for a workstation.
set -euo pipefail

raise() { (($(sysctl --values "$1") >= $2)) || sudo sysctl --quiet --write "$1=$2"; }
add_packages() { sudo apt-get update --quiet && sudo apt-get install --quiet --yes "$@"; }

raise fs.inotify.max_user_instances 1024
raise fs.inotify.max_user_watches 1048576
[[ $INPUT_RUNTIME != podman ]] || command -v podman >/dev/null || add_packages podman
[[ $INPUT_ROOTLESS == true ]] || exit 0

# Rootless nodes need a systemd of the user's own with every cgroup controller, and cannot load modules themselves.
sudo modprobe --all ip_tables ip6_tables iptable_nat ip6table_nat br_netfilter
sudo mkdir -p /etc/systemd/system/user@.service.d
printf '[Service]\nDelegate=yes\n' | sudo tee /etc/systemd/system/user@.service.d/delegate.conf >/dev/null
sudo systemctl daemon-reload
sudo loginctl enable-linger "$(id -un)"
sudo systemctl restart "user@$UID.service"
export XDG_RUNTIME_DIR=/run/user/$UID DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/$UID/bus
printf '%s\n' "XDG_RUNTIME_DIR=$XDG_RUNTIME_DIR" "DBUS_SESSION_BUS_ADDRESS=$DBUS_SESSION_BUS_ADDRESS" >>"$GITHUB_ENV"
[[ $INPUT_RUNTIME == docker ]] || exit 0

add_packages uidmap slirp4netns
# The runner has no apt source for docker-ce-rootless-extras, which is RootlessKit and two scripts of Docker's source.
if ! command -v dockerd-rootless-setuptool.sh >/dev/null; then
  add_packages rootlesskit
  version=$(docker version --format '{{.Server.Version}}')
  tag=v$version
  ((${version%%.*} < 29)) || tag=docker-$tag
  # The scripts look for docker beside themselves.
  folder=$(dirname "$(command -v docker)")
  for script in dockerd-rootless.sh dockerd-rootless-setuptool.sh; do
    curl --fail --silent --show-error --location --retry 3 --output "$RUNNER_TEMP/$script" \
      "https://raw.githubusercontent.com/moby/moby/$tag/contrib/$script"
    sudo install "$RUNNER_TEMP/$script" "$folder"
  done
fi
dockerd-rootless-setuptool.sh install --force
echo "DOCKER_HOST=unix://$XDG_RUNTIME_DIR/docker.sock" >>"$GITHUB_ENV"
