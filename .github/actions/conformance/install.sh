#!/usr/bin/env bash
# Puts the loadproof that belongs to this checkout of the action on the PATH of later steps.
set -euo pipefail

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$(dirname "$0")/../../../Cargo.toml")
platform=$(uname -sm | tr 'A-Z ' 'a-z-' | sed 's/x86_64/amd64/; s/aarch64/arm64/')
name=loadproof-$version-$platform
folder=$(mktemp -d "$RUNNER_TEMP/loadproof.XXXXXX")

for file in "$name.tar.gz" "$name.tar.gz.sha256"; do
  if [[ -n ${INPUT_ARCHIVES:-} ]]; then
    cp -- "$INPUT_ARCHIVES/$file" "$folder/"
  else
    curl --fail --silent --show-error --location --retry 3 --output "$folder/$file" \
      "$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/v$version/$file"
  fi
done

(cd "$folder" && shasum -a 256 -c "$name.tar.gz.sha256" && tar -xzf "$name.tar.gz")
echo "$folder/$name" >>"$GITHUB_PATH"
