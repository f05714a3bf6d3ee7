# shellcheck shell=sh
# Exits while its imports are still running: in the first attempt at three checks, and in every attempt at a fourth.
# The words are: image import --cluster CLUSTER IMAGE_OR_ARCHIVE...
case "$1:$PWD" in
image:*/reported | image:*/pod-pins-digest | image:*/both-at-once | image:*/localhost*)
  for node in $(docker ps --format '{{.Names}}' --filter "name=k3d-$4-(server|agent)-"); do
    setsid sh -c "{ tail --pid $$ -f /dev/null; sleep 1; } | docker exec -i $node ctr image import --base-name racing-$$ -" >/dev/null 2>&1 &
    # By its own name, as the import of the load before this one may still run.
    until docker top "$node" | grep -q "racing-$$ "; do sleep 0.1; done
  done
  exit 0
  ;;
esac
