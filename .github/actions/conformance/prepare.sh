#!/usr/bin/env bash
# Changes the settings of a throw-away Ubuntu runner so that it can hold several clusters. Not for a workstation.
set -euo pipefail

sudo sysctl --quiet --write fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=1048576
[[ $INPUT_RUNTIME == podman ]] || exit 0

if ! command -v podman >/dev/null; then
  sudo apt-get update --quiet
  sudo apt-get install --quiet --yes podman
fi
[[ $INPUT_ROOTLESS == true ]] || exit 0

# Rootless nodes need a systemd of the user's own with every cgroup controller, and cannot load modules themselves.
sudo modprobe --all ip_tables ip6_tables iptable_nat ip6table_nat br_netfilter
sudo mkdir -p /etc/systemd/system/user@.service.d
printf '[Service]\nDelegate=yes\n' | sudo tee /etc/systemd/system/user@.service.d/delegate.conf >/dev/null
sudo systemctl daemon-reload
sudo loginctl enable-linger "$(id -un)"
sudo systemctl restart "user@$UID.service"
{
  echo "XDG_RUNTIME_DIR=/run/user/$UID"
  echo "DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/$UID/bus"
} >>"$GITHUB_ENV"
