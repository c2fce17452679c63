#!/bin/sh
# unpack-sources.sh DIRECTORY PACKAGE...: unpacks the upstream source of each of Debian's source
# packages into DIRECTORY/PACKAGE. It reads the host's apt sources, keeps its own state in
# DIRECTORY/apt, installs nothing and needs no privilege.
set -eu
mkdir -p "$1/apt/lists/partial" "$1/apt/sources"
cd "$1"
shift
[ "$(cat unpacked 2>/dev/null)" != "$*" ] || exit 0

for list in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
    [ -f "$list" ] || continue
    sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$list" >"apt/sources/${list##*/}"
done
# The host's hooks would act on the host's own cache.
cat >apt/settings.conf <<END
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "$PWD/apt/sources";
Dir::State::Lists "$PWD/apt/lists";
Dir::Cache "$PWD/apt";
END

# One unreachable source should not stop a download from the others.
apt-get -qq -c apt/settings.conf update || true
apt-get -qq -c apt/settings.conf source --download-only --only-source "$@"
for package in "$@"; do
    mkdir -p "$package"
    tar -x -f "$package"_*.orig.tar.?z -C "$package"
done
echo "$*" >unpacked
