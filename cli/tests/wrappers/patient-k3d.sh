# shellcheck shell=sh
# Imports what k3d would, and waits for each node. The real race would add to the few strikes that a cell may have.
# The words are: image import --cluster CLUSTER ARCHIVE, or IMAGE... in its place.
if [ "$1" = image ]; then
  nodes=$(docker ps --format '{{.Names}}' --filter "name=k3d-$4-(server|agent)-")
  shift 4
  for node in $nodes; do
    if [ -f "$1" ]; then cat "$1"; else docker save "$@"; fi |
      docker exec -i "$node" ctr image import --all-platforms - || exit
  done
  exit 0
fi
