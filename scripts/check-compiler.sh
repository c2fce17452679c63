#!/bin/sh
# check-compiler.sh COMPILER...: prints one line if COMPILER is older than GCC 16 or clang 22.
set -eu

advice="csamp needs GCC 16 or clang 22, or newer; select one with, for example, make CC=clang-22"

if ! macros=$("$@" -dM -E -x c /dev/null 2>/dev/null); then
    echo "cannot run the compiler '$*'. $advice"
    exit 0
fi

get_macro() {
    printf '%s\n' "$macros" | sed -n "s/^#define $1 //p"
}

name=clang minimum=22 version=$(get_macro __clang_major__)
if [ -z "$version" ]; then
    name=GCC minimum=16 version=$(get_macro __GNUC__)
fi
[ "${version:-0}" -ge "$minimum" ] || echo "'$*' is $name ${version:-of unknown version}. $advice"
