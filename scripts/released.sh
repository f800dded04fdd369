#!/usr/bin/env bash
# Builds an earlier commit by its own Makefile into .tools/appliance-COMMIT, unless that is there.
#
#   scripts/released.sh COMMIT
set -euo pipefail
cd "$(dirname "$0")/.."

commit=${1:?name the commit to build}
binary=.tools/appliance-$commit
[[ ! -x $binary ]] || exit 0
if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
	echo "the released commit $commit is not in this copy of the repository; use a full clone, or run 'git fetch --unshallow' in a shallow one" >&2
	exit 1
fi

mkdir -p .tools
tree=$(mktemp -d "$PWD/.tools/released.XXXXXX")
trap 'rm -rf "$tree"' EXIT
git archive "$commit" | tar -x -C "$tree"
echo "building the released commit $commit"
# Its Makefile would take the name of the commit that is checked out here.
MAKEFLAGS='' make -C "$tree" build "RELEASE=$(git describe --tags --always "$commit")"
mv "$tree/bin/appliance" "$binary"
