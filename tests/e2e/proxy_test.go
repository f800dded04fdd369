package e2e

import (
	"fmt"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

func connectionTrackingIsTuned(t *testing.T, h *testhost.Host) {
	const read = "cd /proc/sys/net/netfilter; cat nf_conntrack_tcp_timeout_established nf_conntrack_tcp_timeout_close_wait"
	for _, node := range []string{"server-1", "agent-1"} {
		if got := h.Node(node).Run("sh", "-ec", read); got != "86400\n3600\n" {
			t.Errorf("%s has the timeouts %q", node, got)
		}
	}
	if got := h.Machine().Run("sh", "-ec", read); got != "432000\n60\n" {
		t.Errorf("the lab's machine has the timeouts %q", got)
	}
	// By this file, a node tells that the table's size is its own to set.
	if h.Try("test", "-e", "/proc/sys/net/core/netdev_max_backlog").Status == 0 {
		t.Error("a lab's node looks like the machine itself")
	}
}

func proxyAnswersACloudsProbes(t *testing.T, h *testhost.Host) {
	await := func(address, path, want string) {
		t.Helper()
		url := "http://" + address + ":10256" + path
		testhost.Eventually(t, url+" to give "+want, func() error {
			if page, err := get(h, nil, url); !strings.Contains(page, want) {
				return fmt.Errorf("%q, %w", page, err)
			}
			return nil
		})
	}
	for _, address := range []string{serverAddress, agentAddress} {
		await(address, "/healthz", `"nodeEligible":true,"healthy":true`)
		await(address, "/livez", `"healthy":true`)
	}
	h.Kubectl("taint", "node", "agent-1", "ToBeDeletedByClusterAutoscaler:PreferNoSchedule")
	await(agentAddress, "/healthz", `"nodeEligible":false`)
	h.Kubectl("taint", "node", "agent-1", "ToBeDeletedByClusterAutoscaler-")
}
