#!/usr/bin/env bash
# Builds the benchmarks' baseline into bin/stock, at the versions that go.mod pins: scripts/stock.sh LDFLAGS
# What appliance's payload has too is the same program on both sides.
set -euo pipefail
cd "$(dirname "$0")/.."

go build -ldflags "$1" -o bin/stock/ \
	k8s.io/kubernetes/cmd/{kube-apiserver,kube-controller-manager,kube-scheduler,kubelet,kube-proxy,kubectl} \
	github.com/containerd/containerd/v2/cmd/{containerd,ctr} \
	github.com/containernetworking/plugins/plugins/main/{bridge,loopback} ./tests/bench/flanneld
go build -ldflags "$1" -o bin/stock/etcd go.etcd.io/etcd/server/v3
cp bin/payload/{containerd-shim-runc-v2,runc,crictl,host-local,portmap} bin/stock
for image in pause coredns; do
	cp pkg/node/payload/files/"$image".*.tar "bin/stock/$image.tar"
done
