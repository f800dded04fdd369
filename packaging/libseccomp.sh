#!/usr/bin/env bash
# Puts another architecture's static libseccomp into .tools/libseccomp-ARCH, with
# its headers, copyright and origin. The machine's own apt state is not touched.
set -euo pipefail
cd "$(dirname "$0")/.."
. packaging/target.sh

arch=${1:?usage: packaging/libseccomp.sh ARCH}
triplet=$(gnu_triplet "$arch")
result=$PWD/.tools/libseccomp-$arch
[[ ! -d $result ]] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work" "$result.new"' EXIT
rm -rf "$result.new"
mkdir -p "$work/lists/partial" "$work/sources" "$result.new"
cd "$work"

# The empty file stands for a machine with nothing installed.
touch status
printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >no-hooks
private=(-qq -c "$work/no-hooks" -o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work"
	-o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o "APT::Sandbox::User=$(id -un)")

# An update fails if any one source lacks what is asked for; the download decides.
get() {
	apt-get "${private[@]}" update >>log 2>&1 || true
	apt-get "${private[@]}" "$@" >>log 2>&1
}

unpack_package() {
	dpkg-deb -x ./*.deb .
	cp usr/include/seccomp*.h "usr/lib/$triplet/libseccomp.a" "$result.new"
	# Ubuntu's is a link into the shared library's package.
	cp usr/share/doc/libseccomp-dev/copyright "$result.new" 2>/dev/null || cp /usr/share/doc/libseccomp2/copyright "$result.new"
	# shellcheck disable=SC2016 # dpkg expands it
	dpkg-deb -W --showformat '${source:Version}' ./*.deb >"$result.new/version"
}

# Ubuntu keeps amd64 and arm64 on different mirrors, but the source on both.
compile_source() {
	local list
	for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
		[[ ! -f $list ]] || sed -E 's/^deb([[:space:]])/deb-src\1/; s/^Types:.*/Types: deb-src/' "$list" >"sources/${list##*/}"
	done
	private+=(-o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$work/sources")
	get source libseccomp &&
		(cd libseccomp-*/ && ./configure --host="$triplet" --disable-shared && make -C src) >>log 2>&1 &&
		cp libseccomp-*/{include/seccomp*.h,src/.libs/libseccomp.a,debian/copyright} "$result.new" &&
		dpkg-parsechangelog -l libseccomp-*/debian/changelog -S Version >"$result.new/version"
}

echo "setup: fetching libseccomp for $arch into .tools/" >&2
if get download "libseccomp-dev:$arch"; then
	unpack_package
elif ! compile_source; then
	tail -n 30 log >&2
	echo "setup: apt gave neither libseccomp-dev for $arch nor a source that builds; add a mirror that has one, or leave $arch out of ARCHES" >&2
	exit 1
fi

cat >"$result.new/libseccomp.pc" <<PC
libdir=\${pcfiledir}
Name: libseccomp
Description: libseccomp for $arch
Version: $(<"$result.new/version")
Cflags: -I\${libdir}
Libs: -L\${libdir} -lseccomp
PC
mv -T "$result.new" "$result"
