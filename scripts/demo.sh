#!/usr/bin/env bash
# What `make run` does as root: a fresh offline lab, and a reply from a pod in it.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin

lab() { bin/appliance lab --name demo "$@"; }
kubectl() { lab exec server-1 -- appliance kubectl "$@"; }

[[ ! -e /var/lib/appliance-lab/demo ]] || lab down
config=$(mktemp)
trap 'rm "$config"' EXIT
echo 'schedulable: true' >"$config"
lab up --offline --image bin/busybox.tar --config "$config" >/dev/null

kubectl get nodes
echo
# shellcheck disable=SC2016 # the pod's shell expands it
kubectl create deployment hello --image=busybox:lab -- sh -c 'echo "Hello from $HOSTNAME" >/tmp/index.html; exec httpd -f -h /tmp'
kubectl expose deployment hello --port=80
kubectl rollout status deployment/hello --timeout=5m
echo
echo 'A pod asks http://hello, and gets:'
kubectl exec deployment/hello -- timeout 60 sh -c 'until wget -qO- http://hello 2>/dev/null; do sleep 1; done'

cat <<'TEXT'

The lab runs on. To use it, and to remove it:
  sudo bin/appliance lab exec --name demo server-1 -- appliance kubectl get pods -A
  sudo bin/appliance lab down --name demo
TEXT
