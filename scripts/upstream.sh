#!/usr/bin/env bash
# Builds upstream's end-to-end tests, and the program of their pods, into .tools/.
# Both come unchanged from the Kubernetes module that go.mod names. The Makefile sets the build flags.
set -euo pipefail
cd "$(dirname "$0")/.."

# They need modules that the product doesn't, so those go into a copy of go.mod.
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp go.mod go.sum "$work"
flags=(-mod=mod "-modfile=$work/go.mod" -ldflags "${1:?usage: scripts/upstream.sh LDFLAGS}")
go build "${flags[@]}" -o .tools/agnhost k8s.io/kubernetes/test/images/agnhost
go test "${flags[@]}" -vet=off -c -o .tools/e2e.test k8s.io/kubernetes/test/e2e
