package e2e

import (
	"testing"

	"appliance/tests/testhost"
)

func TestLongNodeWithOtherRanges(t *testing.T) {
	h := testhost.NewLab(t, "cluster-cidr: 172.20.0.0/24\nservice-cidr: 172.21.0.0/28\nallow-privileged: false\nbind-address: "+serverAddress)
	apply(t, h, pod("asker", testhost.Image, "hostname -i; until nslookup -type=a "+apiName+"; do sleep 1; done", ""))
	awaitPods(t, h, "asker", 1, hasEnded)
	contains(t, h.Kubectl("logs", "asker"), "172.20.0.", "172.21.0.14:53", "Address: 172.21.0.1\n")

	// The kubelet allows these for the whole process if it is asked first.
	privileged := pod("privileged", testhost.Image, "true", "securityContext: {privileged: true}")
	contains(t, h.Feed(privileged, "appliance", "kubectl", "apply", "-n", "kube-system", "-f", "-").Stderr, "disallowed by cluster policy")
}
