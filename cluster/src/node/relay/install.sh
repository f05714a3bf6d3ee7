#!/bin/sh
# Writes the program $1, whose bytes $2 gives as escapes. Docker mounts /run so that nothing in it may be executed.
mkdir -p "${1%/*}"
grep -q " ${1%/*} " /proc/mounts || mount -t tmpfs -o size=1m,mode=700 loadproof "${1%/*}"
printf %b "$2" >"$1.part"
chmod 700 "$1.part"
mv "$1.part" "$1"
