#!/usr/bin/env bash
# Makes DIRECTORY/NAME.iso, a NoCloud disk with user data for server-1 or an agent of it:
#   tests/vm/seed.sh DIRECTORY NAME BINARY URL
#
# The directory gets the cluster's token, and a key for the user debian.
set -euo pipefail
dir=${1:?usage: tests/vm/seed.sh DIRECTORY NAME BINARY URL} name=$2 binary=$3 url=$4
umask 077
mkdir -p "$dir/$name"
[[ -e $dir/key ]] || ssh-keygen -q -t ed25519 -N '' -C vm -f "$dir/key"
[[ -e $dir/token ]] || od -An -N16 -tx1 /dev/urandom | tr -d ' ' >"$dir/token"

role='role: agent
join: server-1'
[[ $name != server-1 ]] || role='role: server'
"$binary" userdata --spec - >"$dir/$name/user-data" <<SPEC
os: debian
release: 12
air-gapped: true
$role
hostname: $name
token: "$(cat "$dir/token")"
ssh-keys: [$(cat "$dir/key.pub")]
binary:
  url: $url
  sha256: "$(sha256sum <"$binary" | cut -d' ' -f1)"
config:
  node-label: from=user-data
SPEC
# The DHCP server learns the name, and so answers for server-1.
printf 'instance-id: %s\nlocal-hostname: %s\n' "$name" "$name" >"$dir/$name/meta-data"
genisoimage -quiet -volid cidata -joliet -rock -output "$dir/$name.iso" "$dir/$name"
