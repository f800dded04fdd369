package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

// running is what a node runs, as the runtime and the kernel see it.
type running struct{ containers, processes []string }

func runningOn(h *testhost.Host) running {
	return running{
		containers: slices.Sorted(strings.FieldsSeq(h.Run("appliance", "crictl", "ps", "--quiet"))),
		processes:  slices.Collect(strings.Lines(h.Run("pgrep", "--list-name", "^(pause|coredns|httpd|containerd-shim)$"))),
	}
}

// keepsContainers notes what runs on the nodes. Its result waits until they have the
// same containers, and no new process. A process may have gone: httpd has a child for
// each probe, and a shim outlasts its pod by a moment.
func keepsContainers(t *testing.T, nodes ...*testhost.Host) (check func()) {
	var before []running
	for _, node := range nodes {
		before = append(before, runningOn(node))
	}
	return func() {
		t.Helper()
		for i, node := range nodes {
			testhost.Eventually(t, "just the old containers", func() error {
				after := runningOn(node)
				if !slices.Equal(after.containers, before[i].containers) ||
					slices.ContainsFunc(after.processes, func(p string) bool { return !slices.Contains(before[i].processes, p) }) {
					return fmt.Errorf("node %d had %q, and has %q", i, before[i], after)
				}
				return nil
			})
		}
	}
}
