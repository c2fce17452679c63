#!/bin/sh
# unpack-foreign-packages.sh ARCHITECTURE DIRECTORY PACKAGE...: unpacks Debian's packages for
# ARCHITECTURE, with their dependencies, into DIRECTORY/root. It reads the host's apt sources,
# keeps its own state in DIRECTORY/apt, installs nothing and needs no privilege.
set -eu
architecture=$1
mkdir -p "$2/apt/lists/partial" "$2/apt/archives/partial" "$2/apt/settings" "$2/root"
directory=$(cd "$2" && pwd)
shift 2
[ "$(cat "$directory/unpacked" 2>/dev/null)" != "$*" ] || exit 0

# The host's hooks would act on the host's own cache.
cat >"$directory/apt/settings/foreign.conf" <<END
APT::Architecture "$architecture";
#clear APT::Architectures;
APT::Architectures { "$architecture"; };
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Acquire::Languages "none";
Dir::State "$directory/apt";
Dir::State::status "/dev/null";
Dir::Cache "$directory/apt";
END

run_apt() {
    apt-get -qq -c "$directory/apt/settings/foreign.conf" "$@"
}

# One unreachable source should not stop a download from the others.
run_apt update || true
run_apt install --download-only --no-install-recommends "$@"
for package in "$directory"/apt/archives/*.deb; do
    [ ! -e "$package.unpacked" ] || continue
    case ${package##*/} in
    # A kernel's modules are large, and a test boots without them.
    linux-image-*) excluded='*/lib/modules' ;;
    *) excluded=./usr/share ;;
    esac
    dpkg-deb --fsys-tarfile "$package" | tar -x -C "$directory/root" --exclude="$excluded"
    touch "$package.unpacked"
done
# An absolute link would resolve to the host's files.
find "$directory/root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$directory/root$(readlink "$link")" "$link"
done
echo "$*" >"$directory/unpacked"
