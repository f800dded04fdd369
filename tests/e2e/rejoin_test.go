package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"appliance/tests/testhost"
)

// These are steps of TestCluster, and are given its server.

const serveHostname = "hostname >/tmp/index.html; exec httpd -f -h /tmp"

func restartingPod(name string) string {
	// A new Node has to admit it before the kubelet has reported.
	const requests = "resources: {requests: {cpu: 1m, memory: 1Mi, ephemeral-storage: 1Mi}}"
	return strings.Replace(pod(name, testhost.Image, serveHostname, requests), "restartPolicy: Never", "restartPolicy: Always", 1)
}

// addStaticPod gives the node a pod that outlasts its Node.
func addStaticPod(t *testing.T, h *testhost.Host, node string) {
	on := h.Node(node)
	on.Write("/etc/appliance/pods/static.yaml", restartingPod("static"))
	on.Write("/etc/appliance/config.yaml.d/static.yaml", "kubelet-arg: pod-manifest-path=/etc/appliance/pods")
	on.Signal("TERM")
	on.AwaitReady()
	awaitPodInRange(t, h, node, "static-"+node)
}

// awaitPodInRange waits for a pod to have an address of its Node's range, and to answer another node there.
func awaitPodInRange(t *testing.T, h *testhost.Host, node, name string) (podRange string) {
	t.Helper()
	testhost.Eventually(t, name+" to answer in the range of "+node, func() error {
		client := h.Admin().CoreV1()
		n, err := client.Nodes().Get(t.Context(), node, metav1.GetOptions{})
		if err != nil {
			return err
		}
		p, err := client.Pods("default").Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		podRange = n.Spec.PodCIDR
		subnet, _ := netip.ParsePrefix(podRange)
		if address, _ := netip.ParseAddr(p.Status.PodIP); !subnet.Contains(address) {
			return fmt.Errorf("it has %q, and the Node %q", p.Status.PodIP, podRange)
		}
		page, err := get(h.Node("agent-1"), nil, "http://"+p.Status.PodIP)
		if err == nil && !strings.Contains(page, name) {
			return fmt.Errorf("%q has answered", page)
		}
		return err
	})
	return podRange
}

// wantNewRange runs rejoin, after which the node must have another range, and its pods too.
func wantNewRange(t *testing.T, h *testhost.Host, node string, rejoin func(deleteNode func())) {
	t.Helper()
	before := awaitPodInRange(t, h, node, "static-"+node)
	rejoin(func() {
		h.Kubectl("delete", "node", node)
		// Otherwise it might get the same range again.
		apply(t, h, "{apiVersion: v1, kind: Node, metadata: {name: placeholder}, spec: {podCIDR: "+before+"}}")
	})
	if after := awaitPodInRange(t, h, node, "static-"+node); after == before {
		t.Fatalf("%s has %s again, which shows nothing", node, after)
	}
	h.Node(node).AwaitReady()
	h.Kubectl("delete", "node", "placeholder")
}

func agentRejoins(t *testing.T, h *testhost.Host) {
	agent := h.Node("agent-2")
	addStaticPod(t, h, "agent-2")
	apply(t, h, restartingPod("bound")+"  nodeName: agent-2\n")
	apply(t, h, pod("once", testhost.Image, serveHostname, "")+"  nodeName: agent-2\n")
	awaitPodInRange(t, h, "agent-2", "bound")
	awaitPodInRange(t, h, "agent-2", "once")

	wantNewRange(t, h, "agent-2", func(deleteNode func()) {
		deleteNode()
		agent.Signal("TERM")
	})
	awaitPodInRange(t, h, "agent-2", "bound")
	// As after a reboot, a pod that is never to be restarted doesn't run a second time.
	awaitPods(t, h, "once", 1, func(p corev1.Pod) bool { return p.Status.Phase == corev1.PodFailed })
	h.Kubectl("delete", "pod", "bound", "once")

	wantNewRange(t, h, "agent-2", func(deleteNode func()) {
		const parked = "/etc/appliance/config.yaml.d/parked.yaml"
		agent.Write(parked, "node-ip: 192.0.2.1")
		agent.Signal("TERM")
		awaitDetail(t, agent, "host", "waiting for the address", true)
		deleteNode()
		agent.Write(parked, "")
		agent.Signal("TERM")
	})
}

func serverRejoins(t *testing.T, h *testhost.Host) {
	addStaticPod(t, h, "server-1")
	wantNewRange(t, h, "server-1", func(deleteNode func()) {
		deleteNode()
		apply(t, h, "{apiVersion: v1, kind: Node, metadata: {name: server-1}, spec: {podCIDR: 10.42.200.0/24}}")
	})
	if !isTainted(t, h) {
		t.Error("the new Node lacks the taint")
	}
	wantNewRange(t, h, "server-1", func(deleteNode func()) {
		deleteNode()
		h.Signal("TERM")
		h.AwaitReady()
	})
}
