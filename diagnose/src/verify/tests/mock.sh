#!/bin/sh
# A mock of the program that it is linked as. It answers from the files beside the link.
cd "$(dirname "$0")" || exit
case "$(basename "$0") $*" in
"docker images "*) cat host ;;
"docker save "*) cat saved.tar ;;
"docker exec "*) PATH="$PWD:$PATH" exec sh ;;
"uname -m") echo x86_64 ;;
"docker image inspect "*) echo '[{}]' ;;
"ctr "*" fetch-object "*) test -e served ;;
*) exit 1 ;;
esac
