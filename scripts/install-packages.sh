#!/bin/sh
# Installs the named Debian packages that are missing. Without apt-get, it only lists them.
set -eu

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This system has no apt-get. Install its equivalents of these Debian packages:" >&2
    echo "  $*" >&2
    exit 0
fi

missing=
for package; do
    status=$(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | sort | head -n 1)
    [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" -ne 0 ]; then
    as_root=sudo
    if ! command -v sudo >/dev/null; then
        echo "sudo is not installed. As root, run: apt-get install$missing" >&2
        exit 1
    fi
fi

# One unreachable source should not stop an install from the others.
$as_root apt-get update -qq || true

# Ubuntu lacks a few of the test tools, whose tests then skip.
available=
for package in $missing; do
    if LC_ALL=C apt-cache policy "$package" | grep -q 'Candidate: [0-9]'; then
        available="$available $package"
    else
        echo "Package $package is not available; continuing without it." >&2
    fi
done

# Debian starts a server when its package is installed, unless policy-rc.d exits with 101.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ] && [ ! -L $policy ]; then
    trap '$as_root rm -f $policy' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' | $as_root tee $policy >/dev/null
    $as_root chmod 755 $policy
fi

echo "Installing:$available"
# shellcheck disable=SC2086 # one word for each package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $available
