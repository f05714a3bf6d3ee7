#!/bin/sh
# A mock of the program that it is linked as. It answers from the files beside the link.
cd "$(dirname "$0")" || exit
case "$(basename "$0") $*" in
"docker images "*) cat host ;;
"docker save "*) cat saved.tar ;;
"docker exec "*) export NODE="$2" PATH="$PWD:$PATH"; shift 2; exec "$@" ;;
"uname -m") echo x86_64 ;;
"docker image inspect "*) echo null ;;
"ctr namespaces ls -q") echo k8s.io ;;
"ctr "*" content ls") cat "$NODE.contents" ;;
"ctr "*" fetch-object "*) test -e served ;;
"crictl "*" inspecti "*) echo '{}' ;;
"ctr "*" ls -q") cat "$NODE.names" ;;
"ctr "*" ls "*) cat "$NODE.table" ;;
"ctr "*" check "*) cat "$NODE.checks" ;;
"crictl "*" images "*) cat "$NODE.json" ;;
*) exit 1 ;;
esac
