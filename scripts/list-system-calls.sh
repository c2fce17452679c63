#!/bin/sh
# list-system-calls.sh HEADER COMPILER...: prints `[NUMBER] = "name",` for each system call.
set -eu
header=$1
shift
"$@" -dM -E -include "$header" - </dev/null |
    sed -n 's/^#define __NR_\([a-z0-9_]*\) .*/[__NR_\1] = "\1",/p' |
    grep -v -e '"syscalls"' -e '"arch_specific_syscall"' |
    "$@" -E -P -imacros "$header" - | grep .
