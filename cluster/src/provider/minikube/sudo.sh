#!/bin/sh
# minikube reaches a rootful podman through `sudo -n`, which would drop the variables that pick the engine.
# The caller can reach that engine already, so this runs the command as it is.
while [ "${1#-}" != "$1" ]; do shift; done
# A remote client does not know this flag.
if [ -n "${CONTAINER_HOST:-}" ] && [ "$1 $2 ${3:-}" = "podman run --cgroup-manager" ]; then
  shift 4
  set -- podman run "$@"
fi
exec "$@"
