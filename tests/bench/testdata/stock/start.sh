#!/bin/sh
# A stock node's service manager. It starts each program as soon as what that needs is there.
cd /etc/stock || exit 1
# shellcheck disable=SC1091 # the benchmark writes it
. ./environment

ip link set lo up
containerd --config=containerd.toml &
if [ "$1" = server ]; then
	# shellcheck disable=SC2086 # these hold several words
	{ etcd $ETCD & kube-apiserver $APISERVER & }
fi
if [ ! -e imported ]; then
	until [ -S /run/containerd/containerd.sock ]; do sleep 0.02; done
	for archive in /usr/local/bin/*.tar /var/lib/busybox.tar; do
		ctr --namespace=k8s.io images import --local "$archive" || exit 1
	done
	: >imported
fi
if [ "$1" = server ]; then
	read -r _ <api-is-ready
	# shellcheck disable=SC2086 # the same
	{ kube-controller-manager $CONTROLLERS & kube-scheduler $SCHEDULER & }
	[ -e applied ] || { kubectl --kubeconfig=overlay.kubeconfig create --validate=false -f addons.yaml && : >applied; } &
fi
kubelet --config=kubelet.yaml --kubeconfig=node.kubeconfig --node-ip="$ADDRESS" &
kube-proxy --config=kube-proxy.yaml &
# It exits until its Node has a range.
until flanneld overlay.kubeconfig flannel.json "$ADDRESS"; do sleep 0.1; done &
wait
