#!/usr/bin/env bash
# Builds a release into dist/. The Makefile sets the build flags.
#
#   scripts/dist.sh RELEASE LDFLAGS ARCH...
#
# It works in bin/dist/, and writes neither bin/appliance nor the checkout's payload.
set -euo pipefail
cd "$(dirname "$0")/.."
. packaging/target.sh

: "${3:?usage: scripts/dist.sh RELEASE LDFLAGS ARCH...}"
release=$1 ldflags=$2
shift 2
staged=$PWD/bin/dist/release

PACKAGE_VERSION=$(packaging/version.sh "$release")
# nfpm dates the packages' files by this.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export PACKAGE_VERSION SOURCE_DATE_EPOCH

build() (
	local work=bin/dist/$1 name=appliance-linux-$1
	use_target "$1"
	echo "building dist/$name $PACKAGE_VERSION (an architecture's first time takes a quarter of an hour on two cores)"

	# Go would keep a runc whose C libraries have changed.
	rm -rf "$work/programs"
	mkdir -p "$work/packed"
	scripts/payload.sh "$work/programs" "$work/packed"
	bin/pack overlay "$work/packed" pkg/node/payload/files >"$work/overlay.json"
	go build -overlay "$work/overlay.json" -ldflags "$ldflags" -o "$work/appliance" ./cmd/appliance

	packaging/licences.sh "$work/appliance" "$work/programs" >"$work/licences.txt"
	bin/pack completions "$work"
	cp LICENSE packaging/{nfpm.yaml,postinstall.sh,preremove.sh} "$work"
	cd "$work"
	nfpm package --target "$staged/$name.deb" >/dev/null
	nfpm package --target "$staged/$name.rpm" >/dev/null
	mv appliance "$staged/$name"
	mv licences.txt "$staged/$name.licences.txt"
)

umask 022
rm -rf "$staged"
mkdir -p "$staged"
for arch; do
	build "$arch"
done
cp LICENSE scripts/install.sh "$staged"
(cd "$staged" && sums=$(sha256sum -- *) && echo "$sums" >SHA256SUMS)

# So dist/ never holds a part of a release, or parts of two.
[[ ! -e dist ]] || mv -T dist "$staged.former$$"
mv -T "$staged" dist
rm -rf "$staged".former*
ls -lh dist
