#!/usr/bin/env bash
# Moves go.mod to one Kubernetes release: scripts/pin-kubernetes.sh v1.37.2
#
# k8s.io/kubernetes requires its staging modules at v0.0.0 and finds them by
# relative paths that only exist in its own repository. Each needs a replace
# line that points at its published copy of the same release.
set -euo pipefail

version=${1:?usage: scripts/pin-kubernetes.sh v1.MINOR.PATCH}
staging=v0.${version#v1.}
cd "$(dirname "$0")/.."

upstream=$(cd / && go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@$version")
sed -n 's|^[[:space:]]*\(k8s\.io/[^ ]*\) => \./staging/.*|\1|p' "$upstream" | while read -r module; do
	go mod edit -replace "$module=$module@$staging"
done
go get "k8s.io/kubernetes@$version"
