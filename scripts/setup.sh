#!/usr/bin/env bash
# Installs what a make target lacks: scripts/setup.sh build|test|lint
#
# System programs come from apt. Go and golangci-lint go into .tools/, which the
# Makefile puts on the PATH.
set -euo pipefail

cd "$(dirname "$0")/.."
tools=$PWD/.tools
PATH=$tools/go/bin:$tools/bin:$PATH:/usr/sbin:/sbin
golangci_lint=2.12.2

# need FILE:PACKAGE... installs the package of each program or file that is missing.
need() {
	local pair packages=() sudo=()
	for pair; do
		command -v "${pair%:*}" >/dev/null || [[ ${pair%:*} == /* && -e ${pair%:*} ]] || packages+=("${pair#*:}")
	done
	((${#packages[@]})) || return 0
	if ! command -v apt-get >/dev/null; then
		echo "setup: this machine has no apt; install its counterparts of: ${packages[*]}" >&2
		exit 1
	fi
	((EUID == 0)) || sudo=(sudo)
	"${sudo[@]}" apt-get update -q
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends "${packages[@]}"
}

# Any Go can fetch the one that go.mod names, since toolchains are published as
# modules and checked against the checksum database like any other.
need_go() {
	local want have module
	want=$(sed -n 's/^go //p' go.mod)
	need go:golang-go /etc/ssl/certs/ca-certificates.crt:ca-certificates
	have=$(GOTOOLCHAIN=local go env GOVERSION)
	printf '%s\n' "go$want" "$have" | sort -C -V && return

	echo "setup: fetching Go $want into .tools/go" >&2
	module=golang.org/toolchain@v0.0.1-go$want.$(go env GOHOSTOS)-$(go env GOHOSTARCH)
	(cd / && GOFLAGS='' go mod download "$module")
	mkdir -p "$tools"
	rm -rf "$tools/go.new"
	cp -r --no-preserve=mode "$(go env GOMODCACHE)/$module" "$tools/go.new"
	# A module can hold neither file modes nor other modules' go.mod files.
	chmod -R +x "$tools/go.new/bin" "$tools/go.new/pkg/tool"
	find "$tools/go.new" -name _go.mod -execdir cp _go.mod go.mod ';'
	rm -rf "$tools/go"
	mv "$tools/go.new" "$tools/go"
	hash -r
}

need_golangci_lint() {
	[[ $(golangci-lint version --short 2>/dev/null) == "$golangci_lint" ]] && return
	mkdir -p "$tools/bin"
	# A built copy saves several minutes of compiling.
	if command -v micromamba >/dev/null && micromamba create -q -y -p "$tools/conda" -c conda-forge "golangci-lint=$golangci_lint"; then
		ln -sf ../conda/bin/golangci-lint "$tools/bin/golangci-lint"
	else
		GOBIN=$tools/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_lint"
	fi
}

case ${1:-} in
build) ;;
test) need gcc:gcc /usr/include/stdlib.h:libc6-dev ip:iproute2 ss:iproute2 nsenter:util-linux mount:mount ;;
lint) need shellcheck:shellcheck ;;
*)
	echo "usage: scripts/setup.sh build|test|lint" >&2
	exit 2
	;;
esac
need_go
if [[ $1 == lint ]]; then
	need_golangci_lint
fi
