#!/bin/sh
# Stores the OCI archive on standard input as $1. skopeo reads none from a pipe.
# Its lines are joined into one, so each must be a whole command.
f=$(mktemp)
trap 'rm "$f"' EXIT
cat >"$f"
skopeo copy -q "oci-archive:$f" "$1"
