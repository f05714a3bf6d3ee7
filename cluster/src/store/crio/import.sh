#!/bin/sh
# Imports the archive on standard input. skopeo copies one image at a time, and so reads it again for each name.
# Its lines are joined into one, so each must be a whole command.
f=$(mktemp)
trap 'rm "$f"' EXIT
cat >"$f"
names=$(skopeo list-tags "docker-archive:$f" | grep -o "[a-z0-9][^\"]*:[[:alnum:]_.-][[:alnum:]_.-]*")
for n in $names; do skopeo copy -q "docker-archive:$f:$n" "containers-storage:$n"; done
