#!/usr/bin/env bash
# Leaves .tools/bin/cloud-init, with which the tests validate user data.
#
# The package is only unpacked. Installed, its services would take over this
# machine's next boot.
set -euo pipefail

cd "$(dirname "$0")/.."
tools=$PWD/.tools
"$tools/bin/cloud-init" --version >/dev/null 2>&1 && exit
if ! command -v apt-get >/dev/null; then
	echo "cloud-init: this machine has no apt; put a cloud-init on the PATH, or the tests that need one are skipped" >&2
	exit 0
fi
sudo=()
((EUID == 0)) || sudo=(sudo)

work=$tools/cloud-init.new
rm -rf "$work"
mkdir -p "$work" "$tools/bin"
(
	cd "$work"
	"${sudo[@]}" apt-get update -q
	# Newer releases keep the program in a second package.
	packages=(cloud-init)
	apt-cache depends cloud-init | grep -q 'Depends: cloud-init-base$' && packages+=(cloud-init-base)
	apt-get download -q "${packages[@]}"
	mapfile -t libraries < <(for deb in ./*.deb; do dpkg-deb -f "$deb" Depends; done | grep -oE 'python3-[a-z0-9.+-]+' | sort -u)
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends python3 "${libraries[@]}"
	for deb in ./*.deb; do dpkg-deb -x "$deb" root; done
)
rm -rf "$tools/cloud-init"
mv "$work/root" "$tools/cloud-init"

# Another python3 on the PATH wouldn't see apt's libraries.
cat >"$work/wrapper" <<'WRAPPER'
#!/bin/sh
root=$(dirname "$(readlink -f "$0")")/../cloud-init
PYTHONPATH=$root/usr/lib/python3/dist-packages exec /usr/bin/python3 "$root/usr/bin/cloud-init" "$@"
WRAPPER
install -m 0755 "$work/wrapper" "$tools/bin/cloud-init"
rm -rf "$work"
"$tools/bin/cloud-init" --version
