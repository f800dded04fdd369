#!/bin/sh
# Installs appliance from a release, after checking its SHA-256.
#
# The braces make the shell read all of this before it runs any, so a download
# that is cut short does nothing.
{
set -eu

usage() {
	cat <<'TEXT'
usage: install.sh [--sha256 SUM] [--bin-dir DIR] SOURCE [server|agent [FLAG]...]

  SOURCE         a release's directory or base URL, or one binary's path or URL
  --sha256 SUM   the binary's checksum, in place of the SHA256SUMS beside it
  --bin-dir DIR  where to put it (default /usr/local/bin)

What follows SOURCE goes to `appliance install`, which sets up the service.
TEXT
}

# A URL may hold a password.
say() { printf 'install.sh: %s\n' "$*" | sed 's|://[^/ ]*@|://|g' >&2; }

fail() {
	say "$@"
	exit 1
}

misuse() {
	say "$@"
	usage >&2
	exit 2
}

has() { command -v "$1" >/dev/null 2>&1; }

binary_name() {
	case $(uname -s)/$(uname -m) in
	Linux/x86_64 | Linux/amd64) echo appliance-linux-amd64 ;;
	Linux/aarch64 | Linux/arm64) echo appliance-linux-arm64 ;;
	*) fail "there is no release for $(uname -s) on $(uname -m); use 64-bit Linux on amd64 or arm64" ;;
	esac
}

# locate SOURCE sets base, where SHA256SUMS is, and file, the binary's name there.
locate() {
	base=${1%/} file=$name
	case $1 in
	http://* | https://*)
		has curl || has wget || fail "a download needs curl or wget; install one, or copy the release here"
		case ${1#*://} in
		*/appliance | */appliance-linux-amd64 | */appliance-linux-arm64) base=${1%/*} file=${1##*/} ;;
		esac
		;;
	*://*) fail "can't fetch $1; give a path, or an http, https or file URL" ;;
	*)
		[ -e "$1" ] || fail "$1 doesn't exist; give a release's directory or URL, or its binary"
		[ -d "$1" ] || base=$(dirname -- "$1") file=${1##*/}
		;;
	esac
	case $file in
	"$name") ;;
	appliance-linux-amd64 | appliance-linux-arm64 | *.deb | *.rpm) fail "$file is not this machine's binary; give $name" ;;
	esac
}

# fetch NAME prints a file of the release.
fetch() {
	case $base in
	http://* | https://*)
		if has curl; then
			# A redirect must not lead from https to http.
			curl -fsSLg --proto-redir "=https,${base%%:*}" --connect-timeout 30 --speed-limit 1 --speed-time 60 "$base/$1"
		elif wget --version >/dev/null 2>&1; then
			wget -q -t 1 -T 60 -O - "$base/$1"
		else
			# Debian's busybox crashes on -T.
			wget -q -O - "$base/$1"
		fi
		;;
	*) cat -- "$base/$1" ;;
	esac
}

checksum() { sha256sum <"$1" | cut -c 1-64; }

is_checksum() {
	case $1 in *[!0-9a-f]*) return 1 ;; esac
	[ ${#1} = 64 ]
}

# listed NAME prints the checksums that the list in $sums has for a file.
listed() {
	printf '%s\n' "$sums" | wanted=$1 awk '
		{ sum = tolower($1); sub(/^[ \t]*[^ \t]+[ \t]+\*?(\.\/)?/, ""); sub(/[ \t]+$/, "") }
		$0 == ENVIRON["wanted"] && !seen[sum]++ { print sum }'
}

published_checksum() {
	fetch SHA256SUMS >"$partial" || fail "can't get $base/SHA256SUMS; check the source, or give the checksum with --sha256"
	# Windows may have added carriage returns and a byte order mark, or saved it as UTF-16.
	sums=$(LC_ALL=C tr -d '\000\r\357\273\277\376\377' <"$partial")
	found=$(listed "$file")
	# The binary may have been renamed.
	[ -n "$found" ] || found=$(listed "$name")
	is_checksum "$found" || fail "$base/SHA256SUMS doesn't give one checksum for $file; get it again, or give the checksum with --sha256"
	echo "$found"
}

place_binary() {
	fetch "$file" >"$partial" || fail "can't copy $base/$file to $bin_dir; check the source and the free space, and try again"
	actual=$(checksum "$partial")
	[ "$actual" = "$expected" ] || fail "$base/$file has the checksum $actual, not $expected; it is damaged or of another release, so get both again"
	chmod 755 "$partial"
	"$partial" version >/dev/null </dev/null || fail "$base/$file doesn't run here; check that it is $name, and that $bin_dir is not mounted noexec"
	# Else a power cut could leave the new name on an empty file.
	sync "$partial" 2>/dev/null || sync
	mv -f "$partial" "$target"
}

expected='' bin_dir=/usr/local/bin
while [ $# -gt 0 ]; do
	case $1 in
	--sha256=* | --bin-dir=*) option=${1%%=*} value=${1#*=} ;;
	--sha256 | --bin-dir)
		option=$1 value=${2-}
		[ $# = 1 ] || shift
		;;
	-h | --help)
		usage
		exit
		;;
	-*) misuse "unknown option ${1%%=*}" ;;
	*) break ;;
	esac
	shift
	[ -n "$value" ] || misuse "$option needs a value"
	case $option in
	--bin-dir) bin_dir=$value ;;
	--sha256)
		expected=$(printf %s "$value" | tr A-F a-f)
		is_checksum "$expected" || misuse "--sha256 takes 64 hexadecimal digits"
		;;
	esac
done
[ -n "${1-}" ] || misuse "say where the release is"
name=$(binary_name)
locate "${1#file://}"
shift
# Such an option would reach `appliance install` only after the binary was in place.
for argument; do
	case ${argument%%=*} in --sha256 | --bin-dir) misuse "${argument%%=*} goes before the source" ;; esac
done
has sha256sum || fail "the check needs sha256sum; install coreutils"

case $bin_dir in /*) ;; *) bin_dir=$PWD/$bin_dir ;; esac
target=${bin_dir%/}/appliance
[ ! -d "$target" ] || fail "$target is a directory; move it away, or choose another --bin-dir"

# Beside the target, so that one rename replaces it, even while it runs.
partial=''
trap 'rm -f "$partial"' EXIT
trap 'exit 1' HUP INT TERM
partial=$(umask 022 && mkdir -p "$bin_dir" && mktemp "$bin_dir/.appliance.XXXXXX") ||
	fail "can't write to $bin_dir; run this with sudo, or choose another --bin-dir"

[ -n "$expected" ] || expected=$(published_checksum)
if [ -x "$target" ] && [ "$(checksum "$target")" = "$expected" ]; then
	rm -f "$partial"
	say "$target is up to date"
else
	place_binary
	say "installed $target"
fi
[ $# = 0 ] || exec "$target" install "$@"
exit
}
