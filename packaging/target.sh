# shellcheck shell=bash
# Sourced, at the top of the checkout, by the scripts that build for an architecture.

# gnu_triplet ARCH prints the C toolchain's name for one of Go's architectures.
gnu_triplet() {
	case $1 in
	amd64) echo x86_64-linux-gnu ;;
	arm64) echo aarch64-linux-gnu ;;
	*)
		echo "there is no release for $1; ARCHES takes amd64, arm64 or both" >&2
		return 1
		;;
	esac
}

is_foreign() { [[ $1 != "$(dpkg --print-architecture)" ]]; }

# use_target ARCH has go and cgo build for it, and for its oldest processors.
use_target() {
	local triplet
	triplet=$(gnu_triplet "$1")
	export GOOS=linux GOARCH=$1 GOAMD64=v1 GOARM64=v8.0
	if is_foreign "$1"; then
		export CC=$triplet-gcc PKG_CONFIG_LIBDIR=$PWD/.tools/libseccomp-$1 PKG_CONFIG_PATH=''
	fi
}
