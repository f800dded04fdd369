#!/usr/bin/env bash
# Prints the packages' version for what `git describe` gave in the current
# directory. Both dpkg and rpm sort the results in the order of the history.
set -euo pipefail

release=${1:?usage: packaging/version.sh RELEASE}
dirty=''
[[ $release != *-dirty ]] || dirty=.dirty
release=${release%-dirty}

# A hash may be all digits, so a version has a v or a dot.
tag='^(v[0-9]+|v?[0-9]+\.[0-9]+)(\.[0-9]+)?(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$'
# A bare hash, or a tag that is no version and may hide one that is.
[[ $release =~ $tag ]] || release=$(git describe --tags --long --match 'v[0-9]*' --match '[0-9]*.*' 2>/dev/null || true)
if ! [[ $release =~ $tag ]]; then
	release=v0-$(git rev-list --count HEAD 2>/dev/null)-g$(git rev-parse --short HEAD 2>/dev/null) || release=v0
fi

commits=0 hash=''
if [[ $release =~ ^(.*)-([0-9]+)-g([0-9a-f]+)$ ]]; then
	release=${BASH_REMATCH[1]} commits=${BASH_REMATCH[2]} hash=.g${BASH_REMATCH[3]}
fi
[[ $release =~ $tag ]]
version=${BASH_REMATCH[1]#v}${BASH_REMATCH[2]} candidate=${BASH_REMATCH[3]#-}
# To rpm a + is a dot, so 1.2+4 would come after 1.2.1.
until [[ $version == *.*.* ]]; do version+=.0; done
version+=${candidate:+"~${candidate//-/.}"}

if [[ $commits != 0 || $dirty ]]; then
	# The time orders what the count can't: amended commits, and shallow clones.
	time=$(TZ=UTC git log -1 --format=%cd --date=format-local:%Y%m%d%H%M%S 2>/dev/null || echo 0)
	version+=+$commits.$time$hash$dirty
fi
echo "$version"
