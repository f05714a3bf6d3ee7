#!/bin/sh
# Writes $2 as the file $1. CRI-O reads such files on a signal, and only its log says when it has.
# Its lines are joined into one, so each must be a whole command.
reloads() { journalctl -u crio -o cat | grep -c "new registry configuration" || :; }
before=$(reloads)
mkdir -p "${1%/*}"
echo "$2" >"$1"
systemctl reload crio
while [ "$(reloads)" = "$before" ]; do sleep 0.1; done
